"""Users' names, kept as text in each format."""

import re

import pandas as pd

LATEX = {c: "\\" + c for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after \\ or a rule, these two would be read as its options
    "*": "{*}",
    "\n": " ",
    "±": r"$\pm$",
    "→": r"$\rightarrow$",
}


def for_spreadsheet(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    risky = isinstance(value, str) and re.match(r"\s*[=+@-]", value)
    return f"'{value}" if risky and not re.fullmatch(r"[+-][\d.]*", str(value)) else value


def for_latex(text: str) -> str:
    return text.translate(str.maketrans(LATEX))


def for_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", text).replace("\n", " ")


def to_csv(frame: pd.DataFrame) -> str:
    safe = frame.map(for_spreadsheet).rename(columns=for_spreadsheet)
    return safe.to_csv(index=False, lineterminator="\n")
