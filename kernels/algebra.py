"""Reading vectors from tables, and the little linear algebra that kernels need. Quaternions are (w, x, y, z)."""

import math
from functools import reduce
from typing import Any

from crushform_gpu.kernels.runtime import Float, Int, Vector, func, ti, traced

_subscript = ti.lang.impl.subscript


@traced
def at(table: Any, *index: Any) -> Any:
    return _subscript(None, table, *index)


@traced
def whole(table: Any, *index: Any) -> Int:
    """A whole number that is stored in a float table."""
    return ti.cast(at(table, *index), ti.i32)


@traced
def read(count: int, table: Any, *index: Any) -> Vector:
    """A vector from `count` columns in a row."""
    return ti.lang.impl.make_matrix([at(table, *index[:-1], index[-1] + column) for column in range(count)])


@traced
def read_down(count: int, table: Any, first_row: int, column: Int) -> Vector:
    """The same from a table that is stored a column to a row."""
    return ti.lang.impl.make_matrix([at(table, first_row + row, column) for row in range(count)])


@traced
def _parts(vector: Vector) -> list[Any]:
    held = ti.lang.impl.expr_init(vector)
    return [at(held, index) for index in range(held.get_shape()[0])]


@traced
def write(table: Any, row: Int, first: int, vector: Vector) -> None:
    for column, value in enumerate(_parts(vector)):
        at(table, row, first + column)._assign(value)


@traced
def write_down(table: Any, first_row: int, column: Int, vector: Vector) -> None:
    for row, value in enumerate(_parts(vector)):
        at(table, first_row + row, column)._assign(value)


@traced
def vector(*values: Any) -> Vector:
    return ti.lang.impl.make_matrix(list(values))


@traced
def total(values: Vector) -> Float:
    first, *rest = _parts(values)
    return sum(rest, first)


@traced
def dot(a: Vector, b: Vector) -> Float:
    return total(a * b)


@traced
def length(a: Vector) -> Float:
    held = ti.lang.impl.expr_init(a)
    return ti.sqrt(dot(held, held))


@traced
def unit(a: Vector) -> Vector:
    """Zero stays zero."""
    held = ti.lang.impl.expr_init(a)
    return held / ti.max(length(held), 1e-20)


@traced
def cross(a: Vector, b: Vector) -> Vector:
    (ax, ay, az), (bx, by, bz) = _parts(a), _parts(b)
    return vector(ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx)


@traced
def cross2(a: Vector, b: Vector) -> Float:
    (ax, ay), (bx, by) = _parts(a), _parts(b)
    return ax * by - ay * bx


@traced
def left_of(a: Vector) -> Vector:
    x, y = _parts(a)
    return vector(-y, x)


@traced
def clamp(value: Any, low: Any, high: Any) -> Any:
    return lesser(greater(value, low), high)


@traced
def turned(a: Vector, heading: Vector) -> Vector:
    """From body axes to the world's, given the cosine and sine of the yaw. A z stays as it is."""
    (x, y, *z), (cosine, sine) = _parts(a), _parts(heading)
    return vector(cosine * x - sine * y, sine * x + cosine * y, *z)


@traced
def unturned(a: Vector, heading: Vector) -> Vector:
    (x, y, *z), (cosine, sine) = _parts(a), _parts(heading)
    return vector(cosine * x + sine * y, cosine * y - sine * x, *z)


@traced
def heading_of(yaw: Float) -> Vector:
    """Cosine and sine, to float32's precision and with no library call: series for the half angle, then doubled."""
    hold = ti.lang.impl.expr_init
    half = hold(yaw / 2 - math.pi * ti.floor(yaw / (2 * math.pi) + 0.5))
    squared = hold(half * half)

    def series(last: int) -> Float:
        return reduce(lambda tail, n: 1 - tail * (squared * (1 / (n * (n - 1)))), range(last, 1, -2), 1.0)

    cosine, sine = hold(series(12)), hold(series(13) * half)
    return vector(1 - 2 * sine * sine, 2 * sine * cosine)


@traced
def about(a: Vector, axis: Vector, angle: Float) -> Vector:
    """Turned about a unit axis by the right-hand rule."""
    held = ti.lang.impl.expr_init(a)
    along = ti.lang.impl.expr_init(axis * dot(axis, held))
    return along + (held - along) * ti.cos(angle) + cross(axis, held) * ti.sin(angle)


@traced
def quaternion(axis: Vector, angle: Float) -> Vector:
    return vector(ti.cos(angle / 2), *_parts(axis * ti.sin(angle / 2)))


@traced
def composed(second: Vector, first: Vector) -> Vector:
    (a, b, c, d), (w, x, y, z) = _parts(second), _parts(first)
    return vector(
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    )


@traced
def rotated(a: Vector, rotation: Vector) -> Vector:
    w, *rest = _parts(rotation)
    axis = ti.lang.impl.expr_init(vector(*rest))
    twice = ti.lang.impl.expr_init(2 * cross(axis, a))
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
    level = vector(0 - direction[1], direction[0], 0.0)
    if dot(level, level) < 1e-8:
        level = vector(0.0, 1.0, 0.0)
    return unit(level)


@traced
def lesser(a: Any, b: Any) -> Any:
    """`ti.min` spends two more instructions on NaN, which never gets past the door."""
    first, second = (ti.lang.impl.expr_init(value) for value in (a, b))
    return ti.select(first < second, first, second)


@traced
def greater(a: Any, b: Any) -> Any:
    first, second = (ti.lang.impl.expr_init(value) for value in (a, b))
    return ti.select(first > second, first, second)
