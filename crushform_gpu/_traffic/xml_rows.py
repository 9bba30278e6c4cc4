"""XML as a stream of elements or of table rows. Entities are refused, and nothing that a file names is opened."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError
from crushform_gpu._text.clock import clock_seconds
from crushform_gpu._text.cut_rows import OnCut
from crushform_gpu._text.rows import Rows, TextColumn
from crushform_gpu._text.text import open_text

_BLOCK_CHARACTERS = 1 << 18
_MAX_BLOCKS_WITHOUT_ELEMENT = 64
_MAX_DEFAULT_CHARACTERS = 1000
_ENDS_EARLY = (
    expat.errors.XML_ERROR_NO_ELEMENTS,
    expat.errors.XML_ERROR_UNCLOSED_TOKEN,
    expat.errors.XML_ERROR_PARTIAL_CHAR,
)


class Element(NamedTuple):
    line: int
    tag: str
    attributes: dict[str, str]
    depth: int


def root_tag(path: Path) -> str:
    batch = next((batch for batch in _batches(path, 1 << 12, lambda _: None) if batch), None)
    if batch is None:
        raise InputError(f"{path}: it is cut short before its first element; did the simulation finish?")
    return batch[0][1]


def elements(path: Path) -> Iterator[Element]:
    """Of a file that must be whole."""
    depth = 0
    for batch in _batches(path, _BLOCK_CHARACTERS, None, with_ends=True):
        for line, tag, attributes in batch:
            if tag:
                yield Element(line, tag, attributes, depth)
            depth += 1 if tag else -1


def xml_rows(
    path: Path, tag: str, numbers: Collection[str], words: Collection[str], max_rows: int, on_cut: OnCut
) -> Iterator[Rows]:
    """The elements named `tag` as rows. One without a `time` takes that of the last other element that had one."""
    time, count = "", 0
    for batch in _batches(path, _BLOCK_CHARACTERS, on_cut):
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


def _batches(
    path: Path, block_characters: int, on_cut: OnCut | None, *, with_ends: bool = False
) -> Iterator[list[tuple[int, str, dict[str, str]]]]:
    """(line, tag, attributes) of the elements that start in each block of the file. An element's end has no tag."""
    parser = expat.ParserCreate()
    batch: list[tuple[int, str, dict[str, str]]] = []
    blank_lines = default_characters = 0

    def refuse_entity(name: str, *_: object) -> None:
        line = parser.CurrentLineNumber + blank_lines
        raise InputError(f"{path}, line {line}: it declares the XML entity {name!r}; entities are not expanded")

    def count_default(_tag: str, name: str, _kind: str, default: str | None, _required: bool) -> None:
        """The parser copies each default into every element, as it would expand an entity."""
        nonlocal default_characters
        default_characters += 0 if default is None else len(name) + len(default)
        if default_characters > _MAX_DEFAULT_CHARACTERS:
            raise InputError(
                f"{path}: its DOCTYPE's default attributes are over the limit of {_MAX_DEFAULT_CHARACTERS:,} characters"
            )

    parser.EntityDeclHandler, parser.AttlistDeclHandler = refuse_entity, count_default
    parser.StartElementHandler = lambda tag, found: batch.append((parser.CurrentLineNumber + blank_lines, tag, found))
    if with_ends:
        parser.EndElementHandler = lambda _: batch.append((0, "", {}))
    with open_text(path, may_be_cut=on_cut is not None) as stream:
        # The parser allows nothing before the declaration, not even an empty line.
        head = stream.read(block_characters)
        block = head.lstrip()
        blank_lines = head.count("\n", 0, len(head) - len(block))
        idle_characters = 0
        while True:
            try:
                parser.Parse(block, not block)
            except expat.ExpatError as error:
                line = error.lineno + blank_lines
                is_cut = not block and expat.ErrorString(error.code) in _ENDS_EARLY
                if not (is_cut and on_cut):
                    cause = "it is cut short" if is_cut else expat.ErrorString(error.code)
                    raise InputError(f"{path}, line {line}: not valid XML: {cause}") from None
                on_cut(line)
            idle_characters = 0 if batch else idle_characters + len(block)
            if idle_characters > (limit := _MAX_BLOCKS_WITHOUT_ELEMENT * _BLOCK_CHARACTERS):
                raise InputError(f"{path}: an element or comment is longer than the limit of {limit:,} characters")
            yield batch
            if not block:
                return
            batch = []
            block = stream.read(block_characters)
