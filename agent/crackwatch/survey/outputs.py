"""The files that are made from the store when a run ends."""

import logging
from collections.abc import Callable
from typing import Any

from crackwatch.errors import CrackwatchError
from crackwatch.files import write_json
from crackwatch.model.findings import Crack
from crackwatch.stitch.surface_map import SurfaceMap
from crackwatch.survey.document import FILE_NAME, survey_document
from crackwatch.survey.pictures import write_pictures
from crackwatch.survey.store import Store

_log = logging.getLogger(__name__)


def write_document(store: Store, surface: SurfaceMap) -> dict[str, Any]:
    try:
        write_json(store.folder / FILE_NAME, document := survey_document(store, surface))
    except OSError as error:
        raise CrackwatchError(
            f"cannot write {store.folder / FILE_NAME}: {error.strerror}; the findings are stored, and "
            f"`crackwatch report {store.folder}` reads them"
        ) from error
    return document


def write_outputs(
    store: Store, surface: SurfaceMap, out_of_time: Callable[[], bool]
) -> tuple[dict[str, Any], list[Crack]]:
    """Writes survey.json, and the mosaics if there is time and room. Gives that document and the cracks."""
    folder, document, cracks = store.folder, write_document(store, surface), [each.finding for each in store.cracks()]
    try:
        write_pictures(store, surface, cracks, out_of_time)
    except OSError as error:
        _log.warning(
            "the mosaic was not drawn: %s; draw it with: crackwatch finish %s", error.strerror or error, folder
        )
    return document, cracks
