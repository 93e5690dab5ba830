"""The record of a finished run: plain JSON, described in docs/records.md."""

import json
import platform
import subprocess
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import Any

from freqdg_core.errors import FreqdgError
from freqdg_core.files import write_json
from freqdg_core.training.params import parse
from freqdg_core.training.settings import Run

FORMAT = 1
Record = dict[str, Any]
PACKAGE = Path(__file__).parent.parent


def read_record(path: Path) -> Record:
    try:
        record = json.loads(path.read_bytes())
        found = record["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise FreqdgError(f"{path} is damaged. Copy it again, or delete it to retrain.") from error
    if found != FORMAT:
        raise FreqdgError(f"{path} has format {found}, and this release reads {FORMAT}. Upgrade.")
    return record


def run_of(record: Record) -> Run:
    """A setting newer than the record takes its default, which is how the record was trained."""
    return parse(Run, record["run"], f"The record {record['name']}")


def chosen_scores(record: Record) -> dict[str, dict[str, float]]:
    """Those of the checkpoint that the run's settings name: never one picked on a target."""
    return record["results"][record["run"]["settings"]["checkpoint"]]["scores"]


def provenance() -> dict[str, Any]:
    versions = {name: version(name) for name in ("torch", "torchvision", "numpy", "pillow")}
    return {"commit": _commit(), "versions": {"python": platform.python_version(), **versions}}


def note_machine(log: Path, step: int, machine: dict[str, str]) -> dict[str, str]:
    """Log that `machine` goes on from `step`. Returns each of its fields for the whole run."""
    earlier = json.loads(log.read_bytes()) if log.exists() else []
    # One that was stopped before its first checkpoint has left no step in the run.
    kept = [each for each in earlier if each["step"] < step] + [{"step": step, **machine}]
    write_json(log, kept)
    return {
        field: " then ".join(value for value, _ in groupby(each[field] for each in kept))
        for field in machine
    }


def _commit() -> str | None:
    def git(*words: str) -> str:
        return subprocess.run(["git", *words], cwd=PACKAGE, capture_output=True, text=True).stdout

    if not (PACKAGE.parent / ".git").exists():  # installed from a wheel or a zip
        return None
    edited = git("status", "--porcelain", ".")
    return git("rev-parse", "HEAD").strip() + ("+edited" if edited else "") or None
