"""The rest of a posed or logged pair's blow. Its first impulse may swing a second corner in, which no pose shows."""

from crushform_gpu.kernels.algebra import (
    clamp,
    cross2,
    dot,
    heading_of,
    left_of,
    level,
    stacked,
    turned,
    unturned,
    vector,
)
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Float, Kernel, Row, Vector, func, threads
from crushform_gpu.kernels.overlaps import manifold, separation
from crushform_gpu.kernels.state import Mode, State, unless_stalled

_BLOW_SECONDS, _SUBSTEPS = 0.05, 12
_SWEEPS = 3  # over the two ends of an overlap


def _impulse_to_stop(a: Row, b: Row, lever_a: Vector, lever_b: Vector) -> Float:
    closing = dot(a.velocity + a.delta_v, lever_a) - dot(b.velocity + b.delta_v, lever_b)
    return closing / (dot(lever_a * lever_a, a.inverse_mass) + dot(lever_b * lever_b, b.inverse_mass))


@func
def _push(a: Row, b: Row, arm_a: Vector, arm_b: Vector, normal: Vector, friction: Float) -> Vector:
    """Stop two movers closing at a point. Returns the impulse on b."""
    given, most = vector(0.0, 0.0), 1e30
    for is_friction in range(2):
        axis = ti.select(is_friction, left_of(normal), normal)
        lever_a, lever_b = stacked(axis, cross2(arm_a, axis)), stacked(axis, cross2(arm_b, axis))
        impulse = clamp(_impulse_to_stop(a, b, lever_a, lever_b), -most * is_friction, most)
        a.delta_v -= lever_a * a.inverse_mass * impulse
        b.delta_v += lever_b * b.inverse_mass * impulse
        given, most = given + axis * impulse, friction * impulse
    return given


@func
def _press(
    a: Row, b: Row, apart: Vector, heading_a: Vector, half_a: Vector, heading_b: Vector, half_b: Vector, friction: Float
) -> Vector:
    """The impulse on b, if the two boxes overlap and close."""
    given = vector(0.0, 0.0)
    gap, normal, is_of_a, _ = separation(apart, given, heading_a, half_a, 0.0, heading_b, half_b, 0.0)
    if gap < 0:
        sign = ti.select(is_of_a, 1.0, -1.0)
        places, gaps, face, _, is_beside = manifold(
            apart * sign, normal * sign, ti.select(is_of_a, heading_a, heading_b), ti.select(is_of_a, half_a, half_b),
            ti.select(is_of_a, heading_b, heading_a), ti.select(is_of_a, half_b, half_a), 0.0,
        )  # fmt: skip
        for turn in range(ti.select(is_beside, 0, 2 * _SWEEPS)):
            if ti.select(turn & 1, gaps[1], gaps[0]) < 0:
                on_face = normal * face + left_of(normal) * ti.select(turn & 1, places[1], places[0])
                arm = ti.select(is_of_a, on_face, apart - on_face)
                given += _push(a, b, arm, arm - apart, normal, friction)
    return given


@Kernel
def finish_blows(c: Constants, s: State) -> None:
    """After the contacts of `isolate_contacts` are solved: let each pair go on freely, and add what else it takes."""
    for island in range(threads(unless_stalled(s, s.counts.groups), 32)):
        contact = s.contacts[s.members[island].item]
        first, second, normal = s.bodies[contact.a], s.bodies[contact.b], contact.normal
        # A driven vehicle's later contacts are found, corners that glance give way, and a trunk is round.
        is_followed = first.mode <= Mode.AWAKE.value or second.mode <= Mode.AWAKE.value
        is_followed = is_followed and contact.a < c.vehicle_count
        if contact.impulse > 0 and not is_followed and contact.surface[1] == 0 and second.mode < Mode.TRUNK.value:
            a, b, given = s.movers[contact.mover_a], s.movers[contact.mover_b], vector(0.0, 0.0)
            heading_a, heading_b = unturned(-normal, contact.push_a), unturned(normal, contact.push_b)
            apart = contact.arm_a - contact.arm_b - normal * contact.gap  # so that they just touch
            friction = c.definitions[first.definition].contact_friction
            for _ in range(_SUBSTEPS):
                way_a = (a.velocity + a.delta_v) * (_BLOW_SECONDS / _SUBSTEPS)
                way_b = (b.velocity + b.delta_v) * (_BLOW_SECONDS / _SUBSTEPS)
                heading_a, heading_b = turned(heading_a, heading_of(way_a[2])), turned(heading_b, heading_of(way_b[2]))
                apart += level(way_b - way_a)
                given += _press(a, b, apart, heading_a, first.half, heading_b, second.half, friction)
            contact.impulse += ti.max(dot(given, normal), 0.0)
            contact.pushes += vector(0.0, 0.0, dot(given, left_of(normal)))
