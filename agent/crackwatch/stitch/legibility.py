"""Finds the cells of a picture in which no crack could be seen: blurred, too dark, or burnt out by glare."""

import cv2
import numpy as np

from crackwatch.arrays import Array, Grey, Mask
from crackwatch.model.cells import CELL_PX, cell_shape, grown, joined_to, opened, rim
from crackwatch.model.judgement import CONDITIONS, Condition, Judgement

_ROW_STEP = 4  # only these rows are read
_LAGS_PX = (2, 4, 12)
# The fine detail as a share of the coarse: a smooth slope gives 0.09, and sharp grain about 0.6. Between these two
# limits a cell is blurred only if it has under half the share of the picture's best part, since some cameras are soft.
_BLURRED_BELOW, _SHARP_ABOVE = 0.13, 0.2
_BEST_PERCENTILE = 85
_SHARP_ONE_WAY = 0.35
_BLANK = 0.05  # squared grey levels: a surface with no detail at all is not thereby blurred
_BOLD = 2.2  # grey levels: a larger difference at the shortest lag is more than noise, so the picture is sharp
_DARK_BELOW, _BURNT_ABOVE = 14, 249  # grey levels
_LEAST_CELLS = 5  # across: anything narrower is a crack, a joint or a mark
_SOFT_RIM_CELLS = 2
_DULL = 0.2  # of the usual grain
_LEAST_GRAIN = 1.0  # squared grey levels: with less, the whole picture is dull
_LEAST_SPOT_CELLS = 3  # across
_SKY_FRINGE_CELLS = 3  # this near to a burnt-out patch, the area model may take concrete for sky


def _cell_means(rows: Grey, shape: tuple[int, ...]) -> Array:
    """Of a picture that has every _ROW_STEP-th row, and may fall short of the last cells."""
    below, beside = shape[0] * CELL_PX // _ROW_STEP - len(rows), shape[1] * CELL_PX - rows.shape[1]
    whole = cv2.copyMakeBorder(rows, 0, below, 0, beside, cv2.BORDER_REFLECT)
    return cv2.resize(whole.astype(np.float32), shape[::-1], interpolation=cv2.INTER_AREA)


class Detail:
    """A picture's variogram, cell by cell: the squared difference between pixels, by the distance between them."""

    def __init__(self, grey: Grey) -> None:
        shape = cell_shape((grey.shape[1], len(grey)))
        height, width = np.subtract(grey.shape, _LAGS_PX[-1])
        self._by_lag: Array = np.zeros((len(_LAGS_PX), 2, *shape), np.float32)  # across, and down
        if min(height, width) < _LEAST_CELLS * CELL_PX:
            return
        rows = np.ascontiguousarray(grey[:height:_ROW_STEP, :width])

        def difference(down: int, right: int) -> Array:
            moved = grey[down : height + down : _ROW_STEP, right : width + right]
            return cv2.blur(_cell_means(cv2.absdiff(rows, moved), shape), (3, 3))

        self._by_lag = np.square([(difference(0, lag), difference(lag, 0)) for lag in _LAGS_PX])

    def blurred(self) -> Mask:
        """Blur stops the growth over short lags, and leaves that over long ones.

        Sensor noise adds the same at every lag, so it drops out.
        """
        short, middle, long = self._by_lag
        fine = middle - short + np.float32(_BLANK / 2)
        coarse = np.maximum(long - middle, np.float32(_BLANK / 2))
        share = cv2.medianBlur(fine.sum(axis=0) / coarse.sum(axis=0), 5)
        # Streaks of dirt swamp the grain across them, but along them it still shows.
        best_way = cv2.medianBlur((fine / coarse).max(axis=0), 5)
        limit = np.clip(np.percentile(share, _BEST_PERCENTILE) / 2, _BLURRED_BELOW, _SHARP_ABOVE)
        soft = (share < limit) & (best_way < _SHARP_ONE_WAY) & (short.max(axis=0) < _BOLD**2)
        return grown(opened(soft, _LEAST_CELLS), _SOFT_RIM_CELLS)

    def dull_spots(self) -> Mask:
        """Islands with far less grain than the rest: a smooth patch on the concrete, or a drop on the lens."""
        grain = self._by_lag[1].sum(axis=0)
        # A smoother face, such as a flange, is dull all along its rows or columns.
        usual = np.minimum(np.median(grain, axis=0), np.median(grain, axis=1, keepdims=True))
        return spots(opened((grain < _DULL * usual) & (usual > _LEAST_GRAIN), _LEAST_SPOT_CELLS))


def cell_conditions(grey: Grey, blurred: Mask) -> Grey:
    """Each cell's place in CONDITIONS, as far as its own pixels tell."""
    brightness = _cell_means(grey[::_ROW_STEP], blurred.shape)
    found: dict[Condition, Mask] = {
        "blurred": blurred,
        "dark": opened(brightness < _DARK_BELOW, _LEAST_CELLS),
        "glare": grown(opened(brightness > _BURNT_ABOVE, _LEAST_CELLS), 1),
    }
    conditions = np.zeros(blurred.shape, np.uint8)
    for condition, cells in found.items():  # a later one explains an earlier one
        conditions[cells] = CONDITIONS.index(condition)
    return conditions


def spots(cells: Mask) -> Mask:
    """The pieces that do not touch the frame's edge."""
    return np.asarray(cells & ~joined_to(cells, rim(cells)))


def judged(conditions: Grey, of_whole: Condition, steel: Mask, surroundings: Mask) -> Judgement:
    """Puts together what the cells' pixels, the whole picture and the area model say.

    Hiding concrete is worse than a false gap, so the model is believed only where it could see.
    """
    own = Judgement(np.ones_like(steel), conditions)
    glare = own.cells("glare")
    # Burnt-out cells that adjoin a landscape are its sky. Any others may be sunlit concrete.
    landscape = opened(surroundings & own.legible & ~grown(glare, _SKY_FRINGE_CELLS), 3)
    sky = glare & joined_to(surroundings, landscape)
    conditions = (
        np.where(sky, 0, conditions) if of_whole == "legible" else np.full_like(conditions, CONDITIONS.index(of_whole))
    )
    seen = Judgement(own.structure, conditions)
    # Blurred concrete is as smooth as painted steel.
    steel = joined_to(steel, opened(steel & seen.legible, 2))
    unknown = seen.cells("dark") | seen.cells("damaged")
    return Judgement(np.asarray(~(steel | surroundings) | unknown), conditions)
