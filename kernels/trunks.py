"""Trunks: a uniform rod on a spring and damper at its foot, under gravity.

Its lean is a vector on the ground whose length is the angle. Contacts see it as a small body at its strike point.
"""

import math
from enum import IntEnum

from crushform_gpu.kernels.algebra import clamp, dot, length, read, unit, vector, whole, write
from crushform_gpu.kernels.pairs import TRUNK_ROOM_M
from crushform_gpu.kernels.reports import report
from crushform_gpu.kernels.rows import GRAVITY, Body, Row, span
from crushform_gpu.kernels.runtime import Float, Floats2, Ints1, Kernel, func, ti

STRIKE_HEIGHT_M = 0.5
_STEEPEST_STRIKE = math.atan((TRUNK_ROOM_M - 0.1) / STRIKE_HEIGHT_M)  # beyond it the strike point stays in its box
_LONGEST_SUBSTEP = 0.02  # [s]
_STILL = 2e-3  # [radians/s] and [radians]
_GROUND_BOUNCE, _LEAST_BOUNCE = 0.2, 0.1  # and [radians/s]
HIT, PAST_YIELD, PAST_RELEASE, LANDED, STOPPED, RESTED = range(6)


class Phase(IntEnum):
    UPRIGHT = 0
    FELLING = 1
    RELEASED = 2
    LANDED = 3
    LYING = 4
    BENDING = 5
    LOCKED = 6


class Trunk(Row):
    """Floats, a row for each scene and tree."""

    species = span()  # its row in the table of species, with its scene's settings
    phase = span()
    attention = span()  # 0: dormant; 1: armed; 2: armed, with a vehicle near in this step
    lean = span(2)  # [radians]
    rate = span(2)  # [radians/s]
    locked = span(2)  # the lean that the spring holds
    since_yield = span()  # [s]


class Species(Row):
    """Floats: settings of the same name."""

    mass_kg = span()
    height_m = span()
    radius_m = span()
    yield_angle_degrees = span()
    release_angle_degrees = span()
    stop_angle_degrees = span()
    drive_position_strength = span()
    drive_velocity_strength = span()
    felling_drive_fade_seconds = span()
    felling_damping_strength = span()
    bend_and_lock_lock_strength_multiplier = span()
    hit_min_delta_v_cm_s = span()


@func
def _lever(angle: Float) -> Float:
    """[m per radian] how far the strike point moves along the ground as the lean grows."""
    return STRIKE_HEIGHT_M / ti.cos(ti.min(angle, _STEEPEST_STRIKE)) ** 2


