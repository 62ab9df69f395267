"""What an engineer has drawn, cut, joined, outlined and excluded, laid over the models' findings.

Each is stored by its place in the pictures, so it holds when later flights move the map or lengthen a crack.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from crackwatch.arrays import Array, Points
from crackwatch.findings import reshaping
from crackwatch.findings.census import Census
from crackwatch.findings.linking import Centrelines, placed
from crackwatch.findings.tracing import SAMPLE
from crackwatch.model import outlines
from crackwatch.model.findings import Crack, Defect, Position
from crackwatch.model.geometry import bounds, lengths, project
from crackwatch.model.patch import Face, Patch
from crackwatch.stitch.surface_map import SurfaceMap

EXCLUDED = "excluded"
REACH_PX = 40
_SAME_PLACE_PX, _LEAST_SHARED = 14, 0.3
_SAMPLE_FIELDS = ("xy", "radius", "width", "width_error", "resolved")

Place = list[float]  # a patch's id, and x and y in its frame


def place_of(surface: SurfaceMap, face: int, point: Points) -> Place:
    members = [patch for patch in surface.members(face) if patch.usable.any()] or surface.members(face)
    patch = min(members, key=lambda each: float(lengths(each.face.shape.shortest(each.middle - point))))
    return [patch.id, *patch.in_frame(point).round(2).tolist()]


def stored_samples(patch: Patch, samples: Array) -> dict[str, Any]:
    return {"patch": patch.id} | {
        name: np.nan_to_num(samples[name].astype(float)).round(3).tolist() for name in _SAMPLE_FIELDS
    }


def _placed_samples(surface: SurfaceMap, stored: dict[str, Any]) -> Array:
    samples = np.zeros(len(stored["xy"]), SAMPLE)
    for name in _SAMPLE_FIELDS:
        samples[name] = stored[name]
    samples["probability"], samples["width"] = 1, np.where(samples["width"] > 0, samples["width"], np.nan)
    return placed(surface.patches[stored["patch"]], samples, np.arange(len(samples)))


class Corrected:
    """`census` is called only if a crack is corrected, since it takes a while for a large survey."""

    def __init__(
        self,
        surface: SurfaceMap,
        cracks: dict[int, Crack],
        defects: dict[int, Defect],
        heirs: dict[int, int],
        census: Callable[[], Census],
    ) -> None:
        self._map, self._census, self.cracks, self.defects = surface, census, dict(cracks), dict(defects)
        self.heirs = dict(heirs)  # for each crack's id that has ended, the one that took it in
        self.origins: dict[tuple[str, int], str] = {}  # by kind and id, where it is not the models' own
        self.exclusions: list[Defect] = []
        self.excluded = 0  # findings that lie wholly in those
        self._reshaped: set[int] = set()

    @cached_property
    def lines(self) -> dict[int, Centrelines]:
        return {key: lines for key, lines in self._census().lines_by_id().items() if key in self.cracks}

    def apply(self, corrections: Sequence[dict[str, Any]], withdrawn: Collection[int]) -> None:
        """`withdrawn` are the ids of rejected areas."""
        handlers = {"draw": self._draw, "cut": self._cut, "join": self._join, "outline": self._outline}
        for correction in corrections:
            if self._map.patches.keys() >= set(correction["patches"]):
                handlers[correction["how"]](correction)
        self.exclusions = [each for each in self.defects.values() if each.kind == EXCLUDED and each.id not in withdrawn]
        for region in self.exclusions:
            self._exclude(region)
        for crack_id in self._reshaped:
            if lines := self.lines.get(crack_id):
                self.cracks[crack_id] = self._census().measured(lines, crack_id).finding
                self.origins.setdefault(("crack", crack_id), "reshaped")
            else:
                self.cracks.pop(crack_id, None)

    def former_ids(self) -> dict[int, list[int]]:
        former = defaultdict(list)
        for ended in self.heirs:
            former[self._heir(ended)].append(ended)
        return dict(former)

    def _heir(self, crack_id: int) -> int:
        return self._heir(self.heirs[crack_id]) if crack_id in self.heirs else crack_id

    def _located(self, place: Place) -> tuple[Face, Points]:
        patch = self._map.patches[int(place[0])]
        return patch.face, project(patch.surface_from_frame, np.array(place[1:]))

    def _keep(self, pieces: dict[int, Centrelines | None]) -> None:
        """As one crack, under the oldest of their ids."""
        kept, *ended = sorted(pieces)
        present = list(filter(None, pieces.values()))
        for other in ended:
            self.heirs[other] = kept
            self.lines.pop(other, None)
        self.lines[kept] = reshaping.united(present, self._map.faces[present[0].face])
        self._reshaped.update(pieces)

    def _draw(self, correction: dict[str, Any]) -> None:
        """A drawn line replaces what the models find in the same place, now or on a later flight."""
        points = np.concatenate([_placed_samples(self._map, each) for each in correction["stretches"]])
        face = self._map.faces[int(points["face"][0])]
        points = points[points["face"] == face.id]
        tree = scipy.spatial.KDTree(face.shape.in_space(points["xy"]))
        pieces: dict[int, Centrelines | None] = {
            correction["id"]: Centrelines(face.id, points, [np.arange(len(points))])
        }
        apart, reach = set(map(self._heir, correction["apart"])), _SAME_PLACE_PX * float(points["scale"].max())
        for crack_id, lines in self.lines.items():
            if lines.face == face.id and crack_id not in apart:
                beneath = tree.query(face.shape.in_space(lines.points["xy"]), distance_upper_bound=reach)[0] < reach
                if beneath.sum() >= _LEAST_SHARED * min(len(points), len(beneath)):
                    rest = reshaping.without(lines, beneath)
                    pieces[crack_id] = rest if rest and rest.face == face.id else None
        self.origins["crack", min(pieces)] = "drawn"
        self._keep(pieces)

    def _cut(self, correction: dict[str, Any]) -> None:
        """The piece on which `side` lies gets the `id`, or is dropped if there is none."""
        (face, place), side = self._located(correction["at"]), self._located(correction["side"])
        crack_id = self._heir(correction["crack"])
        if (lines := self.lines.get(crack_id)) and reshaping.distances(lines, face, place).min() < REACH_PX:
            pieces = sorted(reshaping.cut(lines, face, place), key=lambda each: reshaping.distances(each, *side).min())
            if len(pieces) == 2:
                self.lines[crack_id] = pieces[1]
                self._reshaped.add(crack_id)
                if correction["id"]:
                    self._keep({correction["id"]: pieces[0]})

    def _join(self, correction: dict[str, Any]) -> None:
        pieces = {key: self.lines[key] for key in map(self._heir, correction["cracks"]) if key in self.lines}
        if len(pieces) > 1 and len({lines.face for lines in pieces.values()}) == 1:
            self._keep(dict(pieces))

    def _outline(self, correction: dict[str, Any]) -> None:
        faces, points = zip(*map(self._located, correction["places"]), strict=True)
        keyframe = self._map.patches[correction["patches"][0]].keyframe
        outline = faces[0].shape.unbroken(np.array(points)).round(1).tolist()
        self.defects[correction["id"]] = Defect(
            correction["id"], faces[0].id, correction["kind"], 1.0, tuple(bounds(np.array(outline)).tolist()),
            keyframe.id, outline,
            seen_at=keyframe.telemetry.time, position=Position.of(keyframe.telemetry),
        )  # fmt: skip
        self.origins["defect", correction["id"]] = "drawn"

    def _exclude(self, region: Defect) -> None:
        outline, shape = np.array(region.outline), self._map.faces[region.segment].shape

        def within(points: Points) -> Array:
            return outlines.contains(outline, outline.mean(axis=0) + shape.shortest(points - outline.mean(axis=0)))

        for crack_id, lines in list(self.lines.items()):
            if (dropped := (lines.points["face"] == region.segment) & within(lines.points["place"])).any():
                self._reshaped.add(crack_id)
                del self.lines[crack_id]
                if rest := reshaping.without(lines, dropped):
                    self.lines[crack_id] = rest
                self.excluded += rest is None
        for defect in list(self.defects.values()):
            if (
                defect.kind != EXCLUDED
                and defect.segment == region.segment
                and within(np.array(defect.outline)).mean() > 0.5
            ):
                del self.defects[defect.id]
                self.excluded += 1
