"""Tracks as straight segments between a vehicle's consecutive samples.

A table of samples has `line`, `time`, `vehicle`, `position_m` (box centre), `yaw_deg` and the logged `velocity`
(NaN if none). A segment has `line`, `vehicle`, and `time`, `position_m`, `yaw_deg` and `velocity` at its two ends.
"""

from pathlib import Path

import numpy as np

from crushform_gpu._arrays import Array, Columns, take
from crushform_gpu._errors import InputError
from crushform_gpu._text.rows import Rows
from crushform_gpu._traffic.boxes import heading, norm, relative, wrap_deg
from crushform_gpu._traffic.roster import Roster
from crushform_gpu.kernels.tracks import GENTLE_SPEED, is_jump

MAX_TIME = 1e10  # [s] past any Unix time in seconds, short of any in milliseconds
MAX_COORDINATE_M = 1e9
SPEED_CAP = 1e9  # [m/s] a logged speed past it is just as wrong at it, and then its square fits in float32
_LANE_WIDTH_M = 3.2
_SUMO_ACCELERATION = 3.0  # [m/s^2] a little over a default car's
_POSITION_NOISE_M = 0.05


def check_times(rows: Rows, time: Array) -> Array:
    rows.refuse(time < 0, "the time is negative; shift the log to start at 0 or later")
    rows.refuse(time > MAX_TIME, f"the time is over {MAX_TIME:g} s; for a track table, set traffic.columns.time_unit")
    return time


def by_vehicle(samples: Columns, path: Path, roster: Roster) -> Columns:
    """Sorted by vehicle and time, without rows that merely repeat another."""
    samples = take(samples, np.lexsort((samples["time"], samples["vehicle"])))
    repeats = 1 + np.flatnonzero((np.diff(samples["vehicle"]) == 0) & (np.diff(samples["time"]) == 0))
    if not len(repeats):
        return samples
    elsewhere = repeats[norm(samples["position_m"][repeats] - samples["position_m"][repeats - 1]) > 1e-3]
    if len(elsewhere):
        row = elsewhere[0]
        raise InputError(
            f"{path}, line {samples['line'][row]}: vehicle {roster.name(samples['vehicle'][row])!r} is in another"
            f" place at the same time on line {samples['line'][row - 1]}; if the file holds several recordings,"
            " split it, or name the column that tells them apart as traffic.columns.scene"
        )
    return take(samples, np.delete(np.arange(len(samples["time"])), repeats))


def usual_step(samples: Columns) -> float:
    """The median time between a vehicle's samples, which are sorted by vehicle."""
    steps = np.diff(samples["time"])[np.diff(samples["vehicle"]) == 0]
    return float(np.median(steps)) if len(steps) else 0.1


def link(samples: Columns, half_m: Array, *, from_sumo: bool) -> tuple[Array, Columns, bool]:
    """The samples (sorted by vehicle) from which a vehicle drives to its next, and the segments that they start.

    Then whether their velocities are SUMO's own, which overrule the moves.
    """
    seconds, distance = np.diff(samples["time"]), norm(np.diff(samples["position_m"], axis=0))
    drives = (np.diff(samples["vehicle"]) == 0) & ~is_jump(distance, seconds)
    # A few dropped frames are bridged, and so is any wait in one place.
    drives &= (seconds <= max(2.0, 5 * usual_step(samples))) | (distance < 1.0)
    if from_sumo:  # it writes every vehicle at every step, so one that misses a step is off the network
        drives &= np.diff(np.unique(samples["time"], return_inverse=True)[1]) == 1
    starts = np.flatnonzero(drives)
    ends = np.stack([starts, starts + 1], axis=1)
    segments = {name: samples[name][ends] for name in ("time", "position_m", "yaw_deg", "velocity")}
    segments["yaw_deg"][:, 1] = segments["yaw_deg"][:, 0] + wrap_deg(relative(segments["yaw_deg"]))
    segments |= {"line": samples["line"][starts + 1], "vehicle": samples["vehicle"][starts]}
    if from_sumo:
        bumper_move = relative(
            segments["position_m"] + heading(segments["yaw_deg"]) * half_m[segments["vehicle"], :1, None]
        )
        if _speeds_hold(segments, bumper_move):
            driven = ~is_teleport(segments, bumper_move)
            return starts[driven], take(segments | {"velocity": sumo_velocity(segments, bumper_move)}, driven), True
    return starts, segments, False


