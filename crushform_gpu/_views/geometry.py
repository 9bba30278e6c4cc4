"""Turning points, and the normals and outlines of meshes."""

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from crushform_gpu._arrays import Array


def unit(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-20)


def about(axis: Array | tuple[float, float, float], angle_deg: float) -> Array:
    """The quaternion (w, x, y, z) of a right-handed turn."""
    half = np.radians(float(angle_deg)) / 2
    return np.append(np.cos(half), np.sin(half) * unit(np.asarray(axis, float)))


def matrices(quaternions: Array) -> Array:
    """(..., 3, 3) from (..., 4) as w, x, y, z. `points @ matrix` turns rows of points."""
    w, axis = np.split(unit(quaternions)[..., None, :], [1], axis=-1)
    twice = 2 * np.cross(axis, np.eye(3))
    return np.eye(3) + w * twice + np.cross(axis, twice)


def heading(yaw_deg: float) -> Array:
    """(3, 3): `points @ heading` goes from a body's axes to the world's."""
    return matrices(about((0, 0, 1), yaw_deg))


def face_normals(vertices: Array, faces: Array) -> Array:
    """Each as long as twice its face's area."""
    first = vertices[faces[:, 0]]
    return np.cross(vertices[faces[:, 1]] - first, vertices[faces[:, 2]] - first)


def vertex_normals(vertices: Array, faces: Array) -> Array:
    """Weighted by area, and always of unit length: a vertex with no area around it points up."""
    weights, corners = np.repeat(face_normals(vertices, faces).T, 3, axis=1), faces.ravel()
    sums = np.stack([np.bincount(corners, weight, len(vertices)) for weight in weights], axis=-1).astype(float)
    sums[np.linalg.norm(sums, axis=-1) < 1e-16] = (0, 0, 1)
    return unit(sums)


def outline(points: Array) -> Array:
    """The convex hull of (n, 2) points in order, or the points themselves where they have no area."""
    try:
        return points[ConvexHull(points).vertices]
    except QhullError:
        return points
