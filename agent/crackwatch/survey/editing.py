"""Changes a survey's scale, names or grading, with no network run again."""

import json
from dataclasses import replace
from pathlib import Path

from crackwatch.config import GradingSettings
from crackwatch.errors import CrackwatchError
from crackwatch.stitch.anchoring import close_pass
from crackwatch.survey.ledger import Ledger
from crackwatch.survey.outputs import write_outputs
from crackwatch.survey.store import Store


def edit(
    folder: Path, segments: list[int], mm_per_px: float | None, names: dict[str, str], grading: GradingSettings | None
) -> None:
    """`names` may hold a bridge, an element and a face. Without `segments`, they are given to all."""
    with Store.open(folder, write=True) as store:
        ledger = Ledger.resumed(store, grading)
        surface = ledger.map
        if unknown := set(segments) - surface.faces.keys():
            raise CrackwatchError(
                f"{folder} has no segment {min(unknown)}; it has {', '.join(map(str, surface.faces))}"
            )
        if mm_per_px and not segments and len(surface.faces) > 1:
            raise CrackwatchError("each segment has units of its own, so give --segment with --mm-per-px")
        with ledger.transaction(final=True):
            if grading:
                store.add_edit("grading", "survey", 0, grading.model_dump_json())
            for face in map(surface.faces.__getitem__, segments or list(surface.faces)):
                if names:
                    renamed = replace(face.subject, **names)
                    store.add_edit("name", "segment", face.id, json.dumps(vars(renamed)))
                    for patch in surface.members(face.id):
                        surface.put(replace(patch, face=replace(face, subject=renamed)))
                if mm_per_px:  # it is kept with a patch, since the face's units change when its map is adjusted
                    holder = close_pass(members := surface.members(face.id))[0]
                    for patch in (each for each in members if each is holder or each.given_mm_per_px):
                        given = mm_per_px * patch.units_per_px if patch is holder else None
                        store.add_edit("scale", "patch", patch.id, json.dumps(given))
                        surface.put(replace(patch, given_mm_per_px=given))
            ledger.cracks.measure_again()
        write_outputs(store, surface, lambda: False)
