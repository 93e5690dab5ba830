"""Rough costs of runs, for time remaining and for a warning before a long wait."""

import time

import torch

from freqdg_core.training import hardware
from freqdg_core.training.settings import Settings


def step_cost(s: Settings) -> float:
    """In training passes of one picture through a ResNet-18 at 224x224."""
    views: float = 1 if s.objective != "fd" else 4 if s.bands_per_step == "one" else 14
    if s.objective == "plus":
        views = (2 if s.consistency else 1) * (1 - 0.75 * s.half_size)
    network = {10: 0.5, 18: 1, 50: 2.6}[s.depth] * (s.width / 64) ** 2
    network *= (1.3 if s.ratio else 1) * (1.6 if s.last_stride == 1 else 1)
    return s.batch * views * network * s.size[0] * s.size[1] / 224**2


def passes_per_second() -> float:
    from freqdg_core.resnet import ResNet

    model = ResNet(18).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    x = torch.ones(16, 3, 224, 224).contiguous(memory_format=torch.channels_last)
    for _ in range(3):
        began = time.perf_counter()
        with hardware.autocast(Settings(), x.device):
            loss = model(x).sum()
        loss.backward()
    return len(x) / (time.perf_counter() - began)


def warning(cost: float) -> str | None:
    """How long this CPU would take, when that is more than minutes and there is no GPU."""
    if cost < 20_000 or hardware.find_device().type != "cpu":
        return None
    minutes = cost / passes_per_second() / 60
    units = (("days", 1440), ("hours", 60), ("minutes", 1))
    unit, length = next((unit for unit in units if minutes >= 2 * unit[1]), units[-1])
    return (
        f"There is no GPU. Training them takes about {minutes / length:.0f} {unit} on this CPU. "
        "Ctrl-C stops at any time, and the same command goes on from there."
    )
