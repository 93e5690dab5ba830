import pytest
from conftest import ROOT, edit, first_run, freqdg

from freqdg_core.errors import FreqdgError
from freqdg_core.project import Project
from freqdg_core.training.params import imagenet_task, read_params, switch_profile

TEXT = (ROOT / "params.yaml").read_text()
LEAK = {"sources": ["market1501"], "targets": ["market1501"], "combine": True}


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("recipes.fd.epoch", 3, "recipes.fd: epoch: .*Did you mean 'epochs'"),
        ("recipes.fd.lr", "fast", "recipes.fd: lr: .*number, not 'fast'"),
        ("recipes.fd.lr", -1, "greater than 0"),
        ("recipes.dff.steps", True, "integer, not True"),
        ("methods.dff.mask", "spatial", "methods.dff: mask: .*'instance'"),
        ("profiles.quick.seed", [1], "Did you mean 'seeds'"),
        ("profiles.quick.seeds", [1, 1], "distinct seeds"),
        ("profile", "quik", "Did you mean 'quick'"),
        ("comparisons.reid", ["erm", "dfff"], "Did you mean 'dff'"),
        ("methods.dff.like", "ffc", "in a circle"),
        ("reid_protocols.supervised", [LEAK], "would train on market1501's test"),
        ("reid_protocols.supervised", [{"sources": ["cuhk02"], "targets": ["cuhk01"]}], "contains"),
        ("trials.fd.clip.like", "frist", "Did you mean 'first'"),
        ("trials.fd.clip.alpah", 1, "trials.fd.clip: alpah: .*Did you mean 'alpha'"),
        ("trials.fd.clip.methods", "erm", r"as a list: \[erm\]"),
        ("profiles.quick.more_seeds", {"pacs_photo_erm": [-1]}, "greater than or equal to 0"),
        ("own_folder", "nowhere", "not a folder"),
    ],
)
def test_a_bad_setting_is_named(key, value, message, project):
    edit(**{key: value})
    with pytest.raises(FreqdgError, match=message):
        Project()


def test_a_bad_setting_ends_the_command_in_one_line(project):
    edit(**{"recipes.fd.epoch": 3})
    result = freqdg("inventory")
    assert result.returncode == 1 and result.stderr.count("\n") == 1


def test_shots_must_divide_the_batch(project):
    edit(**{"profiles.demo.all.shots": 3})
    with pytest.raises(FreqdgError, match=r"`batch` \(8\) must be `shots` \(3\)"):
        first_run("dff-t14")


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("lr: 0.001", "lr: 1e-3").encode(),
        f"---\n{TEXT}...\n".encode(),
    ],
    ids=["crlf", "bom", "utf-16", "exponent", "markers"],
)
def test_ways_of_saving_it(saved, tmp_path):
    (tmp_path / "params.yaml").write_bytes(saved)
    assert read_params(tmp_path / "params.yaml") == read_params(ROOT / "params.yaml")


@pytest.mark.parametrize(
    "typed", [TEXT + "only: []\n", TEXT.replace("  erm: {}", "\term: {}")], ids=["twice", "tab"]
)
def test_broken_yaml_names_its_line(typed, tmp_path):
    (tmp_path / "params.yaml").write_text(typed)
    with pytest.raises(FreqdgError, match=r"line \d+"):
        read_params(tmp_path / "params.yaml")


def test_switching_profile_changes_one_word(tmp_path):
    path = tmp_path / "params.yaml"
    path.write_text(TEXT)
    switch_profile(path, "paper")
    assert path.read_text().split()[1] == "paper"
    assert path.read_text().split()[2:] == TEXT.split()[2:]


def test_later_layers_win():
    quick, paper = (read_params(ROOT / "params.yaml", name) for name in ("quick", "paper"))
    task = imagenet_task(18)
    assert [quick.run("fd", task, m, 0).settings.steps for m in ("erm", "fd", "control")] == [
        600,
        330,
        330,
    ]
    full = paper.run("fd", task, "fd", 0).settings
    assert (full.steps, full.epochs, full.bands_per_step) == (None, 100, "all")
    office = paper.run("office-home", task, "dff", 0).settings
    assert (office.steps, office.optimizer) == (3000, "sgd")
