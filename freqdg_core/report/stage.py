"""One DVC stage: a notebook run by papermill, with its progress in the terminal."""

import logging
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import papermill
import psutil

from freqdg_core.errors import FreqdgError
from freqdg_core.project import Project


def run_notebook(project: Project, name: str) -> None:
    source = project.root / "notebooks" / f"{Path(name).stem}.ipynb"
    if not source.exists():
        raise FreqdgError(f"There is no notebook {source}.")
    out = project.results / source.stem / source.name
    out.parent.mkdir(parents=True, exist_ok=True)
    logging.getLogger("papermill").setLevel(logging.ERROR)
    _end_with_dvc()
    try:
        papermill.execute_notebook(
            source,
            out,
            {"profile": project.params.profile},
            kernel_name="python3",
            cwd=source.parent,
            progress_bar=False,
            coalesce_streams=True,
            stdout_file=sys.stdout,
            stderr_file=sys.stderr,
            extra_arguments=["--log-level=CRITICAL"],
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == FreqdgError.__name__:
            raise FreqdgError(error.evalue) from None
        raise FreqdgError(f"{error.ename}: {error.evalue}\nThe traceback is in {out}.") from None


def _end_with_dvc() -> None:
    """Killing DVC does not kill its stage. The kernel watches us, and the workers watch it."""

    def watch(ancestors: list[psutil.Process]) -> None:
        with suppress(psutil.NoSuchProcess):
            while all(process.status() != psutil.STATUS_ZOMBIE for process in ancestors):
                time.sleep(0.5)
        os._exit(1)

    if "DVC_STAGE" in os.environ:
        line = psutil.Process().parents()
        shells = line[0].cmdline()[-2:-1] == ["-c"]  # unless the shell replaced itself with us
        threading.Thread(target=watch, args=(line[: 1 + shells],), daemon=True).start()
