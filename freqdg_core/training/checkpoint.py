"""All that a killed run needs in order to go on. Safetensors, so loading runs no code."""

import json
import logging
from dataclasses import dataclass, field
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from freqdg_core.files import write_bytes
from freqdg_core.training.trainer import Trainer


@dataclass
class State:
    step: int = 0
    seconds: float = 0.0
    loss_sum: float = 0.0  # since the last point of the curve
    curve: list[dict[str, float]] = field(default_factory=list)
    best_step: int = 0
    best_accuracy: float = -1.0
    best_weights: dict[str, Tensor] = field(default_factory=dict)


def snapshot(model: nn.Module) -> dict[str, Tensor]:
    return {name: value.to("cpu", copy=True) for name, value in model.state_dict().items()}


def save_tensors(path: Path, tensors: dict[str, Tensor], **metadata: str) -> None:
    packed = {name: value.cpu().contiguous() for name, value in tensors.items()}
    write_bytes(path, safetensors.torch.save(packed, metadata))


def save(path: Path, trainer: Trainer, state: State) -> None:
    groups = {"model": trainer.model.state_dict(), "best": state.best_weights}
    groups |= {str(i): values for i, values in trainer.optimizer.state_dict()["state"].items()}
    groups["random"] = {"cpu": torch.get_rng_state()}
    if trainer.device.type == "cuda":
        groups["random"]["cuda"] = torch.cuda.get_rng_state(trainer.device)
    tensors = {f"{g}/{name}": value for g, group in groups.items() for name, value in group.items()}
    save_tensors(path, tensors, state=json.dumps({**vars(state), "best_weights": {}}))


def resume(path: Path, trainer: Trainer) -> State:
    if not path.exists():
        return State()
    groups: dict[str, dict[str, Tensor]] = {}
    try:
        with safetensors.safe_open(path, "pt") as file:
            state = State(**json.loads(file.metadata()["state"]))
            for key in file.keys():  # noqa: SIM118
                group, name = key.split("/", 1)
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
    except safetensors.SafetensorError:
        logging.getLogger(__name__).warning("%s is damaged, so that run starts again.", path)
        return State()
    trainer.model.load_state_dict(groups.pop("model"))
    state.best_weights, random = groups.pop("best", {}), groups.pop("random")
    torch.set_rng_state(random["cpu"])
    if trainer.device.type == "cuda" and "cuda" in random:
        torch.cuda.set_rng_state(random["cuda"], trainer.device)
    # Fused optimizers walk raw memory, so each buffer needs its weight's layout back.
    weights = [weight for group in trainer.optimizer.param_groups for weight in group["params"]]
    buffers = {
        int(i): {
            name: torch.empty_like(weights[int(i)]).copy_(value) if name != "step" else value
            for name, value in group.items()
        }
        for i, group in groups.items()
    }
    trainer.optimizer.load_state_dict({**trainer.optimizer.state_dict(), "state": buffers})
    return state
