import json

import cv2
import pytest
from support import command, crack, film, read_survey, reviewed, survey_of

import crackwatch
from crackwatch.simulate.flight import Camera, flight_over
from crackwatch.simulate.wall import TrueCrack, generate_wall, with_spall


@pytest.fixture(scope="module")
def years_apart(tmp_path_factory):
    """One wall, flown the second time backwards, rolled, and with another camera."""
    folder = tmp_path_factory.mktemp("years")
    same, grown = [crack((300, 300), 70, 400), crack((1500, 950), -10, 450, 5, 1)], crack((800, 250), 20, 700, 2.5, 2)
    before, after = [*same, TrueCrack(grown.path[:120], 2.5)], [*same, grown, crack((700, 1000), -40, 300, 2, 3)]
    for name, cracks, camera, way in (
        ("old", before, Camera(size=(960, 540)), 1),
        ("new", after, Camera(size=(1120, 630), roll_deg=6), -1),
    ):
        shot = film(
            folder / f"{name}.mp4",
            generate_wall((2200, 1300), 21, cracks),
            flight_over((2200, 1300), camera, len(cracks), 35)[::way],
            camera,
        )
        survey_of(shot.video, folder / name)
    return folder


def test_compare_finds_the_added_and_the_lengthened_crack_and_nothing_else(years_apart):
    result = command("compare", years_apart / "old", years_apart / "new", "--json")
    lengths = {each["id"]: each["length_px"] for each in read_survey(years_apart / "new")["cracks"]}
    changes = json.loads(result.stdout)["changes"]
    assert len(changes) == 2
    assert {change["kind"]: lengths[change["new_id"]] for change in changes} == pytest.approx(
        {"new": 300, "longer": 700}, rel=0.1
    )
    assert [change.kind for change in crackwatch.compare(years_apart / "new", years_apart / "old")] == ["not_found"]
    assert command("compare", years_apart / "old", years_apart / "old").stdout == "No crack has changed.\n"


def test_compare_tells_a_wider_crack_and_one_that_was_not_covered(years_apart, tmp_path):
    wall = generate_wall((2200, 1300), 21, [crack((300, 300), 70, 400, 6)])
    (photos := tmp_path / "photos").mkdir()
    cv2.imwrite(
        str(photos / "near.png"),
        cv2.resize(wall.image[150:850, 100:760], None, fx=1.3, fy=1.3, interpolation=cv2.INTER_CUBIC),
    )
    survey_of(photos, tmp_path / "near")
    assert [change.kind for change in crackwatch.compare(years_apart / "old", tmp_path / "near")] == [
        "wider",
        "not_covered",
        "not_covered",
    ]


def test_surveys_of_different_walls_are_not_compared(years_apart, surveyed):
    with pytest.raises(crackwatch.CrackwatchError, match="no surface in common"):
        crackwatch.compare(years_apart / "old", surveyed)


SIZE, FINE, BOLD = (1300, 900), crack((150, 200), 10, 500, 1.2), crack((300, 700), -5, 600, 5, 1)


def photographed(folder, name, image, **settings):
    cv2.imwrite(str(folder / f"{name}.png"), image)
    survey_of(folder / f"{name}.png", folder / name, **settings)
    return folder / name


def test_what_the_models_missed_last_time_is_not_new_and_a_poor_picture_cannot_tell(tmp_path):
    image = generate_wall(SIZE, 22, [FINE, BOLD]).image
    new = photographed(tmp_path, "new", image)
    unlisted = photographed(tmp_path, "unlisted", image, cracks={"min_length_px": 5000})
    assert crackwatch.compare(unlisted, new) == []
    assert ["still shows" in change.text for change in crackwatch.compare(new, unlisted)] == [True, True]
    image[100:400, 100:700] = cv2.GaussianBlur(image, (0, 0), 12)[100:400, 100:700]
    assert [change.kind for change in crackwatch.compare(photographed(tmp_path, "smeared", image), new)] == [
        "cannot_tell"
    ]


def test_names_last_for_years_and_reviews_count(tmp_path):
    first, second, third = (
        photographed(tmp_path, f"year-{year}", wall.image, mm_per_px=0.4)
        for year, wall in enumerate(
            [
                generate_wall(SIZE, 22, [BOLD]),
                generate_wall(SIZE, 22, [BOLD, FINE]),
                with_spall(
                    generate_wall(SIZE, 22, [crack((900, 80), 0, 300, 3, 4), FINE, BOLD]),
                    (1000, 400),
                    100,
                    1,
                    bar=False,
                ),
            ]
        )
    )

    def name_of_bold(folder):
        return max(
            (each for each in reviewed(folder).values() if each.key[0] == "c"), key=lambda each: each.found.width_px
        ).name

    (fine,) = crackwatch.compare(first, second)
    changes = crackwatch.compare(second, third)
    assert [(each.kind, each.defect) for each in sorted(changes, key=lambda each: each.name)] == [
        ("new", None),
        ("new", "spalling"),
    ]
    assert name_of_bold(first) == name_of_bold(second) == name_of_bold(third) == "1"
    assert len({each.name for each in reviewed(third).values()} | {fine.name}) == 4

    for folder, gauge in ((second, "2.0"), (third, "2.3")):
        assert command("edit", folder, "--finding", "1", "--gauge", gauge).returncode == 0
    assert command("edit", third, "--change", changes[0].id, "--verdict", "rejected").returncode == 0
    assert sorted(each.kind for each in crackwatch.compare(second, third)) == ["new", "wider"]
    assert command("report", third, "--since", second).returncode == 0
    page = (third / "report/report.html").read_text("utf-8")
    assert "1 new, 1 wider" in page and "by gauge, from 2 to 2.3 mm" in page and page.count("<figcaption>Before") == 2


@pytest.mark.exhaustive
@pytest.mark.parametrize("pair", [("417", "446"), ("447", "499"), ("632", "653"), ("year-1", "year-2")], ids="-".join)
def test_real_views_of_an_unchanged_wall_show_no_deterioration(data, tmp_path, pair):
    for name in pair:
        survey_of(
            next(path for folder in ("check/bridge/images", "faults") for path in (data / folder).glob(f"{name}.*")),
            tmp_path / name,
        )
    for old, new in (pair, pair[::-1]):
        assert not {change.kind for change in crackwatch.compare(tmp_path / old, tmp_path / new)} & {
            "new",
            "longer",
            "wider",
        }
