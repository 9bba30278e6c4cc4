"""Hinged parts that have come loose: the pendulum, with its stops and its loads."""

import math
from typing import Any

from crushform_gpu.kernels.algebra import clamp, cosine_and_sine, greater, if_less, lesser, level
from crushform_gpu.kernels.constants import GRAVITY, Constants
from crushform_gpu.kernels.internals import hold, ti
from crushform_gpu.kernels.judge import measure
from crushform_gpu.kernels.lanes import Lanes, Vec, in_lanes, lane_count, size_of
from crushform_gpu.kernels.lattice import Bank
from crushform_gpu.kernels.launch import Float, Int, Kernel, Row, func, short_pass, simd_kernel, threads
from crushform_gpu.kernels.messages import Signal, report_value
from crushform_gpu.kernels.prefetch import prefetch
from crushform_gpu.kernels.state import Mode, PartState, State, now, steps_since, unless_stalled
from crushform_gpu.kernels.tables import push, renew
from crushform_gpu.kernels.views import Values

LOAD_SECONDS = 1 / 60  # an impulse counts as a load spread over this long, at any step size
LEAST_SLAM = 0.3  # [radians/s] a part that meets a stop more slowly just stays there
_STILL = 0.02  # [radians/s], and in radians/s^2
_LONGEST_SUBSTEP = 0.02  # [s]
CALM = 25.0  # [m/s^2] steps leave out a part that its weight holds on a stop under any shake up to this


@func
def _start_part(s: State, row: Int) -> None:
    part = s.parts[row]
    part.is_moving, part.lies = 1, 0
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
def wake_parts(c: Constants, s: State, vehicle: Int, is_shaken: Int) -> None:
    """The vehicle has begun to move, or is shaken, so its swinging parts may move."""
    if s.vehicles[vehicle].has_loose_parts != 0:
        for row in range(vehicle * c.part_slots, (vehicle + 1) * c.part_slots):
            if s.parts[row].state == PartState.SWINGING.value and s.parts[row].is_moving == 0:
                if is_shaken or s.parts[row].lies == 0:
                    _start_part(s, row)


def shake_of(c: Constants, acceleration: Any, delta_v: Any, spin: Any, reach: Any) -> Any:
    """[m/s^2] a bound on what a body's motion does to anything within `reach` [m] of its origin."""
    per_second = hold(1 / ti.min(c.step_seconds / ti.ceil(c.step_seconds / _LONGEST_SUBSTEP), LOAD_SECONDS))
    x, y, yaw = (size_of(acceleration[axis]) + size_of(delta_v[axis]) * per_second for axis in range(3))
    return Vec(x, y).length() + Vec(yaw, spin * spin).length() * reach


def reach_of(body: Any) -> Any:
    """[m] two radii of gyration, which crush does not change. That is a little past its corners."""
    return 2 * ti.sqrt(body.inverse_mass / body.inverse_inertia)


@Kernel
def sift_swinging(c: Constants, s: State, scans: Int) -> None:
    """Drop the parts that have stopped. If it `scans` every vehicle, the list is then in the order of memory."""
    renew(s.swinging, 1)
    for n in range(short_pass(s.swinging.extent.old_count)):
        row = s.swinging.items[s.swinging.extent.old_first + n]
        s.parts[row].is_listed = s.parts[row].is_moving
        if s.parts[row].is_moving != 0 and scans == 0:
            push(s.swinging, row)
    for n in range(short_pass(c.vehicle_count * scans)):
        for row in range(n * c.part_slots, (n + 1) * c.part_slots * s.vehicles[n].has_loose_parts):
            if s.parts[row].is_moving != 0:
                push(s.swinging, row)
    s.counts.swinging = s.swinging.extent.count


@func
def loosen_part(c: Constants, s: State, bank: Bank, command: Row) -> None:
    """It springs open on the least dented of its mounts."""
    vehicle, part = s.vehicles[command.owner], s.parts[command.row]
    hinge = c.hinges[vehicle.definition * c.part_slots + command.unit]
    mounts = c.parts[c.definitions[vehicle.definition].kind * c.part_slots + command.unit].mount_count
    chosen, least = 0, 1e30
    for mount in range(ti.select(mounts > 1, mounts, 0)):
        most, mean, _ = measure(c, s, bank, vehicle, c.slots.mounts + command.unit * c.mount_slots + mount, True)
        if most + 1e-3 * mean < least:  # the mean settles a tie
            chosen, least = mount, most + 1e-3 * mean
    part.state, part.mount, part.angle, part.travel = PartState.SWINGING.value, chosen, 0.0, 0.0
    part.rate, part.settled_at, vehicle.has_loose_parts = hinge.spring_open, now(s, hinge.settle_steps), 1
    _start_part(s, command.row)


def _turn_of(angle: Any) -> Vec:
    return Vec(*cosine_and_sine(if_less(angle, math.pi, angle, angle - 2 * math.pi)))


