"""Polygons to triangles."""

import numpy as np

from crushform_gpu._arrays import Array, ranges

_MAX_CLIPPED_CORNERS = 256  # clipping ears takes cubic time at worst


def triangulate(vertices: Array, corners: Array, sizes: Array) -> Array:
    """(m, 3) faces for polygons given as their corners' vertex indices, joined, and each polygon's corner count."""
    starts = np.cumsum(sizes) - sizes
    counts = np.maximum(sizes - 2, 0)
    second = ranges(starts + 1, counts)
    faces = np.column_stack([corners[np.repeat(starts, counts)], corners[second], corners[second + 1]])

    # A fan folds over itself on a concave polygon, and would cover a wheel arch or a window's opening.
    points = vertices[faces]
    normals = np.cross(points[:, 1] - points[:, 0], points[:, 2] - points[:, 0])
    polygon = np.repeat(np.arange(len(sizes)), counts)
    polygon_normals = np.zeros((len(sizes), 3))
    np.add.at(polygon_normals, polygon, normals)
    is_folded = (normals * polygon_normals[polygon]).sum(axis=1) < 0
    first_face = np.cumsum(counts) - counts
    for index in np.unique(polygon[is_folded]):
        if sizes[index] <= _MAX_CLIPPED_CORNERS:
            outline = corners[starts[index] : starts[index] + sizes[index]]
            ears = _clip_ears(vertices[outline], polygon_normals[index])
            faces[first_face[index] : first_face[index] + counts[index]] = outline[ears]
    return faces


def _clip_ears(points: Array, normal: Array) -> Array:
    left, ears = list(range(len(points))), []
    while len(left) > 3:
        for place in range(len(left)):
            ear = [left[place - 1], left[place], left[(place + 1) % len(left)]]
            triangle, others = points[ear], points[[corner for corner in left if corner not in ear]]
            inward = np.cross(normal, np.roll(triangle, -1, axis=0) - triangle)  # of each edge
            is_convex = inward[0] @ (triangle[2] - triangle[0]) > 0
            if is_convex and not (((others[:, None] - triangle) * inward).sum(axis=2) >= 0).all(axis=1).any():
                break
        ears.append(ear)
        del left[place]
    return np.array([*ears, left])
