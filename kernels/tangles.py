"""Finding the cells that are inside out, or nearly: at some corner, their three edges span next to no volume.

A `lattice` is a vehicle's `directory`, its `size` in nodes, and `per_cell`, which is 1 / a cell's edges.
"""

import itertools
from functools import reduce
from typing import Any

from crushform_gpu.kernels import runtime
from crushform_gpu.kernels.algebra import cross, dot, greater, if_less, least, lesser, vector
from crushform_gpu.kernels.internals import assign, at, hold, ti
from crushform_gpu.kernels.lanes import Vec, across_lanes, each_lane
from crushform_gpu.kernels.lattice import CHANNELS, Bank, displacement_at, lane_of, tile_of, word_of
from crushform_gpu.kernels.launch import Int, Row, Vector, func, team_size
from crushform_gpu.kernels.state import State
from crushform_gpu.kernels.views import LANES, Values

BEYOND = 1 << 20  # any lattice
_TANGLED = 0.003  # of a cell's volume at rest
_SQUARE = list(itertools.product((0, 1), repeat=2))


def tile_at(lattice: Row, node: Vector) -> Int:
    return tile_of(at(node, 0), at(node, 1), at(node, 2), lattice.size[1], lattice.size[2])


def word_at(s: State, lattice: Row, node: Vector) -> Int:
    held = hold(node)
    return word_of(s, lattice.directory, tile_at(lattice, held), lane_of(at(held, 1), at(held, 2)))


def nth_cell(first: Vector, count: Vector, step: int, number: Int) -> Vector:
    row = hold(ti.raw_div(number, at(count, 2)))
    slab = hold(ti.raw_div(row, at(count, 1)))
    return first + vector(slab, row - slab * at(count, 1), number - row * at(count, 2)) * step


def stride() -> int:
    """Between the cells that one thread takes."""
    return 1 if runtime.on_cpu() else team_size()


def corner_of(s: State, bank: Bank, lattice: Row, cell: Vector, corner: Int) -> Values:
    """Its `node`, the way to `turn` along each axis to its neighbours, the edges to those [cells], and their volume."""
    bits = hold(vector(corner >> 2, corner >> 1 & 1, corner & 1))
    node, turn = hold(cell + bits), hold(1 - 2 * bits)
    own, edges = hold(displacement_at(bank, word_at(s, lattice, node))), []
    for axis in range(3):
        step = hold(vector(*(at(turn, n) if n == axis else 0 for n in range(3))))
        moved = displacement_at(bank, word_at(s, lattice, node + step))
        edges.append(hold((moved - own) * lattice.per_cell + vector(*(ti.cast(at(step, n), ti.f32) for n in range(3)))))
    (x, y, z), hand = edges, hold(ti.cast(at(turn, 0) * at(turn, 1) * at(turn, 2), ti.f32))
    return Values(node=node, turn=turn, x=x, y=y, z=z, hand=hand, volume=dot(x, cross(y, z)) * hand)


@func
def _by_corners(s: State, bank: Bank, lattice: Row, first: Vector, last: Vector, member: Int) -> Any:
    low, high, number = vector(BEYOND, BEYOND, BEYOND), vector(-1, -1, -1), member
    count = greater(last - first + 1, 0)
    while number < count[0] * count[1] * count[2] * 8:
        cell = nth_cell(first, count, 1, number >> 3)
        if corner_of(s, bank, lattice, cell, number & 7).volume < _TANGLED:
            low, high = lesser(low, cell), greater(high, cell)
        number += stride()
    return low, high


def _least_volume(near: list[Vec], far: list[Vec]) -> Any:
    """Of a cell's corners, as a share of that at rest, from the displacements [cells] of its two faces in x."""
    volumes = []
    for face in (near, far):
        y = [face[2 + k] - face[k] for k in (0, 1)]
        z = [face[2 * j + 1] - face[2 * j] for j in (0, 1)]
        y, z = [Vec(a[0], a[1] + 1.0, a[2]) for a in y], [Vec(a[0], a[1], a[2] + 1.0) for a in z]
        for corner, (j, k) in enumerate(_SQUARE):
            x = far[corner] - near[corner]
            volumes.append(Vec(x[0] + 1.0, x[1], x[2]).dot(y[k].cross(z[j])))
    return reduce(lesser, volumes)


