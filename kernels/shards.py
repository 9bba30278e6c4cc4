"""Shards: thrown from a broken pane's true surface, and the impacts that the pane reports."""

import math
from typing import Any

from crushform_gpu.kernels.algebra import (
    about,
    composed,
    dot,
    greatest,
    heading_of,
    left_of,
    length,
    level,
    quaternion,
    shortest_turn,
    stacked,
    turned,
    unit,
    vector,
)
from crushform_gpu.kernels.broad_phase import swing_room
from crushform_gpu.kernels.constants import GRAVITY, Constants
from crushform_gpu.kernels.flight import LEAST_BOUNCE_SPEED, MAX_IMPACTS, first_impact, travel
from crushform_gpu.kernels.hashing import SHARDS, draw, key_of, mix
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.lattice import Bank, interpolate, is_in
from crushform_gpu.kernels.launch import Float, Int, Kernel, Row, Vector, func, threads
from crushform_gpu.kernels.messages import Signal, report
from crushform_gpu.kernels.panes import cell_at, on_rectangle, surface_point, swing_of
from crushform_gpu.kernels.records import Record, ints
from crushform_gpu.kernels.shard_queue import is_alive, pane_of, rules_of
from crushform_gpu.kernels.state import BurstState, State, apart_on_map, now, steps_since, swept_pose
from crushform_gpu.kernels.walls import start_before_walls, stop_at_walls, wall_of

NEVER = 1 << 30  # [steps]
UNFORESEEN = -1  # as the step of a burst's next impact
_PLACING_TRIES = 4


class Seed(Record):
    """What a thread needs to make one shard."""

    burst = ints()  # 0: none
    tile = ints()  # in `Constants.shard_tiles`
    tile_key = ints()
    number = ints()  # among its tile's


@func
def _next_tile(c: Constants, pane: Row, hit: Vector, last: Int, last_distance: Float) -> Any:
    """The nearest tile after `last`, in order of distance from the hit and then of number; and that distance."""
    nearest, nearest_distance = pane.first_shard_tile, 1e30
    for tile in range(pane.first_shard_tile, pane.first_shard_tile + pane.shard_tile_count):
        away = c.shard_tiles[tile] - hit
        distance = ti.floor(dot(away, away) + 0.37)  # mirrored tiles tie on every backend, even at whole numbers
        if distance < nearest_distance and (distance > last_distance or (distance == last_distance and tile > last)):
            nearest, nearest_distance = tile, distance
    return nearest, nearest_distance


@func
def _walls_in_reach(c: Constants, s: State, burst: Row) -> Vector:
    body, rules, first, end = s.bodies[burst.vehicle], rules_of(c, s, burst), c.wall_count, 0
    size = 2 * swing_room(body, 1.0)  # its doors may be open
    reach = size + (length(body.velocity) + ti.abs(body.spin) * size + rules.throw_speed) * rules.lifetime_seconds
    for number in range(c.wall_count):
        wall = wall_of(c, s, body.scene, number)
        if length(apart_on_map(burst, wall)) < wall.half[0] + reach:
            first, end = ti.min(first, number), number + 1
    return vector(first, end)


