"""Poses from outside: a posed vehicle's next move, or a new place for a driven one."""

import math
from typing import Any

from crushform_gpu.kernels.algebra import cross2, dot, heading_of, left_of, length, level, stacked, vector
from crushform_gpu.kernels.broad_phase import enlist, set_mode
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Float, Int, Kernel, Row, Vector, func, threads
from crushform_gpu.kernels.records import Record, floats, ints
from crushform_gpu.kernels.state import Mode, State, apart_on_map, now, steps_since
from crushform_gpu.kernels.swing import CALM, reach_of, shake_of, wake_parts
from crushform_gpu.kernels.tracks import appear, begin_move, coast, follow_move, is_jump


class PoseRow(Record):
    body = ints()  # -1: the row was refused
    cell = ints(2)
    offset = floats(2)
    yaw_deg = floats()  # from -180 to 180
    velocity = floats(2)
    size_m = floats(2)  # length and width; 0: as it is
    mass_kg = floats()  # 0: as it is; under 0: by its size again
    present = ints()
    has_velocity = ints()


@func
def _heading_at(yaw_deg: Float) -> Vector:
    """Exact at right angles."""
    quarters = ti.floor(yaw_deg / 90 + 0.5)
    heading = heading_of((yaw_deg - 90 * quarters) * (math.pi / 180))
    heading = ti.select(int(quarters) & 1, left_of(heading), heading)
    return ti.select(int(quarters) & 2, -heading, heading)


@func
def _resize(c: Constants, pose: Row, body: Row, vehicle: Row) -> None:
    definition = c.definitions[body.definition]
    whole = level(definition.box_high)
    scale = stacked(ti.select(pose.size_m > 0, pose.size_m * 50 / whole, level(vehicle.scale)), vehicle.scale[2])
    given = ti.select(pose.mass_kg == 0, vehicle.given_mass_kg, ti.max(pose.mass_kg, 0.0))
    half, mass = whole * level(scale) / 100, ti.select(given > 0, given, definition.stated_mass_kg)
    if mass == 0:
        mass = definition.mass_kg * scale[0] * scale[1] * scale[2]
    if vehicle.is_posed != 0 or any(scale != vehicle.scale):  # crush may have shrunk a driven one's box
        body.half, body.centre = half, 0.0
    vehicle.scale, vehicle.given_mass_kg = scale, given
    body.inverse_mass, body.inverse_inertia = 1 / mass, 3 / (mass * dot(half, half))


@func
def _steps_of_move(s: State, vehicle: Row, track: Row) -> Int:
    """Since the pose that it starts from. A second pose in one step replaces the first."""
    steps = 0
    if vehicle.has_pose != 0:
        steps = steps_since(s, vehicle.posed_at)
        if steps > 0:
            begin_move(track)
        else:
            steps = vehicle.path_steps
    return steps


@func
def _follow_pose(c: Constants, s: State, pose: Row, body: Row, vehicle: Row, track: Row) -> None:
    had_just_appeared = vehicle.path_steps == 0
    steps, heading = _steps_of_move(s, vehicle, track), _heading_at(pose.yaw_deg)
    path = stacked(apart_on_map(body, pose), 0.0)
    if any(heading != body.heading):
        path[2] = ti.atan2(cross2(body.heading, heading), dot(body.heading, heading))
    path = ti.select(ti.abs(path) < vector(2e-6, 2e-6, 1e-6), 0.0, path)  # the same pose again, as float32 holds it
    appears, seconds = body.mode == Mode.ABSENT.value or steps == 0, ti.max(steps, 1) * c.step_seconds
    if not appears and is_jump(length(level(path)), seconds):
        appears, body.generation = True, body.generation + 1
        if had_just_appeared:  # one jump is a respawn; one after another is a mistake about the time
            ti.atomic_add(s.counts.poses_too_fast, 1)
    if appears:
        path, steps = vector(0.0, 0.0, 0.0), 0
        body.cell, body.offset, body.heading = pose.cell, pose.offset, heading
        appear(track, pose.velocity, pose.has_velocity)
    elif follow_move(track, path, seconds, body.heading, pose.velocity, pose.has_velocity, True):
        ti.atomic_add(s.counts.velocities_at_odds, 1)
    motion = track.motion
    change = ti.select(vehicle.has_velocity != 0 and not appears, motion - stacked(body.velocity, body.spin), 0.0)
    body.acceleration, body.velocity, body.spin, body.path = change / seconds, level(motion), motion[2], path
    vehicle.has_pose, vehicle.posed_at, vehicle.path_steps = 1, now(s), steps
    vehicle.has_velocity = track.has_velocity


@func
def _leave(c: Constants, s: State, body: Row, vehicle: Row, track: Row) -> None:
    """A simulator may take a vehicle off the road in the very step of its crash, so its track goes on for one move."""
    if body.mode == Mode.POSED.value:
        steps = _steps_of_move(s, vehicle, track)
        coast(track, steps * c.step_seconds)
        vehicle.posed_at, vehicle.path_steps = now(s), steps
    body.velocity, body.spin, body.path = 0.0, 0.0, 0.0
    body.generation += 1


@func
def _place_driven(pose: Row, body: Row) -> None:
    """It appears there, and has forgotten its crashes."""
    body.cell, body.offset = pose.cell, pose.offset
    body.heading, body.velocity = _heading_at(pose.yaw_deg), pose.velocity
    body.spin, body.path, body.still, body.last_delta_v, body.acceleration = 0.0, 0.0, 0.0, 0.0, 0.0
    body.generation, body.is_shaken = body.generation + 1, 0


@Kernel
def set_poses(c: Constants, s: State, poses: Any, count: Int) -> None:
    """No vehicle comes twice."""
    for n in range(threads(count, 512)):
        pose = poses[n]
        if pose.body >= 0:
            body, vehicle, mode = s.bodies[pose.body], s.vehicles[pose.body], Mode.ABSENT.value
            track = s.tracks[ti.select(vehicle.is_posed, pose.body + 1, 0)]
            if pose.present != 0:
                if any(pose.size_m > 0) or pose.mass_kg != 0:
                    _resize(c, pose, body, vehicle)
                if vehicle.is_posed == 0:
                    mode = Mode.AWAKE.value
                    _place_driven(pose, body)
                else:
                    mode = Mode.POSED.value
                    _follow_pose(c, s, pose, body, vehicle, track)
            else:
                _leave(c, s, body, vehicle, track)
            set_mode(s, body, mode)
            enlist(s, pose.body)
            shake = shake_of(c, body.acceleration, body.last_delta_v, body.spin, reach_of(body))
            wake_parts(c, s, pose.body, shake >= CALM)
