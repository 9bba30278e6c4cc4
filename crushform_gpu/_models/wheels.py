"""Single wheels, from meshes that may each hold a part of one, a whole axle, or all of them."""

from typing import NamedTuple

import numpy as np

from crushform_gpu._arrays import Array

_AXLE_DIAMETERS = 1.2  # anything wider is two wheels
_TREAD_SHARE = 0.15  # of a wheel's height, from the road up


class Wheel(NamedTuple):
    vertices: Array  # indices
    hub_cm: Array  # (3,)


def split_wheels(vertices: Array, faces: Array) -> list[Wheel]:
    """`faces` are those of wheels. Axles are told apart by the gaps between them."""
    x = vertices[faces, 0]
    order = np.argsort(x.min(axis=1))
    gaps = x.min(axis=1)[order][1:] > np.maximum.accumulate(x.max(axis=1)[order])[:-1]
    wheels = []
    for axle in (np.unique(faces[own]) for own in np.split(order, np.flatnonzero(gaps) + 1) if len(own)):
        low, high = vertices[axle].min(axis=0), vertices[axle].max(axis=0)
        is_left = vertices[axle, 1] > (low[1] + high[1]) / 2
        is_pair = high[1] - low[1] > _AXLE_DIAMETERS * (high[2] - low[2])
        wheels += [_wheel(vertices, own) for own in ((axle[is_left], axle[~is_left]) if is_pair else (axle,))]
    return wheels


def _wheel(vertices: Array, own: Array) -> Wheel:
    points = vertices[own]
    low, high = points.min(axis=0), points.max(axis=0)
    hub, tread = (low + high) / 2, points[points[:, 2] <= low[2] + _TREAD_SHARE * (high[2] - low[2]), 1]
    hub[1] = (tread.min() + tread.max()) / 2  # half an axle may come with it
    return Wheel(own, hub)
