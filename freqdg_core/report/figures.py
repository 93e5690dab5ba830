"""Figures. Each function takes plain tables or arrays and returns a matplotlib figure."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from freqdg_core.files import atomic
from freqdg_core.report.layout import QUOTED, budget_label

Portraits = Mapping[str, Mapping[str, np.ndarray]]


def use_theme() -> None:
    # Without parse_math, a dollar sign in a class name would start a formula.
    rc: dict[str, Any] = {"text.parse_math": False}
    rc |= {"figure.dpi": 80, "figure.constrained_layout.use": True}
    wide = {font.name for font in fontManager.ttflist if re.search("CJK|Unicode|YaHei", font.name)}
    rc["font.family"] = ["DejaVu Sans", *sorted(wide)]  # for names in scripts that DejaVu lacks
    sns.set_theme(style="whitegrid", palette="colorblind", font_scale=0.9, rc=rc)


def panels(rows: int, columns: int, size: tuple[float, float], title: str, **options: Any) -> Any:
    use_theme()
    figure, axes = plt.subplots(rows, columns, figsize=size, squeeze=False, **options)
    figure.suptitle(title)
    return figure, axes


def save(figure: Figure, stem: Path) -> None:
    for kind in ("png", "pdf"):
        with atomic(stem.with_suffix(f".{kind}")) as partial:
            figure.savefig(partial, format=kind, dpi=130)


def message(title: str, text: str) -> Figure:
    figure, axes = panels(1, 1, (8, 1), title)
    axes[0, 0].text(0.5, 0.5, text, ha="center", va="center", wrap=True)
    axes[0, 0].axis("off")
    return figure


def gallery(
    rows: Mapping[str, Sequence[Any]],
    columns: Sequence[str],
    title: str,
    side: float = 1.1,
    **style: Any,
) -> Figure:
    """A grid of pictures or maps. With `vmin` and `vmax` it has a colour bar."""
    size = (max(side * len(columns) + 1.2, 6), side * len(rows) + 0.7)
    figure, axes = panels(len(rows), len(columns), size, title)
    for line, (name, pictures) in zip(axes, rows.items(), strict=True):
        line[0].set_ylabel(name)
        for ax, picture in zip(line, pictures, strict=False):
            image = ax.imshow(picture, **style)
    for ax, name in zip(axes[0], columns, strict=True):
        ax.set_title(name, fontsize="small")
    for ax in axes.flat:
        ax.set(xticks=[], yticks=[])
    if "vmin" in style:
        figure.colorbar(image, ax=axes, shrink=0.7)
    return figure


def by_origin(numbers: pd.DataFrame, title: str, draw: Callable[..., None]) -> Figure:
    """A panel for each origin of `Study.numbers`, with the standard deviation over seeds."""
    if numbers.empty:
        return message(title, "No run of this figure is finished.")
    # Categories keep the table's order of columns, whichever cells are measured.
    columns = numbers["column"].astype("category").cat.remove_unused_categories()
    numbers = numbers.assign(column=columns)
    origins = sorted(numbers["origin"].unique(), key=lambda origin: origin != QUOTED)
    count = len(origins)
    if count > 2:  # side by side, their labels would run together
        figure, axes = panels(count, 1, (10, 2.2 * count), title)
    else:
        figure, axes = panels(1, count, (3 + 5 * count, 3.2), title, sharey=True)
    series = {"x": "column", "y": "value", "hue": "row", "hue_order": numbers["row"].unique()}
    for ax, origin in zip(axes.flat, origins, strict=True):
        part = numbers[numbers["origin"] == origin]
        draw(part, ax=ax, errorbar="sd", legend=origin == origins[-1], **series)
        ax.set(title=origin, xlabel="", ylabel="accuracy (%)", ylim=(0, 108))
    sns.move_legend(ax, "upper left", bbox_to_anchor=(1, 1), title=None, frameon=False)
    return figure


def bars(numbers: pd.DataFrame, title: str) -> Figure:
    def draw(part: pd.DataFrame, **options: Any) -> None:
        ax = sns.barplot(part, **options)
        if numbers["column"].nunique() * numbers["row"].nunique() <= 14:
            for group in ax.containers:
                ax.bar_label(group, fmt="%.1f", fontsize="small")

    return by_origin(numbers, title, draw)


def lines(numbers: pd.DataFrame, title: str) -> Figure:
    def draw(part: pd.DataFrame, **options: Any) -> None:
        sns.lineplot(part, style="row", style_order=options["hue_order"], markers=True, **options)

    return by_origin(numbers, title, draw)


def beside_paper(quoted: pd.DataFrame, numbers: pd.DataFrame, title: str) -> Figure:
    """`bars`, with the paper's numbers for the same cells in a panel of their own."""
    long = quoted.rename_axis(index="row", columns="column").stack().rename("value").reset_index()
    long = long[long["value"] != ""].astype({"value": float}).assign(origin=QUOTED)
    if not numbers.empty:
        long = long[long["row"].isin(numbers["row"]) & long["column"].isin(numbers["column"])]
    # Our rows come first, so a method keeps its colour whatever the paper's order.
    both = pd.concat([numbers, long], ignore_index=True)
    return bars(both.astype({"column": numbers["column"].dtype}), title)


