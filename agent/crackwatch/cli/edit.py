"""`crackwatch edit`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from crackwatch.errors import CrackwatchError

HELP = "change a survey's scale, names or grading, without flying again"
_NAMES = ("bridge", "element", "face")


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("survey", metavar="DIR", type=Path)
    parser.add_argument("--segment", metavar="ID", type=int, nargs="+", action="extend", help="which (default: all)")
    parser.add_argument("--mm-per-px", metavar="X", help="of that segment's units")
    for name in _NAMES:
        parser.add_argument(f"--{name}", metavar="NAME")
    parser.add_argument("--config", metavar="FILE", help="YAML settings, whose grading is then the whole survey's")


def execute(arguments: Namespace) -> None:
    from crackwatch.config import load_settings
    from crackwatch.survey.editing import edit

    names = {name: value for name in _NAMES if (value := getattr(arguments, name)) is not None}
    mm_per_px = load_settings(mm_per_px=arguments.mm_per_px).mm_per_px
    grading = load_settings(arguments.config).grading if arguments.config else None
    if not (names or mm_per_px or grading):
        raise CrackwatchError("give what to change: --mm-per-px, --bridge, --element, --face or --config")
    edit(arguments.survey, arguments.segment or [], mm_per_px, names, grading)
    print(f"Changed {arguments.survey}. An earlier report follows with: crackwatch report {arguments.survey}")
