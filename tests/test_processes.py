"""Launching, with real processes."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import psutil
import pytest
import torch
from conftest import FREQDG, ROOT, TINY, edit, first_run, freqdg, stop_at
from safetensors.torch import load_file

from freqdg_core.bench import contenders
from freqdg_core.report.study import Study
from freqdg_core.training import hardware, launch, loop
from freqdg_core.training.settings import Settings
from freqdg_core.training.store import CHECKPOINT


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_killed_and_interrupted_commands_leave_no_worker_and_resume_exactly(project, monkeypatch):
    monkeypatch.setenv("FREQDG_CHECKPOINT_SECONDS", "0.05")
    edit(only=["pacs_to-photo_dff_*"], **{"profiles.demo.all.steps": 150})
    store, run = first_run("dff-t9", "dff")
    checkpoint = store.folder(run) / CHECKPOINT
    for how in (signal.SIGKILL, signal.SIGINT):
        before = checkpoint.exists() and checkpoint.stat().st_mtime_ns
        command = subprocess.Popen(  # a shell's background job would inherit an ignored SIGINT
            [*FREQDG, "train"], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        )
        wait_for(lambda t=before: checkpoint.exists() and checkpoint.stat().st_mtime_ns != t)
        workers = psutil.Process(command.pid).children(recursive=True)
        command.send_signal(how)
        assert command.wait() != 0 and workers
        wait_for(lambda workers=workers: not any(map(alive, workers)), 10)
        assert store.record(run) is None
    unbroken = replace(store, root=project / "other")
    for each in (store, unbroken):
        each.complete(run)
    assert store.weights(run).read_bytes() == unbroken.weights(run).read_bytes()


def test_a_run_that_another_pipeline_holds_is_not_trained_twice_and_a_failure_spares_the_rest(
    project,
):
    edit(only=["pacs_to-photo_erm_*", "pacs_to-photo_ffc_*", "pacs_to-sketch_erm_*"])
    edit(**{"profiles.demo.methods": {"ffc": {"optimizer": "sgd", "lr": 1e30}}})
    store, (held, free, _) = Study().store, Study().wanted()
    with store.lock(held):
        command = subprocess.Popen([*FREQDG, "train"], stderr=subprocess.PIPE, text=True)
        wait_for(lambda: store.record(free))
        store.complete(held)
        written = store.weights(held).stat().st_mtime_ns
    assert re.search(r"Error: pacs_to-photo_ffc_seed0: .*not finite", command.communicate()[1])
    assert store.weights(held).stat().st_mtime_ns == written


def test_the_time_limit(project, capsys):
    study = Study()
    study.train("dff-t9", minutes=0)
    assert (
        "0 cached, 28 to train" in (said := capsys.readouterr().out)
        and "28 runs unfinished" in said
    )


def test_runs_spread_over_the_visible_gpus(project, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 16)
    card = type("Card", (), {"total_memory": 16e9})
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda i: card)
    runs = [
        run.changed(size=(224, 224), depth=18, width=64, batch=32)
        for run in Study().wanted("fd-t2")
    ]
    for bands, places in (("one", "3535"), ("all", "35")):
        environments = launch._environments(
            [run.changed(bands_per_step=bands) for run in runs], None
        )
        assert "".join(e["CUDA_VISIBLE_DEVICES"] for e in environments) == places


def test_two_torchrun_processes_resume_and_make_one_process_update(project, monkeypatch):
    # Micro-batches give the lone process the same BN batches as the two have.
    settings = {"optimizer": "sgd", "micro_batch": 4, "steps": 4}
    edit(
        only=["imagenet_resnet18_dff_*"],
        **{f"profiles.demo.all.{k}": v for k, v in settings.items()},
    )
    store, run = first_run("dff-t7", "dff")
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        store.complete(run, stop_at(2))
    assert (store.folder(run) / CHECKPOINT).exists()
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
    ]
    subprocess.run([*torchrun, "--nproc-per-node", "2", *FREQDG[1:], "train", "dff-t7"], check=True)
    alone = replace(store, root=project / "alone")
    alone.complete(run)
    assert re.fullmatch(r"(.+) then 2 x \1", store.record(run)["hardware"])
    two, one = (
        {k: v for k, v in load_file(s.weights(run)).items() if not re.search("running|tracked", k)}
        for s in (store, alone)
    )
    torch.testing.assert_close(two, one, atol=1e-5, rtol=1e-4)


def test_the_documented_new_method_joins_the_table(project):
    page = (ROOT / "docs/own-model.md").read_text()
    example = re.search(r"```python\n(# freqdg_core/contrib/mixup.py.*?)```", page, re.S)[1]
    store, erm = first_run("dff-t9")
    store.complete(erm)
    shutil.copytree(ROOT / "freqdg_core", project / "freqdg_core")
    (project / "freqdg_core/contrib/mixup.py").write_text(example)
    edit(**{"methods.mixup": {"objective": "mixup"}, "comparisons.leave-one-out": ["erm", "mixup"]})
    result = freqdg("train", "dff-t9", "--only", "pacs_to-photo_*")
    assert "1 cached, 1 to train" in result.stdout, result.stderr
    assert re.search(r"mixup +\d+\.\d", result.stdout)


def test_help_and_inventory_import_nothing_slow(project):
    for words in (["--help"], ["inventory"]):
        result = freqdg(*words, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}, check=True)
        assert not re.search(r"\| +(torch|pandas|matplotlib)$", result.stderr, re.M)
        assert re.search(r"\| +typer$", result.stderr, re.M)


@pytest.mark.slurm
def test_a_preempted_slurm_job_resumes(project, monkeypatch):
    monkeypatch.setenv("FREQDG_CHECKPOINT_SECONDS", "0.2")
    edit(only=["pacs_to-photo_erm_*", "pacs_to-sketch_erm_*"], **{"profiles.demo.all.steps": 1500})
    edit(**{"compute.slurm": {"slurm_partition": "low", "timeout_min": 20}})
    store, runs = Study().store, Study().wanted()
    command = subprocess.Popen([*FREQDG, "train"])
    wait_for(lambda: any((store.folder(run) / CHECKPOINT).exists() for run in runs))
    urgent = ["srun", "--partition", "high", "--exclusive", "true"]
    subprocess.run(urgent, check=True, timeout=300)
    assert not all(map(store.record, runs))
    assert command.wait(900) == 0
    unbroken = replace(store, root=project / "other")
    for run in runs:
        unbroken.complete(run)
        assert store.weights(run).read_bytes() == unbroken.weights(run).read_bytes()


@pytest.mark.parametrize("objective", ["erm", "fd"])
def test_the_benchmarks_contenders_all_run(objective, drawn, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "tune_process", lambda: None)
    monkeypatch.setattr(os, "cpu_count", lambda: 1)  # each of the baseline's loaders imports torch
    folder = shutil.copytree(drawn.locate("pacs") / "photo", tmp_path / "pictures")
    s = Settings(**TINY, objective=objective, ratio=0.5, start="scratch", steps=9)
    assert contenders.our_step(s, folder)().isfinite()
    assert contenders.baseline_step(s, folder)().isfinite()
    for side in (contenders.our_inference, contenders.baseline_inference):
        assert side(s, folder)().shape == (8, 7)
