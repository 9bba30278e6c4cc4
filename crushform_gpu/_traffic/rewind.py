"""From a collision log's rows to crashes: each rewound to first touch and counted once, the rest explained."""

from collections.abc import Callable

import numpy as np

from crushform_gpu._arrays import Array, Columns, concatenate, row_count, take
from crushform_gpu._traffic import row_motion
from crushform_gpu._traffic.boxes import Axes, is_closing, just_touching, pair_key, relative, wrap_deg
from crushform_gpu._traffic.roster import PEDESTRIAN
from crushform_gpu._traffic.scene import Skip, no_crashes
from crushform_gpu._traffic.tracks import latest_before

MAX_REWIND_SECONDS = 2.0  # SUMO logs within a step or two of the touch, and its default step is 1 s
_MAX_ADVANCE_SECONDS = 0.25
_ROUNDING_M = 0.015  # SUMO writes centimetres
_GUESSED_WIDTH_SLACK_M = 0.35
_GUESSED_PLACE_SLACK_M = 1.5  # a track that coasts on straight misses a turn
_SAME_TIME = 1e-3
_SIDE_IS_GUESSED = (
    'a row of type "side" does not show from which side the lane was changed, so the faster vehicle, or else the'
    " victim, is put on the left; give the run's FCD with it"
)
_STOPS = "SUMO ran with --collision.stoptime, so the logged speeds are from after each impact"
_SEEMS_TO_STOP = "a collider is slower than the victim that it ran into, as SUMO logs with --collision.stoptime"
_SPEEDS_ARE_LOST = ". The sides that are hit hold, but the hits may be far too light; give the run's FCD with it"


def crashes_of_log(
    log: Columns, width_is_guessed: Array, touches: Columns | None, stops: bool | None, notice: Callable[[str], None]
) -> tuple[Columns, Columns]:
    """The crashes and the skipped rows. `touches` are those that the tracks show, if there are tracks.

    `stops` is whether SUMO ran with --collision.stoptime; None if the log does not say.
    """
    reason = np.full(row_count(log), "", object)
    reason[np.isnan(log["yaw_deg"]).any(axis=1)] = Skip.NO_COORDINATES.value
    reason[log["vehicle"][:, 0] == log["vehicle"][:, 1]] = Skip.NO_CONTACT.value  # a long vehicle and its own tail
    reason[(log["vehicle"] == PEDESTRIAN).any(axis=1)] = Skip.PEDESTRIAN.value
    rows = np.flatnonzero(reason == "")
    rows = rows[np.lexsort((log["time"][rows], pair_key(log["vehicle"][rows])))]
    usable = take(log, rows)
    step = _step_seconds(log["time"])
    rewound, in_contact, entered = _rewind(usable, width_is_guessed)
    spell = _spells(usable, in_contact, entered, step)
    sideways = row_motion.changes_lane(usable, step)
    rewound = _where(sideways, row_motion.abreast(usable), rewound)
    stopped = ~sideways & (row_motion.looks_stopped(usable) if stops is None else stops)
    rewound = _where(stopped, _before_stop(usable, rewound), rewound)

    crashes = [no_crashes()]
    counts = on_track = np.zeros(len(rows), bool)
    if touches is not None and row_count(touches := take(touches, touches["strikes"] | is_closing(touches))):
        touch, distance = _nearest_touch(usable, touches)
        counts = _first_of_each(touch, distance <= MAX_REWIND_SECONDS, distance)
        on_track = counts | (distance == 0)
        crashes.append(_in_order_of(usable["vehicle"][counts], take(touches, touch[counts])))
    # Rows that the tracks do not account for stand on their own coordinates.
    alone = in_contact & is_closing(rewound) & ~np.isin(spell, spell[on_track])
    alone = _first_of_each(spell, alone, np.zeros(len(rows)))
    crashes.append(take(rewound | {"spin": np.zeros((len(rows), 2)), "least_overlap": np.zeros(len(rows))}, alone))
    if (alone & sideways & row_motion.side_is_unknown(usable)).any():
        notice(_SIDE_IS_GUESSED)
    if (alone & stopped).any():
        notice((_STOPS if stops else _SEEMS_TO_STOP) + _SPEEDS_ARE_LOST)

    counts = counts | alone
    repeats = on_track | np.isin(spell, spell[counts | on_track])
    explained = np.where(repeats, Skip.REPEAT, np.where(in_contact, Skip.NOT_CLOSING, Skip.NO_CONTACT))
    reason[rows] = np.where(counts, "", explained).tolist()
    skipped = take({"line": log["line"], "time": log["time"], "reason": reason}, reason != "")
    return _as_crashes(concatenate(crashes)), skipped


def crashes_of_tracks(touches: Columns) -> tuple[Columns, Columns]:
    """The crashes and the skipped rows, where there is no collision log."""
    closing = touches["strikes"]
    idle = take({"line": touches["line"], "time": touches["time"]}, ~closing)
    idle["reason"] = np.full(row_count(idle), Skip.NOT_CLOSING.value, object)
    return _as_crashes(take(touches, closing)), take(idle, np.argsort(idle["line"], kind="stable"))


