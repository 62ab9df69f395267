"""Puts data, a network and a recipe together."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from crackwatch.arrays import Grey, Image
from crackwatch.errors import CrackwatchError
from crackwatch.model.findings import kind_of
from crackwatch_export.checkpoint import Checkpoint
from crackwatch_export.data import samples
from crackwatch_export.data.areas.samples import AreaSampleMaker
from crackwatch_export.data.areas.sources import DEFECTS, AreaSources
from crackwatch_export.data.formats import Colour, read_labels
from crackwatch_export.data.labels import Labels, is_crack
from crackwatch_export.data.patches import PatchMaker
from crackwatch_export.data.photos import MAX_CLASSES, LabelledPhoto, Labeller
from crackwatch_export.evaluation.masks import balanced_figures
from crackwatch_export.networks.base import Network, Segmenter
from crackwatch_export.networks.doc_cracknet import DocCrackNet
from crackwatch_export.training import Budget, Plan, train

_log = logging.getLogger(__name__)
_PAPER_BATCH, _PAPER_LEARNING_RATE, _PAPER_HELD_OUT = 32, 0.01, 0.3
_SWEEP_BATCHES = 200


def read_sets(paths: Sequence[Path], colours: dict[Colour, str] | None = None) -> list[Labels]:
    photos = [labels for path in paths for labels in read_labels(path, colours)]
    if not any(photo.masks or photo.bare_boxes for photo in photos):
        raise CrackwatchError(f"nothing is labelled in {', '.join(map(str, paths))}")
    return photos


def class_names(photos: Sequence[Labels]) -> list[str]:
    """Those that are labelled. All kinds of crack are one class, which comes first."""
    names = {name for photo in photos for name in (*photo.masks, *photo.bare_boxes)}
    classes = ["crack", *sorted(name for name in names if not is_crack(name))]
    if len(classes) > MAX_CLASSES:
        raise CrackwatchError(f"the data has {len(classes)} classes; choose up to {MAX_CLASSES} with --classes")
    return classes


def labeller_from(path: Path) -> Labeller:
    network = Checkpoint.load(path).network.eval()
    if not isinstance(network, Segmenter):
        raise CrackwatchError(f"{path} is a detector; the teacher must be a segmenter")

    def label(image: Image) -> Grey:
        with torch.inference_mode():
            probability: Grey = network(torch.from_numpy(image)[None])[0, 0].mul(255).byte().numpy()
        return probability

    return label


def dense_plan(network: Network, sources: list[samples.Source], seed: int, pace: float = 1.0) -> Plan:
    """Whole crops with generated cracks and look-alikes: how the shipped models were trained."""
    maker = samples.SampleMaker(sources, seed)

    def usable_sample() -> LabelledPhoto:
        while not network.accepts(sample := maker.sample(network.sample_px)):
            pass
        return sample

    return Plan(usable_sample, network.loss, network.batch_size, network.learning_rate * pace)


def area_plan(network: Network, sources: AreaSources, seed: int, pace: float = 1.0) -> Plan:
    maker = AreaSampleMaker(sources, seed, network.sample_px)
    return Plan(maker.sample, network.loss, network.batch_size, network.learning_rate * pace, warm_up_steps=15)


def area_classes(names: Sequence[str]) -> list[str]:
    """The shipped ones first, so that they are never forgotten."""
    return list(dict.fromkeys([*DEFECTS, *(kind_of(name) for name in names if not is_crack(name))]))


def follow_paper(
    state: Checkpoint, photos: list[Labels], budget: Budget, out: Path, seed: int
) -> dict[str, dict[str, float]]:
    """Trains DOC-CrackNet patch by patch on 70% of the photos, and gives the threshold sweep on the rest."""
    network = state.network
    if not isinstance(network, DocCrackNet):
        raise CrackwatchError(f"the paper's recipe is for doc-cracknet, not {state.name}")
    order = np.random.default_rng(seed).permutation(len(photos))
    held_out, kept = (
        [photos[index] for index in part] for part in np.split(order, [round(_PAPER_HELD_OUT * len(order))])
    )
    if not all(any(photo.crack().any() for photo in part) for part in (held_out, kept)):
        raise CrackwatchError("both parts of the 70/30 split need a photo with an outlined crack; add photos")
    maker = PatchMaker(kept, seed + state.step, augment=True)
    plan = Plan(
        lambda: maker.sample(network.context_px), network.patch_loss, _PAPER_BATCH, _PAPER_LEARNING_RATE, sgd=True
    )
    train(state, plan, budget, out)
    unseen, histograms = PatchMaker(held_out, seed, augment=False), np.zeros((2, 256))
    for _ in range(min(_SWEEP_BATCHES, 4 * len(held_out))):
        batch = [unseen.sample(network.context_px) for _ in range(_PAPER_BATCH)]
        with torch.inference_mode():
            levels = network.centre_logits(batch).sigmoid().mul(255).long().numpy()
        for patch, level in zip(batch, levels, strict=True):
            histograms[int(patch.crack.any()), level] += 1
    sweep = balanced_figures(histograms)
    for threshold, figures in sweep.items():
        _log.info("threshold %s: accuracy %.4f, F1 %.4f", threshold, figures["accuracy"], figures["f1"])
    state.threshold = float(max(sweep, key=lambda threshold: sweep[threshold]["f1"]))
    state.save(out)
    return sweep
