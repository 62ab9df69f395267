"""`crackwatch doctor`."""

from argparse import ArgumentParser, Namespace

from crackwatch.cli.options import LENS_OPTIONS, LINK_OPTIONS, MODEL_OPTIONS, SURVEY_OPTIONS, add_options, settings_from
from crackwatch.errors import CrackwatchError

HELP = "the pre-flight check"


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("source", nargs="?", metavar="SOURCE", help="the camera")
    add_options(parser, MODEL_OPTIONS | LINK_OPTIONS | LENS_OPTIONS | SURVEY_OPTIONS)
    parser.add_argument("--crack-mm", type=float, metavar="MM", help="the narrowest crack wanted, to plan the flight")


def execute(arguments: Namespace) -> None:
    settings, failed = settings_from(arguments), []
    if arguments.crack_mm is not None and not 0 < arguments.crack_mm < 1000:
        raise CrackwatchError("--crack-mm must be a positive width")
    from crackwatch.flight.doctor import Doctor

    for finding in Doctor(settings, arguments.crack_mm).findings():
        print(f"{finding.verdict:8}{finding.subject:13}{finding.text}", flush=True)
        failed += [finding.subject] * (finding.verdict == "FAILED")
    if failed:
        raise CrackwatchError(f"not ready to fly: {', '.join(failed)}")
