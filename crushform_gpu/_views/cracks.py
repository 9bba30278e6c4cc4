"""Crack patterns: thin triangles laid out in a pane's plane, which then follow its true surface."""

from functools import lru_cache
from itertools import pairwise

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._inputs.kinds import Kind
from crushform_gpu._views.geometry import face_normals, unit
from crushform_gpu._views.wreck import Crack, Wreck, shell_of

_LINE_CM = 0.5
_LONGEST_PIECE_CM = 3.0  # short enough to follow the pane's curve and to stop at its edge
_LIFT_CM = 0.3
_PAIRS_A_BLOCK = 1 << 20


def crack_triangles(wreck: Wreck, crack: Crack) -> tuple[Array, Array]:
    """[cm] (m, 3, 3) in body space, on both sides of the glass; and (m,) which belong to a hole rather than a line."""
    corners, weights, is_hole = _on_pane(wreck.kind, tuple(wreck.scale), crack)
    points = (wreck.vertices_cm[corners] * weights[..., None]).sum(axis=-2)
    lift = wreck.normals[corners].mean(axis=-2) * _LIFT_CM * np.where(is_hole, 1.5, 1)[:, None, None]
    return np.concatenate([points + lift, points - lift]), np.tile(is_hole, 2)


@lru_cache(maxsize=256)
def _on_pane(kind: Kind, scale: tuple[float, ...], crack: Crack) -> tuple[Array, Array, Array]:
    """For each corner of the triangles that lie on the pane: the face under it (m, 3, 3), and its weights there."""
    shell = shell_of(kind)
    vertices = shell.rest_cm * np.array(scale) - crack.centre_cm
    faces = shell.faces[shell.pane[shell.faces[:, 0]] == crack.pane]
    distance = np.linalg.norm(vertices[faces].mean(axis=1), axis=-1)
    normals = face_normals(vertices, faces[distance <= distance.min() + crack.radius_cm / 2])
    across, along, normal = np.linalg.eigh(normals.T @ normals)[1].T  # whichever way the faces are wound
    flat = vertices[faces] @ np.stack([across, along], axis=-1)
    is_near = ((flat.min(axis=1) < crack.radius_cm) & (flat.max(axis=1) > -crack.radius_cm)).all(axis=-1)
    faces, flat = faces[is_near], flat[is_near]

    triangles, is_hole = pattern(crack.style, crack.radius_cm, abs(hash(crack.centre_cm)))
    if not len(faces):
        return np.zeros((0, 3, 3), int), np.zeros((0, 3, 3)), is_hole[:0]
    face, weights = _locate(triangles.reshape(-1, 2), flat, np.abs(vertices[faces].mean(axis=1) @ normal))
    is_kept = (face.reshape(-1, 3) >= 0).all(axis=1)
    return faces[face].reshape(-1, 3, 3)[is_kept], weights.reshape(-1, 3, 3)[is_kept], is_hole[is_kept]


def _locate(points: Array, triangles: Array, depths: Array) -> tuple[Array, Array]:
    """The least deep triangle that holds each point, or -1, and the point's barycentric weights in it."""
    frames = np.concatenate([triangles, np.ones((len(triangles), 3, 1))], axis=-1)
    inverses = np.linalg.pinv(frames).astype(np.float32)
    inverses[np.abs(np.linalg.det(frames)) < 1e-6] = np.nan
    lifted = np.column_stack([points, np.ones(len(points))]).astype(np.float32)
    found = []
    for block in np.array_split(lifted, len(points) * len(triangles) // _PAIRS_A_BLOCK + 1):
        is_inside = np.all([block @ inverses[..., corner].T >= -1e-4 for corner in range(3)], axis=0)
        found.append(np.where(is_inside.any(axis=1), np.where(is_inside, depths, np.inf).argmin(axis=1), -1))
    face = np.concatenate(found)
    return face, np.einsum("pi,pij->pj", lifted, inverses[face])


def pattern(style: str, radius_cm: float, seed: int) -> tuple[Array, Array]:
    """[cm] (m, 3, 2) triangles around the origin, and (m,) which are the hole."""
    random, hole = np.random.default_rng(seed), np.zeros((0, 3, 2))
    if style == "net":
        segments = _net(radius_cm, random)
    elif style == "web":
        segments, _ = _spokes(radius_cm * np.array([0, 0.08, 0.18, 0.33, 0.52, 0.74, 1]), 14, 5, random)
    else:
        segments, rim = _spokes(radius_cm * np.array([0.2, 0.24, 0.29, 0.35, 0.6, 1]), 22, 4, random)
        hole = np.stack([np.zeros_like(rim), rim, np.roll(rim, 1, axis=0)], axis=1)
    lines = _ribbons(segments)
    return np.concatenate([lines, hole]), np.arange(len(lines) + len(hole)) >= len(lines)


def _spokes(radii: Array, count: int, ring_count: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Segments (m, 2, 2) of crooked spokes, joined by rings at the first radii; and the innermost ring."""
    angles = (np.arange(count) + random.uniform(-0.3, 0.3, count)) * 2 * np.pi / count
    angles = angles + random.normal(0, 0.04, (len(radii), count))
    reach = radii[:, None] * random.uniform(0.8, 1, (len(radii), count))
    nodes = reach[..., None] * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    segments = [np.stack(pair, axis=1) for pair in pairwise(nodes)]
    segments[-1] = segments[-1][random.random(count) < 0.7]
    rings = [np.stack([ring, np.roll(ring, 1, axis=0)], axis=1) for ring in nodes[:ring_count] if ring.any()]
    return np.concatenate([*segments, *(ring[random.random(count) < 0.88] for ring in rings)]), nodes[0]


def _net(radius_cm: float, random: np.random.Generator) -> Array:
    from scipy.spatial import Voronoi

    cells = Voronoi((np.indices((17, 17)).reshape(2, -1).T - 8 + random.uniform(-0.5, 0.5, (289, 2))) * radius_cm / 7)
    ridges = np.array(cells.ridge_vertices)
    segments = cells.vertices[ridges[(ridges >= 0).all(axis=1)]]
    return segments[(np.linalg.norm(segments, axis=-1) <= radius_cm).all(axis=1)]


def _ribbons(segments: Array) -> Array:
    start, span = segments[:, 0], segments[:, 1] - segments[:, 0]
    counts = np.ceil(np.linalg.norm(span, axis=-1) / _LONGEST_PIECE_CM).clip(1, 16).astype(int)
    step = np.repeat(span / counts[:, None], counts, axis=0)
    start = np.repeat(start, counts, axis=0) + step * np.concatenate([np.arange(count) for count in counts])[:, None]
    side, end = unit(step)[:, ::-1] * [-1, 1] * _LINE_CM / 2, start + step
    return np.concatenate(
        [
            np.stack([start - side, end - side, end + side], axis=1),
            np.stack([start - side, end + side, start + side], axis=1),
        ]
    )
