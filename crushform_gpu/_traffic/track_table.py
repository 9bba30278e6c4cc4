"""Track tables: a row for each vehicle at each time, in the INTERACTION layout or under a column map."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from crushform_gpu._arrays import Array, Columns, concatenate, take
from crushform_gpu._errors import InputError, unknown_name
from crushform_gpu._text.csv_table import CsvTable, Rows, open_table
from crushform_gpu._text.text import name_key, snake_case
from crushform_gpu._traffic.boxes import heading, norm, wrap_deg
from crushform_gpu._traffic.roster import PEDESTRIAN, Roster
from crushform_gpu._traffic.segments import MAX_COORDINATE_M, by_vehicle, check_times
from crushform_gpu._traffic.spec import MAX_VEHICLE_SIZE_M, TrackColumns

MAX_TRACK_ROWS = 20_000_000
# Where each field is sought when the column map does not say, best first.
_COMMON_NAMES = {
    "id": ("track_id", "vehicle_id", "agent_id", "object_id", "id", "vehicle", "name"),
    "time": ("timestamp_ms", "time_ms", "time_s", "time", "timestamp", "t", "frame", "frame_id"),
    "x": ("x", "x_m", "x_center", "position_x"),
    "y": ("y", "y_m", "y_center", "position_y"),
    "heading": ("psi_rad", "yaw_rad", "heading_rad", "yaw_deg", "heading_deg", "yaw", "heading", "psi", "angle"),
    "vx": ("vx", "x_velocity", "velocity_x"),
    "vy": ("vy", "y_velocity", "velocity_y"),
    "speed": ("speed",),
    "length": ("length", "length_m"),
    "width": ("width", "width_m"),
    "type": ("agent_type", "type", "class", "object_type", "vehicle_type"),
    "scene": ("case_id", "scene"),
}
_WORDS = ("id", "type", "scene")
_GEOGRAPHIC = ("lon", "lat", "lng", "longitude", "latitude")
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
_METRES_PER_SECOND = {"m/s": 1.0, "km/h": 1 / 3.6, "mph": 0.44704, "ft/s": 0.3048}
_MAX_UNSTATED_STEP_SECONDS = 15.0
_MIN_MOVE_M = 0.5  # a shorter move gives no direction that can be told from noise

_log = logging.getLogger("crushform_gpu")


class TrackTable:
    """A table read whole, since its rows may come in any order."""

    def __init__(self, path: Path, layout: TrackColumns) -> None:
        self._path, self._layout = path, layout
        table, self._typed = _open(path, layout)
        self._words: dict[str, dict[str, int]] = {field: {} for field in _WORDS}
        self._per_second = self._time_scale()
        numbers = [name for field, name in self._typed.items() if field not in _WORDS]
        words = [name for field, name in self._typed.items() if field in _WORDS]
        chunks = table.chunks(
            numbers, words, clocks=[self._typed["time"]], blanks=("nan", "na", "n/a", "null"), max_rows=MAX_TRACK_ROWS
        )
        blocks = [self._convert(rows) for rows in chunks]
        if not blocks:
            raise InputError(f"{path}: there are no rows under the header")
        self._rows = concatenate(blocks)
        self._rows["heading"] = self._yaw_deg(self._rows["heading"])
        self._names, self._type_names = list(self._words["id"]), list(self._words["type"])
        self.pedestrian_count = 0
        self.scene_names = list(self._words["scene"])

    def recordings(self) -> Iterator[tuple[str, Columns]]:
        """The name and the rows of each recording: one, unless a column tells several apart."""
        rows = take(self._rows, np.argsort(self._rows["scene"], kind="stable"))
        edges = np.searchsorted(rows["scene"], np.arange(len(self.scene_names) + 1))
        for name, start, end in zip(self.scene_names, edges, edges[1:], strict=False):
            yield name, take(rows, slice(start, end))

    def samples(self, rows: Columns, roster: Roster) -> Columns:
        """One recording's samples, sorted by vehicle, without its pedestrians."""
        ids, first, track = np.unique(rows["id"], return_index=True, return_inverse=True)
        sizes = pd.DataFrame(rows["size"]).groupby(track).median().to_numpy().tolist()
        numbers = [
            roster.number(self._names[code], self._type_names[type_code], length, width)
            for code, type_code, (length, width) in zip(ids, rows["type"][first], sizes, strict=True)
        ]
        self.pedestrian_count += numbers.count(PEDESTRIAN)
        samples = {name: rows[name] for name in ("line", "time", "position_m", "velocity", "speed")}
        samples |= {"vehicle": np.array(numbers, np.int32)[track], "yaw_deg": rows["heading"]}
        samples = by_vehicle(take(samples, samples["vehicle"] != PEDESTRIAN), self._path, roster)
        steps = np.diff(samples["time"])[np.diff(samples["vehicle"]) == 0]
        if not self._time_is_stated() and len(steps) and (step := steps.min()) > _MAX_UNSTATED_STEP_SECONDS:
            raise InputError(
                f"{self._path}: {self._typed['time']!r} grows by {step:g} from sample to sample, which is unlikely"
                " to be seconds; set traffic.columns.time_unit"
            )
        samples["yaw_deg"] = self._complete_yaw(samples)
        forward, speed = heading(samples["yaw_deg"]), samples.pop("speed")
        samples["velocity"] = np.where(np.isnan(samples["velocity"]), forward * speed[:, None], samples["velocity"])
        to_centre = {"front": -1, "rear": 1}.get(self._layout.reference, 0)
        samples["position_m"] = samples["position_m"] + to_centre * forward * roster.half_m[samples["vehicle"], :1]
        return samples

    def _unit_in_name(self, field: str) -> str:
        return snake_case(self._typed.get(field, "")).strip(")]").replace("(", "_").replace("[", "_").split("_")[-1]

    def _time_is_stated(self) -> bool:
        return bool(self._layout.time_unit or self._layout.frame_rate) or self._unit_in_name("time") in _PER_SECOND

    def _time_scale(self) -> float:
        if not self._time_is_stated() and "frame" in self._typed["time"].lower():
            raise InputError(f"{self._path}: {self._typed['time']!r} counts frames; set traffic.columns.frame_rate")
        return self._layout.frame_rate or _PER_SECOND.get(self._layout.time_unit or self._unit_in_name("time"), 1.0)

    def _convert(self, rows: Rows) -> Columns:
        """A chunk in metres and seconds, with its words as numbers."""
        typed, layout = self._typed, self._layout

        def pair(first: str, second: str) -> Array:
            return np.stack([rows.values(typed.get(field, "")) for field in (first, second)], axis=1)

        metres, speed_unit = _METRES[layout.length_unit], _METRES_PER_SECOND[layout.speed_unit]
        mirror = (1, -1 if layout.flip_y else 1)
        for field in ("x", "y"):
            rows.refuse(np.abs(rows.filled(typed[field])) * metres > MAX_COORDINATE_M, "it is too large", typed[field])
        size = pair("length", "width") * metres
        for field, values in zip(("length", "width"), size.T, strict=True):
            cause = f"it must be from 0 to {MAX_VEHICLE_SIZE_M:g} m; see traffic.columns.length_unit"
            rows.refuse((values < 0) | (values > MAX_VEHICLE_SIZE_M), cause, typed.get(field))
        codes, names = rows.words[typed["id"]]
        rows.refuse(np.array([not name for name in names])[codes], f"{typed['id']} is blank")
        is_total = np.array([name.lower() in ("total", "sum") for name in names])[codes]
        rows.refuse(is_total, "this looks like a row of totals, not a vehicle; delete it")
        return {
            "line": rows.line,
            "time": check_times(rows, rows.filled(typed["time"]) / self._per_second),
            "position_m": pair("x", "y") * metres * mirror,
            "velocity": pair("vx", "vy") * speed_unit * mirror,
            "speed": rows.values(typed.get("speed", "")) * speed_unit,
            "heading": rows.values(typed.get("heading", "")),
            "size": np.where(size > 0, size, np.nan),  # data sets write 0 for unknown
            **{field: self._codes(rows, field) for field in _WORDS},
        }

    def _codes(self, rows: Rows, field: str) -> Array:
        codes, values = rows.words.get(self._typed.get(field, "")) or (np.zeros(len(rows.line), int), [""])
        known = self._words[field]
        return np.array([known.setdefault(value, len(known)) for value in values], np.int32)[codes]

    def _yaw_deg(self, angle: Array) -> Array:
        unit = self._layout.angle_unit or self._unit_in_name("heading")
        if unit not in ("deg", "rad"):
            unit = "deg" if (np.abs(angle) > 2 * np.pi + 0.01).any() else "rad"
        degrees = np.degrees(angle) if unit == "rad" else angle
        degrees = 90 - degrees if self._layout.angle_convention == "compass" else degrees
        return wrap_deg(-degrees if self._layout.flip_y else degrees)

    def _complete_yaw(self, samples: Columns) -> Array:
        """The logged yaw, checked against the direction of travel, which stands in where there is none."""
        travel_deg, logged = _travel_deg(samples), samples["yaw_deg"]
        slip = np.abs(wrap_deg(logged - travel_deg))
        slip = np.minimum(slip, 180 - slip)[~np.isnan(slip)]  # reversing is no fault
        if len(slip) and np.mean(slip > 25) > 0.3:
            _log.warning(
                "%s: %r often disagrees with the direction of travel; check angle_unit, angle_convention and flip_y"
                " in traffic.columns",
                self._path,
                self._typed["heading"],
            )
        if not np.isnan(logged).any():
            return logged
        return np.nan_to_num(_filled(np.where(np.isnan(logged), travel_deg, logged), samples["vehicle"]))


