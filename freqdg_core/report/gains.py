"""What an ingredient adds, and what a method costs, from the published records."""

import pandas as pd

from freqdg_core.report.sheet import Sheet
from freqdg_core.report.study import Study
from freqdg_core.report.tables import all_tables
from freqdg_core.training.cost import step_cost
from freqdg_core.training.record import run_of


def what_it_adds(study: Study, trial: str) -> Sheet:
    """A trial beside the one that it is `like`, at the `half` budget."""
    table = all_tables(study.params)["plus-trials"]
    evidence = study.reference_evidence["half"]
    before, after = (
        pd.Series({name: evidence.shown(cell).mean() for name, cell in table.rows[row].items()})
        for row in (study.params.trials["plus"][trial]["like"], trial)
    )
    rows = {
        "without": before.map("{:.1f}".format),
        "with": after.map("{:.1f}".format),
        "gain": (after - before).map("{:+.1f}".format),
    }
    return Sheet(f"Published, half: {table.remarks[trial]}", pd.DataFrame(rows).T)


def accuracy_and_cost(study: Study, key: str, column: str) -> pd.DataFrame:
    """For each method and budget: one column of a table, and the passes that a run took."""
    rows, table = [], all_tables(study.params)[key]
    for budget, evidence in study.reference_evidence.items():
        for method, cells in table.rows.items():
            values = evidence.shown(cells[column])
            records = [r for measure in cells[column] for r in evidence.records(measure).values()]
            passes = [r["results"]["last"]["step"] * step_cost(run_of(r).settings) for r in records]
            if len(values):
                rows.append((method, budget, sum(passes) / len(passes), values.mean()))
    return pd.DataFrame(rows, columns=["method", "budget", "passes", "accuracy"])
