"""How each area defect has changed."""

import numpy as np

from crackwatch.arrays import Points
from crackwatch.ground.compare.alignment import Carrier
from crackwatch.model import outlines
from crackwatch.model.findings import Defect, kind_of
from crackwatch.survey.reviewed import Reviewed, ReviewedSurvey

GROWN = 1.3


def beneath(
    defect: Defect, other: ReviewedSurvey, there: Carrier, back: Carrier
) -> list[tuple[Reviewed[Defect], Points]]:
    """The other survey's defects of its kind in its place, largest first, with their outlines on this segment."""
    if not (carried := there(defect.segment, np.array(defect.outline))):
        return []
    segment, outline, _ = carried
    alike = [each for each in other.defects_on(segment) if kind_of(each.finding.kind) == kind_of(defect.kind)]
    return [
        (each, returned[1])
        for each in sorted(alike, key=lambda each: -(each.finding.area_px or 0))
        if outlines.meet(outline, np.array(each.finding.outline), 4)
        and (returned := back(segment, np.array(each.finding.outline)))
    ]
