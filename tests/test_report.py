import csv
import json
import shutil
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import ROOT, edit, first_run
from safetensors.torch import load_file
from scipy import stats

from freqdg_core.data.augment import as_input
from freqdg_core.errors import FreqdgError
from freqdg_core.project import Project
from freqdg_core.report import claims, figures, gains
from freqdg_core.report.adaptation import adapted_scores, with_target_statistics
from freqdg_core.report.evidence import published_records
from freqdg_core.report.latex import to_latex
from freqdg_core.report.portrait import portray
from freqdg_core.report.publish import publish, results_csv
from freqdg_core.report.sheet import Sheet
from freqdg_core.report.study import Study
from freqdg_core.report.tables import all_tables
from freqdg_core.training.objectives import build
from freqdg_core.training.params import read_params
from freqdg_core.training.record import chosen_scores, run_of
from freqdg_core.training.task import TaskData

AT_PAPER = "Published, paper budget"


def plant(study, measure, seed, best, trained_in="bfloat16", **settings):
    """A fixture record whose last checkpoint scores a misleading 99."""
    run = study.run(measure, seed).changed(**settings)
    scores = {"best": best, "last": 99}
    record = {"format": 1, "name": run.name, "run": run.model_dump(mode="json"), "finished": "1"}
    record |= {"hardware": "abacus", "precision": trained_in, "inputs": {"data": {"pacs": ""}}}
    record["results"] = {
        k: {"step": 6, "scores": {measure.target: {"accuracy": v}}} for k, v in scores.items()
    }
    (study.runs / run.name).mkdir(parents=True, exist_ok=True)
    (study.runs / run.name / "record.json").write_text(json.dumps(record))


def test_published_records_become_tables_results_and_verdicts(project):
    study = Study(profile="paper")
    rows = study.spec("dff-t9").rows
    for seed, (erm, dff) in enumerate([(70, 73), (72, 76), (74, 77)]):
        plant(study, rows["ERM"]["→ sketch"][0], seed, erm)
        plant(study, rows["DFF"]["→ sketch"][0], seed, dff)
    plant(study, rows["ERM"]["→ photo"][0], 0, 50, lr=0.5)  # not the profile's settings
    assert len(publish(study)) == 6 and publish(study) == []
    study = Study()
    cells = study.published("dff-t9").cells
    assert cells.loc[(AT_PAPER, "ERM")].tolist() == ["", "", "", "72.0 ± 2.0 (3)", ""]
    assert cells.loc[("Paper, quoted", "ERM"), "→ sketch"] == "70.3"
    assert set(study.table("dff-t9").cells.to_numpy().flat) == {"not run"}
    line = "pacs,leave-one-out,erm,photo+art_painting+cartoon,sketch,accuracy,"
    line += "72.00,2.00,3,paper,abacus"
    assert line in (project / "reference/results.csv").read_text().splitlines()
    effect = claims.effects(study).loc["DFF beats ResNet on PACS"]
    interval = stats.ttest_rel([73, 76, 77], [70, 72, 74]).confidence_interval()
    assert (effect["low"], effect["high"]) == pytest.approx(interval)
    assert effect["paper"] == pytest.approx(72.5 - 70.3)  # Sketch's, not the mean of four
    assert (effect["verdict"], effect["budget"]) == ("holds", "paper, fade start")

    study = Study(profile="quick")
    for row, score in (("ERM", 60), ("DFF, grafted", 58)):
        plant(study, rows[row]["→ sketch"][0], 0, score)
    publish(study)
    both = claims.effects(Study()).loc["DFF beats ResNet on PACS"].set_index("budget")
    assert both["verdict"].to_dict() == {
        "paper, fade start": "holds",
        "quick, graft start": "inconclusive",
    }
    assert both.loc["quick, graft start", ["paper", "ours"]].tolist() == pytest.approx([2.2, -2])

    edit(**{"recipes.dff.lr": 0.5})
    study = Study(profile="paper")
    plant(study, rows["ERM"]["→ sketch"][0], 0, 10)
    with pytest.raises(FreqdgError, match="differ in more than their seeds"):
        publish(study)


def test_a_table_says_when_its_runs_differ_in_precision(project):
    study = Study(profile="paper")
    rows = study.spec("dff-t9").rows
    plant(study, rows["ERM"]["→ sketch"][0], 0, 70)
    publish(study)
    assert "validation; bfloat16; abacus." in repr(Study().published("dff-t9"))
    plant(study, rows["DFF"]["→ sketch"][0], 0, 73, trained_in="float32")
    publish(study)
    assert "validation; bfloat16 or float32; abacus." in repr(Study().published("dff-t9"))


