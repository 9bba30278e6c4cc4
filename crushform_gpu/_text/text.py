"""A file as text, in whatever encoding it was saved."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import chardet

from crushform_gpu._errors import InputError
from crushform_gpu._text.streams import open_bytes

_HEAD_BYTES = 1 << 16
# Those that editors and spreadsheets save. Each further one is another way to misread a few accents.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *(f"cp{page}" for page in (850, 866, 874, 932, 949, *range(1250, 1259))),
    *("gb18030", "big5", "euc-jp", "koi8-r", "iso8859-2", "mac-roman"),
)


@contextmanager
def open_text(path: Path, *, may_be_cut: bool = False) -> Iterator[TextIO]:
    """A file's text as a stream, with plain line ends and no byte-order mark. A stray byte is read as `\\xfc`."""
    with open_bytes(path, may_be_cut=may_be_cut) as stream:
        encoding = chardet.detect(
            stream.read(_HEAD_BYTES + 1),  # one more byte tells it that the file goes on
            max_bytes=_HEAD_BYTES,
            include_encodings=_ENCODINGS,
            prefer_superset=False,
            compat_names=False,
        )["encoding"]
        if encoding is None:
            raise InputError(f"{path}: this is not a text file; save it as plain text in UTF-8")
        stream.seek(0)
        # A file whose head is ASCII may have an accent further on.
        yield io.TextIOWrapper(stream, "utf-8" if encoding == "ascii" else encoding, errors="backslashreplace")
