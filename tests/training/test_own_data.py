"""Users' own data sets, networks and models."""

import json
import shutil

import cv2
import datumaro
import numpy as np
import pytest
import torch
from support import assert_each_crack_once, crack, survey_of

import crackwatch
from crackwatch import CrackwatchError
from crackwatch.infer.areas import AreaFinder
from crackwatch.infer.engine import load_engine
from crackwatch.infer.networks import Detections, Detector
from crackwatch.model import outlines
from crackwatch.simulate.wall import generate_wall
from crackwatch_export.checkpoint import SHIPPED, Checkpoint, build
from crackwatch_export.cli import main
from crackwatch_export.data.formats import read_labels
from crackwatch_export.data.labels import outer_boxes
from crackwatch_export.finetune import verdict
from crackwatch_export.networks.names import ATTENTION, DETECTORS, PATCH_SIZES

SIZE, CLASSES = (480, 360), ["rust", "Crack"]
RUST = np.array([(300.25, 30.5), (420.5, 40.25), (400.75, 120.5), (310.5, 100.75)])


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """Four photos, each with a crack and a patch of rust, in the four formats."""
    root, items = tmp_path_factory.mktemp("sets"), []
    for folder in ("yolo/images/train", "yolo/labels/train", "masks/images", "masks/masks"):
        (root / folder).mkdir(parents=True)
    for number in range(4):
        wall = generate_wall(SIZE, number, [crack((40, 150 + 30 * number), 10, 380, seed=number)])
        line = wall.cracks[0].path[::4].round(1) + 0.25
        shapes, mask = (
            [RUST + 7 * number, np.vstack([line - (0, 4), line[::-1] + np.array([0, 4])])],
            np.zeros_like(wall.image),
        )
        cv2.fillPoly(wall.image, [shapes[0].astype(np.int32)], (40, 80, 150))
        for shape, colour in zip(shapes, [(0, 255, 0), (0, 0, 255)], strict=True):
            cv2.fillPoly(mask, [shape.astype(np.int32)], colour)
        for path, picture in (
            ("yolo/images/train/{}.JPG", wall.image),
            ("masks/images/{}.jpg", wall.image),
            ("masks/masks/{}.png", mask),
        ):
            cv2.imwrite(str(root / path.format(number)), picture)
        lines = [
            f"{kind} " + " ".join(f"{value:.6f}" for value in (shape / SIZE).ravel())
            for kind, shape in enumerate(shapes)
        ]
        (root / f"yolo/labels/train/{number}.txt").write_text("\r\n".join(lines) + "\r\n\r\n", "utf-8-sig")
        polygons = [
            datumaro.Polygon(shape.ravel().tolist(), label=kind, id=kind + 1, group=kind + 1)
            for kind, shape in enumerate(shapes)
        ]
        items.append(
            datumaro.DatasetItem(
                str(number),
                media=datumaro.Image.from_file(str(root / f"masks/images/{number}.jpg")),
                annotations=polygons,
            )
        )
    (root / "yolo/data.yaml").write_text(f"names: {CLASSES}")
    (root / "masks/labelmap.txt").write_text(
        "# label:color_rgb:parts:actions\nbackground:0,0,0::\nrust:0,255,0::\nCrack:255,0,0::\n"
    )
    for folder, name in (("datumaro", "datumaro"), ("coco", "coco_instances")):
        datumaro.Dataset.from_iterable(items, categories=CLASSES).export(str(root / folder), name, save_media=True)
    shutil.make_archive(root / "cvat", "zip", root / "datumaro")
    return root


