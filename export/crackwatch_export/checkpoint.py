"""Checkpoints: all that training needs to go on."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from crackwatch.errors import CrackwatchError
from crackwatch_export.networks.base import Network
from crackwatch_export.networks.doc_cracknet import DocCrackNet
from crackwatch_export.networks.names import DETECTORS, PATCH_SIZES
from crackwatch_export.networks.wide_cracknet import WideCrackNet

FORMAT = 1
SHIPPED = Path(__file__).with_name("checkpoints")


def build(name: str, class_count: int = 1, *, pretrained: bool = False) -> Network:
    if name == "area-net":
        from crackwatch_export.networks.area_net import AreaNet

        return AreaNet(class_count, pretrained=pretrained)
    if name in DETECTORS:
        from crackwatch_export.networks.yolo import Yolo

        return Yolo(*DETECTORS[name], class_count)
    return DocCrackNet(PATCH_SIZES[name]) if name in PATCH_SIZES else WideCrackNet()


@dataclass
class Checkpoint:
    name: str
    network: Network
    step: int = 0
    minutes: float = 0.0
    optimiser: dict[str, Any] | None = None
    classes: Sequence[str] = ("crack",)
    threshold: float | None = None  # where a sweep has chosen one

    @classmethod
    def begin(
        cls, name: str, path: Path, classes: Sequence[str] = ("crack",), start_from: Path | None = None
    ) -> "Checkpoint":
        """The checkpoint at `path`; or else a new one, with each weight of `start_from` that fits."""
        classes = list(classes) if name in {*DETECTORS, "area-net"} else ["crack"]
        if path.exists():
            if ((state := cls.load(path)).name, list(state.classes)) != (name, classes):
                raise CrackwatchError(
                    f"{path} holds {state.name} for {', '.join(state.classes)}, not {name} for {', '.join(classes)}"
                )
            return state
        network = build(name, len(classes), pretrained=not start_from)
        if start_from:
            if (source := cls.load(start_from)).name != name:
                raise CrackwatchError(f"{start_from} holds {source.name}, not {name}")
            weights = network.state_dict()
            for key, value in source.network.state_dict().items():
                by_class = name == "area-net" and key.startswith("head.")
                if value.shape == weights[key].shape and not by_class:
                    weights[key].copy_(value)
                elif value.shape[1:] == weights[key].shape[1:]:  # a row for each class
                    for row, kind in enumerate(classes):
                        if kind in source.classes:
                            weights[key][row] = value[source.classes.index(kind)]
                        elif name == "area-net":  # a new kind of area is more like a spall than like nothing
                            weights[key][row] = value[0]
        return cls(name, network, classes=classes)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        try:
            saved = torch.load(path, map_location="cpu", weights_only=True)
        except (OSError, RuntimeError, EOFError, KeyError, IndexError, pickle.UnpicklingError) as error:
            raise CrackwatchError(f"{path} is missing or is not a crackwatch checkpoint") from error
        if not isinstance(saved, dict) or saved.get("format") != FORMAT:
            raise CrackwatchError(f"{path} is not a crackwatch checkpoint of format {FORMAT}")
        network = build(saved["name"], len(saved["classes"]))
        network.load_state_dict(saved["weights"])
        return cls(
            saved["name"],
            network,
            saved["step"],
            saved["minutes"],
            saved["optimiser"],
            saved["classes"],
            saved["threshold"],
        )

    def average_with(self, earlier: "Checkpoint") -> None:
        theirs = earlier.network.state_dict()
        for key, own in self.network.state_dict().items():
            if own.is_floating_point():
                own.lerp_(theirs[key], 0.5)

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
            "classes": list(self.classes),
            "threshold": self.threshold,
            "weights": weights,
            "optimiser": None if compact else self.optimiser,
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        torch.save(saved, partial)
        partial.replace(path)
