"""The broad phase. Each body has a fat box, and the pairs of those that overlap are sought again only when one is left.

The pairs only have to include every contact, so how fat a box is, and when it was drawn, changes no result.
"""

from typing import Any

from crushform_gpu.kernels.algebra import greater, greatest, length, lesser, level, turned, vector, whole
from crushform_gpu.kernels.constants import CELL_M, Constants
from crushform_gpu.kernels.hashing import mix, u32
from crushform_gpu.kernels.internals import hold, ti
from crushform_gpu.kernels.launch import Float, Int, Kernel, Row, Vector, func, short_pass, threads
from crushform_gpu.kernels.runtime import MOST_WORDS
from crushform_gpu.kernels.state import Grid, Mode, State, unless_stalled
from crushform_gpu.kernels.tracks import jolt_room

UNITS_PER_M = 16  # boxes are whole numbers of these
CELL_SHIFT = 8  # a cell of the grid is 2^8 units
GRID_CELL_M = (1 << CELL_SHIFT) // UNITS_PER_M
TRUNK_ROOM_M = 1.5  # about a trunk's foot: its strike point stays inside
ARMING_M = 0.5  # a vehicle this near arms a trunk
SWEPT_ROOM_M = 0.1
_FAT_ROOM_M = 3.0
_LOOK_AHEAD_STEPS = 12
_MOST_LOOK_AHEAD_M = 8.0
_TOO_MANY_PAIRS = MOST_WORDS // 2 + 1  # for any table. Counting stops there, before it wraps
_CROWD = 1 << 10  # bodies in a slot


def box_around(
    cell: Vector, offset: Vector, heading: Vector, half: Vector, centre: Vector, way: Vector, room: Float
) -> Any:
    """The least and greatest corner, in units, of a body's box as it goes a way [m]."""
    size = hold(vector(ti.abs(heading[0]), ti.abs(heading[1])))
    extent = hold(vector(size[0] * half[0] + size[1] * half[1], size[1] * half[0] + size[0] * half[1]) + room)
    middle, corner = hold(offset + turned(centre, heading)), hold(cell * int(CELL_M * UNITS_PER_M))
    low, high = middle + lesser(way, 0.0) - extent, middle + greater(way, 0.0) + extent
    return hold(corner + whole(ti.floor, low * UNITS_PER_M)), hold(corner + whole(ti.ceil, high * UNITS_PER_M))


def swing_room(body: Row, turn: Float) -> Float:
    """[m] how far a turn about its origin can carry a corner."""
    half, centre = hold(body.half), hold(body.centre)
    return (half[0] + half[1] + ti.abs(centre[0]) + ti.abs(centre[1])) * lesser(ti.abs(turn), 1.0)


def _box_of(body: Row, way: Vector, room: Float) -> Any:
    return box_around(body.cell, body.offset, body.heading, hold(body.half), body.centre, way, room)


@func
def keep_swept_box(s: State, n: Int, low: Vector, high: Vector) -> None:
    body = s.bodies[n]
    under, over = body.low - low, high - body.high
    if ti.max(under[0], under[1], over[0], over[1]) > 0 and s.counts.pairs_are_stale == 0:
        s.counts.pairs_are_stale = 1
    s.swept_boxes[n].low, s.swept_boxes[n].high = low, high


@func
def sweep_again(c: Constants, s: State, n: Int) -> None:
    """After a driven vehicle's box has changed."""
    body = s.bodies[n]
    low, high = _box_of(
        body, body.velocity * c.step_seconds, SWEPT_ROOM_M + swing_room(body, body.spin * c.step_seconds)
    )
    keep_swept_box(s, n, low, high)


@func
def set_mode(s: State, body: Row, mode: Int) -> None:
    was = body.mode
    if was != mode:
        body.mode = mode
        awake = int(mode == Mode.AWAKE.value) - int(was == Mode.AWAKE.value)
        ti.atomic_add(s.counts.awake, awake)
        ti.atomic_add(s.counts.moving, awake + int(mode == Mode.POSED.value) - int(was == Mode.POSED.value))


@func
def enlist(s: State, vehicle: Int) -> None:
    """Have steps visit it, and seek its pairs."""
    if s.bodies[vehicle].is_listed == 0:
        if ti.atomic_max(s.bodies[vehicle].is_listed, 1) == 0:
            s.listed[ti.atomic_add(s.counts.listed, 1)] = vehicle
    if s.counts.pairs_are_stale == 0:
        s.counts.pairs_are_stale = 1


