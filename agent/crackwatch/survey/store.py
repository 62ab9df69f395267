"""The survey on disk. Each keyframe, with all that follows from it, is one transaction."""

import io
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, astuple, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import filelock
import numpy as np

from crackwatch.arrays import Array, Image
from crackwatch.capture.frame import Bookmark, Source, Telemetry
from crackwatch.errors import CrackwatchError
from crackwatch.findings.census import Counted, CrackChanges
from crackwatch.findings.crack import Crack
from crackwatch.findings.defects import Defect, DefectChanges, Sighted
from crackwatch.stitch.coverage import cell_counts
from crackwatch.stitch.curvature import Strip
from crackwatch.stitch.features import Features
from crackwatch.stitch.keyframe import Keyframe, Link, ScaleReading, Subject
from crackwatch.stitch.surface_map import MapChanges, SurfaceMap
from crackwatch.survey import database

_REDUCED = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}
_NOT_FACTS = {"id", "segment", "surface_from_frame", "girth", "strip", "inspected"}  # these have columns
_UNSAVED_KEYFRAMES = 256
_NO_FEATURES = Features(np.empty((0, 2), np.float32), np.empty((0, 128), np.uint8), np.zeros((64, 64), np.uint8), 1.0)
_OWN_NAMES = ("survey.json", "keyframes", "mosaic*.jpg", "cracks*.jpg")


@dataclass(frozen=True)
class StoredSource:
    id: int
    name: str
    bookmark: Bookmark | None
    finished: bool
    problems: list[str]
    setup: dict[str, Any]  # the models and settings that it was surveyed with


def _packed(**arrays: Any) -> bytes:
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def _text(name: str) -> str:
    """File names that are not valid UTF-8 cannot be stored as they are."""
    return name.encode("utf-8", "replace").decode()


