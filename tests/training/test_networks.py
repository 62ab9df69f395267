import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from support import ROOT, crack

from crackwatch import CrackFinder, CrackwatchError, Settings
from crackwatch.infer.engine import SHIPPED, load_engine
from crackwatch.simulate.strokes import stroke
from crackwatch.simulate.wall import generate_wall
from crackwatch_export.checkpoint import Checkpoint, build
from crackwatch_export.cli import main
from crackwatch_export.data.photos import tightened
from crackwatch_export.networks.attention import SimAM
from crackwatch_export.networks.names import SHIPPED as NETWORKS
from crackwatch_export.recipe import STAGES

CHECKPOINTS = ROOT / "export/crackwatch_export/checkpoints"


@pytest.fixture(scope="module")
def wall():
    return generate_wall((576, 576), 41, [crack((80, 200), 20, 420)])


def test_dense_and_patch_by_patch_outputs_agree(wall):
    """The shipped ONNX file against the paper's form of the network, on and off the crack."""
    network = Checkpoint.load(CHECKPOINTS / "doc-cracknet.pt").network.eval()
    dense = load_engine(SHIPPED / "doc-cracknet.onnx").run(wall.image[None])[0][0, 0]
    points = np.vstack([wall.cracks[0].path.round().astype(int), np.random.default_rng(0).integers(32, 540, (200, 2))])
    with torch.no_grad():
        planes = network.front(torch.from_numpy(wall.image)[None])[0]
        patches = torch.stack([planes[:, y : y + 64, x : x + 64] for x, y in points - network.centre_px])
        by_patch = network.patch_logits(patches).sigmoid().numpy()
    assert by_patch.max() > 0.8 and by_patch.min() < 0.05
    np.testing.assert_allclose(dense[points[:, 1], points[:, 0]], by_patch, atol=1e-4)