@Kernel
def place_bursts(c: Constants, s: State, seeds: Any, end: Int, page: Int, room: Int, is_new_page: Int) -> None:
    """Give the bursts that start rows in the newest page of flights, and deal their shards evenly over their tiles."""
    s.counts.flights = ti.select(is_new_page, 0, s.counts.flights)
    s.counts.first_flight, s.counts.unplaced = s.counts.flights, 0
    for n in range(threads(end - s.counts.first_waiting, 32)):
        row = s.counts.first_waiting + n
        burst = s.bursts[row]
        if burst.state == BurstState.STARTING.value:
            count, first = burst.count, room
            if s.counts.unplaced == 0:
                first = ti.atomic_add(s.counts.flights, count)
            if first + count > room:
                ti.atomic_max(s.counts.unplaced, 1)
                for flight in range(first, room):
                    seeds[flight - s.counts.first_flight].burst = 0
            else:
                vehicle, pane, used = s.vehicles[burst.vehicle], pane_of(c, s, burst), rules_of(c, s, burst).tiles_used
                key = mix(mix(mix(key_of(vehicle.key), SHARDS), burst.pane), vehicle.repairs)
                hit, tile, distance = on_rectangle(pane, burst.point), -1, -1.0
                for rank in range(used):
                    tile, distance = _next_tile(c, pane, hit, tile, distance)
                    begin = (rank * count + used - 1) // used
                    for shard in range(begin, ((rank + 1) * count + used - 1) // used):
                        seed = seeds[first + shard - s.counts.first_flight]
                        seed.burst, seed.tile, seed.number = row, tile, shard - begin
                        seed.tile_key = ti.bit_cast(mix(key, rank), ti.i32)
                origin, _ = swept_pose(s.bodies[burst.vehicle])
                burst.state, burst.page, burst.first, burst.thrown_at = BurstState.LIVE.value, page, first, now(s, 1)
                burst.cell, burst.offset, burst.impact_step = s.bodies[burst.vehicle].cell, origin, UNFORESEEN
                burst.life, burst.walls = rules_of(c, s, burst).lifetime_steps, _walls_in_reach(c, s, burst)
                ti.atomic_add(s.counts.shards_thrown, count)
    s.counts.flights = ti.min(s.counts.flights, room)


@func
def _place_on_pane(c: Constants, pane: Row, middle: Vector, aside: Vector) -> Any:
    """A place near a tile's middle, and its cell. A tile may hang over the pane's edge."""
    place, cell = middle, cell_at(pane, middle)
    for _ in range(_PLACING_TRIES):
        tried = middle + aside
        tried_cell = cell_at(pane, tried)
        if greatest(ti.max(-tried, tried - pane.extent)) <= 0 and c.pane_cells[tried_cell].cover > 0:
            place, cell = tried, tried_cell
            break
        aside = left_of(aside) * 0.7
    return place, cell


@Kernel
def spawn_shards(c: Constants, s: State, bank: Bank, seeds: Any, flights: Any) -> None:
    for n in range(threads(s.counts.flights - s.counts.first_flight, 256)):
        seed = seeds[n]
        burst = s.bursts[seed.burst]
        if seed.burst != 0 and is_in(bank, burst.vehicle):
            body, vehicle = s.bodies[burst.vehicle], s.vehicles[burst.vehicle]
            pane, rules, scale = pane_of(c, s, burst), rules_of(c, s, burst), vehicle.scale
            tile_turn, key = draw(key_of(seed.tile_key), 0) * (2 * math.pi), mix(key_of(seed.tile_key), 1 + seed.number)
            aside = turned(vector(draw(key, 0), draw(key, 1)) - 0.5, heading_of(tile_turn)) * rules.tile_cm
            place, cell = _place_on_pane(c, pane, c.shard_tiles[seed.tile], aside)
            rest = surface_point(pane, c.pane_cells[cell], place)
            point = rest * scale + interpolate(s, bank, vehicle.directory, c.definitions[vehicle.definition], rest)
            normal = unit(c.pane_cells[cell].normal / scale)
            _, angle, pin, axis = swing_of(c, s, burst.vehicle, pane.part)
            if angle != 0:
                point, normal = pin + about(point - pin, axis, angle), about(normal, axis, angle)
            heading = swept_pose(body)[1]
            point, normal = turned(point / 100, heading), turned(normal, heading)

            flight, up = flights[s.counts.first_flight + n], vector(0.0, 0.0, 1.0)
            scatter = vector(draw(key, 2), draw(key, 3), draw(key, 4)) - 0.5
            throw = unit(normal + 0.8 * scatter) * (rules.throw_speed * (0.3 + 0.7 * draw(key, 5)))
            flight.position = point
            flight.velocity = throw + stacked(body.velocity + left_of(level(point)) * body.spin, 0.0)
            flight.rotation = composed(shortest_turn(up, normal), quaternion(up, tile_turn + 7 * scatter[0]))
            flight.spin = unit(vector(draw(key, 6), draw(key, 7), draw(key, 8)) - 0.5) * (rules.spin * draw(key, 9))
            edge = rules.min_size_cm + (rules.max_size_cm - rules.min_size_cm) * draw(key, 10)
            flight.half = vector(edge, edge, ti.select(rules.thickness_cm > 0, rules.thickness_cm, edge)) / 200
            flight.mesh, flight.room = int(draw(key, 11) * pane.mesh_count), 0.0
            if burst.walls[1] > 0:
                start_before_walls(c, s, flight, burst, body.scene, burst.walls, flight.position[2])
                stop_at_walls(c, s, flight, burst, body.scene, burst.walls, True)


@func
def _life(c: Constants, flights: Any, burst: Row, rules: Row) -> Int:
    """[steps] until its last shard has sunk."""
    latest = 0.0
    for shard in range(burst.first, burst.first + burst.count):
        _, _, _, rest = travel(flights[shard], rules.collision_delay_seconds, rules.bounce, rules.friction, 0.0)
        latest = ti.max(latest, rest)
    steps = ti.ceil((latest + rules.rest_seconds + rules.sink_seconds) / c.step_seconds - 1e-3)
    return ti.min(int(ti.min(steps, NEVER)), rules.lifetime_steps)


@func
def _foresee(c: Constants, flights: Any, burst: Row, rules: Row, allowed: Int) -> None:
    """Find the first step from `allowed` on in which a shard strikes hard enough, and that step's fastest impact."""
    step, fastest, bounce = NEVER, 0.0, rules.bounce
    for shard in range(burst.first, burst.first + burst.count):
        time, falling, _ = first_impact(flights[shard], rules.collision_delay_seconds)
        for _impact in range(1, MAX_IMPACTS):
            if int(time / c.step_seconds) >= allowed or falling * bounce < LEAST_BOUNCE_SPEED:
                break
            falling *= bounce
            time += 2 * falling / GRAVITY
        when = int(time / c.step_seconds)
        is_heard = falling >= rules.least_impact and time < rules.lifetime_seconds
        if is_heard and when >= allowed and (when < step or (when == step and falling > fastest)):
            step, fastest = when, falling
    burst.impact_step, burst.impact_speed = step, fastest


@Kernel
def report_impacts(c: Constants, s: State, flights: Any, page: Int, end: Int, is_first_page: Int) -> None:
    """At the start of a step: report the page's impacts that are due, and say when the next is."""
    if is_first_page:
        s.counts.next_impact, s.counts.last_end = NEVER, 0
    for row in range(threads(end, 256)):
        burst = s.bursts[row]
        if burst.page == page and is_alive(s, burst):
            age = steps_since(s, burst.thrown_at)
            if burst.impact_step <= age:
                rules = rules_of(c, s, burst)
                if burst.impact_step == UNFORESEEN:
                    burst.life = _life(c, flights, burst, rules)
                while burst.impact_step <= age:
                    allowed = 0
                    if burst.impact_step != UNFORESEEN:
                        allowed, none = age + rules.cooldown_steps, vector(0.0, 0.0, 0.0)
                        report(
                            s,
                            burst.vehicle,
                            burst.pane,
                            0,
                            Signal.SHARD_IMPACT.value,
                            row,
                            burst.impact_speed,
                            0.0,
                            none,
                        )
                    _foresee(c, flights, burst, rules, allowed)
            if burst.impact_step < ti.min(burst.life, s.counts.next_impact + age):
                ti.atomic_min(s.counts.next_impact, burst.impact_step - age)
            if burst.life - age > s.counts.last_end:
                ti.atomic_max(s.counts.last_end, burst.life - age)
