"""Who is at a place: vehicles that are near it or closing on it fast, and observers."""

from typing import Any

from crushform_gpu.kernels.algebra import dot, length, turned, vector
from crushform_gpu.kernels.broad_phase import CELL_SHIFT, box_around, grid_slot, is_met_here
from crushform_gpu.kernels.constants import CELL_M, Constants
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Float, Int, Vector, func
from crushform_gpu.kernels.overlaps import meets
from crushform_gpu.kernels.state import Mode, State, apart_on_map, swept_pose
from crushform_gpu.kernels.views import Values

NOBODY = 1e30  # [m] to the nearest observer
_FAST_CLOSING = 2.0  # [m/s]
_CLOSING_REACH_M = 5.0  # how far off a fast vehicle counts


@func
def _is_there(s: State, place: Values, n: Int) -> Int:
    anchor, other, is_there = s.bodies[place.anchor], s.bodies[n], 0
    if other.mode <= Mode.POSED.value and n != place.anchor:
        apart = apart_on_map(anchor, other) - turned(place.middle, anchor.heading) + turned(other.centre, other.heading)
        velocity = other.velocity - anchor.velocity
        speed = length(velocity)
        ahead = ti.select(speed > _FAST_CLOSING, ti.min(place.ahead, _CLOSING_REACH_M / (speed + 1e-6)), 0.0)
        is_there = meets(apart, velocity * ahead, anchor.heading, place.half, other.heading, other.half, place.margin)
    return is_there


@func
def _next_in_grid(s: State, grid: Any, scene: Int, low: Vector, high: Vector, after: Int) -> Int:
    """The least body above `after` whose fat box meets this one."""
    found = 1 << 30
    if grid.size.entries > 0:
        for y in range(low[1] >> CELL_SHIFT, (high[1] >> CELL_SHIFT) + 1):
            for x in range(low[0] >> CELL_SHIFT, (high[0] >> CELL_SHIFT) + 1):
                slot = grid_slot(grid, scene, x, y)
                for n in range(slot.first, slot.first + slot.count):
                    if is_met_here(grid.entries[n], scene, x, y, low, high) & (grid.entries[n].body > after):
                        found = ti.min(found, grid.entries[n].body)
    return found


@func
def vehicle_at(
    c: Constants, s: State, anchor: Int, middle: Vector, half: Vector, margin: Float, ahead: Float, likely: Int
) -> Int:
    """A vehicle that is within the margin [m] of a box in the anchor body's axes, or would reach it `ahead` [s] from
    now; or -1. The `likely` one is tried first. The grids must not be stale.
    """
    place, body = Values(anchor=anchor, middle=middle, half=half, margin=margin, ahead=ahead), s.bodies[anchor]
    reach = ti.select(ahead > 0, _CLOSING_REACH_M, 0.0) + 1.5 * margin + 0.1
    low, high = box_around(body.cell, body.offset, body.heading, half, middle, vector(0.0, 0.0), reach)
    first = c.scenes[body.scene].first_vehicle
    end = ti.select(c.has_neighbours, first + c.scenes[body.scene].vehicle_count, 0)
    found, tried, after = -1, ti.max(likely, first), first - 1
    while tried < end:
        if _is_there(s, place, tried):
            found = tried
            break
        tried = after + 1
        if c.tries_every_pair == 0:
            tried = ti.min(
                _next_in_grid(s, s.moving_grid, body.scene, low, high, after),
                _next_in_grid(s, s.parked_grid, body.scene, low, high, after),
            )
        after = tried
    return found


@func
def observe(c: Constants, s: State, scene: Int, cell: Vector, offset: Vector) -> Any:
    """The distance [m] from a place to its scene's nearest observer, and whether one is looking at it."""
    nearest, is_seen = NOBODY, False
    for n in range(c.observer_count):
        observer, is_there = c.observers[n], True
        own_cell, own_offset, heading = observer.cell, observer.offset, observer.heading
        if observer.vehicle >= 0:
            body = s.bodies[c.scenes[scene].first_vehicle + ti.min(observer.vehicle, c.scenes[scene].vehicle_count - 1)]
            is_there = observer.vehicle < c.scenes[scene].vehicle_count and body.mode != Mode.ABSENT.value
            origin, facing = swept_pose(body)
            own_cell, own_offset, heading = body.cell, origin + turned(own_offset, facing), turned(heading, facing)
        if is_there:
            away = (cell - own_cell) * CELL_M + (offset - own_offset)
            nearest = ti.min(nearest, length(away))
            is_seen = is_seen or (
                observer.least_cosine <= 1 and dot(away, heading) >= length(away) * observer.least_cosine
            )
    return nearest, is_seen
