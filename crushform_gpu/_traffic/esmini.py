"""esmini's --csv_logger file, which has a row for each time and, along it, a block of columns for each entity."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError
from crushform_gpu._text.csv_table import CsvTable, first_lines, open_table
from crushform_gpu._text.names import name_key
from crushform_gpu._text.parquet_table import is_parquet
from crushform_gpu._text.rows import Rows, TextColumn
from crushform_gpu._text.text import open_text
from crushform_gpu._traffic.layouts import ESMINI_LOGGER
from crushform_gpu._traffic.log_tables import BLANKS
from crushform_gpu._traffic.notices import Notices
from crushform_gpu._traffic.spec import TrackColumns
from crushform_gpu._traffic.track_source import MAX_TRACK_ROWS, TrackSource

MAX_ENTITIES = 1000
_TIME = "TimeStamp [s]"
_NUMBERS = {
    "x": "World_Position_X [m]",
    "y": "World_Position_Y [m]",
    "heading": "World_Heading_Angle [rad]",
    "speed": "Current_Speed [m/s]",
    "vx": "Vel_X [m/s]",
    "vy": "Vel_Y [m/s]",
    "length": "bb_length [m]",
    "width": "bb_width [m]",
    "centre_x": "bb_x [m]",
    "centre_y": "bb_y [m]",
}
_FIRST_ENTITY = re.compile(r"#1\s*World_Position_X", re.I)


def is_esmini_log(path: Path) -> bool:
    return not is_parquet(path) and any(map(_FIRST_ENTITY.search, first_lines(path, may_be_cut=True)))


def open_esmini_log(path: Path, stated: TrackColumns, notices: Notices) -> TrackSource:
    table = open_table(path, (_TIME, "Index [-]"), notices.on_cut(path))
    start = next((index for index, name in enumerate(table.names) if name.startswith("#")), 0)
    spelling = {name_key(name): name for name in _NUMBERS.values()}
    block = [found[1] for name in table.names if (found := re.fullmatch(r"#1(?!\d)\s*(.*)", name))]
    block = ["name", *(spelling.get(name_key(name), name) for name in block[1:])]
    # The header names the entities of the first step; those that come later lengthen their rows.
    with open_text(path, may_be_cut=True) as stream:
        count = (max(line.count(table.delimiter) for line in stream) + 1 - start) // len(block)
    if count > MAX_ENTITIES:
        raise InputError(f"{path}: more than the limit of {MAX_ENTITIES:,} entities at one time")
    columns = (f"#{entity + 1} {name}" for entity in range(count) for name in block)
    table = replace(
        table, names=(*table.names[:start], *columns, ""), is_cut=lambda row, *_: _is_cut(row, start, block)
    )
    numbers = {key: name for key, name in _NUMBERS.items() if name in block or key in ("x", "y")}
    chosen: dict[str, object] = {"angle_unit": stated.angle_unit or "rad"}
    if "centre_x" not in numbers and not stated.reference:
        chosen["reference"] = "rear_axle"
        notices.add(
            path, "it has no bb_x, so x and y are taken as a usual car's rear axle; see traffic.columns.reference"
        )
    names = numbers | {"time": _TIME, "id": "name", "type": "name"}
    chunks = _by_entity(table, list(numbers.values()), count)
    return TrackSource(path, chunks, names, stated.model_copy(update=chosen), ESMINI_LOGGER)


def _is_cut(row: list[str], start: int, block: list[str]) -> bool:
    """A row may hold any number of entities, but only whole ones. esmini ends it with a delimiter."""
    return len(row) < start + len(block) or (len(row) - start) % len(block) > 1


def _by_entity(table: CsvTable, numbers: list[str], count: int) -> Iterator[Rows]:
    def of_all(name: str) -> list[str]:
        return [f"#{entity + 1} {name}" for entity in range(count)]

    def side_by_side(columns: list[Array]) -> Array:
        return np.stack(columns, axis=1).ravel()

    wanted = [_TIME, *(column for name in numbers for column in of_all(name))]
    for rows in table.chunks(wanted, of_all("name"), blanks=BLANKS, max_rows=MAX_TRACK_ROWS // max(count, 1)):
        names = side_by_side([rows.texts(column) for column in of_all("name")])
        used = names != ""
        values = {name: side_by_side([rows.numbers[column] for column in of_all(name)])[used] for name in numbers}
        values[_TIME] = np.repeat(rows.numbers[_TIME], count)[used]
        codes, distinct = pd.factorize(names[used])
        yield Rows(rows.path, np.repeat(rows.line, count)[used], values, {"name": TextColumn(codes, list(distinct))})
