"""The papers' claims, each with a verdict computed from the published records."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import pandas as pd
from scipy import stats

from freqdg_core.data.catalogue import PACS
from freqdg_core.report.evidence import Evidence, published_arrays
from freqdg_core.report.measures import Cell, Table
from freqdg_core.report.sheet import Sheet
from freqdg_core.report.study import Study
from freqdg_core.report.tables import all_tables
from freqdg_core.training.record import Record

CHANCE = 100 / 7  # PACS has seven classes
Row = dict[str, float | str]


@dataclass(frozen=True)
class Claim:
    """Row `better` of a table beats row `worse`, in the columns whose names match."""

    text: str
    table: str
    better: str
    worse: str
    columns: str = "→"
    pooled: bool = False  # the columns score the same networks, so a seed gives only one pair
    printed_as: str | None = None  # the paper's name for `better`, if it is another
    ablate_on: str = "reid"


@dataclass(frozen=True)
class Pair:
    better: Cell
    worse: Cell | None  # None is chance
    printed: float  # the paper's difference

    def differences(self, evidence: Evidence) -> list[float]:
        """One for each seed that both sides have."""
        worse = evidence.values(self.worse) if self.worse else CHANCE
        return (evidence.values(self.better) - worse).dropna().tolist()


MASK_ROWS = ("dff-t2", "Instance, frequencies", "Task, frequencies")
CLAIMS = (
    Claim("DFF beats ResNet on PACS", "dff-t9", "DFF", "ERM"),
    Claim("DFF beats ResNet on PACS", "dff-t9", "DFF, grafted", "ERM", printed_as="DFF"),
    Claim("DFF beats FFC on PACS", "dff-t9", "DFF", "FFC"),
    Claim("DFF beats ResNet on Office-Home", "dff-t4", "DFF", "ERM"),
    Claim("DFF beats ResNet on unseen ReID sets", "dff-t1", "DFF", "Base", "mAP"),
    Claim("DFF beats FFC on unseen ReID sets", "dff-t1", "DFF", "FFC", "mAP"),
    Claim("DFF beats ResNet in supervised ReID", "dff-t14", "DFF", "Base", "M[AS] mAP"),
    Claim("Instance masks beat task masks in ReID", *MASK_ROWS, "mAP"),
    Claim("Instance masks beat task masks on PACS", *MASK_ROWS, ablate_on="pacs"),
    Claim(
        "ERM misses what single bands carry", "fd-f3", "Trained on the band", "ERM", r"F\d", True
    ),
    Claim("FD learns single bands better than ERM", "fd-f3", "FD", "ERM", r"F\d", True),
    Claim("FD beats ERM", "fd-t2", "FD", "ERM"),
    Claim("FD beats ERM from Photo", "fd-t2", "FD", "ERM", "photo"),
    Claim("FD beats ERM from the other three", "fd-t2", "FD", "ERM", "^(?!photo).* →"),
    Claim("FD beats MixStyle", "fd-t2", "FD", "MixStyle"),
    Claim("FD beats its control without filters", "fd-t2", "FD", "FD without filters"),
)


def judge(differences: list[float], paper: float) -> Row:
    """Every claim is that an effect is positive. `paper` is NaN where none is printed."""
    count, low, high = len(differences), np.nan, np.nan
    mean = float(np.mean(differences)) if count else np.nan
    if count > 1:
        half = stats.t.ppf(0.975, count - 1) * stats.sem(differences)
        low, high = mean - half, mean + half
    refuted = high < (0 if np.isnan(paper) else paper)
    verdict = "holds" if low > 0 else "not reproduced" if refuted else "inconclusive"
    numbers = {"paper": paper, "ours": mean, "low": low, "high": high, "pairs": count}
    return {**numbers, "verdict": verdict if count else "not measured"}


def effects(study: Study) -> pd.DataFrame:
    """A row for each claim, start and budget that has a pair, or else one that says so."""
    tables = {on: all_tables(study.params, ablate_on=on) for on in ("reid", "pacs")}
    readings: dict[str, list[list[Pair]]] = {}
    for claim in CLAIMS:
        table = tables[claim.ablate_on][claim.table]
        readings.setdefault(claim.text, []).append(_pairs(study, claim, table))

    # "Every band carries class information" stands or falls with the paper's weakest band.
    printed, bands = study.quoted("fd-t1").astype(float), tables["reid"]["fd-t1"].rows
    band = printed.mean().idxmin()
    pairs = [Pair(bands[domain][band], None, printed[band][domain] - CHANCE) for domain in PACS]
    readings["Even the weakest band beats chance"] = [pairs]

    found = {
        text: [row for pairs in each for row in _effects(study, pairs)]
        or [_row([], pd.Series([pair.printed for pair in each[0]]).mean())]
        for text, each in readings.items()
    }
    found["Masks favour low frequencies"] = [*_masks(study)] or [_row([], np.nan)]
    rows = [{"Claim": text, **row} for text, each in found.items() for row in each]
    return pd.DataFrame(rows).set_index("Claim")


def _pairs(study: Study, claim: Claim, table: Table) -> list[Pair]:
    better, worse = (table.rows.get(name, {}) for name in (claim.better, claim.worse))
    names = [name for name in better if name in worse and re.search(claim.columns, name)]
    rows = [claim.printed_as or claim.better, claim.worse]
    printed = study.quoted(claim.table).reindex(rows, columns=names)
    margins = -printed.replace("", np.nan).astype(float).diff().iloc[1]
    return [
        Pair(
            [measure for name in group for measure in better[name]],
            [measure for name in group for measure in worse[name]],
            margins[group].mean(),
        )
        for group in ([names] if claim.pooled and names else [[name] for name in names])
    ]


def _effects(study: Study, pairs: list[Pair]) -> Iterator[Row]:
    """The paper's effect is taken over the same tasks as ours."""
    for budget, evidence in study.reference_evidence.items():
        found = [(pair, values) for pair in pairs if (values := pair.differences(evidence))]
        if not found:
            continue
        if len({len(values) for _, values in found}) == 1:
            differences = [value for _, values in found for value in values]
        else:  # or else the tasks with more seeds would outvote the rest
            differences = [fmean(values) for _, values in found]
        records = [r for pair, _ in found for r in evidence.records(pair.better[0]).values()]
        yield _row(differences, fmean(pair.printed for pair, _ in found), budget, records)


