"""Places and directions on the map. Python speaks float64 metres; the device keeps a cell and an offset."""

import numpy as np

from crushform_gpu._arrays import Array, Columns
from crushform_gpu.kernels.constants import CELL_M


def in_cells(position_m: Array) -> Columns:
    """The fields `cell` and `offset`."""
    cell = np.floor(position_m * (1 / CELL_M))
    return {"cell": cell, "offset": position_m - cell * CELL_M}


def placed(position_m: Array, yaw_deg: Array) -> Columns:
    """Those, and `heading`."""
    return in_cells(position_m) | {"heading": directions(yaw_deg)}


def directions(degrees: Array) -> Array:
    """Exact at right angles."""
    return headings(np.radians(degrees)).round(12)


def on_map(rows: Array) -> Array:
    """[m] of rows that have a cell and an offset."""
    return rows["cell"] * CELL_M + rows["offset"]


def poses(bodies: Array) -> tuple[Array, Array]:
    """The position [m] and heading of Body rows. A posed vehicle is already at the end of its path."""
    position, heading, path = on_map(bodies), bodies["heading"], bodies["path"]
    return (position + path[:, :2], turned(heading, headings(path[:, 2]))) if path.any() else (position, heading)


def headings(yaw: Array) -> Array:
    return np.stack([np.cos(yaw), np.sin(yaw)], axis=-1)


def yaws(heading: Array) -> Array:
    """[radians] Adding 0 turns a sine of -0 into 0, so that half a turn is always +pi."""
    return np.arctan2(heading[..., 1] + 0.0, heading[..., 0], dtype=float)


def turned(vectors: Array, heading: Array) -> Array:
    """From body axes to the world's. A third component stays as it is."""
    x, y, cosine, sine = vectors[..., 0], vectors[..., 1], heading[..., 0], heading[..., 1]
    level = np.stack([cosine * x - sine * y, sine * x + cosine * y], axis=-1)
    return level if vectors.shape[-1] == 2 else np.concatenate([level, vectors[..., 2:]], axis=-1)


def unturned(vectors: Array, heading: Array) -> Array:
    return turned(vectors, heading * np.array([1, -1], heading.dtype))
