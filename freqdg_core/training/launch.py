"""Train the runs that a store lacks: in worker processes, under torchrun, or on Slurm."""

import json
import os
import pickle
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from datetime import timedelta

import torch
import torch.distributed as dist
from tqdm import tqdm

from freqdg_core.errors import FreqdgError
from freqdg_core.training import cost, hardware
from freqdg_core.training.params import Compute
from freqdg_core.training.record import PACKAGE
from freqdg_core.training.settings import Run
from freqdg_core.training.store import Store
from freqdg_core.training.task import TaskData


class Progress:
    """One line for all runs, with the time remaining weighted by what each step costs."""

    def __init__(self, steps: dict[Run, int], quiet: bool = False) -> None:
        self.steps, self.reached, self.done = steps, dict[Run, int](), 0
        self.lock = threading.Lock()
        layout = "{percentage:3.0f}% |{bar:12}| {elapsed} gone, {remaining} left | {desc}"
        self.bar = tqdm(
            total=total_cost(steps),
            desc="reading the pictures",
            bar_format=layout,
            mininterval=0.5,
            miniters=0,
            smoothing=0,
            leave=False,
            file=sys.stdout if "ipykernel" in sys.modules else None,  # Jupyter paints stderr red
            disable=quiet or bool(os.environ.get("TQDM_DISABLE")),
        )

    def step(self, run: Run, step: int) -> None:
        with self.lock:
            price = cost.step_cost(run.settings)
            if run not in self.reached:  # work done before a resume says nothing of today's pace
                self.bar.total = max(self.bar.total - step * price, 1)
            gained = (step - self.reached.get(run, step)) * price
            self.reached[run] = step
            doing = "testing" if step == self.steps[run] else f"step {step}/{self.steps[run]}"
            text = f"{self.done}/{len(self.steps)} runs done | {run.name} {doing}"
            self.bar.set_description_str(text, refresh=step == self.steps[run])
            self.bar.update(min(gained, self.bar.total - self.bar.n))

    def finish(self, run: Run, failed: bool = False) -> None:
        self.done += not failed
        self.step(run, self.steps[run])


def total_cost(steps: dict[Run, int]) -> float:
    return sum(count * cost.step_cost(run.settings) for run, count in steps.items())


def plan(store: Store, runs: Iterable[Run]) -> dict[Run, int]:
    """Say what is cached and what is missing. Returns each missing run's number of steps."""
    runs = list(runs)
    runs = list(dict.fromkeys([run.pretraining for run in runs if run.pretraining] + runs))
    missing = [run for run in runs if store.record(run) is None]
    steps = {run: run.settings.steps or TaskData(run, store.datasets(run)).steps for run in missing}
    if os.environ.get("RANK", "0") == "0":
        print(f"Runs: {len(runs) - len(missing)} cached, {len(missing)} to train.", flush=True)
    return steps


def train(
    store: Store, runs: Iterable[Run], compute: Compute, minutes: float | None = None
) -> None:
    """Runs start in the order given. After `minutes`, unfinished ones keep their checkpoints."""
    deadline = time.monotonic() + minutes * 60 if minutes is not None else float("inf")
    runs = list(runs)
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        if minutes is not None:
            raise FreqdgError("Under torchrun, use your scheduler's time limit. Runs resume.")
        _together(store, runs)
        return
    steps = plan(store, runs)
    if compute.slurm is None and (warning := cost.warning(total_cost(steps))):
        print(warning, flush=True)
    first = {run.pretraining for run in runs}
    for wave in (True, False):  # pretraining, then all that may start from it
        part = {run: count for run, count in steps.items() if (run in first) == wave}
        if part and compute.slurm is not None:
            from freqdg_core.training.slurm import submit

            submit(store, list(part), compute.slurm, deadline)
        elif part:
            _in_workers(store, part, _environments(list(part), compute.workers), deadline)
    if left := sum(store.record(run) is None for run in steps):
        print(f"Time is up with {left} runs unfinished. The same command goes on from here.")


def _environments(runs: list[Run], per_device: int | None) -> list[dict[str, str]]:
    """One per worker. Runs too small to keep a device busy share it."""
    heaviest = max(cost.step_cost(run.settings) for run in runs)
    cores, gpus = torch.get_num_threads(), torch.cuda.device_count()
    if gpus:
        memory = min(torch.cuda.get_device_properties(i).total_memory for i in range(gpus))
        need = 3e9 + 25e6 * heaviest  # bytes: pictures and context, then float32 activations
        per_device = per_device or max(min(int(memory // need), 4, cores // gpus), 1)
        names = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
        places = [{"CUDA_VISIBLE_DEVICES": name} for name in names[:gpus] * per_device]
    else:
        places = [{}] * (per_device or (min(cores, 4) if heaviest < 1 else 1))
    places = places[: len(runs)]
    threads = 1 if heaviest < 1 else max(cores // len(places), 1)
    path = os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]))
    shared = {**os.environ, "OMP_NUM_THREADS": str(threads), "PYTHONPATH": path}
    # The last part of `tune_process`, which glibc takes only at start-up.
    shared.setdefault("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0")
    return [shared | place for place in places]


def _in_workers(
    store: Store, steps: dict[Run, int], environments: list[dict[str, str]], deadline: float
) -> None:
    waiting, progress, faults = deque(steps), Progress(steps), dict[str, list[str]]()

    def supervise(worker: subprocess.Popen[str]) -> None:
        assert worker.stdin and worker.stdout
        with suppress(IndexError, BrokenPipeError):  # nothing is left, or the worker is gone
            print(pickle.dumps(store).hex(), file=worker.stdin, flush=True)
            while run := waiting.popleft():
                print(pickle.dumps(run).hex(), file=worker.stdin, flush=True)
                kind = "step"
                while kind == "step":
                    kind, value = json.loads(worker.stdout.readline() or '["died", null]')
                    if kind == "step":
                        progress.step(run, value)
                if kind == "died":
                    return
                if kind == "busy":  # another pipeline has it
                    waiting.append(run)
                    continue
                if kind == "failed":  # the other runs go on
                    faults.setdefault(value, []).append(run.name)
                progress.finish(run, kind == "failed")

    command, pipe = [sys.executable, "-m", "freqdg_core.training.worker"], subprocess.PIPE
    workers = [
        subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=e, start_new_session=True)
        for e in environments
    ]
    threads = [threading.Thread(target=supervise, args=(w,), daemon=True) for w in workers]
    try:
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads) and time.monotonic() < deadline:
            time.sleep(0.05)
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
        progress.bar.close()
    if faults:
        raise FreqdgError("\n".join(f"{', '.join(names)}: {why}" for why, names in faults.items()))
    if progress.done < len(steps) and time.monotonic() < deadline:
        raise FreqdgError(
            "A worker died, most often for lack of memory. Lower `compute.workers` or set "
            "`micro_batch` in params.yaml, then run the same command to go on."
        )


def _together(store: Store, runs: list[Run]) -> None:
    """Under torchrun, all processes train one run at a time, each on its share of every batch."""
    device = hardware.find_device()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    hardware.tune_process()
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=6))
    leads, steps = dist.get_rank() == 0, plan(store, runs)
    dist.barrier()
    progress = Progress(steps, quiet=not leads)
    for run in steps:
        with store.lock(run) if leads else nullcontext():
            dist.barrier()
            store.complete(run, lambda step, run=run: progress.step(run, step))  # type: ignore[misc]
            dist.barrier()
        progress.finish(run)
    progress.bar.close()
    dist.destroy_process_group()
