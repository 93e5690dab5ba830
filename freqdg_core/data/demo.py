"""A small drawn stand-in for each data set, in its real layout, so the real readers read it."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image

from freqdg_core.data import drawing
from freqdg_core.data.catalogue import CATALOGUE, OFFICE_HOME, PACS, REID
from freqdg_core.data.download import list_name
from freqdg_core.data.reid import GRID_SPLITS, MARKET_FOLDERS, MSMT_LISTS, TRIALS
from freqdg_core.files import digest

PEOPLE = 20  # in each half of a ReID set
VERSION = digest([Path(file).read_text() for file in (__file__, drawing.__file__)])[:8]


def stand_in(name: str, folder: Path) -> Path:
    root = folder / VERSION / name
    if not root.exists():
        partial = root.with_name(f".{name}.partial")
        root.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(root.with_name(f".{name}.lock")):
            if not root.exists():
                shutil.rmtree(partial, ignore_errors=True)
                draw(name, partial)
                partial.replace(root)
    return root


def draw(name: str, root: Path) -> None:
    number = list(CATALOGUE).index(name)
    random = np.random.RandomState(number)
    if name in REID:
        for path, identity, camera in _people(name):
            _save(drawing.person([number, identity], camera, random), root / path)
    else:
        for path, shape, style in _shapes(name):
            _save(drawing.shape(shape, style, random), root / path)
    if name in LISTS:
        LISTS[name](root)


def _save(image: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=95)


def _shapes(name: str) -> Iterator[tuple[str, str, str]]:
    office = dict(zip(OFFICE_HOME, ("art_painting", "cartoon", "sketch", "photo"), strict=True))
    for shape in drawing.SHAPES:
        for i in range(60 if name == "pacs" else 24):
            if name == "imagenet":
                yield (
                    f"{'train' if i < 16 else 'val'}/{shape}/{i}.JPEG",
                    shape,
                    drawing.STYLES[i % 4],
                )
                continue
            for domain, style in ({d: d for d in PACS} if name == "pacs" else office).items():
                yield f"{domain}/{shape}/{i:02}.png", shape, style


def _people(name: str) -> Iterator[tuple[str, int, int]]:
    """Path, identity and camera of each picture. Shots 1 and 2 are camera 1's."""
    for person in range(1, 2 * PEOPLE + 1):
        for shot in range(1, 5):
            camera, tested = (shot + 1) // 2, person > PEOPLE
            folder = list(MARKET_FOLDERS)[tested and 1 + (shot > 1)]
            view, single = "ab"[camera - 1], shot % 2
            path = {
                "market1501": f"{folder}/{person:04}_c{camera}s1_{shot:06}_00.jpg",
                "cuhk03": f"detected/{folder}/{person:04}_c{camera}_{shot}.png",
                "msmt17": f"{'test' if tested else 'train'}/{(person - 1) % PEOPLE:04}/"
                f"{(person - 1) % PEOPLE:04}_{shot:03}_{camera + 9:02}_0303noon_0001_0.jpg",
                "cuhk02": f"P{person % 5 + 1}/cam{camera}/{(person - 1) // 5 + 1:03}_{shot}.png",
                "cuhk-sysu": f"cropped_images/p{person}_s{shot}_1.jpg",
                "cuhk01": f"campus/{person:04}{shot:03}.png",
                "ilids": f"Persons/{person:04}{shot:03}.jpg",
                "viper": single and f"cam_{view}/{2 * person:03}_45.bmp",
                "prid": single and f"single_shot/cam_{view}/person_{person:04}.png",
                "grid": single
                and f"{('probe', 'gallery')[camera - 1]}/{person:04}_{camera}_1.jpeg",
            }[name]
            if path:
                yield str(path), person, camera
    for stranger in range(201, 205):
        extra = {
            "market1501": f"bounding_box_test/0000_c2s1_{stranger:06}_00.jpg",
            "prid": f"single_shot/cam_b/person_{stranger:04}.png",
            "grid": f"gallery/0000_2_{stranger}.jpeg",
        }
        if name in extra:
            yield extra[name], stranger, 2


def _pacs_lists(root: Path) -> None:
    for domain in PACS:
        held = sorted(root.glob(f"{domain}/*/0?.png"))
        lines = [f"{path.relative_to(root).as_posix()} 1\n" for path in held]
        (root / list_name(domain)).write_text("".join(lines))


def _msmt_lists(root: Path) -> None:
    shots = {"train": "[123]", "val": "4", "query": "1", "gallery": "[234]"}
    for name, split in MSMT_LISTS.items():
        paths = sorted(
            root.glob(f"{'train' if split == 'train' else 'test'}/*/*_00{shots[name]}_*")
        )
        lines = [f"{path.parent.name}/{path.name} {int(path.parent.name)}\n" for path in paths]
        (root / f"list_{name}.txt").write_text("".join(lines))


def _grid_splits(root: Path) -> None:
    from scipy.io import savemat

    splits = np.empty((1, TRIALS), dtype=object)
    for trial in range(TRIALS):
        ids = np.random.RandomState(trial).permutation(2 * PEOPLE)[:PEOPLE] + 1
        splits[0, trial] = {"first": 0, "second": 0, "ids": ids}
    savemat(root / GRID_SPLITS, {"trainIdxAll": splits})


LISTS = {"pacs": _pacs_lists, "msmt17": _msmt_lists, "grid": _grid_splits}