def _masks(study: Study) -> Iterator[Row]:
    """One value per trained network: its layers are not independent trials."""
    for budget in study.reference_evidence:
        if found := published_arrays(study.reference, budget, "pacs_to-*_dff_seed*"):
            values = [100 * float(arrays["low_minus_high"].mean()) for _, arrays in found]
            yield _row(values, np.nan, budget, [record for record, _ in found])


def _row(
    differences: list[float], paper: float, budget: str = "", records: Iterable[Record] = ()
) -> Row:
    settings = [record["run"]["settings"] for record in records]
    starts = sorted({f"{s['start']} start" for s in settings if s["ratio"]})
    return {**judge(differences, paper), "budget": ", ".join([budget, *starts])}


def verdicts(rows: pd.DataFrame) -> Sheet:
    def signed(value: float) -> str:
        return "" if np.isnan(value) else f"{value:+.1f}"

    spans = [f"[{signed(r.low)}, {signed(r.high)}]" * (r.pairs > 1) for r in rows.itertuples()]
    columns = {"Paper, quoted": rows["paper"].map(signed), "Ours": rows["ours"].map(signed)}
    rest = {
        "Pairs": rows["pairs"].astype(str),
        "Budget": rows["budget"],
        "Verdict": rows["verdict"],
    }
    cells = pd.DataFrame({**columns, "95% interval": spans, **rest})
    return Sheet("Effects in percentage points, from the published records", cells)


def errata(study: Study) -> Sheet:
    """Printed numbers that disagree with other printed numbers."""
    t2, t3, t1, t9, t4 = (
        study.quoted(key).astype(float) for key in ("fd-t2", "fd-t3", "fd-t1", "dff-t9", "dff-t4")
    )
    mean = "Mean of all"
    margins = (t9.loc["DFF"] - t9.drop("DFF").max()).drop(mean)
    rows = {
        "FD Table 2: FD's mean": (t2.loc["FD", mean], f"{t2.loc['FD'].drop(mean).mean():.2f}"),
        "FD: ERM from Photo, Table 2 against 3": (t2.loc["ERM", "photo →"], t3.loc["ERM", mean]),
        "FD: L2D from Photo, Table 2 against 3": (t2.loc["L2D", "photo →"], t3.loc["L2D", mean]),
        "FD Figure 1's caption: Sketch's best band": ("F5", t1.loc["sketch"].idxmax()),
        "DFF Table 9: MLDG's mean": (
            t9.loc["MLDG", mean],
            f"{t9.loc['MLDG'].drop(mean).mean():.2f}",
        ),
        "DFF Table 9: targets where DFF is best": ("all 4", (margins > 0).sum()),
        "DFF Table 4: margin over MixStyle": (2.2, f"{t4[mean]['DFF'] - t4[mean]['MixStyle']:.1f}"),
    }
    cells = pd.DataFrame(rows, index=["Printed", "From the paper's own tables"], dtype=object).T
    return Sheet("Errata", cells.map(str).rename_axis("Where"))