@pytest.mark.parametrize("name", ["doc-cracknet-128", "doc-cracknet-256"])
def test_larger_patches_agree_with_their_dense_form_too(name):
    network = build(name).eval()
    planes = torch.randn(1, 3, network.patch_px, network.patch_px, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        torch.testing.assert_close(
            network.logits(planes)[:, 0, network.centre_px, network.centre_px], network.patch_logits(planes)
        )


@pytest.mark.parametrize("name", NETWORKS)
def test_each_shipped_model_is_the_export_of_its_checkpoint_and_recipe(name, wall, tmp_path):
    assert main(["export", str(CHECKPOINTS / f"{name}.pt"), str(tmp_path / "again.onnx")]) == 0
    shipped, again = load_engine(SHIPPED / f"{name}.onnx"), load_engine(tmp_path / "again.onnx")
    np.testing.assert_allclose(again.run(wall.image[None]), shipped.run(wall.image[None]), rtol=1e-3, atol=1e-3)
    assert again.metadata == shipped.metadata
    assert shipped.metadata["steps"] == str(next(stage.steps for stage in STAGES if stage.checkpoint == name))


def test_simam_follows_each_concatenation_and_survives_half_precision():
    assert [
        index
        for index, layer in enumerate(build("yolo11n-simam").yolo.model)
        if any(isinstance(part, SimAM) for part in layer.modules())
    ] == [12, 15, 18, 21]
    features = torch.randn(1, 2, 320, 320, generator=torch.Generator().manual_seed(0)) * 3
    deviation = (features - features.mean((2, 3), keepdim=True)) ** 2
    published = features * torch.sigmoid(
        deviation / (4 * (deviation.sum((2, 3), keepdim=True) / (320 * 320 - 1) + 1e-4)) + 0.5
    )
    torch.testing.assert_close(SimAM()(features.half()).float(), published, atol=0.03, rtol=0.01)


def test_ultralytics_is_offline():
    from ultralytics import utils

    assert not utils.ONLINE and not utils.AUTOINSTALL


def test_a_fat_label_is_tightened_to_the_dark_line(wall):
    thin, fat = (stroke((576, 576), wall.cracks[0].path, width) > 0.5 for width in (3, 16))
    tight = tightened(wall.image, fat, 255).crack > 0
    assert (tight & thin).sum() / (tight | thin).sum() > 0.6


@pytest.fixture(scope="module")
def small_data(data, tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    for folder in ("crack-seg/train", "uav75/train", "mdmcs", "sdnet-walls", "decks", "masonry", "steelwork", "."):
        for part in (data / "train" / folder).iterdir():
            if part.name in {"images", "labels", "masks", "tiles", "elements", "textures"}:
                (root / folder / part.name).mkdir(parents=True)
                for file in sorted(part.iterdir(), key=lambda path: path.stem)[:2]:
                    shutil.copy(file, root / folder / part.name)
    return root


@pytest.mark.parametrize("name", NETWORKS)
def test_training_goes_on_from_a_shipped_checkpoint(small_data, tmp_path, name):
    path = shutil.copy(CHECKPOINTS / f"{name}.pt", tmp_path)
    before = Checkpoint.load(path)
    for more in (1, 2):
        assert (
            main(["train", name, "--data", str(small_data), "--checkpoint", path, "--steps", str(before.step + more)])
            == 0
        )
    after = Checkpoint.load(path)
    assert after.step == before.step + 2 and after.optimiser["state"][0]["step"] == 2
    pairs = zip(after.network.parameters(), before.network.parameters(), strict=True)
    assert 0 < max((new - old).abs().max() for new, old in pairs) < 0.01


@pytest.mark.exhaustive
def test_the_recipe_runs_from_scratch(small_data, tmp_path):
    assert main(["reproduce", "--data", str(small_data), "--out", str(tmp_path), "--share", "0.0001"]) == 0
    CrackFinder(Settings(detector=str(tmp_path / "yolo11n-simam.onnx"), segmenter=str(tmp_path / "wide-cracknet.onnx")))
    assert load_engine(tmp_path / "doc-cracknet.onnx").metadata["steps"] == "1"


def test_evaluation_tells_a_found_crack_from_a_missed_one(wall, tmp_path):
    truth = (stroke((576, 576), wall.cracks[0].path, 3) > 0.4).astype(np.uint8) * 255
    for name, mask in (("right", truth), ("wrong", truth[::-1, ::-1])):
        for part, picture in (("images", wall.image), ("masks", mask)):
            (tmp_path / name / "set" / part).mkdir(parents=True)
            cv2.imwrite(str(tmp_path / name / "set" / part / "a.png"), picture)
    sets = [str(tmp_path / name / "set") for name in ("right", "wrong")]
    assert (
        main(["evaluate", *sets, "--out", str(tmp_path), "--segmenter", "wide-cracknet", "--segmenter", "ridge"]) == 0
    )
    figures = json.loads((tmp_path / "figures.json").read_text())["sets"]
    right, wrong = (figures[f"{name}-set"]["segmenters"]["wide-cracknet"] for name in ("right", "wrong"))
    assert right["centreline"]["f1"] > 0.95 and wrong["centreline"]["f1"] < 0.4
    assert [each["cracks_found_by_label_width"] for each in (right, wrong)] == [
        {"under 4 px": "1 of 1"},
        {"under 4 px": "0 of 1"},
    ]
    assert figures["right-set"]["detector"]["mAP50"] > 0.9
    assert (tmp_path / "worst-wrong-set-ridge.jpg").exists()


def test_a_file_that_is_no_checkpoint_is_named(tmp_path):
    (tmp_path / "notes.pt").write_text("hello")
    with pytest.raises(CrackwatchError, match=r"notes\.pt is missing or is not"):
        Checkpoint.load(tmp_path / "notes.pt")


def test_widths_agree_with_those_measured_on_site(data, tmp_path):
    assert main(["evaluate", str(data / "check/widths.csv"), "--out", str(tmp_path)]) == 0
    figures = json.loads((tmp_path / "figures.json").read_text())["widths"]
    assert figures["mean_error_px"] <= 0.25 and 0.9 <= figures["within_two_errors"] <= 0.99
    assert figures["bounds_broken"] <= 0.05 and figures["unread"] <= 5
