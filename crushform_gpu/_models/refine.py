"""Cutting pieces up: into their separate shells, by the way they face, and into faces fine enough to dent."""

from dataclasses import replace

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._models.pieces import MAX_TRIANGLES, Piece, check_count

WELD_SHARE = 1e-4  # of the piece's longest side: about 0.3 mm on a car's glazing


def face_normals(piece: Piece) -> Array:
    """(m, 3), each as long as its face's area."""
    corners = piece.vertices[piece.faces]
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2


def shell_labels(piece: Piece) -> Array:
    """For each face, the number of its connected shell once nearby vertices are welded, by first appearance."""
    # SciPy is slow to import, and the shipped models split nothing.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    points, welded = _unique_rows(piece.vertices)
    faces = welded[piece.faces]
    reach = WELD_SHARE * np.ptp(points, axis=0).max()
    # A few neighbours each are enough to chain a cluster together, and bound the work on a dense mesh.
    neighbours = KDTree(points).query(points, k=4, distance_upper_bound=reach)[1]
    point, slot = np.nonzero(neighbours < len(points))
    starts = np.concatenate([faces[:, 0], faces[:, 0], point])
    ends = np.concatenate([faces[:, 1], faces[:, 2], neighbours[point, slot]])
    graph = coo_array((np.ones(len(starts), bool), (starts, ends)), shape=(len(points),) * 2)
    labels = connected_components(graph, directed=False)[1][faces[:, 0]]
    _, first_face, labels = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_face))[labels]


def split_shells(piece: Piece, labels: Array) -> list[Piece]:
    """`name#1`, `name#2` and so on."""
    order = np.argsort(labels, kind="stable")
    shells = []
    for number, faces in enumerate(np.split(piece.faces[order], np.cumsum(np.bincount(labels))[:-1]), 1):
        used, inverse = np.unique(faces, return_inverse=True)
        uv = None if piece.uv is None else piece.uv[used]
        name = f"{piece.name}#{number}"
        shells.append(replace(piece, name=name, vertices=piece.vertices[used], faces=inverse.reshape(-1, 3), uv=uv))
    return shells


def split_sides(piece: Piece) -> list[Piece]:
    """For glazing that wraps around, in body space: `name#front`, `#rear`, `#left`, `#right` and `#roof`."""
    normals = face_normals(piece)
    centres = piece.vertices[piece.faces].mean(axis=1)
    middle = (piece.vertices.min(axis=0) + piece.vertices.max(axis=0)) / 2
    # Winding cannot be trusted, so each normal is turned away from a point under the middle.
    normals *= np.where(((centres - middle * (1, 0, 0.5)) * normals).sum(axis=1) < 0, -1.0, 1.0)[:, None]
    x, y, z = normals.T
    # A raked windshield faces more up than forward, so only what is within about 11 degrees of level is roof.
    sides = np.argmax([x, -x, y, -y, 0.2 * np.abs(z)], axis=0)
    return [
        piece.with_faces(piece.faces[sides == side], f"{piece.name}#{name}")
        for side, name in enumerate(("front", "rear", "left", "right", "roof"))
        if (sides == side).any()
    ]


def subdivided(piece: Piece, max_edge: float, where: str) -> Piece:
    """Halves each face's longest edge until none is over `max_edge`.

    Whether an edge is halved depends on its length alone, so neighbours agree and no cracks open, even between pieces.
    """
    points = piece.vertices if piece.uv is None else np.column_stack([piece.vertices, piece.uv])
    coarse, finished, count = piece.faces, [], 0
    while len(coarse):
        check_count(count + len(coarse), MAX_TRIANGLES, "triangles after subdividing", where)
        corners = points[:, :3][coarse]
        squared = ((np.roll(corners, -1, axis=1) - corners) ** 2).sum(axis=2)
        is_coarse = squared.max(axis=1) > max_edge**2
        finished.append(coarse[~is_coarse])
        count += len(finished[-1])
        turn = (squared[is_coarse].argmax(axis=1)[:, None] + np.arange(3)) % 3
        start, end, apex = np.take_along_axis(coarse[is_coarse], turn, axis=1).T
        middle = len(points) + np.arange(len(start))
        points = np.concatenate([points, (points[start] + points[end]) / 2])
        coarse = np.concatenate([np.column_stack([start, middle, apex]), np.column_stack([middle, end, apex])])
    kept = len(piece.vertices)
    if len(points) == kept:
        return piece
    # The faces on both sides of an edge each made its midpoint.
    added, inverse = _unique_rows(points[kept:])
    points = np.concatenate([points[:kept], added])
    faces = np.concatenate([np.arange(kept), kept + inverse])[np.concatenate(finished)]
    return replace(piece, vertices=points[:, :3], faces=faces, uv=None if piece.uv is None else points[:, 3:])


def _unique_rows(rows: Array) -> tuple[Array, Array]:
    """As `np.unique(rows, axis=0, return_inverse=True)`, several times faster."""
    order = np.lexsort(rows.T)
    is_first = np.concatenate([[True], (np.diff(rows[order], axis=0) != 0).any(axis=1)])
    inverse = np.empty(len(rows), np.int64)
    inverse[order] = np.cumsum(is_first) - 1
    return rows[order[is_first]], inverse
