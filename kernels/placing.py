"""Vehicles that are put somewhere or told what to do from outside: starts, controls and logs."""

from typing import Any

from crushform_gpu.kernels.algebra import vector
from crushform_gpu.kernels.blows import add_impulse, begin_blow
from crushform_gpu.kernels.broad_phase import enlist, set_mode
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.contacts import touch
from crushform_gpu.kernels.glancing import give_way
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Int, Kernel, Row, func, short_pass
from crushform_gpu.kernels.records import Record, floats, ints
from crushform_gpu.kernels.scrapes import extend_tracks, keep_marking_tracks
from crushform_gpu.kernels.state import Mode, State, apart_on_map, unless_stalled
from crushform_gpu.kernels.swing import wake_parts


class Placement(Record):
    body = ints()
    cell = ints(2)
    offset = floats(2)
    heading = floats(2)
    velocity = floats(2)


class Party(Placement):
    """Of a log's crash."""

    spin = floats()
    least_overlap = floats()  # see meetings.py


class Start(Placement):
    mode = ints()
    scene = ints()
    definition = ints()
    key = ints()
    scale = floats(3)
    half = floats(2)
    inverse_mass = floats()
    inverse_inertia = floats()
    is_posed = ints()
    controls = floats(3)  # throttle, brake, steer


class LoggedPose(Placement):
    present = ints()
    distance_m = floats()  # driven since its last


class Controls(Record):
    body = ints()  # -1: the row was refused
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
        vehicle.given_mass_kg, vehicle.chance_count, vehicle.is_posed = 0.0, 0, start.is_posed
        enlist(s, start.body)


@Kernel
def drive(c: Constants, s: State, rows: Any, count: Int, has_throttle: Int, has_brake: Int, has_steer: Int) -> None:
    for n in range(short_pass(count)):
        given = rows[n]
        if given.body >= 0:
            body = s.bodies[given.body]
            body.throttle = ti.select(has_throttle, given.throttle, body.throttle)
            body.brake = ti.select(has_brake, given.brake, body.brake)
            body.steer = ti.select(has_steer, given.steer, body.steer)
            if body.mode == Mode.ASLEEP.value and body.throttle != 0:
                wake(c, s, given.body)


@Kernel
def wash(s: State, chosen: Any, count: Int) -> None:
    for n in range(short_pass(count)):
        s.bodies[chosen[n]].dirt = 0.0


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
            spare.mode, spare.spin = Mode.AWAKE.value, parties[party].spin
        a = c.body_count + 2 * n
        touch(c, s, a, a + 1, apart_on_map(s.bodies[a], s.bodies[a + 1]), vector(0.0, 0.0), vector(0.0, 0.0), 0)
        s.ended[n].total = 0.0
    for n in range(short_pass(s.counts.contacts)):
        contact = s.contacts[n]
        contact.overlap = ti.max(contact.overlap, parties[contact.a - c.body_count].least_overlap)
        give_way(contact)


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
