"""Loose things: shards and lost parts fly, bounce, slide and lie down.

Over flat ground that path has a closed form; a wall only ends its way forward. So it is fixed at the throw, costs
nothing in a step, does not depend on the step's length, and is evaluated only for the times that somebody asks about.
"""

import math
from typing import Any

from crushform_gpu.kernels.algebra import (
    clamp,
    composed,
    dot,
    length,
    quaternion,
    rotated,
    shortest_turn,
    unit,
    vector,
)
from crushform_gpu.kernels.constants import GRAVITY
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Float, Int, Kernel, Row, Vector, func, threads
from crushform_gpu.kernels.records import Record, floats, ints

MAX_IMPACTS = 16
LEAST_BOUNCE_SPEED = 0.25  # [m/s] a slower rebound stays on the ground
LIE_DOWN_SECONDS = 0.2  # the least time from first touching the ground to lying flat
FLYING, RESTING, SINKING, GONE = range(4)


class Whereabouts(Record):
    """A thrown thing at some time."""

    position = floats(3)
    velocity = floats(3)
    rotation = floats(4)
    spin = floats(3)
    state = ints()


@func
def first_impact(flight: Row, delay: Float) -> Any:
    """When it meets the ground, how fast it is falling then, and the height at which it will lie."""
    half = flight.half
    lying = ti.min(half[0], half[1], half[2])
    rising, height = flight.velocity[2], flight.position[2] - lying
    time = ti.max((rising + ti.sqrt(ti.max(rising * rising + 2 * GRAVITY * height, 0.0))) / GRAVITY, delay)
    return time, ti.max(GRAVITY * time - rising, 0.0), lying


@func
def travel(flight: Row, delay: Float, bounce: Float, friction: Float, until: Float) -> Any:
    """Its place and velocity at a time, when it first lands, and when it comes to rest."""
    landing, falling, lying = first_impact(flight, delay)
    start, thrown = flight.position, flight.velocity
    speed = length(vector(thrown[0], thrown[1]))
    course = unit(vector(thrown[0], thrown[1], 0.0))
    aloft = ti.min(until, landing)
    distance, speed_then = speed * aloft, speed
    height, rising_then = start[2] + (thrown[2] - GRAVITY / 2 * aloft) * aloft, thrown[2] - GRAVITY * aloft
    time, hopped = landing, speed * landing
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
        time, falling, hopped = time + hop, rising, hopped + speed * hop
    slide, room = speed / (friction * GRAVITY), ti.select(flight.room > 0, flight.room, 1e30)
    stop = slide
    if hopped + speed * slide / 2 > room:
        stop -= ti.sqrt(ti.max(slide * slide - 2 * ti.max(room - hopped, 0.0) / (friction * GRAVITY), 0.0))
    if until >= time:
        sliding = ti.min(until - time, slide)
        distance += (speed - friction * GRAVITY / 2 * sliding) * sliding
        speed_then, height, rising_then = (
            ti.select(sliding < slide, speed - friction * GRAVITY * sliding, 0.0),
            lying,
            0.0,
        )
    if distance >= room:
        distance, speed_then = room, 0.0
    place = vector(start[0], start[1], height) + course * distance
    return (
        place,
        course * speed_then + vector(0.0, 0.0, rising_then),
        landing,
        ti.max(time + stop, landing + LIE_DOWN_SECONDS),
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
def settle(flights: Any, grounds: Any, ages: Any, count: Int, poses: Any) -> None:
    """Each thrown thing at its age [s]."""
    for n in range(threads(count, 1024)):
        flight, ground, pose = flights[n], grounds[n], poses[n]
        age, half, spin = ages[n], flight.half, flight.spin
        delay = ground.collision_delay_seconds
        place, velocity, landing, rest = travel(flight, delay, ground.bounce, ground.friction, age)
        turned_by = length(spin) * ti.min(age, landing) % (4 * math.pi)
        rotation = composed(quaternion(unit(spin), turned_by), flight.rotation)
        if age > landing:
            flat = _lying_flat(rotation, half)
            lain = clamp((age - landing) / ti.min(rest - landing, 0.6), 0.0, 1.0)
            rotation, spin = unit(rotation + (flat - rotation) * lain), spin * (1 - lain)
        if age >= delay:  # a corner must not dip under the ground while it turns
            up = rotated(vector(0.0, 0.0, 1.0), rotation * vector(1.0, -1.0, -1.0, -1.0))
            place[2] = ti.max(place[2], dot(ti.abs(up), half))
        sinking = age - rest - ground.rest_seconds
        state = ti.select(age < rest, FLYING, RESTING)
        if sinking >= ground.sink_seconds or age >= ground.lifetime_seconds:
            state, place[2] = GONE, -place[2]
        elif sinking > 0:
            state, place[2] = SINKING, place[2] * (1 - 2 * sinking / ground.sink_seconds)
        pose.position, pose.velocity, pose.rotation, pose.spin, pose.state = place, velocity, rotation, spin, state
