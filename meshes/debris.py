"""Pieces of glass, each of unit size so that a shard's scale in cm sizes it."""

import numpy as np
from scipy.spatial import ConvexHull

from crushform_gpu._arrays import Array
from crushform_gpu._models.model import Material
from crushform_gpu.meshes.gltf import Piece
from crushform_gpu.meshes.sheet import Sheet

GLASS = Material("shard", (0.55, 0.78, 0.8, 0.8), 0.0, 0.1)
SLAB_OUTLINES = (  # convex, and longest along x
    ((0, 0), (10, 2), (3, 7)),
    ((0, 1), (7, 0), (10, 6), (2, 8)),
    ((0, 2), (4, 0), (10, 1), (8, 6), (2, 7)),
    ((0, 0), (6, 0.3), (10, 2.5), (1.5, 4)),
    ((0, 4), (2, 0), (7, 0.5), (10, 4), (8, 8), (3, 9)),
    ((0, 3), (3, 0), (10, 4), (5, 6), (1, 5.5)),
)
GRANULE_CORNERS = ((0, 1, 1), (8, 0, 0), (10, 8, 2), (2, 10, 0), (1, 0, 8), (10, 2, 9), (8, 10, 8), (0, 8, 10))


def slab(number: int) -> list[Piece]:
    """Numbered from 1. Centred, 1 long in x and 1 thick in z."""
    outline = np.array(SLAB_OUTLINES[number - 1], float)
    outline = (outline - (outline.min(axis=0) + outline.max(axis=0)) / 2) / np.ptp(outline, axis=0).max()
    corners = np.array([(x, y, z) for x, y in outline for z in (-0.5, 0.5)])
    return [Piece(f"shard_{number}", _faceted_hull(corners), GLASS)]


def granule() -> list[Piece]:
    return [Piece("granule", _faceted_hull(np.array(GRANULE_CORNERS) / 10 - 0.5), GLASS)]


def _faceted_hull(points: Array) -> Sheet:
    """No face shares a vertex, so that edges stay sharp under smooth shading."""
    hull = ConvexHull(points)
    corners = points[hull.simplices]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    inward = np.sum(normals * hull.equations[:, :3], axis=1) < 0
    corners[inward] = corners[inward, ::-1]
    return Sheet(corners.reshape(-1, 3), np.arange(3 * len(corners)).reshape(-1, 3))
