"""`crackwatch simulate`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

HELP = "film a simulated flight, and write its truth beside it"


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("video", metavar="VIDEO", type=Path, help="the .mp4 file to write")
    parser.add_argument("--photo", type=Path, help="fly over this photograph instead of generated concrete")
    parser.add_argument("--scene", choices=["wall", "square-pier", "girder", "abutment", "approach"], default="wall")
    parser.add_argument("--seed", type=int, default=0)


def execute(arguments: Namespace) -> None:
    from crackwatch.simulate.filming import simulate

    simulate(arguments.video, arguments.photo, arguments.seed, arguments.scene)
