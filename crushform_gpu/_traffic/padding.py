"""Rows that only fill a table up: those flagged as invalid, and those that hold a sentinel instead of a place."""

import numpy as np
import pandas as pd

from crushform_gpu._arrays import Array, Columns
from crushform_gpu._text.rows import Rows
from crushform_gpu._traffic.segments import MAX_COORDINATE_M
from crushform_gpu.kernels.tracks import MAX_SPEED

SENTINELS = (-11000, -10000, *(sign * (10**digits - 1) for digits in range(3, 10) for sign in (1, -1)))
_TRUE, _FALSE = ("true", "t", "yes", "y", "valid"), ("false", "f", "no", "n", "invalid", "", "nan", "none", "null")
_JUMP_SPEED = 30.0  # [m/s] beyond twice a track's own top speed


def is_flagged(rows: Rows, valid: str | None, invalid: str | None) -> Array:
    flagged = np.zeros(len(rows.line), bool)
    for name, marks in ((valid, False), (invalid, True)):
        if name and not rows.blank(name).all():
            codes, values = rows.words[name]
            truths = [_truth(value.lower(), name == invalid) for value in values]
            if None in truths:
                unclear = truths.index(None)
                rows.refuse(codes == unclear, f"{name} is {values[unclear][:60]!r}; write true or false, or 1 or 0")
            flagged |= np.array(truths)[codes] == marks
    return flagged


def _truth(text: str, means_invalid: bool) -> bool | None:
    if text in _TRUE or text in _FALSE:
        return (text in _TRUE) != (means_invalid and text.endswith("valid"))
    try:
        return float(text.replace(",", ".")) > 0
    except ValueError:
        return None


def is_padding(raw: Columns, track: Array, is_nameless: Array, metres: float) -> Array:
    """Of rows in order of track and time, as they are written. A real vehicle may stand at 0, 0, so more must show."""
    x = raw["x"]
    is_suspect = (x == raw["y"]) & ((x == 0) | (x == -1) | ((np.abs(x) >= 99) & (x == np.round(x))))
    if not is_suspect.any():
        return is_suspect
    is_absurd = (np.abs(x) * metres > MAX_COORDINATE_M) | np.isin(x, SENTINELS)
    fills_row = (x != 0) & ((raw["length"] == x) | ((raw["heading"] == x) & (raw["vx"] == x) & (raw["vy"] == x)))
    fills_row |= (np.abs(x) > 360) & (raw["heading"] == x)
    lacks_size = (raw["length"] == 0) & (raw["length"] > 0).any()
    # A stay is a track's consecutive rows at one such place.
    same_track = np.diff(track) == 0
    stay = np.cumsum(np.append(False, ~(same_track & is_suspect[1:] & is_suspect[:-1] & (np.diff(x) == 0))))
    is_alone = np.bincount(track, ~is_suspect)[track] == 0
    suspicion = is_suspect * np.select([is_absurd | fills_row, x == -1, x == 0], [4, 3, 2], 1)
    shows = fills_row | lacks_size | is_nameless | _jumps(raw, track, suspicion, metres)
    shows |= is_alone & (is_absurd | _is_shared(raw, is_suspect & is_alone))
    return is_suspect & (np.bincount(stay, is_suspect & shows)[stay] > 0)


def _jumps(raw: Columns, track: Array, suspicion: Array, metres: float) -> Array:
    """Of each move that is far faster than its track's others, the end with the greater suspicion."""
    seconds, moved = np.diff(raw["time"]), np.hypot(np.diff(raw["x"]), np.diff(raw["y"])) * metres
    is_move = (np.diff(track) == 0) & (seconds > 0)
    with np.errstate(over="ignore"):  # an endless speed is a jump too
        speed = moved / np.where(is_move, seconds, np.nan)
    ordinary = np.where(suspicion[1:] + suspicion[:-1] == 0, speed, np.nan)
    top = pd.Series(ordinary).groupby(track[1:]).transform("max").to_numpy()
    jumps = speed > np.fmin(2 * top + _JUMP_SPEED, MAX_SPEED)
    return np.append(jumps & (np.diff(suspicion) < 0), False) | np.append(False, jumps & (np.diff(suspicion) > 0))


def _is_shared(raw: Columns, chosen: Array) -> Array:
    """Those of the chosen rows at whose place another id is at the same time."""
    rows = pd.DataFrame({name: raw[name][chosen] for name in ("scene", "time", "x", "id")})
    shared = np.zeros(len(chosen), bool)
    shared[chosen] = rows.groupby(["scene", "time", "x"])["id"].transform("nunique").to_numpy() > 1
    return shared
