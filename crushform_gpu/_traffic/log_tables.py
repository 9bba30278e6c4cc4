"""Opens a log that is a table: CSV or Parquet, perhaps cut short, perhaps without SUMO's header."""

import csv
import re
from collections.abc import Collection
from pathlib import Path

from crushform_gpu._errors import InputError
from crushform_gpu._text.csv_table import DELIMITERS, CsvTable, first_lines, open_table
from crushform_gpu._text.parquet_table import ParquetTable, first_cells, is_parquet, open_parquet
from crushform_gpu._text.rows import Table
from crushform_gpu._traffic.notices import Notices

BLANKS = ("nan", "na", "n/a", "null", "none", "inf", "-inf")  # what programs write for no number
PERSON_COLLISIONS = ("crossing", "walkingarea", "sharedlane", "junctionpedestrian")
POINTS = ("colliderFront", "colliderBack", "victimFront", "victimBack")
_COLLISION_TYPES = ("collision", "frontal", "side", "junction", *PERSON_COLLISIONS)
# SUMO's columns in its default order.
_COLLISION_COLUMNS = (
    *("time", "type", "lane", "pos", "collider", "victim"),
    *("colliderType", "victimType", "colliderSpeed", "victimSpeed", *POINTS),
)
_FCD_COLUMNS = ("timestep_time", "id", "x", "y", "angle", "type", "speed", "pos", "lane", "edge", "slope")
_N = r"-?\d[\d.e+-]*"
_FCD_ROW = re.compile(rf"[^;]+(;{_N}){{3}};[^;]+(;{_N}){{2}};([^;]+_\d+;?|;[^;]+);{_N}")  # after the time
_TIME = re.compile(r"\d[\d:.]*")
_NO_HEADER = "if SUMO wrote it, run it again without --output.column-header none"


def open_log(path: Path, expected: Collection[str], notices: Notices) -> Table:
    table: Table
    if is_parquet(path):
        table = open_parquet(path, expected)
        if any(table.names) or not table.names:
            return table
        if not (names := _sumo_columns(first_cells(path, 1 << 16))):
            raise InputError(f"{path}: its columns have no names; {_NO_HEADER}")
        table = ParquetTable(path, names)
    else:
        lines = [line.strip() for line in first_lines(path, may_be_cut=True) if line.strip()]
        start = re.match(rf"{_TIME.pattern}([{DELIMITERS}])", lines[0]) if lines else None
        if not start:
            return open_table(path, expected, notices.on_cut(path))
        rows = csv.reader((line[: csv.field_size_limit()] for line in lines), delimiter=start[1])
        if not (names := _sumo_columns(list(rows))):
            return _under_a_title(path, expected, notices)
        table = CsvTable(path, names, start[1], 0, notices.on_cut(path))
    notices.add(path, "it has no header, so its columns are taken in SUMO's default order")
    return table


def _under_a_title(path: Path, expected: Collection[str], notices: Notices) -> Table:
    """A first line that starts with a number may still be a title."""
    try:
        return open_table(path, expected, notices.on_cut(path))
    except InputError as error:
        raise InputError(f"{error}; {_NO_HEADER}") from None


def _sumo_columns(rows: list[list[str]]) -> tuple[str, ...]:
    """The names of the columns, if these are rows of SUMO's default output. A step may have no vehicle."""
    row = next((row for row in rows if any(row[1:])), None)
    if row is None:
        return _FCD_COLUMNS if rows and len(rows[0]) == len(_FCD_COLUMNS) else ()
    if not _TIME.fullmatch(row[0]):
        return ()
    if row[1].lower() in _COLLISION_TYPES and len(row) >= len(_COLLISION_COLUMNS):
        return _COLLISION_COLUMNS
    if _FCD_ROW.fullmatch(";".join(row[1:])):
        return tuple(name for name in _FCD_COLUMNS if name != "edge" or len(row) == len(_FCD_COLUMNS))
    return ()
