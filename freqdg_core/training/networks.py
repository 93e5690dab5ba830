"""A run's backbone, and the weights that it starts from."""

from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from freqdg_core.data.download import imagenet_weights
from freqdg_core.resnet import ResNet, dff_resnet, graft
from freqdg_core.training.settings import Settings


def is_grafted(settings: Settings) -> bool:
    return bool(settings.ratio) and settings.start in ("fade", "graft")


def fade_length(settings: Settings) -> float | None:
    return settings.fade if is_grafted(settings) and settings.start == "fade" else None


def uses_hub_weights(settings: Settings) -> bool:
    return settings.pretrained and (not settings.ratio or is_grafted(settings))


def starting_weights(settings: Settings) -> Path | None:
    return imagenet_weights(settings.depth) if uses_hub_weights(settings) else None


def backbone(s: Settings, weights: Path | None) -> ResNet:
    """Pictures -> pooled features. `weights` are torchvision's, or an ImageNet run's."""
    shape: dict[str, Any] = {"num_classes": 0, "width": s.width, "last_stride": s.last_stride}
    block = s.model_dump(include={"ratio", "mask", "mask_on", "local_mask", "transform"})
    four_paths = s.ratio and not is_grafted(s)
    model = dff_resnet(s.depth, **shape, **block) if four_paths else ResNet(s.depth, **shape)
    if weights is not None:
        saved = {key.removeprefix("backbone."): value for key, value in load_file(weights).items()}
        model.load_state_dict({key: saved[key] for key in model.state_dict()})
    if not is_grafted(s):
        return model
    return (
        graft(model, where="paper", fading=True, **block)
        if s.start == "fade"
        else graft(model, **block)
    )
