"""Putting vehicles, walls and trunks where the scenario, a caller or a log says."""

from collections.abc import Collection

import numpy as np

from crushform_gpu._arrays import Array, Columns, take
from crushform_gpu._engine.device.exchange import Exchange
from crushform_gpu._engine.geometry import directions, in_cells, placed
from crushform_gpu._engine.setup.setup import Setup, unit_rows
from crushform_gpu._engine.stored import Saved, Stored, fields_of
from crushform_gpu._inputs.fixtures import tree_feet, wall_ends
from crushform_gpu._inputs.population import DRIVEN, POSED
from crushform_gpu.kernels import placing, poses
from crushform_gpu.kernels.gathering import CONTROL_NAMES
from crushform_gpu.kernels.placing import Controls, LoggedPose, Party, Start
from crushform_gpu.kernels.poses import PoseRow
from crushform_gpu.kernels.records import ints
from crushform_gpu.kernels.state import Body, Mode, State, Trunk
from crushform_gpu.kernels.tables import Table
from crushform_gpu.kernels.tracks import Track

WALL_THICKNESS_M = 0.002  # contacts are swept, so a wall can be the line that the scenario gives
_LOGGED_OVERLAP_M = 0.005  # a logged crash's boxes, which just touch, are moved this far into each other
_CHUNK = 1 << 16  # vehicles started at a time, which bounds the temporaries


