"""The narrow phase: when and where two boxes touch during a step, and which bodies must be solved together."""

from typing import Any

from crushform_gpu.kernels.algebra import clamp, dot, heading_of, left_of, length, read, turned, unturned, vector, write
from crushform_gpu.kernels.rows import CELL_M, Body, BodyCode, Definition, Mode, Row, span
from crushform_gpu.kernels.runtime import (
    Float,
    Floats2,
    Int,
    Ints1,
    Ints2,
    Kernel,
    Shared,
    Vector,
    func,
    on_cpu,
    ti,
    traced,
)
from crushform_gpu.kernels.trunks import Trunk

TOUCH_M = 0.02  # bodies this near have not parted
OVERLAP_M = 1e-3  # a posed pair overlaps from this deep on, so that poses that just touch are no crash
_FLAT_SINE = 0.17  # faces within 10 degrees meet as a patch
_LEAST_PATCH_M = 0.25  # a narrower overlap, as with the end of a wall, is a point
_ARM_M = 0.5  # a vehicle this near arms a trunk
_TURN_PER_SUBSTEP, _MOST_SUBSTEPS = 0.03, 64  # [radians] along a posed path
_FAST_CLOSING = 2.0  # [m/s]
CLOSING_REACH_M = 5.0  # how far off a fast vehicle holds a torn part


class Contact(Row):
    """Floats. The normal points from body a to body b."""

    normal = span(2)
    arm_a = span(2)  # [m] from each body's origin to the contact
    arm_b = span(2)
    half_span = span()  # [m] of the two points that a flat contact has; 0 for one
    gap = span()  # [m] under 0: an overlap
    time = span()  # of touching, as a share of the step
    yields = span(2)  # 1 for a body that impulses move
    pushes = span(3)  # [N s] at the two points, and along the face: the solver's
    impulse = span()  # [N s] from here on, what a crash needs
    approach = span()  # [m/s] at the contact, before the impulse
    closing = span()  # [m/s] after it: of the two origins, or of the far end of a patch
    slide = span()  # [m/s] of b against a, to the left of the normal
    patch_width = span()  # [m] 0: a point
    point_a = span(2)  # [m] in each body's own axes
    point_b = span(2)
    push_a = span(2)  # the way that each body's metal is pushed, in its own axes
    push_b = span(2)
    shock = span()  # [m/s] the fastest approach in its island


class ContactCode(Row):
    """Ints, beside Contact."""

    a = span()
    b = span()
    island = span()  # -1: no impulse moves either body
    is_posed = span()  # 1: a posed vehicle's first touch; 2: a later one
    is_listed = span()  # both bodies are


@traced
def origin_to_origin(bodies: Any, codes: Any, a: Int, b: Int) -> Vector:
    cells = read(2, codes, b, BodyCode.cell) - read(2, codes, a, BodyCode.cell)
    return cells * CELL_M + (read(2, bodies, b, Body.offset) - read(2, bodies, a, Body.offset))