def masks(portraits: Portraits, title: str) -> Figure:
    portrait = portraits["DFF"]
    last = len(portrait["low_minus_high"]) - 1
    depths = {"first": 0, "middle": last // 2, "last": last}
    rows = {name: list(portrait[f"mask{i}"]) for name, i in depths.items()}
    style: dict[str, Any] = {"cmap": "gray", "vmin": 0, "vmax": 1, "aspect": "auto"}
    return gallery(rows, portrait["labels"].tolist(), title, **style)


def feature_maps(portraits: Portraits, title: str) -> Figure:
    # Zero padding makes the first row and column so bright that they would hide the rest.
    edge = int(portraits["DFF"]["maps"].shape[-1] > 7)
    rows = {name: list(portrait["maps"][:, edge:, edge:]) for name, portrait in portraits.items()}
    return gallery(rows, portraits["DFF"]["labels"].tolist(), title, 1.25, cmap="rocket")


def tsne(portraits: Portraits, title: str) -> Figure:
    figure, axes = panels(1, len(portraits), (9, 3.8), title)
    for ax, (name, portrait) in zip(axes[0], portraits.items(), strict=True):
        x, y = portrait["points"].T
        marks = {"hue": portrait["domains"], "style": portrait["domains"], "s": 22}
        sns.scatterplot(x=x, y=y, legend=ax is axes[0, -1], ax=ax, **marks)
        ax.set(title=name, xticks=[], yticks=[])
    sns.move_legend(ax, "upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def effects(rows: pd.DataFrame) -> Figure:
    rows, title = rows[rows["pairs"] > 0], "Each measured effect, with its 95% interval"
    if rows.empty:
        return message(title, "No claim is measured.")
    figure, axes = panels(1, 1, (10, 1.2 + 0.28 * len(rows)), title)
    ax, places = axes[0, 0], np.arange(len(rows))
    ax.axvline(0, color="black", linewidth=0.8)
    ax.hlines(places, rows["low"], rows["high"])
    ax.plot(rows["ours"], places, "o", label="ours, published")
    ax.plot(rows["paper"], places, "X", label="paper, quoted")
    ax.set_yticks(places, rows.index + " (" + rows["budget"].map(budget_label) + ")")
    ax.set(xlabel="percentage points", ylim=(len(rows) - 0.5, -0.5))
    verdicts = ax.secondary_yaxis("right")
    verdicts.set_yticks(places, rows["verdict"])
    verdicts.tick_params(length=0)
    ax.legend()
    return figure


def costs(tasks: Mapping[str, pd.DataFrame], title: str) -> Figure:
    """A panel for each table of `gains.accuracy_and_cost`."""
    figure, axes = panels(1, len(tasks), (4.5 * len(tasks), 3.4), title)
    methods = list(dict.fromkeys(name for rows in tasks.values() for name in rows["method"]))
    marks = {"hue": "method", "hue_order": methods, "marker": "o", "ms": 9, "legend": False}
    for ax, (task, rows) in zip(axes[0], tasks.items(), strict=True):
        sns.lineplot(rows, x="passes", y="accuracy", estimator=None, ax=ax, **marks)
        for row in rows.to_dict("records"):
            text, place = f"{row['method']}, {row['budget']}", (row["passes"], row["accuracy"])
            ax.annotate(text, place, (0, 8), textcoords="offset points", ha="center")
        ax.margins(y=0.2)
        ax.set(title=task, ylabel="accuracy (%)", xlim=(0, 1.25 * rows["passes"].max()))
        ax.set_xlabel("passes of a picture through ResNet-18")
    return figure


def confusion(matrices: Mapping[str, pd.DataFrame]) -> Figure:
    classes = max(len(matrix) for matrix in matrices.values())
    side = min(3 + 0.3 * classes, 16)
    figure, axes = panels(1, len(matrices), (side * len(matrices), side), "Pictures by class")
    for ax, (name, matrix) in zip(axes[0], matrices.items(), strict=True):
        shares = matrix.div(matrix.sum(axis=1), axis=0)
        counts = matrix if classes <= 20 else False
        sns.heatmap(shares, annot=counts, fmt="d", cmap="Blues", vmin=0, vmax=1, cbar=False, ax=ax)
        ax.set(title=name, xlabel="predicted", ylabel="true")
        ax.tick_params(axis="y", rotation=0)
    return figure