def test_a_task_with_more_seeds_counts_once_in_means_and_verdicts(project):
    study = Study(profile="paper")
    rows = study.spec("dff-t9").rows
    erm = {"photo": [90, 93, 96], "art_painting": [70], "cartoon": [60], "sketch": [50]}
    dff = {"photo": [99, 99, 99], "art_painting": [71], "cartoon": [62], "sketch": [49]}
    for row, scores in (("ERM", erm), ("DFF", dff), ("FFC", {"photo": [80, 82]})):
        for target, seeds in scores.items():
            for seed, score in enumerate(seeds):
                plant(study, rows[row][f"→ {target}"][0], seed, score)
    publish(study)
    study = Study()
    cells = study.published("dff-t9").cells.loc[AT_PAPER]
    assert cells.loc["DFF"].tolist() == ["99.0 ± 0.0 (3)", "71.0", "62.0", "49.0", "70.2"]
    assert cells["Mean of all"].to_dict() == {"ERM": "68.2", "DFF": "70.2", "FFC": ""}
    drawn = study.numbers("dff-t9", published=True).query("column == 'Mean of all'")
    assert drawn["value"].tolist() == [68.25, 70.25]
    effect = claims.effects(study).loc["DFF beats ResNet on PACS"]
    interval = stats.ttest_rel([99, 71, 62, 49], [93, 70, 60, 50]).confidence_interval()
    assert effect[["ours", "low", "high", "pairs"]].tolist() == pytest.approx([2, *interval, 4])
    printed = study.quoted("dff-t9").astype(float).drop(columns="Mean of all")
    assert effect["paper"] == pytest.approx((printed.loc["DFF"] - printed.loc["ERM"]).mean())


@pytest.mark.parametrize(
    ("differences", "paper", "verdict"),
    [
        ([1, 1.1, 0.9], 9, "holds"),
        ([-0.5, 0.4, 0.2], 3, "not reproduced"),
        ([-3, 6, 1], 3, "inconclusive"),
        ([20], 3, "inconclusive"),
        ([-2, -2.1], np.nan, "not reproduced"),
        ([], 3, "not measured"),
    ],
)
def test_verdicts(differences, paper, verdict):
    assert claims.judge(differences, paper)["verdict"] == verdict


def test_demo_runs_are_never_published(project):
    with pytest.raises(FreqdgError, match="real data"):
        publish(Study())


def test_results_csv_is_derived_from_the_committed_records():
    assert (ROOT / "reference/results.csv").read_text() == results_csv(ROOT / "reference")


def test_each_quoted_column_has_a_column_of_ours(project):
    study = Study()
    for path in (ROOT / "reference/papers").glob("*.csv"):
        ours = {name for row in study.spec(path.stem).rows.values() for name in row}
        assert set(study.quoted(path.stem)) - {"Parameters (M)", "GMACs"} <= ours


def test_absent_data_is_explained_and_an_arrival_changes_only_its_inventory(project, drawn, capsys):
    edit(**{"profiles.quick.download": []})
    study = Study(profile="quick")
    study.train("dff-t4", "dff-t6")
    assert "0 cached, 0 to train" in capsys.readouterr().out
    sheet = study.table("dff-t4")
    assert set(sheet.cells.to_numpy().flat) == {"needs Office-Home"}
    assert "freqdg download office-home" in sheet.notes[0]

    transfer = study.table("dff-t14").cells["MA → CUHK01 mAP"]
    assert set(transfer) == {"needs Market-1501, CUHK01"}

    def inventory():
        Project("quick").take_inventory()
        folder = study.results / "inventory"
        return {(p.relative_to(folder).as_posix(), p.read_text()) for p in folder.glob("*/*")}

    before = inventory()
    shutil.copytree(drawn.locate("market1501"), project / "data/market1501")
    assert [name for name, _ in inventory() - before] == ["reid/market1501"]
    (run, _) = Study(profile="quick").wanted("dff-t14")
    assert run.task.targets == ("market1501",)


def test_ablations_and_own_folders_are_labelled_as_ours(project, drawn):
    for old, new in (("photo", "$day_"), ("sketch", "=night")):
        shutil.copytree(drawn.locate("pacs") / old, project / "mine" / new)
    edit(ablate_on="pacs", own_folder="mine")
    store, run = first_run("dff-t10", "dff-db3")
    store.complete(run)
    study = Study()
    sheet = study.table("dff-t10")
    assert sheet.title.startswith("Ours") and "your own folder" in sheet.notes[0]
    assert 0 <= float(sheet.cells.loc[(study.mine, "db3"), "→ $day_"]) <= 100
    assert "quoted" not in (study.out / "dff-t10.csv").read_text()
    study.save(figures.bars(study.numbers("dff-t10"), r"$\nonsense$"), "figure")
    assert (study.out / "figure.pdf").read_bytes().startswith(b"%PDF")


