"""The one CSV reader: streamed, gzipped or not, as spreadsheets and people save tables, with each row's line."""

import csv
import io
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from crushform_gpu._arrays import Array, Columns, concatenate
from crushform_gpu._errors import InputError
from crushform_gpu._text.cells import PADDING, Cells, NumberParser, empty_rows, text_column
from crushform_gpu._text.cut_rows import OnCut, looks_cut
from crushform_gpu._text.names import name_key
from crushform_gpu._text.rows import MAX_ROWS, Rows, Table
from crushform_gpu._text.streams import ended_early, open_bytes
from crushform_gpu._text.text import open_text

MAX_LINE_CHARACTERS = 1 << 20
MAX_COLUMNS = 1 << 17
CHUNK_CHARACTERS = 1 << 22
DELIMITERS = ",;\t|"
_HEADER_SEARCH_LINES = 100
_MAX_LINES_IN_A_CELL = 1000
_ROWS_COMPARED = 200

_Split: TypeAlias = tuple[dict[str, Cells], Array]  # the wanted columns, and each row's line within its block


@dataclass(frozen=True)
class CsvTable(Table):
    """With `on_cut`, a file that stops in mid-row gives its whole rows. `is_cut` judges a last line that has no end."""

    delimiter: str
    header_line: int
    on_cut: OnCut | None = None
    is_cut: Callable[[list[str], list[list[str]], int], bool] = looks_cut

    @property
    def place(self) -> str:
        return f"{self.path}, line {max(self.header_line, 1)}"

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
        self._check_size(max_rows)
        parser = NumberParser(self.path, "," if self.delimiter == ";" else ".", clocks, blanks)
        places = {name: self.names.index(name) for name in (*numbers, *words)}
        for block, first_line, line_count in self._blocks():
            cells, line = self._split_regular(block, line_count, places) or self._split_irregular(
                block, first_line, places
            )
            if len(line := line + first_line):
                parsed = parser.parse({name: cells[name] for name in numbers}, line)
                yield Rows(self.path, line, parsed, {name: text_column(cells[name]) for name in words})

    def _check_size(self, max_rows: int) -> None:
        """Counting line ends is many times faster than parsing, so a refusal comes quickly."""
        line_count = 0
        with open_bytes(self.path, may_be_cut=self.on_cut is not None) as stream:
            while data := stream.read(CHUNK_CHARACTERS):
                line_count += data.count(b"\n") or data.count(b"\r")
                if line_count - self.header_line > max_rows:
                    raise self._too_long(max_rows)

    def _blocks(self) -> Iterator[tuple[str, int, int]]:
        """Whole rows as text, with the number of the first line and the count of lines."""
        first_line, previous, is_cut = self.header_line + 1, "", False
        with open_text(self.path, may_be_cut=self.on_cut is not None) as stream:
            for _ in range(self.header_line):
                is_cut = not stream.readline().endswith("\n")
            while block := self._read_block(stream):
                if not block.endswith("\n"):
                    is_cut = self.on_cut is not None and (
                        ended_early(stream) or self._ends_in_mid_row(previous + block)
                    )
                    block = block[: block.rfind("\n") + 1] if is_cut else block + "\n"
                if line_count := block.count("\n"):
                    yield block, first_line, line_count
                first_line, previous = first_line + line_count, block
            if self.on_cut and (is_cut or ended_early(stream)):
                self.on_cut(first_line)

    def _ends_in_mid_row(self, text: str) -> bool:
        *lines, last = text.rsplit("\n", _ROWS_COMPARED + 1)[-_ROWS_COMPARED - 1 :]
        if not last.strip() or last.startswith("#") or max(map(len, [*lines, last])) > csv.field_size_limit():
            return False
        if last.count('"') % 2:
            return sum(line.count('"') for line in lines) % 2 == 0  # else it closes a cell that spans lines
        *earlier, row = (
            next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))
            for line in (*lines, last)
            if line.strip() and not line.startswith("#")
        )
        return self.is_cut(row, earlier, len(self.names))

    def _read_block(self, stream: TextIO) -> str:
        """Whole lines, not ending inside a quoted cell."""
        parts = [stream.read(CHUNK_CHARACTERS), _read_line(stream, self.path)]
        quotes = parts[0].count('"') + parts[1].count('"')
        while quotes % 2 and parts[-1] and len(parts) < _MAX_LINES_IN_A_CELL:
            parts.append(_read_line(stream, self.path))
            quotes += parts[-1].count('"')
        return "".join(parts)

    def _split_regular(self, block: str, line_count: int, places: dict[str, int]) -> _Split | None:
        """The fast way, for a block in which every line is one whole row."""
        names = [str(index) for index in range(len(self.names))]
        data = block.encode()
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
                arrow_csv.ParseOptions(delimiter=self.delimiter, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != line_count:
            return None
        filled = np.flatnonzero(~empty_rows(table.itercolumns(), line_count)).astype(np.int32)
        table = table if len(filled) == line_count else table.take(filled)
        return {name: table.column(place).combine_chunks() for name, place in places.items()}, filled

    def _split_irregular(self, block: str, first_line: int, places: dict[str, int]) -> _Split:
        """For short rows, trailing delimiters, notes after a #, and cells that span lines."""
        width, rows, offsets = len(self.names), [], []
        # The added empty line comes back as an empty row, unless an open quote swallows it.
        reader = csv.reader(io.StringIO(block + "\n"), delimiter=self.delimiter, skipinitialspace=True)
        start = end = 0
        row: list[str] = []
        try:
            for row in reader:
                start, end = end, reader.line_num
                if not row or (row[0].startswith("#") and len(row) != width):
                    continue
                if len(row) > width and "".join(row[width:]).strip():
                    hint = "; is a comma a decimal mark? Then separate with semicolons" if self.delimiter == "," else ""
                    cause = f"{len(row)} cells, but the header has {width}{hint}"
                    raise InputError(f"{self.path}, line {first_line + start}: {cause}")
                if "".join(row[:width]).strip(PADDING):
                    rows.append(row)
                    offsets.append(start)
        except csv.Error as error:
            raise InputError(f"{self.path}, line {first_line + end}: {error}; is a quote never closed?") from None
        if row:
            raise InputError(f'{self.path}, line {first_line + start}: a quote (") is never closed')
        cells = {
            name: pa.array([row[place] if place < len(row) else "" for row in rows], pa.string())
            for name, place in places.items()
        }
        return cells, np.array(offsets, np.int32)


def open_table(path: Path, expected: Collection[str], on_cut: OnCut | None = None) -> CsvTable:
    """Find the header: the early line that names most of the `expected` columns, in any case or spacing."""
    spelling = {name_key(name): name for name in expected}
    lines = first_lines(path, may_be_cut=on_cut is not None)
    best_count, table = 0, None
    for number, line in enumerate(lines, 1):
        for delimiter in DELIMITERS:
            cells = _header_cells(line, delimiter)
            spelt = {cell: spelling.get(name_key(cell), cell.strip()) for cell in set(cells)}
            if (count := len(set(spelt.values()).intersection(expected))) > best_count:
                names = tuple(spelt[cell] for cell in cells)
                best_count, table = count, CsvTable(path, names, delimiter, number, on_cut)
    if table is None:
        first = next((line.strip() for line in lines if line.strip()), None)
        if first is None:
            raise InputError(f"{path}: the file is empty")
        raise InputError(
            f"{path}: no header names columns such as {', '.join(list(expected)[:6])}, separated by commas,"
            f" semicolons or tabs; the file begins {first[:80]!r}"
        )
    if len(table.names) > MAX_COLUMNS:
        raise InputError(f"{table.place}: more than the limit of {MAX_COLUMNS:,} columns")
    table.require(*(name for name in expected if name in table.names))
    return table


def _header_cells(line: str, delimiter: str) -> list[str]:
    """No cells, if the line cannot be a header with that delimiter."""
    if delimiter not in line:
        return []
    try:
        return next(csv.reader([line.lstrip("#\ufeff")], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # a cell of over csv.field_size_limit()
        return []


def first_lines(path: Path, *, may_be_cut: bool) -> list[str]:
    with open_text(path, may_be_cut=may_be_cut) as stream:
        return [_read_line(stream, path) for _ in range(_HEADER_SEARCH_LINES)]


def read_columns(path: Path, numbers: Sequence[str], words: Sequence[str] = (), blanks: Sequence[str] = ()) -> Columns:
    """A small table whole: `line`, the `numbers` (NaN where blank) and the `words` (arrays of str)."""
    blocks = [
        {"line": rows.line, **rows.numbers, **{name: rows.texts(name) for name in words}}
        for rows in open_table(path, [*numbers, *words]).chunks(numbers, words, blanks=blanks)
    ]
    if not blocks:
        raise InputError(f"{path}: there are no rows under the header")
    return concatenate(blocks)


def _read_line(stream: TextIO, path: Path) -> str:
    line = stream.readline(MAX_LINE_CHARACTERS)
    if len(line) == MAX_LINE_CHARACTERS:
        raise InputError(f"{path}: a line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
    return line
