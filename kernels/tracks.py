"""What a vehicle's poses say of its motion. Live poses and logged ones are read by these same rules."""

import math
from typing import Any

from crushform_gpu.kernels.algebra import clamp, dot, heading_of, left_of, length, level, stacked, turned, vector
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Float, Int, Row, Vector, func
from crushform_gpu.kernels.records import Record, floats, ints

MAX_SPEED, _LONGEST_MOVE_M = 200.0, 200.0
_MOST_SPIN = 12.0  # [radians/s] a faster turn is a heading that has snapped round
_TYRES = 12.0  # [m/s^2] more than one vehicle's can give, or two's against each other in traffic
_TREND_SECONDS = 0.2  # for which a driver is taken to go on braking, speeding up or turning
_ROUNDING_M, _NOISE_M = 0.01, 0.05  # of a position
_JITTER_SHARE, _JITTERS = 0.25, 3.5  # of the latest move in that mean; and how many of it noise may reach
_LEAST_LANE_M, _MOST_LANES_M, _MOST_LANE_TURN = 1.5, 8.0, math.radians(10)
NEAR_M = 0.3  # a simulator whose shapes are larger than our boxes may leave this gap at a crash
GENTLE_SPEED = 1.0  # [m/s] of a change of lane: SUMO's default maxSpeedLat


class Track(Record, by_column=True):
    """Of a vehicle's latest move. Threes are velocity and spin. One of all zeros stands still."""

    seconds = floats()  # that it took; 0: the vehicle has just appeared
    has_velocity = ints()
    is_given = ints()  # that velocity is the pose's own, and not the mean of the move
    stated = floats(2)  # the pose's own, even if it does not count; or else the mean
    seen = floats(3)
    motion = floats(3)  # the same, but that a change of lane is gentle
    slope = floats(2)  # what to add to it at the start of the move
    last = floats(3)  # `motion` in the move before
    last_stated = floats(2)
    last_seen = floats(2)
    last_seconds = floats()
    has_last = ints()
    is_borne_out = ints()  # the pose's own velocity, by the move
    was_borne_out = ints()
    jitter = floats()  # [m/s] by how much its velocity usually changes beyond what tyres can give
    trend = floats(2)  # what the tyres added to the velocity in that move
    forecast = floats(3)  # the motion, had nothing struck it in this move
    earlier = floats(3)  # and had nothing in the last either
    lacks_forecast = ints()  # the last move was its first, or had a blow somewhere in it
    lacks_earlier = ints()


def is_jump(distance_m: Any, seconds: Any) -> Any:
    """Such a move is no drive: the vehicle appears at its end. Works on NumPy arrays too."""
    return (distance_m > MAX_SPEED * seconds) | (distance_m > _LONGEST_MOVE_M)


def most_by_tyres(seconds: Float, jitter: Float) -> Float:
    """[m/s] a greater change of velocity from one move to the next is a blow."""
    return _TYRES * seconds + _ROUNDING_M / seconds + _JITTERS * jitter


@func
def begin_move(track: Row) -> None:
    """The latest move becomes the last."""
    seconds = ti.max(track.seconds, 1e-6)
    change = ti.select(track.has_last, length(level(track.seen) - track.last_seen), 0.0)
    is_jolt = change > most_by_tyres(seconds, track.jitter)
    is_smooth = track.has_last != 0 and not is_jolt and track.jitter < _TYRES * seconds / 4
    track.trend = ti.select(is_smooth, level(track.motion - track.last), 0.0)
    track.jitter += _JITTER_SHARE * (clamp(change - _TYRES * seconds, 0.0, _NOISE_M / seconds) - track.jitter)
    track.was_borne_out = track.is_borne_out
    track.earlier, track.lacks_earlier = track.forecast, track.lacks_forecast
    track.lacks_forecast = track.has_velocity == 0 or (is_jolt and track.is_given == 0)
    track.last, track.last_seen, track.last_seconds = track.motion, level(track.seen), track.seconds
    track.has_last, track.last_stated = track.has_velocity, track.stated


