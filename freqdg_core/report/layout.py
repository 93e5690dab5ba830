"""A table's numbers as text, in one block for each origin, so that origins never mix."""

import re
from collections.abc import Callable

import pandas as pd

from freqdg_core.report.evidence import Evidence
from freqdg_core.report.measures import Cell, Table
from freqdg_core.report.sheet import Sheet

QUOTED = "Paper, quoted"
SPREAD = (
    "Mean ± standard deviation (number of seeds). "
    "A bare number is one seed, or a mean of cells whose seeds differ."
)


def budget_label(budget: str) -> str:
    # A bare "paper" would read as the paper's own numbers.
    return re.sub("^paper(?=,|$)", "paper budget", budget)


def published_origin(budget: str) -> str:
    return f"Published, {budget_label(budget)}"


def block(
    table: Table, evidence: Evidence, excuse: Callable[[Cell], str] = lambda cell: ""
) -> pd.DataFrame:
    """The rows that have a number, or an excuse for having none."""

    def text(cell: Cell) -> str:
        values = evidence.shown(cell)
        if values.empty:
            return excuse(cell)
        spread = f" ± {values.std():.1f} ({len(values)})" if len(values) > 1 else ""
        return f"{values.mean():.1f}{spread}"

    rows = [{name: text(cell) for name, cell in row.items()} for row in table.rows.values()]
    cells = pd.DataFrame(rows, index=list(table.rows)).fillna("")
    cells = cells[(cells != "").any(axis=1)]
    return cells.assign(Settings=cells.index.map(table.remarks)) if table.remarks else cells


def stack(title: str, blocks: dict[str, pd.DataFrame], notes: list[str]) -> Sheet:
    blocks = {origin: cells for origin, cells in blocks.items() if not cells.empty}
    cells = pd.concat(blocks or {QUOTED: pd.DataFrame()}, names=["Origin", "Row"]).fillna("")
    if cells.map(lambda text: "±" in text).any(axis=None):
        notes = [*notes, SPREAD]
    return Sheet(title, cells, tuple(notes))
