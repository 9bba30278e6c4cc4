"""Panes: where one is now, which one a hit reaches, and where cracks land on it."""

from typing import Any

from crushform_gpu._sample_counts import PANE_GRID
from crushform_gpu.kernels.algebra import about, clamp, dot, greatest, length, vector
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.internals import hold, ti
from crushform_gpu.kernels.launch import Float, Int, Kernel, Row, Vector, func, short_pass, threads
from crushform_gpu.kernels.messages import Signal, report
from crushform_gpu.kernels.prefetch import ahead_of, prefetch
from crushform_gpu.kernels.records import Record, floats, ints
from crushform_gpu.kernels.state import MAX_CRACKS, PartState, State


class NearHit(Record):
    vehicle = ints()
    point = floats(3)  # [cm]
    radius = floats()
    breaks = ints()


def on_rectangle(pane: Row, point: Vector) -> Vector:
    """A point's place [cm] along the pane's u and v."""
    away = hold(point - pane.corner)
    return vector(dot(away, pane.u), dot(away, pane.v))


def cell_at(pane: Row, place: Vector) -> Int:
    index = hold(ti.cast(clamp(place / pane.extent * PANE_GRID, 0, PANE_GRID - 1), ti.i32))
    return pane.first_cell + index[0] * PANE_GRID + index[1]


@func
def surface_point(pane: Row, cell: Row, place: Vector) -> Vector:
    """The pane's surface over a place in that cell; near the pane's edge, the cell's own point."""
    point = cell.point
    if cell.cover == 1:
        aside = clamp(place, 0, pane.extent) - on_rectangle(pane, point)
        step, normal, outward = pane.u * aside[0] + pane.v * aside[1], cell.normal, pane.normal
        point += step - outward * (dot(step, normal) / ti.max(dot(outward, normal), 0.2))
    return point


@func
def swing_of(c: Constants, s: State, body: Int, part: Int) -> Any:
    """The state, angle, pin and axis of a vehicle's part. Part -1 is the body itself."""
    state, angle, pin, axis = 0, 0.0, vector(0.0, 0.0, 0.0), vector(0.0, 0.0, 1.0)
    vehicle = s.vehicles[body]
    if part >= 0 and vehicle.has_loose_parts != 0:
        own = s.parts[body * c.part_slots + part]
        state = own.state
        if state != PartState.ATTACHED.value:
            mount = c.mounts[(c.definitions[vehicle.definition].kind * c.part_slots + part) * c.mount_slots + own.mount]
            angle, pin, axis = own.angle, mount.pin * vehicle.scale, mount.axis
    return state, angle, pin, axis


@func
def match_pane(
    c: Constants, s: State, body: Int, point: Vector, half_width: Vector, half_height: Vector, radius: Float,
    only_swung: Int,
) -> Any:  # fmt: skip
    """The nearest pane that a point or a patch around it reaches, or -1; and where, on the closed, unscaled model.

    A radius under 0 stands for each pane's own widened box.
    """
    nearest, nearest_distance, nearest_point = -1, 1e30, point
    d, scale = s.vehicles[body].definition, s.vehicles[body].scale
    for number in range(c.definitions[d].pane_count):
        pane = c.panes[c.definitions[d].kind * c.pane_slots + number]
        state, angle, pin, axis = swing_of(c, s, body, pane.part)
        low, high, closed = pane.low * scale, pane.high * scale, point
        if dot(half_width, half_width) > 0:
            towards = (low + high) / 2 - point
            closed += half_width * clamp(dot(towards, half_width) / dot(half_width, half_width), -1.0, 1.0)
            closed += half_height * clamp(dot(towards, half_height) / dot(half_height, half_height), -1.0, 1.0)
        if angle != 0:
            closed = pin + about(closed - pin, axis, -angle)
        reach = ti.select(radius < 0, c.glass[d * c.pane_slots + number].hit_reach_cm, radius)
        is_there = state != PartState.GONE.value and (angle != 0 or only_swung == 0)
        if is_there and greatest(ti.max(low - closed, closed - high)) <= reach + 1e-3:
            place = on_rectangle(pane, closed / scale)
            distance = length(surface_point(pane, c.pane_cells[cell_at(pane, place)], place) * scale - closed)
            if distance < nearest_distance and (radius < 0 or distance <= radius):
                nearest, nearest_distance, nearest_point = number, distance, closed / scale
    return nearest, nearest_point


@Kernel
def hit_panes_near(c: Constants, s: State, hits: Any, count: Int) -> None:
    for n in range(threads(count)):
        hit, none = hits[n], vector(0.0, 0.0, 0.0)
        pane, closed = match_pane(c, s, hit.vehicle, hit.point, none, none, hit.radius, 0)
        if pane >= 0 and c.definitions[s.vehicles[hit.vehicle].definition].judges_glass != 0:
            signal = ti.select(hit.breaks, Signal.HIT_BREAKS.value, Signal.HIT_CRACKS.value)
            report(s, hit.vehicle, pane, hit.vehicle * c.pane_slots + pane, signal, n, 0.0, 0.0, closed)


@func
def _place_crack(c: Constants, s: State, new: Row) -> None:
    """A near crack, or a fifth, grows the nearest."""
    d = s.vehicles[new.owner].definition
    pane, rules = c.panes[c.definitions[d].kind * c.pane_slots + new.unit], c.glass[d * c.pane_slots + new.unit]
    place = on_rectangle(pane, new.point)
    if new.signal == Signal.LINK_MAX.value:  # crush elsewhere cracks it from its edge
        extent = pane.extent
        place = clamp(place, 0, extent)
        room, edge = ti.min(place, extent - place), ti.select(place < extent / 2, 0.0, extent)
        place = ti.select(room[0] < room[1], vector(edge[0], place[1]), vector(place[0], edge[1]))
    point, first = surface_point(pane, c.pane_cells[cell_at(pane, place)], place), new.row * MAX_CRACKS
    count, nearest, nearest_distance = 0, first, 1e30
    for n in range(first, first + MAX_CRACKS):
        if s.cracks[n].radius > 0:
            count += 1
            distance = length(s.cracks[n].point - point)
            if distance < nearest_distance:
                nearest, nearest_distance = n, distance
    radius = rules.min_crack_radius_cm
    radius += (rules.max_crack_radius_cm - radius) * clamp(new.strength, 0.0, 1.0)
    if count == MAX_CRACKS or nearest_distance <= rules.crack_merge_cm:
        joined = length(vector(radius, s.cracks[nearest].radius))  # their areas add
        s.cracks[nearest].radius = ti.min(joined, rules.max_crack_radius_cm)
    else:
        s.cracks[first + count].point, s.cracks[first + count].radius = point, radius


@Kernel
def place_cracks(c: Constants, s: State, commands: Any, count: Int) -> None:
    """A pane's commands follow each other, and the first one's thread does them all."""
    for first in range(short_pass(count)):
        for soon in range(first, ahead_of(first, count)):
            prefetch(s, s.vehicles[commands[soon].owner].definition, s.cracks[commands[soon].row * MAX_CRACKS].radius)
        if first == 0 or commands[first - 1].row != commands[first].row:
            n = first
            while n < count and commands[n].row == commands[first].row:
                _place_crack(c, s, commands[n])
                n += 1
