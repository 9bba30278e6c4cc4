"""A run's batches dealt to Dask workers: each is cut for a worker that is free, and a lost worker's is dealt again."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

from crushform_gpu._errors import CrushformError
from crushform_gpu._files import replacing
from crushform_gpu._jobs import worker
from crushform_gpu._jobs.checkpoints import STOP_MARKER, CheckpointFolder, batch_path
from crushform_gpu._jobs.connecting import local_client, remote_client, worker_environments
from crushform_gpu._jobs.crew import MOST_LOSSES, Crew, Lost
from crushform_gpu._jobs.dealing import Dealer, start_differs_by_scene
from crushform_gpu._jobs.options import Options
from crushform_gpu._jobs.stopping import StopRequest
from crushform_gpu._runfile.checksums import is_sealed
from crushform_gpu._runfile.faults import damaged
from crushform_gpu.kernels.resources import Room, host_memory

_BATCHES_PER_WORKER = 2  # more would lose less to a slow or killed worker, but each repeats every step's launches
_LEAST_REMOTE_BATCHES = 16  # a job queue's other workers may be yet to come
_MOST_REMOTE_BYTES = 1 << 30  # in a batch, whose file passes through the client's memory
_COPIES_IN_TRANSIT = 3  # of that file, at either end
_log = logging.getLogger("crushform_gpu")


def run_on_cluster(folder: CheckpointFolder, options: Options, stop: StopRequest) -> None:
    """Returns once every scene is in a finished batch in the folder."""
    environments = worker_environments(options.workers, options.backend) if options.workers else []
    try:
        with local_client(environments) if options.scheduler is None else remote_client(options.scheduler) as client:
            _ClusterRun(client, folder, options, stop).run()
    except (CancelledError, OSError, RuntimeError) as error:
        stop.honour()  # the signal may have ended a worker that was still starting
        raise CrushformError(
            f"the cluster failed ({type(error).__name__}: {error}); --resume keeps the finished batches"
        ) from error


class _ClusterRun:
    def __init__(self, client: Any, folder: CheckpointFolder, options: Options, stop: StopRequest) -> None:
        self._folder, self._options, self._stop = folder, options, stop
        self._is_local = options.scheduler is None
        self._crew = Crew(client, folder, options.backend)
        if not self._crew.members:
            _log.warning(f"the scheduler at {options.scheduler} has no workers yet; waiting for one")
        # As a task, it outlives the workers that hold it.
        self._packed = client.submit(bytes, worker.pack(folder.plan), pure=False)
        self._most_remote_bytes = min(_MOST_REMOTE_BYTES, host_memory().free / _COPIES_IN_TRANSIT)

    def run(self) -> None:
        folder, plan, most_scenes = self._folder, self._folder.plan, self._options.batch_scenes
        if not folder.is_begun:
            alike = [] if start_differs_by_scene(plan) else [range(1, plan.scene_count)]
            list(self._share_out(Dealer(plan, most_scenes, alike, []), worker.check_start))
        folder.prepare()
        done = folder.batches("done")
        begun = [scenes for scenes in folder.batches("checkpoint") if scenes not in done]
        dealer = Dealer(plan, most_scenes, done, begun if self._is_local else [])  # only ours can read a checkpoint
        task = worker.run_local if self._is_local else worker.run_remote
        where = (folder.path.resolve(), self._options.checkpoint_seconds) if self._is_local else ()
        scenes_done = sum(map(len, done))
        for scenes in self._share_out(dealer, task, *where):
            if batch_path(folder.path, scenes, "done").exists():
                batch_path(folder.path, scenes, "checkpoint").unlink(missing_ok=True)
                scenes_done += len(scenes)
                self._options.progress(scenes_done / plan.scene_count)

    def _pass_on_stop(self) -> None:
        if not (self._is_local and self._folder.is_begun):
            self._stop.honour()
        elif self._stop.is_made():
            (self._folder.path / STOP_MARKER).touch()

    def _share_out(self, dealer: Dealer, task: Callable[..., Any], *arguments: Any) -> Iterator[range]:
        """Yields each batch as its task ends."""
        crew, losses = self._crew, Counter[int]()
        while crew.is_working or (dealer and not self._stop.is_made()):
            for member, shares in crew.free_members():
                if dealer and not self._stop.is_made():
                    room = Room.within(shares)
                    scenes = self._cut(dealer, room)
                    call = (task, self._packed, scenes, self._folder.backend, *arguments)
                    crew.give(member, shares, scenes, dealer.needs(scenes, room), *call)
            for member, scenes, answer in crew.answers(self._pass_on_stop):
                if isinstance(answer, Lost):
                    losses[scenes.start] += 1
                    self._deal_again(dealer, scenes, losses[scenes.start])
                elif not isinstance(answer, MemoryError):
                    if answer is not None:
                        self._keep(scenes, answer)
                    yield scenes
                elif len(scenes) > 1:
                    dealer.halve(scenes, answer, self._kept(scenes, "checkpoint"))
                else:  # a larger worker may manage
                    crew.dismiss(member, answer)
                    self._deal_again(dealer, scenes, 0)
                del answer  # a batch's file must not be held while the next one comes
        self._stop.honour()

    def _cut(self, dealer: Dealer, room: Room) -> range:
        least_batches = _BATCHES_PER_WORKER * len(self._crew.members)
        least_batches = least_batches if self._is_local else max(least_batches, _LEAST_REMOTE_BATCHES)
        most_scenes = self._options.batch_scenes or math.ceil(self._folder.plan.scene_count / least_batches)
        most_bytes = math.inf if self._is_local else min(self._most_remote_bytes, room.host / _COPIES_IN_TRANSIT)
        return dealer.next_batch(room, most_scenes, most_bytes)

    def _kept(self, scenes: range, state: str) -> Path | None:
        """The file that one of our own workers has left of a batch."""
        path = batch_path(self._folder.path, scenes, state)
        return path if self._is_local and self._folder.is_begun and path.exists() else None

    def _deal_again(self, dealer: Dealer, scenes: range, losses: int) -> None:
        if losses > MOST_LOSSES:
            raise CrushformError(
                "a batch has lost worker after worker, perhaps for want of memory; try a smaller --batch-scenes"
            )
        if self._kept(scenes, "checkpoint") or self._kept(scenes, "done"):
            dealer.begun.append(scenes)
        else:
            dealer.give_back(scenes)

    def _keep(self, scenes: range, contents: bytes) -> None:
        folder = self._folder
        with replacing(done := batch_path(folder.path, scenes, "done"), durable=True) as temporary:
            temporary.write_bytes(contents)
            if not is_sealed(temporary):
                raise damaged(done, "it came so from its worker", "it was not kept, so --resume will redo it")
            for begun in folder.batches("checkpoint"):  # of a run that was begun elsewhere, and was cut otherwise
                if begun.start < scenes.stop and scenes.start < begun.stop:
                    batch_path(folder.path, begun, "checkpoint").unlink()
