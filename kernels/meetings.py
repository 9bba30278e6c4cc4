"""Whether two vehicles that are posed from outside have crashed in their latest moves, and with what velocities.

A simulator that resolves contacts shows no overlap, and its velocities are from after the impact. So a crash is a touch
along the two paths, or a near-touch at which the two velocities jump apart, or the simulator's own word. These are the
rules for live poses and for logs alike.
"""

from enum import IntEnum

from crushform_gpu.kernels.algebra import cross2, dot, heading_of, left_of, length, level, stacked, turned, vector
from crushform_gpu.kernels.contacts import LEAST_APPROACH, TOUCH_M, Sweep, first_touch
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Float, Int, Row, Vector, func
from crushform_gpu.kernels.overlaps import reach_along, separation
from crushform_gpu.kernels.tracks import GENTLE_SPEED, NEAR_M, jolt_room, most_by_tyres
from crushform_gpu.kernels.views import Values

QUIET_SECONDS = 0.15  # a pair has touched just now for this long, and for at least two moves
PARTED_M = 0.05  # a pair that has lately touched must start a move this far apart to crash in it
_LOOK_AHEAD = 2.0  # moves' worth of coasting in which a near-touch is sought
LEAST_JUMP = 0.3  # [m/s] of the two velocities against each other
_LEAST_SHARE = 0.2  # of the jump that its mass would give each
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


def meeting(
    origins: Vector, way_a: Vector, way_b: Vector, motion_a: Vector, motion_b: Vector, seconds: Float
) -> Values:
    """Two boxes that start `origins` apart, and each go a way in x, y and yaw. `meet` fills in the rest."""
    return Values(
        origins=origins, way_a=way_a, way_b=way_b, seconds=seconds,
        motion_a=motion_a, motion_b=motion_b, is_first=0, share=0.0, least_overlap=-1e30,
    )  # fmt: skip


def slack_of(a: Row, b: Row) -> Float:
    """[m] beyond the reach of their paths, within which two vehicles with these tracks may have met."""
    return jolt_room(a) + jolt_room(b)


def _motion(track: Row, are_in_lanes: Int) -> Vector:
    """With only one move to go by, a step aside is a change of lane only beside a vehicle that keeps to its own."""
    return ti.select(are_in_lanes | track.has_last | track.is_given, track.motion, track.seen)


@func
def _before(first: Row, second: Row, a: Row, b: Row, pair: Values) -> Vector:
    """The two motions, had neither been struck; and whether the blow fell at the very end of the last move."""
    gap, normal, _, _ = separation(
        pair.origins, vector(0.0, 0.0), first.heading, first.half, 0.0, second.heading, second.half, 0.0
    )
    lost = dot(level(a.earlier - a.last - b.earlier + b.last), normal)
    is_late = a.lacks_earlier == 0 and b.lacks_earlier == 0 and lost > 0.05 and gap <= lost * pair.seconds + 0.01
    before_a, before_b = ti.select(is_late, a.earlier, a.forecast), ti.select(is_late, b.earlier, b.forecast)
    if not is_late and (a.lacks_forecast != 0 or b.lacks_forecast != 0):
        # One that has just been struck, as in a chain of crashes, has lost what momentum the other has gained.
        gained_a = stacked(level(a.seen - a.forecast), 0.0) / ti.max(first.inverse_mass, 1e-9)
        gained_b = stacked(level(b.seen - b.forecast), 0.0) / ti.max(second.inverse_mass, 1e-9)
        if a.lacks_forecast != 0:
            before_a = pair.motion_a + ti.select(b.lacks_forecast, 0.0, gained_b * first.inverse_mass)
        if b.lacks_forecast != 0:
            before_b = pair.motion_b + ti.select(a.lacks_forecast, 0.0, gained_a * second.inverse_mass)
    return before_a, before_b, is_late


@func
def _gap_along(first: Row, second: Row, pair: Values, axis: Vector, share: Float) -> Float:
    """How far the second is clear of the first in a direction, at a share of their moves."""
    heading_a = turned(first.heading, heading_of(pair.way_a[2] * share))
    heading_b = turned(second.heading, heading_of(pair.way_b[2] * share))
    reach = reach_along(heading_a, first.half, axis) + reach_along(heading_b, second.half, axis)
    return dot(pair.origins + level(pair.way_b - pair.way_a) * share, axis) - reach


@func
def _may_have_bounced(first: Row, second: Row, pair: Values, normal: Vector, excess: Float, rebound: Float) -> Int:
    """Whether their poses bear out a touch on that normal: they end near enough, and did not just pass beside.

    The nearer their jump is to what tyres or noise could give, by an `excess` [m/s], the nearer they must end.
    """
    room = ti.min(NEAR_M + rebound * pair.seconds, TOUCH_M + excess * pair.seconds * 0.75)
    is_borne_out = _gap_along(first, second, pair, normal, 1.0) <= room
    for side in range(2):
        beside = 1e30
        for end in range(2):
            beside = ti.min(beside, _gap_along(first, second, pair, left_of(normal) * (1 - 2 * side), float(end)))
        is_borne_out = is_borne_out and beside < TOUCH_M
    return is_borne_out


