"""Checkpoints: all that training needs to go on."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from crackwatch.errors import CrackwatchError
from crackwatch_export.networks.base import Network

FORMAT = 1


def build(name: str) -> Network:
    if name == "yolo11n-simam":
        from crackwatch_export.networks.yolo_simam import YoloSimAM

        return YoloSimAM()
    if name == "doc-cracknet":
        from crackwatch_export.networks.doc_cracknet import DocCrackNet

        return DocCrackNet()
    from crackwatch_export.networks.wide_cracknet import WideCrackNet

    return WideCrackNet()


@dataclass
class Checkpoint:
    name: str
    network: Network
    step: int = 0
    minutes: float = 0.0
    optimiser: dict[str, Any] | None = None

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        try:
            saved = torch.load(path, map_location="cpu", weights_only=True)
        except (OSError, RuntimeError, EOFError, KeyError, IndexError, pickle.UnpicklingError) as error:
            raise CrackwatchError(f"{path} is missing or is not a crackwatch checkpoint") from error
        if not isinstance(saved, dict) or saved.get("format") != FORMAT:
            raise CrackwatchError(f"{path} is not a crackwatch checkpoint of format {FORMAT}")
        network = build(saved["name"])
        network.load_state_dict(saved["weights"])
        return cls(saved["name"], network, saved["step"], saved["minutes"], saved["optimiser"])

    def save(self, path: Path, *, compact: bool = False) -> None:
        """`compact` keeps half-precision weights and no optimiser state: a sixth of the size."""
        weights = {
            key: value.half() if compact and value.is_floating_point() else value
            for key, value in self.network.state_dict().items()
        }
        saved = {
            "format": FORMAT,
            "name": self.name,
            "step": self.step,
            "minutes": self.minutes,
            "weights": weights,
            "optimiser": None if compact else self.optimiser,
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        torch.save(saved, partial)
        partial.replace(path)
