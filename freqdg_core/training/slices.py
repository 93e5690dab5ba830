"""The readings of how FD's slices reach its networks, which the paper leaves open."""

import torch
from torch import Tensor

from freqdg_core.bands import BANDS, BandDecomposition, TextbookDecomposition
from freqdg_core.data.augment import normalise, unnormalise
from freqdg_core.training.settings import Settings


def slices(x: Tensor, band: Tensor | None, s: Settings) -> tuple[Tensor, Tensor]:
    """Normalised pictures -> pass and stop slices, (K, N, 3, H, W), ready for a network."""
    on_pixels = s.filter_input == "pixels"

    def finish(y: Tensor) -> Tensor:
        if s.slice_scaling.startswith("magnitude"):  # what abs(ifft2(...)) gives
            y = y.abs()
        if s.slice_scaling.endswith("rescale"):  # stretched to fill [0, 1]
            low, high = y.amin((2, 3, 4), keepdim=True), y.amax((2, 3, 4), keepdim=True)
            return normalise((y - low) / (high - low).clamp_min(1e-3))
        if s.slice_scaling == "clip":
            return normalise((y if on_pixels else unnormalise(y)).clamp(0, 1))
        return normalise(y) if on_pixels else y

    shape = TextbookDecomposition if s.filters == "textbook" else BandDecomposition
    decompose = shape(normalised=s.filters != "printed")
    passed, stopped = decompose(unnormalise(x) if on_pixels else x, band)
    return finish(passed), finish(stopped)


def one_band(x: Tensor, band: int, s: Settings) -> Tensor:
    """Pass slice number `band`, counted from 1 as the paper does."""
    passed, _ = slices(x, torch.full((len(x),), band - 1, device=x.device), s)
    return passed[0].contiguous(memory_format=torch.channels_last)


def views(x: Tensor, s: Settings) -> tuple[Tensor, Tensor]:
    """What each branch sees in a step: the whole pictures, then their slices."""
    sampled = s.bands_per_step == "one"
    band = torch.randint(len(BANDS), (len(x),), device=x.device) if sampled else None
    if s.filters == "none":  # the control
        passed = stopped = x.expand(1 if sampled else len(BANDS), *x.shape)
    else:
        passed, stopped = slices(x, band, s)
    kind = x.device.type
    dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else x.dtype

    def behind_whole(parts: Tensor) -> Tensor:
        # One copy makes the type and the layout that the first convolution wants.
        out = x.new_empty(len(parts) + 1, len(x), *x.shape[2:], 3, dtype=dtype).movedim(-1, 2)
        out[0], out[1:] = x, parts
        return out

    return behind_whole(passed), behind_whole(stopped)
