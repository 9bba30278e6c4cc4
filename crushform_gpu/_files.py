"""Writing output so that a failure never harms what was there."""

import errno
import os
import platform
import re
import reprlib
import secrets
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from crushform_gpu._errors import CrushformError, InputError

if TYPE_CHECKING:
    import pandas as pd

# What file systems without locks answer. 524 is Linux's own ENOTSUPP, which Cray's and some NFS clients let out.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, 524)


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
    if sys.platform == "win32" and path.exists():
        try:
            path.replace(path)  # changes nothing, but fails as the real replacing would
        except PermissionError:
            raise InputError(f"{path} cannot be replaced while it is open; close it, or choose another name") from None


def require_disk(
    path: Path, needed: float, error: type[CrushformError] = CrushformError, advice: str = "nothing was replaced"
) -> None:
    """Refuse a file or a folder of at least that many bytes if its disk has no room for it."""
    if needed > (free := shutil.disk_usage(path if path.is_dir() else path.parent).free):
        raise error(
            f"{path}: cannot be written: no space left on its disk, which has {free / 1e6:,.1f} MB free "
            f"for at least {needed / 1e6:,.1f} MB; {advice}"
        )


@contextmanager
def replacing(path: Path, durable: bool = False) -> Iterator[Path]:
    """A temporary path beside `path`, with its suffix, which takes its place once the block has ended well.

    A `durable` file is on the disk before it is named, and so outlives a power cut. It may stand for hours of work,
    so it is kept if the old file will not give way.
    """
    start, end = _temporary_name(path)
    # Not tempfile's, which only their owner can read.
    temporary = path.with_name(f"{start}{_host()}-{secrets.token_hex(4)}.{os.getpid()}{end}")
    is_kept = False
    try:
        yield temporary
        if durable:
            _sync(temporary, os.O_RDWR)
        try:
            temporary.replace(path)
        except PermissionError as error:
            is_kept = durable
            outcome = "it may be open in another program, or another user's"
            raise unwritable(path, error, outcome + f". The new file is kept as {temporary}" * is_kept) from None
        if durable:
            with suppress(OSError):  # not every system can sync a folder
                _sync(path.parent, os.O_RDONLY)
    except OSError as error:
        raise unwritable(path, error) from None
    finally:
        if not is_kept:
            with suppress(OSError):
                temporary.unlink()


def unwritable(path: Path, error: OSError, outcome: str = "nothing was replaced") -> CrushformError:
    cause = os.strerror(error.errno) if error.errno else str(error)
    return CrushformError(f"{path}: cannot be written: {cause}; {outcome}")


def _temporary_name(path: Path) -> tuple[str, str]:
    """What comes before and after the writer's machine and process."""
    return f".{_short(path.stem, 180)}.", f".partial{_short(path.suffix, 24)}"


def _host() -> str:
    return _digest(platform.node())


def _digest(text: str) -> str:
    return f"{zlib.crc32(os.fsencode(text)):08x}"


def _short(name: str, most_bytes: int) -> str:
    """A file name has at most 255 bytes. Names that differ past the cut still differ."""
    encoded = os.fsencode(name)
    return name if len(encoded) <= most_bytes else encoded[: most_bytes - 8].decode(errors="ignore") + _digest(name)


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # there, fsync leaves the data in the drive's cache
            import fcntl

            with suppress(OSError):  # a network drive has no such call
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)


def remove_stale_temporaries(path: Path, is_claimed: bool = False) -> None:
    """Remove what killed processes were writing in place of `path`.

    On a shared disk, only the claim on `path` shows that another machine's process has gone.
    """
    import psutil

    start, end = map(re.escape, _temporary_name(path))
    # Release 0.1 named no host.
    pattern = re.compile(rf"{start}(?:(?P<host>\w{{8}})-\w{{8}}\.)?(?P<pid>\d{{1,9}}){end}")
    with suppress(OSError):
        for entry in path.parent.iterdir():
            if match := pattern.fullmatch(entry.name):
                is_local = match["host"] in (_host(), None)
                if not psutil.pid_exists(int(match["pid"])) if is_local else is_claimed:
                    entry.unlink(missing_ok=True)


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Refuse a second run to the same output. The system frees the lock of a process that is killed."""
    import filelock

    # A soft lock would outlive a killed job, and refuse it when it is requeued on another machine.
    lock_path = path.with_name(f".{_short(path.name, 240)}.lock")
    lock = filelock.FileLock(lock_path, blocking=False, fallback_to_soft=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{path}: another run is writing this file; wait for it, or choose another name") from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise unwritable(lock_path, error) from None
    try:
        remove_stale_temporaries(path, lock.is_locked)
        yield
    finally:
        with suppress(OSError):  # Windows refuses this while the lock is open, and there releasing removes it
            lock_path.unlink()
        lock.release()


def write_csv(table: "pd.DataFrame", target: Path | TextIO) -> None:
    """CSV in which text that a spreadsheet would run as a formula is marked as text, by a leading apostrophe."""
    safe = table.copy(deep=False)
    for name in table.select_dtypes(["object", "string"]):
        is_formula = table[name].str.match(r"\s*[=+\-@]|[\t\r]", na=False)
        if is_formula.any():
            safe[name] = table[name].mask(is_formula, "'" + table[name])
    safe.columns = ["'" + name if name.lstrip()[:1] in tuple("=+-@") else name for name in table.columns]
    safe.to_csv(target, index=False, lineterminator="\n")
