"""What the benchmark times. Each function returns one unit of work, ready to be repeated."""

from collections.abc import Callable
from itertools import count
from pathlib import Path

import numpy as np
import torch

from freqdg_core.bench import baseline
from freqdg_core.data.catalogue import OWN, Shelf
from freqdg_core.inference import freeze
from freqdg_core.retrieval import retrieval_metrics
from freqdg_core.training import hardware
from freqdg_core.training.objectives import build
from freqdg_core.training.settings import Run, Settings, Task
from freqdg_core.training.store import Store
from freqdg_core.training.task import TaskData
from freqdg_core.training.trainer import Trainer

Work = Callable[[], object]
CLASSES = 7


def our_step(s: Settings, folder: Path) -> Work:
    hardware.tune_process()
    task = Task(dataset=OWN, protocol="bench", sources=("all",))
    run = Run(task=task, method="bench", seed=0, budget="bench", settings=s)
    data = TaskData(run, Store(folder.parent / "store", Shelf(folder, own=folder)).datasets(run))
    trainer, steps = Trainer(run, data, None, hardware.find_device()), count()
    return lambda: trainer.step(next(steps))


def ceiling_step(s: Settings, folder: Path) -> Work:
    """Our loop on a plain ResNet. For FD, two such steps on seven times the pictures."""
    plain = {"ratio": 0.0, "objective": "erm", "batch": s.batch * (7 if s.objective == "fd" else 1)}
    step = our_step(s.model_copy(update=plain), folder)
    return (lambda: (step(), step())) if s.objective == "fd" else step


def baseline_step(s: Settings, folder: Path) -> Work:
    device = hardware.find_device()
    torch.backends.cudnn.benchmark = True
    model = baseline.plain(build(s, CLASSES, 1)).to(device)
    batches = baseline.batches(folder, s, device)
    optimizer = (
        torch.optim.SGD(model.parameters(), s.lr, 0.9, weight_decay=s.weight_decay)
        if s.optimizer == "sgd"
        else torch.optim.Adam(model.parameters(), s.lr)
    )

    def step() -> torch.Tensor:
        x, labels = (tensor.to(device, non_blocking=True) for tensor in next(batches))
        optimizer.zero_grad()
        loss = baseline.loss(model, x, labels, s)
        loss.backward()
        optimizer.step()
        return loss

    return step


def our_inference(s: Settings, folder: Path) -> Work:
    hardware.tune_process()
    device = hardware.find_device()
    model = freeze(build(s, CLASSES, 1), device, hardware.uses_bf16(s, device))
    x = torch.randn(s.batch, 3, *s.size, device=device)
    return lambda: model(x)


def ceiling_inference(s: Settings, folder: Path) -> Work:
    return our_inference(s.model_copy(update={"ratio": 0.0}), folder)


def baseline_inference(s: Settings, folder: Path) -> Work:
    device = hardware.find_device()
    model = baseline.plain(build(s, CLASSES, 1)).to(device).eval()
    x = torch.randn(s.batch, 3, *s.size, device=device)
    return torch.no_grad()(lambda: model(x))


def _msmt_sized(features: int) -> list[np.ndarray]:
    """Query then gallery features, ids and cameras, noisy enough to score about as models do."""
    random, sides = np.random.default_rng(0), list[np.ndarray]()
    people = random.standard_normal((3060, features), np.float32) / (0.54 * features**0.25)
    for size in (11_659, 82_161):
        ids, x = (
            random.integers(3060, size=size),
            random.standard_normal((size, features), np.float32),
        )
        for row, person in zip(x, ids, strict=True):
            row += people[person]
        sides += [x, ids, random.integers(15, size=size)]
    return sides


def our_ranking(s: Settings, folder: Path) -> Work:
    inputs = _msmt_sized(s.width)
    return lambda: retrieval_metrics(*inputs)  # type: ignore[arg-type]


def _products(s: Settings, then: Callable[[np.ndarray], object]) -> Work:
    query, _, _, gallery, _, _ = _msmt_sized(s.width)

    def work() -> None:
        for part in torch.from_numpy(query).split(400):
            then((part @ torch.from_numpy(gallery).T).numpy())

    return work


def baseline_ranking(s: Settings, folder: Path) -> Work:
    """Distances and a full sort for each query, before any counting of matches."""
    return _products(s, np.argsort)


def ceiling_ranking(s: Settings, folder: Path) -> Work:
    """The distances alone."""
    return _products(s, len)
