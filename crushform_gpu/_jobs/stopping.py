"""Ctrl-C and SIGTERM as a request to stop at the next safe point."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

from crushform_gpu._errors import CrushformError


class Stopped(CrushformError):
    """A run was asked to stop, and has kept its work."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(message)
        self.signal_number = signal_number


@dataclass
class StopRequest:
    signal_number: int = 0

    def is_made(self) -> bool:
        return self.signal_number != 0

    def honour(self) -> None:
        """Raise, if the request has been made. Call it only where the work so far is on the disk."""
        if self.is_made():
            cause = "Ctrl-C" if self.signal_number == signal.SIGINT else "SIGTERM"
            raise Stopped(
                self.signal_number,
                f"stopped by {cause}; to go on from its checkpoint, run the same command with --resume (resume=True)",
            )


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """A second Ctrl-C stops at once. Only the main thread gets signals, and one that is ignored stays so."""
    request = StopRequest()

    def note(number: int, _frame: FrameType | None) -> None:
        if number == request.signal_number == signal.SIGINT:
            raise KeyboardInterrupt
        request.signal_number = number

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {n: signal.signal(n, note) for n in numbers if signal.getsignal(n) not in (signal.SIG_IGN, None)}
    try:
        yield request
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
