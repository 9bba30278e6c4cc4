"""Moving the vehicles: a step's travel, then the tyres, dirt and sleep."""

import math

from crushform_gpu.kernels.algebra import clamp, dot, heading_of, length, read, turned, unit, unturned, vector, write
from crushform_gpu.kernels.pairs import outgrows_box
from crushform_gpu.kernels.rows import CELL_M, GRAVITY, Body, BodyCode, Definition, Mode
from crushform_gpu.kernels.runtime import Float, Floats2, Int, Ints1, Ints2, Kernel, Shared, Vector, func, ti

STILL_SPEED = 0.02  # [m/s] and [radians/s]
_STILL_SECONDS = 0.25  # this long under it, a vehicle sleeps
WOKE, SLEPT = range(2)


@func
def _tyre(slip: Vector, drive: Float, hold: Float, grip: Float) -> Vector:
    """The change of an axle's velocity, in its wheels' axes: within its grip it never slides sideways."""
    change = vector(drive - clamp(slip[0] + drive, -hold, hold), -clamp(slip[1], -grip, grip))
    if dot(change, change) > grip * grip:
        change *= grip / length(change)
    return change


@func
def _drive(
    bodies: Shared, definitions: Shared, body: Int, d: Int, heading: Vector, motion: Vector, seconds: Float
) -> Vector:
    """The tyres' change of velocity and spin. Each axle is a radius of gyration out, so it moves as half the mass."""
    axle = ti.sqrt(bodies[body, Body.inverse_mass] / bodies[body, Body.inverse_inertia])
    velocity = unturned(vector(motion[0], motion[1]), heading)
    grip, throttle = definitions[d, Definition.tyre_grip] * GRAVITY * seconds, bodies[body, Body.throttle]
    hold = bodies[body, Body.brake] * grip + definitions[d, Definition.rolling_resistance] * GRAVITY * seconds
    drive = throttle * definitions[d, Definition.max_acceleration] * seconds
    if velocity[0] * throttle >= definitions[d, Definition.max_speed] * ti.abs(throttle):
        drive = 0.0
    wheels = vector(1.0, 0.0)
    if bodies[body, Body.steer] != 0:
        wheels = heading_of(bodies[body, Body.steer] * definitions[d, Definition.max_steer_degrees] * (math.pi / 180))
    sideways = vector(0.0, motion[2] * axle)
    front = turned(_tyre(unturned(velocity + sideways, wheels), drive, hold, grip), wheels)
    rear = _tyre(velocity - sideways, drive, hold, grip)
    change = turned((front + rear) / 2, heading)
    return vector(change[0], change[1], (front[1] - rear[1]) / (2 * axle))


@Kernel
def advance(
    listed: Ints1,
    count: Int,
    bodies: Floats2,
    codes: Ints2,
    definitions: Floats2,
    step_seconds: Float,
    reports: Ints2,
    counter: Ints1,
) -> None:
    """Reports are rows of a body and WOKE or SLEPT. counter[1] is set if a body is about to leave its roomy box."""
    ti.loop_config(block_dim=512)
    for n in range(count):
        body = listed[n]
        mode, taken = codes[body, BodyCode.mode], read(3, bodies, body, Body.taken)
        zero = vector(0.0, 0.0, 0.0)
        if mode == Mode.ASLEEP.value:
            if dot(taken, taken) > STILL_SPEED**2:
                mode = Mode.AWAKE.value
                codes[body, BodyCode.mode], bodies[body, Body.still] = mode, 0.0
                write(reports, ti.atomic_add(counter[0], 1), 0, vector(body, WOKE))
            else:
                write(bodies, body, Body.taken, vector(0.0, 0.0, 0.0, 0.0, 0.0))
        if mode == Mode.AWAKE.value or mode == Mode.POSED.value:
            d, way = codes[body, BodyCode.definition], read(3, bodies, body, Body.path)
            motion = read(3, bodies, body, Body.velocity) + taken
            if mode == Mode.AWAKE.value:
                way += motion * (step_seconds - bodies[body, Body.lag]) - taken * bodies[body, Body.lead]
            heading = read(2, bodies, body, Body.heading)
            if way[2] != 0:
                heading = unit(turned(heading, heading_of(way[2])))
                write(bodies, body, Body.heading, heading)
            offset = read(2, bodies, body, Body.offset) + vector(way[0], way[1])
            if ti.min(offset[0], offset[1]) < 0 or ti.max(offset[0], offset[1]) >= CELL_M:
                cells = ti.floor(offset / CELL_M)
                offset -= cells * CELL_M
                write(codes, body, BodyCode.cell, read(2, codes, body, BodyCode.cell) + int(cells))
            write(bodies, body, Body.offset, offset)
            gathered = length(vector(way[0], way[1])) * definitions[d, Definition.dirt_per_km] / 1000
            bodies[body, Body.dirt] = ti.min(bodies[body, Body.dirt] + gathered, 1.0)
            write(bodies, body, Body.path, vector(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0))  # to the end of `lag`

            if mode == Mode.AWAKE.value:
                change = _drive(bodies, definitions, body, d, heading, motion, step_seconds)
                motion += change
                is_still = dot(motion, motion) < STILL_SPEED**2 and dot(taken, taken) < 1
                pulls = ti.abs(bodies[body, Body.throttle]) * definitions[d, Definition.max_acceleration]
                holds = (
                    bodies[body, Body.brake] * definitions[d, Definition.tyre_grip]
                    + definitions[d, Definition.rolling_resistance]
                )
                still = ti.select(is_still and pulls <= holds * GRAVITY, bodies[body, Body.still] + step_seconds, 0.0)
                if still >= _STILL_SECONDS:
                    motion, taken, change = zero, zero, zero
                    codes[body, BodyCode.mode] = Mode.ASLEEP.value
                    write(reports, ti.atomic_add(counter[0], 1), 0, vector(body, SLEPT))
                bodies[body, Body.still] = still
                write(bodies, body, Body.velocity, motion)
                write(bodies, body, Body.kick, taken)
                write(bodies, body, Body.pull, change / step_seconds)
                if outgrows_box(bodies, codes, body, step_seconds) and counter[1] == 0:
                    counter[1] = 1
