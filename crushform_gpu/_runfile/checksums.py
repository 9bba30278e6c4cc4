"""The checksums that HDF5 does not make: of a whole file, and of a dataset that cannot have a Fletcher-32 filter.

Fletcher-32 passes a chunk that is all zeros, and covers no attribute or heap. So each file begins with a seal, a line
of text in HDF5's user block that gives the length and CRC-32 of the rest.
"""

import zlib
from pathlib import Path

import h5py
import numpy as np

SEAL_BYTES = 512  # the least user block that HDF5 allows
CRC_ATTRIBUTE = "crc32"
_READ_BYTES = 1 << 20


def seal_of(path: Path) -> bytes:
    """What the file's user block should hold."""
    crc = length = 0
    buffer = memoryview(bytearray(_READ_BYTES))
    with path.open("rb") as stream:
        stream.seek(SEAL_BYTES)
        while count := stream.readinto(buffer):
            crc, length = zlib.crc32(buffer[:count], crc), length + count
    return f"crushform-gpu: {length} bytes of HDF5 follow, with CRC-32 {crc:08x}\n".encode().ljust(SEAL_BYTES, b"\0")


def is_sealed(path: Path) -> bool:
    """Whether every byte is as it was written. HDF5 has no part in this, since damage can crash or hang it."""
    with path.open("rb") as stream:
        return stream.read(SEAL_BYTES) == seal_of(path)


def crc_of(dataset: h5py.Dataset) -> int:
    """Of the values as they are stored; of text, its UTF-8."""
    values = dataset[()]
    return zlib.crc32(b"".join(np.asarray(values, object).flat) if dataset.dtype == object else values.tobytes())
