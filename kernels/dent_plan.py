"""The once-a-hit half of a dent: its depth, size and place, and which nodes it can reach."""

from typing import Any

from crushform_gpu._sample_counts import SKIN_SAMPLES
from crushform_gpu.kernels.algebra import across, clamp, cross, dot, greater, if_less, length, lesser, total, vector
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.dent_rule import LEFT_SHARE, MOST_BUCKLE_CM, WRINKLE_SHARE
from crushform_gpu.kernels.faces import along_face, asked_depth, contact_of, crumples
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
_LEAST_CRUMPLE_DEPTHS = 2.5  # the same for a crumple, whose slope is 2 at the skin
_BUCKLES_FROM_CM = 10.0  # the bumper takes this much crush alone
POINT_BULGE, PATCH_BULGE = 1.5, 4.0  # make each shape's bulge peak near a quarter of the depth at the defaults
_POINT_BULGE_REACH, _PATCH_BULGE_REACH = 0.75, 2.0  # the most that a bulge of 1 moves a node, in depths
_BUCKLE_REACH = 1.2  # the same for a buckle of 1 cm
FOOTPRINT_SLACK_CM = 10.0  # skin samples this far outside a patch still count as under it
# A narrower patch that slants more could miss a corner, so it tries every side's samples.
_NARROW_CM, _SLANT = 55.0, 0.25
_FLOOR_SLOPE = 0.75  # a node may sink by the body's clearance, and by this share of its height over the underside
_PEAK_SHIFT = 4.0  # a contact that is a quarter of the way to a corner is deepest at its own outer edge
_PEAK_RECESS = 0.1  # of the depth: how far behind the foremost skin a slanting patch may be deepest
_FAR = 1e30


class Shape(Record):
    """Of one dent. Lengths are cm in the scaled body."""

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
    deepest = floats()  # the furthest back that a patch presses, in the softest zone
    floor = floats(3)  # no node sinks below the lesser of the first, and the second x its rest height + the third
    crumples = ints()  # else a patch presses flat, and the rest of these are 0
    peak = floats()  # where it is deepest, sideways from the centre
    half_peak = floats()  # it is as deep for half a cell each way, so that some node has all of its depth
    tapering = floats()  # per cm beyond that
    buckle = floats()  # of the hood or the rear deck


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


def _moved_directory(vehicle: Row, hit: Row) -> Int:
    """0 while no node has moved; and for a scrape, whose depth is from the undamaged skin."""
    return ti.select((total(vehicle.greatest - vehicle.least) == 0) | hit.is_scrape, 0, vehicle.directory)


@func
def carried_contact(c: Constants, s: State, bank: Bank, hit: Row) -> Vector:
    """The hit's point, carried along with the metal."""
    vehicle = s.vehicles[hit.body]
    rest = hit.point / vehicle.scale
    return hit.point + interpolate(s, bank, _moved_directory(vehicle, hit), c.definitions[vehicle.definition], rest)


@func
def foremost_skin(c: Constants, s: State, bank: Bank, hit: Row, centre: Vector, start: Int, stride: Int) -> Any:
    """The foremost of every `stride`th skin sample under a patch: how far past `centre`, and which (-1: none)."""
    vehicle, point, direction, half_patch = s.vehicles[hit.body], hit.point, hit.direction, hit.patch / 2
    definition, scale, sideways = c.definitions[vehicle.definition], vehicle.scale, across(direction)
    first, upright = (definition.kind * 6 + _facing_side(direction)) * SKIN_SAMPLES, cross(direction, sideways)
    directory, foremost, found, end = _moved_directory(vehicle, hit), _FAR, -1, first + SKIN_SAMPLES
    most_outward = ti.select(directory, total(lesser(vehicle.least * direction, vehicle.greatest * direction)), 0.0)
    if hit.patch[0] < _NARROW_CM and ti.min(ti.abs(direction[0]), ti.abs(direction[1])) > _SLANT:
        first, end = definition.kind * 6 * SKIN_SAMPLES, (definition.kind + 1) * 6 * SKIN_SAMPLES
    sample = first + start
    while sample < end:
        unscaled = c.skin[sample]
        offset = unscaled * scale - point
        if dot(offset + point - centre, direction) + most_outward < foremost:
            aside = size_of(vector(dot(offset, sideways), dot(offset, upright))) - half_patch
            if ti.max(aside[0], aside[1]) <= FOOTPRINT_SLACK_CM:
                moved = unscaled * scale + interpolate(s, bank, directory, definition, unscaled)
                if dot(moved - centre, direction) < foremost:
                    foremost, found = dot(moved - centre, direction), sample
        sample += stride
    return foremost, found


