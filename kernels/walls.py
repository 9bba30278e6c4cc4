"""Walls hold: no squeeze carries a vehicle across one, and nothing that is thrown passes through."""

from crushform_gpu.kernels.algebra import (
    cross2,
    dot,
    greatest,
    heading_of,
    least,
    left_of,
    length,
    level,
    stacked,
    turned,
)
from crushform_gpu.kernels.broad_phase import swing_room
from crushform_gpu.kernels.constants import GRAVITY, Constants
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Float, Int, Row, Vector, func
from crushform_gpu.kernels.overlaps import reach_along
from crushform_gpu.kernels.state import Mode, State, apart_on_map

_MOST_DEPTH_M = 0.1  # of a box in a wall
_UNSWEPT_SHARE = 0.7  # of the way from its side to its origin
_BEFORE_SHARE = 0.95  # of the way from a vehicle's origin to a wall


def _inset(body: Row) -> Float:
    """[m] from its origin to the nearest side of its box."""
    return least(body.half - ti.abs(body.centre))


@func
def limit_unswept_move(c: Constants, s: State, n: Int) -> None:
    """No sweep has looked where its contacts send it, so a wall may be just outside its box."""
    body = s.bodies[n]
    if body.mode <= Mode.AWAKE.value:
        move = level(body.path) + level(body.delta_v) * (c.step_seconds - body.lag - body.lead)
        if length(move) > _UNSWEPT_SHARE * _inset(body):
            body.path -= stacked(move * (1 - _UNSWEPT_SHARE * _inset(body) / length(move)), 0.0)


@func
def hold_at_wall(c: Constants, s: State, contact: Row) -> None:
    """Take out of a vehicle's move what would leave it inside a wall that it touches."""
    body, wall = s.bodies[contact.a], s.bodies[contact.b]
    if wall.mode == Mode.WALL.value and body.mode <= Mode.AWAKE.value:
        motion = stacked(body.velocity, body.spin) + body.delta_v
        move = body.path + motion * (c.step_seconds - body.lag) - body.delta_v * body.lead
        start = apart_on_map(wall, body)
        end, heading = start + level(move), turned(body.heading, heading_of(move[2]))
        away = left_of(wall.heading) * ti.select(cross2(wall.heading, start) < 0, -1.0, 1.0)
        to_its_end = wall.half[0] - ti.min(ti.abs(dot(start, wall.heading)), ti.abs(dot(end, wall.heading)))
        # Near its end a corner may rightly reach round it, so there only the origin is held.
        clearance = ti.min(dot(start, away), _inset(body) / 2)
        if to_its_end > swing_room(body, 1.0):
            reach = reach_along(heading, body.half, away) - dot(turned(body.centre, heading), away)
            clearance = ti.max(clearance, reach - ti.min(_MOST_DEPTH_M, _inset(body) / 4))
        lacking = clearance - dot(end, away)
        if lacking > 0 and to_its_end > 0:
            body.path += stacked(away * lacking, 0.0)


def wall_of(c: Constants, s: State, scene: Int, number: Int) -> Row:
    return s.bodies[c.vehicle_count + scene * c.fixture_count + number]


@func
def crossing(wall: Row, apart: Vector, way: Vector) -> Float:
    """After how many of these ways a point crosses a wall whose middle is `apart` from it; 1e30: never."""
    slant, ways = cross2(way, wall.heading), 1e30
    if slant != 0:
        if cross2(apart, wall.heading) / slant >= 0 and ti.abs(cross2(apart, way) / slant) <= wall.half[0]:
            ways = cross2(apart, wall.heading) / slant
    return ways


@func
def start_before_walls(c: Constants, s: State, flight: Row, origin: Row, scene: Int, walls: Vector, z: Float) -> None:
    """An open door may reach through a wall. What leaves it at the height z [m] starts on its vehicle's side."""
    for number in range(walls[0], walls[1]):
        wall, start = wall_of(c, s, scene, number), level(flight.position)
        share = crossing(wall, apart_on_map(origin, wall), start)
        if share <= 1 and z * 100 < c.fixture_heights[number]:
            flight.position = stacked(start * (share * _BEFORE_SHARE), flight.position[2])


@func
def stop_at_walls(c: Constants, s: State, flight: Row, origin: Row, scene: Int, walls: Vector, may_clear: Int) -> None:
    """Note how far a flight can go. One that `may_clear` a wall does so if it is above it before it first lands."""
    start, thrown, room = flight.position, flight.velocity, 1e30
    for number in range(walls[0], walls[1]):
        wall = wall_of(c, s, scene, number)
        seconds = crossing(wall, apart_on_map(origin, wall) - level(start), level(thrown))
        if seconds < 1e9:
            z = start[2] + (thrown[2] - GRAVITY / 2 * seconds) * seconds
            if not may_clear or z * 100 < c.fixture_heights[number]:
                seconds -= greatest(flight.half) / ti.abs(cross2(level(thrown), wall.heading))
                room = ti.min(room, ti.max(seconds * length(level(thrown)), 1e-6))
    flight.room = ti.select(room < 1e30, room, 0.0)