def _pendulum(p: Lanes) -> Values:
    """Its arm in three parts, and per kg its inertia, a steady pull, and the jolt of this step's contacts."""
    scale = p.scale * 0.01
    arm = p.arm * scale
    along = p.axis * p.axis.dot(arm)
    radial, sideways, turn = arm - along, p.axis.cross(arm), _turn_of(p.angle)
    lever = p.pin * scale + along + radial * turn[0] + sideways * turn[1]
    left = Vec(0 - lever[1], lever[0])
    steady = p.acceleration.unturned(p.heading) + left * p.acceleration[2] - lever * (p.spin * p.spin)
    sudden = p.delta_v.unturned(p.heading) + left * p.delta_v[2]
    inertia = greater(p.gyration * scale.dot(scale) / 3 + radial.dot(radial), 1e-6)
    pull, jolt = Vec(*(steady * (0 - p.moves)).parts, -GRAVITY), Vec(*(sudden * (0 - p.moves)).parts, 0.0)
    return Values(lever=lever, along=along, radial=radial, sideways=sideways, inertia=inertia, pull=pull, jolt=jolt)


def _substep(p: Lanes, pendulum: Values, swing: Lanes, seconds: Float, jolt_share: Float) -> None:
    turn = _turn_of(p.angle)
    path = pendulum.sideways * turn[0] - pendulum.radial * turn[1]
    turning = hold(path.dot(pendulum.pull) / pendulum.inertia)
    rate = p.rate + turning * seconds + path.dot(pendulum.jolt) * jolt_share / pendulum.inertia
    rate = hold(rate / (1 + p.damping * seconds))
    free = hold(p.angle + rate * seconds)
    reached = hold(clamp(free, 0.0, p.stop))

    def at_a_stop(then: Any, otherwise: Any) -> Any:
        return hold(if_less(0.0, size_of(free - reached), then, otherwise))

    # Only a part that was off its stop can slam into it.
    room, speed = if_less(rate, 0.0, p.angle, p.stop - p.angle), hold(size_of(rate))
    slam = at_a_stop(if_less(0.0, room, if_less(speed, LEAST_SLAM + size_of(turning) * seconds, 0.0, speed), 0.0), 0.0)
    swing.set(
        outward=pendulum.radial * turn[0] + pendulum.sideways * turn[1],
        turning=at_a_stop(0.0, turning),
        slam=greater(swing.slam, slam),
        travel=swing.travel + size_of(reached - p.angle),
    )
    p.set(angle=reached, rate=at_a_stop(if_less(rate, 0.0, slam, 0 - slam) * p.restitution, rate))


def _loads(p: Lanes, pendulum: Values, swing: Lanes) -> Any:
    """The force and the torque on its pin, per kg. The hinge turns freely about its axis, but for what a stop takes."""
    load = pendulum.pull + pendulum.jolt * (1 / LOAD_SECONDS)
    moment = (pendulum.along + swing.outward).cross(load)
    stopping = pendulum.inertia * swing.slam * (1 + p.restitution) / LOAD_SECONDS
    about_axis = if_less(0.0, size_of(p.rate), stopping - p.axis.dot(moment), 0.0)
    return (load + swing.outward * (p.rate * p.rate)).length(), (moment + p.axis * about_axis).length()


def _lying(c: Constants, p: Lanes, pendulum: Values) -> Values:
    """`lies` is above 0 if it is on a stop that only a shake above CALM would lift it from. `arm` bounds its torque."""
    reach = hold(Vec(p.box[0] * p.scale[0], p.box[1] * p.scale[1]).length() * (0.02 / math.sqrt(3)))  # as `reach_of`
    turn, arm = _turn_of(p.angle), (pendulum.along + pendulum.radial).length()
    path = pendulum.sideways * turn[0] - pendulum.radial * turn[1]
    weight = if_less(0.0, p.angle, if_less(p.angle, p.stop, 0.0, 0 - path[2]), path[2]) * GRAVITY
    margin = weight - 1.01 * CALM * Vec(path[0], path[1]).length()
    margin = lesser(margin, CALM - shake_of(c, p.acceleration * p.moves, p.delta_v * p.moves, p.spin * p.moves, reach))
    margin = lesser(margin, reach - Vec(pendulum.lever[0], pendulum.lever[1]).length())
    return Values(lies=if_less(0.0, size_of(p.rate), 0.0, margin), arm=arm)


@func
def _is_pulled(s: State, n: Int) -> Int:
    """Whether a vehicle's acceleration holds now. A posed one's does for as long as the move that it came from took."""
    is_pulled = s.bodies[n].mode == Mode.AWAKE.value
    if s.bodies[n].mode == Mode.POSED.value:
        is_pulled = steps_since(s, s.vehicles[n].posed_at) < s.vehicles[n].path_steps
    return is_pulled


