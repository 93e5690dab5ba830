"""One training step, the same for every method."""

import math
from contextlib import nullcontext
from pathlib import Path

import torch
from torch import Tensor, nn

from freqdg_core.resnet import ResNet, fade
from freqdg_core.training import hardware
from freqdg_core.training.feed import Feed, rank_and_world
from freqdg_core.training.networks import fade_length
from freqdg_core.training.objectives import Batch, Objective, build
from freqdg_core.training.settings import Run, Settings
from freqdg_core.training.task import TaskData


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
