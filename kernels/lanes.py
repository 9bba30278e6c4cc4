"""Arithmetic on several units at once. A CPU thread gathers them into SIMD lanes; a GPU thread has one lane.

So this arithmetic never branches, and its vectors are `Vec`, whose components each have all the lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

from crushform_gpu.kernels import runtime
from crushform_gpu.kernels.algebra import greater, vector
from crushform_gpu.kernels.internals import Traced, assign, at, hold, is_vector, ti
from crushform_gpu.kernels.launch import Float, Int, Vector
from crushform_gpu.kernels.views import LANES, Values


def lane_count() -> int:
    return LANES if runtime.on_cpu() else 1


def each_lane(value: float) -> Any:
    return hold(ti.Vector.zero(ti.f32, LANES) + value if runtime.on_cpu() else value)


def in_lane(values: Any, lane: Int) -> Any:
    return at(values, lane) if runtime.on_cpu() else values


def in_lanes(lane: Int, **values: Any) -> Values:
    """One lane of each."""
    return Values(
        **{
            name: vector(*(in_lane(part, lane) for part in own.parts)) if isinstance(own, Vec) else in_lane(own, lane)
            for name, own in values.items()
        }
    )


def across_lanes(pick: Any, lanes: Vector) -> Float:
    held = hold(lanes)
    values = [at(held, lane) for lane in range(LANES)]
    while len(values) > 1:
        half = len(values) // 2
        values = [hold(pick(a, b)) for a, b in zip(values[:half], values[half:], strict=True)]
    return values[0]


def lane_numbers() -> Vector:
    return vector(*map(float, range(LANES)))


def size_of(a: Any) -> Any:
    """`abs`, which a SIMD kernel cannot take of a vector."""
    return greater(a, 0 - a)


def _by_component(operation: Callable[[Any, Any], Any]) -> Callable[["Vec", Any], "Vec"]:
    def apply(self: "Vec", other: Any) -> "Vec":
        others = other.parts if isinstance(other, Vec) else [hold(other)] * len(self.parts)
        return Vec(*map(operation, self.parts, others))

    return apply


class Vec(Traced):
    """It goes on the left of a number that it is multiplied by."""

    def __init__(self, *parts: Any) -> None:
        self.parts = [hold(part) for part in parts]

    __add__, __sub__, __mul__ = map(_by_component, (operator.add, operator.sub, operator.mul))

    def __getitem__(self, axis: int) -> Any:
        return self.parts[axis]

    def dot(self, other: "Vec") -> Any:
        first, *rest = map(operator.mul, self.parts, other.parts)
        return hold(sum(rest, first))

    def length(self) -> Any:
        return hold(ti.sqrt(self.dot(self)))

    def cross(self, other: "Vec") -> "Vec":
        (ax, ay, az), (bx, by, bz) = self.parts, other.parts
        return Vec(ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx)

    def turned(self, heading: "Vec") -> "Vec":
        (x, y), (cosine, sine) = self.parts[:2], heading.parts
        return Vec(cosine * x - sine * y, sine * x + cosine * y)

    def unturned(self, heading: "Vec") -> "Vec":
        (x, y), (cosine, sine) = self.parts[:2], heading.parts
        return Vec(cosine * x + sine * y, cosine * y - sine * x)


class Lanes(Traced):
    """Named values, each of some width. Lanes that are never filled hold 1, which is safe to divide by."""

    def __init__(self, **widths: int) -> None:
        for name, width in widths.items():
            setattr(self, name, each_lane(1.0) if width == 1 else Vec(*(each_lane(1.0) for _ in range(width))))

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)

    def set(self, **values: Any) -> None:
        for name, value in {name: hold(value) for name, value in values.items()}.items():
            own = getattr(self, name)
            for part, new in zip(own.parts, value.parts, strict=True) if isinstance(own, Vec) else [(own, value)]:
                assign(part, new + each_lane(0.0))

    def fill(self, lane: Int, **values: Any) -> None:
        for name, value in values.items():
            own, held = getattr(self, name), hold(value)
            for axis, part in enumerate(own.parts if is_vector(held) else [own]):
                assign(in_lane(part, lane), at(held, axis) if is_vector(held) else held)
