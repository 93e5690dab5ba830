"""The same networks and data pipeline, written the usual way.

Eager float32, the default memory layout, `torch.fft` and a Pillow DataLoader.
"""

import copy
import os
from collections.abc import Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn
from torch.utils.data import DataLoader, RandomSampler
from torchvision import transforms

from freqdg_core.bands import BandDecomposition
from freqdg_core.data.augment import MEAN, STD
from freqdg_core.data.styles import restyle
from freqdg_core.ffc import FFC, Grafted
from freqdg_core.resnet import ResNet
from freqdg_core.training.settings import Settings


class PlainBlock(nn.Module):
    """The paper's default block, on the weights of one of ours."""

    def __init__(self, block: FFC | Grafted) -> None:
        super().__init__()
        self.block = block

    def forward(self, x: Tensor) -> Tensor:
        block, spectral = self.block, self.block.spectral
        assert spectral is not None
        x_local, x_global = x.split([block.local_in, x.shape[1] - block.local_in], 1)
        if isinstance(block, Grafted):
            y = block.convolve(x)
            y_local, y_global = y.split([block.local_out, y.shape[1] - block.local_out], 1)
        else:
            y_local = block.convolve(x, block.to_local)
            y_global = block.convolve(x_local, block.local_to_global)
        z = spectral.reduce(spectral.pool(x_global))
        spectrum = torch.fft.rfft2(z, norm="ortho")
        embedded = spectral.filter.embed(torch.cat([spectrum.real, spectrum.imag], 1))
        pooled = torch.stack([embedded.mean(1), embedded.max(1).values], 1)
        masked = embedded * spectral.filter.get_submodule("mask.conv")(pooled).sigmoid()
        filtered = torch.fft.irfft2(torch.complex(*masked.chunk(2, 1)), z.shape[2:], norm="ortho")
        return torch.cat([y_local, y_global + spectral.expand(z + filtered)], 1)


def plain(model: nn.Module) -> nn.Module:
    """A copy of `model` with torchvision's ResNet and `PlainBlock` in place of ours."""
    holder = nn.Sequential(copy.deepcopy(model))
    for name, module in reversed(list(holder.named_modules())):
        if isinstance(module, FFC | Grafted):
            holder.set_submodule(name, PlainBlock(module))
        elif isinstance(module, ResNet):
            usual = torchvision.models.resnet18()
            for part, child in module.named_children():
                usual.add_module(part, child)
            holder.set_submodule(name, usual)
    return holder[0].train(model.training)


def batches(folder: Path, s: Settings, device: torch.device) -> Iterator[list[Tensor]]:
    steps = [transforms.RandomResizedCrop(s.size, (s.crop, 1)), transforms.RandomHorizontalFlip()]
    steps += [transforms.ColorJitter(s.jitter, s.jitter, s.jitter, s.hue)] * bool(s.jitter)
    steps += [transforms.RandomGrayscale(s.greyscale), transforms.ToTensor()]
    pictures = torchvision.datasets.ImageFolder(
        folder, transforms.Compose([*steps, transforms.Normalize(MEAN, STD)])
    )
    sampler = RandomSampler(pictures, replacement=True, num_samples=10**9)
    workers, pinned = min(os.cpu_count() or 1, 8), device.type == "cuda"
    return iter(
        DataLoader(pictures, s.batch, sampler=sampler, num_workers=workers, pin_memory=pinned)
    )


def loss(model: nn.Module, x: Tensor, labels: Tensor, s: Settings) -> Tensor:
    if s.objective == "plus":
        x = restyle(x, s.model_dump()).contiguous()
    if s.objective != "fd":
        return F.cross_entropy(model(x), labels)
    passed, stopped = (torch.cat([x[None], part]) for part in BandDecomposition()(x))
    return model.get_submodule("model").loss(passed, stopped, labels, s.alpha)  # type: ignore[operator]
