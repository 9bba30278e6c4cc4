"""From the point of a vehicle that a table's x and y give, to the centre of its box."""

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._traffic.boxes import heading

# In half lengths ahead of the centre, and half widths to its left.
_ON_VEHICLE = {
    "centre": (0, 0),
    "center": (0, 0),
    "front": (1, 0),
    "rear": (-1, 0),
    "rear_axle": (-0.56, 0),  # 1.4 m behind the centre of a 5 m car, as esmini's default car has it
    "front_left": (1, 1),
    "front_right": (1, -1),
    "rear_left": (-1, 1),
    "rear_right": (-1, -1),
}
# The corners of the upright box around a vehicle, on a map with x to the right and y up.
_ON_MAP = {"top_left": (-1, 1), "top_right": (1, 1), "bottom_left": (-1, -1), "bottom_right": (1, -1)}


def to_centre_m(reference: str | tuple[float, float], yaw_deg: Array, half_m: Array, *, upright: bool) -> Array:
    """(n, 2) on the map. With `upright`, `half_m` is already along x and y."""
    if reference in _ON_MAP:
        forward = np.abs(heading(yaw_deg))
        reach = half_m if upright else forward * half_m[:, :1] + forward[:, ::-1] * half_m[:, 1:]
        return -reach * _ON_MAP[str(reference)]
    return -on_map(half_m * _ON_VEHICLE[reference] if isinstance(reference, str) else np.array([reference]), yaw_deg)


def on_map(offset_m: Array, yaw_deg: Array) -> Array:
    """Offsets ahead and to the left, as x and y."""
    return heading(yaw_deg) * offset_m[:, :1] + heading(yaw_deg + 90) * offset_m[:, 1:]
