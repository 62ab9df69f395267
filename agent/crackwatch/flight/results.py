"""What the Python API tells its caller."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crackwatch.model.findings import Crack


@dataclass(frozen=True)
class Progress:
    done: int  # frames or photos
    total: int | None  # unknown for a camera
    cracks: int


@dataclass(frozen=True)
class SurveyResult:
    folder: Path
    cracks: list[Crack]
    segments: int
    frames: int  # read in this run
    dropped_frames: int
    unjoined_photos: list[str]
    problems: list[str]  # what could not be read or stored, or was not used
    gaps: int
    unscaled_segments: list[int]
    defects: list[dict[str, Any]]  # as in survey.json
    left_out_share: float  # of all that lies on its segments, what is not concrete
    left_out_segments: list[int]  # faces that are not concrete at all

    @classmethod
    def of(cls, folder: Path, document: dict[str, Any], cracks: list[Crack], sources: Iterable[int]) -> "SurveyResult":
        """From survey.json's content, with the problems of these sources. No frames have been read."""
        problems = [problem for source in sources for problem in document["sources"][source]["problems"]]
        if missing := document["missing_pictures"]:
            problems.append(f"The pictures of {len(missing)} keyframes are not in {folder / 'keyframes'}")
        inspected, left_out = (
            sum(segment["coverage"][key] for segment in document["segments"]) for key in ("area_px", "left_out_px")
        )
        return cls(
            left_out_share=left_out / max(inspected + left_out, 1),
            left_out_segments=document["left_out_segments"],
            folder=folder,
            defects=document["defects"],
            cracks=cracks,
            segments=len(document["segments"]),
            frames=0,
            dropped_frames=0,
            unjoined_photos=document["unjoined_photos"],
            problems=problems,
            gaps=sum(len(segment["coverage"]["gaps"]) for segment in document["segments"]),
            unscaled_segments=[segment["id"] for segment in document["segments"] if not segment["mm_per_px"]],
        )