@pytest.mark.parametrize("form", ["datumaro", "cvat.zip", "coco", "yolo"])
def test_each_format_gives_the_same_masks_and_boxes(sets, form):
    for found, expected in zip(read_labels(sets / form), read_labels(sets / "masks"), strict=True):
        assert sorted(found.masks) == sorted(CLASSES) and not found.bare_boxes
        for name in CLASSES:
            np.testing.assert_array_equal(found.masks[name], expected.masks[name])
            np.testing.assert_array_equal(outer_boxes(found.region(name)), outer_boxes(expected.region(name)))


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("form", "spoil", "cause"),
    [
        (
            "yolo",
            lambda root: (root / "labels/train/1.txt").write_text("\n5 .1 .1 .1 .1"),
            r"1\.txt, line 2: data.yaml names no class 5",
        ),
        ("yolo", lambda root: (root / "labels/train/1.txt").write_text("0 .1 .1 .1"), r"1\.txt, line 1: expected"),
        ("yolo", lambda root: (root / "labels/train/1.txt").write_text("0 100 100 20 20"), "outside the photo"),
        ("yolo", lambda root: (root / "labels/train/9.txt").touch(), r"9\.txt has no photo"),
        ("masks", lambda root: (root / "masks/2.png").unlink(), r"2\.jpg has no mask"),
        ("masks", lambda root: cv2.imwrite(str(root / "masks/2.png"), np.zeros((9, 9), np.uint8)), "the mask is 9×9"),
        ("masks", lambda root: replace_in(root / "labelmap.txt", "0,255,0", "1,2,3"), r"colour \(0, 255, 0\)"),
        (
            "coco",
            lambda root: replace_in(next(root.glob("annotations/*")), '"category_id":1', '"category_id":8'),
            "annotation",
        ),
        ("datumaro", lambda root: next(root.rglob("3.jpg")).unlink(), "the photo 3 is missing"),
        (
            "datumaro",
            lambda root: replace_in(next(root.glob("annotations/*")), '"label_id":0', '"label_id":8'),
            "photo 0, annotation 1",
        ),
        (
            "datumaro",
            lambda root: replace_in(next(root.glob("annotations/*")), '"points":[300.25,', '"points":['),
            r"polygon points: \[30.5, 420.5",
        ),
    ],
)
def test_a_faulty_label_is_named(sets, tmp_path, form, spoil, cause):
    spoil(root := shutil.copytree(sets / form, tmp_path / form))
    with pytest.raises(CrackwatchError, match=cause):
        list(read_labels(root))


@pytest.mark.parametrize("size", "smlx")
def test_every_size_and_placement_builds(size):
    for ending, (in_backbone, in_neck) in ATTENTION.items():
        layers = build(f"yolo11{size}{ending}").yolo.model
        attended = {
            index: type(layer[1]).__name__.lower()
            for index, layer in enumerate(layers)
            if type(layer) is torch.nn.Sequential
        }
        assert attended == {
            index: block
            for block, places in ((in_backbone, (4, 6, 8)), (in_neck, (12, 15, 18, 21)))
            if block
            for index in places
        }


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", [name for name in DETECTORS if name.startswith("yolo11n")] + list(PATCH_SIZES))
def test_a_step_of_training_and_an_export_that_matches_pytorch(sets, tmp_path, name):
    checkpoint, recipe = tmp_path / "net.pt", ["--paper"] * (name in PATCH_SIZES)
    assert (
        main(["train", name, "--data", str(sets / "yolo"), "--checkpoint", str(checkpoint), "--steps", "1", *recipe])
        == 0
    )
    assert main(["export", str(checkpoint), str(tmp_path / "net.onnx")]) == 0  # it refuses a file that disagrees
    state, metadata = Checkpoint.load(checkpoint), load_engine(tmp_path / "net.onnx").metadata
    assert (state.step, metadata["names"]) == (1, "{0: 'crack'}" if recipe else "{0: 'crack', 1: 'rust'}")
    assert ("momentum" in state.optimiser["param_groups"][0]) == bool(recipe)


def test_a_detector_of_several_classes_is_fine_tuned_on_cracks(sets, tmp_path):
    common = ["train", "yolo11n", "--data", str(sets / "coco"), "--steps", "1", "--checkpoint"]
    assert main([*common, str(tmp_path / "all.pt")]) == 0
    assert (
        main([*common, str(tmp_path / "cracks.pt"), "--start-from", str(tmp_path / "all.pt"), "--classes", "crack"])
        == 0
    )
    first, second = (Checkpoint.load(tmp_path / name) for name in ("all.pt", "cracks.pt"))
    assert (first.classes, second.classes) == (["crack", "rust"], ["crack"])
    torch.testing.assert_close(next(first.network.parameters()), next(second.network.parameters()), atol=1e-3, rtol=0)


