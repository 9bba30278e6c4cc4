"""The checksums that HDF5 does not make. Its Fletcher-32 passes a chunk that is all zeros, and covers no attribute.

A file is the seal, which is a line of text in HDF5's user block; then HDF5's part; then the CRC-32 of that part up to
the end of each block. HDF5 cuts off those sums when it changes a file, which tells an edit from damage.
"""

import io
import re
import zlib
from pathlib import Path

import h5py
import numpy as np

from crushform_gpu._arrays import Array

SEAL_BYTES = 512  # the least user block that HDF5 allows
# After HDF5's superblock, which has its own checksum, and changes while any program has the file open for writing.
FIRST_SUMMED = SEAL_BYTES + 48
BLOCK_BYTES = 1 << 16
CRC_ATTRIBUTE = "crc32"
_SUM = np.dtype("<u4")
_SEAL = re.compile(rb"crushform-gpu: the bytes from \d+ to (\d{3,18}) have the CRC-32 [0-9a-f]{8}\n")
_HDF5_END = slice(SEAL_BYTES + 28, SEAL_BYTES + 36)  # the superblock's "end of file address"


def block_sums(stream: io.FileIO, end: int) -> Array:
    """The CRC-32 of the bytes from `FIRST_SUMMED` to each block's end. The last is that of all up to `end`."""
    sums, crc = [], 0
    stream.seek(FIRST_SUMMED)
    for start in range(FIRST_SUMMED, end, BLOCK_BYTES):
        sums.append(crc := zlib.crc32(_read(stream, min(BLOCK_BYTES, end - start)), crc))
    return np.array(sums, _SUM)


def seal_of(end: int, sums: Array) -> bytes:
    """What the user block holds."""
    line = f"crushform-gpu: the bytes from {FIRST_SUMMED} to {end} have the CRC-32 {sums[-1]:08x}\n"
    return line.encode().ljust(SEAL_BYTES, b"\0")


def stored_sums(stream: io.FileIO) -> tuple[int, list[int]] | None:
    """Where HDF5's part ends, and the sums that follow it. None for format 1, and for a file that was edited."""
    head, end = _head(stream)
    length = len(range(FIRST_SUMMED, end, BLOCK_BYTES)) * _SUM.itemsize
    # An edit could lengthen HDF5's part by just as much as the sums took.
    if not length or stream.seek(0, io.SEEK_END) != end + length or int.from_bytes(head[_HDF5_END], "little") != end:
        return None
    stream.seek(end)
    return end, np.frombuffer(_read(stream, length), _SUM).tolist()


def matches_seal(stream: io.FileIO) -> bool:
    """Whether every byte is as it was written. HDF5 has no part in this, since damage can crash or hang it."""
    head, end = _head(stream)
    if not FIRST_SUMMED < end <= stream.seek(0, io.SEEK_END):
        return False
    sums = block_sums(stream, end)
    rest = _read(stream, sums.nbytes + 1)  # none, if it was opened for writing and not changed
    return head[:SEAL_BYTES] == seal_of(end, sums) and rest in (sums.tobytes(), b"")


def is_sealed(path: Path) -> bool:
    with io.FileIO(path) as stream:
        return matches_seal(stream)


def _head(stream: io.FileIO) -> tuple[bytes, int]:
    """The seal with the superblock, and the end that the seal states, or 0."""
    stream.seek(0)
    head = _read(stream, FIRST_SUMMED)
    return head, int(match[1]) if (match := _SEAL.match(head)) else 0


def _read(stream: io.FileIO, count: int) -> bytes:
    """A network file system may give fewer bytes than were asked for."""
    data = stream.read(count)
    while len(data) < count and (more := stream.read(count - len(data))):
        data += more
    return data


def crc_of(dataset: h5py.Dataset) -> int:
    """Of the values as they are stored; of text, its UTF-8."""
    values = dataset[()]
    return zlib.crc32(b"".join(np.asarray(values, object).flat) if dataset.dtype == object else values.tobytes())
