"""The `freqdg` command. Each subcommand imports what it needs, so that --help is instant."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from freqdg_core.errors import FreqdgError

app = typer.Typer(
    help="Deep Frequency Filtering and Frequency Decomposition for domain generalization.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
Tables = Annotated[list[str] | None, Argument(help="Such as dff-t9. Default: all but trials.")]
Profile = Annotated[str | None, Option(help="Default: the one in params.yaml.")]
Folder = Annotated[Path, Argument(help="<domain>/<class>/<picture>, or <class>/<picture>.")]


@app.command()
def inspect(folder: Folder, as_json: Annotated[bool, Option("--json")] = False) -> None:
    """Show how a folder of pictures is read, and check that every picture opens."""
    from freqdg_core.data import classification, pictures

    samples = classification.own(folder)
    pictures.check(samples["path"].tolist())
    if as_json:
        domains, classes = samples.groupby("domain").size().to_dict(), sorted(set(samples["label"]))
        print(json.dumps({"images": len(samples), "domains": domains, "classes": classes}))
        return
    counts = samples.groupby(["label", "domain"]).size().unstack(fill_value=0)
    print(counts.rename_axis(index=None, columns=None).to_string())
    print(f"Pictures: {len(samples):,}. Domains: {counts.shape[1]}. Classes: {len(counts)}.")


@app.command()
def fit(
    folder: Folder,
    out: Annotated[Path, Option(help="A new folder for the model and its scores.")],
    method: Annotated[
        str, Option(help="plus, erm, fd, dff, dff-graft, ffc, mixstyle or efdmix.")
    ] = "plus",
    test_domain: Annotated[str | None, Option(help="A domain to hold out and score.")] = None,
    steps: Annotated[int | None, Option(help="Default: 330 for fd, otherwise 600.")] = None,
    seed: int = 0,
) -> None:
    """Train a classifier on your own pictures. The same command resumes a stopped one."""
    import pandas as pd

    from freqdg_core.own import fitting
    from freqdg_core.training.hardware import tune_process

    tune_process()
    fitting.fit(folder, out, method, test_domain, steps, seed)
    if (out / "scores.csv").exists():
        scores = pd.read_csv(out / "scores.csv", dtype=str, keep_default_na=False)
        print(scores[scores["class"] == "(all)"].drop(columns="class").to_string(index=False))
    print(f"The model, its scores and its confusion plot are in {out}.")


@app.command()
def predict(
    model: Annotated[Path, Argument(help="The folder that fit wrote.")],
    pictures: Annotated[list[Path], Argument(help="Pictures, or folders of them.")],
) -> None:
    """Write path,label,probability as CSV."""
    from freqdg_core.own.model import load
    from freqdg_core.report.text import for_spreadsheet, to_csv
    from freqdg_core.training.hardware import tune_process

    tune_process()
    rows = load(model).predict(pictures).round(4)
    rows["path"] = [path if for_spreadsheet(path) == path else f"./{path}" for path in rows["path"]]
    sys.stdout.buffer.write(to_csv(rows).encode(errors="surrogateescape"))


@app.command()
def train(
    tables: Tables = None,
    profile: Profile = None,
    only: Annotated[list[str] | None, Option(help="A pattern of run names. Repeatable.")] = None,
    minutes: Annotated[float | None, Option(min=0, help="Stop after this long.")] = None,
) -> None:
    """Train the missing runs of some tables, the most valuable first, and print those tables."""
    import os

    from freqdg_core.report.study import Study

    study = Study(profile=profile)
    if only:
        study.params = study.params.model_copy(update={"only": only})
    study.train(*tables or [], minutes=minutes)
    if os.environ.get("RANK", "0") == "0":
        for key in tables or study.usual:
            sheet = study.table(key)
            if tables:
                print(f"\n{sheet}")
        print(f"The tables are saved in {os.path.relpath(study.out)}.")


@app.command()
def runs(tables: Tables = None, profile: Profile = None) -> None:
    """List the runs whose data is here, and whether each is cached."""
    from freqdg_core.report.study import Study

    study = Study(profile=profile)
    study.params = study.params.model_copy(update={"only": []})
    for run in study.wanted(*tables or []):
        print("cached " if study.store.record(run) else "missing", run.name)


@app.command()
def profile(name: Annotated[str, Argument(help="A profile in params.yaml, like quick.")]) -> None:
    """Switch the profile in params.yaml."""
    from freqdg_core.project import Project
    from freqdg_core.training.params import switch_profile

    switch_profile(Project(name).root / "params.yaml", name)


@app.command()
def download(name: Annotated[str, Argument(help="pacs or office-home.")]) -> None:
    """Download a data set into data/."""
    from freqdg_core.data import download as downloads
    from freqdg_core.project import Project

    downloads.download(name, Project().shelf.data)


@app.command()
def publish(profile: Profile = None) -> None:
    """Copy finished runs' records into reference/, and rebuild results.csv."""
    from freqdg_core.report import publish as publishing
    from freqdg_core.report.study import Study
    from freqdg_core.training.hardware import tune_process

    tune_process()
    names = publishing.publish(Study(profile=profile))
    print("\n".join([*names, f"New records published: {len(names)}."]))


@app.command()
def bench(
    cases: Annotated[list[str] | None, Argument(help="Default: all but precision.")] = None,
    rounds: Annotated[int, Option(min=1)] = 5,
    record: Annotated[Path | None, Option(help="A JSON file to keep the results in.")] = None,
) -> None:
    """Time training, inference and ranking beside plain PyTorch."""
    from freqdg_core.bench.race import benchmark

    benchmark(cases, rounds, record)


@app.command(hidden=True)
def inventory() -> None:
    """DVC's first stage: download, then note which data sets are here."""
    from freqdg_core.project import Project

    project = Project()
    project.download()
    project.take_inventory()


@app.command(hidden=True)
def notebook(name: str, profile: Profile = None) -> None:
    """DVC's other stages: run one notebook."""
    from freqdg_core.project import Project
    from freqdg_core.report.stage import run_notebook

    run_notebook(Project(profile), name)


def main() -> None:
    try:
        app(prog_name="freqdg")
    except ModuleNotFoundError as error:
        sys.exit(f"Error: this needs {error.name}. In the clone, run: pip install '.[pipeline]'")
    except (FreqdgError, OSError) as error:
        sys.exit(f"Error: {error}")
