"""Fourier and wavelet transforms of feature maps, as two small matrix products.

Feature maps are small, so this is as quick as an FFT. It needs no complex numbers, so it
runs in bfloat16 at any size, compiles and exports, and it never leaves channels-last memory.
"""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

import torch
from torch import Tensor

Transform = Literal["fft", "fft-chw", "haar", "db3", "none"]

_A, _B = math.sqrt(10), math.sqrt(5 + 2 * math.sqrt(10))
_DB3 = (1 + _A + _B, 5 + _A + 3 * _B, 10 - 2 * _A + 2 * _B)
_DB3_TAIL = (10 - 2 * _A - 2 * _B, 5 + _A - 3 * _B, 1 + _A - _B)
LOW_PASS = {
    "haar": [math.sqrt(0.5)] * 2,
    "db3": [tap * math.sqrt(2) / 32 for tap in _DB3 + _DB3_TAIL],
}


class Basis(NamedTuple):
    """P is the number of parts of a coefficient: real and imaginary, or just one."""

    down: Tensor  # (H P, H)
    across: Tensor  # (W' P, P W)
    down_inverse: Tensor
    across_inverse: Tensor


def nhwc(x: Tensor) -> Tensor:
    """A view with channels last. Slice and pool this one: its gradients keep the memory layout."""
    return x.permute(0, 2, 3, 1)


def nchw(x: Tensor) -> Tensor:
    return x.permute(0, 3, 1, 2)


def parts(transform: Transform) -> int:
    return 2 if transform in ("fft", "fft-chw") else 1


def forward(x: Tensor, transform: Transform) -> Tensor:
    """(N, C, H, W) -> (N, P C, H, W'). For "fft", an orthonormal `rfft2`, real parts first."""
    if transform == "none":
        return x
    n, c, h, w = x.shape
    basis = _basis(transform, h, w, x)
    y = _left_multiply(basis.down, nhwc(x).reshape(n, h, w * c))  # (N, H P, W C)
    y = _left_multiply(basis.across, y.view(n * h, -1, c))  # (N H, W' P, C)
    y = y.view(n, h, -1, parts(transform) * c)
    if transform == "fft-chw":
        y = y @ _complex_dft(c, y).T
    return nchw(y)


def inverse(spectrum: Tensor, transform: Transform, width: int) -> Tensor:
    """Undo `forward`. A half spectrum that no real map has is treated as `irfft2` treats it."""
    if transform == "none":
        return spectrum
    n, channels, h, _ = spectrum.shape
    c = channels // parts(transform)
    basis = _basis(transform, h, width, spectrum)
    y = nhwc(spectrum)
    if transform == "fft-chw":
        y = y @ _complex_dft(c, y)
    y = _left_multiply(basis.across_inverse, y.reshape(n * h, -1, c))  # (N H, P W, C)
    y = _left_multiply(basis.down_inverse, y.view(n, -1, width * c))  # (N, H, W C)
    return nchw(y.view(n, h, width, c))


def _left_multiply(matrix: Tensor, batch: Tensor) -> Tensor:
    """`matrix @ batch`. On a CPU one of the two gets copied, so let it be the smaller."""
    count, rows, columns = batch.shape
    if batch.is_cuda or matrix.shape[0] <= columns:
        return torch.bmm(matrix.expand(count, -1, -1), batch)
    side_by_side = batch.transpose(0, 1).reshape(rows, count * columns)
    return (matrix @ side_by_side).view(-1, count, columns).transpose(0, 1).contiguous()


def _basis(transform: Transform, h: int, w: int, like: Tensor) -> Basis:
    # A tracer's stand-in tensors must not enter the cache.
    build = _build_basis if torch.compiler.is_compiling() else _cached_basis
    return build(transform, h, w, like.dtype, like.device)


@lru_cache(maxsize=256)
def _cached_basis(
    transform: Transform, h: int, w: int, dtype: torch.dtype, device: torch.device
) -> Basis:
    with torch.inference_mode(False):  # a basis made while predicting may serve training later
        return _build_basis(transform, h, w, dtype, device)


def _build_basis(
    transform: Transform, h: int, w: int, dtype: torch.dtype, device: torch.device
) -> Basis:
    exact = torch.promote_types(dtype, torch.float32)
    if transform in LOW_PASS:
        down, across = (_wavelet(LOW_PASS[transform], n, exact, device) for n in (h, w))
        restore = across
    else:
        down = torch.stack(_dft(h, h, exact, device), 1).flatten(0, 1)
        real, imaginary = _dft(w // 2 + 1, w, exact, device)
        across = torch.stack([torch.cat([real, -imaginary], 1), torch.cat([imaginary, real], 1)], 1)
        # Each column but the zero and Nyquist frequencies also stands for its mirror image.
        column = torch.arange(w // 2 + 1, device=device)
        copies = torch.where((column == 0) | (2 * column == w), 1, 2)
        across, restore = across.flatten(0, 1), (across * copies[:, None, None]).flatten(0, 1)
    return Basis(*[m.to(dtype).contiguous() for m in (down, across, down.T, restore.T)])


def _dft(rows: int, n: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    turns = torch.arange(rows, device=device)[:, None] * torch.arange(n, device=device) % n
    angle = turns.to(dtype) * (-2 * math.pi / n)
    return angle.cos() / n**0.5, angle.sin() / n**0.5


def _complex_dft(n: int, like: Tensor) -> Tensor:
    real, imaginary = _dft(n, n, torch.promote_types(like.dtype, torch.float32), like.device)
    rows = [torch.cat([real, -imaginary], 1), torch.cat([imaginary, real], 1)]
    return torch.cat(rows).to(like.dtype)


def _wavelet(low: list[float], n: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """One periodic level, approximation rows then detail rows. An odd last sample passes as is."""
    identity = torch.eye(n, dtype=dtype, device=device)
    even = n - n % 2
    starts = torch.arange(0, even, 2, device=device) + 1 - len(low) // 2
    shifted = torch.stack([identity[(starts + i) % max(even, 1)] for i in range(len(low))], -1)
    high = [tap * (-1) ** i for i, tap in enumerate(reversed(low))]
    bands = [(shifted * identity.new_tensor(taps)).sum(-1) for taps in (low, high)]
    return torch.cat([*bands, identity[even:]])
