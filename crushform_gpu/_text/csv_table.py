"""The one CSV reader: streamed, gzipped or not, as spreadsheets and people save tables, with each row's line."""

import csv
import difflib
import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TextIO, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from crushform_gpu._arrays import Array, Columns, concatenate
from crushform_gpu._errors import InputError
from crushform_gpu._text.text import clock_seconds, name_key, open_bytes, open_text

MAX_ROWS = 50_000_000
MAX_LINE_CHARACTERS = 1 << 20
CHUNK_CHARACTERS = 1 << 22
_HEADER_SEARCH_LINES = 100
_MAX_LINES_IN_A_CELL = 1000

Cells: TypeAlias = Any  # an Arrow array of strings


class TextColumn(NamedTuple):
    """A column of text: row i holds `values[codes[i]]`, stripped, and "" where blank."""

    codes: Array
    values: list[str]


@dataclass(frozen=True)
class Rows:
    """A chunk of rows. A blank number is NaN; every other is finite."""

    path: Path
    line: Array
    numbers: Columns
    words: dict[str, TextColumn]

    def refuse(self, wrong: Array, cause: str, number: str | None = None) -> None:
        """Raise for the first row that `wrong` marks, quoting its value in the column `number`."""
        if wrong.any():
            row = int(wrong.argmax())
            value = f"{number} is {self.numbers[number][row]:.15g}; " if number else ""
            raise InputError(f"{self.path}, line {self.line[row]}: {value}{cause}")

    def filled(self, name: str) -> Array:
        """A column of numbers in which no cell may be blank."""
        self.refuse(np.isnan(self.numbers[name]), f"{name} is blank; it needs a number")
        return self.numbers[name]

    def values(self, name: str) -> Array:
        """A column of numbers, blank if the file lacks it."""
        return self.numbers[name] if name in self.numbers else np.full(len(self.line), np.nan)

    def texts(self, name: str) -> Array:
        """A column of str, blank if the file lacks it."""
        codes, values = self.words.get(name) or (np.zeros(len(self.line), int), [""])
        return np.array(values, object)[codes]

    def renamed(self, names: dict[str, str]) -> "Rows":
        numbers = {names[name]: column for name, column in self.numbers.items()}
        return Rows(self.path, self.line, numbers, {names[name]: column for name, column in self.words.items()})


@dataclass(frozen=True)
class CsvTable:
    path: Path
    delimiter: str
    header_line: int
    names: tuple[str, ...]  # expected columns in the caller's spelling, the others as typed

    def require(self, *names: str) -> None:
        for name in names:
            if name not in self.names:
                others = [other.lower() for other in self.names if other and other not in names]
                nearest = difflib.get_close_matches(name.lower(), others, n=1)
                hint = f"is {nearest[0]!r} meant?" if nearest else f"the header has {', '.join(self.names)[:300]}"
                raise InputError(f"{self.path}, line {self.header_line}: there is no column {name!r}; {hint}")

    def chunks(
        self,
        numbers: Collection[str],
        words: Collection[str] = (),
        *,
        clocks: Collection[str] = (),
        blanks: Collection[str] = (),
        max_rows: int = MAX_ROWS,
    ) -> Iterator[Rows]:
        """The rows that are not empty. Numbers in `clocks` may be hh:mm:ss; `blanks` (lower case) are no number."""
        self.require(*numbers, *words)
        self._check_size(max_rows)
        parser = _NumberParser(self, clocks, blanks)
        with open_text(self.path) as stream:
            for _ in range(self.header_line):
                stream.readline()
            first_line = self.header_line + 1
            while block := self._read_block(stream):
                line_count = block.count("\n")
                cells, line = self._split_regular(block, line_count) or self._split_irregular(block, first_line)
                cells, line = _without_empty_rows(cells, line + first_line)
                first_line += line_count
                if len(line):
                    parsed = parser.parse({name: cells[self.names.index(name)] for name in numbers}, line)
                    yield Rows(self.path, line, parsed, {name: _words(cells[self.names.index(name)]) for name in words})

    def _check_size(self, max_rows: int) -> None:
        """Counting line ends is many times faster than parsing, so a refusal comes quickly."""
        line_count = 0
        with open_bytes(self.path) as stream:
            while data := stream.read(CHUNK_CHARACTERS):
                line_count += data.count(b"\n") or data.count(b"\r")
                if line_count - self.header_line > max_rows:
                    raise InputError(f"{self.path}: more than the limit of {max_rows:,} rows; split the file")

    def _read_block(self, stream: TextIO) -> str:
        """Whole lines, not ending inside a quoted cell."""
        parts = [stream.read(CHUNK_CHARACTERS), _read_line(stream, self.path)]
        quotes = parts[0].count('"') + parts[1].count('"')
        while quotes % 2 and parts[-1] and len(parts) < _MAX_LINES_IN_A_CELL:
            parts.append(_read_line(stream, self.path))
            quotes += parts[-1].count('"')
        block = "".join(parts)
        return block if not block or block.endswith("\n") else block + "\n"

    def _split_regular(self, block: str, line_count: int) -> tuple[list[Cells], Array] | None:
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
        return [column.combine_chunks() for column in table.columns], np.arange(line_count, dtype=np.int32)

    def _split_irregular(self, block: str, first_line: int) -> tuple[list[Cells], Array]:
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
                rows.append(row[:width] + [""] * (width - len(row)))
                offsets.append(start)
        except csv.Error as error:
            raise InputError(f"{self.path}, line {first_line + end}: {error}; is a quote never closed?") from None
        if row:
            raise InputError(f'{self.path}, line {first_line + start}: a quote (") is never closed')
        cells = [pa.array([row[index] for row in rows], pa.string()) for index in range(width)]
        return cells, np.array(offsets, np.int32)


