"""The dent. One rule moves nodes: on a CPU a tile of 16 at a time, a thread a hit; on a GPU a thread a node."""

from typing import Any

from crushform_gpu.kernels.algebra import at, greater, lesser, read, vector, whole
from crushform_gpu.kernels.boxes import (
    first_rank,
    measure,
    measure_by_tiles,
    needs_judging,
    newly_reached,
    report_crossing,
)
from crushform_gpu.kernels.dent_plan import PATCH_BULGE, POINT_BULGE, Dent, plan_dent
from crushform_gpu.kernels.hashing import NOISE, key_of, mix, share, u32
from crushform_gpu.kernels.lattice import (
    CHANNELS,
    NODE_CHANNELS,
    TILE,
    resolution_of,
    tile_of,
)
from crushform_gpu.kernels.rows import Box, Definition, HitCode, Shape, Vehicle
from crushform_gpu.kernels.runtime import (
    LANES,
    Float,
    Floats1,
    Floats2,
    Floats3,
    Int,
    Ints1,
    Ints2,
    Kernel,
    Shared,
    Tiles,
    Vector,
    func,
    simd_kernel,
    ti,
    traced,
)

_UNDER_THE_CAP = 1 - 3e-7  # rounding must not leave a capped node past its cap
_GPU_BLOCK = 256


@traced
def _above_zero(a: Any) -> Any:
    return greater(a, 0.0)


@traced
def _falloff(squared: Any) -> Any:
    """1 at the middle, smoothly 0 from a squared relative distance of 1 on: (1 - q)^2 (1 + q / 2)."""
    left = ti.lang.impl.expr_init(_above_zero(1 - squared))
    return left * left * (1.5 - 0.5 * left)


@traced
def _noise_key(vehicles: Any, body: Int) -> Any:
    return mix(mix(key_of(at(vehicles, body, Vehicle.key)), NOISE), at(vehicles, body, Vehicle.dent_count))


@traced
def _profile(definitions: Any, definition: Int) -> Vector:
    """noise_amount, bulge, bulge_down_share, max_displacement."""
    return read(4, definitions, definition, Definition.noise_amount)


@func
def move_nodes(
    dent: Shared, profile: Shared, scale: Shared, node: Shared, moved: Shared, noise: Shared, is_patch: Int
) -> Any:
    """The rule, for one node or a tile: `node` is rest x, y, z, stiffness and cap; `moved` is x, y, z and scratch."""
    x = node[0] * scale[0] + moved[0] - dent[Dent.centre]
    y = node[1] * scale[1] + moved[1] - dent[Dent.centre + 1]
    z = node[2] * scale[2] + moved[2] - dent[Dent.centre + 2]
    along = x * dent[Dent.direction] + y * dent[Dent.direction + 1] + z * dent[Dent.direction + 2]
    inside = _above_zero(along) * dent[Dent.per_fold]
    outside = _above_zero((0 - dent[Dent.shelter]) - along) * dent[Dent.per_radius]
    depth, swelling = node[3] * dent[Dent.depth], profile[1] * (1 - profile[2])

    # Each shape gives its weight, its push along the direction, and its bulge, which takes the place of x, y and z.
    distance, weight, push = along, along, along
    if is_patch:
        level = x * dent[Dent.level] + y * dent[Dent.level + 1]
        upright = x * dent[Dent.upright] + y * dent[Dent.upright + 1] + z * dent[Dent.upright + 2]
        past_width = _above_zero(ti.max(level, 0 - level) - dent[Dent.half_patch])
        past_height = _above_zero(ti.max(upright, 0 - upright) - dent[Dent.half_patch + 1])
        off_face = (
            outside * outside + (past_width * past_width + past_height * past_height) * dent[Dent.per_lateral] ** 2
        )
        distance = off_face + inside * inside
        weight = _falloff(distance)
        push = lesser(_above_zero(depth - along), depth * dent[Dent.gain]) * _falloff(off_face)
        swell, lateral = depth * weight * inside, 1 / dent[Dent.per_lateral]
        widen = swell * level * (swelling * PATCH_BULGE / (lateral + dent[Dent.half_patch]))
        lift = swell * upright * (swelling * PATCH_BULGE / (lateral + dent[Dent.half_patch + 1]))
        x = widen * dent[Dent.level] + lift * dent[Dent.upright]
        y = widen * dent[Dent.level + 1] + lift * dent[Dent.upright + 1]
        z = lift * dent[Dent.upright + 2]
    else:
        axial = inside + outside  # one of them is 0
        distance = (x * x + y * y + z * z - along * along) * dent[Dent.per_lateral] ** 2 + axial * axial
        weight = _falloff(distance)
        swell = depth * weight * (swelling * POINT_BULGE * dent[Dent.per_lateral])
        push = depth * weight * (1 - profile[0] * noise) - swell * along
        x, y, z = x * swell, y * swell, z * swell
    # The sag, like the rest of the bulge, stays square to the hit, so it never deepens the dent.
    fold = depth * weight
    sag = fold * distance * (4 * profile[1] * profile[2])
    push = push + sag * dent[Dent.direction + 2]
    x = (moved[0] + x) + (push * dent[Dent.direction] + fold * dent[Dent.drag])
    y = (moved[1] + y) + (push * dent[Dent.direction + 1] + fold * dent[Dent.drag + 1])
    z = (moved[2] + z - sag) + (push * dent[Dent.direction + 2] + fold * dent[Dent.drag + 2])
    cap, size = lesser(node[4], profile[3]), ti.sqrt(x * x + y * y + z * z + 1e-20)
    kept = ti.select(size > cap, cap * _UNDER_THE_CAP / size, 1.0)
    return x * kept, y * kept, z * kept, lesser(moved[3] + weight * weight * dent[Dent.wear], 1.0)


