"""Tracks as straight segments between a vehicle's consecutive samples.

A table of samples has `line`, `time`, `vehicle`, `position_m` (box centre), `yaw_deg` and the logged `velocity`
(NaN if none). A segment has `line`, `vehicle`, and `time`, `position_m`, `yaw_deg` and `velocity` at its two ends.
"""

from pathlib import Path

import numpy as np

from crushform_gpu._arrays import Array, Columns, take
from crushform_gpu._errors import InputError
from crushform_gpu._inputs.csv_table import Rows
from crushform_gpu._traffic.boxes import heading, norm, relative, wrap_deg
from crushform_gpu._traffic.roster import Roster

MAX_SPEED = 200.0  # [m/s] a faster move between samples is a jump, not a drive
MAX_TIME = 1e10  # [s] past any Unix time in seconds, short of any in milliseconds
MAX_COORDINATE_M = 1e9
_LANE_CHANGE_SPEED = 1.0  # [m/s] SUMO's default maxSpeedLat
_LANE_JUMP_M = 1.5
_CRASH_ACCELERATION = 15.0  # [m/s^2] more than tyres can give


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


def segment_starts(samples: Columns, *, from_sumo: bool) -> Array:
    """The samples (sorted by vehicle) from which the vehicle drives to its next, rather than leaving or jumping."""
    seconds, distance = np.diff(samples["time"]), norm(np.diff(samples["position_m"], axis=0))
    drives = (np.diff(samples["vehicle"]) == 0) & (distance <= MAX_SPEED * seconds)
    # A few dropped frames are bridged, and so is any wait in one place.
    drives &= (seconds <= max(2.0, 5 * usual_step(samples))) | (distance < 1.0)
    if from_sumo:
        drives &= np.diff(np.unique(samples["time"], return_inverse=True)[1]) == 1
        speed = norm(samples["velocity"])
        speed = np.maximum(speed[:-1], speed[1:])
        # A teleport goes further than speed, acceleration and a change of lane explain.
        drives &= ~((speed > 0) & (distance > 1.5 * speed * seconds + 1.25 * seconds**2 + 7.0))
    return np.flatnonzero(drives)


def make_segments(samples: Columns, starts: Array, *, from_sumo: bool) -> Columns:
    ends = np.stack([starts, starts + 1], axis=1)
    segments = {name: samples[name][ends] for name in ("time", "position_m", "yaw_deg", "velocity")}
    segments["yaw_deg"][:, 1] = segments["yaw_deg"][:, 0] + wrap_deg(relative(segments["yaw_deg"]))
    segments["velocity"] = _trusted_velocity(segments, from_sumo)
    return segments | {"line": samples["line"][starts + 1], "vehicle": samples["vehicle"][starts]}


def _trusted_velocity(segments: Columns, from_sumo: bool) -> Array:
    """The logged velocities where the positions bear them out, else the positions' own."""
    seconds, move = relative(segments["time"]), relative(segments["position_m"])
    travel, logged = move / seconds[:, None], segments["velocity"]
    change = norm(relative(logged))
    tolerance = change / 2 + 0.25 + 0.05 / seconds + 0.1 * norm(travel)
    agrees = norm(logged.mean(axis=1) - travel) <= tolerance
    if not from_sumo:
        # A log from a physics engine may show the crash itself; what counts is the speed before it.
        logged = np.where((change > _CRASH_ACCELERATION * seconds)[:, None, None], logged[:, :1], logged)
        return np.where(agrees[:, None, None], logged, travel[:, None])
    # SUMO logs the speed at which the step just ended was driven, and no sideways speed.
    forward = heading(segments["yaw_deg"].mean(axis=1))
    left = forward[:, ::-1] * (-1, 1)
    ahead, sideways = np.sum(travel * forward, axis=1), np.sum(travel * left, axis=1)
    speed = np.sum(logged[:, 1] * heading(segments["yaw_deg"][:, 1]), axis=1)
    ahead = np.where(np.abs(speed - ahead) <= 0.02 / seconds, speed, ahead)  # positions are rounded to 1 cm
    # By default it changes lane within one step, at a sideways speed that no car has.
    jumps = (np.abs(sideways) * seconds > _LANE_JUMP_M) & (
        (np.abs(relative(segments["yaw_deg"])) < 10) | (norm(travel) > 1.5 * np.abs(speed))
    )
    sideways = np.where(jumps, np.sign(sideways) * _LANE_CHANGE_SPEED, sideways)
    velocity = forward * ahead[:, None] + left * sideways[:, None]
    # Where its angle snaps round, the box's centre swings faster than the vehicle drives.
    limit = np.where(agrees | (speed > 0.5 * ahead), np.hypot(speed, _LANE_CHANGE_SPEED) + 0.5, np.inf)
    velocity *= np.minimum(1, np.nan_to_num(limit / np.maximum(norm(velocity), 1e-9), nan=1))[:, None]
    return np.stack([velocity, velocity], axis=1)


def state_at(segments: Columns, index: Array, time: Array) -> Columns:
    """`position_m`, `yaw_deg` and `velocity` on the segments `index` at `time`, which broadcasts to it."""
    span = segments["time"][index]
    share = (time - span[..., 0]) / (span[..., 1] - span[..., 0])
    yaw, position, velocity = (segments[name][index] for name in ("yaw_deg", "position_m", "velocity"))
    return {
        "yaw_deg": yaw[..., 0] + share * (yaw[..., 1] - yaw[..., 0]),
        "position_m": position[..., 0, :] + share[..., None] * (position[..., 1, :] - position[..., 0, :]),
        "velocity": velocity[..., 0, :] + share[..., None] * (velocity[..., 1, :] - velocity[..., 0, :]),
    }