@func
def pressing(c: Constants, s: State, hit: Row, centre: Vector, foremost: Float, sample: Int) -> Any:
    """A patch's centre, level with that skin sample, and the gain that presses it.

    The skin lies between two layers of nodes. While only the outer one moves, it must move 1 / its weight as far.
    """
    vehicle, side = s.vehicles[hit.body], _facing_side(hit.direction)
    rest, level = hit.point / vehicle.scale, centre
    if sample >= 0:
        rest, level = c.skin[sample], centre + hit.direction * foremost
    cells = in_cells(c.definitions[vehicle.definition], rest)
    layers = ti.select(side < 2, cells[0], ti.select(side < 4, cells[1], cells[2]))
    outwards = ti.select((side & 1) == 0, layers, 0 - layers)
    outer_weight = outwards - ti.ceil(outwards - 1e-4) + 1
    return level, 1 / clamp(outer_weight, 0.25, 1.0)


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
def shape_dent(c: Constants, s: State, hit: Row, centre: Vector, gain: Float) -> Values:
    """The fields of a Shape. It also records the hit's depth, and counts the dent."""
    vehicle = s.vehicles[hit.body]
    definition, scale, direction = c.definitions[vehicle.definition], vehicle.scale, hit.direction
    size, delta_v, half_patch = definition.resolution, hit.delta_v, hit.patch / 2

    asked = asked_depth(c, definition, vehicle, hit)
    depth = ti.min(asked, definition.max_dent_per_hit)
    if hit.press_cm > 0:
        asked, depth = hit.press_cm, hit.press_cm
    cells = in_cells(definition, hit.point / scale)
    i, j, k = int(cells[0] + 0.5), int(cells[1] + 0.5), int(cells[2] + 0.5)
    depth_here = depth * c.tiles[rest_word(definition, tile_of(i, j, k, size[1], size[2]), lane_of(j, k)) + 3 * LANES]
    hit.depth, hit.capped = depth_here, asked > depth
    vehicle.dent_count += 1

    cell = definition.cell * scale
    radius = ti.max(
        definition.base_radius + definition.radius_per_delta_v * delta_v,
        definition.min_radius_in_cells * ti.max(cell[0], cell[1], cell[2]),
    )
    lateral, sideways = radius * definition.lateral_scale, across(direction)
    least_depths = ti.select(crumples(definition, hit), _LEAST_CRUMPLE_DEPTHS, LEAST_FOLD_DEPTHS)
    fold = ti.max(ti.max(definition.crumple_ratio, least_depths) * depth_here, radius)
    swelling = definition.bulge * (1 - definition.bulge_down_share)
    swellings = swelling * ti.select(gain > 0, PATCH_BULGE, POINT_BULGE) / (lateral + half_patch * float(gain > 0))
    clearance = definition.clearance
    slide = hit.slide - direction * dot(hit.slide, direction)
    slide = slide / ti.max(length(slide), delta_v, 1e-6)
    return Values(
        centre=centre, direction=direction, sideways=sideways, upright=cross(direction, sideways),
        half_patch=half_patch, depth=depth, gain=gain, per_fold=1 / fold, per_radius=1 / radius,
        per_lateral=1 / lateral, shelter=dot(size_of(direction), cell), drag=slide * definition.drag_fraction,
        wear=0.6 * depth / (depth + 20) + 0.7 * length(slide), swelling=swellings,
        sagging=4 * definition.bulge * definition.bulge_down_share, noise_amount=definition.noise_amount,
        noise_key=ti.bit_cast(mix(mix(key_of(vehicle.key), NOISE), vehicle.dent_count), ti.i32),
        cap=definition.max_displacement, scale=scale, deepest=depth * definition.greatest_stiffness / (1 - LEFT_SHARE),
        floor=vector(0 - clearance, -_FLOOR_SLOPE, _FLOOR_SLOPE * definition.underside - clearance) * scale[2],
        crumples=0, peak=0.0, half_peak=0.0, tapering=0.0, buckle=0.0,
    )  # fmt: skip


