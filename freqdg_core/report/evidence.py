"""Run records, looked up by what they measured. Published and own records never share one."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from freqdg_core.data.catalogue import CATALOGUE
from freqdg_core.errors import FreqdgError
from freqdg_core.report.measures import Cell, Measure
from freqdg_core.training.record import Record, chosen_scores, read_record, run_of
from freqdg_core.training.settings import Task


def configuration(task: Task, method: str) -> tuple[object, ...]:
    return task.dataset, task.protocol, frozenset(task.sources), task.combine, method


class Evidence:
    def __init__(self, records: Iterable[Record]) -> None:
        self.by_configuration: dict[tuple[object, ...], dict[int, Record]] = {}
        for record in records:
            run = record["run"]
            key = configuration(Task(**run["task"]), run["method"])
            seeds = self.by_configuration.setdefault(key, {})
            for other in seeds.values():
                if run_of(other).settings != run_of(record).settings:
                    raise FreqdgError(
                        f"{record['name']} and {other['name']} differ in more than their seeds, so "
                        "they cannot be averaged. Remove the outdated one from reference/records."
                    )
            seeds[run["seed"]] = record

    def records(self, measure: Measure) -> dict[int, Record]:
        seeds = self.by_configuration.get(configuration(measure.task, measure.method), {})
        return {
            seed: record
            for seed, record in seeds.items()
            if measure.metric in chosen_scores(record).get(measure.target, {})
        }

    def values(self, cell: Cell) -> pd.Series:
        """A cell's value for each seed that has all of its measures."""
        return self._scores(cell).dropna(axis=1).mean()

    def shown(self, cell: Cell) -> pd.Series:
        """`values`, or one mean with no seed if the measures were run with different seeds.

        Either way it uses every run, so a row's mean is the mean of the cells beside it.
        """
        scores = self._scores(cell)
        if scores.notna().all(axis=None):
            return scores.mean()
        return pd.Series({None: scores.mean(axis=1).mean(skipna=False)}).dropna()

    def _scores(self, cell: Cell) -> pd.DataFrame:
        """A row for each measure, and a column for each seed."""

        def score(m: Measure, record: Record) -> float:
            named = record["results"].get(m.checkpoint)
            return (named["scores"] if named else chosen_scores(record))[m.target][m.metric]

        rows = [{seed: score(m, record) for seed, record in self.records(m).items()} for m in cell]
        return pd.DataFrame(rows, dtype=float)

    def conditions(self, measures: list[Measure]) -> str:
        """Data, budget, seeds, start, precision and hardware of the records behind some numbers."""
        pairs = [(m, record) for m in measures for record in self.records(m).values()]
        records = [record for _, record in pairs]
        runs = [record["run"] for record in records]
        settings = [run["settings"] for run in runs]

        def listed(values: Iterable[object]) -> str:
            return ", ".join(map(str, sorted(set(values))))  # type: ignore[type-var]

        def source(name: str) -> str:
            if name not in CATALOGUE:
                return "your own folder"
            return "drawn stand-in data" if runs[0]["drawn"] else f"real {CATALOGUE[name].title}"

        rules = {"best": "best on source validation", "last": "last"}
        starts = listed(s["start"] for s in settings if s["ratio"])
        steps = {(r["run"]["method"], r["results"]["last"]["step"]) for r in records}
        lengths = sorted({length for _, length in steps})
        who = {
            n: f" ({listed(m for m, k in steps if k == n)})" * (len(lengths) > 1) for n in lengths
        }
        chosen = listed(rules[m.checkpoint or r["run"]["settings"]["checkpoint"]] for m, r in pairs)
        sampled = any(s["objective"] == "fd" and s["bands_per_step"] == "one" for s in settings)
        facts = [
            listed(source(name) for record in records for name in record["inputs"]["data"]),
            listed(f"ResNet-{s['depth']} at {s['size'][0]}x{s['size'][1]}" for s in settings),
            " or ".join(f"{n:,} steps{who[n]}" for n in lengths),
            "FD with one sampled band" if sampled else "",
            f"seeds {listed(run['seed'] for run in runs)}",
            f"start: {starts}" if starts else "",
            f"checkpoint: {chosen}",
            " or ".join(sorted({record["precision"] for record in records})),
            " or ".join(sorted({record["hardware"] for record in records})),
        ]
        return "; ".join(filter(None, facts))


def published_records(reference: Path) -> dict[str, list[Record]]:
    """By budget."""
    return {
        folder.name: [read_record(path) for path in sorted(folder.glob("*.json"))]
        for folder in sorted((reference / "records").glob("*/"))
    }


def published_arrays(
    reference: Path, budget: str, pattern: str
) -> list[tuple[Record, dict[str, np.ndarray]]]:
    """The saved arrays whose runs' names match, each with its record."""
    paths = sorted((reference / "records" / budget).glob(f"{pattern}.npz"))
    return [(read_record(path.with_suffix(".json")), dict(np.load(path))) for path in paths]
