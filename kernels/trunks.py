"""Trunks: a uniform rod on a spring and damper at its foot, under gravity.

Its lean is a vector on the ground whose length is the angle. Contacts see it as a small body at its strike point.
"""

import math
from enum import IntEnum
from typing import Any

from crushform_gpu.kernels.algebra import clamp, dot, length, level, unit, vector
from crushform_gpu.kernels.broad_phase import TRUNK_ROOM_M
from crushform_gpu.kernels.constants import GRAVITY, Constants
from crushform_gpu.kernels.crashes import POSED_UNITS
from crushform_gpu.kernels.internals import hold, ti
from crushform_gpu.kernels.launch import Float, Int, Kernel, Row, func, short_pass
from crushform_gpu.kernels.messages import Signal, report_value
from crushform_gpu.kernels.records import Record, ints
from crushform_gpu.kernels.state import Mode, Phase, State
from crushform_gpu.kernels.tables import push, renew

STRIKE_HEIGHT_M = 0.5
_STEEPEST_STRIKE = math.atan((TRUNK_ROOM_M - 0.1) / STRIKE_HEIGHT_M)  # beyond it the strike point stays in its box
_LONGEST_SUBSTEP = 0.02  # [s]
_STILL = 2e-3  # [radians/s] and [radians]
_GROUND_BOUNCE, _LEAST_BOUNCE = 0.2, 0.1  # and [radians/s]


class TrunkAction(IntEnum):
    ENTER_PHASE = 1
    LIE_IN_THE_WAY = 2
    LET_THROUGH = 3
    STAND = 4


class TrunkCommand(Record):
    trunk = ints()
    action = ints()
    phase = ints()