@traced
def _held(table: Any, count: int, first: Int, stride: int = 1) -> list[Any]:
    return [ti.lang.impl.expr_init(at(table, first + item * stride)) for item in range(count)]


@traced
def _dent_row(dents: Any, n: Int) -> list[Any]:
    return [ti.lang.impl.expr_init(at(dents, n, column)) for column in range(Dent.low)]


@traced
def _tile_noise(key: Any, tile: Int) -> Vector:
    keys = mix(key, vector(*(u32(lane) for lane in range(LANES))) + ti.cast(tile * LANES, ti.u32))
    return vector(*(share(at(keys, lane)) for lane in range(LANES)))


@simd_kernel
def dent_by_tiles(
    page: Floats1,
    page_tiles: Tiles,
    nodes: Floats1,
    node_tiles: Tiles,
    starts: Ints1,
    chosen: Ints1,
    hits: Floats2,
    codes: Ints2,
    dents: Floats2,
    vehicles: Ints2,
    shapes: Floats2,
    definitions: Floats2,
    skin: Floats2,
    boxes: Floats3,
    box_nodes: Ints1,
    reported: Ints2,
    crossings: Floats2,
    counter: Ints1,
    box_tiles: Ints1,
    box_ranks: Tiles,
) -> None:
    """Plan, dent and judge each chosen hit while its nodes are in cache. The tiles are views of the same memory."""
    ti.loop_config(block_dim=64)
    for n in range(chosen.shape[0]):
        h, start = chosen[n], starts[n]
        plan_dent(page, start, hits, codes, h, dents, n, vehicles, shapes, definitions, nodes, skin)
        body = codes[HitCode.body, h]
        definition = vehicles[body, Vehicle.definition]
        dent = ti.static(_dent_row(dents, n))
        profile, scale = _profile(definitions, definition), read(3, shapes, body, Shape.scale)
        size, key = resolution_of(definitions, definition), _noise_key(vehicles, body)
        first_tile = whole(definitions, definition, Definition.first_tile)
        low, high = read(3, dents, n, Dent.low), read(3, dents, n, Dent.high)
        for i in range(int(low[0]), int(high[0]) + 1):
            for j in range(int(low[1]) >> 2, (int(high[1]) >> 2) + 1):
                for k in range(int(low[2]) >> 2, (int(high[2]) >> 2) + 1):
                    tile = tile_of(i, j << 2, k << 2, size[1], size[2])
                    row = (start >> 4) + tile * CHANNELS
                    node = ti.static(_held(node_tiles, NODE_CHANNELS, (first_tile + tile) * NODE_CHANNELS))
                    moved = ti.static(_held(page_tiles, CHANNELS, row))
                    noise = _tile_noise(key, tile)
                    x, y, z, scratch = move_nodes(dent, profile, scale, node, moved, noise, dent[Dent.gain] > 0)
                    page_tiles[row], page_tiles[row + 1], page_tiles[row + 2], page_tiles[row + 3] = x, y, z, scratch
        for box in range(whole(definitions, definition, Definition.box_count)):
            if needs_judging(boxes, reported, body, definition, box, low, high):
                greatest, mean, ranks = measure_by_tiles(
                    page_tiles,
                    start,
                    box_tiles,
                    box_ranks,
                    whole(boxes, definition, box, Box.first_tile),
                    whole(boxes, definition, box, Box.tile_count),
                    boxes[definition, box, Box.node_count],
                )
                reached = newly_reached(boxes, reported, body, definition, box, greatest, mean)
                if reached:
                    deepest = box_nodes[whole(boxes, definition, box, Box.first_node) + first_rank(ranks)]
                    report_crossing(crossings, counter, h, box, reached, greatest, mean, deepest)


