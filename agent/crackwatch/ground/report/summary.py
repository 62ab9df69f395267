"""The report's first page: what was found, and how far that can be trusted."""

from collections import Counter
from collections.abc import Iterator

from crackwatch.ground.report import blocks
from crackwatch.ground.report.blocks import Block, cell
from crackwatch.ground.report.subjects import STATE_WORDS, Entry, Subjects, distinct
from crackwatch.ground.report.units import Units, figure
from crackwatch.model.findings import kind_of
from crackwatch.survey.flown import flown_text
from crackwatch.survey.pictures import STATE_COLOURS
from crackwatch.survey.reviewed import ReviewedSurvey

_WORST, _NAMED = 6, 8
_PICTURE_FAULTS = {
    *("dark", "blur", "frozen", "vibration", "flicker", "dirty_lens"),
    *("no_picture", "no_concrete", "disk", "not_inspected", "lost_tracking"),
}
_OTHER_DEFECTS = (
    "spalling",
    "exposed rebar",
    "delamination",
    "efflorescence",
    "rust staining",
    "honeycombing",
    "abrasion",
)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)


def state_cell(entry: Entry) -> blocks.Cell:
    state = entry.finding.condition_state
    return cell(f"{state or ''} {STATE_WORDS[state]}".strip(), colour=STATE_COLOURS[state])


def area_text(segments: list[dict[str, dict[str, float]]]) -> str:
    m2 = sum(each["coverage"]["area_m2"] or 0 for each in segments)
    unscaled = sum(each["coverage"]["area_px"] for each in segments if not each["mm_per_px"])
    return (
        " and ".join(
            [f"{figure(m2)} m²"] * bool(m2) + [f"{unscaled / 1e6:.1f} megapixels without a scale"] * bool(unscaled)
        )
        or "nothing"
    )


def finest_text(segments: list[dict[str, dict[str, float]]]) -> str:
    """At the worst face."""
    if finest_mm := max(each["coverage"]["finest_width_mm"] or 0 for each in segments):
        return f"{finest_mm:.2f} mm"
    return f"{max(each['coverage']['finest_width_px'] for each in segments):.1f} px"


def _conclusion(subjects: Subjects) -> str:
    entries, area = [entry for _, entry in subjects.ranked], area_text(subjects.segments)
    if not entries:
        finest = finest_text(subjects.segments)
        return (
            f"No crack and no other defect was found. Inspected: {area}. Cracks finer than about {finest} may not show."
        )
    cracks, states = sum(each.is_crack for each in entries), Counter(each.finding.condition_state for each in entries)
    found = " and ".join(
        [counted(cracks, "crack")] * bool(cracks)
        + [counted(len(entries) - cracks, "area defect")] * (cracks < len(entries))
    )
    graded = ", ".join(f"{states[state]} {STATE_WORDS[state]}" for state in (4, 3, 2, 1, None) if states[state])
    return f"{found} on {area}: {graded}."


def _widest(subjects: Subjects, units: Units) -> blocks.Cell | None:
    cracks = [entry for _, entry in subjects.ranked if entry.is_crack]
    if not (scaled := [each for each in cracks if each.finding.graded_width_mm]):
        return None
    widest = max(scaled, key=lambda each: (not each.finding.graded_width_is_upper_bound, each.finding.graded_width_mm))
    left_out = f"; {counted(len(cracks) - len(scaled), 'crack')} without a scale left out" * (len(scaled) < len(cracks))
    return cell(
        f"{units(widest.finding.graded_width_text())} "
        f"({widest.title.lower().replace(widest.name.lower(), widest.name)}){left_out}",
        link=widest.target,
    )


def _not_seen(subjects: Subjects) -> str:
    gaps = sum(len(segment["coverage"]["gaps"]) for segment in subjects.segments)
    regions = sum(len(survey.corrected.exclusions) for survey in subjects.surveys)
    within = f"{counted(gaps, 'gap')} within them, drawn in yellow" if gaps else "there is no gap within them"
    return (
        f"All that lies outside the maps; {within}."
        + f" {counted(regions, 'region')} excluded in review, drawn in grey." * bool(regions)
        + _not_concrete(subjects)
    )


def _not_concrete(subjects: Subjects) -> str:
    inspected, left_out = (
        sum(each["coverage"][key] for each in subjects.segments) for key in ("area_px", "left_out_px")
    )
    share = left_out / max(inspected + left_out, 1)
    faces = sum(len(survey.document["left_out_segments"]) for survey in subjects.surveys)
    parts = [f"{share:.0%} of the maps, drawn blank"] * (share >= 0.005) + [counted(faces, "whole face")] * bool(faces)
    return f" Left out as steel or surroundings: {'; '.join(parts)}." * bool(parts)


