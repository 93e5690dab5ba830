"""Tables that no paper has: `plus`, and the trials behind our settings."""

from dataclasses import replace
from typing import Any

from freqdg_core.data.catalogue import PACS
from freqdg_core.report.measures import (
    LABELS,
    Columns,
    Measure,
    Table,
    by_method,
    from_each_source,
    leave_one_out,
    single_source,
    with_mean,
)
from freqdg_core.training.params import Params, lineage, without
from freqdg_core.training.settings import VALIDATION, Task

DEVELOPMENT_TARGET = "cartoon"  # of DFF and plus
TRIED = {
    "fd": "Every reading of FD that we tried, from Photo",
    "dff": "Every reading of DFF that we tried, towards Cartoon",
    "plus": "Every ingredient of plus that we tried",
    "plus-schedule": "Every schedule of plus that we tried, from three sources",
}


def plus_tables(params: Params, dataset: str, domains: list[str]) -> dict[str, Table]:
    def table(title: str, rival: str, columns: Columns) -> Table:
        every = columns["Mean of all"]
        if dataset == "pacs":
            seen = [m for m in every if m.target == DEVELOPMENT_TARGET]
            columns["Cartoon alone"] = seen
            columns["All but Cartoon"] = [m for m in every if m not in seen]
        rows = by_method(["erm", rival, "plus"], columns)
        return Table(f"plus: {title}, accuracy (%)", rows, quotable=False)

    if "plus" not in params.methods:
        return {}
    one, three = from_each_source(dataset, domains), leave_one_out("dff", dataset, domains)
    return {
        "plus-single-source": table("from one source", "fd", one),
        "plus-leave-one-out": table("leave one domain out", "dff", three),
    }


def trial_tables(params: Params) -> dict[str, Table]:
    """A trial is scored on its subject's development targets, and never on another."""

    def towards_cartoon(*sources: str) -> Task:
        return Task(dataset="pacs", protocol="", sources=sources, targets=(DEVELOPMENT_TARGET,))

    photo = single_source("pacs", list(PACS), "photo")
    three = towards_cartoon(*[domain for domain in PACS if domain != DEVELOPMENT_TARGET])
    views = {"cartoon": (DEVELOPMENT_TARGET, "accuracy"), "shifted": (VALIDATION, "shifted")}
    columns: dict[str, Columns] = {
        "fd": with_mean({f"→ {t}": [Measure("fd", photo, t)] for t in photo.targets}),
        "dff": {
            "Source validation": [Measure("dff", three, VALIDATION)],
            "→ cartoon": [Measure("dff", three, DEVELOPMENT_TARGET)],
        },
        "plus-schedule": {
            "Source validation": [Measure("fd", three, VALIDATION)],
            **{f"→ {name}": [Measure("fd", three, *view)] for name, view in views.items()},
        },
        "plus": with_mean(
            {
                f"{source} → {name}": [Measure("fd", towards_cartoon(source), *view)]
                for name, view in views.items()
                for source in ("photo", "sketch")
            }
        ),
    }
    tables = {}
    for subject, trials in params.trials.items():
        rows, remarks, tried = {}, {}, subject.removesuffix("-schedule")
        for name, layer in trials.items():
            line = [trials[earlier] for earlier in lineage(trials, name, "trial")]
            fixed = without({k: v for part in line for k, v in part.items()}, "like", "methods")
            change = ", ".join(f"{k}: {v}" for k, v in without(layer, "like", "methods").items())
            change = change.lower()  # true and false, as in YAML
            for method in layer.get("methods", [tried]):
                row = name if method == tried else f"{name} ({LABELS.get(method, method)})"
                remarks[row] = " + ".join(filter(None, [layer.get("like", method), change]))
                rows[row] = {
                    column: [_in_trial(m, name, method, fixed) for m in cell]
                    for column, cell in columns[subject].items()
                }
        title = f"{TRIED[subject]}, accuracy (%)"
        tables[f"{subject}-trials"] = Table(title, rows, False, on_request=True, remarks=remarks)
    return tables


def _in_trial(measure: Measure, name: str, method: str, fixed: dict[str, Any]) -> Measure:
    task = measure.task.model_copy(update={"protocol": f"trial-{name}"})
    return replace(measure, task=task, method=method, fixed=fixed)
