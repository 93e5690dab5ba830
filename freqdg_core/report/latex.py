"""A table as LaTeX that fits the page. It needs `booktabs` and `graphicx`."""

import math
import textwrap
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from freqdg_core.report.text import for_latex

MOST_COLUMNS = 8  # more go on below, so that the type stays large enough to read


def to_latex(title: str, cells: pd.DataFrame, notes: Iterable[str]) -> str:
    count = cells.shape[1]
    lines = [r"\begin{table}", rf"\caption{{{for_latex(title)}}}"]
    for columns in np.array_split(range(count), math.ceil(count / MOST_COLUMNS) or 1):
        lines.append(r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%")
        lines += [*_tabular(cells.iloc[:, columns]), r"}\par\smallskip"]
    lines += [rf"{{\footnotesize {for_latex(note)}\par}}" for note in notes]
    return "\n".join([*lines, r"\end{table}", ""])


def _tabular(cells: pd.DataFrame) -> Iterator[str]:
    def row(parts: Iterable[str]) -> str:
        return " & ".join(parts) + r" \\"

    def heading(name: object) -> str:
        lines = textwrap.wrap(str(name), 9, break_long_words=False, break_on_hyphens=False)
        return r"\shortstack[r]{" + r"\\".join(map(for_latex, lines)) + "}"

    yield rf"\begin{{tabular}}{{l{'r' * cells.shape[1]}}}"
    yield r"\toprule"
    yield row(["", *map(heading, cells.columns)])
    grouped = cells.index.nlevels > 1
    for origin, rows in cells.groupby(level=0, sort=False) if grouped else [("", cells)]:
        yield r"\midrule"
        if grouped:
            yield row([rf"\emph{{{for_latex(str(origin))}}}"])
        for name, values in zip(rows.index.get_level_values(-1), rows.values, strict=True):
            yield row(for_latex(str(text)) for text in [name, *values])
    yield r"\bottomrule"
    yield r"\end{tabular}%"
