"""Hinged parts: the pendulum with its stops and loads, and the throw of a part that falls."""

import math

from crushform_gpu.kernels.algebra import (
    about,
    composed,
    cross,
    dot,
    heading_of,
    left_of,
    length,
    quaternion,
    read,
    turned,
    unit,
    unturned,
    vector,
    whole,
    write,
)
from crushform_gpu.kernels.flight import Flight
from crushform_gpu.kernels.hashing import FALL, draw, key_of, mix
from crushform_gpu.kernels.lattice import in_cells, interpolate, resolution_of
from crushform_gpu.kernels.panes import swing_of
from crushform_gpu.kernels.reports import report
from crushform_gpu.kernels.rows import GRAVITY, Body, BodyCode, Definition, Mode, Mount, Part, Row, Shape, Vehicle, span
from crushform_gpu.kernels.runtime import Float, Floats1, Floats2, Floats3, Int, Ints1, Ints2, Kernel, ti

LOAD_SECONDS = 1 / 60  # an impulse counts as a load spread over this long, at any step size
LEAST_SLAM = 0.3  # [radians/s] a part that meets a stop more slowly just stays there
_STILL = 0.02  # [radians/s], and in radians/s^2
_LONGEST_SUBSTEP = 0.02  # [s]
_CLEARANCE_M = 0.1
SLAMMED, TORN_BY_FORCE, TORN_BY_TORQUE, SHAKEN_OFF, RESTED = range(5)


class Hinge(Row):
    """Floats (definition, part)."""

    low = span(3)  # [cm] the part's box
    high = span(3)
    lies_dented = span()
    open_angle = span()  # from here on, settings of the same name
    part_mass = span()
    break_force = span()
    break_torque = span()
    shake_off_travel = span()
    swing_damping = span()
    stop_restitution = span()


