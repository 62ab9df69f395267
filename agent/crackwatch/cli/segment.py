"""`crackwatch segment`."""

import sys
from argparse import ArgumentParser, Namespace

from crackwatch.cli.console import progress_display
from crackwatch.cli.options import MODEL_OPTIONS, add_options, settings_from

HELP = "find cracks in unrelated photos"


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("photos", metavar="PHOTOS", help="a photo or a folder of them")
    add_options(parser, MODEL_OPTIONS)


def execute(arguments: Namespace) -> None:
    settings = settings_from(arguments, "out")
    from crackwatch.flight.single_photos import segment

    with progress_display("photo") as progress:
        document = segment(arguments.photos, str(settings.out), settings, progress=progress)
    for problem in document["problems"]:
        print(problem, file=sys.stderr)
    cracks = sum(len(photo["cracks"]) for photo in document["photos"])
    defects = sum(len(photo.get("defects", ())) for photo in document["photos"])
    print(
        f"Photos: {len(document['photos'])}. Cracks: {cracks}. Area defects: {defects}. "
        f"Masks and cracks.json are in {settings.out}, and the photos with their findings in its folder drawn."
    )