@func
def appear(track: Row, velocity: Vector, is_given: Int) -> None:
    motion = stacked(ti.select(is_given, velocity, 0.0), 0.0)
    track.seconds, track.has_velocity, track.is_given, track.slope = 0.0, is_given, is_given, 0.0
    track.stated, track.seen, track.motion, track.forecast = level(motion), motion, motion, motion
    track.has_last, track.lacks_forecast, track.lacks_earlier, track.is_borne_out, track.jitter = 0, 1, 1, 0, 0.0


@func
def _lane_change(track: Row, path: Vector, seconds: Float, heading: Vector, velocity: Vector, is_given: Int) -> Vector:
    """The unit vector across to the new lane, if it goes there at once with no sideways speed to show for it."""
    forward = turned(heading, heading_of(path[2] / 2))
    left, ahead = left_of(forward), dot(level(path), forward)
    aside = dot(level(path), left)
    sliding = ti.select(is_given, velocity, ti.select(track.has_last, track.last_seen, 0.0))
    changes = ti.abs(aside) - ti.abs(dot(sliding, left)) * seconds > _LEAST_LANE_M and ti.abs(aside) < _MOST_LANES_M
    may_be_sliding = is_given == 0 and track.has_last == 0 and 4 * ti.abs(ahead) < ti.abs(aside)
    changes = changes and ti.abs(path[2]) < _MOST_LANE_TURN and not may_be_sliding
    return left * ti.select(changes, ti.select(aside < 0, -1.0, 1.0), 0.0)


@func
def follow_move(
    track: Row, path: Vector, seconds: Float, heading: Vector, velocity: Vector, is_given: Int, overrules: Int
) -> Int:
    """A move of x, y and yaw from a heading. Returns whether the velocity that is given at its end is at odds with it.

    It then counts only if it `overrules` the move, or if the last was borne out, so that the move is the odd one.
    """
    mean, across = level(path) / seconds, _lane_change(track, path, seconds, heading, velocity, is_given)
    change = ti.select(track.has_last, velocity - track.last_stated, 0.0)
    astray = velocity - change / 2 - mean
    astray -= across * dot(astray, across)
    is_jolt = length(change) > most_by_tyres(seconds, 0.0)  # between two blows it may have gone at a third speed
    slack = length(change) * ti.select(is_jolt and track.was_borne_out != 0, 1.5, 0.5)
    slack += 0.25 + _NOISE_M / seconds + length(mean) / 10
    is_at_odds = is_given != 0 and length(astray) > slack
    counts = is_given != 0 and (overrules != 0 or track.was_borne_out != 0 or not is_at_odds)
    track.is_borne_out = is_given != 0 and not is_at_odds and (track.was_borne_out != 0 or not is_jolt)
    if is_at_odds and not counts and track.last_seconds == 0:  # nor then does the one that it appeared with
        track.has_last, track.lacks_forecast = 0, 1
    track.stated = ti.select(is_given, velocity, mean)
    seen, spin = ti.select(counts, velocity, mean), path[2] / seconds
    spin = ti.select(ti.abs(spin) > _MOST_SPIN, 0.0, spin)
    trend = track.trend * ti.min(ti.min(seconds, _TREND_SECONDS) / ti.max(track.last_seconds, 1e-6), 1.0)
    # Some simulators make a whole move at its last speed, and others change speed evenly. The mean tells which.
    slope = -change * clamp(2 * dot(velocity - mean, change) / ti.max(dot(change, change), 1e-9), 0.0, 1.0)
    track.slope = ti.select(counts and not is_jolt, slope, 0.0)
    track.seconds, track.has_velocity, track.is_given = seconds, 1, counts
    track.seen, track.motion = stacked(seen, spin), stacked(seen + across * (GENTLE_SPEED - dot(seen, across)), spin)
    track.forecast = ti.select(track.has_last, track.last + stacked(trend, 0.0), track.motion)
    return is_at_odds


@func
def coast(track: Row, seconds: Float) -> None:
    """A move that was not seen."""
    track.seconds, track.slope, track.forecast = seconds, vector(0.0, 0.0), track.motion


def jolt_room(track: Row) -> Float:
    """[m] how far beyond its path it may have met something, and bounced, between its two poses."""
    jolt = ti.max(length(level(track.seen - track.forecast)), length(level(track.seen - track.earlier)))
    return ti.min(jolt * track.seconds, _LONGEST_MOVE_M) + NEAR_M / 2
