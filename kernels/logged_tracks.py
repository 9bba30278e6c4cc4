"""A log's tracks, put through the rules of live poses: those of tracks.py for each move, and of meetings.py."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from crushform_gpu.kernels.algebra import stacked, vector
from crushform_gpu.kernels.contacts import LEAST_APPROACH, TOUCH_M, Sweep, add_contact, is_in_reach
from crushform_gpu.kernels.glancing import give_way
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Float, Int, Kernel, Row, Vector, func, threads
from crushform_gpu.kernels.meetings import is_recent_touch, meet, meeting, slack_of
from crushform_gpu.kernels.overlaps import OVERLAP_M
from crushform_gpu.kernels.records import Record, floats, ints
from crushform_gpu.kernels.scrapes import slides
from crushform_gpu.kernels.state import Mode
from crushform_gpu.kernels.tracks import Track, appear, begin_move, follow_move, jolt_room
from crushform_gpu.kernels.views import Values, copy_fields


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


class Passing(Record):
    """Two vehicles over a span of time. Fours and sixes are the first's and then the second's."""

    start = floats()  # [s] from any moment that is the same for all of a pair's rows
    seconds = floats()
    moves = ints(2)
    origins = floats(2)  # from the first to the second, at the start
    headings = floats(4)
    halves = floats(4)
    inverse_masses = floats(2)
    ways = floats(6)  # x, y and yaw; the kernel cuts them short at a touch, and fills in the rest
    met = ints()
    share = floats()
    motions = floats(6)
    least_overlap = floats()


@dataclass(frozen=True)
class Scratch:
    """Stands in for a world's state, which a log is read without."""

    counts: Any
    contacts: Any  # a row for each passing


def _of(both: Vector, party: int, width: int) -> Vector:
    return vector(*(both[party * width + n] for n in range(width)))


def _box(row: Row, party: int) -> Values:
    return Values(
        heading=_of(row.headings, party, 2), half=_of(row.halves, party, 2), centre=vector(0.0, 0.0),
        inverse_mass=row.inverse_masses[party], mode=Mode.POSED.value,
    )  # fmt: skip


@func
def _judge(scratch: Scratch, row: Row, a: Row, b: Row, since: Float) -> Int:
    """`since` [s] the end of the pair's last move with a touch. Returns whether this one has a touch to remember."""
    first, second, found = _box(row, 0), _box(row, 1), Sweep()
    pair = meeting(row.origins, _of(row.ways, 0, 3), _of(row.ways, 1, 3), a.motion, b.motion, row.seconds)
    is_recent, met, is_kept = is_recent_touch(since, ti.max(a.seconds, b.seconds)), Met.APART.value, False
    if is_in_reach(first, second, pair.origins, pair.way_a, pair.way_b, TOUCH_M + slack_of(a, b)):
        meet(first, second, a, b, pair, found, False, True, is_recent, False)
        is_kept = is_recent and found.time < 2
        if found.time < 2 or found.first_gap <= 0:
            met = Met.TOGETHER.value
        if found.time < 2 and pair.is_first != 0:
            added = add_contact(scratch, 0, 1, first, second, found, pair.motion_a, pair.motion_b, False)
            if added >= 0:
                contact = scratch.contacts[added]
                # The sweep stops where the boxes overlap a little, so step back to where they touch.
                early = (OVERLAP_M - contact.gap) / (ti.max(contact.approach, LEAST_APPROACH) * row.seconds)
                contact.overlap = ti.max(contact.overlap, pair.least_overlap)
                give_way(contact)
                strikes = contact.approach > LEAST_APPROACH or slides(contact)
                met, is_kept = ti.select(strikes, Met.STRUCK.value, Met.TOUCHED.value), is_kept or strikes
                row.share, row.least_overlap = ti.max(pair.share - early, 0.0), pair.least_overlap
                row.ways = stacked(pair.way_a, pair.way_b) * (row.share / ti.max(pair.share, 1e-9))
                row.motions = stacked(pair.motion_a, pair.motion_b)
    row.met = met
    return is_kept


@Kernel
def judge_passings(scratch: Scratch, rows: Any, edges: Any, count: Int, moves: Any, touched: Any) -> None:
    """Each pair's rows lie between two edges, in order. `touched` is when its last move with a touch ended."""
    scratch.counts.contacts = 0
    for pair in range(threads(count, 16)):
        for n in range(edges[pair], edges[pair + 1]):
            row = rows[n]
            if _judge(scratch, row, moves[row.moves[0]], moves[row.moves[1]], row.start - touched[pair]):
                touched[pair] = row.start + row.seconds
