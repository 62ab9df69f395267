"""One resumable training loop for every network."""

import logging
import time
from pathlib import Path

import torch

from crackwatch.arrays import Grey, Image
from crackwatch.errors import CrackwatchError
from crackwatch_export.checkpoint import Checkpoint, build
from crackwatch_export.data.photos import LabelledPhoto, Labeller
from crackwatch_export.data.pool import MiningPool
from crackwatch_export.data.samples import SampleMaker
from crackwatch_export.networks.base import Segmenter

_log = logging.getLogger(__name__)
_WARM_UP_STEPS = 150
_SAVE_EVERY_S = 60


def learning_rate_factor(step: int, first_step: int, steps: int, cool_down: int) -> float:
    """Warm up, hold, then fall to zero. Holding lets a run be extended without starting again."""
    return min((step - first_step + 1) / _WARM_UP_STEPS, 1.0, (steps - step) / max(cool_down, 1))


def labeller_from(path: Path) -> Labeller:
    network = Checkpoint.load(path).network.eval()
    if not isinstance(network, Segmenter):
        raise CrackwatchError(f"{path} is a detector; the teacher must be a segmenter")

    def label(image: Image) -> Grey:
        with torch.inference_mode():
            probability: Grey = network(torch.from_numpy(image)[None])[0, 0].mul(255).byte().numpy()
        return probability

    return label


def train(
    name: str, data: Path, out: Path, *, steps: int, cool_down: int, teacher: Path | None = None, seed: int = 0
) -> None:
    """Trains until the checkpoint `out` has taken `steps` steps, going on from it if it exists."""
    torch.manual_seed(seed)
    state = Checkpoint.load(out) if out.exists() else Checkpoint(name, build(name))
    if state.name != name:
        raise CrackwatchError(f"{out} holds {state.name}, not {name}")
    if state.step >= steps:
        _log.info("%s has already taken %d steps", out, state.step)
        return
    device = "cuda" if torch.cuda.is_available() else "cpu"
    half = torch.cuda.is_bf16_supported() if device == "cuda" else torch.cpu._is_avx512_bf16_supported()
    network = state.network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    groups = [
        {"params": [value for value in network.parameters() if value.ndim > 1], "weight_decay": 0.03},
        {"params": [value for value in network.parameters() if value.ndim <= 1], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    if state.optimiser:
        optimiser.load_state_dict(state.optimiser)
    first_step = 0 if state.optimiser else state.step
    maker = SampleMaker(data, seed + state.step, labeller_from(teacher) if teacher else None)

    def usable_sample() -> LabelledPhoto:
        while not network.accepts(sample := maker.sample(network.sample_px)):
            pass
        return sample

    pool = MiningPool(usable_sample, network.fresh_share, seed + state.step)
    losses, saved_at = [], time.monotonic()
    while state.step < steps:
        for group in optimiser.param_groups:
            group["lr"] = network.learning_rate * learning_rate_factor(state.step, first_step, steps, cool_down)
        with torch.autocast(device, torch.bfloat16, enabled=half):
            loss, hardness = network.loss(pool.batch(network.batch_size))
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0, foreach=True)
        optimiser.step()
        pool.report(hardness.tolist())
        losses.append(loss.item())
        state.step += 1
        if (elapsed := time.monotonic() - saved_at) > _SAVE_EVERY_S or state.step == steps:
            state.minutes += elapsed / 60
            state.optimiser = optimiser.state_dict()
            state.save(out)
            _log.info(
                "%s: step %d of %d, loss %.4f, %.0f min",
                name,
                state.step,
                steps,
                sum(losses) / len(losses),
                state.minutes,
            )
            losses, saved_at = [], time.monotonic()
