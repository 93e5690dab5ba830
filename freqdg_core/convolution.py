"""Convolutions that are safe to train in a narrow network.

On a CPU, oneDNN corrupts memory in the gradient of a strided 1x1 convolution that reads fewer
channels-last channels than one vector holds: https://github.com/uxlfoundation/oneDNN/issues/6035
"""

import torch.nn.functional as F
from torch import Tensor, nn

from freqdg_core.transforms import nchw, nhwc

WIDEST_VECTOR = 16  # floats


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
    """With a square kernel of odd size, and 'same' padding."""
    channels, size = weight.shape[1:3]
    if size == 1 and stride > 1 and channels < WIDEST_VECTOR:
        x, stride = nchw(nhwc(x)[:, ::stride, ::stride]), 1
    return F.conv2d(x, weight, bias, stride, size // 2)


class Pointwise(nn.Conv2d):
    def __init__(self, cin: int, cout: int, stride: int) -> None:
        super().__init__(cin, cout, 1, stride, bias=False)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return convolve(input, weight, bias, self.stride[0])
