"""Parameters and multiply-adds, counted on the real networks."""

from functools import cache

import pandas as pd
import torch
from torch.utils.flop_counter import FlopCounterMode

from freqdg_core.resnet import ResNet, dff_resnet


@cache
def sizes() -> pd.DataFrame:
    """At 224x224 with 1,000 classes. The transforms are left out, as is usual for an FFT."""
    rows = {}
    for depth in (18, 50):
        for prefix, make in (("", ResNet), ("DFF-", dff_resnet)):
            model = make(depth).eval()
            with torch.no_grad(), FlopCounterMode(display=False) as counter:
                model(torch.zeros(1, 3, 224, 224))
            flops = counter.get_flop_counts()["Global"]
            rows[f"{prefix}ResNet-{depth}"] = {
                "Parameters (M)": sum(weight.numel() for weight in model.parameters()) / 1e6,
                "GMACs": (flops[torch.ops.aten.convolution] + flops[torch.ops.aten.addmm]) / 2e9,
            }
    return pd.DataFrame(rows).T
