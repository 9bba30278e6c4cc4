"""Pairs of boxes on the ground, by their four separating axes.

A table of pairs has `position_m` (n, 2, 2), `yaw_deg` (n, 2), `velocity` (n, 2, 2) and `half_m` (n, 2, 2).
"""

import numpy as np

from crushform_gpu._arrays import Array, Columns

MIN_CLOSING_SPEED = 0.01  # [m/s] slower than this, two vehicles only lean on each other
_TIE_BREAK_SECONDS = 1e-4


def heading(yaw_deg: Array) -> Array:
    yaw = np.radians(yaw_deg)
    return np.stack([np.cos(yaw), np.sin(yaw)], axis=-1)


def wrap_deg(angle_deg: Array) -> Array:
    """Into (-180, 180]."""
    return 180 - (180 - angle_deg) % 360


def norm(vectors: Array) -> Array:
    return np.hypot(vectors[..., 0], vectors[..., 1])


def relative(values: Array) -> Array:
    """Party 1's less party 0's."""
    return values[:, 1] - values[:, 0]


class Axes:
    """Each box's forward and left, and how far apart along each the two centres are when the boxes touch."""

    def __init__(self, pairs: Columns) -> None:
        forward = heading(pairs["yaw_deg"])
        left = forward[..., ::-1] * (-1, 1)
        self.directions = np.concatenate([forward, left], axis=1)  # (n, 4, 2)
        cos = np.abs(np.sum(forward[:, 0] * forward[:, 1], axis=1))[:, None]
        sin = np.abs(np.sum(forward[:, 0] * left[:, 1], axis=1))[:, None]
        length, width = pairs["half_m"][..., 0], pairs["half_m"][..., 1]
        other_length, other_width = length[:, ::-1], width[:, ::-1]
        self.reach = np.concatenate(
            [length + other_length * cos + other_width * sin, width + other_length * sin + other_width * cos], axis=1
        )

    def along(self, vectors: Array) -> Array:
        return self.directions[..., 0] * vectors[:, :1] + self.directions[..., 1] * vectors[:, 1:]

    def gap(self, offset: Array) -> Array:
        """The clearance of boxes whose centres are `offset` apart; negative where they overlap."""
        return (np.abs(self.along(offset)) - self.reach).max(axis=1)

    def overlap_span(self, offset: Array, motion: Array, margin: Array | float = 0.0) -> tuple[Array, Array]:
        """The first and last s at which the gap at `offset + s * motion` is within `margin`; first > last if none."""
        start, rate = self.along(offset), self.along(motion)
        rate = np.where(np.abs(rate) < 1e-12, 1e-12, rate)
        middle, half_span = -start / rate, (self.reach + np.reshape(margin, (-1, 1))) / np.abs(rate)
        return (middle - half_span).max(axis=1), (middle + half_span).min(axis=1)


def just_touching(pairs: Columns) -> Columns:
    """The pairs moved the shortest way until they just touch, with the `normal` of the face that is met."""
    axes, rows = Axes(pairs), np.arange(len(pairs["yaw_deg"]))
    position = pairs["position_m"].copy()
    rate = axes.along(relative(pairs["velocity"]))
    # Closing the gap on one axis may leave one on another, where corner meets corner.
    for _ in range(6):
        along = axes.along(relative(position))
        side = np.where(along < -1e-6, -1.0, 1.0)
        gaps = side * along - axes.reach
        # Of two faces that are met at once, take the one met faster, so that rounding does not choose.
        axis = (gaps - side * rate * _TIE_BREAK_SECONDS).argmax(axis=1)
        normal = axes.directions[rows, axis] * side[rows, axis, None]
        shift = normal * gaps[rows, axis, None] / 2
        position[:, 0] += shift
        position[:, 1] -= shift
    return pairs | {"position_m": position, "normal": normal}


def is_closing(pairs: Columns) -> Array:
    return np.sum(relative(pairs["velocity"]) * pairs["normal"], axis=1) < -MIN_CLOSING_SPEED


def pair_key(vehicle: Array) -> Array:
    """One integer for a pair (n, 2), in either order."""
    return vehicle.min(axis=1).astype(np.int64) << 32 | vehicle.max(axis=1)
