"""The motion that a collision row's speeds do not show, though its type and its run's options say there was some."""

import numpy as np

from crushform_gpu._arrays import Array, Columns
from crushform_gpu._traffic.boxes import MIN_CLOSING_SPEED, Axes, heading, pair_key, relative, wrap_deg

LEAST_SPEED = 1.0  # [m/s] SUMO's default maxSpeedLat, and the closing speed of a crash whose own is lost
MIN_OFFSET_M = 0.05
_ROUNDING_M = 0.015
_SAME_ENCOUNTER_SECONDS = 5.0


def changes_lane(log: Columns, step: float) -> Array:
    """Rows of type `side`, but for a cut-in so tight that the two were not yet abreast halfway through the step."""
    _, depth, closing = _in_line(log)
    return (log["type"] == "side") & _run_parallel(log) & (depth > np.maximum(closing, 0) * step / 2)


def abreast(log: Columns) -> Columns:
    """The collider beside the victim, drifting into it from its own side, or else as if the faster overtook."""
    left, offset = _left(log), -relative(log["position_m"])
    is_faster = log["speed"][:, 0] > log["speed"][:, 1]
    side = np.where(side_is_unknown(log), np.where(is_faster, 1.0, -1.0), np.sign(_left_m(log)))
    reach = Axes(log).reach[:, 3]
    position, velocity = log["position_m"].copy(), log["velocity"].copy()
    position[:, 0] += left * (side * reach - np.sum(offset * left, axis=1))[:, None]
    velocity[:, 0] -= left * (side * LEAST_SPEED + np.sum(-relative(velocity) * left, axis=1))[:, None]
    return log | {"position_m": position, "velocity": velocity, "normal": -side[:, None] * left}


def side_is_unknown(log: Columns) -> Array:
    """SUMO logs both in the middle of one lane, and names as the collider whichever is behind."""
    return np.abs(_left_m(log)) < MIN_OFFSET_M


def looks_stopped(log: Columns) -> bool:
    """Whether, in rows sorted by pair and time, most who have just run into a victim's back are slower than it."""
    _, depth, closing = _in_line(log)
    is_first = np.ones(len(depth), bool)
    is_first[1:] = (np.diff(pair_key(log["vehicle"])) != 0) | (np.diff(log["time"]) > _SAME_ENCOUNTER_SECONDS)
    closing = closing[is_first & is_rear_end(log) & (depth > _ROUNDING_M)]
    return bool(np.sum(closing < -MIN_CLOSING_SPEED) > np.sum(closing > LEAST_SPEED))


def is_rear_end(log: Columns) -> Array:
    """The collider is behind the victim, in line with it."""
    ahead, depth, _ = _in_line(log)
    in_line = np.abs(np.sum(relative(log["position_m"]) * _left(log), axis=1)) < log["half_m"][..., 1].max(axis=1)
    return (log["type"] == "collision") & _run_parallel(log) & in_line & (ahead > depth)


def nose_to_tail(log: Columns) -> Columns:
    """The collider moved back until it just touches the victim's rear."""
    forward, position = heading(log["yaw_deg"][:, 1]), log["position_m"].copy()
    position[:, 0] -= forward * _in_line(log)[1][:, None]
    return log | {"position_m": position, "normal": forward}


def closing_at_least(pairs: Columns) -> Columns:
    """Touching pairs that close at LEAST_SPEED or more. The party that faces the other makes up what is lacking."""
    normal, velocity = pairs["normal"], pairs["velocity"].copy()
    lacking = np.maximum(LEAST_SPEED + np.sum(relative(velocity) * normal, axis=1), 0)
    towards = np.stack([normal, -normal], axis=1)
    rows, party = np.arange(len(normal)), np.sum(heading(pairs["yaw_deg"]) * towards, axis=2).argmax(axis=1)
    velocity[rows, party] += towards[rows, party] * lacking[:, None]
    return pairs | {"velocity": velocity}


def _left(log: Columns) -> Array:
    return heading(log["yaw_deg"][:, 1] + 90)


def _left_m(log: Columns) -> Array:
    """How far the collider is to the victim's left: in the row, or else a step earlier on the tracks."""
    now = np.sum(-relative(log["position_m"]) * _left(log), axis=1)
    before = np.nan_to_num(np.sum(-relative(log["before_m"]) * _left(log), axis=1))
    return np.where(np.abs(before) > np.abs(now), before, now)


def _run_parallel(log: Columns) -> Array:
    return np.abs(wrap_deg(relative(log["yaw_deg"]))) < 45


def _in_line(log: Columns) -> tuple[Array, Array, Array]:
    """Along the victim: how far it is ahead [m], how deeply the two overlap [m], and how fast they close [m/s]."""
    forward = heading(log["yaw_deg"][:, 1])
    ahead = np.sum(relative(log["position_m"]) * forward, axis=1)
    closing = -np.sum(relative(log["velocity"]) * forward, axis=1) * np.sign(ahead)
    return ahead, Axes(log).reach[:, 1] - np.abs(ahead), closing
