"""From a scenario's `[traffic]` table to scenes of vehicles, crashes and poses."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from crushform_gpu._arrays import Columns, row_count, take
from crushform_gpu._errors import InputError, unknown_name
from crushform_gpu._text.text import name_key
from crushform_gpu._traffic.collision_log import read_collision_log
from crushform_gpu._traffic.fcd import OutOfOrderError, departure_lengths, fcd_windows
from crushform_gpu._traffic.files import Kind, expand, kind_of, namesakes, pair_logs
from crushform_gpu._traffic.rewind import crashes_of_log, crashes_of_tracks
from crushform_gpu._traffic.roster import PEDESTRIAN, Roster
from crushform_gpu._traffic.scene import TrafficScene, no_poses
from crushform_gpu._traffic.spec import TrackColumns, Traffic
from crushform_gpu._traffic.track_table import TrackTable
from crushform_gpu._traffic.tracks import Tracks
from crushform_gpu._traffic.vehicle_types import Catalogue, Routes, read_routes

_log = logging.getLogger("crushform_gpu")


def compile_traffic(spec: Traffic, base: Path, *, with_poses: bool) -> list[TrafficScene]:
    """A scene for each log. `with_poses` keeps whole tracks; otherwise each vehicle keeps its last pose."""
    collisions = _find(spec.collisions, base, "collisions", Kind.COLLISIONS)
    tracks = _find(spec.tracks, base, "tracks", Kind.FCD, Kind.TRACK_TABLE)
    routes = {path: read_routes(path) for path in _find(spec.routes, base, "routes", Kind.ROUTES)}
    if spec.columns and Kind.TRACK_TABLE not in map(kind_of, tracks):
        raise InputError("traffic.columns describes track tables, but every file under tracks is SUMO's FCD")
    scenes: list[TrafficScene] = []
    catalogues = []
    for log_path, track_path in pair_logs(collisions, tracks):
        path = log_path or track_path or base
        catalogues.append(catalogue := Catalogue(_routes_for(path, routes), spec.types))
        source = str(path.relative_to(base.absolute()) if path.is_relative_to(base.absolute()) else path)
        if track_path is None:
            scenes.append(_from_log(source, path, catalogue))
        elif kind_of(track_path) is Kind.FCD:
            scenes.append(_from_fcd(source, log_path, track_path, catalogue, with_poses))
        else:
            scenes += _from_table(source, log_path, track_path, spec.columns or TrackColumns(), catalogue, with_poses)
    _give_notices(spec, catalogues, routes)
    return scenes


def _find(patterns: Sequence[str], base: Path, key: str, *kinds: Kind) -> list[Path]:
    paths = expand(patterns, base)
    for path in paths:
        if (kind := kind_of(path)) not in kinds:
            raise InputError(f"{path}: this is {kind}, but it is given as {key}, which needs {' or '.join(kinds)}")
    return paths


def _routes_for(path: Path, routes: dict[Path, Routes]) -> list[Routes]:
    """Route files in order of precedence: those named for this log's run, then the others, the last given first."""
    own = namesakes(path, list(routes))
    return [routes[other] for other in dict.fromkeys([*own, *reversed(routes)])]


def _from_log(source: str, path: Path, catalogue: Catalogue) -> TrafficScene:
    roster = Roster(catalogue)
    log = read_collision_log(path, roster)
    between_vehicles = (log["vehicle"] != PEDESTRIAN).all(axis=1)
    if between_vehicles.any() and np.isnan(log["yaw_deg"][between_vehicles]).any(axis=1).all():
        raise InputError(
            f"{path}: this collision log has no coordinates (colliderFront, colliderBack, victimFront, victimBack),"
            " as older versions of SUMO write it; give the same run's FCD file (--fcd-output) with it, or run a"
            " newer SUMO"
        )
    return _scene(source, roster, log, None)


def _from_fcd(source: str, log_path: Path | None, path: Path, catalogue: Catalogue, with_poses: bool) -> TrafficScene:
    lengths = {} if catalogue.routes else departure_lengths(path)

    def read(streamed: bool) -> TrafficScene:
        roster = Roster(catalogue)
        roster.type_length_m |= lengths
        log = read_collision_log(log_path, roster) if log_path else None
        tracks = Tracks(path, roster, log, with_poses=with_poses, from_sumo=True)
        tracks.follow(fcd_windows(path, roster, streamed=streamed))
        return _scene(source, roster, log, tracks)

    try:
        return read(streamed=True)
    except OutOfOrderError:
        return read(streamed=False)


def _from_table(
    source: str, log_path: Path | None, path: Path, layout: TrackColumns, catalogue: Catalogue, with_poses: bool
) -> Iterator[TrafficScene]:
    table = TrackTable(path, layout)
    several = len(table.scene_names) > 1
    if several and log_path:
        raise InputError(f"{path}: it holds several recordings, so it cannot go with the one collision log {log_path}")
    for name, rows in table.recordings():
        roster = Roster(catalogue)
        log = read_collision_log(log_path, roster) if log_path else None
        tracks = Tracks(path, roster, log, with_poses=with_poses, from_sumo=False)
        tracks.follow([table.samples(rows, roster)])
        yield _scene(f"{source}#{name}" if several else source, roster, log, tracks)
    if table.pedestrian_count:
        _log.warning("%s: the tracks of pedestrians (%d) are left out", path, table.pedestrian_count)


def _scene(source: str, roster: Roster, log: Columns | None, tracks: Tracks | None) -> TrafficScene:
    poses = tracks.poses() if tracks else no_poses()
    touches = tracks.touches() if tracks else None
    if tracks and log is not None:
        parties = log["vehicle"][log["vehicle"] != PEDESTRIAN]
        if len(parties) and not np.isin(parties, poses["vehicle"]).any():
            raise InputError(
                f"{source}: none of its vehicles, such as {roster.name(parties[0])!r}, is in {tracks.path};"
                " are the two files from the same run?"
            )
        unplaced = np.isnan(log["yaw_deg"])
        for name, values in tracks.placed.items():
            log[name][unplaced] = values[unplaced]
    if log is not None:
        crashes, skipped = crashes_of_log(log, roster.column("width_is_guessed", bool), touches)
    else:
        assert touches is not None
        crashes, skipped = crashes_of_tracks(touches)
    vehicles = roster.table() | {"distance_m": tracks.distance_m() if tracks else np.zeros(len(roster))}
    listed = np.zeros(row_count(vehicles), bool)
    listed[crashes["vehicle"]] = listed[poses["vehicle"]] = True
    number = (np.cumsum(listed) - 1).astype(np.int32)
    crashes["vehicle"], poses["vehicle"] = number[crashes["vehicle"]], number[poses["vehicle"]]
    return TrafficScene(source, take(vehicles, listed), crashes, poses, skipped)


def _give_notices(spec: Traffic, catalogues: list[Catalogue], routes: dict[Path, Routes]) -> None:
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
            ", ".join(repr(name) if name else "(unnamed)" for name in guessed[:10]) + ", ..." * (len(guessed) > 10),
        )
    for name in sorted(seen):
        if len({repr(file.types[name]) for file in routes.values() if name in file.types}) > 1:
            _log.warning("route files differ on the type %r; a log uses the file named like it, or else the last", name)
