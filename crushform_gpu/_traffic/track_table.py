"""Track tables: from a row for each road user at each time, under the table's conventions, to vehicles' samples."""

from collections.abc import Collection, Iterator

import numpy as np

from crushform_gpu._arrays import Array, Columns, take
from crushform_gpu._errors import InputError
from crushform_gpu._text.names import name_key
from crushform_gpu._traffic import headings
from crushform_gpu._traffic.boxes import heading, wrap_deg
from crushform_gpu._traffic.notices import Notices, listed
from crushform_gpu._traffic.reference import on_map, to_centre_m
from crushform_gpu._traffic.road_users import told_apart, track_facts
from crushform_gpu._traffic.roster import PEDESTRIAN, Roster
from crushform_gpu._traffic.segments import by_vehicle
from crushform_gpu._traffic.track_rows import read_track_rows
from crushform_gpu._traffic.track_source import TrackSource

MAX_WIDTH_M = 4.5
_MAX_CAR_WIDTH_M = 2.6  # one that is wider than this must also be longer than it is wide
_MAX_UNSTATED_STEP_SECONDS = 15.0
_UNIT_WORDS = {"deg": "degrees", "rad": "radians"}


class TrackTable:
    """A table read whole, since its rows may come in any order. The `vehicle_types` are vehicles on the user's word."""

    def __init__(self, source: TrackSource, vehicle_types: Collection[str], notices: Notices) -> None:
        self._source, self._notices = source, notices
        rows, words = read_track_rows(source, notices)
        self._check_step(rows)
        self._scenes = {code: words["scene"][code] for code in np.unique(rows["scene"]).tolist()} or {0: ""}
        self._tracks = tracks = track_facts(rows)
        tracks |= {field: np.array(words[field], object)[rows[field][tracks["first"]]] for field in ("id", "type")}
        tracks["line"] = rows["line"][tracks["first"]]
        if source.classes:
            tracks["type"] = np.array([source.classes.get(name, "") for name in tracks["id"]], object)
        rows = take(rows, self._are_vehicles(vehicle_types)[rows["track"]])
        tracks["type"][tracks["is_zero_sized"] & (tracks["type"] == "")] = source.layout.sizeless_type
        mirror = -1 if source.settings.flip_y else 1
        rows["yaw_deg"] = wrap_deg(mirror * self._yaw_deg(rows))
        self._rows = rows | {name: rows[name] * (1, mirror) for name in ("position_m", "velocity")}
        self.recording_count = len(self._scenes)

    def recordings(self) -> Iterator[tuple[str, Columns]]:
        """The name and the rows of each recording: one, unless a column tells several apart."""
        for code, name in self._scenes.items():
            yield name, take(self._rows, slice(*np.searchsorted(self._rows["scene"], (code, code + 1))))

    def samples(self, rows: Columns, roster: Roster) -> Columns:
        """One recording's samples, sorted by vehicle."""
        own, track = np.unique(rows["track"], return_inverse=True)
        tracks = take(self._tracks, own)
        facts = zip(tracks["id"], tracks["type"], tracks["size"].tolist(), strict=True)
        numbers = np.array([roster.number(name, type_name, *size) for name, type_name, size in facts], np.int32)
        self._notice_types(tracks["type"][numbers == PEDESTRIAN])  # those that a route file says are persons
        self._check_widths(take(tracks | {"vehicle": numbers}, numbers != PEDESTRIAN), roster)
        samples = {name: rows[name] for name in ("line", "time", "position_m", "yaw_deg", "velocity", "speed")}
        samples |= {"vehicle": numbers[track], "to_centre_m": np.nan_to_num(rows["to_centre_m"])}
        samples = by_vehicle(take(samples, samples["vehicle"] != PEDESTRIAN), self._source.path, roster)
        yaw_deg, speed, logged_offset = samples["yaw_deg"], samples.pop("speed"), samples.pop("to_centre_m")
        along_heading = heading(yaw_deg) * speed[:, None]
        samples["velocity"] = np.where(np.isnan(samples["velocity"]), along_heading, samples["velocity"])
        if reference := self._source.settings.reference:
            half_m = roster.half_m[samples["vehicle"]]
            samples["position_m"] += to_centre_m(reference, yaw_deg, half_m, upright=self._source.layout.upright_boxes)
        elif logged_offset.any():
            samples["position_m"] += on_map(logged_offset, yaw_deg)
        return samples

    def _notice(self, text: str) -> None:
        self._notices.add(self._source.path, text)

    def _notice_types(self, left_out: Array) -> None:
        if len(left_out):
            self._notice(f"tracks whose type is no vehicle's are left out: {listed(sorted(set(left_out)))}")

    def _check_step(self, rows: Columns) -> None:
        steps = np.diff(rows["time"])[(np.diff(rows["track"]) == 0) & (np.diff(rows["time"]) > 0)]
        if not self._source.time_is_stated and len(steps) and (step := steps.min()) > _MAX_UNSTATED_STEP_SECONDS:
            raise InputError(
                f"{self._source.path}: {self._source.names['time']!r} grows by {step:g} from sample to sample, which"
                " is unlikely to be seconds; set traffic.columns.time_unit"
            )

    def _are_vehicles(self, vehicle_types: Collection[str]) -> Array:
        tracks, stated = self._tracks, set(map(name_key, vehicle_types))
        is_stated = np.array([name_key(name) in stated for name in tracks["type"]], bool)
        by_type, by_size = (
            mask & ~is_stated for mask in told_apart(tracks, tracks["type"], self._source.layout.not_vehicles)
        )
        self._notice_types(tracks["type"][by_type])
        if by_size.any():
            self._notice(
                "tracks that are tiny, or have no size and keep to a walking pace, are left out as pedestrians or"
                f" objects ({listed(tracks['id'][by_size].tolist())}); give any vehicle among them a type or a size"
            )
        return ~by_type & ~by_size

    def _check_widths(self, tracks: Columns, roster: Roster) -> None:
        length, width = 2 * roster.half_m[tracks["vehicle"]].T
        is_odd = (width > MAX_WIDTH_M) | (width > np.maximum(length, _MAX_CAR_WIDTH_M))
        is_odd |= np.isnan(tracks["size"][:, 0]) & (width > _MAX_CAR_WIDTH_M + 1)
        may_be_wide = roster.column("width_is_users", bool) | (roster.column("vehicle_class", object) == "ship")
        is_odd &= (width == tracks["size"][:, 1]) & ~may_be_wide[tracks["vehicle"]]
        if is_odd.any():
            track = is_odd.argmax()
            raise InputError(
                f"{self._source.path}, line {tracks['line'][track]}: vehicle {tracks['id'][track]!r} is"
                f" {width[track]:g} m wide, which no road vehicle of its length is. Name the right columns as"
                " traffic.columns.length and width (in a drone's view, width may be the length), or set length_unit;"
                " if it is so wide, say so under traffic.types"
            )

    def _yaw_deg(self, rows: Columns) -> Array:
        """In the file's axes: the logged heading, and where there is none the direction of travel."""
        track = rows["track"]
        travel = headings.travel_deg(rows["position_m"], track)
        yaw_deg = self._logged_yaw_deg(rows["heading"], travel, track)
        if not np.isnan(yaw_deg).any():
            return yaw_deg
        yaw_deg = headings.filled(np.where(np.isnan(yaw_deg), travel, yaw_deg), track)
        standing = self._tracks["id"][np.unique(track[np.isnan(yaw_deg)])].tolist()
        lacks_column = "heading" not in self._source.names
        if standing or (lacks_column and not self._source.layout.name):
            cause = "no heading column is found" if lacks_column else "some vehicles have no heading"
            rest = f", and those that never move ({listed(standing)}) are given yaw 0" if standing else ""
            self._notice(f"{cause}, so vehicles face the way they drive{rest}; see traffic.columns.heading")
        return np.nan_to_num(yaw_deg)

    def _logged_yaw_deg(self, angle: Array, travel: Array, track: Array) -> Array:
        if np.isnan(angle).all():
            return angle
        settings, name = self._source.settings, self._source.names["heading"]
        stated: str | None = settings.angle_unit or self._source.unit_in_name("heading")
        stated = stated if stated in _UNIT_WORDS else None
        convention = settings.angle_convention or "math"
        # One vehicle that slides sideways would fit a compass too.
        if not settings.angle_convention and len(np.unique(track[~np.isnan(travel + angle)])) > 1:
            unit = stated or headings.likely_unit(angle, travel, "compass")[0]
            usual = stated or headings.likely_unit(angle, travel, "math")[0]
            misfits = headings.often_disagrees(headings.as_yaw_deg(angle, usual, "math"), travel)
            if misfits and headings.is_compass(angle, travel, unit):
                convention = "compass"
                self._notice(
                    f"{name!r} is read as a compass bearing, which fits the direction of travel; see"
                    " traffic.columns.angle_convention"
                )
        unit, is_shown = (stated, True) if stated else headings.likely_unit(angle, travel, convention)
        if not stated and np.nan_to_num(angle).any():
            reason = "which fits the direction of travel" if is_shown else "by its range alone"
            self._notice(f"{name!r} is read as {_UNIT_WORDS[unit]}, {reason}; see traffic.columns.angle_unit")
        yaw_deg = headings.as_yaw_deg(angle, unit, convention)
        if headings.often_disagrees(yaw_deg, travel):
            self._notice(
                f"{name!r} often disagrees with the direction of travel; check angle_unit, angle_convention and flip_y"
                " in traffic.columns"
            )
        return yaw_deg
