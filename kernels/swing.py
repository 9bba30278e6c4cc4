"""Hinged parts that have come loose: the pendulum, with its stops and its loads."""

import math
from typing import Any

from crushform_gpu.kernels.algebra import cross, dot, heading_of, left_of, length, level, stacked, unturned, vector
from crushform_gpu.kernels.constants import GRAVITY, Constants
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.judge import measure
from crushform_gpu.kernels.lattice import Bank, is_in
from crushform_gpu.kernels.launch import Int, Kernel, Row, func, short_pass, threads
from crushform_gpu.kernels.messages import Signal, report_value
from crushform_gpu.kernels.state import Mode, PartState, State, unless_stalled
from crushform_gpu.kernels.tables import push, renew

LOAD_SECONDS = 1 / 60  # an impulse counts as a load spread over this long, at any step size
LEAST_SLAM = 0.3  # [radians/s] a part that meets a stop more slowly just stays there
_STILL = 0.02  # [radians/s], and in radians/s^2
_LONGEST_SUBSTEP = 0.02  # [s]


@func
def _start_part(s: State, row: Int) -> None:
    part = s.parts[row]
    part.is_moving = 1
    ti.atomic_add(s.counts.moving_parts, 1)
    if part.is_listed == 0:
        part.is_listed = 1
        push(s.swinging, row)
        ti.atomic_add(s.counts.swinging, 1)


@func
def stop_part(s: State, part: Row) -> None:
    """It stays in the list until that is sifted."""
    if part.is_moving != 0:
        part.is_moving = 0
        ti.atomic_sub(s.counts.moving_parts, 1)


@func
def wake_parts(c: Constants, s: State, vehicle: Int) -> None:
    """The vehicle has begun to move, so its swinging parts may."""
    if s.vehicles[vehicle].has_loose_parts != 0:
        for row in range(vehicle * c.part_slots, (vehicle + 1) * c.part_slots):
            if s.parts[row].state == PartState.SWINGING.value and s.parts[row].is_moving == 0:
                _start_part(s, row)


@Kernel
def sift_swinging(s: State) -> None:
    renew(s.swinging, 1)
    for n in range(short_pass(s.swinging.extent.old_count)):
        row = s.swinging.items[s.swinging.extent.old_first + n]
        s.parts[row].is_listed = s.parts[row].is_moving
        if s.parts[row].is_moving != 0:
            push(s.swinging, row)
    s.counts.swinging = s.swinging.extent.count


@Kernel
def loosen_parts(c: Constants, s: State, bank: Bank, commands: Any, count: Int) -> None:
    """Each springs open on the least dented of its mounts."""
    for n in range(threads(count)):
        command = commands[n]
        if is_in(bank, command.owner):
            vehicle, part = s.vehicles[command.owner], s.parts[command.row]
            hinge = c.hinges[vehicle.definition * c.part_slots + command.unit]
            mounts = c.parts[c.definitions[vehicle.definition].kind * c.part_slots + command.unit].mount_count
            chosen, least = 0, 1e30
            for mount in range(ti.select(mounts > 1, mounts, 0)):
                most, mean, _ = measure(c, s, bank, vehicle, c.slots.mounts + command.unit * c.mount_slots + mount)
                if most + 1e-3 * mean < least:  # the mean settles a tie
                    chosen, least = mount, most + 1e-3 * mean
            part.state, part.mount, part.angle, part.travel = PartState.SWINGING.value, chosen, 0.0, 0.0
            part.rate, part.settling, vehicle.has_loose_parts = hinge.spring_open, hinge.settle_steps, 1
            _start_part(s, command.row)


