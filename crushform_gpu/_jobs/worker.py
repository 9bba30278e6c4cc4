"""What a Dask worker does. It needs no file that the client has: the plan comes, and a batch goes, as bytes."""

import pickle
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from crushform_gpu._inputs.plan import Plan
from crushform_gpu._jobs.checkpoints import STOP_MARKER, batch_path
from crushform_gpu._jobs.dealing import Room, free_room

# Taichi belongs to the thread that started it, and a worker may have many.
_engine_thread = ThreadPoolExecutor(1, "crushform")


@dataclass(frozen=True)
class Description:
    backend: str
    room: Room
    release: str


def in_engine_thread(task: Callable[..., Any], *arguments: Any) -> Any:
    return _engine_thread.submit(task, *arguments).result()


def pack(plan: Plan) -> bytes:
    return pickle.dumps((plan.scenario, plan.assets))


def describe(backend: str) -> Description:
    from crushform_gpu.kernels import runtime

    backend = runtime.start(backend)
    return Description(backend, free_room(backend), version("crushform-gpu"))


def check_start(packed: bytes, scenes: range, backend: str) -> None:
    """Refuses vehicles that start overlapping."""
    from crushform_gpu._jobs import batch

    batch.start(Plan(*pickle.loads(packed)), scenes, backend)


def run_remote(packed: bytes, scenes: range, backend: str) -> bytes:
    """The batch's file."""
    from crushform_gpu._jobs import batch

    with tempfile.TemporaryDirectory(prefix="crushform-") as folder:
        path = Path(folder, "batch.h5")
        simulation = batch.start(Plan(*pickle.loads(packed)), scenes, backend)
        batch.finish(simulation, None)
        batch.keep(simulation, path)
        del simulation  # before its file is in memory too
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
