"""A hit log: a CSV file with a hit on each row."""

import difflib
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crushform_gpu._arrays import Array, Columns
from crushform_gpu._errors import InputError, shown, unknown_name
from crushform_gpu._models.model import SIDES
from crushform_gpu._text.csv_table import CsvTable, open_table
from crushform_gpu._text.names import MAX_NAMES, snake_case
from crushform_gpu._text.rows import Rows, TextColumn

_MOST_LISTED = 30
_POINT = ("x_cm", "y_cm", "z_cm")
_DIRECTION = ("dx", "dy", "dz")
_SLIDE = ("slide_x", "slide_y", "slide_z")
_PATCH = ("patch_width_cm", "patch_height_cm")
_SCRAPE = ("scrape_from_cm", "scrape_to_cm", "scrape_depth_cm")
_NUMBERS = (
    "time",
    "delta_v",
    *_POINT,
    *_DIRECTION,
    "scene",
    "vehicle",
    "spread_deg",
    *_SLIDE,
    *_PATCH,
    "press_cm",
    *_SCRAPE,
)
_WORDS = ("target", "kind", "at", "scrape_side")
# What the `hits` table adds to a hit log; it runs again as one without a notice.
_RESULTS = (
    "name",
    "depth_cm",
    "capped",
    "side",
    "clock",
    "x_m",
    "y_m",
    "crash",
    "other",
    "other_kind",
    "total_delta_v",
    "pdof_deg",
    "speed",
    "other_speed",
)

# Every column's value, type and row shape where the log does not give it.
_DEFAULTS: Columns = {
    "line": np.array(0, np.int32),
    "time": np.array(0, np.float64),
    "scene": np.array(-1, np.int32),
    "vehicle": np.array(-1, np.int32),
    "delta_v": np.array(0, np.float32),
    "target": np.array(-1, np.int16),
    "kind": np.array(0, np.int16),
    "random": np.array(False),
    "spread_deg": np.array(0, np.float32),
    "point": np.zeros(3, np.float32),
    "direction": np.zeros(3, np.float32),
    "slide": np.zeros(3, np.float32),
    "patch": np.zeros(2, np.float32),
    "press_cm": np.array(0, np.float32),
}
# These are there only if the log has them, so that other logs keep the digests that checkpoints hold.
_SCRAPE_DEFAULTS: Columns = {"scrape_side": np.array(0, np.int16), "scrape": np.zeros(3, np.float32)}


@dataclass(frozen=True)
class HitLog:
    """Hits in file order. A column that the file lacks is a read-only broadcast of its default.

    `scene` and `vehicle` are -1 for every one. `target` indexes `targets`, and is -1 where the row gives `point`
    [cm] and `direction` (as typed: not zero, and not normalised). `kind` indexes `kinds`.
    """

    columns: Columns
    targets: tuple[str, ...]
    kinds: tuple[str, ...]  # in snake case; the first is "impact"
    source: str


def read_hit_log(path: Path) -> HitLog:
    table = open_table(path, (*_NUMBERS, *_WORDS, *_RESULTS))
    _check_header(table)
    targets: dict[str, int] = {}
    kinds = {"impact": 0}
    defaults = _DEFAULTS | (_SCRAPE_DEFAULTS if "scrape_side" in table.names else {})
    pieces: dict[str, list[Array]] = {name: [] for name in defaults}
    count = 0
    numbers, words = ([name for name in group if name in table.names] for group in (_NUMBERS, _WORDS))
    for rows in table.chunks(numbers, words, clocks=["time"]):
        count += len(rows.line)
        for name, column in (_amounts(rows) | _placement(rows, targets) | _kinds(rows, kinds) | _scrapes(rows)).items():
            pieces[name].append(column.astype(defaults[name].dtype))
    columns = {
        # Popping frees each column's pieces before the next is joined.
        name: np.concatenate(pieces.pop(name)) if pieces[name] else np.broadcast_to(default, (count, *default.shape))
        for name, default in defaults.items()
    }
    return HitLog(columns, tuple(targets), tuple(kinds), str(path))


def _check_header(table: CsvTable) -> None:
    table.require("time", "delta_v")
    absent = [name for name in (*_NUMBERS, *_WORDS) if name not in table.names]
    unknown = [name for name in table.names if name and name not in (*_NUMBERS, *_WORDS, *_RESULTS)]
    ignored = []
    for name in unknown[:_MOST_LISTED]:
        nearest = difflib.get_close_matches(snake_case(name), absent, n=1, cutoff=0.7)
        ignored.append(f"{shown(name)} (did you mean {nearest[0]!r}?)" if nearest else shown(name))
    if len(unknown) > _MOST_LISTED:
        ignored.append(f"and {len(unknown) - _MOST_LISTED:,} more")
    if ignored:
        logging.getLogger("crushform_gpu").warning(
            "%s: ignoring the column%s %s", table.path, "s" * (len(ignored) > 1), ", ".join(ignored)
        )
    for group in (_POINT + _DIRECTION, _PATCH, ("scrape_side", *_SCRAPE)):
        if any(name in table.names for name in group):
            table.require(*group)
    if "target" in absent and "x_cm" in absent:
        raise InputError(
            f"{table.path}, line {table.header_line}: a hit log needs the column 'target',"
            f" or the columns {', '.join(_POINT + _DIRECTION)}"
        )


