"""Opens a survey's SQLite file."""

import secrets
import sqlite3
from datetime import datetime, timezone
from pathlib import Path

from crackwatch.errors import CrackwatchError

FORMAT = 1
FILE_NAME = "survey.db"
_APPLICATION_ID = int.from_bytes(b"CRKW", "big")


def connect(folder: Path, *, create: bool = False) -> sqlite3.Connection:
    path = folder / FILE_NAME
    if not create and not path.is_file():
        raise CrackwatchError(f"{folder} holds no survey ({FILE_NAME} is missing)")
    database = sqlite3.connect(path, timeout=30, check_same_thread=False)
    try:
        if create and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            _create(database)
        (application,), (version,) = (
            database.execute(f"PRAGMA {name}").fetchone() for name in ("application_id", "user_version")
        )
        if application != _APPLICATION_ID:
            raise CrackwatchError(f"{path} is not a crackwatch survey")
        if version > FORMAT:
            raise CrackwatchError(f"{path} has format {version}, from a newer crackwatch; upgrade to open it")
    except (sqlite3.DatabaseError, CrackwatchError) as error:
        database.close()
        raise (
            error if isinstance(error, CrackwatchError) else CrackwatchError(f"{path} cannot be opened: {error}")
        ) from None
    database.executescript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
    return database


def _create(database: sqlite3.Connection) -> None:
    schema = Path(__file__).with_name("schema.sql").read_text("utf-8")
    database.executescript(
        "PRAGMA journal_mode = WAL; BEGIN;"
        f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT};\n{schema}"
    )
    with database:
        database.execute(
            "INSERT INTO survey VALUES (?, 1, 1)",
            [f"{datetime.now(timezone.utc):%Y%m%dT%H%M%SZ}-{secrets.token_hex(2)}"],
        )
