"""A table of investigated crashes: a row for each vehicle, with its speed change, contact, crush and outcomes."""

import logging
from pathlib import Path

import numpy as np

from crushform_gpu._arrays import Array, Columns, take
from crushform_gpu._errors import InputError
from crushform_gpu._jobs.crush_columns import (
    STATION_COLUMNS,
    UNKNOWN,
    length_names,
    notice,
    one_of,
    refuse_rows,
    speed_names,
)
from crushform_gpu._models.model import SIDES
from crushform_gpu._settings.shapes import OUTCOMES
from crushform_gpu._text.csv_table import open_table, read_columns

LEAST_ROWS = 100
_MOST_DELTA_V, _MOST_CRUSH_CM, _MOST_WIDTH_CM = 60.0, 400.0, 2000.0  # the first in m/s
_STRUCK = {"": False, "vehicle": False, "wall": True, "pole": True, "tree": True}  # whether it is tall
_FLAGS = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "yes"), 1.0),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "no"), 0.0),
    "": np.nan,
}
_NEEDED = (speed_names("delta_v"), length_names("direct_width"), length_names("offset"), *STATION_COLUMNS)
_NUMBERS = ("year", "model_year", "mais", "weight")
_RECORDED = speed_names("recorded_delta_v")
_WORDS = ("side", "struck", "body", *OUTCOMES)
_EXPECTED = [*(name for names in zip(*_NEEDED, strict=False) for name in names), *_NEEDED[0], *_NUMBERS, *_WORDS]
_EXPECTED += _RECORDED
_log = logging.getLogger("crushform_gpu")


def is_field_table(path: Path) -> bool:
    """It has a speed change and no approach speed, which makes a table one of barrier tests."""
    speeds = speed_names("speed")
    names = open_table(path, list(dict.fromkeys(["speed_kmh", *_EXPECTED, *speeds]))).names
    if (own := sorted(speeds.keys() & names)) and all(choices.keys() & names for choices in _NEEDED):
        _log.warning(f"{path}: read as barrier tests, since it has {own[0]}; for field crashes, rename that column")
    return not own and bool(_NEEDED[0].keys() & names)


def read_field_crashes(path: Path) -> Columns:
    """The usable rows, in m/s and cm, with NaN for what is unknown. `side` indexes SIDES, and `crush` is (n, 6)."""
    table = open_table(path, _EXPECTED)
    table.require("side")
    factors = dict(one_of(table, names) for names in _NEEDED)
    optional = [name for name in (*_NUMBERS, *_RECORDED) if name in table.names]
    given = read_columns(path, [*factors, *optional], [name for name in _WORDS if name in table.names], UNKNOWN)
    line = given["line"]
    delta_v, width, offset, *crush = (given[name] * factor for name, factor in factors.items())
    numbers = {name: given.get(name, np.full(len(line), np.nan)) for name in _NUMBERS}
    # As objects, since an array of str gives every row the room of the longest.
    words = {
        name: np.array([word.strip().lower() for word in given.get(name, [""] * len(line))], object) for name in _WORDS
    }
    words = {name: np.where(np.isin(own, UNKNOWN), "", own) for name, own in words.items()}

    def coded(name: str, codes: dict[str, float] | dict[str, bool], choices: str) -> Array:
        if (unknown := ~np.isin(words[name], list(codes))).any():
            refuse_rows(path, line, unknown, f"{name} is {str(words[name][unknown][0])[:40]!r}; it must be {choices}")
        return np.array([codes[word] for word in words[name].tolist()])

    sides = {name: float(number) for number, name in enumerate(SIDES[:4])} | dict.fromkeys(("", "roof"), -1.0)
    rows: Columns = {
        "line": line,
        "delta_v": delta_v,
        "width": width,
        "offset": offset,
        "crush": np.stack(crush, axis=1),
        "side": coded("side", sides, "front, rear, left or right").astype(int),
        "is_tall": coded("struck", _STRUCK, "vehicle, wall or pole"),
        "is_pole": np.isin(words["struck"], ("pole", "tree")),
        "is_recorded": ~np.isnan(np.fmax.reduce([given.get(name, line * np.nan) for name in _RECORDED])),
        "body": words["body"],
        **numbers,
        **{name: coded(name, _FLAGS, "1, 0 or blank") for name in OUTCOMES},
    }
    _check_ranges(path, rows, list(factors))
    is_whole = (rows["side"] >= 0) & ~np.isnan(delta_v + width + offset)
    notice(path, line[~is_whole], "left out, because its side, speed change, width or offset is not known")
    if is_whole.sum() < LEAST_ROWS:
        raise InputError(f"{path}: a fit needs at least {LEAST_ROWS} usable crashes, and there are {is_whole.sum()}")
    return take(rows, is_whole)


def _check_ranges(path: Path, rows: Columns, names: list[str]) -> None:
    unit, crush, mais = "; does its name give the right unit?", rows["crush"], rows["mais"]
    for cause, is_wrong in {
        f"{names[0]} must be from 0 to {_MOST_DELTA_V * 3.6:g} km/h{unit}": _beyond(rows["delta_v"], 0, _MOST_DELTA_V),
        f"{names[1]} must be from 0 to {_MOST_WIDTH_CM:g} cm{unit}": _beyond(rows["width"], 0, _MOST_WIDTH_CM),
        f"{names[2]} must be within {_MOST_WIDTH_CM:g} cm{unit}": np.abs(rows["offset"]) > _MOST_WIDTH_CM,
        f"a station's crush must be within {_MOST_CRUSH_CM:g} cm{unit}": (np.abs(crush) > _MOST_CRUSH_CM).any(axis=1),
        "mais must be a whole number from 0 to 6, or blank if unknown": _beyond(mais, 0, 6) | (mais % 1 > 0),
        "weight must be 0 or more": rows["weight"] < 0,
    }.items():
        refuse_rows(path, rows["line"], np.asarray(is_wrong), cause)


def _beyond(values: Array, low: float, high: float) -> Array:
    return np.asarray((values < low) | (values > high))
