"""The mosaic of each segment, plain and with its cracks drawn and labelled."""

import re
from collections.abc import Sequence

import cv2
import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from crackwatch.arrays import Array, Homography, Image, Points
from crackwatch.cracks.crack import Crack
from crackwatch.geometry import project, resampled
from crackwatch.stitch.mosaic import Canvas, render
from crackwatch.stitch.surface_map import SurfaceMap
from crackwatch.survey.document import picture_names, write_whole
from crackwatch.survey.store import Store

# BGR, from the Okabe-Ito set, which colour-blind eyes tell apart.
COLOURS = {"horizontal": (178, 114, 0), "diagonal": (0, 94, 213), "vertical": (115, 158, 0)}
_JPEG_QUALITY = 90
_CELL_PX = 8


def jpeg(image: Image) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def _tag(
    text: str, colour: tuple[int, int, int], font: ImageFont.FreeTypeFont | ImageFont.ImageFont, margin: int
) -> Image:
    _, top, right, bottom = map(int, ImageDraw.Draw(PIL.Image.new("L", (1, 1))).multiline_textbbox((0, 0), text, font))
    tag = PIL.Image.new("RGB", (right + 2 * margin, bottom - top + 2 * margin), colour)
    ImageDraw.Draw(tag).multiline_text((margin, margin - top), text, "white", font)
    return np.asarray(tag)


def _places(trunk: Points, size: Array, limit: Array, spacing: float) -> Array:
    """Boxes for a label with one corner beside the crack, those near its middle first."""
    spots = resampled(trunk, 2 * spacing)
    spots = spots[np.argsort(np.abs(np.arange(len(spots)) - len(spots) / 2))][:12]
    sides = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)])
    origins = (
        np.clip(spots[:, None] + sides * (size + spacing) / 2 - size / 2, 0, limit - size).reshape(-1, 2).astype(int)
    )
    return np.hstack([origins, origins + size])


def draw_cracks(image: Image, cracks: Sequence[Crack], image_from_surface: Homography) -> None:
    height, width = image.shape[:2]
    text_px = int(np.clip((height * width) ** 0.5 / 65, 12, 80))
    lines = [[project(image_from_surface, np.array(path)) for path in crack.paths] for crack in cracks]
    taken = np.zeros((height // _CELL_PX + 1, width // _CELL_PX + 1), np.uint8)
    for crack, own in zip(cracks, lines, strict=True):
        fine = [(line * _CELL_PX).round().astype(np.int32) for line in own]
        cv2.polylines(image, fine, False, COLOURS[crack.orientation], max(text_px // 8, 2), cv2.LINE_AA, 3)
        cv2.polylines(taken, fine, False, (1,), shift=6)

    def cells(box: Array) -> Array:
        left, top, right, bottom = box // _CELL_PX
        return taken[top : bottom + 1, left : right + 1]

    font = ImageFont.load_default(text_px)
    for crack, own in zip(cracks, lines, strict=True):
        # In a crowd the full label gives way to the id alone.
        for text in (f"{crack.title()}\n{crack.size_text()}", f"#{crack.id}"):
            tag = _tag(text, COLOURS[crack.orientation], font, text_px // 3)[:height, :width]
            places = _places(own[0], np.array(tag.shape[1::-1]), np.array([width, height]), text_px)
            box = min(places, key=lambda place: np.count_nonzero(cells(place)))
            if not cells(box).any():
                break
        image[box[1] : box[3], box[0] : box[2]], cells(box)[:] = tag, 1


def write_pictures(store: Store, surface: SurfaceMap, cracks: Sequence[Crack]) -> None:
    written = set()
    for segment, keyframes in surface.segments.items():
        canvas = Canvas.round(keyframes)
        mosaic = render(keyframes, surface.links_of(keyframes), canvas, store.picture)
        plain, drawn = picture_names(surface, segment)
        write_whole(store.folder / plain, jpeg(mosaic))
        draw_cracks(mosaic, [crack for crack in cracks if crack.segment == segment], canvas.mosaic_from_surface)
        write_whole(store.folder / drawn, jpeg(mosaic))
        written |= {plain, drawn}
    for path in store.folder.iterdir():  # those of segments that have since been joined
        if path.name not in written and re.fullmatch(r"(mosaic|cracks)-\d+\.jpg", path.name):
            path.unlink()
