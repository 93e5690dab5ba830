"""FD's model and loss: a network for pass slices, one for stop slices, and one classifier."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class TwoBranch(nn.Module):
    """Both networks map pictures to `features` numbers."""

    def __init__(self, passing: nn.Module, stopping: nn.Module, features: int, classes: int):
        super().__init__()
        self.passing, self.stopping = passing, stopping
        self.classifier = nn.Linear(2 * features, classes)

    def forward(self, x: Tensor) -> Tensor:
        """At test time both networks see the whole picture."""
        return self.classifier(torch.cat([self.passing(x), self.stopping(x)], -1))

    def loss(
        self, passed: Tensor, stopped: Tensor, labels: Tensor, alpha: float, shared: bool = True
    ) -> Tensor:
        """Eq. 6, divided by the number of views.

        `passed` and `stopped` are (V, N, C, H, W): the whole pictures, then their slices.
        `shared` puts all views in one batch, so that BN normalises them together.
        """

        def encode(network: nn.Module, views: Tensor) -> Tensor:  # (V, N, features)
            if shared:
                return network(views.flatten(0, 1)).unflatten(0, views.shape[:2])
            return torch.stack([network(view) for view in views])

        z_pass, z_stop = encode(self.passing, passed), encode(self.stopping, stopped)
        logits = self.classifier(torch.cat([z_pass, z_stop], -1))  # (V, N, classes)
        classification = F.cross_entropy(logits.flatten(0, 1), labels.repeat(len(logits)))
        agreement = F.cosine_similarity(z_pass[1:].float(), z_stop[1:].float(), dim=-1)
        return classification + alpha * (1 - agreement).mean(1).sum() / len(logits)
