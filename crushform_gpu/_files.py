"""Writing output so that a failure never harms what was there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from crushform_gpu._errors import CrushformError, InputError

if TYPE_CHECKING:
    import pandas as pd


def check_output(path: Path, force: bool) -> None:
    """Refuse, before any work, a path that cannot be written or should not be."""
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


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path beside `path`, with its suffix, which takes its place once the block has ended well."""
    temporary = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise CrushformError(f"{path}: cannot be written: {cause}; nothing was replaced") from None
    finally:
        temporary.unlink(missing_ok=True)


def write_csv(table: "pd.DataFrame", target: Path | TextIO) -> None:
    """CSV in which text that a spreadsheet would run as a formula is marked as text, by a leading apostrophe."""
    safe = table.copy(deep=False)
    for name in table.select_dtypes(["object", "string"]):
        is_formula = table[name].str.match(r"\s*[=+\-@]|[\t\r]", na=False)
        if is_formula.any():
            safe[name] = table[name].mask(is_formula, "'" + table[name])
    safe.columns = ["'" + name if name.lstrip()[:1] in tuple("=+-@") else name for name in table.columns]
    safe.to_csv(target, index=False, lineterminator="\n")
