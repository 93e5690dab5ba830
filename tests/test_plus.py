"""The styles, the recipe, and the rules under which it was developed."""

import numpy as np
import pytest
import torch
from conftest import ROOT, TINY, first_run
from scipy import stats
from torchvision.transforms import InterpolationMode, v2

from freqdg_core.data import styles
from freqdg_core.data.augment import normalise
from freqdg_core.data.sampling import balanced
from freqdg_core.data.shifts import SHIFTS, shifted
from freqdg_core.data.trivial_augment import OPERATIONS, operate
from freqdg_core.report.tables import all_tables
from freqdg_core.training import evaluation
from freqdg_core.training.objectives import Batch, build
from freqdg_core.training.params import read_params
from freqdg_core.training.settings import VALIDATION, Settings
from freqdg_core.training.task import TaskData
from freqdg_core.training.trainer import Trainer


@pytest.mark.parametrize("name", styles.STYLES)
def test_a_style_draws_for_each_picture_and_leaves_a_picture(name):
    style, x = styles.STYLES[name], torch.rand(2, 3, 33, 20).repeat(8, 1, 1, 1)
    before, y = x.clone(), style(x)
    assert torch.equal(x, before) and len(y[::2].flatten(1).unique(dim=0)) > 2
    for given in (x, x[:1], torch.zeros(2, 3, 8, 8), torch.ones(2, 3, 8, 8)):
        y = style(given)
        assert y.shape == given.shape and y.min() >= -1e-6 and y.max() <= 1 + 1e-6


def test_trivial_augment_does_what_torchvisions_does():
    theirs = v2.TrivialAugmentWide()
    assert set(OPERATIONS) == set(theirs._AUGMENTATION_SPACE)
    cases = [(i, level) for i in range(len(OPERATIONS)) for level in (-30, -11, 0, 4, 23)]
    operations, levels = torch.tensor(cases)[torch.randperm(len(cases))].T
    x = 0.1 + 0.8 * torch.rand(len(cases), 3, 50, 41)
    ours = operate(x, operations, levels / 30)
    for picture, result, i, level in zip(x, ours, operations, levels, strict=True):
        scale, signed = theirs._AUGMENTATION_SPACE[OPERATIONS[i]]
        magnitudes = scale(31, 50, 41)
        magnitude = 0 if magnitudes is None else float(magnitudes[abs(level)])
        magnitude *= -1 if signed and level < 0 else 1
        expected = theirs._apply_image_or_video_transform(
            picture, OPERATIONS[i], magnitude, InterpolationMode.BILINEAR, theirs._fill
        )
        torch.testing.assert_close(result, expected, atol=1e-4, rtol=0, msg=OPERATIONS[i])


def test_amplitude_mix_keeps_phases_and_lies_between_two_pictures():
    x = 0.4 + 0.2 * torch.rand(2, 3, 16, 15, dtype=torch.float64)  # so that nothing is clipped
    (own, other), mixed = np.fft.fft2(x.numpy()), np.fft.fft2(styles.amplitude_mix(x)[0].numpy())
    np.testing.assert_allclose(mixed / abs(mixed), own / abs(own), atol=1e-6)
    share = (abs(mixed) - abs(own)) / (abs(other) - abs(own))
    assert 0 < share.mean() < 1 and share.std() < 1e-6


def test_edges_draws_an_outline_and_leaves_flat_parts_white():
    x = torch.ones(8, 3, 96, 96)
    x[..., 24:72, 24:72] = 0
    y = styles.edges(x)
    assert y[..., 30:66, 24:27].amin(-1).max() < 0.2
    assert y[..., 40:56, 40:56].min() == 1 and y[..., :16, :].min() == 1


def test_random_conv_never_mixes_two_pictures():
    x, results = torch.rand(3, 3, 16, 16), []
    for other in torch.rand(2, 3, 16, 16):
        x[1] = other
        torch.manual_seed(1)
        results.append(styles.random_conv(x)[[0, 2]])
    assert torch.equal(*results)


