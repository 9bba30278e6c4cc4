"""Moving the vehicles: a step's travel, then the tyres, dirt and sleep."""

import math

from crushform_gpu.kernels.algebra import (
    clamp,
    dot,
    greatest,
    heading_of,
    least,
    length,
    level,
    stacked,
    turned,
    unit,
    unturned,
    vector,
)
from crushform_gpu.kernels.broad_phase import SWEPT_ROOM_M, box_around, keep_swept_box, set_mode
from crushform_gpu.kernels.constants import CELL_M, GRAVITY, Constants
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Float, Kernel, Row, Vector, func, threads
from crushform_gpu.kernels.state import Mode, State, unless_stalled
from crushform_gpu.kernels.swing import wake_parts

STILL_SPEED = 0.02  # [m/s] and [radians/s]
_STILL_SECONDS = 0.25  # this long under it, a vehicle sleeps


@func
def _tyre(slip: Vector, drive: Float, hold: Float, grip: Float) -> Vector:
    """The change of an axle's velocity, in its wheels' axes: within its grip it never slides sideways."""
    change = vector(drive - clamp(slip[0] + drive, -hold, hold), -clamp(slip[1], -grip, grip))
    if dot(change, change) > grip * grip:
        change *= grip / length(change)
    return change


@func
def _drive(body: Row, definition: Row, heading: Vector, motion: Vector, seconds: Float) -> Vector:
    """The tyres' change of velocity and spin. Each axle is a radius of gyration out, so it moves as half the mass."""
    axle = ti.sqrt(body.inverse_mass / body.inverse_inertia)
    velocity = unturned(level(motion), heading)
    grip, throttle = definition.tyre_grip * GRAVITY * seconds, body.throttle
    hold = body.brake * grip + definition.rolling_resistance * GRAVITY * seconds
    drive = throttle * definition.max_acceleration * seconds
    if velocity[0] * throttle >= definition.max_speed * ti.abs(throttle):
        drive = 0.0
    wheels = vector(1.0, 0.0)
    if body.steer != 0:
        wheels = heading_of(body.steer * definition.max_steer_degrees * (math.pi / 180))
    sideways = vector(0.0, motion[2] * axle)
    front = turned(_tyre(unturned(velocity + sideways, wheels), drive, hold, grip), wheels)
    rear = _tyre(velocity - sideways, drive, hold, grip)
    return stacked(turned((front + rear) / 2, heading), (front[1] - rear[1]) / (2 * axle))


@Kernel
def advance(c: Constants, s: State) -> None:
    for place in range(threads(unless_stalled(s, s.counts.listed), 512)):
        n, seconds = s.listed[place], c.step_seconds
        body = s.bodies[n]
        mode, delta_v = body.mode, body.delta_v
        if mode == Mode.ASLEEP.value:
            if dot(delta_v, delta_v) > STILL_SPEED**2:
                mode, body.still = Mode.AWAKE.value, 0.0
                set_mode(s, body, mode)
                wake_parts(c, s, n)
            else:
                body.delta_v, body.lead, body.lag = 0.0, 0.0, 0.0
        if mode == Mode.AWAKE.value or mode == Mode.POSED.value:
            definition, way = c.definitions[body.definition], body.path
            motion = stacked(body.velocity, body.spin) + delta_v
            if mode == Mode.AWAKE.value:
                way += motion * (seconds - body.lag) - delta_v * body.lead
            heading, cell, offset = body.heading, body.cell, body.offset + level(way)
            if way[2] != 0:
                heading = unit(turned(heading, heading_of(way[2])))
            if least(offset) < 0 or greatest(offset) >= CELL_M:
                cells = ti.floor(offset / CELL_M)
                cell, offset = cell + int(cells), offset - cells * CELL_M
            dirt = ti.min(body.dirt + length(level(way)) * definition.dirt_per_km / 1000, 1.0)

            if mode == Mode.AWAKE.value:
                change = _drive(body, definition, heading, motion, seconds)
                motion += change
                still = 0.0
                if dot(motion, motion) < STILL_SPEED**2 and dot(delta_v, delta_v) < 1:
                    holds = body.brake * definition.tyre_grip + definition.rolling_resistance
                    if ti.abs(body.throttle) * definition.max_acceleration <= holds * GRAVITY:
                        still = body.still + seconds
                    if still >= _STILL_SECONDS:
                        motion.fill(0.0)
                        delta_v, change = motion, motion
                        set_mode(s, body, Mode.ASLEEP.value)
                low, high = box_around(
                    cell, offset, heading, body.half, body.centre, level(motion) * seconds, SWEPT_ROOM_M
                )
                keep_swept_box(s, n, low, high)
                body.still, body.velocity, body.spin = still, level(motion), motion[2]
                body.last_delta_v, body.acceleration = delta_v, change / seconds
            body.heading, body.cell, body.offset, body.dirt = heading, cell, offset, dirt
            body.path, body.delta_v, body.lead, body.lag = 0.0, 0.0, 0.0, 0.0
