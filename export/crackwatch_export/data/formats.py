"""Reads data sets in the Datumaro, COCO, YOLO and image-plus-mask formats. A faulty label is an error that names it."""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image
import yaml

from crackwatch.capture.photos import PHOTO_SUFFIXES
from crackwatch.errors import CrackwatchError
from crackwatch_export.data.labels import Labels

Colour = tuple[int, ...]  # red, green, blue


def files_in(folder: Path, suffixes: set[str] = PHOTO_SUFFIXES) -> list[Path]:
    return sorted(
        path for path in folder.rglob("*") if path.suffix.lower() in suffixes and not path.name.startswith(".")
    )


def read_labels(root: Path, colours: dict[Colour, str] | None = None) -> Iterator[Labels]:
    """`root` is a data set's folder or ZIP file, or a survey that has been reported."""
    if root.is_file() and root.suffix.lower() == ".zip":
        with tempfile.TemporaryDirectory() as unpacked:
            try:
                shutil.unpack_archive(root, unpacked, "zip")
            except shutil.ReadError as error:
                raise CrackwatchError(f"{root} is not a ZIP file") from error
            yield from read_labels(Path(unpacked), colours)
    elif (root / "survey.db").is_file():
        if not (root / "report" / "labels.zip").is_file():
            raise CrackwatchError(f"{root} has no reviewed labels yet; review it, then run: crackwatch report {root}")
        yield from read_labels(root / "report" / "labels.zip")
    elif (root / "masks").is_dir():
        yield from _with_masks(root, colours or read_colours(root / "labelmap.txt"))
    elif documents := files_in(root / "annotations", {".json"}):
        yield from _through_datumaro(
            root, "coco_instances" if documents[0].name.startswith("instances_") else "datumaro"
        )
    elif any(root.glob("labels")) or any(root.glob("*/labels")):
        yield from _yolo(root)
    else:
        raise CrackwatchError(f"{root} is not a data set: it has no annotations/, labels/ or masks/ folder")


def _lines(path: Path) -> list[tuple[str, str]]:
    """Each line that says something, after its place."""
    try:
        lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines()]
    except UnicodeDecodeError:
        raise CrackwatchError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    return [(f"{path}, line {number}", line) for number, line in enumerate(lines, 1) if line and line[0] != "#"]


def read_colours(path: Path) -> dict[Colour, str]:
    """CVAT's labelmap.txt: a `name:red,green,blue` line for each class."""
    colours: dict[Colour, str] = {}
    for where, line in _lines(path) if path.is_file() else ():
        try:
            name, colour, *_ = line.split(":")
            red, green, blue = map(int, colour.split(","))
        except ValueError:
            raise CrackwatchError(f"{where}: expected name:red,green,blue") from None
        colours[red, green, blue] = name.strip()
    return colours


def _paired(images: Path, labels: Path, suffixes: set[str]) -> list[tuple[Path, Path | None]]:
    def key(path: Path, folder: Path) -> str:
        return str(path.relative_to(folder).with_suffix("")).casefold()

    photos, found = files_in(images), {key(path, labels): path for path in files_in(labels, suffixes)}
    if not photos:
        raise CrackwatchError(f"no photos in {images}")
    if strays := sorted(found.keys() - {key(path, images) for path in photos} - {"classes"}):
        raise CrackwatchError(f"{found[strays[0]]} has no photo in {images}")
    return [(path, found.get(key(path, images))) for path in photos]


