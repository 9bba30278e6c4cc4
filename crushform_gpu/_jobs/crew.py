"""A cluster's workers as they come and go: which are free, and what share of memory each may take."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from importlib.metadata import version
from operator import attrgetter
from threading import Event
from typing import Any

from distributed import KilledWorker

from crushform_gpu._errors import CrushformError, InputError
from crushform_gpu._jobs import worker
from crushform_gpu._jobs.checkpoints import CheckpointFolder
from crushform_gpu._jobs.dealing import ENGINE_BYTES
from crushform_gpu.kernels.resources import Pool, Room

MOST_LOSSES = 3  # of workers to one task; then it is taken to be their cause
_POLL_SECONDS, _ROLL_CALL_SECONDS = 0.1, 0.5
_PATIENCE_SECONDS = 20  # for a neighbour to say what it shares; it may be busy with another client's task
_log = logging.getLogger("crushform_gpu")


class Lost(Exception):
    """The worker left before its answer came."""


@dataclass
class Member:
    address: str
    host: str
    threads: int
    joined_at: float = field(default_factory=time.monotonic)
    is_listening: bool = True  # Dask pauses a worker that is short of memory, and retires others
    pools: list[Pool] | None = None  # once it has answered
    unfit: CrushformError | None = None  # why it gets no work
    task: Any = None  # its one future
    scenes: range = range(0)
    held: dict[str, float] = field(default_factory=dict)  # [bytes] that its batch may take, by pool


class Crew:
    """Dask would give a worker a task for each of its threads, and never move them. So each task names its worker."""

    def __init__(self, client: Any, folder: CheckpointFolder, backend: str) -> None:
        self._client, self._folder, self._backend = client, folder, backend
        self.members: dict[str, Member] = {}
        self._present: dict[str, Any] = {}
        self._called_at = -math.inf
        self._sizes: dict[str, float] = {}  # [bytes] free in each pool when no batch runs
        self._early_losses = 0
        self._news = Event()
        self._call_roll()

    @property
    def is_working(self) -> bool:
        return any(member.scenes for member in self.members.values())

    def _submit(self, member: Member, *call: Any) -> None:
        member.task = self._client.submit(*call, pure=False, workers=[member.address])
        member.task.add_done_callback(lambda _: self._news.set())

    def _call_roll(self) -> None:
        """Note who is there, and ask the newcomers for their release, which needs none of our code."""
        if time.monotonic() - self._called_at < _ROLL_CALL_SECONDS:
            return
        if (scheduler := self._client.scheduler) is None:
            raise ConnectionError("the scheduler has gone")
        self._present, self._called_at = self._client.sync(scheduler.identity)["workers"], time.monotonic()
        for address, facts in self._present.items():
            if address not in self.members:
                self.members[address] = member = Member(address, facts["host"], facts["nthreads"])
                self._submit(member, version, "crushform-gpu")
            self.members[address].is_listening = facts["status"] == "running"

    def _result(self, member: Member, while_waiting: Callable[[], None]) -> Any:
        """Dask would wait for ever for the result of a worker that leaves while it is fetched."""
        task, member.task = member.task, None
        helper = ThreadPoolExecutor(1)
        fetching = helper.submit(task.result)
        try:
            while member.address in self._present and not wait([fetching], _POLL_SECONDS).done:
                while_waiting()
                self._call_roll()
            if not fetching.done() or isinstance(fetching.exception(), KilledWorker):
                raise Lost
            return fetching.result()
        finally:
            task.cancel()
            helper.shutdown(wait=False)

    def answers(self, while_waiting: Callable[[], None]) -> Iterator[tuple[Member, range, Any]]:
        """After a short wait, the batches that have ended: each with its result, a MemoryError or Lost."""
        self._news.wait(_POLL_SECONDS)
        self._news.clear()
        while_waiting()
        self._call_roll()
        for member in list(self.members.values()):
            has_left = member.address not in self._present
            if member.task is not None and (has_left or member.task.done()):
                scenes, member.scenes, member.held = member.scenes, range(0), {}
                try:
                    answer = self._result(member, while_waiting)
                except (Lost, MemoryError) as error:
                    answer = error
                except (CrushformError, ImportError) as error:
                    if scenes:
                        raise
                    answer = error
                if scenes:
                    yield member, scenes, answer
                else:
                    self._enrol(member, answer)
                del answer  # a batch's file must not be held while the next one comes
            if has_left:
                self.members.pop(member.address, None)
        reasons = [member.unfit for member in self.members.values()]
        if reasons and all(reasons):
            raise next(filter(None, reasons))

    def _enrol(self, member: Member, answer: str | worker.Description | Exception) -> None:
        if isinstance(answer, Lost):
            self._early_losses += 1
            if self._early_losses > MOST_LOSSES and not self._sizes:
                raise CrushformError("worker after worker has died as it started, perhaps for want of memory")
            del self.members[member.address]  # if it is there again, it is a newcomer
        elif isinstance(answer, ImportError):
            advice = "install it on every worker"
            self.dismiss(member, CrushformError(f"a worker cannot run crushform-gpu ({answer}); {advice}"))
        elif isinstance(answer, Exception):
            self.dismiss(member, answer)
        elif answer == (own := version("crushform-gpu")):
            neighbours = sum(other.host == member.host for other in self.members.values())
            self._submit(member, worker.in_engine_thread, worker.describe, self._backend, member.threads, neighbours)
        elif isinstance(answer, str):
            self.dismiss(
                member, InputError(f"a worker has crushform-gpu {answer}, and this is {own}; install the same")
            )
        elif (least := min(answer.pools, key=attrgetter("free"))).free < ENGINE_BYTES / 2 and not self._taken(least):
            self.dismiss(member, InputError(f"a worker has too little memory to run a scene: {least}"))
        elif self._sizes and answer.backend != self._folder.backend:
            reason = f"a worker runs on {answer.backend}, and this run on {self._folder.backend}; choose a --backend"
            self.dismiss(member, InputError(reason))
        else:
            self._folder.run_on(answer.backend)
            member.pools = answer.pools
            for pool in answer.pools:  # the last to start sees what all the processes take
                self._sizes[pool.key] = min(self._sizes.get(pool.key, math.inf), pool.free + self._taken(pool))

    def dismiss(self, member: Member, reason: Exception) -> None:
        """It gets no more work. When that goes for all, the first reason is the run's error."""
        member.unfit = reason if isinstance(reason, CrushformError) else CrushformError("a worker is out of memory")
        if not all(own.unfit for own in self.members.values()):
            _log.warning(f"{member.address} is not used: {member.unfit}")

    def _taken(self, pool: Pool) -> float:
        return sum(member.held.get(pool.key, 0) for member in self.members.values())

    def free_members(self) -> Iterator[tuple[Member, list[Pool]]]:
        """Each with its even share of its pools, if the batches that were begun before it came have left that."""
        members, now = [member for member in self.members.values() if not member.unfit], time.monotonic()
        starting = {own.host for own in members if own.pools is None and now - own.joined_at < _PATIENCE_SECONDS}
        sharers = Counter(pool.key for member in members for pool in member.pools or ())
        for member in members:
            if member.pools and member.task is None and member.is_listening and member.host not in starting:
                shares = [pool._replace(free=self._sizes[pool.key] // sharers[pool.key]) for pool in member.pools]
                if all(self._taken(share) + share.free <= self._sizes[share.key] for share in shares):
                    yield member, shares

    def give(self, member: Member, shares: list[Pool], scenes: range, needs: Room, *call: Any) -> None:
        """`call` is the task and its arguments."""
        member.scenes = scenes
        member.held = {own.key: min(own.free, (needs.device or 0) if own.is_device else needs.host) for own in shares}
        self._submit(member, worker.in_engine_thread, *call)
