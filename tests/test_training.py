"""The loop and the store, in this process."""

import errno
import json
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from conftest import edit, first_run, stop_at
from safetensors.torch import load_file

from freqdg_core.bands import BandDecomposition
from freqdg_core.data.augment import normalise, unnormalise
from freqdg_core.data.catalogue import Shelf
from freqdg_core.errors import FreqdgError
from freqdg_core.report.study import Study
from freqdg_core.training import evaluation, hardware, loop
from freqdg_core.training.code_digest import essence
from freqdg_core.training.metric_losses import MetricLosses
from freqdg_core.training.networks import backbone
from freqdg_core.training.objectives import EFDMix, MixStyle
from freqdg_core.training.settings import Settings
from freqdg_core.training.slices import one_band, views
from freqdg_core.training.store import CHECKPOINT, RECORD, WEIGHTS_FILE, Store
from freqdg_core.training.task import TaskData
from freqdg_core.training.trainer import Trainer, lr_factor


def outcome(store, run):
    record = store.record(run)
    return record["results"], record["curve"], store.weights(run).read_bytes()


@pytest.fixture
def eager_checkpoints(monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)


@pytest.mark.parametrize(
    ("table", "method", "settings"),
    [
        ("dff-t9", "dff", {"optimizer": "sgd", "precision": "auto"}),
        ("dff-t9", "mixstyle", {}),
        ("fd-t2", "fd", {"view_batches": "separate", "slice_scaling": "rescale"}),
        ("fd-t2", "fd", {"filter_input": "pixels", "slice_scaling": "magnitude"}),
        ("dff-t6", "dff", {}),
        ("plus-leave-one-out", "plus", {"precision": "auto"}),
        (
            "plus-trials",
            "plus",
            {
                "averaging": 0.5,
                "anchor": 1,
                "consistency": 1,
                "balanced": True,
                "half_size": 0.5,
                "size": (64, 64),
                "warp": 1,
            },
        ),
    ],
)
def test_a_stopped_run_ends_exactly_as_an_unbroken_one(
    table, method, settings, project, eager_checkpoints
):
    store, run = first_run(table, method, **settings)
    store.complete(run)
    other, heard = replace(store, root=project / "other"), []
    for step in (2, 5):
        with pytest.raises(KeyboardInterrupt):
            other.complete(run, stop_at(step))
        assert other.record(run) is None
    other.complete(run, heard.append)
    assert heard == [4, 5, 6]
    assert outcome(other, run) == outcome(store, run)
    other.complete(run, heard.append)
    assert len(heard) == 3  # nothing trains twice


@pytest.mark.parametrize(
    ("stops", "machines", "precisions"),
    [
        ((3, 5), "A then B then C", "bfloat16 then float32"),
        ((1, 4), "B then C", "float32"),  # A was stopped before its first checkpoint
        ((3, 3), "A then C", "bfloat16 then float32"),
    ],
)
def test_a_record_names_each_machine_whose_steps_it_keeps(
    stops, machines, precisions, project, eager_checkpoints, monkeypatch
):
    store, run = first_run("dff-t9")
    for name, stop in zip("ABC", (*stops, None), strict=True):
        monkeypatch.setattr(hardware, "describe", lambda device, name=name: name)
        monkeypatch.setattr(hardware, "uses_bf16", lambda s, device, name=name: name == "A")
        with suppress(KeyboardInterrupt):
            store.complete(run, stop_at(stop))
    record = store.record(run)
    assert (record["hardware"], record["precision"]) == (machines, precisions)
    assert {path.name for path in store.folder(run).iterdir()} == {RECORD, WEIGHTS_FILE}


def test_a_truncated_checkpoint_starts_again(project, eager_checkpoints, caplog):
    store, run = first_run("dff-t9")
    with pytest.raises(KeyboardInterrupt):
        store.complete(run, stop_at(3))
    path, heard = store.folder(run) / CHECKPOINT, []
    path.write_bytes(path.read_bytes()[:-100])
    store.complete(run, heard.append)
    assert heard[0] == 0 and "damaged" in caplog.text


def test_a_full_disk_leaves_no_record_and_keeps_the_checkpoint(
    project, eager_checkpoints, monkeypatch
):
    store, run = first_run("dff-t9")
    real, heard = Path.write_bytes, []

    def write(path, content):
        real(path, content[:10] if "record" in path.name else content)
        if "record" in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write)
    with pytest.raises(FreqdgError, match="No space left"):
        store.complete(run)
    assert store.record(run) is None
    monkeypatch.setattr(Path, "write_bytes", real)
    store.complete(run, heard.append)
    assert heard == [6] and store.record(run)


