"""After a deep dent: open the cells that it has turned inside out, or nearly.

Each corner with too little volume is projected back along that volume's gradient. Cells go in eight colours, and those
of one colour share no node, so one thread and a team of them give the same result.
"""

from typing import Any

from crushform_gpu.kernels import runtime
from crushform_gpu.kernels.algebra import clamp, cross, dot, greater, greatest, least, length, lesser, vector
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.dent_rule import above_road, capped
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.lanes import size_of
from crushform_gpu.kernels.lattice import (
    TILE,
    Bank,
    displacement_at,
    first_depth,
    lane_of,
    rest_word,
    take_tile,
    word_of,
)
from crushform_gpu.kernels.launch import Float, Int, Row, Vector, func, team_barrier
from crushform_gpu.kernels.state import State
from crushform_gpu.kernels.tangles import BEYOND, find_tangles, nth_cell, stride, tile_at, word_at
from crushform_gpu.kernels.views import LANES, Values

_OPEN = 0.04  # of a cell's volume at rest. It is well above what counts as tangled, so that the sweeps soon end
_MOST_SWEEPS = 48
_MOST_STEP = 0.25  # [cells] in one projection
_FREE_FROM_CM = 2.0  # a node that has moved less gives way less, and one at rest not at all
# In least cell edges. A point hit is smooth, and tangles only deep dents; a patch leaves thin cells, which
# stay whole only if it is the first dent, and is square to the lattice.
_SAFE_DEPTH, _SAFE_DEPTH_IF_THIN = 1.5, 0.6
_SQUARE = 0.996  # the cosine of 5 degrees


def safe_depth(definition: Row, vehicle: Row, hit: Row) -> Float:
    """[cm] A dent that leaves no node further than this from its rest is not checked. Ask before `bound_dent`."""
    is_plain = (least(vehicle.least - vehicle.greatest) == 0) & (greatest(size_of(hit.direction)) > _SQUARE)
    is_thin = (vehicle.is_pressed != 0) | ((hit.patch[0] > 0) & (is_plain == 0))
    return least(definition.cell * vehicle.scale) * ti.select(is_thin, _SAFE_DEPTH_IF_THIN, _SAFE_DEPTH)


def _moved(s: State, bank: Bank, lattice: Values, node: Vector) -> Vector:
    return displacement_at(bank, word_at(s, lattice, node))


@func
def _freedom(lattice: Values, node: Vector, moved: Vector) -> Float:
    """0 to 1. Beyond the dent's reach it is 0, since only there may a team lack the tiles."""
    is_within = least(lesser(node - lattice.low, lattice.high - node)) >= 0
    return ti.select(is_within, lesser(length(moved) / _FREE_FROM_CM, 1.0), 0.0)


@func
def _shift(
    c: Constants, s: State, bank: Bank, vehicle: Row, dent: Row, lattice: Values, node: Vector, by: Vector
) -> None:
    tile, lane = tile_at(lattice, node), lane_of(node[1], node[2])
    if ti.static(runtime.on_cpu()):
        entry = s.directories[lattice.directory + tile]
        if entry <= 0:  # a lost part keeps it
            own = take_tile(s, bank)
            s.directories[lattice.directory + tile] = own
            for n in range(TILE):
                bank.tiles[own * TILE + n] = bank.tiles[n - entry * TILE]
    word, first = word_of(s, lattice.directory, tile, lane), rest_word(c.definitions[vehicle.definition], tile, lane)
    rest = ti.static([0.0, 0.0, c.tiles[first + 2 * LANES], 0.0, c.tiles[first + 4 * LANES]])
    moved = displacement_at(bank, word) + by
    new = ti.static(capped(dent, rest, [moved[0], moved[1], above_road(dent, rest, moved[2]), 0.0]))
    for channel in ti.static(range(3)):
        bank.tiles[word + channel * LANES] = new[channel]
    if ti.static(runtime.on_cpu()):
        place = first_depth(c, vehicle) + tile
        depth = greater(ti.bit_cast(s.directories[place], ti.f32), length(vector(new[0], new[1], new[2])))
        s.directories[place] = ti.bit_cast(depth, ti.i32)


