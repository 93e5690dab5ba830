"""Readers and downloads, on drawn data in each layout that users have."""

import functools
import http.server
import json
import shutil
import threading

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from freqdg_core.data import download, reid
from freqdg_core.data.catalogue import CATALOGUE, PACS, REID, Shelf
from freqdg_core.data.dataset import READERS, read
from freqdg_core.data.sampling import IdentitySampler, shuffled
from freqdg_core.errors import FreqdgError
from freqdg_core.files import file_digest


@pytest.fixture
def small(monkeypatch):
    """Let a stand-in pass for a whole copy."""
    monkeypatch.setattr("freqdg_core.data.dataset._check_counts", lambda *args: None)


def fingerprint(name, shelf, tmp_path):
    return read(name, shelf, tmp_path / "cache").fingerprint


@pytest.mark.parametrize(
    ("name", "place", "renames"),
    [
        ("pacs", "kfold", {}),
        ("pacs", "PACS", {}),
        ("pacs", "pacs", {domain: f"images/{domain}" for domain in PACS}),
        ("office-home", "OfficeHomeDataset_10072016", {"real_world": "Real World", "art": "Art"}),
        ("office-home", "office-home/wrapper", {"real_world": "RealWorld"}),
        (
            "office-home",
            "office_home_dg",
            {d: f"_{d}/train" for d in CATALOGUE["office-home"].counts},
        ),
        ("imagenet", "imagenet/ILSVRC/Data/CLS-LOC", {}),
        ("market1501", "market1501/run1_c2/Market-1501-v15.09.15", {}),
        ("msmt17", "msmt17/MSMT17_V2", {"train": "mask_train_v2", "test": "mask_test_v2"}),
        ("cuhk03", "cuhk03-np", {}),
        ("cuhk02", "cuhk02/Dataset", {}),
        ("cuhk-sysu", "cuhk-sysu", {"cropped_images": "cropped_image"}),
        ("viper", "viper/VIPeR", {}),
        ("prid", "prid_2011", {}),
        ("grid", "grid/underground_reid", {}),
        ("ilids", "ilids/QMUL-iLIDS", {"Persons": "images"}),
    ],
)
def test_every_layout_gives_the_same_data(name, place, renames, drawn, tmp_path, small):
    root = shutil.copytree(drawn.locate(name), tmp_path / "data" / place)
    for old, new in renames.items():
        (root / new).parent.mkdir(exist_ok=True)
        (root / old).rename(root / new)
        if new.startswith("_"):
            (root / new).parent.rename(root / old)
    (root / "image_list").mkdir()
    (root / "image_list/Art.txt").write_text("not a picture")
    assert fingerprint(name, Shelf(tmp_path / "data"), tmp_path) == fingerprint(
        name, drawn, tmp_path
    )


def test_markets_oddities(drawn, tmp_path):
    root = shutil.copytree(drawn.locate("market1501"), tmp_path / "run1_c2")
    (root / "query/Thumbs.db").touch()
    (root / "query/0099_c12s1_000001_00.jpg.jpg").touch()
    (root / "bounding_box_test/-1_c1s1_000001_00.jpg").touch()
    samples = reid.market1501(root)
    assert samples.query("id == 99")[["camera", "split"]].values.tolist() == [[12, "query"]]
    assert samples["split"].value_counts().to_dict() == {"train": 80, "gallery": 64, "query": 21}
    assert set(samples.query("id == 0")["label"]) == {reid.DISTRACTOR}
    (root / "query/holiday.jpg").touch()
    with pytest.raises(FreqdgError, match=r"holiday\.jpg"):
        reid.market1501(root)


def test_msmt_repacked_like_market(drawn, tmp_path):
    listed = reid.msmt17(drawn.locate("msmt17"))
    folders = {split: folder for folder, split in reid.MARKET_FOLDERS.items()}
    for i, row in listed.iterrows():
        (tmp_path / folders[row["split"]]).mkdir(exist_ok=True)
        (tmp_path / folders[row["split"]] / f"{row['id']:04}_c{row['camera']}_{i:04}.jpg").touch()
    both = [
        sorted(s[["label", "camera", "split"]].values.tolist())
        for s in (listed, reid.msmt17(tmp_path))
    ]
    assert both[0] == both[1]
    assert set(listed["camera"]) == {10, 11}
    assert listed["label"].nunique() == 40  # though both halves count from 0


