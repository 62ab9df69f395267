"""What the report says. The HTML and PDF templates only lay it out."""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

import numpy as np

from crackwatch.arrays import Image
from crackwatch.config import ORIENTATIONS
from crackwatch.ground.report.maps import crack_maps
from crackwatch.survey.pictures import COLOURS, crack_photo
from crackwatch.survey.reviewed import ReviewedSurvey
from crackwatch.survey.reviews import Reviewed

_PHOTO_SIZE = (520, 390)
_SCALES = {
    "setting": "as given",
    "marker": "from a marker",
    "distance": "from distance and focal length",
    "assumed": "assumed from an earlier stretch of the flight",
}
_LEVELS = {"camera": "the camera's horizontal", "gravity": "the true horizontal", "axis": "the element's axis"}
_PICTURE_FAULTS = {"dark", "blur", "frozen", "no_picture", "disk", "not_inspected"}

Keeper = Callable[[Image], str]
"""Saves a picture, and gives its name."""


def _facts(*pairs: tuple[str, object]) -> list[list[str]]:
    return [[name, str(value)] for name, value in pairs if value]


def _distinct(values: Iterable[str | None]) -> str:
    return ", ".join(dict.fromkeys(filter(None, values)))


def _colour(orientation: str) -> str:
    return "#" + bytes(COLOURS[orientation][::-1]).hex()


def _extent(box: Iterable[float], mm_per_px: float | None) -> str:
    width, height = np.ptp(np.reshape(list(box), (-1, 2)), axis=0) * (mm_per_px or 1)
    return f"{width:.0f} × {height:.0f} {'mm' if mm_per_px else 'px'}"


def _crack(survey: ReviewedSurvey, each: Reviewed, keep: Keeper) -> dict[str, Any]:
    crack, found, review = each.crack, each.found, each.review
    photo, position = crack_photo(survey.store, found, _PHOTO_SIZE), crack.position
    scaled = found.length_mm is not None
    widest, error = (
        (found.max_width_mm, found.width_uncertainty_mm) if scaled else (found.max_width_px, found.width_uncertainty_px)
    )
    spread = "" if found.width_is_upper_bound else f" ± {error:.2f}, at most {widest:.2f}"
    return {
        "title": f"Crack {crack.id}",
        "colour": _colour(crack.orientation),
        "photo": None if photo is None else keep(photo),
        "facts": _facts(
            (
                "Orientation",
                f"{crack.orientation}, {crack.angle_deg:.0f}°"
                if crack.orientation == found.orientation
                else f"{crack.orientation} (found {found.orientation}, {found.angle_deg:.0f}°)",
            ),
            ("Length", crack.length_text()),
            (
                "Width",
                f"{crack.width_text()} by gauge (found {found.width_text()})"
                if review.gauge_mm
                else found.width_text() + spread,
            ),
            ("Spacing", crack.spacing_mm and f"{crack.spacing_mm:.0f} mm"),
            ("Suggested state", f"{crack.condition_state or 'none'} ({crack.state_reason})"),
            ("Segment", len(survey.map.faces) > 1 and " and ".join(map(str, crack.segments))),
            ("Seen from", position and f"{position.latitude:.6f}, {position.longitude:.6f}"),
            ("Review", review.verdict or "not reviewed"),
            ("Note", review.note),
        ),
    }


def _segment(survey: ReviewedSurvey, segment: dict[str, Any], keep: Keeper) -> dict[str, Any]:
    coverage, mm_per_px = segment["coverage"], segment["mm_per_px"]
    gaps = "; ".join(_extent(np.ravel(gap), mm_per_px) for gap in coverage["gaps"])
    defects = [each for each in survey.document["defects"] if each["segment"] == segment["id"]]
    rectified = "rectified" if segment["rectified"] else "not rectified"
    finest_px = coverage["finest_width_px"]
    return {
        "title": ": ".join(
            filter(
                None,
                [
                    f"Segment {segment['id']}" if len(survey.map.faces) > 1 else "Crack map",
                    _distinct([segment["element"], segment["face"]]),
                ],
            )
        ),
        "maps": [keep(image) for image in crack_maps(survey, segment)],
        "facts": _facts(
            (
                "Area inspected",
                f"{coverage['area_m2']:.2f} m²" if mm_per_px else f"{coverage['area_px'] / 1e6:.1f} megapixels",
            ),
            (
                "Not inspected",
                f"anything outside the map, and the gaps in yellow: {gaps}"
                if gaps
                else "anything outside the map; there is no gap within it",
            ),
            (
                "Narrowest detectable width",
                f"about {coverage['finest_width_mm']:.2f} mm" if mm_per_px else f"about {finest_px:.1f} px",
            ),
            ("Shares an edge with", ", ".join(f"segment {other}" for other in segment["neighbours"])),
            ("Scale", f"{mm_per_px:.3g} mm a pixel, {_SCALES[segment['scale_from']]}" if mm_per_px else "unknown"),
            (
                "Angles",
                f"from {_LEVELS[segment['angles_from']]}; the surface is {rectified}",
            ),
            (
                "Other defects",
                "; ".join(f"D{each['id']} {each['kind']}, {_extent(each['box'], mm_per_px)}" for each in defects),
            ),
        ),
    }


