"""Writing an HDF5 file atomically and with checksums, on a disk that may fill up."""

import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from crushform_gpu._files import remove_stale_temporaries, replacing
from crushform_gpu._runfile.checksums import CRC_ATTRIBUTE, SEAL_BYTES, block_sums, crc_of, seal_of

_HDF5_LAYOUT = ("v110", "v110")  # the oldest in which headers and chunk indexes have checksums
_SYNC_BYTES = 1 << 24


class _Sink(io.FileIO):
    """Keeps a failed write from HDF5, which can then neither close its file nor exit without crashing."""

    failure: OSError | None = None
    _unsynced_bytes = 0
    _syncing: threading.Thread | None = None

    def write(self, data: Any) -> int:
        whole = rest = memoryview(data).cast("B")
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = OSError(error.errno, error.strerror)  # its traceback would keep HDF5's buffer
        self._unsynced_bytes += len(whole)
        if self._unsynced_bytes >= _SYNC_BYTES:
            self.start_syncing()
        return len(whole)

    def start_syncing(self) -> None:
        """Let the disk work while the next rows and the seal are made, so that the last sync has little to wait for."""
        if not (self._syncing and self._syncing.is_alive()):
            self._unsynced_bytes, self._syncing = 0, threading.Thread(target=self._sync)
            self._syncing.start()

    def _sync(self) -> None:
        try:
            os.fsync(self.fileno())
        except OSError as error:
            self.failure = OSError(error.errno, error.strerror)

    def finish_syncing(self) -> None:
        if self._syncing:
            self._syncing.join()

    def truncate(self, size: int | None = None) -> int:
        try:
            if not self.failure:
                super().truncate(size)
        except OSError as error:
            self.failure = OSError(error.errno, error.strerror)
        return size or 0


_sink: ContextVar[_Sink | None] = ContextVar("sink", default=None)


def stop_if_failed() -> None:
    """Between writes: raise the failure that the file being written has met, if any."""
    if (sink := _sink.get()) and sink.failure:
        raise sink.failure


@contextmanager
def writing(path: Path) -> Iterator[h5py.File]:
    """A new run file that takes the place of `path` once it is whole and on the disk."""
    remove_stale_temporaries(path)
    with replacing(path, durable=True) as temporary, _sinking(temporary) as sink:
        # No chunk cache: each append closes its dataset, which empties the cache, so filling it only costs time.
        with h5py.File(sink, "w", libver=_HDF5_LAYOUT, userblock_size=SEAL_BYTES, rdcc_nbytes=0) as file:
            yield file
            file.visititems(_label)
        stop_if_failed()
        _seal(sink)


@contextmanager
def writing_plain(path: Path) -> Iterator[h5py.File]:
    """A new HDF5 file for another program, with no seal. Given a file object, HDF5 asks for no lock."""
    with _sinking(path) as sink, h5py.File(sink, "w") as file:
        yield file


@contextmanager
def _sinking(path: Path) -> Iterator[_Sink]:
    with _Sink(path, "w+") as sink:
        token = _sink.set(sink)
        try:
            yield sink
        finally:
            _sink.reset(token)
            sink.finish_syncing()
            if sink.failure:  # whatever else went wrong followed from it
                raise sink.failure


def _seal(sink: _Sink) -> None:
    sink.start_syncing()
    end = sink.seek(0, io.SEEK_END)
    sums = block_sums(sink, end)
    sink.write(sums.tobytes())
    sink.seek(0)
    sink.write(seal_of(end, sums))


def _label(_: str, item: h5py.HLObject) -> None:
    """Readers may count on every dataset having a checksum and `units`. Where no units apply, they are empty."""
    if isinstance(item, h5py.Dataset):
        stop_if_failed()
        if "units" not in item.attrs:
            item.attrs["units"] = ""
        if not item.fletcher32:
            item.attrs[CRC_ATTRIBUTE] = np.uint32(crc_of(item))
