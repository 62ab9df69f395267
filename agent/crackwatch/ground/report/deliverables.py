"""Writes DIR/report/."""

import base64
import itertools
import re
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jinja2
import typst

from crackwatch.arrays import Image
from crackwatch.errors import CrackwatchError
from crackwatch.files import write_json
from crackwatch.ground.report.content import content
from crackwatch.ground.report.labels import write_labels
from crackwatch.ground.report.maps import write_mosaics
from crackwatch.ground.report.tables import write_csv, write_dxf, write_geojson
from crackwatch.survey.pictures import jpeg
from crackwatch.survey.reviewed import ReviewedSurvey
from crackwatch.survey.store import Store

_TEMPLATES = Path(__file__).parent
_ALWAYS_WRITTEN = {"report.pdf", "cracks.csv", "labels.zip"}
_SOMETIMES_WRITTEN = re.compile(r"cracks\.geojson|cracks(-\d+)?(-px)?\.dxf|mosaic(-\d+)?(-x\d+-y\d+)?\.jpg")


def _scratch_in(out: Path, survey: Path) -> tempfile.TemporaryDirectory[str]:
    taken = [path for path in out.glob("*") if path.name in _ALWAYS_WRITTEN or _SOMETIMES_WRITTEN.fullmatch(path.name)]
    if taken and out != survey / "report" and not (out / "report.html").exists():
        raise CrackwatchError(f"{taken[0]} is not from an earlier report, and would be lost; choose another --out")
    try:
        out.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix=".report-", dir=out)
    except OSError as error:
        raise CrackwatchError(f"cannot write to {out}: {error.strerror}; choose another folder with --out") from error


def write_report(folder: str | Path, out: str | Path | None = None) -> Path:
    """Gives the report's folder. If anything fails, an earlier report stays as it was."""
    out, numbers = Path(folder, "report") if out is None else Path(out), itertools.count()
    with Store.open(Path(folder)) as store, _scratch_in(out, Path(folder)) as name:
        survey, scratch = ReviewedSurvey.of(store), Path(name)
        (fresh := scratch / "fresh").mkdir()

        def keep(image: Image) -> str:
            (path := scratch / f"{next(numbers)}.jpg").write_bytes(jpeg(image, 80))
            return path.name

        def embedded(picture: str) -> str:
            return "data:image/jpeg;base64," + base64.b64encode((scratch / picture).read_bytes()).decode()

        write_json(scratch / "content.json", said := content(survey, keep))
        with ThreadPoolExecutor(1) as pool:
            source = shutil.copy(_TEMPLATES / "report.typ", scratch)
            pdf = pool.submit(lambda: typst.compile(str(source), str(fresh / "report.pdf")))
            page = jinja2.Environment(loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True).get_template(
                "report.html.jinja"
            )
            page.stream(said, embedded=embedded).dump(str(fresh / "report.html"), "utf-8")
            write_csv(survey, fresh / "cracks.csv")
            write_geojson(survey, fresh / "cracks.geojson")
            write_labels(survey, fresh / "labels.zip")
            for segment in survey.document["segments"]:
                write_dxf(survey, segment, fresh)
                write_mosaics(survey, segment["id"], fresh)
            pdf.result()
        # Mosaics that were drawn while all pictures were there are better than any that can be drawn now.
        keeps_mosaics = survey.document["missing_pictures"] and any(out.glob("mosaic*.jpg"))
        for path in list(fresh.glob("mosaic*.jpg")) if keeps_mosaics else ():
            path.unlink()
        for path in out.iterdir():
            if _SOMETIMES_WRITTEN.fullmatch(path.name) and not (keeps_mosaics and path.name.startswith("mosaic")):
                path.unlink()
        for path in list(fresh.iterdir()):
            path.replace(out / path.name)
    return out
