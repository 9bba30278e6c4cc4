"""Panes: where one is now, which one a hit reaches, and where cracks land on it."""

from typing import Any

from crushform_gpu._sample_counts import PANE_GRID
from crushform_gpu.kernels.algebra import about, clamp, dot, length, read, vector, whole, write
from crushform_gpu.kernels.rows import Definition, Mount, Pane, Part, PartState, Row, Shape, Vehicle, span
from crushform_gpu.kernels.runtime import Float, Floats2, Floats3, Int, Ints2, Kernel, Shared, Vector, func, ti, traced

MAX_CRACKS = 4
CRACK_WIDTH = 4  # x, y, z on the unscaled model, and the radius, which is 0 in an unused place; all in cm


class Cell(Row):
    """Floats: a cell of a pane's map."""

    point = span(3)
    normal = span(3)
    cover = span()  # 1: wholly on the pane; 0.5: its middle is; 0: off it


class Crack(Row):
    """Floats, stored a column to a row: a crack to place."""

    point = span(3)  # [cm] near where it goes
    radius = span()
    at_edge = span()  # 1: at the pane's edge nearest the point


@traced
def on_rectangle(panes: Any, definition: Int, pane: Int, point: Vector) -> Vector:
    """A point's place [cm] along the pane's u and v."""
    corner = read(3, panes, definition, pane, Pane.corner)
    return vector(*(dot(point - corner, read(3, panes, definition, pane, axis)) for axis in (Pane.u, Pane.v)))


@func
def cell_at(panes: Shared, definition: Int, pane: Int, place: Vector) -> Int:
    index = ti.cast(clamp(place / read(2, panes, definition, pane, Pane.extent) * PANE_GRID, 0, PANE_GRID - 1), ti.i32)
    return whole(panes, definition, pane, Pane.first_cell) + index[0] * PANE_GRID + index[1]


@func
def surface_point(panes: Shared, maps: Shared, definition: Int, pane: Int, place: Vector, cell: Int) -> Vector:
    """The pane's surface over a place in that cell; near the pane's edge, the cell's own point."""
    point = read(3, maps, cell, Cell.point)
    if maps[cell, Cell.cover] == 1:
        inside = clamp(place, 0, read(2, panes, definition, pane, Pane.extent))
        aside = inside - on_rectangle(panes, definition, pane, point)
        step = read(3, panes, definition, pane, Pane.u) * aside[0] + read(3, panes, definition, pane, Pane.v) * aside[1]
        normal, outward = read(3, maps, cell, Cell.normal), read(3, panes, definition, pane, Pane.normal)
        point += step - outward * (dot(step, normal) / ti.max(dot(outward, normal), 0.2))
    return point


@func
def swing_of(parts: Shared, mounts: Shared, part_slots: Int, body: Int, kind: Int, part: Int, scale: Vector) -> Any:
    """The state, angle, pin and axis of a body's part. Part -1 is the body itself."""
    state, angle, pin, axis = 0, 0.0, vector(0.0, 0.0, 0.0), vector(0.0, 0.0, 1.0)
    if part >= 0:
        row = body * part_slots + part
        state = whole(parts, row, Part.state)
        if state != PartState.ATTACHED.value:
            hinge, mount = kind * part_slots + part, whole(parts, row, Part.mount)
            angle = parts[row, Part.angle]
            pin, axis = read(3, mounts, hinge, mount, Mount.pin) * scale, read(3, mounts, hinge, mount, Mount.axis)
    return state, angle, pin, axis


