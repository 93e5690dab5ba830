"""One training step, the same for every method."""

import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from freqdg_core.data.augment import Augmentation
from freqdg_core.data.sampling import IdentitySampler, shuffled
from freqdg_core.errors import FreqdgError
from freqdg_core.resnet import ResNet, fade
from freqdg_core.training import hardware
from freqdg_core.training.networks import fade_length
from freqdg_core.training.objectives import Batch, Objective, build
from freqdg_core.training.settings import Run, Settings
from freqdg_core.training.task import TaskData


def rank_and_world() -> tuple[int, int]:
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


def lr_factor(s: Settings, step: int, steps: int) -> float:
    warm = min((step + 1) / max(s.warmup * steps, 1), 1)
    if s.schedule == "cosine":
        return warm * (1 + math.cos(math.pi * step / steps)) / 2
    return warm * 0.1 ** sum(step >= round(milestone * steps) for milestone in s.milestones)


def make_optimizer(model: Objective, s: Settings) -> torch.optim.Optimizer:
    """Heads and grafted paths are not pretrained, so they learn `new_lr_scale` times faster."""
    pretrained = {
        weight
        for network in model.modules()
        if isinstance(network, ResNet)
        for name, weight in network.named_parameters()
        if s.start == "imagenet" or not ("spectral" in name or "local_mask" in name)
    }
    groups = [
        {
            "params": [p for p in model.parameters() if (p in pretrained) == old],
            "peak": s.lr * scale,
        }
        for old, scale in ((True, 1), (False, s.new_lr_scale))
    ]
    if s.optimizer == "sgd":
        return torch.optim.SGD(groups, s.lr, 0.9, weight_decay=s.weight_decay, fused=True)
    return torch.optim.Adam(groups, s.lr, weight_decay=s.weight_decay, fused=True)


class Loss(nn.Module):
    """DistributedDataParallel wraps only `forward`."""

    def __init__(self, model: Objective) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> Tensor:
        return self.model.loss(batch)


class Feed:
    """Each step's pictures, labels, domains and augmentation draws, for this process's share."""

    def __init__(self, run: Run, data: TaskData, device: torch.device) -> None:
        s = run.settings
        self.data, self.device, self.seed, self.batch = data, device, run.seed, s.batch
        self.augment = Augmentation(s.crop, s.shift, s.jitter, s.hue, s.greyscale)
        self.answers = torch.tensor(data.train[["y", "d"]].to_numpy())
        self.sample: Callable[[int], np.ndarray] = (
            IdentitySampler(data.train["y"].to_numpy(), s.batch, s.shots, run.seed)
            if run.task.dataset == "reid"
            else partial(shuffled, len(data.train), s.batch, run.seed)
        )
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


class Trainer:
    def __init__(self, run: Run, data: TaskData, weights: Path | None, device: torch.device):
        s = self.settings = run.settings
        self.device, self.steps = device, data.steps
        self.fade_steps = int((fade_length(s) or 0) * self.steps)
        torch.manual_seed(run.seed)
        self.model = build(s, len(data.classes), len(run.task.sources), weights)
        self.model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimizer = make_optimizer(self.model, s)
        self.feed = Feed(run, data, device)
        self.loss: nn.Module = Loss(self.model)
        world = rank_and_world()[1]
        self.pieces = math.ceil(s.batch / world / (s.micro_batch or s.batch))
        if world > 1:
            self.loss = nn.parallel.DistributedDataParallel(self.loss)
        # CUDA graphs own their output and gradient buffers, so a network may run only once a step.
        self.graphs = world == self.pieces == 1 and s.view_batches == "shared"
        self.compiled = self.model.compilable and hardware.worth_compiling(device, self.steps)
        for network in self.model.modules():
            if self.compiled and isinstance(network, ResNet):
                network.compile(mode="reduce-overhead" if self.graphs else None, dynamic=False)

    def step(self, step: int) -> Tensor:
        """Returns the loss without waiting for the device."""
        s, progress = self.settings, step / self.steps
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak"] * lr_factor(s, step, self.steps)
        if fade_length(s) is not None:
            fade(self.model, 1 - step / self.fade_steps if step < self.fade_steps else 0)
        if self.compiled and self.graphs:
            torch.compiler.cudagraph_mark_step_begin()
        whole, total = self.feed(step), torch.zeros((), device=self.device)
        pieces = zip(*[tensor.tensor_split(self.pieces) for tensor in whole], strict=True)
        for i, (pictures, labels, domains) in enumerate(pieces, 1):
            waits = i < self.pieces and isinstance(self.loss, nn.parallel.DistributedDataParallel)
            with self.loss.no_sync() if waits else nullcontext():  # type: ignore[operator]
                with hardware.autocast(s, self.device):
                    loss = self.loss(Batch(pictures, labels, domains, progress))
                loss = loss * (len(labels) / len(whole[1]))
                loss.backward()
            total += loss.detach()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return total
