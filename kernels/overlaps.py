"""The geometry of two boxes on the ground: when they first touch, and where."""

from typing import Any

from crushform_gpu.kernels.algebra import (
    clamp,
    cross2,
    dot,
    greater,
    greatest,
    least,
    left_of,
    turned,
    unturned,
    vector,
)
from crushform_gpu.kernels.internals import hold, ti
from crushform_gpu.kernels.launch import Float, Int, Vector, func

OVERLAP_M = 1e-3  # a posed pair overlaps from this deep on, so that poses that just touch are no crash
_FLAT_SINE = 0.17  # faces within 10 degrees meet as a patch


def reach_along(heading: Vector, half: Vector, axis: Vector) -> Float:
    return dot(ti.abs(unturned(axis, heading)), half)


def gap_between(apart: Vector, heading_a: Vector, half_a: Vector, heading_b: Vector, half_b: Vector) -> Float:
    """The widest along any face's normal, which is at most their distance."""
    a, b, turn = hold(half_a), hold(half_b), hold(ti.abs(unturned(heading_b, heading_a)))
    from_a = ti.abs(unturned(apart, heading_a)) - a - vector(dot(b, turn), b[0] * turn[1] + b[1] * turn[0])
    from_b = ti.abs(unturned(apart, heading_b)) - b - vector(dot(a, turn), a[0] * turn[1] + a[1] * turn[0])
    return greatest(greater(from_a, from_b))


@func
def _axis(number: Int, apart: Vector, heading_a: Vector, heading_b: Vector) -> Vector:
    """One of a's two and b's two, pointing from a to b."""
    axis = ti.select(number < 2, heading_a, heading_b)
    axis = ti.select(number & 1, left_of(axis), axis)
    return axis * ti.select(dot(apart, axis) < 0, -1.0, 1.0)


@func
def meets(
    apart: Vector, way: Vector, heading_a: Vector, half_a: Vector, heading_b: Vector, half_b: Vector, slack: Float
) -> Int:
    """Whether box b, `apart` from a, is within `slack` of it, or touches it as it goes a way."""
    gap, enters, leaves = -1e30, 0.0, 1.0
    for number in range(4):
        axis = _axis(number, apart, heading_a, heading_b)
        reach = reach_along(heading_a, half_a, axis) + reach_along(heading_b, half_b, axis)
        distance, speed = dot(apart, axis), dot(way, axis)
        gap = ti.max(gap, distance - reach)
        if ti.abs(speed) > 1e-9:
            near, far = (reach - distance) / speed, (-reach - distance) / speed
            enters, leaves = ti.max(enters, ti.min(near, far)), ti.min(leaves, ti.max(near, far))
        elif distance > reach:
            leaves = -1.0
    return gap <= slack or enters <= leaves


@func
def separation(
    apart: Vector, way: Vector, heading_a: Vector, half_a: Vector, turn_a: Float, heading_b: Vector, half_b: Vector,
    turn_b: Float,
) -> Any:  # fmt: skip
    """Box b is `apart` from a. In a unit of time its centre goes a way against a's, and each turns about its own.

    Returns their gap, its normal, and whether that is a face of a. Then how long some face still parts them, to first
    order in the turns.
    """
    gap, normal, is_face_of_a, wait = -1e30, heading_a, 1, 0.0
    for number in range(4):
        axis, is_of_a = _axis(number, apart, heading_a, heading_b), number < 2
        # The other box's nearest corner and its two neighbours, as the face's owner sees them.
        own, half = ti.select(is_of_a, half_a, half_b), ti.select(is_of_a, half_b, half_a)
        inward = unturned(axis, ti.select(is_of_a, heading_b, heading_a))
        depths = ti.abs(inward) * half
        nearest = dot(apart, axis) - ti.select(number & 1, own[1], own[0]) - depths[0] - depths[1]
        if nearest > gap + 1e-5:
            gap, normal, is_face_of_a = nearest, axis, is_of_a
        if nearest > 0:
            closing = ti.select(is_of_a, turn_a, turn_b) * cross2(apart, axis) - dot(way, axis)
            turn = ti.select(is_of_a, turn_b - turn_a, turn_a - turn_b)
            x, y = ti.select(inward < 0, -half, half) * vector(inward[1], inward[0]) * turn
            gaps = nearest + 2 * vector(0.0, depths[0], depths[1])
            wait = ti.max(wait, least(gaps / ti.max(closing + vector(x - y, -x - y, x + y), 1e-20)))
    return gap, normal, is_face_of_a, wait


@func
def manifold(
    apart: Vector, normal: Vector, heading: Vector, half: Vector, other_heading: Vector, other_half: Vector,
    graze: Float,
) -> Any:  # fmt: skip
    """Where the other box's nearest edge meets this box's face: the overlap's ends along the face, and their gaps.

    Flat faces that overlap by less than `graze` pass beside each other.
    """
    along = left_of(normal)
    inward = unturned(normal, other_heading)
    corner = ti.select(inward > 0, -other_half, other_half)
    neighbour = corner * ti.select(ti.abs(inward[0]) > ti.abs(inward[1]), vector(1.0, -1.0), vector(-1.0, 1.0))
    first, second = apart + turned(corner, other_heading), apart + turned(neighbour, other_heading)
    face, width = reach_along(heading, half, normal), reach_along(heading, half, along)
    places = vector(dot(first, along), dot(second, along))
    gaps = vector(dot(first, normal), dot(second, normal)) - face
    clipped = clamp(places, -width, width)
    slope = (gaps[1] - gaps[0]) / (places[1] - places[0])
    is_flat = ti.abs(slope) < _FLAT_SINE
    edge = width + OVERLAP_M - ti.select(is_flat, graze, 0.0)
    is_beside = ti.min(places[0], places[1]) > edge or ti.max(places[0], places[1]) < -edge
    return clipped, gaps + (clipped - places) * slope, face, is_flat, is_beside
