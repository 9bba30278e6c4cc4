"""Parallel rays against triangles, in NumPy: on a regular grid, or in one plane."""

from dataclasses import dataclass

import numpy as np

from crushform_gpu._arrays import Array, ranges

EDGE_TOLERANCE = 2e-3  # [grid steps] a ray this near an edge hits, so none slips between two triangles
MISS = -1


@dataclass(frozen=True, eq=False)
class DepthMap:
    """What each ray of a grid meets first, coming from far along the third axis."""

    points: Array  # (nu, nv, 3) in the grid's axes; the depth is -inf where the ray misses
    triangle: Array  # (nu, nv) or MISS
    partly_hidden: Array  # (triangles,) whether something lies before the triangle on any ray


class Crossings:
    """Every crossing of a triangle by a ray along the third axis. Rays pass through the even grid `us` x `vs`."""

    def __init__(self, corners: Array, us: Array, vs: Array) -> None:
        """`corners` is (3 axes, 3 corners, triangles), which keeps every reduction on contiguous rows."""
        self._us, self._vs, self._triangle_count = us, vs, corners.shape[2]
        u = (corners[0] - us[0]) / (us[1] - us[0])
        v = (corners[1] - vs[0]) / (vs[1] - vs[0])
        first_row, rows = _covered(u.min(axis=0), u.max(axis=0), len(us))
        _, columns = _covered(v.min(axis=0), v.max(axis=0), len(vs))
        kept = np.flatnonzero((rows > 0) & (columns > 0))
        u, v, depth = u[:, kept], v[:, kept], corners[2][:, kept]
        du, dv, rise = u[1:] - u[0], v[1:] - v[0], depth[1:] - depth[0]
        area = du[0] * dv[1] - du[1] * dv[0]
        edge_on = np.abs(area) <= 1e-5 * (du**2 + dv**2).sum(axis=0)
        area[edge_on] = 1
        slope_u, slope_v = (rise[0] * dv[1] - rise[1] * dv[0]) / area, (rise[1] * du[0] - rise[0] * du[1]) / area

        # Scan lines, so that a long slanted triangle costs its own area and not its box's.
        rows = np.where(edge_on, 0, rows[kept])
        owner, row = np.repeat(np.arange(len(kept)), rows), ranges(first_row[kept], rows)
        row_u, row_v = u[:, owner], v[:, owner]
        low, high = _span(row_u, row_v, np.clip(row, row_u.min(axis=0), row_u.max(axis=0)))
        first_column, columns = _covered(low, high, len(vs))
        owner, row, column = np.repeat(owner, columns), np.repeat(row, columns), ranges(first_column, columns)

        plane = depth[0, owner] + slope_u[owner] * (row - u[0, owner]) + slope_v[owner] * (column - v[0, owner])
        self._depth = np.clip(plane, depth.min(axis=0)[owner], depth.max(axis=0)[owner])
        self._ray = row * len(vs) + column
        self._triangle = kept[owner]

    def seen_from(self, sign: int) -> DepthMap:
        """From the positive or the negative end of the third axis. Depths grow towards the viewer."""
        shape = len(self._us), len(self._vs)
        depth = sign * self._depth
        nearest = np.full(shape[0] * shape[1], -np.inf)
        np.maximum.at(nearest, self._ray, depth)
        behind = nearest[self._ray] - depth
        triangle = np.full(len(nearest), MISS)
        np.maximum.at(triangle, self._ray[behind == 0], self._triangle[behind == 0])
        partly_hidden = np.zeros(self._triangle_count, bool)
        partly_hidden[self._triangle[behind > 0.05]] = True
        points = np.stack(np.broadcast_arrays(self._us[:, None], self._vs, nearest.reshape(shape)), axis=-1)
        return DepthMap(points, triangle.reshape(shape), partly_hidden)


def _covered(low: Array, high: Array, count: int) -> tuple[Array, Array]:
    """The first grid line in each interval, and how many there are."""
    first = np.clip(np.ceil(low - EDGE_TOLERANCE), 0, count)
    last = np.clip(np.floor(high + EDGE_TOLERANCE), -1, count - 1)
    return first.astype(int), np.maximum(last - first + 1, 0).astype(int)


def _edge_crossings(cut: Array, values: Array, at: Array | float) -> tuple[Array, Array]:
    """For (3, n) corners: whether each edge reaches `cut` = `at`, and the (..., 3, n) `values` there."""
    start = cut - at
    end = np.roll(start, -1, axis=0)
    share = start / np.where(start == end, 1, start - end)
    return start * end <= 0, values + share * (np.roll(values, -1, axis=-2) - values)


def _span(u: Array, v: Array, at: Array) -> tuple[Array, Array]:
    reaches, crossing = _edge_crossings(u, v, at)
    return np.where(reaches, crossing, np.inf).min(axis=0), np.where(reaches, crossing, -np.inf).max(axis=0)


class Section:
    """The line segments in which a plane cuts triangles."""

    def __init__(self, cut: Array, along: Array, depth: Array, at: float) -> None:
        """Each argument is one coordinate of the corners, (3, triangles). The plane is `cut` = `at`."""
        self._triangle = np.flatnonzero((cut.min(axis=0) <= at) & (cut.max(axis=0) >= at))
        rows = self._triangle
        reaches, points = _edge_crossings(cut[:, rows], np.stack([along[:, rows], depth[:, rows]]), at)
        each = np.arange(len(rows))
        self._start = points[:, np.where(reaches, points[0], np.inf).argmin(axis=0), each]
        self._end = points[:, np.where(reaches, points[0], -np.inf).argmax(axis=0), each]

    def __len__(self) -> int:
        return len(self._triangle)

    @property
    def span(self) -> tuple[float, float]:
        return self._start[0].min(), self._end[0].max()

    def foremost(self, places: Array) -> tuple[Array, Array]:
        """The greatest depth at each place along the section and its triangle; -inf and MISS where there is none."""
        length = self._end[0] - self._start[0]
        offset = places[:, None] - self._start[0]
        share = np.clip(offset / np.maximum(length, 1e-9), 0, 1)
        depth = self._start[1] + share * (self._end[1] - self._start[1])
        depth[(offset < -1e-6) | (offset > length + 1e-6)] = -np.inf
        best = depth.max(axis=1)
        return best, np.where(np.isfinite(best), self._triangle[depth.argmax(axis=1)], MISS)


def recess(depth: Array, axis: int = 0) -> Array:
    """How far each depth lies behind the lower of the rims on its two sides along `axis`; inf for a miss."""
    before = np.maximum.accumulate(depth, axis=axis)
    after = np.flip(np.maximum.accumulate(np.flip(depth, axis), axis=axis), axis)
    is_hit = np.isfinite(depth)
    return np.where(is_hit, np.minimum(before, after) - np.where(is_hit, depth, 0), np.inf)
