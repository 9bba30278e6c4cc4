"""A trial in a process of its own: a process has one backend, and a bad driver may crash or hang it."""

import multiprocessing
import os
import signal
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from crushform_gpu._errors import CrushformError

Trial = Callable[[str], Iterator[Any]]
_LOG_LINES = 6  # the most that a failure shows


class Failure(Exception):
    """Why a process gave no answer."""


class TrialProcess:
    """It works towards an answer only once asked, so that the others are idle while one is timed."""

    def __init__(self, trial: Trial, backend: str, log: Path, timeout_seconds: float) -> None:
        context = multiprocessing.get_context("spawn")
        self._log, self._timeout_seconds = log, timeout_seconds
        self._pipe, theirs = context.Pipe()
        log.touch()
        self._process = context.Process(target=_serve, args=(trial, backend, theirs, log), daemon=True)
        self._process.start()
        theirs.close()

    def ask(self) -> None:
        with suppress(OSError):  # it has died, which `answer` reports
            self._pipe.send(True)

    def answer(self) -> Any:
        try:
            if not self._pipe.poll(self._timeout_seconds):
                raise self._hang()
            answer = self._pipe.recv()
        except (EOFError, OSError):
            self.finish()
            raise self._failure("it ended with no answer") from None
        if isinstance(answer, Failure):
            raise self._failure(str(answer))
        return answer

    def finish(self) -> None:
        """Let it exit. A driver that aborts then would spoil a run's exit code too."""
        self._pipe.close()
        self._process.join(self._timeout_seconds)
        code = self._process.exitcode
        if code is None:
            raise self._hang()
        if code:
            raise self._failure(f"it crashed: {signal.strsignal(-code)}" if code < 0 else f"it exited with code {code}")

    def kill(self) -> None:
        self._process.kill()
        self._process.join(1)  # a process that is stuck in a driver may never end

    def _hang(self) -> Failure:
        return self._failure(f"it gave no answer in {self._timeout_seconds:g} s, and was stopped (see --timeout)")

    def _failure(self, cause: str) -> Failure:
        self.kill()
        lines = [line.strip() for line in self._log.read_text(errors="replace").splitlines() if line.strip()]
        if len(lines) > _LOG_LINES:  # a driver's message comes before its stack trace, and Python's after
            lines = [*lines[: _LOG_LINES // 2], "...", *lines[-_LOG_LINES // 2 :]]
        return Failure("\n".join([cause, *lines]))


def _serve(trial: Trial, backend: str, pipe: Connection, log: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the command ends this process
    with log.open("ab") as stream:
        for descriptor in (1, 2):  # drivers write to these directly
            os.dup2(stream.fileno(), descriptor)
    answers = trial(backend)
    with suppress(EOFError, ConnectionError):  # nothing more is asked
        while pipe.recv():
            try:
                answer = next(answers)
            except CrushformError as error:
                answer = Failure(str(error))
            except Exception as error:
                answer = Failure("".join(traceback.format_exception_only(error)).strip())
            pipe.send(answer)
