"""params.yaml: read, checked, and resolved into runs."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError
from ruamel.yaml import YAML, YAMLError

from freqdg_core.data.catalogue import REID, SOURCE_ONLY, TARGET_ONLY
from freqdg_core.errors import FreqdgError, unknown
from freqdg_core.files import write_bytes
from freqdg_core.training.settings import Checked, Count, Run, Seed, Settings, Task

Layer = dict[str, Any]  # some of a run's settings
Recipe = Literal["fd", "dff", "office-home", "reid", "imagenet"]
ARCHITECTURE = ("depth", "width", "ratio", "mask", "mask_on", "local_mask", "transform")


class Compute(Checked):
    workers: Count | None = None
    slurm: dict[str, Any] | None = None


class Profile(Checked):
    seeds: Annotated[list[Seed], Field(min_length=1)]
    more_seeds: dict[str, list[Seed]] = {}  # by a run's name, without its seed
    drawn: bool = False
    download: list[Literal["pacs", "office-home"]] = []
    all: Layer = {}
    recipes: dict[Recipe, Layer] = {}
    methods: dict[str, Layer] = {}


class ReidTask(Checked):
    sources: Annotated[list[str], Field(min_length=1)]
    targets: Annotated[list[str], Field(min_length=1)]
    combine: bool = False


class Params(Checked):
    profile: str
    only: list[str]
    ablate_on: Literal["reid", "pacs"]
    own_folder: str | None
    compute: Compute
    recipes: Annotated[dict[Recipe, Layer], Field(min_length=5)]
    methods: dict[str, Layer]
    comparisons: Annotated[
        dict[Literal["single-source", "leave-one-out", "office-home", "reid"], list[str]],
        Field(min_length=4),
    ]
    reid_protocols: Annotated[
        dict[Literal["protocol-3", "protocol-4", "protocol-5", "supervised"], list[ReidTask]],
        Field(min_length=4),
    ]
    profiles: dict[str, Profile]
    trials: dict[Literal["fd", "dff", "plus", "plus-schedule"], dict[str, Layer]] = {}

    @property
    def active(self) -> Profile:
        return self.profiles[self.profile]

    def lineage(self, method: str) -> list[str]:
        return lineage(self.methods, method, "method")

    def run(self, recipe: Recipe, task: Task, method: str, seed: int, **fixed: Any) -> Run:
        profile, line = self.active, self.lineage(method)
        recipes: list[Recipe] = ["dff", recipe] if recipe == "office-home" else [recipe]
        settings: Layer = {}
        for layer in [
            *[self.recipes[name] for name in recipes],
            *[self.methods[name] for name in line],
            profile.all,
            *[profile.recipes.get(name, {}) for name in recipes],
            *[profile.methods.get(name, {}) for name in line],
            fixed,
        ]:
            if "epochs" in layer:  # whichever length is given last counts
                settings.pop("steps", None)
            settings |= without(layer, "like")
        resolved, pretraining = Settings(**settings), None
        if resolved.start == "imagenet" and resolved.ratio:
            shape = {key: getattr(resolved, key) for key in ARCHITECTURE}
            pretraining = self.run(
                "imagenet", imagenet_task(resolved.depth), method, 0, start="scratch", **shape
            )
        identity = {"task": task, "method": method, "seed": seed, "budget": self.profile}
        values = {"drawn": profile.drawn, "settings": resolved, "pretraining": pretraining}
        return parse(Run, identity | values, f"params.yaml: {method} in the {recipe} recipe")


def lineage(layers: dict[str, Layer], name: str, kind: str) -> list[str]:
    """A method or a trial, after those that it is `like`."""
    line = [name]
    while True:
        if line[0] not in layers:
            raise unknown(kind, line[0], layers)
        if (parent := layers[line[0]].get("like")) is None:
            return line
        if parent in line:
            raise FreqdgError(f"params.yaml: the {kind} {name} is `like` itself, in a circle.")
        line.insert(0, str(parent))


def without(layer: Layer, *keys: str) -> Layer:
    return {key: value for key, value in layer.items() if key not in keys}


def imagenet_task(depth: int) -> Task:
    return Task(dataset="imagenet", protocol=f"resnet{depth}", sources=("imagenet",))


def parse[Parsed: BaseModel](model: type[Parsed], values: Any, where: str) -> Parsed:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        # A misspelt name is also a missing one, and the misspelling is the cause.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        place = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden":
            owners = (Profile, Compute, ReidTask) if len(fault["loc"]) > 1 else (model,)
            known = [name for owner in owners for name in owner.model_fields]
            cause = str(unknown("setting", str(fault["loc"][-1]), known))
        elif fault["type"] in ("missing", "value_error", "too_short"):
            cause = f"{fault['msg'].removeprefix('Value error, ')}."
        else:
            cause = f"{fault['msg']}, not {fault['input']!r:.60}."
        raise FreqdgError(": ".join(filter(None, (where, place, cause)))) from None


def read_params(path: Path, profile: str | None = None) -> Params:
    try:
        # YAML 1.2, as DVC reads it: 1e-3 is a number, and a repeated key is an error.
        params = parse(Params, YAML(typ="safe", pure=True).load(path), "params.yaml")
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f"line {mark.line + 1}: " if mark else "save it as UTF-8: "
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise FreqdgError(f"params.yaml: {line}{cause}.") from None
    params = params.model_copy(update={"profile": profile or params.profile})
    if params.profile not in params.profiles:
        raise unknown("profile", params.profile, params.profiles)
    _check(params)
    return params


def _check(params: Params) -> None:
    """Check every profile now, not hours later when a run reaches the fault."""
    layers = {f"recipes.{name}": layer for name, layer in params.recipes.items()}
    methods = [*params.methods, *[name for row in params.comparisons.values() for name in row]]
    for name, layer in params.methods.items():
        layers[f"methods.{name}"] = without(layer, "like")
    for subject, trials in params.trials.items():
        for name, layer in trials.items():
            where = f"trials.{subject}.{name}"
            lineage(trials, name, "trial")
            layers[where] = without(layer, "like", "methods")
            if not isinstance(named := layer.get("methods", []), list):
                raise FreqdgError(f"params.yaml: {where}: write `methods` as a list: [{named}].")
            methods += map(str, named)
    for name, profile in params.profiles.items():
        if not re.fullmatch(r"[\w-]+", name) or len(set(profile.seeds)) < len(profile.seeds):
            raise FreqdgError(
                f"params.yaml: profiles.{name} needs a plain name and distinct seeds."
            )
        layers[f"profiles.{name}.all"] = profile.all
        layers |= {f"profiles.{name}.recipes.{k}": v for k, v in profile.recipes.items()}
        layers |= {f"profiles.{name}.methods.{k}": v for k, v in profile.methods.items()}
        methods += profile.methods
    for where, layer in layers.items():
        parse(Settings, layer, f"params.yaml: {where}")
    for method in methods:
        params.lineage(method)
    for protocol, tasks in params.reid_protocols.items():
        for task in tasks:
            _check_reid(f"params.yaml: reid_protocols.{protocol}", task)


def _check_reid(where: str, task: ReidTask) -> None:
    for name in task.sources + task.targets:
        if name not in REID:
            raise FreqdgError(f"{where}: {unknown('ReID set', name, REID)}")
    if wrong := set(task.sources) & set(TARGET_ONLY):
        raise FreqdgError(f"{where}: {min(wrong)} has no training split, so it is no source.")
    if wrong := set(task.targets) & set(SOURCE_ONLY):
        raise FreqdgError(f"{where}: {min(wrong)} has no test split, so it is no target.")
    if task.combine and (wrong := set(task.sources) & set(task.targets)):
        raise FreqdgError(f"{where}: `combine` would train on {min(wrong)}'s test pictures.")
    if "cuhk02" in task.sources and "cuhk01" in task.targets:
        raise FreqdgError(f"{where}: cuhk02 contains cuhk01's people. Remove one of the two.")


def switch_profile(path: Path, profile: str) -> None:
    """Change that one word, and leave the file's comments and layout alone."""
    read_params(path, profile)
    line = rb"(?m)^((?:\xef\xbb\xbf)?['\"]?profile['\"]?\s*:\s*)\S+"
    text, found = re.subn(line, rb"\g<1>" + profile.encode(), path.read_bytes(), count=1)
    if not found:
        raise FreqdgError(f"{path} has no line `profile: ...` in UTF-8. Edit it by hand.")
    write_bytes(path, text)
