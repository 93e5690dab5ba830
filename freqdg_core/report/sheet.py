"""A finished table: shown in a notebook, and saved as CSV, Markdown and LaTeX."""

from dataclasses import dataclass
from html import escape
from pathlib import Path

import pandas as pd

from freqdg_core.files import write_bytes
from freqdg_core.report.latex import to_latex
from freqdg_core.report.text import for_markdown, to_csv


@dataclass(frozen=True, repr=False)
class Sheet:
    title: str
    cells: pd.DataFrame  # text, with named index levels
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return "\n".join([self.title, self.cells.to_string(), *self.notes])

    def _repr_html_(self) -> str:
        table = self.cells.to_html(index_names=False, border=0)
        table = table.replace('valign="top"', 'style="vertical-align: top"')  # where a group starts
        notes = "<br>".join(map(escape, self.notes))
        page = f"<p><b>{escape(self.title)}</b></p>{table}<p><small>{notes}</small></p>"
        # Jupyter would typeset anything between two dollar signs, but not across two elements.
        return page.replace("$", "<span>$</span>")

    def save(self, stem: Path) -> "Sheet":
        flat = self.cells.reset_index(allow_duplicates=True).astype(str)
        markdown = flat.map(for_markdown).rename(columns=for_markdown)
        blocks = [
            f"**{for_markdown(self.title)}**",
            markdown.to_markdown(index=False, disable_numparse=True),
            *map(for_markdown, self.notes),
        ]
        write_bytes(stem.with_suffix(".csv"), to_csv(flat).encode("utf-8-sig"))
        write_bytes(stem.with_suffix(".md"), ("\n\n".join(blocks) + "\n").encode())
        write_bytes(stem.with_suffix(".tex"), to_latex(self.title, self.cells, self.notes).encode())
        return self
