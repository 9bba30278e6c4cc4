"""Parquet files, streamed as the same rows that a CSV file gives. A row's `line` is its number, from 1."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError
from crushform_gpu._text.cells import Cells, NumberParser, text_column
from crushform_gpu._text.names import name_key
from crushform_gpu._text.rows import MAX_ROWS, Rows, Table, TextColumn
from crushform_gpu._text.streams import open_bytes

BATCH_ROWS = 1 << 16
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


@dataclass(frozen=True)
class ParquetTable(Table):
    def chunks(
        self,
        numbers: Collection[str],
        words: Collection[str] = (),
        *,
        clocks: Collection[str] = (),
        blanks: Collection[str] = (),
        max_rows: int = MAX_ROWS,
    ) -> Iterator[Rows]:
        self.require(*numbers, *words)
        parser = NumberParser(self.path, ".", clocks, blanks)
        with _opened(self.path) as file:
            if file.metadata.num_rows > max_rows:
                raise self._too_long(max_rows)
            stored, wanted = file.schema_arrow.names, list(dict.fromkeys([*numbers, *words]))
            # Columns without names of their own can only be read all together.
            chosen = [stored[self.names.index(name)] for name in wanted] if len(set(stored)) == len(stored) else None
            order = wanted if chosen else self.names
            count = 0
            for batch in file.iter_batches(BATCH_ROWS, columns=chosen, use_threads=False):
                line = np.arange(count + 1, count + 1 + batch.num_rows, dtype=np.int32)
                count += batch.num_rows
                columns = {name: batch.column(order.index(name)) for name in wanted}
                parsed = {name: self._numbers(name, columns[name], line, parser) for name in numbers}
                texts = {name: self._words(name, columns[name]) for name in words}
                yield Rows(self.path, line, parsed, texts)

    def _numbers(self, name: str, column: Any, line: Array, parser: NumberParser) -> Array:
        kind, scale = column.type, 1.0
        if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
            column, scale = column.cast(pa.int64()), _PER_SECOND[kind.unit]
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) / scale
            if not np.isinf(values).any():
                return values
        cells, codes = self._distinct_cells(name, column)
        return parser.parse({name: cells}, line[np.unique(codes, return_index=True)[1]])[name][codes]

    def _words(self, name: str, column: Any) -> TextColumn:
        cells, codes = self._distinct_cells(name, column)
        distinct = text_column(cells)
        return TextColumn(distinct.codes[codes], distinct.values)

    def _distinct_cells(self, name: str, column: Any) -> tuple[Cells, Array]:
        if pa.types.is_nested(column.type):
            raise InputError(f"{self.path}: the column {name!r} holds {column.type}; it needs one value in each row")
        return _distinct_cells(column)


def _distinct_cells(column: Any) -> tuple[Cells, Array]:
    """Cells in order of first use, and each row's place among them. A long text is not copied for every row."""
    if not pa.types.is_dictionary(column.type):
        column = column.cast(pa.string()).dictionary_encode()
    used = column.indices.dictionary_encode(null_encoding="encode")
    return column.dictionary.take(used.dictionary).cast(pa.string()).fill_null(""), used.indices.to_numpy()


def is_parquet(path: Path) -> bool:
    with open_bytes(path, may_be_cut=True) as stream:
        return stream.read(4) == b"PAR1"


def open_parquet(path: Path, expected: Collection[str]) -> ParquetTable:
    spelling = {name_key(name): name for name in expected}
    with _opened(path) as file:
        return ParquetTable(path, tuple(spelling.get(name_key(name), name) for name in file.schema_arrow.names))


def first_cells(path: Path, count: int) -> list[list[str]]:
    """The first rows as text, whatever the columns are called."""
    with _opened(path) as file:
        batch = next(file.iter_batches(count, use_threads=False), None)
        distinct = map(_distinct_cells, batch.columns if batch else [])
        columns = [np.array(cells.to_pylist(), object)[codes] for cells, codes in distinct]
    return [list(row) for row in zip(*columns, strict=True)]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pyarrow.parquet as parquet  # slow to import, and most runs read none

    with open_bytes(path) as stream:
        try:
            metadata = parquet.read_metadata(stream)
            every_column = range(metadata.num_columns)  # it applies to those of text
            yield parquet.ParquetFile(
                stream, metadata=metadata, read_dictionary=every_column, buffer_size=1 << 20, pre_buffer=False
            )
        except MemoryError:  # Arrow's is an ArrowException too
            raise
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise InputError(
                f"{path}: this Parquet file is cut short or damaged ({str(error).strip()[:120]}). Its index is written"
                " last, so no row of an unfinished one can be read"
            ) from None
