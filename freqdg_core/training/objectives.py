"""What each method computes: a prediction in `forward`, and a training loss in `loss`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from freqdg_core import contrib
from freqdg_core.adversary import DomainClassifier, ramp
from freqdg_core.bands import BANDS
from freqdg_core.data.styles import STYLES, restyle
from freqdg_core.errors import unknown
from freqdg_core.resnet import ResNet
from freqdg_core.training.networks import backbone
from freqdg_core.training.settings import Settings
from freqdg_core.training.slices import one_band, views
from freqdg_core.two_branch import TwoBranch


@dataclass(frozen=True)
class Batch:
    pictures: Tensor
    labels: Tensor
    domains: Tensor
    progress: float  # from 0 at the first step towards 1


class Objective(nn.Module):
    compilable = True

    def __init__(self, s: Settings, network: Callable[[], ResNet], classes: int, domains: int):
        super().__init__()
        self.settings = s

    def loss(self, batch: Batch) -> Tensor:
        raise NotImplementedError


class ERM(Objective):
    """Cross-entropy on one backbone, against a domain classifier if `reversal` is set."""

    def __init__(self, s: Settings, network: Callable[[], ResNet], classes: int, domains: int):
        super().__init__(s, network, classes, domains)
        self.backbone = network()
        features = self.backbone.num_features
        self.classifier = nn.Linear(features, classes)
        self.adversary = DomainClassifier(features, domains) if s.reversal and domains > 1 else None

    def features(self, x: Tensor) -> Tensor:
        band = self.settings.band
        return self.backbone(x if band is None else one_band(x, band, self.settings))

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.features(x))

    def task_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        smoothing = self.settings.label_smoothing
        return F.cross_entropy(self.classifier(features), labels, label_smoothing=smoothing)

    def loss(self, batch: Batch) -> Tensor:
        features = self.features(batch.pictures)
        loss = self.task_loss(features, batch.labels)
        if self.adversary is None:
            return loss
        guess = self.adversary(features, self.settings.reversal * ramp(batch.progress))
        return loss + F.cross_entropy(guess, batch.domains)


class MixStyle(ERM):
    """Zhou et al., 2021: mix two pictures' feature means and spreads after stages 1 to 3."""

    compilable = False  # it branches on a random number

    def __init__(self, s: Settings, network: Callable[[], ResNet], classes: int, domains: int):
        super().__init__(s, network, classes, domains)
        for stage in ("layer1", "layer2", "layer3"):
            self.backbone.get_submodule(stage).register_forward_hook(self._after_stage)

    def _after_stage(self, stage: nn.Module, inputs: tuple[Tensor], x: Tensor) -> Tensor:
        if not stage.training or torch.rand(()) < 0.5:
            return x
        share = torch.distributions.Beta(0.1, 0.1).sample((len(x), 1, 1, 1))
        draws = (draw.to(x.device, non_blocking=True) for draw in (torch.randperm(len(x)), share))
        mixed = self.mix(x.float(), *draws)
        return mixed.to(x.dtype, memory_format=torch.channels_last)

    @staticmethod
    def mix(x: Tensor, other: Tensor, share: Tensor) -> Tensor:
        mean = x.detach().mean((2, 3), keepdim=True)
        std = ((x.detach() - mean).square().mean((2, 3), keepdim=True) + 1e-6).sqrt()
        return (x - mean) * (std[other].lerp(std, share) / std) + mean[other].lerp(mean, share)


class EFDMix(MixStyle):
    """Zhang et al., 2022: mix whole distributions of features, rank by rank."""

    @staticmethod
    def mix(x: Tensor, other: Tensor, share: Tensor) -> Tensor:
        ranked, places = x.detach().flatten(2).contiguous().sort(-1)
        borrowed = torch.empty_like(ranked).scatter_(-1, places, ranked[other]).view(x.shape)
        return x + (1 - share) * (borrowed - x.detach())


