"""The dent on a CPU: a thread plans, dents and judges each of a vehicle's hits while its tiles are in cache."""

from typing import Any

from crushform_gpu.kernels.aim import end_of_vehicle, leads_its_vehicle
from crushform_gpu.kernels.algebra import greater, lesser, vector
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.dent_plan import (
    bound_dent,
    carried_contact,
    foremost_skin,
    pressing,
    shape_crumple,
    shape_dent,
)
from crushform_gpu.kernels.dent_rule import Node, capped, displace, locate, nearness_at_rest, squared_size
from crushform_gpu.kernels.hashing import key_of, mix, share, skipped, u32
from crushform_gpu.kernels.internals import assign, at, hold, ti
from crushform_gpu.kernels.judge import crossed_word, may_cross, measure, newly_crossed, report_crossing
from crushform_gpu.kernels.lanes import across_lanes, each_lane
from crushform_gpu.kernels.lattice import CHANNELS, REST_CHANNELS, Bank, first_depth, free_tile, is_in, tile_of, word_of
from crushform_gpu.kernels.launch import Float, Int, Row, Static, Vector, func, heavy_simd_kernel, threads
from crushform_gpu.kernels.messages import Progress
from crushform_gpu.kernels.refit import refit_after
from crushform_gpu.kernels.state import State, unless_stalled
from crushform_gpu.kernels.untangle import safe_depth, untangle, untangling
from crushform_gpu.kernels.views import LANES, Values

TASKS = 256  # a batch is cut into at most this many runs of hits, which threads take in turn
SPARE = 32  # words of `Bank.spare` for each: a count, then that many tiles
_LEAST_HITS_A_TASK = 4
_SLACK_CM = 1e-3  # for rounding


def _channels(vectors: Any, tile: Int, count: int) -> list[Vector]:
    first = hold((tile * count) & 0x3FFFFFF)
    return [hold(at(vectors, first + channel)) for channel in range(count)]


def _store(bank: Bank, tile: Int, channels: list[Vector]) -> None:
    first = hold((tile * CHANNELS) & 0x3FFFFFF)
    for channel, values in enumerate(channels):
        assign(at(bank.tiles.vectors, first + channel), values)


def _depth(s: State, place: Int) -> Float:
    return ti.bit_cast(s.directories[place], ti.f32)


def _tile_noise(key: Any, tile: Int) -> Vector:
    keys = mix(skipped(key, tile * LANES), vector(*(u32(lane) for lane in range(LANES))))
    return vector(*(share(at(keys, lane)) for lane in range(LANES)))


def _nodes(c: Constants, key: Any, first_tile: Int, tile: Int) -> Node:
    return Node(lambda: _tile_noise(key, tile), lambda: _channels(c.buckles.vectors, first_tile + tile, 2))


@func
def _fresh_tile(s: State, bank: Bank, task: Int) -> Int:
    """Threads that took each tile from the bank's own stack would spend their time passing its count about."""
    own = task * SPARE
    left = bank.spare[own]
    if left == 0:
        left = SPARE - 1
        first = ti.atomic_add(s.tiles_used[bank.number], left)
        for n in range(left):
            bank.spare[own + left - n] = free_tile(bank, first + n)
    bank.spare[own] = left - 1
    return bank.spare[own + left]


@func
def _list_tiles(c: Constants, s: State, bank: Bank, task: Int, vehicle: Row, reach: Values) -> Any:
    """List the tiles that their own depth could have carried into the dent's box, and return the list's ends."""
    definition, first = c.definitions[vehicle.definition], task * (c.most_tiles + LANES)
    size, cell, depths, end = definition.resolution, definition.cell * vehicle.scale, first_depth(c, vehicle), first
    corner = definition.lattice_low * vehicle.scale
    below, above = reach.below - corner, reach.above - corner
    for j in range(reach.low[1] >> 2, (reach.high[1] >> 2) + 1):
        for k in range(reach.low[2] >> 2, (reach.high[2] >> 2) + 1):
            y, z = 4 * j * cell[1], 4 * k * cell[2]
            aside = greater(
                greater(below[1] - y - 3 * cell[1], y - above[1]), greater(below[2] - z - 3 * cell[2], z - above[2])
            )
            for i in range(reach.low[0], reach.high[0] + 1):
                tile, gap = (
                    tile_of(i, j << 2, k << 2, size[1], size[2]),
                    greater(below[0] - i * cell[0], i * cell[0] - above[0]),
                )
                is_near = greater(gap, aside) <= _depth(s, depths + tile) + _SLACK_CM
                bank.lists[end] = tile
                end += int(is_near)
    return first, end


