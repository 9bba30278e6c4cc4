"""What the two tables of measured crush share: columns whose names give their units, and notices by line."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError
from crushform_gpu._text.csv_table import CsvTable

UNKNOWN = ("", "na", "n/a", "nan")  # in any case: a blank, as R and pandas write it too
STATION_WEIGHTS = np.array([1, 2, 2, 2, 2, 1])  # in the mean crush
_METRES_A_SECOND = {"kmh": 1 / 3.6, "kph": 1 / 3.6, "km/h": 1 / 3.6, "ms": 1.0, "mps": 1.0, "m/s": 1.0, "mph": 0.44704}
_CENTIMETRES = {"mm": 0.1, "cm": 1.0, "in": 2.54}
_log = logging.getLogger("crushform_gpu")


def speed_names(stem: str) -> dict[str, float]:
    """Each name that the column may have, with its factor to m/s."""
    return {f"{stem}_{unit}": factor for unit, factor in _METRES_A_SECOND.items()}


def length_names(stem: str) -> dict[str, float]:
    """The same, to cm."""
    return {f"{stem}_{unit}": factor for unit, factor in _CENTIMETRES.items()}


STATION_COLUMNS = [length_names(f"c{station}") for station in range(1, 7)]


def one_of(table: CsvTable, factors: Mapping[str, float]) -> tuple[str, float]:
    found = [name for name in factors if name in table.names]
    where = f"{table.path}, line {table.header_line}"
    if not found:
        raise InputError(f"{where}: a column is missing; its name gives its unit: one of {', '.join(factors)}")
    if len(found) > 1:
        raise InputError(f"{where}: {found[0]} and {found[1]} say the same thing; keep one")
    return found[0], factors[found[0]]


def notice(path: Path, lines: Array, message: str) -> None:
    if len(lines):
        listed = ", ".join(map(str, lines[:10])) + (f" and {len(lines) - 10} more" if len(lines) > 10 else "")
        _log.warning("%s, line%s %s: %s", path, "s" * (len(lines) > 1), listed, message)


def refuse_rows(path: Path, lines: Array, wrong: Array, cause: str) -> None:
    if wrong.any():
        raise InputError(f"{path}, line {lines[wrong.argmax()]}: {cause}")
