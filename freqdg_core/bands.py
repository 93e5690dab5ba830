"""Frequency Decomposition (Niu, Yang et al., 2023): a picture as complementary slices."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

# (centre, full width at half height), in cycles per image at 224x224
BANDS = ((0, 6), (7, 8), (20, 20), (40, 20), (60, 20), (92, 44))


class BandDecomposition(nn.Module):
    """`passed, stopped = BandDecomposition()(x)`: (N, C, H, W) -> two of (K, N, C, H, W).

    The printed Gaussians do not sum to one. `normalised` divides them by their sum,
    which makes Eqs. 4 and 5 exact.
    """

    def __init__(self, bands: Sequence[tuple[float, float]] = BANDS, normalised: bool = True):
        super().__init__()
        if not bands or any(width <= 0 for _, width in bands):
            raise ValueError("bands must be (centre, width) pairs with positive widths")
        self.bands, self.normalised = tuple(bands), normalised

    def response(self, radius: Tensor) -> Tensor:
        """Each band's gain at `radius` cycles per 224 pixels: (...) -> (K, ...)."""
        logs = [-math.log(2) * (2 * (radius - centre) / width) ** 2 for centre, width in self.bands]
        # softmax is that division, without 0/0 far from every band
        return torch.stack(logs).softmax(0) if self.normalised else torch.stack(logs).exp()

    def forward(self, x: Tensor, band: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """`band`, one index per picture, computes only that slice of each, so that K is 1."""
        exact = x.to(torch.promote_types(x.dtype, torch.float32))
        gains = self.response(224 * frequencies(exact))  # (K, H, W/2 + 1)
        gains = gains[:, None, None] if band is None else gains[band][None, :, None]
        passed = torch.fft.irfft2(torch.fft.rfft2(exact) * gains, s=x.shape[-2:])  # Eq. 2
        return passed.to(x.dtype), (exact - passed).to(x.dtype)  # Eqs. 1 and 3


class TextbookDecomposition(BandDecomposition):
    """Gonzalez and Woods's Gaussian band-pass filters. Only one centred on 0 keeps the mean."""

    def response(self, radius: Tensor) -> Tensor:
        radius = radius.clamp_min(1e-6)
        offsets = [(radius - centre**2 / radius) / width for centre, width in self.bands]
        return (-torch.stack(offsets).square()).exp()


def frequencies(x: Tensor) -> Tensor:
    """The radius of each bin of `rfft2(x)`, in cycles per pixel: (H, W/2 + 1)."""
    down = torch.fft.fftfreq(x.shape[-2], dtype=x.dtype, device=x.device)
    across = torch.fft.rfftfreq(x.shape[-1], dtype=x.dtype, device=x.device)
    return torch.hypot(down[:, None], across)