@traced
def _reach(heading: Vector, half: Vector, axis: Vector) -> Float:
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
        reach = _reach(heading_a, half_a, axis) + _reach(heading_b, half_b, axis)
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
def _manifold(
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
    face, width = _reach(heading, half, normal), _reach(heading, half, along)
    places = vector(dot(first, along), dot(second, along))
    gaps = vector(dot(first, normal), dot(second, normal)) - face
    clipped = clamp(places, -width, width)
    slope = (gaps[1] - gaps[0]) / (places[1] - places[0])
    is_flat = ti.abs(slope) < _FLAT_SINE
    edge = width + OVERLAP_M - ti.select(is_flat, graze, 0.0)
    is_beside = ti.min(places[0], places[1]) > edge or ti.max(places[0], places[1]) < -edge
    return clipped, gaps + (clipped - places) * slope, face, is_flat, is_beside


@func
def _root(codes: Shared, body: Int) -> Int:
    while codes[body, BodyCode.island] != body:
        body = codes[body, BodyCode.island]
    return body


@func
def _arms_trunks(bodies: Shared, codes: Shared, definitions: Shared, vehicle: Int) -> Int:
    d = codes[vehicle, BodyCode.definition]
    is_fast = length(read(2, bodies, vehicle, Body.velocity)) * 100 > definitions[d, Definition.tree_arm_min_speed_cm_s]
    return definitions[d, Definition.breaks_props] != 0 and (
        codes[vehicle, BodyCode.mode] == Mode.AWAKE.value or is_fast
    )


@func
def _touch(
    bodies: Shared, codes: Shared, definitions: Shared, trunks: Shared, contacts: Shared, contact_codes: Shared,
    counter: Shared, armed: Shared, armed_counter: Shared, a: Int, b: Int, origins: Vector, whole_way: Vector,
) -> None:  # fmt: skip
    mode_a, mode_b = codes[a, BodyCode.mode], codes[b, BodyCode.mode]
    is_trunk = mode_b == Mode.TRUNK.value
    yields_a, yields_b = mode_a <= Mode.AWAKE.value, mode_b <= Mode.AWAKE.value
    is_posed = mode_a == Mode.POSED.value or mode_b == Mode.POSED.value
    is_solved = yields_a or yields_b
    turn_a = ti.select(mode_a == Mode.POSED.value, bodies[a, Body.path + 2], 0.0)
    turn_b = ti.select(mode_b == Mode.POSED.value, bodies[b, Body.path + 2], 0.0)
    substeps = ti.min(int(ti.ceil((ti.abs(turn_a) + ti.abs(turn_b)) / _TURN_PER_SUBSTEP)), _MOST_SUBSTEPS)
    slack = ti.select(is_solved, TOUCH_M, 0.0)
    half_a, half_b = read(2, bodies, a, Body.half) - ti.select(is_solved, 0.0, OVERLAP_M), read(2, bodies, b, Body.half)
    way = whole_way / ti.max(substeps, 1)

    time, first_gap, normal, is_face_of_a = 2.0, 0.0, vector(1.0, 0.0), 1
    heading_a, heading_b, centre_a, centre_b, apart = normal, normal, normal, normal, origins
    for substep in range(substeps + 1):
        done = substep / ti.max(substeps, 1)
        heading_a, heading_b = read(2, bodies, a, Body.heading), read(2, bodies, b, Body.heading)
        if substep > 0:
            heading_a, heading_b = (
                turned(heading_a, heading_of(turn_a * done)),
                turned(heading_b, heading_of(turn_b * done)),
            )
        centre_a, centre_b = (
            turned(read(2, bodies, a, Body.centre), heading_a),
            turned(read(2, bodies, b, Body.centre), heading_b),
        )
        if is_trunk:  # a round trunk is met as a square that always faces the vehicle
            heading_b = heading_a
        apart = origins + way * substep + centre_b - centre_a
        ahead = ti.select(substep == substeps and substeps > 0, 0.0, way)
        gap, touch, normal, is_face_of_a = sweep(apart, ahead, heading_a, half_a, heading_b, half_b, slack)
        if substep == 0:
            first_gap = gap
        if touch <= 1:
            time, apart = done + touch / ti.max(substeps, 1), apart + ahead * touch
            break

    if is_trunk and (first_gap < _ARM_M or time < 2) and _arms_trunks(bodies, codes, definitions, a):
        trunk = codes[b, BodyCode.definition]
        yields_b = True
        if ti.atomic_max(trunks[trunk, Trunk.attention], 2.0) == 0:
            armed[ti.atomic_add(armed_counter[0], 1), 0] = trunk
    if time < 2 and (is_solved or first_gap > 0):
        # From here on the face's owner is the reference, and `outward` is its normal.
        sign = ti.select(is_face_of_a, 1.0, -1.0)
        outward = normal * sign
        places, gaps, face, is_flat, is_beside = _manifold(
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
            on_face = ti.select(is_face_of_a, centre_a, centre_a + apart) + outward * (face + gap / 2)
            point = on_face + left_of(outward) * ti.select(has_two or is_trunk, middle, deepest)
            struck = on_face + left_of(outward) * ti.select(is_flat, middle, deepest)
            patch_width = ti.select(is_flat and width >= _LEAST_PATCH_M and not is_trunk, width, 0.0)
            if mode_b == Mode.WALL.value and not is_face_of_a and not is_flat:  # it flattens the corner that meets it
                patch_width = 2 * ti.min(width, _reach(heading_b, half_b, left_of(normal)) - ti.abs(deepest) + 0.1)
            origin_b = centre_a + apart - centre_b
            arm_b = point - origin_b
            relative = read(2, bodies, b, Body.velocity) + left_of(arm_b) * bodies[b, Body.spin]
            relative -= read(2, bodies, a, Body.velocity) + left_of(point) * bodies[a, Body.spin]

            c = ti.atomic_add(counter[0], 1)
            write(contacts, c, Contact.normal, vector(normal[0], normal[1], point[0], point[1], arm_b[0], arm_b[1]))
            write(
                contacts,
                c,
                Contact.half_span,
                vector(ti.select(has_two, width / 2, 0.0), gap, time, float(yields_a), float(yields_b)),
            )
            write(contacts, c, Contact.pushes, vector(0.0, 0.0, 0.0, 0.0, -dot(relative, normal), 0.0))
            write(contacts, c, Contact.slide, vector(dot(relative, left_of(normal)), patch_width))
            write(contacts, c, Contact.point_a, unturned(struck, heading_a))
            write(contacts, c, Contact.point_b, unturned(struck - origin_b, heading_b))
            write(contacts, c, Contact.push_a, unturned(-normal, heading_a))
            write(contacts, c, Contact.push_b, unturned(normal, heading_b))
            contacts[c, Contact.shock] = 0.0
            posed = ti.select(is_posed, ti.select(first_gap > -TOUCH_M, 1, 2), 0)
            is_listed = codes[a, BodyCode.is_listed] != 0 and (
                codes[b, BodyCode.is_listed] != 0 or mode_b > Mode.AWAKE.value
            )
            write(
                contact_codes,
                c,
                0,
                vector(a, b, ti.select(is_solved, ti.select(yields_a, a, b), -1), posed, int(is_listed)),
            )
            codes[a, BodyCode.island], codes[b, BodyCode.island] = a, b


@Kernel
def find_contacts(
    pairs: Ints2, pair_count: Int, bodies: Floats2, codes: Ints2, definitions: Floats2, trunks: Floats2,
    step_seconds: Float, contacts: Floats2, contact_codes: Ints2, counter: Ints1, armed: Ints2, armed_counter: Ints1,
    even_asleep: Int,
) -> None:  # fmt: skip
    """Append the pairs that touch in this step, and the dormant trunks that a vehicle has come near."""
    ti.loop_config(block_dim=256)
    for pair in range(pair_count):
        a, b = pairs[pair, 0], pairs[pair, 1]
        mode_a, mode_b = codes[a, BodyCode.mode], codes[b, BodyCode.mode]
        is_astir = mode_a == Mode.AWAKE.value or mode_b == Mode.AWAKE.value or even_asleep != 0
        if mode_a == Mode.POSED.value or mode_b == Mode.POSED.value:
            is_astir = is_astir or length(read(3, bodies, a, Body.path)) + length(read(3, bodies, b, Body.path)) > 0
        if is_astir and mode_a <= Mode.POSED.value and mode_b != Mode.ABSENT.value and mode_b != Mode.LOGGED.value:
            way_a, way_b = (
                read(2, bodies, a, Body.velocity) * step_seconds,
                read(2, bodies, b, Body.velocity) * step_seconds,
            )
            if mode_a == Mode.POSED.value:
                way_a = read(2, bodies, a, Body.path)
            if mode_b == Mode.POSED.value:
                way_b = read(2, bodies, b, Body.path)
            # Most pairs fail this: b's bounding circle against a's box, each grown by all that it may move.
            origins = origin_to_origin(bodies, codes, a, b)
            reach = (
                length(read(2, bodies, b, Body.half))
                + ti.abs(bodies[b, Body.centre])
                + ti.abs(bodies[b, Body.centre + 1])
            )
            reach += ti.select(mode_b == Mode.TRUNK.value, _ARM_M, TOUCH_M) + length(way_b - way_a)
            if mode_a == Mode.POSED.value:
                reach += length(read(2, bodies, a, Body.half)) * ti.min(ti.abs(bodies[a, Body.path + 2]), 1.0)
            local = unturned(origins, read(2, bodies, a, Body.heading)) - read(2, bodies, a, Body.centre)
            beyond = ti.abs(local) - read(2, bodies, a, Body.half)
            if ti.max(beyond[0], beyond[1]) <= reach:
                _touch(
                    bodies, codes, definitions, trunks, contacts, contact_codes, counter, armed, armed_counter, a, b,
                    origins, way_b - way_a,
                )  # fmt: skip


@Kernel
def join_islands(contacts: Floats2, contact_codes: Ints2, count: Int, codes: Ints2, unjoined: Ints1) -> None:
    """Label each contact with the least body that it is linked to through bodies that impulses move.

    Software Vulkan cuts a loop with an atomic short, so off the CPU `unjoined` says whether to launch this again.
    """
    for c in range(count):
        if contacts[c, Contact.yields] != 0 and contacts[c, Contact.yields + 1] != 0:
            first = _root(codes, contact_codes[c, ContactCode.a])
            second = _root(codes, contact_codes[c, ContactCode.b])
            while first != second:  # hang the greater on the lesser; if it hung on another already, join that one too
                greater, lesser = ti.max(first, second), ti.min(first, second)
                former = ti.atomic_min(codes[greater, BodyCode.island], lesser)
                first, second = ti.select(former == greater, lesser, former), lesser
    for c in range(count):
        if contact_codes[c, ContactCode.island] >= 0:
            contact_codes[c, ContactCode.island] = _root(codes, contact_codes[c, ContactCode.island])
        if ti.static(not on_cpu()):
            is_link = contacts[c, Contact.yields] != 0 and contacts[c, Contact.yields + 1] != 0
            if is_link and contact_codes[c, ContactCode.island] != _root(codes, contact_codes[c, ContactCode.b]):
                unjoined[0] = 1


@Kernel
def probe_places(
    pairs: Ints2, pair_count: Int, anchors: Ints1, places: Floats2, taken: Ints1, bodies: Floats2, codes: Ints2
) -> None:
    """Mark each place that another vehicle is near, or is closing on fast.

    A place is a box in its anchor body's axes: middle, half size, margin [m], and how far ahead [s] to look.
    """
    for pair in range(pair_count):
        n, other = pairs[pair, 0], pairs[pair, 1]
        if codes[other, BodyCode.mode] <= Mode.POSED.value:
            heading, other_heading = read(2, bodies, anchors[n], Body.heading), read(2, bodies, other, Body.heading)
            apart = origin_to_origin(bodies, codes, anchors[n], other) - turned(read(2, places, n, 0), heading)
            apart += turned(read(2, bodies, other, Body.centre), other_heading)
            velocity = read(2, bodies, other, Body.velocity) - read(2, bodies, anchors[n], Body.velocity)
            speed = length(velocity)
            way = velocity * ti.select(
                speed > _FAST_CLOSING, ti.min(places[n, 5], CLOSING_REACH_M / (speed + 1e-6)), 0.0
            )
            _, time, _, _ = sweep(
                apart,
                way,
                heading,
                read(2, places, n, 2),
                other_heading,
                read(2, bodies, other, Body.half),
                places[n, 4],
            )
            if time <= 1:
                ti.atomic_max(taken[n], 1)
