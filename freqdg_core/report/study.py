"""What a notebook works with: it names a table, has its runs trained, and shows the result."""

from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from freqdg_core.data.catalogue import CATALOGUE, OWN, how_to_get
from freqdg_core.errors import FreqdgError, unknown
from freqdg_core.project import Project
from freqdg_core.report.evidence import Evidence, published_records
from freqdg_core.report.layout import QUOTED, block, published_origin, stack
from freqdg_core.report.measures import Cell, Measure, Table
from freqdg_core.report.sheet import Sheet
from freqdg_core.report.tables import all_tables
from freqdg_core.training.record import chosen_scores
from freqdg_core.training.settings import VALIDATION, Run
from freqdg_core.training.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAIN_METHODS = ("erm", "dff", "fd", "plus")


class Study(Project):
    def __init__(self, notebook: str = "tables", profile: str | None = None) -> None:
        super().__init__(profile)
        self.out = self.results / notebook
        self.store = Store(self.runs, self.shelf)
        self.demo = self.params.active.drawn
        self.dataset = OWN if self.shelf.own else "pacs"
        self.mine = "DEMO, drawn data" if self.demo else f"Your run, {self.params.profile}"
        if self.demo and self.shelf.own:
            self.mine = "DEMO, tiny networks"
        self._present: dict[str, bool] = {}

    def __repr__(self) -> str:
        warning = ". Your own runs use drawn data, and say nothing about the papers"
        return f"Profile {self.params.profile}{warning if self.demo else ''}."

    @cached_property
    def tables(self) -> dict[str, Table]:
        if self.dataset != OWN:
            return all_tables(self.params, ablate_on=self.params.ablate_on)
        domains = self.store.dataset(OWN).samples["domain"].unique().tolist()
        if len(domains) < 2:
            raise FreqdgError("own_folder needs two or more domains. For one, use `freqdg fit`.")
        return all_tables(self.params, OWN, domains, self.params.ablate_on)

    def spec(self, key: str) -> Table:
        if key not in self.tables:
            raise unknown("table", key, self.tables)
        return self.tables[key]

    def has(self, name: str) -> bool:
        if name not in self._present:
            self._present[name] = self.shelf.locate(name) is not None
        return self._present[name]

    def run(self, measure: Measure, seed: int) -> Run:
        task = measure.task
        if task.dataset == "reid" and self.has(measure.target):  # score on the targets at hand
            task = task.model_copy(update={"targets": tuple(filter(self.has, task.targets))})
        return self.params.run(measure.recipe, task, measure.method, seed, **measure.fixed)

    def lacking(self, measures: list[Measure]) -> list[str]:
        def required(m: Measure) -> list[str]:
            optional = set(m.task.targets) - {m.target, *m.task.sources}
            return [name for name in self.run(m, 0).needs if name not in optional]

        names = [name for m in measures for name in required(m) if not self.has(name)]
        return list(dict.fromkeys(names))

    def runs_of(self, measures: list[Measure]) -> list[Run]:
        """A run for each seed, first seeds first."""
        profile = self.params.active
        runs = [self.run(m, seed) for seed in profile.seeds for m in measures]
        for measure, run in zip(measures, list(runs), strict=False):
            more = profile.more_seeds.get(run.family, [])
            runs += [self.run(measure, seed) for seed in more]
        return list(dict.fromkeys(runs))

    def possible(self, measures: list[Measure]) -> list[Run]:
        """The runs whose data is here."""
        return self.runs_of([measure for measure in measures if not self.lacking([measure])])

    def wanted(self, *what: str | Measure) -> list[Run]:
        """The runs of some tables or measures, or of all tables, the most valuable first."""
        measures = [
            measure
            for item in what or self.usual
            for measure in (self.spec(item).measures if isinstance(item, str) else [item])
        ]
        runs = self.possible(measures)
        for name in self.params.active.more_seeds:
            if name not in self._families:
                cause = unknown("run", name, self._families)
                raise FreqdgError(f"params.yaml: more_seeds: {cause}")
        if patterns := self.params.only:
            names = [run.name for run in self.possible(self.every_measure)]
            for pattern in patterns:
                if not any(fnmatchcase(name, pattern) for name in names):
                    raise FreqdgError(f"No run with data matches '{pattern}'. See `freqdg runs`.")
            runs = [run for run in runs if any(fnmatchcase(run.name, p) for p in patterns)]
        return sorted(runs, key=lambda r: r.method not in MAIN_METHODS or bool(r.settings.band))

    @cached_property
    def _families(self) -> list[str]:
        # PACS's names stay valid while an own folder takes its place.
        pacs = [m for table in all_tables(self.params).values() for m in table.measures]
        return sorted({self.run(measure, 0).family for measure in pacs + self.every_measure})

    @property
    def usual(self) -> list[str]:
        """The tables that train without being named."""
        return [key for key, table in self.tables.items() if not table.on_request]

    @property
    def every_measure(self) -> list[Measure]:
        return [measure for table in self.tables.values() for measure in table.measures]

    def train(self, *what: str | Measure, minutes: float | None = None) -> None:
        from freqdg_core.training.launch import train

        self.download()
        self._present.clear()
        train(self.store, self.wanted(*what), self.params.compute, minutes)

    def forecast(self) -> None:
        """Say how much of the whole profile is left to train, and how long that would take."""
        from freqdg_core.training import cost, launch

        if warning := cost.warning(launch.total_cost(launch.plan(self.store, self.wanted()))):
            print(warning)

    def evidence(self, measures: list[Measure]) -> Evidence:
        return Evidence(filter(None, map(self.store.record, self.possible(measures))))

    @cached_property
    def reference_evidence(self) -> dict[str, Evidence]:
        return {b: Evidence(records) for b, records in published_records(self.reference).items()}

    def quoted(self, key: str) -> pd.DataFrame:
        """The paper's printed numbers, as text."""
        path = self.reference / "papers" / f"{'dff-t7' if key == 'dff-t13' else key}.csv"
        return (
            pd.read_csv(path, index_col=0, dtype=str).fillna("")
            if path.exists()
            else pd.DataFrame()
        )

    def numbers(self, key: str, published: bool = False) -> pd.DataFrame:
        """A table as one row per seed and cell, for figures and checks."""
        table = all_tables(self.params)[key] if published else self.spec(key)
        sources = (
            self._published(table) if published else {self.mine: self.evidence(table.measures)}
        )
        rows = [
            (origin, row, column, seed, value)
            for origin, evidence in sources.items()
            for row, cells in table.rows.items()
            for column, cell in cells.items()
            for seed, value in evidence.shown(cell).items()
        ]
        columns = ["origin", "row", "column", "seed", "value"]
        order = dict.fromkeys(column for cells in table.rows.values() for column in cells)
        types = {"seed": "Int64", "column": pd.CategoricalDtype(list(order))}
        return pd.DataFrame(rows, columns=columns).astype(types)

    def validation(self, key: str) -> pd.DataFrame:
        """Source validation accuracy of your runs behind a table."""
        records = filter(None, map(self.store.record, self.possible(self.spec(key).measures)))
        rows = [
            (r["name"], r["run"]["method"], chosen_scores(r)[VALIDATION]["accuracy"])
            for r in records
        ]
        return pd.DataFrame(rows, columns=["run", "method", "accuracy"])

    def published(self, key: str, ablate_on: str = "reid") -> Sheet:
        """The paper's numbers and our published ones. It needs no data and trains nothing."""
        tables = all_tables(self.params, ablate_on=ablate_on)
        if key not in tables:
            raise unknown("table", key, tables)
        return self._sheet(key, tables[key], mine=False)

    def table(self, key: str) -> Sheet:
        """Save the table with all three kinds of number, and show yours."""
        whole = self._sheet(key, self.spec(key), mine=True).save(self.out / key)
        notes = tuple(note for note in whole.notes if note.startswith((self.mine, "Needs")))
        cells = whole.cells.loc[[self.mine]]
        return Sheet(whole.title, cells.loc[:, (cells != "").any()], notes)

    def save(self, figure: "Figure", key: str) -> None:
        from freqdg_core.report.figures import save

        save(figure, self.out / key)

    def _published(self, table: Table) -> dict[str, Evidence]:
        return {
            published_origin(budget): evidence
            for budget, evidence in self.reference_evidence.items()
            if any(evidence.records(measure) for measure in table.measures)
        }

    def _sheet(self, key: str, table: Table, mine: bool) -> Sheet:
        blocks = {QUOTED: self.quoted(key)} if table.quotable else {}
        if key in ("dff-t7", "dff-t13"):
            from freqdg_core.report.counts import sizes

            blocks["Ours, counted"] = sizes().map("{:.2f}".format)
        sources = self._published(table)
        notes = [] if sources else ["Published: we have not trained these runs on real data."]
        for origin, evidence in sources.items():
            blocks[origin] = block(table, evidence)
            notes.append(f"{origin}: {evidence.conditions(table.measures)}.")
        if mine:
            evidence = self.evidence(table.measures)
            blocks[self.mine] = block(table, evidence, self._excuse)
            if evidence.by_configuration:
                notes.append(f"{self.mine}: {evidence.conditions(table.measures)}.")
            notes += [f"Needs {how_to_get(name)}." for name in self.lacking(table.measures)]
        return stack(table.title, blocks, notes)

    def _excuse(self, cell: Cell) -> str:
        names = [CATALOGUE[name].title for name in self.lacking(cell)]
        return f"needs {', '.join(names)}" if names else "not run"