def _speeds_hold(segments: Columns, bumper_move: Array) -> bool:
    """Whether FCD's speeds are there, and most of them match the moves. Then they outrank a single odd move."""
    driven, moved = norm(segments["velocity"]).mean(axis=1) * relative(segments["time"]), norm(bumper_move)
    moving = np.maximum(driven, moved) > _POSITION_NOISE_M
    matches = np.abs(driven - moved) <= 0.3 * np.maximum(driven, moved)
    return not np.isnan(driven).any() and 2 * np.sum(matches & moving) >= np.sum(moving)


def is_teleport(segments: Columns, bumper_move: Array) -> Array:
    """After a collision or a jam SUMO sets a vehicle down further on, at full speed, often within one step."""
    seconds, speed, moved = relative(segments["time"]), norm(segments["velocity"]), norm(bumper_move)
    unseen_spurt = _SUMO_ACCELERATION * seconds**2 / 4
    too_far = moved > np.hypot(1.15 * speed.max(axis=1) * seconds + unseen_spurt + 0.5, 2 * _LANE_WIDTH_M)
    # A step is driven at its last speed, or with the ballistic update at its mean speed.
    mismatch = np.minimum(np.abs(moved - speed[:, 1] * seconds), np.abs(moved - speed.mean(axis=1) * seconds))
    return too_far | ((relative(speed) > _SUMO_ACCELERATION * seconds + 0.5) & (mismatch > 0.3))


def sumo_velocity(segments: Columns, bumper_move: Array) -> Array:
    """SUMO logs the speed at which the step just ended was driven; the positions add the sideways part."""
    seconds, speed = relative(segments["time"]), norm(segments["velocity"][:, 1])
    travel = relative(segments["position_m"]) / seconds[:, None]
    forward = heading(segments["yaw_deg"].mean(axis=1))
    left = forward[:, ::-1] * (-1, 1)
    ahead, sideways = np.sum(travel * forward, axis=1), np.sum(travel * left, axis=1)
    # By default it changes lane within one step, at a sideways speed that no car has.
    goes_straight = np.abs(relative(segments["yaw_deg"])) < 10
    jumps = (norm(bumper_move) > 1.15 * speed * seconds + 1.0) | (goes_straight & (np.abs(sideways) * seconds > 1.5))
    is_rounding = np.abs(speed - ahead) <= 0.02 / seconds  # positions are written in centimetres
    ahead = np.where(jumps | is_rounding, speed, ahead)
    sideways = np.where(jumps, np.clip(sideways, -GENTLE_SPEED, GENTLE_SPEED), sideways)
    velocity = forward * ahead[:, None] + left * sideways[:, None]
    # Where the angle snaps round, the box's centre swings faster than the vehicle drives.
    limit = np.hypot(norm(segments["velocity"]).max(axis=1), GENTLE_SPEED)
    velocity *= (limit / np.maximum(norm(velocity), limit))[:, None]
    return np.stack([velocity, velocity], axis=1)


def _between(segments: Columns, index: Array, time: Array, *names: str) -> Columns:
    span = segments["time"][index]
    share = (time - span[..., 0]) / (span[..., 1] - span[..., 0])
    ends = {name: np.moveaxis(segments[name][index], index.ndim, 0) for name in names}
    return {
        name: first + (share if first.ndim == index.ndim else share[..., None]) * (last - first)
        for name, (first, last) in ends.items()
    }


def pose_at(segments: Columns, index: Array, time: Array) -> Columns:
    """`position_m` and `yaw_deg` on the segments `index` at `time`, which broadcasts to it."""
    return _between(segments, index, time, "position_m", "yaw_deg")


def state_at(segments: Columns, index: Array, time: Array) -> Columns:
    """Those, and `velocity`."""
    return _between(segments, index, time, "position_m", "yaw_deg", "velocity")
