"""What is read off the dented skin: the crush at six stations, the collision box, and a part's bounds."""

from crushform_gpu._sample_counts import PROFILE_SAMPLES, SKIN_SAMPLES
from crushform_gpu.kernels.algebra import dot, read, vector, whole, write
from crushform_gpu.kernels.lattice import in_cells, interpolate, resolution_of
from crushform_gpu.kernels.rows import Body, BodyCode, Definition, Shape, Vehicle
from crushform_gpu.kernels.runtime import Float, Floats1, Floats2, Int, Ints1, Ints2, Kernel, Shared, Vector, func, ti

STATIONS = 6
_DAMAGED_SHARE = 0.1  # the damage is as wide as the crush is at least this share of its deepest
_HALVINGS = 10
_LEAST_HALF_BOX_M = 0.1


@func
def outward_of(side: Int) -> Vector:
    """The outward axis of front, rear, left or right."""
    return ti.select(side < 2, vector(1.0, 0.0, 0.0), vector(0.0, 1.0, 0.0)) * (1 - 2 * (side & 1))


@func
def _crush_at(
    page: Shared, start: Int, profiles: Shared, first: Int, definitions: Shared, d: Int, side: Int, place: Float
) -> Float:
    sample = ti.min(int(place), PROFILE_SAMPLES - 2)
    before, after = read(3, profiles, first + sample, 0), read(3, profiles, first + sample + 1, 0)
    cells = in_cells(definitions, d, before + (after - before) * (place - sample))
    return ti.max(-dot(interpolate(page, start, resolution_of(definitions, d), cells), outward_of(side)), 0.0)


@Kernel
def measure_crush(
    page: Floats1, starts: Ints1, asked: Ints2, crush: Floats2, vehicles: Ints2, definitions: Floats2, profiles: Floats2
) -> None:
    """For each row of (body, side): C1 to C6 [cm], at even stations across the damage."""
    for n in range(starts.shape[0]):
        d, side = vehicles[asked[n, 0], Vehicle.definition], asked[n, 1]
        first = (whole(definitions, d, Definition.kind) * 4 + side) * PROFILE_SAMPLES
        depths = ti.Vector.zero(ti.f32, PROFILE_SAMPLES)
        deepest, begin, end = 0.0, PROFILE_SAMPLES - 1, 0
        for sample in range(PROFILE_SAMPLES):
            depths[sample] = _crush_at(page, starts[n], profiles, first, definitions, d, side, float(sample))
            deepest = ti.max(deepest, depths[sample])
        for sample in range(PROFILE_SAMPLES):
            if depths[sample] >= deepest * _DAMAGED_SHARE:
                begin, end = ti.min(begin, sample), sample
        # The damage ends between two samples, which on a bus's side are 30 cm apart.
        edges = vector(float(begin), float(end))
        for halving in range(2 * _HALVINGS):
            edge = halving & 1
            tried = edges[edge] + (2 * edge - 1) / (2 << (halving >> 1))
            tried = ti.min(ti.max(tried, 0.0), PROFILE_SAMPLES - 1.0)
            if _crush_at(page, starts[n], profiles, first, definitions, d, side, tried) >= deepest * _DAMAGED_SHARE:
                edges[edge] = tried
        for station in range(STATIONS):
            place = edges[0] + (edges[1] - edges[0]) * station / (STATIONS - 1)
            crush[n, station] = _crush_at(page, starts[n], profiles, first, definitions, d, side, place)


@Kernel
def fit_collision_boxes(
    page: Floats1,
    starts: Ints1,
    chosen: Ints1,
    bodies: Floats2,
    body_codes: Ints2,
    shapes: Floats2,
    definitions: Floats2,
    skin: Floats2,
) -> None:
    """Shrink each body's box to its dented skin. It never grows past the whole body's, so a bulge pushes nobody."""
    for n in range(chosen.shape[0]):
        body = chosen[n]
        d, scale = body_codes[body, BodyCode.definition], read(3, shapes, body, Shape.scale)
        size = resolution_of(definitions, d)
        reach = vector(0.0, 0.0, 0.0, 0.0)
        for side in range(4):
            outward = outward_of(side)
            first = (whole(definitions, d, Definition.kind) * 6 + side) * SKIN_SAMPLES
            whole_reach = dot(read(3, skin, first, 0) * scale, outward)
            foremost = -1e30
            for sample in range(first, first + SKIN_SAMPLES):
                rest = read(3, skin, sample, 0)
                if dot(rest * scale, outward) <= foremost + 0.5:  # they are sorted, so the rest are no further out
                    break
                moved = interpolate(page, starts[n], size, in_cells(definitions, d, rest))
                foremost = ti.max(foremost, dot(rest * scale, outward) + ti.min(dot(moved, outward), 0.0))
            reach[side] = ti.min(foremost, whole_reach) / 100
        write(bodies, body, Body.half, ti.max(vector(reach[0] + reach[1], reach[2] + reach[3]) / 2, _LEAST_HALF_BOX_M))
        write(bodies, body, Body.centre, vector(reach[0] - reach[1], reach[2] - reach[3]) / 2)
