"""The file object that HDF5 reads a run file through.

HDF5 takes no lock on such an object, and needs none, since files are only ever replaced whole. It never sees a damaged
block, and an error of the system reaches the user as what it is.
"""

import io
import os
import sys
import zlib
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from crushform_gpu._runfile.checksums import (
    BLOCK_BYTES,
    FIRST_SUMMED,
    SEAL_BYTES,
    block_sums,
    matches_seal,
    stored_sums,
)
from crushform_gpu._runfile.faults import USE_A_COPY, damaged, reading
from crushform_gpu._runfile.unsealed import HEAP_SIGNATURE, is_sound_heap

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_READ_BYTES = 1 << 20


class _Stream(io.FileIO):
    def __del__(self) -> None:
        self.close()  # with no warning, as h5py closes a file that was left open


class Source:
    """Each block is held against its sum when it is first read, so a large file opens at once."""

    def __init__(self, path: Path, advice: str = USE_A_COPY) -> None:
        self.path, self.advice, self._place = path, advice, 0
        with reading(path), ExitStack() as on_error:
            self._stream = on_error.enter_context(_Stream(path))
            self.size = self._stream.seek(0, io.SEEK_END)
            stored = stored_sums(self._stream)
            on_error.pop_all()
        self._end, self._sums = stored or (0, list[int]())
        self._unchecked = set(range(len(self._sums)))
        self.is_checked = stored is not None  # whether all that it gives is as it was written

    def check_whole(self) -> bool:
        """Whether the file has a seal, and every byte matches it."""
        with reading(self.path):
            if not matches_seal(self._stream):
                return False
        self._unchecked.clear()
        self.is_checked = True
        return True

    @property
    def hdf5_start(self) -> int | None:
        """0 with no seal, as in format 1. None if this is not HDF5."""
        starts = (start for start in (0, SEAL_BYTES) if start + len(_HDF5_SIGNATURE) <= self.size)
        return next((start for start in starts if self._read(start, len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE), None)

    def identity(self) -> str:
        """The length and checksum."""
        with reading(self.path):
            end, sums = (self._end, self._sums) if self._sums else (self.size, block_sums(self._stream, self.size))
        return f"{end} bytes of HDF5 with CRC-32 {sums[-1]:08x}"

    def close(self) -> None:
        self._stream.close()

    def seek(self, place: int, whence: int = io.SEEK_SET) -> int:
        self._place = place + (self.size if whence == io.SEEK_END else 0)
        return self._place

    def tell(self) -> int:
        return self._place

    def readinto(self, buffer: Any) -> int:
        target, start = memoryview(buffer).cast("B"), self._place
        count = max(0, min(len(target), self.size - start))
        self._check_blocks(start, start + count)
        for first in range(0, count, _READ_BYTES):
            data = self._read(start + first, min(_READ_BYTES, count - first))
            target[first : first + len(data)] = data
        target[count:] = bytes(len(target) - count)
        if not self.is_checked and target[: len(HEAP_SIGNATURE)] == HEAP_SIGNATURE:
            self._check_heap(start)
        self._place += count
        return count

    def _check_blocks(self, start: int, end: int) -> None:
        for block in range((start - FIRST_SUMMED) // BLOCK_BYTES, (end - 1 - FIRST_SUMMED) // BLOCK_BYTES + 1):
            if block in self._unchecked:
                first = FIRST_SUMMED + block * BLOCK_BYTES
                data = self._read(first, min(BLOCK_BYTES, self._end - first))
                if zlib.crc32(data, self._sums[block - 1] if block else 0) != self._sums[block]:
                    cause = f"the bytes from {first:,} to {first + len(data):,} do not match their checksum"
                    raise damaged(self.path, cause, self.advice)
                self._unchecked.discard(block)

    def _check_heap(self, start: int) -> None:
        length = int.from_bytes(self._read(start + len(HEAP_SIGNATURE), 8), "little")
        if start + length > self.size or not is_sound_heap(self._read(start, length)):
            raise damaged(self.path, "its text cannot be read", self.advice)

    def _read(self, start: int, count: int) -> bytes:
        data = b""
        with reading(self.path):
            while len(data) < count:
                if sys.platform == "win32":
                    self._stream.seek(start + len(data))
                    more = self._stream.read(count - len(data))
                else:  # a forked child shares the stream's place
                    more = os.pread(self._stream.fileno(), count - len(data), start + len(data))
                if not more:
                    raise damaged(self.path, "it is cut short", self.advice)
                data += more
        return data
