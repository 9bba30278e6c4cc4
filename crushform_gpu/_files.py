"""Writing output so that a failure never harms what was there."""

import errno
import os
import re
import reprlib
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from crushform_gpu._errors import CrushformError, InputError

if TYPE_CHECKING:
    import pandas as pd


def usable_path(name: str | os.PathLike[str]) -> Path:
    """Refuse a path that the system will not look up, on which even `exists` raises. It need not exist."""
    path = Path(name)
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            path.stat()
    except ValueError:  # a NUL, or half of a surrogate pair
        raise InputError(f"{reprlib.repr(str(path))}: a path cannot hold one of these characters") from None
    except OSError as error:
        shown = reprlib.repr(str(path)) if error.errno == errno.ENAMETOOLONG else path
        raise InputError(f"{shown}: {error.strerror}") from None
    return path


def check_output(path: Path, force: bool) -> None:
    """Refuse, before any work, a path that cannot be written or should not be."""
    usable_path(path)
    if path.is_dir():
        raise InputError(f"{path}: this is a folder; name a file")
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: this is not a plain file")
    if path.exists() and not force:
        raise InputError(f"{path} exists; replace it with --force (force=True), or choose another name")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"{path}: the folder {path.parent} cannot be written to")


def require_disk(path: Path, needed: float, error: type[CrushformError] = CrushformError) -> None:
    """Refuse a file of at least that many bytes if its disk has no room for it."""
    if needed > (free := shutil.disk_usage(path.parent).free):
        raise error(
            f"{path}: cannot be written: no space left on its disk, which has {free / 1e6:,.1f} MB free "
            f"for at least {needed / 1e6:,.1f} MB; nothing was replaced"
        )


@contextmanager
def replacing(path: Path, durable: bool = False) -> Iterator[Path]:
    """A temporary path beside `path`, with its suffix, which takes its place once the block has ended well.

    A `durable` file is on the disk before it is named, and so outlives a power cut.
    """
    temporary = path.with_name(f".{_short(path.stem)}.{os.getpid()}.partial{path.suffix}")
    try:
        yield temporary
        if durable:
            _sync(temporary, os.O_RDWR)
        temporary.replace(path)
        if durable:
            with suppress(OSError):  # not every system can sync a folder
                _sync(path.parent, os.O_RDONLY)
    except OSError as error:
        raise unwritable(path, error) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def unwritable(path: Path, error: OSError, outcome: str = "nothing was replaced") -> CrushformError:
    cause = os.strerror(error.errno) if error.errno else str(error)
    return CrushformError(f"{path}: cannot be written: {cause}; {outcome}")


def _short(name: str) -> str:
    """Leaves room for a prefix and a suffix within the 255 bytes of a file name."""
    return name.encode(errors="replace")[:200].decode(errors="ignore")


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove_stale_temporaries(path: Path) -> None:
    """Remove what killed processes were writing in place of `path`."""
    import psutil

    pattern = re.compile(rf"\.{re.escape(_short(path.stem))}\.(\d{{1,9}})\.partial{re.escape(path.suffix)}")
    with suppress(OSError):
        for entry in path.parent.iterdir():
            if (match := pattern.fullmatch(entry.name)) and not psutil.pid_exists(int(match[1])):
                entry.unlink()


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Refuse a second run to the same output. The system frees the lock of a process that is killed."""
    lock = path.with_name(f".{_short(path.name)}.lock")
    while True:
        try:
            descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            raise unwritable(path, error) from None
        if not _try_to_lock(descriptor):
            os.close(descriptor)
            raise InputError(f"{path}: another run is writing this file; wait for it, or choose another name")
        with suppress(FileNotFoundError):  # its last holder may have removed it meanwhile
            if os.path.samestat(os.fstat(descriptor), lock.stat()):
                break
        os.close(descriptor)
    try:
        yield
    finally:
        with suppress(OSError):
            lock.unlink()
        os.close(descriptor)


def _try_to_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno not in (errno.EAGAIN, errno.EACCES)  # some network file systems have no locks at all
    return True


def write_csv(table: "pd.DataFrame", target: Path | TextIO) -> None:
    """CSV in which text that a spreadsheet would run as a formula is marked as text, by a leading apostrophe."""
    safe = table.copy(deep=False)
    for name in table.select_dtypes(["object", "string"]):
        is_formula = table[name].str.match(r"\s*[=+\-@]|[\t\r]", na=False)
        if is_formula.any():
            safe[name] = table[name].mask(is_formula, "'" + table[name])
    safe.columns = ["'" + name if name.lstrip()[:1] in tuple("=+-@") else name for name in table.columns]
    safe.to_csv(target, index=False, lineterminator="\n")