@Kernel
def swing_parts(
    swinging: Ints1,
    parts: Floats2,
    part_slots: Int,
    hinges: Floats3,
    mounts: Floats3,
    definitions: Floats2,
    shapes: Floats2,
    bodies: Floats2,
    body_codes: Ints2,
    step_seconds: Float,
    reports: Floats2,
    counter: Ints1,
) -> None:
    """Step the listed rows of `parts`. Reports are rows of the place in that list, what happened, and a value."""
    ti.loop_config(block_dim=128)
    for n in range(swinging.shape[0]):
        row = swinging[n]
        body = row // part_slots
        part, d = row - body * part_slots, body_codes[body, BodyCode.definition]
        hinge, mount = whole(definitions, d, Definition.kind) * part_slots + part, whole(parts, row, Part.mount)
        scale = read(3, shapes, body, Shape.scale) / 100
        pin, axis = read(3, mounts, hinge, mount, Mount.pin) * scale, read(3, mounts, hinge, mount, Mount.axis)
        closed_arm = read(3, mounts, hinge, mount, Mount.arm) * scale
        along = axis * dot(axis, closed_arm)
        radial, sideways = closed_arm - along, cross(axis, closed_arm)
        gyration = mounts[hinge, mount, Mount.gyration] * dot(scale, scale) / 3
        inertia = ti.max(gyration + dot(radial, radial), 1e-6)  # per kg
        stop = mounts[hinge, mount, Mount.open_angle]
        if stop == 0:
            stop = hinges[d, part, Hinge.open_angle] * (math.pi / 180)

        # In the body's axes, per kg: a steady pull, and the jolt of this step's contacts.
        pull, jolt = vector(0.0, 0.0, -GRAVITY), vector(0.0, 0.0, 0.0)
        mode, turn = body_codes[body, BodyCode.mode], heading_of(parts[row, Part.angle])
        is_moving = mode == Mode.AWAKE.value
        if is_moving or mode == Mode.POSED.value:
            heading, spin = read(2, bodies, body, Body.heading), bodies[body, Body.spin]
            centre = pin + along + radial * turn[0] + sideways * turn[1]
            lever = vector(centre[0], centre[1])
            steady = unturned(read(2, bodies, body, Body.pull), heading) + left_of(lever) * bodies[body, Body.pull + 2]
            steady -= lever * (spin * spin)
            sudden = unturned(read(2, bodies, body, Body.kick), heading) + left_of(lever) * bodies[body, Body.kick + 2]
            pull, jolt = vector(-steady[0], -steady[1], -GRAVITY), vector(-sudden[0], -sudden[1], 0.0)

        angle, rate, swung, slam, stopped = parts[row, Part.angle], parts[row, Part.rate], 0.0, 0.0, 0.0
        substeps = int(ti.ceil(step_seconds / _LONGEST_SUBSTEP))
        seconds = step_seconds / substeps
        arm, turning = closed_arm, 0.0
        for substep in range(substeps):
            if substep > 0:
                turn = heading_of(angle)
            cosine, sine = turn[0], turn[1]
            arm, path = along + radial * cosine + sideways * sine, sideways * cosine - radial * sine
            turning = dot(path, pull) / inertia
            rate += turning * seconds + ti.select(substep == 0, dot(path, jolt) / inertia, 0.0)
            rate /= 1 + hinges[d, part, Hinge.swing_damping] * seconds
            reached = angle + rate * seconds
            if reached < 0 or reached > stop:
                # Only a part that was off its stop can slam into it.
                is_slam = ti.abs(rate) >= LEAST_SLAM + ti.abs(turning) * seconds and ti.select(
                    rate < 0, angle > 0, angle < stop
                )
                rebound = ti.select(is_slam, -rate * hinges[d, part, Hinge.stop_restitution], 0.0)
                slam = ti.max(slam, ti.select(is_slam, ti.abs(rate), 0.0))
                stopped = ti.max(stopped, ti.select(is_slam, ti.abs(rate - rebound), 0.0))
                reached, rate, turning = ti.select(reached < 0, 0.0, stop), rebound, 0.0
            swung += ti.abs(reached - angle)
            angle = reached
        settling = parts[row, Part.settling]
        travel = parts[row, Part.travel] + swung
        write(parts, row, Part.angle, vector(angle, rate, travel, ti.max(settling - 1, 0.0)))

        if slam > 0:
            report(reports, counter, n, SLAMMED, slam * length(radial))
        if settling == 0:
            mass, load = hinges[d, part, Hinge.part_mass], pull + jolt / LOAD_SECONDS
            force = mass * length(load + (arm - along) * (rate * rate))
            moment = cross(arm, load)
            # The hinge turns freely about its axis, but for what a stop takes.
            free = axis * dot(axis, moment)
            held = ti.select(rate == 0, free, axis * (inertia * stopped / LOAD_SECONDS))
            torque = mass * length(moment - free + held)
            limit = hinges[d, part, Hinge.shake_off_travel]
            if 0 < hinges[d, part, Hinge.break_force] < force:
                report(reports, counter, n, TORN_BY_FORCE, force)
            elif 0 < hinges[d, part, Hinge.break_torque] < torque:
                report(reports, counter, n, TORN_BY_TORQUE, torque)
            elif 0 < limit < travel * (180 / math.pi):
                report(reports, counter, n, SHAKEN_OFF, travel * (180 / math.pi))
            elif not is_moving and ti.abs(rate) < _STILL and ti.abs(turning) < _STILL:
                parts[row, Part.rate] = 0.0
                report(reports, counter, n, RESTED, 0.0)


