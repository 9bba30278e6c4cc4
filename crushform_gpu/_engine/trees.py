"""The trunks' state machine: dormant, armed, yielded, released, landed, settled, respawned."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array, Columns, row_count, stable_order, take
from crushform_gpu._engine.bodies import rows_at
from crushform_gpu._engine.definitions import setting_columns
from crushform_gpu._engine.lost_parts import LostParts
from crushform_gpu._engine.neighbours import Neighbours
from crushform_gpu._engine.observers import observe
from crushform_gpu._engine.stage import Stage
from crushform_gpu._engine.state import Stateful, Timers, marks
from crushform_gpu._inputs.kinds import Values
from crushform_gpu._tables.columns import empty, spread, typed
from crushform_gpu._tables.words import Event, Fate, TreeState, tree_tag
from crushform_gpu.kernels import trunks as kernel
from crushform_gpu.kernels.memory import Scratch, Table, upload
from crushform_gpu.kernels.rows import Body, BodyCode, Mode
from crushform_gpu.kernels.trunks import STRIKE_HEIGHT_M, Phase, Species, Trunk

_STATES = {
    Phase.UPRIGHT: TreeState.DORMANT,
    Phase.FELLING: TreeState.YIELDED,
    Phase.RELEASED: TreeState.RELEASED,
    Phase.LANDED: TreeState.LANDED,
    Phase.LYING: TreeState.SETTLED,
    Phase.BENDING: TreeState.YIELDED,
    Phase.LOCKED: TreeState.SETTLED,
}
_SPOT_M = 0.5  # a trunk's spot reaches this far beyond it
_LOUDEST = 5.0  # [m/s] an intensity of 1


def _falls(values: Values) -> bool:
    return bool(values["tree.yield_mode"] == "fell_and_fall")


def _is_blocked_by(sort: str, values: Values) -> bool:
    return sort in values["tree.respawn_blocking_object_types"]


class Trees(Stateful):
    """A trunk's row is its scene's index x the trees of a scene + its number."""

    STATE = ("rows", "armed", "epoch", "pusher", "is_passable", "respawn_count", "respawned_at", "passings", "respawns")

    def __init__(self, stage: Stage, neighbours: Neighbours, lost: LostParts) -> None:
        self._stage, self._neighbours, self._lost = stage, neighbours, lost
        self._reports = Scratch(3)
        self._per_scene = max(1, stage.plan.tree_count)
        self._species, self._foot_m = stage.plan.trees
        self.radius_m = np.array([species.values["tree.radius_m"] for species in stage.plan.species])[self._species]
        count = len(stage.population.scenes) * stage.plan.tree_count
        self.rows = Table(count, Trunk.WIDTH)
        self.armed = np.zeros(0, np.int32)
        self.epoch = np.zeros(count, np.int32)  # counts standings, which void a trunk's timers
        self.pusher = np.full(count, -1, np.int32)  # the vehicle that last struck it
        self.is_passable = np.zeros(count, bool)
        self.respawn_count = np.zeros(count, np.int32)
        self.respawned_at = np.zeros(count, np.int64)  # a step
        self.passings, self.respawns = Timers(), Timers()  # trunk, epoch
        if count:
            columns = [
                self._table(lambda values, name=name: values[name])
                for name in setting_columns(Species, "tree").values()
            ]
            rows = np.stack(columns, axis=-1)
            rows[..., Species.stop_angle_degrees] *= ~self._table(_falls)  # the ground stops a tree
            self._species_rows = upload(rows.reshape(-1, Species.WIDTH).astype(float))
            self._stand(np.arange(count))

    def _table(self, derive: Callable[..., Any]) -> Array:
        return self._stage.values.in_variants([derive(species.values) for species in self._stage.plan.species])

    def _at(self, setting: str | Callable[[Values], Any], trunks: Array) -> Array:
        table = self._table(setting if callable(setting) else lambda values: values[f"tree.{setting}"])
        scene, tree = np.divmod(trunks, self._per_scene)
        return table[self._stage.values.variant[scene], self._species[tree]]

    def _body(self, trunks: Array) -> Array:
        scene, tree = np.divmod(trunks, self._per_scene)
        return self._stage.bodies.fixture(scene, tree + self._stage.bodies.wall_count)

    def _stand(self, trunks: Array) -> None:
        stage, (scene, tree) = self._stage, np.divmod(trunks, self._per_scene)
        rows, codes = rows_at(self._foot_m[tree], np.zeros(len(trunks)))
        rows[:, Body.half : Body.half + 2] = self.radius_m[tree, None]
        rows[:, Body.inverse_mass] = (
            3 * STRIKE_HEIGHT_M**2 / (self._at("mass_kg", trunks) * self._at("height_m", trunks) ** 2)
        )
        codes[:, BodyCode.mode], codes[:, BodyCode.scene], codes[:, BodyCode.definition] = Mode.TRUNK, scene, trunks
        stage.bodies.rows.write(self._body(trunks), 0, rows)
        stage.bodies.codes.write(self._body(trunks), 0, codes)
        self.rows.clear(trunks)
        self.rows.write(
            trunks, Trunk.species, stage.values.variant[scene] * len(stage.plan.species) + self._species[tree]
        )
        self.epoch[trunks] += 1
        self.pusher[trunks], self.is_passable[trunks] = -1, False
        self.armed = np.setdiff1d(self.armed, trunks).astype(np.int32)
        self._neighbours.disturb_parked()

    def reset(self, local_scenes: Array) -> None:
        if len(self.epoch):
            trunks = self.in_scenes(local_scenes)
            self.respawn_count[trunks] = 0
            self.pusher[trunks] = -1
            if len(disturbed := trunks[self.rows.read(trunks, Trunk.phase, 2).any(axis=1)]):
                self._stand(disturbed)

    def in_scenes(self, local_scenes: Array) -> Array:
        return (local_scenes[:, None] * self._per_scene + np.arange(self._stage.plan.tree_count)).ravel()

    def arm(self, trunks: Array) -> None:
        if len(trunks):
            self.armed = np.concatenate([self.armed, trunks])

    def disarm_all(self) -> None:
        self._disarm(self.armed)

    def _disarm(self, trunks: Array) -> None:
        self.rows.write(trunks, Trunk.attention, 0)
        self.armed = self.armed[~marks(len(self.epoch), trunks)[self.armed]]

    def note_pushers(self, vehicles: Array, others: Array) -> None:
        if len(self.epoch):
            scene, fixture = np.divmod(others - self._stage.population.count, self._stage.bodies.fixture_count)
            tree = fixture - self._stage.bodies.wall_count
            is_tree = (scene >= 0) & (tree >= 0)
            self.pusher[(scene * self._per_scene + tree)[is_tree]] = self._stage.population.vehicle[vehicles[is_tree]]

    def lean(self) -> None:
        if not len(self.armed):
            return
        kernel.lean_trunks(
            self.armed, self._body(self.armed), self.rows.data, self._species_rows, self._stage.bodies.rows.data,
            self._stage.plan.step_seconds, self._reports.reserve(2 * len(self.armed)), self._reports.counter,
        )  # fmt: skip
        found = self._reports.appended()
        reports = {"trunk": self.armed[found[:, 0].astype(int)], "what": found[:, 1].astype(int), "value": found[:, 2]}
        reports = take(reports, stable_order(reports["trunk"]))
        rules = {
            kernel.HIT: self._hit,
            kernel.PAST_YIELD: self._yield,
            kernel.PAST_RELEASE: lambda trunks, _: self.rows.write(trunks, Trunk.phase, Phase.RELEASED),
            kernel.LANDED: self._land,
            kernel.STOPPED: self._lock,
            kernel.RESTED: self._rest,
        }
        for what in np.unique(reports["what"]).tolist():
            chosen = take(reports, reports["what"] == what)
            rules[what](chosen["trunk"], chosen["value"])

    def _emit(self, kind: Event, trunks: Array, value: Any = 0, occasion: str = "", intensity: Any = 0) -> None:
        words, (scene, tree) = self._stage.words, np.divmod(trunks, self._per_scene)
        tag = self._at(lambda values: words["tag"].index(tree_tag(values, occasion)), trunks) if occasion else 0
        self._stage.events.emit_for_trees(
            kind, scene, tree, self.pusher[trunks], self._names(tree), value, tag, intensity
        )

    def _names(self, tree: Array) -> Array:
        return np.array([self._stage.words["unit"].index(s.name) for s in self._stage.plan.species], int)[
            self._species[tree]
        ]

    def _hit(self, trunks: Array, delta_v: Array) -> None:
        self._emit(Event.TREE_HIT, trunks, delta_v, "hit", delta_v / _LOUDEST)

    def _yield(self, trunks: Array, lean_deg: Array) -> None:
        falls = self._at(_falls, trunks)
        self.rows.write(trunks, Trunk.phase, np.where(falls, Phase.FELLING, Phase.BENDING))
        self._emit(Event.TREE_YIELDED, trunks, lean_deg, "yield", 1)
        passable = trunks[falls & ~self._at("fallen_trunk_collides_with_vehicles", trunks)]
        self._set_timer(self.passings, passable, "vehicle_pass_through_delay_seconds")
        self._set_timer(self.respawns, trunks[self._at("respawn_delay_seconds", trunks) > 0], "respawn_delay_seconds")

    def _set_timer(self, timers: Timers, trunks: Array, setting: str) -> None:
        timers.add(
            self._stage.step + self._stage.plan.steps_in(self._at(setting, trunks)).clip(1), trunks, self.epoch[trunks]
        )

    def _land(self, trunks: Array, speed: Array) -> None:
        self.rows.write(trunks, Trunk.phase, Phase.LANDED)
        is_heard = speed * 100 >= self._at("land_min_delta_v_cm_s", trunks)
        self._emit(Event.TREE_LANDED, trunks[is_heard], speed[is_heard], "land", speed[is_heard] / _LOUDEST)

    def _lock(self, trunks: Array, lean_deg: Array) -> None:
        self.rows.write(trunks, Trunk.phase, Phase.LOCKED)
        self._emit(Event.TREE_SETTLED, trunks, lean_deg)

    def _rest(self, trunks: Array, lean_deg: Array) -> None:
        self._disarm(trunks)
        has_fallen = self.rows.column(trunks, Trunk.phase) == Phase.LANDED
        fallen = trunks[has_fallen]
        self.rows.write(fallen, Trunk.phase, Phase.LYING)
        self._emit(Event.TREE_SETTLED, fallen, lean_deg[has_fallen])
        if len(blocking := fallen[~self.is_passable[fallen]]):
            bodies, lean = self._stage.bodies, self.rows.read(blocking, Trunk.lean, 2)
            body, half_length = self._body(blocking), self._at("height_m", blocking) / 2
            bodies.rows.write(body, Body.heading, lean / np.linalg.norm(lean, axis=1, keepdims=True))
            bodies.rows.write(
                body,
                Body.half,
                np.stack([half_length, self._at("radius_m", blocking), half_length, 0 * half_length], 1),
            )
            bodies.codes.write(body, BodyCode.mode, Mode.FALLEN)
            self._neighbours.disturb_parked()

    def _due(self, timers: Timers) -> Array:
        due = timers.pop(self._stage.step)
        if due is None:
            return np.zeros(0, int)
        trunks = due[0].astype(int)
        return np.sort(trunks[self.epoch[trunks] == due[1]])

    def run_timers(self) -> None:
        if len(passable := self._due(self.passings)):
            self.is_passable[passable] = True
            self._stage.bodies.codes.write(self._body(passable), BodyCode.mode, Mode.ABSENT)
        if len(trunks := self._due(self.respawns)):
            is_kept_down = self._are_kept_down(trunks)
            self._set_timer(self.respawns, trunks[is_kept_down], "respawn_check_interval_seconds")
            if len(risen := trunks[~is_kept_down]):
                self._stand(risen)
                self.respawn_count[risen] += 1
                self.respawned_at[risen] = self._stage.step
                self._emit(Event.TREE_RESPAWNED, risen, self.respawn_count[risen])

    def _are_kept_down(self, trunks: Array) -> Array:
        scene, tree = np.divmod(trunks, self._per_scene)
        spot = self.radius_m[tree] + _SPOT_M
        distance, is_seen = observe(self._stage, scene, self._foot_m[tree])
        places = np.zeros((len(trunks), 6), np.float32)
        places[:, 2:4] = spot[:, None]
        is_taken = {
            "vehicle": self._neighbours.are_taken(self._body(trunks), places),
            "pawn": distance <= spot,
            "physics_body": self._have_parts(scene, self._foot_m[tree], spot),
        }
        is_kept = np.isin(self.rows.column(trunks, Trunk.phase), (Phase.LYING, Phase.LOCKED), invert=True)
        is_kept |= (distance * 100 <= self._at("respawn_clear_radius_cm", trunks)) | (
            is_seen & self._at("respawn_only_when_unseen", trunks)
        )
        for sort, taken in is_taken.items():
            is_kept |= taken & self._at(partial(_is_blocked_by, sort), trunks)
        return is_kept

    def _have_parts(self, scene: Array, foot_m: Array, spot_m: Array) -> Array:
        """Whether a lost part's middle lies on each spot."""
        population, is_taken = self._stage.population, np.zeros(len(scene), bool)
        for parts in self._lost.whereabouts(marks(population.count, population.in_scenes(np.unique(scene)))):
            parts = take(parts, (parts["phase"] >= Fate.FALLING) & (parts["phase"] < Fate.HIDDEN))
            if row_count(parts):
                from scipy.spatial import KDTree

                apart = 1e3  # [m] a third axis keeps scenes apart
                places = np.column_stack(
                    [parts["position_m"][:, :2], population.local_scene[parts["row"] // self._stage.part_slots] * apart]
                )
                is_taken |= KDTree(places).query(np.column_stack([foot_m, scene * apart]))[0] <= spot_m
        return is_taken

    def table(self, local_scenes: Array) -> Columns:
        stage, trunks = self._stage, self.in_scenes(local_scenes)
        if not len(trunks):
            return empty("trees")
        (scene, tree), rows = np.divmod(trunks, self._per_scene), self.rows.read(trunks)
        state = np.array(list(_STATES.values()))[rows[:, Trunk.phase].astype(int)]
        seconds = (stage.step - self.respawned_at[trunks]) * stage.plan.step_seconds
        rising = self._at("respawn_sink_seconds", trunks)
        risen = np.where((self.respawn_count[trunks] > 0) & (seconds < rising), seconds / np.maximum(rising, 1e-9), 1)
        state[(state == TreeState.DORMANT) & (rows[:, Trunk.attention] > 0)] = TreeState.ARMED
        state[(state == TreeState.DORMANT) & (risen < 1)] = TreeState.RESPAWNED
        x, y = rows[:, Trunk.lean : Trunk.lean + 2].T
        columns = {
            "scene": stage.population.scenes[scene],
            "tree": tree,
            "species": self._names(tree),
            "state": state,
            "risen": risen,
        }
        columns |= {"lean_deg": np.degrees(np.hypot(x, y)), "lean_towards_deg": np.degrees(np.arctan2(y, x))}
        return typed(
            "trees", columns | {"respawn_count": self.respawn_count[trunks]} | spread("x_m y_m", self._foot_m[tree])
        )
