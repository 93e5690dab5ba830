"""The two papers' block diagrams."""

from collections.abc import Mapping
from itertools import pairwise

import seaborn as sns
from matplotlib.figure import Figure

from freqdg_core.report.figures import panels

DATA, FIXED, LEARNED = 7, 0, 1  # places in the palette


def _diagram(
    title: str, boxes: Mapping[str, tuple[float, float, int]], paths: list[list[int]]
) -> Figure:
    """`boxes` are text: (x, y, kind), and each of `paths` is a chain of arrows between them."""
    figure, axes = panels(1, 1, (10.5, 2.8), title)
    ax, palette = axes[0, 0], sns.color_palette("pastel")
    drawn = [
        ax.text(
            x,
            y,
            text,
            ha="center",
            va="center",
            bbox={"boxstyle": "round,pad=0.5", "fc": palette[kind]},
        )
        for text, (x, y, kind) in boxes.items()
    ]
    for path in paths:
        for start, end in pairwise(drawn[i] for i in path):
            ends = {"patchA": start.get_bbox_patch(), "patchB": end.get_bbox_patch()}
            arrow = {"arrowstyle": "-|>", "color": "0.25", **ends}
            ax.annotate("", end.get_position(), start.get_position(), arrowprops=arrow)
    ax.set(xlim=(-0.6, 6.6), ylim=(-0.4, 1.4))
    ax.axis("off")
    return figure


def dff_block() -> Figure:
    boxes = {
        "features\nC × H × W": (0, 1, DATA),
        "FFT": (1, 1, FIXED),
        "1×1 conv,\nBN, ReLU": (2, 1, LEARNED),
        "multiply": (4, 1, FIXED),
        "inverse\nFFT": (5, 1, FIXED),
        "filtered\nC × H × W": (6, 1, DATA),
        "mean and max\nover channels": (1.7, 0, FIXED),
        "7×7 conv,\nsigmoid": (2.95, 0, LEARNED),
        "mask\nH × (W/2 + 1)": (4.15, 0, DATA),
    }
    title = "DFF Figure 1: the module (orange parts learn)"
    return _diagram(title, boxes, [[0, 1, 2, 3, 4, 5], [2, 6, 7, 8, 3]])


def two_branches() -> Figure:
    boxes = {
        "picture": (0, 0.5, DATA),
        "band-pass\nfilters": (1.2, 1, FIXED),
        "pass\nnetwork": (2.4, 1, LEARNED),
        "z pass": (3.6, 1.15, DATA),
        "band-stop\nfilters": (1.2, 0, FIXED),
        "stop\nnetwork": (2.4, 0, LEARNED),
        "z stop": (3.6, -0.15, DATA),
        "1 − cosine": (3.6, 0.5, FIXED),
        "classifier": (4.9, 0.5, LEARNED),
        "cross-\nentropy": (6.1, 0.5, FIXED),
    }
    title = "FD Figure 2b: the two branches (orange parts learn)"
    return _diagram(title, boxes, [[0, 1, 2, 3, 8, 9], [0, 4, 5, 6, 8], [3, 7], [6, 7]])
