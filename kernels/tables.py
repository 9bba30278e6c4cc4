"""Tables in device memory. On the CPU they are NumPy arrays that kernels use in place, so nothing is copied."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError
from crushform_gpu.kernels import cuda, runtime
from crushform_gpu.kernels.buffers import Buffer, CudaBuffer, HostBuffer, allocate
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Argument, Int, Kernel, func, threads
from crushform_gpu.kernels.records import Field, Record, copied, ints, words_of
from crushform_gpu.kernels.views import BLOCK_ROWS

_WORDS_A_COPY = 1 << 22  # bounds the staging memory of a GPU's reads and writes


class Words(Argument):
    """Any memory, as a kernel's table of plain words."""

    element = ints()

    def __init__(self, buffer: Buffer) -> None:
        self.buffer = buffer


@Kernel
def _copy(source: Any, target: Any, count: Int) -> None:
    for word in range(threads(count)):
        target[word] = source[word]


@Kernel
def _copy_rows(
    table: Any, width: Int, block: Int, rows: Any, count: Int, first: Int, words: Int, values: Any, into_table: Int
) -> None:
    """Between some words of chosen rows and packed values. The table is stored in blocks of that many rows."""
    for n in range(threads(count * words)):
        row = rows[n // words]
        place = (row - row % block) * width + (first + n % words) * block + row % block
        if into_table:
            table[place] = values[n]
        else:
            values[n] = table[place]


def _upload(buffer: Buffer, words: Array) -> None:
    if isinstance(buffer, HostBuffer):
        buffer.values[: len(words)] = words
    elif isinstance(buffer, CudaBuffer):
        cuda.upload(buffer.address, words.ctypes.data, len(words))
    elif len(words):
        _copy(Words(HostBuffer(words)), Words(buffer), len(words))


def _download(buffer: Buffer, count: int) -> Array:
    if isinstance(buffer, HostBuffer):
        return buffer.values[:count].copy()
    words = np.empty(count, np.int32)
    if isinstance(buffer, CudaBuffer):
        cuda.download(words.ctypes.data, buffer.address, count)
    elif count:
        _copy(Words(buffer), Words(HostBuffer(words)), count)
    return words


class Table(Argument):
    """Rows of a record, or of one plain field. They start as zeros."""

    vectors: Any  # in a SIMD kernel, the table as whole vectors

    def __init__(self, element: type[Record] | Field, rows: int = 0) -> None:
        self.element = element
        if isinstance(element, Field):
            self.words, self.dtype = element.width, np.dtype(element.dtype)
        else:
            self.words, self.dtype = element.words, element.dtype
            self.by_column = element.by_column and not runtime.on_cpu()
        self._allocate(rows)

    @classmethod
    def of(cls, element: type[Record] | Field, rows: Array) -> "Table":
        """Constants. Their axes, other than a plain field's own, are flattened."""
        table = cls(element)
        table.load(rows.ravel() if rows.dtype.names else rows.astype(table.dtype).reshape(-1, table.words))
        table.is_constant = True
        return table

    @property
    def most_rows(self) -> int:
        return runtime.started.most_words // self.words // BLOCK_ROWS * BLOCK_ROWS

    def _allocate(self, rows: int) -> None:
        if rows > self.most_rows:
            raise InputError(
                f"a table of {rows * self.words:,} numbers does not fit in memory, where one holds at most "
                f"{runtime.started.most_words:,} on {runtime.started.device}; use fewer vehicles at once"
            )
        stored = -(-rows // BLOCK_ROWS) * BLOCK_ROWS if self.by_column else rows
        self.buffer, self.rows = allocate(max(1, stored) * self.words), int(rows)

    def reserve(self, rows: int, keep: int = 0) -> None:
        """Make room for that many rows, and some more. If it has to grow, only the first `keep` are kept."""
        if rows > self.rows:
            self.resize(max(rows, min(rows + rows // 2, self.most_rows)), keep)

    def resize(self, rows: int, keep: int) -> None:
        old, words = self.buffer, min(self.buffer.words, -(-keep // BLOCK_ROWS) * BLOCK_ROWS * self.words)
        self._allocate(rows)
        if isinstance(old, HostBuffer):
            _upload(self.buffer, old.values[:words])
        elif words:
            _copy(Words(old), Words(self.buffer), words)

    @property
    def host(self) -> Array:
        """On the CPU, the rows themselves."""
        assert isinstance(self.buffer, HostBuffer)
        return self._typed(self.buffer.values)

    def _typed(self, words: Array) -> Array:
        return (
            words.view(self.dtype)
            if self.dtype.names or self.words == 1
            else words.view(self.dtype).reshape(-1, self.words)
        )

    def __getitem__(self, row: Any) -> Any:
        raise TypeError("only a kernel indexes a table")

    def __setitem__(self, row: Any, value: Any) -> None:
        self[row]

    def load(self, rows: Array) -> None:
        """Set the first rows, making room for them."""
        if len(rows) > self.rows:
            self._allocate(len(rows))
        if self.by_column:
            self.write(np.arange(len(rows)), rows)
        elif len(rows):
            _upload(self.buffer, words_of(np.ascontiguousarray(rows, self.dtype)))

    def lend(self, rows: Array) -> "Table":
        """Give the next kernels these contiguous rows. On the CPU they are used in place, and may be written to."""
        if runtime.on_cpu():
            self.buffer, self.rows = HostBuffer(words_of(rows)) if len(rows) else self.buffer, len(rows)
        else:
            self.reserve(len(rows))
            self.load(rows)
        return self

    @contextmanager
    def filling(self, rows: Array, given: bool = False) -> Iterator["Table"]:
        """Kernels write these contiguous rows: every word of them, unless they are `given` to start from."""
        if given or runtime.on_cpu():
            self.lend(rows)
        else:
            self.reserve(len(rows))
        yield self
        if not runtime.on_cpu():
            words_of(rows)[:] = words_of(self.first(len(rows)))

    @property
    def as_words(self) -> Any:
        return Words(self.buffer)

    def first(self, count: int) -> Array:
        """A copy of the first rows."""
        return (
            self.read(np.arange(count)) if self.by_column else self._typed(_download(self.buffer, count * self.words))
        )

    def peek(self, count: int) -> Array:
        """The same for a caller that only reads them at once, which on the CPU needs no copy."""
        return self.host[:count] if runtime.on_cpu() else self.first(count)

    def read(self, rows: Array) -> Array:
        if runtime.on_cpu():
            return self.host.take(rows, axis=0)
        words = np.empty((len(rows), self.words), np.int32)
        self._exchange(rows, 0, words, False)
        return self._typed(words.ravel())

    def write(self, rows: Array, values: Array) -> None:
        words = words_of(copied(values) if values.dtype.names else values.astype(self.dtype)).reshape(-1, self.words)
        self._exchange(rows, 0, words, True)

    def set(self, rows: Any, **columns: Any) -> None:
        """Set some fields of some rows."""
        assert not isinstance(self.element, Field)
        rows = np.atleast_1d(rows)
        for name, values in columns.items():
            field = self.element.fields[name]
            block = np.empty((len(rows), field.width) if field.width > 1 else len(rows), field.dtype)
            block[...] = values
            self._exchange(rows, field.first, block.view(np.int32).reshape(-1, field.width), True)

    def _exchange(self, rows: Array, first: int, words: Array, into_table: bool) -> None:
        if isinstance(self.buffer, HostBuffer):
            self.buffer.values.reshape(-1, self.words)[rows, first : first + words.shape[1]] = words
            return
        count, block = max(1, _WORDS_A_COPY // words.shape[1]), BLOCK_ROWS if self.by_column else 1
        for start in range(0, len(rows), count):
            chosen, own = np.ascontiguousarray(rows[start : start + count], np.int32), words[start : start + count]
            numbers, values = allocate(len(chosen)), allocate(own.size)
            _upload(numbers, chosen)
            if into_table:
                _upload(values, own.ravel())
            _copy_rows(
                Words(self.buffer), self.words, block, Words(numbers), len(chosen), first, words.shape[1],
                Words(values), into_table,
            )  # fmt: skip
            if not into_table:
                own[...] = _download(values, own.size).reshape(own.shape)


class Single(Table):
    """A table of one row, whose fields a kernel reads straight off it."""

    is_single = True

    def __init__(self, record: type[Record]) -> None:
        super().__init__(record, 1)

    if TYPE_CHECKING:  # a kernel is handed a view, which has the record's fields

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...


class _Extent(Record):
    first = ints()
    count = ints()
    old_first = ints()  # of the list as it was before `renew`
    old_count = ints()


class Worklist:
    """Numbers that a step visits, in no fixed order. A kernel sifts one of its two halves into the other."""

    def __init__(self, room: int) -> None:
        self.room, self.items = int(room), Table(ints(), 2 * room)
        self.extent: Any = Single(_Extent)  # its field `first` hides the method in a kernel

    def load(self, items: Array) -> None:
        self.items.load(items)
        self.extent.load(_Extent.rows(1, count=len(items)))


@func
def push(worklist: Worklist, item: Int) -> None:
    worklist.items[worklist.extent.first + ti.atomic_add(worklist.extent.count, 1)] = item


@func
def renew(worklist: Worklist, is_wanted: Int) -> None:
    """Empty the list. The caller goes over `old_count` items from `old_first` on, and pushes those that stay."""
    extent = worklist.extent
    extent.old_count = 0
    if is_wanted:
        extent.old_first, extent.old_count = extent.first, extent.count
        extent.first, extent.count = worklist.room - extent.first, 0
