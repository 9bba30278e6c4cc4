"""What a Dask worker does. It needs no file that the client has: the plan comes, and a batch goes, as bytes."""

import pickle
import tempfile
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
from distributed import get_worker

from crushform_gpu._inputs.plan import Plan
from crushform_gpu._jobs.checkpoints import STOP_MARKER, batch_path
from crushform_gpu.kernels import resources

# Taichi belongs to the thread that started it, and a worker may have many.
_engine_thread = ThreadPoolExecutor(1, "crushform")


@dataclass(frozen=True)
class Description:
    backend: str
    pools: list[resources.Pool]


def in_engine_thread(task: Callable[..., Any], *arguments: Any) -> Any:
    memory = get_worker().memory_manager
    # At the first of these shares of its limit Dask gives the worker no more tasks, and at the second it kills it.
    share = memory.memory_pause_fraction or dask.config.get("distributed.worker.memory.terminate") or 1
    return _engine_thread.submit(_within, share * (memory.memory_limit or 0), task, *arguments).result()


def _within(limit: float, task: Callable[..., Any], *arguments: Any) -> Any:
    resources.worker_limit = limit
    try:
        return task(*arguments)
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # Dask keeps the error, which must not keep the batch's memory
        raise
    finally:
        resources.worker_limit = None


def pack(plan: Plan) -> bytes:
    return pickle.dumps((plan.scenario, plan.assets))


def describe(backend: str, threads: int, neighbours: int) -> Description:
    """The workers of a host split its cores, but each may use as many as Dask has given it threads."""
    from crushform_gpu._jobs import batch  # noqa: F401  # what it imports takes memory too
    from crushform_gpu.kernels import runtime

    backend = runtime.start(backend, max(threads, resources.usable_cores() // neighbours))
    return Description(backend, resources.pools(backend))


def check_start(packed: bytes, scenes: range, backend: str) -> None:
    """Refuses vehicles that start overlapping."""
    from crushform_gpu._jobs import batch

    batch.start(Plan(*pickle.loads(packed)), scenes, backend)


def run_remote(packed: bytes, scenes: range, backend: str) -> bytes:
    """The batch's file."""
    from crushform_gpu._engine.device import kept_tiles
    from crushform_gpu._jobs import batch

    with tempfile.TemporaryDirectory(prefix="crushform-") as folder:
        path = Path(folder, "batch.h5")
        simulation = batch.start(Plan(*pickle.loads(packed)), scenes, backend)
        batch.finish(simulation, None)
        batch.keep(simulation, path)
        del simulation  # before its file is in memory too
        kept_tiles.release()
        return path.read_bytes()


def run_local(packed: bytes, scenes: range, backend: str, folder: Path, checkpoint_seconds: float | None) -> None:
    """On the client's own machine, the batch and its checkpoints go straight into the run's folder."""
    from crushform_gpu._jobs import batch

    checkpoint, done = batch_path(folder, scenes, "checkpoint"), batch_path(folder, scenes, "done")
    should_stop = (folder / STOP_MARKER).exists
    if should_stop() or done.exists():
        return
    simulation = batch.start(Plan(*pickle.loads(packed)), scenes, backend, checkpoint if checkpoint.exists() else None)
    if batch.finish(simulation, batch.Checkpointing(checkpoint, checkpoint_seconds, should_stop)):
        batch.keep(simulation, done)