def test_a_diverged_run_is_not_recorded(project):
    store, run = first_run("dff-t9", optimizer="sgd", lr=1e30)
    with pytest.raises(FreqdgError, match=r"not finite.*Lower `lr`"):
        store.complete(run)
    assert store.record(run) is None


@pytest.mark.parametrize(("method", "best"), [("erm", 2), ("dff", 5)])
def test_the_checkpoint_is_the_best_on_source_validation_after_the_fade(
    method, best, project, monkeypatch
):
    store, run = first_run("dff-t9", method, evaluations=6)
    scripted, seen = iter([10, 90, 80, 20, 50, 30]), []

    def accuracy(logits, rows):
        seen.append((set(rows["domain"]), set(rows["split"])))
        return next(scripted, 0)

    monkeypatch.setattr(evaluation, "accuracy", accuracy)
    store.complete(run)
    results = store.record(run)["results"]
    assert (results["best"]["step"], results["last"]["step"]) == (best, 6)
    assert seen[:6] == [(set(run.task.sources), {"validation"})] * 6
    weights = load_file(store.weights(run))
    assert weights["backbone.bn1.num_batches_tracked"] == best
    assert {value.item() for name, value in weights.items() if "bypass" in name} <= {0}


def test_the_hash_follows_settings_seed_and_data_but_not_the_machine(project):
    store, run = first_run("dff-t9")
    copy = Shelf(shutil.copytree(project / "data", project / "elsewhere"), demo=True)
    assert Store(project / "b", copy).hash(run) == store.hash(run)
    first, second = sorted((copy.locate("pacs") / "cartoon/bar").iterdir())[:2]
    shutil.copy(first, second)
    hashes = [
        store.hash(r) for r in (run, run.changed(lr=0.02), run.model_copy(update={"seed": 1}))
    ]
    assert len({*hashes, Store(project / "b", copy).hash(run)}) == 4


def test_the_code_digest_ignores_only_comments_and_docstrings():
    bare = 'def f(x):\n    return f"#{x}" + "#"\n'
    chatty = '"""A\nmodule."""\n\n# why\ndef f(x):\n    "Doc."\n    return f"#{x}" + "#"  # so\n'
    assert essence(chatty) == essence(bare) == bare.splitlines()


def test_merged_people_stay_distinct_and_targets_stay_out(project):
    study = Study()
    plain, combined = (
        next(r for r in study.wanted("dff-t6") if r.task.combine == c) for c in (False, True)
    )
    for run, people in ((plain, 20 + 40 + 20), (combined, 120)):
        data = TaskData(run, study.store.datasets(run))
        assert len(data.classes) == people and "market1501" not in set(data.train["domain"])
    run = next(r for r in study.wanted("dff-t5"))
    assert len(TaskData(run, study.store.datasets(run)).classes) == 160  # no distractors


@pytest.mark.parametrize("name", ["triplet", "arcface", "circle"])
def test_each_metric_loss_is_its_papers_formula(name):
    weights = {
        f"{other}_weight": float(other == name) for other in ("triplet", "arcface", "circle")
    }
    s = Settings(
        **weights, arcface_margin=0.5, arcface_scale=64, circle_margin=0.25, circle_scale=128
    )
    losses, labels, x = MetricLosses(s, 4, 16), torch.arange(12) % 4, torch.randn(12, 16)
    unit, centres = (v / v.norm(dim=1, keepdim=True) for v in (x, losses.arcface.weight.detach()))
    each = []
    for i, label in enumerate(labels):
        others, same = labels != label, (labels == label) & (torch.arange(12) != i)
        far, angles = (x - x[i]).norm(dim=1), (centres @ unit[i]).acos()
        angles[label] += 0.5
        p, n = unit[same] @ unit[i], unit[others] @ unit[i]
        pull, push = -128 * (1.25 - p) * (p - 0.75), 128 * (n + 0.25).relu() * (n - 0.25)
        formulas = {
            "triplet": F.softplus(far[same].max() - far[others].min()),
            "arcface": -(64 * angles.cos()).log_softmax(0)[label],
            "circle": F.softplus(pull.logsumexp(0) + push.logsumexp(0)),
        }
        each.append(formulas[name])
    assert losses(x, x, labels).item() == pytest.approx(torch.stack(each).mean().item(), rel=1e-4)