@pytest.mark.exhaustive
def test_from_a_reviewed_survey_to_a_flight_with_new_models(flight, surveyed, tmp_path, capsys):
    crackwatch.write_report(out := shutil.copytree(surveyed, tmp_path / "survey"))
    assert main(["finetune", str(out), "--out", str(tmp_path / "models"), "--minutes", "0.03"]) == 0
    assert " before, " in capsys.readouterr().out
    assert json.loads((tmp_path / "models/figures.json").read_text())["after"]["centreline"]["f1"] > 0.85
    models = {role: str(tmp_path / f"models/{role}.onnx") for role in ("detector", "segmenter")}
    assert_each_crack_once(survey_of(flight.video, tmp_path / "again", **models), flight)


@pytest.mark.parametrize("network", ["yolo11n", "yolo11n-seg"])
def test_an_ultralytics_export_is_taken_as_it_is(tmp_path, network):
    build("yolo11n")  # takes the library offline
    from ultralytics import YOLO

    YOLO(f"{network}.yaml").save(tmp_path / "own.pt")
    exported = YOLO(tmp_path / "own.pt").export(format="onnx", imgsz=320, simplify=False)
    settings = crackwatch.Settings(detector=str(exported))
    assert len(crackwatch.CrackFinder(settings)(generate_wall(SIZE, 0, [crack((40, 150), 10, 380)]).image).cracks) == 1
    (found,) = Detector(str(exported))([np.zeros((640, 640, 3), np.uint8)], 1e-4)
    assert (found.cell_px, found.prototypes is None) == ((1, True) if network == "yolo11n" else (8, False))


def test_a_segmentation_exports_outline_is_its_mask_within_its_box():
    prototypes = np.stack([np.tri(80), np.ones((80, 80))])
    found = Detections(np.array([[80.0, 80, 400, 400, 0.9, 0]]), np.array([[2, -1]]), prototypes, 8)
    assert outlines.area(found.outline(0)) == pytest.approx(320**2 / 2, rel=0.08)


@pytest.mark.exhaustive
def test_finetuning_learns_a_new_kind_of_area(sets, tmp_path):
    shutil.copytree(sets / "masks", only := tmp_path / "only")
    replace_in(only / "labelmap.txt", "Crack:", "background:")
    tuned = tmp_path / "tuned"
    assert main(["finetune", str(only), "--out", str(tuned), "--minutes", "0.02"]) == 0
    assert AreaFinder(str(tuned / "areas.onnx")).kinds == ["spalling", "exposed_rebar", "rust"]
    with_tuned = crackwatch.CrackFinder(crackwatch.Settings(areas=str(tuned / "areas.onnx")))
    assert with_tuned.inspector.materials.path.stem == "area-net"  # so nothing of that can be unlearned
    with pytest.raises(crackwatch.CrackwatchError, match="does not know steel"):
        crackwatch.CrackFinder(crackwatch.Settings(materials=str(tuned / "areas.onnx")))
    # On by steps, so that the result does not depend on the machine's speed.
    common = ["train", "area-net", "--data", str(only), "--start-from", str(SHIPPED / "area-net.pt")]
    assert main([*common, "--steps", "50", "--checkpoint", str(tmp_path / "more.pt")]) == 0
    assert main(["export", str(tmp_path / "more.pt"), str(tmp_path / "more.onnx")]) == 0
    finder = crackwatch.CrackFinder(crackwatch.Settings(areas=str(tmp_path / "more.onnx")))
    (rust,) = (each for each in finder(cv2.imread(str(only / "images/3.jpg"))).defects if each.kind == "rust")
    assert rust.area_px == pytest.approx(outlines.area(RUST), rel=0.25)


@pytest.mark.parametrize(("recall", "recommended"), [(0.88, True), (0.36, False)])
def test_models_that_miss_more_cracks_are_not_recommended(recall, recommended):
    before = {"centreline": {"f1": 0.5, "recall": 0.88}, "areas": {}}
    after = {"centreline": {"f1": 0.52, "recall": recall}, "areas": {"rust": {"iou": 0.7}}}
    said = "\n".join(verdict(before, after, {role: f"{role}.onnx" for role in ("areas", "detector", "segmenter")}))
    assert ("--detector" in said, "--areas" in said, "rust: iou 0.000 before, 0.700 after" in said) == (
        recommended,
        True,
        True,
    )
