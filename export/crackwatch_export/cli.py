"""The `crackwatch-export` command."""

import importlib.util
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from crackwatch.console import Parser, dispatch
from crackwatch.errors import CrackwatchError
from crackwatch_export.recipe import NETWORKS, reproduce


def _need_training_packages() -> None:
    if missing := [name for name in ("torch", "ultralytics", "onnx", "onnxslim") if not importlib.util.find_spec(name)]:
        raise CrackwatchError(f'{missing[0]} is not installed; in the checkout, run: pip install ".[train]"')


def _train(arguments: Namespace) -> None:
    _need_training_packages()
    from crackwatch_export.training import train

    cool_down = arguments.steps // 5 if arguments.cool_down is None else arguments.cool_down
    train(
        arguments.network,
        arguments.data,
        arguments.checkpoint,
        steps=arguments.steps,
        cool_down=cool_down,
        teacher=arguments.teacher,
        seed=arguments.seed,
    )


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

    settings = load_settings(arguments.config, detector=arguments.detector)
    evaluate(arguments.sets, arguments.segmenter or [settings.segmenter], settings, arguments.out)
    print(f"All figures and the worst cases are in {arguments.out}.")


def _reproduce(arguments: Namespace) -> None:
    _need_training_packages()
    reproduce(arguments.data, arguments.out, arguments.share)


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="crackwatch-export", description="Trains, evaluates and exports the crackwatch models.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    train = commands.add_parser("train", help="train a network, or go on from its checkpoint")
    train.add_argument("network", choices=NETWORKS)
    train.add_argument("--data", type=Path, required=True, help="the folder of training sets")
    train.add_argument("--checkpoint", type=Path, required=True, help="written each minute, and continued if it exists")
    train.add_argument("--steps", type=int, required=True, help="in all, those already taken included")
    train.add_argument(
        "--cool-down", type=int, help="last steps, over which the learning rate falls (default: a fifth)"
    )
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
    evaluate.add_argument(
        "sets", nargs="+", type=Path, metavar="SET", help="a folder with images/, and masks/ or labels/"
    )
    evaluate.add_argument("--out", type=Path, required=True, help="for figures.json and sheets of the worst cases")
    evaluate.add_argument(
        "--segmenter", action="append", help="a name, an ONNX file, or ridge for the baseline; may be repeated"
    )
    evaluate.add_argument("--detector", help="an ONNX file instead of the shipped detector")
    evaluate.add_argument("--config", help="the agent's YAML settings")
    evaluate.set_defaults(handler=_evaluate)

    again = commands.add_parser("reproduce", help="train and export all shipped models from scratch")
    again.add_argument("--data", type=Path, required=True, help="the folder of training sets")
    again.add_argument("--out", type=Path, required=True, help="for the checkpoints and ONNX files")
    again.add_argument("--share", type=float, default=1.0, help="run this share of the steps")
    again.set_defaults(handler=_reproduce)
    return dispatch(parser, argv)
