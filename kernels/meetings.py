"""Whether two vehicles that are posed from outside have crashed in their latest moves, and with what velocities.

A simulator that resolves contacts shows no overlap, and its velocities are from after the impact. So a crash is a touch
along the two paths, or a near-touch at which the two velocities jump apart, or the simulator's own word. These are the
rules for live poses and for logs alike.
"""

from enum import IntEnum

from crushform_gpu.kernels.algebra import cross2, dot, heading_of, left_of, length, level, stacked, turned, vector
from crushform_gpu.kernels.contacts import LEAST_APPROACH, TOUCH_M, first_touch
from crushform_gpu.kernels.internals import hold, ti
from crushform_gpu.kernels.launch import Float, Int, Row, Vector, func
from crushform_gpu.kernels.overlaps import reach_along, separation
from crushform_gpu.kernels.tracks import GENTLE_SPEED, NEAR_M, jolt_room, most_by_tyres

_QUIET_SECONDS = 0.15  # a pair has touched just now for this long, and for at least two moves
_PARTED_M = 0.05  # a pair that has lately touched must start a move this far apart to crash in it
_LOOK_AHEAD = 2.0  # moves' worth of coasting in which a near-touch is sought
_LEAST_JUMP, _LEAST_LOST = 0.3, 0.05  # [m/s] of the two velocities against each other: in this move, and the last
_FAIR_SHARE, _LEAST_SHARE = 0.2, 0.04  # of the jump that its mass would give each; masses are often guesses
_HEAVY_SLACK = 0.1  # [m/s] since a much heavier one's is lost in its driver's doings
_HELD_SHARE = 0.25  # of the closing speed; corners that take off as much have caught, and do not glance
_PARALLEL = 0.985  # the cosine of 10 degrees
_CAUGHT_M, _LEAST_CLAIMED_M = 10.0, 0.05  # overlaps, as in glancing.py


class _Way(IntEnum):
    """How the two might have come together, in the order tried."""

    BOUNCE = 0  # as they were going, with a jump of their velocities at the touch
    PATHS = 1
    COASTING = 2  # this and the next only on the simulator's word
    SHORTEST = 3


def is_recent_touch(since: Float, seconds: Float) -> Int:
    """`since` [s] the end of the pair's last move with a touch; `seconds` is how long its moves are."""
    return since <= ti.max(1.5 * seconds, _QUIET_SECONDS - seconds / 2)


def slack_of(a: Row, b: Row) -> Float:
    """[m] beyond the reach of their paths, within which two vehicles with these tracks may have met."""
    return jolt_room(a) + jolt_room(b)


def _motion(track: Row, are_in_lanes: Int) -> Vector:
    """With only one move to go by, a step aside is a change of lane only beside a vehicle that keeps to its own."""
    return ti.select(are_in_lanes | track.has_last | track.is_given, track.motion, track.seen)


def _by_tyres(a: Row, b: Row, pair: Row) -> Float:
    """[m/s] over the one move, or the two, that a jump is measured in."""
    return most_by_tyres(ti.max(a.seconds, b.seconds, pair.seconds) * (1 + pair.is_late), ti.max(a.jitter, b.jitter))


def _is_shoved(track: Row, towards: Vector, by_tyres: Float) -> Int:
    """In this very move, and so that it has sped up."""
    seen, forecast = hold(level(track.seen)), hold(level(track.forecast))
    return (dot(seen - forecast, towards) > by_tyres) & (length(seen) > length(forecast))


@func
def _look_back(first: Row, second: Row, a: Row, b: Row, pair: Row) -> None:
    """Fill in the two motions, had neither been struck."""
    gap, normal, _, _ = separation(
        pair.origins, vector(0.0, 0.0), first.heading, first.half, 0.0, second.heading, second.half, 0.0
    )
    lost = dot(level(a.earlier - a.last - b.earlier + b.last), normal)
    has_earlier = a.lacks_earlier == 0 and b.lacks_earlier == 0
    if has_earlier and lost > _LEAST_LOST and gap <= lost * pair.seconds + TOUCH_M / 2:
        pair.before_a, pair.before_b, pair.is_late, pair.is_inferred = a.earlier, b.earlier, 1, 1
    else:
        # One that has just been struck, as in a chain of crashes, has lost what momentum the other has gained.
        gained_a, gained_b = level(a.seen - a.forecast), level(b.seen - b.forecast)
        is_unknown_a = a.lacks_forecast != 0 or _is_shoved(a, normal, _by_tyres(a, b, pair))
        is_unknown_b = b.lacks_forecast != 0 or _is_shoved(b, -normal, _by_tyres(a, b, pair))
        lost_a = ti.select(is_unknown_b, 0.0, gained_b * first.inverse_mass / ti.max(second.inverse_mass, 1e-9))
        lost_b = ti.select(is_unknown_a, 0.0, gained_a * second.inverse_mass / ti.max(first.inverse_mass, 1e-9))
        pair.before_a = ti.select(is_unknown_a, pair.motion_a + stacked(lost_a, 0.0), a.forecast)
        pair.before_b = ti.select(is_unknown_b, pair.motion_b + stacked(lost_b, 0.0), b.forecast)
        pair.is_inferred = is_unknown_a or is_unknown_b


