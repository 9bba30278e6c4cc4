"""What can be checked in a file of format 1, which has no checksums."""

import mmap
import re
import struct
from pathlib import Path

import h5py

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_HEAP_SIGNATURE = re.compile(b"GCOL\x01\0\0\0")
_HEAP_HEADER = struct.Struct("<H6xQ")  # of a heap and of each object in it: the object's number, and the size
_SLICE_BYTES = 1 << 24


def has_no_seal(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE


def has_sound_heaps(path: Path) -> bool:
    """Whether the objects of each global heap, where text is kept, fill it. HDF5 loops for ever on a zeroed one."""
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for start in [match.start() for match in _HEAP_SIGNATURE.finditer(data)]:
            place, end = start + _HEAP_HEADER.size, start + _HEAP_HEADER.unpack_from(data, start)[1]
            while place + _HEAP_HEADER.size <= end:
                number, size = _HEAP_HEADER.unpack_from(data, place)
                length = _HEAP_HEADER.size + size + -size % 8 if number else size  # number 0 is the free space
                if not 0 < length <= end - place:
                    return False
                place += length
    return True


def read_through(file: h5py.File) -> None:
    """Raises whatever reading any part of it would."""
    _read("/", file)
    file.visititems(_read)


def _read(_: str, item: h5py.HLObject) -> None:
    dict(item.attrs)
    if isinstance(item, h5py.Dataset) and item.size:
        if not item.ndim:
            item[()]
            return
        rows = max(1, _SLICE_BYTES * len(item) // item.nbytes)
        for first in range(0, len(item), rows):
            item[first : first + rows]
