"""A table of frontal rigid-barrier tests: each row's speed, and its lasting crush at six stations."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError
from crushform_gpu._text.csv_table import CsvTable, open_table, read_columns

LEAST_TESTS = 3
FASTEST_TEST = 60.0  # [m/s]
_LEAST_STATIONS = 3
_STATION_WEIGHTS = np.array([1, 2, 2, 2, 2, 1])
_METRES_A_SECOND = {
    **dict.fromkeys(("speed_kmh", "speed_kph", "speed_km/h"), 1 / 3.6),
    **dict.fromkeys(("speed_ms", "speed_mps", "speed_m/s"), 1.0),
    "speed_mph": 0.44704,
}
_CENTIMETRES = {"mm": 0.1, "cm": 1.0, "in": 2.54}
_STATION_COLUMNS = [{f"c{n}_{unit}": factor for unit, factor in _CENTIMETRES.items()} for n in range(1, 7)]
_NOT_FRONTAL = re.compile(r"\s*\d\d?-?[LRBTU]", re.IGNORECASE)  # a deformation code: the clock hour, then the side
_log = logging.getLogger("crushform_gpu")


@dataclass(frozen=True)
class BarrierTests:
    path: Path
    line: Array
    speed: Array  # [m/s]
    crush_cm: Array  # (n, 6), NaN where not measured

    def mean_of(self, crush_cm: Array) -> Array:
        """[cm] The mean crush (..., n) of any stations (..., n, 6), over those that each test measured."""
        weights = _STATION_WEIGHTS * ~np.isnan(self.crush_cm)
        return np.asarray((np.nan_to_num(crush_cm) * weights).sum(axis=-1) / weights.sum(axis=-1))

    @property
    def mean_cm(self) -> Array:
        return self.mean_of(self.crush_cm)

    def refuse(self, wrong: Array, cause: str) -> None:
        if wrong.any():
            raise InputError(f"{self.path}, line {self.line[wrong.argmax()]}: {cause}")


def read_barrier_tests(path: Path) -> BarrierTests:
    """The usable rows. A notice names those that are left out, or that lack a station."""
    choices = (_METRES_A_SECOND, *_STATION_COLUMNS)
    table = open_table(path, [*(name for names in zip(*choices, strict=False) for name in names), *choices[0], "cdc"])
    factors = dict(_one_of(table, names) for names in choices)
    columns = read_columns(path, list(factors), ["cdc"] if "cdc" in table.names else [])
    values = np.stack([columns[name] * factor for name, factor in factors.items()], axis=1)
    values[values == 0] = np.nan  # how older rows say "not measured"
    line, speed, crush = columns["line"], values[:, 0], values[:, 1:]
    stations = (~np.isnan(crush)).sum(axis=1)
    is_used = np.ones(len(line), bool)
    for cause, is_unusable in {
        "its cdc is not a frontal one": [bool(_NOT_FRONTAL.match(code)) for code in columns.get("cdc", [""])],
        "its speed is 0 or blank": np.isnan(speed),
        f"fewer than {_LEAST_STATIONS} stations are measured (0 or blank is not)": stations < _LEAST_STATIONS,
    }.items():
        _notice(path, line[is_used & is_unusable], f"left out, because {cause}")
        is_used &= ~np.asarray(is_unusable)
    _notice(path, line[is_used & (stations < 6)], "a station that is 0 or blank counts as not measured")
    tests = BarrierTests(path, line[is_used], speed[is_used], crush[is_used])
    tests.refuse(
        (tests.speed < 0) | (tests.speed > FASTEST_TEST),
        f"{next(iter(factors))} must be from 0 to {FASTEST_TEST * 3.6:g} km/h; does its name give the right unit?",
    )
    tests.refuse(tests.mean_cm <= 0, "the mean crush is not above 0; crush is measured inwards")
    if len(tests.line) < LEAST_TESTS:
        raise InputError(f"{path}: a fit needs at least {LEAST_TESTS} usable tests, and there are {len(tests.line)}")
    return tests


def _one_of(table: CsvTable, factors: Mapping[str, float]) -> tuple[str, float]:
    found = [name for name in factors if name in table.names]
    where = f"{table.path}, line {table.header_line}"
    if not found:
        raise InputError(f"{where}: a column is missing; its name gives its unit: one of {', '.join(factors)}")
    if len(found) > 1:
        raise InputError(f"{where}: {found[0]} and {found[1]} say the same thing; keep one")
    return found[0], factors[found[0]]


def _notice(path: Path, lines: Array, message: str) -> None:
    if len(lines):
        listed = ", ".join(map(str, lines[:10])) + (f" and {len(lines) - 10} more" if len(lines) > 10 else "")
        _log.warning("%s, line%s %s: %s", path, "s" * (len(lines) > 1), listed, message)
