"""Which tracks of a table are vehicles: pedestrians, animals, cones and the like are told by type, size and pace."""

import numpy as np
import pandas as pd

from crushform_gpu._arrays import Array, Columns
from crushform_gpu._traffic.boxes import norm
from crushform_gpu._traffic.fcd_persons import MAX_WALKING_SPEED
from crushform_gpu._traffic.vehicle_types import class_in_name, words_of

_VEHICLE_WORDS = {"vehicle", "veh", "taxi", "sedan", "suv", "pickup", "tricycle", "semitrailer", "train"}
# These outrank a word for a vehicle, as in riderless_bicycle, bus_stop_sign or esmini's Ego_ghost.
_NEVER_WORDS = {"riderless", "rack", "sign", "ghost", "sensor", "spectator", "prop"}
_OBJECT_WORDS = {
    *("cone", "cones", "trafficcone", "barrier", "barrel", "bollard", "pole", "pillar", "debris", "pullable"),
    *("tree", "vegetation", "building", "wall", "fence", "boundary", "median", "zone", "hydrant", "trafficlight"),
    *("animal", "dog", "deer", "stroller", "child", "adult"),
}
# Scenery in one data set, and a parked or a background car in another.
_SCENERY_WORDS = {"static", "background", "construction", "misc", "light"}
_MIN_MOVE_M = 0.5


def track_facts(rows: Columns) -> Columns:
    """For each track of rows in order: its `first` row, `size` (NaN if unknown), `is_zero_sized` and `top_speed`."""
    track = rows["track"]
    first = np.flatnonzero(np.diff(track, prepend=-1))
    size = pd.DataFrame(np.where(rows["size"] > 0, rows["size"], np.nan)).groupby(track).median().to_numpy()
    is_zero_sized = np.isnan(size).all(axis=1) & (np.bincount(track, (rows["size"] == 0).all(axis=1)) > 0)
    # Over about a second, which evens out the jitter of a tracked position.
    second = np.floor(rows["time"] - rows["time"][first][track])
    marks = (np.diff(second, prepend=-1) != 0) | (np.diff(track, prepend=-1) != 0) | (np.diff(track, append=-1) != 0)
    own, seconds = track[marks], np.diff(rows["time"][marks])
    moved = norm(np.diff(rows["position_m"][marks], axis=0))
    counts = (np.diff(own) == 0) & (seconds > 0) & (moved > _MIN_MOVE_M)
    top_speed = np.zeros(len(first))
    np.maximum.at(top_speed, own[1:][counts], moved[counts] / seconds[counts])
    return {"first": first, "size": size, "is_zero_sized": is_zero_sized, "top_speed": top_speed}


def told_apart(tracks: Columns, type_names: Array, others: tuple[str, ...]) -> tuple[Array, Array]:
    """The tracks that are no vehicles by their type, and those that are none by their size and pace alone."""
    codes, names = pd.factorize(type_names)
    kind = np.array(["other" if name.lower() in others else _kind(name) for name in names], str)[codes]
    length, width = tracks["size"].T
    has_car_size = (length >= 2.5) & (width >= 1.2) & (width <= np.minimum(length, 3.5))
    is_slow, is_sizeless = tracks["top_speed"] <= MAX_WALKING_SPEED, np.isnan(length) & np.isnan(width)
    by_type = (kind == "other") | ((kind == "scenery") & is_slow & ~has_car_size)
    is_tiny = ((length < 1.0) & (width < 1.0)) | ((length < 1.5) & (width < 1.5) & (width > 0.7 * length))
    walks = is_sizeless & is_slow & (tracks["is_zero_sized"] | (tracks["top_speed"] > 0))
    # Only beside full-sized vehicles: a table may give no sizes at all, or be of model cars.
    return by_type, (kind == "") & (is_tiny | walks) & has_car_size.any()


def _kind(type_name: str) -> str:
    """`vehicle`, `other` or `scenery`; empty if the name does not tell."""
    words, vehicle_class = set(words_of(type_name)), class_in_name(type_name)
    if words & _NEVER_WORDS or vehicle_class in ("pedestrian", "wheelchair"):
        return "other"
    if vehicle_class or words & _VEHICLE_WORDS:
        return "vehicle"
    return "other" if words & _OBJECT_WORDS else "scenery" if words & _SCENERY_WORDS else ""
