"""`crackwatch report`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

HELP = "write the report, drawings and tables to DIR/report/"


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("surveys", metavar="DIR", type=Path, nargs="+", help="one or more surveys, for one report")
    parser.add_argument("--out", metavar="FOLDER", type=Path, help="instead of the first DIR's report folder")
    parser.add_argument(
        "--since",
        metavar="OLD",
        type=Path,
        action="append",
        default=[],
        help="add what has changed since that survey; may be repeated",
    )
    parser.add_argument("--config", metavar="FILE", help="YAML settings, for the firm, logo, inspector and units")


def execute(arguments: Namespace) -> None:
    from crackwatch.config import load_settings
    from crackwatch.ground.report.deliverables import write_report

    out = write_report(arguments.surveys, arguments.out, load_settings(arguments.config), since=arguments.since)
    print(f"Wrote {out}: {', '.join(sorted(path.name for path in out.iterdir()))}.")
