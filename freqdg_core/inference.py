"""A trained network made fast for prediction."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from freqdg_core.ffc import Grafted

# Attribute names of a convolution and the BN that follows it, in ResNets and in Sequentials.
NEIGHBOURS = (("conv1", "bn1"), ("conv2", "bn2"), ("conv3", "bn3"), ("0", "1"))


def freeze(model: nn.Module, device: torch.device, bf16: bool) -> Callable[[Tensor], Tensor]:
    """A copy with fades and BN folded into its weights, which are converted once, not per call."""
    model = copy.deepcopy(model).eval().requires_grad_(False)
    for module in list(model.modules()):
        if isinstance(module, Grafted) and module.bypass is not None:
            module.conv.weight.copy_(module.faded_weight())
            module.bypass = None
        for first, second in NEIGHBOURS:
            conv, norm = getattr(module, first, None), getattr(module, second, None)
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                module.add_module(first, fuse_conv_bn_eval(conv, norm))
                module.add_module(second, nn.Identity())
    dtype = torch.bfloat16 if bf16 else torch.float32
    model.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def run(x: Tensor) -> Tensor:
        return model(x.to(dtype, memory_format=torch.channels_last)).float()

    return run
