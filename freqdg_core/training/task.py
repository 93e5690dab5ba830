"""The pictures that a run trains on, validates on and is tested on."""

import math
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from freqdg_core.data.dataset import Dataset
from freqdg_core.data.pictures import reader
from freqdg_core.data.reid import DISTRACTOR
from freqdg_core.errors import FreqdgError, unknown
from freqdg_core.training.settings import Run


class TaskData:
    """`train`, `validation` and each of `targets` are rows of one table of pictures."""

    def __init__(self, run: Run, datasets: Mapping[str, Dataset]) -> None:
        task, self.settings = run.task, run.settings
        self.datasets = {name: datasets[name] for name in task.needs}
        self._readers: dict[str, Callable[[np.ndarray], np.ndarray]] = {}
        rows = pd.concat(
            dataset.samples.assign(dataset=name, row=dataset.samples.index)
            for name, dataset in self.datasets.items()
        )
        for domain in (*task.sources, *task.targets):
            if not (rows["domain"] == domain).any():
                raise unknown("domain", domain, rows["domain"].unique())
        source = rows["domain"].isin(task.sources)
        training = source & ((rows["split"] == "train") | task.combine)
        if task.dataset == "reid":
            training &= rows["label"] != DISTRACTOR
            rows["label"] = rows["dataset"] + "/" + rows["label"]  # each set counts from 0 or 1
        if not training.any():
            raise FreqdgError(f"There are no training pictures in {', '.join(task.sources)}.")
        # A class that no source trains on gets -1, and so is always counted as wrong.
        self.classes: list[str] = sorted(rows.loc[training, "label"].unique())
        rows["y"] = pd.Index(self.classes).get_indexer(rows["label"])
        rows["d"] = pd.Index(task.sources).get_indexer(rows["domain"])
        self.train = rows[training]
        self.validation = rows[source & (rows["split"] == "validation")]
        self.targets = {name: rows[rows["domain"] == name] for name in task.targets}
        self.held_out = rows[source & (rows["split"] == "test")]
        if self.validation.empty and self.settings.checkpoint == "best":
            raise FreqdgError("No picture is left to validate on. Give a class two or more.")

    @property
    def steps(self) -> int:
        s = self.settings
        return s.steps or math.ceil(s.epochs * len(self.train) / s.batch)

    def decode(self) -> None:
        """Every picture is checked now, before any training."""
        for name in self.datasets.keys() - self._readers.keys():
            s, dataset = self.settings, self.datasets[name]
            self._readers[name] = reader(dataset, s.size, s.centre_crop, self.steps * s.batch)

    def pictures(self, rows: pd.DataFrame) -> Tensor:
        """uint8 (N, H, W, 3)."""
        self.decode()
        names, numbers = rows["dataset"].to_numpy(), rows["row"].to_numpy()
        if len(present := set(names)) == 1:
            return torch.from_numpy(self._readers[names[0]](numbers))
        out = np.empty((len(rows), *self.settings.size, 3), np.uint8)
        for name in present:
            out[names == name] = self._readers[name](numbers[names == name])
        return torch.from_numpy(out)
