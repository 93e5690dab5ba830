import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from ruamel.yaml import YAML

from freqdg_core.data.catalogue import Shelf
from freqdg_core.report.study import Study

ROOT = Path(__file__).parent.parent
TINY = {"pretrained": False, "depth": 10, "width": 4, "size": (32, 32), "batch": 8, "lr": 0.01}
TINY |= {"precision": "float32", "evaluations": 2}
FREQDG = [sys.executable, "-m", "freqdg_core"]
torch.set_num_threads(1)  # as the workers of tiny runs do, so that results compare exactly


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    return Shelf(tmp_path_factory.mktemp("data"), demo=True)


@pytest.fixture(scope="session")
def decoded(tmp_path_factory):
    """One picture cache for all projects: decoding takes longer than their runs do."""
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def project(tmp_path, monkeypatch, drawn, decoded):
    """A working folder with the real params.yaml, whose demo runs are shorter still."""
    shutil.copy(ROOT / "params.yaml", tmp_path)
    shutil.copytree(ROOT / "reference/papers", tmp_path / "reference/papers")
    (tmp_path / "data").mkdir()
    (drawn.data / "demo").mkdir(exist_ok=True)
    (tmp_path / "data/demo").symlink_to(drawn.data / "demo")
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/.cache").symlink_to(decoded)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for name in [name for name in os.environ if name.startswith("FREQDG_")]:
        monkeypatch.delenv(name)
    tiny = {**TINY, "size": [32, 32], "steps": 6, "shots": 2, "bands_per_step": "one"}
    edit(profile="demo", only=[], own_folder=None, ablate_on="reid")
    edit(**{"profiles.demo": {"drawn": True, "seeds": [0], "all": tiny}})
    return tmp_path


def edit(**changes):
    """Change params.yaml in the working folder. Keys may be dotted."""
    yaml, path = YAML(), Path("params.yaml")
    params = yaml.load(path)
    for dotted, value in changes.items():
        *parents, last = dotted.split(".")
        node = params
        for parent in parents:
            node = node[parent]
        node[last] = value
    yaml.dump(params, path)


def first_run(table, method="erm", **settings):
    study = Study()
    run = next(run for run in study.wanted(table) if run.method == method)
    return study.store, run.changed(**settings)


def freqdg(*words, **options):
    return subprocess.run([*FREQDG, *map(str, words)], capture_output=True, text=True, **options)


def stop_at(last):
    def report(step):
        if step == last:
            raise KeyboardInterrupt

    return report
