"""A checkout: its params.yaml and its folders. Every `dvc repro` runs this, so it stays light."""

import os
import shutil
from pathlib import Path

from freqdg_core.data.catalogue import OWN, REID, Shelf
from freqdg_core.errors import FreqdgError
from freqdg_core.files import write_bytes
from freqdg_core.training.params import read_params


class Project:
    def __init__(self, profile: str | None = None) -> None:
        folders = [f for f in (Path.cwd(), *Path.cwd().parents) if (f / "params.yaml").exists()]
        if not folders:
            raise FreqdgError("There is no params.yaml here or above. Run this in a freqdg clone.")
        self.root = root = folders[0]
        self.params = read_params(root / "params.yaml", profile or os.environ.get("FREQDG_PROFILE"))
        self.reference = root / "reference"
        self.runs = root / os.environ.get("FREQDG_RUNS", "runs")
        self.results = root / os.environ.get("FREQDG_RESULTS", "results") / self.params.profile
        own = self.params.own_folder
        folder = root / Path(own).expanduser() if own else None
        if folder and not folder.is_dir():
            raise FreqdgError(f"params.yaml: own_folder: {folder} is not a folder.")
        self.shelf = Shelf(root / "data", self.params.active.drawn, folder)

    def download(self) -> None:
        from freqdg_core.data.download import download

        for name in self.params.active.download:
            if name != "pacs" or not self.shelf.own:
                download(name, self.shelf.data)

    def take_inventory(self) -> None:
        """One small file per data set, grouped as the notebooks depend on them."""
        params, profile = self.params, self.params.active
        layers = [profile.all, *profile.recipes.values(), *profile.methods.values()]
        layers += [*params.recipes.values(), *params.methods.values()]
        shared = ("imagenet",) if any(layer.get("start") == "imagenet" for layer in layers) else ()
        groups = {
            "pacs": (OWN if self.shelf.own else "pacs", *shared),
            "office-home": ("office-home", *shared),
            "imagenet": ("imagenet",),
            "reid": (*REID, *shared),
        }
        lines = {name: self.shelf.inventory(name) for name in set().union(*groups.values())}
        shutil.rmtree(self.results / "inventory", ignore_errors=True)
        for group, names in groups.items():
            for name in names:
                write_bytes(self.results / "inventory" / group / name, f"{lines[name]}\n".encode())
        # For notebooks that read no data. DVC warns about an empty file.
        write_bytes(self.results / "inventory" / "none", b"no data\n")
