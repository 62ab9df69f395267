import shutil
import subprocess
import sys
import zipfile
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from support import ROOT, assert_each_crack_once, read_survey


@pytest.fixture(scope="module")
def checkout(tmp_path_factory, need):
    """A git repository of the files that would be committed."""
    copy = tmp_path_factory.mktemp("checkout")
    listed = subprocess.check_output(
        [need("git"), "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=ROOT, text=True
    )
    for name in filter(lambda name: (ROOT / name).is_file(), listed.split("\0")):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    for step in ("init -q", "add .", "-c user.name=test -c user.email=test@example.org commit -qm test"):
        subprocess.run(["git", *step.split()], cwd=copy, check=True)
    return copy


@pytest.mark.install
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_a_plain_install_outside_the_checkout_runs_the_main_job(checkout, flight, tmp_path, way):
    uv, target = [sys.executable, "-m", "uv", "--quiet"], f"git+{checkout.as_uri()}"
    if way == "wheel":
        subprocess.run([*uv, "build", "--out-dir", tmp_path, checkout], check=True)
        (target,) = tmp_path.glob("*.whl")
        assert {"crackwatch/py.typed", "crackwatch_export/py.typed"} <= set(zipfile.ZipFile(target).namelist())
    subprocess.run([*uv, "venv", "--python", sys.executable, tmp_path / "env"], check=True)
    subprocess.run([*uv, "pip", "install", "--python", tmp_path / "env", target], check=True)
    subprocess.run([tmp_path / "env/bin/crackwatch", "run", flight.video, "--out", "out"], cwd=tmp_path, check=True)
    assert_each_crack_once(read_survey(tmp_path / "out"), flight)
    refusal = subprocess.run(
        [tmp_path / "env/bin/crackwatch-export", "export", "a.pt", "a.onnx"], capture_output=True, text=True
    )
    assert refusal.returncode == 1 and "torch is not installed" in refusal.stderr


@pytest.mark.parametrize(("kernel", "opencv"), [("5.15.148-tegra", False), ("6.8.0-45-generic", True)])
def test_pips_opencv_stays_off_a_jetson(kernel, opencv):
    requirements = map(Requirement, metadata.requires("crackwatch"))
    wanted = {
        each.name
        for each in requirements
        if not each.marker or each.marker.evaluate({"platform_release": kernel, "extra": ""})
    }
    assert ("opencv-python-headless" in wanted) == opencv


def test_weights_and_checkpoints_stay_under_45_mb():
    files = [*ROOT.glob("agent/crackwatch/models/*.onnx"), *ROOT.glob("export/crackwatch_export/checkpoints/*.pt")]
    assert len(files) == 8
    assert sum(file.stat().st_size for file in files) < 45e6
    assert (ROOT / "agent/crackwatch/models/area-net.onnx").stat().st_size < 10e6
