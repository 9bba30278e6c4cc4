"""What a traffic log becomes: plain tables that the engine plays."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from crushform_gpu._arrays import Columns


class Skip(StrEnum):
    """Why a row of a collision log gave no crash."""

    NO_CONTACT = "the vehicles do not touch: SUMO also logs a mere gap below minGap"
    PEDESTRIAN = "one party is a pedestrian"
    NO_COORDINATES = "the row has no coordinates, and no track supplies them"
    REPEAT = "the row repeats a crash that is already counted"
    NOT_CLOSING = "the vehicles overlap, but neither drove into the other"


@dataclass(frozen=True)
class TrafficScene:
    """One log. Places are box centres in float64 metres; yaw is counter-clockwise from +x.

    vehicles: `name` and `model` (object arrays of str); `length_m`, `width_m`; `height_m` and `mass_kg` (NaN if
        unknown); `distance_m` driven along the track (0 if unknown).
    crashes, by time: `time` of first touch, `vehicle` (n, 2), and at that moment `position_m` (n, 2, 2),
        `yaw_deg` (n, 2), `velocity` (n, 2, 2), `spin` (n, 2) [radians/s] and the unit `normal` (n, 2) from party 0 to
        party 1; and `least_overlap` [m], as in kernels/meetings.py. Format 1 has neither that nor the spin.
    poses, by time: `time`, `vehicle`, `position_m` (n, 2), `yaw_deg`, `velocity` (n, 2), `present`.
    skipped, by line: `line`, `time`, `reason` (object array of str, the values of `Skip`).
    """

    source: str
    vehicles: Columns
    crashes: Columns
    poses: Columns
    skipped: Columns


def no_crashes() -> Columns:
    return {
        "time": np.zeros(0),
        "vehicle": np.zeros((0, 2), np.int32),
        "position_m": np.zeros((0, 2, 2)),
        "yaw_deg": np.zeros((0, 2)),
        "velocity": np.zeros((0, 2, 2)),
        "normal": np.zeros((0, 2)),
        "spin": np.zeros((0, 2)),
        "least_overlap": np.zeros(0),
    }


def no_poses() -> Columns:
    return {
        "time": np.zeros(0),
        "vehicle": np.zeros(0, np.int32),
        "position_m": np.zeros((0, 2)),
        "yaw_deg": np.zeros(0),
        "velocity": np.zeros((0, 2)),
        "present": np.zeros(0, bool),
    }
