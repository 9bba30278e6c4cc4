"""A file's bytes as a stream, gzipped or not, and perhaps cut short."""

import gzip
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from crushform_gpu._errors import InputError
from crushform_gpu._files import usable_path

_PART_BYTES = 1 << 16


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
        while left and (part := self.read1(min(left, _PART_BYTES))):
            parts.append(part)
            left -= len(part)
        return b"".join(parts)


def ended_early(stream: TextIO) -> bool:
    """Whether reading has come to the cut in a gzip stream."""
    return isinstance(stream.buffer, _GzipUpToCut) and stream.buffer.is_cut


@contextmanager
def open_bytes(path: Path, *, may_be_cut: bool = False) -> Iterator[BinaryIO]:
    """A file's content, unpacked if gzipped. A failure to open or read it is an InputError."""
    if usable_path(path).is_fifo():
        raise InputError(f"{path}: this is a pipe, which can be read only once; save its content as a file")
    unpacked = _GzipUpToCut if may_be_cut else gzip.GzipFile
    try:
        with path.open("rb") as stream:
            yield cast(BinaryIO, unpacked(fileobj=stream)) if stream.peek(2)[:2] == b"\x1f\x8b" else stream
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path}: the gzip data is cut short or damaged") from None
    except OSError as error:
        cause = "this is a folder, not a file" if path.is_dir() else f"cannot be read: {error.strerror or error}"
        raise InputError(f"{path}: {cause}") from None
