"""ReID's triplet, ArcFace and Circle losses, from pytorch-metric-learning."""

import torch
from pytorch_metric_learning import distances, losses, miners, reducers
from torch import Tensor, nn

from freqdg_core.training.settings import Settings


class ArcFace(losses.ArcFaceLoss):
    @staticmethod
    def get_angles(cosine: Tensor) -> Tensor:
        return cosine.clamp(-1 + 1e-6, 1 - 1e-6).acos()  # acos has an infinite slope at 1


class MetricLosses(nn.Module):
    def __init__(self, s: Settings, classes: int, features: int) -> None:
        super().__init__()
        self.settings = s
        euclidean = distances.LpDistance(normalize_embeddings=False)
        self.hardest = miners.BatchHardMiner(distance=euclidean)
        self.triplet = losses.TripletMarginLoss(
            0, smooth_loss=True, distance=euclidean, reducer=reducers.MeanReducer()
        )
        self.arcface = ArcFace(classes, features, s.arcface_margin, s.arcface_scale)
        nn.init.normal_(self.arcface.weight, std=0.01)  # Adam would hardly turn it at 1
        self.circle = losses.CircleLoss(s.circle_margin, s.circle_scale)

    def forward(self, pooled: Tensor, centred: Tensor, labels: Tensor) -> Tensor:
        s = self.settings
        with torch.autocast(pooled.device.type, enabled=False):  # scales of 64 and 128 need float32
            pooled, centred = pooled.float(), centred.float()
            return (
                s.triplet_weight * self.triplet(pooled, labels, self.hardest(pooled, labels))
                + s.arcface_weight * self.arcface(centred, labels)
                + s.circle_weight * self.circle(centred, labels)
            )
