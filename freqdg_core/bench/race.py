"""Run each case's contenders in processes of their own, and time them in turns."""

import json
import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from PIL import Image

from freqdg_core.bench import contenders
from freqdg_core.data import drawing
from freqdg_core.errors import FreqdgError, unknown
from freqdg_core.files import write_json
from freqdg_core.own.fitting import PLUS, RECIPE
from freqdg_core.training import hardware
from freqdg_core.training.record import provenance
from freqdg_core.training.settings import Settings

SIDES = ("baseline", "our", "ceiling")
OLDER_CPU = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}  # for every side
COMMON = {"pretrained": False, "steps": 3500, "crop": 0.8, "greyscale": 0.1}
DFF = {"ratio": 0.5, "start": "scratch", "optimizer": "sgd", "lr": 0.001, "weight_decay": 0.0001}
CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "dff18": ("step", DFF),
    "dff18-graft": ("step", DFF | {"start": "graft"}),
    "dff18-fade": ("step", DFF | {"start": "fade"}),
    "dff50": ("step", DFF | {"depth": 50, "size": (384, 128), "last_stride": 1}),
    # At batch 32, the three sides together would need over 24 GB.
    "fd": ("step", {"objective": "fd", "jitter": 0.4, "hue": 0.1, "batch": 16}),
    "plus": ("step", RECIPE | PLUS | {"steps": 3500, "pretrained": True}),  # so that BN is frozen
    "dff18-no-bf16": ("step", DFF | {"precision": "float32"}),
    "inference-1": ("inference", DFF | {"batch": 1}),
    "inference-64": ("inference", DFF | {"batch": 64}),
    "ranking-64": ("ranking", {"width": 64}),  # the number of features
    "ranking-2048": ("ranking", {"width": 2048}),
}


def _contend(pipe: Connection, name: str, s: Settings, folder: Path) -> None:
    def timed(work: contenders.Work, at_least: float) -> float:
        began, count = time.perf_counter(), 0
        while not count or time.perf_counter() - began < at_least:
            work()
            count += 1
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return (time.perf_counter() - began) / count

    def peak() -> float:
        if torch.cuda.is_available() and "ranking" not in name:
            return torch.cuda.max_memory_reserved() / 1e9
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9

    began = time.perf_counter()
    work = getattr(contenders, name)(s, folder)
    before = peak()
    if "ranking" not in name:
        for _ in range(4 if torch.cuda.is_available() else 1):  # CUDA graphs record on later calls
            timed(work, 0)
        if timed(work, 0) < 2:
            timed(work, 3)  # until the heap has stopped growing
    pipe.send(time.perf_counter() - began)
    while pipe.recv():
        pipe.send(timed(work, 1))
    pipe.send({"peak_gb": peak(), "peak_gb_before": before})


def _race(case: str, rounds: int, folder: Path) -> dict[str, Any]:
    kind, values = CASES[case]
    s = Settings().model_copy(update=COMMON | values)
    context, pipes, results = multiprocessing.get_context("spawn"), {}, dict[str, Any]()
    try:
        for side in SIDES:
            pipes[side], other = context.Pipe()
            context.Process(target=_contend, args=(other, f"{side}_{kind}", s, folder)).start()
            other.close()
            results[side] = {"warm_up": pipes[side].recv(), "seconds": []}
        for _ in range(rounds):
            for side, pipe in pipes.items():
                pipe.send(True)
                results[side]["seconds"].append(pipe.recv())
        for side, pipe in pipes.items():
            pipe.send(False)
            results[side] |= pipe.recv()
    except EOFError:
        raise FreqdgError(f"A process of the {case} case died. Is there enough memory?") from None
    finally:
        for process in multiprocessing.active_children():
            process.join(5)
            process.kill()
    return results


def _draw_photographs(folder: Path) -> None:
    """JPEGs of PACS's size, with grain enough to cost as much to decode."""
    random = np.random.RandomState(0)
    for name in drawing.SHAPES:
        (folder / name).mkdir(parents=True)
        for i in range(40):
            smooth = np.asarray(drawing.shape(name, "photo", random).resize((227, 227)))
            grainy = (smooth + random.normal(0, 8, smooth.shape)).clip(0, 255).astype(np.uint8)
            Image.fromarray(grainy).save(folder / name / f"{i}.jpg", quality=95)


def summary(results: dict[str, Any]) -> pd.DataFrame:
    rows = {}
    for case in filter(results.__contains__, CASES):
        sides = results[case]["sides"]
        usual, ours, ceiling = (statistics.median(sides[side]["seconds"]) for side in SIDES)
        rows[case] = {
            "baseline ms": f"{1000 * usual:,.1f}",
            "our ms": f"{1000 * ours:,.1f}",
            "ceiling ms": f"{1000 * ceiling:,.1f}",
            "speed-up": f"{usual / ours:.2f}x",
            "of ceiling": f"{ours / ceiling:.2f}x",
            "our warm-up s": f"{sides['our']['warm_up']:.0f}",
            "baseline GB": f"{sides['baseline']['peak_gb']:.1f}",
            "our GB": f"{sides['our']['peak_gb']:.1f}",
        }
    return pd.DataFrame(rows).T


def benchmark(cases: list[str] | None, rounds: int, record: Path | None) -> None:
    for case in cases or []:
        if case not in (*CASES, "precision"):
            raise unknown("case", case, [*CASES, "precision"])
    device = hardware.find_device()
    about = {"hardware": hardware.describe(device), "bf16": hardware.has_bf16(device)}
    print(f"{about['hardware']}; bfloat16: {about['bf16']}; medians of {rounds} rounds", flush=True)
    kept = json.loads(record.read_bytes()) if record and record.exists() else {}
    results: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as scratch:
        _draw_photographs(folder := Path(scratch) / "pictures")
        for case in cases or CASES:
            print(f"{case}...", file=sys.stderr, flush=True)
            if case == "precision":
                from freqdg_core.bench.precision import compare

                measured: dict[str, Any] = {"runs": compare()}
            else:
                with patch.dict(os.environ, OLDER_CPU if case.endswith("no-bf16") else {}):
                    measured = {"sides": _race(case, rounds, folder)}
            results[case] = about | provenance() | measured
            if record:
                write_json(record, kept | results)
    if results.keys() & CASES.keys():
        print(summary(results).to_string())
