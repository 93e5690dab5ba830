"""Changes of style that keep a picture's class: (N, 3, H, W) in [0, 1] -> the same.

Each picture gets its own draws, from torch's generator, which a checkpoint saves.
"""

from collections.abc import Callable, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from freqdg_core.bands import BANDS, BandDecomposition, frequencies
from freqdg_core.data.augment import change_some, normalise, unnormalise
from freqdg_core.data.trivial_augment import trivial_augment


def warp(x: Tensor) -> Tensor:
    """Other proportions: the points of a 4x4 grid move by 6% of a side, and the rest follow."""
    moves = 0.12 * torch.randn(len(x), 2, 4, 4, device=x.device)
    field = F.interpolate(moves, x.shape[2:], mode="bicubic", align_corners=True)
    grid = _grid(x) + field.permute(0, 2, 3, 1)
    return F.grid_sample(x, grid, padding_mode="border", align_corners=False)


def backdrop(x: Tensor) -> Tensor:
    """Shrink the picture, and put a plain colour around a ragged patch in its middle."""
    grid = _grid(x) * _uniform(x, 1, 1.4)
    small = F.grid_sample(x, grid, padding_mode="border", align_corners=False)
    bumps = 0.15 * torch.randn(len(x), 1, 7, 7, device=x.device)
    reach = F.interpolate(bumps, x.shape[2:], mode="bicubic") + _uniform(x, 0.8, 1.1)
    inside = (30 * (reach - grid.square().sum(-1).sqrt()[:, None])).sigmoid()
    # Half are white, the commonest plain ground.
    colour = torch.rand(len(x), 3, 1, 1, device=x.device) + (_uniform(x, 0, 1) < 0.5)
    return colour.clamp(max=1).lerp(small, inside)


def amplitude_mix(x: Tensor) -> Tensor:
    """Xu et al., 2021: keep the phases, and move the amplitudes towards another picture's."""
    spectrum = torch.fft.rfft2(x)
    amplitude = spectrum.abs()
    mixed = amplitude.lerp(amplitude.roll(1, 0), _uniform(x, 0, 1))
    return torch.fft.irfft2(spectrum * (mixed / amplitude.clamp_min(1e-6)), x.shape[2:]).clamp(0, 1)


def band_slice(x: Tensor) -> Tensor:
    """One of FD's twelve slices, at full contrast."""
    passed, stopped = BandDecomposition()(x, torch.randint(len(BANDS), (len(x),), device=x.device))
    return _stretch(torch.where(_uniform(x, 0, 1) < 0.5, passed[0], stopped[0]))


def edges(x: Tensor) -> Tensor:
    """Dark lines on white, where a band-pass picture dips furthest."""
    # Two low-pass filters, because their difference rings far less than FD's narrow bands.
    blurs = BandDecomposition([(0, 150), (0, 40), (0, 80)], normalised=False)
    sharp, coarse, fine = blurs(x.mean(1, keepdim=True))[0]
    dip = coarse.lerp(fine, _uniform(x, 0, 1)) - sharp
    dip = dip / dip.std((1, 2, 3), keepdim=True).clamp_min(1e-4)
    return 1 - ((dip - _uniform(x, 0.2, 1)) * _uniform(x, 0.5, 2)).clamp(0, 1).expand_as(x)


def clutter(x: Tensor) -> Tensor:
    """Coloured noise whose amplitude falls with frequency, as that of natural scenes does."""
    h, w = x.shape[2:]
    envelope = frequencies(x).clamp_min(1 / h) ** -_uniform(x, 1, 2)
    noise = torch.fft.irfft2(torch.fft.rfft2(torch.randn_like(x)) * envelope, (h, w))
    return x.lerp(_stretch(noise), _uniform(x, 0.2, 0.7))


def random_conv(x: Tensor) -> Tensor:
    """Choi et al., 2023: one random 3x3 convolution, repeated, changes colour and texture."""
    kernels = torch.randn(3 * len(x), 3, 3, 3, device=x.device)
    y = x.reshape(1, -1, *x.shape[2:]) - 0.5  # as one picture, so that each has its own group
    for _ in range(int(torch.randint(1, 4, ()))):
        y = F.conv2d(F.pad(y, (1, 1, 1, 1), "replicate"), kernels, groups=len(x))
        y = F.instance_norm(y).tanh()
    return x.lerp(y.reshape(x.shape) / 2 + 0.5, _uniform(x, 0.5, 1.5).clamp(max=1))


ORDER = (warp, backdrop, amplitude_mix, band_slice, edges, clutter, random_conv, trivial_augment)
STYLES: dict[str, Callable[[Tensor], Tensor]] = {style.__name__: style for style in ORDER}


def restyle(x: Tensor, chances: Mapping[str, float]) -> Tensor:
    """Normalised pictures -> the same. Each gets each of the named styles with its chance."""
    x = unnormalise(x).clamp_(0, 1)
    for name, style in STYLES.items():
        change_some(x, torch.rand(len(x)) < chances.get(name, 0), style)
    return normalise(x)


def _grid(x: Tensor) -> Tensor:
    identity = torch.eye(2, 3, device=x.device).expand(len(x), 2, 3)
    return F.affine_grid(identity, list(x.shape), align_corners=False)


def _uniform(like: Tensor, low: float, high: float) -> Tensor:
    return like.new_empty(len(like), 1, 1, 1).uniform_(low, high)


def _stretch(x: Tensor) -> Tensor:
    """Two and a half standard deviations to each side of mid-grey."""
    spread, mean = torch.std_mean(x, (1, 2, 3), keepdim=True)
    return ((x - mean) / (5 * spread).clamp_min(1e-3) + 0.5).clamp(0, 1)
