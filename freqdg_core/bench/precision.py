"""Does bfloat16 change the answer? The same short DFF runs on the real PACS, in both precisions."""

from freqdg_core.report.study import Study
from freqdg_core.training.launch import train
from freqdg_core.training.record import Record, chosen_scores
from freqdg_core.training.settings import VALIDATION, Task


def compare() -> list[Record]:
    study = Study(profile="quick")
    study.download()
    task = Task(dataset="pacs", protocol="precision", sources=("photo", "art_painting", "cartoon"))
    short = {"steps": 100, "evaluations": 1}
    runs = [
        study.params.run("dff", task, method, 0, precision=precision, **short)
        for method in ("dff-graft", "dff")
        for precision in ("auto", "float32")
    ]
    train(study.store, runs, study.params.compute)
    records = [record for record in map(study.store.record, runs) if record]
    for record in records:
        accuracy = chosen_scores(record)[VALIDATION]["accuracy"]
        loss = record["curve"][-1]["loss"]
        name = f"{record['run']['method']} in {record['precision']}"
        print(f"{name}: {accuracy:.1f}% on validation, training loss {loss:.3f}")
    return records
