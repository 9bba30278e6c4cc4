"""Moving the vehicles: a step's travel, then the tyres, dirt and sleep."""

import math
from typing import Any

from crushform_gpu.kernels.algebra import (
    clamp,
    cosine_and_sine,
    dot,
    greater,
    greatest,
    if_less,
    least,
    level,
    stacked,
    vector,
    whole,
    within_half_turn,
)
from crushform_gpu.kernels.broad_phase import SWEPT_ROOM_M, box_around, keep_swept_box, set_mode, swing_room
from crushform_gpu.kernels.constants import CELL_M, GRAVITY, Constants
from crushform_gpu.kernels.internals import hold, ti
from crushform_gpu.kernels.lanes import Lanes, Vec, in_lanes, lane_count, size_of
from crushform_gpu.kernels.launch import Int, Row, func, simd_kernel, threads
from crushform_gpu.kernels.state import Mode, State, unless_stalled
from crushform_gpu.kernels.swing import CALM, reach_of, shake_of, wake_parts
from crushform_gpu.kernels.views import Values

STILL_SPEED = 0.02  # [m/s] and [radians/s]
_STILL_SECONDS = 0.25  # this long under it, a vehicle sleeps


def _tyre(slip: Vec, drive: Any, v: Lanes) -> Vec:
    """The change of an axle's velocity, in its wheels' axes: within its grip it never slides sideways."""
    change = Vec(drive - clamp(slip[0] + drive, 0 - v.hold, v.hold), 0 - clamp(slip[1], 0 - v.grip, v.grip))
    size = change.length()
    return change * if_less(v.grip, size, v.grip / greater(size, 1e-20), 1.0)


def _drive(v: Lanes, heading: Vec) -> Vec:
    """The tyres' change of velocity and spin. Each axle is a radius of gyration out, so it moves as half the mass."""
    axle, velocity = hold(ti.sqrt(v.inverse_mass / v.inverse_inertia)), v.motion.unturned(heading)
    drive = hold(if_less(velocity[0] * v.throttle, v.max_speed * size_of(v.throttle), v.drive, 0.0))
    wheels, sideways = Vec(*cosine_and_sine(v.steer)), hold(v.motion[2] * axle)
    front = _tyre(Vec(velocity[0], velocity[1] + sideways).unturned(wheels), drive, v).turned(wheels)
    rear = _tyre(Vec(velocity[0], velocity[1] - sideways), drive, v)
    return Vec(*((front + rear) * 0.5).turned(heading).parts, (front[1] - rear[1]) / (2 * axle))


def _turned_heading(v: Lanes) -> Vec:
    new = v.heading.turned(Vec(*cosine_and_sine(v.way[2])))
    size = new.length()
    return Vec(*(if_less(0.0, size_of(v.way[2]), new[axis] / size, v.heading[axis]) for axis in range(2)))


def _moves(body: Row) -> Int:
    return (body.mode == Mode.AWAKE.value) | (body.mode == Mode.POSED.value)


@func
def _gather(c: Constants, s: State, v: Lanes, lane: Int, n: Int) -> None:
    body, seconds = s.bodies[n], c.step_seconds
    delta_v = body.delta_v
    if body.mode == Mode.ASLEEP.value:
        if dot(delta_v, delta_v) > STILL_SPEED**2:
            body.still = 0.0
            set_mode(s, body, Mode.AWAKE.value)
            wake_parts(c, s, n, False)
        else:
            body.delta_v, body.lead, body.lag = 0.0, 0.0, 0.0
    if _moves(body):
        definition, way, motion = c.definitions[body.definition], body.path, stacked(body.velocity, body.spin) + delta_v
        if body.mode == Mode.AWAKE.value:
            way += motion * (seconds - body.lag) - delta_v * body.lead
            # Whether and how hard a tail swings in depends on these two, and should not depend on the step's length.
            way[2] += body.acceleration[2] * (0.5 * (seconds - body.lag) ** 2)
            seconds -= body.lead + body.lag  # for which the tyres act after a blow
        if ti.abs(way[2]) > math.pi:
            way[2] = within_half_turn(way[2])
        grip = definition.tyre_grip * GRAVITY * seconds
        v.fill(
            lane, way=way, motion=motion, delta_v=delta_v, heading=body.heading, inverse_mass=body.inverse_mass,
            inverse_inertia=body.inverse_inertia, throttle=body.throttle, max_speed=definition.max_speed, grip=grip,
            steer=body.steer * definition.max_steer_degrees * (math.pi / 180),
            hold=body.brake * grip + definition.rolling_resistance * GRAVITY * seconds,
            drive=body.throttle * definition.max_acceleration * seconds,
        )  # fmt: skip


