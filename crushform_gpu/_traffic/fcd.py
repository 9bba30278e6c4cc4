"""SUMO's floating car data, XML, CSV or Parquet, as a stream of samples."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from crushform_gpu._arrays import Columns, concatenate, row_count, take
from crushform_gpu._errors import InputError
from crushform_gpu._text.rows import Rows
from crushform_gpu._traffic.boxes import heading, norm, wrap_deg
from crushform_gpu._traffic.fcd_moves import Moves
from crushform_gpu._traffic.fcd_persons import Persons, is_on_edge
from crushform_gpu._traffic.files import is_xml
from crushform_gpu._traffic.headings import is_compass, travel_deg
from crushform_gpu._traffic.log_tables import BLANKS, open_log
from crushform_gpu._traffic.notices import Notices
from crushform_gpu._traffic.roster import PEDESTRIAN, Roster
from crushform_gpu._traffic.segments import MAX_COORDINATE_M, SPEED_CAP, check_times
from crushform_gpu._traffic.sumo_options import SumoOptions
from crushform_gpu._traffic.vehicle_types import Catalogue, usual_length_m
from crushform_gpu._traffic.xml_rows import xml_rows

MAX_FCD_ROWS = 1_000_000_000
WINDOW_SAMPLES = 50_000
_DEPARTURE_ROWS = 100_000
_NUMBERS = ("time", "x", "y", "angle", "speed")
_WORDS = ("id", "type", "lane")
_TABLE_WORDS = (*_WORDS, "edge", "tag")
# SUMO names a CSV file's columns after whatever it writes first.
_PREFIXES = ("vehicle_", "person_", "container_", "")
_PLAIN_ORDER = ("time", "id", "x", "y", "z", "angle", "type", "speed", "pos", "lane", "edge", "slope")
_PLAIN_OTHERS = ("signals", "acceleration", "accelerationLat", "distance", "odometer", "posLat", "speedLat", "tag")


class OutOfOrderError(Exception):
    """The file is not in order of time, so it cannot be streamed."""


class Fcd:
    def __init__(self, path: Path, catalogue: Catalogue, notices: Notices) -> None:
        self._path, self._notices, self._is_xml = path, notices, is_xml(path)
        self._persons: Persons | None = None
        if self._is_xml:
            options = SumoOptions(path)
            self.is_mesoscopic = options.is_on("mesosim") if options.are_stated else self._only_edges()
        else:
            self.is_mesoscopic = self._only_edges()
            has_places = any(rows.words.keys() & {"lane", "edge"} for rows in islice(self._rows(), 1))
            self._persons = Persons(self._rows, catalogue, notices, has_places and not self.is_mesoscopic)

    def windows(self, roster: Roster, moves: Moves, *, streamed: bool) -> Iterator[Columns]:
        """Samples in batches of whole time steps, each batch later than the last; one batch unless `streamed`."""
        waiting: list[Columns] = []
        count, latest = 0, -np.inf
        for rows in self._rows():
            samples = _samples(rows, roster, self._persons)
            time = samples["time"]
            if not len(time):
                continue
            if streamed and (np.diff(time, prepend=latest) < 0).any():
                raise OutOfOrderError
            latest, count = time[-1], count + len(time)
            cut = int(np.searchsorted(time, latest))
            if streamed and count >= WINDOW_SAMPLES and cut:
                yield _centred(concatenate([*waiting, take(samples, slice(cut))]), self._path, roster, moves)
                waiting, samples = [], take(samples, slice(cut, None))
                count = row_count(samples)
            waiting.append(samples)
        if waiting:
            yield _centred(concatenate(waiting), self._path, roster, moves)

    def departure_lengths(self) -> dict[str, float]:
        """The length of each type whose vehicles show it: by default SUMO starts them with their back at pos 0.1."""
        first_seen: dict[str, tuple[str, float]] = {}
        count = 0
        for rows in self._rows("pos"):
            first = np.unique(rows.words["id"].codes, return_index=True)[1]
            columns = (rows.texts("id"), rows.texts("type"), rows.values("pos"))
            for name, type_name, pos in zip(*(column[first] for column in columns), strict=True):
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

    def _only_edges(self) -> bool:
        """Whether everything is on an edge and nothing in a lane. The first vehicle in a lane settles it."""
        found = False
        for rows in self._rows(xml_words=(*_WORDS, "edge")):
            named = ~rows.blank("id")
            if (named & ~is_on_edge(rows)).any():
                return False
            found |= bool(named.any())
        return found

    def _rows(self, *more_numbers: str, xml_words: tuple[str, ...] = _WORDS) -> Iterator[Rows]:
        path, wanted = self._path, (*_NUMBERS, *more_numbers)
        if self._is_xml:
            yield from xml_rows(path, "vehicle", wanted, xml_words, MAX_FCD_ROWS, self._notices.on_cut(path))
            return
        fields = (*wanted, *_TABLE_WORDS)
        expected = ["timestep_time", *(prefix + name for prefix in _PREFIXES for name in fields)]
        table = open_log(path, expected, self._notices)
        prefix = next((prefix for prefix in _PREFIXES if prefix + "id" in table.names), "vehicle_")
        typed = {name: prefix + name for name in fields}
        typed["time"] = "time" if "time" in table.names else "timestep_time"
        if any(name.lower().endswith(("lon", "lat")) for name in table.names) and typed["x"] not in table.names:
            raise _geographic(path)
        table.require(*(typed[name] for name in ("time", "id", "x", "y")))
        numbers, words = (
            [typed[name] for name in names if typed[name] in table.names] for names in (wanted, _TABLE_WORDS)
        )
        for rows in table.chunks(numbers, words, clocks=[typed["time"]], max_rows=MAX_FCD_ROWS):
            yield rows.renamed({column: name for name, column in typed.items()})


def is_plain_fcd(path: Path) -> bool:
    """Of a table with an `angle`: under plain column names and few attributes, only that tells FCD from tracks."""
    table = open_log(path, (*_PLAIN_ORDER, *_PLAIN_OTHERS), Notices())
    usual = [name for name in table.names if name not in _PLAIN_OTHERS]
    if usual != [name for name in _PLAIN_ORDER if name in usual] or usual[:4] != list(_PLAIN_ORDER[:4]):
        return False
    rows = next(table.chunks(("time", "x", "y", "angle"), ["id"], clocks=["time"], blanks=BLANKS), None)
    if rows is None:
        return False
    order = np.lexsort((rows.values("time"), rows.words["id"].codes))
    position = np.stack([rows.values("x"), rows.values("y")], axis=1)
    travel = travel_deg(position[order], rows.words["id"].codes[order])
    return is_compass(rows.values("angle")[order], travel)


def _samples(rows: Rows, roster: Roster, persons: Persons | None) -> Columns:
    """The vehicles' rows, with `position_m` still at the front bumper."""
    used = ~rows.blank("id")
    rows.refuse(~used & ~np.isnan(rows.values("x")), "the vehicle has no id")
    if persons:
        used &= ~persons.among(rows)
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
    lane_codes, lanes = rows.words.get("lane") or (np.zeros(len(codes), int), [""])
    samples = {
        "lane": np.array([hash(lane) if lane else 0 for lane in lanes])[lane_codes],  # the same in every chunk
        "line": rows.line,
        "time": rows.values("time"),
        "vehicle": numbers[codes],
        "position_m": position,
        "yaw_deg": yaw_deg,
        "velocity": heading(yaw_deg) * rows.values("speed").clip(-SPEED_CAP, SPEED_CAP)[:, None],
    }
    return take(samples, used & (samples["vehicle"] != PEDESTRIAN))


def _centred(samples: Columns, path: Path, roster: Roster, moves: Moves) -> Columns:
    if _is_in_degrees(samples):
        raise _geographic(path)
    samples = moves.explain(samples)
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
