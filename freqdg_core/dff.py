"""Deep Frequency Filtering (Lin et al., 2023): a learned mask on a feature map's spectrum."""

from typing import Literal, get_args

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from freqdg_core import transforms
from freqdg_core.transforms import Transform, nchw, nhwc

Mask = Literal["instance", "instance-channel", "task", "task-channel", "none"]
MaskOn = Literal["embedded", "raw"]


class DFF(nn.Module):
    """Transform, embed, mask, transform back: (N, C, H, W) -> the same shape.

    With `mask="none"` this is FFC's Fourier unit. The other values are the paper's ablations.
    """

    def __init__(
        self,
        channels: int,
        mask: Mask = "instance",
        transform: Transform = "fft",
        mask_on: MaskOn = "embedded",
    ) -> None:
        super().__init__()
        check_choice("mask", mask, list(MASKS))
        check_choice("transform", transform, list(get_args(Transform)))
        check_choice("mask_on", mask_on, ["embedded", "raw"])
        if mask == "none" and mask_on == "raw":
            raise ValueError('mask_on="raw" needs a mask')
        self.transform, self.mask_on = transform, mask_on
        width = transforms.parts(transform) * channels
        self.embed = conv_bn_relu(width, width)
        self.mask = MASKS[mask](width)

    def forward(self, x: Tensor) -> Tensor:
        raw = transforms.forward(x, self.transform)  # Eq. 1: (N, 2C, H, W/2 + 1)
        spectrum = self.embed(raw)
        if self.mask is not None:  # Eq. 3
            spectrum = (raw if self.mask_on == "raw" else spectrum) * self.mask(spectrum)
        return transforms.inverse(spectrum, self.transform, x.shape[-1])  # Eq. 2


class InstanceMask(nn.Module):
    """Eq. 4: one value per picture and position, from 98 weights."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = nhwc(x)
        pooled = torch.stack([x.mean(-1), x.max(-1).values], -1)  # (N, H, W', 2)
        return self.conv(nchw(pooled)).sigmoid()  # (N, 1, H, W')


class InstanceChannelMask(nn.Module):
    """One value per picture and channel: the channel half of CBAM, whose other half is Eq. 4."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(channels // 16, 4)
        self.mlp = nn.Sequential(
            nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels)
        )

    def forward(self, x: Tensor) -> Tensor:
        logits = self.mlp(nhwc(x).mean((1, 2))) + self.mlp(nhwc(x).amax((1, 2)))
        return logits.sigmoid()[:, :, None, None]


class TaskMask(nn.Module):
    """One value per frequency for all pictures, resampled so that it serves any resolution."""

    def __init__(self) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(1, 1, 32, 17))

    def forward(self, x: Tensor) -> Tensor:
        h, w = x.shape[-2:]
        wrapped = torch.cat([self.logits, self.logits[:, :, :1]], 2)  # row frequencies are periodic
        logits = F.interpolate(wrapped, (h + 1, w), mode="bilinear", align_corners=True)
        return logits[:, :, :h].sigmoid().to(x.dtype)


class TaskChannelMask(nn.Module):
    """One value per channel for all pictures."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(1, channels, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return self.logits.sigmoid().to(x.dtype)


MASKS = {
    "instance": lambda channels: InstanceMask(),
    "instance-channel": InstanceChannelMask,
    "task": lambda channels: TaskMask(),
    "task-channel": TaskChannelMask,
    "none": lambda channels: None,
}


def conv_bn_relu(cin: int, cout: int) -> nn.Sequential:
    conv = nn.Conv2d(cin, cout, 1, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(cout), nn.ReLU(inplace=True))


def check_choice(name: str, value: str, choices: list[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
