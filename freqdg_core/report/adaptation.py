"""How much of a network's error lies in its BN statistics.

This uses unlabelled target pictures, so it is a diagnosis and never enters a paper's table.
"""

from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
from safetensors.torch import load_file
from torch import channels_last

from freqdg_core.report.evidence import Evidence, published_arrays
from freqdg_core.report.measures import LABELS, Measure, Table
from freqdg_core.report.sheet import Sheet
from freqdg_core.report.study import Study
from freqdg_core.report.tables import all_tables
from freqdg_core.training.evaluation import accuracy, outputs, refresh_statistics
from freqdg_core.training.objectives import build
from freqdg_core.training.record import chosen_scores, run_of
from freqdg_core.training.settings import Run
from freqdg_core.training.store import Store
from freqdg_core.training.task import TaskData

PICTURES = 256  # of each target, for its statistics


def adapted_scores(store: Store, run: Run, weights: Path) -> dict[str, np.ndarray]:
    """Accuracy on each target with that target's own BN statistics (AdaBN, Li et al., 2016)."""
    data = TaskData(run, store.datasets(run))
    model = build(run.settings, len(data.classes), len(run.task.sources))
    model.load_state_dict(load_file(weights))
    model.to(memory_format=channels_last)  # type: ignore[call-overload]
    scores = {}
    for name, rows in data.targets.items():
        refresh_statistics(model, data, rows, PICTURES)
        scores[name] = np.array(accuracy(outputs(model, data, rows), rows))
    return scores


def from_photo(tables: dict[str, Table]) -> list[Measure]:
    """The networks that `publish` scores in this way: FD's trials, and ERM and FD themselves."""
    every = [m for key in ("fd-t3", "fd-trials") if key in tables for m in tables[key].measures]
    return [measure for measure in every if measure.method in ("erm", "fd")]


def with_target_statistics(study: Study, budget: str) -> Sheet:
    measures, evidence = from_photo(all_tables(study.params)), study.reference_evidence[budget]
    names = dict.fromkeys(r["name"] for m in measures for r in evidence.records(m).values())
    found = [pair for name in names for pair in published_arrays(study.reference, budget, name)]
    rows = {}
    for record, arrays in found:
        run, scores = run_of(record), chosen_scores(record)
        reading = run.task.protocol.partition("trial-")[2] or "frozen"
        row = {f"→ {name}": float(arrays[name]) for name in run.task.targets}
        rows[f"{LABELS[run.method]}, {reading}, seed {run.seed}"] = row | {
            "Mean of all": fmean(row.values()),
            "With Photo's statistics": fmean(scores[name]["accuracy"] for name in arrays),
        }
    title = f"Published, {budget}: accuracy (%) with each target's own BN statistics"
    note = Evidence(record for record, _ in found).conditions(measures)
    return Sheet(title, pd.DataFrame(rows).T.map("{:.1f}".format), (f"{note}.",))
