"""Why a run file cannot be used: it is damaged, it is of a later release, or the system fails to read it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from crushform_gpu._errors import CrushformError, InputError

USE_A_COPY = "use another copy"
_CALLERS_OWN = "raised by the function given as `progress`"


class Damaged(InputError):
    """A file is not as it was written."""


class Newer(InputError):
    """A file is of a format that this release does not know."""


class Unreadable(InputError):
    """The system failed to read a file, which may well be whole."""


def damaged(path: Path | str, cause: str, advice: str = USE_A_COPY) -> Damaged:
    return Damaged(f"{path} is damaged ({cause}); {advice}")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report an error of the system in the block as what it is."""
    try:
        yield
    except OSError as error:
        raise Unreadable(f"{path}: cannot be read: {error.strerror}") from None


@contextmanager
def naming_damage(path: Path | str, advice: str = USE_A_COPY) -> Iterator[None]:
    """Blame a file that no checksum vouches for, since nonsense in it can make anything fail."""
    try:
        yield
    except (CrushformError, MemoryError, ImportError):
        raise
    except Exception as error:
        if getattr(error, "errno", None) or _CALLERS_OWN in getattr(error, "__notes__", ()):
            raise
        if "memory allocation failed" in str(error):  # HDF5's words, in an error of any type
            raise MemoryError(f"{path}: {error}") from None
        cause = " ".join(f"{type(error).__name__}: {error!s:.200}".split())
        raise damaged(path, f"reading it gave {cause}", advice) from error


def unblamed(progress: Callable[[float], None] | None) -> Callable[[float], None]:
    """A caller's function, if any, whose errors `naming_damage` lets through."""

    def call(share: float) -> None:
        try:
            if progress:
                progress(share)
        except Exception as error:
            error.add_note(_CALLERS_OWN)
            raise

    return call
