"""The map, thumbnails and previews that are still to be sent. Each is made when its turn comes, so none is stale."""

import base64
from collections.abc import Iterable

import cv2

from crackwatch.arrays import Image
from crackwatch.model.cells import outlines
from crackwatch.model.patch import Patch
from crackwatch.survey.payloads import MapUpdate, Message, PatchPlacement, Placement, Preview, Thumbnail, rounded
from crackwatch.survey.pictures import crack_photo, jpeg
from crackwatch.survey.store import Store

# A crack event may queue behind one picture. At 64 kbit/s this size holds it up for 0.6 s.
_MAX_JPEG_BYTES = 3400
_PLACEMENTS = 16
_PREVIEW_SIDE_PX, _THUMBNAIL_SIZE = 320, (192, 144)


def _small_jpeg(image: Image) -> str:
    quality = 60
    while len(content := jpeg(image, quality)) > _MAX_JPEG_BYTES:
        if quality > 30:
            quality -= 15
        else:
            image = cv2.resize(image, None, fx=0.75, fy=0.75, interpolation=cv2.INTER_AREA)
    return base64.b64encode(content).decode()


def _placement(patches: list[Patch]) -> Placement:
    keyframe, largest = patches[0].keyframe, patches[0]
    parts = [
        PatchPlacement(
            segment=patch.face.id,
            surface_from_frame=rounded(patch.surface_from_frame),
            outlines=[[(x, y) for x, y in ring] for ring in outlines(patch.usable, keyframe.size)],
        )
        for patch in patches
        if patch.usable.any()
    ]
    return Placement(
        id=keyframe.id,
        segment=largest.face.id,
        element=largest.face.subject.element,
        face=largest.face.subject.face,
        size=keyframe.size,
        surface_from_frame=rounded(largest.surface_from_frame),
        patches=None if largest.usable.all() else parts,
    )


class PictureQueue:
    def __init__(self, store: Store) -> None:
        self._store = store
        # Ordered sets of ids. The latest go first: the pilot is looking at those.
        self._poses: dict[int, None] = {}
        self._thumbnails: dict[int, None] = {}
        self._previews: dict[int, None] = {}

    def __bool__(self) -> bool:
        return bool(self._poses or self._thumbnails or self._previews)

    def add(self, *, poses: Iterable[int] = (), thumbnails: Iterable[int] = (), previews: Iterable[int] = ()) -> None:
        self._poses |= dict.fromkeys(poses)
        self._thumbnails |= dict.fromkeys(thumbnails)
        self._previews |= dict.fromkeys(previews)

    def add_all(self) -> None:
        keyframes = self._store.keyframe_ids()
        self.add(poses=keyframes, thumbnails=(each.finding.id for each in self._store.cracks()), previews=keyframes)

    def take(self) -> tuple[str, Message] | None:
        """The next topic and payload; None if what was due has since gone."""
        if self._poses:
            return "map", self._map([self._poses.popitem()[0] for _ in range(min(_PLACEMENTS, len(self._poses)))])
        return (
            self._thumbnail(self._thumbnails.popitem()[0])
            if self._thumbnails
            else self._preview(self._previews.popitem()[0])
        )

    def _map(self, ids: list[int]) -> MapUpdate:
        found = {keyframe_id: self._store.patches_of(keyframe_id) for keyframe_id in ids}
        placements = [_placement(patches) for patches in found.values() if patches]
        return MapUpdate(
            survey=self._store.survey_id, keyframes=placements, removed=[key for key, each in found.items() if not each]
        )

    def _thumbnail(self, crack_id: int) -> tuple[str, Message] | None:
        crack = self._store.crack(crack_id)
        if not crack or (photo := crack_photo(self._store, crack, _THUMBNAIL_SIZE, outlined=False)) is None:
            return None
        return "thumbnails", Thumbnail(survey=self._store.survey_id, crack_id=crack_id, jpeg=_small_jpeg(photo))

    def _preview(self, keyframe_id: int) -> tuple[str, Message] | None:
        if not (patches := self._store.patches_of(keyframe_id)):
            return None
        keyframe = patches[0].keyframe
        zoom = min(_PREVIEW_SIDE_PX / max(keyframe.size), 1)
        if (picture := self._store.picture(keyframe, zoom)) is None:
            return None
        picture = cv2.resize(
            picture, [max(round(side * zoom), 1) for side in keyframe.size], interpolation=cv2.INTER_AREA
        )
        return "previews", Preview(survey=self._store.survey_id, keyframe=keyframe_id, jpeg=_small_jpeg(picture))
