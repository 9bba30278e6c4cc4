"""The raw CUDA dent kernel and a plain GPU memory copy, through CuPy. Imported only where there is an NVIDIA GPU."""

from pathlib import Path

import cupy
import numpy as np

from crushform_gpu._arrays import Array, Columns
from perf.harness import seconds_of
from perf.peers.numba_dent import tiled, untiled
from perf.work import Rules

_PLAN_WORDS = 23  # of the struct in dent.cu
_BLOCK = 128


class CudaFleet:
    def __init__(self, rules: Rules, count: int) -> None:
        self._resolution = rules.numbers.shape
        module = cupy.RawModule(code=Path(__file__).with_name("dent.cu").read_text(), options=("--use_fast_math",))
        self._plan, self._move = module.get_function("plan_dents"), module.get_function("move_nodes")
        constants = [*rules.profile, *rules.low, *rules.cell, *self._resolution, rules.nodes[3].max()]
        self._rules, self._nodes = cupy.asarray(np.array(constants, "f4")), cupy.asarray(tiled(rules.nodes))
        self._lattices = cupy.zeros((count, 4 * rules.numbers.size), "f4")
        self._vehicles = cupy.zeros((count, 6), "f4"), cupy.zeros(count, "u4"), cupy.asarray(rules.keys)
        self._plans = cupy.zeros((count, _PLAN_WORDS), "f4")

    def displacement(self, bodies: Array) -> Array:
        return untiled(self._lattices[cupy.asarray(bodies)].get(), self._resolution)

    def upload(self, hits: Columns) -> None:
        rows = np.column_stack([hits[name] for name in ("point", "direction", "slide", "delta_v")])
        self._hits = cupy.asarray(hits["body"]), cupy.asarray(np.ascontiguousarray(rows))

    def dent(self, hits: Columns) -> None:
        """The hits are those last uploaded: the engine's are on its device too when its clock starts."""
        count = len(hits["body"])
        shared = (self._rules, self._lattices, self._nodes)
        self._plan(
            (-(-count // _BLOCK),), (_BLOCK,), (*shared, *self._vehicles, *self._hits, self._plans, np.int32(count))
        )
        self._move((count,), (_BLOCK,), (*shared, self._plans))
        cupy.cuda.Device().synchronize()


def copy_bytes_per_second() -> float:
    """Read and written."""
    source, target = cupy.zeros(1 << 28, "f4"), cupy.zeros(1 << 28, "f4")

    def copy() -> None:
        cupy.copyto(target, source)
        cupy.cuda.Device().synchronize()

    return 2 * source.nbytes / min(seconds_of(copy) for _ in range(10))