@Kernel
def bound_parts(
    page: Floats1, starts: Ints1, chosen: Ints1, bounds: Floats2, part_slots: Int, vehicles: Ints2, shapes: Floats2,
    definitions: Floats2, hinges: Floats3, outlines: Floats3,
) -> None:  # fmt: skip
    """The least and greatest corner [cm] of each chosen part in its closed pose, dented if it lies so."""
    for n in range(chosen.shape[0]):
        body = chosen[n] // part_slots
        part, d = chosen[n] - body * part_slots, vehicles[body, Vehicle.definition]
        hinge, scale = whole(definitions, d, Definition.kind) * part_slots + part, read(3, shapes, body, Shape.scale)
        start = ti.select(hinges[d, part, Hinge.lies_dented] != 0, starts[n], -1)
        low, high = vector(1e30, 1e30, 1e30), vector(-1e30, -1e30, -1e30)
        for sample in range(outlines.shape[1]):
            rest = read(3, outlines, hinge, sample, 0)
            point = rest * scale + interpolate(
                page, start, resolution_of(definitions, d), in_cells(definitions, d, rest)
            )
            low, high = ti.min(low, point), ti.max(high, point)
        write(bounds, n, 0, low)
        write(bounds, n, 3, high)


@Kernel
def throw_parts(
    chosen: Ints1, bounds: Floats2, motion: Floats2, flights: Floats2, parts: Floats2, part_slots: Int, mounts: Floats3,
    vehicles: Ints2, shapes: Floats2, definitions: Floats2,
) -> None:  # fmt: skip
    """Throw each part just hard enough to land clear of its body. `motion` is the body's heading, velocity and spin."""
    for n in range(chosen.shape[0]):
        body = chosen[n] // part_slots
        part, d = chosen[n] - body * part_slots, vehicles[body, Vehicle.definition]
        scale, heading = read(3, shapes, body, Shape.scale), read(2, motion, n, 0)
        _, angle, pin, axis = swing_of(
            parts, mounts, part_slots, body, whole(definitions, d, Definition.kind), part, scale
        )
        half = (read(3, bounds, n, 3) - read(3, bounds, n, 0)) / 200
        centre = (pin + about((read(3, bounds, n, 0) + read(3, bounds, n, 3)) / 2 - pin, axis, angle)) / 100
        key = mix(mix(mix(key_of(vehicles[body, Vehicle.key]), FALL), vehicles[body, Vehicle.dent_count]), part)

        flat = vector(centre[0], centre[1])
        body_half = read(2, definitions, d, Definition.box_high) * vector(scale[0], scale[1]) / 100
        inside = body_half - ti.abs(flat)  # how far the part's middle is from each pair of sides
        away = ti.select(flat + (draw(key, 0) - 0.5) * 0.2 < 0, -1.0, 1.0)
        outward = ti.select(inside[0] < inside[1], vector(away[0], 0.0), vector(0.0, away[1]))
        distance = ti.max(ti.min(inside[0], inside[1]) + length(half) + _CLEARANCE_M, _CLEARANCE_M)
        rising = 1.0 + 1.5 * ti.max(ti.min(inside[0], inside[1]), 0.0)
        drop = ti.max(centre[2] - ti.min(half[0], half[1], half[2]), 0.0)
        aloft = (rising + ti.sqrt(rising * rising + 2 * GRAVITY * drop)) / GRAVITY
        place = turned(centre, heading)
        velocity = turned(outward * (distance / aloft), heading) + read(2, motion, n, 2)
        velocity += left_of(vector(place[0], place[1])) * motion[n, 4]
        tumble = turned(left_of(outward), heading) * 2 + (vector(draw(key, 1), draw(key, 2)) - 0.5)
        yaw = quaternion(vector(0.0, 0.0, 1.0), ti.atan2(heading[1], heading[0]))
        write(flights, n, Flight.position, place)
        write(flights, n, Flight.velocity, vector(velocity[0], velocity[1], rising))
        write(flights, n, Flight.rotation, unit(composed(yaw, quaternion(axis, angle))))
        write(flights, n, Flight.spin, vector(tumble[0], tumble[1], 2 * draw(key, 3) - 1))
        write(flights, n, Flight.half, half)
        flights[n, Flight.mesh] = 0.0
