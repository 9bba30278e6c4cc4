"""Shards: thrown from a broken pane's true surface, and the impacts that the pane will report."""

import math
from typing import Any

from crushform_gpu.kernels.algebra import (
    about,
    clamp,
    composed,
    dot,
    heading_of,
    left_of,
    quaternion,
    read,
    shortest_turn,
    turned,
    unit,
    vector,
    whole,
    write,
)
from crushform_gpu.kernels.flight import LEAST_BOUNCE_SPEED, MAX_IMPACTS, Flight, first_impact, travel
from crushform_gpu.kernels.hashing import draw, key_of, mix
from crushform_gpu.kernels.lattice import in_cells, interpolate, resolution_of
from crushform_gpu.kernels.panes import Cell, cell_at, on_rectangle, surface_point, swing_of
from crushform_gpu.kernels.rows import GRAVITY, Definition, Pane, Row, Shape, Vehicle, span
from crushform_gpu.kernels.runtime import (
    Float,
    Floats1,
    Floats2,
    Floats3,
    Int,
    Ints1,
    Ints2,
    Kernel,
    Shared,
    Vector,
    func,
    ti,
)

_PLACING_TRIES = 4
_NEVER = 1 << 30  # [steps]


class Burst(Row):
    """Floats: one broken pane's throw."""

    point = span(3)  # [cm] on the closed, unscaled model: the tiles nearest it go first
    heading = span(2)
    velocity = span(3)  # the body's, and its spin
    tile_cm = span()
    min_size_cm = span()
    max_size_cm = span()
    thickness_cm = span()  # 0: a granule
    throw_speed = span()
    spin = span()  # [radians/s]
    collision_delay_seconds = span()
    bounce = span()
    friction = span()
    lifetime_seconds = span()
    least_impact = span()  # [m/s]
    cooldown_steps = span()


class BurstCode(Row):
    """Ints, beside Burst."""

    body = span()
    pane = span()
    key = span()
    first_tile = span()
    tile_count = span()  # of the pane
    tiles_used = span()
    first_shard = span()
    shard_count = span()  # dealt evenly over the tiles used
    mesh_count = span()


@func
def _next_tile(tiles: Shared, first: Int, count: Int, hit: Vector, last: Int, last_distance: Float) -> Any:
    """The nearest tile after `last`, in order of distance from the hit and then of number; and that distance."""
    nearest, nearest_distance = first, 1e30
    for tile in range(first, first + count):
        away = read(2, tiles, tile, 0) - hit
        distance = ti.floor(dot(away, away) + 0.37)  # mirrored tiles tie on every backend, even at whole numbers
        if distance < nearest_distance and (distance > last_distance or (distance == last_distance and tile > last)):
            nearest, nearest_distance = tile, distance
    return nearest, nearest_distance