class Bodies:
    def __init__(self, setup: Setup, state: State, exchange: Exchange) -> None:
        self._setup, self._state, self._exchange = setup, state, exchange
        self._starts, self._controls, self._poses, self._logged = map(Table, (Start, Controls, PoseRow, LoggedPose))
        self._chosen = Table(ints())
        self.role = np.zeros(setup.population.count, np.int8)  # who moves each vehicle
        self._has_driven = not all(fleet.posed for fleet in setup.plan.scenario.fleet)
        self.has_paths = False  # a pose has come that no step has swept yet
        self.start(np.arange(setup.population.count, dtype=np.int32))
        self._place_fixtures()

    def start(self, vehicles: Array) -> None:
        for first in range(0, len(vehicles), _CHUNK):
            rows = self._start_rows(vehicles[first : first + _CHUNK])
            placing.start_vehicles(self._state, self._starts.lend(rows), len(rows))
            self._exchange.assume(awake=int((rows["mode"] == Mode.AWAKE).any()), pairs_are_stale=1)

    def _start_rows(self, vehicles: Array) -> Array:
        setup, population, kinds = self._setup, self._setup.population, self._setup.plan.kinds
        start, kind, definition = population.start(vehicles), population.kind[vehicles], setup.definition[vehicles]
        place, scale, self.role[vehicles] = placed(start["position_m"], start["yaw_deg"]), start["scale"], start["role"]
        half = np.array([own.model.bounds_cm[1, :2] for own in kinds])[kind] * scale[:, :2] / 100
        mass, stated = (
            np.array([own.model.mass_kg for own in kinds])[kind] * scale.prod(axis=1),
            setup.settings.mass_kg[definition],
        )
        mass = np.where(np.isnan(start["mass_kg"]), np.where(stated > 0, stated, mass), start["mass_kg"])
        mass = mass.clip(1e-9, 1e18)  # float32 then holds its inverse, and an impulse
        moves = (start["speed"] != 0) | (start["controls"][:, 0] != 0)
        return Start.rows(
            len(vehicles),
            body=vehicles,
            **place,
            velocity=directions(start["course_deg"]).astype(np.float32) * start["speed"][:, None],
            mode=np.where(start["role"] == DRIVEN, np.where(moves, Mode.AWAKE, Mode.ASLEEP), Mode.ABSENT),
            scene=population.local_scene[vehicles],
            definition=definition,
            key=population.keys(vehicles).view(np.int32),
            scale=scale,
            half=half,
            inverse_mass=1 / mass,
            inverse_inertia=3 / (mass * (half**2).sum(axis=1)),
            is_posed=start["role"] == POSED,
            controls=start["controls"],
        )

    def _fixture_rows(self, local_scenes: Array) -> Array:
        """(scenes, fixtures) Body rows. Trunks are only given their places; a command stands them up."""
        c, plan, scenes = self._setup.constants, self._setup.plan, self._setup.population.scenes[local_scenes]
        ends, feet = wall_ends(plan, scenes), tree_feet(plan, scenes)
        x, y = np.moveaxis(ends[:, :, 1] - ends[:, :, 0], -1, 0)
        middles = np.concatenate([ends.mean(axis=2), feet], axis=1).reshape(-1, 2)
        yaw = np.concatenate([np.degrees(np.arctan2(y, x)), np.zeros(feet.shape[:2])], axis=1).ravel()
        rows = Body.rows(len(yaw), **placed(middles, yaw), mode=Mode.ABSENT).reshape(len(scenes), -1)
        walls = rows[:, : c.wall_count]
        walls["mode"], walls["half"][..., 0] = Mode.WALL, np.hypot(x, y) / 2
        walls["half"][..., 1], rows["scene"] = WALL_THICKNESS_M / 2, local_scenes[:, None]
        rows["definition"][:, c.wall_count :] = unit_rows(local_scenes, c.tree_count).reshape(len(scenes), -1)
        return rows

    def _place_fixtures(self) -> None:
        c, local_scenes = self._setup.constants, np.arange(len(self._setup.population.scenes))
        if c.fixture_count:
            self._state.bodies.write(np.arange(c.vehicle_count, c.body_count), self._fixture_rows(local_scenes).ravel())
            trunks = np.arange(self._state.trunks.rows)
            self._state.trunks.load(Trunk.rows(len(trunks), species=self._setup.species(trunks)))

    def redraw_fixtures(self, local_scenes: Array) -> None:
        c, rows = self._setup.constants, self._fixture_rows(local_scenes).ravel()
        drawn = {name: rows[name] for name in ("cell", "offset", "heading", "half", "mode")}
        self._state.bodies.set(c.vehicle_count + unit_rows(local_scenes, c.fixture_count), **drawn)
        self._exchange.set_counts(pairs_are_stale=1, parked_are_stale=1)

    def read_settings(self) -> None:
        """New draws give every scene's settings new rows."""
        setup, state = self._setup, self._state
        vehicles, trunks = np.arange(setup.population.count), np.arange(state.trunks.rows)
        state.bodies.set(vehicles, definition=setup.definition)
        state.vehicles.set(vehicles, definition=setup.definition)
        state.trunks.set(trunks, species=setup.species(trunks))

    def drive(self, controls: Columns) -> None:
        """Rows of distinct vehicles, with any of throttle, brake and steer."""
        rows = Controls.rows(len(controls["body"]), **controls)
        self.control(self._controls.lend(rows), len(rows), controls.keys())

    def control(self, rows: Table, count: int, given: Collection[str]) -> None:
        placing.drive(self._setup.constants, self._state, rows, count, *(name in given for name in CONTROL_NAMES))
        self._exchange.assume(awake=1, pairs_are_stale=1)

    def wash(self, vehicles: Array) -> None:
        placing.wash(self._state, self._chosen.lend(np.ascontiguousarray(vehicles, np.int32)), len(vehicles))

    def set_poses(self, given: Columns) -> None:
        """Rows of distinct vehicles: position_m, yaw_deg, present; velocity, size_m and any mass_kg, or NaN."""
        yaw, velocity, size = given["yaw_deg"], given["velocity"], given["size_m"]
        rows = PoseRow.rows(
            len(yaw), body=given["body"], present=given["present"], **in_cells(given["position_m"]),
            yaw_deg=yaw - 360 * np.rint(yaw * (1 / 360)),
        )  # fmt: skip
        if (has_velocity := ~np.isnan(velocity[:, 0])).any():
            rows["has_velocity"], rows["velocity"] = has_velocity, np.where(has_velocity[:, None], velocity, 0)
        if not (lacks_size := np.isnan(size)).all():
            rows["size_m"] = np.where(lacks_size, 0, size)
        if "mass_kg" in given:
            rows["mass_kg"] = np.where(given["mass_kg"] == 0, -1, np.nan_to_num(given["mass_kg"]))
        self.pose(self._poses.lend(rows), len(rows))

    def pose(self, rows: Table, count: int) -> None:
        poses.set_poses(self._setup.constants, self._state, rows, count)
        self.has_paths = True
        self._exchange.assume(pairs_are_stale=1, awake=self._has_driven)

    def show_logged(self, poses: Columns, wakes_parts: bool) -> None:
        """Rows of body, position_m, yaw_deg, velocity, present, and distance_m. A later row of a vehicle wins."""
        _, last, which = np.unique(poses["body"][::-1], return_index=True, return_inverse=True)
        driven = np.bincount(which, poses["distance_m"][::-1])
        poses = take(poses, len(which) - 1 - last)
        shown = {name: np.nan_to_num(poses[name]) for name in ("position_m", "yaw_deg", "velocity")}
        rows = LoggedPose.rows(
            len(last), body=poses["body"], **placed(shown["position_m"], shown["yaw_deg"]), velocity=shown["velocity"],
            present=poses["present"], distance_m=driven,
        )  # fmt: skip
        placing.show_logged(self._setup.constants, self._state, self._logged.lend(rows), len(rows), wakes_parts)

    def saved(self) -> Saved:
        if self._setup.constants.has_posed:
            yield from fields_of("tracks", Track, self._state.tracks.peek(self._state.tracks.rows))

    def restore(self, stored: Stored) -> None:
        """After the bodies. An older checkpoint knows only each vehicle's latest velocity."""
        state = self._state
        if stored.has("tracks/seconds"):
            state.tracks.load(stored.rows("tracks", Track, state.tracks.rows))
        elif count := state.tracks.rows - 1:
            bodies, vehicles = state.bodies.first(count), state.vehicles.first(count)
            motion = np.column_stack([bodies["velocity"], bodies["spin"]])
            tracks = Track.rows(
                count, seconds=vehicles["path_steps"] * self._setup.plan.step_seconds, seen=motion, motion=motion,
                forecast=motion, stated=motion[:, :2], has_velocity=vehicles["has_velocity"], lacks_forecast=1,
                lacks_earlier=1,
            )  # fmt: skip
            state.tracks.write(1 + np.arange(count), tracks)


def logged_parties(crashes: Columns) -> Array:
    """Two Party rows for each of a log's crashes, about the first vehicle."""
    position = crashes["position_m"] - crashes["position_m"][:, :1]
    position[:, 1] -= crashes["normal"] * _LOGGED_OVERLAP_M
    place = placed(position.reshape(-1, 2), crashes["yaw_deg"].ravel())
    rows = Party.rows(
        2 * len(position), body=crashes["body"].ravel(), **place, velocity=crashes["velocity"].reshape(-1, 2)
    )
    if "spin" in crashes:  # format 1 has none
        rows["spin"], rows["least_overlap"] = crashes["spin"].ravel(), crashes["least_overlap"].repeat(2)
    return rows
