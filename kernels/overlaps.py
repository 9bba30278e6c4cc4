"""The geometry of two boxes on the ground: when they first touch, and where."""

from typing import Any

from crushform_gpu.kernels.algebra import clamp, dot, left_of, turned, unturned, vector
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Float, Vector, func

OVERLAP_M = 1e-3  # a posed pair overlaps from this deep on, so that poses that just touch are no crash
_FLAT_SINE = 0.17  # faces within 10 degrees meet as a patch


def reach_along(heading: Vector, half: Vector, axis: Vector) -> Float:
    return dot(ti.abs(unturned(axis, heading)), half)


@func
def sweep(
    apart: Vector, way: Vector, heading_a: Vector, half_a: Vector, heading_b: Vector, half_b: Vector, slack: Float
) -> Any:
    """Box b, `apart` from a, goes a way. Returns the gap now, and when it first touches (over 1: never).

    Then the normal, and whether it is a face of a: for the touch, or for the gap if that is under `slack`.
    """
    gap, gap_normal, gap_face = -1e30, heading_a, 0
    enters, leaves, normal, face = -1e30, 1e30, heading_a, 0
    for number in range(4):
        axis = ti.select(number < 2, heading_a, heading_b)
        axis = ti.select(number & 1, left_of(axis), axis)
        axis *= ti.select(dot(apart, axis) < 0, -1.0, 1.0)
        reach = reach_along(heading_a, half_a, axis) + reach_along(heading_b, half_b, axis)
        distance, speed = dot(apart, axis), dot(way, axis)
        if distance - reach > gap + 1e-5:
            gap, gap_normal, gap_face = distance - reach, axis, number
        if ti.abs(speed) > 1e-9:
            near, far = (reach - distance) / speed, (-reach - distance) / speed
            leaves = ti.min(leaves, ti.max(near, far))
            if ti.min(near, far) > enters + 1e-6:
                enters, normal, face = ti.min(near, far), axis, number
        elif distance > reach:
            leaves = -1e30
    time = ti.select(enters <= leaves and leaves > 0, ti.max(enters, 0.0), 2.0)
    if gap <= slack:
        time, normal, face = 0.0, gap_normal, gap_face
    return gap, time, normal, face < 2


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
