"""Scores, as percentages."""

from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.optim.swa_utils import update_bn

from freqdg_core.bands import BANDS
from freqdg_core.data.augment import as_input
from freqdg_core.data.reid import trials
from freqdg_core.data.shifts import SHIFTS, shifted
from freqdg_core.errors import FreqdgError
from freqdg_core.retrieval import retrieval_metrics
from freqdg_core.training import hardware
from freqdg_core.training.objectives import Objective
from freqdg_core.training.settings import HELD_OUT, VALIDATION
from freqdg_core.training.slices import one_band
from freqdg_core.training.task import TaskData

Scores = dict[str, dict[str, float]]  # target -> metric -> percentage


def inputs(
    data: TaskData, rows: pd.DataFrame, device: torch.device, shift: str | None = None
) -> Iterator[Tensor]:
    size = 256 if device.type == "cuda" else 32
    for start in range(0, len(rows), size):
        pictures = data.pictures(rows.iloc[start : start + size])
        yield as_input((shifted(pictures, shift) if shift else pictures).to(device))


def outputs(
    model: Objective,
    data: TaskData,
    rows: pd.DataFrame,
    before: Callable[[Tensor], Tensor] = lambda x: x,
    shift: str | None = None,
) -> Tensor:
    """Logits or, for ReID, features: (N, D) on the CPU."""
    device = next(model.parameters()).device
    model.eval()
    # Compiling again for each size of batch would cost more than it saves.
    eager = torch.compiler.set_stance("force_eager")
    with torch.no_grad(), eager, hardware.autocast(data.settings, device):
        batches = inputs(data, rows, device, shift)
        result = torch.cat([model(before(x)).float().cpu() for x in batches])
    model.train()
    if not result.isfinite().all():
        raise FreqdgError("The model's outputs are not finite. Lower `lr`, then run again.")
    return result


def refresh_statistics(model: Objective, data: TaskData, rows: pd.DataFrame, count: int) -> None:
    """Replace BN's running statistics with those of `count` whole pictures, drawn from `rows`."""
    rows = rows.sample(count, replace=True, random_state=0)
    device = next(model.parameters()).device
    with torch.compiler.set_stance("force_eager"), hardware.autocast(data.settings, device):
        update_bn(inputs(data, rows, device), model)


def accuracy(logits: Tensor, rows: pd.DataFrame) -> float:
    return 100 * float(np.mean(logits.argmax(1).numpy() == rows["y"].to_numpy()))


def retrieval(model: Objective, data: TaskData, name: str) -> dict[str, float]:
    rows = data.targets[name]
    rows = rows[rows["split"] != "train"].set_index("row", drop=False)
    features, ids = outputs(model, data, rows), pd.factorize(rows["label"])[0]
    results = []
    for query, gallery in trials(name, data.datasets[name].root, rows):
        sides = [rows.index.get_indexer(side) for side in (query, gallery)]
        q, g = ((features[i], ids[i], rows["camera"].to_numpy()[i]) for i in sides)
        result = retrieval_metrics(*q, *g)
        results.append((result.mean_ap, result.cmc[0], len(result.unmatched) / len(query)))
    means = 100 * np.mean(results, 0)
    return dict(zip(("mAP", "R1", "unmatched"), means.tolist(), strict=True))


def score(model: Objective, data: TaskData) -> Scores:
    s = data.settings
    if s.objective == "reid":
        return {name: retrieval(model, data, name) for name in data.targets}
    parts = {VALIDATION: data.validation, HELD_OUT: data.held_out, **data.targets}
    scores = {
        name: {"accuracy": accuracy(outputs(model, data, rows), rows)}
        for name, rows in parts.items()
        if len(rows)
    }
    if s.score_bands and s.band is None:
        for band in range(1, len(BANDS) + 1):
            logits = outputs(model, data, data.validation, partial(one_band, band=band, s=s))
            scores[VALIDATION][f"band{band}"] = accuracy(logits, data.validation)
    if s.score_shifts:
        each = [outputs(model, data, data.validation, shift=name) for name in SHIFTS]
        scores[VALIDATION]["shifted"] = fmean(accuracy(z, data.validation) for z in each)
    return scores
