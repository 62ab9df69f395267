"""The `crackwatch-export` command."""

import importlib.util
import math
from argparse import ArgumentTypeError, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from crackwatch.cli.console import Parser, dispatch
from crackwatch.errors import CrackwatchError
from crackwatch_export.networks.names import ATTENTION, NETWORKS, PATCH_SIZES
from crackwatch_export.recipe import reproduce

if TYPE_CHECKING:
    from crackwatch_export.data.labels import Labels

_SETS_HELP = "folders or ZIP files in Datumaro, COCO, YOLO or images-and-masks form, or reported surveys"


def _need_training_packages() -> None:
    if missing := [name for name in ("torch", "ultralytics", "onnx", "onnxslim") if not importlib.util.find_spec(name)]:
        raise CrackwatchError(f'{missing[0]} is not installed; in the checkout, run: pip install ".[train]"')


def _positive(text: str) -> float:
    if not 0 < float(text) < 1e9:
        raise ArgumentTypeError("must be a positive number")
    return float(text)


def _own_photos(arguments: Namespace) -> "list[Labels]":
    from crackwatch_export.data.formats import read_colours
    from crackwatch_export.plans import read_sets

    if arguments.labelmap and not arguments.labelmap.is_file():
        raise CrackwatchError(f"{arguments.labelmap} does not exist")
    return read_sets(arguments.data, arguments.labelmap and read_colours(arguments.labelmap))


def _train(arguments: Namespace) -> None:
    if arguments.network not in NETWORKS:
        raise CrackwatchError(f"there is no network {arguments.network}; see crackwatch-export train --help")
    _need_training_packages()
    import torch

    from crackwatch_export import plans
    from crackwatch_export.checkpoint import Checkpoint
    from crackwatch_export.data import samples
    from crackwatch_export.data.areas import sources as area_sources
    from crackwatch_export.training import Budget, train

    torch.manual_seed(arguments.seed)
    project_data = samples.is_project_data(arguments.data[0]) and len(arguments.data) == 1 and not arguments.paper
    photos = [] if project_data else _own_photos(arguments)
    classes = plans.class_names(photos)
    if unknown := set(arguments.classes or ()) - set(classes):
        raise CrackwatchError(f"the data has no class {unknown.pop()}; it has {', '.join(classes)}")
    classes = [name for name in classes if name in {"crack", *(arguments.classes or classes)}]
    if arguments.network == "area-net":
        classes = list(area_sources.CLASSES) if project_data else plans.area_classes(classes)
    state = Checkpoint.begin(arguments.network, arguments.checkpoint, classes, arguments.start_from)
    budget = Budget(arguments.steps and math.ceil(arguments.steps), arguments.minutes, arguments.cool_down)
    if arguments.paper:
        plans.follow_paper(state, photos, budget, arguments.checkpoint, arguments.seed)
    elif state.name == "area-net":
        areas = (
            area_sources.project_sources(arguments.data[0])
            if project_data
            else area_sources.own_sources(photos, classes)
        )
        train(state, plans.area_plan(state.network, areas, arguments.seed + state.step), budget, arguments.checkpoint)
    elif budget.left(state) > 0:
        teacher = arguments.teacher and plans.labeller_from(arguments.teacher)
        sources = (
            samples.project_sources(arguments.data[0], teacher)
            if project_data
            else samples.own_sources(photos, classes)
        )
        train(
            state,
            plans.dense_plan(state.network, sources, arguments.seed + state.step),
            budget,
            arguments.checkpoint,
        )
    print(f"{arguments.checkpoint} has taken {state.step} steps in {state.minutes:.1f} minutes.")


def _finetune(arguments: Namespace) -> None:
    _need_training_packages()
    from crackwatch_export.finetune import finetune

    finetune(_own_photos(arguments), arguments.out, arguments.minutes, arguments.segmenter)


def _export(arguments: Namespace) -> None:
    _need_training_packages()
    from crackwatch_export.checkpoint import Checkpoint
    from crackwatch_export.onnx_export import export

    if arguments.onnx.suffix.lower() != ".onnx":
        raise CrackwatchError(f"{arguments.onnx} must end in .onnx")
    if arguments.threshold is not None and not 0 < arguments.threshold < 1:
        raise CrackwatchError("--threshold must lie between 0 and 1")
    checkpoint = Checkpoint.load(arguments.checkpoint)
    export(checkpoint, arguments.onnx, arguments.threshold)
    if arguments.compact:
        checkpoint.save(arguments.compact, compact=True)
    print(f"Wrote {arguments.onnx}: {checkpoint.name} after {checkpoint.step} steps.")


