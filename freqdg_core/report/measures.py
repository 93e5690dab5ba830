"""What a table is made of: the measurements behind each of its cells."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from freqdg_core.training.params import Recipe
from freqdg_core.training.settings import Task

LABELS = {
    "erm": "ERM",
    "fd": "FD",
    "control": "FD without filters",
    "mixstyle": "MixStyle",
    "efdmix": "EFDMix",
    "dff": "DFF",
    "ffc": "FFC",
    "dff-graft": "DFF, grafted",
    "dff-no-reversal": "DFF, no reversal",
}


@dataclass(frozen=True)
class Measure:
    """One score of one configuration, whatever its seed and budget."""

    recipe: Recipe
    task: Task
    target: str
    metric: str = "accuracy"
    method: str = "erm"
    fixed: dict[str, Any] = field(default_factory=dict)  # settings that the table dictates
    checkpoint: str | None = None  # if not the run's own choice


Cell = list[Measure]  # their mean
Columns = dict[str, Cell]


@dataclass(frozen=True)
class Table:
    title: str
    rows: dict[str, Columns]
    quotable: bool = True  # whether it is on the paper's data
    on_request: bool = False  # trained only when it is named
    remarks: dict[str, str] = field(default_factory=dict)  # by row

    @property
    def measures(self) -> list[Measure]:
        return [m for row in self.rows.values() for cell in row.values() for m in cell]


def by_method(methods: Iterable[str] | dict[str, str], columns: Columns) -> dict[str, Columns]:
    rows = methods if isinstance(methods, dict) else {LABELS.get(m, m): m for m in methods}
    return {
        label: {name: [replace(m, method=method) for m in cell] for name, cell in columns.items()}
        for label, method in rows.items()
    }


def with_mean(columns: Columns) -> Columns:
    return {**columns, "Mean of all": [measure for cell in columns.values() for measure in cell]}


def single_source(dataset: str, domains: list[str], source: str) -> Task:
    others = tuple(domain for domain in domains if domain != source)
    return Task(dataset=dataset, protocol="single-source", sources=(source,), targets=others)


def from_each_source(dataset: str, domains: list[str]) -> Columns:
    tasks = [single_source(dataset, domains, source) for source in domains]
    return with_mean(
        {f"{t.sources[0]} →": [Measure("fd", t, target) for target in t.targets] for t in tasks}
    )


def leave_one_out(recipe: Recipe, dataset: str, domains: list[str]) -> Columns:
    def task(target: str) -> Task:
        others = tuple(domain for domain in domains if domain != target)
        return Task(dataset=dataset, protocol="leave-one-out", sources=others, targets=(target,))

    return with_mean({f"→ {target}": [Measure(recipe, task(target), target)] for target in domains})