@Kernel
def list_vehicles(c: Constants, s: State, sleepers_too: Int) -> None:
    """List those that move, and park the rest."""
    s.counts.listed, s.counts.awake, s.counts.moving = 0, 0, 0
    s.counts.pairs_are_stale, s.counts.parked_are_stale = 1, 1
    for n in range(short_pass(c.vehicle_count)):
        body = s.bodies[n]
        is_listed = body.mode <= Mode.POSED.value and (body.mode != Mode.ASLEEP.value or sleepers_too != 0)
        body.is_listed = is_listed
        if is_listed:
            s.listed[ti.atomic_add(s.counts.listed, 1)] = n
            ti.atomic_add(s.counts.awake, int(body.mode == Mode.AWAKE.value))
            ti.atomic_add(s.counts.moving, int(body.mode != Mode.ASLEEP.value))


def _stale_count(c: Constants, s: State, is_parked: Int) -> Int:
    """How many bodies to go over: all of them for the parked, or the listed."""
    count = ti.select(is_parked, c.body_count * s.counts.parked_are_stale, s.counts.listed * s.counts.pairs_are_stale)
    return unless_stalled(s, count)


@func
def _stale_body(s: State, n: Int, is_parked: Int) -> Int:
    """-1 for one that is not of the sort asked for."""
    body = n
    if is_parked == 0:
        body = s.listed[n]
    elif s.bodies[n].is_listed != 0:
        body = -1
    return body


@Kernel
def draw_boxes(c: Constants, s: State, is_parked: Int) -> None:
    for place in range(threads(_stale_count(c, s, is_parked), 512)):
        n = _stale_body(s, place, is_parked)
        if n >= 0:
            body = s.bodies[n]
            mode, way, ahead, room, spare = body.mode, vector(0.0, 0.0), 1.0, SWEPT_ROOM_M, _FAT_ROOM_M - SWEPT_ROOM_M
            if mode == Mode.AWAKE.value:
                way = body.velocity * c.step_seconds
                room += swing_room(body, body.spin * c.step_seconds)
                ahead = ti.max(ti.min(_LOOK_AHEAD_STEPS, _MOST_LOOK_AHEAD_M / (length(way) + 1e-6)), 1.0)
            elif mode == Mode.POSED.value:
                way = level(body.path)
                room += swing_room(body, body.path[2]) + jolt_room(s.tracks[n + 1])
            elif mode == Mode.TRUNK.value:
                # Its square turns to face each vehicle, so a corner may point any way.
                room, spare = TRUNK_ROOM_M + ARMING_M + length(body.centre) + 0.42 * body.half[0], 0.0
            elif mode >= Mode.WALL.value:
                spare = 0.0
            s.swept_boxes[n].low, s.swept_boxes[n].high = _box_of(body, way, room)
            body.low, body.high = _box_of(body, way * ahead, room + spare)


def grid_slot(grid: Grid, scene: Int, x: Int, y: Int) -> Row:
    """Neighbours along x get neighbouring slots, which keeps a street's lookups in cache."""
    row = mix(ti.cast(scene, ti.u32) * u32(0x3D4D51CB), y)
    return grid.slots[ti.cast((row >> u32(2)), ti.i32) + x & grid.size.mask]


@Kernel
def fill_grid(c: Constants, s: State, grid: Grid, is_parked: Int) -> None:
    """Count each slot's entries, give it room for them, and fill that from its end backwards."""
    if _stale_count(c, s, is_parked) > 0 or (is_parked == 0 and s.counts.listed == 0):
        mask = 63
        while mask < 2 * ti.select(is_parked, c.body_count - s.counts.listed, s.counts.listed):
            mask += mask + 1
        grid.size.mask, grid.size.entries = mask, 0
    for n in range(short_pass(ti.select(_stale_count(c, s, is_parked) > 0, grid.size.mask + 1, 0))):
        grid.slots[n].count = 0
    for place in range(short_pass(_stale_count(c, s, is_parked))):
        n = _stale_body(s, place, is_parked)
        if n >= 0:
            low, high, scene = s.bodies[n].low >> CELL_SHIFT, s.bodies[n].high >> CELL_SHIFT, s.bodies[n].scene
            for y in range(low[1], high[1] + 1):
                for x in range(low[0], high[0] + 1):
                    ti.atomic_add(grid_slot(grid, scene, x, y).count, 1)
    for n in range(short_pass(ti.select(_stale_count(c, s, is_parked) > 0, grid.size.mask + 1, 0))):
        count = grid.slots[n].count
        grid.slots[n].first = ti.atomic_add(grid.size.entries, count) + count
    if s.counts.stall == 0 and grid.size.entries > grid.entries.rows:
        s.counts.stall = s.phase + 1
    for place in range(short_pass(_stale_count(c, s, is_parked))):
        n = _stale_body(s, place, is_parked)
        if n >= 0:
            low, high, scene = s.bodies[n].low, s.bodies[n].high, s.bodies[n].scene
            for y in range(low[1] >> CELL_SHIFT, (high[1] >> CELL_SHIFT) + 1):
                for x in range(low[0] >> CELL_SHIFT, (high[0] >> CELL_SHIFT) + 1):
                    entry = grid.entries[ti.atomic_sub(grid_slot(grid, scene, x, y).first, 1) - 1]
                    entry.low, entry.high, entry.body, entry.scene, entry.cell = low, high, n, scene, vector(x, y)


