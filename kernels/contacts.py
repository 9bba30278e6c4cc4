"""The narrow phase: which pairs touch during a step, when, and where."""

from typing import Any

from crushform_gpu.kernels.algebra import dot, greatest, heading_of, left_of, length, level, turned, unturned, vector
from crushform_gpu.kernels.broad_phase import ARMING_M, overlap
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Float, Int, Kernel, Row, Vector, func, threads
from crushform_gpu.kernels.overlaps import OVERLAP_M, manifold, reach_along, sweep
from crushform_gpu.kernels.state import Mode, State, Touch, apart_on_map, steps_since, unless_stalled
from crushform_gpu.kernels.tables import push

TOUCH_M = 0.02  # bodies this near have not parted
_LEAST_PATCH_M = 0.25  # a narrower overlap, as with the end of a wall, is a point
_TURN_PER_SUBSTEP, _MOST_SUBSTEPS = 0.03, 64  # [radians] along a posed path


@func
def _arms_trunks(c: Constants, vehicle: Row) -> Int:
    definition = c.definitions[vehicle.definition]
    is_fast = length(vehicle.velocity) * 100 > definition.tree_arm_min_speed_cm_s
    return definition.breaks_props != 0 and (vehicle.mode == Mode.AWAKE.value or is_fast)


@func
def _has_just_appeared(c: Constants, s: State, body: Int) -> Int:
    is_new = 0
    if body < c.vehicle_count:
        vehicle = s.vehicles[body]
        is_new = vehicle.has_pose != 0 and vehicle.path_steps == 0 and steps_since(s, vehicle.posed_at) == 0
    return is_new


@func
def _first_touch(first: Row, second: Row, origins: Vector, whole_way: Vector, is_solved: Int) -> Any:
    """Follow two boxes through the step. Returns the gap at its start, the time of touching (2: never), the normal,
    whether that is a face of the first, and at that moment their headings and the way between their boxes' centres.
    """
    turn_a = ti.select(first.mode == Mode.POSED.value, first.path[2], 0.0)
    turn_b = ti.select(second.mode == Mode.POSED.value, second.path[2], 0.0)
    substeps = ti.min(int(ti.ceil((ti.abs(turn_a) + ti.abs(turn_b)) / _TURN_PER_SUBSTEP)), _MOST_SUBSTEPS)
    slack, half_a = ti.select(is_solved, TOUCH_M, 0.0), first.half - ti.select(is_solved, 0.0, OVERLAP_M)
    way = whole_way / ti.max(substeps, 1)
    time, first_gap, normal, is_face_of_a = 2.0, 0.0, vector(1.0, 0.0), 1
    heading_a, heading_b, apart = normal, normal, origins
    for substep in range(substeps + 1):
        done = substep / ti.max(substeps, 1)
        heading_a, heading_b = first.heading, second.heading
        if substep > 0:
            heading_a = turned(heading_a, heading_of(turn_a * done))
            heading_b = turned(heading_b, heading_of(turn_b * done))
        apart = origins + way * substep + turned(second.centre, heading_b) - turned(first.centre, heading_a)
        if second.mode == Mode.TRUNK.value:  # a round trunk is met as a square that always faces the vehicle
            heading_b = heading_a
        ahead = ti.select(substep == substeps and substeps > 0, 0.0, way)
        gap, touch, normal, is_face_of_a = sweep(apart, ahead, heading_a, half_a, heading_b, second.half, slack)
        if substep == 0:
            first_gap = gap
        if touch <= 1:
            time, apart = done + touch / ti.max(substeps, 1), apart + ahead * touch
            break
    return first_gap, time, normal, is_face_of_a, heading_a, heading_b, apart