def test_names_stay_text(tmp_path):
    names = ["=SUM(A1)", "<b>$x$</b>", r"\input{a}_%", "a|b", "-3.5"]
    sheet = Sheet("t", pd.DataFrame({"@c": "1"}, index=pd.Index(names, name="n"))).save(
        tmp_path / "t"
    )
    rows = list(csv.reader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines()))
    assert rows[0] == ["n", "'@c"] and [row[0] for row in rows[1:]] == ["'=SUM(A1)", *names[1:]]
    assert r"\textbackslash{}input\{a\}\_\%" in (tmp_path / "t.tex").read_text()
    assert r"a\|b" in (tmp_path / "t.md").read_text()
    assert "&lt;b&gt;<span>$</span>x" in sheet._repr_html_()


def test_a_wide_latex_table_goes_on_below_with_every_cell_under_its_origin():
    rows = pd.MultiIndex.from_tuples([("Quoted", "a"), ("Quoted", "b"), ("Ours", "a")])
    latex = to_latex("t", pd.DataFrame(np.arange(30).reshape(3, 10), rows), [])
    first, second = latex.split(r"\begin{tabular}{lrrrrr}")[1:]
    assert "b & 10 & 11 & 12 & 13 & 14 \\\\\n\\midrule\n\\emph{Ours}" in first
    assert "\\emph{Ours} \\\\\na & 25 & 26 & 27 & 28 & 29 " in second


def test_every_committed_record_is_in_a_table_with_todays_settings():
    """So a trial cannot drop out of its table, or drift when its method's settings change."""
    for budget, records in published_records(ROOT / "reference").items():
        params = read_params(ROOT / "params.yaml", budget)
        tables = [t for on in ("reid", "pacs") for t in all_tables(params, ablate_on=on).values()]
        runs = {
            params.run(m.recipe, m.task, m.method, 0, **m.fixed) for t in tables for m in t.measures
        }
        for record in records:
            assert run_of(record).model_copy(update={"seed": 0}) in runs, record["name"]


def test_a_record_from_before_a_setting_existed_is_averaged_with_newer_ones(project):
    study = Study(profile="paper")
    (measure,) = study.spec("dff-t9").rows["ERM"]["→ sketch"]
    plant(study, measure, 0, 70)
    (old,) = study.runs.glob("*/record.json")
    record = json.loads(old.read_text())
    del record["run"]["settings"]["frozen_bn"]
    old.write_text(json.dumps(record))
    plant(study, measure, 1, 72)
    assert len(publish(study)) == 2
    assert Study().reference_evidence["paper"].values([measure]).tolist() == [70, 72]


def test_trials_train_only_when_named_and_more_seeds_come_last(project):
    edit(**{"profiles.demo.more_seeds": {"pacs_photo_erm": [7]}})
    study = Study()
    assert not [run for run in study.wanted() if "trial" in run.name]
    trials = {run.task.protocol: run.settings for run in study.wanted("plus-trials")}
    assert (trials["trial-backdrop"].balanced, trials["trial-backdrop"].band_slice) == (True, 0)
    names = [run.name for run in study.wanted("fd-t3")]
    assert names[:3] == ["pacs_photo_erm_seed0", "pacs_photo_fd_seed0", "pacs_photo_erm_seed7"]
    edit(**{"profiles.demo.more_seeds": {"pacs_foto_erm": [7]}})
    with pytest.raises(FreqdgError, match="Did you mean 'pacs_photo_erm'"):
        Study().wanted()


def test_gains_and_costs_come_from_the_records(project):
    study = Study(profile="half")
    rows = study.spec("plus-trials").rows
    plant(study, rows["random-conv"]["photo → cartoon"][0], 0, 30)
    plant(study, rows["edges"]["photo → cartoon"][0], 0, 41.5)
    plant(study, study.spec("dff-t9").rows["ERM"]["→ sketch"][0], 0, 60)
    publish(study)
    cells = gains.what_it_adds(Study(), "edges").cells
    assert cells["photo → cartoon"].tolist() == ["30.0", "41.5", "+11.5"]
    costs = gains.accuracy_and_cost(Study(), "plus-leave-one-out", "→ sketch")
    assert costs.to_numpy().tolist() == [["ERM", "half", 6 * 32 / 4, 60]]


@pytest.mark.parametrize(("scale", "learns"), [(1e-9, False), (10, True)])
def test_a_portrait_measures_masks_from_where_training_started_them(scale, learns, project):
    store, run = first_run("dff-t9", "dff", new_lr_scale=scale)
    store.complete(run)
    moved = portray(store, run, store.weights(run))["moved"]
    assert moved.min() > 1e-3 if learns else moved.max() < 1e-6


