"""Folders and pictures as people have them, and augmentation."""

import struct
import unicodedata
import zlib

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import functional

from freqdg_core.data import classification, pictures
from freqdg_core.data.augment import Augmentation, as_input, unnormalise
from freqdg_core.data.catalogue import Shelf
from freqdg_core.data.dataset import read
from freqdg_core.errors import FreqdgError

CLEAN = [
    f"{d}/{c}/{i}.png" for d in ("day", "night", "夜 2") for c in ("café", "dog") for i in range(3)
]


def folder(root, paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), "red").save(root / path, "PNG")
    return root


def meaning(root):
    return sorted(classification.own(root)[["domain", "label"]].values.tolist())


@pytest.mark.parametrize(
    "change",
    [
        lambda path: f"export/final/{path}",
        lambda path: path.replace("0.png", "0.PNG").replace("1.png", "1.JpEg"),
        lambda path: unicodedata.normalize("NFD", path) if path.startswith("day") else path,
        lambda path: path.replace("night/dog", "night/Dog "),
        lambda path: f"{'val' if '0' in path else 'Train'}/{path}",
        lambda path: path.replace("/", "/val/" if "0" in path else "/train/", 1),
    ],
)
def test_untidy_folders_read_as_the_clean_one(change, tmp_path):
    clutter = [
        "__MACOSX/day/dog/._0.png",
        "day/.ipynb_checkpoints/0.png",
        ".DS_Store",
        "day/dog/._0.png",
    ]
    untidy = folder(
        tmp_path / "b", [*map(change, CLEAN), *clutter, "day/dog/Thumbs.db", "notes.txt"]
    )
    assert meaning(untidy) == meaning(folder(tmp_path / "a", CLEAN))


def test_links(tmp_path):
    clean, linked = folder(tmp_path / "a", CLEAN), tmp_path / "b"
    linked.mkdir()
    for domain in clean.iterdir():
        (linked / domain.name).symlink_to(domain)
    assert meaning(linked) == meaning(clean)
    (clean / "day/cat").symlink_to(tmp_path / "gone")
    with pytest.raises(FreqdgError, match="cat is a broken link"):
        meaning(clean)
    (clean / "day/cat").unlink()
    (clean / "day/loop").symlink_to(clean)
    with pytest.raises(FreqdgError, match="loop links back"):
        meaning(clean)


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ([*CLEAN, "day/stray.png"], "stray.png"),
        (["a.png", "b.png"], "has no class"),
        (["train/a.png", "val/b.png"], "has no class"),
        (["dog/a.png", "dog/b.png"], "at least two"),
        ([f"{top}/{path}" for top in "xy" for path in CLEAN], "too many folders"),
        (["notes.txt"], "no pictures"),
    ],
)
def test_ambiguous_folders_are_refused(paths, message, tmp_path):
    with pytest.raises(FreqdgError, match=message):
        meaning(folder(tmp_path, paths))


def test_splits(tmp_path):
    paths = ["train/cat/only.png", "test/dog/t.png", *[f"train/dog/{i}.png" for i in range(25)]]
    counts = classification.own(folder(tmp_path, paths)).groupby(["label", "split"]).size()
    expected = {
        ("cat", "train"): 1,
        ("dog", "train"): 22,
        ("dog", "validation"): 3,
        ("dog", "test"): 1,
    }
    assert counts.to_dict() == expected


