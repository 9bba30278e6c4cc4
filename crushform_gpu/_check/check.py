"""Every backend's trial, and a verdict on each."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from crushform_gpu._check.agreement import Finding, compare
from crushform_gpu._check.process import Failure, Trial, TrialProcess
from crushform_gpu._check.trial import Device, Outcome, Speed, trial
from crushform_gpu._errors import InputError, unknown_name
from crushform_gpu.kernels.devices import BACKENDS

_NAMED = [backend for backend in BACKENDS if backend != "auto"]
_LONGEST_TIMEOUT_SECONDS = 86_400


@dataclass
class Result:
    backend: str
    device: Device | None = None
    error: str = ""
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)  # none for the CPU, or if the CPU has failed
    speeds: dict[str, Speed] = field(default_factory=dict)

    @property
    def is_absent(self) -> bool:
        return self.device is None and not self.error

    @property
    def is_bad(self) -> bool:
        return bool(self.error) or not all(finding.agrees for finding in self.findings)


def check(
    asked: Sequence[str], timeout_seconds: float, tell: Callable[[str], None], trial: Trial = trial
) -> list[Result]:
    """Of the CPU, and then of the backends asked for, or of all. One that is asked for and is not there has failed."""
    for backend in asked:
        if backend not in _NAMED:
            raise unknown_name("backend", backend, _NAMED)
    if not 0 < timeout_seconds <= _LONGEST_TIMEOUT_SECONDS:
        raise InputError(f"--timeout takes seconds above 0, up to {_LONGEST_TIMEOUT_SECONDS}, not {timeout_seconds}")
    results = {backend: Result(backend) for backend in dict.fromkeys(["cpu", *(asked or _NAMED)])}
    with tempfile.TemporaryDirectory(prefix="crushform-", ignore_cleanup_errors=True) as logs, ExitStack() as stack:
        running = {}
        for backend in results:
            running[backend] = TrialProcess(trial, backend, Path(logs, f"{backend}.log"), timeout_seconds)
            stack.callback(running[backend].kill)
        _run_trials(running, results, tell)
    for backend in asked:
        if results[backend].is_absent:
            results[backend].error = "no such device or driver was found"
    cpu, *others = results.values()
    for result in others:
        if result.outcomes and cpu.outcomes:
            result.findings = compare(result.outcomes, cpu.outcomes)
    return [cpu, *others]


def _run_trials(running: dict[str, TrialProcess], results: dict[str, Result], tell: Callable[[str], None]) -> None:
    """The backends compile and run the small scenes side by side, and are then timed one at a time."""

    @contextmanager
    def noting_failure(backend: str) -> Iterator[Result]:
        try:
            yield results[backend]
        except Failure as failure:
            results[backend].error = str(failure)
            del running[backend]

    for process in running.values():
        process.ask()
    for backend, process in list(running.items()):
        with noting_failure(backend) as result:
            result.device = process.answer()
            if result.device:
                process.ask()
            else:
                running.pop(backend).kill()
    tell(f"running on {', '.join(running) or 'nothing'}; the first time, kernels are compiled")
    for backend, process in list(running.items()):
        with noting_failure(backend) as result:
            result.outcomes = process.answer()
    for backend, process in list(running.items()):
        tell(f"timing {backend}")
        with noting_failure(backend) as result:
            process.ask()
            result.speeds = process.answer()
            process.finish()
