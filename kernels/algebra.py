"""The little linear algebra that kernels need. Quaternions are (w, x, y, z)."""

import math
from functools import reduce
from typing import Any

from crushform_gpu.kernels.internals import at, hold, is_vector, make_vector, ti
from crushform_gpu.kernels.launch import Float, Vector, func


def _parts(vector: Vector) -> list[Any]:
    held = hold(vector)
    return [at(held, index) for index in range(held.get_shape()[0])]


def vector(*values: Any) -> Vector:
    return make_vector(list(values))


def stacked(*pieces: Any) -> Vector:
    """One vector from vectors and numbers."""
    return vector(*(part for piece in pieces for part in (_parts(piece) if is_vector(piece) else [piece])))


def level(a: Vector) -> Vector:
    """Its x and y."""
    return vector(*_parts(a)[:2])


def whole(rounding: Any, a: Vector) -> Vector:
    """Rounded to ints by `ti.floor` or `ti.ceil`, one at a time, as a SIMD kernel must."""
    return vector(*(rounding(part, ti.i32) for part in _parts(a)))


def least(a: Vector) -> Any:
    return reduce(lesser, _parts(a))


def greatest(a: Vector) -> Any:
    return reduce(greater, _parts(a))


def total(values: Vector) -> Float:
    first, *rest = _parts(values)
    return sum(rest, first)


def dot(a: Vector, b: Vector) -> Float:
    return total(a * b)


def length(a: Vector) -> Float:
    held = hold(a)
    return ti.sqrt(dot(held, held))


def unit(a: Vector) -> Vector:
    """Zero stays zero."""
    held = hold(a)
    return held / ti.max(length(held), 1e-20)


def cross(a: Vector, b: Vector) -> Vector:
    (ax, ay, az), (bx, by, bz) = _parts(a), _parts(b)
    return vector(ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx)


def cross2(a: Vector, b: Vector) -> Float:
    (ax, ay), (bx, by) = _parts(a), _parts(b)
    return ax * by - ay * bx


def left_of(a: Vector) -> Vector:
    x, y = _parts(a)
    return vector(-y, x)


def clamp(value: Any, low: Any, high: Any) -> Any:
    return lesser(greater(value, low), high)


def turned(a: Vector, heading: Vector) -> Vector:
    """From body axes to the world's, given the cosine and sine of the yaw. A z stays as it is."""
    (x, y, *z), (cosine, sine) = _parts(a), _parts(heading)
    return vector(cosine * x - sine * y, sine * x + cosine * y, *z)


def unturned(a: Vector, heading: Vector) -> Vector:
    (x, y, *z), (cosine, sine) = _parts(a), _parts(heading)
    return vector(cosine * x + sine * y, cosine * y - sine * x, *z)


def heading_of(yaw: Float) -> Vector:
    """Cosine and sine."""
    return vector(*cosine_and_sine(within_half_turn(yaw)))


def within_half_turn(angle: Float) -> Float:
    return angle - 2 * math.pi * ti.floor(angle / (2 * math.pi) + 0.5)


def cosine_and_sine(angle: Any) -> tuple[Any, Any]:
    """Of an angle from -pi to pi, to float32's precision and with no library call: series for its half, doubled."""
    half = hold(angle / 2)
    squared = hold(half * half)

    def series(last: int) -> Float:
        return reduce(lambda tail, n: 1 - tail * (squared * (1 / (n * (n - 1)))), range(last, 1, -2), 1.0)

    cosine, sine = hold(series(12)), hold(series(13) * half)
    return 1 - 2 * sine * sine, 2 * sine * cosine


def about(a: Vector, axis: Vector, angle: Float) -> Vector:
    """Turned about a unit axis by the right-hand rule."""
    held = hold(a)
    along = hold(axis * dot(axis, held))
    return along + (held - along) * ti.cos(angle) + cross(axis, held) * ti.sin(angle)


def quaternion(axis: Vector, angle: Float) -> Vector:
    return vector(ti.cos(angle / 2), *_parts(axis * ti.sin(angle / 2)))


def composed(second: Vector, first: Vector) -> Vector:
    (a, b, c, d), (w, x, y, z) = _parts(second), _parts(first)
    return vector(
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    )


def rotated(a: Vector, rotation: Vector) -> Vector:
    w, *rest = _parts(rotation)
    axis = hold(vector(*rest))
    twice = hold(2 * cross(axis, a))
    return a + w * twice + cross(axis, twice)


@func
def shortest_turn(start: Vector, end: Vector) -> Vector:
    """The rotation between two unit vectors; any half turn if they are opposed."""
    axis = cross(start, end)
    turn = vector(1 + dot(start, end), axis[0], axis[1], axis[2])
    if turn[0] < 1e-6:
        turn = ti.select(
            ti.abs(start[0]) < 0.9, vector(0.0, 0.0, -start[2], start[1]), vector(0.0, -start[1], start[0], 0.0)
        )
    return unit(turn)


@func
def across(direction: Vector) -> Vector:
    """A level unit vector square to a unit direction; +y for an upright one."""
    aside = vector(0 - direction[1], direction[0], 0.0)
    if dot(aside, aside) < 1e-8:
        aside = vector(0.0, 1.0, 0.0)
    return unit(aside)


def lesser(a: Any, b: Any) -> Any:
    """`ti.min` spends two more instructions on NaN, which never gets past the door."""
    first, second = (hold(value) for value in (a, b))
    return ti.select(first < second, first, second)


def greater(a: Any, b: Any) -> Any:
    first, second = (hold(value) for value in (a, b))
    return ti.select(first > second, first, second)


def if_less(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """For a SIMD kernel, which aborts on a comparison of vectors that is written in its own source."""
    return ti.select(a < b, then, otherwise)
