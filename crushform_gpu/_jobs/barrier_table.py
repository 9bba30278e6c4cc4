"""A table of frontal rigid-barrier tests: each row's speed, and its lasting crush at six stations."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError
from crushform_gpu._jobs.crush_columns import (
    STATION_COLUMNS,
    STATION_WEIGHTS,
    UNKNOWN,
    notice,
    one_of,
    refuse_rows,
    speed_names,
)
from crushform_gpu._text.csv_table import open_table, read_columns

LEAST_TESTS = 3
FASTEST_TEST = 60.0  # [m/s]
_LEAST_STATIONS = 3
_DEEPEST_CM = 1e5  # past what any model's length allows at even one station
_NOT_FRONTAL = re.compile(r"\s*\d\d?-?[LRBTU]", re.IGNORECASE)  # a deformation code: the clock hour, then the side


@dataclass(frozen=True)
class BarrierTests:
    path: Path
    line: Array
    speed: Array  # [m/s]
    crush_cm: Array  # (n, 6), NaN where not measured

    def mean_of(self, crush_cm: Array) -> Array:
        """[cm] The mean crush (..., n) of any stations (..., n, 6), over those that each test measured."""
        weights = STATION_WEIGHTS * ~np.isnan(self.crush_cm)
        return np.asarray((np.nan_to_num(crush_cm) * weights).sum(axis=-1) / weights.sum(axis=-1))

    @property
    def mean_cm(self) -> Array:
        return self.mean_of(self.crush_cm)

    def refuse(self, wrong: Array, cause: str) -> None:
        refuse_rows(self.path, self.line, wrong, cause)


def read_barrier_tests(path: Path) -> BarrierTests:
    """The usable rows. A notice names those that are left out, or that lack a station."""
    choices = (speed_names("speed"), *STATION_COLUMNS)
    table = open_table(path, [*(name for names in zip(*choices, strict=False) for name in names), *choices[0], "cdc"])
    factors = dict(one_of(table, names) for names in choices)
    columns = read_columns(path, list(factors), ["cdc"] if "cdc" in table.names else [], UNKNOWN)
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
        notice(path, line[is_used & is_unusable], f"left out, because {cause}")
        is_used &= ~np.asarray(is_unusable)
    notice(path, line[is_used & (stations < 6)], "a station that is 0 or blank counts as not measured")
    tests = BarrierTests(path, line[is_used], speed[is_used], crush[is_used])
    tests.refuse(
        (tests.speed < 0) | (tests.speed > FASTEST_TEST),
        f"{next(iter(factors))} must be from 0 to {FASTEST_TEST * 3.6:g} km/h; does its name give the right unit?",
    )
    tests.refuse(
        np.asarray((np.abs(tests.crush_cm) > _DEEPEST_CM).any(axis=1)),
        f"a station's crush must be within {_DEEPEST_CM:,.0f} cm; does its name give the right unit?",
    )
    tests.refuse(tests.mean_cm <= 0, "the mean crush is not above 0; crush is measured inwards")
    if len(tests.line) < LEAST_TESTS:
        raise InputError(f"{path}: a fit needs at least {LEAST_TESTS} usable tests, and there are {len(tests.line)}")
    return tests
