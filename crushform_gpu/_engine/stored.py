"""State as named arrays. Each system gives its own with `saved` and takes them back with `restore`.

The names are those of a checkpoint's datasets, so changing one, or what a stored number means, needs a new format.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from crushform_gpu._arrays import Array, Columns
from crushform_gpu.kernels.records import Record, from_stamps, to_stamps

Saved: TypeAlias = Iterator[tuple[str, Array]]


def named(prefix: str, arrays: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> Saved:
    for name, values in arrays.items() if isinstance(arrays, Mapping) else arrays:
        yield f"{prefix}/{name}", np.asarray(values)


def fields_of(prefix: str, record: type[Record], rows: Array) -> Saved:
    """An array for each stored field. Stamps become plain steps."""
    for name, field in record.fields.items():
        if field.is_stored:
            yield f"{prefix}/{name}", from_stamps(rows[name]) if field.is_stamp else rows[name]


class Mismatch(Exception):
    """A stored array is missing, or is not of the type and shape that this world needs."""


class Stored:
    """Arrays by path, each read when it is asked for."""

    def __init__(self, arrays: Mapping[str, Any], prefix: str = "") -> None:
        self._arrays, self._prefix = arrays, prefix

    def __getitem__(self, name: str) -> Array:
        if not self.has(name):
            raise Mismatch(f"its state lacks {self._prefix}{name}")
        return np.asarray(self._arrays[self._prefix + name][()])

    def has(self, name: str) -> bool:
        return self._prefix + name in self._arrays

    def under(self, name: str) -> "Stored":
        return Stored(self._arrays, f"{self._prefix}{name}/")

    def names(self) -> list[str]:
        """The paths of all the arrays beneath."""
        return [path.removeprefix(self._prefix) for path in self._arrays if path.startswith(self._prefix)]

    def columns(self, name: str) -> Columns:
        """None, if there is no such group."""
        group = self.under(name)
        return {column: group[column] for column in group.names()}

    def like(self, name: str, model: Array) -> Array:
        values = self[name]
        if values.shape != model.shape or values.dtype != model.dtype:
            raise Mismatch(f"{self._prefix}{name} is {values.dtype} {values.shape}, not {model.dtype} {model.shape}")
        return values

    def fill(self, **arrays: Array) -> None:
        for name, array in arrays.items():
            array[...] = self.like(name, array)

    def rows(self, name: str, record: type[Record], count: int | None = None) -> Array:
        """The reverse of `fields_of`. Fields that are not stored are zero."""
        group, fields = self.under(name), {key: field for key, field in record.fields.items() if field.is_stored}
        fields = {key: field for key, field in fields.items() if not field.may_lack or group.has(key)}
        rows = record.rows(len(group[next(iter(fields))]) if count is None else count)
        for key, field in fields.items():
            values = group.like(key, np.broadcast_to(np.int64(0), len(rows)) if field.is_stamp else rows[key])
            rows[key] = to_stamps(values) if field.is_stamp else values
        return rows
