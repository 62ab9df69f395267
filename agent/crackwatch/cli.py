"""The `crackwatch` command. Each handler imports what it needs, so that help appears at once."""

import json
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
    "--backend": ("NAME", "cpu, cuda, tensorrt, or auto (the default): the fastest that is installed"),
}
_LENS_OPTIONS = {
    "--focal-px": ("PX", "focal length in pixels, to rectify the surface"),
    "--focal-35mm": ("MM", "or as a 35 mm equivalent; photos usually state it themselves"),
    "--calibration": ("FILE", "an OpenCV calibration file"),
}
_LINK_OPTIONS = {
    "--mqtt": ("URL", "mqtt://HOST:PORT or mqtts://HOST:PORT"),
    "--device": ("NAME", "this device's topic level (default: host name and a hardware suffix)"),
}
_SURVEY_OPTIONS = {
    "--marker-mm": ("MM", "side of a printed ArUco marker on the surface, which gives the scale"),
    "--standoff-m": ("M", "distance to the surface, which gives the scale with the focal length"),
    "--mavlink": ("ADDRESS", "the autopilot: udpin:HOST:PORT, udpout:HOST:PORT, tcp:HOST:PORT or /dev/PORT,BAUD"),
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


def _print_result(result: "SurveyResult") -> None:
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


def _run(arguments: Namespace) -> None:
    stop, settings = _stop_on_signal(), _settings(arguments, "source", "out")
    from crackwatch.pipeline import run

    with progress_display("frame") as progress:
        result = run(str(settings.source), str(settings.out), settings, progress=progress, stop=stop)
    _print_result(result)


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
    from crackwatch.link.client import Broker
    from crackwatch.link.publisher import Publisher

    publisher = Publisher(arguments.survey, broker := Broker(str(settings.mqtt), settings.link), settings)
    if waiting := publisher.close():
        raise CrackwatchError(
            f"the broker {broker} {publisher.fault or 'does not answer'}; {waiting} messages are still on disk"
        )
    print(f"Sent {arguments.survey} as crackwatch/{settings.device}/.")


def _station(arguments: Namespace) -> None:
    stop, settings = _stop_on_signal(), _settings(arguments)
    import platformdirs

    from crackwatch.link.client import Broker
    from crackwatch.station.server import station

    with station(
        arguments.state or platformdirs.user_state_path("crackwatch"),
        port=arguments.port,
        broker=Broker(settings.mqtt, settings.link) if settings.mqtt else None,
        broker_port=arguments.broker_port,
        field=arguments.field,
        folder=arguments.survey,
    ) as running:
        print(running.instructions(), flush=True)
        stop.wait()


def _report(arguments: Namespace) -> None:
    from crackwatch.report.deliverables import write_report

    out = write_report(arguments.survey)
    print(f"Wrote {out}: {', '.join(sorted(path.name for path in out.iterdir()))}.")


def _compare(arguments: Namespace) -> None:
    from crackwatch.report.compare import compare

    changes = compare(arguments.old, arguments.new)
    if arguments.json:
        print(json.dumps({"format": 1, "changes": [vars(change) for change in changes]}))
    else:
        print(
            "\n".join(f"{change.kind.replace('_', ' ')}: {change.text}" for change in changes)
            or "No crack has changed."
        )


def _doctor(arguments: Namespace) -> None:
    settings, failed = _settings(arguments), []
    if arguments.crack_mm is not None and not 0 < arguments.crack_mm < 1000:
        raise CrackwatchError("--crack-mm must be a positive width")
    from crackwatch.doctor import Doctor

    for finding in Doctor(settings, arguments.crack_mm).findings():
        print(f"{finding.verdict:8}{finding.subject:13}{finding.text}", flush=True)
        failed += [finding.subject] * (finding.verdict == "FAILED")
    if failed:
        raise CrackwatchError(f"not ready to fly: {', '.join(failed)}")


def _build_engines(arguments: Namespace) -> None:
    settings = _settings(arguments)
    from crackwatch.infer.inspector import Inspector

    print(f"The models are ready on {Inspector(settings).backend}.")


def _asyncapi(_arguments: Namespace) -> None:
    import yaml

    from crackwatch.link.asyncapi import description

    yaml.safe_dump(description(), sys.stdout, sort_keys=False, default_flow_style=None, width=120)


def _demo(arguments: Namespace) -> None:
    from crackwatch.simulate.demo import demo

    _print_result(result := demo(arguments.out))
    print(f"Review them with: crackwatch station {result.folder}")
    print(f"Write the report with: crackwatch report {result.folder}")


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
    _add_options(run, _MODEL_OPTIONS | _LINK_OPTIONS | _LENS_OPTIONS | _SURVEY_OPTIONS)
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

    station = commands.add_parser("station", help="the ground station's web page; with a folder, to review it")
    station.add_argument("survey", nargs="?", metavar="DIR", type=Path, help="a survey to review")
    _add_options(station, {"--mqtt": ("URL", "use this broker instead of starting one")})
    station.add_argument("--field", action="store_true", help="open page and broker to the network, with credentials")
    station.add_argument("--port", type=int, default=8750, help="of the page (default: 8750)")
    station.add_argument(
        "--broker-port", type=int, default=1883, metavar="PORT", help="of its own broker (default: 1883)"
    )
    station.add_argument("--state", type=Path, metavar="DIR", help="for what it has heard, and its credentials")
    station.set_defaults(handler=_station)

    report = commands.add_parser("report", help="write the report, drawings and tables to DIR/report/")
    report.add_argument("survey", metavar="DIR", type=Path)
    report.set_defaults(handler=_report)

    compare = commands.add_parser("compare", help="list what has changed between two surveys of one element")
    compare.add_argument("old", metavar="OLD", type=Path)
    compare.add_argument("new", metavar="NEW", type=Path)
    compare.add_argument("--json", action="store_true", help="print JSON instead of text")
    compare.set_defaults(handler=_compare)

    doctor = commands.add_parser("doctor", help="the pre-flight check")
    doctor.add_argument("source", nargs="?", metavar="SOURCE", help="the camera")
    _add_options(doctor, _MODEL_OPTIONS | _LINK_OPTIONS | _LENS_OPTIONS)
    doctor.add_argument("--crack-mm", type=float, metavar="MM", help="the narrowest crack wanted, to plan the flight")
    doctor.set_defaults(handler=_doctor)

    engines = commands.add_parser("build-engines", help="build and check the TensorRT engines ahead of a flight")
    _add_options(engines, {option: _MODEL_OPTIONS[option] for option in ("--detector", "--segmenter", "--backend")})
    engines.set_defaults(handler=_build_engines)

    commands.add_parser("asyncapi", help="print the description of the MQTT topics").set_defaults(handler=_asyncapi)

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
    # Threads of BLAS or OpenCV that spin while they wait would take the cores from the networks.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_THREAD_POOL_ACTIVE_WAIT_WORKER", "0")
    os.environ.setdefault("OPENCV_THREAD_POOL_ACTIVE_WAIT_MAIN", "0")
    return dispatch(_parser(), argv)
