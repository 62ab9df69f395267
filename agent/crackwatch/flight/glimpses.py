"""Forgets the faces that are not worth a segment: sky, a blur in transit, a moment's mistake about the background."""

from crackwatch.model.keyframe import Keyframe
from crackwatch.survey.ledger import Ledger

_OUT_OF_VIEW_KEYFRAMES = 4  # a face that is lost at a corner may be found again within these


class Glimpses:
    def __init__(self, ledger: Ledger, source: int) -> None:
        self._ledger, self._map, self._source = ledger, ledger.map, source
        self._last_seen = {patch.face.id: patch.keyframe.id for patch in self._map.patches.values()}  # by face
        self._tracked: set[int] = set()

    def step(self, keyframe: Keyframe, *, tracked: bool) -> None:
        self._last_seen |= {patch.face.id: keyframe.id for patch in self._map.patches_of(keyframe.id)}
        self._tracked |= {keyframe.id} if tracked else set()
        self._forget(keyframe.id - _OUT_OF_VIEW_KEYFRAMES)

    def finish(self) -> None:
        self._forget(self._map.next_keyframe)

    def _forget(self, unseen_since: int) -> None:
        for face in [face for face, last in self._last_seen.items() if last < unseen_since]:
            del self._last_seen[face]
            if face in self._map.faces and len(self._map.faces) > 1 and self._is_glimpse(face):
                self._map.remove(face)

    def _is_glimpse(self, face: int) -> bool:
        members = self._map.members(face)
        if any(patch.keyframe.photo or patch.keyframe.source != self._source for patch in members):
            return False
        if not any((patch.inspected & patch.measurable).any() for patch in members):
            return True
        # A real face that the camera flies past shows in the next keyframe too.
        unconfirmed = len(members) == 1 and members[0].keyframe.id in self._tracked
        sound = face not in self._ledger.faces_with_findings()
        # What was left out as not concrete stays, so that the engineer can take it back in.
        worthless = not any((patch.covered | patch.left_out).any() for patch in members)
        return sound and (unconfirmed or worthless)
