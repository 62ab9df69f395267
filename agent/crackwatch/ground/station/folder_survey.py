"""A survey folder, open for review."""

import base64
import threading
from collections import Counter
from pathlib import Path
from typing import Any

from crackwatch.findings.measuring import width_profile
from crackwatch.ground.station.shown import ShownSurvey, order_of, shown_alert, shown_finding, shown_segment
from crackwatch.model.cells import outlines
from crackwatch.model.findings import Crack
from crackwatch.model.patch import Patch
from crackwatch.stitch.mosaic import Canvas, render
from crackwatch.survey.comparison import PlacedChange
from crackwatch.survey.edit_log import EditLog
from crackwatch.survey.editing import perform
from crackwatch.survey.pictures import finding_photo, jpeg
from crackwatch.survey.reviewed import Reviewed, ReviewedSurvey
from crackwatch.survey.reviews import Review
from crackwatch.survey.store import Store

_MOSAIC_PIXELS = 6e6  # from nearer, the page shows the photos themselves
_THUMBNAIL_SIZE, _PROFILE_POINTS = (192, 144), 200
_ORIGINS = {"models": "The models found", "drawn": "As drawn", "reshaped": "As corrected"}


def _shown_review(review: Review) -> dict[str, Any]:
    return review.model_dump(include={"verdict", "orientation", "state", "note", "readings"}) | {
        "gauge": review.gauge_text
    }


def _with_left_out(patches: list[Patch]) -> list[Patch]:
    """The engineer must see what was left out, to tell whether that was right."""
    return [patch.with_all_taken_in() for patch in patches]


def _shown_photo(patch: Patch) -> dict[str, Any]:
    keyframe = patch.keyframe
    return {
        "keyframe": keyframe.id,
        "name": keyframe.photo or f"frame {keyframe.frame}",
        "size": keyframe.size,
        "pose": patch.surface_from_frame.tolist(),
        "pixel": patch.units_per_px,
        "outlines": None if patch.measurable.all() else outlines(patch.measurable, keyframe.size),
    }