@func
def shape_crumple(c: Constants, vehicle: Row, hit: Row, dent: Row, sample: Int) -> None:
    """The last fields of a Shape, for a hit that crumples. `sample` is the foremost under it."""
    definition = c.definitions[vehicle.definition]
    if crumples(definition, hit):
        contact, is_end = contact_of(definition, vehicle, hit), hit.side < 2
        half = (contact.last - contact.first) / 2
        # An end gives most towards its corner, beyond the rail; a side towards its middle, away from the axles.
        peak = contact.first + half * (1 + clamp(_PEAK_SHIFT * contact.offset, -1.0, 1.0) * ti.select(is_end, 1, -1))
        dent.crumples, dent.peak = 1, (peak - along_face(hit, hit.point)) * along_face(hit, dent.sideways)
        touch = dot(c.skin[ti.max(sample, 0)] * vehicle.scale - hit.point, dent.sideways) * float(sample >= 0)
        leeway = _PEAK_RECESS * dent.depth / ti.max(ti.abs(along_face(hit, dent.direction)), 1e-6)
        dent.peak = clamp(dent.peak, touch - leeway, touch + leeway)
        dent.half_peak = dot(size_of(dent.sideways), definition.cell * vehicle.scale) / 2
        dent.tapering = definition.taper * (1 - contact.evenness) / (half + 1 / dent.per_lateral)
        lengthwise = ti.select(is_end, dent.direction[0] * dent.direction[0], 0.0)
        asked = definition.buckle * ti.max(dent.depth - _BUCKLES_FROM_CM, 0.0) * lengthwise
        dent.buckle = ti.min(asked, MOST_BUCKLE_CM)


@func
def bound_dent(c: Constants, vehicle: Row, dent: Row) -> Values:
    """A node must lie from `below` to `above` to move, which those from `low` to `high` can, displaced as they may be.

    It also widens the bounds on the vehicle's displacements.
    """
    definition, direction, deepest, is_patch = (
        c.definitions[vehicle.definition],
        dent.direction,
        dent.deepest,
        dent.gain > 0,
    )
    least, greatest, size = vehicle.least, vehicle.greatest, definition.resolution
    width = ti.sqrt(greater(1 - direction * direction, 0.0)) * (1 / dent.per_lateral)
    width = width + size_of(dent.sideways) * dent.half_patch[0] + size_of(dent.upright) * dent.half_patch[1]
    inward = size_of(direction) * ti.max(1 / dent.per_fold, ti.select(is_patch, deepest, 0.0))
    outward = size_of(direction) * (1 / dent.per_radius)
    below = dent.centre - _extent(0 - direction, width, inward, outward, dent.shelter, is_patch)
    above = dent.centre + _extent(direction, width, inward, outward, dent.shelter, is_patch)
    low = _whole(ti.ceil, in_cells(definition, (below - greatest) / dent.scale), 0, size)
    high = _whole(ti.floor, in_cells(definition, (above - least) / dent.scale), -1, size - 1)
    vehicle.is_pressed |= int(is_patch)
    push, pull = direction * (deepest * ti.max(dent.gain, 1.0)), dent.drag * deepest
    aside = deepest * definition.bulge * ti.select(is_patch, _PATCH_BULGE_REACH, _POINT_BULGE_REACH)
    aside += (_BUCKLE_REACH * dent.buckle + WRINKLE_SHARE * dent.noise_amount * deepest) * float(dent.crumples)
    vehicle.least = greater(least + lesser(push, 0.0) + lesser(pull, 0.0) - aside, 0 - dent.cap)
    vehicle.greatest = lesser(greatest + greater(push, 0.0) + greater(pull, 0.0) + aside, dent.cap)
    return Values(below=below, above=above, low=low, high=high)
