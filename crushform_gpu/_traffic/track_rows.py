"""A track source read whole: in metres and seconds, in order of track and time, and without its padding."""

import math

import numpy as np

from crushform_gpu._arrays import Array, Columns, concatenate, row_count, take
from crushform_gpu._errors import InputError
from crushform_gpu._text.rows import Rows, TextColumn
from crushform_gpu._traffic.boxes import norm
from crushform_gpu._traffic.notices import Notices
from crushform_gpu._traffic.padding import SENTINELS, is_flagged, is_padding
from crushform_gpu._traffic.segments import MAX_COORDINATE_M, SPEED_CAP, check_times
from crushform_gpu._traffic.spec import MAX_VEHICLE_SIZE_M
from crushform_gpu._traffic.track_source import METRES, METRES_PER_SECOND, PER_SECOND, TrackSource

_HUGE_HEADING = 1e30  # as a sentinel, such as the largest float, is
_CODED = ("id", "type", "scene")
_NUMBERS = ("time", "x", "y", "heading", "vx", "vy", "speed", "length", "width", "centre_x", "centre_y")


def read_track_rows(source: TrackSource, notices: Notices) -> tuple[Columns, dict[str, list[str]]]:
    """The rows, and the words for which their `id`, `type` and `scene` are codes.

    They have `line`, `time`, `track`, `position_m`, `velocity`, `speed`, `size` and `to_centre_m`, all still in the
    file's own axes, and the `heading` as it is written.
    """
    known: dict[str, dict[str, int]] = {field: {} for field in _CODED}
    blocks = [_block(rows, source.names, known) for rows in source.chunks]
    if not blocks:
        raise InputError(f"{source.path}: there are no rows under the header")
    raw, words = concatenate(blocks), {field: list(values) for field, values in known.items()}
    del blocks
    settings, count = source.settings, row_count(raw)
    raw["time"] = raw["time"] / (settings.frame_rate or source.scale("time", settings.time_unit, PER_SECOND))
    kept = np.flatnonzero(~raw.pop("is_flagged") & ~(np.isnan(raw["x"]) & np.isnan(raw["y"])))
    raw = take(raw, kept[np.lexsort([raw[field][kept] for field in ("time", "id", "scene")])])
    is_nameless = np.isin(words["id"], ("", "-1"))[raw["id"]]
    raw = take(raw, ~is_padding(raw, _tracks(raw), is_nameless, source.scale("x", settings.length_unit, METRES)))
    if left_out := count - row_count(raw):
        notices.add(source.path, f"rows that are marked invalid, or are only padding, are left out ({left_out:,})")
    if source.layout.has_run_up:
        raw = take(raw, ~(raw["time"] < 0))
    rows = _converted(raw, source, words["id"]) | {"track": _tracks(raw)}
    if source.rate_is_guessed:
        rows["time"] = _timed_by_speed(rows, source, notices)
    return rows, words


def _block(rows: Rows, names: dict[str, str], known: dict[str, dict[str, int]]) -> Columns:
    block = {"line": rows.line, "is_flagged": is_flagged(rows, names.get("valid"), names.get("invalid"))}
    absent = np.broadcast_to(math.nan, len(rows.line))
    block |= {field: rows.numbers[names[field]] if field in names else absent for field in _NUMBERS}
    for field, seen in known.items():
        codes, values = rows.words.get(names.get(field, "")) or (np.zeros(len(rows.line), int), [""])
        block[field] = np.array([seen.setdefault(value, len(seen)) for value in values], np.int32)[codes]
    return block


def _tracks(rows: Columns) -> Array:
    return np.cumsum((np.diff(rows["id"], prepend=-1) != 0) | (np.diff(rows["scene"], prepend=-1) != 0)) - 1


def _converted(raw: Columns, source: TrackSource, ids: list[str]) -> Columns:
    names, settings = source.names, source.settings
    numbers = {names[field]: raw[field] for field in _NUMBERS if field in names}
    rows = Rows(source.path, raw["line"], numbers, {"id": TextColumn(raw["id"], ids)})

    def metres(field: str) -> Array:
        return raw[field] * source.scale(field, settings.length_unit, METRES)

    def speed(field: str) -> Array:
        return (raw[field] * source.scale(field, settings.speed_unit, METRES_PER_SECOND)).clip(-SPEED_CAP, SPEED_CAP)

    rows.refuse(rows.blank("id"), f"{names['id']} is blank")
    is_total = rows.where("id", lambda name: name.lower() in ("total", "sum"))
    rows.refuse(is_total, "this looks like a row of totals, not a vehicle; delete it")
    for field in ("x", "y"):
        rows.filled(names[field])
        rows.refuse(np.abs(metres(field)) > MAX_COORDINATE_M, "it is too large", names[field])
    for field in ("centre_x", "centre_y"):
        rows.refuse(np.abs(raw[field]) > MAX_COORDINATE_M, "it is too large", names.get(field))
    for field in ("length", "width"):
        cause = f"it must be from 0 to {MAX_VEHICLE_SIZE_M:g} m; see traffic.columns.length_unit"
        rows.refuse((raw[field] < 0) | (metres(field) > MAX_VEHICLE_SIZE_M), cause, names.get(field))
    is_no_heading = np.isin(raw["heading"], SENTINELS) | (np.abs(raw["heading"]) > _HUGE_HEADING)
    return {
        "time": check_times(rows, rows.filled(names["time"])),
        "position_m": np.stack([metres("x"), metres("y")], axis=1),
        "velocity": np.stack([speed("vx"), speed("vy")], axis=1),
        "speed": speed("speed"),
        "heading": np.where(is_no_heading, np.nan, raw["heading"]),
        "size": np.stack([metres("length"), metres("width")], axis=1),
        "to_centre_m": np.stack([raw["centre_x"], raw["centre_y"]], axis=1),
        **{field: raw[field] for field in ("line", *_CODED)},
    }


def _timed_by_speed(rows: Columns, source: TrackSource, notices: Notices) -> Array:
    """The times at the frame rate that makes the moves match the logged speeds, or else at the layout's usual one."""
    usual = source.settings.frame_rate or 1.0
    speed = np.abs(np.where(np.isnan(rows["speed"]), norm(rows["velocity"]), rows["speed"]))
    speed, moved = (speed[1:] + speed[:-1]) / 2, norm(np.diff(rows["position_m"], axis=0))
    shows = (np.diff(rows["track"]) == 0) & (speed > 1) & (moved > 0) & (np.diff(rows["time"]) > 0)
    rate, reason = usual, "as is usual"
    if shows.any():
        rate = usual * float(np.median((speed * np.diff(rows["time"]))[shows] / moved[shows]))
        rate, reason = round(rate) if abs(round(rate) / rate - 1) < 0.02 else round(rate, 3), "as its speeds show"
    notices.add(source.path, f"it is taken to have {rate:g} steps a second, {reason}; see traffic.columns.frame_rate")
    return rows["time"] * usual / rate
