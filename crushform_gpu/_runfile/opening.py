"""Opening a file that some release wrote, or refusing it by name."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from crushform_gpu._errors import CrushformError, InputError
from crushform_gpu._runfile.checksums import CRC_ATTRIBUTE, crc_of, is_sealed
from crushform_gpu._runfile.datasets import FORMAT_VERSION
from crushform_gpu._runfile.unsealed import has_no_seal, has_sound_heaps, read_through

_TEXTS = ("scenario", "settings", "counts", "words", "inputs/index")
USE_A_COPY = "use another copy"


class Damaged(InputError):
    """A file is not as it was written."""


class Newer(InputError):
    """A file is of a format that this release does not know."""


def damaged(path: Path | str, cause: str, advice: str = USE_A_COPY) -> Damaged:
    return Damaged(f"{path} is damaged ({cause}); {advice}")


@contextmanager
def naming_damage(
    path: Path | str, advice: str = USE_A_COPY, signs: type[Exception] | tuple[type[Exception], ...] = Exception
) -> Iterator[None]:
    """Blame the file for these errors in the block."""
    try:
        yield
    except (CrushformError, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except signs as error:
        raise damaged(path, f"reading it gave {type(error).__name__}: {error}", advice) from error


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


def open_file(path: Path, unfinished: bool = False) -> h5py.File:
    """A run file to look at. Its arrays are checked only as they are read, so that a large one opens at once."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        file = h5py.File(path, "r")
    except OSError:
        cause = "it is cut short or damaged" if h5py.is_hdf5(path) else "it is not HDF5"
        raise InputError(f"{path} is not a run file: {cause}") from None
    with _closed_on_error(file), naming_damage(path):
        _require_results(path, file, unfinished)
        for name in (*_TEXTS, *(f"inputs/models/{number}/description" for number in file.get("inputs/models", ()))):
            stated = file[name].attrs.get(CRC_ATTRIBUTE) if name in file else None
            if stated is not None and stated != crc_of(file[name]):
                raise damaged(path, f"/{name} does not match its checksum")
    return file


def open_verified(path: Path, advice: str = USE_A_COPY, **options: Any) -> h5py.File:
    """A file, finished or not, of which every byte has been checked. Format 1 has no checksums, so it is read through.

    `advice` ends the message that names a damaged one, and `options` are h5py's.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    with naming_damage(path, advice):
        is_unsealed = has_no_seal(path)
        if is_unsealed and not has_sound_heaps(path):
            raise damaged(path, "its text cannot be read", advice)
        if not (is_unsealed or is_sealed(path)):
            refuse_newer(path, _stated_version(path))
            raise damaged(path, "it does not match its checksum: it is cut short, changed or not ours", advice)
        file = h5py.File(path, "r", **options)
        with _closed_on_error(file):
            _require_results(path, file, unfinished=True)
            if is_unsealed and file.attrs["format_version"] > 1:
                raise damaged(path, "its checksum is gone, as after a copy with an HDF5 tool", advice)
            if is_unsealed:
                read_through(file)
    return file


@contextmanager
def verified(path: Path, advice: str = USE_A_COPY) -> Iterator[h5py.File]:
    """A file to go on from. One of format 1 may hold nonsense, so it is blamed for whatever fails in the block."""
    with open_verified(path, advice) as file:
        signs = Exception if file.attrs["format_version"] == 1 else ()
        with naming_damage(path, advice, signs):
            yield file


@contextmanager
def _closed_on_error(file: h5py.File) -> Iterator[None]:
    try:
        yield
    except BaseException:
        file.close()
        raise


def _require_results(path: Path, file: h5py.File, unfinished: bool) -> None:
    format_version = file.attrs.get("format_version")
    if not isinstance(format_version, int | np.integer):
        raise InputError(f"{path} is not a run file: it has no format_version")
    refuse_newer(path, int(format_version))
    if not (unfinished or file.attrs.get("complete")):
        raise InputError(f"{path} is an unfinished run; go on with `crushform run --resume`")
    if "final" not in file:
        raise InputError(f"{path} is not a run file: it has no results")


def _stated_version(path: Path) -> int:
    """A later format may seal its files in another way. This reads only headers that HDF5 itself has checksums for."""
    with suppress(OSError, KeyError, RuntimeError, TypeError, ValueError), h5py.File(path, "r") as file:
        return int(file.attrs["format_version"])
    return 0
