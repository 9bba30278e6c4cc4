"""Vehicles that are put somewhere or told what to do from outside: starts, controls, poses and logs."""

import math
from typing import Any

from crushform_gpu.kernels.algebra import cross2, dot, heading_of, left_of, length, level, stacked, vector
from crushform_gpu.kernels.blows import add_impulse, begin_blow
from crushform_gpu.kernels.broad_phase import enlist, set_mode
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.contacts import touch
from crushform_gpu.kernels.glancing import give_way
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Float, Int, Kernel, Row, Vector, func, short_pass, threads
from crushform_gpu.kernels.records import Record, floats, ints
from crushform_gpu.kernels.scrapes import extend_tracks, keep_marking_tracks
from crushform_gpu.kernels.state import Mode, State, apart_on_map, now, steps_since, unless_stalled
from crushform_gpu.kernels.swing import CALM, reach_of, shake_of, wake_parts

LONGEST_PATH_M = 200.0  # a longer move is a jump: the vehicle appears at its end


class Placement(Record):
    body = ints()
    cell = ints(2)
    offset = floats(2)
    heading = floats(2)
    velocity = floats(2)


class Start(Placement):
    mode = ints()
    scene = ints()
    definition = ints()
    key = ints()
    scale = floats(3)
    half = floats(2)
    inverse_mass = floats()
    inverse_inertia = floats()
    controls = floats(3)  # throttle, brake, steer


class LoggedPose(Placement):
    present = ints()
    distance_m = floats()  # driven since its last


class PoseRow(Record):
    body = ints()
    cell = ints(2)
    offset = floats(2)
    yaw_deg = floats()  # from -180 to 180
    velocity = floats(2)
    size_m = floats(2)  # length and width; 0: as it is
    present = ints()
    has_velocity = ints()


class Controls(Record):
    body = ints()
    throttle = floats()
    brake = floats()
    steer = floats()


@func
def wake(c: Constants, s: State, vehicle: Int) -> None:
    set_mode(s, s.bodies[vehicle], Mode.AWAKE.value)
    s.bodies[vehicle].still = 0.0
    enlist(s, vehicle)
    wake_parts(c, s, vehicle, False)


@func
def _put(body: Row, place: Row) -> None:
    body.cell, body.offset, body.heading, body.velocity = place.cell, place.offset, place.heading, place.velocity


@Kernel
def start_vehicles(s: State, starts: Any, count: Int) -> None:
    """They are undamaged. Their crashes and poses are forgotten."""
    for n in range(short_pass(count)):
        start = starts[n]
        body, vehicle = s.bodies[start.body], s.vehicles[start.body]
        _put(body, start)
        set_mode(s, body, start.mode)
        body.half, body.inverse_mass, body.inverse_inertia = start.half, start.inverse_mass, start.inverse_inertia
        body.throttle, body.brake, body.steer = start.controls
        body.scene, body.definition = start.scene, start.definition
        body.spin, body.centre, body.dirt, body.still = 0.0, 0.0, 0.0, 0.0
        body.path, body.last_delta_v, body.acceleration = 0.0, 0.0, 0.0
        body.generation, body.is_shaken = body.generation + 1, 0
        vehicle.definition, vehicle.key, vehicle.scale = start.definition, start.key, start.scale
        vehicle.aim_count, vehicle.dent_count, vehicle.repairs, vehicle.has_pose = 0, 0, 0, 0
        enlist(s, start.body)


@Kernel
def drive(c: Constants, s: State, rows: Any, count: Int, has_throttle: Int, has_brake: Int, has_steer: Int) -> None:
    for n in range(short_pass(count)):
        given = rows[n]
        body = s.bodies[given.body]
        body.throttle = ti.select(has_throttle, given.throttle, body.throttle)
        body.brake, body.steer = (
            ti.select(has_brake, given.brake, body.brake),
            ti.select(has_steer, given.steer, body.steer),
        )
        if body.mode == Mode.ASLEEP.value and body.throttle != 0:
            wake(c, s, given.body)


@Kernel
def wash(s: State, chosen: Any, count: Int) -> None:
    for n in range(short_pass(count)):
        s.bodies[chosen[n]].dirt = 0.0


@func
def _heading_at(yaw_deg: Float) -> Vector:
    """Exact at right angles."""
    quarters = ti.floor(yaw_deg / 90 + 0.5)
    heading = heading_of((yaw_deg - 90 * quarters) * (math.pi / 180))
    heading = ti.select(int(quarters) & 1, left_of(heading), heading)
    return ti.select(int(quarters) & 2, -heading, heading)


@func
def _resize(c: Constants, body: Row, vehicle: Row, size_m: Vector) -> None:
    definition = c.definitions[body.definition]
    whole = level(definition.box_high)
    scale = stacked(ti.select(size_m > 0, size_m * 50 / whole, level(vehicle.scale)), vehicle.scale[2])
    half, mass = whole * level(scale) / 100, definition.stated_mass_kg
    if mass == 0:
        mass = definition.mass_kg * scale[0] * scale[1] * scale[2]
    vehicle.scale, body.half, body.centre = scale, half, 0.0
    body.inverse_mass, body.inverse_inertia = 1 / mass, 3 / (mass * dot(half, half))


