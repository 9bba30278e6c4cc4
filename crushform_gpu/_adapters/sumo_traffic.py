"""A running SUMO's vehicles, step by step, as a Tracker takes them."""

from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from traci import constants

from crushform_gpu._arrays import Array, Columns, concatenate, take
from crushform_gpu._traffic.boxes import heading, relative, wrap_deg
from crushform_gpu._traffic.segments import is_teleport, sumo_velocity
from crushform_gpu._traffic.vehicle_types import Build, fitting_model

MODELS = ("sedan", "van", "bus")
_VARIABLES = {
    "front_m": constants.VAR_POSITION,
    "angle": constants.VAR_ANGLE,
    "speed": constants.VAR_SPEED,
    "length_m": constants.VAR_LENGTH,
    "width_m": constants.VAR_WIDTH,
    "mass_kg": constants.VAR_MASS,
    "stop": constants.VAR_STOPSTATE,
    "type": constants.VAR_TYPE,
}
_OF_VEHICLES = ("collision", "frontal", "side", "junction")  # the other types of collision are with persons
_EVERYWHERE_M = 1e9
_PARKED = 2  # a bit of the stop state: it stands beside the road


class Step(NamedTuple):
    ids: Array
    columns: Columns  # the other arguments of `Tracker.update`
    set_down: list[str]  # those that have not driven to where they are
    touches: list[tuple[str, str]]  # on SUMO's word


class SumoTraffic:
    def __init__(self, sumo: Any, tick_seconds: float) -> None:
        self._sumo, self._seconds = sumo, tick_seconds
        self._logs_only_touches = float(sumo.simulation.getOption("collision.mingap-factor")) == 0
        self._stops_parties = sumo.simulation.getOption("collision.stoptime").strip("0:.") != ""
        self._builds: dict[str, Build] = {}  # by vType
        self._last = self._on_road({})
        self._vouched: set[frozenset[str]] = set()

    def read(self) -> Step:
        """With a fixed number of calls to SUMO, but for new vTypes and for collisions."""
        simulation = self._sumo.simulation
        if not (results := simulation.getContextSubscriptionResults("")) or not _has_all(results):
            simulation.subscribeContext("", constants.CMD_GET_VEHICLE_VARIABLE, _EVERYWHERE_M, [*_VARIABLES.values()])
            results = simulation.getContextSubscriptionResults("")
        now = self._on_road(results or {})
        if teleported := simulation.getStartingTeleportIDList():  # perhaps set down further on in this very step
            now = take(now, ~np.isin(now["id"], teleported))
        collisions = [own for own in simulation.getCollisions() if own.type in _OF_VEHICLES]
        last, self._last = self._last, now
        if collisions:
            now = concatenate([now, self._vanished(collisions, last, now)])
        position, velocity, has_driven = self._motion(last, now)
        has_driven[len(self._last["id"]) :] = True  # those that vanished did so at the end of their moves
        if self._stops_parties and collisions:
            _undo_stops(collisions, last, now, velocity)
        columns = {name: now[name] for name in ("yaw_deg", "length_m", "width_m", "mass_kg", "model")}
        columns |= {"x_m": position[:, 0], "y_m": position[:, 1], "vx": velocity[:, 0], "vy": velocity[:, 1]}
        return Step(now["id"], columns, now["id"][~has_driven].tolist(), self._new_touches(collisions, now))

    def _new_touches(self, collisions: list[Any], now: Columns) -> list[tuple[str, str]]:
        """SUMO goes on logging two that stand in each other. Its word is taken once; after that the poses decide."""
        if not collisions:
            return []
        row_of, touches = dict(zip(now["id"], count())), []
        self._vouched = {pair for pair in self._vouched if pair <= row_of.keys()}
        for own in collisions:
            pair = frozenset((own.collider, own.victim))
            if pair in self._vouched or not pair <= row_of.keys():
                continue
            is_sure = own.type == "junction" or self._logs_only_touches
            if is_sure or (own.type != "frontal" and _has_reached(now, row_of[own.collider], row_of[own.victim])):
                self._vouched.add(pair)
                touches.append((own.collider, own.victim))
        return touches

    def _build(self, name: str) -> Build:
        if name not in self._builds:
            types = self._sumo.vehicletype
            size = types.getLength(name), types.getWidth(name), types.getHeight(name)
            is_van = types.getShapeClass(name) in ("passenger/van", "delivery")
            self._builds[name] = Build(types.getVehicleClass(name), *size, model="van" if is_van else "")
        return self._builds[name]

    def _on_road(self, results: dict[str, dict[int, Any]]) -> Columns:
        rows = {"id": np.array([*results], object)}
        for name, variable in _VARIABLES.items():
            rows[name] = np.array([*map(itemgetter(variable), results.values())], object if name == "type" else float)
        rows["front_m"], rows["yaw_deg"] = rows["front_m"].reshape(-1, 2), 90 - rows.pop("angle")
        which, names = pd.factorize(rows.pop("type"))
        builds = [self._build(name) for name in names]
        rows["model"] = np.array([build.model or fitting_model(build) for build in builds], object)[which]
        is_vehicle = np.array([not build.is_pedestrian for build in builds], bool)[which]
        is_placed = rows["front_m"][:, 0] != constants.INVALID_DOUBLE_VALUE
        return take(rows, is_vehicle & is_placed & (rows.pop("stop").astype(int) & _PARKED == 0))

    def _vanished(self, collisions: list[Any], last: Columns, now: Columns) -> Columns:
        """SUMO teleports or removes a party in the step of its collision. These are the poses that it had by then."""
        speeds = {own.victim: own.victimSpeed for own in collisions}
        speeds |= {own.collider: own.colliderSpeed for own in collisions}
        rows = take(last, np.isin(last["id"], [*speeds.keys() - now["id"].tolist()]))
        rows["speed"] = np.array([speeds[name] for name in rows["id"]], float)
        rows["front_m"] += _velocities(rows) * self._seconds
        fronts, lanes = dict(zip(rows["id"], rows["front_m"], strict=True)), self._sumo.lane
        for own in collisions:
            if own.collider in fronts and 0 <= own.pos <= lanes.getLength(own.lane):
                edge, _, number = own.lane.rpartition("_")
                fronts[own.collider][:] = self._sumo.simulation.convert2D(edge, own.pos, int(number))
        return rows

    def _motion(self, last: Columns, now: Columns) -> tuple[Array, Array, Array]:
        """Box centres, velocities, and whether each vehicle has driven there from its last pose."""
        position, velocity = _centres(now), _velocities(now)
        rows = pd.Index(last["id"], object).get_indexer(now["id"])
        own = np.flatnonzero(rows >= 0)
        before, after, has_driven = take(last, rows[own]), take(now, own), np.zeros(len(rows), bool)
        yaw = before["yaw_deg"]
        segments = {
            "time": np.broadcast_to([0, self._seconds], (len(own), 2)),
            "position_m": np.stack([_centres(before), position[own]], axis=1),
            "yaw_deg": np.stack([yaw, yaw + wrap_deg(after["yaw_deg"] - yaw)], axis=1),
            "velocity": np.stack([_velocities(before), velocity[own]], axis=1),
        }
        bumper_move = after["front_m"] - before["front_m"]
        velocity[own] = sumo_velocity(segments, bumper_move)[:, 1]
        has_driven[own] = ~is_teleport(segments, bumper_move)
        return position, velocity, has_driven


