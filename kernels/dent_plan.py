"""The once-a-hit half of a dent: its depth, size and place, and which nodes it can reach."""

from typing import Any

from crushform_gpu._sample_counts import SKIN_SAMPLES
from crushform_gpu.kernels.algebra import across, clamp, cross, dot, greater, if_less, length, lesser, total, vector
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.hashing import NOISE, key_of, mix
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.lanes import size_of
from crushform_gpu.kernels.lattice import Bank, in_cells, interpolate, lane_of, rest_word, tile_of
from crushform_gpu.kernels.launch import Float, Int, Row, Vector, func
from crushform_gpu.kernels.records import Record, floats, ints
from crushform_gpu.kernels.state import State
from crushform_gpu.kernels.views import LANES, Values

# The falloff's steepest slope is 1.65 per fold, so a fold of this many depths keeps nodes in their order.
LEAST_FOLD_DEPTHS = 1.8
POINT_BULGE, PATCH_BULGE = 1.5, 4.0  # make each shape's bulge peak near a quarter of the depth at the defaults
_POINT_BULGE_REACH, _PATCH_BULGE_REACH = 0.75, 2.0  # the most that a bulge of 1 moves a node, in depths
FOOTPRINT_SLACK_CM = 10.0  # skin samples this far outside a patch still count as under it


class Dent(Record):
    """One planned dent. Lengths are cm in the scaled body."""

    centre = floats(3)  # the contact, carried along with the metal; for a patch, level with the foremost skin
    direction = floats(3)
    sideways = floats(3)  # across the direction: the patch's width
    upright = floats(3)  # and its height
    half_patch = floats(2)
    depth = floats()  # before zones
    gain = floats()  # 0 for a point hit; else how many depths a node outside the skin may move
    per_fold = floats()  # 1 / the length behind the contact
    per_radius = floats()  # 1 / the length outside it
    per_lateral = floats()  # 1 / the radius across it
    shelter = floats()  # the full-strength length outside it: one cell
    drag = floats(3)  # per cm of depth
    wear = floats()
    swelling = floats(2)  # of the bulge, across its width and its height
    sagging = floats()
    noise_amount = floats()
    noise_key = ints()
    cap = floats()  # on any node's displacement
    scale = floats(3)
    below = floats(3)  # the box that a node must be in to move
    above = floats(3)
    deepest = floats()  # in the stiffest zone
    low = ints(3)  # node indices that bound its reach
    high = ints(3)


@func
def _facing_side(direction: Vector) -> Int:
    """The side of the skin that a push in this direction meets."""
    size = size_of(direction)
    side = ti.select(direction[2] < 0, 4, 5)
    if size[0] >= size[1] and size[0] >= size[2]:
        side = ti.select(direction[0] < 0, 0, 1)
    elif size[1] >= size[2]:
        side = ti.select(direction[1] < 0, 2, 3)
    return side


@func
def _foremost_skin(
    c: Constants, s: State, bank: Bank, hit: Row, centre: Vector, sideways: Vector, upright: Vector
) -> Any:
    """How far along the direction the foremost skin under a patch is from `centre`, and the gain that presses it.

    The skin lies between two layers of nodes. While only the outer one moves, it must move 1 / its weight as far.
    """
    vehicle, point, direction, half_patch = s.vehicles[hit.body], hit.point, hit.direction, hit.patch / 2
    definition, scale, side = c.definitions[vehicle.definition], vehicle.scale, _facing_side(direction)
    first = (definition.kind * 6 + side) * SKIN_SAMPLES
    most_outward = total(lesser(vehicle.least * direction, vehicle.greatest * direction))
    directory = ti.select(total(vehicle.greatest - vehicle.least) == 0, 0, vehicle.directory)
    foremost, rest = 1e30, point / scale
    for sample in range(first, first + SKIN_SAMPLES):
        unscaled = c.skin[sample]
        offset = unscaled * scale - point
        if dot(offset + point - centre, direction) + most_outward < foremost:
            aside = size_of(vector(dot(offset, sideways), dot(offset, upright))) - half_patch
            if ti.max(aside[0], aside[1]) <= FOOTPRINT_SLACK_CM:
                along = dot(
                    unscaled * scale + interpolate(s, bank, directory, definition, unscaled) - centre, direction
                )
                if along < foremost:
                    foremost, rest = along, unscaled
    cells = in_cells(definition, rest)
    layers = ti.select(side < 2, cells[0], ti.select(side < 4, cells[1], cells[2]))
    outwards = ti.select((side & 1) == 0, layers, 0 - layers)
    outer_weight = outwards - ti.ceil(outwards - 1e-4) + 1
    return ti.select(foremost < 1e30, foremost, 0.0), 1 / clamp(outer_weight, 0.25, 1.0)


