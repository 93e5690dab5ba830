"""The small arrays behind DFF's Figures 2 to 4, taken from a trained network."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file
from torch import Tensor

from freqdg_core.dff import DFF
from freqdg_core.report.evidence import published_arrays
from freqdg_core.report.layout import published_origin
from freqdg_core.report.measures import Measure, Table
from freqdg_core.report.sheet import Sheet
from freqdg_core.report.study import Study
from freqdg_core.training.evaluation import outputs
from freqdg_core.training.objectives import build
from freqdg_core.training.record import run_of
from freqdg_core.training.settings import Run
from freqdg_core.training.store import Store
from freqdg_core.training.task import TaskData

Portrait = dict[str, np.ndarray]
PER_DOMAIN, SHOWN = 120, 6


def pair(table: Table) -> dict[str, Measure]:
    """ERM and DFF towards the last domain of the leave-one-out table, which is PACS's Sketch."""
    last = [m for m in table.measures if m.target == table.measures[-1].target]
    return {m.method.upper(): m for m in last if m.method in ("erm", "dff")}


def portray(store: Store, run: Run, weights: Path) -> Portrait:
    from sklearn.manifold import TSNE

    data = TaskData(run, store.datasets(run))
    with torch.random.fork_rng([]):
        torch.manual_seed(run.seed)  # as training does, so that the masks start as they did
        model = build(run.settings, len(data.classes), len(run.task.sources))
    masks = [m.mask for m in model.modules() if isinstance(m, DFF) and m.mask is not None]
    starts = [_weights(mask) for mask in masks]
    model.load_state_dict(load_file(weights))
    model.classifier = torch.nn.Identity()  # so that its outputs are features
    target = data.targets[run.task.targets[0]].sample(frac=1, random_state=0)
    unseen = pd.concat([data.validation.sample(frac=1, random_state=0), target])
    unseen = unseen.groupby("domain").head(PER_DOMAIN)
    features = outputs(model, data, unseen).numpy()
    points = TSNE(perplexity=min(30, len(unseen) - 1), random_state=0).fit_transform(features)

    seen: dict[str, list[Tensor]] = {}

    def watch(name: str, module: torch.nn.Module) -> None:
        kept = seen.setdefault(name, [])
        module.register_forward_hook(lambda _, inputs, out: kept.append(out.float().mean(1)))

    for i, mask in enumerate(masks):
        watch(f"mask{i}", mask)
    watch("maps", model.get_submodule("backbone.layer3"))
    shown = target.groupby("label").head(1).head(SHOWN)
    outputs(model, data, pd.concat([shown, target.head(64)]))
    arrays = {name: torch.cat(parts).numpy() for name, parts in seen.items()}
    portrait = {name: array[: len(shown)] for name, array in arrays.items()}
    if masks:
        layers = [arrays[f"mask{i}"][len(shown) :] for i in range(len(masks))]
        portrait["low_minus_high"] = np.array([low_minus_high(layer) for layer in layers])
        portrait["between_pictures"] = np.array([layer.std(0).mean() for layer in layers])
        moves = [(_weights(m) - w).norm() / w.norm() for m, w in zip(masks, starts, strict=True)]
        portrait["moved"] = torch.stack(moves).numpy()
    names = {"domains": unseen["domain"], "labels": shown["label"]}
    return portrait | {"points": points} | {k: np.array(v.tolist()) for k, v in names.items()}


def _weights(module: torch.nn.Module) -> Tensor:
    return torch.cat([weight.detach().flatten() for weight in module.parameters()])


def low_minus_high(masks: np.ndarray) -> float:
    """Mean mask value up to a quarter of a cycle per cell, minus the mean beyond it."""
    h, half = masks.shape[-2:]
    low = np.hypot(np.fft.fftfreq(h)[:, None], np.linspace(0, 0.5, half)) <= 0.25
    return float(masks[:, low].mean() - masks[:, ~low].mean())


def my_portraits(study: Study) -> dict[str, Portrait]:
    """Of the reader's own pair at the first seed, or none if either is not trained."""
    runs = {name: study.possible([m])[:1] for name, m in pair(study.spec("dff-t9")).items()}
    if len(runs) < 2 or not all(found and study.store.record(found[0]) for found in runs.values()):
        return {}
    store = study.store
    return {name: portray(store, run, store.weights(run)) for name, (run,) in runs.items()}


def mask_summary(study: Study, budget: str, pattern: str) -> Sheet:
    """Means over the masks of each published DFF network whose name matches."""
    columns = {
        "moved": "Weights moved, of their first size",
        "between_pictures": "Spread between pictures",
        "low_minus_high": "Low minus high frequencies",
    }
    rows = {}
    for record, arrays in published_arrays(study.reference, budget, f"{pattern}_dff_seed*"):
        run = run_of(record)
        name = f"{run.task.protocol} → {run.task.targets[0]}, seed {run.seed}"
        rows[name] = {
            title: f"{arrays[key].mean():.2f}" if key in arrays else "not measured"
            for key, title in columns.items()
        }
    title = f"{published_origin(budget)}: the mean mask of each network"
    return Sheet(title, pd.DataFrame(rows).T)


def published_portraits(study: Study, budget: str) -> dict[str, Portrait]:
    found = published_arrays(study.reference, budget, "pacs_to-sketch_*_seed0")
    by_method = {record["run"]["method"].upper(): arrays for record, arrays in found}
    return {name: by_method[name] for name in ("ERM", "DFF")}