def _amounts(rows: Rows) -> Columns:
    """When, on which vehicle and how hard."""
    for name, values in rows.numbers.items():
        rows.refuse(np.abs(values) > np.finfo(np.float32).max, "that is too large", name)
        if name not in (*_POINT, *_DIRECTION, *_SLIDE, *_SCRAPE[:2]):
            rows.refuse(values < 0, "it must not be negative", name)
    columns = {"line": rows.line, "time": rows.filled("time"), "delta_v": rows.filled("delta_v")}
    for name in ("scene", "vehicle"):
        if name in rows.numbers:
            rows.refuse(np.isnan(rows.numbers[name]), f"{name} is blank; give a number, or drop the column to hit all")
            columns[name] = values = rows.numbers[name]
            rows.refuse(values != np.floor(values), "it must be a whole number", name)
            rows.refuse(values > np.iinfo(np.int32).max, "that is too large", name)
    for name in ("spread_deg", "press_cm"):
        if name in rows.numbers:
            columns[name] = np.nan_to_num(rows.numbers[name])
    if "spread_deg" in columns:
        rows.refuse(columns["spread_deg"] > 90, "it must be from 0 to 90", "spread_deg")
    if any(name in rows.numbers for name in _SLIDE):
        columns["slide"] = _vectors(rows, _SLIDE)
    if _PATCH[0] in rows.numbers:
        columns["patch"] = patch = _vectors(rows, _PATCH)
        rows.refuse((patch[:, 0] > 0) != (patch[:, 1] > 0), f"a patch needs both {' and '.join(_PATCH)} above 0")
    return columns


def _placement(rows: Rows, targets: dict[str, int]) -> Columns:
    """Where: a point and direction, or else a target."""
    columns: Columns = {}
    has_point = np.zeros(len(rows.line), bool)
    if "x_cm" in rows.numbers:
        blank = {name: np.isnan(rows.numbers[name]) for name in _POINT + _DIRECTION}
        has_point = ~np.logical_and.reduce(list(blank.values()))
        for name, is_blank in blank.items():
            rows.refuse(has_point & is_blank, f"{name} is blank; a point needs all of {', '.join(blank)}")
        columns["point"], columns["direction"] = _vectors(rows, _POINT), _vectors(rows, _DIRECTION)
        rows.refuse(has_point & ~columns["direction"].any(axis=1), "the direction dx, dy, dz is zero")
    has_target = np.zeros_like(has_point)
    if "target" in rows.words:
        columns["target"] = _numbered(rows, "target", ~has_point, targets, str)
        has_target = columns["target"] >= 0
    rows.refuse(~has_point & ~has_target, "the hit has neither a target nor a point and direction")
    if "at" in rows.words:
        codes, values = rows.words["at"]
        _refuse_others(rows, "at", ("", "middle", "random"))
        columns["random"] = np.array([value.lower() == "random" for value in values])[codes] & ~has_point
    return columns


def _scrapes(rows: Rows) -> Columns:
    if "scrape_side" not in rows.words:
        return {}
    (codes, values), sides = rows.words["scrape_side"], ("", *SIDES[:4])
    _refuse_others(rows, "scrape_side", sides)
    return {
        "scrape_side": np.array([sides.index(value.lower()) for value in values])[codes],
        "scrape": _vectors(rows, _SCRAPE),
    }


def _refuse_others(rows: Rows, name: str, known: tuple[str, ...]) -> None:
    """The first known word is the blank."""
    codes, values = rows.words[name]
    for code, value in enumerate(values):
        if value.lower() not in known:
            where = f"{rows.path}, line {rows.line[(codes == code).argmax()]}"
            raise unknown_name(f"value of `{name}`", value, known[1:], where)


def _kinds(rows: Rows, kinds: dict[str, int]) -> Columns:
    if "kind" not in rows.words:
        return {}
    return {"kind": np.maximum(_numbered(rows, "kind", np.ones(len(rows.line), bool), kinds, snake_case), 0)}


def _numbered(rows: Rows, name: str, used: Array, numbering: dict[str, int], spell: Callable[[str], str]) -> Array:
    """Each used row's place in `numbering`, which grows; -1 where blank or not used."""
    words: TextColumn = rows.words[name]
    lookup = np.full(len(words.values), -1, np.int32)
    for code in np.flatnonzero(np.bincount(words.codes[used], minlength=len(lookup))):
        if word := spell(words.values[code]):
            lookup[code] = numbering.setdefault(word, len(numbering))
    numbers = np.where(used, lookup[words.codes], -1)
    rows.refuse(numbers >= MAX_NAMES, f"more than the limit of {MAX_NAMES:,} different names in the column {name!r}")
    return numbers


def _vectors(rows: Rows, names: tuple[str, ...]) -> Array:
    """(n, len(names)) float32, zero where blank or absent."""
    vectors = np.zeros((len(rows.line), len(names)), np.float32)
    for axis, name in enumerate(names):
        vectors[:, axis] = rows.numbers.get(name, 0)
    vectors[np.isnan(vectors)] = 0
    return vectors