@func
def _gather(c: Constants, s: State, p: Lanes, lane: Int, row: Int) -> None:
    n = ti.raw_div(row, c.part_slots)
    number, body, part = row - n * c.part_slots, s.bodies[n], s.parts[row]
    hinge = c.hinges[body.definition * c.part_slots + number]
    mount = c.mounts[(c.definitions[body.definition].kind * c.part_slots + number) * c.mount_slots + part.mount]
    p.fill(
        lane, scale=s.vehicles[n].scale, pin=mount.pin, axis=mount.axis, arm=mount.arm, gyration=mount.gyration,
        stop=ti.select(mount.open_angle == 0, hinge.open_angle * (math.pi / 180), mount.open_angle),
        damping=hinge.swing_damping, restitution=hinge.stop_restitution, angle=part.angle, rate=part.rate,
        moves=float(_is_pulled(s, n)), heading=body.heading,
        spin=body.spin, acceleration=body.acceleration, delta_v=body.last_delta_v,
        box=level(c.definitions[body.definition].box_high),
    )  # fmt: skip


@func
def _finish(c: Constants, s: State, row: Int, swung: Values) -> None:
    n = ti.raw_div(row, c.part_slots)
    number, part, rate = row - n * c.part_slots, s.parts[row], swung.rate
    hinge, travel = c.hinges[s.bodies[n].definition * c.part_slots + number], part.travel + swung.travel
    force, torque, degrees = hinge.part_mass * swung.force, hinge.part_mass * swung.torque, travel * (180 / math.pi)
    signal, value = -1, 0.0
    if steps_since(s, part.settled_at) >= 0:
        if 0 < hinge.break_force < force:
            signal, value = Signal.TORN_BY_FORCE.value, force
        elif 0 < hinge.break_torque < torque:
            signal, value = Signal.TORN_BY_TORQUE.value, torque
        elif 0 < hinge.shake_off_travel < degrees:
            signal, value = Signal.SHAKEN_OFF.value, degrees
        elif s.bodies[n].mode != Mode.AWAKE.value and ti.max(ti.abs(rate), ti.abs(swung.turning)) < _STILL:
            rate = 0.0
            stop_part(s, part)
    if swung.lies > 0:
        most = hinge.part_mass * (CALM + GRAVITY)
        tears = 0 < hinge.break_force < most or 0 < hinge.break_torque < most * swung.arm
        if not (tears or 0 < hinge.shake_off_travel < degrees):
            stop_part(s, part)
            part.lies = 1
    part.angle, part.rate, part.travel = swung.angle, rate, travel
    if swung.slam > 0:
        report_value(s, n, number, row, Signal.SLAMMED.value, swung.slam)
    if signal >= 0:
        report_value(s, n, number, row, signal, value)


@simd_kernel
def swing_parts(c: Constants, s: State) -> None:
    for group in range(threads(unless_stalled(s, (s.swinging.extent.count + lane_count() - 1) // lane_count()), 16)):
        first = s.swinging.extent.first + group * lane_count()
        count = ti.min(lane_count(), s.swinging.extent.count - group * lane_count())
        p = Lanes(
            scale=3, pin=3, axis=3, arm=3, gyration=1, stop=1, damping=1, restitution=1, angle=1, rate=1, moves=1,
            heading=2, spin=1, acceleration=3, delta_v=3, box=2,
        )  # fmt: skip
        for lane in range(count):
            row = s.swinging.items[first + lane]
            n = ti.raw_div(row, c.part_slots)
            part, body = s.parts[row], s.bodies[n]
            prefetch(s, part.state, part.is_moving, body.mode, body.last_delta_v[2], s.vehicles[n].scale[0])
        for lane in range(count):
            if s.parts[s.swinging.items[first + lane]].is_moving != 0:
                _gather(c, s, p, lane, s.swinging.items[first + lane])
        pendulum, swing = _pendulum(p), Lanes(outward=3, turning=1, slam=1, travel=1)
        swing.set(slam=0.0, travel=0.0)
        substeps = int(ti.ceil(c.step_seconds / _LONGEST_SUBSTEP))
        for substep in range(substeps):
            _substep(p, pendulum, swing, c.step_seconds / substeps, float(substep == 0))
        force, torque = _loads(p, pendulum, swing)
        calm = _lying(c, p, pendulum)
        slam = swing.slam * pendulum.radial.length()  # [m/s] of its middle
        for lane in range(count):
            row = s.swinging.items[first + lane]
            if s.parts[row].is_moving != 0:
                swung = in_lanes(
                    lane, angle=p.angle, rate=p.rate, travel=swing.travel, turning=swing.turning, slam=slam,
                    force=force, torque=torque, lies=calm.lies, arm=calm.arm,
                )  # fmt: skip
                _finish(c, s, row, swung)
