"""Parts that have come off: the shape that each keeps, its hold beside another vehicle, and its throw."""

from typing import Any

from crushform_gpu.kernels.algebra import (
    about,
    composed,
    dot,
    least,
    left_of,
    length,
    level,
    quaternion,
    stacked,
    turned,
    unit,
    vector,
)
from crushform_gpu.kernels.constants import GRAVITY, Constants
from crushform_gpu.kernels.flight import travel
from crushform_gpu.kernels.hashing import FALL, draw, key_of, mix
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.lattice import Bank, interpolate, is_in, tile_of
from crushform_gpu.kernels.launch import Int, Kernel, Row, func, short_pass, simd_kernel, threads
from crushform_gpu.kernels.panes import swing_of
from crushform_gpu.kernels.prefetch import ahead_of, prefetch
from crushform_gpu.kernels.probes import vehicle_at
from crushform_gpu.kernels.state import PartState, State, apart_on_map, now, swept_pose
from crushform_gpu.kernels.swing import loosen_part, stop_part
from crushform_gpu.kernels.tables import push, renew
from crushform_gpu.kernels.walls import crossing, start_before_walls, stop_at_walls, wall_of

OUTLINE_POINTS = 48
BOUNCE, FRICTION = 0.2, 0.7  # of sheet metal on a road
_LOOK_AHEAD_SECONDS = 0.3  # a vehicle that would reach the part this soon is closing fast
_LONGEST_FLIGHT_SECONDS = 60.0
_LEAST_GLANCE = 3.0  # [m/s] along a wall: enough to land beside the vehicle that stands at it
_CLEARANCE_M = 0.1


@func
def _keep_shape(s: State, vehicle: Row, definition: Row, shape: Row, lost: Row) -> None:
    """Share the tiles around the part, so that the vehicle's next dent copies them. The first to do so owns them."""
    size, low, high = definition.resolution, shape.first_node, shape.first_node + shape.node_count - 1
    for i in range(low[0], high[0] + 1):
        for j in range(low[1] >> 2, (high[1] >> 2) + 1):
            for k in range(low[2] >> 2, (high[2] >> 2) + 1):
                tile = tile_of(i, j << 2, k << 2, size[1], size[2])
                entry = s.directories[vehicle.directory + tile]
                if entry > 0:
                    entry = ti.atomic_min(s.directories[vehicle.directory + tile], -entry)
                s.directories[lost.directory + tile] = entry


@func
def _hold_part(c: Constants, s: State, bank: Bank, command: Row) -> None:
    vehicle, part = s.vehicles[command.owner], s.parts[command.row]
    definition = c.definitions[vehicle.definition]
    if part.lost == 0:
        part.lost = ti.atomic_add(s.counts.lost_parts, 1) + 1
        s.lost_parts[part.lost].directory = ti.atomic_add(s.counts.directory_words, definition.tile_count)
    lost, number = s.lost_parts[part.lost], definition.kind * c.part_slots + command.unit
    _keep_shape(s, vehicle, definition, c.parts[number], lost)
    directory = ti.select(c.parts[number].lies_dented, vehicle.directory, 0)
    low, high = vector(1e30, 1e30, 1e30), vector(-1e30, -1e30, -1e30)
    for sample in range(number * OUTLINE_POINTS, (number + 1) * OUTLINE_POINTS):
        rest = c.outlines[sample]
        point = rest * vehicle.scale + interpolate(s, bank, directory, definition, rest)
        low, high = ti.min(low, point), ti.max(high, point)
    lost.part, lost.low, lost.high, lost.lost_at = command.row, low, high, now(s)
    part.state, vehicle.has_loose_parts = PartState.HELD.value, 1
    stop_part(s, part)
    if lost.is_listed == 0:
        lost.is_listed = 1
        push(s.held, part.lost)
        ti.atomic_add(s.counts.held, 1)


@simd_kernel
def command_parts(c: Constants, s: State, bank: Bank, commands: Any, count: Int) -> None:
    """Each signal is the state to enter. A part's commands follow each other, and the first one's thread does all."""
    for first in range(threads(count, 16)):
        for soon in range(first, ahead_of(first, count)):
            vehicle, part = s.vehicles[commands[soon].owner], s.parts[commands[soon].row]
            tiles = vehicle.directory
            prefetch(s, part.state, part.lost, s.directories[tiles], s.directories[tiles + c.most_tiles - 1])
        if is_in(bank, commands[first].owner) and (first == 0 or commands[first - 1].row != commands[first].row):
            n = first
            while n < count and commands[n].row == commands[first].row:
                if commands[n].signal == PartState.SWINGING.value:
                    loosen_part(c, s, bank, commands[n])
                else:
                    _hold_part(c, s, bank, commands[n])
                n += 1


