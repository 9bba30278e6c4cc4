"""What Python asks of the lattices: box readings, the crush at six stations, and the nodes themselves."""

from typing import Any

from crushform_gpu._sample_counts import PROFILE_SAMPLES
from crushform_gpu.kernels.algebra import dot, length, vector
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.judge import measure
from crushform_gpu.kernels.lattice import (
    CHANNELS,
    TILE,
    Bank,
    displacement_at,
    interpolate,
    is_in,
    lane_of,
    take_tile,
    tile_of,
    word_of,
)
from crushform_gpu.kernels.launch import Float, Int, Kernel, Row, func, simd_kernel, threads
from crushform_gpu.kernels.records import Record, floats, ints
from crushform_gpu.kernels.refit import outward_of
from crushform_gpu.kernels.state import State
from crushform_gpu.kernels.views import LANES

STATIONS = 6
_DAMAGED_SHARE = 0.1  # the damage is as wide as the crush is at least this share of its deepest
_HALVINGS = 10


class NodeBlock(Record):
    """A block of a vehicle's nodes."""

    vehicle = ints()
    directory = ints()  # the vehicle's, or a lost part's
    first = ints(3)
    count = ints(3)


class BlockReading(NodeBlock):
    max = floats()  # [cm]
    mean = floats()
    deepest = ints(3)


class SideAsked(Record):
    vehicle = ints()
    side = ints()


@simd_kernel
def read_boxes(c: Constants, s: State, bank: Bank, chosen: Any, count: Int, first: Int, slots: Int, found: Any) -> None:
    """The max and mean of some box slots of each vehicle."""
    for n in range(threads(count * slots)):
        body = chosen[n // slots]
        if is_in(bank, body):
            most, mean, _ = measure(c, s, bank, s.vehicles[body], first + n % slots, True)
            found[n] = vector(most, mean)


@Kernel
def measure_blocks(c: Constants, s: State, bank: Bank, blocks: Any, count: Int) -> None:
    for n in range(threads(count, 16)):
        block = blocks[n]
        if is_in(bank, block.vehicle):
            size, first, end = (
                c.definitions[s.vehicles[block.vehicle].definition].resolution,
                block.first,
                block.first + block.count,
            )
            most, summed, deepest = 0.0, 0.0, first
            for i in range(first[0], end[0]):
                for j in range(first[1], end[1]):
                    for k in range(first[2], end[2]):
                        word = word_of(s, block.directory, tile_of(i, j, k, size[1], size[2]), lane_of(j, k))
                        moved = length(displacement_at(bank, word))
                        summed += moved
                        if moved > most:
                            most, deepest = moved, vector(i, j, k)
            block.max, block.deepest = most, deepest
            block.mean = summed / ti.max(block.count[0] * block.count[1] * block.count[2], 1)


@func
def _crush_at(c: Constants, s: State, bank: Bank, asked: Row, place: Float) -> Float:
    vehicle = s.vehicles[asked.vehicle]
    definition, sample = c.definitions[vehicle.definition], ti.min(int(place), PROFILE_SAMPLES - 2)
    first = (definition.kind * 4 + asked.side) * PROFILE_SAMPLES + sample
    point = c.profiles[first] + (c.profiles[first + 1] - c.profiles[first]) * (place - sample)
    return ti.max(-dot(interpolate(s, bank, vehicle.directory, definition, point), outward_of(asked.side)), 0.0)


@Kernel
def measure_crush(c: Constants, s: State, bank: Bank, sides: Any, count: Int, crush: Any) -> None:
    """C1 to C6 [cm] of each side that is asked for, at even stations across the damage."""
    for n in range(threads(count, 16)):
        asked = sides[n]
        if is_in(bank, asked.vehicle):
            depths, deepest, begin, end = ti.Vector.zero(ti.f32, PROFILE_SAMPLES), 0.0, PROFILE_SAMPLES - 1, 0
            for sample in range(PROFILE_SAMPLES):
                depths[sample] = _crush_at(c, s, bank, asked, float(sample))
                deepest = ti.max(deepest, depths[sample])
            for sample in range(PROFILE_SAMPLES):
                if depths[sample] >= deepest * _DAMAGED_SHARE:
                    begin, end = ti.min(begin, sample), sample
            # The damage ends between two samples, which on a bus's side are 30 cm apart.
            edges = vector(float(begin), float(end))
            for halving in range(2 * _HALVINGS):
                edge = halving & 1
                tried = edges[edge] + (2 * edge - 1) / (2 << (halving >> 1))
                tried = ti.min(ti.max(tried, 0.0), PROFILE_SAMPLES - 1.0)
                if _crush_at(c, s, bank, asked, tried) >= deepest * _DAMAGED_SHARE:
                    edges[edge] = tried
            for station in range(STATIONS):
                place = edges[0] + (edges[1] - edges[0]) * station / (STATIONS - 1)
                crush[n * STATIONS + station] = _crush_at(c, s, bank, asked, place)


@Kernel
def read_nodes(
    c: Constants, s: State, bank: Bank, blocks: Any, count: Int, slabs: Int, first: Int, channels: Int, width: Int,
    values: Any,
) -> None:  # fmt: skip
    """Into a row of `width` values for each block: some channels, node by node. No block is longer than `slabs`."""
    for thread in range(threads(count * slabs)):
        n, slab = thread // slabs, thread % slabs
        block = blocks[n]
        if is_in(bank, block.vehicle) and slab < block.count[0]:
            size, low, end = (
                c.definitions[s.vehicles[block.vehicle].definition].resolution,
                block.first,
                block.first + block.count,
            )
            place, directory = n * width + slab * block.count[1] * block.count[2] * channels, block.directory
            for j in range(low[1], end[1]):
                for k in range(low[2], end[2]):
                    word = word_of(s, directory, tile_of(low[0] + slab, j, k, size[1], size[2]), lane_of(j, k))
                    for channel in ti.static(range(CHANNELS)):
                        if channel < channels:
                            values[place + channel] = bank.tiles[word + (first + channel) * LANES]
                    place += channels


@Kernel
def write_tiles(s: State, bank: Bank, places: Any, count: Int, values: Any) -> None:
    """Give each of these places in `State.directories` a tile of its own, with these values."""
    for n in range(threads(count)):
        tile = take_tile(s, bank)
        s.directories[places[n]] = tile
        for word in range(TILE):
            bank.tiles[tile * TILE + word] = values[n * TILE + word]
