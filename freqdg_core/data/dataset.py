"""A data set as a checked table of its pictures."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from freqdg_core.data import classification, reid
from freqdg_core.data.catalogue import CATALOGUE, OWN, REID, Shelf, how_to_get, stamp
from freqdg_core.errors import FreqdgError
from freqdg_core.files import digest, file_digest, write_bytes

READERS: dict[str, Callable[[Path], pd.DataFrame]] = {
    name: getattr(reid if name in REID else classification, name.replace("-", "_"))
    for name in (*CATALOGUE, OWN)
}


@dataclass(frozen=True, eq=False)
class Dataset:
    """`samples` has a picture's path, name, domain, label and split, and for ReID its camera."""

    name: str
    root: Path
    samples: pd.DataFrame
    cache: Path

    @cached_property
    def fingerprint(self) -> str:
        """A digest of bytes, labels and splits that does not depend on the copy's layout."""
        paths = self.samples["path"].tolist()
        meaning = self.samples.filter(["domain", "label", "split", "camera"]).to_csv(index=False)
        stamps = [stamp(path) for path in paths]
        memo = self.cache / f"{self.name}-{digest([paths, stamps, meaning])[:20]}.txt"
        if not memo.exists():
            with ThreadPoolExecutor() as pool:
                contents = list(pool.map(_content, paths))
            write_bytes(memo, digest([meaning, contents]).encode())
        return memo.read_text()


def _content(path: str) -> str:
    return file_digest(path) if os.access(path, os.R_OK) else ""  # decoding names such a file


def read(name: str, shelf: Shelf, cache: Path) -> Dataset:
    root = shelf.locate(name)
    if root is None:
        raise FreqdgError(f"This needs {how_to_get(name)}.")
    samples = READERS[name](root)
    if name in REID:
        samples = samples.assign(domain=name)
    if name != OWN and not shelf.demo:
        _check_counts(name, root, samples)
    samples = samples.sort_values(["domain", "label", "name", "split", "path"], ignore_index=True)
    return Dataset(name, root, samples, cache)


def _check_counts(name: str, root: Path, samples: pd.DataFrame) -> None:
    found = {"people": samples["label"].nunique()}
    found |= {**samples["domain"].value_counts(), **samples["split"].value_counts()}
    for part, expected in CATALOGUE[name].counts.items():
        if found.get(part, 0) != expected:
            raise FreqdgError(
                f"{root} is not a whole copy of {CATALOGUE[name].title}: '{part}' counts "
                f"{found.get(part, 0):,}, not {expected:,}. Copy it again, or remove the folder."
            )
