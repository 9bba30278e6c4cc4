"""What follows a vehicle's dents, or their repair: its collision box."""

from typing import Any

from crushform_gpu._sample_counts import SKIN_SAMPLES
from crushform_gpu.kernels.aim import end_of_vehicle, leads_its_vehicle
from crushform_gpu.kernels.algebra import dot, total, turned, vector
from crushform_gpu.kernels.broad_phase import enlist, sweep_again
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.lattice import Bank, directory_words, interpolate_axis, is_in
from crushform_gpu.kernels.launch import Int, Kernel, Vector, func, threads
from crushform_gpu.kernels.messages import Outcome, Progress
from crushform_gpu.kernels.placing import wake
from crushform_gpu.kernels.state import MAX_CRACKS, Mode, State, unless_stalled
from crushform_gpu.kernels.swing import stop_part

_ALL_SIDES = 0b1111  # a bit each for front, rear, left and right
_LEAST_PUSH = 0.1  # of a hit's direction into a side, for that side to be fitted again
_LEAST_REACH_SHARE = 0.3  # of each side's distance from the origin, which so stays well inside the box


def outward_of(side: Int) -> Vector:
    """The outward axis of front, rear, left or right."""
    return ti.select(side < 2, vector(1.0, 0.0, 0.0), vector(0.0, 1.0, 0.0)) * (1 - 2 * (side & 1))


@func
def _fit_box(c: Constants, s: State, bank: Bank, n: Int, sides: Int, may_grow: Int) -> None:
    """Fit the sides whose bits are set. Only a repair makes the box grow, so no bulge pushes it into anything."""
    body, vehicle = s.bodies[n], s.vehicles[n]
    definition, scale = c.definitions[vehicle.definition], vehicle.scale
    high, low = body.half + body.centre, body.half - body.centre
    reach = vector(high[0], low[0], high[1], low[1])
    for side in range(4):
        if sides >> side & 1:
            outward, first = outward_of(side), (definition.kind * 6 + side) * SKIN_SAMPLES
            whole = dot(c.skin[first] * scale, outward)
            foremost = whole * _LEAST_REACH_SHARE
            for sample in range(first, first + SKIN_SAMPLES):
                rest = c.skin[sample]
                if dot(rest * scale, outward) <= foremost + 0.5:  # they are sorted, so the rest are no further out
                    break
                moved = interpolate_axis(s, bank, vehicle.directory, definition, rest, side >> 1) * total(outward)
                foremost = ti.max(foremost, dot(rest * scale, outward) + ti.min(moved, 0.0))
            is_own = vector(0, 1, 2, 3) == side
            reach = ti.select(is_own, ti.min(foremost / 100, ti.select(may_grow, 1e30, reach)), reach)
    body.half = vector(reach[0] + reach[1], reach[2] + reach[3]) / 2
    body.centre = vector(reach[0] - reach[1], reach[2] - reach[3]) / 2


@func
def refit_after(c: Constants, s: State, bank: Bank, hits: Any, first: Int, has_crashed: Int) -> None:
    """Once all of a vehicle's hits, from this one on, have dented. One that has crashed also moves into the room that
    its crush has made: the struck face stays where it is, so the crush does not part the pair.
    """
    n, is_due, sides = hits[first].body, True, 0
    for h in range(first, end_of_vehicle(s, hits, first)):
        is_due = is_due and hits[h].progress == Progress.DENTED.value
        if hits[h].outcome == Outcome.DENTS.value and hits[h].is_scrape == 0:
            x, y, _ = hits[h].direction
            sides |= int(-x > _LEAST_PUSH) | int(x > _LEAST_PUSH) << 1
            sides |= int(-y > _LEAST_PUSH) << 2 | int(y > _LEAST_PUSH) << 3
    body = s.bodies[n]
    if is_due:
        hits[first].progress = Progress.REFITTED.value
        if sides != 0 and c.definitions[body.definition].deform_collision != 0 and body.mode <= Mode.AWAKE.value:
            before = body.centre
            _fit_box(c, s, bank, n, sides, False)
            if has_crashed:
                body.offset += turned(2 * (before - body.centre), body.heading)
            sweep_again(c, s, n)


@Kernel
def refit(c: Constants, s: State, bank: Bank, hits: Any, has_crashed: Int) -> None:
    """For a GPU. A CPU does this in its dent, while the tiles are in cache."""
    for first in range(threads(unless_stalled(s, s.counts.hits))):
        if is_in(bank, hits[first].body) and leads_its_vehicle(hits, first):
            refit_after(c, s, bank, hits, first, has_crashed)


@func
def _free_tiles(s: State, bank: Bank, directory: Int, count: Int) -> None:
    owned = 0
    for place in range(directory, directory + count):
        owned += int(s.directories[place] > 0)
    top = ti.atomic_sub(s.tiles_used[bank.number], owned) - owned
    for place in range(directory, directory + count):
        if s.directories[place] > 0:
            bank.free[top] = s.directories[place]
            top += 1
        s.directories[place] = 0


@Kernel
def repair(c: Constants, s: State, bank: Bank, chosen: Any, count: Int) -> None:
    for place in range(threads(count)):
        n = chosen[place]
        if is_in(bank, n):
            body, vehicle = s.bodies[n], s.vehicles[n]
            tiles = c.definitions[vehicle.definition].tile_count
            for row in range(n * c.part_slots, (n + 1) * c.part_slots * vehicle.has_loose_parts):
                part = s.parts[row]
                if part.lost != 0:
                    _free_tiles(s, bank, s.lost_parts[part.lost].directory, tiles)
                stop_part(s, part)
                part.state, part.mount, part.angle, part.rate, part.travel, part.settled_at = 0, 0, 0.0, 0.0, 0.0, 0
            for row in range(n * c.pane_slots * MAX_CRACKS, (n + 1) * c.pane_slots * MAX_CRACKS):
                if s.cracks[row].radius != 0:
                    s.cracks[row].point, s.cracks[row].radius = 0.0, 0.0
            if vehicle.is_dented != 0:
                _free_tiles(s, bank, vehicle.directory, tiles)
                for word in range(tiles, directory_words(c, tiles)):
                    s.directories[vehicle.directory + word] = 0
                if c.has_neighbours != 0 and body.mode <= Mode.AWAKE.value:
                    _fit_box(c, s, bank, n, _ALL_SIDES, True)
            vehicle.is_dented, vehicle.is_pressed, vehicle.has_loose_parts = 0, 0, 0
            vehicle.least, vehicle.greatest = 0.0, 0.0
            vehicle.epoch, vehicle.repairs = vehicle.epoch + 1, vehicle.repairs + 1
            if c.has_neighbours != 0:  # its box has grown back
                enlist(s, n)
                # One that has moved may have come to rest against something, and must make room for itself.
                if body.mode == Mode.ASLEEP.value and body.still != 0:
                    wake(c, s, n)
