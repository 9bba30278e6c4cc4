"""The once-a-hit half of a dent: its depth, size and place, and which nodes it can reach."""

from typing import Any

from crushform_gpu._sample_counts import SKIN_SAMPLES
from crushform_gpu.kernels.algebra import (
    across,
    clamp,
    cross,
    dot,
    greater,
    length,
    lesser,
    read,
    read_down,
    vector,
    whole,
    write,
)
from crushform_gpu.kernels.lattice import NODE_CHANNELS, in_cells, interpolate, lane_of, resolution_of, tile_of
from crushform_gpu.kernels.rows import Definition, Hit, HitCode, Row, Shape, Vehicle, span
from crushform_gpu.kernels.runtime import LANES, Float, Int, Shared, Vector, func, ti, traced

# The falloff's steepest slope is 1.65 per fold, so a fold of this many depths keeps nodes in their order.
LEAST_FOLD_DEPTHS = 1.8
POINT_BULGE, PATCH_BULGE = 1.5, 4.0  # make each shape's bulge peak near a quarter of the depth at the defaults
_POINT_BULGE_REACH, _PATCH_BULGE_REACH = 0.75, 2.0  # the most that a bulge of 1 moves a node, in depths
FOOTPRINT_SLACK_CM = 10.0  # skin samples this far outside a patch still count as under it


class Dent(Row):
    """Floats: one planned dent. Lengths are cm in the scaled body."""

    centre = span(3)  # the contact, carried along with the metal; for a patch, level with the foremost skin
    direction = span(3)
    level = span(3)  # across the direction: the patch's width
    upright = span(3)  # and its height
    half_patch = span(2)
    depth = span()  # before zones
    gain = span()  # 0 for a point hit; else how many depths a node outside the skin may move
    per_fold = span()  # 1 / the length behind the contact
    per_radius = span()  # 1 / the length outside it
    per_lateral = span()  # 1 / the radius across it
    shelter = span()  # the full-strength length outside it: one cell
    drag = span(3)  # per cm of depth
    wear = span()
    low = span(3)  # node indices that bound its reach
    high = span(3)


@traced
def _size(direction: Vector) -> Vector:
    """`abs`, which a SIMD kernel cannot take of a vector."""
    return greater(direction, 0 - direction)


@func
def facing_side(direction: Vector) -> Int:
    """The side of Surface.skin that a push in this direction meets."""
    size = _size(direction)
    side = ti.select(direction[2] < 0, 4, 5)
    if size[0] >= size[1] and size[0] >= size[2]:
        side = ti.select(direction[0] < 0, 0, 1)
    elif size[1] >= size[2]:
        side = ti.select(direction[1] < 0, 2, 3)
    return side


@func
def _foremost_skin(
    page: Shared,
    start: Int,
    skin: Shared,
    definitions: Shared,
    definition: Int,
    scale: Vector,
    least: Vector,
    greatest: Vector,
    point: Vector,
    centre: Vector,
    direction: Vector,
    level: Vector,
    upright: Vector,
    half_patch: Vector,
) -> Any:
    """How far along the direction the foremost skin under a patch is from `centre`, and the gain that presses it.

    The skin lies between two layers of nodes. While only the outer one moves, it must move 1 / its weight as far.
    """
    side, size = facing_side(direction), resolution_of(definitions, definition)
    first = (whole(definitions, definition, Definition.kind) * 6 + side) * SKIN_SAMPLES
    most_outward = dot(ti.min(least * direction, greatest * direction), vector(1.0, 1.0, 1.0))
    is_whole = dot(greatest - least, vector(1.0, 1.0, 1.0)) == 0
    foremost, rest = 1e30, point / scale
    for sample in range(first, first + SKIN_SAMPLES):
        unscaled = read(3, skin, sample, 0)
        offset = unscaled * scale - point
        if dot(offset + point - centre, direction) + most_outward < foremost:
            aside = _size(vector(dot(offset, level), dot(offset, upright))) - half_patch
            if ti.max(aside[0], aside[1]) <= FOOTPRINT_SLACK_CM:
                moved = interpolate(
                    page, ti.select(is_whole, -1, start), size, in_cells(definitions, definition, unscaled)
                )
                along = dot(unscaled * scale + moved - centre, direction)
                if along < foremost:
                    foremost, rest = along, unscaled
    cells = in_cells(definitions, definition, rest)
    layers = ti.select(side < 2, cells[0], ti.select(side < 4, cells[1], cells[2]))
    outwards = ti.select((side & 1) == 0, layers, 0 - layers)
    outer_weight = outwards - ti.ceil(outwards - 1e-4) + 1
    return ti.select(foremost < 1e30, foremost, 0.0), 1 / clamp(outer_weight, 0.25, 1.0)


@func
def _extent(
    direction: Vector, lateral: Vector, inward: Vector, outward: Vector, shelter: Float, is_patch: Int
) -> Vector:
    """How far the dent reaches along +x, +y and +z: behind the contact where the direction points that way."""
    along = ti.select(direction > 0, inward, outward)
    rounded = ti.sqrt(lateral * lateral + along * along)
    if is_patch:
        rounded = lateral + along
    return rounded + shelter * greater(0 - direction, 0.0)


