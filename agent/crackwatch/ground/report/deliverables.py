"""Writes the report's folder."""

import base64
import itertools
import logging
import mimetypes
import re
import shutil
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import jinja2
import PIL.Image
import PIL.ImageOps
import typst

from crackwatch.config import ReportSettings, Settings
from crackwatch.errors import CrackwatchError
from crackwatch.files import write_json
from crackwatch.ground.compare.changes import compared
from crackwatch.ground.report import blocks
from crackwatch.ground.report.content import content
from crackwatch.ground.report.fonts import missing_fonts
from crackwatch.ground.report.labels import write_labels
from crackwatch.ground.report.mosaics import write_mosaics
from crackwatch.ground.report.subjects import Subjects
from crackwatch.ground.report.tables import write_dxf, write_tables
from crackwatch.ground.report.units import Units
from crackwatch.survey.comparison import Comparison
from crackwatch.survey.reviewed import ReviewedSurvey
from crackwatch.survey.store import Store

_log = logging.getLogger(__name__)
_TEMPLATES = Path(__file__).parent
_ALWAYS_WRITTEN = {"report.pdf", "cracks.csv", "quantities.csv", "labels.zip"}
_MOSAIC = r"([A-Z]+-)?mosaic(-\d+)?(-x\d+-y\d+)?\.jpg"
_SOMETIMES_WRITTEN = re.compile(rf"cracks\.geojson|defects\.csv|([A-Z]+-)?cracks(-\d+)?(-px)?\.dxf|{_MOSAIC}")
_LOGO_PX = (900, 300)

Folders = str | Path | Sequence[str | Path]


def _paths(folders: Folders) -> list[Path]:
    return list(map(Path, [folders] if isinstance(folders, str | Path) else folders))


def _scratch_in(out: Path, survey: Path) -> tempfile.TemporaryDirectory[str]:
    taken = [path for path in out.glob("*") if path.name in _ALWAYS_WRITTEN or _SOMETIMES_WRITTEN.fullmatch(path.name)]
    if taken and out != survey / "report" and not (out / "report.html").exists():
        raise CrackwatchError(f"{taken[0]} is not from an earlier report, and would be lost; choose another --out")
    try:
        out.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix=".report-", dir=out)
    except OSError as error:
        raise CrackwatchError(f"cannot write to {out}: {error.strerror}; choose another folder with --out") from error


def _logo(path: Path | None, scratch: Path) -> str | None:
    if not path:
        return None
    try:
        with PIL.Image.open(path) as opened:
            picture = PIL.ImageOps.exif_transpose(opened).convert("RGBA")
    except (OSError, PIL.Image.DecompressionBombError) as error:
        raise CrackwatchError(
            f"report.logo {path} is missing, or is not a picture such as a PNG or JPEG file"
        ) from error
    picture.thumbnail(_LOGO_PX)
    picture.save(scratch / "logo.png")
    return "logo.png"


def _comparisons(folders: list[Path], since: list[Path]) -> list[Comparison | None]:
    """Each survey with the first earlier one that shows the same surface."""
    found = [next(filter(None, (compared(old, new) for old in since)), None) for new in folders]
    if since and not any(found):
        raise CrackwatchError(
            f"{', '.join(map(str, since))} and {', '.join(map(str, folders))} show no surface in common"
        )
    for folder in (folder for folder, own in zip(folders, found, strict=True) if since and not own):
        _log.warning("%s is not compared: no earlier survey shows its surface", folder)
    return found


def _words(value: Any) -> str:
    if isinstance(value, dict):
        return _words([each for key, each in value.items() if key != "svg"])
    return "".join(map(_words, value)) if isinstance(value, list | tuple) else str(value)


def _write_pdf(said: dict[str, Any], scratch: Path, path: Path) -> None:
    if warning := missing_fonts(_words(said)):
        _log.warning(warning)
        said = said | {"blocks": [*blocks.caveats([warning]), *said["blocks"]]}
    write_json(scratch / "content.json", said)
    typst.compile(str(shutil.copy(_TEMPLATES / "report.typ", scratch)), str(path))


def _write_html(said: dict[str, Any], scratch: Path, path: Path) -> None:
    def embedded(name: str) -> str:
        encoded = base64.b64encode((scratch / name).read_bytes()).decode()
        return f"data:{mimetypes.types_map[Path(name).suffix]};base64,{encoded}"

    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True)
    templates.get_template("report.html.jinja").stream(said, embedded=embedded).dump(str(path), "utf-8")


def _write_all(
    subjects: Subjects, comparisons: list[Comparison | None], settings: ReportSettings, scratch: Path, fresh: Path
) -> None:
    numbers = itertools.count()

    def keep(picture: bytes) -> str:
        (path := scratch / f"{next(numbers)}.jpg").write_bytes(picture)
        return path.name

    said = {"logo": _logo(settings.logo, scratch)} | content(subjects, comparisons, keep, settings)
    with ThreadPoolExecutor(1) as pool:
        pdf = pool.submit(_write_pdf, said, scratch, fresh / "report.pdf")
        _write_html(said, scratch, fresh / "report.html")
        write_tables(subjects, Units(settings.units == "us"), fresh)
        write_labels(subjects.surveys, fresh / "labels.zip")
        for element in subjects.elements:
            for segment in element.segments:
                write_dxf(element, segment, fresh)
                write_mosaics(element.survey, segment["id"], fresh, element.prefix)
        pdf.result()


def write_report(
    folder: Folders, out: str | Path | None = None, settings: Settings | None = None, *, since: Folders = ()
) -> Path:
    """Gives the report's folder. If anything fails, an earlier report stays as it was."""
    if not (folders := _paths(folder)):
        raise CrackwatchError("give at least one survey")
    out = folders[0] / "report" if out is None else Path(out)
    with ExitStack() as stack:
        stores = [stack.enter_context(Store.open(each)) for each in folders]
        if len({store.survey_id for store in stores}) < len(stores):
            raise CrackwatchError("one survey is given twice, so its findings would count twice")
        scratch = Path(stack.enter_context(_scratch_in(out, folders[0])))
        comparisons = _comparisons(folders, _paths(since))
        subjects = Subjects(
            [ReviewedSurvey.of(store, comparison) for store, comparison in zip(stores, comparisons, strict=True)]
        )
        (fresh := scratch / "fresh").mkdir()
        _write_all(subjects, comparisons, (settings or Settings()).report, scratch, fresh)
        # Mosaics that were drawn while all pictures were there are better than any that can be drawn now.
        keeps_mosaics = any(each.document["missing_pictures"] for each in subjects.surveys) and any(
            out.glob("*mosaic*.jpg")
        )
        for path in list(fresh.glob("*mosaic*.jpg")) if keeps_mosaics else ():
            path.unlink()
        for path in out.iterdir():
            if _SOMETIMES_WRITTEN.fullmatch(path.name) and not (keeps_mosaics and re.fullmatch(_MOSAIC, path.name)):
                path.unlink()
        for path in list(fresh.iterdir()):
            path.replace(out / path.name)
    return out
