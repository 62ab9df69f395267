"""`crackwatch compare`."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

HELP = "list what has changed between two surveys of one element"


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", type=Path)
    parser.add_argument("new", metavar="NEW", type=Path)
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def execute(arguments: Namespace) -> None:
    from crackwatch.ground.compare.changes import compare

    changes = compare(arguments.old, arguments.new)
    if arguments.json:
        print(json.dumps({"format": 1, "changes": [change.model_dump() for change in changes]}))
    else:
        print(
            "\n".join(f"{change.kind.replace('_', ' ')}: {change.text}" for change in changes)
            or "No crack has changed."
        )