@func
def plan_dent(
    page: Shared,
    start: Int,
    hits: Shared,
    codes: Shared,
    h: Int,
    dents: Shared,
    n: Int,
    vehicles: Shared,
    shapes: Shared,
    definitions: Shared,
    nodes: Shared,
    skin: Shared,
) -> None:
    """Fill row n of `dents` for hit h, and record the hit's depth."""
    body = codes[HitCode.body, h]
    d = vehicles[body, Vehicle.definition]
    vehicles[body, Vehicle.dent_count] = vehicles[body, Vehicle.dent_count] + 1
    scale, size = read(3, shapes, body, Shape.scale), resolution_of(definitions, d)
    least, greatest = read(3, shapes, body, Shape.least), read(3, shapes, body, Shape.greatest)
    point, direction = read_down(3, hits, Hit.point, h), read_down(3, hits, Hit.direction, h)
    delta_v, half_patch = hits[Hit.delta_v, h], read_down(2, hits, Hit.patch, h) / 2
    is_patch = half_patch[0] > 0

    asked = definitions[d, Definition.stiffness] * (delta_v - definitions[d, Definition.min_delta_v])
    depth = ti.min(asked, definitions[d, Definition.max_dent_per_hit])
    if hits[Hit.press, h] > 0:
        asked, depth = hits[Hit.press, h], hits[Hit.press, h]
    cells = in_cells(definitions, d, point / scale)
    i, j, k = int(cells[0] + 0.5), int(cells[1] + 0.5), int(cells[2] + 0.5)
    tile = whole(definitions, d, Definition.first_tile) + tile_of(i, j, k, size[1], size[2])
    depth_here = depth * nodes[(tile * NODE_CHANNELS + 3) * LANES + lane_of(j, k)]
    hits[Hit.depth, h] = depth_here
    codes[HitCode.capped, h] = ti.select(asked > depth, 1, 0)

    cell = read(3, definitions, d, Definition.cell) * scale
    radius = ti.max(
        definitions[d, Definition.base_radius] + definitions[d, Definition.radius_per_delta_v] * delta_v,
        definitions[d, Definition.min_radius_in_cells] * ti.max(cell[0], cell[1], cell[2]),
    )
    lateral = radius * definitions[d, Definition.lateral_scale]
    fold = ti.max(ti.max(definitions[d, Definition.crumple_ratio], LEAST_FOLD_DEPTHS) * depth_here, radius)
    shelter = dot(_size(direction), cell)
    level = across(direction)
    upright = cross(direction, level)
    centre = point + interpolate(page, start, size, cells)
    deepest, gain = depth * definitions[d, Definition.greatest_stiffness], 0.0
    if is_patch:
        foremost, gain = _foremost_skin(
            page, start, skin, definitions, d, scale, least, greatest, point, centre, direction, level, upright,
            half_patch,
        )  # fmt: skip
        centre = centre + direction * foremost

    slide = read_down(3, hits, Hit.slide, h)
    slide = slide - direction * dot(slide, direction)
    slide = slide / ti.max(length(slide), delta_v, 1e-6)
    drag = slide * definitions[d, Definition.drag_fraction]
    wear = 0.6 * depth / (depth + 20) + 0.7 * length(slide)

    # A node is in reach if its rest position, plus any displacement that the body has so far, can be.
    sideways = ti.sqrt(greater(1 - direction * direction, 0.0)) * lateral
    if is_patch:
        sideways = sideways + _size(level) * half_patch[0] + _size(upright) * half_patch[1]
    inward, outward = _size(direction) * ti.max(fold, ti.select(is_patch, deepest, 0.0)), _size(direction) * radius
    below = centre - greatest - _extent(0 - direction, sideways, inward, outward, shelter, is_patch)
    above = centre - least + _extent(direction, sideways, inward, outward, shelter, is_patch)
    low, high = in_cells(definitions, d, below / scale), in_cells(definitions, d, above / scale)
    for axis in ti.static(range(3)):
        dents[n, Dent.low + axis] = clamp(ti.ceil(low[axis]), 0, size[axis])
        dents[n, Dent.high + axis] = clamp(ti.floor(high[axis]), -1, size[axis] - 1)
    push, pull = direction * (deepest * ti.max(gain, 1.0)), drag * deepest
    aside = deepest * definitions[d, Definition.bulge] * ti.select(is_patch, _PATCH_BULGE_REACH, _POINT_BULGE_REACH)
    limit = definitions[d, Definition.max_displacement]
    write(shapes, body, Shape.least, ti.max(least + lesser(push, 0.0) + lesser(pull, 0.0) - aside, 0 - limit))
    write(shapes, body, Shape.greatest, ti.min(greatest + greater(push, 0.0) + greater(pull, 0.0) + aside, limit))

    write(dents, n, Dent.centre, centre)
    write(dents, n, Dent.direction, direction)
    write(dents, n, Dent.level, level)
    write(dents, n, Dent.upright, upright)
    write(
        dents,
        n,
        Dent.half_patch,
        vector(half_patch[0], half_patch[1], depth, gain, 1 / fold, 1 / radius, 1 / lateral, shelter),
    )
    write(dents, n, Dent.drag, vector(drag[0], drag[1], drag[2], wear))
