"""The narrow phase: which pairs touch during a step, when, and where."""

from typing import Any

from crushform_gpu.kernels.algebra import (
    clamp,
    dot,
    greatest,
    heading_of,
    least,
    left_of,
    length,
    level,
    stacked,
    turned,
    unit,
    unturned,
    vector,
)
from crushform_gpu.kernels.broad_phase import ARMING_M, overlap, swing_room
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Float, Int, Kernel, Row, Vector, func, threads
from crushform_gpu.kernels.overlaps import OVERLAP_M, gap_between, manifold, reach_along, separation
from crushform_gpu.kernels.state import Mode, State, Touch, apart_on_map, unless_stalled
from crushform_gpu.kernels.tables import push
from crushform_gpu.kernels.views import Values

LEAST_APPROACH = 0.25  # [m/s] a slower touch is leaning
TOUCH_M = 0.02  # bodies this near have not parted
_MET_M = 2e-4  # a sweep that has brought them this near has found the touch
_LEAST_PATCH_M = 0.25  # a narrower overlap, as with the end of a wall, is a point
_LEAST_CUT_PATCH_M = 0.6
_CRUSH_SECONDS = 0.03  # metal gives way by what the approach covers in this long
_SLOWER_SHARE = 0.25  # a patch ends where a turn has taken this much off the approach
_MOST_POSED_DEPTH_M = 0.2  # posed boxes that overlap further are passing through each other
_TURN_PER_SUBSTEP, _MOST_SUBSTEPS = 0.03, 64  # [radians]


@func
def _arms_trunks(c: Constants, vehicle: Row) -> Int:
    definition = c.definitions[vehicle.definition]
    is_fast = length(vehicle.velocity) * 100 > definition.tree_arm_min_speed_cm_s
    return definition.breaks_props != 0 and (vehicle.mode == Mode.AWAKE.value or is_fast)


class Sweep(Values):
    """Where two boxes first touch."""

    def __init__(self) -> None:
        along = vector(1.0, 0.0)
        super().__init__(
            first_gap=0.0,  # at the start
            time=2.0,  # as a share of the way; 2: never
            normal=along,
            is_face_of_a=1,  # that normal is
            heading_a=along,
            heading_b=along,
            apart=along,  # from one box's centre to the other's
        )


@func
def first_touch(
    first: Row, second: Row, origins: Vector, way: Vector, turns: Vector, is_solved: Int, found: Row
) -> None:
    """Follow two boxes as the second goes a way against the first, and each turns. Fills in the fields of a Sweep.

    Posed boxes that overlap from the start are taken as they are at the end.
    """
    half_a, is_trunk = first.half - ti.select(is_solved, 0.0, OVERLAP_M), second.mode == Mode.TRUNK.value
    turning = ti.abs(turns[0]) + ti.abs(turns[1])
    longest = ti.max(_TURN_PER_SUBSTEP / (turning + 1e-9), 1 / _MOST_SUBSTEPS)
    time, first_gap, normal, is_face_of_a, touches = 0.0, 0.0, vector(1.0, 0.0), 1, False
    heading_a, heading_b, apart = normal, normal, origins
    for substep in range(_MOST_SUBSTEPS + 8):
        heading_a, heading_b = first.heading, second.heading
        if substep > 0 and turning > 0:
            heading_a = turned(heading_a, heading_of(turns[0] * time))
            heading_b = turned(heading_b, heading_of(turns[1] * time))
        centre_a, centre_b = turned(first.centre, heading_a), turned(second.centre, heading_b)
        apart = origins + way * time + centre_b - centre_a
        heading_b = ti.select(is_trunk, heading_a, heading_b)  # a round trunk is a square that faces the vehicle
        gap, normal, is_face_of_a, wait = separation(
            apart, way + left_of(centre_b * turns[1] - centre_a * turns[0]),
            heading_a, half_a, turns[0], heading_b, second.half, ti.select(is_trunk, turns[0], turns[1]),
        )  # fmt: skip
        touches = gap <= _MET_M
        if substep == 0:
            first_gap, touches = gap, ti.select(is_solved, touches or (gap <= TOUCH_M and wait > 1), gap <= 0)
        if not is_solved and first_gap <= 0:
            touches = touches and gap > -_MOST_POSED_DEPTH_M
            if not touches or substep > 0:
                break
            time = 1.0
        elif touches or time == 1 or (time + wait > 1 and (turning == 0 or (is_solved and time + longest > 1))):
            break
        else:
            time = ti.min(time + ti.min(wait, longest), 1.0)
    found.first_gap, found.time, found.normal = first_gap, ti.select(touches, time, 2.0), normal
    found.is_face_of_a, found.heading_a, found.heading_b, found.apart = is_face_of_a, heading_a, heading_b, apart


