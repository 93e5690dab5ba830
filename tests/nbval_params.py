"""Print the params.yaml that nbval's copy of the notebooks runs with."""

import sys
from pathlib import Path

from ruamel.yaml import YAML

# PACS's four tasks run the same code, so one of each kind is trained: `make` trains them all.
PACS = ["pacs_photo_*", "pacs_band-?-photo_*", "pacs_to-sketch_*"]
ONLY = [*PACS, "office-home_*", "reid_*", "imagenet_*"]

yaml = YAML()
params = yaml.load(Path("params.yaml"))
params.update(only=ONLY, own_folder=None, ablate_on="reid")
yaml.dump(params, sys.stdout)
