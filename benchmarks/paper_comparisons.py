"""The paper's comparisons at an equal budget. Run: python benchmarks/paper_comparisons.py DATA OUT [NETWORK ...]

The budget counts processor time on one thread, so other work on the machine does not change it.
"""

import argparse
import logging
import time
from functools import partial
from pathlib import Path

import cv2
import torch

from crackwatch import Settings
from crackwatch_export import plans
from crackwatch_export.checkpoint import SHIPPED, Checkpoint
from crackwatch_export.data.formats import read_labels
from crackwatch_export.data.samples import project_sources
from crackwatch_export.evaluation.report import score_set
from crackwatch_export.networks.names import PATCH_SIZES
from crackwatch_export.onnx_export import export
from crackwatch_export.training import Budget, train


def compare(name: str, data: Path, out: Path, minutes: float) -> None:
    torch.manual_seed(0)
    state = Checkpoint.begin(name, path := out / f"{name}.pt")
    budget = Budget(minutes=minutes, clock=time.process_time)
    if name in PATCH_SIZES:
        sweep = plans.follow_paper(state, plans.read_sets([data / "train/crack-seg/train"]), budget, path, 0)
        print(
            f"{name}: {state.step} steps, at threshold {state.threshold}: {sweep[f'{state.threshold:g}']}", flush=True
        )
        return
    sources = project_sources(data / "train", plans.labeller_from(SHIPPED / "wide-cracknet.pt"))
    train(state, plans.dense_plan(state.network, sources, state.step), budget, path)
    export(state, onnx := path.with_suffix(".onnx"))
    for held_out in ("train/crack-seg/val", "check/bridge"):
        figures = score_set(held_out, partial(read_labels, data / held_out), [], Settings(detector=str(onnx)), out)
        print(f"{name}: {state.step} steps, {held_out}: {figures['detector']}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds train/ and check/")
    parser.add_argument("out", type=Path)
    parser.add_argument(
        "networks", nargs="*", default=["yolo11n", "yolo11n-simam", "yolo11n-gam-backbone", *PATCH_SIZES]
    )
    parser.add_argument("--minutes", type=float, default=12)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    for name in arguments.networks:
        compare(name, arguments.data, arguments.out, arguments.minutes)


if __name__ == "__main__":
    main()
