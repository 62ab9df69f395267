"""The area model's figures, summed over a set of photographs."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import cv2
import numpy as np

from crackwatch.findings.finder import CrackFinder
from crackwatch.model.findings import kind_of
from crackwatch_export.data.labels import Labels

_LARGE, _FOUND, _FLAGGED = 0.03, 0.25, 0.01  # of the picture; of the labelled area; of the picture


def score_areas(
    photos: Iterable[Labels], finder: CrackFinder, masks_show: str | None = None
) -> dict[str, dict[str, float]]:
    """By kind. `masks_show` names the kind of plain grey masks, which are otherwise cracks."""
    sums: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for labels in photos:
        _, areas = finder.areas_in(labels.image, cv2.cvtColor(labels.image, cv2.COLOR_BGR2GRAY), [])
        defects = [each.finding for each in areas.counted.values()]
        names = {kind_of(name): name for name in (*labels.masks, *labels.bare_boxes)} | {masks_show: "crack"}
        for kind in finder.inspector.areas.kinds if finder.inspector.areas else ():
            drawn, true = np.zeros(labels.size[::-1], np.uint8), labels.region(names.get(kind_of(kind), ""))
            for each in (each for each in defects if each.kind == kind):
                cv2.fillPoly(drawn, [np.round(each.outline).astype(np.int32)], (1,))
            found = drawn > 0
            large = bool(true.mean() > _LARGE)
            sums[kind].update(
                both=int((found & true).sum()),
                either=int((found | true).sum()),
                large=large,
                large_found=large and bool((found & true).sum() >= _FOUND * true.sum()),
                unlabelled=not true.any(),
                unlabelled_flagged=not true.any() and bool(found.mean() > _FLAGGED),
            )
    return {
        kind: {"iou": own["both"] / max(own["either"], 1)}
        | {key: int(own[key]) for key in ("large", "large_found", "unlabelled", "unlabelled_flagged")}
        for kind, own in sums.items()
    }