def _with_masks(root: Path, colours: dict[Colour, str]) -> Iterator[Labels]:
    for path, mask_path in _paired(root / "images", root / "masks", PHOTO_SUFFIXES):
        if not mask_path:
            raise CrackwatchError(
                f"{path} has no mask in {root / 'masks'}; a photo of sound concrete needs a black one"
            )
        labels, mask = Labels.of(path), Labels.of(mask_path).image[:, :, ::-1]
        if colours:
            for _, colour in PIL.Image.fromarray(mask).getcolors(mask.size) or ():
                if colour != (0, 0, 0) and colour not in colours:
                    raise CrackwatchError(f"{mask_path} has the colour {colour}, which the label map does not name")
            for colour, name in colours.items():
                if name.lower() != "background":
                    labels.add_mask(
                        name, cv2.inRange(mask.copy(), np.array(colour), np.array(colour)) > 0, str(mask_path)
                    )
        elif (mask[:, :, 0] != mask[:, :, 1]).any() or (mask[:, :, 0] != mask[:, :, 2]).any():
            raise CrackwatchError(f"{mask_path} is in colour; name its classes in {root / 'labelmap.txt'}")
        else:
            labels.add_mask("crack", mask[:, :, 0] > mask.max() // 2, str(mask_path))
        yield labels


def _yolo_names(root: Path) -> dict[int, str]:
    for path in [*root.glob("*.yaml"), *root.glob("*.yml")]:
        try:
            names = yaml.safe_load(path.read_bytes())["names"]
            return {
                int(key): str(name) for key, name in (enumerate(names) if isinstance(names, list) else names.items())
            }
        except (yaml.YAMLError, TypeError, KeyError, ValueError, AttributeError) as error:
            raise CrackwatchError(f"{path} must list the classes under `names`") from error
    return {0: "crack"}


def _yolo(root: Path) -> Iterator[Labels]:
    names = _yolo_names(root)
    for folder in [*root.glob("labels"), *sorted(root.glob("*/labels"))]:
        for path, text_path in _paired(folder.with_name("images"), folder, {".txt"}):
            labels = Labels.of(path)
            for where, line in _lines(text_path) if text_path else ():  # in this format, no file means no objects
                try:
                    kind, *numbers = line.split()
                    name, points = names[int(kind)], np.array(numbers, float).reshape(-1, 2) * labels.size
                except KeyError:
                    raise CrackwatchError(f"{where}: data.yaml names no class {kind}") from None
                except ValueError:
                    raise CrackwatchError(f"{where}: expected a class number, then pairs of numbers") from None
                if len(points) == 2:
                    labels.add_box(name, points[0] + points[1] * [[-0.5], [0.5]], where)
                else:
                    labels.add_polygon(name, points, where)
            yield labels


def _cause(error: BaseException) -> str:
    """Datumaro wraps what is wrong in errors that say where."""
    said = " ".join(str(error).split())
    deeper = _cause(error.__cause__) if error.__cause__ else ""
    return said if deeper in said else f"{said} {deeper}"


def _through_datumaro(root: Path, name: str) -> Iterator[Labels]:
    import datumaro

    logging.getLogger("datumaro").setLevel(logging.ERROR)
    try:
        dataset = datumaro.Dataset.import_from(str(root), name)
        items, classes = list(dataset), dataset.categories()[datumaro.AnnotationType.label]
    except Exception as error:  # besides its own errors it lets JSON, key and type errors through
        raise CrackwatchError(f"{root} cannot be read as {name}: {_cause(error)}") from error
    for item in sorted(items, key=lambda item: item.id):
        path = Path(getattr(item.media, "path", None) or "")
        if not path.is_file():
            raise CrackwatchError(f"{root}: the photo {item.id} is missing; export the data set with its images")
        labels = Labels.of(path)
        outlined = {shape.group for shape in item.annotations if shape.type.name != "bbox"} - {0}
        for shape in item.annotations:
            where = f"{root}, photo {item.id}, annotation {shape.id}"
            if shape.type.name == "label" or (shape.type.name == "bbox" and shape.group in outlined):
                continue  # a tag on the whole photo; the box that COCO puts round each outline
            if shape.label is None or not 0 <= shape.label < len(classes):
                raise CrackwatchError(f"{where}: it has no known class")
            _add_shape(labels, classes[shape.label].name, shape, where)
        yield labels


def _add_shape(labels: Labels, name: str, shape: Any, where: str) -> None:
    adders = {"polygon": labels.add_polygon, "polyline": labels.add_line, "bbox": labels.add_box}
    if shape.type.name == "mask":
        labels.add_mask(name, shape.image > 0, where)
    elif shape.type.name in adders:
        adders[shape.type.name](name, np.reshape(shape.points, (-1, 2)), where)
    else:
        raise CrackwatchError(f"{where}: a {shape.type.name} cannot be used; draw polygons, lines, boxes or masks")