def _tile_of_faces(s: State, bank: Bank, lattice: Row, tile: Int, step_y: Int, step_z: Int) -> list[Vec]:
    """Those of a tile's 16 cells, a cell to a lane. The steps lead to the next tiles, which hold the last nodes."""
    entries = [s.directories[lattice.directory + tile + j * step_y + k * step_z] for j, k in _SQUARE]
    firsts = [hold((ti.abs(entry) * CHANNELS) & 0x3FFFFFF) for entry in entries]
    tiles = [[hold(at(bank.tiles.vectors, first + n) * lattice.per_cell[n]) for first in firsts] for n in range(3)]

    def on_in_z(own: Vector, next_tile: Vector) -> Vector:
        return hold(vector(*(at(own, n + 1) if n & 3 < 3 else at(next_tile, n - 3) for n in range(LANES))))

    def on_in_y(own: Vector, next_tile: Vector) -> Vector:
        return hold(vector(*(at(own, n + 4) if n < 12 else at(next_tile, n - 12) for n in range(LANES))))

    def corners(own: Vector, in_z: Vector, in_y: Vector, in_both: Vector) -> list[Vector]:
        """Each is a shuffle of two vectors, which LLVM keeps in SIMD. One of four it would do lane by lane."""
        above = on_in_z(own, in_z)
        return [own, above, on_in_y(own, in_y), on_in_y(above, on_in_z(in_y, in_both))]

    return [Vec(*parts) for parts in zip(*(corners(*own) for own in tiles), strict=True)]


def _undented_faces() -> list[Vec]:
    return [Vec(*(each_lane(0.0) for _ in range(3))) for _ in _SQUARE]


def _carry(near: list[Vec], far: list[Vec]) -> None:
    for old, new in zip(near, far, strict=True):
        for part, value in zip(old.parts, new.parts, strict=True):
            assign(part, value)


def _lanes_past(has_y: Int, has_z: Int) -> Vector:
    """Above 0 for the lattice's last nodes in y or z, which begin no cell."""
    in_y, in_z = (vector(*(float(lane >> shift & 3 == 3) for lane in range(LANES))) for shift in (2, 0))
    return in_y * ti.cast(1 - has_y, ti.f32) + in_z * ti.cast(1 - has_z, ti.f32)


@func
def _by_tiles(s: State, bank: Bank, lattice: Row, first: Vector, last: Vector, member: Int) -> Any:
    """The same in SIMD lanes, along each row of tiles."""
    low, high = vector(BEYOND, BEYOND, BEYOND), vector(-1, -1, -1)
    across_y, across_z = lattice.size[1] >> 2, lattice.size[2] >> 2
    for j in range(first[1] >> 2, (last[1] >> 2) + 1):
        for k in range(first[2] >> 2, (last[2] >> 2) + 1):
            has_y, has_z = int(j + 1 < across_y), int(k + 1 < across_z)
            unused = _lanes_past(has_y, has_z)
            near = ti.static(_undented_faces())
            for i in range(first[0], last[0] + 2):
                tile = (i * across_y + j) * across_z + k
                far = ti.static(_tile_of_faces(s, bank, lattice, tile, across_z * has_y, has_z))
                volumes = each_lane(1.0)
                if i > first[0]:
                    volumes = if_less(0.0, unused, 1.0, _least_volume(near, far))
                if across_lanes(lesser, volumes) < _TANGLED:
                    for lane in range(LANES):
                        cell = vector(i - 1, 4 * j + (lane >> 2), 4 * k + (lane & 3))
                        if volumes[lane] < _TANGLED and least(lesser(cell - first, last - cell)) >= 0:
                            low, high = lesser(low, cell), greater(high, cell)
                _carry(near, far)
    return low, high


def find_tangles(s: State, bank: Bank, lattice: Row, first: Vector, last: Vector, member: Int) -> Any:
    """The bounds of the tangled cells among this thread's share of those from `first` to `last`."""
    return (_by_tiles if runtime.on_cpu() else _by_corners)(s, bank, lattice, first, last, member)
