"""Records: the rows of device tables. Each field has a name, a type and a width, and is read and written by name."""

import ctypes
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from crushform_gpu._arrays import Array

_FEW_ROWS = 256
STAMP_BITS = 30  # the device has no 64-bit numbers, so a step is stamped as its low bits and the rest


@dataclass(frozen=True)
class Field:
    dtype: str  # "f4" or "i4"
    width: int = 1
    setting: str = ""  # the setting whose value it holds
    is_stamp: bool = False
    is_stored: bool = True  # in a checkpoint
    may_lack: bool = False  # there; it is then 0
    first: int = 0  # its first word in the row


def floats(width: int = 1) -> Any:
    return Field("f4", width)


def ints(width: int = 1) -> Any:
    return Field("i4", width)


def stamp() -> Any:
    """A step."""
    return Field("i4", 2, is_stamp=True)


def setting(name: str, dtype: str = "f4") -> Any:
    return Field(dtype, setting=name)


def derived(field: Field) -> Any:
    """A field that no checkpoint holds, because it is scratch or is rebuilt from the others."""
    return replace(field, is_stored=False)


def added(field: Field) -> Any:
    """A field that older checkpoints lack."""
    return replace(field, may_lack=True)


class Record:
    """A subclass lists its fields, after any that it inherits. On the host a row is an element of `dtype`.

    `align` pads the row to a multiple of that many words. `by_column` is for tables whose rows neighbouring threads
    take in turn: a GPU stores them in blocks of 32 rows, field by field, so that those reads coalesce.
    """

    fields: ClassVar[dict[str, Field]] = {}
    words: ClassVar[int]
    by_column: ClassVar[bool]
    dtype: ClassVar[np.dtype[Any]]

    def __init_subclass__(cls, align: int = 1, by_column: bool = False) -> None:
        inherited = [item for base in cls.__bases__ for item in getattr(base, "fields", {}).items()]
        cls.fields, cls.by_column, end = {}, by_column, 0
        for name, field in (*inherited, *vars(cls).items()):
            if isinstance(field, Field):
                cls.fields[name] = replace(field, first=end)
                end += field.width
        cls.words = -(-end // align) * align
        cls.dtype = np.dtype(
            {
                "names": list(cls.fields),
                "formats": [(f.dtype, (f.width,)) if f.width > 1 else f.dtype for f in cls.fields.values()],
                "offsets": [4 * field.first for field in cls.fields.values()],
                "itemsize": 4 * cls.words,
            }
        )

    @classmethod
    def rows(cls, count: int, /, **columns: Any) -> Array:
        """Host rows: zero, but for these fields."""
        rows = np.zeros(count, cls.dtype)
        for name, values in columns.items():
            if cls.fields[name].width > 1 and count > _FEW_ROWS and np.ndim(values) == 2:
                for target, source in zip(rows[name].T, np.broadcast_to(values, rows[name].shape).T, strict=True):
                    target[:] = source  # NumPy would run its inner loop along the short axis
            else:
                rows[name] = values
        return rows

    @classmethod
    def structure(cls) -> Any:
        """One row of single ints as a ctypes structure, which Python reads ten times as fast as a NumPy row."""
        return type(cls.__name__, (ctypes.Structure,), {"_fields_": [(name, ctypes.c_int32) for name in cls.fields]})


def to_stamps(steps: Any) -> Array:
    return np.stack([steps & ((1 << STAMP_BITS) - 1), steps >> STAMP_BITS], axis=-1).astype(np.int32)


def from_stamps(stamps: Array) -> Array:
    return stamps[..., 0] + (stamps[..., 1].astype(np.int64) << STAMP_BITS)


def words_of(rows: Array) -> Array:
    """Contiguous rows, or plain 32-bit numbers, as a flat view of int32."""
    return rows.reshape(-1).view(np.int32)


def joined(blocks: list[Array]) -> Array:
    """`np.concatenate`, which would copy records a field at a time."""
    return blocks[0] if len(blocks) == 1 else np.concatenate([words_of(rows) for rows in blocks]).view(blocks[0].dtype)


def copied(rows: Array) -> Array:
    return words_of(rows).copy().view(rows.dtype)