def body_of_trunk(c: Constants, trunk: Int) -> Int:
    scene = hold(trunk // c.tree_count)
    return c.vehicle_count + (scene + 1) * c.wall_count + trunk


def _lever(angle: Float) -> Float:
    """[m per radian] how far the strike point moves along the ground as the lean grows."""
    return STRIKE_HEIGHT_M / ti.cos(ti.min(angle, _STEEPEST_STRIKE)) ** 2


def _inertia(species: Row) -> Float:
    return species.mass_kg * species.height_m * species.height_m / 3


@Kernel
def command_trunks(c: Constants, s: State, commands: Any, count: Int) -> None:
    """No trunk comes twice."""
    for n in range(short_pass(count)):
        command = commands[n]
        trunk, body = s.trunks[command.trunk], s.bodies[body_of_trunk(c, command.trunk)]
        species, is_moved = c.species[trunk.species], command.action == TrunkAction.LIE_IN_THE_WAY.value
        if command.action == TrunkAction.STAND.value:
            is_moved = body.mode != Mode.TRUNK.value or trunk.phase != Phase.UPRIGHT.value or trunk.attention != 0
            trunk.pusher = -1
            if is_moved:
                trunk.attention, trunk.lean, trunk.rate, trunk.locked, trunk.since_yield = 0, 0.0, 0.0, 0.0, 0.0
                body.mode, body.heading, body.half = Mode.TRUNK.value, vector(1.0, 0.0), species.radius_m
                body.centre, body.velocity, body.inverse_mass = 0.0, 0.0, STRIKE_HEIGHT_M**2 / _inertia(species)
        elif command.action == TrunkAction.LIE_IN_THE_WAY.value:
            body.mode, body.heading = Mode.FALLEN.value, unit(trunk.lean)
            body.half, body.centre = vector(species.height_m / 2, species.radius_m), vector(species.height_m / 2, 0.0)
        elif command.action == TrunkAction.LET_THROUGH.value:
            body.mode = Mode.ABSENT.value
        trunk.phase = command.phase
        if is_moved:
            s.counts.pairs_are_stale, s.counts.parked_are_stale = 1, 1


@func
def _lean(c: Constants, s: State, n: Int, trunk: Row) -> Int:
    """Returns whether it is still armed."""
    body, species, phase = s.bodies[body_of_trunk(c, n)], c.species[trunk.species], trunk.phase
    height, inertia, lean, locked = species.height_m, _inertia(species), trunk.lean, trunk.locked
    jolt = level(body.delta_v) + vector(trunk.posed_delta_v_x, trunk.posed_delta_v_y) / POSED_UNITS
    jolt /= _lever(length(lean))
    rate = trunk.rate + jolt
    if length(jolt) > 0 and length(jolt) * height * 50 >= species.hit_min_delta_v_cm_s:
        report_value(s, n, trunk.pusher, n, Signal.TRUNK_HIT.value, length(jolt) * height / 2)

    # Per unit of inertia. The settings are in kg cm^2.
    spring, damper = species.drive_position_strength * 1e-4 / inertia, species.drive_velocity_strength * 1e-4 / inertia
    weight, is_free = 1.5 * GRAVITY / height, phase == Phase.RELEASED.value or phase == Phase.LANDED.value
    since_yield = trunk.since_yield + ti.select(phase == Phase.UPRIGHT.value, 0.0, c.step_seconds)
    if phase == Phase.FELLING.value:
        spring *= clamp(1 - since_yield / (species.felling_drive_fade_seconds + 1e-9), 0.0, 1.0)
        damper = species.felling_damping_strength * 1e-4 / inertia
    elif is_free:
        spring, damper = 0.0, 0.0
    elif phase == Phase.LOCKED.value:  # the lock bears the weight, so it rests where it locked
        spring, damper, weight = (
            spring * species.lock_strength_multiplier,
            damper * species.lock_strength_multiplier,
            0.0,
        )
    # The ground stops a tree.
    limit = ti.select(
        species.falls, math.pi / 2 - species.radius_m / height, species.stop_angle_degrees * (math.pi / 180)
    )

    substeps = int(ti.ceil(c.step_seconds / _LONGEST_SUBSTEP))
    seconds, landing, farthest, has_stopped = c.step_seconds / substeps, 0.0, lean, False
    for _ in range(substeps):
        pull = unit(lean) * (weight * ti.sin(length(lean))) - (lean - locked) * spring
        # The last term keeps any spring stable, and is of second order in the step.
        rate += (pull - rate * damper) * (seconds / (1 + damper * seconds + spring * seconds * seconds / 4))
        lean += rate * seconds
        if length(lean) >= limit:
            lean, falling = unit(lean) * limit, ti.max(dot(rate, unit(lean)), 0.0)
            landing, has_stopped, rebound = ti.max(landing, falling), True, falling * _GROUND_BOUNCE
            rate = unit(lean) * ti.select(is_free and rebound > _LEAST_BOUNCE, -rebound, 0.0)
        if length(lean) > length(farthest):
            farthest = lean
    signal, value = -1, length(farthest) * (180 / math.pi)
    is_still = length(rate) < _STILL and length(lean - locked) < _STILL and trunk.attention < 2
    if phase == Phase.UPRIGHT.value and value > species.yield_angle_degrees:
        signal = ti.select(species.falls, Signal.FELLED.value, Signal.BENT.value)
    elif phase == Phase.FELLING.value and (value >= species.release_angle_degrees or has_stopped):
        signal = Signal.PAST_RELEASE.value
    elif phase == Phase.RELEASED.value and has_stopped:
        value = landing * height / 2
        signal = ti.select(
            value * 100 >= species.land_min_delta_v_cm_s, Signal.LANDED.value, Signal.LANDED_SOFTLY.value
        )
    elif phase == Phase.LANDED.value and has_stopped and length(rate) == 0:
        signal = Signal.RESTED.value
    elif phase == Phase.BENDING.value and dot(rate, lean) <= 0:
        signal, lean, locked, rate = Signal.STOPPED.value, farthest, farthest, vector(0.0, 0.0)
    elif is_still and (phase == Phase.LOCKED.value or phase == Phase.UPRIGHT.value):
        signal, lean, rate = Signal.RESTED.value, locked, vector(0.0, 0.0)
    if signal >= 0:
        report_value(s, n, trunk.pusher, n, signal, value)

    lever = _lever(length(lean))
    trunk.lean, trunk.rate, trunk.locked, trunk.since_yield = lean, rate, locked, since_yield
    trunk.posed_delta_v_x, trunk.posed_delta_v_y = 0, 0
    body.centre = unit(lean) * (STRIKE_HEIGHT_M * ti.tan(ti.min(length(lean), _STEEPEST_STRIKE)))
    is_on_its_stop = species.falls == 0 and landing > _STILL  # and pushed against it, so it gives no further
    body.velocity, body.delta_v = rate * lever, 0.0
    body.inverse_mass = ti.select(is_on_its_stop, 0.0, lever * lever / inertia)
    return signal != Signal.RESTED.value


@Kernel
def lean_trunks(c: Constants, s: State) -> None:
    renew(s.armed, s.counts.stall == 0)
    for place in range(short_pass(s.armed.extent.old_count)):
        n = s.armed.items[s.armed.extent.old_first + place]
        trunk, is_armed = s.trunks[n], 0
        if trunk.attention != 0:
            is_armed = _lean(c, s, n, trunk)
        trunk.attention, trunk.is_listed = is_armed, is_armed
        if is_armed:
            push(s.armed, n)
    s.counts.armed = s.armed.extent.count
