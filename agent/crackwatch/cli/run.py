"""`crackwatch run`."""

import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections import Counter
from typing import TYPE_CHECKING

from crackwatch.cli.console import progress_display, stop_on_signal
from crackwatch.cli.options import LENS_OPTIONS, LINK_OPTIONS, MODEL_OPTIONS, SURVEY_OPTIONS, add_options, settings_from

if TYPE_CHECKING:
    from crackwatch.flight.results import SurveyResult

HELP = "survey a video, a photo folder or a camera"


def declare(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source",
        nargs="?",
        metavar="SOURCE",
        help="video file, photo folder, RTSP URL, camera (0, /dev/video0) or GStreamer pipeline",
    )
    add_options(parser, MODEL_OPTIONS | LINK_OPTIONS | LENS_OPTIONS | SURVEY_OPTIONS)
    parser.add_argument("--realtime", action=BooleanOptionalAction, help="pace a file like a live camera")


def execute(arguments: Namespace) -> None:
    stop, settings = stop_on_signal(), settings_from(arguments, "source", "out")
    from crackwatch.flight.loop import run

    with progress_display("frame") as progress:
        result = run(str(settings.source), str(settings.out), settings, progress=progress, stop=stop)
    print_result(result)


def print_result(result: "SurveyResult") -> None:
    from crackwatch.config import ORIENTATIONS

    counts = Counter(crack.orientation for crack in result.cracks)
    for problem in result.problems:
        print(problem, file=sys.stderr)
    if result.unjoined_photos:
        print(f"Not joined to the rest: {', '.join(result.unjoined_photos)}", file=sys.stderr)
    print(f"Frames: {result.frames} read, {result.dropped_frames} dropped. Segments: {result.segments}.")
    print(f"Cracks: {len(result.cracks)} ({', '.join(f'{counts[name]} {name}' for name in ORIENTATIONS)}).")
    written = [name for name in ("survey.json", "mosaic.jpg", "cracks.jpg") if (result.folder / name).exists()]
    print(f"Results are in {result.folder}: {', '.join(written)}.")
