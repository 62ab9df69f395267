"""The stages that made the shipped weights."""

import shutil
from dataclasses import dataclass
from pathlib import Path

NETWORKS = ("yolo11n-simam", "wide-cracknet", "doc-cracknet")


@dataclass(frozen=True)
class Stage:
    network: str
    checkpoint: str
    steps: int  # in all, those of the stage it starts from included
    cool_down: int
    start_from: str | None = None
    teacher: str | None = None  # model-labels the photos that have no masks


STAGES = (
    Stage("wide-cracknet", "teacher", 8000, 2000),
    Stage("wide-cracknet", "wide-cracknet", 40000, 8000, start_from="teacher", teacher="teacher"),
    Stage("yolo11n-simam", "yolo11n-simam", 10000, 3000, teacher="teacher"),
    Stage("doc-cracknet", "doc-cracknet", 4000, 1500, teacher="teacher"),
)


def reproduce(data: Path, out: Path, share: float = 1.0) -> None:
    """Runs `share` of each stage's steps. Called again, it goes on where it stopped."""
    from crackwatch_export.checkpoint import Checkpoint
    from crackwatch_export.onnx_export import export
    from crackwatch_export.training import train

    for stage in STAGES:
        path = out / f"{stage.checkpoint}.pt"
        if stage.start_from and not path.exists():
            shutil.copy(out / f"{stage.start_from}.pt", path)
        teacher = out / f"{stage.teacher}.pt" if stage.teacher else None
        train(
            stage.network,
            data,
            path,
            steps=max(round(stage.steps * share), 1),
            cool_down=round(stage.cool_down * share),
            teacher=teacher,
        )
    for network in NETWORKS:
        export(Checkpoint.load(out / f"{network}.pt"), out / f"{network}.onnx")
