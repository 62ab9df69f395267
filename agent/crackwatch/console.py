"""What the two command-line programs share: one-line errors and a progress display."""

import argparse
import logging
import sqlite3
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

from crackwatch.errors import CrackwatchError

if TYPE_CHECKING:
    from crackwatch.pipeline import Progress


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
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

    terminal = sys.stderr.isatty()
    plain = None if terminal else "{n_fmt} of {total_fmt} {unit}s, {elapsed}{postfix}\n"
    with tqdm(
        unit=unit,
        leave=False,
        delay=1 if terminal else 10,
        mininterval=0.2 if terminal else 10,
        miniters=0,
        bar_format=plain,
    ) as bar:

        def show(progress: "Progress") -> None:
            bar.total = progress.total
            bar.set_postfix_str(f"{progress.cracks} cracks", refresh=False)
            bar.update(progress.done - bar.n)

        yield show