@func
def meet(
    first: Row, second: Row, a: Row, b: Row, pair: Values, found: Sweep, is_solved: Int, has_tracks: Int,
    is_recent: Int, is_claimed: Int,
) -> None:  # fmt: skip
    """`a` and `b` are the two's tracks. Without them only the paths are swept; so too if the pair touched just now.

    Fills in the sweep that `found` the touch; and of the pair, whether that `is_first`, at what `share` of the move,
    the ways that led to it, and the motions to judge it by.
    """
    before_a, before_b, is_late = pair.motion_a, pair.motion_b, False
    first_way, last_way = _Way.PATHS.value, ti.select(is_claimed, _Way.SHORTEST.value, _Way.PATHS.value)
    if has_tracks:
        aside = ti.abs(vector(cross2(first.heading, level(a.seen)), cross2(second.heading, level(b.seen))))
        are_in_lanes = dot(first.heading, second.heading) > _PARALLEL and any(aside < 2 * GENTLE_SPEED)
        before_a, before_b = _motion(a, are_in_lanes), _motion(b, are_in_lanes)
        pair.motion_a, pair.motion_b = before_a, before_b
        if not is_recent:
            before_a, before_b, is_late = _before(first, second, a, b, pair)
            if length(level(before_a - a.seen - before_b + b.seen)) > LEAST_JUMP:
                first_way = _Way.BOUNCE.value
    for way in range(first_way, last_way + 1):
        origins, way_a, way_b, stretch = pair.origins, pair.way_a, pair.way_b, 1.0
        if way == _Way.BOUNCE.value or way == _Way.COASTING.value:
            way_a, way_b = before_a * (pair.seconds * _LOOK_AHEAD), before_b * (pair.seconds * _LOOK_AHEAD)
            stretch = _LOOK_AHEAD
        relative, turns = level(way_b - way_a), vector(way_a[2], way_b[2])
        if way == _Way.SHORTEST.value:
            apart = origins + relative + first.heading * 1e-4
            origins = apart * ((length(first.half) + length(second.half) + NEAR_M) / length(apart))
            relative, turns = -origins, vector(0.0, 0.0)
        first_touch(first, second, origins, relative, turns, is_solved, found)
        normal, share, is_new = found.normal, found.time * stretch, found.first_gap > 0
        is_met = found.time < 2 and (is_new or (way == _Way.PATHS.value and (is_recent != 0 or is_claimed == 0)))
        is_met = is_met and not (way == _Way.COASTING.value and is_recent != 0)
        if is_met and has_tracks != 0 and not is_recent:
            pushes = vector(dot(level(before_a - a.seen), normal), dot(level(b.seen - before_b), normal))
            jump, closing = pushes[0] + pushes[1], dot(level(before_a - before_b), normal)
            shares = vector(first.inverse_mass, second.inverse_mass) / (first.inverse_mass + second.inverse_mass)
            least = shares * (_LEAST_SHARE * jump) - _HEAVY_SLACK * ti.max(1 - 4 * shares, 0.0)
            is_mutual = jump > LEAST_JUMP and all(pushes >= least)
            # A forecast carries on a driver's last act, so the plain change must be too great as well.
            changed = dot(level(a.last - a.seen - b.last + b.seen), normal)
            is_inferred = is_late or a.lacks_forecast != 0 or b.lacks_forecast != 0
            moves = ti.select(is_late, 2, 1)  # that the jump is measured over
            by_tyres = most_by_tyres(ti.max(a.seconds, b.seconds, pair.seconds) * moves)
            is_sudden = ti.select(is_inferred, jump, ti.min(jump, changed)) > by_tyres
            left = ti.max(1 - share, 0.0)
            if way == _Way.BOUNCE.value:
                is_met = is_mutual and is_sudden
                if is_met:
                    is_met = _may_have_bounced(first, second, pair, normal, jump - by_tyres, closing * left)
            if is_met:
                # A mean velocity has only as much of a blow as the move has left after it.
                is_struck = is_sudden or (is_mutual and a.is_given == 0 and b.is_given == 0)
                is_parting = dot(level(pair.motion_a - pair.motion_b), normal) < LEAST_APPROACH
                if is_struck or (is_claimed != 0 and is_parting):
                    pair.motion_a, pair.motion_b = before_a, before_b
                if is_struck and is_mutual and jump > _HELD_SHARE * closing * left:
                    pair.least_overlap = _CAUGHT_M
                pair.motion_a += stacked(a.slope * left, 0.0)
                pair.motion_b += stacked(b.slope * left, 0.0)
        if is_met:
            is_apart = found.first_gap > ti.select(is_recent, PARTED_M, 0.0)
            pair.is_first = is_apart and (way == _Way.PATHS.value or not is_recent)
            pair.share = ti.min(share, 1.0)
            pair.way_a, pair.way_b = way_a * found.time, way_b * found.time
            if is_claimed != 0 and not is_recent:
                _make_closing(pair, normal)
            break
        found.time = 2.0


@func
def _make_closing(pair: Values, normal: Vector) -> None:
    """A crash that the simulator vouches for is a hit, if only a gentle one."""
    closing = dot(level(pair.motion_a - pair.motion_b), normal)
    pair.least_overlap = ti.max(pair.least_overlap, _LEAST_CLAIMED_M)
    if closing < LEAST_APPROACH:
        added = normal * ((GENTLE_SPEED - closing) / 2)
        pair.motion_a = stacked(level(pair.motion_a) + added, 0.0)
        pair.motion_b = stacked(level(pair.motion_b) - added, 0.0)