def _evaluate(arguments: Namespace) -> None:
    _need_training_packages()
    from crackwatch.config import load_settings
    from crackwatch_export.evaluation.report import evaluate

    settings = load_settings(
        arguments.config, detector=arguments.detector, areas=arguments.areas, materials=arguments.materials
    )
    evaluate(arguments.sets, arguments.segmenter or [settings.segmenter], settings, arguments.out)
    print(f"All figures and the worst cases are in {arguments.out}.")


def _reproduce(arguments: Namespace) -> None:
    _need_training_packages()
    reproduce(arguments.data, arguments.out, arguments.share)


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="crackwatch-export", description="Trains, evaluates and exports the crackwatch models.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    tune = commands.add_parser("finetune", help="adapt the shipped models to your own labelled photos")
    tune.add_argument("data", nargs="+", type=Path, metavar="SET", help=_SETS_HELP)
    tune.add_argument("--out", type=Path, required=True, help="for the models and figures; continued if it has them")
    tune.add_argument("--minutes", type=_positive, default=20, help="of training in all (default: 20)")
    tune.add_argument("--segmenter", choices=["wide-cracknet", "doc-cracknet"], default="wide-cracknet")
    tune.set_defaults(handler=_finetune)

    train = commands.add_parser("train", help="train a network, or go on from its checkpoint")
    train.add_argument(
        "network",
        help=f"wide-cracknet, area-net, {', '.join(PATCH_SIZES)}, or yolo11 with a size (n, s, m, l, x) "
        f"and perhaps one of {' '.join(ATTENTION)}",
    )
    train.add_argument("--data", nargs="+", type=Path, required=True, metavar="SET", help=_SETS_HELP)
    train.add_argument("--checkpoint", type=Path, required=True, help="written each minute, and continued if it exists")
    length = train.add_mutually_exclusive_group(required=True)
    length.add_argument("--steps", type=_positive, help="in all, those already taken included")
    length.add_argument("--minutes", type=_positive, help="likewise")
    train.add_argument(
        "--cool-down", type=float, default=0.2, help="the last share, over which the learning rate falls"
    )
    train.add_argument("--start-from", type=Path, metavar="CHECKPOINT", help="its weights, instead of random ones")
    train.add_argument("--classes", nargs="+", metavar="NAME", help="for a detector, only these (default: all)")
    train.add_argument("--paper", action="store_true", help="train doc-cracknet by the paper's recipe")
    for command in (tune, train):
        command.add_argument("--labelmap", type=Path, metavar="FILE", help="names the colours of masks")
    train.add_argument("--teacher", type=Path, help="a segmenter's checkpoint, to model-label photos without masks")
    train.add_argument("--seed", type=int, default=0)
    train.set_defaults(handler=_train)

    export = commands.add_parser("export", help="write a checkpoint as ONNX")
    export.add_argument("checkpoint", type=Path)
    export.add_argument("onnx", type=Path)
    export.add_argument("--threshold", type=float, help="the segmenter's threshold or the detector's gate")
    export.add_argument(
        "--compact", type=Path, metavar="FILE", help="also write a small checkpoint, without optimiser state"
    )
    export.set_defaults(handler=_export)

    evaluate = commands.add_parser("evaluate", help="measure models on labelled photos, as the agent runs them")
    sets_help = (
        f"{_SETS_HELP}; SET@8 allows 8 px, SET@x2 enlarges it, SET@spalling has masks of that; "
        "or a CSV file of measured widths"
    )
    evaluate.add_argument("sets", nargs="+", type=Path, metavar="SET", help=sets_help)
    evaluate.add_argument("--out", type=Path, required=True, help="for figures.json and sheets of the worst cases")
    evaluate.add_argument(
        "--segmenter", action="append", help="a name, an ONNX file, or ridge for the baseline; may be repeated"
    )
    evaluate.add_argument("--detector", help="an ONNX file instead of the shipped detector")
    evaluate.add_argument("--areas", help="an ONNX file instead of the shipped area model, or none")
    evaluate.add_argument("--materials", help="likewise for telling concrete from the rest")
    evaluate.add_argument("--config", help="the agent's YAML settings")
    evaluate.set_defaults(handler=_evaluate)

    again = commands.add_parser("reproduce", help="train and export all shipped models from scratch")
    again.add_argument("--data", type=Path, required=True, help="the folder of training sets")
    again.add_argument("--out", type=Path, required=True, help="for the checkpoints and ONNX files")
    again.add_argument("--share", type=float, default=1.0, help="run this share of the steps")
    again.set_defaults(handler=_reproduce)
    return dispatch(parser, argv)
