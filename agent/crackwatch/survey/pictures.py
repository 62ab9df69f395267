"""Pictures of a survey: each crack in its photo, and each segment's mosaic, plain and with its cracks drawn."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import cv2
import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from crackwatch.arrays import Array, Homography, Image, Mask, Points
from crackwatch.files import write_whole
from crackwatch.model.cells import CELL_PX, rings
from crackwatch.model.findings import Crack, Defect, lines_on
from crackwatch.model.geometry import Size, bounds, corners, inside, project, resampled
from crackwatch.model.keyframe import Keyframe
from crackwatch.model.patch import Patch
from crackwatch.model.shapes import Shape
from crackwatch.stitch.mosaic import Canvas, PictureReader, render
from crackwatch.stitch.surface_map import SurfaceMap
from crackwatch.survey.document import picture_names
from crackwatch.survey.store import Store

# BGR, from the Okabe-Ito set, which colour-blind eyes tell apart.
COLOURS = {"horizontal": (178, 114, 0), "diagonal": (0, 94, 213), "vertical": (115, 158, 0)}
STATE_COLOURS = {None: "#0072b2", 1: "#00845f", 2: "#b87400", 3: "#d1001c", 4: "#7a00a8"}
_AREA_COLOUR = (167, 121, 204)
_LEFT_OUT_COLOUR = (233, 180, 86)
_CELL_PX = 8


def jpeg(image: Image, quality: int = 90) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def paths_in_frame(finding: Crack | Defect, patch: Patch) -> list[Points]:
    """Those on the patch's face."""
    paths = [np.array(path) for path in lines_on(finding, patch.face.id)]
    offset = bounds(np.vstack(paths)).reshape(2, 2).mean(axis=0) - patch.middle
    turn = patch.face.shape.shortest(offset) - offset
    return [project(np.linalg.inv(patch.surface_from_frame), path + turn) for path in paths]


