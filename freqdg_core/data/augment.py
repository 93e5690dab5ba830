"""Augmentation of a whole batch at once, with separate draws for each picture.

Crop, shift and flip are one resampling; every change of colour is one 3x3 matrix.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
YIQ = torch.tensor([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])


def normalise(x: Tensor) -> Tensor:
    """(..., 3, H, W) in [0, 1] -> the scale that ImageNet weights expect."""
    mean, std = _statistics(x)
    return (x - mean).div_(std)


def unnormalise(x: Tensor) -> Tensor:
    mean, std = _statistics(x)
    return x * std + mean


def _statistics(like: Tensor) -> Tensor:
    statistics = torch.tensor([MEAN, STD], dtype=like.dtype)[:, :, None, None]
    return statistics.to(like.device, non_blocking=True)


def as_input(pictures: Tensor) -> Tensor:
    """uint8 (N, H, W, 3) -> normalised (N, 3, H, W), with no augmentation."""
    return normalise(pictures.permute(0, 3, 1, 2) / 255)


def change_some(x: Tensor, chosen: Tensor, change: Callable[..., Tensor], *draws: Tensor) -> None:
    """In place. `chosen` and `draws` are on the CPU, with a row for each picture."""
    if chosen.any():
        parts = (chosen.nonzero()[:, 0], *[draw[chosen] for draw in draws])
        rows, *theirs = (part.to(x.device, non_blocking=True) for part in parts)
        x[rows] = change(x[rows], *theirs)


@dataclass(frozen=True)
class Augmentation:
    crop: float = 1.0  # the least fraction of the area that is kept
    shift: float = 0.0  # the largest shift, as a fraction of each side, with black behind
    jitter: float = 0.0  # of brightness, contrast and saturation
    hue: float = 0.0  # the largest change, in turns
    greyscale: float = 0.0  # its probability

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """(N, 14) on the CPU: x and y scales and offsets, a colour matrix, and a share of grey."""
        area, aspect, x, y, dx, dy, flip, bright, contrast, saturation, hue, grey = torch.rand(
            12, count, generator=generator
        )
        area = 1 - area * (1 - self.crop)
        # Within 3:4 and 4:3, and never so long that the crop leaves the picture.
        aspect = ((2 * aspect - 1) * (-area.log()).clamp(max=math.log(4 / 3))).exp()
        width, height = (area * aspect).sqrt(), (area / aspect).sqrt()
        x = (2 * x - 1) * (1 - width) + (2 * dx - 1) * 2 * self.shift
        y = (2 * y - 1) * (1 - height) + (2 * dy - 1) * 2 * self.shift
        width = torch.where(flip < 0.5, -width, width)

        bright, contrast, saturation = (
            1 + (2 * u - 1) * self.jitter for u in (bright, contrast, saturation)
        )
        angle, chroma = (2 * hue - 1) * self.hue * math.tau, saturation * (grey >= self.greyscale)
        turn = torch.zeros(count, 3, 3)
        turn[:, 0, 0] = 1
        turn[:, 1, 1] = turn[:, 2, 2] = chroma * angle.cos()
        turn[:, 1, 2], turn[:, 2, 1] = -chroma * angle.sin(), chroma * angle.sin()
        colour = (bright * contrast)[:, None, None] * (YIQ.inverse() @ turn @ YIQ)
        geometry = torch.stack([width, height, x, y], 1)
        return torch.cat([geometry, colour.flatten(1), (bright * (1 - contrast))[:, None]], 1)

    def __call__(self, pictures: Tensor, draws: Tensor) -> Tensor:
        """uint8 (N, H, W, 3) -> normalised (N, 3, H, W), on the pictures' device."""
        n, h, w, _ = pictures.shape
        draws = draws.to(pictures.device, non_blocking=True)

        def positions(count: int, axis: int) -> Tensor:
            centres = (torch.arange(count, device=draws.device) * 2 + 1) / count - 1
            return centres * draws[:, axis, None] + draws[:, axis + 2, None]

        grid = draws.new_empty(n, 2, h, w)
        grid[:, 0], grid[:, 1] = positions(w, 0)[:, None], positions(h, 1)[:, :, None]
        x = F.grid_sample(
            pictures.permute(0, 3, 1, 2).float(),
            grid.permute(0, 2, 3, 1),
            padding_mode="zeros" if self.shift else "border",
            align_corners=False,
        ).flatten(2)
        grey = x.mean(2) @ YIQ[0].to(x.device, non_blocking=True) * draws[:, 13]
        x = torch.baddbmm(grey[:, None, None] / 255, draws[:, 4:13].view(n, 3, 3) / 255, x)
        x = normalise(x.clamp_(0, 1).view(n, 3, h, w))
        return x.contiguous(memory_format=torch.channels_last)
