"""One resumable training loop for every network and recipe."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from crackwatch_export.checkpoint import Checkpoint
from crackwatch_export.data.photos import LabelledPhoto
from crackwatch_export.data.pool import MiningPool

_log = logging.getLogger(__name__)
_SAVE_EVERY_S, _LOG_EVERY_S = 60, 15


@dataclass(frozen=True)
class Budget:
    """Steps or minutes in all, those that a checkpoint has already taken included."""

    steps: int | None = None
    minutes: float | None = None
    cool_down: float = 0.2  # the last share of it, over which the learning rate falls to zero
    clock: Callable[[], float] = time.monotonic

    def left(self, state: Checkpoint) -> float:
        return 1 - (state.step / self.steps if self.steps else state.minutes / (self.minutes or 1))


@dataclass(frozen=True)
class Plan:
    """What a network is shown, and how it is corrected."""

    sample: Callable[[], LabelledPhoto]
    loss: Callable[[Sequence[LabelledPhoto]], tuple[Tensor, Tensor]]
    batch_size: int
    learning_rate: float
    sgd: bool = False
    warm_up_steps: int = 150


def _optimiser(state: Checkpoint, plan: Plan) -> torch.optim.Optimizer:
    parameters = list(state.network.parameters())
    alike = defaultdict(list)
    for name, value in state.network.named_parameters():
        alike[state.network.pace_of(name), 0.03 * (value.ndim > 1)].append(value)
    groups = [
        {"params": own, "pace": pace, "weight_decay": decay} for (pace, decay), own in sorted(alike.items())[::-1]
    ]
    optimiser = (
        torch.optim.SGD(parameters, momentum=0.9)
        if plan.sgd
        else torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    )
    if state.optimiser and len(state.optimiser["param_groups"]) == len(optimiser.param_groups):
        optimiser.load_state_dict(state.optimiser)
    return optimiser


def train(state: Checkpoint, plan: Plan, budget: Budget, out: Path) -> None:
    """Warms up, holds the learning rate, then cools down. Holding lets a run be extended without starting again."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    half = torch.cuda.is_bf16_supported() if device == "cuda" else torch.cpu._is_avx512_bf16_supported()
    network = state.network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser, first_step = _optimiser(state, plan), 0 if state.optimiser else state.step
    pool = MiningPool(plan.sample, network.fresh_share, state.step, upright=network.upright)
    losses: list[float] = []
    stepped_at = saved_at = logged_at = budget.clock()
    while (left := budget.left(state)) > 0:
        factor = min((state.step - first_step + 1) / plan.warm_up_steps, 1.0, left / max(budget.cool_down, 1e-9))
        for group in optimiser.param_groups:
            group["lr"] = plan.learning_rate * factor * group.get("pace", 1)
        with torch.autocast(device, torch.bfloat16, enabled=half):
            loss, hardness = plan.loss(pool.batch(plan.batch_size))
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0, foreach=True)
        optimiser.step()
        pool.report(hardness.tolist())
        losses.append(loss.item())
        now = budget.clock()
        state.step, state.minutes, stepped_at = state.step + 1, state.minutes + (now - stepped_at) / 60, now
        done = budget.left(state) <= 0
        if done or now - saved_at > _SAVE_EVERY_S:
            state.optimiser, saved_at = optimiser.state_dict(), now
            state.save(out)
        if done or now - logged_at > _LOG_EVERY_S:
            _log.info(
                "%s: %.0f%% done, step %d, loss %.4f, %.1f min",
                state.name, 100 * min(1 - budget.left(state), 1), state.step, sum(losses) / len(losses), state.minutes,
            )  # fmt: skip
            losses, logged_at = [], now
    network.cpu()
