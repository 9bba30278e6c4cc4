"""Opens a track table: which column holds each field, in which unit, and under which conventions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crushform_gpu._errors import InputError, unknown_name
from crushform_gpu._text.names import name_key, snake_case
from crushform_gpu._text.rows import Rows, Table
from crushform_gpu._traffic.layouts import PLAIN, TELLING_COLUMNS, Layout, classes_beside, frame_rate_beside, layout_of
from crushform_gpu._traffic.log_tables import BLANKS, open_log
from crushform_gpu._traffic.notices import Notices
from crushform_gpu._traffic.spec import TrackColumns

MAX_TRACK_ROWS = 20_000_000
WORDS = ("id", "type", "scene", "valid", "invalid")
PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
METRES_PER_SECOND = {"m/s": 1.0, "km/h": 1 / 3.6, "mph": 0.44704, "ft/s": 0.3048}
_FRAME_NAMES = ("frame", "frame_id", "timestep", "step")
# Where each field is sought when the column map does not say, best first.
_COMMON_NAMES = {
    "id": ("track_id", "vehicle_id", "agent_id", "object_id", "id", "vehicle", "name", "obstacle_id"),
    "time": ("timestamp_ms", "time_ms", "time_s", "time", "timestamp", "t", *_FRAME_NAMES),
    "x": ("x", "x_m", "x_center", "position_x", "center_x", "x_position", "pos_x"),
    "y": ("y", "y_m", "y_center", "position_y", "center_y", "y_position", "pos_y"),
    "heading": (
        *("psi_rad", "yaw_rad", "heading_rad", "yaw_deg", "heading_deg", "yaw", "heading", "psi", "angle"),
        *("orientation", "yaw_angle", "heading_angle", "bbox_yaw", "theta"),
    ),
    "vx": ("vx", "x_velocity", "velocity_x", "vel_x"),
    "vy": ("vy", "y_velocity", "velocity_y", "vel_y"),
    "speed": ("speed", "velocity"),
    "length": ("length", "length_m"),
    "width": ("width", "width_m"),
    "type": ("agent_type", "type", "class", "object_type", "vehicle_type", "obstacle_type", "type_id", "category"),
    "scene": ("case_id", "scene", "scene_id", "scenario_id", "recording_id"),
    "valid": ("valid", "is_valid", "validity", "valid_mask", "present", "is_present", "exists"),
    "invalid": ("invalid", "is_invalid", "padded", "is_padded", "padding", "is_padding"),
}
_UNITS = (*PER_SECOND, *METRES, *METRES_PER_SECOND, "deg", "rad", "-")
_BRACKETS = re.compile(r"([^(\[]*+)[(\[](.*)[)\]]")
_GEOGRAPHIC = ("lon", "lat", "lng", "longitude", "latitude")


@dataclass(frozen=True)
class TrackSource:
    """Rows of tracks, and the name in them of each field. `centre_x` and `centre_y` may lead from x and y to the
    box's centre, in metres ahead and to the left."""

    path: Path
    chunks: Iterable[Rows]
    names: dict[str, str]
    settings: TrackColumns
    layout: Layout = PLAIN
    classes: dict[str, str] = field(default_factory=dict)  # by id, where the rows name no type
    rate_is_guessed: bool = False

    def unit_in_name(self, name: str) -> str:
        return _unit_in(self.names.get(name, ""))

    def scale(self, name: str, stated: str | None, units: dict[str, float]) -> float:
        return units.get(stated or self.unit_in_name(name), 1.0)

    @property
    def time_is_stated(self) -> bool:
        return bool(self.settings.time_unit or self.settings.frame_rate) or self.unit_in_name("time") in PER_SECOND


