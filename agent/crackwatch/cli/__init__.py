"""The `crackwatch` command. Each subcommand imports what it needs when it runs, so that help appears at once."""

import atexit
import gc
import os
from collections.abc import Sequence
from importlib import import_module

from crackwatch.cli.console import Parser, dispatch

_OBJECTS_BETWEEN_COLLECTIONS = 20_000  # with Python's 700, a quarter of the start goes on collecting
_COMMANDS = (
    "run",
    "finish",
    "segment",
    "publish",
    "station",
    "edit",
    "report",
    "compare",
    "doctor",
    "build-engines",
    "asyncapi",
    "demo",
    "simulate",
)


def _parser() -> Parser:
    parser = Parser(
        prog="crackwatch", description="Finds, counts and measures cracks in concrete while the camera flies."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in _COMMANDS:
        module = import_module(f"{__name__}.{name.replace('-', '_')}")
        module.declare(command := commands.add_parser(name, help=module.HELP))
        command.set_defaults(handler=module.execute)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    # Threads of BLAS or OpenCV that spin while they wait would take the cores from the networks.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_THREAD_POOL_ACTIVE_WAIT_WORKER", "0")
    os.environ.setdefault("OPENCV_THREAD_POOL_ACTIVE_WAIT_MAIN", "0")
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # the last collection would take a fifth of a second
    return dispatch(_parser(), argv)
