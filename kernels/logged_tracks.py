"""A log's tracks, put through the rules of live poses: those of tracks.py for each move, and of meetings.py."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from crushform_gpu.kernels.algebra import vector
from crushform_gpu.kernels.contacts import LEAST_APPROACH, TOUCH_M, add_contact, is_in_reach
from crushform_gpu.kernels.glancing import give_way
from crushform_gpu.kernels.internals import Traced, ti
from crushform_gpu.kernels.launch import Int, Kernel, Row, Vector, func, threads
from crushform_gpu.kernels.meetings import is_recent_touch, meet, slack_of
from crushform_gpu.kernels.overlaps import OVERLAP_M
from crushform_gpu.kernels.records import floats, ints
from crushform_gpu.kernels.scrapes import slides
from crushform_gpu.kernels.state import Meeting, Mode
from crushform_gpu.kernels.tracks import Track, appear, begin_move, follow_move, jolt_room
from crushform_gpu.kernels.views import copy_fields


class Move(Track):
    """From one of a vehicle's samples to its next. The kernel fills in the track, and the last two fields."""

    path = floats(3)
    duration = floats()
    heading = floats(2)  # at its start
    appears = ints()  # there
    first_velocity = floats(2)  # as logged, if it has one
    has_first = ints()
    velocity = floats(2)  # at its end
    has_end = ints()
    is_at_odds = ints()
    room = floats()


@Kernel
def follow_moves(moves: Any, edges: Any, count: Int, tracks: Any, overrules: Int) -> None:
    """Each vehicle's moves lie between two edges, in order. Its row of `tracks` is where they go on from."""
    for vehicle in range(threads(count, 16)):
        track = tracks[vehicle]
        for n in range(edges[vehicle], edges[vehicle + 1]):
            move = moves[n]
            if move.appears != 0:
                appear(track, move.first_velocity, move.has_first)
            begin_move(track)
            move.is_at_odds = follow_move(
                track, move.path, move.duration, move.heading, move.velocity, move.has_end, overrules
            )
            copy_fields(Track, track, move)
            move.room = jolt_room(track)


class Met(IntEnum):
    APART = 0
    TOGETHER = 1  # they touch or overlap, as they did before
    TOUCHED = 2  # anew, but too gently for a hit
    STRUCK = 3


class Passing(Meeting):
    """Two vehicles over a span of time. Twos and fours are a's and then b's."""

    start = floats()  # [s] from any moment that is the same for all of a pair's rows
    moves = ints(2)
    headings = floats(4)  # at the start
    halves = floats(4)
    inverse_masses = floats(2)
    met = ints()


@dataclass(frozen=True)
class Scratch:
    """Stands in for a world's state, which a log is read without."""

    counts: Any
    contacts: Any  # a row for each passing


class _Box(Traced):
    """One of a passing's two, as a Body row. Each field is read where it is used, which spares a GPU's registers."""

    mode = Mode.POSED.value

    def __init__(self, row: Row, party: int) -> None:
        self._row, self._party = row, party

    def _own(self, both: Vector) -> Vector:
        return vector(both[2 * self._party], both[2 * self._party + 1])

    heading = property(lambda self: self._own(self._row.headings))
    half = property(lambda self: self._own(self._row.halves))
    inverse_mass = property(lambda self: self._row.inverse_masses[self._party])
    centre = property(lambda self: vector(0.0, 0.0))


@func
def _judge_first_touch(scratch: Scratch, row: Row) -> None:
    added = add_contact(scratch, 0, 1, _Box(row, 0), _Box(row, 1), row, row.motion_a, row.motion_b, False)
    if added >= 0:
        contact = scratch.contacts[added]
        # The sweep stops where the boxes overlap a little, so step back to where they touch.
        early = (OVERLAP_M - contact.gap) / (ti.max(contact.approach, LEAST_APPROACH) * row.seconds)
        kept = ti.max(1 - early / ti.max(row.share, 1e-9), 0.0)
        row.share, row.way_a, row.way_b = row.share * kept, row.way_a * kept, row.way_b * kept
        contact.overlap = ti.max(contact.overlap, row.least_overlap)
        give_way(contact)
        row.met = ti.select(contact.approach > LEAST_APPROACH or slides(contact), Met.STRUCK.value, Met.TOUCHED.value)


@Kernel
def judge_passings(scratch: Scratch, rows: Any, edges: Any, count: Int, moves: Any, touched: Any) -> None:
    """Each pair's rows lie between two edges, in order. `touched` is when its last move with a touch ended."""
    scratch.counts.contacts = 0
    for pair in range(threads(count, 16)):
        for n in range(edges[pair], edges[pair + 1]):
            row = rows[n]
            a, b = moves[row.moves[0]], moves[row.moves[1]]
            if is_in_reach(_Box(row, 0), _Box(row, 1), row.origins, row.way_a, row.way_b, TOUCH_M + slack_of(a, b)):
                row.has_tracks = 1
                row.is_recent = is_recent_touch(row.start - touched[pair], ti.max(a.seconds, b.seconds))
                meet(_Box(row, 0), _Box(row, 1), a, b, row)
                if row.time < 2 or row.first_gap <= 0:
                    row.met = Met.TOGETHER.value
                if row.is_first != 0:
                    _judge_first_touch(scratch, row)
                if row.met == Met.STRUCK.value or (row.is_recent != 0 and row.time < 2):
                    touched[pair] = row.start + row.seconds