@func
def _flat_reach(places: Vector, gaps: Vector, approaches: Vector, has_two: Int) -> Any:
    """Of flat faces that overlap between two places: the end that strikes, and how far from there they touch and press.

    A long side that meets with one end, or swings one end in, does not press with the other.
    """
    is_first = ti.select(has_two, approaches[0] > approaches[1], gaps[0] < gaps[1])
    sign, approach = ti.select(is_first, 1.0, -1.0), ti.max(ti.select(is_first, approaches[0], approaches[1]), 0.0)
    touches = (TOUCH_M + approach * _CRUSH_SECONDS) / ti.max(sign * (gaps[1] - gaps[0]), 1e-6)
    presses = ti.min(touches, _SLOWER_SHARE * (approach + 0.01) / ti.max(sign * (approaches[0] - approaches[1]), 1e-6))
    span = sign * (places[1] - places[0])
    shares = clamp(vector(touches, presses), _LEAST_CUT_PATCH_M / ti.max(ti.abs(span), 1e-6), 1.0)
    return ti.select(is_first, places[0], places[1]), shares * span


def is_solved_pair(first: Row, second: Row) -> Int:
    """Impulses move one of the two."""
    return (first.mode <= Mode.AWAKE.value) | (second.mode <= Mode.AWAKE.value)


@func
def arm_trunk(c: Constants, s: State, first: Row, second: Row, found: Row) -> Int:
    """If the second is one, and the first has come near it. Returns whether the second then yields."""
    yields = second.mode <= Mode.AWAKE.value
    if second.mode == Mode.TRUNK.value:
        if (found.first_gap < ARMING_M or found.time < 2) and _arms_trunks(c, first):
            trunk, yields = s.trunks[second.definition], True
            trunk.attention = 2
            if ti.atomic_max(trunk.is_listed, 1) == 0:
                push(s.armed, second.definition)
                ti.atomic_add(s.counts.armed, 1)
    return yields


@func
def add_contact(
    s: Any, a: Int, b: Int, first: Row, second: Row, found: Row, motion_a: Vector, motion_b: Vector, yields_b: Int
) -> Int:
    """Append a touch that was found to `s.contacts`. Returns its row; -1 if they pass beside, or there is no room."""
    mode_b, is_solved, added = second.mode, is_solved_pair(first, second), -1
    time, normal, is_face_of_a, is_trunk = found.time, found.normal, found.is_face_of_a, mode_b == Mode.TRUNK.value
    heading_a, heading_b, apart = found.heading_a, found.heading_b, found.apart
    # From here on the face's owner is the reference, and `outward` is its normal.
    half_a, half_b = first.half - ti.select(is_solved, 0.0, OVERLAP_M), second.half
    sign = ti.select(is_face_of_a, 1.0, -1.0)
    outward = normal * sign
    places, gaps, face, is_flat, is_beside = manifold(
        apart * sign, outward,
        ti.select(is_face_of_a, heading_a, heading_b), ti.select(is_face_of_a, half_a, half_b),
        ti.select(is_face_of_a, heading_b, heading_a), ti.select(is_face_of_a, half_b, half_a),
        ti.select(mode_b == Mode.WALL.value, TOUCH_M, 0.0),  # so that the joint of two walls snags nobody
    )  # fmt: skip
    if not is_beside:
        gap = ti.min(gaps[0], gaps[1])
        deepest = ti.select(gaps[0] < gaps[1], places[0], places[1])
        middle, width = (places[0] + places[1]) / 2, ti.abs(places[1] - places[0])
        has_two = ti.max(gaps[0], gaps[1]) <= ti.max(gap, 0.0) + TOUCH_M and width > 0.05 and not is_trunk
        # Points are from a's origin.
        centre_a = turned(first.centre, heading_a)
        centre_b = turned(second.centre, ti.select(is_trunk, second.heading, heading_b))
        on_face = ti.select(is_face_of_a, centre_a, centre_a + apart) + outward * (face + gap / 2)
        place = ti.select(has_two or is_trunk, middle, deepest)
        point = on_face + left_of(outward) * place
        origin_b = centre_a + apart - centre_b
        arm_b = point - origin_b
        relative = level(motion_b) + left_of(arm_b) * motion_b[2]
        relative -= level(motion_a) + left_of(point) * motion_a[2]
        approach = -dot(relative, normal)
        approaches = approach + (places - place) * ((motion_b[2] - motion_a[2]) * sign)
        bounce = 1.0
        if has_two:  # a face that swings one end in would rock from end to end, and so lose its bounce
            approach = greatest(approaches)
            bounce = clamp(least(approaches) / ti.max(approach, 1e-6), 0.0, 1.0)

        patch_width, touching = 0.0, vector(0.0, 0.0)
        if is_flat:
            end, reach = _flat_reach(places, gaps, approaches, has_two)
            place, touching = end + reach[1] / 2, (vector(0.0, reach[0]) - reach[1] / 2) * sign
            patch_width = ti.select(width >= _LEAST_PATCH_M and not is_trunk, ti.abs(reach[1]), 0.0)
        elif mode_b == Mode.WALL.value and not is_face_of_a:  # it flattens the corner that meets it
            patch_width = 2 * ti.min(width, reach_along(heading_b, half_b, left_of(normal)) - ti.abs(deepest) + 0.1)
        struck, escape = on_face + left_of(outward) * place, left_of(unit(relative))
        escape *= ti.select(dot(apart, escape) < 0, -1.0, 1.0)
        breadth = reach_along(heading_a, first.half, escape) + reach_along(heading_b, half_b, escape)

        row = ti.atomic_add(s.counts.contacts, 1)
        if row < s.contacts.rows:
            added, contact = row, s.contacts[row]
            contact.a, contact.b, contact.touch, contact.is_solved = a, b, Touch.DRIVEN.value, is_solved
            contact.motion_a, contact.motion_b = motion_a, motion_b
            contact.normal, contact.arm_a, contact.arm_b = normal, point, arm_b
            contact.half_span, contact.gap, contact.time = ti.select(has_two, width / 2, 0.0), gap, time
            contact.yields_a, contact.yields_b = first.mode <= Mode.AWAKE.value, yields_b
            contact.approach, contact.slide = approach, dot(relative, left_of(normal))
            contact.touching, contact.corner = touching, ti.select(is_flat, 0, 1 + is_face_of_a)
            contact.escape, contact.overlap = escape, breadth - dot(apart, escape) + ti.max(gap, 0.0)
            contact.bounce, contact.least_approach = bounce, LEAST_APPROACH
            contact.surface, contact.slip = vector(1.0, 0.0), contact.slide
            contact.patch_width, contact.impulse, contact.closing, contact.shock = patch_width, 0.0, 0.0, 0.0
            contact.point_a, contact.point_b = unturned(struck, heading_a), unturned(struck - origin_b, heading_b)
            contact.push_a, contact.push_b = unturned(-normal, heading_a), unturned(normal, heading_b)
    return added


