"""SUMO's collision output, XML, CSV or Parquet, as pairs of boxes at the logged times."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from crushform_gpu._arrays import Array, Columns, concatenate
from crushform_gpu._errors import InputError
from crushform_gpu._text.csv_table import CsvTable, first_lines
from crushform_gpu._text.cut_rows import lacks_decimals, looks_cut
from crushform_gpu._text.parquet_table import is_parquet
from crushform_gpu._text.rows import Rows, TextColumn
from crushform_gpu._traffic.boxes import norm
from crushform_gpu._traffic.files import is_blank, is_xml
from crushform_gpu._traffic.log_tables import PERSON_COLLISIONS, POINTS, open_log
from crushform_gpu._traffic.notices import Notices
from crushform_gpu._traffic.roster import PEDESTRIAN, Roster
from crushform_gpu._traffic.segments import check_times
from crushform_gpu._traffic.spec import MAX_VEHICLE_SIZE_M
from crushform_gpu._traffic.xml_rows import xml_rows
from crushform_gpu.kernels.tracks import MAX_SPEED

MAX_COLLISION_ROWS = 2_000_000
_PARTIES = ("collider", "victim")
_NUMBERS = ("time", "colliderSpeed", "victimSpeed")
_WORDS = ("type", *(party + suffix for party in _PARTIES for suffix in ("", "Type", "Front", "Back")))
_COORDINATES = tuple(f"coordinate {number}" for number in range(1, 13))  # of the four points, each with or without z
_MIN_VEHICLE_LENGTH_M = 0.3  # SUMO writes a person's front and back as one point, or 0.215 m apart
_INVALID_COORDINATE = 1e9  # SUMO's mark for a vehicle that is off the network


def read_collision_log(path: Path, roster: Roster, notices: Notices) -> Columns:
    """A table of pairs with `line`, `time`, `type`, `vehicle`, `speed` and `has_coordinates`; NaN if not logged."""
    return _as_pairs(concatenate([_columns(rows) for rows in _rows(path, notices)] or [_no_rows()]), roster)


def no_collisions(roster: Roster) -> Columns:
    return _as_pairs(_no_rows(), roster)


def _as_pairs(log: Columns, roster: Roster) -> Columns:
    chord = norm(log["front"] - log["back"])
    on_foot = np.isin(log["type"], PERSON_COLLISIONS) | (chord[:, 1] < _MIN_VEHICLE_LENGTH_M)
    chord[chord < _MIN_VEHICLE_LENGTH_M] = np.nan
    vehicle = np.full(chord.shape, PEDESTRIAN, np.int32)
    is_vehicle = np.stack([np.ones_like(on_foot), ~on_foot], axis=1)
    vehicle[is_vehicle] = _enlist(log["name"][is_vehicle], log["type_name"][is_vehicle], chord[is_vehicle], roster)
    half_m = np.concatenate([roster.half_m, np.zeros((1, 2))])[vehicle]
    forward = (log["front"] - log["back"]) / chord[..., None]
    # In a bend the logged ends are closer than the vehicle is long: the end nearer the other party stays put.
    other_middle = ((log["front"] + log["back"]) / 2)[:, ::-1]
    by_front = norm(log["front"] - other_middle) <= norm(log["back"] - other_middle) + 1e-6
    to_end = forward * half_m[..., :1]
    return {
        "line": log["line"],
        "time": log["time"],
        "type": log["type"],
        "vehicle": vehicle,
        "speed": log["speed"],
        "has_coordinates": ~np.isnan(chord).any(axis=1),
        "position_m": np.where(by_front[..., None], log["front"] - to_end, log["back"] + to_end),
        "yaw_deg": np.degrees(np.arctan2(forward[..., 1], forward[..., 0])),
        "velocity": forward * log["speed"][..., None],
        "half_m": half_m,
        "before_m": np.full(half_m.shape, np.nan),  # the centres a step earlier, which only tracks show
    }


def _enlist(names: Array, type_names: Array, chord: Array, roster: Roster) -> list[int]:
    """Number the parties. A type's length is a high quantile of its chords, which bends only shorten."""
    by_type: dict[str, list[float]] = {}
    longest: dict[str, float] = {}
    parties = list(zip(names.tolist(), type_names.tolist(), strict=True))
    for (name, type_name), length in zip(parties, chord.round(2).tolist(), strict=True):
        if length > 0:
            by_type.setdefault(type_name, []).append(length)
            longest[name] = max(longest.get(name, 0), length)
    for type_name, lengths in by_type.items():
        if type_name:
            roster.type_length_m[type_name] = float(np.quantile(lengths, 0.9, method="higher"))
    numbers = []
    for name, type_name in parties:
        own, usual = longest.get(name, np.nan), roster.type_length_m.get(type_name, np.nan)
        numbers.append(roster.number(name, type_name, usual if 0.6 < own / usual < 1.15 else own))
    return numbers


def _rows(path: Path, notices: Notices) -> Iterator[Rows]:
    if is_xml(path):
        yield from xml_rows(path, "collision", _NUMBERS, _WORDS, MAX_COLLISION_ROWS, notices.on_cut(path))
    elif not is_blank(path):
        yield from _table_rows(path, notices)
    elif not is_parquet(path):
        notices.add(
            path,
            "one empty line is taken as a run without collisions; with --output.column-header none, SUMO 1.29 writes"
            " the same for a run with one",
        )


