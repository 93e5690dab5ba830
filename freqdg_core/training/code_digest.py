"""A digest of the code that decides results, blind to comments, docstrings and blank lines."""

import ast
import io
import tokenize
from functools import cache

from freqdg_core.files import digest
from freqdg_core.training.record import PACKAGE

# All other files of the package's top level, data/ and training/ count, new ones included.
PLUMBING = {"__init__", "__main__", "cli", "errors", "files", "project", "inference"}
PLUMBING |= {"catalogue", "download", "demo", "drawing"}  # the data's own digest covers these
PLUMBING |= {"params", "record", "code_digest", "store", "launch", "worker", "cost", "slurm"}


def essence(source: str) -> list[str]:
    """Lines of text, not tokens or trees, which differ between Python versions."""
    lines = source.split("\n")
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.COMMENT:
            row, column = token.start
            lines[row - 1] = lines[row - 1][:column]
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            for row in range(node.lineno, (node.end_lineno or 0) + 1):
                lines[row - 1] = ""
    return [line.rstrip() for line in lines if line.strip()]


@cache
def code_digest(objective: str) -> str:
    """A method in contrib/ counts only for its own runs, so adding one retrains nothing."""
    patterns = ("*.py", "data/*.py", "training/*.py", f"contrib/{objective}.py")
    return digest(
        {
            path.relative_to(PACKAGE).as_posix(): essence(path.read_text(encoding="utf-8"))
            for pattern in patterns
            for path in PACKAGE.glob(pattern)
            if path.stem not in PLUMBING or path.parent.name == "contrib"
        }
    )