def _filled(values: Array, vehicle: Array) -> Array:
    """NaN replaced by the vehicle's last value, or else by its next."""
    return pd.Series(values).groupby(vehicle).ffill().groupby(vehicle).bfill().to_numpy()


def _travel_deg(samples: Columns) -> Array:
    """The direction to the first of a vehicle's later samples that is clearly elsewhere; NaN if it stands."""
    position, vehicle = samples["position_m"], samples["vehicle"]
    direction = np.full(len(vehicle), np.nan)
    for ahead in (1, 2, 4, 8, 16, 32):
        move = position[ahead:] - position[:-ahead]
        found = (vehicle[ahead:] == vehicle[:-ahead]) & (norm(move) > _MIN_MOVE_M) & np.isnan(direction[:-ahead])
        direction[:-ahead][found] = np.degrees(np.arctan2(move[found, 1], move[found, 0]))
    return direction


def _open(path: Path, layout: TrackColumns) -> tuple[CsvTable, dict[str, str]]:
    """The table, and the name in it of each field that it has."""
    mapped = {field: name for field in _COMMON_NAMES if (name := getattr(layout, field))}
    taken = {name_key(name) for name in mapped.values()}
    common = {
        field: [name for name in names if name_key(name) not in taken]
        for field, names in _COMMON_NAMES.items()
        if field not in mapped
    }
    table = open_table(path, [*mapped.values(), *(name for names in common.values() for name in names)])
    where = f"{path}, line {table.header_line}"
    for field, name in mapped.items():
        if name not in table.names:
            raise unknown_name("column", name, filter(None, table.names), f"{where}: traffic.columns.{field}")
    typed = mapped | {field: name for field, names in common.items() for name in reversed(names) if name in table.names}
    places = [typed["x"], typed["y"]] if "x" in typed and "y" in typed else table.names
    if any(name.lower() in _GEOGRAPHIC for name in places):
        raise InputError(f"{where}: the positions are longitude and latitude; project them to metres, as in UTM")
    for field in ("id", "time", "x", "y"):
        if field not in typed:
            raise InputError(
                f"{where}: a track table needs a column for {field}, such as {_COMMON_NAMES[field][0]!r}; name yours"
                f" in a scenario, as traffic.columns.{field}. The header has {', '.join(table.names)[:300]}"
            )
    return table, typed