@func
def _follow_pose(c: Constants, s: State, pose: Row, body: Row, vehicle: Row) -> None:
    steps = 0
    if vehicle.has_pose != 0:  # a second pose in one step replaces the first
        steps = ti.select(steps_since(s, vehicle.posed_at) > 0, steps_since(s, vehicle.posed_at), vehicle.path_steps)
    heading = _heading_at(pose.yaw_deg)
    path = stacked(apart_on_map(body, pose), 0.0)
    if any(heading != body.heading):
        path[2] = ti.atan2(cross2(body.heading, heading), dot(body.heading, heading))
    appears = body.mode == Mode.ABSENT.value or steps == 0 or length(level(path)) > LONGEST_PATH_M
    path = ti.select(ti.abs(path) < vector(2e-6, 2e-6, 1e-6), 0.0, path)  # the same pose again, as float32 holds it
    if appears:
        path, steps = vector(0.0, 0.0, 0.0), 0
        body.cell, body.offset, body.heading = pose.cell, pose.offset, heading
    seconds = ti.max(steps, 1) * c.step_seconds
    motion = path / seconds
    if pose.has_velocity != 0:
        motion = stacked(pose.velocity, motion[2])
    change = ti.select(vehicle.has_velocity != 0 and not appears, motion - stacked(body.velocity, body.spin), 0.0)
    body.acceleration, body.velocity, body.spin, body.path = change / seconds, level(motion), motion[2], path
    vehicle.has_pose, vehicle.posed_at, vehicle.path_steps = 1, now(s), steps
    vehicle.has_velocity = not appears or pose.has_velocity != 0


@Kernel
def set_poses(c: Constants, s: State, poses: Any, count: Int) -> None:
    """No vehicle comes twice."""
    for n in range(threads(count, 512)):
        pose = poses[n]
        body, vehicle = s.bodies[pose.body], s.vehicles[pose.body]
        if pose.present != 0:
            if any(pose.size_m > 0):
                _resize(c, body, vehicle, pose.size_m)
            _follow_pose(c, s, pose, body, vehicle)
        else:
            body.velocity, body.spin, body.path = 0.0, 0.0, 0.0
            body.generation += 1
        set_mode(s, body, ti.select(pose.present, Mode.POSED.value, Mode.ABSENT.value))
        enlist(s, pose.body)
        wake_parts(
            c, s, pose.body, shake_of(c, body.acceleration, body.last_delta_v, body.spin, reach_of(body)) >= CALM
        )


@Kernel
def show_logged(c: Constants, s: State, poses: Any, count: Int, wakes_parts: Int) -> None:
    """No vehicle comes twice."""
    for n in range(short_pass(count)):
        pose = poses[n]
        body = s.bodies[pose.body]
        if pose.present != 0:
            _put(body, pose)
        body.dirt = ti.min(body.dirt + pose.distance_m / 1000 * c.definitions[body.definition].dirt_per_km, 1.0)
        body.mode = ti.select(pose.present, Mode.LOGGED.value, Mode.ABSENT.value)
        if wakes_parts:
            wake_parts(c, s, pose.body, False)


@Kernel
def touch_logged(c: Constants, s: State, parties: Any, count: Int) -> None:
    """The contacts of a log's crashes. Spare bodies stand in for each one's vehicles, which may be in others too."""
    s.counts.contacts, s.counts.ended, s.counts.scrapes = 0, count, 0
    for n in range(short_pass(count)):
        for party in range(2 * n, 2 * n + 2):
            body, spare = s.bodies[parties[party].body], s.bodies[c.body_count + party]
            _put(spare, parties[party])
            spare.half, spare.centre, spare.definition = body.half, body.centre, body.definition
            spare.inverse_mass, spare.inverse_inertia = body.inverse_mass, body.inverse_inertia
            spare.mode = Mode.AWAKE.value
        a = c.body_count + 2 * n
        touch(c, s, a, a + 1, apart_on_map(s.bodies[a], s.bodies[a + 1]), vector(0.0, 0.0), vector(0.0, 0.0), 0)
        s.ended[n].total = 0.0
    for n in range(short_pass(s.counts.contacts)):
        give_way(s.contacts[n])


@Kernel
def end_logged(c: Constants, s: State, parties: Any) -> None:
    for n in range(short_pass(unless_stalled(s, s.counts.contacts))):
        contact = s.contacts[n]
        party = contact.a - c.body_count
        blow = s.ended[party >> 1]
        if contact.impulse > 0:
            blow.track_side, blow.order = 0, 0
            begin_blow(s, blow, contact)
            add_impulse(s, blow, contact, contact.impulse, vector(0.0, 0.0))
            extend_tracks(c, s, blow, contact, True)
            blow.a, blow.b = parties[party].body, parties[party + 1].body
            keep_marking_tracks(c, s, blow, vector(0.0, 0.0))
    s.counts.contacts = 0