def test_restyle_follows_its_chances():
    x = normalise(torch.rand(1000, 3, 8, 8))
    torch.testing.assert_close(styles.restyle(x, {}), x)
    changed = ((styles.restyle(x, {"edges": 0.25}) - x).abs() > 0.01).flatten(1).any(1)
    assert stats.binomtest(int(changed.sum()), 1000, 0.25).pvalue > 0.01


def test_balanced_batches_draw_classes_evenly_and_reach_every_picture():
    labels = np.random.default_rng(0).permutation([0] * 50 + [1] * 5 + [2])
    rows = np.concatenate([balanced(labels, 30, seed=0)(step) for step in range(100)])
    assert stats.chisquare(np.bincount(labels[rows])).pvalue > 0.01
    assert set(rows) == set(range(56))


def test_with_no_ingredient_plus_is_erm():
    batch, losses = Batch(torch.rand(4, 3, 32, 32), torch.arange(4), torch.zeros(4), 0), []
    for objective in ("erm", "plus"):
        torch.manual_seed(0)
        losses.append(build(Settings(objective=objective, **TINY), 4, 1).loss(batch))
    torch.testing.assert_close(*losses)


@pytest.mark.parametrize("pretrained", [True, False])
def test_only_pretrained_statistics_are_frozen(pretrained):
    model = build(Settings(objective="plus", frozen_bn=True, pretrained=pretrained), 2, 1)
    for _ in range(2):
        model.loss(Batch(torch.rand(2, 3, 32, 32), torch.arange(2), torch.zeros(2), 0)).backward()
        assert bool(model.backbone.bn1.running_mean.any()) != pretrained
        model.eval().train()  # as each validation does
    assert model.backbone.bn1.weight.grad.any()


@pytest.mark.parametrize("name", SHIFTS)
def test_a_shift_is_fixed(name):
    pictures = torch.randint(256, (2, 80, 75, 3), dtype=torch.uint8)
    once = shifted(pictures, name)
    assert once.shape == pictures.shape and not torch.equal(once, pictures)
    assert torch.equal(once, shifted(pictures, name))


def test_training_reads_no_target_picture(project, monkeypatch):
    store, run = first_run("plus-single-source", "plus", score_shifts=True)
    data, seen = TaskData(run, store.datasets(run)), set()
    pictures = data.pictures
    monkeypatch.setattr(
        data, "pictures", lambda rows: seen.update(rows["domain"]) or pictures(rows)
    )
    trainer = Trainer(run, data, None, torch.device("cpu"))
    for step in range(6):
        trainer.step(step)
    assert seen == {"photo"}
    before = {name: value.clone() for name, value in trainer.model.state_dict().items()}
    assert "shifted" in evaluation.score(trainer.model, data)[VALIDATION] and len(seen) == 4
    torch.testing.assert_close(dict(trainer.model.state_dict()), before)


@pytest.mark.parametrize("profile", ["quick", "long", "paper"])
def test_one_recipe_serves_all_eight_tasks(profile):
    params = read_params(ROOT / "params.yaml", profile)
    tables = [all_tables(params)[key] for key in ("plus-single-source", "plus-leave-one-out")]
    measures = [m for table in tables for m in table.rows["plus"]["Mean of all"]]
    runs = {params.run(m.recipe, m.task, m.method, 0) for m in measures}
    assert len(runs) == 8
    assert len({run.changed(bands_per_step="all").settings for run in runs}) == 1


def test_trials_see_only_their_development_targets():
    for key, table in all_tables(read_params(ROOT / "params.yaml")).items():
        tasks = {measure.task for measure in table.measures}
        if key == "fd-trials":
            assert {task.sources for task in tasks} == {("photo",)}
        elif key.endswith("-trials"):
            assert {task.targets for task in tasks} == {("cartoon",)}
