"""The survey on disk. Each keyframe, with all that follows from it, is one transaction."""

import json
import os
import sqlite3
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import cv2
import filelock
import numpy as np

from crackwatch.arrays import Array, Image
from crackwatch.capture.frame import Bookmark, Source
from crackwatch.errors import CrackwatchError
from crackwatch.model.findings import Anchored, Changes, Crack, Defect
from crackwatch.model.keyframe import Keyframe
from crackwatch.model.patch import Patch
from crackwatch.stitch.features import Features
from crackwatch.stitch.surface_map import MapChanges, SurfaceMap
from crackwatch.survey import database, rows

_REDUCED = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}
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
    is_camera: bool


def _text(name: str) -> str:
    """File names that are not valid UTF-8 cannot be stored as they are."""
    return name.encode("utf-8", "replace").decode()


def _lock(folder: Path, stack: ExitStack) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        stack.enter_context(filelock.FileLock(folder / ".lock", timeout=0))
    except filelock.Timeout as error:
        raise CrackwatchError(f"another crackwatch is writing to {folder}") from error
    except OSError as error:
        raise CrackwatchError(f"cannot write to {folder}: {error.strerror}") from error


class Store:
    def __init__(self, folder: Path, connection: sqlite3.Connection) -> None:
        self.folder, self._db = folder, connection
        self.survey_id: str = connection.execute("SELECT id FROM survey").fetchone()[0]
        self._decoded = lru_cache(4)(lambda path, flags: cv2.imdecode(np.fromfile(path, np.uint8), flags))
        self._unsaved_features: dict[int, Features] = {}

    @classmethod
    @contextmanager
    def open(cls, folder: Path, *, create: bool = False, write: bool = False) -> Iterator["Store"]:
        """One program at a time may `write` the map and the findings, or `create` a survey to do so."""
        with ExitStack() as stack:
            exists = (folder / database.FILE_NAME).exists()
            if (
                create
                and not exists
                and (taken := next((path for name in _OWN_NAMES for path in folder.glob(name)), None))
            ):
                raise CrackwatchError(f"{taken} would be overwritten; choose another --out")
            if create or (write and exists):
                _lock(folder, stack)
            try:
                yield cls(folder, stack.enter_context(closing(database.connect(folder, create=create))))
            except sqlite3.OperationalError as error:
                raise CrackwatchError(f"{folder / database.FILE_NAME}: {error}") from error
            except (sqlite3.DatabaseError, zipfile.BadZipFile, rows.DamagedError) as error:
                if isinstance(error, sqlite3.IntegrityError | sqlite3.ProgrammingError):
                    raise  # a bug, which keeps its traceback
                raise CrackwatchError(f"{folder / database.FILE_NAME} is damaged: {error}") from error

    def transaction(self) -> sqlite3.Connection:
        """Use in a `with` block round the methods that write."""
        return self._db

    @contextmanager
    def editing(self) -> Iterator[Callable[[], None]]:
        """A transaction beside a running agent's. It gives a function that shuts any agent out until it ends."""
        if self.is_read_only:
            raise CrackwatchError(f"{self.folder} is read-only; copy it to edit it")
        with ExitStack() as stack, self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield lambda: _lock(self.folder, stack)

    @property
    def is_read_only(self) -> bool:
        return bool(self._db.execute("PRAGMA query_only").fetchone()[0])

    def hold_still(self) -> None:
        """From now on this reader sees one state of the survey, whatever an agent adds."""
        self._db.execute("BEGIN")

    def sources(self) -> list[StoredSource]:
        found = self._db.execute(
            "SELECT id, name, frame, timestamp, finished, problems, setup, fingerprint FROM sources ORDER BY id"
        )
        return [
            StoredSource(
                source_id,
                name,
                None if frame is None else Bookmark(frame, timestamp),
                bool(finished),
                json.loads(problems),
                json.loads(setup),
                fingerprint is None,
            )
            for source_id, name, frame, timestamp, finished, problems, setup, fingerprint in found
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

    def missing_pictures(self, surface: SurfaceMap, face: int | None = None) -> set[int]:
        """The keyframes whose pictures a mosaic would be drawn from, and that are not there."""
        patches = surface.patches.values() if face is None else surface.members(face)
        paths = {patch.keyframe.id: self.picture_path(patch.keyframe.id) for patch in patches if patch.usable.any()}
        return {key for key, path in paths.items() if not path.is_file() or not path.stat().st_size}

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

    def add_keyframe(self, keyframe: Keyframe, samples: Array, features: Features, *, without_features: bool) -> None:
        """The features are most of the row. Without them it cannot be compared."""
        if without_features:
            self._unsaved_features[keyframe.id] = features
            self._unsaved_features.pop(keyframe.id - _UNSAVED_KEYFRAMES, None)
        blobs = rows.packed(samples=samples), None if without_features else rows.packed(**vars(features))
        self._db.execute(
            "INSERT INTO keyframes VALUES (?, ?, ?, ?)", [keyframe.id, rows.keyframe_facts(keyframe), *blobs]
        )

    def samples(self, keyframe_id: int) -> Array:
        samples: Array = self._unpacked("samples", keyframe_id)["samples"]
        return samples

    def features(self, keyframe_id: int) -> Features:
        if (arrays := self._unpacked("features", keyframe_id)) is None:
            return self._unsaved_features.get(keyframe_id, _NO_FEATURES)
        return Features(arrays["points"], arrays["descriptors"], arrays["thumbnail"], float(arrays["pixel_px"]))

    def _unpacked(self, column: str, keyframe_id: int) -> Any:
        (blob,) = self._db.execute(f"SELECT {column} FROM keyframes WHERE id = ?", [keyframe_id]).fetchone()
        return blob and rows.unpacked(blob)

    def save_map(self, surface: SurfaceMap, changes: MapChanges) -> None:
        # Not REPLACE, which would take a patch's links with it.
        upsert = """INSERT INTO patches VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) ON CONFLICT (id) DO UPDATE SET
            (face, girth, surface_from_frame, role, strip_x, strip_half_width, shown, inspected)
            = (?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)"""
        touched = [*filter(None, map(surface.patches.get, changes.moved | changes.marked)), *changes.removed]
        self._db.executemany(upsert, map(rows.patch_row, touched))
        self._db.executemany("INSERT INTO edges VALUES (?, ?, ?)", map(rows.edge_row, changes.edges))
        false = ((link.older, link.newer) for link in changes.false_links)
        self._db.executemany("DELETE FROM links WHERE older = ? AND newer = ?", false)
        self._db.executemany("INSERT INTO links VALUES (?, ?, ?, ?, ?)", map(rows.link_row, changes.links))
        self._db.executemany("DELETE FROM patches WHERE id = ?", ([patch.id] for patch in changes.removed))
        bare = {patch.keyframe.id for patch in changes.removed} - surface.keyframes.keys()
        self._db.executemany("DELETE FROM keyframes WHERE id = ?", ([keyframe_id] for keyframe_id in bare))

    def keyframe_ids(self) -> list[int]:
        return [row[0] for row in self._db.execute("SELECT DISTINCT keyframe FROM patches ORDER BY keyframe")]

    def patches_of(self, keyframe_id: int) -> list[Patch]:
        """The largest first."""
        return sorted(self._patches("WHERE keyframe = ?", keyframe_id), key=lambda patch: -patch.cell_count)

    def _patches(self, clause: str = "", *values: int) -> list[Patch]:
        query = f"SELECT facts, patches.* FROM patches JOIN keyframes ON keyframe = keyframes.id {clause} ORDER BY 2"
        names, scales = dict(self.edits("name", "segment")), dict(self.edits("scale", "patch"))
        taken_in = dict(self.edits("take_in", "patch"))
        return [
            rows.patch_from(
                row, rows.keyframe_from(row[1], facts), names.get(row[2]), scales.get(row[0]), taken_in.get(row[0])
            )
            for facts, *row in self._db.execute(query, values)
        ]

    def surface_map(self) -> SurfaceMap:
        links = map(rows.link_from, self._db.execute("SELECT * FROM links ORDER BY rowid"))
        edges = map(rows.edge_from, self._db.execute("SELECT * FROM edges ORDER BY rowid"))
        return SurfaceMap(self._patches(), links, edges)

    def save_findings(self, kind: Literal["crack", "defect"], changes: Changes[Any], next_id: int) -> None:
        changed = ([kind, *rows.finding_row(each)] for each in changes.changed.values())
        self._db.executemany("REPLACE INTO findings VALUES (?, ?, ?, ?)", changed)
        self._db.executemany("DELETE FROM findings WHERE kind = ? AND id = ?", ([kind, key] for key in changes.gone))
        self._db.execute(f"UPDATE survey SET next_{kind} = ?", [next_id])

    def _findings(self, kind: str, clause: str = "ORDER BY id", *values: int) -> sqlite3.Cursor:
        return self._db.execute(f"SELECT record, anchors FROM findings WHERE kind = ? {clause}", [kind, *values])

    def cracks(self) -> list[Anchored[Crack]]:
        return [rows.crack_from(*row) for row in self._findings("crack")]

    def finding(self, kind: str, finding_id: int) -> Crack | Defect | None:
        read = rows.crack_from if kind == "crack" else rows.defect_from
        return next((read(*row).finding for row in self._findings(kind, "AND id = ?", finding_id)), None)

    def finding_ids(self) -> list[tuple[str, int]]:
        """With their kinds."""
        return self._db.execute("SELECT kind, id FROM findings ORDER BY kind, id").fetchall()

    def defects(self) -> list[Anchored[Defect]]:
        return [rows.defect_from(*row) for row in self._findings("defect")]

    def faces_with_findings(self, surface: SurfaceMap) -> set[int]:
        """The models' findings, or what an engineer has drawn."""
        found = {face for each in self.cracks() for face in each.finding.segments}
        found |= {each.finding.segment for each in self.defects()}
        drawn_on = (key for _, detail in self.edits("correct", "survey") for key in json.loads(detail)["patches"])
        return found | {surface.patches[key].face.id for key in drawn_on if key in surface.patches}

    def listed_faces(self, surface: SurfaceMap) -> list[int]:
        """The segments of survey.json and the report. The others are wholly left out, and show only in review."""
        faces = surface.concrete_faces()
        return faces if len(faces) == len(surface.faces) else sorted({*faces, *self.faces_with_findings(surface)})

    def next_ids(self) -> tuple[int, int]:
        """Of cracks, and of defects."""
        crack_id, defect_id = self._db.execute("SELECT next_crack, next_defect FROM survey").fetchone()
        return crack_id, defect_id

    def take_id(self, kind: Literal["crack", "defect"]) -> int:
        self._db.execute(f"UPDATE survey SET next_{kind} = next_{kind} + 1")
        return self.next_ids()[kind == "defect"] - 1

    def heirs(self, kind: str) -> dict[int, int]:
        """For each finding that was merged into another, the id that it has now."""
        query = """SELECT payload FROM events WHERE topic = ? AND instr(payload, '"event":"merged"') ORDER BY id DESC"""
        heirs: dict[int, int] = {}
        for event in (json.loads(payload) for (payload,) in self._db.execute(query, [f"{kind}s"])):
            heirs |= dict.fromkeys(event["merged_ids"], heirs.get(event[kind]["id"], event[kind]["id"]))
        return heirs

    def add_edit(self, operation: str, kind: str, target: int, detail: str) -> None:
        """Edits are a log beside the models' word: none is ever changed or deleted."""
        query = "INSERT INTO edits (operation, kind, target, detail) VALUES (?, ?, ?, ?)"
        self._db.execute(query, [operation, kind, target, detail])

    def edits(self, operation: str, kind: str) -> list[tuple[int, str]]:
        """Each one's target and detail, the oldest first, without those that are undone."""
        query = "SELECT id, target, detail FROM edits WHERE operation = ? AND kind = ? ORDER BY id"
        found, undone = self._db.execute(query, [operation, kind]).fetchall(), set[int]()
        turns = "SELECT operation, target, detail FROM edits WHERE operation IN ('undo', 'redo') ORDER BY id"
        for turn, first, detail in self._db.execute(turns) if found else ():
            (undone.update if turn == "undo" else undone.difference_update)(range(first, json.loads(detail)["last"]))
        return [(target, detail) for row, target, detail in found if row not in undone]

    def latest_edit(self, operation: str, kind: str) -> str | None:
        query = "SELECT detail FROM edits WHERE operation = ? AND kind = ? ORDER BY id DESC LIMIT 1"
        return next((detail for (detail,) in self._db.execute(query, [operation, kind])), None)

    def steps(self) -> list[tuple[int, str, int, str]]:
        """The rows that close, undo or redo a step of the edit log."""
        return self._db.execute(
            "SELECT id, operation, target, detail FROM edits WHERE kind = 'step' ORDER BY id"
        ).fetchall()

    def versions(self) -> tuple[int, int]:
        """Numbers that grow when the findings change, and when the edits do."""
        query = """SELECT (SELECT coalesce(max(id), 0) FROM events) + (SELECT coalesce(max(id), 0) FROM keyframes),
            (SELECT coalesce(max(id), 0) FROM edits)"""
        findings, edits = self._db.execute(query).fetchone()
        return findings, edits

    def log(self, topic: str, payload: str) -> None:
        self._db.execute("INSERT INTO events (topic, payload) VALUES (?, ?)", [topic, payload])

    def events(self, topic: str) -> Iterator[dict[str, Any]]:
        return (
            json.loads(payload)
            for (payload,) in self._db.execute("SELECT payload FROM events WHERE topic = ? ORDER BY id", [topic])
        )
