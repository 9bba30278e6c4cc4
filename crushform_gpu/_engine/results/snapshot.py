"""The state tables as they are now, as coded rows."""

from collections.abc import Callable, Iterator

import numpy as np

from crushform_gpu._arrays import Array, Columns, rows_within, stable_order
from crushform_gpu._engine.damage import Damage
from crushform_gpu._engine.device.flights import whereabouts
from crushform_gpu._engine.device.lattices import Lattices
from crushform_gpu._engine.device.parts import Parts
from crushform_gpu._engine.device.shards import Shards
from crushform_gpu._engine.geometry import on_map, poses, yaws
from crushform_gpu._engine.setup.setup import Setup, unit_rows
from crushform_gpu._engine.units.glass import Glass
from crushform_gpu._engine.units.hinges import Hinges
from crushform_gpu._engine.units.trees import Trees
from crushform_gpu._inputs.fixtures import tree_feet
from crushform_gpu._models.layout import Layout
from crushform_gpu._models.model import SIDES
from crushform_gpu._tables.columns import CRUSH_COLUMNS, TABLES, ZONE_COLUMNS, empty, spread, typed
from crushform_gpu._tables.reader import named_units
from crushform_gpu._tables.words import Attachment, Event, Fate, Level, TreeState
from crushform_gpu.kernels.constants import Ground
from crushform_gpu.kernels.flight import GONE
from crushform_gpu.kernels.readings import STATIONS
from crushform_gpu.kernels.records import from_stamps
from crushform_gpu.kernels.state import MAX_CRACKS, BurstState, Mode, Phase, State

_VEHICLES_A_BLOCK = 1 << 15
_SHARDS_A_BLOCK = 1 << 17
_LATTICE_BYTES_A_BLOCK = 1 << 23
_TREE_STATES = {
    Phase.UPRIGHT: TreeState.DORMANT,
    Phase.FELLING: TreeState.YIELDED,
    Phase.RELEASED: TreeState.RELEASED,
    Phase.LANDED: TreeState.LANDED,
    Phase.LYING: TreeState.SETTLED,
    Phase.BENDING: TreeState.YIELDED,
    Phase.LOCKED: TreeState.SETTLED,
}


