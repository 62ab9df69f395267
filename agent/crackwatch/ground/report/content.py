"""What the report says, in order. The HTML and PDF templates only lay it out."""

from collections.abc import Iterator, Sequence
from datetime import date
from itertools import count
from typing import Any

import numpy as np

from crackwatch.config import ReportSettings
from crackwatch.ground.report import blocks, findings, quantities
from crackwatch.ground.report.blocks import Block, cell
from crackwatch.ground.report.sheets import EXCLUDED_COLOUR, GAP_COLOUR, maps
from crackwatch.ground.report.subjects import STATE_WORDS, Element, Subjects, distinct
from crackwatch.ground.report.summary import area_text, counted, finest_text, first_page
from crackwatch.ground.report.units import Units
from crackwatch.survey.comparison import Comparison
from crackwatch.survey.flown import flown_text
from crackwatch.survey.pictures import STATE_COLOURS

_SCALES = {
    "setting": "as given",
    "marker": "from a marker",
    "distance": "from distance and focal length",
    "assumed": "assumed from an earlier stretch of the flight",
    None: "unknown",
}
_LEVELS = {"camera": "the camera's horizontal", "gravity": "the true horizontal", "axis": "the element's axis"}
_NAMED_GAPS = 8
_LEGEND = {
    "type": "legend",
    "cells": [cell(f"{state or ''} {word}".strip(), colour=STATE_COLOURS[state]) for state, word in STATE_WORDS.items()]
    + [cell("not seen", colour=GAP_COLOUR), cell("excluded", colour=EXCLUDED_COLOUR)],
}


def _gap_text(gap: list[list[float]], mm_per_px: float | None) -> str:
    width, height = np.ptp(gap, axis=0) * (mm_per_px or 1)
    return f"{width:.0f} × {height:.0f} {'mm' if mm_per_px else 'px'}"


def _element_facts(element: Element, units: Units) -> Block:
    segments = element.segments
    gaps = [_gap_text(gap, each["mm_per_px"]) for each in segments for gap in each["coverage"]["gaps"]]
    sources = {patch.keyframe.source for each in segments for patch in element.survey.map.members(each["id"])}
    return blocks.facts(
        (
            "Flown",
            f"{flown_text(element.survey)}: "
            + distinct(element.survey.document["sources"][key]["name"] for key in sorted(sources)),
        ),
        ("Inspected", units(f"{area_text(segments)}, with widths down to about {finest_text(segments)}")),
        (
            "Not inspected",
            units("; ".join(gaps[:_NAMED_GAPS])) + f"; and {len(gaps) - _NAMED_GAPS} more" * (len(gaps) > _NAMED_GAPS),
        ),
        (
            "Faces",
            counted(len(segments), "face") + ", which share edges"
            if any(each["neighbours"] for each in segments)
            else "",
        ),
        ("Scale", distinct(_SCALES[each["scale_from"]] for each in segments)),
        (
            "Angles",
            distinct(
                (
                    f"from {_LEVELS[each['angles_from']]}, {'not ' * (not each['rectified'])}rectified"
                    for each in segments
                ),
                "; ",
            ),
        ),
    )


def _terms(subjects: Subjects, units: Units) -> Block:
    rules = (
        "For {} concrete, a crack is good under {:g} mm, fair up to {:g} mm and poor above. "
        "Map cracking is poor with cells "
        "under {:g} m and fair up to {:g} m. A spall is fair up to {:g} mm across, and an exposed bar is fair.".format(
            each.concrete, *each.width_limits_mm, *each.spacing_m, each.spall_mm
        )
        for each in (survey.grading for survey in subjects.surveys)
    )
    setups = [source["setup"] for survey in subjects.surveys for source in survey.document["sources"]]
    return blocks.facts(
        (
            "State",
            units(distinct(rules, " "))
            + " Only an engineer sets severe, or judges a spall's depth and a bar's loss of section.",
        ),
        (
            "Widest",
            "The greatest width that a crack keeps up over a stretch, so that a pore on its line does not count. "
            "It sets the state.",
        ),
        ("Median, ±", "Half of the crack is narrower. The ± is a reading's standard error, without that of the scale."),
        ("Under", "The camera cannot resolve the width. It is narrower than this."),
        ("At least", "The crack runs on into concrete that was not inspected."),
        ("Not graded", "There is no scale, or the width is too fine to tell on which side of a limit it lies."),
        ("Rectified", "The map is corrected for a camera that was not square to the face."),
        ("Models", distinct(setup.get(role) for setup in setups for role in ("detector", "segmenter", "areas"))),
        (
            "Surveys",
            distinct(
                f"{prefix.replace('-', ': ')}{each.store.survey_id}"
                for prefix, each in zip(subjects.prefixes, subjects.surveys, strict=True)
            ),
        ),
    )


def _chapters(
    subjects: Subjects, comparisons: Sequence[Comparison | None], keep: findings.Keeper, settings: ReportSettings
) -> Iterator[Block]:
    units, numbers = Units(settings.units == "us"), count(1)
    findings.choose_cards(subjects)
    entries = {survey: [entry for _, entry in subjects.ranked if entry.survey is survey] for survey in subjects.surveys}
    drawn = [list(maps(element, entries[element.survey], numbers, units)) for element in subjects.elements]
    compared = [
        (survey, prefix, own, own.reviewed(survey.store))
        for survey, prefix, own in zip(subjects.surveys, subjects.prefixes, comparisons, strict=True)
        if own
    ]
    since = findings.changes_text([each for *_, changes in compared for each in changes]).capitalize()
    yield from first_page(subjects, cell(since, link="changes") if compared else None, units)
    yield {"type": "signature", "inspector": settings.inspector or "", "issued": str(settings.issued or date.today())}
    if subjects.ranked:
        yield blocks.heading("Quantities", new_page=True)
        yield blocks.paragraph("By condition state. Each stretch of a crack counts in the state of its own width.")
        yield quantities.by_state(subjects, units)
        yield blocks.paragraph("Cracks by orientation: their number, and their length.")
        yield quantities.by_orientation(subjects, units)
    yield from [blocks.heading("What has changed", anchor="changes")] * bool(compared)
    for survey, prefix, own, changes in compared:
        where = distinct(element.name for element in subjects.elements if element.survey is survey)
        yield blocks.paragraph(
            f"{where}, against survey {own.old_survey}, flown {own.old_flown}: {findings.changes_text(changes)}."
        )
        yield from findings.changes_chapter(entries[survey], prefix, changes, keep, units)
    for element, drawings in zip(subjects.elements, drawn, strict=True):
        yield from (blocks.heading(element.name), _element_facts(element, units), _LEGEND, *drawings)
    if subjects.ranked:
        yield from (blocks.heading("All findings, the worst first"), findings.ranked_table(subjects, units))
        yield from (blocks.heading("The main findings"), *findings.cards(subjects, keep, units))
    yield from (blocks.heading("Terms and method"), _terms(subjects, units))


def content(
    subjects: Subjects, comparisons: Sequence[Comparison | None], keep: findings.Keeper, settings: ReportSettings
) -> dict[str, Any]:
    return {
        "title": distinct(segment["bridge"] for segment in subjects.segments) or "Crack survey",
        "firm": settings.firm,
        "blocks": list(_chapters(subjects, comparisons, keep, settings)),
    }
