#!/usr/bin/env bash
# Runs the Slurm test on a real one-node cluster, in a network namespace that has only loopback.
# As root on Debian: apt-get install slurm-wlm munge iproute2 && tests/slurm.sh
set -euo pipefail
cd "$(dirname "$0")/.."
[ "${1:-}" = inside ] || exec unshare --net --uts --pid --fork --mount-proc bash tests/slurm.sh inside

hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # getaddrinfo takes 127.0.0.1 alone to mean "no IPv4"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT  # the daemons end with the PID namespace
chmod 755 "$work"
mungekey --keyfile "$work/key"
munged --force --key-file "$work/key" --socket "$work/munge" --pid-file "$work/munged.pid" \
  --log-file "$work/munged.log" --seed-file "$work/seed"

export SLURM_CONF=$work/slurm.conf
cat > "$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket=$work/munge
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
SlurmctldLogFile=$work/slurmctld.log
SlurmdLogFile=$work/slurmd.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
MpiDefault=none
KillWait=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=localhost CPUs=2
PartitionName=low Nodes=localhost PriorityTier=1 Default=YES
PartitionName=high Nodes=localhost PriorityTier=2
CONF
slurmctld
slurmd
for _ in $(seq 30); do sinfo --noheader | grep -q idle && break; sleep 1; done
sinfo
.venv/bin/pytest -m slurm
