"""fit, load, predict and export."""

import csv
import json
import pickle
import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from conftest import ROOT, TINY
from PIL import Image
from safetensors.torch import save_file
from typer.testing import CliRunner

from freqdg_core import fit, load
from freqdg_core.cli import app
from freqdg_core.errors import FreqdgError
from freqdg_core.own.fitting import METHODS, RECIPE, SLICES
from freqdg_core.training.params import imagenet_task, read_params
from freqdg_core.training.settings import Settings

NAMES = {"bar": "=1+1", "disc": "$\\bad{ é", "pillar": "NA"}
CALL = {"method": "dff", "test_domain": "cartoon", "steps": 200, **TINY, "width": 8}


@pytest.fixture(scope="module")
def pictures(drawn, tmp_path_factory):
    root = tmp_path_factory.mktemp("pictures")
    for domain in ("photo", "sketch", "cartoon"):
        for shape, name in NAMES.items():
            if (domain, shape) != ("sketch", "bar"):  # which must not shift the other labels
                shutil.copytree(drawn.locate("pacs") / domain / shape, root / domain / name)
    shutil.copytree(drawn.locate("pacs") / "cartoon/bow", root / "cartoon/!unseen")
    return root


@pytest.fixture(scope="module")
def fitted(pictures, tmp_path_factory):
    out = tmp_path_factory.mktemp("fitted")
    fit(pictures, out, **CALL)
    return out


def command(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    return result.stdout


def test_inspect(pictures):
    domains, classes = (
        {"cartoon": 240, "photo": 180, "sketch": 120},
        sorted([*NAMES.values(), "!unseen"]),
    )
    assert json.loads(command("inspect", pictures, "--json")) == {
        "images": 540,
        "domains": domains,
        "classes": classes,
    }


def test_the_model_learns_and_its_scores_are_those_of_its_predictions(pictures, fitted, tmp_path):
    model = load(shutil.copy(fitted / "model.safetensors", tmp_path))
    assert model.classes == sorted(NAMES.values())
    assert (model.predict(pictures / "photo/NA")["label"] == "NA").mean() > 0.8
    scores = pd.read_csv(fitted / "scores.csv", keep_default_na=False).set_index(["role", "class"])
    right = (model.predict(pictures / "cartoon/NA")["label"] == "NA").mean()
    assert scores["accuracy"]["unseen domain", "NA"].item() == pytest.approx(100 * right, abs=0.01)
    assert scores["accuracy"]["unseen domain", "!unseen"].item() == 0
    assert Image.open(fitted / "confusion.png").width > 500


def test_predict_writes_csv_that_stays_text(pictures, fitted):
    rows = list(csv.DictReader(command("predict", fitted, pictures / "photo/=1+1").splitlines()))
    assert len(rows) == 60 and list(rows[0]) == ["path", "label", "probability"]
    assert sum(row["label"] == "'=1+1" for row in rows) > 45


def test_fit_never_overwrites(pictures, fitted, tmp_path):
    before = {path.name: path.stat().st_mtime_ns for path in fitted.glob("[!.]*")}
    fit(pictures, fitted, **CALL)
    with pytest.raises(FreqdgError, match="another model"):
        fit(pictures, fitted, **{**CALL, "steps": 2})
    assert {path.name: path.stat().st_mtime_ns for path in fitted.glob("[!.]*")} == before
    (tmp_path / "scores.csv").write_text("mine")
    with pytest.raises(FreqdgError, match="other files"):
        fit(pictures, tmp_path, **CALL)
    with pytest.raises(FreqdgError, match="inside"):
        fit(pictures, pictures / "model", **CALL)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"test_domain": "Cartoon"}, "mean 'cartoon'"),
        ({"method": "df"}, "mean 'dff'"),
        ({"method": "plus", "reversal": 0.1}, "no domain classifier"),
        ({"steps": 0}, "steps"),
        ({"lrr": 1}, "mean 'lr'"),
    ],
)
def test_bad_arguments(change, message, pictures, tmp_path):
    with pytest.raises(FreqdgError, match=message):
        fit(pictures, tmp_path, **CALL | change)


def test_one_source_with_fewer_pictures_than_a_batch(tmp_path):
    for path in ("a/1.png", "a/2.png", "b/1.png"):
        (tmp_path / "in" / path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (5, 9), "white" if "a/" in path else "black").save(tmp_path / "in" / path)
    model = fit(tmp_path / "in", tmp_path / "out", steps=40, **TINY)
    assert model.predict([Image.new("L", (3, 3), v) for v in (0, 255)])["label"].tolist() == [
        "b",
        "a",
    ]


def test_onnx_matches(fitted, tmp_path):
    model, x = load(fitted), torch.rand(3, 3, 32, 32)
    model.export_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    np.testing.assert_allclose(
        session.run(None, {"pictures": x.numpy()})[0], model(x).detach(), atol=1e-4
    )
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.classes


def test_loading_runs_no_code_and_checks_the_format(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (tmp_path / "model.safetensors").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(FreqdgError, match="not a freqdg model"):
        load(tmp_path)
    assert not (tmp_path / "ran").exists()
    save_file({}, tmp_path / "model.safetensors", {"freqdg": '{"format": 2}'})
    with pytest.raises(FreqdgError, match="format 2"):
        load(tmp_path)


@pytest.mark.parametrize("method", METHODS)
def test_fits_recipe_is_the_quick_profiles(method):
    quick = read_params(ROOT / "params.yaml", "quick").run("fd", imagenet_task(18), method, 0)
    scoring = {} if method in ("plus", "fd") else SLICES  # only the tables score these on bands
    scoring = scoring | {"bands_per_step": "one", "score_bands": method != "plus"}
    assert Settings(**scoring | RECIPE | METHODS[method]) == quick.settings


def test_predictions_follow_changed_weights(pictures, fitted):
    model, picture = load(fitted), pictures / "photo/NA/00.png"
    assert model.predict(picture)["label"].item() == "NA"
    with torch.no_grad():
        model.network.classifier.bias[0] += 100
    assert model.predict(picture)["label"].item() == model.classes[0]