@func
def _open_corner(
    c: Constants, s: State, bank: Bank, vehicle: Row, dent: Row, lattice: Values, cell: Vector, corner: Int
) -> None:
    bits = vector(corner >> 2, corner >> 1 & 1, corner & 1)
    node, turn = cell + bits, 1 - 2 * bits
    along_x, along_y, along_z = node + vector(turn[0], 0, 0), node + vector(0, turn[1], 0), node + vector(0, 0, turn[2])
    own, at_x = _moved(s, bank, lattice, node), _moved(s, bank, lattice, along_x)
    at_y, at_z = _moved(s, bank, lattice, along_y), _moved(s, bank, lattice, along_z)
    x = (at_x - own) * lattice.per_cell + vector(float(turn[0]), 0.0, 0.0)
    y = (at_y - own) * lattice.per_cell + vector(0.0, float(turn[1]), 0.0)
    z = (at_z - own) * lattice.per_cell + vector(0.0, 0.0, float(turn[2]))
    hand = float(turn[0] * turn[1] * turn[2])
    lacking = _OPEN - dot(x, cross(y, z)) * hand
    if lacking > 0:
        by_x, by_y, by_z = cross(y, z) * hand, cross(z, x) * hand, cross(x, y) * hand
        by_own = 0 - by_x - by_y - by_z
        free = vector(
            _freedom(lattice, node, own), _freedom(lattice, along_x, at_x), _freedom(lattice, along_y, at_y),
            _freedom(lattice, along_z, at_z))  # fmt: skip
        slope = dot(free, vector(dot(by_own, by_own), dot(by_x, by_x), dot(by_y, by_y), dot(by_z, by_z))) + 1e-6
        step = lesser(lacking / slope, _MOST_STEP / ti.sqrt(slope))
        for n in range(4):
            share = ti.select(n < 2, ti.select(n == 0, free[0], free[1]), ti.select(n == 2, free[2], free[3]))
            if share > 0:
                which = ti.select(n < 2, ti.select(n == 0, node, along_x), ti.select(n == 2, along_y, along_z))
                by = ti.select(n < 2, ti.select(n == 0, by_own, by_x), ti.select(n == 2, by_y, by_z))
                _shift(c, s, bank, vehicle, dent, lattice, which, by * (share * step) / lattice.per_cell)


@func
def _of_the_team(dent: Row, low: Vector, high: Vector, member: Int) -> Any:
    """The bounds of all its members' bounds."""
    if member == 0:
        dent.tangled_low, dent.tangled_high = BEYOND, -1
    team_barrier(dent.fence)
    if high[0] >= 0:
        for axis in ti.static(range(3)):
            ti.atomic_min(dent.tangled_low[axis], low[axis])
            ti.atomic_max(dent.tangled_high[axis], high[axis])
    team_barrier(dent.fence)
    return dent.tangled_low + 0, dent.tangled_high + 0


@func
def untangle(
    c: Constants, s: State, bank: Bank, vehicle: Row, dent: Row, reach: Row, first: Vector, last: Vector, member: Int
) -> Int:
    """Look at the cells around the nodes from `first` to `last`. Returns whether any was tangled."""
    definition = c.definitions[vehicle.definition]
    lattice = Values(
        directory=vehicle.directory, size=definition.resolution, per_cell=1 / (definition.cell * vehicle.scale),
        low=reach.low, high=reach.high)  # fmt: skip
    low, high, sweeps = first, last - 1, 0
    while sweeps < _MOST_SWEEPS:
        low, high = find_tangles(s, bank, lattice, greater(low - 1, 0), lesser(high + 1, lattice.size - 2), member)
        if ti.static(not runtime.on_cpu()):
            low, high = _of_the_team(dent, low, high, member)
        if high[0] < 0:
            break
        for colour in range(8):
            start = low + vector(colour >> 2, colour >> 1 & 1, colour & 1)
            count, number = clamp(high - start + 2, 0, BEYOND) >> 1, member
            while number < count[0] * count[1] * count[2]:
                for corner in range(8):
                    _open_corner(c, s, bank, vehicle, dent, lattice, nth_cell(start, count, 2, number), corner)
                number += stride()
            if ti.static(not runtime.on_cpu()):
                team_barrier(dent.fence)
        sweeps += 1
    if sweeps > 0 and member == 0:
        vehicle.least, vehicle.greatest = 0 - dent.cap, dent.cap
    return sweeps > 0
