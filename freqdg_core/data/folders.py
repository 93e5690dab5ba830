"""Folders of labelled pictures, as people have them."""

import os
import unicodedata
from collections import Counter
from pathlib import Path

import pandas as pd

from freqdg_core.data.catalogue import walk
from freqdg_core.errors import FreqdgError
from freqdg_core.files import digest

# Formats that Pillow cannot open are here too, so that they are reported and not passed over.
SUFFIXES = tuple(
    ".jpg .jpeg .jpe .jfif .png .bmp .gif .tif .tiff .webp .ppm .pgm .avif .jp2 .heic .heif".split()
)
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validation", "crossval"), "validation"
)


def picture_paths(folder: Path) -> list[str]:
    paths = []
    for path in walk(folder):
        if path.lower().endswith(SUFFIXES):
            paths.append(path)
        elif os.path.islink(path) and not os.path.exists(path):  # it may have been a whole class
            raise FreqdgError(f"{path} is a broken link. Mend or remove it.")
    return paths


def scan(folder: Path) -> pd.DataFrame:
    """path, name, domain, label and split of `[<domain>/]<class>/<picture>`.

    Wrapping folders are passed over. A train/val/test level may stand anywhere above the classes;
    without one, `split` is empty.
    """
    if not folder.is_dir():
        raise FreqdgError(f"{folder} is not a folder.")
    paths = picture_paths(folder)
    if not paths:
        raise FreqdgError(f"{folder} holds no pictures. Expected <domain>/<class>/<picture>.")
    rows = [_text(os.path.relpath(path, folder)).split(os.sep) for path in paths]
    depth = Counter(map(len, rows)).most_common(1)[0][0]
    if odd := [path for path, row in zip(paths, rows, strict=True) if len(row) != depth]:
        raise FreqdgError(
            f"Most pictures in {folder} are {depth - 1} folders deep, but {len(odd)} are not, such "
            f"as {odd[0]}. Move each into its <domain>/<class> folder, or out of {folder}."
        )
    *levels, names = (pd.Series(level) for level in zip(*rows, strict=True))
    if not levels:
        raise FreqdgError(f"{paths[0]} has no class. Expected <class>/<picture> in {folder}.")
    labels, split = levels.pop(), pd.Series("", index=names.index)
    if labels.str.lower().isin(SPLITS).all():
        raise FreqdgError(f"{paths[0]} has no class: train, val and test must stand above classes.")
    for i, level in enumerate(levels):
        if level.str.lower().isin(SPLITS).all():
            split = levels.pop(i).str.lower().map(SPLITS)
            break
    varied = [level for level in levels if level.nunique() > 1]
    if len(varied) > 1:
        raise FreqdgError(
            f"{paths[0]} has too many folders above it to tell domain from class. "
            "Expected <domain>/<class>/<picture>."
        )
    domains = (varied or levels or [pd.Series("all", index=names.index)])[-1]
    columns = {"domain": _one_spelling(domains), "label": _one_spelling(labels), "split": split}
    return pd.DataFrame({"path": paths, "name": names, **columns})


def hold_out(samples: pd.DataFrame, most: int = 2000) -> pd.Series:
    """A split with PACS's sizes, n // 10 + 1 of each domain's class, seeded by the file names.

    A class's only picture is kept for training. A huge folder gives up only about `most`.
    """
    lots = samples.assign(lot=[digest(name) for name in samples["name"]])
    cells = lots.sort_values("lot", kind="stable").groupby(["domain", "label"])["lot"]
    size = cells.transform("size")
    held = (cells.cumcount() <= size // max(10, len(samples) / most)) & (size > 1)
    return held.map({True: "validation", False: "train"}).reindex(samples.index)


def _text(name: str) -> str:
    # macOS stores an accent apart from its letter.
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def _one_spelling(names: pd.Series) -> pd.Series:
    """Names that differ only in case or outer spaces get the spelling that most folders use."""
    counts = names.str.strip().value_counts()
    ranked = sorted(counts.index, key=lambda name: (counts[name], name))
    spelling = {name.casefold(): name for name in ranked}
    return names.map({name: spelling[name.strip().casefold()] for name in names.unique()})
