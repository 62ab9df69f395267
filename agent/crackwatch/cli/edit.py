"""`crackwatch edit`."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crackwatch.errors import CrackwatchError

if TYPE_CHECKING:
    from crackwatch.survey.reviewed import ReviewedSurvey

HELP = "correct a survey's findings, scale, names or grading, without flying again"
_NAMES = ("bridge", "element", "face")
_REVIEW = ("verdict", "orientation", "gauge", "state", "note")


def _points(text: str) -> list[list[float]]:
    try:
        numbers = [float(word) for word in re.split(r"[\s,;]+", text.strip())]
        return [[x, y] for x, y in zip(numbers[::2], numbers[1::2], strict=True)]
    except ValueError:
        raise ArgumentTypeError("expected points like '10,20 300,45'") from None


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("survey", metavar="DIR", type=Path)
    whole = parser.add_argument_group("scale, names and grading")
    whole.add_argument("--segment", metavar="ID", type=int, nargs="+", action="extend", help="which (default: all)")
    whole.add_argument("--mm-per-px", metavar="X", help="of that segment's units")
    whole.add_argument("--between", metavar="POINTS", type=_points, help="or two points, which are --length-mm apart")
    whole.add_argument("--length-mm", metavar="MM")
    for name in _NAMES:
        whole.add_argument(f"--{name}", metavar="NAME")
    whole.add_argument("--config", metavar="FILE", help="YAML settings, whose grading is then the whole survey's")
    review = parser.add_argument_group("findings, by the names that page and report show")
    review.add_argument("--finding", metavar="NAME", nargs="+", action="extend", default=[], help="such as 12 or D3")
    review.add_argument("--change", metavar="ID", nargs="+", action="extend", default=[], help="from compare --json")
    review.add_argument("--verdict", choices=["accepted", "rejected", "none"])
    review.add_argument("--orientation", choices=["horizontal", "diagonal", "vertical", "none"])
    review.add_argument("--gauge", metavar="WIDTH", help="such as 0.4 or '<0.1'")
    review.add_argument("--state", choices=["1", "2", "3", "4", "none"])
    review.add_argument("--note", metavar="TEXT")
    shapes = parser.add_argument_group("shapes, with points like '10,20 300,45' in the segment's units")
    shapes.add_argument("--draw", metavar="POINTS", type=_points, help="a missed crack")
    shapes.add_argument("--outline", metavar="POINTS", type=_points, help="an area defect of --kind")
    shapes.add_argument("--kind", default="spalling", help="(default: spalling)")
    shapes.add_argument("--exclude", metavar="POINTS", type=_points, help="a region that is not to be assessed")
    shapes.add_argument(
        "--take-in",
        metavar="POINTS",
        type=_points,
        nargs="?",
        const=[],
        help="a region that was wrongly left out as not concrete (default: all of the segment)",
    )
    shapes.add_argument("--split", metavar="POINT", type=_points, help="the --finding there")
    shapes.add_argument("--trim", metavar="POINT", type=_points, help="its shorter side off")
    shapes.add_argument("--join", action="store_true", help="the cracks of --finding")
    for name in ("undo", "redo"):
        parser.add_argument(f"--{name}", action="store_true", help="the latest edit")


def _keys(arguments: Namespace, survey: "ReviewedSurvey") -> list[str]:
    named = {each.name.casefold(): key for key, each in survey.by_key.items()}
    if unknown := [name for name in arguments.finding if name.casefold() not in named]:
        raise CrackwatchError(f"{arguments.survey} has no finding {unknown[0]}")
    return [*(named[name.casefold()] for name in arguments.finding), *(f"change-{each}" for each in arguments.change)]


def _operations(arguments: Namespace, survey: "ReviewedSurvey") -> list[dict[str, Any]]:
    from crackwatch.config import load_settings

    given, keys = {key: value for key, value in vars(arguments).items() if value is not None}, _keys(arguments, survey)
    segments = arguments.segment or survey.map.concrete_faces()
    asked: list[dict[str, Any]] = [{"op": name} for name in ("undo", "redo") if given[name]]
    described = {key: given[key] for key in (*_NAMES, "mm_per_px", "length_mm") if key in given}
    described |= {"points": arguments.between} if arguments.between else {}
    described |= {"grading": load_settings(arguments.config).grading} if arguments.config else {}
    asked += [{"op": "describe", "segments": arguments.segment or [], **described}] * bool(described)
    judged = {key: None if given[key] == "none" and key != "note" else given[key] for key in _REVIEW if key in given}
    asked += [{"op": "review", "findings": keys, **judged}] * bool(judged) + [
        {"op": "join", "findings": keys}
    ] * arguments.join
    for option, fields in (
        ("draw", {"op": "draw"}),
        ("outline", {"kind": arguments.kind}),
        ("exclude", {"kind": "excluded"}),
        ("take_in", {"op": "take_in", "points": arguments.take_in or None}),
    ):
        if option in given and len(segments) != 1:
            raise CrackwatchError(f"give one --segment with --{option.replace('_', '-')}")
        asked += (
            [{"op": "outline", "segment": segments[0], "points": given[option], **fields}] if option in given else []
        )
    for option in {"split", "trim"} & given.keys():
        if len(keys) != 1 or len(given[option]) != 1:
            raise CrackwatchError(f"give one --finding and one point with --{option}")
        asked.append(
            {"op": option, "finding": keys[0], "point": given[option][0], "segment": (arguments.segment or [None])[0]}
        )
    return asked


def execute(arguments: Namespace) -> None:
    from crackwatch.survey.editing import perform
    from crackwatch.survey.reviewed import ReviewedSurvey
    from crackwatch.survey.store import Store

    with Store.open(arguments.survey) as store:
        if len(asked := _operations(arguments, survey := ReviewedSurvey(store))) != 1:
            raise CrackwatchError("give what to change, and one kind of change at a time; see crackwatch edit --help")
        step = perform(survey, asked[0])
    print(f"{step.text}. An earlier report follows with: crackwatch report {arguments.survey}")
