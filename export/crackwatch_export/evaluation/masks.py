"""A segmenter's figures, summed over a set of photographs."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey, Image, Mask, Points
from crackwatch.findings.finder import Findings
from crackwatch.model.geometry import resampled
from crackwatch.simulate.scoring import Tally, centreline, centreline_tally, within

TOLERANCE_PX = 4
_THRESHOLDS = np.arange(1, 10) / 10
_PATCH_MARGIN_PX = 32  # the paper takes no patch that crosses the border
_LEAST_CRACK_PX = 100
_WIDTH_CLASSES = {"under 4 px": 4, "4 to 8 px": 8, "8 to 16 px": 16, "over 16 px": np.inf}


@dataclass(frozen=True)
class Truth:
    mask: Mask
    line: Points

    @classmethod
    def of(cls, mask: Mask) -> "Truth":
        return cls(mask, centreline(mask))


@dataclass
class MaskScore:
    tolerance_px: float = TOLERANCE_PX
    centreline: Tally = field(default_factory=Tally)
    pixels: Tally = field(default_factory=Tally)
    false_cracks: int = 0
    megapixels: float = 0
    found_by_width: defaultdict[str, list[bool]] = field(default_factory=lambda: defaultdict(list))
    histograms: Array = field(default_factory=lambda: np.zeros((2, 256)))  # of probability: sound, then cracked

    def add(self, findings: Findings, probability: Grey, truth: Truth) -> Points:
        """Returns the centreline that was found."""
        mask = findings.mask > 0
        line, both = centreline(mask), int((mask & truth.mask).sum())
        self.centreline += centreline_tally(line, truth.line, self.tolerance_px)
        self.pixels += Tally(both, int(mask.sum()), both, int(truth.mask.sum()))
        self.megapixels += mask.size / 1e6
        for crack in findings.cracks:
            points = np.vstack([resampled(np.array(path), 2) for path in crack.paths])
            self.false_cracks += int(within(points, truth.line, max(2 * TOLERANCE_PX, self.tolerance_px)).mean() < 0.2)
        self._add_whole_cracks(truth, within(truth.line, line, self.tolerance_px))
        inner = np.s_[_PATCH_MARGIN_PX:-_PATCH_MARGIN_PX, _PATCH_MARGIN_PX:-_PATCH_MARGIN_PX]
        for label in (0, 1):
            self.histograms[label] += np.bincount(probability[inner][truth.mask[inner] == label], minlength=256)
        return line

    def _add_whole_cracks(self, truth: Truth, hit: Array) -> None:
        """A labelled crack counts as found if half of its centreline is."""
        _, labels, stats, _ = cv2.connectedComponentsWithStats(truth.mask.astype(np.uint8))
        owner = labels[truth.line[:, 1], truth.line[:, 0]]
        for label, length in zip(*np.unique(owner, return_counts=True), strict=True):
            if length >= _LEAST_CRACK_PX:
                width = stats[label, cv2.CC_STAT_AREA] / length
                name = next(name for name, limit in _WIDTH_CLASSES.items() if width < limit)
                self.found_by_width[name].append(bool(hit[owner == label].mean() >= 0.5))

    def figures(self) -> dict[str, Any]:
        return {
            "centreline": {
                "f1": self.centreline.f1,
                "precision": self.centreline.precision,
                "recall": self.centreline.recall,
            },
            "pixel_f1": self.pixels.f1,
            "false_cracks_per_mpx": self.false_cracks / self.megapixels,
            "cracks_found_by_label_width": {
                name: f"{sum(found)} of {len(found)}" for name in _WIDTH_CLASSES if (found := self.found_by_width[name])
            },
            "balanced_patches": balanced_figures(self.histograms),
        }


def balanced_figures(histograms: Array) -> dict[str, dict[str, float]]:
    """Accuracy and F1 by threshold. Equal weight for both classes is what equally many patches of each would give."""
    shares, figures = histograms / np.maximum(histograms.sum(axis=1, keepdims=True), 1), {}
    for threshold in _THRESHOLDS:
        false, true = shares[:, np.arange(256) > 255 * threshold].sum(axis=1).tolist()
        figures[f"{threshold:g}"] = {"accuracy": (true + 1 - false) / 2, "f1": 2 * true / (1 + true + false)}
    return figures


def ridge_probability(image: Image) -> Grey:
    """The baseline with no learning: the Hessian's dark-line response at three scales, against its median."""
    grey = np.log(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.float32) + 20)
    response = np.zeros_like(grey)
    for sigma in (1.2, 2.4, 4.8):
        smooth = cv2.GaussianBlur(grey, (0, 0), sigma)
        xx, yy, xy = (cv2.Sobel(smooth, cv2.CV_32F, dx, dy) for dx, dy in ((2, 0), (0, 2), (1, 1)))
        mean, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
        line = np.maximum(mean + spread - np.abs(mean - spread), 0)
        response = np.maximum(response, line / (np.median(spread[::4, ::4]) + 1e-6))
    return np.asarray(255 / (1 + np.exp(5 - response.clip(0, 30))), np.uint8)