def _has_all(results: dict[str, dict[int, Any]]) -> bool:
    """The user's own subscription may have taken the place of ours."""
    return next(iter(results.values())).keys() >= {*_VARIABLES.values()}


def _undo_stops(collisions: list[Any], last: Columns, now: Columns, velocity: Array) -> None:
    """Under --collision.stoptime a pair has already been slowed. Its last velocities count if they closed faster."""
    names = [name for own in collisions for name in (own.collider, own.victim)]
    before, after = (pd.Index(rows["id"], object).get_indexer(names).reshape(-1, 2) for rows in (last, now))
    is_known = (before >= 0).all(axis=1)
    before, after = before[is_known], after[is_known]
    earlier, apart = _velocities(last)[before], relative(_centres(last)[before])
    closed_faster = np.sum(relative(earlier) * apart, axis=1) < np.sum(relative(velocity[after]) * apart, axis=1)
    velocity[after[closed_faster]] = earlier[closed_faster]


def _has_reached(rows: Columns, collider: int, victim: int) -> bool:
    """Within a lane SUMO also logs a mere gap under minGap. Either may have left that lane later in the step."""
    ahead = heading(rows["yaw_deg"][[collider, victim]])
    back = rows["front_m"][victim] - ahead[1] * rows["length_m"][victim]
    return bool((ahead @ (back - rows["front_m"][collider]) < 0).all())


def _centres(rows: Columns) -> Array:
    return rows["front_m"] - heading(rows["yaw_deg"]) * rows["length_m"][:, None] / 2


def _velocities(rows: Columns) -> Array:
    return heading(rows["yaw_deg"]) * rows["speed"][:, None]
