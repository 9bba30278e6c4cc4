"""What a model's panes and parts are for, and where its hood and rear deck lie, all from its shape."""

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._models.model import Model
from crushform_gpu._models.surface import Surface

_LEAST_PANEL_CM = 35.0  # a door or a lid is at least this large both ways
_LEAST_FACING = 0.15  # of its normal along x, for a pane to be no sunroof
_DECK_FROM_SHARE = 0.12  # of the length from an end, where the height of its deck is read
_DECK_RISE_SHARE = 0.3  # of the way from there up to the roof, where the deck ends


def pane_facing(surface: Surface, pane: int) -> str:
    """Front, rear or side."""
    x, y, _ = surface.pane_frame[pane, 3]
    return "side" if abs(x) < max(abs(y), _LEAST_FACING) else "front" if x > 0 else "rear"


def part_type(model: Model, surface: Surface, number: int, stated: str) -> str:
    """Door, lid or other. `stated` is its `hinge.part_type`."""
    part, name = model.parts[number], model.parts[number].name.lower()
    if stated != "auto":
        return stated
    if part.mounts or "bumper" in name or np.median(np.ptp(surface.part_box[number], axis=0)) < _LEAST_PANEL_CM:
        return "other"
    return "door" if "door" in name or abs(part.hinge.axis[2]) > 0.7 else "lid"


def deck(model: Model, surface: Surface, sign: int) -> tuple[float, float]:
    """[cm] The length and height of the low stretch at the front (+1) or rear (-1), up to its glass. A bus has none."""
    (length, width, _), end = model.size_cm, model.bounds_cm[(1 + sign) // 2, 0]
    points = surface.body_points[np.abs(surface.body_points[:, 1] - model.bounds_cm[:, 1].mean()) < width / 4]
    if not len(points):
        return 0.0, 0.0
    inwards, heights = (end - points[:, 0]) * sign, points[:, 2]
    height = heights[inwards <= max(_DECK_FROM_SHARE * length, inwards.min())].max()
    risen: Array = inwards[heights > height + _DECK_RISE_SHARE * (heights.max() - height)]
    facing = [n for n in range(len(model.panes)) if pane_facing(surface, n) == ("front" if sign > 0 else "rear")]
    glass = [(end - surface.pane_box[n, (1 + sign) // 2, 0]) * sign for n in facing]
    has_deck = len(risen) and height < 0.85 * heights.max()
    return (float(min([risen.min(), *glass])) if has_deck else 0.0), float(height)
