"""A survey folder, open for review."""

import threading
from collections import Counter
from pathlib import Path
from typing import Any

from crackwatch.errors import CrackwatchError
from crackwatch.ground.station.shown import ShownCrack, ShownSurvey, shown_segment
from crackwatch.model.geometry import Size
from crackwatch.stitch.mosaic import Canvas, render
from crackwatch.survey.pictures import crack_photo, jpeg
from crackwatch.survey.reviews import Review, reviewed_cracks, save_review
from crackwatch.survey.store import Store

_MOSAIC_PIXELS = 16e6  # the most that a tablet's browser draws
_THUMBNAIL_SIZE, _PHOTO_SIZE = (192, 144), (1600, 1200)


class FolderSurvey(ShownSurvey):
    """Each request opens the store anew, since requests come on several threads and an agent may still be writing."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._lock = folder, threading.Lock()
        self._revision, self._seen, self._map_version = 0, (-1, -1), -1
        self._cracks: dict[int, dict[str, Any]] = {}
        self._changed: dict[int, int] = {}
        self._rest: dict[str, Any] = {}
        self._mosaics: dict[int, bytes] = {}
        self._refresh()

    def _refresh(self) -> None:
        with self._lock, Store.open(self.folder) as store:
            self.survey = store.survey_id
            if (versions := store.versions()) == self._seen:
                return
            self._revision, self._seen = self._revision + 1, versions
            before, self._cracks = (
                self._cracks,
                {
                    each.crack.id: {
                        key: value for key, value in each.crack.as_json().items() if key in ShownCrack.model_fields
                    }
                    | {
                        "thumbnail": 1 + versions[0],
                        "review": each.review.model_dump(),
                        "found": f"{each.found.orientation}, {each.found.size_text()}",
                    }
                    for each in reviewed_cracks(store)
                },
            )
            self._changed |= {
                key: self._revision
                for key in before.keys() | self._cracks.keys()
                if before.get(key) != self._cracks.get(key)
            }
            if versions[0] != self._map_version:
                self._map_version, self._map, self._mosaics = versions[0], store.surface_map(), {}
                self._rest = {
                    "segments": [
                        shown_segment(members, Canvas.round(members, _MOSAIC_PIXELS), versions[0]) | {"camera": None}
                        for members in map(self._map.members, self._map.faces)
                    ],
                    "defects": [vars(each.finding) for each in store.defects()],
                    "alerts": list(store.events("alerts")),
                }

    def heading(self) -> dict[str, Any]:
        self._refresh()
        cracks = self._cracks.values()
        return {
            "name": self.folder.resolve().name,
            "survey": self.survey,
            "counts": Counter(crack["orientation"] for crack in cracks if crack["review"]["verdict"] != "rejected"),
            "unreviewed": sum(crack["review"]["verdict"] is None for crack in cracks),
        }

    def changes(self, since: int) -> dict[str, Any]:
        with self._lock:
            if since >= self._revision:
                return {"revision": self._revision}
            changed = [key for key, revision in self._changed.items() if revision > since]
            return self._rest | {
                "revision": self._revision,
                "cracks": [self._cracks[key] for key in changed if key in self._cracks],
                "gone": [key for key in changed if key not in self._cracks],
            }

    def mosaic(self, segment: int) -> bytes | None:
        if segment not in self._mosaics and (members := self._map.members(segment)):
            with Store.open(self.folder) as store:
                self._mosaics[segment] = jpeg(
                    render(members, self._map.links_of(members), Canvas.round(members, _MOSAIC_PIXELS), store.picture)
                )
        return self._mosaics.get(segment)

    def thumbnail(self, crack_id: int) -> bytes | None:
        return self.photo(crack_id, outlined=False, size=_THUMBNAIL_SIZE)

    def photo(self, crack_id: int, *, outlined: bool, size: Size = _PHOTO_SIZE) -> bytes | None:
        with Store.open(self.folder) as store:
            photo = crack_photo(store, crack, size, outlined=outlined) if (crack := store.crack(crack_id)) else None
        return None if photo is None else jpeg(photo)

    def review(self, crack_id: int, review: Review) -> None:
        with Store.open(self.folder) as store:
            if not (crack := store.crack(crack_id)):
                raise CrackwatchError(f"The survey no longer has a crack {crack_id}.")
            save_review(store, crack, review)
        self._refresh()