@func
def touch(c: Constants, s: State, a: Int, b: Int, origins: Vector, way: Vector, turns: Vector, arms: Int) -> None:
    """Append the contact between two bodies, if they have one as b goes that way against a and each turns."""
    first, second, found = s.bodies[a], s.bodies[b], Sweep()
    first_touch(first, second, origins, way, turns, is_solved_pair(first, second), found)
    yields_b = second.mode <= Mode.AWAKE.value
    if arms != 0:
        yields_b = arm_trunk(c, s, first, second, found)
    if found.time < 2:
        add_contact(s, a, b, first, second, found, motion_of(first), motion_of(second), yields_b)


def motion_of(body: Row) -> Vector:
    return stacked(body.velocity, body.spin)


def may_meet(first: Row, second: Row) -> Int:
    return (first.mode <= Mode.POSED.value) & (second.mode != Mode.ABSENT.value) & (second.mode != Mode.LOGGED.value)


@func
def is_in_reach(first: Row, second: Row, origins: Vector, way_a: Vector, way_b: Vector, slack: Float) -> Int:
    """A quick test, which few of the pairs that will not touch pass."""
    room = length(level(way_b - way_a)) + swing_room(first, way_a[2]) + swing_room(second, way_b[2]) + slack
    if second.mode == Mode.TRUNK.value:  # its square turns to face the vehicle
        room += ARMING_M + second.half[0]
    apart = origins + turned(second.centre, second.heading) - turned(first.centre, first.heading)
    return gap_between(apart, first.heading, first.half, second.heading, second.half) <= room


@func
def begin_contacts(s: State) -> None:
    if s.counts.stall == 0:
        s.counts.contacts = 0


@func
def end_contacts(s: State) -> None:
    is_crowded = s.counts.crashes + s.counts.contacts > s.crashes.rows
    if s.counts.stall == 0 and (s.counts.contacts > s.contacts.rows or is_crowded):
        s.counts.stall = s.phase + 1


@Kernel
def find_contacts(c: Constants, s: State) -> None:
    """In a world with no posed vehicle. It arms the dormant trunks that a vehicle has come near."""
    begin_contacts(s)
    for n in range(threads(unless_stalled(s, s.counts.pairs), 512)):
        a, b = s.pairs[n]
        if overlap(s.swept_boxes[a].low, s.swept_boxes[a].high, s.swept_boxes[b]):
            first, second = s.bodies[a], s.bodies[b]
            moves = first.mode == Mode.AWAKE.value or second.mode == Mode.AWAKE.value
            if moves and may_meet(first, second):
                way_a, way_b = motion_of(first) * c.step_seconds, motion_of(second) * c.step_seconds
                origins = apart_on_map(first, second)
                if is_in_reach(first, second, origins, way_a, way_b, TOUCH_M):
                    touch(c, s, a, b, origins, level(way_b - way_a), vector(way_a[2], way_b[2]), 1)
    end_contacts(s)
