"""The batches of a run, each decided by the seed and the step alone."""

import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from freqdg_core.data.augment import Augmentation
from freqdg_core.data.sampling import IdentitySampler, balanced, shuffled
from freqdg_core.errors import FreqdgError
from freqdg_core.training.settings import Run
from freqdg_core.training.task import TaskData


def rank_and_world() -> tuple[int, int]:
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


class Feed:
    """Each step's pictures, labels, domains and augmentation draws, for this process's share."""

    def __init__(self, run: Run, data: TaskData, device: torch.device) -> None:
        s = run.settings
        self.data, self.device, self.seed, self.batch = data, device, run.seed, s.batch
        self.augment = Augmentation(s.crop, s.shift, s.jitter, s.hue, s.greyscale)
        self.answers = torch.tensor(data.train[["y", "d"]].to_numpy())
        labels = data.train["y"].to_numpy()
        self.sample: Callable[[int], np.ndarray] = partial(shuffled, len(labels), s.batch, run.seed)
        if run.task.dataset == "reid":
            self.sample = IdentitySampler(labels, s.batch, s.shots, run.seed)
        elif s.balanced:
            self.sample = balanced(labels, s.batch, run.seed)
        rank, world = rank_and_world()
        if s.batch % world:
            raise FreqdgError(f"A batch of {s.batch} cannot be shared by {world} processes.")
        self.share = slice(rank * s.batch // world, (rank + 1) * s.batch // world)
        self.resident: Tensor | None = None
        size = len(data.train) * math.prod(s.size) * 3
        if device.type == "cuda" and size < min(torch.cuda.mem_get_info(device)[0] // 8, 2**32):
            self.resident = data.pictures(data.train).to(device)
        self.pool = ThreadPoolExecutor(1)
        self.ahead: dict[int, Future[list[Tensor]]] = {}

    def _prepare(self, step: int) -> list[Tensor]:
        rows = self.sample(step)[self.share]
        seed = int(np.random.SeedSequence([self.seed, step]).generate_state(1)[0])
        draws = self.augment.draw(self.batch, torch.Generator().manual_seed(seed))[self.share]
        if self.resident is None:
            pictures = self.data.pictures(self.data.train.iloc[rows])
        else:
            pictures = torch.from_numpy(rows)
        return [pictures, self.answers[rows], draws]

    def __call__(self, step: int) -> tuple[Tensor, Tensor, Tensor]:
        if self.device.type == "cpu":  # no core is idle, so there is nothing to gain by overlap
            tensors = self._prepare(step)
        else:
            tensors = (self.ahead.get(step) or self.pool.submit(self._prepare, step)).result()
            self.ahead = {step + 1: self.pool.submit(self._prepare, step + 1)}
        if self.device.type == "cuda":  # a copy from pinned memory does not wait for the GPU
            tensors = [tensor.pin_memory().to(self.device, non_blocking=True) for tensor in tensors]
        pictures, answers, draws = (tensor.to(self.device) for tensor in tensors)
        if self.resident is not None:
            pictures = self.resident[pictures]
        return self.augment(pictures, draws), answers[:, 0], answers[:, 1]
