"""Writes files whole."""

import json
import os
from pathlib import Path
from typing import Any


def partial_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def write_whole(path: Path, content: bytes) -> None:
    """A reader finds the old file or the new one, never half of one. Room set aside at `partial_path` is used."""
    partial = partial_path(path)
    try:
        partial.touch()
        with partial.open("r+b") as file:
            file.write(content)
            file.truncate()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, document: dict[str, Any]) -> None:
    write_whole(path, json.dumps(document, allow_nan=False).encode() + b"\n")
