"""The stages that train models like the shipped ones, for as many steps."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from crackwatch_export.networks.names import SHIPPED


@dataclass(frozen=True)
class Stage:
    network: str
    checkpoint: str
    steps: int  # in all, those of the stage it starts from included
    cool_down: int
    start_from: str | None = None
    teacher: str | None = None  # model-labels the photos that have no masks


STAGES = (
    Stage("wide-cracknet", "teacher", 15500, 4000),
    Stage("wide-cracknet", "student", 22500, 3500, start_from="teacher", teacher="teacher"),
    Stage("wide-cracknet", "wide-cracknet", 32000, 3500, start_from="student", teacher="teacher"),
    Stage("yolo11n-simam", "yolo11n-simam", 17500, 3500, teacher="teacher"),
    Stage("doc-cracknet", "doc-cracknet", 4000, 1500, teacher="teacher"),
    Stage("area-net", "area-net", 3000, 1200),
)
_AVERAGED_WITH = {"wide-cracknet": "student"}  # the mean of two cooled-down stages scores better than either


def reproduce(data: Path, out: Path, share: float = 1.0) -> None:
    """Runs `share` of each stage's steps. Called again, it goes on where it stopped."""
    from crackwatch_export.checkpoint import Checkpoint
    from crackwatch_export.data.areas import sources as area_sources
    from crackwatch_export.data.samples import project_sources
    from crackwatch_export.onnx_export import export
    from crackwatch_export.plans import area_plan, dense_plan, labeller_from
    from crackwatch_export.training import Budget, train

    for stage in STAGES:
        path = out / f"{stage.checkpoint}.pt"
        if stage.start_from and not path.exists():
            shutil.copy(out / f"{stage.start_from}.pt", path)
        state = Checkpoint.begin(
            stage.network, path, area_sources.CLASSES if stage.network == "area-net" else ["crack"]
        )
        budget = Budget(max(round(stage.steps * share), 1), cool_down=stage.cool_down / stage.steps)
        if budget.left(state) > 0 and stage.network == "area-net":
            train(state, area_plan(state.network, area_sources.project_sources(data), state.step), budget, path)
        elif budget.left(state) > 0:
            sources = project_sources(data, labeller_from(out / f"{stage.teacher}.pt") if stage.teacher else None)
            train(state, dense_plan(state.network, sources, state.step), budget, path)
    for network in SHIPPED:
        state = Checkpoint.load(out / f"{network}.pt")
        if network in _AVERAGED_WITH:
            state.average_with(Checkpoint.load(out / f"{_AVERAGED_WITH[network]}.pt"))
        export(state, out / f"{network}.onnx")
