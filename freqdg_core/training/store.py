"""The run store: one folder per run, named by a hash of all that decides its result.

A run is finished when its record exists. The record is written last.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from freqdg_core.data.catalogue import Shelf
from freqdg_core.data.dataset import Dataset, read
from freqdg_core.data.download import WEIGHTS
from freqdg_core.errors import FreqdgError
from freqdg_core.files import digest, write_json
from freqdg_core.training.code_digest import code_digest
from freqdg_core.training.record import FORMAT, Record, note_machine, provenance, read_record
from freqdg_core.training.settings import Run

RECORD, WEIGHTS_FILE, CHECKPOINT = "record.json", "weights.safetensors", "checkpoint.safetensors"
MACHINES = "machines.json"


@dataclass
class Store:
    root: Path
    shelf: Shelf
    _datasets: dict[str, Dataset] = field(default_factory=dict, repr=False)

    def dataset(self, name: str) -> Dataset:
        if name not in self._datasets:
            self._datasets[name] = read(name, self.shelf, self.root / ".cache")
        return self._datasets[name]

    def datasets(self, run: Run) -> dict[str, Dataset]:
        return {name: self.dataset(name) for name in run.task.needs}

    def inputs(self, run: Run) -> dict[str, object]:
        s = run.settings
        weights = WEIGHTS[s.depth][1] if s.pretrained else None
        return {
            "data": {name: dataset.fingerprint for name, dataset in self.datasets(run).items()},
            "weights": self.hash(run.pretraining) if run.pretraining else weights,
            "code": code_digest(s.objective),
        }

    def hash(self, run: Run) -> str:
        described = run.model_dump(mode="json", include={"task", "seed", "settings"})
        return digest([described, self.inputs(run)])[:12]

    def folder(self, run: Run) -> Path:
        return self.root / f"{run.name}-{self.hash(run)}"

    def record(self, run: Run) -> Record | None:
        path = self.folder(run) / RECORD
        return read_record(path) if path.exists() else None

    def weights(self, run: Run) -> Path:
        path = self.folder(run) / WEIGHTS_FILE
        if not path.exists():
            raise FreqdgError(f"{path} is missing. Copy it here, or delete its folder to retrain.")
        return path

    def lock(self, run: Run) -> FileLock:
        """The system frees it when its holder dies, so a killed run never blocks the next."""
        return FileLock(self.root / ".locks" / self.hash(run))

    def complete(self, run: Run, report: Callable[[int], None] = lambda step: None) -> None:
        """Train, or go on training, in this process. The caller holds the run's lock."""
        from freqdg_core.training import checkpoint, feed, hardware, loop, networks, trainer
        from freqdg_core.training.task import TaskData

        if self.record(run):
            return
        s, folder, device = run.settings, self.folder(run), hardware.find_device()
        origin, data = provenance(), TaskData(run, self.datasets(run))
        data.decode()
        start = self.weights(run.pretraining) if run.pretraining else networks.starting_weights(s)
        learner = trainer.Trainer(run, data, start, device)
        rank, world = feed.rank_and_world()
        this_machine = {
            "hardware": (f"{world} x " if world > 1 else "") + hardware.describe(device),
            "precision": "bfloat16" if hardware.uses_bf16(s, device) else "float32",
        }
        machines: dict[str, str] = {}

        def hear(step: int) -> None:
            if not machines and not rank:  # the first step heard is the one resumed from
                machines.update(note_machine(folder / MACHINES, step, this_machine))
            report(step)

        state = loop.train(learner, data, folder / CHECKPOINT, hear)
        if rank:
            return
        began = time.monotonic()
        results, weights = loop.test(learner, data, state)
        checkpoint.save_tensors(folder / WEIGHTS_FILE, weights, format_version=str(FORMAT))
        record = {
            "format": FORMAT,
            "name": run.name,
            "hash": self.hash(run),
            "run": run.model_dump(mode="json"),
            "inputs": self.inputs(run),
            "classes": len(data.classes),
            "results": results,
            "curve": state.curve,
            **origin,
            **machines,
            "seconds": {
                "train": round(state.seconds, 1),
                "test": round(time.monotonic() - began, 1),
            },
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        write_json(folder / RECORD, record)
        for leftover in (folder / CHECKPOINT, folder / MACHINES, *folder.glob(".*.partial")):
            leftover.unlink(missing_ok=True)
