"""The run that a view is asked of: a path, or one that is open already."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeAlias

from crushform_gpu._errors import InputError
from crushform_gpu._files import usable_path
from crushform_gpu._runfile.run import Run, open_run

FilePath: TypeAlias = str | os.PathLike[str]


@contextmanager
def opened(run: Run | FilePath, output: FilePath) -> Iterator[Run]:
    """A run that was given open is left open."""
    if not isinstance(run, Run | str | os.PathLike):
        raise InputError(f"run takes a run file's path or an open Run, not a {type(run).__name__}; save a World first")
    with nullcontext(run) if isinstance(run, Run) else open_run(run) as source:
        if usable_path(output).exists() and Path(source._path).exists() and Path(output).samefile(source._path):
            raise InputError(f"{output}: this is the run file itself; choose another name")
        with source._file.blamed():
            yield source


def check_types(kind: Any, words: str, **arguments: object) -> None:
    """Refuse any that is neither of this kind nor None."""
    for name, value in arguments.items():
        if value is not None and not isinstance(value, kind):
            raise InputError(f"{name} takes {words}, not {value!r:.60}")


def output_path(output: FilePath) -> Path:
    if not isinstance(output, str | os.PathLike) or not str(output):
        raise InputError(f"output takes a path, not {output!r:.60}")
    return usable_path(output)
