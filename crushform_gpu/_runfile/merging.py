"""The files of a run's batches joined, a slice at a time, into the datasets that a single batch would have given."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

import h5py
import numpy as np

from crushform_gpu._arrays import Array, ranges, rows_within
from crushform_gpu._files import require_disk
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._runfile.datasets import FORMAT_VERSION, append
from crushform_gpu._runfile.faults import naming_damage, reading
from crushform_gpu._runfile.later_columns import LATER_COLUMNS, read_column
from crushform_gpu._runfile.opening import open_verified
from crushform_gpu._runfile.stored_plan import write_plan
from crushform_gpu._runfile.writing import writing
from crushform_gpu._tables.columns import TABLES
from crushform_gpu._tables.words import Event
from crushform_gpu.kernels.resources import host_memory

SLICE_BYTES, _OVERHEAD_BYTES = 1 << 22, 1 << 24  # a slice is held three times over
MOST_OPEN_FILES, _FEW_OPEN_FILES = 100, 8
_OPEN_FILE_BYTES = 5 << 20  # twice what HDF5 holds for one
REDO_ITS_SCENES = "delete it, and --resume will redo its scenes"
_FIRST_COUNTS = ("scenes", "vehicles", "vehicles_dented", *Event.words())  # the others follow by name

# The rows to read from each source, and the order in which to write them once joined.
Slice = tuple[dict[int, slice], Array | slice]


def merge(
    plan: Plan,
    batches: Sequence[Path],
    output: Path,
    between_slices: Callable[[], None],
    attributes: Mapping[str, str] | None = None,
) -> None:
    """`batches` hold ascending runs of scenes. They are only read, so a merge that is cut short loses nothing."""
    require_disk(output, sum(max(0, _size(path) - _OVERHEAD_BYTES) for path in batches))  # less their overheads
    most_open = min(MOST_OPEN_FILES, max(_FEW_OPEN_FILES, int(host_memory().free // _OPEN_FILE_BYTES)))
    interim: list[Path] = []
    try:
        while len(batches) > most_open:
            groups = [batches[first : first + most_open] for first in range(0, len(batches), most_open)]
            for group in groups:
                interim.append(group[0].with_name(f"merging-{len(interim)}.h5"))
                with writing(interim[-1]) as file:
                    _merge_into(file, group, between_slices)
            batches = interim[-len(groups) :]
        with writing(output) as file:
            write_plan(file, plan)
            _merge_into(file, batches, between_slices)
            file.attrs.update({"complete": True, **(attributes or {})})
    finally:
        for path in interim:
            path.unlink(missing_ok=True)


def _size(path: Path) -> int:
    with reading(path):
        return path.stat().st_size


def _merge_into(file: h5py.File, paths: Sequence[Path], between_slices: Callable[[], None]) -> None:
    with ExitStack() as stack:
        sources = []
        for batch in paths:
            between_slices()
            sources.append(stack.enter_context(open_verified(batch, REDO_ITS_SCENES, rdcc_nbytes=0)))
        if unchecked := [source.filename for source in sources if source.attrs["format_version"] == 1]:
            stack.enter_context(naming_damage(" or ".join(unchecked), REDO_ITS_SCENES))
        newest = max(sources, key=_format_version)  # its lists of words begin with the earlier releases'
        file.attrs.update({**newest.attrs, "format_version": FORMAT_VERSION, "version": version("crushform-gpu")})
        counts: Counter[str] = Counter()
        for source in sources:
            counts.update(json.loads(source["counts"][()]))
        file["words"] = newest["words"][()].decode()
        file["counts"] = json.dumps({name: counts[name] for name in (*_FIRST_COUNTS, *sorted(counts))})
        frames = file.create_group("frames")
        append(frames, "time", max((source["frames/time"][()] for source in sources), key=len), "s")
        append(frames, "scenes", np.concatenate([source["frames/scenes"][()] for source in sources]))
        for path in sorted({path for source in sources for path in _group_paths(source)} - {"frames"}):
            groups = [source[path] for source in sources if path in source]
            _merge_table(file.require_group(path), groups, between_slices)


def _format_version(item: h5py.HLObject) -> int:
    return int(item.file.attrs["format_version"])


def _group_paths(group: h5py.Group) -> Iterator[str]:
    for name in group:
        if group.get(name, getclass=True) is h5py.Group:
            yield group[name].name.lstrip("/")
            yield from _group_paths(group[name])


def _merge_table(target: h5py.Group, groups: list[h5py.Group], between_slices: Callable[[], None]) -> None:
    tables = [dict(group) for group in groups if "scene" in group]
    if not tables:
        return
    columns = max(tables, key=lambda table: _format_version(table["scene"]))
    which = target.name.rpartition("/")[2]
    # Where only batches of format 1 have this table. A coded column would need its words, and is left to the reader.
    lacking = [name for name in LATER_COLUMNS.get(which, ()) if name not in columns and not TABLES[which][name].words]
    most_rows = rows_within(SLICE_BYTES, max(c.dtype.itemsize * math.prod(c.shape[1:]) for c in columns.values()))
    for rows, order in _slices(tables, most_rows):
        between_slices()
        for name, column in columns.items():
            values = np.concatenate([_read(tables[source], name, own) for source, own in rows.items()])[order]
            append(target, name, values.view(column.dtype), column.attrs["units"], column.compression is not None)
        for name in lacking:
            values = np.concatenate([_read(tables[source], name, own) for source, own in rows.items()])[order]
            append(target, name, values, TABLES[which][name].units, columns["scene"].compression is not None)


def _read(table: dict[str, h5py.Dataset], name: str, rows: slice) -> Array:
    if name in table:
        return table[name][rows]
    return read_column(table["scene"].parent.name.rpartition("/")[2], name, False, lambda own: table[own][rows])


def _slices(tables: list[dict[str, h5py.Dataset]], most_rows: int) -> Iterator[Slice]:
    """Tables with a time interleave by it, and the others follow each other. Either way scenes stay in order."""
    pieces = [piece for source, table in enumerate(tables) for piece in _pieces(source, table, most_rows)]
    if not pieces:
        yield {0: slice(0, 0)}, slice(None)
        return
    time, source, first, count = (np.concatenate(column) for column in zip(*pieces, strict=True))
    order = np.argsort(time, kind="stable")
    edges = np.flatnonzero(np.diff((np.cumsum(count[order]) - 1) // most_rows)) + 1
    for chosen in np.split(order, edges):
        as_read = np.sort(chosen)  # each source's pieces here are consecutive rows
        rows = {}
        for own in np.split(as_read, np.flatnonzero(np.diff(source[as_read])) + 1):
            rows[int(source[own[0]])] = slice(int(first[own[0]]), int(first[own[-1]] + count[own[-1]]))
        starts = np.cumsum(count[as_read]) - count[as_read]
        is_in_order = np.array_equal(chosen, as_read)
        yield rows, slice(None) if is_in_order else ranges(starts[np.searchsorted(as_read, chosen)], count[chosen])


def _pieces(source: int, table: dict[str, h5py.Dataset], most_rows: int) -> Iterator[tuple[Array, ...]]:
    """The time, source, first row and row count of each run of rows that share a time."""
    length = len(table["scene"])
    for first in range(0, length, most_rows):
        if "time" in table:
            times, counts = np.unique(table["time"][first : first + most_rows], return_counts=True)
        else:
            times, counts = np.zeros(1), np.array([min(most_rows, length - first)])
        yield times, np.full(len(times), source), first + np.cumsum(counts) - counts, counts