def _as_crashes(pairs: Columns) -> Columns:
    crashes = {name: pairs[name] for name in no_crashes()}
    crashes |= {"time": np.maximum(crashes["time"], 0), "yaw_deg": wrap_deg(crashes["yaw_deg"])}
    # Rounded, so that crashes at the same moment keep their order wherever the map's origin is.
    return take(crashes, np.lexsort((pair_key(crashes["vehicle"]), crashes["time"].round(6))))


def _rewind(log: Columns, width_is_guessed: Array) -> tuple[Columns, Array, Array]:
    """The pairs at first touch along their velocities; whether they touch; and when the overlap would have begun."""
    axes, offset = Axes(log), relative(log["position_m"])
    # SUMO logs a junction collision only for boxes that overlap, so a small gap there is an error of our guess.
    slack = np.where(width_is_guessed[log["vehicle"]].any(axis=1), _GUESSED_WIDTH_SLACK_M, _ROUNDING_M)
    slack = np.where(log["has_coordinates"], slack, _GUESSED_PLACE_SLACK_M)
    in_contact = axes.gap(offset) <= np.where(log["type"] == "junction", slack, _ROUNDING_M)
    enter, leave = axes.overlap_span(offset, relative(log["velocity"]))
    # A change of lane brings boxes together sideways, which the logged speeds do not show.
    drove_in = (enter <= leave) & (enter >= -MAX_REWIND_SECONDS) & (enter <= _MAX_ADVANCE_SECONDS)
    seconds = np.where(drove_in & (log["type"] != "side"), enter, 0)
    moved = {"time": log["time"] + seconds, "position_m": log["position_m"] + log["velocity"] * seconds[:, None, None]}
    return just_touching(log | moved), in_contact, log["time"] + np.minimum(enter, 0)


def _before_stop(log: Columns, rewound: Columns) -> Columns:
    """The pairs at first touch, where the logged speeds are from after it and so cannot be trusted to rewind."""
    touching = _where(is_closing(rewound), rewound, just_touching(log))
    return row_motion.closing_at_least(_where(row_motion.is_rear_end(log), row_motion.nose_to_tail(log), touching))


def _where(mask: Array, chosen: Columns, others: Columns) -> Columns:
    return {
        name: np.where(mask.reshape(-1, *[1] * (others[name].ndim - 1)), chosen[name], others[name]) for name in others
    }


def _step_seconds(time: Array) -> float:
    """The longest simulation step, up to SUMO's default of 1 s, on which all these times lie."""
    return float(np.gcd.reduce(np.round(time * 1000).astype(np.int64), initial=1000)) / 1000


def _spells(log: Columns, in_contact: Array, entered: Array, step: float) -> Array:
    """One number for the rows (sorted by pair and time) between which the pair has not parted."""
    key, time = pair_key(log["vehicle"]), log["time"]
    goes_on = np.zeros(len(key), bool)
    goes_on[1:] = (key[1:] == key[:-1]) & in_contact[1:] & in_contact[:-1]
    goes_on[1:] &= (np.diff(time) <= step + _SAME_TIME) | (entered[1:] <= time[:-1] + _SAME_TIME)
    return np.cumsum(~goes_on)


def _nearest_touch(log: Columns, touches: Columns) -> tuple[Array, Array]:
    """Each row's nearest touch of the same pair, and the seconds to it: 0 while it lasts, infinite if there is none."""
    keys, wanted, time = pair_key(touches["vehicle"]), pair_key(log["vehicle"]), log["time"]
    before = latest_before(keys, touches["time"], wanted, time + _SAME_TIME)
    after = latest_before(keys, -touches["time"], wanted, -time)
    since = np.where(before >= 0, np.maximum(time - touches["parted"][before] - _SAME_TIME, 0), np.inf)
    until = np.where(after >= 0, touches["time"][after] - time, np.inf)
    return np.where(since <= until, before, after), np.minimum(since, until)


def _first_of_each(group: Array, eligible: Array, cost: Array) -> Array:
    """A mask of the eligible row of least cost in each group; of equals, the first."""
    rows = np.flatnonzero(eligible)
    rows = rows[np.argsort(cost[rows], kind="stable")]
    chosen = np.zeros(len(group), bool)
    chosen[rows[np.unique(group[rows], return_index=True)[1]]] = True
    return chosen


def _in_order_of(vehicle: Array, touches: Columns) -> Columns:
    """The touches with their parties in the log's order: collider, then victim."""
    swap = touches["vehicle"][:, 0] != vehicle[:, 0]
    order = np.where(swap[:, None], (1, 0), (0, 1))
    rows = np.arange(len(swap))[:, None]
    swapped = {name: touches[name][rows, order] for name in ("vehicle", "position_m", "yaw_deg", "velocity", "spin")}
    return touches | swapped | {"normal": np.where(swap[:, None], -touches["normal"], touches["normal"])}
