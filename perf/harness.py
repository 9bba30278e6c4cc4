"""Timing, and what a benchmark reports."""

import hashlib
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array


@dataclass(frozen=True)
class Options:
    backend: str
    rounds: int
    scale: float  # of every size; under 1 for a quick check that all of it runs and agrees
    by_stage: bool = False  # wait for each of a GPU's kernels, which times them and slows the whole

    def sized(self, count: int) -> int:
        return max(1, round(count * self.scale))


@dataclass
class Report:
    figures: dict[str, Any] = field(default_factory=dict)
    targets: dict[str, tuple[str, bool]] = field(
        default_factory=dict
    )  # by figure: the target in words, and if it is met
    stages: dict[str, float] = field(default_factory=dict)  # [s]

    def add(self, name: str, value: Any, at_least: float | None = None, under: float | None = None) -> None:
        self.figures[name] = value
        if at_least is not None:
            self.targets[name] = (f"at least {at_least:g}", bool(value >= at_least))
        if under is not None:
            self.targets[name] = (f"under {under:g}", bool(value < under))


class Stopwatch:
    """Times rounds of work. The device is drained before the clock is read."""

    def __init__(self) -> None:
        self.seconds: list[float] = []
        self._stages: list[dict[str, float]] = []

    @contextmanager
    def round(self) -> Iterator[None]:
        from crushform_gpu.kernels import launch, runtime

        launch.kernel_seconds.clear()
        begun = time.perf_counter()
        yield
        if runtime.started.backend:
            runtime.synchronise()
        self.seconds.append(time.perf_counter() - begun)
        self._stages.append(launch.kernel_seconds | {"Python": self.seconds[-1] - sum(launch.kernel_seconds.values())})

    @property
    def median(self) -> float:
        """[s] The first round compiles and warms up, and does not count."""
        return statistics.median(self.seconds[1:])

    @property
    def stages(self) -> dict[str, float]:
        medians = {name: statistics.median(r.get(name, 0) for r in self._stages[1:]) for name in self._stages[-1]}
        return dict(sorted(medians.items(), key=lambda item: -item[1]))


def seconds_of(work: Callable[[], Any]) -> float:
    begun = time.perf_counter()
    work()
    return time.perf_counter() - begun


def peak_gib(who: int = resource.RUSAGE_SELF) -> float:
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 2**30


def state_hash(*arrays: Array) -> str:
    """Printed beside a speed, so that a change that alters results does not pass for a mere speed-up."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).tobytes())
    return digest.hexdigest()[:12]


def require(agrees: bool, what: str) -> None:
    if not agrees:
        raise SystemExit(f"the results disagree: {what}")
