"""Finds, counts and measures cracks in concrete while the camera flies. docs/api.md describes these names."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crackwatch.config import Settings, load_settings
    from crackwatch.errors import CrackwatchError
    from crackwatch.findings.finder import CrackFinder
    from crackwatch.findings.width import measure_width
    from crackwatch.flight.finishing import finish
    from crackwatch.flight.loop import run
    from crackwatch.flight.single_photos import segment
    from crackwatch.ground.compare.changes import compare
    from crackwatch.ground.report.deliverables import write_report
    from crackwatch.model.findings import Crack
    from crackwatch.survey.editing import edit

__all__ = [
    "Crack",
    "CrackFinder",
    "CrackwatchError",
    "Settings",
    "compare",
    "edit",
    "finish",
    "load_settings",
    "measure_width",
    "run",
    "segment",
    "write_report",
]

_MODULES = {
    "Crack": "model.findings",
    "CrackFinder": "findings.finder",
    "CrackwatchError": "errors",
    "Settings": "config",
    "compare": "ground.compare.changes",
    "write_report": "ground.report.deliverables",
    "load_settings": "config",
    "measure_width": "findings.width",
    "edit": "survey.editing",
    "finish": "flight.finishing",
    "run": "flight.loop",
    "segment": "flight.single_photos",
}

# ONNX Runtime would keep a device id and report to its maker. Only this stops it before its first event.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `crackwatch --help` does not wait for OpenCV."""
    if name not in _MODULES:
        raise AttributeError(f"module 'crackwatch' has no attribute {name!r}")
    return getattr(import_module(f"crackwatch.{_MODULES[name]}"), name)
