"""The mosaic of each segment, plain and with its cracks drawn and labelled."""

import re
from collections.abc import Sequence

import cv2
import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from crackwatch.arrays import Homography, Image
from crackwatch.cracks.crack import Crack
from crackwatch.geometry import project, resampled, touching
from crackwatch.stitch.mosaic import Canvas, render
from crackwatch.stitch.surface_map import SurfaceMap
from crackwatch.survey.document import picture_names, write_whole
from crackwatch.survey.store import Store

# BGR, from the Okabe-Ito set, which colour-blind eyes tell apart.
COLOURS = {"horizontal": (178, 114, 0), "diagonal": (0, 94, 213), "vertical": (115, 158, 0)}
_JPEG_QUALITY = 90


def jpeg(image: Image) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def _tag(
    text: str, colour: tuple[int, int, int], font: ImageFont.FreeTypeFont | ImageFont.ImageFont, margin: int
) -> Image:
    _, top, right, bottom = map(int, font.getbbox(text))
    tag = PIL.Image.new("RGB", (right + 2 * margin, bottom - top + 2 * margin), colour)
    ImageDraw.Draw(tag).text((margin, margin - top), text, "white", font)
    return np.asarray(tag)


def draw_cracks(image: Image, cracks: Sequence[Crack], image_from_surface: Homography) -> None:
    height, width = image.shape[:2]
    text_px = int(np.clip((height * width) ** 0.5 / 55, 12, 90))
    lines = [[project(image_from_surface, np.array(path)) for path in crack.paths] for crack in cracks]
    for crack, own in zip(cracks, lines, strict=True):
        cv2.polylines(
            image,
            [(line * 8).round().astype(np.int32) for line in own],
            False,
            COLOURS[crack.orientation],
            max(text_px // 9, 2),
            cv2.LINE_AA,
            3,
        )
    font, taken = ImageFont.load_default(text_px), np.empty((0, 4))
    for crack, own in zip(cracks, lines, strict=True):
        trunk = resampled(own[0], text_px)
        spots = trunk[np.argsort(np.abs(np.arange(len(trunk)) - len(trunk) / 2))][:20] + text_px / 2
        # In a crowd the full label gives way to the id alone.
        for text in (f"#{crack.id} {crack.orientation} {crack.angle_deg:.0f}°, {crack.size_text()}", f"#{crack.id}"):
            tag = _tag(text, COLOURS[crack.orientation], font, text_px // 4)[:height, :width]
            size = np.array(tag.shape[1::-1])
            boxes = [
                np.concatenate([spot, spot + size]) for spot in np.clip(spots, 0, (width, height) - size).astype(int)
            ]
            if free := [box for box in boxes if not touching(taken, box).any()]:
                break
        left, top, right, bottom = box = (free or boxes)[0]
        image[top:bottom, left:right] = tag
        taken = np.vstack([taken, box])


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