@pytest.mark.parametrize(
    "kind", ["L", "P", "CMYK", "16-bit", "RGBA", "LA", "palette hole", "rotated"]
)
def test_every_kind_of_picture_decodes_alike(kind, tmp_path):
    grey = np.repeat(np.array([[255, 255, 102], [0, 51, 153]], np.uint8), 2, 0)
    image, path, options = Image.fromarray(grey), tmp_path / "x.png", {}
    if kind == "16-bit":
        image = Image.fromarray(grey.astype(np.uint16) * 257)
    elif kind in ("RGBA", "LA"):  # black under the transparent part, as editors often leave it
        image = Image.fromarray(
            np.dstack([grey * (grey < 255), (grey < 255) * np.uint8(255)])
        ).convert(kind)
    elif kind == "palette hole":
        image = Image.fromarray(np.where(grey == 255, np.uint8(7), grey)).convert("P")
        options = {"transparency": 7}
    elif kind == "rotated":
        image, options = image.transpose(Image.Transpose.ROTATE_90), {"exif": Image.Exif()}
        options["exif"][0x0112] = 6
    else:
        image, path = image.convert(kind), tmp_path / "x.tiff"
    image.save(path, **options)
    assert (pictures.decode(path, (4, 3)) == grey[..., None]).all()


def test_all_unreadable_files_are_listed_at_once(tmp_path):
    root = folder(tmp_path / "pictures", CLEAN)
    whole = (root / CLEAN[0]).read_bytes()
    (root / "day/dog/cut.png").write_bytes(whole[:45])
    (root / "day/dog/empty.jpg").touch()
    header = b"IHDR" + struct.pack(">II", 40_000, 40_000) + whole[24:29]
    (root / "day/dog/huge.png").write_bytes(
        whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:]
    )
    with pytest.raises(
        FreqdgError, match=r"(?s)\(3\).*cut.png.*empty.jpg.*huge.png: over 500,000,000"
    ):
        pictures.reader(read("own", Shelf(root, own=root), tmp_path / "cache"), (8, 8), False)


def test_streaming_gives_the_cached_pixels(drawn, tmp_path, monkeypatch):
    rows = np.array([5, 100, 5, 0])
    cached = pictures.reader(read("imagenet", drawn, tmp_path / "a"), (20, 20), True)(rows)
    monkeypatch.setattr(pictures, "LARGEST_CACHE", 0)
    assert (
        pictures.reader(read("imagenet", drawn, tmp_path / "b"), (20, 20), True)(rows) == cached
    ).all()
    assert not list((tmp_path / "b").glob("*.pixels"))


def augmented(x, **options):
    augment = Augmentation(**options)
    draws = augment.draw(len(x), torch.Generator().manual_seed(0))
    return unnormalise(augment(x, draws)), draws


def test_flips_and_greyscale_are_drawn_per_picture_and_match_torchvision():
    x = torch.randint(256, (40, 9, 7, 3), dtype=torch.uint8)
    seen = set()
    for got, original in zip(augmented(x, greyscale=0.5)[0], unnormalise(as_input(x)), strict=True):
        grey = functional.rgb_to_grayscale(original, 3)
        options = [original, original.flip(-1), grey, grey.flip(-1)]
        (kind,) = [i for i, option in enumerate(options) if torch.allclose(got, option, atol=2e-3)]
        seen.add(kind)
    assert seen == {0, 1, 2, 3}


def test_crops_stay_inside_and_keep_their_share():
    ramp = torch.arange(0, 200, 2, dtype=torch.uint8)
    x = torch.stack([*torch.meshgrid(ramp, ramp, indexing="ij"), ramp.expand(100, 100)], -1)
    out = augmented(x.expand(200, -1, -1, -1), crop=0.5)[0] * 255 / 198
    sides = out.amax((2, 3)) - out.amin((2, 3))
    areas = sides[:, 0] * sides[:, 1]
    assert 0.49 < areas.min() < 0.53 and 0.95 < areas.max() < 1.001


def test_jitter_matches_torchvision():
    x = torch.randint(90, 150, (6, 5, 1, 3), dtype=torch.uint8)
    factors = 1 + 0.3 * (
        2 * torch.rand(12, 6, generator=torch.Generator().manual_seed(0))[7:10] - 1
    )
    for got, image, (b, c, s) in zip(
        augmented(x, jitter=0.3)[0], unnormalise(as_input(x)), factors.T.tolist(), strict=True
    ):
        image = functional.adjust_contrast(functional.adjust_brightness(image, b), c)
        torch.testing.assert_close(got, functional.adjust_saturation(image, s), atol=2e-3, rtol=0)