@func
def _finish(c: Constants, s: State, n: Int, new: Values) -> None:
    body, seconds = s.bodies[n], c.step_seconds
    definition, cell, offset = c.definitions[body.definition], body.cell, body.offset + level(new.way)
    if least(offset) < 0 or greatest(offset) >= CELL_M:
        cells = whole(ti.floor, offset / CELL_M)
        cell, offset = cell + cells, offset - vector(float(cells[0]), float(cells[1])) * CELL_M
    if body.mode == Mode.AWAKE.value:
        motion, change, delta_v, still = new.motion, new.acceleration, body.delta_v, 0.0
        if dot(motion, motion) < STILL_SPEED**2 and dot(delta_v, delta_v) < 1:
            holds = body.brake * definition.tyre_grip + definition.rolling_resistance
            if ti.abs(body.throttle) * definition.max_acceleration <= holds * GRAVITY:
                still = body.still + seconds
            if still >= _STILL_SECONDS:
                motion = vector(0.0, 0.0, 0.0)
                delta_v, change = motion, motion
                set_mode(s, body, Mode.ASLEEP.value)
        room = SWEPT_ROOM_M + swing_room(body, motion[2] * seconds)
        low, high = box_around(cell, offset, new.heading, body.half, body.centre, level(motion) * seconds, room)
        keep_swept_box(s, n, low, high)
        if new.shake >= CALM and body.is_shaken == 0:
            wake_parts(c, s, n, True)
        body.is_shaken = new.shake >= 1.01 * CALM and still < _STILL_SECONDS
        body.still, body.velocity, body.spin = still, level(motion), motion[2]
        body.last_delta_v, body.acceleration = delta_v, change
    body.dirt = ti.min(body.dirt + new.kilometres * definition.dirt_per_km, 1.0)
    body.heading, body.cell, body.offset = new.heading, cell, offset
    body.path, body.delta_v, body.lead, body.lag = 0.0, 0.0, 0.0, 0.0


@simd_kernel
def advance(c: Constants, s: State) -> None:
    for group in range(threads(unless_stalled(s, (s.counts.listed + lane_count() - 1) // lane_count()), 32)):
        first = group * lane_count()
        count = ti.min(lane_count(), s.counts.listed - first)
        v = Lanes(
            way=3, motion=3, delta_v=3, heading=2, inverse_mass=1, inverse_inertia=1, throttle=1, max_speed=1, grip=1,
            steer=1, hold=1, drive=1,
        )  # fmt: skip
        for lane in range(count):
            _gather(c, s, v, lane, s.listed[first + lane])
        heading = _turned_heading(v)
        change = _drive(v, heading)
        motion, acceleration = v.motion + change, change * (1 / c.step_seconds)
        shake = shake_of(c, acceleration, v.delta_v, motion[2], reach_of(v))
        kilometres = Vec(v.way[0], v.way[1]).length() / 1000
        for lane in range(count):
            if _moves(s.bodies[s.listed[first + lane]]):
                new = in_lanes(
                    lane, way=v.way, heading=heading, motion=motion, acceleration=acceleration, kilometres=kilometres,
                    shake=shake,
                )  # fmt: skip
                _finish(c, s, s.listed[first + lane], new)