@func
def _gap_along(first: Row, second: Row, pair: Row, axis: Vector, share: Float) -> Float:
    """How far the second is clear of the first in a direction, at a share of their moves."""
    heading_a = turned(first.heading, heading_of(pair.way_a[2] * share))
    heading_b = turned(second.heading, heading_of(pair.way_b[2] * share))
    reach = reach_along(heading_a, first.half, axis) + reach_along(heading_b, second.half, axis)
    return dot(pair.origins + level(pair.way_b - pair.way_a) * share, axis) - reach


@func
def _may_have_bounced(first: Row, second: Row, pair: Row, normal: Vector, room: Float) -> Int:
    """Whether their poses bear out a touch on that normal: they end within `room` [m], and did not pass beside."""
    is_borne_out = _gap_along(first, second, pair, normal, 1.0) <= room
    for side in range(2):
        beside = 1e30
        for end in range(2):
            beside = ti.min(beside, _gap_along(first, second, pair, left_of(normal) * (1 - 2 * side), float(end)))
        is_borne_out = is_borne_out and beside < TOUCH_M
    return is_borne_out


def _is_coasting(way: Int) -> Int:
    return (way == _Way.BOUNCE.value) | (way == _Way.COASTING.value)


def _ways(pair: Row, way: Int) -> tuple[Vector, Vector]:
    ahead, is_coasting = pair.seconds * _LOOK_AHEAD, hold(_is_coasting(way))
    way_a = hold(ti.select(is_coasting, pair.before_a * ahead, pair.way_a))
    return way_a, hold(ti.select(is_coasting, pair.before_b * ahead, pair.way_b))


@func
def _sweep(first: Row, second: Row, pair: Row, way: Int) -> Int:
    """Returns whether they touch that way."""
    way_a, way_b = _ways(pair, way)
    origins, relative, turns = pair.origins, level(way_b - way_a), vector(way_a[2], way_b[2])
    if way == _Way.SHORTEST.value:
        apart = origins + relative + first.heading * 1e-4
        origins = apart * ((length(first.half) + length(second.half) + NEAR_M) / length(apart))
        relative, turns = -origins, vector(0.0, 0.0)
    first_touch(first, second, origins, relative, turns, pair.is_solved, pair)
    pair.share = pair.time * ti.select(_is_coasting(way), _LOOK_AHEAD, 1.0)
    # A pair that overlaps from the start goes on touching, unless it is said to have crashed anew.
    goes_on = way == _Way.PATHS.value and (pair.is_recent != 0 or pair.is_claimed == 0)
    is_tried = way != _Way.COASTING.value or pair.is_recent == 0
    return pair.time < 2 and (pair.first_gap > 0 or goes_on) and is_tried


def _at_touch(track: Row, before: Vector, left: Float, pair: Row) -> Vector:
    """A forecast from given velocities is for the end of the move."""
    is_from_given = (track.is_given != 0) & (pair.is_inferred == 0) & (track.has_last != 0)
    return before + stacked(level(track.last - track.forecast) * ti.select(is_from_given, left, 0.0), 0.0)


