"""`crackwatch run`."""

import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections import Counter
from typing import TYPE_CHECKING

from crackwatch.cli.console import progress_display, stop_on_signal
from crackwatch.cli.options import LENS_OPTIONS, LINK_OPTIONS, MODEL_OPTIONS, SURVEY_OPTIONS, add_options, settings_from

if TYPE_CHECKING:
    from crackwatch.flight.results import SurveyResult

HELP = "survey videos, photos, a whole card or a camera"


def declare(parser: ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="videos, photos and folders of both; or one RTSP URL, camera (0, /dev/video0) or GStreamer pipeline",
    )
    parser.add_argument("--from", dest="from_s", metavar="S", help="begin each video so many seconds in")
    parser.add_argument("--to", dest="to_s", metavar="S", help="and end it there")
    add_options(parser, MODEL_OPTIONS | LINK_OPTIONS | LENS_OPTIONS | SURVEY_OPTIONS)
    parser.add_argument("--realtime", action=BooleanOptionalAction, help="pace a file like a live camera")


def execute(arguments: Namespace) -> None:
    stop, settings = stop_on_signal(), settings_from(arguments, *["source"] * (not arguments.sources), "out")
    from crackwatch.flight.loop import run

    with progress_display("frame") as progress:
        result = run(
            arguments.sources or str(settings.source), str(settings.out), settings, progress=progress, stop=stop
        )
    print_result(result)


def print_result(result: "SurveyResult", *, with_frames: bool = True) -> None:
    from crackwatch.config import ORIENTATIONS

    counts = Counter(crack.orientation for crack in result.cracks)
    for problem in result.problems:
        print(problem, file=sys.stderr)
    if result.unjoined_photos:
        print(f"Not joined to the rest: {', '.join(result.unjoined_photos)}", file=sys.stderr)
    frames = f"Frames: {result.frames} read, {result.dropped_frames} dropped. " * with_frames
    print(f"{frames}Segments: {result.segments}.")
    print(f"Cracks: {len(result.cracks)} ({', '.join(f'{counts[name]} {name}' for name in ORIENTATIONS)}).")
    if kinds := Counter(defect["kind"].replace("_", " ") for defect in result.defects):
        print(f"Area defects: {', '.join(f'{count} {kind}' for kind, count in kinds.items())}.")
    if result.gaps:
        print(f"Gaps: {result.gaps}. That concrete was not inspected; the report shows where it is.")
    if result.left_out_share >= 0.005 or result.left_out_segments:
        whole = f", and {count} more face{'s' * (count > 1)}" if (count := len(result.left_out_segments)) else ""
        print(
            f"Left out as not concrete: {result.left_out_share:.0%} of the segments{whole}. "
            f"Check that with: crackwatch station {result.folder}"
        )
    if result.unscaled_segments:
        segments = ", ".join(map(str, result.unscaled_segments))
        print(
            f"There is no scale for segment {segments}, so no millimetres and no states. Set it with: crackwatch edit"
        )
    written = [name for name in ("survey.json", "mosaic.jpg", "cracks.jpg") if (result.folder / name).exists()]
    print(f"Results are in {result.folder}: {', '.join(written)}.")
