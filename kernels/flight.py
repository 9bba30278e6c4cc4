"""Loose things: shards and lost parts fly, bounce, slide and lie down.

Over flat ground that path has a closed form. So it is fixed at the throw, costs nothing in a step, does not depend on
the step's length, and is evaluated only for the times that somebody asks about.
"""

import math
from typing import Any

from crushform_gpu.kernels.algebra import (
    clamp,
    composed,
    dot,
    length,
    quaternion,
    read,
    rotated,
    shortest_turn,
    unit,
    vector,
    write,
)
from crushform_gpu.kernels.rows import GRAVITY, Row, span
from crushform_gpu.kernels.runtime import Float, Floats1, Floats2, Int, Kernel, Shared, Vector, func, ti

MAX_IMPACTS = 16
LEAST_BOUNCE_SPEED = 0.25  # [m/s] a slower rebound stays on the ground
LIE_DOWN_SECONDS = 0.2  # the least time from first touching the ground to lying flat
FLYING, RESTING, SINKING, GONE = range(4)


class Flight(Row):
    """Floats: a throw. Metres, from an origin on the ground that the host keeps in float64."""

    position = span(3)
    velocity = span(3)
    rotation = span(4)
    spin = span(3)  # [radians/s] about the world's axes
    half = span(3)  # of its bounds
    mesh = span()  # a shard's entry in its pane's list of meshes


class Ground(Row):
    """Floats: how a thrown thing meets the ground and leaves the scene. Seconds, as the shard settings are."""

    lifetime_seconds = span()
    rest_seconds = span()
    sink_seconds = span()
    collision_delay_seconds = span()
    bounce = span()
    friction = span()


class Pose(Row):
    """Floats: a thrown thing at some time."""

    position = span(3)
    velocity = span(3)
    rotation = span(4)
    spin = span(3)
    state = span()


@func
def first_impact(flights: Shared, n: Int, delay: Float) -> Any:
    """When it meets the ground, how fast it is falling then, and the height at which it will lie."""
    half = read(3, flights, n, Flight.half)
    lying = ti.min(half[0], half[1], half[2])
    rising, height = flights[n, Flight.velocity + 2], flights[n, Flight.position + 2] - lying
    time = ti.max((rising + ti.sqrt(ti.max(rising * rising + 2 * GRAVITY * height, 0.0))) / GRAVITY, delay)
    return time, ti.max(GRAVITY * time - rising, 0.0), lying


@func
def travel(flights: Shared, n: Int, delay: Float, bounce: Float, friction: Float, until: Float) -> Any:
    """Its place and velocity at a time, when it first lands, and when it comes to rest."""
    landing, falling, lying = first_impact(flights, n, delay)
    start, thrown = read(3, flights, n, Flight.position), read(3, flights, n, Flight.velocity)
    speed = length(vector(thrown[0], thrown[1]))
    course = unit(vector(thrown[0], thrown[1], 0.0))
    aloft = ti.min(until, landing)
    distance, speed_then = speed * aloft, speed
    height, rising_then = start[2] + (thrown[2] - GRAVITY / 2 * aloft) * aloft, thrown[2] - GRAVITY * aloft
    time = landing
    for impact in range(MAX_IMPACTS):
        rising = ti.select(falling * bounce < LEAST_BOUNCE_SPEED or impact == MAX_IMPACTS - 1, 0.0, falling * bounce)
        speed = ti.max(speed - friction * (falling + rising), 0.0)
        if rising == 0:
            break
        hop = 2 * rising / GRAVITY
        if until > time:
            aloft = ti.min(until - time, hop)
            distance, speed_then = distance + speed * aloft, speed
            height, rising_then = lying + (rising - GRAVITY / 2 * aloft) * aloft, rising - GRAVITY * aloft
        time, falling = time + hop, rising
    slide = speed / (friction * GRAVITY)
    if until >= time:
        sliding = ti.min(until - time, slide)
        distance += (speed - friction * GRAVITY / 2 * sliding) * sliding
        speed_then, height, rising_then = (
            ti.select(sliding < slide, speed - friction * GRAVITY * sliding, 0.0),
            lying,
            0.0,
        )
    place = vector(start[0], start[1], height) + course * distance
    return (
        place,
        course * speed_then + vector(0.0, 0.0, rising_then),
        landing,
        ti.max(time + slide, landing + LIE_DOWN_SECONDS),
    )


@func
def _lying_flat(rotation: Vector, half: Vector) -> Vector:
    """The nearest rotation that stands the thinnest axis upright."""
    thinnest = ti.select(half[0] < half[1], vector(1.0, 0.0, 0.0), vector(0.0, 1.0, 0.0))
    if half[2] <= ti.min(half[0], half[1]):
        thinnest = vector(0.0, 0.0, 1.0)
    axis = rotated(thinnest, rotation)
    return composed(shortest_turn(axis, vector(0.0, 0.0, ti.select(axis[2] < 0, -1.0, 1.0))), rotation)


@Kernel
def settle(flights: Floats2, ground: Floats2, ages: Floats1, poses: Floats2) -> None:
    """Each thrown thing at its age [s]."""
    for n in range(flights.shape[0]):
        age, half, spin = ages[n], read(3, flights, n, Flight.half), read(3, flights, n, Flight.spin)
        delay = ground[n, Ground.collision_delay_seconds]
        place, velocity, landing, rest = travel(
            flights, n, delay, ground[n, Ground.bounce], ground[n, Ground.friction], age
        )
        turned_by = length(spin) * ti.min(age, landing) % (4 * math.pi)
        rotation = composed(quaternion(unit(spin), turned_by), read(4, flights, n, Flight.rotation))
        if age > landing:
            flat = _lying_flat(rotation, half)
            lain = clamp((age - landing) / ti.min(rest - landing, 0.6), 0.0, 1.0)
            rotation, spin = unit(rotation + (flat - rotation) * lain), spin * (1 - lain)
        if age >= delay:  # a corner must not dip under the ground while it turns
            up = rotated(vector(0.0, 0.0, 1.0), rotation * vector(1.0, -1.0, -1.0, -1.0))
            place[2] = ti.max(place[2], dot(ti.abs(up), half))
        sinking = age - rest - ground[n, Ground.rest_seconds]
        state = ti.select(age < rest, FLYING, RESTING)
        if sinking >= ground[n, Ground.sink_seconds] or age >= ground[n, Ground.lifetime_seconds]:
            state, place[2] = GONE, -place[2]
        elif sinking > 0:
            state, place[2] = SINKING, place[2] * (1 - 2 * sinking / ground[n, Ground.sink_seconds])
        write(poses, n, Pose.position, place)
        write(poses, n, Pose.velocity, velocity)
        write(poses, n, Pose.rotation, rotation)
        write(poses, n, Pose.spin, spin)
        poses[n, Pose.state] = state
