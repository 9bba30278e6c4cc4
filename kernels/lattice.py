"""How a lattice lies in a page, and how it is read.

Nodes are stored in tiles of 4 x 4 in y and z, which is why a resolution is made of multiples of 4. A tile holds its 16
x displacements, then y, then z, then scratch: a SIMD register each on a CPU, a coalesced read each on a GPU.
"""

from typing import Any

from crushform_gpu.kernels.algebra import at, clamp, read, vector, whole
from crushform_gpu.kernels.rows import Definition
from crushform_gpu.kernels.runtime import (
    LANES,
    Floats1,
    Floats2,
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

CHANNELS = 4  # x, y, z, scratch
TILE = CHANNELS * LANES
NODE_CHANNELS = 5  # of the table of nodes, tiled the same way: rest x, y, z, zone stiffness, zone cap


@traced
def tile_of(i: Any, j: Any, k: Any, ny: Any, nz: Any) -> Any:
    """Works on NumPy arrays too, as do the next two."""
    return (i * (ny >> 2) + (j >> 2)) * (nz >> 2) + (k >> 2)


@traced
def lane_of(j: Any, k: Any) -> Any:
    return (j & 3) * 4 + (k & 3)


@traced
def offset_of(i: Any, j: Any, k: Any, ny: Any, nz: Any) -> Any:
    """Where a node's x displacement is, from the start of its lattice."""
    return tile_of(i, j, k, ny, nz) * TILE + lane_of(j, k)


@traced
def displacement_at(page: Any, place: Int) -> Vector:
    return vector(at(page, place), at(page, place + LANES), at(page, place + 2 * LANES))


@traced
def resolution_of(definitions: Any, definition: Int) -> Vector:
    return vector(*(whole(definitions, definition, Definition.resolution + axis) for axis in range(3)))


@traced
def in_cells(definitions: Any, definition: Int, point: Vector) -> Vector:
    """A point of the unscaled model, in cells from the first node."""
    return (point - read(3, definitions, definition, Definition.lattice_low)) / read(
        3, definitions, definition, Definition.cell
    )


@func
def interpolate(page: Shared, start: Int, size: Vector, cells: Vector) -> Vector:
    """Trilinear displacement, constant beyond the lattice. A `start` under 0 is a body that has no lattice."""
    moved = vector(0.0, 0.0, 0.0)
    if start >= 0:
        x, y, z = clamp(cells[0], 0, size[0] - 1), clamp(cells[1], 0, size[1] - 1), clamp(cells[2], 0, size[2] - 1)
        i, j, k = ti.min(int(x), size[0] - 2), ti.min(int(y), size[1] - 2), ti.min(int(z), size[2] - 2)
        x, y, z = x - i, y - j, z - k
        slab = size[1] * size[2] * CHANNELS
        for corner in range(4):
            up_y, up_z = corner >> 1, corner & 1
            place = start + offset_of(i, j + up_y, k + up_z, size[1], size[2])
            weight = ti.select(up_y, y, 1 - y) * ti.select(up_z, z, 1 - z)
            moved = moved + (displacement_at(page, place) * (1 - x) + displacement_at(page, place + slab) * x) * weight
    return moved


@Kernel
def copy_nodes(page: Floats1, starts: Ints1, offsets: Ints2, choice: Ints1, values: Floats2, into_page: Int) -> None:
    """Between a page and plain rows: values[n, column] is at offsets[choice[n], column] of the lattice at starts[n]."""
    for row, first in ti.ndrange(values.shape[0], values.shape[1] // LANES):
        start, listed = starts[row], choice[row]
        for column in range(first * LANES, (first + 1) * LANES):
            if into_page:
                page[start + offsets[listed, column]] = values[row, column]
            else:
                values[row, column] = page[start + offsets[listed, column]]


@Kernel
def clear_lattices(page: Floats1, starts: Ints1, size: Int) -> None:
    for row, tile in ti.ndrange(starts.shape[0], size // TILE):
        for place in range(starts[row] + tile * TILE, starts[row] + (tile + 1) * TILE):
            page[place] = 0.0