def finding_photo(
    finding: Crack | Defect, of_keyframe: list[Patch], read: PictureReader, size: Size, *, outlined: bool = True
) -> Image | None:
    """In the keyframe that shows most of it. A crack's outline keeps clear of it, so that it can be judged."""
    if not (patches := [patch for patch in of_keyframe if patch.face.id in finding.segments]):
        return None
    keyframe, lines = patches[0].keyframe, [line for patch in patches for line in paths_in_frame(finding, patch)]
    frame = np.array(keyframe.size)
    points = np.vstack([resampled(line, 8) for line in lines])
    seen = points[inside(points, keyframe.size)]
    box = bounds(seen if len(seen) else points.clip(0, frame)).reshape(2, 2)
    zoom = min(*(size / (1.1 * np.ptp(box, axis=0) + 60)), 2.0)
    spare = frame - np.divide(size, zoom)
    origin = np.where(spare > 0, np.clip(box.mean(axis=0) - np.divide(size, 2 * zoom), 0, np.abs(spare)), spare / 2)
    if (picture := read(keyframe, zoom)) is None:
        return None
    (left, top), (right, bottom) = (
        (np.array([origin, origin + np.divide(size, zoom)]).clip(0, frame) * picture.shape[1] / frame[0])
        .round()
        .astype(int)
    )
    span = picture.shape[1] / frame[0] / zoom  # the picture's pixels to one of the photo's
    cut = cv2.resize(
        picture[top:bottom, left:right],
        None,
        fx=1 / span,
        fy=1 / span,
        interpolation=cv2.INTER_AREA if span > 1 else cv2.INTER_CUBIC,
    )[: size[1], : size[0]]
    if outlined:
        drawn: Sequence[Array] = [((line - origin.clip(0)) * zoom).round().astype(np.int32) for line in lines]
        if isinstance(finding, Crack):
            thickness = round(max(size) / 28 + 2 * finding.width_px * zoom / patches[0].units_per_px)
            band = cv2.polylines(np.zeros(cut.shape[:2], np.uint8), drawn, False, (255,), thickness)
            drawn = cv2.findContours(band, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        colour = tuple(bytes.fromhex(STATE_COLOURS[finding.condition_state][1:])[::-1])
        cv2.polylines(cut, drawn, True, colour, 1 + max(size) // 600, cv2.LINE_AA)
    return cut


def text_size_px(image: Image) -> int:
    return int(np.clip((image.shape[0] * image.shape[1]) ** 0.5 / 65, 12, 80))


_font = cache(ImageFont.load_default)


def label(text: str, ground: tuple[int, int, int], text_px: int, ink: str = "white") -> Image:
    font, margin = _font(text_px), text_px // 3
    _, top, right, bottom = map(int, ImageDraw.Draw(PIL.Image.new("L", (1, 1))).multiline_textbbox((0, 0), text, font))
    tag = PIL.Image.new("RGB", (right + 2 * margin, bottom - top + 2 * margin), ground)
    ImageDraw.Draw(tag).multiline_text((margin, margin - top), text, ink, font)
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


def draw_cracks(image: Image, cracks: Sequence[Crack], image_from_surface: Homography, shape: Shape) -> None:
    """On an unrolled pier, each is drawn on every turn that shows it."""
    height, width = image.shape[:2]
    text_px = text_size_px(image)
    shown = bounds(project(np.linalg.inv(image_from_surface), corners((width, height))))
    placed = [
        (crack, [project(image_from_surface, np.add(path, shift)) for path in crack.paths])
        for crack in cracks
        for shift in shape.repeats(bounds(np.vstack(crack.paths)), shown)
    ]
    taken = np.zeros((height // _CELL_PX + 1, width // _CELL_PX + 1), np.uint8)
    for crack, own in placed:
        fine = [(line * _CELL_PX).round().astype(np.int32) for line in own]
        cv2.polylines(image, fine, False, COLOURS[crack.orientation], max(text_px // 8, 2), cv2.LINE_AA, 3)
        cv2.polylines(taken, fine, False, (1,), shift=6)

    def cells(box: Array) -> Array:
        left, top, right, bottom = box // _CELL_PX
        return taken[top : bottom + 1, left : right + 1]

    for crack, own in placed:
        if not len(trunk := own[0][inside(own[0], (width, height))]):
            continue
        # In a crowd the full label gives way to the id alone.
        for text in (f"{crack.title()}\n{crack.size_text()}", f"#{crack.id}"):
            tag = label(text, COLOURS[crack.orientation], text_px)[:height, :width]
            places = _places(trunk, np.array(tag.shape[1::-1]), np.array([width, height]), text_px)
            box = min(places, key=lambda place: np.count_nonzero(cells(place)))
            if not cells(box).any():
                break
        image[box[1] : box[3], box[0] : box[2]], cells(box)[:] = tag, 1


def draw_defects(image: Image, defects: Sequence[Defect], image_from_surface: Homography) -> None:
    text_px = text_size_px(image)
    for defect in defects:
        outline = project(image_from_surface, np.array(defect.outline)).round().astype(np.int32)
        cv2.polylines(image, [outline], True, _AREA_COLOUR, max(text_px // 8, 2), cv2.LINE_AA)
        _stick(image, label(defect.title(), _AREA_COLOUR, text_px), outline[outline[:, 1].argmax()])


def _stick(image: Image, tag: Image, corner: Array) -> None:
    """With its top left there, or as near as it fits."""
    left, top = np.minimum(corner, np.subtract(image.shape[1::-1], tag.shape[1::-1])).clip(0).tolist()
    place = image[top : top + len(tag), left : left + tag.shape[1]]
    place[:] = tag[: len(place), : place.shape[1]]


def draw_left_out(image: Image, cells: Mask) -> None:
    """Hatches those cells of a photo, which stay visible, so that a mistake shows."""
    if not cells.any():
        return
    height, width = image.shape[:2]
    text_px, hatching = text_size_px(image), np.zeros((height, width), np.uint8)
    for x in range(-height, width, text_px):
        cv2.line(hatching, (x, 0), (x + height, height), (1,), max(text_px // 12, 1))
    hatching &= cells.repeat(CELL_PX, axis=0).repeat(CELL_PX, axis=1)[:height, :width]
    image[hatching > 0] = _LEFT_OUT_COLOUR
    outlines = [ring.round().astype(np.int32) for ring in rings(cells, (width, height))]
    cv2.polylines(image, outlines, True, _LEFT_OUT_COLOUR, max(text_px // 12, 1))
    _stick(image, label("hatched: not concrete", _LEFT_OUT_COLOUR, text_px, "black"), np.zeros(2, int))


def write_pictures(
    store: Store, surface: SurfaceMap, cracks: Sequence[Crack], out_of_time: Callable[[], bool] = lambda: False
) -> None:
    """Raises TimeoutError once `out_of_time`."""

    def read(keyframe: Keyframe, zoom: float) -> Image | None:
        if out_of_time():
            raise TimeoutError("there was no time")
        return store.picture(keyframe, zoom)

    # A mosaic that was drawn while all its pictures were there is better than any that can be drawn now.
    kept = {
        face
        for face in surface.faces
        if store.missing_pictures(surface, face) and (store.folder / picture_names(surface, face)[0]).exists()
    }
    kept_names = {name for face in kept for name in picture_names(surface, face)}
    for path in store.folder.iterdir():  # they show an earlier state, perhaps of segments that have since been joined
        if re.fullmatch(r"(mosaic|cracks)(-\d+)?\.jpg", path.name) and path.name not in kept_names:
            path.unlink()
    for segment in (face for face in store.listed_faces(surface) if face not in kept):
        canvas = Canvas.round(patches := surface.members(segment))
        mosaic = render(patches, surface.links_of(patches), canvas, read)
        plain, drawn = picture_names(surface, segment)
        with ThreadPoolExecutor(1) as pool:
            plain_jpeg, mosaic = pool.submit(jpeg, mosaic), mosaic.copy()
            own_cracks = [crack.on(segment) for crack in cracks if segment in crack.segments]
            own_defects = [each.finding for each in store.defects() if each.finding.segment == segment]
            draw_cracks(mosaic, own_cracks, canvas.mosaic_from_surface, surface.faces[segment].shape)
            draw_defects(mosaic, own_defects, canvas.mosaic_from_surface)
            write_whole(store.folder / drawn, jpeg(mosaic))
            write_whole(store.folder / plain, plain_jpeg.result())
