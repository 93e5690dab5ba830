"""Fast Fourier Convolution (Chi et al., 2020), the two-branch block that carries DFF.

The first channels of a tensor are the local group and the last `ratio` of them the global one.
"""

from typing import Any

import torch
from torch import Tensor, nn

from freqdg_core.convolution import convolve
from freqdg_core.dff import DFF, InstanceMask, conv_bn_relu
from freqdg_core.transforms import nchw, nhwc


class SpectralTransform(nn.Module):
    """The global-to-global path. `options` go to its `DFF`."""

    def __init__(self, cin: int, cout: int, stride: int, **options: Any) -> None:
        super().__init__()
        hidden = max(cout // 2, 1)
        # ceil_mode gives odd maps the size that a padded convolution gives them.
        self.pool = nn.AvgPool2d(stride, ceil_mode=True) if stride > 1 else nn.Identity()
        self.reduce = conv_bn_relu(cin, hidden)
        self.filter = DFF(hidden, **options)
        self.expand = nn.Conv2d(hidden, cout, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = self.reduce(self.pool(nchw(nhwc(x).contiguous())))
        return self.expand(x + self.filter(x))


class TwoGroups(nn.Module):
    """DFF's Eq. 5. A subclass supplies the ordinary convolutions."""

    def __init__(
        self,
        cin: int,
        cout: int,
        stride: int,
        ratio: float,
        local_mask: bool = False,
        **options: Any,
    ) -> None:
        super().__init__()
        if not 0 <= ratio <= 1:
            raise ValueError(f"ratio must be between 0 and 1, not {ratio}")
        global_in, global_out = int(cin * ratio), int(cout * ratio)
        if not (global_in and global_out):
            global_in = global_out = 0
        self.local_in, self.local_out = cin - global_in, cout - global_out
        self.spectral = (
            SpectralTransform(global_in, global_out, stride, **options) if global_in else None
        )
        self.local_mask = InstanceMask() if local_mask and self.local_out else None

    def join(self, y_local: Tensor, y_global: Tensor, x_global: Tensor) -> Tensor:
        """Add the spectral path to the global group, and put the two groups back together."""
        if self.local_mask is not None:
            y_local = y_local * self.local_mask(y_local)
        if self.spectral is not None:
            y_global = y_global + self.spectral(x_global)
        return nchw(torch.cat([nhwc(y_local), nhwc(y_global)], -1))


def split(x: Tensor, local: int) -> list[Tensor]:
    return [nchw(group) for group in nhwc(x).split([local, x.shape[1] - local], -1)]


class FFC(TwoGroups):
    """Stands in for `Conv2d(cin, cout, kernel_size, stride, kernel_size // 2, bias=False)`.

    `mask="instance"` makes it the DFF paper's block. `local_mask=True` filters the local group
    in the original space. Other options go to `DFF`.
    """

    def __init__(
        self,
        cin: int,
        cout: int,
        kernel_size: int,
        stride: int = 1,
        ratio: float = 0.5,
        **options: Any,
    ) -> None:
        super().__init__(cin, cout, stride, ratio, **{"mask": "none", **options})
        if kernel_size % 2 == 0:
            raise ValueError(f"kernel_size must be odd, not {kernel_size}")
        self.stride = stride

        def kernel(outputs: int, inputs: int) -> nn.Parameter:
            std = (2 / (cout * kernel_size**2)) ** 0.5  # He's, as torchvision's ResNet starts
            weight = torch.randn(outputs, inputs, kernel_size, kernel_size) * std
            # Ratios 0 and 1 leave a kernel empty, and DDP would wait for its gradient.
            return nn.Parameter(weight, requires_grad=weight.numel() > 0)

        self.to_local = kernel(self.local_out, cin)
        self.local_to_global = kernel(cout - self.local_out, self.local_in)

    def forward(self, x: Tensor) -> Tensor:
        if self.spectral is None:
            return self.convolve(x, self.to_local)
        if not self.local_out:
            return self.spectral(x)
        x_local, x_global = split(x, self.local_in)
        y_local = self.convolve(x, self.to_local)  # both paths into the local group at once
        return self.join(y_local, self.convolve(x_local, self.local_to_global), x_global)

    def convolve(self, x: Tensor, weight: Tensor) -> Tensor:
        return convolve(x, weight, None, self.stride)


class Grafted(TwoGroups):
    """A trained convolution with a silent spectral path beside it, so its outputs are unchanged.

    With `fading=True`, `bypass` scales the convolution's own global-to-global quarter.
    At zero, exactly the four paths of an `FFC` are left.
    """

    bypass: Tensor | None

    def __init__(self, conv: nn.Conv2d, ratio: float, fading: bool = False, **options: Any) -> None:
        super().__init__(conv.in_channels, conv.out_channels, conv.stride[0], ratio, **options)
        if self.spectral is not None:
            nn.init.zeros_(self.spectral.expand.weight)
        self.register_buffer("bypass", torch.ones(()) if fading else None)
        self.to(conv.weight.device, conv.weight.dtype).train(conv.training)
        self.conv = conv

    def forward(self, x: Tensor) -> Tensor:
        y_local, y_global = split(self.convolve(x), self.local_out)
        return self.join(y_local, y_global, split(x, self.local_in)[1])

    def convolve(self, x: Tensor) -> Tensor:
        if self.bypass is None:
            return self.conv(x)
        return self.conv._conv_forward(x, self.faded_weight(), self.conv.bias)

    def faded_weight(self) -> Tensor:
        assert self.bypass is not None
        scale = self.bypass.new_ones(*self.conv.weight.shape[:2], 1, 1)
        scale[self.local_out :, self.local_in :] = self.bypass
        return self.conv.weight * scale
