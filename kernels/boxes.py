"""Box queries: the max and mean displacement over a set of nodes, and which node is deepest."""

from typing import Any

from crushform_gpu.kernels.algebra import dot, length, read, vector, whole, write
from crushform_gpu.kernels.lattice import displacement_at, offset_of
from crushform_gpu.kernels.rows import Box, Row, Vehicle, span
from crushform_gpu.kernels.runtime import Floats1, Floats2, Floats3, Int, Ints1, Ints2, Kernel, Shared, Vector, func, ti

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
        greatest = ti.max(greatest, squared)
    return ti.sqrt(ti.max(greatest, 0.0)), summed / ti.max(count, 1), box_nodes[deepest]


@func
def judge_box(
    page: Shared,
    start: Int,
    boxes: Shared,
    box_nodes: Shared,
    reported: Shared,
    crossings: Shared,
    counter: Shared,
    hit: Int,
    body: Int,
    definition: Int,
    box: Int,
    low: Vector,
    high: Vector,
) -> None:
    """If a dent over these node indices reached the box, report the thresholds that it crosses for the first time."""
    gap = ti.max(read(3, boxes, definition, box, Box.low) - high, low - read(3, boxes, definition, box, Box.high))
    if ti.max(gap[0], gap[1], gap[2]) <= 0:
        known = reported[body, box]
        if known != MAX_REACHED | MEAN_REACHED:
            first, count = whole(boxes, definition, box, Box.first_node), whole(boxes, definition, box, Box.node_count)
            greatest, mean, deepest = measure(page, start, box_nodes, first, count)
            reached = known
            if greatest > 0 and greatest + _EQUAL_CM >= boxes[definition, box, Box.max_threshold]:
                reached = reached | MAX_REACHED
            if mean > 0 and mean + _EQUAL_CM >= boxes[definition, box, Box.mean_threshold]:
                reached = reached | MEAN_REACHED
            if reached != known:
                reported[body, box] = reached
                row = ti.atomic_add(counter[0], 1)
                write(
                    crossings,
                    row,
                    0,
                    vector(float(hit), float(box), float(reached - known), greatest, mean, float(deepest)),
                )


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
