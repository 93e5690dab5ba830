"""How much of a network's error lies in its BN statistics.

This uses unlabelled target pictures, so it is a diagnosis and never enters a paper's table.
"""

from pathlib import Path

import numpy as np
from safetensors.torch import load_file
from torch import channels_last

from freqdg_core.report.evidence import Evidence, published_arrays
from freqdg_core.report.layout import block, published_origin, stack
from freqdg_core.report.measures import Measure, Table
from freqdg_core.report.sheet import Sheet
from freqdg_core.report.study import Study
from freqdg_core.report.tables import all_tables
from freqdg_core.training.evaluation import accuracy, outputs, refresh_statistics
from freqdg_core.training.hardware import find_device
from freqdg_core.training.objectives import build
from freqdg_core.training.record import chosen_scores
from freqdg_core.training.settings import Run
from freqdg_core.training.store import Store
from freqdg_core.training.task import TaskData

PICTURES = 256  # of each target, for its statistics


def adapted_scores(store: Store, run: Run, weights: Path) -> dict[str, np.ndarray]:
    """Accuracy on each target with that target's own BN statistics (AdaBN, Li et al., 2016)."""
    data = TaskData(run, store.datasets(run))
    model = build(run.settings, len(data.classes), len(run.task.sources))
    model.load_state_dict(load_file(weights))
    model.to(find_device(), memory_format=channels_last)  # type: ignore[call-overload]
    scores = {}
    for name, rows in data.targets.items():
        refresh_statistics(model, data, rows, PICTURES)
        scores[name] = np.array(accuracy(outputs(model, data, rows), rows))
    return scores


def diagnosed(tables: dict[str, Table]) -> list[Measure]:
    """The networks that `publish` scores in this way: ERM and FD from one source, with trials."""
    every = [m for key in ("fd-t2", "fd-trials") if key in tables for m in tables[key].measures]
    return [measure for measure in every if measure.method in ("erm", "fd")]


def with_target_statistics(study: Study, key: str) -> Sheet:
    """A published table, with these scores in place of the records' own."""
    table, blocks, notes = all_tables(study.params)[key], {}, []
    for budget, evidence in study.reference_evidence.items():
        names = {r["name"] for m in table.measures for r in evidence.records(m).values()}
        found = [pair for name in names for pair in published_arrays(study.reference, budget, name)]
        for record, scores in found:
            chosen_scores(record).update({t: {"accuracy": float(s)} for t, s in scores.items()})
        if found:
            origin, adapted = published_origin(budget), Evidence(record for record, _ in found)
            blocks[origin] = block(table, adapted).drop(columns="Settings", errors="ignore")
            notes.append(f"{origin}: {adapted.conditions(table.measures)}.")
    return stack(f"With each target's own BN statistics. {table.title}", blocks, notes)