@func
def _extent(
    direction: Vector, lateral: Vector, inward: Vector, outward: Vector, shelter: Float, is_patch: Int
) -> Vector:
    """How far the dent reaches along +x, +y and +z: behind the contact where the direction points that way."""
    along = if_less(0.0, direction, inward, outward)
    rounded = lateral + along
    if not is_patch:
        rounded = ti.sqrt(lateral * lateral + along * along)
    return rounded + shelter * greater(0 - direction, 0.0)


def _whole(rounding: Any, cells: Vector, low: int, high: Vector) -> Vector:
    return vector(*(ti.cast(clamp(rounding(cells[axis]), low, high[axis]), ti.i32) for axis in range(3)))


@func
def plan_dent(c: Constants, s: State, bank: Bank, hit: Row) -> Values:
    """The fields of a Dent. It also records the hit's depth, and widens the vehicle's bounds."""
    vehicle = s.vehicles[hit.body]
    definition, scale, point, direction = c.definitions[vehicle.definition], vehicle.scale, hit.point, hit.direction
    size, delta_v, half_patch = definition.resolution, hit.delta_v, hit.patch / 2
    is_patch = half_patch[0] > 0

    asked = definition.stiffness * (delta_v - definition.min_delta_v)
    depth = ti.min(asked, definition.max_dent_per_hit)
    if hit.press_cm > 0:
        asked, depth = hit.press_cm, hit.press_cm
    cells = in_cells(definition, point / scale)
    i, j, k = int(cells[0] + 0.5), int(cells[1] + 0.5), int(cells[2] + 0.5)
    depth_here = depth * c.tiles[rest_word(definition, tile_of(i, j, k, size[1], size[2]), lane_of(j, k)) + 3 * LANES]

    cell = definition.cell * scale
    radius = ti.max(
        definition.base_radius + definition.radius_per_delta_v * delta_v,
        definition.min_radius_in_cells * ti.max(cell[0], cell[1], cell[2]),
    )
    lateral = radius * definition.lateral_scale
    fold = ti.max(ti.max(definition.crumple_ratio, LEAST_FOLD_DEPTHS) * depth_here, radius)
    shelter, sideways = dot(size_of(direction), cell), across(direction)
    upright = cross(direction, sideways)
    directory = ti.select(total(vehicle.greatest - vehicle.least) == 0, 0, vehicle.directory)
    centre = point + interpolate(s, bank, directory, definition, point / scale)
    deepest, gain = depth * definition.greatest_stiffness, 0.0
    swelling = definition.bulge * (1 - definition.bulge_down_share)
    swellings = vector(swelling, swelling) * (POINT_BULGE / lateral)
    if is_patch:
        foremost, gain = _foremost_skin(c, s, bank, hit, centre, sideways, upright)
        centre, swellings = centre + direction * foremost, swelling * PATCH_BULGE / (lateral + half_patch)

    slide = hit.slide - direction * dot(hit.slide, direction)
    slide = slide / ti.max(length(slide), delta_v, 1e-6)
    drag = slide * definition.drag_fraction

    # A node is in reach if its rest position, plus any displacement that the body has so far, can be.
    least, greatest = vehicle.least, vehicle.greatest
    width = ti.sqrt(greater(1 - direction * direction, 0.0)) * lateral
    width = width + size_of(sideways) * half_patch[0] + size_of(upright) * half_patch[1]
    inward, outward = size_of(direction) * ti.max(fold, ti.select(is_patch, deepest, 0.0)), size_of(direction) * radius
    below = centre - _extent(0 - direction, width, inward, outward, shelter, is_patch)
    above = centre + _extent(direction, width, inward, outward, shelter, is_patch)
    low, high = in_cells(definition, (below - greatest) / scale), in_cells(definition, (above - least) / scale)
    push, pull, cap = direction * (deepest * ti.max(gain, 1.0)), drag * deepest, definition.max_displacement
    aside = deepest * definition.bulge * ti.select(is_patch, _PATCH_BULGE_REACH, _POINT_BULGE_REACH)
    dent = Values(
        centre=centre, direction=direction, sideways=sideways, upright=upright, half_patch=half_patch, depth=depth,
        gain=gain, per_fold=1 / fold, per_radius=1 / radius, per_lateral=1 / lateral, shelter=shelter, drag=drag,
        wear=0.6 * depth / (depth + 20) + 0.7 * length(slide), swelling=swellings,
        sagging=4 * definition.bulge * definition.bulge_down_share, noise_amount=definition.noise_amount,
        noise_key=ti.bit_cast(mix(mix(key_of(vehicle.key), NOISE), vehicle.dent_count + 1), ti.i32), cap=cap,
        below=below, above=above, deepest=deepest, scale=scale, low=_whole(ti.ceil, low, 0, size),
        high=_whole(ti.floor, high, -1, size - 1),
    )  # fmt: skip
    vehicle.least = greater(least + lesser(push, 0.0) + lesser(pull, 0.0) - aside, 0 - cap)
    vehicle.greatest = lesser(greatest + greater(push, 0.0) + greater(pull, 0.0) + aside, cap)
    vehicle.dent_count += 1
    hit.depth, hit.capped = depth_here, asked > depth
    return dent
