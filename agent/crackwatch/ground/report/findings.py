"""The ranked table of findings, a card for each that matters, and the chapter on what has changed."""

import base64
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import get_args

from crackwatch.ground.report import blocks
from crackwatch.ground.report.blocks import Block, cell
from crackwatch.ground.report.subjects import Element, Entry, Subjects, distinct
from crackwatch.ground.report.summary import reason, state_cell
from crackwatch.ground.report.units import Units
from crackwatch.survey.comparison import Kind, PlacedChange
from crackwatch.survey.pictures import STATE_COLOURS, finding_photo, jpeg

Keeper = Callable[[bytes], str]
"""Saves a JPEG file, and gives its name."""

_PHOTO_SIZE = (520, 390)
_LEAST_CARDS, _MOST_CARDS = 24, 60
_WORSE = ("new", "longer", "wider", "larger")


def choose_cards(subjects: Subjects) -> None:
    """The worst, and all that the engineer has written about. The table is enough for the rest."""
    for rank, (_, entry) in enumerate(subjects.ranked):
        review, limit = entry.reviewed.review, _MOST_CARDS if (entry.finding.condition_state or 0) > 2 else _LEAST_CARDS
        entry.has_card = rank < limit or bool(review.note or review.gauge_mm or review.state == 4)


def _sheet(entry: Entry, *more: str) -> blocks.Cell:
    name, anchor = entry.sheet or ("", None)
    return cell(distinct([name, *more]), link=anchor)


def ranked_table(subjects: Subjects, units: Units) -> Block:
    rows = [
        [
            cell(entry.title, anchor=entry.anchor("row"), link=entry.anchor("card") if entry.has_card else None),
            distinct([element.name, entry.subject.face]),
            state_cell(entry),
            units(entry.finding.graded_width_text()) if entry.is_crack else "",
            units(entry.finding.length_text() if entry.is_crack else entry.finding.size_text()),
            entry.finding.orientation if entry.is_crack else "",
            "yes" if entry.reviewed.review.verdict else "no",
            _sheet(entry),
        ]
        for element, entry in subjects.ranked
    ]
    head = ["Finding", "Where", "State", "Widest", "Size", "Orientation", "Reviewed", "Map"]
    return blocks.table("ranked", head, rows, numbers=(3, 4), wide=1)


def _crack_facts(entry: Entry, units: Units) -> Iterator[tuple[str, object]]:
    crack, found, review, angle = entry.finding, entry.reviewed.found, entry.reviewed.review, entry.reviewed.angle_deg
    yield (
        "Length",
        f"{units(crack.length_text())}, {crack.orientation}"
        + (" (set in review)" if angle is None else f" at {angle:.0f}°"),
    )
    if review.gauge_mm:
        readings = f" Readings: {' and '.join(review.readings)}." * (len(review.readings) > 1)
        yield "Width", units(f"{crack.width_text()} by gauge; the camera read {found.graded_width_text()}.{readings}")
    else:
        error = found.width_uncertainty_px if found.width_mm is None else found.width_uncertainty_mm
        number, _, unit = found.width_text().rpartition(" ")
        usual = found.width_text() if found.width_is_upper_bound else f"{number} ± {error:.2f} {unit}"
        yield "Width", units(distinct([f"widest {found.graded_width_text()}", f"median {usual}"], "; "))


def _card(element: Element, entry: Entry, keep: Keeper, units: Units) -> Block:
    survey, finding, review = entry.survey, entry.finding, entry.reviewed.review
    photo = finding_photo(finding, survey.map.patches_of(finding.keyframe), survey.store.picture, _PHOTO_SIZE)
    keyframe, position = survey.map.keyframes.get(finding.keyframe), finding.position
    source = (
        (keyframe.photo or f"{survey.document['sources'][keyframe.source]['name']}, frame {keyframe.frame}")
        if keyframe
        else None
    )
    state = state_cell(entry)
    details = blocks.facts(
        ("State", state | {"text": f"{state['text']}. {units(reason(entry))}."}),
        *(_crack_facts(entry, units) if entry.is_crack else [("Size", units(finding.size_text()))]),
        ("Element", distinct([element.name, entry.subject.face])),
        ("Place", _sheet(entry, entry.place)),
        (
            "Source",
            distinct(
                [
                    source,
                    finding.seen_at and finding.seen_at[:19].replace("T", " ") + " UTC" * finding.seen_at.endswith("Z"),
                ]
            ),
        ),
        ("Seen from", position and f"{position.latitude:.6f}, {position.longitude:.6f}"),
        (
            "Review",
            cell(
                distinct(
                    [
                        review.verdict or "not reviewed",
                        {"models": None}.get(entry.reviewed.origin, f"{entry.reviewed.origin} in review"),
                    ]
                )
                + "; back to the table",
                link=entry.anchor("row"),
            ),
        ),
        ("Note", review.note),
    )
    pictures = [] if photo is None else [("", keep(jpeg(photo, 78)))]
    return blocks.card(entry.title, entry.anchor("card"), STATE_COLOURS[finding.condition_state], pictures, details)


def cards(subjects: Subjects, keep: Keeper, units: Units) -> list[Block]:
    return [_card(element, entry, keep, units) for element, entry in subjects.ranked if entry.has_card]


def changes_text(changes: Sequence[PlacedChange]) -> str:
    kinds = Counter(each.change.kind for each in changes)
    worse = ", ".join(f"{kinds[kind]} {kind}" for kind in get_args(Kind) if kind in _WORSE and kinds[kind])
    return (
        worse or "nothing is new, longer or wider"
    ) + f"; for {kinds['cannot_tell']} the pictures cannot tell" * bool(kinds["cannot_tell"])


def changes_chapter(
    entries: Sequence[Entry], prefix: str, changes: Sequence[PlacedChange], keep: Keeper, units: Units
) -> Iterator[Block]:
    by_key, order = {each.reviewed.key: each for each in entries}, get_args(Kind)
    rows = []
    for placed in sorted(changes, key=lambda each: order.index(each.change.kind)):
        change = placed.change
        entry = by_key.get(f"crack-{change.new_id}") or by_key.get(f"defect-{change.new_defect_id}")
        named, kind = cell(prefix + change.name, link=entry.target if entry else None), change.kind.replace("_", " ")
        if change.kind in {*_WORSE, "not_found"} and placed.before and placed.after:
            pictures = [
                (when, keep(base64.b64decode(each)))
                for when, each in (("Before", placed.before), ("After", placed.after))
            ]
            details = blocks.facts(
                ("Finding", named),
                ("Change", units(change.text)),
                ("Review", change.verdict or "not reviewed"),
                ("Note", change.note),
            )
            colour = STATE_COLOURS[entry.finding.condition_state if entry else None]
            yield blocks.card(f"{named['text']}: {kind}", f"change-{prefix}{change.id}", colour, pictures, details)
        else:
            rows.append([named, kind, distinct([units(change.text), change.note], ". ")])
    yield from [blocks.table("changes", ["Finding", "Result", "Why"], rows, wide=2)] * bool(rows)
