"""Mesh skinning: vertices follow a lattice by trilinear interpolation. It is stateless, so viewers use it too."""

from typing import Any

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu.kernels import runtime
from crushform_gpu.kernels.algebra import clamp, vector
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Int, Kernel, threads
from crushform_gpu.kernels.records import Record, floats, ints
from crushform_gpu.kernels.tables import Table

_BATCH_SCALARS = 1 << 24
_VERTICES_PER_THREAD = 256  # on a CPU; a GPU takes a thread a vertex


class _Binding(Record):
    corner = ints()  # the first node of the vertex's cell
    weights = floats(3)


@Kernel
def _locate(vertices: Any, frame: Any, bindings: Any, count: Int) -> None:
    """`frame` holds the first node, the cell and the resolution."""
    for v in range(threads(count, 1024)):
        size = frame[2]
        cells = clamp((vertices[v] - frame[0]) / frame[1], 0, size - 1)
        corner = ti.min(ti.floor(cells), size - 2)
        bindings[v].corner, bindings[v].weights = (
            int((corner[0] * size[1] + corner[1]) * size[2] + corner[2]),
            cells - corner,
        )


@Kernel
def _blend(
    lattices: Any, bindings: Any, skinned: Any, count: Int, vertices: Int, nodes: Int, ny: Int, nz: Int, run: Int
) -> None:
    for thread in range(threads(count * ((vertices + run - 1) // run), 8)):
        n, first = thread // ((vertices + run - 1) // run), thread % ((vertices + run - 1) // run) * run
        for v in range(first, ti.min(first + run, vertices)):
            x, y, z = bindings[v].weights
            value = vector(0.0, 0.0, 0.0, 0.0)
            for i, j in ti.static(ti.ndrange(2, 2)):
                node = n * nodes + bindings[v].corner + (i * ny + j) * nz
                lower = lattices[node]
                value += (lower + (lattices[node + 1] - lower) * z) * ((x if i else 1 - x) * (y if j else 1 - y))
            skinned[n * vertices + v] = value


def skin(lattices: Array, bounds_cm: Array, vertices_cm: Array) -> Array:
    """(n, vertices, 4): lattices (n, nx, ny, nz, 4) of displacement and scratch, at the unscaled model's vertices.

    `bounds_cm` (2, 3) are the first and last node. Runs on the backend that has started, else on the CPU.
    """
    runtime.start(runtime.started.backend or "cpu")
    count, *resolution, channels = lattices.shape
    vertices, nodes = len(vertices_cm), int(np.prod(resolution))
    skinned = np.empty((count, vertices, channels), np.float32)
    if not skinned.size:
        return skinned
    cell = (bounds_cm[1] - bounds_cm[0]) / (np.array(resolution) - 1)
    bindings, given, found = Table(_Binding, vertices), Table(floats(4)), Table(floats(4))
    frame = Table.of(floats(3), np.array([bounds_cm[0], cell, resolution]))
    _locate(Table.of(floats(3), vertices_cm), frame, bindings, vertices)
    batch, run = (
        max(1, _BATCH_SCALARS // (channels * max(vertices, nodes))),
        _VERTICES_PER_THREAD if runtime.on_cpu() else 1,
    )
    for first in range(0, count, batch):
        block = np.ascontiguousarray(lattices[first : first + batch], np.float32)
        given.lend(block.reshape(-1, channels))
        with found.filling(skinned[first : first + batch].reshape(-1, channels)):
            _blend(given, bindings, found, len(block), vertices, nodes, *resolution[1:], run)
    return skinned