def test_cuhk02s_pairs_are_different_people(drawn):
    assert reid.cuhk02(drawn.locate("cuhk02"))["label"].nunique() == 40


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("viper", (20, 20)),
        ("prid", (20, 24)),
        ("grid", (20, 24)),
        ("ilids", (20, 20)),
        ("cuhk01", (40, 40)),
    ],
)
def test_small_sets_have_ten_different_halves(name, sizes, drawn):
    root = drawn.locate(name)
    samples = READERS[name](root)
    trials = list(reid.trials(name, root, samples))
    assert len({frozenset(query) for query, _ in trials}) == 10
    for query, gallery in trials:
        assert (len(query), len(gallery)) == sizes
        pairs = samples.loc[query].merge(samples.loc[gallery], on="label")
        assert pairs["label"].nunique() == 20 and (pairs["camera_x"] != pairs["camera_y"]).all()


@pytest.mark.parametrize("name", ["pacs", "office-home", "imagenet", *REID])
def test_a_partial_copy_is_an_error(name, drawn, tmp_path):
    (tmp_path / name).symlink_to(drawn.locate(name))
    with pytest.raises(FreqdgError, match=r"not a whole copy.*Copy it again"):
        read(name, Shelf(tmp_path), tmp_path / "cache")


def test_a_missing_domain_is_an_error_and_an_empty_folder_is_absent(drawn, tmp_path):
    (tmp_path / "pacs").mkdir()
    assert Shelf(tmp_path).locate("pacs") is None
    shutil.copytree(drawn.locate("pacs") / "photo", tmp_path / "pacs/photo")
    with pytest.raises(FreqdgError, match="incomplete"):
        read("pacs", Shelf(tmp_path), tmp_path)


@pytest.fixture
def server(drawn, tmp_path, monkeypatch):
    """The stand-in PACS on loopback, in the hub's format."""
    source, site = drawn.locate("pacs"), tmp_path / "site"
    shutil.copytree(source, site, ignore=shutil.ignore_patterns("*.png"))
    samples = READERS["pacs"](source)
    classes = sorted(set(samples["label"]))
    rows = [
        {
            "image": {"bytes": (source / row.path).read_bytes(), "path": row.name},
            "domain": row.domain,
            "label": classes.index(row.label),
        }
        for row in samples.itertuples()
    ]
    info = {"huggingface": json.dumps({"info": {"features": {"label": {"names": classes}}}})}
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, metadata=info), site / "p.parquet")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{httpd.server_port}"
        monkeypatch.setitem(
            download.PARQUETS, "pacs", {f"{url}/p.parquet": file_digest(site / "p.parquet")}
        )
        monkeypatch.setattr(download, "LISTS_URL", url)
        monkeypatch.setattr(
            download, "LISTS", {d: file_digest(site / download.list_name(d)) for d in PACS}
        )
        yield site
        httpd.shutdown()


def test_download_fails_clearly_then_gives_the_same_data(server, drawn, tmp_path, small):
    data, whole = tmp_path / "data", (server / "p.parquet").read_bytes()
    (server / "p.parquet").unlink()
    with pytest.raises(FreqdgError, match=r"HTTP 404.*own copy"):
        download.download("pacs", data)
    (server / "p.parquet").write_bytes(whole[:-9])
    with pytest.raises(FreqdgError, match="wrong checksum"):
        download.download("pacs", data)
    assert Shelf(data).locate("pacs") is None
    (server / "p.parquet").write_bytes(whole)
    download.download("pacs", data)
    shutil.rmtree(server)
    download.download("pacs", data)  # asks for nothing now
    assert fingerprint("pacs", Shelf(data), tmp_path) == fingerprint("pacs", drawn, tmp_path)


def test_each_epoch_has_every_picture_once_and_no_short_batch():
    batches = [shuffled(33, 8, 0, step) for step in range(33)]
    assert {len(batch) for batch in batches} == {8}
    assert (np.sort(np.concatenate(batches).reshape(8, 33)) == np.arange(33)).all()


def test_identity_sampler():
    labels = np.repeat(np.arange(7), [1, 2, 9, 4, 4, 5, 30])
    sample = IdentitySampler(labels, batch=12, shots=4, seed=0)
    for step in range(10):
        rows = sample(step).reshape(3, 4)
        assert len(set(labels[rows[:, 0]])) == 3 and (labels[rows] == labels[rows[:, :1]]).all()
        assert all(len(set(row)) == min(4, (labels == labels[row[0]]).sum()) for row in rows)
    with pytest.raises(FreqdgError, match="needs 8 people"):
        IdentitySampler(labels, batch=32, shots=4, seed=0)
