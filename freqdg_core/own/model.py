"""A trained classifier in one file, with its class names. Loading it runs no code."""

import json
import os
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors
import torch
from PIL import Image
from torch import Tensor, nn

from freqdg_core.data.augment import MEAN, STD, as_input
from freqdg_core.data.folders import picture_paths
from freqdg_core.data.pictures import decode_all
from freqdg_core.errors import FreqdgError
from freqdg_core.inference import freeze
from freqdg_core.training import checkpoint, hardware
from freqdg_core.training.objectives import build
from freqdg_core.training.settings import Settings

FORMAT = 1
MODEL_FILE = "model.safetensors"
Source = str | Path | Image.Image


class Model(nn.Module):
    """`model(x)` maps RGB pictures in [0, 1], (N, 3, *model.size), to logits."""

    def __init__(self, settings: Settings, classes: list[str], domains: int, run_hash: str) -> None:
        super().__init__()
        self.settings, self.classes, self.size = settings, classes, settings.size
        self.domains, self.run_hash = domains, run_hash
        self.network = build(settings, len(classes), domains)
        self._fast: tuple[object, Callable[[Tensor], Tensor]] | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self._fast:  # this may be training, and fused optimizers do not mark weights as changed
            self._fast = None
        mean, std = x.new_tensor([MEAN, STD])[:, :, None, None]
        return self.network((x - mean) / std)

    def predict(self, sources: Source | Iterable[Source]) -> pd.DataFrame:
        """path, label and probability for picture files, folders of them and Pillow images."""
        pictures: list[Source] = []
        for source in [sources] if isinstance(sources, Source) else sources:
            if isinstance(source, Image.Image) or not os.path.isdir(source):
                pictures.append(source)
            elif found := picture_paths(Path(source)):
                pictures += found
            else:
                raise FreqdgError(f"{source} holds no pictures.")
        device, best = hardware.find_device(), list[tuple[int, float]]()
        network = self._frozen(device)
        decoded = decode_all(pictures, self.size, self.settings.centre_crop)
        while batch := list(islice(decoded, 32)):
            top = network(as_input(torch.from_numpy(np.stack(batch)).to(device))).softmax(1).max(1)
            best += zip(top.indices.tolist(), top.values.tolist(), strict=True)
        rows = [
            ("" if isinstance(source, Image.Image) else str(source), self.classes[i], probability)
            for source, (i, probability) in zip(pictures, best, strict=True)
        ]
        return pd.DataFrame(rows, columns=["path", "label", "probability"])

    def _frozen(self, device: torch.device) -> Callable[[Tensor], Tensor]:
        """Freezing takes longer than a prediction, so it is redone only when the weights change."""
        tensors = [*self.parameters(), *self.buffers()]
        state = [(tensor.data_ptr(), tensor._version) for tensor in tensors]
        if self._fast is None or self._fast[0] != state:
            bf16 = hardware.uses_bf16(self.settings, device)
            self._fast = state, freeze(self.network, device, bf16)
        return self._fast[1]

    def export_onnx(self, path: str | Path) -> None:
        """Input `pictures` and output `logits`, as in `forward`, for any size of batch."""
        self._fast = None
        example = torch.zeros(2, 3, *self.size, device=next(self.parameters()).device)
        program = torch.onnx.export(
            self.eval(),
            (example,),
            input_names=["pictures"],
            output_names=["logits"],
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
            verbose=False,
        )
        assert program is not None
        program.model.metadata_props["classes"] = json.dumps(self.classes)
        program.save(path, external_data=False)

    def save(self, folder: Path) -> None:
        about = {"classes": self.classes, "domains": self.domains, "run_hash": self.run_hash}
        about |= {"format": FORMAT, "settings": self.settings.model_dump()}
        weights = self.network.state_dict()
        checkpoint.save_tensors(folder / MODEL_FILE, weights, freqdg=json.dumps(about))


def load(path: str | Path) -> Model:
    """Open what `fit` wrote: its folder, or the model file alone."""
    file = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise FreqdgError(f"There is no model at {file}. If `fit` was stopped, run it again.")
    try:
        with safetensors.safe_open(file, "pt") as saved:
            about = json.loads(saved.metadata()["freqdg"])
            if (found := about.pop("format")) != FORMAT:
                raise FreqdgError(
                    f"{file} has format {found}; this release reads {FORMAT}. Upgrade."
                )
            model = Model(Settings(**about.pop("settings")), **about)
            model.network.load_state_dict({k: saved.get_tensor(k) for k in saved.keys()})  # noqa: SIM118
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise FreqdgError(f"{file} is damaged, or is not a freqdg model. Copy it again.") from error
    return model.eval()
