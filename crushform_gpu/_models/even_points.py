"""Choosing a few points of a surface that stand for all of it. Every count is a power of two."""

import numpy as np

from crushform_gpu._arrays import Array


def by_area(area: Array, count: int) -> Array:
    """Rows, each as often as its share of the area."""
    running = np.cumsum(area)
    return np.searchsorted(running, (np.arange(count) + 0.5) / count * running[-1])


def spread_evenly(points: Array, count: int) -> Array:
    """The middles of that many compact patches of equal area, given points by area. Neighbours follow each other."""
    patches = points[None]
    while len(patches) < count:
        along = patches[np.arange(len(patches)), :, patches.std(axis=1).argmax(axis=1)]
        order = along.argsort(axis=1, kind="stable")
        patches = np.take_along_axis(patches, order[..., None], axis=1).reshape(2 * len(patches), -1, 3)
    off_middle = np.square(patches - patches.mean(axis=1, keepdims=True)).sum(axis=2)
    return patches[np.arange(count), off_middle.argmin(axis=1)]


def farthest(points: Array, taken: Array, count: int) -> Array:
    """One after another, the points farthest from any so far. On a panel these are first its corners and its rim."""
    distance, chosen = np.square(points[:, None] - taken).sum(axis=2).min(axis=1), []
    for _ in range(count):
        chosen.append(points[distance.argmax()])
        distance = np.minimum(distance, np.square(points - chosen[-1]).sum(axis=1))
    return np.array(chosen)


def around(points: Array, centre: Array, radius: float, spacing: float) -> tuple[Array, Array]:
    """Points about `spacing` apart within a radius, nearest first and never fewer than one; and their distances.

    Those within a lesser radius are the same whatever this one is.
    """
    distance = np.linalg.norm(points - centre, axis=1)
    near = points[distance <= max(radius, distance.min()) + 4 * spacing]
    place = (near - centre) / spacing
    order = np.square(place - np.rint(place)).sum(axis=1).argsort(kind="stable")
    near = near[order[np.unique(np.rint(place[order]), axis=0, return_index=True)[1]]]
    distance = np.linalg.norm(near - centre, axis=1)
    order = distance.argsort(kind="stable")[: max(1, np.count_nonzero(distance <= radius))]
    return near[order], distance[order]
