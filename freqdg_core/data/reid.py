"""Readers for the ten person re-identification sets, and their test protocols."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from freqdg_core.data.catalogue import find, require
from freqdg_core.data.folders import picture_paths
from freqdg_core.errors import FreqdgError

DISTRACTOR = "distractor"
MARKET_FOLDERS = {"bounding_box_train": "train", "query": "query", "bounding_box_test": "gallery"}
MARKET_NAME = r"(?P<id>-?\d+)_c(?P<camera>\d+)"
MSMT_NAME = r"(?P<id>\d+)_(?:c|\d+_)(?P<camera>\d+)_"
MSMT_LISTS = {"train": "train", "val": "train", "query": "query", "gallery": "gallery"}
GRID_SPLITS = "features_and_partitions.mat"
TRIALS = 10


def _parse(paths: list[str], pattern: str, split: str, camera: int = 0) -> pd.DataFrame:
    """The pattern sees a file's name alone: a parent folder such as run1_c2 would match it."""
    rows = []
    for path in paths:
        name = Path(path).name
        if not (match := re.match(pattern, name)):
            raise FreqdgError(f"{path} is not named as this data set's pictures are. Remove it.")
        rows.append((path, name, int(match["id"]), int(match.groupdict().get("camera", camera))))
    return pd.DataFrame(rows, columns=["path", "name", "id", "camera"]).assign(split=split)


def _folder(folder: Path, pattern: str, split: str, camera: int = 0) -> pd.DataFrame:
    return _parse(picture_paths(folder), pattern, split, camera)


def _labelled(*parts: pd.DataFrame) -> pd.DataFrame:
    """Training and test people are different people, though both may be numbered from 0."""
    samples = pd.concat(parts, ignore_index=True)
    group = samples["split"].where(samples["split"] == "train", "test")
    return samples.assign(label=group + "-" + samples["id"].astype(str))


def _three_folders(root: Path, pattern: str) -> pd.DataFrame:
    folder, _ = require(root, tuple(MARKET_FOLDERS))
    return _labelled(*[_folder(folder / f, pattern, split) for f, split in MARKET_FOLDERS.items()])


def _two_cameras(root: Path, names: tuple[str, str], pattern: str) -> pd.DataFrame:
    folder, _ = require(root, names)
    query = _folder(folder / names[0], pattern, "query", camera=1)
    return _labelled(query, _folder(folder / names[1], pattern, "gallery", camera=2))


def _with_distractors(samples: pd.DataFrame) -> pd.DataFrame:
    return samples.assign(label=samples["label"].mask(samples["id"] == 0, DISTRACTOR))


def market1501(root: Path) -> pd.DataFrame:
    samples = _three_folders(root, MARKET_NAME)
    return _with_distractors(samples[samples["id"] != -1])


def cuhk03(root: Path) -> pd.DataFrame:
    folder, _ = require(root, ("detected",))
    return _three_folders(folder / "detected", MARKET_NAME)


def msmt17(root: Path) -> pd.DataFrame:
    lists = tuple(f"list_{name}.txt" for name in MSMT_LISTS)
    if not find(root, lists[0]):
        return _three_folders(root, MSMT_NAME)
    folder, layout = require(
        root, ("train", "test", *lists), ("mask_train_v2", "mask_test_v2", *lists)
    )
    parts = []
    for name, split in zip(lists, MSMT_LISTS.values(), strict=True):
        listed = pd.read_csv(folder / name, sep=r"\s+", names=["path", "id"])
        paths = [str(folder / layout[split != "train"] / path) for path in listed["path"]]
        parts.append(_parse(paths, MSMT_NAME, split).assign(id=listed["id"]))
    return _labelled(*parts)


def cuhk02(root: Path) -> pd.DataFrame:
    folder, _ = require(root, tuple(f"P{pair}" for pair in range(1, 6)))
    parts = []
    for pair in range(1, 6):
        for view in (1, 2):
            part = _folder(folder / f"P{pair}/cam{view}", r"(?P<id>\d+)_", "train", 2 * pair + view)
            parts.append(part.assign(id=part["id"] + 10_000 * pair))  # each pair counts from 1
    return _labelled(*parts)


def cuhk_sysu(root: Path) -> pd.DataFrame:
    folder, (name,) = require(root, ("cropped_images",), ("cropped_image",))
    return _labelled(_folder(folder / name, r"p(?P<id>\d+)_", "train"))


def cuhk01(root: Path) -> pd.DataFrame:
    folder, _ = require(root, ("campus",))
    shots = _folder(folder / "campus", r"(?P<id>\d{4})(?P<camera>\d{3})", "")
    camera = (shots["camera"] + 1) // 2
    return _labelled(shots.assign(camera=camera, split=camera.map({1: "query", 2: "gallery"})))


def viper(root: Path) -> pd.DataFrame:
    return _two_cameras(root, ("cam_a", "cam_b"), r"(?P<id>\d+)_")


def prid(root: Path) -> pd.DataFrame:
    folder, _ = require(root, ("single_shot",))
    samples = _two_cameras(folder / "single_shot", ("cam_a", "cam_b"), r"person_(?P<id>\d+)")
    # Past 200, one number is a different person in each view.
    return samples[(samples["split"] == "gallery") | (samples["id"] <= 200)]


def grid(root: Path) -> pd.DataFrame:
    samples = _two_cameras(root, ("probe", "gallery"), r"(?P<id>\d+)_(?P<camera>\d+)_")
    require(root, (GRID_SPLITS,))
    return _with_distractors(samples)


def ilids(root: Path) -> pd.DataFrame:
    folder, (name,) = require(root, ("Persons",), ("images",))
    return _labelled(_folder(folder / name, r"(?P<id>\d{4})(?P<camera>\d{3})", "gallery"))


def trials(name: str, root: Path, samples: pd.DataFrame) -> Iterator[tuple[pd.Index, pd.Index]]:
    """Query and gallery rows: one fixed pair, or ten seeded halves of a small set's people."""
    query, gallery = (samples[samples["split"] == split] for split in ("query", "gallery"))
    if name in ("market1501", "msmt17", "cuhk03"):
        yield query.index, gallery.index
        return
    people = np.unique((gallery if name == "ilids" else query)["id"])
    for trial in range(TRIALS):
        random = np.random.RandomState(trial)  # whose stream is frozen across NumPy versions
        if name == "grid":
            unused = _grid_training_ids(root, trial)
        else:
            unused = random.permutation(people)[: len(people) // 2]
        probes, candidates = (rows[~rows["id"].isin(unused)] for rows in (query, gallery))
        if name == "ilids":
            shuffled = candidates.sample(frac=1, random_state=random).groupby("id")
            probes, candidates = shuffled.nth(0), shuffled.nth(1)
        yield probes.index, candidates.index


def _grid_training_ids(root: Path, trial: int) -> np.ndarray:
    from scipy.io import loadmat

    folder, _ = require(root, (GRID_SPLITS,))
    splits = loadmat(folder / GRID_SPLITS, variable_names=["trainIdxAll"])["trainIdxAll"]
    return splits[0][trial][0][0][2].ravel()  # a cell array of structs, with the ids third