def test_metric_losses_are_finite_at_cosine_one_in_half_precision():
    losses, labels = MetricLosses(Settings(), 2, 4), torch.tensor([0, 0, 1, 1])
    losses.arcface.weight.data = torch.eye(2, 4)
    features = torch.eye(4)[labels].half().requires_grad_()
    with torch.autocast("cpu", torch.float16):
        loss = losses(features, features, labels)
    loss.backward()
    assert (
        loss.isfinite()
        and features.grad.isfinite().all()
        and losses.arcface.weight.grad.isfinite().all()
    )


def test_the_imagenet_start_fine_tunes_an_imagenet_run(project):
    edit(**{"recipes.dff.start": "imagenet"})
    store, run = first_run("dff-t9", "dff")
    store.complete(run.pretraining)
    pretrained = load_file(store.weights(run.pretraining))
    start = backbone(run.settings, store.weights(run.pretraining)).state_dict()
    assert any("mask" in name for name in start)
    assert all(torch.equal(value, pretrained[f"backbone.{name}"]) for name, value in start.items())
    store.complete(run)
    assert store.record(run)["inputs"]["weights"] == store.hash(run.pretraining)


def test_new_weights_get_their_own_rate(project):
    store, run = first_run("dff-t9", "dff", new_lr_scale=10.0)
    trainer = Trainer(run, TaskData(run, store.datasets(run)), None, torch.device("cpu"))
    peaks = {p: group["peak"] for group in trainer.optimizer.param_groups for p in group["params"]}
    for name, weight in trainer.model.named_parameters():
        assert peaks[weight] == (0.01 if "backbone" in name and "spectral" not in name else 0.1)


def test_the_imagenet_schedule_is_the_papers(project):
    s = Settings(**Study().params.recipes["imagenet"])
    rates = [
        s.lr * lr_factor(s, int(epoch * 1251), 90 * 1251)
        for epoch in (2.5, 5.1, 29.9, 30.1, 60.1, 80.1)
    ]
    assert rates == pytest.approx([0.2, 0.4, 0.4, 0.04, 0.004, 0.0004], rel=1e-2)


def test_views_and_the_control():
    x = torch.randn(2, 3, 16, 16)
    passed, stopped = views(x, Settings())
    assert torch.equal(passed[0], x) and torch.equal(stopped[0], x)
    torch.testing.assert_close(passed[1:].sum(0), x)
    assert all(
        torch.equal(side, x.expand(7, *x.shape)) for side in views(x, Settings(filters="none"))
    )


@pytest.mark.parametrize(
    ("scaling", "expected"),
    [
        ("none", lambda y: y),
        ("clip", lambda y: y.clip(0, 1)),
        ("magnitude", abs),
        ("rescale", lambda y: (y - y.min()) / np.ptp(y)),
        ("magnitude-rescale", lambda y: (abs(y) - abs(y).min()) / np.ptp(abs(y))),
    ],
)
def test_each_scaling_of_a_slice(scaling, expected):
    pixels = torch.rand(2, 3, 32, 32)
    settings = Settings(filter_input="pixels", slice_scaling=scaling)
    ours = unnormalise(one_band(normalise(pixels), 6, settings))
    for found, raw in zip(ours, BandDecomposition()(pixels)[0][5], strict=True):
        np.testing.assert_allclose(found, expected(raw.numpy()), atol=1e-5)


def test_style_mixing_takes_the_other_pictures_statistics():
    x, other, none = (
        torch.randn(2, 3, 6, 5) * torch.rand(2, 3, 1, 1).exp(),
        torch.tensor([1, 0]),
        torch.zeros(2, 1, 1, 1),
    )
    mixed = MixStyle.mix(x, other, none)
    torch.testing.assert_close(torch.std_mean(mixed, (2, 3)), torch.std_mean(x[other], (2, 3)))
    values, order = EFDMix.mix(x, other, none).flatten(2).sort()
    torch.testing.assert_close(values, x[other].flatten(2).sort().values)
    assert torch.equal(order, x.flatten(2).argsort())


def test_a_record_of_a_later_format_is_refused(project):
    store, run = first_run("dff-t9")
    store.folder(run).mkdir(parents=True)
    (store.folder(run) / "record.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(FreqdgError, match="format 2"):
        store.record(run)
