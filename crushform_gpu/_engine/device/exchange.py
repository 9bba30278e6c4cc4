"""The one wait of a step: phases are launched, and then their counts, reports and hits come back together."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu.kernels import resources, runtime
from crushform_gpu.kernels.messages import HitRow, Report
from crushform_gpu.kernels.outbox import CLEARED, pack_outbox
from crushform_gpu.kernels.records import ints
from crushform_gpu.kernels.state import Counts, State
from crushform_gpu.kernels.tables import Table

_HostCounts = Counts.structure()
_TALLIED = [name for name in CLEARED if name not in ("reports", "paused")]
_NO_REPORTS, _NO_HITS = Report.rows(0), HitRow.rows(0)
_LEAST_OUTBOX = 1 << 9  # [words]
_PAIR_BYTES, _CONTACT_BYTES, _SAVING_BYTES, _CHECKED_FROM = 8, 800, 1 << 25, 1 << 24
_log = logging.getLogger("crushform_gpu")
_NOTICES = {  # given once for a world; its `counts` go on counting
    "poses_too_fast": (
        "a posed vehicle keeps moving at over 200 m/s, so each pose is taken as a new appearance and makes no hit; "
        "between two poses, make as many steps as the simulator's tick lasts"
    ),
    "velocities_at_odds": (
        "a pose's vx and vy disagree with its move, and count in its place; they must be m/s along the world's axes, "
        "and the steps between two poses must last as long as the simulator's tick"
    ),
    "collisions_unplaced": "collide named a vehicle that has had no pose, so that pair makes no hit",
    "rows_refused": "a tensor on the device held a number that is not finite or is out of range; that row was left out",
}


class Phase(NamedTuple):
    """Kernels that are launched together. One that finds a table too small changes nothing and stalls the rest."""

    launch: Callable[[], None]
    make_room: Callable[[], None] | None = None


class Answers(NamedTuple):
    reports: Array  # on the CPU, the next launch writes over them
    hits: Array
    is_paused: bool  # some of the hits have yet to dent


class Exchange:
    def __init__(self, state: State) -> None:
        self._state, self._on_cpu = state, runtime.on_cpu()
        # On the CPU these are the device's own. On a GPU they are as last fetched, or as `assume` has raised them.
        self.counts = _HostCounts.from_buffer(state.counts.host) if self._on_cpu else _HostCounts()
        self.tiles_used: Array = np.zeros(0, np.int32)  # by bank, on a GPU
        self.tally: Counter[str] = Counter()  # for the run's summary
        self.noticed: set[str] = set()  # the counts whose notices have been given
        self.is_behind = False  # a kernel has been launched whose reports are not here yet
        self.crash_bytes = 0  # of the hits and dents of one
        self._expected: dict[str, int] = {}
        self._borrowed: list[object] = []
        self._outbox, self._last_length = Table(ints()), 0

    def may_have(self, count: int) -> bool:
        """Whether to launch for one of `counts` that this very step may have raised. Only a CPU can tell."""
        return bool(count) or not self._on_cpu

    def assume(self, **counts: int) -> None:
        """Say that a kernel that was just launched may have raised these from 0."""
        if not self._on_cpu:
            for name, value in counts.items():
                setattr(self.counts, name, max(value, getattr(self.counts, name)))

    def borrow(self, tensors: Sequence[object]) -> None:
        """Keep a caller's tensors, which kernels have yet to read, from being freed until the next wait."""
        self._borrowed += tensors
        self.is_behind = True

    def set_counts(self, **counts: int) -> None:
        self._state.counts.set(0, **counts)
        for name, value in counts.items():
            setattr(self.counts, name, value)

    def expect_reports(self, source: str, most: int) -> None:
        """Make room for as many as this source can give between two fetches."""
        if most > self._expected.get(source, 0):
            self._expected[source] = most
            reports = self._state.reports
            reports.reserve(sum(self._expected.values()), self.counts.reports if self._on_cpu else reports.rows)

    def run(self, phases: Sequence[Phase], lent: tuple[Table, Array] | None = None) -> Answers:
        """`lent` are hits that Python has given, with their table. Otherwise the hits are those of crashes."""
        state, counts, first = self._state, self.counts, 0
        while True:
            for state.phase in range(first, len(phases)):
                phases[state.phase].launch()
            answers = self._fetch_in_place(lent) if self._on_cpu else self._fetch(lent[0] if lent else state.hits)
            if answers is not None:
                self.is_behind, self._borrowed = False, []
                return answers
            first, counts.stall = counts.stall - 1, 0
            self._make_room(phases[first])

    def run_unheard(self, phases: Sequence[Phase]) -> None:
        """On the CPU, phases that report nothing. Earlier reports stay for the next `run`."""
        for self._state.phase, phase in enumerate(phases):
            phase.launch()
            while self.counts.stall:
                self.counts.stall = 0
                self._make_room(phase)
                phase.launch()

    def _make_room(self, phase: Phase) -> None:
        """On a CPU an allocation succeeds even if its pages cannot all be had, so what it is for is checked."""
        counts = self.counts
        needed = counts.pairs * _PAIR_BYTES + counts.contacts * _CONTACT_BYTES + counts.ended * self.crash_bytes
        if self._on_cpu and needed >= _CHECKED_FROM:
            what = "the contacts and crashes of one step, with room to save,"
            resources.require(needed + _SAVING_BYTES, what, "use fewer vehicles at once")
        assert phase.make_room is not None
        phase.make_room()

    def _fetch_in_place(self, lent: tuple[Table, Array] | None) -> Answers | None:
        state, counts = self._state, self.counts
        if counts.stall:
            return None
        reports = state.reports.peek(counts.reports) if counts.reports else _NO_REPORTS
        hits = lent[1] if lent else state.hits.first(counts.hits) if counts.hits else _NO_HITS
        return self._take(reports, hits)

    def _fetch(self, hits: Table) -> Answers | None:
        """The length is guessed from the last one, and a guess that falls short costs a second wait."""
        state, counts, header = self._state, self.counts, Counts.words + self._state.tiles_used.rows
        room = header + _LEAST_OUTBOX + 3 * max(self._last_length, counts.hits * HitRow.words) // 2
        while True:
            self._outbox.reserve(room)
            pack_outbox(state, state.counts.as_words, state.reports.as_words, hits.as_words, self._outbox, room)
            words = self._outbox.first(room)
            np.frombuffer(counts, np.int32)[:], self.tiles_used = words[: Counts.words], words[Counts.words : header]
            if counts.stall:
                return None
            middle = header + counts.reports * Report.words
            end = middle + counts.hits * HitRow.words
            if end <= room:
                self._last_length = end - header
                return self._take(words[header:middle].view(Report.dtype), words[middle:end].copy().view(HitRow.dtype))
            room = end

    def _take(self, reports: Array, hits: Array) -> Answers:
        counts = self.counts
        answers = Answers(reports, hits, bool(counts.paused))
        counts.hits, counts.reports, counts.paused = counts.hits * counts.paused, 0, 0
        for name in _TALLIED:
            if count := getattr(counts, name):
                if name in _NOTICES and name not in self.noticed:
                    self.noticed.add(name)
                    _log.warning("%s", _NOTICES[name])
                self.tally[name] += count
                setattr(counts, name, 0)
        return answers
