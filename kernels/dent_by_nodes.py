"""The dent on a GPU: a team of threads takes a vehicle's hits in turn, a thread a node and then a thread a box."""

from typing import Any

from crushform_gpu.kernels.aim import end_of_vehicle, leads_its_vehicle
from crushform_gpu.kernels.algebra import vector
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.dent_plan import (
    Shape,
    bound_dent,
    carried_contact,
    foremost_skin,
    pressing,
    shape_crumple,
    shape_dent,
)
from crushform_gpu.kernels.dent_rule import Node, capped, displace, locate, squared_size
from crushform_gpu.kernels.hashing import key_of, mix, share
from crushform_gpu.kernels.internals import assign, hold, ti
from crushform_gpu.kernels.judge import crossed_word, may_cross, measure, newly_crossed, report_crossing
from crushform_gpu.kernels.lattice import (
    CHANNELS,
    REST_CHANNELS,
    TILE,
    Bank,
    is_in,
    rest_word,
    take_tile,
    tile_of,
    word_of,
)
from crushform_gpu.kernels.launch import Float, Int, Kernel, Row, Static, func, team_barrier, team_size, teams
from crushform_gpu.kernels.messages import Progress
from crushform_gpu.kernels.records import floats, ints
from crushform_gpu.kernels.state import State, unless_stalled
from crushform_gpu.kernels.untangle import Untangling, safe_depth, untangle, untangling
from crushform_gpu.kernels.views import LANES, copy_fields

_LAST = 2**31 - 1


class TeamDent(Shape, Untangling):
    """A row for each hit, in which its team shares its plan."""

    foremost = ints()  # how far along the foremost skin is, as `_ordered` gives it
    sample = ints()  # and which sample that is
    first_tile = ints(3)  # of the block of tiles in its reach
    tile_count = ints(3)
    safe_depth = floats()
    is_deep = ints()  # it has left a node beyond that
    first_x, first_y, first_z = ints(), ints(), ints()  # `first` and `last` again: an atomic takes no vector
    last_x, last_y, last_z = ints(), ints(), ints()
    must_pause = ints()
    fence = ints()


@func
def _tile_in_reach(dent: Row, definition: Row, number: Int) -> Int:
    count = dent.tile_count
    row = ti.raw_div(number, count[2])
    slab = ti.raw_div(row, count[1])
    index = dent.first_tile + vector(slab, row - slab * count[1], number - row * count[2])
    return tile_of(index[0], index[1] << 2, index[2] << 2, definition.resolution[1], definition.resolution[2])


def _channels(table: Any, word: Int, count: int) -> list[Any]:
    return [hold(table[word + channel * LANES]) for channel in range(count)]


def _store(bank: Bank, word: Int, channels: list[Any]) -> None:
    for channel, value in enumerate(channels):
        assign(bank.tiles[word + channel * LANES], value)


def _node(c: Constants, definition: Row, dent: Row, tile: Int, lane: Int) -> Node:
    return Node(
        lambda: share(mix(key_of(dent.noise_key), tile * LANES + lane)),
        lambda: _channels(c.buckles, (definition.first_tile + tile) * 2 * LANES + lane, 2),
    )


@func
def _own_tiles(s: State, bank: Bank, vehicle: Row, definition: Row, dent: Row, member: Int) -> None:
    number = member
    while number < dent.tile_count[0] * dent.tile_count[1] * dent.tile_count[2]:
        place = vehicle.directory + _tile_in_reach(dent, definition, number)
        entry = s.directories[place]
        if entry <= 0:
            own = take_tile(s, bank)
            s.directories[place] = own
            for word in range(TILE):
                bank.tiles[own * TILE + word] = bank.tiles[word - entry * TILE]
        number += team_size()


@func
def _move_nodes(
    c: Constants, s: State, bank: Bank, vehicle: Row, definition: Row, dent: Row, member: Int, is_patch: Static
) -> None:
    number = member
    while number < dent.tile_count[0] * dent.tile_count[1] * dent.tile_count[2] * LANES:
        tile, lane = _tile_in_reach(dent, definition, number >> 4), number & 15
        word = word_of(s, vehicle.directory, tile, lane)
        rest = ti.static(_channels(c.tiles, rest_word(definition, tile, lane), REST_CHANNELS))
        moved = ti.static(_channels(bank.tiles, word, CHANNELS))
        place = locate(dent, rest, moved, is_patch)
        if place.nearness < 1:
            new = ti.static(displace(dent, place, rest, moved, _node(c, definition, dent, tile, lane), is_patch))
            _store(bank, word, capped(dent, rest, new))
            if squared_size(new) > dent.safe_depth * dent.safe_depth:
                dent.is_deep = 1
        number += team_size()