@func
def _move_tiles(
    c: Constants, s: State, bank: Bank, task: Int, vehicle: Row, dent: Values, first: Int, end: Int, is_patch: Static
) -> Any:
    """Of the tiles that moved: the bits of their boxes, their depth, their least z displacement, their list's end."""
    directory, first_tile, key = vehicle.directory, c.definitions[vehicle.definition].first_tile, key_of(dent.noise_key)
    depths, steepest, moving, read = first_depth(c, vehicle), greater(dent.per_radius, dent.per_lateral), first, 0
    # Keep those that may have a node in the dent itself, with no branch to mispredict and none of them read.
    for n in range(first, end):
        tile = bank.lists[n]
        rest = ti.static(_channels(c.tiles.vectors, first_tile + tile, REST_CHANNELS))
        within = 1 + (_depth(s, depths + tile) + _SLACK_CM) * steepest
        bank.lists[moving] = tile
        moving += int(across_lanes(lesser, nearness_at_rest(dent, rest, is_patch)) < within * within)
    for n in range(first, moving):  # Taichi cannot prefetch, but in so short a loop the cache misses overlap
        word = word_of(s, directory, bank.lists[n], 0)
        for channel in ti.static(range(CHANNELS)):
            read |= ti.bit_cast(bank.tiles[word + channel * LANES], ti.i32)
    bank.lists[moving] = read
    deepest, boxes, lowest = 0.0, 0, each_lane(0.0)
    for n in range(first, moving):
        tile = bank.lists[n]
        entry = s.directories[directory + tile]
        own = entry
        if entry <= 0:
            own = _fresh_tile(s, bank, task)
            s.directories[directory + tile] = own
        rest = ti.static(_channels(c.tiles.vectors, first_tile + tile, REST_CHANNELS))
        moved = ti.static(_channels(bank.tiles.vectors, ti.abs(entry), CHANNELS))
        place = locate(dent, rest, moved, is_patch)
        new = ti.static(displace(dent, place, rest, moved, _nodes(c, key, first_tile, tile), is_patch))
        depth = ti.sqrt(across_lanes(greater, squared_size(new)))
        deepest, boxes = greater(deepest, depth), boxes | c.tile_boxes[first_tile + tile]
        lowest = lesser(lowest, new[2])
        _store(bank, own, new)
        s.directories[depths + tile] = ti.bit_cast(lesser(depth, dent.cap), ti.i32)
    return boxes, deepest, across_lanes(lesser, lowest), moving


@func
def _cap_tiles(
    c: Constants, s: State, bank: Bank, vehicle: Row, dent: Values, first: Int, end: Int, free: Float
) -> None:
    """Few tiles are deeper than `free` [cm], which they must be to reach a cap or the road."""
    directory, first_tile, depths = (
        vehicle.directory,
        c.definitions[vehicle.definition].first_tile,
        first_depth(c, vehicle),
    )
    for n in range(first, end):
        if _depth(s, depths + bank.lists[n]) > free:
            own = s.directories[directory + bank.lists[n]]
            rest = ti.static(_channels(c.tiles.vectors, first_tile + bank.lists[n], REST_CHANNELS))
            _store(bank, own, capped(dent, rest, _channels(bank.tiles.vectors, own, CHANNELS))[:3])


@func
def _deep_nodes(c: Constants, s: State, bank: Bank, vehicle: Row, first: Int, end: Int, depth: Float) -> Any:
    """The bounds of the listed tiles that are deeper than this. Cells are tangled only there."""
    size, depths = c.definitions[vehicle.definition].resolution, first_depth(c, vehicle)
    low, high = size, vector(0, 0, 0)
    for n in range(first, end):
        if _depth(s, depths + bank.lists[n]) > depth:
            row = ti.raw_div(bank.lists[n], size[2] >> 2)
            slab = ti.raw_div(row, size[1] >> 2)
            node = vector(slab, 4 * row - slab * size[1], 4 * bank.lists[n] - row * size[2])
            low, high = lesser(low, node), greater(high, node + vector(0, 3, 3))
    return low, high


