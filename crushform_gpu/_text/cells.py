"""Cells of text as words and as numbers, however people write them."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crushform_gpu._arrays import Array, Columns
from crushform_gpu._errors import InputError
from crushform_gpu._text.clock import clock_seconds
from crushform_gpu._text.names import name_key
from crushform_gpu._text.rows import TextColumn

Cells: TypeAlias = Any  # an Arrow array of strings
PADDING = ' \t\xa0\0"'  # Arrow keeps the quotes of a cell that is padded before them


def _trim(cells: Cells) -> Cells:
    return pc.utf8_trim(cells, PADDING)


def _mask(flags: Any) -> Array:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def empty_rows(columns: Iterable[Cells], row_count: int) -> Array:
    empty = np.ones(row_count, bool)
    for column in columns:
        empty &= _mask(pc.equal(_trim(column), ""))
        if not empty.any():
            break
    return empty


def text_column(cells: Cells) -> TextColumn:
    encoded = _trim(cells).dictionary_encode()
    return TextColumn(encoded.indices.to_numpy(), encoded.dictionary.to_pylist())


class NumberParser:
    """Cells to float64. It remembers the decimal marks that the file has shown, which settle what 1,234 means."""

    def __init__(self, path: Path, usual_mark: str, clocks: Collection[str], blanks: Collection[str]) -> None:
        self.path, self.usual_mark, self.clocks, self.blanks = path, usual_mark, clocks, pa.array(["", *blanks])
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
        marks = self.marks or {self.usual_mark}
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
            texts = text_column(cells.fill_null(""))
            values = np.array([_typed_number(text, name in self.clocks) for text in texts.values])[texts.codes]
        if (wrong := ~np.isfinite(values) & ~_mask(blank)).any():
            is_header = name_key(cells[int(wrong.argmax())].as_py()) == name_key(name)
            cause = "repeats the header; delete this line" if is_header else "is not a finite number"
            raise self._error(name, cells, line, wrong, cause)
        return values

    def _error(self, name: str, cells: Cells, line: Array, wrong: Array, cause: str) -> InputError:
        row = int(wrong.argmax())
        return InputError(f"{self.path}, line {line[row]}: {name} is {cells[row].as_py()[:60]!r}, which {cause}")


def _may_be_thousands(cells: Cells, mark: str) -> Array:
    return _mask(pc.match_substring_regex(cells, rf"^[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"))


def _typed_number(text: str, is_clock: bool) -> float:
    """A number with a typographic minus or spaces between its thousands, or a clock time; NaN for anything else."""
    plain = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))", "", text.replace("\u2212", "-"))
    try:
        return clock_seconds(plain) if is_clock else float(plain)
    except ValueError:
        return np.nan
