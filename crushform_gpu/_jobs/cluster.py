"""A run's batches dealt to Dask workers. The scheduler gives a lost worker's batch to another."""

import logging
import math
import queue
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from distributed import KilledWorker

from crushform_gpu._errors import CrushformError, InputError
from crushform_gpu._files import replacing
from crushform_gpu._jobs import worker
from crushform_gpu._jobs.checkpoints import STOP_MARKER, CheckpointFolder, batch_path
from crushform_gpu._jobs.connecting import local_client, remote_client, worker_environments
from crushform_gpu._jobs.dealing import Room, deal, start_differs_by_scene
from crushform_gpu._jobs.options import Options
from crushform_gpu._jobs.stopping import StopRequest
from crushform_gpu._runfile.checksums import is_sealed
from crushform_gpu._runfile.opening import damaged

_BATCHES_PER_WORKER = 2  # more would lose less to a slow or killed worker, but each repeats every step's launches
_LEAST_REMOTE_BATCHES = 16  # a job queue's other workers may be yet to come
_MOST_REMOTE_BYTES = 1 << 30  # in a batch, whose file passes through the client's memory
_POLL_SECONDS = 0.1
_log = logging.getLogger("crushform_gpu")


def run_on_cluster(folder: CheckpointFolder, options: Options, stop: StopRequest) -> None:
    """Returns once every scene is in a finished batch in the folder."""
    environments = worker_environments(options.workers, options.backend) if options.workers else []
    try:
        with local_client(environments) if options.scheduler is None else remote_client(options.scheduler) as client:
            batches = _batches(client, folder, options, stop, environments)
            _run_batches(client, folder, options, stop, batches)
    except (KilledWorker, CancelledError, OSError, ImportError, RuntimeError) as error:
        stop.honour()  # the signal may have ended a worker that was still starting
        raise CrushformError(_explained(error)) from error


def _explained(error: Exception) -> str:
    if isinstance(error, KilledWorker):
        return "a batch has lost worker after worker, perhaps for want of memory; try a smaller --batch-scenes"
    if isinstance(error, ImportError):
        return f"a worker cannot run crushform-gpu ({error}); install it on every worker"
    return f"the cluster failed ({type(error).__name__}: {error}); --resume keeps the finished batches"


def _submit(client: Any, task: Callable[..., Any], *arguments: Any, priority: int = 0) -> Any:
    return client.submit(worker.in_engine_thread, task, *arguments, pure=False, priority=priority)


def _as_finished(futures: list[Any], while_waiting: Callable[[], None]) -> Iterator[tuple[int, Any]]:
    """Each future's place in the list and its result, which the cluster may then forget."""
    finished: queue.SimpleQueue[int] = queue.SimpleQueue()
    for number, future in enumerate(futures):
        future.add_done_callback(lambda _, number=number: finished.put(number))
    for _ in futures:
        ready = None
        while ready is None:
            while_waiting()
            with suppress(queue.Empty):
                ready = finished.get(timeout=_POLL_SECONDS)
        yield ready, futures[ready].result()
        futures[ready].release()


def _batches(
    client: Any, folder: CheckpointFolder, options: Options, stop: StopRequest, environments: list[dict[str, str]]
) -> list[range]:
    """Those still to run, sized for the worker that answers first. Its backend becomes every worker's."""
    if not client.nthreads():
        _log.warning(f"the scheduler at {options.scheduler} has no workers yet; waiting for one")
    [(_, first)] = _as_finished([_submit(client, worker.describe, options.backend)], stop.honour)
    if first.release != (own := version("crushform-gpu")):
        raise InputError(f"the workers have crushform-gpu {first.release}, and this is {own}; install the same")
    folder.run_on(first.backend)
    hosts = Counter(address.rpartition(":")[0] for address in client.nthreads())
    host, device = first.room.host / max(hosts.values(), default=1), first.room.device
    least_batches = _BATCHES_PER_WORKER * len(environments)
    if not environments:
        host = min(host, _MOST_REMOTE_BYTES)
        least_batches = max(_BATCHES_PER_WORKER * hosts.total(), _LEAST_REMOTE_BATCHES)
    elif device is not None:
        device /= max(Counter(own.get("CUDA_VISIBLE_DEVICES") for own in environments).values())
    done = folder.batches("done")
    begun = [scenes for scenes in folder.batches("checkpoint") if scenes not in done]
    most_scenes = options.batch_scenes or math.ceil(folder.plan.scene_count / least_batches)
    return begun + deal(folder.plan, Room(host, device), most_scenes, done + begun)


def _run_batches(
    client: Any, folder: CheckpointFolder, options: Options, stop: StopRequest, batches: list[range]
) -> None:
    plan, backend, is_local = folder.plan, folder.backend, options.scheduler is None
    packed = client.submit(bytes, worker.pack(plan), pure=False)  # as a task, it outlives the workers that hold it
    if not folder.is_begun:
        doubtful = batches if start_differs_by_scene(plan) else batches[:1]
        list(_as_finished([_submit(client, worker.check_start, packed, own, backend) for own in doubtful], stop.honour))
    folder.prepare()
    task = worker.run_local if is_local else worker.run_remote
    where = (folder.path.resolve(), options.checkpoint_seconds) if is_local else ()
    futures = [_submit(client, task, packed, own, backend, *where, priority=-n) for n, own in enumerate(batches)]

    def pass_on_stop() -> None:
        if not is_local:
            stop.honour()
        elif stop.is_made():
            (folder.path / STOP_MARKER).touch()

    scenes_done = sum(map(len, folder.batches("done")))
    for number, contents in _as_finished(futures, pass_on_stop):
        scenes = batches[number]
        done = batch_path(folder.path, scenes, "done")
        if not is_local:
            with replacing(done, durable=True) as temporary:
                temporary.write_bytes(contents)
                if not is_sealed(temporary):
                    raise damaged(done, "it came so from its worker", "it was not kept, so --resume will redo it")
        if done.exists():
            batch_path(folder.path, scenes, "checkpoint").unlink(missing_ok=True)
            scenes_done += len(scenes)
            options.progress(scenes_done / plan.scene_count)
    stop.honour()
