"""The points of a body at which its dents are read. They lie on the metal and glass, so no margin node counts."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._engine.setup.shapes import surface_of
from crushform_gpu._inputs.kinds import Kind
from crushform_gpu._models.even_points import around, by_area, farthest, spread_evenly
from crushform_gpu._models.model import Model
from crushform_gpu._sample_counts import UNIT_POINTS

_ON_A_UNIT, _ON_A_BODY, _PIN_SPACING_CM = 16, 2048, 14.0  # a fine lattice has four times as many of each
_FINE_NODES = 4096
_ZONE_SHARE = 0.25  # of the body's box, from each side


class Samples(NamedTuple):
    points: Array  # [cm] (n, 3)
    rim: int = 0  # the last so many count for the max, but not for the mean


def _fineness(kind: Kind) -> int:
    return 2 if math.prod(kind.layout.resolution) >= _FINE_NODES else 1


def _on_unit(points: Array, kind: Kind) -> Samples:
    count = _ON_A_UNIT * _fineness(kind) ** 2
    even = spread_evenly(points, count)
    return Samples(np.concatenate([even, farthest(points, even, count)]), count)


def on_pane(kind: Kind, pane: int) -> Samples:
    return _on_unit(surface_of(kind.model).pane_points[pane], kind)


def on_part(kind: Kind, part: int) -> Samples:
    return _on_unit(surface_of(kind.model).part_points[part], kind)


def in_box(kind: Kind, box: Array) -> Samples:
    """The skin in it; or, if it holds none, its own space within the body's box."""
    skin = surface_of(kind.model).body_points
    points = skin[((skin >= box[0]) & (skin <= box[1])).all(axis=1)]
    if not len(points):
        low, high = box.clip(*kind.model.bounds_cm)
        points = low + np.indices((8, 8, 8)).reshape(3, -1).T / 7 * (high - low)
    return _on_unit(points[by_area(np.ones(len(points)), UNIT_POINTS)], kind)


def near_pin(kind: Kind, part: int, pin: Array, radius_cm: float, is_mount: bool = False) -> tuple[Samples, Array]:
    """Of the two things that a hinge joins, its part and the body's own metal. Nearest first, with their distances."""
    surface = surface_of(kind.model)
    metal = np.concatenate([surface.body_points[surface.is_fixed_metal], surface.part_points[part]])
    points, distance = around(metal, pin, radius_cm, _PIN_SPACING_CM * (1.5 if is_mount else 1) / _fineness(kind))
    return Samples(points), distance


@lru_cache(maxsize=8)
def _on_body(model: Model, count: int) -> Array:
    return spread_evenly(surface_of(model).body_points, count)


def zones(kind: Kind) -> list[Samples]:
    """The whole body, then SIDES."""
    points, (low, high) = _on_body(kind.model, _ON_A_BODY * _fineness(kind) ** 2), kind.model.bounds_cm
    reach = (high - low) * _ZONE_SHARE
    is_high, is_low = (points >= high - reach).T, (points <= low + reach).T
    return [
        Samples(points),
        *(Samples(points[own]) for own in (is_high[0], is_low[0], is_high[1], is_low[1], is_high[2])),
    ]
