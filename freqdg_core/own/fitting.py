"""`fit`: from a folder of pictures to a model, its scores and its confusion plot."""

import shutil
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout
from safetensors.torch import load_file

from freqdg_core.data.catalogue import OWN, Shelf, is_clutter
from freqdg_core.errors import FreqdgError, unknown
from freqdg_core.files import write_bytes, write_json
from freqdg_core.own.model import MODEL_FILE, Model, load
from freqdg_core.report.text import to_csv
from freqdg_core.training.launch import Progress
from freqdg_core.training.params import parse
from freqdg_core.training.settings import Run, Settings, Task
from freqdg_core.training.store import Store
from freqdg_core.training.task import TaskData

# The quick profile's single-source recipe. An installed wheel has no params.yaml to read it from.
RECIPE = {"steps": 600, "crop": 0.8, "jitter": 0.4, "hue": 0.1, "greyscale": 0.1}
SLICES = {"filters": "textbook", "filter_input": "pixels", "slice_scaling": "magnitude-rescale"}
DFF = {"ratio": 0.5, "reversal": 0.1}
PLUS = {
    "objective": "plus",
    "trivial_augment": 1,
    "random_conv": 0.4,
    "edges": 0.25,
    "amplitude_mix": 0.4,
    "band_slice": 0.15,
    "frozen_bn": True,
    "new_lr_scale": 10,
    "warmup": 0.05,
    "checkpoint": "last",
    "evaluations": 1,
}
METHODS: dict[str, dict[str, Any]] = {
    "plus": PLUS,
    "erm": {},
    "fd": {"objective": "fd", "bands_per_step": "one", "steps": 330, **SLICES},
    "dff": DFF,
    "dff-graft": {**DFF, "start": "graft"},
    "ffc": {**DFF, "mask": "none"},
    "mixstyle": {"objective": "mixstyle"},
    "efdmix": {"objective": "efdmix"},
}
WORK = ".unfinished"


def fit(
    folder: str | Path,
    out: str | Path,
    method: str = "plus",
    test_domain: str | None = None,
    steps: int | None = None,
    seed: int = 0,
    **settings: Any,
) -> Model:
    """Train on every domain of `folder` but `test_domain`. The same call resumes a stopped one.

    `settings` are any of those in docs/settings.md.
    """
    folder, out = Path(folder), Path(out)
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    values = RECIPE | METHODS[method] | settings
    if steps is not None or "epochs" in settings:
        values["steps"] = steps
    resolved = parse(Settings, values, "fit")
    if resolved.start == "imagenet":
        raise FreqdgError("fit: the imagenet start needs the pipeline's store. Use fade or graft.")
    _check_destination(folder, out)
    store = Store(out / WORK, Shelf(folder, own=folder))
    domains = store.dataset(OWN).samples["domain"].unique().tolist()
    if test_domain is not None and test_domain not in domains:
        raise unknown("domain", test_domain, domains)
    if not (sources := tuple(domain for domain in domains if domain != test_domain)):
        raise FreqdgError(f"'{test_domain}' is the only domain, so nothing is left to train on.")
    task = Task(dataset=OWN, protocol="fit", sources=sources)
    identity = {"task": task, "method": method, "seed": seed, "budget": "fit"}
    run = parse(Run, {**identity, "settings": resolved}, "fit")
    try:
        with FileLock(out / ".lock", timeout=0):
            run_hash = store.hash(run)
            if not (out / MODEL_FILE).exists():
                _train(store, run, out)
            shutil.rmtree(store.root)
    except Timeout:
        raise FreqdgError(f"Another `fit` is writing to {out}. Choose another folder.") from None
    except OSError as error:
        raise FreqdgError(f"Could not write to {out}: {error.strerror or error}.") from error
    model = load(out)
    if model.run_hash != run_hash:
        raise FreqdgError(f"{out} holds another model, which is untouched. Choose another folder.")
    return model


def _check_destination(folder: Path, out: Path) -> None:
    if out.resolve().is_relative_to(folder.resolve()):
        raise FreqdgError(
            f"{out} is inside {folder}, where it would pass for a class. Move it out."
        )
    ours = (out / WORK).exists() or (out / MODEL_FILE).exists()
    if out.is_file() or not (ours or all(is_clutter(path.name) for path in out.glob("*"))):
        raise FreqdgError(f"{out} holds other files, which are untouched. Choose an empty folder.")


def _train(store: Store, run: Run, out: Path) -> None:
    data = TaskData(run, store.datasets(run))
    progress = Progress({run: data.steps})
    with progress.bar:
        store.complete(run, lambda step: progress.step(run, step))
        model = Model(run.settings, data.classes, len(run.task.sources), store.hash(run))
        model.network.load_state_dict(load_file(store.weights(run)))
        _report(model, store.dataset(OWN).samples, run, out)
    write_json(out / "record.json", store.record(run))
    model.save(out)  # last, because it marks the folder as finished


def _report(model: Model, samples: pd.DataFrame, run: Run, out: Path) -> None:
    import matplotlib.pyplot as plt

    from freqdg_core.report import figures

    roles = samples["split"].where(samples["domain"].isin(run.task.sources), "unseen domain")
    scored = samples.assign(role=roles)[roles != "train"]
    scored["predicted"] = model.predict(scored["path"])["label"].to_numpy()
    scored["right"] = 100.0 * (scored["predicted"] == scored["label"])
    both = pd.concat([scored.assign(label="(all)"), scored]).rename(columns={"label": "class"})
    scores = both.groupby(["role", "domain", "class"])["right"].agg(
        pictures="size", accuracy="mean"
    )
    write_bytes(out / "scores.csv", to_csv(scores.round(2).reset_index()).encode("utf-8-sig"))
    matrices = {
        str(role): pd.crosstab(rows["label"], rows["predicted"]).reindex(
            columns=sorted({*model.classes, *rows["label"]}), fill_value=0
        )
        for role, rows in scored.groupby("role")
    }
    with plt.rc_context():
        figure = figures.confusion(matrices)
        figures.save(figure, out / "confusion")
    plt.close(figure)
