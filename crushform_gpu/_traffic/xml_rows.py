"""XML as a stream of elements or of table rows. Entities are refused, and nothing that a file names is opened."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError
from crushform_gpu._text.csv_table import Rows, TextColumn
from crushform_gpu._text.text import clock_seconds, open_text

_BLOCK_CHARACTERS = 1 << 18
_MAX_BLOCKS_WITHOUT_ELEMENT = 64


class Element(NamedTuple):
    line: int
    tag: str
    attributes: dict[str, str]


def root_tag(path: Path) -> str:
    return next(batch for batch in _batches(path, 1 << 12) if batch)[0][1]


def elements(path: Path) -> Iterator[Element]:
    for batch in _batches(path, _BLOCK_CHARACTERS):
        yield from map(Element._make, batch)


def xml_rows(path: Path, tag: str, numbers: Collection[str], words: Collection[str], max_rows: int) -> Iterator[Rows]:
    """The elements named `tag` as rows. One without a `time` takes that of the last other element that had one."""
    time, count = "", 0
    for batch in _batches(path, _BLOCK_CHARACTERS):
        lines, found = [], []
        for line, name, attributes in batch:
            if name == tag:
                attributes.setdefault("time", time)
                lines.append(line)
                found.append(attributes)
            else:
                time = attributes.get("time", time)
        count += len(found)
        if count > max_rows:
            raise InputError(f"{path}: more than the limit of {max_rows:,} <{tag}> elements; split the file")
        if found:
            yield Rows(
                path,
                np.array(lines, np.int32),
                {name: _numbers([row.get(name, "") for row in found], name, path, lines) for name in numbers},
                {name: _words([row.get(name, "").strip() for row in found]) for name in words},
            )


def number(text: str, name: str, path: Path, line: int) -> float:
    """An attribute's value; NaN if it is blank."""
    if not text.strip():
        return np.nan
    try:
        value = clock_seconds(text) if name == "time" else float(text)
    except ValueError:
        value = np.nan
    if not np.isfinite(value):
        hint = "; write a decimal point, not a comma" if "," in text else ""
        raise InputError(f"{path}, line {line}: {name} is {text[:60]!r}, which is not a finite number{hint}")
    return value


def _numbers(texts: list[str], name: str, path: Path, lines: list[int]) -> Array:
    try:
        values = np.array(texts, np.float64)
        if np.isfinite(values).all():
            return values
    except ValueError:
        pass
    return np.array([number(text, name, path, line) for text, line in zip(texts, lines, strict=True)])


def _words(texts: list[str]) -> TextColumn:
    codes: dict[str, int] = {}
    return TextColumn(np.array([codes.setdefault(text, len(codes)) for text in texts]), list(codes))


def _batches(path: Path, block_characters: int) -> Iterator[list[tuple[int, str, dict[str, str]]]]:
    """(line, tag, attributes) of the elements that start in each block of the file."""
    parser = expat.ParserCreate()
    batch: list[tuple[int, str, dict[str, str]]] = []
    blank_lines = 0

    def refuse_entity(name: str, *_: object) -> None:
        line = parser.CurrentLineNumber + blank_lines
        raise InputError(f"{path}, line {line}: it declares the XML entity {name!r}; entities are not expanded")

    parser.EntityDeclHandler = refuse_entity
    parser.StartElementHandler = lambda tag, found: batch.append((parser.CurrentLineNumber + blank_lines, tag, found))
    with open_text(path) as stream:
        # The parser allows nothing before the declaration, not even an empty line.
        head = stream.read(block_characters)
        block = head.lstrip()
        blank_lines = head.count("\n", 0, len(head) - len(block))
        idle_characters = 0
        while True:
            try:
                parser.Parse(block, not block)
            except expat.ExpatError as error:
                cause = expat.ErrorString(error.code) if block else "it is cut short; did the simulation finish?"
                raise InputError(f"{path}, line {error.lineno + blank_lines}: not valid XML: {cause}") from None
            idle_characters = 0 if batch else idle_characters + len(block)
            if idle_characters > (limit := _MAX_BLOCKS_WITHOUT_ELEMENT * _BLOCK_CHARACTERS):
                raise InputError(f"{path}: an element or comment is longer than the limit of {limit:,} characters")
            yield batch
            if not block:
                return
            batch = []
            block = stream.read(block_characters)
