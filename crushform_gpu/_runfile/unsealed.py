"""What can be checked in a file with no sums: one of format 1, or one that an HDF5 tool has changed."""

import struct

import h5py

from crushform_gpu._arrays import rows_within

HEAP_SIGNATURE = b"GCOL\x01\0\0\0"
_HEAP_HEADER = struct.Struct("<H6xQ")  # of a heap and of each object in it: the object's number, and the size
_SLICE_BYTES = 1 << 24


def is_sound_heap(heap: bytes) -> bool:
    """Whether the objects of a global heap, where text is kept, fill it. HDF5 loops for ever on a zeroed one."""
    place = _HEAP_HEADER.size
    while place + _HEAP_HEADER.size <= len(heap):
        number, size = _HEAP_HEADER.unpack_from(heap, place)
        length = _HEAP_HEADER.size + size + -size % 8 if number else size  # number 0 is the free space
        if not 0 < length <= len(heap) - place:
            return False
        place += length
    return len(heap) >= _HEAP_HEADER.size


def read_headers(file: h5py.File) -> None:
    """Raises if a group or a dataset cannot be opened, which h5py's `get` would take for its being absent."""
    file.visititems(lambda name, item: None)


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
        rows = rows_within(_SLICE_BYTES, item.nbytes // len(item))
        for first in range(0, len(item), rows):
            item[first : first + rows]
