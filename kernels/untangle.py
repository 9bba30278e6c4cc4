"""After a deep dent: open the cells that it has turned inside out, or nearly.

Each corner with too little volume is projected back along that volume's gradient. Cells go in eight colours, and those
of one colour share no node, so one thread and a team of them give the same result.
"""

from crushform_gpu.kernels import runtime
from crushform_gpu.kernels.algebra import cross, dot, greater, greatest, least, length, lesser, vector
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.dent_rule import capped
from crushform_gpu.kernels.internals import at, hold, ti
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
from crushform_gpu.kernels.records import Record, floats, ints
from crushform_gpu.kernels.state import State
from crushform_gpu.kernels.tangles import BEYOND, corner_of, find_tangles, nth_cell, stride, tile_at, word_at
from crushform_gpu.kernels.views import LANES, Values

# Shares of a cell's volume at rest: a corner under the first is opened to the second, so that the sweeps soon end.
_NEARLY_TANGLED, _OPEN = 0.008, 0.04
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


def _neighbour(corner: Values, number: Int) -> Vector:
    """The corner's own node, and then the next along x, y and z."""
    return hold(corner.node + corner.turn * vector(*(ti.select(number == n, 1, 0) for n in (1, 2, 3))))


def _gradient(corner: Values, number: Int) -> Vector:
    """Of its volume, by that node's place in cells."""
    x, y, z = cross(corner.y, corner.z), cross(corner.z, corner.x), cross(corner.x, corner.y)
    along_x, along_y, along_z = (ti.select(number == 0, -1.0, ti.select(number == n, 1.0, 0.0)) for n in (1, 2, 3))
    return hold((x * along_x + y * along_y + z * along_z) * corner.hand)


@func
def _freedom(s: State, bank: Bank, lattice: Row, node: Vector) -> Float:
    """0 to 1. Beyond the dent's reach it is 0, since only there may a team lack the tiles."""
    is_within = least(lesser(node - lattice.low, lattice.high - node)) >= 0
    moved = length(displacement_at(bank, word_at(s, lattice, node)))
    return ti.select(is_within, lesser(moved / _FREE_FROM_CM, 1.0), 0.0)


@func
def _shift(c: Constants, s: State, bank: Bank, vehicle: Row, dent: Row, lattice: Row, node: Vector, by: Vector) -> None:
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
    new = ti.static(capped(dent, rest, [moved[0], moved[1], moved[2], 0.0]))
    for channel in ti.static(range(3)):
        bank.tiles[word + channel * LANES] = new[channel]
    if ti.static(runtime.on_cpu()):
        place = first_depth(c, vehicle) + tile
        depth = greater(ti.bit_cast(s.directories[place], ti.f32), length(vector(new[0], new[1], new[2])))
        s.directories[place] = ti.bit_cast(depth, ti.i32)


@func
def _open_corner(c: Constants, s: State, bank: Bank, vehicle: Row, dent: Row, lattice: Row, corner: Values) -> None:
    if corner.volume < _NEARLY_TANGLED:
        slope = 1e-6
        for n in range(4):
            gradient = _gradient(corner, n)
            slope += _freedom(s, bank, lattice, _neighbour(corner, n)) * dot(gradient, gradient)
        step = lesser((_OPEN - corner.volume) / slope, _MOST_STEP / ti.sqrt(slope))
        for n in range(4):
            node = _neighbour(corner, n)
            share = _freedom(s, bank, lattice, node) * step
            if share > 0:
                _shift(c, s, bank, vehicle, dent, lattice, node, _gradient(corner, n) * share / lattice.per_cell)


@func
def _share(lattice: Row, low: Vector, high: Vector, member: Int) -> None:
    """Make `lattice.first` and `last` the bounds of all a team's bounds."""
    if member == 0:
        lattice.first_x, lattice.first_y, lattice.first_z = BEYOND, BEYOND, BEYOND
        lattice.last_x, lattice.last_y, lattice.last_z = -1, -1, -1
    team_barrier(lattice.fence)
    if high[0] >= 0:
        ti.atomic_min(lattice.first_x, low[0])
        ti.atomic_min(lattice.first_y, low[1])
        ti.atomic_min(lattice.first_z, low[2])
        ti.atomic_max(lattice.last_x, high[0])
        ti.atomic_max(lattice.last_y, high[1])
        ti.atomic_max(lattice.last_z, high[2])
    team_barrier(lattice.fence)
    if member == 0:
        lattice.first = vector(lattice.first_x, lattice.first_y, lattice.first_z)
        lattice.last = vector(lattice.last_x, lattice.last_y, lattice.last_z)
    team_barrier(lattice.fence)


class Untangling(Record):
    """What `untangle` works on. A team keeps it in memory, for want of registers."""

    directory = ints()
    size = ints(3)
    per_cell = floats(3)
    low = ints(3)  # node indices that bound the dent's reach
    high = ints(3)
    first = ints(3)  # the cells that are tangled, or at the start may be
    last = ints(3)


def untangling(definition: Row, vehicle: Row, reach: Values, first: Vector, last: Vector) -> Values:
    """An Untangling, for a dent that may have moved the nodes from `first` to `last`."""
    return Values(
        directory=vehicle.directory, size=definition.resolution, per_cell=1 / (definition.cell * vehicle.scale),
        low=reach.low, high=reach.high, first=first, last=last - 1,
    )  # fmt: skip


def _of_colour(lattice: Row, colour: Int) -> tuple[Vector, Vector]:
    """The first of those cells, and how many there are along each axis."""
    start = hold(lattice.first + vector(colour >> 2, colour >> 1 & 1, colour & 1))
    return start, hold(greater(lattice.last - start + 2, 0) >> 1)


def _count_of_colour(lattice: Row, colour: Int) -> Int:
    count = _of_colour(lattice, colour)[1]
    return at(count, 0) * at(count, 1) * at(count, 2)


@func
def untangle(c: Constants, s: State, bank: Bank, vehicle: Row, dent: Row, lattice: Row, member: Int) -> Int:
    """Returns whether any cell was tangled."""
    sweeps = 0
    while sweeps < _MOST_SWEEPS:
        first, last = greater(lattice.first - 1, 0), lesser(lattice.last + 1, lattice.size - 2)
        low, high = find_tangles(s, bank, lattice, first, last, member)
        if ti.static(runtime.on_cpu()):
            lattice.first, lattice.last = low, high
        else:
            _share(lattice, low, high, member)
        if lattice.last[0] < 0:
            break
        for colour in range(8):
            number = member
            while number < _count_of_colour(lattice, colour):
                for corner in range(8):
                    start, count = _of_colour(lattice, colour)
                    cell = nth_cell(start, count, 2, number)
                    _open_corner(c, s, bank, vehicle, dent, lattice, corner_of(s, bank, lattice, cell, corner))
                number += stride()
            if ti.static(not runtime.on_cpu()):
                team_barrier(lattice.fence)
        sweeps += 1
    if sweeps > 0 and member == 0:
        vehicle.least, vehicle.greatest = 0 - dent.cap, dent.cap
    return sweeps > 0
