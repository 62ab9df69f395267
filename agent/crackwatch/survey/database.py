"""Opens a survey's SQLite file, and brings an older one up to date."""

import atexit
import os
import secrets
import shutil
import sqlite3
import tempfile
from datetime import datetime, timezone
from functools import cache
from pathlib import Path

from crackwatch.errors import CrackwatchError

FORMAT = 2
FILE_NAME = "survey.db"
_APPLICATION_ID = int.from_bytes(b"CRKW", "big")


def connect(folder: Path, *, create: bool = False) -> sqlite3.Connection:
    path = folder / FILE_NAME
    if not create and not path.is_file():
        raise CrackwatchError(f"{folder} holds no survey ({FILE_NAME} is missing)")
    read_only = not create and not (os.access(folder, os.W_OK) and os.access(path, os.W_OK))
    source = _scratch_copy(path.resolve(), path.stat().st_mtime_ns) if read_only else path
    database = sqlite3.connect(source, timeout=30, check_same_thread=False)
    try:
        database.execute("PRAGMA synchronous = FULL")
        database.execute(
            "PRAGMA wal_autocheckpoint = 1"
        )  # so that the file is whole without its log, even after a kill
        if create and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            _create(database)
        if _pragma(database, "application_id") != _APPLICATION_ID:
            raise CrackwatchError(f"{path} is not a crackwatch survey")
        if (version := _pragma(database, "user_version")) > FORMAT:
            raise CrackwatchError(f"{path} has format {version}, from a newer crackwatch; upgrade to open it")
        if version < FORMAT:
            _migrate(database)
    except (sqlite3.DatabaseError, CrackwatchError) as error:
        database.close()
        raise (
            error if isinstance(error, CrackwatchError) else CrackwatchError(f"{path} cannot be opened: {error}")
        ) from None
    database.executescript(f"PRAGMA foreign_keys = ON; PRAGMA query_only = {read_only}")
    return database


@cache
def _scratch_copy(path: Path, _version: int) -> Path:
    """Even reading needs room for SQLite's index of its log, and an older format must be converted."""
    atexit.register(shutil.rmtree, scratch := Path(tempfile.mkdtemp(prefix="crackwatch-")), ignore_errors=True)
    for each in filter(Path.exists, (path, path.with_name(f"{path.name}-wal"))):
        shutil.copyfile(each, scratch / each.name)
    return scratch / path.name


def _pragma(database: sqlite3.Connection, name: str) -> int:
    return int(database.execute(f"PRAGMA {name}").fetchone()[0])


def _run(database: sqlite3.Connection, script: str) -> None:
    """Within the caller's transaction, which `executescript` would commit."""
    for statement in Path(__file__).with_name(script).read_text("utf-8").split(";\n"):
        database.execute(statement)


def _create(database: sqlite3.Connection) -> None:
    database.execute("PRAGMA journal_mode = WAL")
    with database:
        database.execute("BEGIN")
        database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        database.execute(f"PRAGMA user_version = {FORMAT}")
        _run(database, "schema.sql")
        survey_id = f"{datetime.now(timezone.utc):%Y%m%dT%H%M%SZ}-{secrets.token_hex(2)}"
        database.execute("INSERT INTO survey VALUES (?, 1, 1)", [survey_id])


def _migrate(database: sqlite3.Connection) -> None:
    """One transaction: if it is interrupted, the old survey is there as it was."""
    with database:
        database.execute("BEGIN IMMEDIATE")
        for version in range(_pragma(database, "user_version"), FORMAT):  # another program may have just done it
            _run(database, f"migrate-from-{version}.sql")
        database.execute(f"PRAGMA user_version = {FORMAT}")