def _table_rows(path: Path, notices: Notices) -> Iterator[Rows]:
    fields = (*_NUMBERS, *_WORDS)
    table = open_log(path, [prefix + name for prefix in ("collision_", "") for name in fields], notices)
    prefix = "collision_" if any(name.startswith("collision_") for name in table.names) else ""
    table.require(*(prefix + name for name in ("time", *_PARTIES)))
    named = tuple(filter(None, table.names))
    if isinstance(table, CsvTable) and named[-4:] == tuple(prefix + name for name in POINTS):
        first = table.names.index(prefix + POINTS[0])
        table = replace(table, is_cut=partial(_is_cut, first))
        # SUMO does not quote a point, so between commas its coordinates are cells, and a spreadsheet keeps them so.
        widest = max(line.count(table.delimiter) + 1 for line in first_lines(path, may_be_cut=True))
        if table.delimiter == "," or widest >= first + 8:
            table = replace(table, names=(*table.names[:first], *_COORDINATES))
    typed = {prefix + name: name for name in fields} | {name: name for name in _COORDINATES}
    numbers = [prefix + name for name in _NUMBERS if prefix + name in table.names]
    words = [name for name in typed if name in table.names and name not in numbers]
    for rows in table.chunks(numbers, words, clocks=[prefix + "time"], max_rows=MAX_COLLISION_ROWS):
        yield _with_points(rows.renamed(typed)) if _COORDINATES[0] in words else rows.renamed(typed)


def _is_cut(first_point: int, row: list[str], earlier: list[list[str]], _: int) -> bool:
    """A log may have a single row, so its last coordinate is also held against the row's others."""
    *others, last = ",".join(row[first_point:]).strip(", ").split(",")
    if len(row) < first_point + 4 or not last:
        return len(row) < first_point + 4
    if len(others) < 7 or looks_cut(row, [other for other in earlier if len(other) == len(row)], len(row)):
        return True
    return lacks_decimals(last, others) or row[-1].endswith(",")


def _with_points(rows: Rows) -> Rows:
    """The four points joined again, unless a spreadsheet has quoted them."""
    cells = np.stack([rows.texts(name) for name in _COORDINATES], axis=1)
    count = len(_COORDINATES) - (cells[:, ::-1] != "").argmax(axis=1)
    count[(cells == "").all(axis=1)] = 0
    rows.refuse((count > 4) & (count < 8), "a point lacks a coordinate")
    points = cells[:, :4].copy()
    for size in (2, 3):
        alike = count == 4 * size
        points[alike] = cells[alike, : 4 * size : size] + "," + cells[alike, 1 : 4 * size : size]
    for row in np.flatnonzero((count > 8) & (count < 12)):
        points[row] = _nearest_together(cells[row, : count[row]].tolist())
    words = {name: TextColumn(np.arange(len(points)), points[:, index].tolist()) for index, name in enumerate(POINTS)}
    return replace(rows, words=rows.words | words)


def _nearest_together(cells: list[str]) -> list[str]:
    """SUMO leaves out a z of 0, so at the foot of a ramp only some points have one."""
    values = pd.to_numeric(cells, errors="coerce")
    sizes = np.array([sizes for sizes in product((2, 3), repeat=4) if sum(sizes) == len(cells)])
    starts = sizes.cumsum(axis=1) - sizes
    spread = np.ptp(values[starts], axis=1) + np.ptp(values[starts + 1], axis=1)
    return [f"{cells[start]},{cells[start + 1]}" for start in starts[spread.argmin()]]


def _columns(rows: Rows) -> Columns:
    def both(suffix: str) -> Array:
        return np.stack([rows.texts(party + suffix) for party in _PARTIES], axis=1)

    name = both("")
    for party, column in zip(_PARTIES, name.T, strict=True):
        rows.refuse(column == "", f"the {party} is not named")
    front, back = (np.stack([_points(rows, party + end) for party in _PARTIES], axis=1) for end in ("Front", "Back"))
    speed = np.stack([rows.values(party + "Speed") for party in _PARTIES], axis=1)
    for index, party in enumerate(_PARTIES):
        chord = norm(front[:, index] - back[:, index])
        rows.refuse(chord > MAX_VEHICLE_SIZE_M, f"{party}Front and {party}Back are over {MAX_VEHICLE_SIZE_M:g} m apart")
        rows.refuse((chord >= 0) & np.isnan(speed[:, index]), f"{party}Speed is missing")
        rows.refuse(np.abs(speed[:, index]) > MAX_SPEED, f"the limit is {MAX_SPEED:g} m/s", party + "Speed")
    return {
        "line": rows.line,
        "time": check_times(rows, rows.filled("time")),
        "type": np.array([text.lower() for text in rows.texts("type")], object),
        "name": name,
        "type_name": both("Type"),
        "front": front,
        "back": back,
        "speed": speed,
    }


def _points(rows: Rows, name: str) -> Array:
    """(n, 2) from cells of the form x,y or x,y,z; NaN where blank."""
    points = np.full((len(rows.line), 2), np.nan)
    for row, text in enumerate(rows.texts(name)):
        if not text:
            continue
        parts = text.split(",")
        if len(parts) in (4, 6) and "." not in text:  # saved again with decimal commas
            parts = [f"{whole}.{fraction}" for whole, fraction in zip(parts[::2], parts[1::2], strict=True)]
        try:
            points[row] = [float(part) for part in parts[:2]] if len(parts) in (2, 3) else np.inf
        except ValueError:
            points[row] = np.inf
        if not np.isfinite(points[row]).all():
            raise InputError(f"{rows.path}, line {rows.line[row]}: {name} is {text[:60]!r}, which is not a point x,y")
    points[(np.abs(points) > _INVALID_COORDINATE).any(axis=1)] = np.nan
    return points


def _no_rows() -> Columns:
    empty = np.zeros(0)
    return _columns(Rows(Path(), empty.astype(np.int32), {"time": empty}, {}))
