"""A GPU's answers in one piece, so that the host waits for it once: counts, tiles in use, reports, then hits."""

from typing import Any

from crushform_gpu.kernels.internals import assign, ti
from crushform_gpu.kernels.launch import Int, Kernel, short_pass
from crushform_gpu.kernels.messages import HitRow, Report
from crushform_gpu.kernels.state import Counts, State

CLEARED = [name for name, field in Counts.fields.items() if field.first >= Counts.fields["reports"].first]


def _length(s: State, banks: Int) -> Int:
    return Counts.words + banks + s.counts.reports * Report.words + s.counts.hits * HitRow.words


def _clear(s: State) -> None:
    for name in CLEARED:
        assign(getattr(s.counts, name), 0)


@Kernel
def pack_outbox(s: State, counts: Any, reports: Any, hits: Any, outbox: Any, room: Int) -> None:
    """The three tables are given as plain words. If all of it fits and nothing has stalled, the device forgets it."""
    for n in range(short_pass(ti.min(_length(s, s.tiles_used.rows), room))):
        in_reports = n - Counts.words - s.tiles_used.rows
        in_hits = in_reports - s.counts.reports * Report.words
        if n < Counts.words:
            outbox[n] = counts[n]
        elif in_reports < 0:
            outbox[n] = s.tiles_used[n - Counts.words]
        elif in_hits < 0:
            outbox[n] = reports[in_reports]
        else:
            outbox[n] = hits[in_hits]
    if s.counts.stall == 0 and _length(s, s.tiles_used.rows) <= room:
        s.counts.hits = ti.select(s.counts.paused, s.counts.hits, 0)
        _clear(s)
    s.counts.stall = 0
