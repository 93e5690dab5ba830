"""Copy finished runs' records into reference/, and derive results.csv from them."""

import io
from pathlib import Path

import numpy as np
import pandas as pd

from freqdg_core.data.catalogue import OWN
from freqdg_core.errors import FreqdgError
from freqdg_core.files import write_bytes, write_json
from freqdg_core.report.adaptation import adapted_scores, diagnosed
from freqdg_core.report.evidence import Evidence, published_records
from freqdg_core.report.portrait import pair, portray
from freqdg_core.report.study import Study
from freqdg_core.report.tables import all_tables
from freqdg_core.training.record import chosen_scores, read_record, run_of
from freqdg_core.training.store import RECORD, WEIGHTS_FILE

KEY = ["dataset", "protocol", "method", "source", "target", "metric", "budget"]
COLUMNS = [*KEY[:-1], "mean", "std", "seeds", "budget", "hardware"]


def publish(study: Study) -> list[str]:
    """Each run's newest record with today's settings, whichever commit or machine trained it."""
    if study.demo or study.dataset == OWN:
        raise FreqdgError("Only runs on the papers' real data are published. Switch profile.")
    params, folder = study.params, study.reference / "records" / study.params.profile
    tables = [t for on in ("reid", "pacs") for t in all_tables(params, ablate_on=on).values()]
    measures = [measure for table in tables for measure in table.measures]
    runs = {run.name: run for run in study.runs_of(measures)}
    found = [(path, read_record(path)) for path in study.runs.glob(f"*/{RECORD}")]
    newest = {
        record["name"]: (path, record)
        for path, record in sorted(found, key=lambda item: item[1]["finished"])
        if record["name"] in runs and run_of(record) == runs[record["name"]]
    }
    earlier = {r["name"]: r for r in published_records(study.reference).get(params.profile, [])}
    fresh = {name: item for name, item in newest.items() if item[1] != earlier.get(name)}
    Evidence((earlier | {name: record for name, (_, record) in fresh.items()}).values())  # checks
    held_out = study.spec("dff-t9")
    trials = study.tables["dff-trials"].measures if "dff-trials" in study.tables else []
    masked = [measure for measure in (*held_out.measures, *trials) if measure.method == "dff"]
    makers = {run.name: portray for run in study.possible([*masked, *pair(held_out).values()])}
    makers |= {run.name: adapted_scores for run in study.possible(diagnosed(study.tables))}
    for name, (path, record) in fresh.items():
        arrays = folder / f"{name}.npz"
        arrays.unlink(missing_ok=True)
        if name in makers and (weights := path.with_name(WEIGHTS_FILE)).exists():
            buffer = io.BytesIO()
            made = makers[name](study.store, runs[name], weights)
            np.savez_compressed(buffer, allow_pickle=False, **made)
            write_bytes(arrays, buffer.getvalue())
        write_json(folder / f"{name}.json", record)
    write_bytes(study.reference / "results.csv", results_csv(study.reference).encode())
    return list(fresh)


def results_csv(reference: Path) -> str:
    rows = []
    for budget, records in published_records(reference).items():
        for record in records:
            run, task = record["run"], record["run"]["task"]
            source = "+".join(task["sources"])
            dataset = source if task["dataset"] == "reid" else task["dataset"]
            for target, scores in chosen_scores(record).items():
                for metric, value in scores.items():
                    key = (dataset, task["protocol"], run["method"], source, target, metric, budget)
                    rows.append((*key, value, record["hardware"]))
    groups = pd.DataFrame(rows, columns=[*KEY, "value", "hardware"]).groupby(KEY)
    summary = groups["value"].agg(mean="mean", std="std", seeds="size")
    summary["hardware"] = groups["hardware"].agg(lambda names: "; ".join(sorted(set(names))))
    return summary.reset_index()[COLUMNS].to_csv(
        index=False, float_format="%.2f", lineterminator="\n"
    )
