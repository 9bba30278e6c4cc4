"""From a hit as it was given to where it lands, what it reaches, and whether it dents."""

import math
from typing import Any

from crushform_gpu._sample_counts import TARGET_TRIANGLES
from crushform_gpu.kernels.algebra import (
    about,
    across,
    cross,
    dot,
    greatest,
    heading_of,
    length,
    level,
    turned,
    unit,
    vector,
)
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.faces import least_delta_v
from crushform_gpu.kernels.hashing import AIM, draw, key_of, mix
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.lattice import directory_words, in_cells
from crushform_gpu.kernels.launch import Int, Kernel, Row, Vector, func, threads
from crushform_gpu.kernels.messages import Outcome, Progress, Signal, report
from crushform_gpu.kernels.panes import match_pane, swing_of
from crushform_gpu.kernels.scrapes import lay_scrape
from crushform_gpu.kernels.state import PartState, State, swept_pose, unless_stalled

TARGET_ROWS = 1 + TARGET_TRIANGLES
_UNIT_SLACK = 2e-6  # a direction this near unit length is kept to the bit, so that recorded hits run again exactly
_SIDE_TRADE_CM = 50.0  # facing a side squarely counts as much as being this much nearer to it
_ROUNDED_CM = 45.0  # a corner reaches this far back, and belongs to the end if it is pushed more along than across


@func
def leads_its_vehicle(hits: Any, n: Int) -> Int:
    """Whether this is its vehicle's first hit of the batch. That one's thread, or team, takes them all in turn."""
    return n == 0 or hits[ti.max(n - 1, 0)].body != hits[n].body


@func
def end_of_vehicle(s: State, hits: Any, first: Int) -> Int:
    end = first + 1
    while end < s.counts.hits and hits[ti.min(end, s.counts.hits - 1)].body == hits[first].body:
        end += 1
    return end


@func
def _side(definition: Row, scale: Vector, point: Vector, direction: Vector) -> Int:
    """Which of SIDES was hit."""
    from_high = (point - definition.box_high * scale) / _SIDE_TRADE_CM - direction
    from_low = (definition.box_low * scale - point) / _SIDE_TRADE_CM + direction
    scores = vector(from_high[0], from_low[0], from_high[1], from_low[1], from_high[2])
    side, best = 0, scores[0]
    for other in ti.static(range(1, 5)):
        if scores[other] > best:
            side, best = other, scores[other]
    from_end = ti.select(
        direction[0] < 0, definition.box_high[0] * scale[0] - point[0], point[0] - definition.box_low[0] * scale[0]
    )
    if side >> 1 == 1 and from_end < _ROUNDED_CM and ti.abs(direction[0]) > ti.abs(direction[1]):
        side = int(direction[0] > 0)
    return side


@func
def note_force(hit: Row, force: Vector) -> None:
    """The angle and the hour that a force came from, given its unit direction. From above or below, the hour is 0."""
    degrees, clock = ti.atan2(force[1], -force[0]) * (180 / math.pi), 0
    if force[0] ** 2 + force[1] ** 2 > 0.01:
        clock = (int(degrees / 30 + 12.5) + 11) % 12 + 1
    hit.pdof_deg, hit.clock = ti.select(degrees < -1e-3, degrees + 360, ti.abs(degrees)), clock


@func
def _land(c: Constants, s: State, hit: Row, vehicle: Row, kind: Int) -> Any:
    """Its point and unit direction, and whether the model has its target."""
    key, scale = mix(mix(key_of(vehicle.key), AIM), vehicle.aim_count), vehicle.scale
    if hit.random != 0 or hit.spread_deg > 0:
        vehicle.aim_count += 1
    point, direction, has_target = hit.point, hit.direction, True
    if hit.target >= 0:
        target = c.targets[kind * c.target_slots + hit.target]
        row, weights = target.first_triangle, vector(0.0, 0.0)
        has_target = row >= 0
        if has_target:
            if hit.random != 0:
                row += 1 + int(draw(key, 0) * TARGET_TRIANGLES)
                weights = vector(draw(key, 1), draw(key, 2))
                if weights[0] + weights[1] > 1:
                    weights = 1 - weights
            triangle = c.triangles[row]
            edges = (triangle.b - triangle.a) * weights[0] + (triangle.c - triangle.a) * weights[1]
            point, direction = (triangle.a + edges) * scale, -triangle.normal / scale
            state, angle, pin, axis = swing_of(c, s, hit.body, target.part)
            if angle != 0 and state != PartState.GONE.value:
                point, direction = pin + about(point - pin, axis, angle), about(direction, axis, angle)
    if ti.abs(dot(direction, direction) - 1) > _UNIT_SLACK:
        direction = unit(direction)
    if hit.spread_deg > 0:  # uniform over the cone's solid angle
        cosine = 1 - draw(key, 3) * (1 - ti.cos(hit.spread_deg * (math.pi / 180)))
        sideways, turn = across(direction), heading_of(draw(key, 4) * (2 * math.pi))
        aside = sideways * turn[0] + cross(direction, sideways) * turn[1]
        direction = unit(direction * cosine + aside * ti.sqrt(ti.max(1 - cosine * cosine, 0)))
    return point, direction, has_target


