"""The CUDA path. `make gpu` runs these."""

import copy

import pytest
import torch
from conftest import first_run

from freqdg_core import DFF, BandDecomposition
from freqdg_core.training import hardware
from freqdg_core.training.task import TaskData
from freqdg_core.training.trainer import Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_the_gpu_agrees_with_the_cpu():
    module, x = DFF(6).double(), torch.randn(4, 6, 13, 10, dtype=torch.float64)
    torch.testing.assert_close(copy.deepcopy(module).cuda()(x.cuda()).cpu(), module(x))
    torch.testing.assert_close(BandDecomposition()(x.cuda())[0].cpu(), BandDecomposition()(x)[0])


@pytest.mark.parametrize(
    ("table", "method"), [("dff-t9", "dff"), ("fd-t2", "fd"), ("dff-t14", "dff")]
)
def test_compiled_steps_follow_the_cpus(table, method, project, monkeypatch):
    monkeypatch.setattr(hardware, "STEPS_WORTH_COMPILING", 0)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    store, run = first_run(table, method, optimizer="sgd", lr=0.003, bands_per_step="all", batch=32)
    data, losses = TaskData(run, store.datasets(run)), {}
    for device in ("cpu", "cuda"):
        trainer = Trainer(run, data, None, torch.device(device))
        losses[device] = [trainer.step(step).item() for step in range(6)]
    assert losses["cuda"] == pytest.approx(losses["cpu"], rel=0.02)


@pytest.mark.parametrize(("table", "method"), [("dff-t9", "dff"), ("plus-leave-one-out", "plus")])
def test_a_compiled_bf16_run_learns(table, method, project, monkeypatch):
    monkeypatch.setattr(hardware, "STEPS_WORTH_COMPILING", 0)
    store, run = first_run(table, method, precision="auto", steps=300, width=8, batch=32)
    store.complete(run)
    assert store.record(run)["curve"][-1]["validation"] > 60
