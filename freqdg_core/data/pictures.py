"""Pictures as uint8 arrays: decoded once into a file that every run maps, or else streamed."""

import math
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image, ImageOps

from freqdg_core.data.dataset import Dataset
from freqdg_core.errors import FreqdgError
from freqdg_core.files import atomic, digest

MAX_PIXELS = 500_000_000
LARGEST_CACHE = 32 * 2**30
Size = tuple[int, int]  # height, width

# Pillow's own limit is below the size of a 200-megapixel phone picture.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS


def decode(source: str | Path | Image.Image, size: Size, centre_crop: bool = False) -> np.ndarray:
    """(H, W, 3) RGB, upright, with white behind whatever is transparent."""
    if not isinstance(source, Image.Image):
        try:
            with Image.open(source) as opened:
                if opened.width * opened.height > MAX_PIXELS:
                    raise Image.DecompressionBombError
                opened.draft(None, (2 * max(size),) * 2)  # a huge JPEG decodes at a smaller scale
                return decode(opened, size, centre_crop)
        except Image.DecompressionBombError as error:
            raise FreqdgError(f"{source}: over {MAX_PIXELS:,} pixels; scale it down") from error
        except Image.UnidentifiedImageError as error:
            raise FreqdgError(f"{source}: not a picture in a format that Pillow reads") from error
        except (OSError, ValueError, SyntaxError) as error:
            raise FreqdgError(f"{source}: {getattr(error, 'strerror', None) or error}") from error
    image = ImageOps.exif_transpose(source)
    if image.mode == "F":
        raise ValueError("floating-point pixels have no fixed white; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8, leaving it white
        image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    box = None
    if centre_crop:  # the middle 224 of a short side of 256
        half, x, y = min(image.size) * 0.875 / 2, image.width / 2, image.height / 2
        box = (x - half, y - half, x + half, y + half)
    return np.asarray(image.convert("RGB").resize(size[::-1], Image.Resampling.BILINEAR, box))


def decode_all(
    sources: Sequence[str | Path | Image.Image], size: Size, centre_crop: bool = False
) -> Iterator[np.ndarray]:
    """Each picture in order. At the end, one error names every file that could not be read."""

    def attempt(source: str | Path | Image.Image) -> np.ndarray | str:
        try:
            return decode(source, size, centre_crop)
        except FreqdgError as error:
            return str(error)

    faults = []
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        for start in range(0, len(sources), 256):
            for picture in pool.map(attempt, sources[start : start + 256]):
                if isinstance(picture, str):
                    faults.append(picture)
                elif not faults:
                    yield picture
    if faults:
        lines = [f"Mend or remove these unreadable pictures ({len(faults)}):", *faults]
        raise FreqdgError("\n  ".join(lines))


def check(paths: Sequence[str]) -> None:
    for _ in decode_all(paths, (8, 8)):
        pass


def reader(
    dataset: Dataset, size: Size, centre_crop: bool, draws: float = math.inf
) -> Callable[[np.ndarray], np.ndarray]:
    """A function from row numbers of `dataset.samples` to their (N, H, W, 3) pictures.

    `draws` is how many will be asked for. A large set that is not even read once is not cached.
    """
    paths = dataset.samples["path"].tolist()
    shape = (len(paths), *size, 3)
    key = digest([dataset.fingerprint, size, centre_crop, Path(__file__).read_text()])[:20]
    file = dataset.cache / f"{dataset.name}-{key}.pixels"
    with FileLock(file.with_suffix(".lock")):
        for leftover in dataset.cache.glob(f".{file.name}.*.partial"):
            leftover.unlink()
        if not file.exists() or file.stat().st_size != np.prod(shape):
            limit = LARGEST_CACHE if draws >= len(paths) else LARGEST_CACHE // 16
            if np.prod(shape) > min(limit, shutil.disk_usage(dataset.cache).free // 2):
                checked = file.with_suffix(".checked")
                if not checked.exists():  # so that no bad file stops a run half-way
                    check(paths)
                    checked.touch()
                return lambda rows: np.stack(
                    list(decode_all([paths[row] for row in rows], size, centre_crop))
                )
            with atomic(file) as partial, partial.open("wb") as out:
                for picture in decode_all(paths, size, centre_crop):
                    out.write(picture.tobytes())
    return np.memmap(file, np.uint8, "r", shape=shape).view(np.ndarray).__getitem__
