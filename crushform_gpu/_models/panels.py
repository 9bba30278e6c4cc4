"""One pane or part, seen square on: its frame, its middle, a map of its surface, and its mass."""

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._models.outer_skin import Spots, Triangles
from crushform_gpu._models.raster import MISS, Crossings

ENOUGH_SPOTS = 48  # with fewer in view from outside, a panel is judged by itself
SMOOTHING_SHARE = 0.15  # of the panel's shorter side: the radius over which the middle's normal is averaged


class Panel:
    """Rays pass through the corners, edge middles and centres of `cells` x `cells` cells over its rectangle."""

    def __init__(self, triangles: Triangles, rows: Array, outside: Spots, body_centre: Array, cells: int) -> None:
        """`rows` are its triangles, and `outside` the spots on them that show from outside."""
        self.box = triangles.box(rows)
        shows = len(outside) >= ENOUGH_SPOTS
        normal = _outward_axis(triangles, rows, outside if shows else None, self.box.mean(axis=0) - body_centre)
        u = np.cross((0, 0, 1), normal) if np.hypot(*normal[:2]) > 0.05 else np.cross(normal, (1, 0, 0))
        u = u / np.linalg.norm(u)
        axes = np.array([u, np.cross(normal, u), normal])

        corners = np.einsum("ab,bcn->acn", axes, triangles.corners[:, :, rows])
        low, high = corners.min(axis=(1, 2)), corners.max(axis=(1, 2))
        self.extent = np.maximum(high - low, 1e-3)[:2]
        self.frame = np.array([np.array([low[0], low[1], (low[2] + high[2]) / 2]) @ axes, *axes])
        us, vs = low[:2, None] + self.extent[:, None] * np.linspace(0, 1, 2 * cells + 1)
        view = Crossings(corners, us, vs).seen_from(1)

        self._axes, self._rays, self._is_hit = axes, view.points[..., :2], view.triangle != MISS
        if self._is_hit.any():
            hit = view.triangle[self._is_hit]
            normals = triangles.facing(rows[hit], normal)
            area = np.prod(self.extent) / (2 * cells) ** 2 / np.maximum(normals @ normal, 0.2)
            self._own = Spots(rows[hit], view.points[self._is_hit] @ axes, normals, area, ~view.partly_hidden[hit])
        else:
            self._own = Spots.at_centres(triangles, rows, normal)
        self.spots = outside if shows else self._own

    def middle(self) -> Array:
        """(2, 3): the surface point nearest the middle of what shows, and the smoothed normal there."""
        flat = self._own.point @ self._axes[:2].T
        centre = flat.mean(axis=0)
        shown = np.average(self.spots.point @ self._axes[:2].T, axis=0, weights=self._seen_area(self.spots))
        # The panel's own rays are finer and symmetric, so they decide unless much of it is hidden.
        if (np.abs(shown - centre) > 0.1 * self.extent).any():
            centre = shown
        point = self._own.point[((flat - centre) ** 2).sum(axis=1).argmin()]
        near = np.linalg.norm(self._own.point - point, axis=1) <= SMOOTHING_SHARE * self.extent.min()
        normal = self._own.normal[near].sum(axis=0)
        return np.array([point, normal / np.linalg.norm(normal)])

    def _seen_area(self, spots: Spots) -> Array:
        return spots.area * np.maximum(spots.normal @ self._axes[2], 1e-3)

    def cell_map(self) -> Array:
        """(cells, cells, 7): the surface point over each cell's centre or else the nearest, its normal, the cover."""
        is_hit = self._is_hit
        centre_hit = is_hit[1::2, 1::2]
        all_hit = _all_around(is_hit)[::2, ::2]
        spot = (np.cumsum(is_hit).reshape(is_hit.shape) - 1)[1::2, 1::2]

        # The nearest hit to a miss is on the outline, which spares comparing with all the rest.
        inner = _all_around(np.pad(is_hit, 1))
        outline = np.flatnonzero(~inner[is_hit]) if is_hit.any() else np.arange(len(self._own))
        flat, missed = self._own.point[outline] @ self._axes[:2].T, self._rays[1::2, 1::2][~centre_hit]
        distance = (missed[:, 0, None] - flat[:, 0]) ** 2 + (missed[:, 1, None] - flat[:, 1]) ** 2
        spot[~centre_hit] = outline[distance.argmin(axis=1)]
        cover = 0.5 * centre_hit + 0.5 * all_hit
        return np.concatenate([self._own.point[spot], self._own.normal[spot], cover[..., None]], axis=2)


def _all_around(mask: Array) -> Array:
    """Whether each 3 x 3 window is all true."""
    return np.asarray(np.lib.stride_tricks.sliding_window_view(mask, (3, 3)).all(axis=(2, 3)))


def _outward_axis(triangles: Triangles, rows: Array, outside: Spots | None, away_from_body: Array) -> Array:
    normal, area = (outside.normal, outside.area) if outside else (triangles.normal[rows], triangles.area[rows])
    axis = np.linalg.eigh((normal.T * area) @ normal)[1][:, -1]
    shown = area @ normal @ axis / area.sum() if outside else 0.0
    axis *= -1 if (shown if abs(shown) > 0.1 else away_from_body @ axis) < 0 else 1
    # All the triangles give an exact mean, which holds unless hidden ones pull it away from what shows.
    sampled = _mean_normal(normal, area, axis)
    exact = _mean_normal(triangles.normal[rows], triangles.area[rows], axis)
    return exact if exact @ sampled > np.cos(np.radians(2)) else sampled


def _mean_normal(normal: Array, area: Array, axis: Array) -> Array:
    """Turned towards `axis`. A thick panel's rim is left out, having no outside along it."""
    along = normal @ axis
    mean = (area * np.sign(along) * (np.abs(along) > 0.2)) @ normal
    return mean / np.linalg.norm(mean) if mean.any() else axis


def sheet_moments(triangles: Triangles, rows: Array) -> tuple[Array, Array]:
    """The centre of a uniform sheet, and its second moments about that centre per unit of mass."""
    corners = triangles.corners[:, :, rows]
    share = triangles.area[rows] / triangles.area[rows].sum()
    centre = corners.mean(axis=1) @ share
    corners = corners - centre[:, None, None]
    # Over a triangle, the mean of r r^T is (the corners' r r^T, summed, + s s^T) / 12, with s the corners' sum.
    terms = np.concatenate([corners, corners.sum(axis=1, keepdims=True)], axis=1)
    return centre, (terms * share).reshape(3, -1) @ terms.reshape(3, -1).T / 12
