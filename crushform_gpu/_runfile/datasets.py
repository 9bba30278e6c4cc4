"""Columns as HDF5 datasets."""

import math
from collections.abc import Iterable, Mapping

import h5py
import numpy as np
from numpy.typing import DTypeLike

from crushform_gpu._arrays import Array, Columns, concatenate, row_count, rows_within
from crushform_gpu._runfile.writing import stop_if_failed
from crushform_gpu._tables.columns import TABLES

FORMAT_VERSION = 2
_CHUNK_BYTES = 1 << 20
_ROWS_A_SLICE = 1 << 18
_MOST_ENUM_BYTES = 65_510  # with its own header, it then fits in one 64 KiB message of HDF5
_NO_WORD = "none"  # HDF5 has no empty name


def append(group: h5py.Group, name: str, values: Array, units: str = "", compress: bool = False) -> None:
    """Add rows to a dataset, making it at the first. The first rows set its chunks, so a small run stays small."""
    stop_if_failed()
    dataset = group.get(name)
    first = 0 if dataset is None else len(dataset)
    if dataset is not None and (first or not len(values)):
        dataset.resize(first + len(values), axis=0)
    else:
        if dataset is not None:
            del group[name]
        # A block that ends inside a chunk has that chunk read, summed and written twice.
        rows = min(rows_within(_CHUNK_BYTES, values.itemsize * math.prod(values.shape[1:])), max(len(values), 1))
        rows = max(rows, 256) if values.ndim == 1 and 256 * values.itemsize <= _CHUNK_BYTES else rows
        options = {"compression": "gzip", "compression_opts": 1, "shuffle": True} if compress else {}
        shape = values.shape[1:]
        dataset = group.create_dataset(
            name, values.shape, values.dtype, maxshape=(None, *shape), chunks=(rows, *shape), fletcher32=True, **options
        )
        dataset.attrs["units"] = units
    if len(values):
        dataset[first:] = values


def append_table(
    group: h5py.Group,
    table: str,
    blocks: Iterable[Columns],
    words: Mapping[str, tuple[str, ...]],
    compress: bool = False,
) -> None:
    """Rows of one of the tables, with its units, and its coded columns as enums."""
    for block in gathered(blocks):
        for name, values in block.items():
            column = TABLES[table].get(name)
            if column is not None and column.words:
                values = np.ascontiguousarray(values, column.dtype).view(_coded(words[column.words], column.dtype))
            append(group, name, values, "s" if column is None else column.units, compress)


def _coded(words: tuple[str, ...], codes: DTypeLike) -> np.dtype:
    """An enum; or plain codes, where HDF5 cannot hold these words as one. The file's `words` has them either way."""
    members = {word or _unused(_NO_WORD, words): n for n, word in enumerate(words)}
    size = sum(len(word.encode()) + 1 + np.dtype(codes).itemsize for word in members)
    if size > _MOST_ENUM_BYTES or any("\0" in word for word in members):
        return np.dtype(codes)
    return h5py.enum_dtype(members, codes)


def _unused(word: str, words: tuple[str, ...]) -> str:
    return _unused(f"_{word}", words) if word in words else word


def gathered(blocks: Iterable[Columns]) -> Iterable[Columns]:
    """Small blocks joined, since each write to a dataset has a fixed cost."""
    waiting: list[Columns] = []
    count = 0
    for block in blocks:
        if count + row_count(block) > _ROWS_A_SLICE and count:
            yield concatenate(waiting)
            waiting, count = [], 0
        if row_count(block) or not waiting:
            waiting = [*waiting, block] if count else [block]
            count += row_count(block)
    if waiting:
        yield concatenate(waiting)


def write_arrays(group: h5py.Group, arrays: Iterable[tuple[str, Array]]) -> None:
    """Arrays of any shape under their paths, compressed, since fleets are mostly alike. Text is UTF-8."""
    for path, values in arrays:
        stop_if_failed()
        if values.dtype == object:
            values = np.char.encode(values.astype(str), "utf-8").astype(bytes)
        options = {"compression": "gzip", "compression_opts": 1, "shuffle": True} if values.size > 256 else {}
        group.create_dataset(path, data=values, fletcher32=bool(options), **options)


def rows_of_scenes(group: h5py.Group, scenes: Array) -> Columns:
    """The rows of a table that belong to these scenes, read a slice at a time."""
    blocks = [{name: dataset[:0] for name, dataset in group.items()}]
    for first in range(0, len(group["scene"]), _ROWS_A_SLICE):
        found = np.flatnonzero(np.isin(group["scene"][first : first + _ROWS_A_SLICE], scenes))
        if len(found):
            rows = slice(first + int(found[0]), first + int(found[-1]) + 1)
            blocks.append({name: dataset[rows][found - found[0]] for name, dataset in group.items()})
    return concatenate(blocks)


def read_arrays(group: h5py.Group) -> Columns:
    columns = {name: dataset[()] for name, dataset in group.items()}
    return {
        name: np.char.decode(v, "utf-8").astype(object) if v.dtype.kind == "S" else v for name, v in columns.items()
    }
