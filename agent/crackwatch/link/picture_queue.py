"""The map, thumbnails and previews that are still to be sent. Each is made when its turn comes, so none is stale."""

import base64

import cv2

from crackwatch.arrays import Image, Mask
from crackwatch.model.cells import outlines
from crackwatch.model.patch import Patch
from crackwatch.survey.events import News
from crackwatch.survey.payloads import (
    AlertEvent,
    MapUpdate,
    Message,
    PatchPlacement,
    Placement,
    Preview,
    ReplayRequest,
    Thumbnail,
    rounded,
)
from crackwatch.survey.pictures import finding_photo
from crackwatch.survey.store import Store

# A crack event may queue behind one picture. At 64 kbit/s the usual size holds it up for 0.6 s.
_USUAL_BYTES, _COARSE_BYTES, _LARGE_BYTES = 3400, 700, 17_000
_HOLD_UP_S, _BACKLOG_S = 0.6, 1.0
_PLACEMENTS = 16
_PREVIEW_SIDE_PX, _COARSE_SIDE_PX, _THUMBNAIL_SIZE, _LARGE_SIZE = 320, 72, (192, 144), (640, 480)

Key = tuple[str, int]  # a finding's kind and id


def _small_jpeg(image: Image, most_bytes: float) -> str:
    quality = 60
    while (
        len(
            content := cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1])[1]
        )
        > most_bytes
    ):
        if quality > 30:
            quality -= 15
        else:
            image = cv2.resize(image, None, fx=0.75, fy=0.75, interpolation=cv2.INTER_AREA)
    return base64.b64encode(content.tobytes()).decode()


def key_of(message: AlertEvent | ReplayRequest | Thumbnail) -> Key | None:
    if message.crack_id:
        return "crack", message.crack_id
    return ("defect", message.defect_id) if message.defect_id else None


def _placement(patches: list[Patch]) -> Placement:
    keyframe, largest = patches[0].keyframe, patches[0]

    def lines(cells: Mask) -> list[list[tuple[float, float]]]:
        return [[(x, y) for x, y in ring] for ring in outlines(cells, keyframe.size)] if cells.any() else []

    parts = [
        PatchPlacement(
            segment=patch.face.id,
            surface_from_frame=rounded(patch.surface_from_frame),
            outlines=lines(patch.usable),
            unreadable=lines(patch.unreadable),
            burnt_out=lines(patch.burnt_out),
            foreign=lines(patch.foreign),
        )
        for patch in patches
        if (patch.usable | patch.unreadable).any()
    ]
    return Placement(
        id=keyframe.id,
        segment=largest.face.id,
        element=largest.face.subject.element,
        face=largest.face.subject.face,
        size=keyframe.size,
        surface_from_frame=rounded(largest.surface_from_frame),
        patches=None if largest.readable.all() else parts,
    )


class PictureQueue:
    """First what the ground asked for, then some picture of every place and every finding, then better ones."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # Ordered sets. The latest go first: the pilot is looking at those.
        self._asked, self._unpictured, self._thumbnails, self._close_ups = (dict[Key, None]() for _ in range(4))
        self._unplaced, self._unshown, self._moved, self._coarse = (dict[int, None]() for _ in range(4))
        self._pictured: set[Key] = set()

    def __bool__(self) -> bool:
        keyframes = self._unplaced or self._unshown or self._moved or self._coarse
        return bool(keyframes or self._asked or self._unpictured or self._thumbnails or self._close_ups)

    def add(self, news: News) -> None:
        self._unplaced |= dict.fromkeys(news.added)
        self._unshown |= dict.fromkeys(news.added)
        self._moved |= dict.fromkeys(key for key in news.moved if key not in self._unplaced)
        for key in news.findings:
            (self._thumbnails if key in self._pictured else self._unpictured)[key] = None
        self._close_ups |= dict.fromkeys(filter(None, map(key_of, news.alerts)))

    def add_all(self) -> None:
        self._pictured.clear()
        self.add(News(added=self._store.keyframe_ids(), findings=self._store.finding_ids()))

    def ask(self, request: ReplayRequest) -> None:
        self._asked |= dict.fromkeys(filter(None, [key_of(request)]))

    def take(self, bytes_s: float) -> tuple[str, Message] | None:
        """The next topic and payload, for a link of that speed; None if what was due has since gone."""
        if self._asked:
            return self._thumbnail(self._asked.popitem()[0], bytes_s)
        if self._unplaced:
            return "map", self._map(self._unplaced)
        if self._unshown:
            waiting = len(self._unshown) + len(self._unpictured) + len(self._coarse)
            return self._preview(self._unshown.popitem()[0], coarse=waiting * _USUAL_BYTES > _BACKLOG_S * bytes_s)
        if self._unpictured:
            return self._thumbnail(self._unpictured.popitem()[0])
        if self._moved:
            return "map", self._map(self._moved)
        if self._coarse:
            return self._preview(self._coarse.popitem()[0], coarse=False)
        if self._close_ups:
            return self._thumbnail(self._close_ups.popitem()[0], bytes_s)
        return self._thumbnail(self._thumbnails.popitem()[0])

    def _map(self, due: dict[int, None]) -> MapUpdate:
        ids = [due.popitem()[0] for _ in range(min(_PLACEMENTS, len(due)))]
        found = {keyframe_id: self._store.patches_of(keyframe_id) for keyframe_id in ids}
        placements = [_placement(patches) for patches in found.values() if patches]
        return MapUpdate(
            survey=self._store.survey_id, keyframes=placements, removed=[key for key, each in found.items() if not each]
        )

    def _thumbnail(self, key: Key, large_for_bytes_s: float | None = None) -> tuple[str, Message] | None:
        self._pictured.add(key)
        large = large_for_bytes_s is not None
        if not (finding := self._store.finding(*key)):
            return None
        patches, size = self._store.patches_of(finding.keyframe), _LARGE_SIZE if large else _THUMBNAIL_SIZE
        if (photo := finding_photo(finding, patches, self._store.picture, size, outlined=large)) is None:
            return None
        picture = _small_jpeg(photo, min(max(_HOLD_UP_S * (large_for_bytes_s or 0), _USUAL_BYTES), _LARGE_BYTES))
        crack_id, defect_id = (finding.id, None) if key[0] == "crack" else (0, finding.id)
        return "thumbnails", Thumbnail(
            survey=self._store.survey_id, crack_id=crack_id, defect_id=defect_id, large=large, jpeg=picture
        )

    def _preview(self, keyframe_id: int, *, coarse: bool) -> tuple[str, Message] | None:
        if not (patches := self._store.patches_of(keyframe_id)):
            return None
        keyframe = patches[0].keyframe
        zoom = min((_COARSE_SIDE_PX if coarse else _PREVIEW_SIDE_PX) / max(keyframe.size), 1)
        if (picture := self._store.picture(keyframe, zoom)) is None:
            return None
        self._coarse |= {keyframe_id: None} if coarse else {}
        picture = cv2.resize(
            picture, [max(round(side * zoom), 1) for side in keyframe.size], interpolation=cv2.INTER_AREA
        )
        content = _small_jpeg(picture, _COARSE_BYTES if coarse else _USUAL_BYTES)
        return "previews", Preview(survey=self._store.survey_id, keyframe=keyframe_id, coarse=coarse, jpeg=content)
