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
_LOOK_LIKE_ASCII = ("utf-7", "hz")  # an id such as a+AGE- would pass for their escapes


@contextmanager
def open_text(path: Path, *, may_be_cut: bool = False) -> Iterator[TextIO]:
    """A file's text as a stream, with plain line ends and no byte-order mark. A stray byte is read as `\\xfc`."""
    with open_bytes(path, may_be_cut=may_be_cut) as stream:
        encoding = chardet.detect(
            # One more byte tells it that the file goes on. A power cut can leave zeros at a log's end.
            stream.read(_HEAD_BYTES + 1).rstrip(b"\0"),
            max_bytes=_HEAD_BYTES,
            exclude_encodings=_LOOK_LIKE_ASCII,
            prefer_superset=False,
            compat_names=False,
        )["encoding"]
        if encoding is None:
            raise InputError(f"{path}: this is not a text file; save it as plain text in UTF-8")
        stream.seek(0)
        # A file whose head is ASCII may have an accent further on.
        yield io.TextIOWrapper(stream, "utf-8" if encoding == "ascii" else encoding, errors="backslashreplace")