def _looked_for(subjects: Subjects) -> tuple[str, str]:
    """A kind counts only if every source was searched for it."""
    setups = [source["setup"] for survey in subjects.surveys for source in survey.document["sources"]]
    own = [
        [kind_of(kind).replace("_", " ") for kind in (*setup.get("outlined", ()), *setup.get("boxed", ()))]
        for setup in setups
    ]
    kinds = [kind for kind in own[0] if all(kind in others for others in own)]
    others = [kind for kind in _OTHER_DEFECTS if kind not in kinds]
    return _some(
        ["Cracks", *kinds]
    ), f"{', '.join(others).capitalize()}; bearings, joints, steelwork and all beneath the surface"


def _reviewed(subjects: Subjects) -> str:
    verdicts = Counter(each.review.verdict for survey in subjects.surveys for each in survey.all_standing)
    rejected = sum(each.rejected for survey in subjects.surveys for each in survey.by_key.values())
    excluded = sum(survey.corrected.excluded for survey in subjects.surveys)
    left_out = [f"{count} {why}" for count, why in ((rejected, "rejected"), (excluded, "in excluded regions")) if count]
    return f"{verdicts['accepted']} of the {verdicts.total()} findings listed." * bool(
        verdicts
    ) + f" Left out: {' and '.join(left_out)}." * bool(left_out)


def _caveats(survey: ReviewedSurvey) -> Iterator[str]:
    document = survey.document
    if survey.map.may_count_twice(each.finding.segment for each in survey.standing):
        yield "Some segments of one element are not joined, so a crack may be counted twice."
    if missing := document["missing_pictures"]:
        yield f"The pictures of {len(missing)} keyframes are missing from maps and photos."
    if any(not segment["mm_per_px"] for segment in document["segments"]):
        yield "Where no scale is known, sizes are in pixels, and cracks and spalls have no state."
    if photos := document["left_out_photos"]:
        yield f"Photos in which nothing looks like concrete: {_some(photos)}."
    if unjoined := document["unjoined_photos"]:
        yield f"Photos that could not be joined: {_some(unjoined)}."
    for source in document["sources"]:
        yield from [f"{source['name']} was not surveyed to its end."] * (not source["finished"])
        yield from (f"{problem}." for problem in source["problems"])
    faults = Counter(
        each["text"].split(". ")[0] for each in survey.store.events("alerts") if each["kind"] in _PICTURE_FAULTS
    )
    yield from (f"Alert during the flight ({count}×): {text}." for text, count in faults.items())


def first_page(subjects: Subjects, changes: blocks.Cell | None, units: Units) -> Iterator[Block]:
    yield blocks.paragraph(units(_conclusion(subjects)), strong=True)
    if subjects.ranked:
        yield blocks.heading("Look at these first", level=2)
        rows = [
            [
                cell(entry.title, link=entry.target),
                distinct([element.name, entry.subject.face]),
                state_cell(entry),
                units(reason(entry)),
            ]
            for element, entry in subjects.ranked[:_WORST]
        ]
        yield blocks.table("worst", ["Finding", "Where", "State", "Why"], rows, wide=3)
    yield blocks.heading("What this report covers", level=2)
    looked_for, not_looked_for = _looked_for(subjects)
    yield blocks.facts(
        ("Inspected", _some(list(dict.fromkeys(element.name for element in subjects.elements)))),
        ("Flown", distinct(map(flown_text, subjects.surveys), "; ")),
        ("Widest crack", _widest(subjects, units)),
        ("Changes", changes),
        ("Not seen", _not_seen(subjects)),
        ("Looked for", f"{looked_for}. Widths are measured down to about {units(finest_text(subjects.segments))}."),
        ("Not looked for", not_looked_for),
        ("Reviewed", _reviewed(subjects)),
    )
    always = (
        "Models made these findings. They can miss defects and report false ones, "
        "and each state is a suggestion for an engineer to confirm."
    )
    yield from blocks.caveats(
        [always, *dict.fromkeys(text for survey in subjects.surveys for text in _caveats(survey))]
    )


def reason(entry: Entry) -> str:
    text = str(entry.finding.state_reason)
    return text[:1].upper() + text[1:]
