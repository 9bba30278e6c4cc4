"""A model's triangles, and which of them show from outside. Winding is never trusted: the viewer sets the outside."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError
from crushform_gpu._models.even_points import by_area
from crushform_gpu._models.model import WHEEL_TAG, Model
from crushform_gpu._models.raster import MISS, Crossings, DepthMap, recess

RAY_COUNT = 40_000  # over the three axes together: 2 cm apart on a car
OPENING_DEPTH_SHARE = 0.12  # of the width: what lies deeper than this behind its rim is seen through an opening
GRID_AXES = ([1, 2, 0], [0, 2, 1], [0, 1, 2])  # for rays along x, y and z: the grid's two axes, then the rays'
SKIN_CELLS = (12, 8)


@dataclass(frozen=True, eq=False)
class Triangles:
    corners: Array  # [cm] (3 axes, 3 corners, n)
    normal: Array  # (n, 3) unit, to either side
    area: Array  # [cm^2] (n,)
    pane: Array  # (n,)
    part: Array  # (n,) NO_UNIT on a pane, even one that rides on a part
    is_wheel: Array  # (n,)

    @classmethod
    def of(cls, model: Model) -> Self:
        """Those that have an area."""
        meshes = model.meshes
        corners = np.concatenate([mesh.vertices.T[:, mesh.faces.T] for mesh in meshes], axis=2).astype(float, order="C")
        normal = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0], axis=0)
        length = np.sqrt((normal**2).sum(axis=0))
        kept = np.flatnonzero(length > 1e-10)
        if not len(kept):
            raise InputError(f"model {model.name!r} has no triangle with an area")
        labels = np.array([(m.pane, m.part if m.pane < 0 else -1, WHEEL_TAG in m.tags) for m in meshes])
        pane, part, is_wheel = np.repeat(labels.T, [len(mesh.faces) for mesh in meshes], axis=1)[:, kept]
        unit = (normal[:, kept] / length[kept]).T
        return cls(corners.take(kept, axis=2), unit, length[kept] / 2, pane, part, is_wheel.astype(bool))

    def box(self, rows: Array | slice = slice(None)) -> Array:
        corners = self.corners[:, :, rows]
        return np.array([corners.min(axis=(1, 2)), corners.max(axis=(1, 2))])

    def facing(self, rows: Array, direction: Array) -> Array:
        """Normals, turned towards `direction`."""
        normal = self.normal[rows]
        return np.where((normal @ direction < 0)[:, None], -normal, normal)


@dataclass(frozen=True, eq=False)
class Spots:
    """Points on the outer surface, each standing for a small area around it."""

    triangle: Array  # (n,)
    point: Array  # [cm] (n, 3)
    normal: Array  # (n, 3) outward
    area: Array  # [cm^2] (n,)
    is_whole: Array  # (n,) whether all of the triangle shows

    def __len__(self) -> int:
        return len(self.triangle)

    def only(self, mask: Array) -> "Spots":
        rows = np.flatnonzero(mask)
        return Spots(*(getattr(self, field.name).take(rows, axis=0) for field in fields(self)))

    @classmethod
    def joined(cls, groups: list["Spots"]) -> Self:
        return cls(*(np.concatenate([getattr(group, field.name) for group in groups]) for field in fields(cls)))

    @classmethod
    def at_centres(cls, triangles: Triangles, rows: Array, outward: Array) -> Self:
        """For surfaces so thin that every ray misses them."""
        centres = triangles.corners[:, :, rows].mean(axis=1).T
        return cls(rows, centres, triangles.facing(rows, outward), triangles.area[rows], np.ones(len(rows), bool))

    def draw(self, triangles: Triangles, count: int) -> Array:
        """(count, 4, 3): corners and normal of triangles, each as often as its share of the area."""
        order = np.argsort(self.triangle, kind="stable")
        rows = order[by_area(self.area[order], count)]
        corners = triangles.corners[:, :, self.triangle[rows]].T
        # A partly hidden triangle shrinks about its spot, or a hit could land on its hidden part.
        longest = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(axis=1)
        scale = np.where(self.is_whole[rows], 1, np.minimum(np.sqrt(self.area[rows]) / longest, 1))
        spot = self.point[rows, None]
        return np.concatenate([spot + (corners - spot) * scale[:, None, None], self.normal[rows, None]], axis=1)


def look_from_outside(triangles: Triangles) -> tuple[list[Spots], Array]:
    """Seen from +x, -x, +y, -y, +z and -z: the spots that face that way, and the foremost skin."""
    box = triangles.box()
    size = np.maximum(box[1] - box[0], 1e-3)
    counts = np.clip(size / np.sqrt(size @ np.roll(size, 1) / RAY_COUNT), 2, 2000).astype(int)
    lines = [box[0, axis] + (np.arange(counts[axis]) + 0.5) * size[axis] / counts[axis] for axis in range(3)]
    main_axis = np.abs(triangles.normal).argmax(axis=1)

    sides, skin = [], []
    for axis, axes in enumerate(GRID_AXES):
        corners = triangles.corners[axes]
        crossings = Crossings(corners, lines[axes[0]], lines[axes[1]])
        to_body = np.argsort(axes)
        for sign in (1, -1):
            view = crossings.seen_from(sign)
            flip = np.array([1, 1, sign])
            skin.append((_foremost(corners, sign, view, box[0, axes], size[axes]) * flip)[:, to_body])
            # A spot counts in the one view that it faces most, so none counts twice.
            shows = (recess(view.points[..., 2], axis=1) <= OPENING_DEPTH_SHARE * size[1]) & (
                main_axis[view.triangle] == axis
            )
            rows = view.triangle[shows]
            normal = triangles.facing(rows, sign * np.eye(3)[axis])
            area = np.prod((size / counts)[axes[:2]]) / np.abs(normal[:, axis])
            sides.append(Spots(rows, (view.points[shows] * flip)[:, to_body], normal, area, ~view.partly_hidden[rows]))
    return sides, np.array(skin)


def _foremost(corners: Array, sign: int, view: DepthMap, low: Array, size: Array) -> Array:
    """The foremost point in each cell, foremost first. Vertices give the exact extremes; rays fill large triangles."""
    points = np.concatenate([corners.reshape(3, -1), view.points[view.triangle != MISS].T], axis=1)
    points[2, : corners[0].size] *= sign
    cells = SKIN_CELLS if size[0] >= size[1] else SKIN_CELLS[::-1]
    u, v = ((points[axis] - low[axis]) * (cells[axis] / size[axis]) for axis in range(2))
    cell = np.minimum(u.astype(int), cells[0] - 1) * cells[1] + np.minimum(v.astype(int), cells[1] - 1)
    best = np.full(cells[0] * cells[1], -np.inf)
    np.maximum.at(best, cell, points[2])

    # Of equally forward points, take the one nearest its cell's middle, so that a flat face is sampled evenly.
    tied = np.flatnonzero(points[2] == best[cell])
    tied = tied[np.argsort(np.hypot(u[tied] % 1 - 0.5, v[tied] % 1 - 0.5), kind="stable")]
    chosen = np.resize(tied[np.unique(cell[tied], return_index=True)[1]], len(best))
    return points[:, chosen[np.argsort(-points[2, chosen], kind="stable")]].T
