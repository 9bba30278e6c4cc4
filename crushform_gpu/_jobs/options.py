"""How a run is carried out, as opposed to what it simulates. None of it but the backend changes a result."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec

from crushform_gpu._errors import InputError, unknown_name
from crushform_gpu.kernels.devices import BACKENDS

MOST_WORKERS = 256


@dataclass(frozen=True)
class Options:
    backend: str
    workers: int | None
    scheduler: str | None
    batch_scenes: int | None
    checkpoint_seconds: float | None
    progress: Callable[[float], None]

    @property
    def uses_cluster(self) -> bool:
        return self.workers is not None or self.scheduler is not None

    def check(self) -> None:
        if self.backend not in BACKENDS:
            raise unknown_name("backend", self.backend, BACKENDS)
        for flag, count in (("--workers", self.workers), ("--batch-scenes", self.batch_scenes)):
            if count is not None and not (isinstance(count, numbers.Integral) and count > 0):
                raise InputError(f"{flag} takes a whole number above 0, not {count!r}")
        if (self.workers or 0) > MOST_WORKERS:
            raise InputError(
                f"--workers starts at most {MOST_WORKERS} processes; join a larger cluster with --scheduler"
            )
        seconds = self.checkpoint_seconds
        if seconds is not None and not (isinstance(seconds, numbers.Real) and 0 <= seconds <= math.inf):
            raise InputError(f"--checkpoint-seconds takes a number from 0 up, not {seconds!r}")
        if self.workers is not None and self.scheduler is not None:
            raise InputError("--workers starts a cluster and --scheduler joins one; give one of them, not both")
        if self.scheduler is not None and seconds is not None:
            raise InputError("--checkpoint-seconds does not apply with --scheduler, where each finished batch is kept")
        if self.uses_cluster and not find_spec("distributed"):
            raise InputError('--workers and --scheduler need the cluster extra: pip install ".[cluster]" in a clone')
