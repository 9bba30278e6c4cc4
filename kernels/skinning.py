"""Mesh skinning: vertices follow a lattice by trilinear interpolation. It is stateless, so viewers use it too."""

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu.kernels import runtime
from crushform_gpu.kernels.algebra import clamp, read, vector
from crushform_gpu.kernels.runtime import Floats2, Floats3, Int, Ints1, Kernel, ti

_BATCH_SCALARS = 1 << 24
_VERTICES_PER_THREAD = 256  # on a CPU; a GPU takes a thread a vertex


@Kernel
def _locate(vertices: Floats2, frame: Floats2, corners: Ints1, weights: Floats2) -> None:
    """`frame` holds the first node, the cell and the resolution."""
    for v in range(vertices.shape[0]):
        size = read(3, frame, 2, 0)
        cells = clamp((read(3, vertices, v, 0) - read(3, frame, 0, 0)) / read(3, frame, 1, 0), 0, size - 1)
        corner = ti.min(ti.floor(cells), size - 2)
        corners[v] = int((corner[0] * size[1] + corner[1]) * size[2] + corner[2])
        for axis in ti.static(range(3)):
            weights[v, axis] = cells[axis] - corner[axis]


@Kernel
def _blend(lattices: Floats3, corners: Ints1, weights: Floats2, skinned: Floats3, ny: Int, nz: Int, run: Int) -> None:
    for n, first in ti.ndrange(lattices.shape[0], (corners.shape[0] + run - 1) // run):
        for v in range(first * run, ti.min((first + 1) * run, corners.shape[0])):
            x, y, z = weights[v, 0], weights[v, 1], weights[v, 2]
            value = vector(0.0, 0.0, 0.0, 0.0)
            for i, j in ti.static(ti.ndrange(2, 2)):
                node = corners[v] + (i * ny + j) * nz
                lower = read(4, lattices, n, node, 0)
                value += (lower + (read(4, lattices, n, node + 1, 0) - lower) * z) * (
                    (x if i else 1 - x) * (y if j else 1 - y)
                )
            for channel in ti.static(range(4)):
                skinned[n, v, channel] = value[channel]


def skin(lattices: Array, bounds_cm: Array, vertices_cm: Array) -> Array:
    """(n, vertices, 4): lattices (n, nx, ny, nz, 4) of displacement and scratch, at the unscaled model's vertices.

    `bounds_cm` (2, 3) are the first and last node. Runs on the backend that has started, else on the CPU.
    """
    runtime.start(runtime.started.backend or "cpu")
    count, *resolution, channels = lattices.shape
    vertices = np.ascontiguousarray(vertices_cm, np.float32)
    skinned = np.empty((count, len(vertices), channels), np.float32)
    if not skinned.size:
        return skinned
    cell = (bounds_cm[1] - bounds_cm[0]) / (np.array(resolution) - 1)
    corners, weights = np.empty(len(vertices), np.int32), np.empty_like(vertices)
    _locate(vertices, np.array([bounds_cm[0], cell, resolution], np.float32), corners, weights)
    flat = np.ascontiguousarray(lattices, np.float32).reshape(count, -1, channels)
    batch = max(1, _BATCH_SCALARS // max(skinned[0].size, flat[0].size))
    run = _VERTICES_PER_THREAD if runtime.on_cpu() else 1
    for first in range(0, count, batch):
        _blend(flat[first : first + batch], corners, weights, skinned[first : first + batch], *resolution[1:], run)
    return skinned