class FolderSurvey(ShownSurvey):
    """Requests come on several threads, which take turns at the store. An agent may still be writing to it."""

    def __init__(self, store: Store) -> None:
        self.folder, self._store, self._lock, self._drawing = store.folder, store, threading.RLock(), threading.Lock()
        self._revision, self._map_revision, self._seen = 0, 0, (-1, -1)
        self._survey = ReviewedSurvey(store)
        self._shown: dict[str, tuple[object, dict[str, Any]]] = {}  # each with what it was made from
        self._changed: dict[str, int] = {}
        self._mosaics: dict[int, bytes] = {}
        self._refresh()

    def _refresh(self) -> None:
        with self._lock:
            if self._store.versions() == self._seen:
                return
            earlier = self._survey
            with self._store.transaction():
                self._store.hold_still()
                self._seen, self._survey = self._store.versions(), ReviewedSurvey(self._store, earlier)
                self._revision, log = self._revision + 1, EditLog(self._store)
                self._history = {
                    name: steps[-1].text if steps else None
                    for name, steps in (("undo", log.done), ("redo", log.undone))
                }
                if not self._map_revision or self._survey.map is not earlier.map:
                    self._show_map()
            before, self._shown = self._shown, dict(self._show_findings())
            self._changed |= {
                key: self._revision
                for key in before.keys() | self._shown.keys()
                if before.get(key) is not self._shown.get(key)
            }

    def _show_map(self) -> None:
        surface, missing = self._survey.map, self._store.missing_pictures(self._survey.map)
        self._map_revision, self._mosaics, self._alerts = self._revision, {}, list(self._store.events("alerts"))
        self._segments = [
            shown_segment(members, Canvas.round(_with_left_out(members), _MOSAIC_PIXELS), self._revision)
            | {
                "camera": None,
                "not_concrete": surface.is_left_out(members[0].face.id),
                "mm_per_px": self._survey.scales[members[0].face.id],
                "photos": [
                    _shown_photo(each) for each in members if each.measurable.any() and each.keyframe.id not in missing
                ],
            }
            for members in map(surface.members, sorted(surface.faces, key=surface.is_left_out))
        ]

    def _show_findings(self) -> list[tuple[str, tuple[object, dict[str, Any]]]]:
        survey = self._survey
        shown = [
            (key, known if (known := self._shown.get(key)) and known[0] is each else (each, self._shown_finding(each)))
            for key, each in survey.by_key.items()
        ]
        changes = survey.comparison.changes if survey.comparison else ()
        return shown + [
            (f"change-{each.change.id}", (each, self._shown_change(each))) for each in changes if each.paths
        ]

    def _shown_finding(self, each: Reviewed[Any]) -> dict[str, Any]:
        found = each.found
        said = f"{found.orientation}, {found.angle_deg:.0f}°, " if isinstance(found, Crack) else ""
        return shown_finding(each.finding, self._survey.map.faces[found.segment].subject, each.name) | {
            "thumbnail": f"{self._map_revision}-{found.size_text()}",
            "review": _shown_review(each.review),
            "found": f"{_ORIGINS[each.origin]}: {said}{found.size_text()}",
        }

    def _shown_change(self, placed: PlacedChange) -> dict[str, Any]:
        change, face = placed.change, self._survey.map.faces.get(placed.segment or 0)
        return {
            "key": f"change-{change.id}",
            "kind": "change",
            "name": change.name,
            "order": order_of(change.name),
            "title": f"{change.name}: {change.kind.replace('_', ' ')}",
            "size": change.text,
            "segment": placed.segment,
            "lines": {placed.segment: placed.paths},
            "element": face and face.subject.element,
            "thumbnail": bool(placed.before),
            "review": _shown_review(self._survey.change_reviews.get(change.id, Review())),
        }

    def heading(self) -> dict[str, Any]:
        with self._lock:
            self._refresh()
            counts = Counter(each.finding.orientation for each in self._survey.standing)
            return {"name": self.folder.resolve().name, "survey": self._store.survey_id, "counts": counts}

    def changes(self, since: int) -> dict[str, Any]:
        with self._lock:
            if since >= self._revision:
                return {"revision": self._revision}
            changed = [key for key, revision in self._changed.items() if revision > since]
            result = {
                "revision": self._revision,
                "findings": [self._shown[key][1] for key in changed if key in self._shown],
                "gone": [key for key in changed if key not in self._shown],
                "history": self._history,
            }
            if since >= self._map_revision:
                return result
            heirs = {
                f"{key.partition('-')[0]}-{old}": key
                for key, each in self._survey.by_key.items()
                for old in each.former_ids
            }
            return result | {"segments": self._segments, "alerts": [shown_alert(each, heirs) for each in self._alerts]}

    def mosaic(self, segment: int) -> bytes | None:
        with self._drawing:
            surface, mosaics = self._survey.map, self._mosaics
            if segment not in mosaics and (members := _with_left_out(surface.members(segment))):
                canvas = Canvas.round(members, _MOSAIC_PIXELS)
                mosaics[segment] = jpeg(render(members, surface.links_of(members), canvas, self._store.picture), 85)
            return mosaics.get(segment)

    def thumbnail(self, key: str, *, large: bool = False) -> bytes | None:
        """Of a change, it is the earlier survey's picture."""
        source, survey = self._shown.get(key, (None,))[0], self._survey
        if isinstance(source, PlacedChange):
            return base64.b64decode(source.before or "")
        if not isinstance(source, Reviewed):
            return None
        patches = survey.map.patches_of(source.found.keyframe)
        photo = finding_photo(source.found, patches, self._store.picture, _THUMBNAIL_SIZE, outlined=False)
        return None if photo is None else jpeg(photo)

    def photo_path(self, keyframe_id: int) -> Path:
        return self._store.picture_path(keyframe_id).resolve()

    def profile(self, crack_id: int) -> list[dict[str, Any]]:
        """Its width from one end to the other."""
        with self._lock:
            if not (lines := self._survey.corrected.lines.get(crack_id)):
                return []
            mm_per_px, (points, widths, are_bounds) = self._survey.scales[lines.face], width_profile(lines)
        widest = (widths * ~are_bounds == (widths * ~are_bounds).max()).nonzero()[0]
        chosen = sorted({*range(0, len(points), len(points) // _PROFILE_POINTS + 1), int(widest[len(widest) // 2])})
        return [
            {
                "segment": int(points["face"][index]),
                "place": points["place"][index].round(1).tolist(),
                "width": round(float(widths[index]) * (mm_per_px or 1), 2),
                "unit": "mm" if mm_per_px else "px",
                "bound": bool(are_bounds[index]),
                "widest": bool(index == widest[len(widest) // 2] and not are_bounds[index]),
            }
            for index in chosen
        ]

    def edit(self, operation: dict[str, Any]) -> dict[str, Any]:
        with self._lock:
            self._refresh()
            step = perform(self._survey, operation)
            self._refresh()
        return {"text": step.text, "finding": step.finding}
