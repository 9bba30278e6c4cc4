"""Array aliases, and columns: a table as a dict of equally long arrays."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Columns: TypeAlias = dict[str, Array]


def row_count(columns: Columns) -> int:
    return len(next(iter(columns.values()))) if columns else 0


def rows_within(most_bytes: int, row_bytes: int) -> int:
    """At least one row, and a power of two, so that blocks and chunks of any size in bytes divide each other."""
    return 1 << max(0, (most_bytes // row_bytes).bit_length() - 1)


def take(columns: Columns, rows: Array | slice) -> Columns:
    """The rows that an index array, a mask or a slice picks."""
    if isinstance(rows, slice):
        return {name: column[rows] for name, column in columns.items()}
    index = rows.nonzero()[0] if rows.dtype.kind == "b" else rows
    return {
        name: column.take(index, axis=0) if column.strides[0] else _repeated(column, len(index))
        for name, column in columns.items()
    }


def _repeated(constant: Array, count: int) -> Array:
    """A broadcast constant stays one, and costs no memory."""
    return constant[:count] if count <= len(constant) else np.broadcast_to(constant[0], (count, *constant.shape[1:]))


def stable_order(keys: Array) -> Array:
    """A stable argsort of non-negative keys under 2^31. Sorting them packed with their index is many times faster."""
    packed = (keys.astype(np.int64) << 32) | np.arange(len(keys))
    packed.sort()
    return packed & 0xFFFFFFFF


def distinct(values: Array) -> Array:
    """`np.unique`, which is several times slower on whole numbers."""
    ordered = np.sort(values)
    return ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])] if len(ordered) else ordered


def concatenate(blocks: Sequence[Columns]) -> Columns:
    if len(blocks) == 1:
        return blocks[0]
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def ranges(starts: Array, counts: Array) -> Array:
    """`arange(start, start + count)` for each pair, joined."""
    ends = np.cumsum(counts)
    return np.repeat(starts - (ends - counts), counts) + np.arange(ends[-1] if len(ends) else 0)


def rank_in_run(keys: Array) -> Array:
    """For sorted keys, how many equal keys come before each."""
    index = np.arange(len(keys))
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    return index - np.maximum.accumulate(np.where(is_first, index, 0))


def order_by(*keys: Array) -> Array:
    """A stable order by non-negative whole keys, the first foremost. Packed, rows in near order sort fast."""
    if len(keys[0]) < 256 or math.prod(spans := [int(key.max()) + 1 for key in keys]) >= 1 << 63:
        return np.lexsort(keys[::-1])
    packed = keys[0].astype(np.int64)
    for key, span in zip(keys[1:], spans[1:], strict=True):
        packed *= span
        packed += key
    return packed.argsort(kind="stable")


def marks(count: int, chosen: Array) -> Array:
    """A mask of that length. Untouched zero pages cost nothing, so this is cheap even for a huge fleet."""
    mask = np.zeros(count, bool)
    mask[chosen] = True
    return mask
