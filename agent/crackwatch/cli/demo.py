"""`crackwatch demo`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from crackwatch.cli.run import print_result

HELP = "a simulated flight through the real pipeline and a broker"


def declare(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out", metavar="DIR", type=Path, help="where the results go (default: a new demo-survey folder)"
    )


def execute(arguments: Namespace) -> None:
    from crackwatch.cli.demo_flight import demo

    print_result(result := demo(arguments.out))
    print(f"Review them with: crackwatch station {result.folder}")
    print(f"Write the report with: crackwatch report {result.folder}")
