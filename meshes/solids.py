"""Simple solids, in cm."""

from collections.abc import Sequence

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu.meshes.sheet import Sheet

Span = tuple[float, float]


def block(x: Span, y: Span, z: Span, step: float = 14.0, rounding: float = 0.0, lean: float = 0.0) -> Sheet:
    """A box, divided so that it bends with the skin around it. `lean` moves its top back.

    One that starts at y = 0 is a left half: it is open there, to be joined to its mirror image.
    """
    low, high = np.array([x, y, z], float).T
    is_half = y[0] == 0
    inner_low, inner_high = low + rounding * np.array([1, not is_half, 1]), high - rounding
    lines = [
        np.unique([low[axis], *np.linspace(start, end, int(np.ceil((end - start) / step)) + 1), high[axis]])
        for axis, (start, end) in enumerate(zip(inner_low, inner_high, strict=True))
    ]
    points = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)
    sides = [points[-1], points[:, -1].swapaxes(0, 1), points[:, :, -1]]
    sides += [points[0].swapaxes(0, 1), points[:, :, 0].swapaxes(0, 1)] + ([] if is_half else [points[:, 0]])
    box = Sheet.joined([Sheet.from_grid(side) for side in sides])
    if rounding:
        box = box.welded()
        core = np.clip(box.vertices, inner_low, inner_high)
        outwards = box.vertices - core
        box.vertices = core + rounding * outwards / np.linalg.norm(outwards, axis=1, keepdims=True)
    box.vertices[:, 0] -= lean * (box.vertices[:, 2] - z[0]) / (z[1] - z[0])
    return box


def lathe(profile: Sequence[tuple[float, float]], segments: int, degrees: Span = (0, 360)) -> Sheet:
    """Turn (radius, y) points about the y axis, from +x towards +z. Rising y faces away from the axis."""
    radius, y = np.array(profile, float).T[:, :, None]
    angle = np.radians(np.linspace(*degrees, segments + 1))
    points = np.stack(np.broadcast_arrays(radius * np.cos(angle), y, radius * np.sin(angle)), axis=-1)
    return Sheet.from_grid(points).welded()


def tube(path: Array, radii: Sequence[float] | Array, segments: int) -> Sheet:
    """A closed tube along a rising path in a plane of constant y."""
    tangent = np.gradient(path, axis=0)
    tangent /= np.linalg.norm(tangent, axis=1, keepdims=True)
    angle = np.linspace(0, 2 * np.pi, segments + 1)[:, None, None]
    outwards = np.cos(angle) * np.cross((0, 1, 0), tangent) + np.sin(angle) * np.array([0, 1, 0])
    rings = path + outwards * np.array(radii)[:, None]
    caps = [np.stack([np.broadcast_to(path[end], rings[:, end].shape), rings[:, end]], axis=1) for end in (0, -1)]
    return Sheet.joined([Sheet.from_grid(grid).welded() for grid in (rings, caps[0], caps[1][:, ::-1])])


def wheel(radius: float, width: float, rim_share: float, spokes: int) -> tuple[Sheet, Sheet]:
    """The tyre and the rim of a left wheel on the y axis, with its outer face at y = 0."""
    rim = radius * rim_share
    wall = (radius + rim) / 2
    tread = [(radius - 1.5, 1 - width), (radius, 4 - width), (radius, -4), (radius - 1.5, -1)]
    tyre = lathe([(0, -width), (wall, -width), *tread, (wall, 0), (rim, -1.2), (rim - 1, -6), (0, -6)], 32)
    metal = [
        lathe([(rim + 0.4, -1.2), (rim - 0.3, -0.3), (rim - 1.6, -0.6), (rim - 2, -4)], 32),
        lathe([(rim * 0.3, -5), (rim * 0.27, -1.4), (rim * 0.12, -0.8), (0, -0.8)], 12),
    ]
    half = 1.3 * rim / spokes
    section = np.array([(-4.0, -1.0), (-1.2, -0.6), (-1.2, 0.6), (-4.0, 1.0)])  # y, and z as a share of the width
    spoke = np.array(
        [[(x, y, z * wide) for x, wide in ((rim - 1.5, half * 0.6), (rim * 0.2, half))] for y, z in section]
    )
    for angle in np.linspace(0, 2 * np.pi, spokes, endpoint=False):
        turn = np.array([(np.cos(angle), 0, np.sin(angle)), (0, 1, 0), (-np.sin(angle), 0, np.cos(angle))])
        metal.append(Sheet.from_grid(spoke @ turn).flipped())
    return tyre, Sheet.joined(metal)
