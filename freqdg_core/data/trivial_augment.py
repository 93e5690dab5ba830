"""TrivialAugment (Müller and Hutter, 2021) on a whole batch.

torchvision's draws once for all the pictures it is given, and looping over them stalls a GPU.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.transforms.v2 import functional as V

from freqdg_core.data.augment import change_some

MOVES = ("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate")
# Pictures and their strengths, (N, 1, 1, 1) in [-1, 1] -> pictures.
RECOLOURINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Brightness": lambda x, s: _away(x, torch.zeros_like(s), s),
    "Color": lambda x, s: _away(x, V.rgb_to_grayscale(x), s),
    "Contrast": lambda x, s: _away(x, V.rgb_to_grayscale(x).mean((2, 3), keepdim=True), s),
    "Sharpness": lambda x, s: _away(x, _smoothed(x), s),
    "Posterize": lambda x, s: _posterize(x, 2 ** (8 - 6 * s.abs()).round()),
    "Solarize": lambda x, s: torch.where(x >= 1 - s.abs(), 1 - x, x),
    "AutoContrast": lambda x, s: V.autocontrast(x),
    "Equalize": lambda x, s: V.equalize(x),
}
OPERATIONS = (*MOVES, *RECOLOURINGS, "Identity")


def trivial_augment(x: Tensor) -> Tensor:
    """One of fourteen operations for each picture, at any of 31 strengths."""
    strengths = torch.randint(31, (len(x),)) / 30 * (2 * torch.randint(2, (len(x),)) - 1)
    return operate(x, torch.randint(len(OPERATIONS), (len(x),)), strengths)


def operate(x: Tensor, operations: Tensor, strengths: Tensor) -> Tensor:
    """`operations` and `strengths` stay on the CPU, so that nothing waits for the device."""
    x = x.clone(memory_format=torch.contiguous_format)
    moved = operations < len(MOVES)
    change_some(x, moved, _resample, _matrices(operations, strengths, *x.shape[2:]))
    for i, recolour in enumerate(RECOLOURINGS.values(), len(MOVES)):
        change_some(x, operations == i, recolour, strengths.view(-1, 1, 1, 1))
    return x


def _matrices(operations: Tensor, strengths: Tensor, h: int, w: int) -> Tensor:
    """(N, 2, 3): where each point comes from, in the [-1, 1] of `affine_grid`."""
    only = strengths * (operations == torch.arange(len(MOVES))[:, None])
    shear_x, shear_y = 0.99 * only[:2]  # about the top left corner
    right, down = (32 * only[2:4]).trunc()
    angle = math.radians(135) * only[4]
    x_by_y, y_by_x = (shear_x - angle.sin()) * h / w, (shear_y + angle.sin()) * w / h
    x_row = [angle.cos(), x_by_y, (shear_x * h - 2 * right) / w]
    y_row = [y_by_x, angle.cos(), (shear_y * w - 2 * down) / h]
    return torch.stack(x_row + y_row, 1).view(-1, 2, 3)


def _resample(x: Tensor, matrices: Tensor) -> Tensor:
    grid = F.affine_grid(matrices.to(x.dtype), list(x.shape), align_corners=False)
    return F.grid_sample(x, grid, align_corners=False)


def _away(x: Tensor, dull: Tensor, strength: Tensor) -> Tensor:
    return (x + 0.99 * strength * (x - dull)).clamp(0, 1)


def _smoothed(x: Tensor) -> Tensor:
    """Pillow's SMOOTH, which leaves the border alone."""
    smooth = x.clone()
    smooth[..., 1:-1, 1:-1] = (9 * F.avg_pool2d(x, 3, 1) + 4 * x[..., 1:-1, 1:-1]) / 13
    return smooth


def _posterize(x: Tensor, levels: Tensor) -> Tensor:
    return (x * levels).floor().clamp(min=0).minimum(levels - 1) / levels