@Kernel
def lean_trunks(
    armed: Ints1,
    body_of: Ints1,
    trunks: Floats2,
    species: Floats2,
    bodies: Floats2,
    step_seconds: Float,
    reports: Floats2,
    counter: Ints1,
) -> None:
    """Step the armed trunks. Reports are rows of the place in that list, what happened, and a value."""
    for n in range(armed.shape[0]):
        trunk, body = armed[n], body_of[n]
        s, phase = whole(trunks, trunk, Trunk.species), whole(trunks, trunk, Trunk.phase)
        height = species[s, Species.height_m]
        inertia = species[s, Species.mass_kg] * height * height / 3
        lean, locked = read(2, trunks, trunk, Trunk.lean), read(2, trunks, trunk, Trunk.locked)
        jolt = read(2, bodies, body, Body.taken) / _lever(length(lean))
        rate = read(2, trunks, trunk, Trunk.rate) + jolt
        if length(jolt) > 0 and length(jolt) * height * 50 >= species[s, Species.hit_min_delta_v_cm_s]:
            report(reports, counter, n, HIT, length(jolt) * height / 2)

        # Per unit of inertia. The settings are in kg cm^2.
        spring = species[s, Species.drive_position_strength] * 1e-4 / inertia
        damper = species[s, Species.drive_velocity_strength] * 1e-4 / inertia
        weight = 1.5 * GRAVITY / height
        limit = math.pi / 2 - species[s, Species.radius_m] / height
        since_yield = trunks[trunk, Trunk.since_yield] + ti.select(phase == Phase.UPRIGHT.value, 0.0, step_seconds)
        if phase == Phase.FELLING.value:
            spring *= clamp(1 - since_yield / (species[s, Species.felling_drive_fade_seconds] + 1e-9), 0.0, 1.0)
            damper = species[s, Species.felling_damping_strength] * 1e-4 / inertia
        elif phase == Phase.RELEASED.value or phase == Phase.LANDED.value:
            spring, damper = 0.0, 0.0
        elif phase == Phase.LOCKED.value:  # the lock bears the weight, so it rests where it locked
            spring *= species[s, Species.bend_and_lock_lock_strength_multiplier]
            damper *= species[s, Species.bend_and_lock_lock_strength_multiplier]
            weight = 0.0
        if species[s, Species.stop_angle_degrees] > 0:
            limit = species[s, Species.stop_angle_degrees] * (math.pi / 180)

        substeps = int(ti.ceil(step_seconds / _LONGEST_SUBSTEP))
        seconds, landing, farthest, has_stopped = step_seconds / substeps, 0.0, lean, False
        for _ in range(substeps):
            pull = unit(lean) * (weight * ti.sin(length(lean))) - (lean - locked) * spring
            # The last term keeps any spring stable, and is of second order in the step.
            rate += (pull - rate * damper) * (seconds / (1 + damper * seconds + spring * seconds * seconds / 4))
            lean += rate * seconds
            if length(lean) >= limit:
                lean, falling = unit(lean) * limit, ti.max(dot(rate, unit(lean)), 0.0)
                landing, has_stopped = ti.max(landing, falling), True
                is_free = phase == Phase.RELEASED.value or phase == Phase.LANDED.value
                rate = unit(lean) * ti.select(
                    is_free and falling * _GROUND_BOUNCE > _LEAST_BOUNCE, -falling * _GROUND_BOUNCE, 0.0
                )
            if length(lean) > length(farthest):
                farthest = lean
        degrees = length(farthest) * (180 / math.pi)
        is_still = length(rate) < _STILL and length(lean - locked) < _STILL
        if phase == Phase.UPRIGHT.value and degrees > species[s, Species.yield_angle_degrees]:
            report(reports, counter, n, PAST_YIELD, degrees)
        elif phase == Phase.FELLING.value and (degrees >= species[s, Species.release_angle_degrees] or has_stopped):
            report(reports, counter, n, PAST_RELEASE, degrees)
        elif phase == Phase.RELEASED.value and has_stopped:
            report(reports, counter, n, LANDED, landing * height / 2)
        elif phase == Phase.LANDED.value and has_stopped and length(rate) == 0:
            report(reports, counter, n, RESTED, degrees)
        elif phase == Phase.BENDING.value and dot(rate, lean) <= 0:
            lean, locked, rate = farthest, farthest, vector(0.0, 0.0)
            report(reports, counter, n, STOPPED, degrees)
        elif (
            is_still
            and trunks[trunk, Trunk.attention] < 2
            and (phase == Phase.LOCKED.value or phase == Phase.UPRIGHT.value)
        ):
            lean, rate = locked, vector(0.0, 0.0)
            report(reports, counter, n, RESTED, length(lean) * (180 / math.pi))
        write(
            trunks,
            trunk,
            Trunk.attention,
            vector(1.0, lean[0], lean[1], rate[0], rate[1], locked[0], locked[1], since_yield),
        )

        lever = _lever(length(lean))
        write(
            bodies, body, Body.centre, unit(lean) * (STRIKE_HEIGHT_M * ti.tan(ti.min(length(lean), _STEEPEST_STRIKE)))
        )
        write(bodies, body, Body.velocity, rate * lever)
        write(bodies, body, Body.taken, vector(0.0, 0.0, 0.0))
        bodies[body, Body.inverse_mass] = lever * lever / inertia
