"""What a table's angles mean, judged by the direction in which its vehicles travel."""

import numpy as np
import pandas as pd

from crushform_gpu._arrays import Array
from crushform_gpu._traffic.boxes import norm, wrap_deg

_MIN_MOVE_M = 0.5  # a shorter move gives no direction that can be told from noise
_FITS_DEG = 10.0
_CLEARLY_DEG = 5.0
_DISAGREES_DEG = 25.0


def travel_deg(position: Array, track: Array) -> Array:
    """The direction to the first of a track's later samples that is clearly elsewhere; NaN if it stands."""
    direction = np.full(len(track), np.nan)
    for ahead in (1, 2, 4, 8, 16, 32):
        move = position[ahead:] - position[:-ahead]
        found = (track[ahead:] == track[:-ahead]) & (norm(move) > _MIN_MOVE_M) & np.isnan(direction[:-ahead])
        direction[:-ahead][found] = np.degrees(np.arctan2(move[found, 1], move[found, 0]))
    return direction


def filled(values: Array, track: Array) -> Array:
    """NaN replaced by the track's last value, or else by its next."""
    return pd.Series(values).groupby(track).ffill().groupby(track).bfill().to_numpy()


def as_yaw_deg(angle: Array, unit: str, convention: str) -> Array:
    degrees = np.degrees(angle) if unit == "rad" else angle
    return 90 - degrees if convention == "compass" else degrees


def likely_unit(angle: Array, travel: Array, convention: str) -> tuple[str, bool]:
    """`deg` or `rad`, and whether the travel shows it. Where it does not, only degrees exceed 2 pi."""
    usual, other = ("deg", "rad") if (np.abs(angle) > 2 * np.pi + 0.01).any() else ("rad", "deg")
    first, second = (_error(as_yaw_deg(angle, unit, convention), travel) for unit in (usual, other))
    for_usual, for_other = _fits_better(first, second), _fits_better(second, first)
    if for_other > max(2 * for_usual, 0.1 * np.sum(~np.isnan(first))):
        return other, True
    return usual, for_usual > for_other


def is_compass(angle: Array, travel: Array, unit: str = "deg") -> bool:
    """Whether the angles are bearings that follow the travel, which they do not when read from +x."""
    known = ~np.isnan(angle + travel)
    bearing, plain = (_error(as_yaw_deg(angle, unit, name), travel)[known] for name in ("compass", "math"))
    return bool(known.any() and np.mean(bearing < _DISAGREES_DEG) > 0.9 and np.mean(plain > _DISAGREES_DEG) > 0.3)


def often_disagrees(yaw_deg: Array, travel: Array) -> bool:
    slip = _slip(_error(yaw_deg, travel))
    return bool(np.sum(slip > _DISAGREES_DEG) > 0.3 * np.sum(~np.isnan(slip)))


def _error(yaw_deg: Array, travel: Array) -> Array:
    return np.abs(wrap_deg(yaw_deg - travel))


def _slip(error: Array) -> Array:
    return np.minimum(error, 180 - error)  # reversing is no fault


def _fits_better(error: Array, rival: Array) -> int:
    """The samples that one reading explains, and the rival does not, or only as reversing and less well."""
    slip, margin = _slip(error), np.where((rival > 90) & (error < 90), 0, _CLEARLY_DEG)
    return int(np.sum((slip < _FITS_DEG) & (_slip(rival) - slip > margin)))