def open_table(path: Path, expected: Collection[str]) -> CsvTable:
    """Find the header: the early line that names most of the `expected` columns, in any case or spacing."""
    spelling = {name_key(name): name for name in expected}
    with open_text(path) as stream:
        lines = [_read_line(stream, path) for _ in range(_HEADER_SEARCH_LINES)]
    best_count, table = 0, None
    for number, line in enumerate(lines, 1):
        for delimiter in ",;\t|":
            if delimiter not in line or len(line) > csv.field_size_limit():
                continue
            cells = next(csv.reader([line.lstrip("#\ufeff")], delimiter=delimiter, skipinitialspace=True))
            names = tuple(spelling.get(name_key(cell), cell.strip()) for cell in cells)
            if (count := len(set(names).intersection(expected))) > best_count:
                best_count, table = count, CsvTable(path, delimiter, number, names)
    if table is None:
        first = next((line.strip() for line in lines if line.strip()), None)
        if first is None:
            raise InputError(f"{path}: the file is empty")
        raise InputError(
            f"{path}: no header names columns such as {', '.join(list(expected)[:6])}, separated by commas,"
            f" semicolons or tabs; the file begins {first[:80]!r}"
        )
    for name in expected:
        if table.names.count(name) > 1:
            raise InputError(f"{path}, line {table.header_line}: the column {name!r} appears twice")
    return table


def read_columns(path: Path, numbers: Sequence[str], words: Sequence[str] = ()) -> Columns:
    """A small table whole: `line`, the `numbers` (NaN where blank) and the `words` (arrays of str)."""
    blocks = [
        {"line": rows.line, **rows.numbers, **{name: rows.texts(name) for name in words}}
        for rows in open_table(path, [*numbers, *words]).chunks(numbers, words)
    ]
    if not blocks:
        raise InputError(f"{path}: there are no rows under the header")
    return concatenate(blocks)