@func
def _aim_throw(c: Constants, s: State, lost: Row) -> None:
    """Just hard enough to land clear of its body."""
    n = lost.part // c.part_slots
    body, vehicle, number = s.bodies[n], s.vehicles[n], lost.part - n * c.part_slots
    offset, heading = swept_pose(body)
    _, angle, pin, axis = swing_of(c, s, n, number)
    half, centre = (lost.high - lost.low) / 200, (pin + about((lost.low + lost.high) / 2 - pin, axis, angle)) / 100
    key = mix(mix(mix(key_of(vehicle.key), FALL), vehicle.dent_count), number)

    # How far the part's middle is from each pair of sides.
    inside = level(c.definitions[vehicle.definition].box_high * vehicle.scale) / 100 - ti.abs(level(centre))
    away = ti.select(level(centre) + (draw(key, 0) - 0.5) * 0.2 < 0, -1.0, 1.0)
    outward = ti.select(inside[0] < inside[1], vector(away[0], 0.0), vector(0.0, away[1]))
    distance = ti.max(least(inside) + length(half) + _CLEARANCE_M, _CLEARANCE_M)
    rising, drop = 1.0 + 1.5 * ti.max(least(inside), 0.0), ti.max(centre[2] - least(half), 0.0)
    aloft = (rising + ti.sqrt(rising * rising + 2 * GRAVITY * drop)) / GRAVITY
    place = turned(centre, heading)
    velocity = turned(outward * (distance / aloft), heading) + body.velocity + left_of(level(place)) * body.spin
    tumble = turned(left_of(outward), heading) * 2 + (vector(draw(key, 1), draw(key, 2)) - 0.5)
    yaw = quaternion(vector(0.0, 0.0, 1.0), ti.atan2(heading[1], heading[0]))
    lost.position, lost.velocity, lost.half = place, stacked(velocity, rising), half
    lost.rotation, lost.spin = unit(composed(yaw, quaternion(axis, angle))), stacked(tumble, 2 * draw(key, 3) - 1)
    lost.cell, lost.offset, lost.room = body.cell, offset, 0.0


@func
def _turn_along_walls(c: Constants, s: State, lost: Row, scene: Int) -> None:
    """A part that a wall would stop is thrown along it instead, and so still lands clear of its vehicle."""
    end, _, _, _ = travel(lost, 0.0, BOUNCE, FRICTION, _LONGEST_FLIGHT_SECONDS)
    way, soonest, along = level(end - lost.position), 2.0, vector(0.0, 0.0)
    for n in range(c.wall_count):
        wall = wall_of(c, s, scene, n)
        share = crossing(wall, apart_on_map(lost, wall) - level(lost.position), way)
        if share < soonest:
            soonest, along = share, wall.heading
    if soonest <= 1:
        sliding = dot(level(lost.velocity), along)
        speed = ti.select(sliding < 0, ti.min(sliding, -_LEAST_GLANCE), ti.max(sliding, _LEAST_GLANCE))
        lost.velocity = stacked(along * speed, lost.velocity[2])


@Kernel
def release_parts(c: Constants, s: State) -> None:
    """At the end of a step: throw the held parts that no other vehicle is near."""
    renew(s.held, 1)
    for place in range(threads(s.held.extent.old_count, 32)):
        for soon in range(place, ahead_of(place, s.held.extent.old_count)):
            lost = s.lost_parts[s.held.items[s.held.extent.old_first + soon]]
            n = ti.raw_div(lost.part, c.part_slots)
            prefetch(s, lost.holder, s.parts[lost.part].state, s.vehicles[n].definition, s.bodies[n].mode)
        row = s.held.items[s.held.extent.old_first + place]
        lost = s.lost_parts[row]
        n, is_kept = lost.part // c.part_slots, False
        if s.parts[lost.part].state == PartState.HELD.value:
            vehicle, number = s.vehicles[n], lost.part - n * c.part_slots
            shape = c.parts[c.definitions[vehicle.definition].kind * c.part_slots + number]
            low, high = level(shape.low * vehicle.scale) / 100, level(shape.high * vehicle.scale) / 100
            margin = c.hinges[vehicle.definition * c.part_slots + number].hold_margin_cm / 100
            lost.holder = vehicle_at(
                c, s, n, (low + high) / 2, (high - low) / 2, margin, _LOOK_AHEAD_SECONDS, lost.holder
            )
            is_kept = lost.holder >= 0
            if not is_kept:
                _aim_throw(c, s, lost)
                if c.wall_count > 0:
                    scene, walls = s.bodies[n].scene, vector(0, c.wall_count)
                    start_before_walls(c, s, lost, lost, scene, walls, 0.0)
                    _turn_along_walls(c, s, lost, scene)
                    stop_at_walls(c, s, lost, lost, scene, walls, False)
                lost.thrown_at, s.parts[lost.part].state = now(s, 1), PartState.GONE.value
        lost.is_listed = is_kept
        if is_kept:
            push(s.held, row)
    s.counts.held = s.held.extent.count


@Kernel
def locate_held_parts(c: Constants, s: State) -> None:
    """For Python to read: where a held part would be thrown from is where it is."""
    for place in range(short_pass(s.held.extent.count)):
        lost = s.lost_parts[s.held.items[s.held.extent.first + place]]
        if s.parts[lost.part].state == PartState.HELD.value:
            _aim_throw(c, s, lost)
