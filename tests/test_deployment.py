import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import ROOT, command, inbox

from crackwatch import load_settings
from crackwatch.capture.sources import open_sources


def test_systemd_has_nothing_to_say_about_the_service(need):
    result = subprocess.run(
        [need("systemd-analyze"), "verify", ROOT / "systemd/crackwatch.service"], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_the_scripts_pass_shellcheck(need):
    assert subprocess.run([need("shellcheck"), ROOT / ".ci/run", *ROOT.glob("deploy/**/*.sh")]).returncode == 0


@pytest.mark.parametrize("camera", ["csi", "usb", "rtsp"])
def test_the_camera_settings_load(need, camera):
    need("gst-launch-1.0")
    settings = load_settings(ROOT / f"deploy/jetson/{camera}.yaml")
    assert settings.separate_flights and open_sources([settings.source], settings)[0][0].live


def test_the_doctor_passes_a_sound_setup_and_plans_the_flight(flight, mosquitto, tmp_path):
    result = command(
        "doctor",
        flight.video,
        "--mqtt",
        mosquitto.start().url,
        "--out",
        tmp_path / "new",
        "--crack-mm",
        0.3,
        "--focal-px",
        2000,
        "--standoff-m",
        0.4,
    )
    verdicts = {line.split()[1]: line.split()[0] for line in result.stdout.splitlines()}
    assert list(verdicts) == [
        "camera",
        "scale",
        "autopilot",
        "engines",
        "speed",
        "broker",
        "disk",
        "clock",
        "temperature",
        "plan",
    ]
    assert [verdicts[name] for name in ("camera", "scale", "engines", "broker", "plan")] == ["ok"] * 5
    assert "960×540 at 30 frames/s" in result.stdout and "stand-off at most 0.40 m" in result.stdout


def test_the_doctor_names_each_failure_and_what_to_do(mosquitto, tmp_path):
    (config := tmp_path / "settings.yaml").write_text("min_free_mb: 1e12\ncracks: {min_length_px: 5000}")
    result = command("doctor", "/dev/video97", "--config", config, "--mqtt", mosquitto.url, "--crack-mm", 0.3)
    assert result.returncode == 1 and "not ready to fly: camera, scale, engines, broker, disk" in result.stderr
    assert "Check its cable" in result.stdout and "Give --focal-px" in result.stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="the recipe is run with sudo")
def test_the_brokers_own_user_can_read_the_passwords_that_the_recipe_makes(mosquitto, need):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        deployed = (ROOT / "deploy/jetson/mosquitto.conf").read_text().replace("/etc/mosquitto", folder)
        Path(folder, "crackwatch.acl").write_text((ROOT / "deploy/jetson/mosquitto.acl").read_text())
        for step in re.findall(r"^# +sudo (.*)", deployed, re.MULTILINE):
            program, *words = step.split()
            words = ["-b", *words, "secret"] if program == "mosquitto_passwd" else words
            subprocess.run([need(program), *words], check=True, umask=0o077)  # as newer releases make the file
        mosquitto.start(deployed.replace("\nlistener 1883", ""), user="mosquitto")
        with inbox(mosquitto.url.replace("//", "//station:secret@")) as heard:
            assert heard.client.is_connected()
