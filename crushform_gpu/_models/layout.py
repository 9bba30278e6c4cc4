"""A lattice laid over a model, and which of its nodes a box or a sphere holds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crushform_gpu._arrays import Array

_ON_THE_FACE = 1e-4  # [cells] a node this near a box's face is inside it


@dataclass(frozen=True, eq=False)
class Layout:
    name: str
    resolution: tuple[int, int, int]
    bounds_cm: Array  # (2, 3) the first and the last node

    @cached_property
    def cell_cm(self) -> Array:
        return (self.bounds_cm[1] - self.bounds_cm[0]) / (np.array(self.resolution) - 1)

    @cached_property
    def nodes(self) -> Array:
        """[cm] (nx, ny, nz, 3) rest positions."""
        return self.bounds_cm[0] + np.moveaxis(np.indices(self.resolution), 0, -1) * self.cell_cm

    def index_box(self, box_cm: Array) -> Array:
        """(..., 2, 3) boxes as first and last node indices. One that misses the lattice ends before it starts."""
        top = np.array(self.resolution) - 1
        low, high = np.moveaxis((box_cm - self.bounds_cm[0]) / self.cell_cm, -2, 0)
        first = np.ceil(low - _ON_THE_FACE).clip(0, top + 1)
        last = np.floor(high + _ON_THE_FACE).clip(-1, top)
        is_thin = (first > last) & (high >= 0) & (low <= top)
        nearest = np.rint((low + high) / 2)
        return np.stack([np.where(is_thin, nearest, first), np.where(is_thin, nearest, last)], axis=-2).astype(np.int32)

    def nodes_in_box(self, box_cm: Array) -> Array:
        """(n, 3) node indices."""
        first, last = self.index_box(np.asarray(box_cm, float))
        return np.indices(np.maximum(last - first + 1, 0)).reshape(3, -1).T + first

    def nodes_near(self, point_cm: Array, radius_cm: float) -> tuple[Array, Array]:
        """Indices (n, 3) and distances of the nodes within the radius, nearest first, and never fewer than one."""
        distance = np.linalg.norm(self.nodes - point_cm, axis=-1).ravel()
        order = np.argsort(distance, kind="stable")[: max(1, np.count_nonzero(distance <= radius_cm))]
        return np.stack(np.unravel_index(order, self.resolution), axis=-1), distance[order]