@func
def _swing(c: Constants, s: State, row: Int, part: Row) -> None:
    n = ti.raw_div(row, c.part_slots)
    number, body = row - n * c.part_slots, s.bodies[n]
    hinge, scale = c.hinges[body.definition * c.part_slots + number], s.vehicles[n].scale / 100
    mount = c.mounts[(c.definitions[body.definition].kind * c.part_slots + number) * c.mount_slots + part.mount]
    pin, axis, closed_arm = mount.pin * scale, mount.axis, mount.arm * scale
    along = axis * dot(axis, closed_arm)
    radial, sideways = closed_arm - along, cross(axis, closed_arm)
    inertia = ti.max(mount.gyration * dot(scale, scale) / 3 + dot(radial, radial), 1e-6)  # per kg
    stop = ti.select(mount.open_angle == 0, hinge.open_angle * (math.pi / 180), mount.open_angle)

    # In the body's axes, per kg: a steady pull, and the jolt of this step's contacts.
    pull, jolt = vector(0.0, 0.0, -GRAVITY), vector(0.0, 0.0, 0.0)
    angle, rate, turn = part.angle, part.rate, heading_of(part.angle)
    is_driven = body.mode == Mode.AWAKE.value
    if is_driven or body.mode == Mode.POSED.value:
        heading, lever = body.heading, level(pin + along + radial * turn[0] + sideways * turn[1])
        steady = unturned(level(body.acceleration), heading) + left_of(lever) * body.acceleration[2]
        steady -= lever * (body.spin * body.spin)
        sudden = unturned(level(body.last_delta_v), heading) + left_of(lever) * body.last_delta_v[2]
        pull, jolt = stacked(-steady, -GRAVITY), stacked(-sudden, 0.0)

    substeps = int(ti.ceil(c.step_seconds / _LONGEST_SUBSTEP))
    seconds, arm, turning, swung, slam, stopped = c.step_seconds / substeps, closed_arm, 0.0, 0.0, 0.0, 0.0
    for substep in range(substeps):
        if substep > 0:
            turn = heading_of(angle)
        arm, path = along + radial * turn[0] + sideways * turn[1], sideways * turn[0] - radial * turn[1]
        turning = dot(path, pull) / inertia
        rate += turning * seconds + ti.select(substep == 0, dot(path, jolt) / inertia, 0.0)
        rate /= 1 + hinge.swing_damping * seconds
        reached = angle + rate * seconds
        if reached < 0 or reached > stop:
            was_off_its_stop = ti.select(rate < 0, angle > 0, angle < stop)
            is_slam = ti.abs(rate) >= LEAST_SLAM + ti.abs(turning) * seconds and was_off_its_stop
            rebound = ti.select(is_slam, -rate * hinge.stop_restitution, 0.0)
            slam = ti.max(slam, ti.select(is_slam, ti.abs(rate), 0.0))
            stopped = ti.max(stopped, ti.select(is_slam, ti.abs(rate - rebound), 0.0))
            reached, rate, turning = ti.select(reached < 0, 0.0, stop), rebound, 0.0
        swung += ti.abs(reached - angle)
        angle = reached
    travel, signal, value = part.travel + swung, -1, 0.0

    if part.settling == 0:
        load = pull + jolt / LOAD_SECONDS
        force, moment = hinge.part_mass * length(load + (arm - along) * (rate * rate)), cross(arm, load)
        # The hinge turns freely about its axis, but for what a stop takes.
        free = axis * dot(axis, moment)
        held = ti.select(rate == 0, free, axis * (inertia * stopped / LOAD_SECONDS))
        torque = hinge.part_mass * length(moment - free + held)
        if 0 < hinge.break_force < force:
            signal, value = Signal.TORN_BY_FORCE.value, force
        elif 0 < hinge.break_torque < torque:
            signal, value = Signal.TORN_BY_TORQUE.value, torque
        elif 0 < hinge.shake_off_travel < travel * (180 / math.pi):
            signal, value = Signal.SHAKEN_OFF.value, travel * (180 / math.pi)
        elif not is_driven and ti.abs(rate) < _STILL and ti.abs(turning) < _STILL:
            rate = 0.0
            stop_part(s, part)
    part.angle, part.rate, part.travel, part.settling = angle, rate, travel, ti.max(part.settling - 1, 0)
    if slam > 0:
        report_value(s, n, number, row, Signal.SLAMMED.value, slam * length(radial))
    if signal >= 0:
        report_value(s, n, number, row, signal, value)


@Kernel
def swing_parts(c: Constants, s: State) -> None:
    for place in range(threads(unless_stalled(s, s.swinging.extent.count), 256)):
        row = s.swinging.items[s.swinging.extent.first + place]
        if s.parts[row].is_moving != 0:
            _swing(c, s, row, s.parts[row])
