"""The surveys of a report, sorted into elements, with their findings named and ranked."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from crackwatch.model.findings import REBAR, Crack, kind_of
from crackwatch.model.keyframe import Subject
from crackwatch.survey.reviewed import Reviewed, ReviewedSurvey

STATE_WORDS = {1: "good", 2: "fair", 3: "poor", 4: "severe", None: "not graded"}


def distinct(values: Iterable[str | None], separator: str = ", ") -> str:
    return separator.join(dict.fromkeys(filter(None, values)))


def letters(index: int) -> str:
    return (letters(index // 26 - 1) if index > 25 else "") + chr(ord("A") + index % 26)


@dataclass(eq=False)
class Entry:
    """A finding that stands, as the report lists it."""

    survey: ReviewedSurvey
    reviewed: Reviewed[Any]
    prefix: str  # its survey's letter, where there are several
    sheet: tuple[str, str] | None = None  # the name and anchor of the one that labels it
    place: str = ""
    has_card: bool = False

    @property
    def finding(self) -> Any:
        return self.reviewed.finding

    @property
    def is_crack(self) -> bool:
        return isinstance(self.finding, Crack)

    @property
    def name(self) -> str:
        return self.prefix + self.reviewed.name

    @property
    def title(self) -> str:
        return self.reviewed.title.removesuffix(self.reviewed.name) + self.name

    @property
    def subject(self) -> Subject:
        return self.survey.map.faces[self.finding.segment].subject

    def anchor(self, where: str) -> str:
        return f"{where}-{self.prefix}{self.reviewed.key}"

    @property
    def target(self) -> str:
        return self.anchor("card" if self.has_card else "row")

    @property
    def urgency(self) -> tuple[float, ...]:
        """What has no state may be as bad as any, so it comes before what is known to be good."""
        finding = self.finding
        if self.is_crack:
            width = 0 if finding.graded_width_is_upper_bound else finding.graded_width_mm or 0
            return finding.condition_state or 1.5, 0, width, finding.length_mm or finding.length_px
        return (
            finding.condition_state or 1.5,
            1 + (kind_of(finding.kind) == REBAR),
            finding.area_m2 or 0,
            finding.area_px,
        )


@dataclass(eq=False)
class Element:
    survey: ReviewedSurvey
    prefix: str
    name: str
    segments: list[dict[str, Any]] = field(default_factory=list)  # as in survey.json
    entries: list[Entry] = field(default_factory=list)

    def face_name(self, segment: dict[str, Any]) -> str:
        namesakes = sum(each["face"] == segment["face"] for each in self.segments)
        number = (
            f"segment {segment['id']}" if namesakes > 1 or (len(self.segments) > 1 and not segment["face"]) else None
        )
        return distinct([segment["face"], number])


class Subjects:
    def __init__(self, surveys: Sequence[ReviewedSurvey]) -> None:
        self.surveys = surveys
        self.prefixes = [f"{letters(index)}-" * (len(surveys) > 1) for index in range(len(surveys))]
        self.elements: list[Element] = []
        bridges = {face.subject.bridge for survey in surveys for face in survey.map.faces.values()}
        for survey, prefix in zip(surveys, self.prefixes, strict=True):
            by_name, of_face = (
                defaultdict[tuple[str | None, str | None], list[dict[str, Any]]](list),
                dict[int, Element](),
            )
            for segment in survey.document["segments"]:
                by_name[segment["bridge"], segment["element"]].append(segment)
            for (bridge, name), segments in by_name.items():
                title = distinct(
                    [bridge if len(bridges) > 1 else None, name or f"Unnamed element {prefix[:-1]}".strip()]
                )
                self.elements.append(element := Element(survey, prefix, title, segments))
                of_face |= {segment["id"]: element for segment in segments}
            for each in survey.all_standing:
                of_face[each.found.segment].entries.append(Entry(survey, each, prefix))

    @cached_property
    def ranked(self) -> list[tuple[Element, Entry]]:
        """The worst first."""
        pairs = ((element, entry) for element in self.elements for entry in element.entries)
        return sorted(pairs, key=lambda pair: pair[1].urgency, reverse=True)

    @cached_property
    def segments(self) -> list[dict[str, Any]]:
        return [segment for element in self.elements for segment in element.segments]