@Kernel
def spawn_shards(
    page: Floats1,
    starts: Ints1,
    bursts: Floats2,
    codes: Ints2,
    flights: Floats2,
    vehicles: Ints2,
    shapes: Floats2,
    definitions: Floats2,
    panes: Floats3,
    maps: Floats2,
    tiles: Floats2,
    parts: Floats2,
    mounts: Floats3,
    part_slots: Int,
    threads: Int,
) -> None:
    """`tiles` holds a point [cm] on the pane for each tile. Each burst is shared among `threads`, tile by tile."""
    for n, thread in ti.ndrange(starts.shape[0], threads):
        body, pane, count = codes[n, BurstCode.body], codes[n, BurstCode.pane], codes[n, BurstCode.shard_count]
        d, scale = vehicles[body, Vehicle.definition], read(3, shapes, body, Shape.scale)
        kind, size = whole(definitions, d, Definition.kind), resolution_of(definitions, d)
        _, angle, pin, axis = swing_of(parts, mounts, part_slots, body, kind, whole(panes, d, pane, Pane.part), scale)
        hit = on_rectangle(panes, d, pane, read(3, bursts, n, Burst.point))
        extent, heading = read(2, panes, d, pane, Pane.extent), read(2, bursts, n, Burst.heading)
        used, tile, distance = codes[n, BurstCode.tiles_used], -1, -1.0
        for rank in range(used):
            tile, distance = _next_tile(
                tiles, codes[n, BurstCode.first_tile], codes[n, BurstCode.tile_count], hit, tile, distance
            )
            tile_key = mix(key_of(codes[n, BurstCode.key]), rank)
            tile_turn = draw(tile_key, 0) * (2 * math.pi)
            turn, middle = heading_of(tile_turn), read(2, tiles, tile, 0)
            first = (rank * count + used - 1) // used
            last = ti.select(rank % threads == thread, ((rank + 1) * count + used - 1) // used, first)
            for shard in range(first, last):
                key = mix(tile_key, 1 + shard - first)
                aside = turned(vector(draw(key, 0), draw(key, 1)) - 0.5, turn) * bursts[n, Burst.tile_cm]
                place, cell = middle, cell_at(panes, d, pane, middle)
                for _try in range(_PLACING_TRIES):  # a tile may hang over the pane's edge
                    tried = middle + aside
                    tried_cell = cell_at(panes, d, pane, tried)
                    beyond = ti.max(-tried, tried - extent)
                    if ti.max(beyond[0], beyond[1]) <= 0 and maps[tried_cell, Cell.cover] > 0:
                        place, cell = tried, tried_cell
                        break
                    aside = left_of(aside) * 0.7
                rest = surface_point(panes, maps, d, pane, place, cell)
                point = rest * scale + interpolate(page, starts[n], size, in_cells(definitions, d, rest))
                normal = unit(read(3, maps, cell, Cell.normal) / scale)
                if angle != 0:
                    point, normal = pin + about(point - pin, axis, angle), about(normal, axis, angle)
                point, normal = turned(point / 100, heading), turned(normal, heading)

                scatter = vector(draw(key, 2), draw(key, 3), draw(key, 4)) - 0.5
                throw = unit(normal + 0.8 * scatter) * (bursts[n, Burst.throw_speed] * (0.3 + 0.7 * draw(key, 5)))
                carried = (
                    read(2, bursts, n, Burst.velocity)
                    + left_of(vector(point[0], point[1])) * bursts[n, Burst.velocity + 2]
                )
                spin = unit(vector(draw(key, 6), draw(key, 7), draw(key, 8)) - 0.5) * (
                    bursts[n, Burst.spin] * draw(key, 9)
                )
                least = bursts[n, Burst.min_size_cm]
                edge = least + (bursts[n, Burst.max_size_cm] - least) * draw(key, 10)
                thickness = ti.select(bursts[n, Burst.thickness_cm] > 0, bursts[n, Burst.thickness_cm], edge)
                up = vector(0.0, 0.0, 1.0)
                row = codes[n, BurstCode.first_shard] + shard
                write(flights, row, Flight.position, point)
                write(flights, row, Flight.velocity, throw + vector(carried[0], carried[1], 0.0))
                write(
                    flights,
                    row,
                    Flight.rotation,
                    composed(shortest_turn(up, normal), quaternion(up, tile_turn + 7 * scatter[0])),
                )
                write(flights, row, Flight.spin, spin)
                write(flights, row, Flight.half, vector(edge, edge, thickness) / 200)
                flights[row, Flight.mesh] = ti.floor(draw(key, 11) * codes[n, BurstCode.mesh_count])


@func
def _next_report(
    bursts: Shared, flights: Shared, n: Int, first: Int, count: Int, allowed: Int, step_seconds: Float
) -> Any:
    """The first step from `allowed` on in which a shard strikes hard enough, and that step's fastest impact."""
    step, fastest, bounce = _NEVER, 0.0, bursts[n, Burst.bounce]
    for shard in range(first, first + count):
        time, falling, _ = first_impact(flights, shard, bursts[n, Burst.collision_delay_seconds])
        for _impact in range(1, MAX_IMPACTS):
            if int(time / step_seconds) >= allowed or falling * bounce < LEAST_BOUNCE_SPEED:
                break
            falling *= bounce
            time += 2 * falling / GRAVITY
        when = int(time / step_seconds)
        is_heard = falling >= bursts[n, Burst.least_impact] and time < bursts[n, Burst.lifetime_seconds]
        if is_heard and when >= allowed and (when < step or (when == step and falling > fastest)):
            step, fastest = when, falling
    return step, fastest


@Kernel
def foresee_impacts(
    bursts: Floats2, codes: Ints2, flights: Floats2, last_rest: Floats1, reports: Floats3, step_seconds: Float
) -> None:
    """When each burst's last shard rests [s]; and its first reports, each the steps from the throw and a speed.

    An unused report has a step of -1. They have fixed places, since software Vulkan ends a loop that holds an atomic.
    """
    for n in range(bursts.shape[0]):
        first, count = codes[n, BurstCode.first_shard], codes[n, BurstCode.shard_count]
        delay, bounce = bursts[n, Burst.collision_delay_seconds], bursts[n, Burst.bounce]
        latest = 0.0
        for shard in range(first, first + count):
            _, _, _, rest = travel(flights, shard, delay, bounce, bursts[n, Burst.friction], 0.0)
            latest = ti.max(latest, rest)
        last_rest[n] = latest
        allowed = 0  # the first step in which the pane may report again
        for report in range(reports.shape[1]):
            step, fastest = _NEVER, 0.0
            if allowed < _NEVER:
                step, fastest = _next_report(bursts, flights, n, first, count, allowed, step_seconds)
            reports[n, report, 0], reports[n, report, 1] = ti.select(step < _NEVER, float(step), -1.0), fastest
            allowed = step + int(clamp(bursts[n, Burst.cooldown_steps], 1.0, _NEVER / 2))