def overlap(low: Vector, high: Vector, box: Row) -> Int:
    return greatest(ti.max(box.low - high, low - box.high)) <= 0


def is_met_here(entry: Row, scene: Int, x: Int, y: Int, low: Vector, high: Vector) -> Int:
    """Whether a box meets an entry of this cell. Of cells that they share, the overlap's corner's says so.

    It is one test with no short cuts, since the outcome of each part cannot be predicted.
    """
    astray = hold((ti.max(low, entry.low) >> CELL_SHIFT ^ vector(x, y)) | (entry.cell ^ vector(x, y)))
    return overlap(low, high, entry) & ((astray[0] | astray[1] | (entry.scene ^ scene)) == 0)


@func
def _add_pair(s: State, body: Int, other: Int) -> None:
    pair = ti.atomic_add(s.counts.pairs, 1)
    if pair < s.pairs.rows:
        s.pairs[pair] = vector(ti.min(body, other), ti.max(body, other))
    elif pair >= _TOO_MANY_PAIRS:
        s.counts.pairs = _TOO_MANY_PAIRS


@func
def _begin_pairs(s: State) -> None:
    if s.counts.stall == 0 and s.counts.pairs_are_stale != 0:
        s.counts.pairs = 0


@func
def _end_pairs(s: State, has_drawn_parked: Int) -> None:
    if s.counts.stall == 0 and s.counts.pairs > s.pairs.rows:
        s.counts.stall = s.phase + 1
    elif s.counts.stall == 0:
        s.counts.pairs_are_stale = 0
        if has_drawn_parked:
            s.counts.parked_are_stale = 0


@func
def _seek_in_grid(s: State, grid: Any, body: Int, listed: Int) -> None:
    """A body that was listed after it went into the grid of the parked is passed over there."""
    low, high, scene = s.bodies[body].low, s.bodies[body].high, s.bodies[body].scene
    if grid.size.entries > 0:
        for y in range(low[1] >> CELL_SHIFT, (high[1] >> CELL_SHIFT) + 1):
            for x in range(low[0] >> CELL_SHIFT, (high[0] >> CELL_SHIFT) + 1):
                slot = grid_slot(grid, scene, x, y)
                count = slot.count
                if count > _CROWD:
                    count *= int(s.counts.pairs < _TOO_MANY_PAIRS)
                for n in range(slot.first, slot.first + count):
                    entry = grid.entries[n]
                    # Of two listed bodies, the first finds the second.
                    if is_met_here(entry, scene, x, y, low, high) & ((entry.body > body) | (listed == 0)):
                        if listed != 0 or s.bodies[entry.body].is_listed == 0:
                            _add_pair(s, body, entry.body)


@Kernel
def find_pairs_in_grids(c: Constants, s: State, has_drawn_parked: Int) -> None:
    _begin_pairs(s)
    for n in range(threads(_stale_count(c, s, 0), 256)):
        _seek_in_grid(s, s.moving_grid, s.listed[n], 1)
        _seek_in_grid(s, s.parked_grid, s.listed[n], 0)
    _end_pairs(s, has_drawn_parked)


@Kernel
def find_pairs_in_scenes(c: Constants, s: State, has_drawn_parked: Int) -> None:
    """For scenes so small that trying every body beats a grid."""
    _begin_pairs(s)
    for n in range(threads(_stale_count(c, s, 0), 256)):
        body = s.listed[n]
        low, high, scene = s.bodies[body].low, s.bodies[body].high, s.bodies[body].scene
        first, vehicles = c.scenes[scene].first_vehicle, c.scenes[scene].vehicle_count
        # Of two listed bodies the first finds the second, so one looks back only for the parked.
        start = ti.select(s.counts.listed == c.vehicle_count, body - first + 1, 0)
        for member in range(start, vehicles + c.fixture_count):
            other = member + ti.select(member < vehicles, first, c.vehicle_count + scene * c.fixture_count - vehicles)
            if overlap(low, high, s.bodies[other]) & (other != body):
                if other > body or s.bodies[other].is_listed == 0:
                    _add_pair(s, body, other)
    _end_pairs(s, has_drawn_parked)