@func
def touch(c: Constants, s: State, a: Int, b: Int, origins: Vector, way: Vector, arms: Int) -> None:
    """Append the contact between two bodies, if they have one as b goes that way against a."""
    first, second = s.bodies[a], s.bodies[b]
    mode_a, mode_b = first.mode, second.mode
    is_trunk = mode_b == Mode.TRUNK.value
    yields_a, yields_b = mode_a <= Mode.AWAKE.value, mode_b <= Mode.AWAKE.value
    is_solved = yields_a or yields_b
    first_gap, time, normal, is_face_of_a, heading_a, heading_b, apart = _first_touch(
        first, second, origins, way, is_solved
    )
    if is_trunk and arms != 0 and (first_gap < ARMING_M or time < 2) and _arms_trunks(c, first):
        trunk, yields_b = s.trunks[second.definition], True
        trunk.attention = 2
        if ti.atomic_max(trunk.is_listed, 1) == 0:
            push(s.armed, second.definition)
            ti.atomic_add(s.counts.armed, 1)
    if time < 2 and (is_solved or first_gap > 0):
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
            point = on_face + left_of(outward) * ti.select(has_two or is_trunk, middle, deepest)
            struck = on_face + left_of(outward) * ti.select(is_flat, middle, deepest)
            patch_width = ti.select(is_flat and width >= _LEAST_PATCH_M and not is_trunk, width, 0.0)
            if mode_b == Mode.WALL.value and not is_face_of_a and not is_flat:  # it flattens the corner that meets it
                patch_width = 2 * ti.min(width, reach_along(heading_b, half_b, left_of(normal)) - ti.abs(deepest) + 0.1)
            origin_b = centre_a + apart - centre_b
            arm_b = point - origin_b
            relative = second.velocity + left_of(arm_b) * second.spin
            relative -= first.velocity + left_of(point) * first.spin

            sort = Touch.DRIVEN.value
            if mode_a == Mode.POSED.value or mode_b == Mode.POSED.value:
                # Appearing is no hit, even in another's way.
                is_later = first_gap <= -TOUCH_M or _has_just_appeared(c, s, a) or _has_just_appeared(c, s, b)
                sort = ti.select(is_later, Touch.LATER.value, Touch.FIRST.value)
            row = ti.atomic_add(s.counts.contacts, 1)
            if row < s.contacts.rows:
                contact = s.contacts[row]
                contact.a, contact.b, contact.touch, contact.is_solved = a, b, sort, is_solved
                contact.normal, contact.arm_a, contact.arm_b = normal, point, arm_b
                contact.half_span, contact.gap, contact.time = ti.select(has_two, width / 2, 0.0), gap, time
                contact.yields_a, contact.yields_b = yields_a, yields_b
                contact.approach, contact.slide = -dot(relative, normal), dot(relative, left_of(normal))
                contact.patch_width, contact.impulse, contact.closing, contact.shock = patch_width, 0.0, 0.0, 0.0
                contact.point_a, contact.point_b = unturned(struck, heading_a), unturned(struck - origin_b, heading_b)
                contact.push_a, contact.push_b = unturned(-normal, heading_a), unturned(normal, heading_b)


def _way(body: Row, seconds: Float) -> Vector:
    return ti.select(body.mode == Mode.POSED.value, level(body.path), body.velocity * seconds)


@Kernel
def find_contacts(c: Constants, s: State, at_rest: Int) -> None:
    """Also arms the dormant trunks that a vehicle has come near. `at_rest` finds what touches as things stand."""
    if s.counts.stall == 0:
        s.counts.contacts = 0
    for n in range(threads(unless_stalled(s, s.counts.pairs), 512)):
        a, b = s.pairs[n]
        if overlap(s.swept_boxes[a].low, s.swept_boxes[a].high, s.swept_boxes[b]):
            first, second = s.bodies[a], s.bodies[b]
            mode_a, mode_b = first.mode, second.mode
            moves = mode_a == Mode.AWAKE.value or mode_b == Mode.AWAKE.value or at_rest != 0
            if mode_a == Mode.POSED.value or mode_b == Mode.POSED.value:
                moves = moves or length(first.path) + length(second.path) > 0
            if moves and mode_a <= Mode.POSED.value and mode_b != Mode.ABSENT.value and mode_b != Mode.LOGGED.value:
                seconds = ti.select(at_rest, 0.0, c.step_seconds)
                origins, way = apart_on_map(first, second), _way(second, seconds) - _way(first, seconds)
                # b's bounding circle against a's box, each grown by all that it may move.
                reach = length(second.half) + ti.abs(second.centre[0]) + ti.abs(second.centre[1])
                reach += ti.select(mode_b == Mode.TRUNK.value, ARMING_M, TOUCH_M) + length(way)
                if mode_a == Mode.POSED.value:
                    reach += length(first.half) * ti.min(ti.abs(first.path[2]), 1.0)
                if greatest(ti.abs(unturned(origins, first.heading) - first.centre) - first.half) <= reach:
                    touch(c, s, a, b, origins, way, at_rest == 0)
    is_crowded = 2 * (s.counts.crash_slots + s.counts.contacts) > s.crashes.rows and at_rest == 0
    if s.counts.stall == 0 and (s.counts.contacts > s.contacts.rows or is_crowded):
        s.counts.stall = s.phase + 1
