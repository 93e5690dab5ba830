"""ResNets, DFF's versions of them, and the graft that adds DFF to a trained one."""

import copy
from typing import Any, Literal

from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock, Bottleneck

from freqdg_core.convolution import Pointwise
from freqdg_core.ffc import FFC, Grafted
from freqdg_core.transforms import nhwc

BLOCKS = {10: (1, 1, 1, 1), 18: (2, 2, 2, 2), 50: (3, 4, 6, 3)}
STAGES = ("layer1", "layer2", "layer3", "layer4")


class ResNet(nn.Module):
    """torchvision's network and weight names, with a choice of width and last stride.

    `num_classes=0` leaves out the classifier, so that it returns pooled features.
    """

    def __init__(
        self, depth: int, num_classes: int = 1000, width: int = 64, last_stride: int = 2
    ) -> None:
        super().__init__()
        if depth not in BLOCKS:
            raise ValueError(f"depth must be one of {list(BLOCKS)}, not {depth!r}")
        block = Bottleneck if depth == 50 else BasicBlock
        self.conv1 = nn.Conv2d(3, width, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        cin = width
        for i, stride in enumerate((1, 2, 2, last_stride)):
            planes = width * 2**i
            cout = planes * block.expansion
            shortcut = projection(cin, cout, stride) if cin != cout else None
            rest = [block(cout, planes) for _ in range(BLOCKS[depth][i] - 1)]
            self.add_module(STAGES[i], nn.Sequential(block(cin, planes, stride, shortcut), *rest))
            cin = cout
        self.num_features = cin
        self.fc = nn.Linear(cin, num_classes) if num_classes else nn.Identity()
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out")

    def forward(self, x: Tensor) -> Tensor:
        # ReLU commutes with max pooling, and after it touches a quarter of the memory.
        x = self.maxpool(self.bn1(self.conv1(x))).relu()
        for stage in STAGES:
            x = getattr(self, stage)(x)
        return self.fc(nhwc(x).mean((1, 2)))


def projection(cin: int, cout: int, stride: int) -> nn.Sequential:
    return nn.Sequential(Pointwise(cin, cout, stride), nn.BatchNorm2d(cout))


def dff_resnet(
    depth: int,
    num_classes: int = 1000,
    *,
    width: int = 64,
    last_stride: int = 2,
    ratio: float = 0.5,
    **options: Any,
) -> ResNet:
    """The paper's network, untrained. `options` go to every `FFC`; `mask="none"` is FFC-ResNet."""
    model = ResNet(depth, num_classes, width, last_stride)
    first = model.get_submodule("layer1.0")
    if ratio and first.downsample is None:  # FFC projects wherever the ratio changes
        first.downsample = projection(width, width, 1)
    for name, conv in _sites(model, "paper").items():
        shape = conv.in_channels, conv.out_channels, conv.kernel_size[0], conv.stride[0]
        model.set_submodule(name, FFC(*shape, ratio, **{"mask": "instance", **options}))
    return model


def graft[Model: nn.Module](
    model: Model,
    ratio: float = 0.5,
    *,
    where: Literal["3x3", "paper"] = "3x3",
    fading: bool = False,
    **options: Any,
) -> Model:
    """A copy of a torchvision or timm ResNet with DFF added, giving the same outputs.

    `where` is every 3x3 convolution of the four stages, or the places that the paper uses.
    With `fading=True`, `fade` can then turn it into the paper's four-path network.
    """
    if any(isinstance(module, FFC | Grafted) for module in model.modules()):
        raise ValueError("Cannot graft: this model has FFC or DFF blocks already.")
    model = copy.deepcopy(model)
    sites = _sites(model, where)
    if not sites:
        raise ValueError(
            f"Cannot graft {type(model).__name__}: it has no convolutions in stages named layer1 "
            "to layer4, as torchvision's and timm's ResNets do. Put FFC in by hand instead."
        )
    for name, conv in sites.items():
        padding = tuple(d * (k // 2) for d, k in zip(conv.dilation, conv.kernel_size, strict=True))
        if conv.padding not in (padding, "same") or conv.stride[0] != conv.stride[1]:
            raise ValueError(f"Cannot graft {name}: it needs 'same' padding and a square stride.")
        if fading and conv.groups > 1:
            raise ValueError(f"Cannot fade {name}: a grouped convolution has no quarter to fade.")
        model.set_submodule(name, Grafted(conv, ratio, fading, **options))
    return model


def fade(model: nn.Module, remaining: float) -> None:
    """Scale the left-over quarters of a `graft(model, fading=True)`, from 1 down to 0."""
    for module in model.modules():
        if isinstance(module, Grafted) and module.bypass is not None:
            module.bypass.fill_(remaining)


def _sites(model: nn.Module, where: str) -> dict[str, nn.Conv2d]:
    def chosen(name: str, conv: nn.Conv2d) -> bool:
        if where == "3x3":
            return conv.kernel_size == (3, 3)
        # These read a tensor with no global group, or write one, so they stay ordinary.
        return not any(part in name for part in ("layer1.0.conv1", "layer1.0.down", "layer4"))

    if where not in ("3x3", "paper"):
        raise ValueError(f"where must be 3x3 or paper, not {where!r}")
    return {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, nn.Conv2d)
        and set(name.split(".")) & set(STAGES)
        and chosen(name, module)
    }
