"""Runs as a Slurm job array, through submitit."""

import shutil
import time
from typing import Any

import submitit
from tqdm import tqdm

from freqdg_core.errors import FreqdgError
from freqdg_core.training.hardware import tune_process
from freqdg_core.training.settings import Run
from freqdg_core.training.store import Store


class Job(submitit.helpers.Checkpointable):
    """After pre-emption or a time limit it is queued again, and finds its checkpoint."""

    def __init__(self, store: Store) -> None:
        self.root, self.shelf = store.root, store.shelf

    def __call__(self, run: Run) -> None:
        tune_process()
        store = Store(self.root, self.shelf)
        with store.lock(run):
            store.complete(run)


def submit(store: Store, runs: list[Run], options: dict[str, Any], deadline: float) -> None:
    if not shutil.which("sbatch"):
        raise FreqdgError("params.yaml sets compute.slurm, but there is no sbatch. Set it to null.")
    executor = submitit.AutoExecutor(store.root / ".slurm", "slurm", slurm_max_num_timeout=1000)
    try:
        executor.update_parameters(**{"name": "freqdg", "timeout_min": 240, **options})
        jobs = executor.map_array(Job(store), runs)
    except (NameError, ValueError, submitit.core.utils.FailedJobError) as error:
        raise FreqdgError(f"params.yaml: compute.slurm was refused: {error}") from error
    try:
        with tqdm(total=len(jobs), desc="Slurm jobs", leave=False) as bar:
            while bar.n < len(jobs) and time.monotonic() < deadline:
                time.sleep(2)
                bar.update(sum(job.done() for job in jobs) - bar.n)
    finally:
        cancelled = [job for job in jobs if not job.done()]
        for job in cancelled:
            job.cancel(check=False)
    for run, job in zip(runs, jobs, strict=True):
        if job not in cancelled and store.record(run) is None:
            raise FreqdgError(f"{run.name} failed on Slurm. The cause is in {job.paths.stderr}.")
