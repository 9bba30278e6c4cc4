"""A plan: a scenario with everything that it names read, and every setting resolved."""

import math
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError, at_key, shown
from crushform_gpu._hashing import scene_key
from crushform_gpu._inputs.assets import Assets
from crushform_gpu._inputs.kinds import Kind, Species, resolve_kind, resolve_species
from crushform_gpu._inputs.scenario import MAX_SECONDS, MAX_VEHICLES, Fleet, Scenario, Tree
from crushform_gpu._models.model import SIDES
from crushform_gpu._settings.draws import Draw, Sweeps
from crushform_gpu._settings.layers import VEHICLE_GROUPS, read_layer
from crushform_gpu._settings.registry import defaults
from crushform_gpu._text.names import snake_case
from crushform_gpu._text.schema import Schema

_TAIL_SECONDS = 2.0  # how long a run with no duration goes on after its last input


class Plan:
    def __init__(self, scenario: Scenario, assets: Assets | None = None) -> None:
        """With `assets` from a run file nothing is read from disk."""
        self.scenario = scenario
        self.where = scenario.source or "the scenario"
        self.assets = assets or Assets()
        shared = read_layer(scenario.settings, f"{self.where}, [settings]", label="")
        self.overrides = read_layer(scenario.overrides, "--set", label="set.")
        self.shared = shared
        self.fleet_layers = [
            read_layer(fleet.settings, f"{self.where}, fleet[{n}].settings", VEHICLE_GROUPS, f"fleet[{n}].")
            for n, fleet in enumerate(scenario.fleet)
        ]
        tree_layers = [
            read_layer(tree.settings, f"{self.where}, tree[{n}].settings", ("tree",), f"tree[{n}].")
            for n, tree in enumerate(scenario.tree)
        ]
        self.values = defaults("world", "shards")
        self.values |= shared.of_groups("world", "shards") | self.overrides.of_groups("world", "shards")
        self.step_seconds: float = self.values["world.step_seconds"]
        if assets is None:
            self._read_logs()

        self.kinds: list[Kind] = []
        self._kind_numbers: dict[tuple[str, str, str], int] = {}
        self.fleet_kinds = [
            [self._kind(model, fleet.profile or scenario.profile or "default", n) for model in fleet.model]
            for n, fleet in enumerate(scenario.fleet)
        ]
        logged = sorted({model for log in self.assets.traffic for model in set(log.vehicles["model"])})
        profile = scenario.profile or self.assets.traffic_profile
        self.traffic_kinds = {model: self._kind(model, profile, None) for model in logged}
        if not self.kinds:
            self._kind("sedan", profile, None)  # logs in which nothing happens still give tables
        self.species: list[Species] = []
        for n, (tree, layer) in enumerate(zip(scenario.tree, tree_layers, strict=True)):
            with at_key(self.scenario.source, f"tree[{n}]"):
                self.species.append(resolve_species(self.assets, tree.species, [shared, layer, self.overrides]))

        layers = (shared, *self.fleet_layers, *tree_layers, self.overrides)
        self.setting_draws = [draw for layer in layers for draw in layer.draws()]
        self._numbers = self._number_draws()
        self.sweeps = Sweeps(self.setting_draws + self._numbers, scenario.scenes * (len(self.assets.traffic) or 1))
        self.seeds: Array | None = None  # by scene, once a world has reset any with a seed of its own
        self.scene_count = self.sweeps.scene_count
        self.fleet_size = sum(fleet.count for fleet in scenario.fleet)  # they come first in a scene, then a log's
        # Vehicles in each log's scene, or in every scene.
        self.scene_sizes = self.fleet_size + np.array([len(log.vehicles["name"]) for log in self.assets.traffic] or [0])
        self.tree_count = sum(tree.count for tree in scenario.tree)
        vehicle_count = self.scene_count // len(self.scene_sizes) * max(1, int(self.scene_sizes.sum()))
        for count, what in ((vehicle_count, "vehicles"), (self.scene_count * self.tree_count, "trees")):
            if count > MAX_VEHICLES:
                number = f"{count:,}" if count < 10**18 else shown(count)
                raise InputError(
                    f"{self.where}: {number} {what} would not fit in memory; a run holds at most {MAX_VEHICLES:,}"
                )

    def _read_logs(self) -> None:
        if self.scenario.hits:
            from crushform_gpu._inputs.hit_log import read_hit_log

            self.assets.hit_log = read_hit_log(Path(self.scenario.hits))
        if self.scenario.traffic:
            from crushform_gpu._traffic.compile import compile_traffic

            with_poses = self.scenario.record.interval is not None
            self.assets.traffic = compile_traffic(self.scenario.traffic, Path(), with_poses=with_poses)

    def _kind(self, model: str, profile: str, fleet: int | None) -> int:
        has_own = fleet is not None and bool(self.scenario.fleet[fleet].settings)
        key = (model, profile, str(fleet) if has_own else "")
        if key not in self._kind_numbers:
            layers = [self.shared] if fleet is None else [self.shared, self.fleet_layers[fleet]]
            with at_key(self.scenario.source, "traffic" if fleet is None else f"fleet[{fleet}]"):
                self.assets.model(model)
            is_shared = fleet is None or profile == self.scenario.profile
            with at_key(self.scenario.source, "profile" if is_shared else f"fleet[{fleet}]"):
                self.assets.preset("profile", profile)
            self._kind_numbers[key] = len(self.kinds)
            self.kinds.append(resolve_kind(self.assets, model, profile, layers, self.overrides, self.kinds))
        return self._kind_numbers[key]

    def _number_draws(self) -> list[Draw]:
        entries: list[tuple[str, Schema]] = [
            (f"{table}[{n}]", entry)
            for table in ("fleet", "hit", "repair", "wash", "wall", "tree")
            for n, entry in enumerate(getattr(self.scenario, table))
        ]
        return [
            Draw.of(label, value)
            for prefix, entry in entries
            for label, value in labelled_numbers(prefix, entry).items()
            if isinstance(value, dict)
        ]

    def scene_keys(self, scenes: Array) -> Array:
        """The hash key from which all of a scene's draws descend."""
        return scene_key(self.scenario.seed if self.seeds is None else self.seeds[scenes], scenes)

    def with_seeds(self, scenes: Array, seeds: Array) -> Array:
        """What `seeds` would be with these."""
        every = np.full(self.scene_count, self.scenario.seed, np.int64) if self.seeds is None else self.seeds.copy()
        every[scenes] = seeds
        return every

    def has_random(self, *prefixes: str) -> bool:
        """Whether a seed changes any of the scenario's numbers whose labels begin so."""
        return any(draw.form != "sweep" and draw.label.startswith(prefixes) for draw in self._numbers)

    def in_scenes(self, value: Any, scenes: Array) -> Array:
        """A resolved setting's value in each of these scenes."""
        if isinstance(value, Draw):
            return self.sweeps.values(value, scenes, self.scene_keys(scenes))
        return np.broadcast_to(value, len(scenes))

    def step_of(self, seconds: Any) -> Array:
        """The step in which a time falls. The slack keeps a time that is a step's start, as printed, in that step."""
        return np.floor(np.asarray(seconds) / self.step_seconds + 1e-3).astype(np.int64)

    def steps_in(self, seconds: Any) -> Array:
        """A duration in whole steps, rounded up."""
        return np.ceil(np.asarray(seconds) / self.step_seconds - 1e-3).astype(np.int64)

    @cached_property
    def last_step(self) -> int:
        """Where a whole run ends. It is the same for every scene, whatever batch the scene is in."""
        if self.scenario.duration is not None:
            return int(self.steps_in(self.scenario.duration))
        times = [_latest(entry.time) for entry in (*self.scenario.hit, *self.scenario.repair, *self.scenario.wash)]
        logs = [self.assets.hit_log.columns] if self.assets.hit_log else []
        logs += [columns for log in self.assets.traffic for columns in (log.crashes, log.poses)]
        times += [columns["time"].max(initial=0) for columns in logs]
        return int(self.steps_in(max(times, default=0) + _TAIL_SECONDS))

    @cached_property
    def unit_names(self) -> tuple[str, ...]:
        panes = {pane.name for kind in self.kinds for pane in kind.model.panes}
        return tuple(sorted(panes | {part.name for kind in self.kinds for part in kind.model.parts}))

    @cached_property
    def target_names(self) -> tuple[str, ...]:
        return (*self.unit_names, *SIDES, "body")

    @cached_property
    def hit_kinds(self) -> tuple[str, ...]:
        logged = self.assets.hit_log.kinds if self.assets.hit_log else ()
        return tuple(dict.fromkeys(("impact", *logged, *(snake_case(h.kind) or "impact" for h in self.scenario.hit))))

    @cached_property
    def shard_meshes(self) -> tuple[str, ...]:
        used = (mesh for kind in self.kinds for pane in range(len(kind.panes)) for mesh in kind.shard_meshes(pane))
        return tuple(dict.fromkeys(used))

    @cached_property
    def tree_species(self) -> Array:
        """For each tree of a scene, its index in `species`."""
        entries = self.scenario.tree
        return np.repeat(np.arange(len(entries), dtype=np.int32), [tree.count for tree in entries])


def labelled_numbers(prefix: str, entry: Schema) -> dict[str, Any]:
    """An entry's values under the labels that their draws would have, as `fleet[0].position_m[1]`."""
    numbers: dict[str, Any] = {}
    for key, value in entry:
        if isinstance(value, tuple):
            numbers |= {f"{prefix}.{key}[{axis}]": item for axis, item in enumerate(value)}
        elif key != "settings":
            numbers[f"{prefix}.{key}"] = value
    return numbers


def grid_columns(entry: Fleet | Tree) -> int:
    return entry.columns or math.isqrt(entry.count - 1) + 1


def grid_offsets(entry: Fleet | Tree, spacing_m: tuple[float, float]) -> Array:
    """[m] (count, 2): rows run along x, and follow each other along y."""
    row, column = np.divmod(np.arange(entry.count), grid_columns(entry))
    return np.stack([column, row], axis=-1) * np.array(spacing_m)


def _latest(time: Any) -> float:
    if not isinstance(time, dict):
        return float(time)
    if "normal" in time:
        mean, deviation = time["normal"]
        return float(min(mean + 7 * deviation, MAX_SECONDS))  # a 32-bit draw stays under 7 deviations
    return float(max(*time.values()))
