"""What can be tried of a Jetson without one: Arm under emulation, NVIDIA's builder, and Ubuntu 22.04's pip."""

import os
import shlex
import subprocess
import sys

import pytest
from support import ROOT, crack, film, read_survey, survey_of

from crackwatch.infer.engine import SHIPPED
from crackwatch.simulate.flight import Camera, flight_over
from crackwatch.simulate.wall import generate_wall

pytestmark = [
    pytest.mark.install,
    pytest.mark.exhaustive,
    pytest.mark.skipif(os.uname().machine != "x86_64", reason="it fetches packages for x86 or emulates Arm"),
]


def install(target, *what):
    subprocess.run([sys.executable, "-m", "uv", "pip", "install", "-q", "--target", target, *what], check=True)


def test_arm_finds_the_same_cracks_as_x86(need, tmp_path):
    camera, cracks = Camera(size=(640, 360)), [crack((200, 120), 25, 330, 4), crack((750, 90), 80, 230, 2.5, 1)]
    shot = film(
        tmp_path / "short.mp4", generate_wall((1000, 420), 5, cracks), flight_over((1000, 420), camera, 5), camera
    )
    debian = [need("mmdebstrap"), "-q", "--variant=extract", "--arch=arm64", "--include=python3,libstdc++6", "bookworm"]
    subprocess.run([*debian, tmp_path / "root"], check=True)
    jetpack = ["numpy<2", "onnxruntime==1.23.2", "opencv-python-headless==4.8.*"]
    install(tmp_path / "site", "--python-platform=aarch64-manylinux_2_28", "--python-version=3.11", ROOT, *jetpack)
    arm = [need("qemu-aarch64-static"), "-cpu", "cortex-a76", "-L", "root", "root/usr/bin/python3.11"]
    job = ["-m", "crackwatch", "run", shot.video, "--out", "arm", "--mm-per-px", "0.4"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([*arm, *job], cwd=tmp_path, env=environment, check=True, timeout=500)
    theirs, ours = (
        read_survey(tmp_path / "arm")["cracks"],
        survey_of(shot.video, tmp_path / "x86", mm_per_px=0.4)["cracks"],
    )
    assert len(theirs) == len(ours) == 2
    for key in ("angle_deg", "length_mm", "width_mm"):
        assert [each[key] for each in theirs] == pytest.approx([each[key] for each in ours], rel=0.02)


BUILD = """
import pathlib, sys
import tensorrt_rtx_bindings as trt
trt.__version__ = "10.0"  # it numbers its own releases, and has that interface
sys.modules["tensorrt"] = trt
from crackwatch.infer.tensorrt_builder import build_plan, described
for model in map(pathlib.Path, sys.argv[1:]):
    for half in (True, False):
        print(len(build_plan(model, described(model)[0], half=half)))
assert "onnxruntime" not in sys.modules
"""


def test_nvidias_own_builder_takes_each_graph_in_both_precisions(tmp_path):
    install(
        tmp_path,
        "--no-deps",
        "--python",
        sys.executable,
        "tensorrt-rtx-cu13-libs==1.7.*",
        "tensorrt-rtx-cu13-bindings==1.7.*",
    )
    models = sorted(SHIPPED.glob("*.onnx"))
    said = subprocess.check_output(
        [sys.executable, "-c", BUILD, *models], env=os.environ | {"PYTHONPATH": str(tmp_path)}
    )
    sizes = list(map(int, said.split()))
    assert len(sizes) == 2 * len(models) and all(
        half < full for half, full in zip(sizes[::2], sizes[1::2], strict=True)
    )


def test_the_installer_works_with_the_pip_and_packaging_of_ubuntu_22_04(need, tmp_path):
    """The real script, on this computer's own system, under a layer that is thrown away."""
    if os.geteuid() or os.path.isdir("/run/systemd/system"):  # noqa: PTH112
        pytest.skip("it takes root, and a computer whose services it cannot disturb")
    install(
        tmp_path / "old", "--python", sys.executable, "--no-deps", "packaging==21.3", "pyparsing==2.4.7", "pip==22.0.2"
    )
    script = f"""
        mkdir layers && mount -t tmpfs tmpfs layers
        for top in usr etc opt var; do
            mkdir layers/$top layers/$top-work
            mount -t overlay overlay -o lowerdir=/$top,upperdir=$PWD/layers/$top,workdir=$PWD/layers/$top-work /$top
        done
        rm -rf /opt/crackwatch /etc/crackwatch /usr/lib/python3/dist-packages/packaging*
        cp -r old/packaging* old/pyparsing* /usr/lib/python3/dist-packages/
        apt-get install -y -qq python3-venv >/dev/null
        rm /usr/share/python-wheels/pip-*
        PYTHONPATH=old /usr/bin/python3 -m pip download -q --no-deps -d /usr/share/python-wheels pip==22.0.2
        {shlex.quote(str(ROOT / "deploy/jetson/install.sh"))} --cpu-only
        /usr/local/bin/crackwatch --help
    """
    result = subprocess.run(
        [need("unshare"), "-m", "bash", "-ec", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "The models are ready on onnxruntime-cpu" in result.stdout and "finish" in result.stdout
