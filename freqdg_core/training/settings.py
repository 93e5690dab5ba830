"""Everything that decides a run's result. docs/settings.md explains each value."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, Strict, model_validator

Fraction = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
Names = Annotated[tuple[str, ...], Strict(False)]  # YAML has lists, not tuples

VALIDATION, HELD_OUT = "(validation)", "(test)"  # as targets: the sources' own pictures


class Checked(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class Settings(Checked):
    # the network
    objective: Annotated[str, Field(pattern=r"^\w+$")] = "erm"
    depth: Literal[10, 18, 50] = 18
    width: Annotated[int, Field(ge=4)] = 64
    last_stride: Literal[1, 2] = 2
    pretrained: bool = True
    # FFC and DFF
    ratio: Fraction = 0.0
    mask: Literal["instance", "instance-channel", "task", "task-channel", "none"] = "instance"
    mask_on: Literal["embedded", "raw"] = "embedded"
    local_mask: bool = False
    transform: Literal["fft", "fft-chw", "haar", "db3", "none"] = "fft"
    start: Literal["fade", "graft", "imagenet", "scratch"] = "fade"
    fade: Annotated[float, Field(ge=0, lt=1)] = 0.5
    reversal: Weight = 0.0
    # FD
    alpha: Weight = 5.0
    filters: Literal["normalised", "printed", "textbook", "none"] = "normalised"
    filter_input: Literal["normalised", "pixels"] = "normalised"
    slice_scaling: Literal["none", "clip", "magnitude", "rescale", "magnitude-rescale"] = "none"
    view_batches: Literal["shared", "separate"] = "shared"
    test_statistics: Literal["all-views", "whole-pictures"] = "all-views"
    band_reduction: Literal["sum", "mean"] = "sum"
    bands_per_step: Literal["all", "one"] = "all"
    band: Annotated[int, Field(ge=1, le=6)] | None = None
    score_bands: bool = False
    # plus
    warp: Fraction = 0.0
    backdrop: Fraction = 0.0
    amplitude_mix: Fraction = 0.0
    band_slice: Fraction = 0.0
    edges: Fraction = 0.0
    clutter: Fraction = 0.0
    random_conv: Fraction = 0.0
    trivial_augment: Fraction = 0.0
    frozen_bn: bool = False
    consistency: Weight = 0.0
    anchor: Weight = 0.0
    averaging: Annotated[float, Field(ge=0, lt=1)] = 0.0
    half_size: Annotated[float, Field(ge=0, lt=1)] = 0.0
    # ReID
    shots: Annotated[int, Field(ge=2)] = 16
    triplet_weight: Weight = 1.0
    arcface_weight: Weight = 0.05
    arcface_scale: Positive = 64.0
    arcface_margin: Weight = 0.5
    circle_weight: Weight = 0.01
    circle_scale: Positive = 128.0
    circle_margin: Weight = 0.25
    # pictures
    size: Annotated[tuple[Count, Count], Strict(False)] = (224, 224)
    centre_crop: bool = False
    crop: Annotated[float, Field(gt=0, le=1)] = 1.0
    shift: Fraction = 0.0
    jitter: Fraction = 0.0
    hue: Fraction = 0.0
    greyscale: Fraction = 0.0
    # optimisation
    optimizer: Literal["sgd", "adam"] = "adam"
    lr: Positive = 0.0001
    new_lr_scale: Positive = 1.0
    weight_decay: Weight = 0.0
    label_smoothing: Fraction = 0.0
    schedule: Literal["cosine", "step"] = "cosine"
    milestones: Annotated[tuple[Fraction, ...], Strict(False)] = ()
    warmup: Fraction = 0.0
    steps: Count | None = None
    epochs: Count = 100
    batch: Annotated[int, Field(ge=2)] = 32
    balanced: bool = False
    micro_batch: Annotated[int, Field(ge=2)] | None = None
    precision: Literal["auto", "float32"] = "auto"
    checkpoint: Literal["best", "last"] = "best"
    evaluations: Count = 10
    score_shifts: bool = False


class Task(Checked):
    """`sources` and `targets` are domains of `dataset` or, for "reid", whole data sets."""

    dataset: str
    protocol: str
    sources: Names
    targets: Names = ()
    combine: bool = False

    @property
    def needs(self) -> tuple[str, ...]:
        return (*self.sources, *self.targets) if self.dataset == "reid" else (self.dataset,)


class Run(Checked):
    task: Task
    method: str
    seed: Seed
    budget: str
    drawn: bool = False
    settings: Settings
    pretraining: "Run | None" = None  # for the imagenet start

    @property
    def name(self) -> str:
        task = self.task
        where = "+".join(task.sources)
        if task.protocol == "leave-one-out":
            where = f"to-{task.targets[0]}"
        elif task.dataset == "imagenet":
            where = task.protocol
        elif task.protocol != "single-source":
            where = f"{task.protocol}-{where}"
        name = f"{task.dataset}_{where[:80]}_{self.method}_seed{self.seed}"
        return re.sub(r"[^\w+-]", "-", name, flags=re.ASCII)

    @property
    def family(self) -> str:
        """The name without its seed."""
        return self.name.rpartition("_seed")[0]

    @property
    def needs(self) -> list[str]:
        earlier = self.pretraining.needs if self.pretraining else []
        return list(dict.fromkeys([*self.task.needs, *earlier]))

    def changed(self, **settings: Any) -> "Run":
        resolved = Settings(**{**self.settings.model_dump(), **settings})
        return Run(**{**dict(self), "settings": resolved})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        s, retrieval = self.settings, self.task.dataset == "reid"
        faults = {
            "ImageNet weights exist for depths 18 and 50 at width 64; set `pretrained: false`": (
                s.pretrained and (s.depth == 10 or s.width != 64)
            ),
            "`mask_on: raw` needs a mask": s.mask == "none" and s.mask_on == "raw",
            "plus has no domain classifier; set `reversal: 0`": s.objective == "plus"
            and s.reversal,
            "ReID needs `objective: reid`, and only ReID can use it": (
                retrieval != (s.objective == "reid")
            ),
            "ReID has no validation pictures; set `checkpoint: last`": (
                retrieval and s.checkpoint != "last"
            ),
            f"`batch` ({s.batch}) must be `shots` ({s.shots}) times two or more people": (
                retrieval and (s.batch % s.shots or s.batch == s.shots)
            ),
        }
        for message, wrong in faults.items():
            if wrong:
                raise ValueError(message)
        return self