class FD(Objective):
    def __init__(self, s: Settings, network: Callable[[], ResNet], classes: int, domains: int):
        super().__init__(s, network, classes, domains)
        passing, stopping = network(), network()
        self.model = TwoBranch(passing, stopping, passing.num_features, classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x)

    def loss(self, batch: Batch) -> Tensor:
        s = self.settings
        alpha = s.alpha if s.band_reduction == "sum" else s.alpha / len(BANDS)
        passed, stopped = views(batch.pictures, s)
        return self.model.loss(passed, stopped, batch.labels, alpha, s.view_batches == "shared")


class Plus(ERM):
    """ERM on restyled pictures. Each of its ingredients is off at zero."""

    def __init__(self, s: Settings, network: Callable[[], ResNet], classes: int, domains: int):
        super().__init__(s, network, classes, domains)
        self.compilable = not s.half_size  # each size would compile anew
        self.chances = {name: getattr(s, name) for name in STYLES}
        self.teacher = network().requires_grad_(False) if s.anchor else None
        self.average = None
        if s.averaging:
            blend = get_ema_multi_avg_fn(s.averaging)
            self.average = AveragedModel(self._learner(), multi_avg_fn=blend, use_buffers=True)
            self.average.requires_grad_(False)
        self.train()

    def _learner(self) -> nn.Module:
        return nn.Sequential(self.backbone, self.classifier)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.teacher is not None:
            self.teacher.eval()
        for name, module in self.backbone.named_modules():
            pretrained = self.settings.pretrained and "spectral" not in name
            if self.settings.frozen_bn and pretrained and isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) if self.average is None else self.average(x)

    def loss(self, batch: Batch) -> Tensor:
        s, x = self.settings, batch.pictures
        if self.average is not None:
            self.average.update_parameters(self._learner())
        with torch.autocast(x.device.type, enabled=False):
            if batch.progress < s.half_size:
                x = F.avg_pool2d(x, 2, ceil_mode=True)
            styled = restyle(x, self.chances)
        features = self.features(torch.cat([styled, x]) if s.consistency else styled)
        loss = self.task_loss(features, batch.labels.repeat(len(features) // len(x)))
        if s.consistency:
            changed, clean = self.classifier(features).float().log_softmax(1).chunk(2)
            apart = F.kl_div(changed, clean.detach(), reduction="batchmean", log_target=True)
            loss = loss + s.consistency * apart
        if self.teacher is not None:
            agreement = F.cosine_similarity(features[: len(x)].float(), self.teacher(x).float())
            loss = loss + s.anchor * (1 - agreement.mean())
        return loss


class ReID(ERM):
    """Identity classification behind a BN neck, plus three metric losses."""

    def __init__(self, s: Settings, network: Callable[[], ResNet], classes: int, domains: int):
        from freqdg_core.training.metric_losses import MetricLosses  # slow to import

        super().__init__(s, network, classes, domains)
        features = self.backbone.num_features
        self.neck = nn.BatchNorm1d(features)
        self.neck.bias.requires_grad_(False)  # cosine distance needs features centred on zero
        self.classifier = nn.Linear(features, classes, bias=False)
        nn.init.normal_(self.classifier.weight, std=0.001)
        self.metric = MetricLosses(s, classes, features)

    def forward(self, x: Tensor) -> Tensor:
        return self.neck(self.features(x).float())

    def task_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        centred = self.neck(features.float())
        return super().task_loss(centred, labels) + self.metric(features.float(), centred, labels)


OBJECTIVES: dict[str, type[Objective]] = {
    "erm": ERM,
    "mixstyle": MixStyle,
    "efdmix": EFDMix,
    "fd": FD,
    "plus": Plus,
    "reid": ReID,
}


def build(s: Settings, classes: int, domains: int, weights: Path | None = None) -> Objective:
    added = [module.name for module in iter_modules(contrib.__path__)]
    if s.objective in OBJECTIVES:
        kind = OBJECTIVES[s.objective]
    elif s.objective in added:
        kind = import_module(f"{contrib.__name__}.{s.objective}").Method
    else:
        raise unknown("objective", s.objective, [*OBJECTIVES, *added])
    return kind(s, lambda: backbone(s, weights), classes, domains)
