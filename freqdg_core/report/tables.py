"""Every table of the two papers, and the list of all tables."""

from collections.abc import Iterable
from typing import Any

from freqdg_core.data.catalogue import OFFICE_HOME, PACS
from freqdg_core.report.measures import (
    LABELS,
    Cell,
    Columns,
    Measure,
    Table,
    by_method,
    from_each_source,
    leave_one_out,
    single_source,
    with_mean,
)
from freqdg_core.report.our_tables import plus_tables, trial_tables
from freqdg_core.training.params import Params, imagenet_task
from freqdg_core.training.settings import VALIDATION, Task

SHORT = {"market1501": "MA", "msmt17": "MS", "cuhk03": "C3", "cuhk02": "C2", "cuhk-sysu": "CS"}
SHORT |= {"cuhk01": "CUHK01", "viper": "VIPeR", "prid": "PRID", "grid": "GRID", "ilids": "iLIDS"}
ABLATIONS = {
    "dff-t1": (
        "filtering in the frequency or the original space",
        {
            "Base": "erm",
            "FFC": "ffc",
            "Original space, local": "original-local",
            "Original space, global": "original-global",
            "DFF": "dff",
        },
    ),
    "dff-t2": (
        "kinds of mask",
        {
            "Base": "erm",
            "Task, channels": "task-channel",
            "Task, frequencies": "task-frequency",
            "Instance, channels": "instance-channel",
            "Instance, frequencies": "dff",
        },
    ),
    "dff-t3": (
        "one branch or two",
        {
            "Base": "erm",
            "FFC, one branch": "ffc-ratio-100",
            "FFC, two branches": "ffc",
            "DFF, one branch": "dff-ratio-100",
            "DFF, two branches": "dff",
        },
    ),
    "dff-t10": ("wavelets", {"Base": "erm", "db3": "dff-db3", "Haar": "dff-haar", "FFT": "dff"}),
    "dff-t11": ("axes of the FFT", {"Base": "erm", "C, H and W": "dff-chw", "H and W": "dff"}),
    "dff-t12": (
        "the global share of the channels",
        {
            "r = 0": "erm",
            "r = 0.25": "dff-ratio-25",
            "r = 0.5": "dff",
            "r = 0.75": "dff-ratio-75",
            "r = 1": "dff-ratio-100",
        },
    ),
}


def reid(params: Params, protocol: Any) -> Columns:
    columns = {}
    for entry in params.reid_protocols[protocol]:
        task = Task(dataset="reid", protocol=protocol, **entry.model_dump())
        sources = "+".join(SHORT[name] for name in task.sources)
        start = (
            ""
            if protocol == "protocol-5"
            else f"Com-({sources}) "
            if task.combine
            else f"{sources} "
        )
        for target in task.targets:
            for metric in ("mAP", "R1"):
                name = f"{start}→ {SHORT[target]} {metric}"
                columns[name] = [Measure("reid", task, target, metric)]
    return columns


def fd_tables(params: Params, dataset: str, domains: list[str]) -> dict[str, Table]:
    first, methods = domains[0], params.comparisons["single-source"]
    task = single_source(dataset, domains, first)
    targets = {f"→ {t}": [Measure("fd", task, t)] for t in task.targets}

    # These score on validation pictures, so those pictures must not also choose the checkpoint.
    def on_band(source: str, band: int) -> Cell:
        task = Task(dataset=dataset, protocol=f"band-{band}", sources=(source,))
        return [Measure("fd", task, VALIDATION, fixed={"band": band, "checkpoint": "last"})]

    bands = {source: {f"F{k}": on_band(source, k) for k in range(1, 7)} for source in domains}
    metrics = {f"F{k}": f"band{k}" for k in range(1, 7)} | {"Whole": "accuracy"}
    slices = {
        name: [Measure("fd", task, VALIDATION, metric, checkpoint="last")]
        for name, metric in metrics.items()
    }
    learners = {"Trained on the band": bands[first], **by_method(["erm", "fd"], slices)}
    tables = {
        "fd-t2": (
            "FD Table 2: from one source to the others",
            by_method(methods, from_each_source(dataset, domains)),
        ),
        "fd-t3": (
            f"FD Table 3: from {first} to each target",
            by_method(methods, with_mean(targets)),
        ),
        "fd-t1": ("FD Table 1: trained and validated on one band", bands),
        "fd-f3": (f"FD Figure 3's numbers: each band of {first}", learners),
    }
    return {
        k: Table(f"{t}, accuracy (%)", rows, dataset == "pacs") for k, (t, rows) in tables.items()
    }


def all_tables(
    params: Params, dataset: str = "pacs", domains: Iterable[str] = PACS, ablate_on: str = "reid"
) -> dict[str, Table]:
    """The most valuable come first. A user's `dataset` and `domains` may stand in for PACS."""
    domains, compare = list(domains), params.comparisons
    held_out = leave_one_out("dff", dataset, domains)
    office = leave_one_out("office-home", "office-home", list(OFFICE_HOME))
    people = {LABELS.get(m, m) if m != "erm" else "Base": m for m in compare["reid"]}
    small, large = reid(params, "protocol-5"), reid(params, "protocol-3")
    for metric in ("mAP", "R1"):
        small[f"Mean {metric}"] = [c[0] for name, c in small.items() if name.endswith(metric)]
    imagenet = {
        f"{prefix}ResNet-{depth}": {
            "Top-1": [
                Measure(
                    "imagenet",
                    imagenet_task(depth),
                    VALIDATION,
                    "accuracy",
                    method,
                    {"depth": depth},
                )
            ]
        }
        for depth in (18, 50)
        for prefix, method in (("", "erm"), ("DFF-", "dff"))
    }
    tables = {
        "dff-t9": Table(
            "DFF Table 9: leave one domain out, accuracy (%)",
            by_method(compare["leave-one-out"], held_out),
            dataset == "pacs",
        ),
        **fd_tables(params, dataset, domains),
        **plus_tables(params, dataset, domains),
        "dff-t4": Table(
            "DFF Table 4: Office-Home, accuracy (%)", by_method(compare["office-home"], office)
        ),
        "dff-t14": Table(
            "DFF Table 14: supervised ReID, and from Market-1501 to CUHK01 (%)",
            by_method(people, reid(params, "supervised")),
        ),
        "dff-t6": Table(
            "DFF Table 6: ReID protocols 3 and 4 (%)",
            by_method(people, large | reid(params, "protocol-4")),
        ),
        "dff-t5": Table("DFF Table 5: ReID protocol 5 (%)", by_method(people, small)),
    }
    as_printed = ablate_on == "reid"
    for key, (subject, rows) in ABLATIONS.items():
        title = f"DFF Table {key.removeprefix('dff-t')}: {subject} (%)"
        if not as_printed:
            title = f"Ours, not the paper's: {title}, moved from ReID to leave-one-out accuracy"
        tables[key] = Table(title, by_method(rows, large if as_printed else held_out), as_printed)
    for number in (7, 13):  # the paper prints it twice
        tables[f"dff-t{number}"] = Table(
            f"DFF Table {number}: size and ImageNet top-1 (%)", imagenet
        )
    return tables | trial_tables(params)