def is_drawn_for(hit: Row) -> Int:
    """Whether it is an impact or a press on the body, which is what `profile.chances` speak of."""
    return (hit.outcome <= Outcome.NO_DENT.value) & (hit.kind == 0) & (hit.is_scrape == 0)


@func
def _strike_glass(c: Constants, s: State, n: Int, hit: Row, is_outside: Int) -> None:
    half_width, half_height = vector(0.0, 0.0, 0.0), vector(0.0, 0.0, 0.0)
    if hit.patch[0] > 0:
        sideways = across(hit.direction)
        half_width, half_height = sideways * (hit.patch[0] / 2), cross(hit.direction, sideways) * (hit.patch[1] / 2)
    # An open door's window may stand outside the lattice, and can be hit there.
    pane, closed = match_pane(c, s, hit.body, hit.point, half_width, half_height, -1.0, int(is_outside))
    if pane >= 0:
        rules, delta_v = c.glass[s.vehicles[hit.body].definition * c.pane_slots + pane], hit.delta_v
        if delta_v >= rules.crack_delta_v or hit.kind != 0:
            signal = ti.select(delta_v >= rules.break_delta_v, Signal.HIT_BREAKS.value, Signal.HIT_CRACKS.value)
            strength = (delta_v - rules.crack_delta_v) / (rules.break_delta_v - rules.crack_delta_v)
            signal = ti.select(hit.kind != 0, Signal.POINT_DAMAGE.value, signal)
            report(s, hit.body, pane, hit.body * c.pane_slots + pane, signal, n, delta_v, strength, closed)


@func
def _aim(c: Constants, s: State, n: Int, hit: Row, previous: Row) -> None:
    vehicle = s.vehicles[hit.body]
    definition = c.definitions[vehicle.definition]
    if hit.is_scrape != 0:
        lay_scrape(c, s, hit, previous)
    point, direction, has_target = _land(c, s, hit, vehicle, definition.kind)
    cells = in_cells(definition, point / vehicle.scale)
    is_outside = greatest(ti.max(-cells, cells - definition.resolution + 1)) > 1e-4
    hit.side = _side(definition, vehicle.scale, point, direction)
    is_hard = hit.delta_v > least_delta_v(c, definition, hit) or hit.press_cm > 0 or hit.is_scrape != 0
    outcome = Outcome.NO_DENT.value
    if not has_target:
        outcome = Outcome.NO_TARGET.value
    elif is_outside:
        outcome = Outcome.OUTSIDE.value
    elif is_hard and hit.kind == 0 and definition.dents != 0:
        outcome, vehicle.is_dented = Outcome.DENTS.value, 1
        if vehicle.directory == 0:
            vehicle.directory = ti.atomic_add(s.counts.directory_words, directory_words(c, definition.tile_count))
    origin, heading = swept_pose(s.bodies[hit.body])
    if hit.other < 0:
        note_force(hit, direction)
        hit.total_delta_v, hit.speeds = hit.delta_v, vector(length(s.bodies[hit.body].velocity), 0.0)
    hit.cell, hit.offset = s.bodies[hit.body].cell, origin + turned(level(point) / 100, heading)
    hit.point, hit.direction, hit.outcome = point, direction, outcome
    hit.progress = ti.select(outcome == Outcome.DENTS.value, Progress.WAITING.value, Progress.DENTED.value)
    is_left_to_chance = definition.has_glass_chances != 0 and hit.patch[0] > 0 and is_drawn_for(hit)
    if has_target and definition.judges_glass != 0 and hit.is_scrape == 0 and not is_left_to_chance:
        _strike_glass(c, s, n, hit, is_outside)


@func
def aim_from(c: Constants, s: State, hits: Any, first: Int) -> None:
    """All of a vehicle's hits, if this is its first."""
    if leads_its_vehicle(hits, first):
        for n in range(first, end_of_vehicle(s, hits, first)):
            _aim(c, s, n, hits[n], hits[ti.max(n - 1, 0)])


@Kernel
def aim_hits(c: Constants, s: State, hits: Any, count: Int) -> None:
    """Those that Python has given."""
    s.counts.hits = count
    for first in range(threads(unless_stalled(s, count), 256)):
        aim_from(c, s, hits, first)