@func
def _judge(c: Constants, s: State, bank: Bank, hit: Int, body: Int, dent: Row, member: Int) -> None:
    vehicle, slot = s.vehicles[body], member
    definition = c.definitions[vehicle.definition]
    while slot < definition.box_count:
        box = c.boxes[definition.kind * c.slots.count + slot]
        threshold, crossed = c.thresholds[vehicle.definition * c.slots.count + slot], crossed_word(c, s, vehicle, slot)
        if (
            all(box.low <= dent.high)
            and all(dent.low <= box.high)
            and may_cross(threshold, crossed, dent.cap, dent.cap)
        ):
            most, mean, sample = measure(c, s, bank, vehicle, slot, crossed == 0)
            crossing = newly_crossed(threshold, crossed, most, mean)
            if crossing != 0:
                ti.atomic_or(dent.must_pause, int(report_crossing(c, s, hit, body, slot, crossing, most, mean, sample)))
        slot += team_size()


def _ordered(value: Float) -> Int:
    """An int that orders as the float does."""
    bits = hold(ti.bit_cast(value, ti.i32))
    return bits ^ ((bits >> 31) & _LAST)


@func
def _plan(c: Constants, s: State, bank: Bank, hit: Row, dent: Row, member: Int) -> None:
    """In stages that pass through memory: in one piece it would take 150 registers."""
    if member == 0:
        dent.centre, dent.gain = carried_contact(c, s, bank, hit), 0.0
        dent.foremost, dent.sample, dent.must_pause = _LAST, _LAST, 0
    team_barrier(dent.fence)
    if hit.patch[0] > 0:
        foremost, sample = foremost_skin(c, s, bank, hit, dent.centre, member, team_size())
        ti.atomic_min(dent.foremost, _ordered(foremost))
        team_barrier(dent.fence)
        ti.atomic_min(dent.sample, ti.select(dent.foremost == _ordered(foremost), sample, _LAST))
        team_barrier(dent.fence)
        if dent.sample == sample and (sample >= 0 or member == 0):
            dent.centre, dent.gain = pressing(c, s, hit, dent.centre, foremost, sample)
        team_barrier(dent.fence)
    if member == 0:
        copy_fields(Shape, shape_dent(c, s, hit, dent.centre, dent.gain), dent)
    team_barrier(dent.fence)
    if member == 0:
        vehicle = s.vehicles[hit.body]
        shape_crumple(c, vehicle, hit, dent, dent.sample)
        definition = c.definitions[vehicle.definition]
        dent.safe_depth, dent.is_deep = safe_depth(definition, vehicle, hit), 0
        reach, shift = bound_dent(c, vehicle, dent), vector(0, 2, 2)
        copy_fields(Untangling, untangling(definition, vehicle, reach, reach.low, reach.high), dent)
        dent.first_tile = reach.low >> shift
        dent.tile_count = ti.max((reach.high >> shift) - (reach.low >> shift) + 1, 0)
    team_barrier(dent.fence)


@func
def _apply(c: Constants, s: State, bank: Bank, n: Int, hit: Row, dent: Row, member: Int) -> None:
    _plan(c, s, bank, hit, dent, member)
    vehicle = s.vehicles[hit.body]
    definition = c.definitions[vehicle.definition]
    _own_tiles(s, bank, vehicle, definition, dent, member)
    team_barrier(dent.fence)
    if dent.gain > 0:
        _move_nodes(c, s, bank, vehicle, definition, dent, member, True)
    else:
        _move_nodes(c, s, bank, vehicle, definition, dent, member, False)
    team_barrier(dent.fence)
    if dent.is_deep != 0 and dent.depth > 0:
        untangle(c, s, bank, vehicle, dent, dent, member)
    _judge(c, s, bank, n, hit.body, dent, member)
    if member == 0:
        hit.progress = Progress.DENTED.value
    team_barrier(dent.fence)


@Kernel
def dent_by_nodes(c: Constants, s: State, bank: Bank, hits: Any, dents: Any, most_turns: Int) -> None:
    """A vehicle takes at most `most_turns` hits in one launch."""
    for thread in range(teams(unless_stalled(s, s.counts.hits))):
        first, member = ti.raw_div(thread, team_size()), thread & (team_size() - 1)
        if is_in(bank, hits[first].body) and leads_its_vehicle(hits, first):
            turns = 0
            for n in range(first, end_of_vehicle(s, hits, first)):
                if hits[n].progress == Progress.WAITING.value:
                    if turns >= most_turns:
                        ti.atomic_or(s.counts.paused, 1)
                        break
                    _apply(c, s, bank, n, hits[n], dents[n], member)
                    turns = ti.select(dents[n].must_pause, most_turns, turns + 1)
