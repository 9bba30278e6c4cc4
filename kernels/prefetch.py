"""Reading ahead on a CPU. Taichi has no prefetch instruction, but in a short loop of bare reads the misses overlap.

A GPU hides them with its other threads, and does none of this.
"""

import operator
from functools import reduce
from typing import Any

from crushform_gpu.kernels import runtime
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Int, func
from crushform_gpu.kernels.state import State

_AT_ONCE = 16
_UNLIKELY = 0x7FEDCBA9


def ahead_of(n: Int, count: Int) -> Int:
    """`range(n, ahead_of(n, count))` is the next few of a loop's turns, once in that many, and otherwise empty."""
    return ti.select((n & (_AT_ONCE - 1)) == 0, ti.min(n + _AT_ONCE, count), n) if runtime.on_cpu() else n


@func
def _keep(s: State, bits: Int) -> None:
    if bits == _UNLIKELY:  # it changes nothing, but the compiler must now make the reads
        ti.atomic_or(s.counts.stall, 0)


def prefetch(s: State, *words: Any) -> None:
    if runtime.on_cpu():
        _keep(s, reduce(operator.xor, (ti.bit_cast(word, ti.i32) for word in words)))
