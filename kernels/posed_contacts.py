"""The narrow phase of a world that has posed vehicles."""

from crushform_gpu.kernels.algebra import length, vector
from crushform_gpu.kernels.broad_phase import overlap
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.contacts import (
    TOUCH_M,
    add_contact,
    arm_trunk,
    begin_contacts,
    end_contacts,
    is_in_reach,
    is_solved_pair,
    may_meet,
    motion_of,
)
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Int, Kernel, Row, Vector, func, threads
from crushform_gpu.kernels.meetings import is_recent_touch, meet, slack_of
from crushform_gpu.kernels.pair_memory import find_crash, generation_of
from crushform_gpu.kernels.state import Mode, State, Touch, apart_on_map, steps_since, unless_stalled


@func
def _is_claimed(s: State, a: Int, b: Int) -> Int:
    low, high = 0, s.claim_count
    while high - low > 1:
        middle = (low + high) >> 1
        if s.claims[middle][0] < a or (s.claims[middle][0] == a and s.claims[middle][1] <= b):
            low = middle
        else:
            high = middle
    return s.claim_count > 0 and all(s.claims[low] == vector(a, b))


@func
def _track_row(c: Constants, s: State, body: Int, is_claimed: Int) -> Int:
    """Row 0, which stands still, for all but a vehicle that has been posed in this step or is said to have crashed."""
    row = 0
    if body < c.vehicle_count:
        vehicle = s.vehicles[body]
        if vehicle.has_pose != 0 and (is_claimed != 0 or steps_since(s, vehicle.posed_at) == 0):
            row = body + 1
    return row


@func
def _has_just_appeared(s: State, track_row: Int) -> Int:
    is_new = 0
    if track_row > 0:
        vehicle = s.vehicles[track_row - 1]
        is_new = vehicle.path_steps == 0 and steps_since(s, vehicle.posed_at) == 0
    return is_new


@func
def _way(c: Constants, body: Row, track: Row) -> Vector:
    """x, y and yaw."""
    way = motion_of(body) * c.step_seconds
    if body.mode == Mode.POSED.value:
        way = body.path
    elif body.mode == Mode.ABSENT.value:
        way = track.motion * track.seconds
    return way


def _stands(body: Row) -> Int:
    return length(motion_of(body)) == 0


@func
def _is_recent(c: Constants, s: State, pair: Row) -> Int:
    """A vehicle that has just left has forgotten its crashes, but they still stand."""
    row, is_recent = find_crash(s, pair), 0
    if row >= 0:
        has_left = s.bodies[pair.a].mode == Mode.ABSENT.value or s.bodies[pair.b].mode == Mode.ABSENT.value
        crash = s.crashes[row]
        is_soon = is_recent_touch(steps_since(s, crash.touched) * c.step_seconds, pair.seconds)
        is_recent = is_soon and (has_left or crash.generation == generation_of(s, pair))
    return is_recent


@func
def _list_if_near(c: Constants, s: State, a: Int, b: Int, is_claimed: Int) -> None:
    first, second = s.bodies[a], s.bodies[b]
    row_a, row_b = _track_row(c, s, a, is_claimed), _track_row(c, s, b, is_claimed)
    track_a, track_b, is_solved = s.tracks[row_a], s.tracks[row_b], is_solved_pair(first, second)
    origins, way_a, way_b = apart_on_map(first, second), _way(c, first, track_a), _way(c, second, track_b)
    # Appearing is no hit, even in another's way.
    has_appeared = is_claimed == 0 and (_has_just_appeared(s, row_a) or _has_just_appeared(s, row_b))
    has_tracks = not is_solved and not has_appeared and row_a + row_b > 0
    has_tracks = has_tracks and (row_a > 0 or _stands(first)) and (row_b > 0 or _stands(second))
    moves = first.mode == Mode.AWAKE.value or second.mode == Mode.AWAKE.value
    moves = moves or length(first.path) + length(second.path) > 0
    moves = moves or (has_tracks and length(track_a.forecast) + length(track_b.forecast) > 0)
    is_near = is_claimed
    if moves and is_claimed == 0:
        slack = TOUCH_M + ti.select(has_tracks, slack_of(track_a, track_b), 0.0)
        is_near = is_in_reach(first, second, origins, way_a, way_b, slack)
    if is_near:
        row = ti.atomic_add(s.counts.meetings, 1)
        if row < s.meetings.rows:
            pair = s.meetings[row]
            pair.a, pair.b, pair.track_a, pair.track_b, pair.has_appeared = a, b, row_a, row_b, has_appeared
            pair.origins, pair.way_a, pair.way_b = origins, way_a, way_b
            pair.motion_a, pair.motion_b = motion_of(first), motion_of(second)
            pair.seconds = ti.max(track_a.seconds, track_b.seconds, c.step_seconds)
            pair.is_solved, pair.has_tracks, pair.is_claimed, pair.is_recent = is_solved, has_tracks, is_claimed, 0
            if not is_solved:
                pair.is_recent = _is_recent(c, s, pair)


@func
def _add_if_met(c: Constants, s: State, pair: Row) -> None:
    first, second = s.bodies[pair.a], s.bodies[pair.b]
    yields_b = arm_trunk(c, s, first, second, pair)
    if pair.time < 2 and (pair.is_recent == 0 or may_meet(first, second)):
        row = add_contact(s, pair.a, pair.b, first, second, pair, pair.motion_a, pair.motion_b, yields_b)
        if row >= 0 and (first.mode == Mode.POSED.value or second.mode == Mode.POSED.value or pair.is_claimed != 0):
            contact = s.contacts[row]
            is_first = ti.select(pair.is_solved, pair.first_gap > -TOUCH_M, pair.is_first) and pair.has_appeared == 0
            contact.touch = ti.select(is_first, Touch.FIRST.value, Touch.LATER.value)
            contact.overlap, contact.time = ti.max(contact.overlap, pair.least_overlap), pair.share
            if pair.is_claimed != 0 and pair.is_recent == 0:
                contact.least_approach = 0.0


@Kernel
def find_posed_contacts(c: Constants, s: State) -> None:
    """Of the listed pairs, and of those that a simulator says have collided."""
    begin_contacts(s)
    s.counts.meetings = 0
    for n in range(threads(unless_stalled(s, s.claim_count + s.counts.pairs), 512)):
        a, b, is_claimed, is_sought = 0, 0, n < s.claim_count, False
        if is_claimed:
            a, b = s.claims[n]
            is_sought = s.vehicles[a].has_pose != 0 and s.vehicles[b].has_pose != 0
            if not is_sought:
                ti.atomic_add(s.counts.collisions_unplaced, 1)
        else:
            a, b = s.pairs[n - s.claim_count]
            if overlap(s.swept_boxes[a].low, s.swept_boxes[a].high, s.swept_boxes[b]):
                is_sought = may_meet(s.bodies[a], s.bodies[b]) and not _is_claimed(s, a, b)
        if is_sought:
            _list_if_near(c, s, a, b, is_claimed)
    if s.counts.meetings > s.meetings.rows:  # it has as many rows as `contacts`, and grows with that
        s.counts.contacts, s.counts.meetings = s.counts.meetings, 0
    for n in range(threads(s.counts.meetings, 256)):
        pair = s.meetings[n]
        meet(s.bodies[pair.a], s.bodies[pair.b], s.tracks[pair.track_a], s.tracks[pair.track_b], pair)
    for n in range(threads(s.counts.meetings, 256)):
        _add_if_met(c, s, s.meetings[n])
    end_contacts(s)
