"""Opening a file that some release wrote, or refusing it by name."""

import atexit
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import h5py
import numpy as np

from crushform_gpu._errors import InputError
from crushform_gpu._files import usable_path
from crushform_gpu._runfile.checksums import CRC_ATTRIBUTE, crc_of
from crushform_gpu._runfile.datasets import FORMAT_VERSION
from crushform_gpu._runfile.faults import USE_A_COPY, Damaged, Newer, damaged, naming_damage, reading
from crushform_gpu._runfile.source import Source
from crushform_gpu._runfile.unsealed import read_headers, read_through

_TEXTS = ("scenario", "settings", "counts", "words", "inputs/index")
_open_files: "WeakValueDictionary[int, RunFile]" = WeakValueDictionary()


class RunFile(h5py.File):  # type: ignore[misc]  # h5py has no types
    """An HDF5 file that is read through a `Source`."""

    def __init__(self, source: Source, **options: Any) -> None:
        super().__init__(source.path, "r", driver="fileobj", fileobj=source, **options)
        self.source = source
        _open_files[id(self)] = self

    def close(self) -> None:
        super().close()
        self.source.close()

    def blamed(self) -> AbstractContextManager[None]:
        """Around all use of what is read. A checked file cannot be the cause of a failure, and any other can."""
        return nullcontext() if self.source.is_checked else naming_damage(self.source.path, self.source.advice)


@atexit.register
def _close_all() -> None:
    """HDF5 would close them after Python has ended, and crash on their file objects."""
    for file in list(_open_files.values()):
        file.close()


def refuse_newer(path: Path, format_version: int) -> None:
    if format_version > FORMAT_VERSION:
        raise Newer(
            f"{path} has the newer format version {format_version}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade crushform-gpu"
        )


def other_release(attributes: Mapping[str, Any]) -> dict[str, str]:
    """The attribute `begun_by`, for a file that goes on from this one. Empty if all of it is this release's work."""
    if "begun_by" in attributes:
        return {"begun_by": str(attributes["begun_by"])}
    if (attributes["version"], attributes["format_version"]) == (version("crushform-gpu"), FORMAT_VERSION):
        return {}
    return {"begun_by": f"{attributes['version']} (format {attributes['format_version']})"}


def is_hdf5(path: Path) -> bool:
    source = _source(path, USE_A_COPY)
    try:
        return source.hdf5_start is not None
    finally:
        source.close()


def open_file(path: str | os.PathLike[str]) -> RunFile:
    """A finished run to look at. Its blocks are checked only as they are read."""
    source = _source(path, USE_A_COPY)
    with _closed_on_error(source), naming_damage(source.path):
        try:
            file = RunFile(source)
        except OSError:
            cause = "it is cut short or damaged"
            if source.hdf5_start is None:
                cause = "it is not HDF5, or its start is damaged"
            raise InputError(f"{source.path} is not a run file: {cause}") from None
        with _closed_on_error(file):
            _require_results(file, unfinished=False)
            if not source.is_checked:
                read_headers(file)
                _check_texts(file)
    return file


def open_verified(path: str | os.PathLike[str], advice: str = USE_A_COPY, **options: Any) -> RunFile:
    """A file, finished or not, of which every byte has been checked. Format 1 has no checksums, so it is read through.

    `advice` ends the message that names a damaged one, and `options` are h5py's.
    """
    source = _source(path, advice)
    with _closed_on_error(source), naming_damage(source.path, advice):
        is_unsealed = source.hdf5_start == 0
        if not (is_unsealed or source.check_whole()):
            refuse_newer(source.path, _stated_version(source))
            raise damaged(source.path, "it does not match its checksum: it is cut short, changed or not ours", advice)
        file = RunFile(source, **options)
        with _closed_on_error(file):
            _require_results(file, unfinished=True)
            if is_unsealed and file.attrs["format_version"] > 1:
                raise damaged(source.path, "its checksum is gone, as after a copy with an HDF5 tool", advice)
            if is_unsealed:
                read_through(file)
    return file


@contextmanager
def verified(path: str | os.PathLike[str], advice: str = USE_A_COPY) -> Iterator[RunFile]:
    """A file to go on from."""
    with open_verified(path, advice) as file, file.blamed():
        yield file


def _source(name: str | os.PathLike[str], advice: str) -> Source:
    path = usable_path(name)
    with reading(path):
        if not path.is_file():
            raise InputError(f"{path}: no such file")
    return Source(path, advice)


@contextmanager
def _closed_on_error(opened: RunFile | Source) -> Iterator[None]:
    try:
        yield
    except BaseException:
        opened.close()
        raise


def _require_results(file: RunFile, unfinished: bool) -> None:
    path, attributes = file.source.path, file.attrs
    format_version = attributes.get("format_version")
    if not isinstance(format_version, int | np.integer):
        raise InputError(f"{path} is not a run file: it has no format_version")
    refuse_newer(path, int(format_version))
    if not (unfinished or attributes.get("complete")):
        raise InputError(f"{path} is an unfinished run; go on with `crushform run --resume`")
    if "final" not in file:
        raise InputError(f"{path} is not a run file: it has no results")


def _check_texts(file: RunFile) -> None:
    for name in (*_TEXTS, *(f"inputs/models/{number}/description" for number in file.get("inputs/models", ()))):
        stated = file[name].attrs.get(CRC_ATTRIBUTE) if name in file else None
        if stated is not None and stated != crc_of(file[name]):
            raise damaged(file.source.path, f"/{name} does not match its checksum")


def _stated_version(source: Source) -> int:
    """A later format may seal its files in another way. This reads only headers that HDF5 itself has checksums for."""
    with suppress(Damaged), naming_damage(source.path), RunFile(source) as file:
        return int(file.attrs["format_version"])
    return 0