@func
def _dent_node(
    page: Shared,
    place: Int,
    nodes: Shared,
    rest: Int,
    dents: Shared,
    n: Int,
    profile: Vector,
    scale: Vector,
    noise: Float,
) -> None:
    dent = ti.static(_dent_row(dents, n))
    node = ti.static(_held(nodes, NODE_CHANNELS, rest, LANES))
    moved = ti.static(_held(page, CHANNELS, place, LANES))
    x, y, z, scratch = move_nodes(dent, profile, scale, node, moved, noise, dent[Dent.gain] > 0)
    page[place], page[place + LANES], page[place + 2 * LANES], page[place + 3 * LANES] = x, y, z, scratch


@Kernel
def dent_by_nodes(
    page: Floats1,
    nodes: Floats1,
    starts: Ints1,
    chosen: Ints1,
    hits: Floats2,
    codes: Ints2,
    dents: Floats2,
    vehicles: Ints2,
    shapes: Floats2,
    definitions: Floats2,
    skin: Floats2,
    boxes: Floats3,
    box_nodes: Ints1,
    reported: Ints2,
    crossings: Floats2,
    counter: Ints1,
) -> None:
    """Three passes: a thread a hit, a block a hit over the tiles in its reach, and a thread a box."""
    for n in range(chosen.shape[0]):
        plan_dent(page, starts[n], hits, codes, chosen[n], dents, n, vehicles, shapes, definitions, nodes, skin)
    ti.loop_config(block_dim=_GPU_BLOCK)
    for thread in range(chosen.shape[0] * _GPU_BLOCK):
        n, lane = thread // _GPU_BLOCK, thread % LANES
        body = codes[HitCode.body, chosen[n]]
        definition = vehicles[body, Vehicle.definition]
        size, key = resolution_of(definitions, definition), _noise_key(vehicles, body)
        shift = vector(0, 2, 2)
        low = int(read(3, dents, n, Dent.low)) >> shift
        count = ti.max((int(read(3, dents, n, Dent.high)) >> shift) - low + 1, 0)
        reached = thread % _GPU_BLOCK // LANES
        while reached < count[0] * count[1] * count[2]:
            index = low + vector(reached // (count[1] * count[2]), reached // count[2] % count[1], reached % count[2])
            tile = tile_of(index[0], index[1] << 2, index[2] << 2, size[1], size[2])
            rest = (whole(definitions, definition, Definition.first_tile) + tile) * NODE_CHANNELS * LANES + lane
            _dent_node(
                page, starts[n] + tile * TILE + lane, nodes, rest, dents, n, _profile(definitions, definition),
                read(3, shapes, body, Shape.scale), share(mix(key, tile * LANES + lane)),
            )  # fmt: skip
            reached += _GPU_BLOCK // LANES
    for n, box in ti.ndrange(chosen.shape[0], reported.shape[1]):
        body = codes[HitCode.body, chosen[n]]
        definition = vehicles[body, Vehicle.definition]
        low, high = read(3, dents, n, Dent.low), read(3, dents, n, Dent.high)
        is_judged = box < whole(definitions, definition, Definition.box_count)
        if is_judged and needs_judging(boxes, reported, body, definition, box, low, high):
            first, count = whole(boxes, definition, box, Box.first_node), whole(boxes, definition, box, Box.node_count)
            greatest, mean, deepest = measure(page, starts[n], box_nodes, first, count)
            reached = newly_reached(boxes, reported, body, definition, box, greatest, mean)
            if reached:
                report_crossing(crossings, counter, chosen[n], box, reached, greatest, mean, deepest)
