"""Tables in device memory. On the CPU they are NumPy arrays that kernels use in place, so nothing is ever copied."""

import math
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError
from crushform_gpu.kernels.runtime import Floats2, Int, Ints1, Ints2, Kernel, on_cpu, ti

MAX_SCALARS = (1 << 31) - 1  # Taichi indexes with 32 bits
_ALIGNMENT = 64  # [bytes] SIMD kernels load a whole tile at once


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
    size = math.prod(shape)
    padded = np.zeros(size + _ALIGNMENT // 4, dtype)
    start = -padded.ctypes.data % _ALIGNMENT // 4
    return padded[start : start + size].reshape(shape)


def zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> Any:
    """Device memory. Taichi refuses an empty array, so every axis is at least 1 long."""
    shape = tuple(max(1, int(length)) for length in shape)
    if math.prod(shape) > MAX_SCALARS:
        raise InputError(f"an array of {math.prod(shape):,} numbers does not fit in memory; use fewer vehicles a scene")
    if on_cpu():
        return aligned_zeros(shape, dtype)
    return ti.ndarray(ti.f32 if np.dtype(dtype).kind == "f" else ti.i32, shape)


def upload(values: Array) -> Any:
    """A device copy of constants, as float32 or int32."""
    dtype = np.float32 if values.dtype.kind == "f" else np.int32
    data = zeros(values.shape, dtype)
    if values.size and on_cpu():
        data[...] = values
    elif values.size:
        data.from_numpy(np.ascontiguousarray(values, dtype))
    return data


def download(data: Any) -> Array:
    return data if isinstance(data, np.ndarray) else data.to_numpy()


@Kernel
def copy_floats(table: Floats2, rows: Ints1, first: Int, values: Floats2, into_table: Int) -> None:
    for row, column in ti.ndrange(values.shape[0], values.shape[1]):
        if into_table:
            table[rows[row], first + column] = values[row, column]
        else:
            values[row, column] = table[rows[row], first + column]


@Kernel
def copy_ints(table: Ints2, rows: Ints1, first: Int, values: Ints2, into_table: Int) -> None:
    for row, column in ti.ndrange(values.shape[0], values.shape[1]):
        if into_table:
            table[rows[row], first + column] = values[row, column]
        else:
            values[row, column] = table[rows[row], first + column]


class Table:
    """(rows, width) float32 or int32 on the device. The host reads and writes it by rows."""

    def __init__(self, rows: int, width: int, dtype: Any = np.float32) -> None:
        self.rows, self.width, self.dtype = rows, max(1, width), np.dtype(dtype)
        self.data = zeros((rows, width), dtype)
        self._copy = copy_floats if self.dtype.kind == "f" else copy_ints

    def read(self, rows: Array, first: int = 0, count: int | None = None) -> Array:
        """(len(rows), count) from column `first` on; whole rows by default."""
        count = self.width - first if count is None else count
        if on_cpu():
            return self.data.take(rows, axis=0) if count == self.width else self.data[rows, first : first + count]
        values = np.zeros((len(rows), count), self.dtype)
        if len(rows):
            self._copy(self.data, np.ascontiguousarray(rows, np.int32), first, values, False)
        return values

    def column(self, rows: Array, column: int) -> Array:
        return self.data[rows, column] if on_cpu() else self.read(rows, column, 1)[:, 0]

    def write(self, rows: Array, first: int, values: Any) -> None:
        """Set columns from `first` on. `values` is one number, one for each row, or (rows or 1, count)."""
        block = np.asarray(values, self.dtype)
        block = block if block.ndim == 2 else block.reshape(-1, 1)
        if on_cpu():
            self.data[rows, first : first + block.shape[1]] = block
        elif len(rows):
            whole = np.array(np.broadcast_to(block, (len(rows), block.shape[1])), order="C")
            self._copy(self.data, np.ascontiguousarray(rows, np.int32), first, whole, True)

    def clear(self, rows: Array) -> None:
        self.write(rows, 0, np.zeros((1, self.width)))

    def to_numpy(self) -> Array:
        return download(self.data)[: self.rows]

    def load(self, values: Array) -> None:
        self.write(np.arange(self.rows), 0, values)


class Scratch:
    """Rows that kernels hand to each other, or append for the host. They grow on demand and hold no state."""

    def __init__(self, width: int, dtype: Any = np.float32) -> None:
        self.table = Table(1, width, dtype)
        self.counter = zeros((2,), np.int32)  # rows appended, and a flag for the kernel's own use

    def reserve(self, rows: int) -> Any:
        """Room for that many rows, with the counter at zero."""
        if rows > self.table.rows:
            roomy = min(rows + rows // 2, MAX_SCALARS // self.table.width)
            self.table = Table(max(rows, roomy), self.table.width, self.table.dtype)
        self.counter.fill(0)
        return self.table.data

    def count(self) -> int:
        return int(download(self.counter)[0])

    def first(self, count: int) -> Array:
        """On the CPU a view, which the next launch overwrites."""
        return self.table.data[:count] if on_cpu() else self.table.read(np.arange(count))

    def appended(self) -> Array:
        return self.first(self.count())

    def flag(self) -> bool:
        return bool(download(self.counter)[1])
