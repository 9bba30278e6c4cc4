"""Progress on standard error: a bar in a terminal, and a few plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LEAST_GAP_SECONDS, _MOST_GAP_SECONDS = 2.0, 300.0  # between plain lines, which otherwise come at each tenth


@contextmanager
def showing_progress(doing: str) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the share done."""
    if not sys.stderr.isatty():
        yield _PlainLines(doing).show
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(doing, total=1)
        yield lambda share: bar.update(task, completed=share)


class _PlainLines:
    def __init__(self, doing: str) -> None:
        self._doing = doing
        self._begun = self._shown_at = time.monotonic()
        self._shown_share = 0.0

    def show(self, share: float) -> None:
        now = time.monotonic()
        gap = _LEAST_GAP_SECONDS if share >= self._shown_share + 0.1 else _MOST_GAP_SECONDS
        if now - self._shown_at >= gap or share == 1 > self._shown_share:
            print(f"{self._doing}: {int(share * 100)}% after {now - self._begun:.0f} s", file=sys.stderr, flush=True)
            self._shown_at, self._shown_share = now, share