def open_track_table(path: Path, stated: TrackColumns, notices: Notices) -> TrackSource:
    mapped = mapped_columns(stated)
    common = (name for names in _COMMON_NAMES.values() for name in names)
    bracketed = (f"{name} {left}{unit}{right}" for name in "xy" for unit in METRES for left, right in ("()", "[]"))
    # Of two spellings of one name, the later is kept.
    expected = ["id", "time", "x", "y", "heading", "speed", *TELLING_COLUMNS, *bracketed, *common, *mapped.values()]
    table = open_log(path, expected, notices)
    layout = layout_of(table.names)
    free = set(map(name_key, table.names)) - set(map(name_key, mapped.values()))
    usual = {key: value for key, value in layout.settings.items() if getattr(stated, key) is None}
    own = {key: value for key, value in usual.items() if key in _COMMON_NAMES and name_key(value) in free}
    names = _find_columns(table, mapped | own)
    # A convention of the layout belongs to the layout's own column.
    applies = {
        "frame_rate": _counts_frames(names["time"]) and not stated.time_unit,
        "reference": name_key(names["x"]) in map(name_key, layout.has),
        "angle_unit": "heading" in names and _unit_in(names["heading"]) not in ("deg", "rad"),
    }
    chosen = own | {key: value for key, value in usual.items() if key not in _COMMON_NAMES and applies.get(key, True)}
    if layout.has_meta and "frame_rate" in chosen:
        chosen["frame_rate"] = frame_rate_beside(path) or chosen["frame_rate"]
    rate_is_guessed = layout.rate_varies and "frame_rate" in chosen
    if said := {key: value for key, value in chosen.items() if key != "frame_rate" or not rate_is_guessed}:
        notices.add(path, f"it is read in the layout of {layout.name}, as with traffic.columns = {_as_toml(said)}")
    numbers, words = (
        list(dict.fromkeys(name for key, name in names.items() if (key in WORDS) == is_word))
        for is_word in (False, True)
    )
    chunks = table.chunks(numbers, words, clocks=[names["time"]], blanks=BLANKS, max_rows=MAX_TRACK_ROWS)
    classes = classes_beside(path) if layout.has_meta and "type" not in names else {}
    source = TrackSource(path, chunks, names, stated.model_copy(update=chosen), layout, classes, rate_is_guessed)
    # SUMO's users call a time in seconds a step, so a column of that name which the user maps is taken at its word.
    counts_frames = "frame" in names["time"].lower() if "time" in mapped else _counts_frames(names["time"])
    if counts_frames and not source.time_is_stated:
        raise InputError(f"{path}: {names['time']!r} counts frames; set traffic.columns.frame_rate")
    return source


def mapped_columns(stated: TrackColumns) -> dict[str, str]:
    return {key: name for key in _COMMON_NAMES if (name := getattr(stated, key, None))}


def _find_columns(table: Table, mapped: dict[str, str]) -> dict[str, str]:
    """The name in the table of each field that it has."""
    spelling = {name_key(_without_unit(name)): name for name in table.names} | {name_key(n): n for n in table.names}
    names = {}
    for key, name in mapped.items():
        if name_key(name) not in spelling:
            raise unknown_name("column", name, filter(None, table.names), f"{table.place}: traffic.columns.{key}")
        names[key] = spelling[name_key(name)]
    free = {key: name for key, name in spelling.items() if name not in names.values()}
    for key, usual in _COMMON_NAMES.items():
        if key not in names and (found := [free[name_key(name)] for name in usual if name_key(name) in free]):
            names[key] = found[0]
    places = [names["x"], names["y"]] if "x" in names and "y" in names else table.names
    if any(name.lower() in _GEOGRAPHIC for name in places):
        raise InputError(f"{table.place}: the positions are longitude and latitude; project them to metres, as in UTM")
    for key in ("id", "time", "x", "y"):
        if key not in names:
            raise InputError(
                f"{table.place}: a track table needs a column for {key}, such as {_COMMON_NAMES[key][0]!r}; name yours"
                f" in a scenario, as traffic.columns.{key}. The header has {', '.join(table.names)[:300]}"
            )
    return names


def _without_unit(name: str) -> str:
    found = _BRACKETS.fullmatch(name)
    return found[1].rstrip() if found and found[2].strip().lower() in _UNITS else name


def _unit_in(name: str) -> str:
    found = _BRACKETS.fullmatch(name)
    return found[2].strip().lower() if found else snake_case(name).split("_")[-1]


def _counts_frames(name: str) -> bool:
    return "frame" in name.lower() or name_key(name) in _FRAME_NAMES


def _as_toml(settings: dict[str, Any]) -> str:
    values = (f'"{value}"' if isinstance(value, str) else str(value).lower() for value in settings.values())
    return "{ " + ", ".join(f"{key} = {value}" for key, value in zip(settings, values, strict=True)) + " }"
