"""The first vehicle that starts inside something. No pairs are listed, since n vehicles on one spot have n^2 / 2."""

from crushform_gpu.kernels.algebra import least, turned, vector
from crushform_gpu.kernels.broad_phase import CELL_SHIFT, grid_slot, is_met_here, overlap
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.contacts import TOUCH_M, may_meet
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Int, Kernel, func, threads
from crushform_gpu.kernels.overlaps import manifold, separation
from crushform_gpu.kernels.records import Record, ints
from crushform_gpu.kernels.state import Grid, Mode, State, apart_on_map
from crushform_gpu.kernels.tables import Single, Table

_ALLOWED_M = 0.005  # vehicles may start touching, to this depth


class _First(Record):
    vehicle = ints()


class Search:
    """`body_count` stands for none. A vehicle gives up once an earlier one is known to overlap something."""

    def __init__(self, c: Constants) -> None:
        self.first = Single(_First)
        self.first.load(_First.rows(1, vehicle=c.body_count))
        self.others = Table(ints(), c.vehicle_count)  # the least later body that each overlaps; 0: none yet


@func
def _is_inside(s: State, a: Int, b: Int) -> Int:
    """By the depth that their contact would have."""
    first, second, is_inside = s.bodies[a], s.bodies[b], False
    if overlap(s.swept_boxes[a].low, s.swept_boxes[a].high, s.swept_boxes[b]) and may_meet(first, second):
        apart = (
            apart_on_map(first, second) + turned(second.centre, second.heading) - turned(first.centre, first.heading)
        )
        heading_a, half_a, half_b = first.heading, first.half, second.half
        # A trunk's square faces the vehicle.
        heading_b = ti.select(second.mode == Mode.TRUNK.value, heading_a, second.heading)
        gap, normal, is_of_a, _ = separation(apart, vector(0.0, 0.0), heading_a, half_a, 0.0, heading_b, half_b, 0.0)
        if gap < 0:
            sign = ti.select(is_of_a, 1.0, -1.0)
            _places, gaps, _face, _is_flat, is_beside = manifold(
                apart * sign, normal * sign,
                ti.select(is_of_a, heading_a, heading_b), ti.select(is_of_a, half_a, half_b),
                ti.select(is_of_a, heading_b, heading_a), ti.select(is_of_a, half_b, half_a),
                ti.select(second.mode == Mode.WALL.value, TOUCH_M, 0.0),
            )  # fmt: skip
            is_inside = not is_beside and least(gaps) < -_ALLOWED_M
    return is_inside


@func
def _try_pair(s: State, search: Search, a: Int, b: Int) -> Int:
    """Returns whether a should give up."""
    gives_up = False
    if b > a and (search.others[a] == 0 or b < search.others[a]):
        if _is_inside(s, a, b):
            search.others[a] = b
            gives_up = ti.atomic_min(search.first.vehicle, a) < a
    return gives_up


@Kernel
def seek_overlaps_in_grid(c: Constants, s: State, search: Search, grid: Grid) -> None:
    for a in range(threads(ti.select(grid.size.entries > 0, c.vehicle_count, 0), 256)):
        if s.bodies[a].is_listed != 0 and a <= search.first.vehicle:
            low, high, scene, gives_up = s.bodies[a].low, s.bodies[a].high, s.bodies[a].scene, False
            for y in range(low[1] >> CELL_SHIFT, (high[1] >> CELL_SHIFT) + 1):
                for x in range(low[0] >> CELL_SHIFT, (high[0] >> CELL_SHIFT) + 1):
                    slot = grid_slot(grid, scene, x, y)
                    for n in range(slot.first, slot.first + slot.count):
                        if gives_up:
                            break
                        if is_met_here(grid.entries[n], scene, x, y, low, high):
                            gives_up = _try_pair(s, search, a, grid.entries[n].body)


@Kernel
def seek_overlaps_in_scenes(c: Constants, s: State, search: Search) -> None:
    """For scenes so small that they have no grid."""
    for a in range(threads(c.vehicle_count, 256)):
        if s.bodies[a].is_listed != 0:
            scene = s.bodies[a].scene
            first, vehicles = c.scenes[scene].first_vehicle, c.scenes[scene].vehicle_count
            for member in range(a - first + 1, vehicles + c.fixture_count):
                b = member + ti.select(member < vehicles, first, c.vehicle_count + scene * c.fixture_count - vehicles)
                _try_pair(s, search, a, b)