def _chart(survey: ReviewedSurvey) -> list[dict[str, Any]]:
    counts, bars = Counter(each.crack.orientation for each in survey.standing), []
    for orientation in ORIENTATIONS:
        lengths = [each.crack.length_mm or np.nan for each in survey.standing if each.crack.orientation == orientation]
        total = f" ({sum(lengths) / 1000:.2f} m long in all)" if lengths and np.isfinite(lengths).all() else ""
        share = counts[orientation] / max(counts.values(), default=1)
        bars.append(
            {
                "name": orientation.capitalize(),
                "colour": _colour(orientation),
                "share": share,
                "text": f"{counts[orientation]}{total}",
            }
        )
    return bars


def _caveats(survey: ReviewedSurvey) -> list[str]:
    document, unreviewed = survey.document, sum(each.review.verdict is None for each in survey.standing)
    faults = Counter(
        alert["text"].split(". ")[0] for alert in survey.store.events("alerts") if alert["kind"] in _PICTURE_FAULTS
    )
    caveats = [
        unreviewed and f"{unreviewed} of the {len(survey.standing)} cracks listed have not been reviewed.",
        survey.map.may_count_twice(each.crack.segment for each in survey.standing)
        and "Some segments of one element are not joined, so a crack may be counted twice.",
        document["missing_pictures"]
        and f"The pictures of {len(document['missing_pictures'])} keyframes are missing from maps and photos.",
        any(not segment["mm_per_px"] for segment in document["segments"])
        and "Where no scale is known, there are no millimetres and no states.",
        document["unjoined_photos"] and f"Photos that could not be joined: {', '.join(document['unjoined_photos'])}.",
        *(f"{source['name']} was not surveyed to its end." for source in document["sources"] if not source["finished"]),
        *(f"{problem}." for source in document["sources"] for problem in source["problems"]),
        *(f"Alert during the flight ({count}×): {text}." for text, count in faults.items()),
    ]
    return [str(caveat) for caveat in caveats if caveat]


def content(survey: ReviewedSurvey, keep: Keeper) -> dict[str, Any]:
    document, cracks = survey.document, [each.crack for each in survey.standing]
    segments, setups = document["segments"], [source["setup"] for source in document["sources"]]
    rejected = sorted({crack["id"] for crack in document["cracks"]} - {crack.id for crack in cracks})
    states = Counter(crack.condition_state for crack in cracks)
    widest = max(
        (crack for crack in cracks if crack.graded_width_mm), key=lambda crack: crack.graded_width_mm or 0, default=None
    )
    narrow, wide = survey.grading.width_limits_mm
    by_keyframe = sorted(survey.standing, key=lambda each: each.crack.keyframe)  # so that each photo is decoded once
    cards = {each.crack.id: _crack(survey, each, keep) for each in by_keyframe}
    return {
        "title": _distinct(segment["bridge"] for segment in segments) or "Crack survey",
        "subtitle": _distinct(segment["element"] for segment in segments),
        "survey": document["survey"],
        "total": len(cracks),
        "chart": _chart(survey),
        "summary": _facts(
            ("Survey begun", f"{datetime.strptime(document['survey'][:15], '%Y%m%dT%H%M%S'):%Y-%m-%d %H:%M} UTC"),
            ("Sources", _distinct(source["name"] for source in document["sources"])),
            ("Widest crack", widest and f"{widest.graded_width_text()} (crack {widest.id})"),
            (
                "Suggested states",
                ", ".join(f"{states[state]} in state {state}" for state in (1, 2, 3) if states[state]),
            ),
            ("Without a state", states[None] and f"{states[None]}, for lack of a scale or of resolution"),
            (
                "Other defects",
                ", ".join(
                    f"{count} {kind}" for kind, count in Counter(each["kind"] for each in document["defects"]).items()
                ),
            ),
            (
                "Rejected in review",
                rejected and f"{len(rejected)}, left out of this report (#{', #'.join(map(str, rejected))})",
            ),
        ),
        "caveats": _caveats(survey),
        "segments": [_segment(survey, segment, keep) for segment in segments],
        "cracks": [cards[crack.id] for crack in cracks],
        "method": _facts(
            ("Detector", _distinct(setup["detector"] for setup in setups)),
            ("Segmenter", _distinct(setup["segmenter"] for setup in setups)),
            (
                "Width",
                "The median along the crack, from the picture's intensity across it. "
                "Below what the camera resolves, it is a bound.",
            ),
            (
                "Suggested state",
                f"For {survey.grading.concrete} concrete, by the widest sustained stretch: "
                f"1 under {narrow:g} mm, 2 up to {wide:g} mm, 3 above; "
                "map cracking is 2 at a spacing up to {1:g} m and 3 under {0:g} m, where that is worse. ".format(
                    *survey.grading.spacing_m
                )
                + "It is a suggestion for an engineer to confirm. State 4 is never assigned.",
            ),
        ),
    }
