"""The data sets: what a whole copy holds, how to get one, and where it is on this machine.

Every `dvc repro` runs this file, so it imports nothing slow.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from freqdg_core.errors import FreqdgError
from freqdg_core.files import digest


@dataclass(frozen=True)
class Entry:
    title: str
    counts: dict[str, int]  # pictures per domain or split in a whole copy
    source: str
    folders: tuple[str, ...] = ()  # what its archives unpack to, in lower case


PACS = {"photo": 1670, "art_painting": 2048, "cartoon": 2344, "sketch": 3929}
OFFICE_HOME = {"art": 2427, "clipart": 4365, "product": 4439, "real_world": 4357}
AUTHORS = "get it from its authors"

CATALOGUE = {
    "pacs": Entry("PACS", PACS, "run `freqdg download pacs`", ("kfold",)),
    "office-home": Entry(
        "Office-Home",
        OFFICE_HOME,
        "run `freqdg download office-home`",
        ("officehomedataset_10072016", "office_home_dg", "office_home", "officehome"),
    ),
    "imagenet": Entry(
        "ImageNet-1K", {"train": 1_281_167, "validation": 50_000}, "log in at image-net.org"
    ),
    "market1501": Entry(
        "Market-1501",
        {"train": 12_936, "query": 3368, "gallery": 15_913},
        AUTHORS,
        ("market-1501-v15.09.15", "market-1501"),
    ),
    "msmt17": Entry(
        "MSMT17",
        {"train": 32_621, "query": 11_659, "gallery": 82_161},
        "sign its authors' agreement",
        ("msmt17_v1", "msmt17_v2"),
    ),
    "cuhk03": Entry(
        "CUHK03-NP", {"train": 7365, "query": 1400, "gallery": 5332}, AUTHORS, ("cuhk03-np",)
    ),
    "cuhk02": Entry("CUHK02", {"train": 7264}, AUTHORS),
    "cuhk-sysu": Entry("CUHK-SYSU", {"train": 34_574}, AUTHORS, ("cuhksysu", "cuhk_sysu")),
    "cuhk01": Entry("CUHK01", {"query": 1942, "gallery": 1942}, AUTHORS),
    "viper": Entry("VIPeR", {"query": 632, "gallery": 632}, AUTHORS),
    "prid": Entry("PRID", {"query": 200, "gallery": 749}, AUTHORS, ("prid_2011", "prid2011")),
    "grid": Entry("GRID", {"query": 250, "gallery": 1025}, AUTHORS, ("underground_reid",)),
    "ilids": Entry("iLIDS", {"people": 119}, AUTHORS, ("i-lids_pedestrian", "qmul-ilids")),
}
REID = tuple(CATALOGUE)[3:]
SOURCE_ONLY, TARGET_ONLY = ("cuhk02", "cuhk-sysu"), REID[5:]
OWN = "own"
CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}


@dataclass(frozen=True)
class Shelf:
    """Where the data sets are. Under `demo`, each has a drawn stand-in in its real layout."""

    data: Path
    demo: bool = False
    own: Path | None = None

    def locate(self, name: str) -> Path | None:
        if name == OWN:
            return self.own
        if self.demo:
            from freqdg_core.data.demo import stand_in

            return stand_in(name, self.data / "demo")
        spellings = (name, *CATALOGUE[name].folders)
        found = [path for path in self.data.glob("*") if path.name.lower() in spellings]
        for path in sorted(found, key=lambda path: spellings.index(path.name.lower())):
            if path.is_symlink() and not path.exists():
                raise FreqdgError(f"{path} links to {path.readlink()}, which is missing. Mend it.")
            if path.is_dir() and next(walk(path), None):
                return path
        return None

    def inventory(self, name: str) -> str:
        """One line that changes when the data set arrives, leaves or changes."""
        if self.demo and name != OWN:
            return "drawn"
        root = self.locate(name)
        if root is None:
            return "absent"
        sizes = [(path[len(str(root)) :], *stamp(path)) for path in walk(root)]
        return f"{len(sizes)} files {digest(sizes)}"


def how_to_get(name: str) -> str:
    return f"{CATALOGUE[name].title}: {CATALOGUE[name].source}, or put your copy in data/{name}"


def stamp(path: str) -> tuple[int, int]:
    """A file's size and time of change. A broken link has neither; decoding will name it."""
    try:
        status = os.stat(path)
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in CLUTTER


def walk(folder: Path | str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """Every file, in order and through links, without what systems and editors leave behind."""
    real = os.path.realpath(folder)
    if real in above:
        raise FreqdgError(f"{folder} links back to a folder that holds it. Remove the link.")
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise FreqdgError(f"Cannot list {folder}: {error.strerror}.") from error
    for entry in entries:
        if is_clutter(entry.name):
            continue
        if entry.is_dir():
            yield from walk(entry.path, (*above, real))
        else:
            yield entry.path


def find(root: Path, *names: str, depth: int = 3) -> Path | None:
    """The shallowest folder, `root` included, that holds all of `names`."""
    level = [root]
    for _ in range(depth + 1):
        for folder in level:
            if all((folder / name).exists() for name in names):
                return folder
        level = [
            Path(entry.path)
            for folder in level
            for entry in sorted(os.scandir(folder), key=lambda entry: entry.name)
            if entry.is_dir() and not is_clutter(entry.name)
        ]
    return None


def require(root: Path, *layouts: tuple[str, ...]) -> tuple[Path, tuple[str, ...]]:
    """The folder that holds the first of `layouts` to be found, and that layout."""
    for names in layouts:
        if folder := find(root, *names):
            return folder, names
    wanted = ", or ".join(" + ".join(names) for names in layouts)
    raise FreqdgError(f"{root} is incomplete: no folder in it holds {wanted}. Copy it again.")
