"""The domain classifier with gradient reversal (Ganin and Lempitsky, 2015) of DFF's Sec. 3.5."""

import math

from torch import Tensor, nn


def reverse_gradient(x: Tensor, strength: float) -> Tensor:
    """The identity, whose gradient is multiplied by `-strength`."""
    return x.detach() - strength * (x - x.detach())


def ramp(progress: float) -> float:
    """From 0 to nearly 1, so that an untrained classifier's gradients do no harm."""
    return 2 / (1 + math.exp(-10 * progress)) - 1


class DomainClassifier(nn.Module):
    def __init__(self, features: int, domains: int, hidden: int = 256) -> None:
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(features, hidden), nn.ReLU(), nn.Linear(hidden, domains))

    def forward(self, features: Tensor, strength: float) -> Tensor:
        return self.mlp(reverse_gradient(features, strength))
