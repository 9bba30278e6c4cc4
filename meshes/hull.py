"""A rounded box bent to follow a vehicle's lines. A body is two of them: the lower body and the cabin on top."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.interpolate import PchipInterpolator

from crushform_gpu._arrays import Array
from crushform_gpu.meshes.sheet import Sheet

Curve: TypeAlias = dict[float, float]  # [cm] points that a smooth curve passes through, without overshoot
Height: TypeAlias = Callable[[Array, Array], Array]


def follow(curve: Curve, at: Array | float) -> Array:
    places = sorted(curve)
    return PchipInterpolator(places, [curve[place] for place in places])(np.clip(at, places[0], places[-1]))


def _grid_lines(length: float, step: float, rounded: float, fine_step: float) -> Array:
    """From 0 to `length`, closer over the `rounded` stretch at the end."""
    plain = np.linspace(0, length - rounded, max(round((length - rounded) / step), 1), endpoint=False)
    return np.concatenate([plain, np.linspace(length - rounded, length, max(round(rounded / fine_step), 3) + 1)])


def _round_corner(first: Array, second: Array, radius: float) -> tuple[Array, Array]:
    """Bend a square corner into an arc. Arguments and results are distances inwards from its two sides."""
    a, b = np.maximum(radius - first, 0), np.maximum(radius - second, 0)
    shrink = 1 - np.maximum(a, b) / np.maximum(np.hypot(a, b), 1e-9)
    return first + a * shrink, second + b * shrink


@dataclass(frozen=True)
class Hull:
    """All in cm."""

    size: tuple[float, float, float]  # of the box before it is bent: sets the grid and what the radii are relative to
    front: Curve  # x of the centre line, by z
    rear: Curve
    half_width: Curve  # by z
    top: Curve  # z of the centre line, by x
    crown: float  # how much lower the top is at the sides
    bow: tuple[float, float]  # how far the front's and the rear's corners are swept back
    taper: float  # how much nearer the centre line the sides are at the ends
    corner_radius: float  # in plan
    edge_radius: float  # between the top and the walls

    def top_at(self, x: Array, y: Array) -> Array:
        return follow(self.top, x) - self.crown * (2 * y / self.size[1]) ** 2

    def left_half(self, step: float, bottom: Height) -> tuple[Sheet, Array]:
        """The walls and the top for y >= 0, and the (n, 3) lower rim from rear to front."""
        half_length, half_width, height = self.size[0] / 2, self.size[1] / 2, self.size[2]
        xs = _grid_lines(half_length, step, self.corner_radius, min(step, self.corner_radius / 4))
        xs = np.concatenate([-xs[:0:-1], xs])
        ys = _grid_lines(half_width, step, self.corner_radius, min(step, self.corner_radius / 4))
        zs = _grid_lines(height, step * 0.85, self.edge_radius, step)
        ring = np.array(
            [(xs[0], y) for y in ys[:-1]] + [(x, ys[-1]) for x in xs] + [(xs[-1], y) for y in ys[-2::-1]], float
        )
        walls = np.stack(np.broadcast_arrays(ring[:, 0], ring[:, 1], zs[:, None]), axis=-1)
        roof = np.stack(np.broadcast_arrays(xs[:, None], ys, height), axis=-1)
        box = Sheet.joined([Sheet.from_grid(walls), Sheet.from_grid(roof)]).welded()
        return Sheet(self._bend(box.vertices, bottom), box.faces), self._bend(walls[0], bottom)

    def _bend(self, points: Array, bottom: Height) -> Array:
        half = np.array(self.size[:2]) / 2
        inset = (half - np.abs(points[:, :2])).min(axis=1)
        rounded_inset, drop = _round_corner(inset, self.size[2] - points[:, 2], self.edge_radius)
        plan = np.abs(points[:, :2]) * (half - rounded_inset[:, None]) / np.maximum(half - inset[:, None], 1e-9)
        from_end, from_side = _round_corner(half[0] - plan[:, 0], half[1] - plan[:, 1], self.corner_radius)
        along = np.sign(points[:, 0]) * (1 - from_end / half[0])  # -1 to 1
        across = 1 - from_side / half[1]
        up = 1 - drop / self.size[2]

        z = np.full(len(points), float(np.mean(list(self.top.values()))))
        for _ in range(12):  # the walls depend on z and the top on x and y, so settle them together
            front = follow(self.front, z) - self.bow[0] * across**2
            rear = follow(self.rear, z) + self.bow[1] * across**2
            x = rear + (front - rear) * (along + 1) / 2
            y = across * (follow(self.half_width, z) - self.taper * along**4)
            z = bottom(x, y) * (1 - up) + self.top_at(x, y) * up
        return np.stack([x, y, z], axis=1)
