"""`crackwatch report`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

HELP = "write the report, drawings and tables to DIR/report/"


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("survey", metavar="DIR", type=Path)
    parser.add_argument("--out", metavar="FOLDER", type=Path, help="instead of DIR/report")


def execute(arguments: Namespace) -> None:
    from crackwatch.ground.report.deliverables import write_report

    out = write_report(arguments.survey, arguments.out)
    print(f"Wrote {out}: {', '.join(sorted(path.name for path in out.iterdir()))}.")
