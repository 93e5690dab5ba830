"""The one training loop: train, validate on the sources, keep the best, and only then test."""

import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from freqdg_core.errors import FreqdgError
from freqdg_core.training import checkpoint, evaluation
from freqdg_core.training.feed import rank_and_world
from freqdg_core.training.task import TaskData
from freqdg_core.training.trainer import Trainer

CHECKPOINT_SECONDS = float(os.environ.get("FREQDG_CHECKPOINT_SECONDS", 60))


def train(
    trainer: Trainer, data: TaskData, file: Path, report: Callable[[int], None]
) -> checkpoint.State:
    """Go on from the checkpoint in `file`, if there is one. `report` hears each finished step."""
    state, steps, count = checkpoint.resume(file, trainer), trainer.steps, data.settings.evaluations
    stops = {math.ceil(steps * i / count) for i in range(1, count + 1)}
    loss_sum = torch.tensor(state.loss_sum, device=trainer.device)
    began = saved = time.monotonic()
    earlier, leads = state.seconds, rank_and_world()[0] == 0
    report(state.step)
    while state.step < steps:
        loss_sum += trainer.step(state.step)
        state.step += 1
        report(state.step)
        due = time.monotonic() - saved > CHECKPOINT_SECONDS
        if due or state.step in stops or trainer.device.type == "cpu":  # else do not wait for a GPU
            state.loss_sum = loss_sum.item()
            if not math.isfinite(state.loss_sum):
                raise FreqdgError(f"The loss is not finite by step {state.step}. Lower `lr`.")
        if state.step in stops:
            _validate(trainer, data, state)
            loss_sum.zero_()
        state.seconds = earlier + time.monotonic() - began
        if leads and (due or (state.step == steps and state.seconds > CHECKPOINT_SECONDS)):
            checkpoint.save(file, trainer, state)
            saved = time.monotonic()
    return state


def _validate(trainer: Trainer, data: TaskData, state: checkpoint.State) -> None:
    since = state.curve[-1]["step"] if state.curve else 0
    point = {"step": state.step, "loss": state.loss_sum / (state.step - since)}
    state.curve.append(point)
    state.loss_sum = 0.0
    if data.settings.test_statistics == "whole-pictures":
        evaluation.refresh_statistics(trainer.model, data, data.train, 1024)
    if data.validation.empty:
        return
    logits = evaluation.outputs(trainer.model, data, data.validation)
    point["validation"] = evaluation.accuracy(logits, data.validation)
    # A network that is still fading is not the paper's, so it cannot be chosen.
    if state.step > trainer.fade_steps and point["validation"] >= state.best_accuracy:
        state.best_step, state.best_accuracy = state.step, point["validation"]
        state.best_weights = checkpoint.snapshot(trainer.model)


def test(
    trainer: Trainer, data: TaskData, state: checkpoint.State
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The last and the best checkpoint's scores, and the weights of the one that tables use."""
    weights = {"last": checkpoint.snapshot(trainer.model), "best": state.best_weights}
    results = {"last": {"step": state.step, "scores": evaluation.score(trainer.model, data)}}
    if state.best_step == state.step:
        results["best"] = results["last"]
    elif state.best_weights:
        trainer.model.load_state_dict(state.best_weights)
        results["best"] = {"step": state.best_step, "scores": evaluation.score(trainer.model, data)}
    return results, weights[data.settings.checkpoint]
