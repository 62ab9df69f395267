"""What the two command-line programs share: one-line errors and a progress display."""

import argparse
import logging
import re
import signal
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

from crackwatch.errors import CrackwatchError

if TYPE_CHECKING:
    from crackwatch.flight.results import Progress


_LOG_EVERY_S = 10


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        message = re.sub(r"(?<=unrecognized arguments: ).*@", "", message)  # it may be half of a password
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def dispatch(parser: Parser, argv: Sequence[str] | None) -> int:
    """Runs the chosen command's `handler`. An operator's mistake gets one line; a bug keeps its traceback."""
    arguments = parser.parse_args(argv)
    logging.basicConfig(format="%(message)s")
    for package in ("crackwatch", "crackwatch_export"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        arguments.handler(arguments)
    except (CrackwatchError, OSError, sqlite3.OperationalError) as error:
        print(f"{parser.prog}: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


@contextmanager
def progress_display(unit: str) -> Iterator[Callable[["Progress"], None]]:
    """A bar on a terminal; in a log, a line every ten seconds."""
    from tqdm import tqdm

    logged_at = time.monotonic()
    with tqdm(unit=unit, leave=False, delay=1, miniters=0, disable=None) as bar:

        def show(progress: "Progress") -> None:
            nonlocal logged_at
            if not bar.disable:
                bar.total = progress.total
                bar.set_postfix_str(f"{progress.cracks} cracks", refresh=False)
                bar.update(progress.done - bar.n)
            elif time.monotonic() - logged_at > _LOG_EVERY_S:
                logged_at = time.monotonic()
                share = f" of {progress.total}" if progress.total else ""
                print(f"{progress.done}{share} {unit}s, {progress.cracks} cracks", file=sys.stderr, flush=True)

        yield show


def stop_on_signal() -> threading.Event:
    """The first signal finishes the survey. A second ends the program at once, which loses nothing stored."""
    stop = threading.Event()

    def finish(number: int, _frame: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    signal.signal(signal.SIGINT, finish)
    signal.signal(signal.SIGTERM, finish)
    return stop
