"""Fixed changes of style that no method trains on: a stand-in for unseen domains."""

from collections.abc import Callable

import numpy as np
import torch
from PIL import Image, ImageFilter
from torch import Tensor


def _blocks(picture: Image.Image) -> Image.Image:
    return picture.reduce(max(picture.width // 37, 1)).resize(
        picture.size, Image.Resampling.NEAREST
    )


SHIFTS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "dithered": lambda picture: picture.convert("1"),
    "embossed": lambda picture: picture.filter(ImageFilter.EMBOSS),
    "painted": lambda picture: picture.filter(ImageFilter.MedianFilter(5)).quantize(4),
    "pixelated": _blocks,
}


def shifted(pictures: Tensor, name: str) -> Tensor:
    """uint8 (N, H, W, 3) -> the same."""
    changed = [SHIFTS[name](Image.fromarray(picture)) for picture in pictures.numpy()]
    return torch.from_numpy(np.stack([np.asarray(picture.convert("RGB")) for picture in changed]))
