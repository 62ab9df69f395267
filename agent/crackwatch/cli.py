"""The `crackwatch` command. Each handler imports what it needs, so that help appears at once."""

import os
import signal
import sys
import threading
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from crackwatch.console import Parser, dispatch, progress_display
from crackwatch.errors import CrackwatchError

if TYPE_CHECKING:
    from crackwatch.config import Settings
    from crackwatch.pipeline import SurveyResult

# Each is also a key of the settings file, which checks its value.
_MODEL_OPTIONS = {
    "--out": ("DIR", "where the results go"),
    "--mm-per-px": ("X", "scale at the centre of the first frame"),
    "--detector": ("FILE", "an ONNX detector instead of the shipped YOLO11n-SimAM"),
    "--segmenter": ("NAME", "wide-cracknet (the default), doc-cracknet, or an ONNX file"),
}
_LINK_OPTIONS = {
    "--mqtt": ("URL", "mqtt://HOST:PORT or mqtts://HOST:PORT"),
    "--device": ("NAME", "this device's topic level (default: host name and a hardware suffix)"),
}
_SURVEY_OPTIONS = {
    "--marker-mm": ("MM", "side of a printed ArUco marker on the surface, which gives the scale"),
    "--standoff-m": ("M", "distance to the surface, which gives the scale with the focal length"),
    "--focal-px": ("PX", "focal length in pixels, to rectify the surface"),
    "--focal-35mm": ("MM", "or as a 35 mm equivalent; photos usually state it themselves"),
    "--calibration": ("FILE", "an OpenCV calibration file"),
    "--bridge": ("NAME", "what is inspected: the bridge,"),
    "--element": ("NAME", "its element"),
    "--face": ("NAME", "and that element's face"),
}


def _settings(arguments: Namespace, *required: str) -> "Settings":
    from crackwatch.config import Settings, load_settings

    settings = load_settings(
        arguments.config, **{key: value for key, value in vars(arguments).items() if key in Settings.model_fields}
    )
    for key in required:
        if not getattr(settings, key):
            raise CrackwatchError(
                f"give {'a source' if key == 'source' else f'--{key}'}, or set {key} in the settings file"
            )
    return settings


def _stop_on_signal() -> threading.Event:
    """The first signal finishes the survey. A second ends the program at once, which loses nothing stored."""
    stop = threading.Event()

    def finish(number: int, _frame: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    signal.signal(signal.SIGINT, finish)
    signal.signal(signal.SIGTERM, finish)
    return stop


def _report(result: "SurveyResult") -> None:
    from crackwatch.config import ORIENTATIONS

    counts = Counter(crack.orientation for crack in result.cracks)
    for problem in result.problems:
        print(problem, file=sys.stderr)
    if result.unjoined_photos:
        print(f"Not joined to the rest: {', '.join(result.unjoined_photos)}", file=sys.stderr)
    print(f"Frames: {result.frames} read, {result.dropped_frames} dropped. Segments: {result.segments}.")
    print(f"Cracks: {len(result.cracks)} ({', '.join(f'{counts[name]} {name}' for name in ORIENTATIONS)}).")
    print(f"Results are in {result.folder}: survey.json, mosaic.jpg and cracks.jpg.")


def _run(arguments: Namespace) -> None:
    stop, settings = _stop_on_signal(), _settings(arguments, "source", "out")
    from crackwatch.pipeline import run

    with progress_display("frame") as progress:
        result = run(str(settings.source), str(settings.out), settings, progress=progress, stop=stop)
    _report(result)


def _segment(arguments: Namespace) -> None:
    settings = _settings(arguments, "out")
    from crackwatch.single_photos import segment

    with progress_display("photo") as progress:
        document = segment(arguments.photos, str(settings.out), settings, progress=progress)
    for problem in document["problems"]:
        print(problem, file=sys.stderr)
    cracks = sum(len(photo["cracks"]) for photo in document["photos"])
    print(f"Photos: {len(document['photos'])}. Cracks: {cracks}. Masks and cracks.json are in {settings.out}.")


def _publish(arguments: Namespace) -> None:
    settings = _settings(arguments, "mqtt")
    from crackwatch.link.publisher import Publisher

    if waiting := Publisher(arguments.survey, str(settings.mqtt), settings.device, from_start=True).close():
        raise CrackwatchError(f"the broker did not acknowledge {waiting} messages; they are still on disk")
    print(f"Sent {arguments.survey} as crackwatch/{settings.device}/.")


def _demo(arguments: Namespace) -> None:
    from crackwatch.simulate.demo import demo

    _report(demo(arguments.out))


def _simulate(arguments: Namespace) -> None:
    from crackwatch.simulate.demo import simulate

    simulate(arguments.video, arguments.photo, arguments.seed)


def _add_options(parser: ArgumentParser, options: dict[str, tuple[str, str]]) -> None:
    parser.add_argument("--config", metavar="FILE", help="YAML settings; the command line wins")
    for option, (metavar, text) in options.items():
        parser.add_argument(option, metavar=metavar, help=text)


def _parser() -> Parser:
    parser = Parser(
        prog="crackwatch", description="Finds, counts and measures cracks in concrete while the camera flies."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="survey a video, a photo folder or a camera")
    run.add_argument(
        "source",
        nargs="?",
        metavar="SOURCE",
        help="video file, photo folder, RTSP URL, camera (0, /dev/video0) or GStreamer pipeline",
    )
    _add_options(run, _MODEL_OPTIONS | _LINK_OPTIONS | _SURVEY_OPTIONS)
    run.add_argument("--realtime", action=BooleanOptionalAction, help="pace a file like a live camera")
    run.set_defaults(handler=_run)

    segment = commands.add_parser("segment", help="find cracks in unrelated photos")
    segment.add_argument("photos", metavar="PHOTOS", help="a photo or a folder of them")
    _add_options(segment, _MODEL_OPTIONS)
    segment.set_defaults(handler=_segment)

    publish = commands.add_parser("publish", help="send all of a stored survey's messages")
    publish.add_argument("survey", metavar="DIR", type=Path)
    _add_options(publish, _LINK_OPTIONS)
    publish.set_defaults(handler=_publish)

    demo = commands.add_parser("demo", help="a simulated flight through the real pipeline and a broker")
    demo.add_argument(
        "--out", metavar="DIR", type=Path, help="where the results go (default: a new demo-survey folder)"
    )
    demo.set_defaults(handler=_demo)

    simulate = commands.add_parser("simulate", help="film a simulated flight, and write its truth beside it")
    simulate.add_argument("video", metavar="VIDEO", type=Path, help="the .mp4 file to write")
    simulate.add_argument("--photo", type=Path, help="fly over this photograph instead of generated concrete")
    simulate.add_argument("--seed", type=int, default=0)
    simulate.set_defaults(handler=_simulate)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    # The matrices here are small, and BLAS threads that spin would take the cores from the networks.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    return dispatch(_parser(), argv)