def test_target_statistics_replace_the_sources_and_leave_the_weights_alone(project):
    store, run = first_run("fd-t3", "erm", steps=40)
    store.complete(run)
    data, weights = TaskData(run, store.datasets(run)), load_file(store.weights(run))
    model, expected = build(run.settings, len(data.classes), 1), {}
    for name, rows in data.targets.items():
        model.load_state_dict(weights)
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = None  # a plain mean over the batches
                module.reset_running_stats()
        for batch in as_input(data.pictures(rows.sample(256, replace=True, random_state=0))).split(
            32
        ):
            model.train()(batch)
        guesses = model.eval()(as_input(data.pictures(rows))).argmax(1).numpy()
        expected[name] = 100 * np.mean(guesses == rows["y"])
    found = adapted_scores(store, run, store.weights(run))
    assert found == pytest.approx(expected)
    assert found != {name: chosen_scores(store.record(run))[name]["accuracy"] for name in found}


def test_scores_with_target_statistics_stay_out_of_the_papers_table(project):
    study = Study(profile="paper")
    for method, score in (("ERM", 20), ("FD", 25)):
        plant(study, study.spec("fd-t3").rows[method]["→ sketch"][0], 0, score)
    publish(study)
    np.savez(project / "reference/records/paper/pacs_photo_erm_seed0.npz", sketch=45.0)
    study = Study()
    adapted = with_target_statistics(study, "fd-t3").cells.loc[AT_PAPER, "→ sketch"]
    assert adapted.to_dict() == {"ERM": "45.0"}
    assert study.published("fd-t3").cells.loc[(AT_PAPER, "ERM"), "→ sketch"] == "20.0"


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_column_labels_stay_apart_however_many_origins_a_figure_has(count):
    columns = list(all_tables(read_params(ROOT / "params.yaml"))["dff-t9"].rows["ERM"])
    cells = [(f"origin {i}", column) for i in range(count) for column in columns]
    numbers = pd.DataFrame(cells, columns=["origin", "column"])
    figure = figures.bars(numbers.assign(row="DFF, no reversal", value=50.0), "")
    figure.draw_without_rendering()
    assert len(figure.axes) == count
    for ax in figure.axes:
        boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
        assert min(right.x0 - left.x1 for left, right in pairwise(boxes)) > 5


def test_the_plot_of_effects_tells_the_papers_budget_from_its_numbers():
    budgets = ["paper", "paper, fade start", "quick"]
    rows = pd.DataFrame([claims.judge([1, 2], 3)] * 3, index=["A"] * 3).assign(budget=budgets)
    labels = [label.get_text() for label in figures.effects(rows).axes[0].get_yticklabels()]
    assert labels == ["A (paper budget)", "A (paper budget, fade start)", "A (quick)"]


def test_lines_never_average_over_origins():
    numbers = pd.DataFrame({"origin": ["paper", "quick"], "value": [90.0, 50.0]})
    figure = figures.lines(numbers.assign(row="ERM", column="F1"), "Bands")
    drawn = {ax.get_title(): list(ax.lines[0].get_ydata()) for ax in figure.axes}
    assert drawn == {"paper": [90], "quick": [50]}


def test_figures_keep_the_tables_columns_in_order_when_the_first_row_has_gaps(project):
    study = Study(profile="paper")
    rows = study.spec("dff-t9").rows
    for row, target, score in (("ERM", "sketch", 50), ("DFF", "photo", 90), ("DFF", "cartoon", 70)):
        plant(study, rows[row][f"→ {target}"][0], 0, score)
    publish(study)
    numbers = Study().numbers("dff-t9", published=True)
    beside = figures.beside_paper(study.quoted("dff-t9"), numbers, "")
    for ax in (*beside.axes, *figures.bars(numbers, "").axes, *figures.lines(numbers, "").axes):
        labels = [label.get_text() for label in ax.get_xticklabels()]
        assert labels == ["→ photo", "→ cartoon", "→ sketch"]
    bars = [bar for group in beside.axes[1].containers for bar in group]
    assert [bar.get_height() for bar in sorted(bars, key=lambda bar: bar.get_x())] == [90, 70, 50]


def test_a_method_keeps_its_colour_whatever_the_papers_order():
    ours = pd.DataFrame({"row": ["ERM", "FD"], "value": [40.0, 45.0]})
    ours = ours.assign(origin="Published, quick", column="art")
    quoted = pd.DataFrame({"art": ["60", "50"]}, index=["FD", "ERM"])

    def colours(ax):
        return {bar.get_height(): bar.get_facecolor() for bars in ax.containers for bar in bars}

    alone = colours(figures.bars(ours, "Ours").axes[0])
    paper, beside = map(colours, figures.beside_paper(quoted, ours, "Both").axes)
    assert beside == alone and paper == {50: alone[40], 60: alone[45]}
