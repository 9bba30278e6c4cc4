"""Measures of shape that do not depend on how finely a mesh is cut."""

from collections.abc import Sequence

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._models.pieces import Piece, bounds_of
from crushform_gpu._models.refine import face_normals


def face_areas(piece: Piece) -> Array:
    return np.linalg.norm(face_normals(piece), axis=1)


def area(*pieces: Piece) -> float:
    return float(sum(face_areas(piece).sum() for piece in pieces))


def middle(*pieces: Piece) -> Array:
    """Of their box."""
    return bounds_of(pieces).mean(axis=0)


def extent(*pieces: Piece) -> Array:
    return np.ptp(bounds_of(pieces), axis=0)


def surface_points(pieces: Sequence[Piece], count: int) -> tuple[Array, Array]:
    """Points spread evenly over the surface in no order, the same each time, and the piece that each lies on."""
    areas = [face_areas(piece) for piece in pieces]
    total = np.cumsum(np.concatenate(areas))
    random = np.random.default_rng(0)
    faces = np.searchsorted(total, (random.permutation(count) + 0.5) / count * total[-1])
    corners = np.concatenate([piece.vertices[piece.faces] for piece in pieces])[faces]
    owners = np.repeat(np.arange(len(pieces)), [len(own) for own in areas])[faces]
    return np.einsum("nc,ncx->nx", random.dirichlet((1, 1, 1), count), corners), owners


def body_width(points: Array) -> float:
    """Across y, without mirrors, which hold little of the surface."""
    return float(np.ptp(np.percentile(points[:, 1], (1.5, 98.5))))


def shell_boxes(piece: Piece, labels: Array) -> Array:
    """(shells, 2, 3)."""
    order = np.argsort(labels, kind="stable")
    points = piece.vertices[piece.faces[order]].reshape(-1, 3)
    starts = 3 * np.searchsorted(labels[order], np.arange(labels.max() + 1))
    return np.stack([np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)], axis=1)


def is_inside(boxes: Array, outer: Array, margin: Array | float) -> Array:
    """For one box (2, 3) or many (n, 2, 3)."""
    return ((boxes[..., 0, :] >= outer[0] - margin) & (boxes[..., 1, :] <= outer[1] + margin)).all(axis=-1)


def gap(boxes: Array, other: Array) -> Array:
    """The distance between boxes, 0 where they touch."""
    apart = np.maximum(boxes[..., 0, :] - other[1], other[0] - boxes[..., 1, :])
    return np.linalg.norm(np.maximum(apart, 0.0), axis=-1)


def overlap(box: Array, other: Array, axis: int) -> float:
    """The share of `box`'s span along an axis that lies within `other`'s."""
    shared = min(box[1, axis], other[1, axis]) - max(box[0, axis], other[0, axis])
    return float(max(shared, 0.0) / max(box[1, axis] - box[0, axis], 1e-9))
