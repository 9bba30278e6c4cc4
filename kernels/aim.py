"""From a hit as it was given to where it lands, what it reaches, and whether it dents."""

import math

from crushform_gpu._sample_counts import TARGET_TRIANGLES
from crushform_gpu.kernels.algebra import (
    about,
    across,
    cross,
    dot,
    heading_of,
    read,
    read_down,
    turned,
    unit,
    vector,
    whole,
    write_down,
)
from crushform_gpu.kernels.hashing import AIM, draw, key_of, mix
from crushform_gpu.kernels.lattice import in_cells
from crushform_gpu.kernels.panes import match_pane, swing_of
from crushform_gpu.kernels.rows import (
    Body,
    BodyCode,
    Definition,
    Hit,
    HitCode,
    Mode,
    Outcome,
    PartState,
    Shape,
    Vehicle,
)
from crushform_gpu.kernels.runtime import Floats2, Floats3, Int, Ints2, Ints3, Kernel, Shared, Vector, func, ti

# A target is a run of rows of three corners and a normal: its middle, as a triangle of no size, then the drawn ones.
TARGET_ROWS = 1 + TARGET_TRIANGLES
_UNIT_SLACK = 2e-6  # a direction this near unit length is kept to the bit, so that recorded hits run again exactly
_SIDE_TRADE_CM = 50.0  # facing a side squarely counts as much as being this much nearer to it


@func
def _side_and_clock(definitions: Shared, definition: Int, scale: Vector, point: Vector, direction: Vector) -> Vector:
    """Which of SIDES was hit, and the hour that the force came from (0: from above or below)."""
    from_high = (point - read(3, definitions, definition, Definition.box_high) * scale) / _SIDE_TRADE_CM - direction
    from_low = (read(3, definitions, definition, Definition.box_low) * scale - point) / _SIDE_TRADE_CM + direction
    scores = vector(from_high[0], from_low[0], from_high[1], from_low[1], from_high[2])
    side, best = 0, scores[0]
    for other in ti.static(range(1, 5)):
        if scores[other] > best:
            side, best = other, scores[other]
    clock = 0
    if direction[0] ** 2 + direction[1] ** 2 > 0.01:
        clock = (int(ti.atan2(direction[1], -direction[0]) * (6 / math.pi) + 12.5) + 11) % 12 + 1
    return vector(side, clock)


@Kernel
def aim_hits(
    hits: Floats2,
    codes: Ints2,
    closed_points: Floats2,
    vehicles: Ints2,
    shapes: Floats2,
    definitions: Floats2,
    targets: Ints3,
    triangles: Floats2,
    panes: Floats3,
    maps: Floats2,
    parts: Floats2,
    mounts: Floats3,
    part_slots: Int,
    bodies: Floats2,
    body_codes: Ints2,
) -> None:
    """No body appears twice. `targets` (kind, target) holds the first row in `triangles`, and a pane's part."""
    for h in range(hits.shape[1]):
        body, target, spread = codes[HitCode.body, h], codes[HitCode.target, h], hits[Hit.spread, h]
        definition = vehicles[body, Vehicle.definition]
        kind, scale = whole(definitions, definition, Definition.kind), read(3, shapes, body, Shape.scale)
        key = mix(mix(key_of(vehicles[body, Vehicle.key]), AIM), vehicles[body, Vehicle.aim_count])
        if codes[HitCode.is_random, h] != 0 or spread > 0:
            vehicles[body, Vehicle.aim_count] = vehicles[body, Vehicle.aim_count] + 1
        point, direction = read_down(3, hits, Hit.point, h), read_down(3, hits, Hit.direction, h)
        outcome = Outcome.NO_DENT.value
        if target >= 0:
            row = targets[kind, target, 0]
            if row < 0:
                outcome = Outcome.NO_TARGET.value
            else:
                weights = vector(0.0, 0.0)
                if codes[HitCode.is_random, h] != 0:
                    row += 1 + int(draw(key, 0) * TARGET_TRIANGLES)
                    weights = vector(draw(key, 1), draw(key, 2))
                    if weights[0] + weights[1] > 1:
                        weights = 1 - weights
                corner = read(3, triangles, row, 0)
                edges = (read(3, triangles, row, 3) - corner) * weights[0] + (
                    read(3, triangles, row, 6) - corner
                ) * weights[1]
                point, direction = (corner + edges) * scale, -read(3, triangles, row, 9) / scale
                state, angle, pin, axis = swing_of(
                    parts, mounts, part_slots, body, kind, targets[kind, target, 1], scale
                )
                if angle != 0 and state != PartState.GONE.value:
                    point, direction = pin + about(point - pin, axis, angle), about(direction, axis, angle)
        if ti.abs(dot(direction, direction) - 1) > _UNIT_SLACK:
            direction = unit(direction)
        if spread > 0:  # uniform over the cone's solid angle
            cosine = 1 - draw(key, 3) * (1 - ti.cos(spread * (math.pi / 180)))
            level, turn = across(direction), heading_of(draw(key, 4) * (2 * math.pi))
            aside = level * turn[0] + cross(direction, level) * turn[1]
            direction = unit(direction * cosine + aside * ti.sqrt(ti.max(1 - cosine * cosine, 0)))

        cells = in_cells(definitions, definition, point / scale)
        beyond = ti.max(-cells, cells - read(3, definitions, definition, Definition.resolution) + 1)
        is_outside = ti.max(beyond[0], beyond[1], beyond[2]) > 1e-4
        pane, closed = -1, point
        if outcome != Outcome.NO_TARGET.value:
            if definitions[definition, Definition.judges_glass] != 0:
                half_width, half_height = vector(0.0, 0.0, 0.0), vector(0.0, 0.0, 0.0)
                if hits[Hit.patch, h] > 0:
                    level = across(direction)
                    half_width = level * (hits[Hit.patch, h] / 2)
                    half_height = cross(direction, level) * (hits[Hit.patch + 1, h] / 2)
                # An open door's window may stand outside the lattice, and can be hit there.
                pane, closed = match_pane(
                    definitions, panes, maps, parts, mounts, part_slots, body, definition, scale,
                    point, half_width, half_height, -1.0, int(is_outside),
                )  # fmt: skip
            is_hard = hits[Hit.delta_v, h] > definitions[definition, Definition.min_delta_v] or hits[Hit.press, h] > 0
            if is_outside:
                outcome = Outcome.OUTSIDE.value
            elif is_hard and codes[HitCode.kind, h] == 0 and definitions[definition, Definition.dents] != 0:
                outcome = Outcome.DENTS.value

        heading, origin = read(2, bodies, body, Body.heading), read(2, bodies, body, Body.offset)
        if body_codes[body, BodyCode.mode] == Mode.POSED.value:
            heading = turned(heading, heading_of(bodies[body, Body.path + 2]))
            origin += read(2, bodies, body, Body.path)
        write_down(hits, Hit.point, h, point)
        write_down(hits, Hit.direction, h, direction)
        write_down(hits, Hit.offset, h, origin + turned(vector(point[0], point[1]) / 100, heading))
        write_down(closed_points, 0, h, closed)
        write_down(codes, HitCode.outcome, h, vector(outcome, pane))
        write_down(codes, HitCode.side, h, _side_and_clock(definitions, definition, scale, point, direction))
        write_down(codes, HitCode.cell, h, read(2, body_codes, body, BodyCode.cell))
