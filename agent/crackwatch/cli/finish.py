"""`crackwatch finish`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from crackwatch.cli.run import print_result

HELP = "complete a survey that was stopped or killed"


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("survey", metavar="DIR", type=Path)


def execute(arguments: Namespace) -> None:
    from crackwatch.flight.finishing import finish

    print_result(finish(arguments.survey), with_frames=False)
