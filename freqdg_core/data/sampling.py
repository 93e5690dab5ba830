"""Which pictures a step trains on. It depends on the seed and the step alone, so runs resume."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from freqdg_core.errors import FreqdgError


@lru_cache(maxsize=4)
def _epoch(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.RandomState([seed, epoch]).permutation(count)


def shuffled(count: int, batch: int, seed: int, step: int) -> np.ndarray:
    """Epochs run into one another, so that no batch is short and no picture is dropped."""
    epochs, places = np.divmod(np.arange(step * batch, (step + 1) * batch), count)
    return np.concatenate([_epoch(count, seed, e)[places[epochs == e]] for e in np.unique(epochs)])


def balanced(labels: np.ndarray, batch: int, seed: int) -> Callable[[int], np.ndarray]:
    """Every class is as likely as any other, however few pictures it has."""
    ends = np.cumsum(1 / np.bincount(labels)[labels])
    return lambda step: ends.searchsorted(
        np.random.default_rng([seed, step]).uniform(0, ends[-1], batch)
    )


class IdentitySampler:
    """Batches of `batch // shots` different people, with `shots` pictures of each."""

    def __init__(self, labels: np.ndarray, batch: int, shots: int, seed: int) -> None:
        order = np.argsort(labels, kind="stable")
        self.people = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
        self.per_batch, self.shots, self.seed = batch // shots, shots, seed
        if len(self.people) < self.per_batch:
            raise FreqdgError(
                f"A batch needs {self.per_batch} people, but the sources have {len(self.people)}. "
                "Lower `batch` or raise `shots`."
            )

    def __call__(self, step: int) -> np.ndarray:
        epoch, place = divmod(step, len(self.people) // self.per_batch)
        chosen = _epoch(len(self.people), self.seed, epoch)[place * self.per_batch :]
        random = np.random.RandomState([self.seed, step, 1])
        rows = [random.permutation(self.people[person]) for person in chosen[: self.per_batch]]
        return np.concatenate([np.resize(pictures, self.shots) for pictures in rows])