class Store:
    def __init__(self, folder: Path, connection: sqlite3.Connection) -> None:
        self.folder, self._db = folder, connection
        self.survey_id: str = connection.execute("SELECT id FROM survey").fetchone()[0]
        self._decoded = lru_cache(2)(lambda path, flags: cv2.imdecode(np.fromfile(path, np.uint8), flags))
        self._unsaved_features: dict[int, Features] = {}

    @classmethod
    @contextmanager
    def open(cls, folder: Path, *, create: bool = False) -> Iterator["Store"]:
        """With `create`, opens for writing, which one agent at a time may do."""
        with ExitStack() as stack:
            if create:
                if not (folder / database.FILE_NAME).exists() and (
                    taken := next((path for name in _OWN_NAMES for path in folder.glob(name)), None)
                ):
                    raise CrackwatchError(f"{taken} would be overwritten; choose another --out")
                try:
                    folder.mkdir(parents=True, exist_ok=True)
                    stack.enter_context(filelock.FileLock(folder / ".lock", timeout=0))
                except filelock.Timeout as error:
                    raise CrackwatchError(f"another crackwatch is writing to {folder}") from error
                except OSError as error:
                    raise CrackwatchError(f"cannot write to {folder}: {error.strerror}") from error
            yield cls(folder, stack.enter_context(closing(database.connect(folder, create=create))))

    def transaction(self) -> sqlite3.Connection:
        """Use in a `with` block round the methods that write."""
        return self._db

    def hold_still(self) -> None:
        """From now on this reader sees one state of the survey, whatever an agent adds."""
        self._db.execute("BEGIN")

    def sources(self) -> list[StoredSource]:
        rows = self._db.execute("SELECT id, name, frame, timestamp, finished, problems, setup FROM sources ORDER BY id")
        return [
            StoredSource(
                source_id,
                name,
                None if frame is None else Bookmark(frame, timestamp),
                bool(finished),
                json.loads(problems),
                json.loads(setup),
            )
            for source_id, name, frame, timestamp, finished, problems, setup in rows
        ]

    def enrol(self, source: Source, setup: dict[str, Any]) -> StoredSource:
        """The source's record: the old one if its content is known, whatever its name is now."""
        with self._db:
            source_id = (
                self._db.execute("SELECT id FROM sources WHERE fingerprint = ?", [source.fingerprint]).fetchone()
                or [None]
            )[0]
            if source_id is None:
                source_id = len(self.sources())
                self._db.execute(
                    "INSERT INTO sources (id, name, fingerprint, setup) VALUES (?, ?, ?, ?)",
                    [source_id, _text(source.name), source.fingerprint, json.dumps(setup)],
                )
        return self.sources()[int(source_id)]

    def bookmark(self, source_id: int, bookmark: Bookmark) -> None:
        self._db.execute(
            "UPDATE sources SET frame = ?, timestamp = ? WHERE id = ?", [bookmark.index, bookmark.timestamp, source_id]
        )

    def note_source(self, source_id: int, problems: Iterable[str], *, finished: bool) -> None:
        known = list(dict.fromkeys([*self.sources()[source_id].problems, *map(_text, problems)]))
        self._db.execute(
            "UPDATE sources SET problems = ?, finished = ? WHERE id = ?", [json.dumps(known), finished, source_id]
        )

    def picture_path(self, keyframe_id: int) -> Path:
        return self.folder / "keyframes" / f"{keyframe_id:06}.jpg"

    def save_picture(self, keyframe_id: int, jpeg: bytes) -> None:
        self.picture_path(keyframe_id).parent.mkdir(exist_ok=True)
        with self.picture_path(keyframe_id).open("wb") as file:
            file.write(jpeg)
            file.flush()
            os.fsync(file.fileno())

    def picture(self, keyframe: Keyframe, least_zoom: float = 1.0) -> Image | None:
        if not (path := self.picture_path(keyframe.id)).is_file() or not path.stat().st_size:
            return None
        flags = next((flag for factor, flag in _REDUCED.items() if factor * least_zoom <= 1), cv2.IMREAD_COLOR)
        return self._decoded(path, flags)

    def add_keyframe(self, keyframe: Keyframe, samples: Array, features: Features, *, lean: bool) -> None:
        """`lean` saves a full disk the features, which are most of the row. Only the latest can then be matched."""
        if lean:
            self._unsaved_features[keyframe.id] = features
            self._unsaved_features.pop(keyframe.id - _UNSAVED_KEYFRAMES, None)
        facts = {key: value for key, value in asdict(keyframe).items() if key not in _NOT_FACTS}
        row = [
            keyframe.id,
            json.dumps(facts),
            np.packbits(keyframe.inspected).tobytes(),
            _packed(samples=samples),
            None if lean else _packed(**vars(features)),
        ]
        self._db.execute("INSERT INTO keyframes VALUES (?, ?, ?, ?, ?)", row)

    def save_inspected(self, keyframes: Iterable[Keyframe]) -> None:
        rows = ((np.packbits(each.inspected).tobytes(), each.id) for each in keyframes)
        self._db.executemany("UPDATE keyframes SET inspected = ? WHERE id = ?", rows)

    def samples(self, keyframe_id: int) -> Array:
        samples: Array = self._unpacked("samples", keyframe_id)["samples"]
        return samples

    def features(self, keyframe_id: int) -> Features:
        if (arrays := self._unpacked("features", keyframe_id)) is None:
            return self._unsaved_features.get(keyframe_id, _NO_FEATURES)
        return Features(arrays["points"], arrays["descriptors"], arrays["thumbnail"], float(arrays["pixel_px"]))

    def _unpacked(self, column: str, keyframe_id: int) -> Any:
        (packed,) = self._db.execute(f"SELECT {column} FROM keyframes WHERE id = ?", [keyframe_id]).fetchone()
        return packed and np.load(io.BytesIO(packed))

    def save_map(self, surface: SurfaceMap, changes: MapChanges) -> None:
        for each in (surface.keyframes[keyframe_id] for keyframe_id in changes.placed):
            strip = astuple(each.strip) if each.strip else (None, None)
            row = [each.id, each.segment, json.dumps(each.surface_from_frame.tolist()), each.girth, *strip]
            self._db.execute("REPLACE INTO poses VALUES (?, ?, ?, ?, ?, ?)", row)
        links = (
            (
                link.older,
                link.newer,
                json.dumps([link.older_points.tolist(), link.newer_points.tolist()]),
                link.error_px,
                link.log_gain,
            )
            for link in changes.links
        )
        self._db.executemany("INSERT INTO links VALUES (?, ?, ?, ?, ?)", links)
        self._db.executemany("DELETE FROM keyframes WHERE id = ?", ([keyframe_id] for keyframe_id in changes.removed))

    def keyframe_ids(self) -> list[int]:
        return [row[0] for row in self._db.execute("SELECT keyframe FROM poses ORDER BY keyframe")]

    def keyframe(self, keyframe_id: int) -> Keyframe | None:
        return next(iter(self._keyframes("WHERE id = ?", keyframe_id)), None)

    def _keyframes(self, clause: str, *values: int) -> list[Keyframe]:
        keyframes = []
        rows_found = self._db.execute(
            f"SELECT facts, inspected, poses.* FROM keyframes JOIN poses ON keyframe = id {clause}", values
        )
        for text, bits, keyframe_id, segment, pose, girth, strip_x, strip_half_width in rows_found:
            facts = json.loads(text)
            columns, rows = cell_counts(facts["size"])
            facts |= {
                "girth": girth,
                "strip": strip_half_width and Strip(strip_x, strip_half_width),
                "size": tuple(facts["size"]),
                "subject": Subject(**facts["subject"]),
                "telemetry": Telemetry(**facts["telemetry"]),
                "scale": facts["scale"] and ScaleReading(**facts["scale"]),
                "inspected": np.unpackbits(np.frombuffer(bits, np.uint8), count=rows * columns).reshape(rows, columns)
                > 0,
            }
            keyframes.append(
                Keyframe(keyframe_id, segment=segment, surface_from_frame=np.array(json.loads(pose)), **facts)
            )
        return keyframes

    def surface_map(self) -> SurfaceMap:
        links = []
        for older, newer, points, error_px, log_gain in self._db.execute("SELECT * FROM links ORDER BY rowid"):
            older_points, newer_points = np.array(json.loads(points))
            links.append(Link(older, newer, older_points, newer_points, error_px, log_gain))
        return SurfaceMap(self._keyframes("ORDER BY id"), links)

    def save_cracks(self, changes: CrackChanges, next_id: int) -> None:
        rows = (
            (crack_id, json.dumps(each.crack.as_json()), json.dumps(each.anchors.round(1).tolist()))
            for crack_id, each in changes.changed.items()
        )
        self._db.executemany("REPLACE INTO cracks VALUES (?, ?, ?)", rows)
        gone = [*changes.retracted, *(crack_id for others in changes.merged.values() for crack_id in others)]
        self._db.executemany("DELETE FROM cracks WHERE id = ?", ([crack_id] for crack_id in gone))
        self._db.execute("UPDATE survey SET next_crack = ?", [next_id])

    def cracks(self) -> list[Counted]:
        rows = self._db.execute("SELECT crack, anchors FROM cracks ORDER BY id")
        return [Counted(Crack.from_json(json.loads(crack)), np.array(json.loads(anchors))) for crack, anchors in rows]

    def crack(self, crack_id: int) -> Crack | None:
        row = self._db.execute("SELECT crack FROM cracks WHERE id = ?", [crack_id]).fetchone()
        return Crack.from_json(json.loads(row[0])) if row else None

    def save_defects(self, changes: DefectChanges, next_id: int) -> None:
        rows = (
            (key, json.dumps(vars(each.defect)), json.dumps(each.sightings)) for key, each in changes.changed.items()
        )
        self._db.executemany("REPLACE INTO defects VALUES (?, ?, ?)", rows)
        self._db.executemany(
            "DELETE FROM defects WHERE id = ?", ([key] for others in changes.merged.values() for key in others)
        )
        self._db.execute("UPDATE survey SET next_defect = ?", [next_id])

    def defects(self) -> list[Sighted]:
        rows = self._db.execute("SELECT defect, sightings FROM defects ORDER BY id")
        return [
            Sighted(Defect(**(fields := json.loads(defect)) | {"box": tuple(fields["box"])}), json.loads(seen))
            for defect, seen in rows
        ]

    def next_ids(self) -> tuple[int, int]:
        """Of cracks, and of defects."""
        crack_id, defect_id = self._db.execute("SELECT next_crack, next_defect FROM survey").fetchone()
        return crack_id, defect_id

    def add_review(self, crack_id: int, review: str) -> None:
        with self._db:
            self._db.execute("INSERT INTO reviews (crack, review) VALUES (?, ?)", [crack_id, review])

    def reviews(self) -> dict[int, str]:
        """Each crack's latest. The earlier ones stay in the table."""
        return dict(self._db.execute("SELECT crack, review FROM reviews ORDER BY id"))

    def versions(self) -> tuple[int, int]:
        """Numbers that grow when the findings change, and when the reviews do."""
        query = """SELECT (SELECT coalesce(max(id), 0) FROM events) + (SELECT coalesce(max(id), 0) FROM keyframes),
            (SELECT count(*) FROM reviews)"""
        findings, reviews = self._db.execute(query).fetchone()
        return findings, reviews

    def log(self, topic: str, payload: str) -> None:
        self._db.execute("INSERT INTO events (topic, payload) VALUES (?, ?)", [topic, payload])

    def events(self, topic: str) -> Iterator[dict[str, Any]]:
        return (
            json.loads(payload)
            for (payload,) in self._db.execute("SELECT payload FROM events WHERE topic = ? ORDER BY id", [topic])
        )
