"""Readers for PACS, Office-Home, ImageNet and a user's own folder."""

from pathlib import Path

import pandas as pd

from freqdg_core.data.catalogue import PACS, require
from freqdg_core.data.download import list_name, pacs_lists
from freqdg_core.data.folders import hold_out, scan
from freqdg_core.errors import FreqdgError
from freqdg_core.files import file_digest


def pacs(root: Path) -> pd.DataFrame:
    folder, _ = require(root, tuple(PACS))
    samples = pd.concat([scan(folder / d).assign(domain=d) for d in PACS], ignore_index=True)
    lists = pacs_lists(root)
    if lists is None:
        raise FreqdgError(f"{root} has no split lists. Run `freqdg download pacs` to add them.")
    # A list's class numbers count from 1 and its base names repeat, so only whole paths are used.
    listed = {
        "/".join(line.split()[0].split("/")[-3:])
        for domain in PACS
        for line in (lists / list_name(domain)).read_text(encoding="utf-8-sig").splitlines()
        if line.strip()
    }
    keys = samples["domain"] + "/" + samples["label"] + "/" + samples["name"]
    held = keys.isin(listed)
    if missing := sorted(listed - set(keys)):
        raise FreqdgError(f"{root} is incomplete: {missing[0]} is missing. Copy it again.")
    cells = held.groupby([samples["domain"], samples["label"]])
    if (cells.sum() < cells.size() // 10 + 1).any():
        raise FreqdgError(f"The split lists in {lists} are incomplete. Copy them again.")
    return samples.assign(split=held.map({True: "validation", False: "train"}))


def office_home(root: Path) -> pd.DataFrame:
    samples = scan(root)
    domains = samples["domain"].str.lower().str.replace(r"real.?world", "real_world", regex=True)
    # File names differ between copies, so the split is seeded by content. Within a class
    # that also keeps most byte duplicates on one side of it.
    names = [file_digest(path) for path in samples["path"]]
    samples = samples.assign(domain=domains, label=samples["label"].str.lower(), name=names)
    return samples.assign(split=hold_out(samples))


def imagenet(root: Path) -> pd.DataFrame:
    folder, _ = require(root, ("train", "val"))
    splits = {"train": "train", "val": "validation"}
    parts = [scan(folder / name).assign(domain="imagenet", split=splits[name]) for name in splits]
    return pd.concat(parts, ignore_index=True)


def own(root: Path) -> pd.DataFrame:
    samples = scan(root)
    if samples["label"].nunique() < 2:
        raise FreqdgError(
            f"{root} has only the class '{samples['label'][0]}'. It needs at least two."
        )
    # A domain that brings its own validation pictures keeps them.
    given = (samples["split"] == "validation").groupby(samples["domain"]).transform("any")
    free = ~given & (samples["split"] != "test")
    samples.loc[free, "split"] = hold_out(samples[free])
    return samples
