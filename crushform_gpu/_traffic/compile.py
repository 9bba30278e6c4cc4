"""From a scenario's `[traffic]` table to scenes of vehicles, crashes and poses."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from crushform_gpu._arrays import Columns, row_count, take
from crushform_gpu._errors import InputError, shown, unknown_name
from crushform_gpu._text.names import name_key
from crushform_gpu._traffic.boxes import norm
from crushform_gpu._traffic.collision_log import no_collisions, read_collision_log
from crushform_gpu._traffic.commonroad_scenario import open_commonroad
from crushform_gpu._traffic.esmini import is_esmini_log, open_esmini_log
from crushform_gpu._traffic.fcd import Fcd, OutOfOrderError, is_plain_fcd
from crushform_gpu._traffic.fcd_moves import Moves
from crushform_gpu._traffic.files import TRACK_KINDS, Kind, expand, is_xml, kind_of, namesakes, pair_logs
from crushform_gpu._traffic.notices import Notices, listed
from crushform_gpu._traffic.rewind import crashes_of_log, crashes_of_tracks
from crushform_gpu._traffic.roster import PEDESTRIAN, Roster
from crushform_gpu._traffic.routes import Routes, read_routes
from crushform_gpu._traffic.scene import TrafficScene, no_poses
from crushform_gpu._traffic.spec import TrackColumns, Traffic
from crushform_gpu._traffic.sumo_options import SumoOptions
from crushform_gpu._traffic.track_source import TrackSource, mapped_columns, open_track_table
from crushform_gpu._traffic.track_table import TrackTable
from crushform_gpu._traffic.tracks import Tracks
from crushform_gpu._traffic.vehicle_types import Catalogue

_MIN_SHIFT_M = 5.0  # more than a track that coasts on is ever off
_ID_CHARACTERS, _ALL_ID_CHARACTERS = 250, 250_000_000  # an id may have the first, or its share of the second
_log = logging.getLogger("crushform_gpu")


def compile_traffic(spec: Traffic, base: Path, *, with_poses: bool) -> list[TrafficScene]:
    """A scene for each log. `with_poses` keeps whole tracks; otherwise each vehicle keeps its last pose."""
    collisions = _find(spec.collisions, base, "collisions", Kind.COLLISIONS)
    tracks = _find(spec.tracks, base, "tracks", *TRACK_KINDS)
    routes = {path: read_routes(path) for path in _find(spec.routes, base, "routes", Kind.ROUTES)}
    if spec.columns and Kind.TRACK_TABLE not in map(kind_of, tracks):
        raise InputError("traffic.columns describes track tables, but every file under tracks is FCD or CommonRoad")
    scenes: list[TrafficScene] = []
    catalogues, notices = [], Notices()
    try:
        for log_path, track_path in pair_logs(collisions, tracks):
            path = log_path or track_path or base
            catalogues.append(catalogue := Catalogue(_routes_for(path, routes), spec.types))
            source = str(path.relative_to(base.absolute()) if path.is_relative_to(base.absolute()) else path)
            run = _Run(source, log_path, catalogue, notices, with_poses)
            scenes += run.with_tracks(track_path, spec) if track_path else [run.of_log(path)]
    finally:
        notices.give()  # a guess may also explain a refusal
    _check_ids(scenes)
    _give_type_notices(spec, catalogues, routes)
    return scenes


def _check_ids(scenes: list[TrafficScene]) -> None:
    """A run file stores every id at the length of the longest."""
    count = sum(row_count(scene.vehicles) for scene in scenes)
    limit = max(_ID_CHARACTERS, _ALL_ID_CHARACTERS // max(count, _ID_CHARACTERS))
    for scene in scenes:
        if len(longest := max(scene.vehicles["name"], key=len, default="")) > limit:
            raise InputError(
                f"{scene.source}: the id {shown(longest)} is longer than the limit of {limit:,} characters for a run"
                f" of {count:,} vehicles"
            )


def _find(patterns: Sequence[str], base: Path, key: str, *kinds: Kind) -> list[Path]:
    found = [(path, kind_of(path)) for path in expand(patterns, base)]
    # A glob over a data set's folder also finds the meta tables, which are read with their tracks.
    found = [(path, kind) for path, kind in found if kind is not Kind.META] or found
    for path, kind in found:
        if kind not in kinds:
            raise InputError(f"{path}: this is {kind}, but it is given as {key}, which needs {' or '.join(kinds)}")
    return [path for path, _ in found]


def _routes_for(path: Path, routes: dict[Path, Routes]) -> list[Routes]:
    """Route files in order of precedence: those named for this log's run, then the others, the last given first."""
    own = namesakes(path, list(routes))
    return [routes[other] for other in dict.fromkeys([*own, *reversed(routes)])]


