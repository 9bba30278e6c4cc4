"""Every table's stored columns, in order, with their types, units and words."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array, Columns
from crushform_gpu._models.model import SIDES


@dataclass(frozen=True)
class Column:
    dtype: Any
    units: str = ""
    words: str = ""  # the list that its codes index
    blank: Any = 0  # its value where it is not stored: for an undamaged vehicle, or by an earlier release
    may_lack: bool = False  # -1 is shown as a missing value


def _floats(units: str, *names: str, dtype: Any = np.float32, blank: float = 0.0) -> dict[str, Column]:
    return {name: Column(dtype, units, blank=blank) for name in names}


def _word(words: str) -> Column:
    return Column(np.int16, words=words)


_COUNT, _FLAG = Column(np.int32), Column(np.bool_)
_OPTIONAL = Column(np.int32, may_lack=True)
_TIME = {"time": Column(np.float64, "s")}
_OWNER = {"scene": _COUNT, "vehicle": _COUNT}
_MAP = _floats("m", "x_m", "y_m", dtype=np.float64)
_ROTATION = ("qw", "qx", "qy", "qz")
ZONE_COLUMNS = tuple(f"{side}_{reading}_cm" for side in SIDES for reading in ("max", "mean"))
SCRAPE_COLUMNS = ("scrape_from_cm", "scrape_to_cm", "scrape_depth_cm")
CRUSH_COLUMNS = tuple(f"c{station}_cm" for station in range(1, 7))

TABLES: dict[str, dict[str, Column]] = {
    "vehicles": {
        **_OWNER,
        "model": _word("model"),
        **_MAP,
        **_floats("degrees", "yaw_deg"),
        **_floats("m/s", "vx", "vy"),
        **_floats("", "dirt"),
        **_floats("degrees/s", "yaw_rate_deg_s"),
        "present": _FLAG,
        **_floats("kg", "mass_kg"),
        **_floats("", "scale_x", "scale_y", "scale_z"),
    },
    "hits": {
        **_OWNER,
        **_TIME,
        **_floats("m/s", "delta_v"),
        "target": _word("target"),
        **_floats("cm", "x_cm", "y_cm", "z_cm"),
        **_floats("", "dx", "dy", "dz"),
        "kind": _word("hit_kind"),
        **_floats("m/s", "slide_x", "slide_y", "slide_z"),
        **_floats("cm", "patch_width_cm", "patch_height_cm", "press_cm", "depth_cm"),
        "capped": _FLAG,
        "side": _word("side"),
        "clock": Column(np.int16, "hours"),
        **_MAP,
        "crash": Column(np.int64, may_lack=True),
        "other": _OPTIONAL,
        "other_kind": _word("other"),
        **_floats("m/s", "total_delta_v", blank=np.nan),
        **_floats("degrees", "pdof_deg", blank=np.nan),
        **_floats("m/s", "speed", "other_speed", blank=np.nan),
        "scrape_side": _word("side"),
        **_floats("cm", *SCRAPE_COLUMNS),
    },
    "events": {
        "scene": _COUNT,
        **_TIME,
        "kind": _word("event"),
        "vehicle": _OPTIONAL,
        "unit": _word("unit"),
        "cause": _word("cause"),
        **_floats("by kind and cause", "value"),
        "tag": _word("tag"),
        **_floats("", "intensity"),
        "tree": _OPTIONAL,
    },
    "panes": {
        **_OWNER,
        "pane": _word("unit"),
        "level": _word("level"),
        "cause": _word("cause"),
        "cracks": Column(np.int16),
        **_floats("cm", "max_cm", "mean_cm"),
    },
    "cracks": {
        **_OWNER,
        "pane": _word("unit"),
        "crack": Column(np.int16),
        **_floats("cm", "x_cm", "y_cm", "z_cm", "radius_cm"),
        "style": _word("style"),
    },
    "parts": {
        **_OWNER,
        "part": _word("unit"),
        "state": _word("attachment"),
        "cause": _word("cause"),
        **_floats("degrees", "angle_deg"),
        **_floats("cm", "max_cm", "mean_cm", "pin_cm"),
        "mount": Column(np.int16),
        "phase": _word("fate"),
        **_floats("m", "x_m", "y_m", dtype=np.float64, blank=np.nan),
        **_floats("m", "z_m", blank=np.nan),
        **_floats("", *_ROTATION, blank=np.nan),
        **_floats("cm", "centre_x_cm", "centre_y_cm", "centre_z_cm", blank=np.nan),
        "jammed": _FLAG,
    },
    "shards": {
        **_OWNER,
        "pane": _word("unit"),
        "state": _word("shard_state"),
        **_MAP,
        **_floats("m", "z_m"),
        **_floats("", *_ROTATION),
        **_floats("m/s", "vx", "vy", "vz"),
        **_floats("degrees/s", "spin_x", "spin_y", "spin_z"),
        **_floats("cm", "scale_x", "scale_y", "scale_z"),
        "mesh": _word("mesh"),
    },
    "trees": {
        "scene": _COUNT,
        "tree": _COUNT,
        "species": _word("unit"),
        "state": _word("tree_state"),
        **_floats("degrees", "lean_deg"),
        "respawn_count": _COUNT,
        **_floats("degrees", "lean_towards_deg"),
        **_MAP,
        **_floats("", "risen"),
    },
    "damage": {
        **_OWNER,
        "hits": _COUNT,
        **_floats("m/s", "max_delta_v"),
        **_floats("cm", "max_dent_cm"),
        **dict.fromkeys(("panes_cracked", "panes_broken", "parts_swinging", "parts_detached"), _COUNT),
        **_floats("cm", *ZONE_COLUMNS),
        "side": _word("side"),
        "clock": Column(np.int16, "hours"),
        **_floats("cm", *CRUSH_COLUMNS),
        **_floats("", "injury_risk"),
    },
    "skipped": {
        "scene": _COUNT,
        "vehicle": _OPTIONAL,
        **_TIME,
        "source": _word("source"),
        "line": _OPTIONAL,
        "reason": _word("reason"),
    },
}

TABLE_NAMES = (*TABLES, "scenes")
STATE_TABLES = ("vehicles", "panes", "cracks", "parts", "shards", "trees", "damage")  # they show one moment
HISTORY_TABLES = ("events", "hits", "skipped")  # in order of time, then of scene
SPARSE_TABLES = ("panes", "parts", "damage")  # stored for damaged vehicles only
NAMED_TABLES = ("vehicles", "hits", "damage")  # shown with the vehicle's name


def empty(table: str) -> Columns:
    return {name: np.zeros(0, column.dtype) for name, column in TABLES[table].items()}


def typed(table: str, columns: Columns) -> Columns:
    """In the table's order and types."""
    return {name: np.asarray(columns[name], column.dtype) for name, column in TABLES[table].items()}


def blanks(table: str, name: str, count: int) -> Array:
    column = TABLES[table][name]
    return np.full(count, column.blank, column.dtype)


def spread(names: tuple[str, ...] | str, vectors: Any) -> Columns:
    """A column for each component of (n, k) vectors."""
    return dict(zip(names.split() if isinstance(names, str) else names, vectors.T, strict=True))