def _read_line(stream: TextIO, path: Path) -> str:
    line = stream.readline(MAX_LINE_CHARACTERS)
    if len(line) == MAX_LINE_CHARACTERS:
        raise InputError(f"{path}: a line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
    return line


def _trim(cells: Cells) -> Cells:
    # Arrow keeps the quotes of a cell that is padded before them.
    return pc.utf8_trim(cells, ' \t\xa0"')


def _mask(flags: Any) -> Array:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def _without_empty_rows(cells: list[Cells], line: Array) -> tuple[list[Cells], Array]:
    empty = np.ones(len(line), bool)
    for column in cells:
        empty &= _mask(pc.equal(_trim(column), ""))
        if not empty.any():
            return cells, line
    return [column.filter(pa.array(~empty)) for column in cells], line[~empty]


def _words(cells: Cells) -> TextColumn:
    encoded = _trim(cells).dictionary_encode()
    return TextColumn(encoded.indices.to_numpy(), encoded.dictionary.to_pylist())


class _NumberParser:
    """Cells to float64. It remembers the decimal marks that the file has shown, which settle what 1,234 means."""

    def __init__(self, table: CsvTable, clocks: Collection[str], blanks: Collection[str]) -> None:
        self.table, self.clocks, self.blanks = table, clocks, pa.array(["", *blanks])
        self.marks: set[str] = set()

    def parse(self, columns: dict[str, Cells], line: Array) -> Columns:
        if "," not in self.marks:
            try:
                parsed = {name: cells.cast(pa.float64()).to_numpy() for name, cells in columns.items()}
                if all(np.isfinite(values).all() for values in parsed.values()):
                    return parsed
            except pa.ArrowInvalid:
                pass
        columns = {name: _trim(cells) for name, cells in columns.items()}
        if any(_mask(pc.match_substring(cells, ",")).any() for cells in columns.values()):
            for cells in columns.values():
                for mark in {".", ","} - self.marks:
                    is_decimal = _mask(pc.match_substring_regex(cells, rf"^[^{mark}]*[{mark}]\d+([eE].*)?$"))
                    if (is_decimal & ~_may_be_thousands(cells, mark)).any():
                        self.marks.add(mark)
            columns = {name: self._with_points(name, cells, line) for name, cells in columns.items()}
        return {name: self._cast(name, cells, line) for name, cells in columns.items()}

    def _with_points(self, name: str, cells: Cells, line: Array) -> Cells:
        marks = self.marks or {"," if self.table.delimiter == ";" else "."}
        for mark in ".,":
            if marks != {mark} and (unclear := _may_be_thousands(cells, mark)).any():
                text = cells[int(unclear.argmax())].as_py()
                cause = f"may mean {text.replace(mark, '.')} or {text.replace(mark, '')}"
                raise self._error(name, cells, line, unclear, f"{cause}; use one decimal mark and no thousands marks")
        for decimal, group in ((".", ","), (",", ".")):
            pattern = rf"^[+-]?[1-9]\d{{0,2}}([{group}]\d{{3}})+([{group}]\d{{3}}|[{decimal}]\d+)$"
            if _mask(grouped := pc.match_substring_regex(cells, pattern)).any():
                cells = pc.if_else(grouped, pc.replace_substring(cells, group, ""), cells)
        return pc.if_else(pc.match_substring_regex(cells, ",.*,"), cells, pc.replace_substring(cells, ",", "."))

    def _cast(self, name: str, cells: Cells, line: Array) -> Array:
        blank = pc.is_in(pc.ascii_lower(cells), self.blanks)
        cells = pc.if_else(blank, pa.scalar(None, pa.string()), cells)
        try:
            values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            texts = _words(cells.fill_null(""))
            values = np.array([_typed_number(text, name in self.clocks) for text in texts.values])[texts.codes]
        if (wrong := ~np.isfinite(values) & ~_mask(blank)).any():
            is_header = name_key(cells[int(wrong.argmax())].as_py()) == name_key(name)
            cause = "repeats the header; delete this line" if is_header else "is not a finite number"
            raise self._error(name, cells, line, wrong, cause)
        return values

    def _error(self, name: str, cells: Cells, line: Array, wrong: Array, cause: str) -> InputError:
        row = int(wrong.argmax())
        return InputError(f"{self.table.path}, line {line[row]}: {name} is {cells[row].as_py()[:60]!r}, which {cause}")


def _may_be_thousands(cells: Cells, mark: str) -> Array:
    return _mask(pc.match_substring_regex(cells, rf"^[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"))


def _typed_number(text: str, is_clock: bool) -> float:
    """A number with a typographic minus or spaces between its thousands, or a clock time; NaN for anything else."""
    plain = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))", "", text.replace("\u2212", "-"))
    try:
        return clock_seconds(plain) if is_clock else float(plain)
    except ValueError:
        return np.nan