@dataclass(frozen=True)
class _Run:
    """The files of one simulation or recording."""

    source: str
    log_path: Path | None
    catalogue: Catalogue
    notices: Notices
    with_poses: bool

    def of_log(self, path: Path) -> TrafficScene:
        roster = Roster(self.catalogue)
        log = read_collision_log(path, roster, self.notices)
        between_vehicles = (log["vehicle"] != PEDESTRIAN).all(axis=1)
        if between_vehicles.any() and np.isnan(log["yaw_deg"][between_vehicles]).any(axis=1).all():
            raise InputError(
                f"{path}: this collision log has no coordinates (colliderFront, colliderBack, victimFront, victimBack),"
                " as older versions of SUMO write it; give the same run's FCD file (--fcd-output) with it, or run a"
                " newer SUMO"
            )
        return self._scene(self.source, roster, log, None, None)

    def with_tracks(self, path: Path, spec: Traffic) -> Iterable[TrafficScene]:
        kind, columns = kind_of(path), spec.columns or TrackColumns()
        if kind is Kind.FCD:
            return [self._of_fcd(path)]
        if kind is Kind.COMMONROAD:
            return self._of_table(open_commonroad(path, self.notices), spec)
        if not mapped_columns(columns) and is_esmini_log(path):
            return self._of_table(open_esmini_log(path, columns, self.notices), spec)
        source = open_track_table(path, columns, self.notices)
        if spec.columns or source.names.get("heading") != "angle" or not is_plain_fcd(path):
            return self._of_table(source, spec)
        self.notices.add(
            path,
            "its columns and its compass angles are those of SUMO's FCD, so x and y are taken as the front bumper;"
            " if it is a track table, set traffic.columns.reference",
        )
        return [self._of_fcd(path)]

    def _read_log(self, roster: Roster) -> Columns | None:
        return read_collision_log(self.log_path, roster, self.notices) if self.log_path else None

    def _of_fcd(self, path: Path) -> TrafficScene:
        fcd = Fcd(path, self.catalogue, self.notices)
        lengths = {} if self.catalogue.routes else fcd.departure_lengths()

        def read(streamed: bool) -> TrafficScene:
            roster, moves = Roster(self.catalogue), Moves()
            roster.type_length_m |= lengths
            log = self._read_log(roster) or (no_collisions(roster) if fcd.is_mesoscopic else None)
            tracks = Tracks(path, roster, log, with_poses=self.with_poses, from_sumo=True)
            tracks.follow(fcd.windows(roster, moves, streamed=streamed))
            return self._scene(self.source, roster, log, tracks, moves.before_stops(tracks.touches()))

        if fcd.is_mesoscopic:
            self.notices.add(
                path,
                "nothing in it is in a lane, as in a mesoscopic run, whose vehicles pass through each other; so no"
                " crash is sought along its tracks. Run SUMO without --mesosim",
            )
        try:
            return read(streamed=True)
        except OutOfOrderError:
            return read(streamed=False)

    def _of_table(self, source: TrackSource, spec: Traffic) -> Iterator[TrafficScene]:
        table = TrackTable(source, spec.types, self.notices)
        several = table.recording_count > 1
        if several and self.log_path:
            raise InputError(
                f"{source.path}: it holds several recordings, so it cannot go with the one collision log"
                f" {self.log_path}"
            )
        for name, rows in table.recordings():
            roster = Roster(self.catalogue)
            log = self._read_log(roster)
            tracks = Tracks(source.path, roster, log, with_poses=self.with_poses, from_sumo=False)
            tracks.follow([table.samples(rows, roster)])
            scene_name = f"{self.source}#{name}" if several else self.source
            yield self._scene(scene_name, roster, log, tracks, tracks.touches())

    def _scene(
        self, source: str, roster: Roster, log: Columns | None, tracks: Tracks | None, touches: Columns | None
    ) -> TrafficScene:
        poses = tracks.poses() if tracks else no_poses()
        if tracks and tracks.count_at_odds:
            self.notices.add(
                tracks.path,
                f"velocities disagree with the move between two positions ({tracks.count_at_odds:,}, as on line"
                f" {tracks.line_at_odds}). The move counts unless it is a single odd one; check the units of speed,"
                " length and time",
            )
        if tracks and log is not None:
            parties = log["vehicle"][log["vehicle"] != PEDESTRIAN]
            may_end_early = tracks.path in self.notices.cut_files
            if len(parties) and not np.isin(parties, poses["vehicle"]).any() and not may_end_early:
                raise InputError(
                    f"{source}: none of its vehicles, such as {roster.name(parties[0])!r}, is in {tracks.path};"
                    " are the two files from the same run?"
                )
            log = self._on_tracks(log, tracks)
        if log is not None:
            notice = partial(self.notices.add, self.log_path or Path(source))
            is_guessed = roster.column("width_is_guessed", bool)
            crashes, skipped = crashes_of_log(log, is_guessed, touches, self._stops(), notice)
        else:
            assert touches is not None
            crashes, skipped = crashes_of_tracks(touches)
        vehicles = roster.table() | {"distance_m": tracks.distance_m() if tracks else np.zeros(len(roster))}
        is_listed = np.zeros(row_count(vehicles), bool)
        is_listed[crashes["vehicle"]] = is_listed[poses["vehicle"]] = True
        number = (np.cumsum(is_listed) - 1).astype(np.int32)
        crashes["vehicle"], poses["vehicle"] = number[crashes["vehicle"]], number[poses["vehicle"]]
        return TrafficScene(source, take(vehicles, is_listed), crashes, poses, skipped)

    def _on_tracks(self, log: Columns, tracks: Tracks) -> Columns:
        """The log in the tracks' coordinates, with what they add to its rows."""
        offsets = (tracks.placed["position_m"] - log["position_m"]).reshape(-1, 2)
        if len(offsets := offsets[~np.isnan(offsets).any(axis=1)]):
            shift = np.median(offsets, axis=0)
            if norm(shift) > _MIN_SHIFT_M + 10 * np.median(norm(offsets - shift)):
                log["position_m"] = log["position_m"] + shift
                self.notices.add(
                    tracks.path,
                    f"it lies {shift[0]:.2f}, {shift[1]:.2f} m from the collision log, as with --fcd-output.utm, so"
                    " the log is moved onto it",
                )
        unplaced = np.isnan(log["yaw_deg"])
        for name, values in tracks.placed.items():
            log[name][unplaced] = values[unplaced]
        return log | {"before_m": tracks.placed["before_m"]}

    def _stops(self) -> bool | None:
        """Whether SUMO stopped the parties to a collision; None if the log does not say."""
        options = SumoOptions(self.log_path) if self.log_path and is_xml(self.log_path) else None
        return options.seconds("collision.stoptime", 0) > 0 if options and options.are_stated else None


def _give_type_notices(spec: Traffic, catalogues: list[Catalogue], routes: dict[Path, Routes]) -> None:
    """Once for the whole run, however many logs it has."""
    seen = set[str]().union(*(catalogue.seen_types for catalogue in catalogues)) - {""}
    for name in spec.types:
        if name_key(name) not in map(name_key, seen):
            _log.warning("%s", unknown_name("vehicle type", name, seen, f"traffic.types.{name} changes nothing"))
    if guessed := sorted(set[str]().union(*(catalogue.guessed_types for catalogue in catalogues))):
        _log.warning(
            "the logs do not give the whole size of the vehicle type%s %s, so it is guessed; give the route file"
            " (--routes) or traffic.types",
            "s" * (len(guessed) > 1),
            listed(guessed),
        )
    for name in sorted(seen):
        if len({repr(file.types[name]) for file in routes.values() if name in file.types}) > 1:
            _log.warning("route files differ on the type %r; a log uses the file named like it, or else the last", name)
