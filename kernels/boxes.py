"""Box queries: the max and mean displacement over a set of nodes, and which node is deepest."""

import operator
from typing import Any

from crushform_gpu.kernels.algebra import at, dot, greater, length, lesser, read, vector, whole, write
from crushform_gpu.kernels.lattice import displacement_at, offset_of
from crushform_gpu.kernels.rows import Box, Row, Vehicle, span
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
    Vector,
    func,
    ti,
    traced,
)

MAX_REACHED, MEAN_REACHED = 1, 2
_EQUAL_CM = 1e-4  # a threshold is reached at equality, which float32 can miss by this much


class Crossing(Row):
    """Floats: a box whose reading has just reached a threshold."""

    hit = span()
    box = span()
    reached = span()  # MAX_REACHED, MEAN_REACHED or both
    max = span()  # [cm]
    mean = span()
    deepest = span()  # the node's offset in its lattice


@func
def measure(page: Shared, start: Int, box_nodes: Shared, first: Int, count: Int) -> Any:
    greatest, summed, deepest = -1.0, 0.0, 0
    for listed in range(first, first + count):
        moved = displacement_at(page, start + box_nodes[listed])
        squared = dot(moved, moved)
        summed += ti.sqrt(squared)
        deepest = ti.select(squared > greatest, listed, deepest)
        greatest = greater(squared, greatest)
    return ti.sqrt(ti.max(greatest, 0.0)), summed / ti.max(count, 1), box_nodes[deepest]


@traced
def _across_lanes(pick: Any, lanes: Vector) -> Float:
    values = [at(lanes, lane) for lane in range(LANES)]
    while len(values) > 1:
        half = len(values) // 2
        values = [ti.lang.impl.expr_init(pick(a, b)) for a, b in zip(values[:half], values[half:], strict=True)]
    return values[0]


@func
def measure_by_tiles(
    page: Shared, start: Int, tiles: Shared, ranks: Shared, first: Int, tile_count: Int, count: Float
) -> Any:
    """`measure` for a SIMD kernel. A lane's rank is its place in the box's list; `first_rank` finds the deepest."""
    greatest, summed, deepest = ranks[first] * 0, ranks[first] * 0, ranks[first] * 0
    for listed in range(first, first + tile_count):
        row, rank = (start >> 4) + tiles[listed], ranks[listed]
        x, y, z = page[row], page[row + 1], page[row + 2]
        size = ti.select(rank < count, ti.sqrt(x * x + y * y + z * z), 0.0)
        summed = summed + size
        deepest = ti.select(size > greatest, rank, deepest)
        greatest = greater(size, greatest)
    most = _across_lanes(greater, greatest)
    return most, _across_lanes(operator.add, summed) / count, ti.select(greatest < most, count - 1, deepest)


@traced
def first_rank(ranks: Vector) -> Int:
    return ti.cast(_across_lanes(lesser, ranks), ti.i32)


@func
def needs_judging(
    boxes: Shared, reported: Shared, body: Int, definition: Int, box: Int, low: Shared, high: Shared
) -> Int:
    """Whether a dent over these node indices reached the box, and the box has a threshold left to cross."""
    is_reached = reported[body, box] != MAX_REACHED | MEAN_REACHED
    for axis in ti.static(range(3)):  # `&` does not branch, and which boxes are reached cannot be predicted
        is_reached &= (boxes[definition, box, Box.low + axis] <= high[axis]) & (
            low[axis] <= boxes[definition, box, Box.high + axis]
        )
    return is_reached


@func
def newly_reached(
    boxes: Shared, reported: Shared, body: Int, definition: Int, box: Int, greatest: Float, mean: Float
) -> Int:
    by_max = (greatest > 0) & (greatest + _EQUAL_CM >= boxes[definition, box, Box.max_threshold])
    by_mean = (mean > 0) & (mean + _EQUAL_CM >= boxes[definition, box, Box.mean_threshold])
    reached = (ti.select(by_max, MAX_REACHED, 0) | ti.select(by_mean, MEAN_REACHED, 0)) & ~reported[body, box]
    reported[body, box] = reported[body, box] | reached
    return reached


@func
def report_crossing(
    crossings: Shared, counter: Shared, hit: Int, box: Int, reached: Int, greatest: Float, mean: Float, deepest: Int
) -> None:
    row = vector(float(hit), float(box), float(reached), greatest, mean, float(deepest))
    write(crossings, ti.atomic_add(counter[0], 1), 0, row)


@Kernel
def read_boxes(
    page: Floats1, starts: Ints1, asked: Ints2, readings: Floats2, vehicles: Ints2, boxes: Floats3, box_nodes: Ints1
) -> None:
    """Row n of `asked` is a body, its first box and a count; row n of `readings` gets each box's max and mean."""
    for n, slot in ti.ndrange(starts.shape[0], readings.shape[1] // 2):
        greatest, mean = 0.0, 0.0
        if slot < asked[n, 2]:
            definition, box = vehicles[asked[n, 0], Vehicle.definition], asked[n, 1] + slot
            first, count = whole(boxes, definition, box, Box.first_node), whole(boxes, definition, box, Box.node_count)
            greatest, mean, _ = measure(page, starts[n], box_nodes, first, count)
        write(readings, n, 2 * slot, vector(greatest, mean))


@Kernel
def query_boxes(page: Floats1, starts: Ints1, ranges: Ints2, readings: Floats2, ny: Int, nz: Int) -> None:
    """Over each row's first and last node indices: max, mean, and the deepest node's three indices."""
    for n in range(starts.shape[0]):
        greatest, summed, count, deepest = -1.0, 0.0, 0, read(3, ranges, n, 0)
        for i in range(ranges[n, 0], ranges[n, 3] + 1):
            for j in range(ranges[n, 1], ranges[n, 4] + 1):
                for k in range(ranges[n, 2], ranges[n, 5] + 1):
                    moved = length(displacement_at(page, starts[n] + offset_of(i, j, k, ny, nz)))
                    summed += moved
                    count += 1
                    if moved > greatest:
                        greatest, deepest = moved, vector(i, j, k)
        write(readings, n, 0, vector(ti.max(greatest, 0.0), summed / ti.max(count, 1)))
        write(readings, n, 2, float(deepest))
