"""How a lattice lies in memory, and how it is read.

Nodes are stored in tiles of 4 x 4 in y and z, which is why a resolution is made of multiples of 4. A tile holds its 16
x displacements, then y, then z, then scratch: a SIMD register each on a CPU, a coalesced read each on a GPU.

A vehicle gets a tile when a dent first reaches it. Its *directory* has an entry for each of its tiles, then the
thresholds that each of its boxes has crossed, and then each tile's depth, which bounds its nodes' displacements and is
kept on a CPU only. An entry above 0 is a tile of its own. Any other is minus the number of a
tile that must be copied before it is changed: tile 0, which is all zeros, or one that a lost part keeps as its shape.
"""

from typing import Any

from crushform_gpu.kernels.algebra import clamp, vector
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.internals import hold, ti
from crushform_gpu.kernels.launch import Float, Int, Row, Static, Vector, func
from crushform_gpu.kernels.records import floats, ints
from crushform_gpu.kernels.runtime import MOST_WORDS
from crushform_gpu.kernels.state import State
from crushform_gpu.kernels.tables import Table
from crushform_gpu.kernels.views import LANES

CHANNELS = 4  # x, y, z, scratch
TILE = CHANNELS * LANES
REST_CHANNELS = 5  # of `Constants.tiles`, which are laid out the same way: rest x, y, z, zone stiffness, zone cap


class Bank:
    """The tiles of a run of vehicles. One table holds only so many, so kernels that need them run once a bank."""

    def __init__(self, number: int, first_vehicle: int, end_vehicle: int) -> None:
        self.number, self.first_vehicle, self.end_vehicle = number, first_vehicle, end_vehicle
        self.tiles = Table(floats(), TILE)
        self.free = Table(ints())  # a stack, from `State.tiles_used` on; 0 at place n stands for tile n + 1
        self.spare = Table(ints())  # tiles that a CPU's threads have taken from it ahead of need
        self.lists = Table(ints())  # in which each of those threads lists the tiles of its dent


def is_in(bank: Bank, vehicle: Int) -> Int:
    return (bank.first_vehicle <= vehicle) & (vehicle < bank.end_vehicle)


def free_tile(bank: Bank, place: Int) -> Int:
    held = hold(place)
    return ti.select(bank.free[held] == 0, held + 1, bank.free[held])


def take_tile(s: State, bank: Bank) -> Int:
    return free_tile(bank, ti.atomic_add(s.tiles_used[bank.number], 1))


def tile_of(i: Any, j: Any, k: Any, ny: Any, nz: Any) -> Any:
    """Works on NumPy arrays too, as does the next."""
    return (i * (ny >> 2) + (j >> 2)) * (nz >> 2) + (k >> 2)


def lane_of(j: Any, k: Any) -> Any:
    return (j & 3) * 4 + (k & 3)


def directory_words(c: Constants, tiles: Any) -> Any:
    return 2 * tiles + c.slots.mounts


def first_depth(c: Constants, vehicle: Row) -> Int:
    return vehicle.directory + c.definitions[vehicle.definition].tile_count + c.slots.mounts


def word_of(s: State, directory: Int, tile: Int, lane: Int) -> Int:
    """Where a node's x displacement is in its bank."""
    return hold((ti.abs(s.directories[directory + tile]) * TILE + lane) & (MOST_WORDS - 1))


def displacement_at(bank: Bank, word: Int) -> Vector:
    return vector(bank.tiles[word], bank.tiles[word + LANES], bank.tiles[word + 2 * LANES])


def rest_word(definition: Row, tile: Int, lane: Int) -> Int:
    return hold((definition.first_tile + tile) * (REST_CHANNELS * LANES) + lane)


def in_cells(definition: Row, point: Vector) -> Vector:
    """A point of the unscaled model, in cells from the first node."""
    return (point - definition.lattice_low) / definition.cell


def interpolate(s: State, bank: Bank, directory: Int, definition: Row, point: Vector) -> Vector:
    """Trilinear displacement at a point of the unscaled model, constant beyond the lattice."""
    return _trilinear(s, bank, directory, definition, point, 0, displacement_at, vector(0.0, 0.0, 0.0))


def interpolate_axis(s: State, bank: Bank, directory: Int, definition: Row, point: Vector, axis: Int) -> Float:
    """One component of that, which reads a third of the memory."""
    return _trilinear(s, bank, directory, definition, point, axis, _value_at, 0.0)


def _value_at(bank: Bank, word: Int) -> Float:
    return bank.tiles[word]


@func
def _trilinear(
    s: State, bank: Bank, directory: Int, definition: Row, point: Vector, channel: Int, read: Static, zero: Any
) -> Any:
    moved = zero
    if directory != 0:
        nx, ny, nz = definition.resolution
        cells = in_cells(definition, point)
        x, y, z = clamp(cells[0], 0, nx - 1), clamp(cells[1], 0, ny - 1), clamp(cells[2], 0, nz - 1)
        i, j, k = ti.min(int(x), nx - 2), ti.min(int(y), ny - 2), ti.min(int(z), nz - 2)
        x, y, z = x - i, y - j, z - k
        for corner in range(4):
            up_y, up_z = corner >> 1, corner & 1
            tile, lane = tile_of(i, j + up_y, k + up_z, ny, nz), lane_of(j + up_y, k + up_z)
            near = read(bank, word_of(s, directory, tile, lane + channel * LANES))
            far = read(bank, word_of(s, directory, tile + (ny * nz >> 4), lane + channel * LANES))
            moved = moved + (near * (1 - x) + far * x) * (ti.select(up_y, y, 1 - y) * ti.select(up_z, z, 1 - z))
    return moved
