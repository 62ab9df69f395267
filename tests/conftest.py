import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from support import Film, Mosquitto, film
from threadpoolctl import threadpool_limits

import crackwatch
from crackwatch.link.embedded_broker import embedded_broker
from crackwatch.simulate.flight import Camera, flight_over
from crackwatch.simulate.wall import generate_wall

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests already run side by side
threadpool_limits(1, "blas")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if not (folder := os.environ.get("CRACKWATCH_DATA")):
        pytest.skip("CRACKWATCH_DATA is not set")
    assert Path(folder, "check", "bridge").is_dir(), f"CRACKWATCH_DATA={folder} is not the data folder"
    return Path(folder)


@pytest.fixture(scope="session")
def need():
    """A program's path. Without it the test is skipped, except in CI."""

    def find(program):
        path = shutil.which(program, path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
        if not path:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
        return path

    return find


@pytest.fixture
def mosquitto(need, tmp_path):
    broker = Mosquitto(need("mosquitto"), tmp_path)
    yield broker
    broker.stop()


@pytest.fixture(params=["mosquitto", "embedded"])
def broker_url(request):
    if request.param == "embedded":
        with embedded_broker() as url:
            yield url
    else:
        yield request.getfixturevalue("mosquitto").start().url


@pytest.fixture(scope="session")
def flight(tmp_path_factory) -> Film:
    """Three lanes over a wall with four cracks."""
    wall, camera = generate_wall((2200, 1300), seed=3, cracks=4), Camera(size=(960, 540))
    assert len(wall.cracks) == 4
    return film(tmp_path_factory.mktemp("flight") / "wall.mp4", wall, flight_over((2200, 1300), camera, 3), camera)


@pytest.fixture(scope="session")
def surveyed(flight, tmp_path_factory):
    """That flight's survey folder. Copy it before changing it."""
    out = tmp_path_factory.mktemp("surveyed") / "survey"
    crackwatch.run(flight.video, out, crackwatch.Settings(mm_per_px=0.4, bridge="Mill bridge", element="pier 2"))
    return out


@pytest.fixture
def out(surveyed, tmp_path):
    """A copy of it."""
    return shutil.copytree(surveyed, tmp_path / "out")


@pytest.fixture(scope="session")
def long_flight(flight, tmp_path_factory) -> Film:
    """The same wall, flown slowly: some twenty seconds in real time."""
    camera = Camera(size=(960, 540))
    return film(
        tmp_path_factory.mktemp("long") / "slow.mp4", flight.wall, flight_over((2200, 1300), camera, 4, 7), camera
    )


@pytest.fixture(autouse=True)
def own_folders(tmp_path_factory, monkeypatch):
    """Keeps the station's state out of the home folder."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
