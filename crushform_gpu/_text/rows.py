"""What every reader of tables gives: named columns, in chunks of rows that know their lines."""

import difflib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crushform_gpu._arrays import Array, Columns
from crushform_gpu._errors import InputError

MAX_ROWS = 50_000_000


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
        """A column of numbers in which no cell may be blank. A traffic log's "nan" and "inf" count as blank."""
        self.refuse(np.isnan(self.numbers[name]), f"{name} is blank or not finite; it needs a number")
        return self.numbers[name]

    def values(self, name: str) -> Array:
        """A column of numbers, blank if the file lacks it."""
        return self.numbers[name] if name in self.numbers else np.full(len(self.line), np.nan)

    def texts(self, name: str) -> Array:
        """A column of str, blank if the file lacks it."""
        codes, values = self.words.get(name) or (np.zeros(len(self.line), int), [""])
        return np.array(values, object)[codes]

    def where(self, name: str, test: Callable[[str], object]) -> Array:
        """A mask of the rows whose word passes the test, which is called once for each distinct word."""
        codes, values = self.words.get(name) or (np.zeros(len(self.line), int), [""])
        return np.array([bool(test(value)) for value in values], bool)[codes]

    def blank(self, name: str) -> Array:
        return self.where(name, "".__eq__)

    def renamed(self, names: dict[str, str]) -> "Rows":
        numbers = {names[name]: column for name, column in self.numbers.items()}
        return Rows(self.path, self.line, numbers, {names[name]: column for name, column in self.words.items()})


@dataclass(frozen=True)
class Table(ABC):
    path: Path
    names: tuple[str, ...]  # expected columns in the caller's spelling, the others as typed

    @property
    def place(self) -> str:
        """Where the columns are named, for a message."""
        return str(self.path)

    def require(self, *names: str) -> None:
        for name in names:
            if name not in self.names:
                others = [other.lower() for other in self.names if other and other not in names]
                nearest = difflib.get_close_matches(name.lower(), others, n=1)
                hint = f"is {nearest[0]!r} meant?" if nearest else f"the header has {', '.join(self.names)[:300]}"
                raise InputError(f"{self.place}: there is no column {name!r}; {hint}")
            if self.names.count(name) > 1:
                raise InputError(f"{self.place}: the column {name!r} appears twice")

    @abstractmethod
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

    def _too_long(self, max_rows: int) -> InputError:
        return InputError(f"{self.path}: more than the limit of {max_rows:,} rows; split the file")