@func
def match_pane(
    definitions: Shared,
    panes: Shared,
    maps: Shared,
    parts: Shared,
    mounts: Shared,
    part_slots: Int,
    body: Int,
    definition: Int,
    scale: Vector,
    point: Vector,
    half_width: Vector,
    half_height: Vector,
    radius: Float,
    only_swung: Int,
) -> Any:
    """The nearest pane that a point or a patch around it reaches, or -1; and where, on the closed, unscaled model.

    A radius under 0 stands for each pane's own widened box.
    """
    nearest, nearest_distance, nearest_point = -1, 1e30, point
    kind = whole(definitions, definition, Definition.kind)
    for pane in range(whole(definitions, definition, Definition.pane_count)):
        state, angle, pin, axis = swing_of(
            parts, mounts, part_slots, body, kind, whole(panes, definition, pane, Pane.part), scale
        )
        low, high = (
            read(3, panes, definition, pane, Pane.low) * scale,
            read(3, panes, definition, pane, Pane.high) * scale,
        )
        closed = point
        if dot(half_width, half_width) > 0:
            towards = (low + high) / 2 - point
            closed += half_width * clamp(dot(towards, half_width) / dot(half_width, half_width), -1.0, 1.0)
            closed += half_height * clamp(dot(towards, half_height) / dot(half_height, half_height), -1.0, 1.0)
        if angle != 0:
            closed = pin + about(closed - pin, axis, -angle)
        beyond = ti.max(low - closed, closed - high)
        reach = ti.select(radius < 0, panes[definition, pane, Pane.hit_reach_cm], radius)
        is_there = state != PartState.GONE.value and (angle != 0 or only_swung == 0)
        if is_there and ti.max(beyond[0], beyond[1], beyond[2]) <= reach + 1e-3:
            place = on_rectangle(panes, definition, pane, closed / scale)
            on_pane = surface_point(panes, maps, definition, pane, place, cell_at(panes, definition, pane, place))
            distance = length(on_pane * scale - closed)
            if distance < nearest_distance and (radius < 0 or distance <= radius):
                nearest, nearest_distance, nearest_point = pane, distance, closed / scale
    return nearest, nearest_point


@Kernel
def find_panes_near(
    requests: Floats2,
    found: Ints2,
    vehicles: Ints2,
    shapes: Floats2,
    definitions: Floats2,
    panes: Floats3,
    maps: Floats2,
    parts: Floats2,
    mounts: Floats3,
    part_slots: Int,
) -> None:
    """Rows of (x, y, z, radius) and of (body, pane): sets the pane, and moves the point to the closed model."""
    for n in range(requests.shape[0]):
        body, none = found[n, 0], vector(0.0, 0.0, 0.0)
        pane, closed = match_pane(
            definitions, panes, maps, parts, mounts, part_slots, body, vehicles[body, Vehicle.definition],
            read(3, shapes, body, Shape.scale), read(3, requests, n, 0), none, none, requests[n, 3], 0,
        )  # fmt: skip
        found[n, 1] = pane
        write(requests, n, 0, closed)


@Kernel
def place_cracks(
    new: Floats2, owners: Ints2, cracks: Floats2, pane_slots: Int, vehicles: Ints2, panes: Floats3, maps: Floats2
) -> None:
    """Add each crack to the pane that `owners` (body; pane) names. A near one, or a fifth, grows the nearest."""
    for n in range(new.shape[1]):
        body, pane = owners[0, n], owners[1, n]
        definition, row = vehicles[body, Vehicle.definition], body * pane_slots + pane
        place = on_rectangle(panes, definition, pane, vector(new[0, n], new[1, n], new[2, n]))
        if new[Crack.at_edge, n] != 0:
            extent = read(2, panes, definition, pane, Pane.extent)
            place = clamp(place, 0, extent)
            room = ti.min(place, extent - place)
            edge = ti.select(place < extent / 2, 0.0, extent)
            place = ti.select(room[0] < room[1], vector(edge[0], place[1]), vector(place[0], edge[1]))
        point = surface_point(panes, maps, definition, pane, place, cell_at(panes, definition, pane, place))
        count, nearest, nearest_distance = 0, 0, 1e30
        for crack in range(MAX_CRACKS):
            if cracks[row, crack * CRACK_WIDTH + 3] > 0:
                count += 1
                distance = length(read(3, cracks, row, crack * CRACK_WIDTH) - point)
                if distance < nearest_distance:
                    nearest, nearest_distance = crack, distance
        radius = new[Crack.radius, n]
        if count == MAX_CRACKS or nearest_distance <= panes[definition, pane, Pane.crack_merge_cm]:
            joined = length(vector(radius, cracks[row, nearest * CRACK_WIDTH + 3]))  # their areas add
            cracks[row, nearest * CRACK_WIDTH + 3] = ti.min(joined, panes[definition, pane, Pane.max_crack_radius_cm])
        else:
            write(cracks, row, count * CRACK_WIDTH, vector(point[0], point[1], point[2], radius))