@func
def _judge_box(c: Constants, s: State, bank: Bank, hit: Int, body: Int, slot: Int) -> Int:
    vehicle, must_pause = s.vehicles[body], 0
    threshold, crossed = c.thresholds[vehicle.definition * c.slots.count + slot], crossed_word(c, s, vehicle, slot)
    box = c.boxes[c.definitions[vehicle.definition].kind * c.slots.count + slot]
    depths, most, summed = first_depth(c, vehicle), 0.0, 0.0
    for listed in range(box.first_tile, box.first_tile + box.tile_count):  # bounds, which settle most boxes
        depth = _depth(s, depths + c.box_tiles[listed].tile)
        most, summed = greater(most, depth), summed + depth * c.box_tiles[listed].weight
    if may_cross(threshold, crossed, most, summed / (threshold.sample_count - box.rim)):
        most, mean, sample = measure(c, s, bank, vehicle, slot, crossed == 0)
        crossing = newly_crossed(threshold, crossed, most, mean)
        if crossing:
            must_pause = report_crossing(c, s, hit, body, slot, crossing, most, mean, sample)
    return must_pause


@func
def _apply(c: Constants, s: State, bank: Bank, task: Int, n: Int, hit: Row) -> Int:
    centre, gain, sample = carried_contact(c, s, bank, hit), 0.0, -1
    if hit.patch[0] > 0:
        foremost, sample = foremost_skin(c, s, bank, hit, centre, 0, 1)
        centre, gain = pressing(c, s, hit, centre, foremost, sample)
    dent, vehicle, boxes, must_pause = shape_dent(c, s, hit, centre, gain), s.vehicles[hit.body], 0, 0
    definition = c.definitions[vehicle.definition]
    shape_crumple(c, vehicle, hit, dent, sample)
    safe, deepest, lowest = safe_depth(definition, vehicle, hit), 0.0, 0.0
    reach = bound_dent(c, vehicle, dent)
    first, end = _list_tiles(c, s, bank, task, vehicle, reach)
    if dent.gain > 0:
        boxes, deepest, lowest, end = _move_tiles(c, s, bank, task, vehicle, dent, first, end, True)
    else:
        boxes, deepest, lowest, end = _move_tiles(c, s, bank, task, vehicle, dent, first, end, False)
    free = lesser(dent.cap, definition.least_cap) * 0.999
    if lowest < dent.floor[0]:
        free = lesser(free, 0 - dent.floor[0])
    if deepest > free:
        _cap_tiles(c, s, bank, vehicle, dent, first, end, free)
    if deepest > safe and dent.depth > 0:
        low, high = _deep_nodes(c, s, bank, vehicle, first, end, lesser(safe, dent.cap) / 2)
        lattice = untangling(definition, vehicle, reach, greater(low, reach.low), lesser(high, reach.high))
        if untangle(c, s, bank, vehicle, dent, lattice, 0):
            boxes = -1
    while boxes != 0 and dent.depth > 0:
        slot = ti.math.popcnt((boxes & -boxes) - 1)
        boxes &= boxes - 1
        while slot < c.definitions[vehicle.definition].box_count:
            must_pause |= _judge_box(c, s, bank, n, hit.body, slot)
            slot += 32
    hit.progress = Progress.DENTED.value
    return must_pause


def _hits_a_task(s: State) -> Int:
    return ti.max((s.counts.hits + TASKS - 1) // TASKS, _LEAST_HITS_A_TASK)


@heavy_simd_kernel
def dent_by_tiles(c: Constants, s: State, bank: Bank, hits: Any, has_crashed: Int) -> None:
    for task in range(threads(unless_stalled(s, (s.counts.hits + _hits_a_task(s) - 1) // _hits_a_task(s)), 1)):
        for first in range(task * _hits_a_task(s), ti.min((task + 1) * _hits_a_task(s), s.counts.hits)):
            if is_in(bank, hits[first].body) and leads_its_vehicle(hits, first):
                must_pause = 0
                for n in range(first, end_of_vehicle(s, hits, first)):
                    if hits[n].progress == Progress.WAITING.value:
                        if must_pause:
                            s.counts.paused = 1
                            break
                        must_pause = _apply(c, s, bank, task, n, hits[n])
                if c.has_neighbours != 0:
                    refit_after(c, s, bank, hits, first, has_crashed)