class Snapshot:
    def __init__(
        self, setup: Setup, state: State, lattices: Lattices, parts: Parts, shards: Shards, damage: Damage,
        glass: Glass, hinges: Hinges, trees: Trees,
    ) -> None:  # fmt: skip
        self._setup, self._population, self._c, self._state = setup, setup.population, setup.constants, state
        self._lattices, self._parts, self._shards, self._damage = lattices, parts, shards, damage
        self._glass, self._hinges, self._trees = glass, hinges, trees
        self.hides_parts_before = 0  # a step: a follower that joins late does not show the parts that were off by then
        # Each lattice's max and zones, kept until it changes: a training loop asks for them at every step.
        self._zones = np.zeros((self._population.count, 1 + len(SIDES), 2), np.float32)
        self._zones_version = np.zeros(self._population.count, np.int32)

    def blocks(self, table: str, local_scenes: Array, only: tuple[str, ...] | None = None) -> Iterator[Columns]:
        """A table's rows for these scenes, a bounded block at a time. Of undamaged vehicles only `vehicles` has any."""
        yield empty(table)
        if table == "trees":
            yield self._tree_rows(local_scenes)
            return
        vehicles = self._population.in_scenes(local_scenes)
        if table != "vehicles":
            vehicles = vehicles[self._damage.are_damaged(vehicles)]
        if table == "shards":
            yield from self._shard_blocks(vehicles)
            return
        rows_of: dict[str, Callable[[Array], Columns]] = {
            "vehicles": self._vehicle_rows,
            "panes": self._pane_rows,
            "cracks": self._crack_rows,
            "parts": self._part_rows,
            "damage": lambda block: self._damage_rows(block, only),
        }
        for first in range(0, len(vehicles), _VEHICLES_A_BLOCK):
            yield typed(table, rows_of[table](vehicles[first : first + _VEHICLES_A_BLOCK]))

    def lattice_versions(self, vehicles: Array) -> Array:
        return self._damage.totals["version"][vehicles]

    def lattices(self, vehicles: Array) -> Iterator[tuple[Layout, Columns]]:
        """Rows of scene, vehicle, displacement and scratch, layout by layout, a bounded block at a time."""
        kinds = self._setup.plan.kinds
        for layout in dict.fromkeys(kind.layout for kind in kinds):
            own = vehicles[np.array([kind.layout is layout for kind in kinds])[self._population.kind[vehicles]]]
            count = rows_within(_LATTICE_BYTES_A_BLOCK, 4 * layout.nodes.size)
            for block in (own[first : first + count] for first in range(0, len(own), count)):
                displacement = self._lattices.read(block, layout.resolution, range(3))
                scratch = self._lattices.read(block, layout.resolution, range(3, 4))[..., 0]
                yield layout, self._owners(block) | {"displacement": displacement, "scratch": scratch}

    def part_shapes(self, vehicles: Array, since_step: int = 0) -> Columns:
        return self._parts.shapes(self._hinges.detached(vehicles), since_step)

    def _owners(self, vehicles: Array) -> Columns:
        return {"scene": self._population.scene[vehicles], "vehicle": self._population.vehicle[vehicles]}

    def _pane_names(self, vehicles: Array, panes: Array) -> Array:
        return self._setup.settings.unit_names[Event.PANE_BROKEN, self._population.kind[vehicles], panes]

    def _vehicle_rows(self, vehicles: Array) -> Columns:
        bodies = self._state.bodies.read(vehicles)
        position, heading = poses(bodies)
        models = np.array([self._setup.words["model"].index(kind.model.name) for kind in self._setup.plan.kinds])
        columns = self._owners(vehicles) | {"model": models[self._population.kind[vehicles]]}
        columns |= spread("x_m y_m", position) | spread("vx vy", bodies["velocity"].copy())
        columns |= {"yaw_deg": np.degrees(yaws(heading)), "yaw_rate_deg_s": np.degrees(bodies["spin"])}
        columns |= {"dirt": bodies["dirt"].copy(), "present": bodies["mode"] != Mode.ABSENT}
        columns["mass_kg"] = (1 / bodies["inverse_mass"].astype(float)).round(2)
        return columns | spread("scale_x scale_y scale_z", self._state.vehicles.read(vehicles)["scale"].copy())

    def _cracks(self, panes: Array) -> Array:
        """(n, MAX_CRACKS) Crack rows."""
        return self._state.cracks.read(unit_rows(panes, MAX_CRACKS)).reshape(-1, MAX_CRACKS)

    def _pane_rows(self, vehicles: Array) -> Columns:
        c, glass = self._c, self._glass
        owner, pane, name = named_units(self._population, vehicles, "panes", self._setup.words["unit"])
        rows = vehicles[owner] * c.pane_slots + pane
        cracks, marked = np.zeros(len(rows), np.int16), np.flatnonzero(glass.level[rows])
        cracks[marked] = (self._cracks(rows[marked])["radius"] > 0).sum(axis=1)
        readings = self._lattices.read_boxes(vehicles, c.slots.frames, c.pane_slots)[owner, pane]
        columns = {"pane": name, "level": glass.level[rows], "cause": glass.cause[rows], "cracks": cracks}
        return self._owners(vehicles[owner]) | columns | spread("max_cm mean_cm", readings)

    def _crack_rows(self, vehicles: Array) -> Columns:
        rows = unit_rows(vehicles, self._c.pane_slots)
        rows = rows[self._glass.level[rows] > 0]
        cracks = self._cracks(rows)
        which, number = np.nonzero(cracks["radius"])
        (vehicle, pane), cracks = np.divmod(rows[which], self._c.pane_slots), cracks[which, number]
        style = self._setup.settings.crack_style[self._setup.definition[vehicle] * self._c.pane_slots + pane]
        columns = {
            "pane": self._pane_names(vehicle, pane),
            "crack": number,
            "radius_cm": cracks["radius"],
            "style": style,
        }
        point = cracks["point"] * self._state.vehicles.read(vehicle)["scale"]
        return self._owners(vehicle) | columns | spread("x_cm y_cm z_cm", point)

    def _part_rows(self, vehicles: Array) -> Columns:
        c, hinges = self._c, self._hinges
        owner, part, name = named_units(self._population, vehicles, "parts", self._setup.words["unit"])
        rows = vehicles[owner] * c.part_slots + part
        readings, swing = (
            self._lattices.read_boxes(vehicles, c.slots.parts, 2 * c.part_slots),
            self._state.parts.read(rows),
        )
        columns = {key: np.full(len(rows), column.blank, column.dtype) for key, column in TABLES["parts"].items()}
        columns |= self._owners(vehicles[owner]) | {
            "part": name,
            "state": hinges.attachment[rows],
            "cause": hinges.cause[rows],
        }
        columns |= {"angle_deg": np.degrees(swing["angle"]), "mount": swing["mount"], "jammed": hinges.are_jammed(rows)}
        columns |= spread("max_cm mean_cm", readings[owner, part]) | {"pin_cm": readings[owner, c.part_slots + part, 0]}
        if len(places := np.flatnonzero(columns["state"] == Attachment.DETACHED)):
            lost = self._parts.whereabouts(rows[places])
            found = {"phase": np.where(lost["step"] < self.hides_parts_before, Fate.HIDDEN, lost["phase"])}
            found |= spread("x_m y_m z_m", lost["position_m"]) | spread("qw qx qy qz", lost["rotation"])
            for key, values in (found | spread("centre_x_cm centre_y_cm centre_z_cm", lost["centre_cm"])).items():
                columns[key][places] = values
        return columns

    def _damage_rows(self, vehicles: Array, only: tuple[str, ...] | None) -> Columns:
        c, totals, wanted = self._c, self._damage.totals, set(only or TABLES["damage"])
        side, clock = np.divmod(totals["hardest"][vehicles], 16)
        columns = {
            key: np.broadcast_to(np.zeros((), column.dtype), len(vehicles)) for key, column in TABLES["damage"].items()
        }
        columns |= self._owners(vehicles) | {"side": side, "clock": clock}
        columns |= {"hits": totals["count"][vehicles], "max_delta_v": totals["max_delta_v"][vehicles]}
        columns["injury_risk"] = totals["injury_risk"][vehicles]
        level, attachment = (
            self._glass.level.reshape(-1, c.pane_slots),
            self._hinges.attachment.reshape(-1, c.part_slots),
        )
        for key, states, state in (
            ("panes_cracked", level, Level.CRACKED),
            ("panes_broken", level, Level.BROKEN),
            ("parts_swinging", attachment, Attachment.SWINGING),
            ("parts_detached", attachment, Attachment.DETACHED),
        ):
            if key in wanted:
                columns[key] = (states[vehicles] == state).sum(axis=1)
        if wanted & {"max_dent_cm", *ZONE_COLUMNS}:
            stale = vehicles[self._zones_version[vehicles] != totals["version"][vehicles]]
            self._zones[stale] = self._lattices.read_boxes(stale, c.slots.zones, 1 + len(SIDES))
            self._zones_version[stale] = totals["version"][stale]
            zones = self._zones[vehicles].reshape(len(vehicles), -1)
            columns |= {"max_dent_cm": zones[:, 0]} | spread(ZONE_COLUMNS, zones[:, 2:])
        if wanted & set(CRUSH_COLUMNS):  # the roof has no stations, so they are 0 there
            crush, upright = np.zeros((len(vehicles), STATIONS), np.float32), (side > 0) & (side <= SIDES.index("roof"))
            crush[upright] = self._lattices.crush(vehicles[upright], side[upright] - 1)
            columns |= spread(CRUSH_COLUMNS, crush)
        return columns

    def _shard_blocks(self, vehicles: Array) -> Iterator[Columns]:
        bursts = self._shards.bursts(vehicles)
        bursts = bursts.take(np.flatnonzero(bursts["state"] == BurstState.LIVE))
        bursts = bursts.take(stable_order(bursts["vehicle"] * self._c.pane_slots + bursts["pane"]))
        for block in np.split(bursts, np.flatnonzero(np.diff(np.cumsum(bursts["count"]) // _SHARDS_A_BLOCK)) + 1):
            if len(block):
                yield self._shard_rows(block)

    def _shard_rows(self, bursts: Array) -> Columns:
        c, vehicle, pane = self._c, bursts["vehicle"], bursts["pane"]
        flights, burst = self._shards.flights(bursts), np.repeat(np.arange(len(bursts)), bursts["count"])
        rules = c.shards.read(self._setup.definition[vehicle] * c.pane_slots + pane)
        grounds = Ground.rows(len(rules), **{name: rules[name] for name in Ground.fields})
        ages = ((self._state.step - from_stamps(bursts["thrown_at"])) * c.step_seconds).astype(np.float32)
        found = whereabouts(flights, grounds.take(burst), ages.take(burst))
        if len(kept := np.flatnonzero(found["state"] != GONE)) < len(found):
            flights, found, burst = flights.take(kept), found.take(kept), burst.take(kept)
        meshes = self._setup.settings.shard_meshes[self._population.kind[vehicle], pane]
        columns = {name: column.take(burst) for name, column in self._owners(vehicle).items()}
        columns |= {"pane": self._pane_names(vehicle, pane).take(burst), "mesh": meshes[burst, flights["mesh"]]}
        columns |= spread("x_m y_m", on_map(bursts).take(burst, axis=0) + found["position"][:, :2])
        columns |= {"z_m": found["position"][:, 2], "state": found["state"]} | spread("vx vy vz", found["velocity"])
        columns |= spread("qw qx qy qz", found["rotation"]) | spread("spin_x spin_y spin_z", np.degrees(found["spin"]))
        return typed("shards", columns | spread("scale_x scale_y scale_z", flights["half"] * 200))

    def _tree_rows(self, local_scenes: Array) -> Columns:
        setup, trees = self._setup, self._trees
        if not len(trunks := trees.in_scenes(local_scenes)):
            return empty("trees")
        (scene, tree), rows = np.divmod(trunks, setup.plan.tree_count), self._state.trunks.read(trunks)
        species, feet = setup.plan.tree_species, tree_feet(setup.plan, self._population.scenes[local_scenes])
        state = np.array(list(_TREE_STATES.values()))[rows["phase"]]
        seconds = (self._state.step - trees.respawned_at[trunks]) * setup.plan.step_seconds
        rising = setup.settings.respawn_seconds[setup.species(trunks)]
        risen = np.where((trees.respawn_count[trunks] > 0) & (seconds < rising), seconds / np.maximum(rising, 1e-9), 1)
        state[(state == TreeState.DORMANT) & (rows["attention"] > 0)] = TreeState.ARMED
        state[(state == TreeState.DORMANT) & (risen < 1)] = TreeState.RESPAWNED
        x, y = rows["lean"].T
        columns = {"scene": self._population.scenes[scene], "tree": tree, "state": state, "risen": risen}
        columns |= {"species": setup.settings.unit_names[Event.TREE_HIT, species[tree], 0]}
        columns |= {"lean_deg": np.degrees(np.hypot(x, y)), "lean_towards_deg": np.degrees(np.arctan2(y, x))}
        return typed(
            "trees", columns | {"respawn_count": trees.respawn_count[trunks]} | spread("x_m y_m", feet.reshape(-1, 2))
        )
