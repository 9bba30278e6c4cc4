"""Text as people save it: any encoding, any spelling of a name, and TOML with its usual slips explained."""

import gzip
import io
import re
import sys
import tomllib
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO, cast

import charset_normalizer

from crushform_gpu._errors import InputError

_SAMPLE_BYTES = 1 << 16
_WORD_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_TOML_POSITION = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")
_DECIMAL_COMMA = re.compile(r"=\s*([+-]?\d+,\d+)\s*(?:$|#|,|\})")
_WINDOWS_PATH = re.compile(r'=\s*\[?\s*"[^"]*\\')


def snake_case(name: str) -> str:
    """`MinDeltaV`, ` Min Delta V `, `MIN_DELTA_V` and `min-delta-v` all give `min_delta_v`."""
    return re.sub(r"[\s_-]+", "_", _WORD_BOUNDARY.sub("_", unicodedata.normalize("NFKC", name))).strip("_").lower()


def name_key(name: str) -> str:
    """What is left of a name without its case and spacing: `deltaV` and `DELTA_V` have the same key."""
    return re.sub(r"[\s_-]+", "", name).lower()


def clock_seconds(text: str) -> float:
    """Seconds from a number or from [days:]hh:mm:ss. Anything else is a ValueError."""
    parts = text.split(":")
    if len(parts) == 1:
        return float(text)
    if len(parts) not in (3, 4):
        raise ValueError(text)
    return sum(float(part) * unit for part, unit in zip(reversed(parts), (1, 60, 3600, 86400), strict=False))


class _GzipUpToCut(gzip.GzipFile):
    """Ends where its data does, though the stream was never finished."""

    is_cut = False

    def read1(self, size: int = -1) -> bytes:
        try:
            return super().read1(size)
        except EOFError:
            self.is_cut = True
            return b""

    def read(self, size: int | None = -1) -> bytes:
        # One read of the whole size would lose what was unpacked before the cut.
        parts, left = [], sys.maxsize if size is None or size < 0 else size
        while left and (part := self.read1(min(left, _SAMPLE_BYTES))):
            parts.append(part)
            left -= len(part)
        return b"".join(parts)


def ended_early(stream: TextIO) -> bool:
    """Whether reading has come to the cut in a gzip stream."""
    return isinstance(stream.buffer, _GzipUpToCut) and stream.buffer.is_cut


@contextmanager
def open_bytes(path: Path, *, may_be_cut: bool = False) -> Iterator[BinaryIO]:
    """A file's content, unpacked if gzipped. A failure to open or read it is an InputError."""
    unpacked = _GzipUpToCut if may_be_cut else gzip.GzipFile
    try:
        with path.open("rb") as stream:
            yield cast(BinaryIO, unpacked(fileobj=stream)) if stream.peek(2)[:2] == b"\x1f\x8b" else stream
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path}: the gzip data is cut short or damaged") from None
    except OSError as error:
        cause = "this is a folder, not a file" if path.is_dir() else f"cannot be read: {error.strerror}"
        raise InputError(f"{path}: {cause}") from None


@contextmanager
def open_text(path: Path, *, may_be_cut: bool = False) -> Iterator[TextIO]:
    """A file's text as a stream, with plain line ends and no byte-order mark."""
    with open_bytes(path, may_be_cut=may_be_cut) as stream:
        sample = stream.read(_SAMPLE_BYTES)
        if len(sample) == _SAMPLE_BYTES or may_be_cut:
            while sample[-1:] >= b"\x80":  # end between characters, of UTF-8 and of UTF-16
                sample = sample[:-2]
        matches = charset_normalizer.from_bytes(sample, preemptive_behaviour=False)
        # Text is hardly ever valid UTF-8 by chance, though a few names can score better in a code page.
        match = next((match for match in matches if match.encoding == "utf_8"), matches.best())
        if match is None:
            raise InputError(f"{path}: this is not a text file; save it as plain text in UTF-8")
        stream.seek(0)
        # Past the sample, a stray byte in a name or a note must not stop the reading.
        encoding = "utf_8_sig" if match.encoding in ("ascii", "utf_8") else match.encoding
        yield io.TextIOWrapper(stream, encoding, errors="backslashreplace")


def read_toml(path: Path) -> dict[str, Any]:
    with open_text(path) as stream:
        lines = stream.read().split("\n")
    try:
        return tomllib.loads("\n".join(lines))
    except tomllib.TOMLDecodeError as error:
        position = _TOML_POSITION.search(str(error))
        number = int(position[1]) if position and position[1] else len(lines)
        cause = _explain(lines[number - 1].strip(), _TOML_POSITION.sub("", str(error)))
        raise InputError(f"{path}, line {number}: {cause}") from None


def _explain(line: str, parser_message: str) -> str:
    if comma := _DECIMAL_COMMA.search(line):
        return f"{comma[1]} has a decimal comma; write {comma[1].replace(',', '.')}"
    if parser_message.startswith("Expected '='") and "=" not in line:
        return f"{line!r} is not `key = value`; if it is a title or a note, start the line with #"
    if parser_message.startswith("Expected '='"):
        return f"the key in {line!r} is not one word; join its words with _ or put it in quotes"
    if re.search("[\u201c\u201d\u201e\u2018\u2019]", line):
        return f'{line!r} has curly quotes; use straight ones (")'
    if "\xa0" in line:
        return f"{line!r} has a no-break space; type an ordinary one"
    if _WINDOWS_PATH.search(line):
        return f"{line!r} has a backslash inside double quotes; write the path with / or in single quotes"
    if parser_message == "Invalid value" and re.search(r"=\s*[A-Za-z]", line):
        return f"the value in {line!r} is a bare word; put text in quotes, and write true and false in lower case"
    return f"not valid TOML: {parser_message[0].lower()}{parser_message[1:]}" + (f" in {line!r}" if line else "")