@func
def _weigh_jump(first: Row, second: Row, a: Row, b: Row, pair: Row, way: Int) -> Int:
    """Choose the motions that a touch is judged by. Returns whether it stands: a bounce needs the jump of an impact."""
    normal, left, by_tyres = pair.normal, ti.max(1 - pair.share, 0.0), _by_tyres(a, b, pair)
    pushes = vector(dot(level(pair.before_a - a.seen), normal), dot(level(b.seen - pair.before_b), normal))
    jump, closing = pushes[0] + pushes[1], dot(level(pair.before_a - pair.before_b), normal)
    # A forecast carries on a driver's last act, so the plain change must be too great as well.
    changed = dot(level(a.last - a.seen - b.last + b.seen), normal)
    is_sudden = ti.select(pair.is_inferred, jump, ti.min(jump, changed)) > by_tyres
    shares = vector(first.inverse_mass, second.inverse_mass) / (first.inverse_mass + second.inverse_mass)
    slackened = pushes + _HEAVY_SLACK * ti.max(1 - 4 * shares, 0.0)
    is_mutual = jump > _LEAST_JUMP and all(slackened >= shares * (_FAIR_SHARE * jump))
    if is_sudden and not is_mutual:
        is_mutual = all(slackened >= shares * (_LEAST_SHARE * jump) + 2 * vector(a.jitter, b.jitter))
    stands = way != _Way.BOUNCE.value
    are_jolted = ti.min(length(level(a.seen - a.last)), length(level(b.seen - b.last))) > by_tyres
    if not stands and is_sudden and (is_mutual or are_jolted):  # a simulator may also stop both dead
        # The nearer the jump is to what tyres or noise could give, the nearer they must end.
        room = ti.min(NEAR_M + closing * left * pair.seconds, TOUCH_M + (jump - by_tyres) * pair.seconds * 0.75)
        stands = _may_have_bounced(first, second, pair, normal, room)
    if stands:
        # A mean velocity has only as much of a blow as the move has left after it.
        is_struck = is_sudden or (is_mutual and a.is_given == 0 and b.is_given == 0)
        is_parting = dot(level(pair.motion_a - pair.motion_b), normal) < LEAST_APPROACH
        if is_struck or (pair.is_claimed != 0 and is_parting):
            pair.motion_a = _at_touch(a, pair.before_a, left, pair)
            pair.motion_b = _at_touch(b, pair.before_b, left, pair)
        else:
            pair.motion_a += stacked(a.slope * left, 0.0)
            pair.motion_b += stacked(b.slope * left, 0.0)
        if is_struck and is_mutual and jump > _HELD_SHARE * closing * left:
            pair.least_overlap = _CAUGHT_M
    return stands


@func
def _make_closing(pair: Row) -> None:
    """A crash that the simulator vouches for is a hit, if only a gentle one."""
    closing = dot(level(pair.motion_a - pair.motion_b), pair.normal)
    pair.least_overlap = ti.max(pair.least_overlap, _LEAST_CLAIMED_M)
    if closing < LEAST_APPROACH:
        added = pair.normal * ((GENTLE_SPEED - closing) / 2)
        pair.motion_a = stacked(level(pair.motion_a) + added, 0.0)
        pair.motion_b = stacked(level(pair.motion_b) - added, 0.0)


@func
def meet(first: Row, second: Row, a: Row, b: Row, pair: Row) -> None:
    """Fill in a Meeting, given the two's boxes and tracks. It passes through that row, to spare a GPU's registers."""
    if pair.has_tracks != 0:
        aside = ti.abs(vector(cross2(first.heading, level(a.seen)), cross2(second.heading, level(b.seen))))
        are_in_lanes = dot(first.heading, second.heading) > _PARALLEL and any(aside < 2 * GENTLE_SPEED)
        pair.motion_a, pair.motion_b = _motion(a, are_in_lanes), _motion(b, are_in_lanes)
    pair.before_a, pair.before_b = pair.motion_a, pair.motion_b
    pair.is_late, pair.is_inferred, pair.is_first, pair.least_overlap = 0, 0, 0, -1e30
    first_way, may_jump = _Way.PATHS.value, pair.has_tracks != 0 and pair.is_recent == 0
    if may_jump:
        _look_back(first, second, a, b, pair)
        if length(level(pair.before_a - a.seen - pair.before_b + b.seen)) > _LEAST_JUMP:
            first_way = _Way.BOUNCE.value
    for way in range(first_way, 1 + ti.select(pair.is_claimed, _Way.SHORTEST.value, _Way.PATHS.value)):
        is_met = _sweep(first, second, pair, way)
        if is_met and may_jump:
            is_met = _weigh_jump(first, second, a, b, pair, way)
        if is_met:
            has_parted = pair.first_gap > ti.select(pair.is_recent, _PARTED_M, 0.0)
            pair.is_first = has_parted and (way == _Way.PATHS.value or pair.is_recent == 0)
            way_a, way_b = _ways(pair, way)
            pair.way_a, pair.way_b, pair.share = way_a * pair.time, way_b * pair.time, ti.min(pair.share, 1.0)
            if pair.is_claimed != 0 and pair.is_recent == 0:
                _make_closing(pair)
            break
        pair.time = 2.0
