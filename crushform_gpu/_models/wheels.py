"""Single wheels, from meshes that may each hold a part of one, a whole axle, or all of them."""

from typing import NamedTuple

import numpy as np

from crushform_gpu._arrays import Array

_AXLE_DIAMETERS = 1.2  # anything wider is two wheels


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
    low, high = vertices[own].min(axis=0), vertices[own].max(axis=0)
    hub = (low + high) / 2
    hub[1] = high[1] if hub[1] > 0 else low[1]  # on its outer face, which is where a side impact takes it
    return Wheel(own, hub)
