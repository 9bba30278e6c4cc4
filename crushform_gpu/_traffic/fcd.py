"""SUMO's floating car data, XML or CSV, as a stream of samples."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from crushform_gpu._arrays import Array, Columns, concatenate, row_count, take
from crushform_gpu._errors import InputError
from crushform_gpu._text.csv_table import Rows, open_table
from crushform_gpu._traffic.boxes import heading, norm, wrap_deg
from crushform_gpu._traffic.files import is_xml
from crushform_gpu._traffic.roster import PEDESTRIAN, Roster
from crushform_gpu._traffic.segments import MAX_COORDINATE_M, check_times
from crushform_gpu._traffic.vehicle_types import usual_length_m
from crushform_gpu._traffic.xml_rows import xml_rows

MAX_FCD_ROWS = 1_000_000_000
WINDOW_SAMPLES = 50_000
_DEPARTURE_ROWS = 100_000
_NUMBERS = ("time", "x", "y", "angle", "speed")
_WORDS = ("id", "type")
_PLACES = ("lane", "edge")
# SUMO names a CSV file's columns after whatever it writes first.
_PREFIXES = ("vehicle_", "person_", "container_", "")


class OutOfOrderError(Exception):
    """The file is not in order of time, so it cannot be streamed."""


def fcd_windows(path: Path, roster: Roster, *, streamed: bool) -> Iterator[Columns]:
    """Samples in batches of whole time steps, each batch later than the last; one batch unless `streamed`."""
    waiting: list[Columns] = []
    count, latest = 0, -np.inf
    for rows in _rows(path):
        samples = _samples(rows, roster)
        time = samples["time"]
        if not len(time):
            continue
        if streamed and (np.diff(time, prepend=latest) < 0).any():
            raise OutOfOrderError
        latest, count = time[-1], count + len(time)
        cut = int(np.searchsorted(time, latest))
        if streamed and count >= WINDOW_SAMPLES and cut:
            yield _centred(concatenate([*waiting, take(samples, slice(cut))]), path, roster)
            waiting, samples = [], take(samples, slice(cut, None))
            count = row_count(samples)
        waiting.append(samples)
    if waiting:
        yield _centred(concatenate(waiting), path, roster)


def departure_lengths(path: Path) -> dict[str, float]:
    """The length of each type whose vehicles show it: by default SUMO starts them with their back at pos 0.1."""
    first_seen: dict[str, tuple[str, float]] = {}
    count = 0
    for rows in _rows(path, "pos"):
        first = np.unique(rows.words["id"].codes, return_index=True)[1]
        for name, type_name, pos in zip(
            *(column[first] for column in (rows.texts("id"), rows.texts("type"), rows.values("pos"))), strict=True
        ):
            first_seen.setdefault(name, (type_name, round(float(pos) - 0.1, 2)))
        if (count := count + len(rows.line)) > _DEPARTURE_ROWS:
            break
    totals = Counter(type_name for type_name, _ in first_seen.values())
    return {
        type_name: length
        for (type_name, length), alike in Counter(first_seen.values()).items()
        # A departPos of the user's own also repeats, so the length must suit the type.
        if alike >= max(2, 0.8 * totals[type_name]) and 0.75 < length / usual_length_m(type_name) < 1.15
    }


def _rows(path: Path, *more_numbers: str) -> Iterator[Rows]:
    wanted = (*_NUMBERS, *more_numbers)
    if is_xml(path):
        yield from xml_rows(path, "vehicle", wanted, _WORDS, MAX_FCD_ROWS)
        return
    fields = (*wanted, *_WORDS, *_PLACES)
    table = open_table(path, ["timestep_time", *(prefix + name for prefix in _PREFIXES for name in fields)])
    prefix = next((prefix for prefix in _PREFIXES if prefix + "id" in table.names), "vehicle_")
    typed = {name: prefix + name for name in fields}
    typed["time"] = "time" if "time" in table.names else "timestep_time"
    if any(name.lower().endswith(("lon", "lat")) for name in table.names) and typed["x"] not in table.names:
        raise _geographic(path)
    table.require(*(typed[name] for name in ("time", "id", "x", "y")))
    numbers, words = (
        [typed[name] for name in names if typed[name] in table.names] for names in (wanted, _WORDS + _PLACES)
    )
    for rows in table.chunks(numbers, words, clocks=[typed["time"]], max_rows=MAX_FCD_ROWS):
        yield rows.renamed({column: name for name, column in typed.items()})


def _is_blank(rows: Rows, name: str) -> Array:
    codes, values = rows.words[name]
    return codes == (values.index("") if "" in values else -1)


def _samples(rows: Rows, roster: Roster) -> Columns:
    """The vehicles' rows, with `position_m` still at the front bumper."""
    used = ~_is_blank(rows, "id")
    rows.refuse(~used & ~np.isnan(rows.values("x")), "the vehicle has no id")
    if "lane" in rows.words and "edge" in rows.words:
        # CSV puts persons and containers in the vehicles' columns; they are on an edge, but in no lane.
        used &= ~_is_blank(rows, "lane") | _is_blank(rows, "edge")
    for name in ("time", "x", "y", "angle"):
        cause = f"{name} is missing; FCD needs x, y and angle, so keep them in --fcd-output.attributes"
        rows.refuse(used & np.isnan(rows.values(name)), cause)
    check_times(rows, rows.values("time"))
    position = np.stack([rows.values("x"), rows.values("y")], axis=1)
    used &= (np.abs(position) < MAX_COORDINATE_M).all(axis=1)  # SUMO's mark for a vehicle off the network
    codes, names = rows.words["id"]
    type_names = rows.texts("type")
    numbers = np.full(len(names), PEDESTRIAN, np.int32)
    for row in np.sort(np.flatnonzero(used)[np.unique(codes[used], return_index=True)[1]]).tolist():
        numbers[codes[row]] = roster.number(names[codes[row]], type_names[row])
    yaw_deg = wrap_deg(90 - rows.values("angle"))
    samples = {
        "line": rows.line,
        "time": rows.values("time"),
        "vehicle": numbers[codes],
        "position_m": position,
        "yaw_deg": yaw_deg,
        "velocity": heading(yaw_deg) * rows.values("speed")[:, None],
    }
    return take(samples, used & (samples["vehicle"] != PEDESTRIAN))


def _centred(samples: Columns, path: Path, roster: Roster) -> Columns:
    if _is_in_degrees(samples):
        raise _geographic(path)
    to_front = heading(samples["yaw_deg"]) * roster.half_m[samples["vehicle"], :1]
    return samples | {"position_m": samples["position_m"] - to_front}


def _is_in_degrees(samples: Columns) -> bool:
    """Longitude and latitude fit on the globe, and change some 100,000 times less than the speeds say."""
    if (np.abs(samples["position_m"]) > (180, 90)).any():
        return False
    samples = take(samples, np.lexsort((samples["time"], samples["vehicle"])))
    same = np.diff(samples["vehicle"]) == 0
    moved, seconds = norm(np.diff(samples["position_m"], axis=0))[same].sum(), np.diff(samples["time"])[same]
    driven = np.sum(norm(samples["velocity"])[1:][same] * seconds)
    return bool(0 < moved < 1e-3 * (seconds.sum() if np.isnan(driven) else driven))


def _geographic(path: Path) -> InputError:
    return InputError(
        f"{path}: the positions are longitude and latitude, not metres; run SUMO again without --fcd-output.geo,"
        " or give the collision log alone"
    )
