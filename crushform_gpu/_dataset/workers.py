"""Dealing a data set's vehicles to processes."""

import math
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from crushform_gpu._arrays import Array
from crushform_gpu._dataset.folder import Folder, Recipe
from crushform_gpu._dataset.shooting import Shooting
from crushform_gpu._errors import CrushformError
from crushform_gpu._runfile.run import open_run
from crushform_gpu.kernels import resources

_WORKER_BYTES, _PIXEL_BYTES = 384 << 20, 100  # of a process with its kernels and a model, and of its pictures


def in_workers(run: Path, folder: Path, recipe: Recipe, chunks: list[Array], count: int) -> Iterator[int]:
    """Yields the number of vehicles in each chunk as it is finished."""
    count = min(count, len(chunks))
    if not (count := resources.fitting_workers(count, _WORKER_BYTES + _PIXEL_BYTES * math.prod(recipe.size))):
        with open_run(run) as source:
            yield from map(Shooting(source, Folder(folder), recipe).write, chunks)
        return
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _begin, (resources.threads_each(count),))
    try:
        with _ctrl_c_blocked():
            counts = pool.map(_write, [(run, folder, recipe)] * len(chunks), chunks)
        yield from counts
    except BrokenProcessPool:
        raise CrushformError(
            f"{folder}: a worker ended early, and the same call goes on from here. It may have run out of memory; "
            'or in a script, the call must be under `if __name__ == "__main__":`'
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """A process that is started meanwhile keeps it blocked, also while it imports."""
    if sys.platform == "win32":
        yield
        return
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


def _begin(threads: int) -> None:
    os.environ["CRUSHFORM_THREADS"] = str(threads)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A parent that is killed cannot stop its workers, and they must not write beside the next attempt."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@cache
def _shooting(run: Path, folder: Path, recipe: Recipe) -> Shooting:
    return Shooting(open_run(run), Folder(folder), recipe)


def _write(job: tuple[Path, Path, Recipe], bodies: Array) -> int:
    return _shooting(*job).write(bodies)
