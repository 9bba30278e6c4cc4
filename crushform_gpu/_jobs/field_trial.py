"""Investigated crashes, run in the engine: each is one square patch hit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array, Columns, row_count, take
from crushform_gpu._engine.setup.shapes import pane_roles, part_types, surface_of
from crushform_gpu._engine.world import World
from crushform_gpu._inputs.checks import checked_plan
from crushform_gpu._inputs.scenario import Fleet, Scenario
from crushform_gpu._jobs.barrier import no_notices
from crushform_gpu._tables.columns import CRUSH_COLUMNS
from crushform_gpu.kernels.constants import CURVE_PLACES, Role
from crushform_gpu.kernels.faces import LEAST_WIDTH_CM

_VEHICLE_TOP_CM = 90.0  # up to which another vehicle strikes; a wall or a pole reaches the roof
_OUTWARD = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])  # by side
_SCENES_AT_ONCE = 1 << 16


class FieldTrial:
    def __init__(self, model: str, backend: str) -> None:
        self._reference, self._backend = model, backend
        kind = checked_plan(Scenario(fleet=[Fleet(model=[model])])).kinds[0]
        self.model, surface = kind.model, surface_of(kind.model)
        self._roles = {
            "panes": np.array(pane_roles(kind.model), int),
            "parts": np.array([Role.DOOR * (sort == "door") for sort in part_types(kind)], int),
        }
        self._middles = {"panes": surface.pane_box.mean(axis=1)[:, 0], "parts": surface.part_box.mean(axis=1)[:, 0]}

    def has(self, outcome: str) -> bool:
        """Whether the model has a unit that can show it."""
        return any(CURVE_PLACES[outcome][0] in roles for roles in self._roles.values())

    def contacts(self, rows: Columns) -> Columns:
        """`first` and `last` [cm] along the face, cut to the body, and the middle's share of the way to a corner."""
        is_end = rows["side"] < 2
        low, high = self.model.bounds_cm[:, is_end.astype(int)]
        middle = (low + high) / 2 + np.where(is_end, -rows["offset"], rows["offset"])
        middle, half = middle.clip(low + LEAST_WIDTH_CM / 2, high - LEAST_WIDTH_CM / 2), rows["width"] / 2
        half = half.clip(LEAST_WIDTH_CM / 2)
        first, last = np.maximum(middle - half, low), np.minimum(middle + half, high)
        return {"first": first, "last": last, "off_centre": np.abs(first + last - low - high) / (high - low)}

    def aside(self, rows: Columns, outcome: str) -> Array:
        """As `profile.chances` means it: on an end how far off centre, on a side the gap [m] to the nearest unit."""
        contacts, role = self.contacts(rows), CURVE_PLACES[outcome][0]
        units = np.concatenate([self._middles[table][roles == role] for table, roles in self._roles.items()])[:, None]
        gap = np.maximum(contacts["first"] - units, units - contacts["last"]).clip(0).min(axis=0)
        return np.where(rows["side"] < 2, contacts["off_centre"], gap / 100)

    def crush(self, rows: Columns, profile: Mapping[str, Any]) -> Array:
        """[cm] (n, 6)."""
        switches = {"vehicle.glass": False, "profile.hinged_parts": False}
        found = []
        for first in range(0, row_count(rows), _SCENES_AT_ONCE):
            with self._struck(take(rows, slice(first, first + _SCENES_AT_ONCE)), profile, switches, 0) as world:
                found.append(world.table("damage")[list(CRUSH_COLUMNS)].to_numpy(float))
        return np.concatenate(found)

    def chances(self, rows: Columns, profile: Mapping[str, Any], draws: int) -> Columns:
        """For each outcome, the share of each row's draws that had it."""
        which, found = np.repeat(np.arange(row_count(rows)), draws), list[Columns]()
        for first in range(0, len(which), _SCENES_AT_ONCE):
            with self._struck(take(rows, which[first : first + _SCENES_AT_ONCE]), profile, {}, first) as world:
                world.step(2)  # a door opens a step after its hit
                found.append(self._outcomes(world))
        return {name: np.concatenate([own[name] for own in found]).reshape(-1, draws).mean(axis=1) for name in found[0]}

    def _outcomes(self, world: World) -> Columns:
        panes, parts, count = world.table("panes"), world.table("parts"), len(world.scenes)
        lesser = {"panes": panes["level"] != "intact", "parts": parts["jammed"]}
        worse = {"panes": panes["level"] == "broken", "parts": parts["state"] != "attached"}
        outcomes = {}
        for name, (role, is_worse) in CURVE_PLACES.items():
            table = "parts" if role == Role.DOOR else "panes"
            failed = (worse if is_worse else lesser)[table].to_numpy(bool).reshape(count, len(self._roles[table]))
            outcomes[name] = failed[:, self._roles[table] == role].any(axis=1)
        return outcomes

    def _struck(self, rows: Columns, profile: Mapping[str, Any], switches: Mapping[str, Any], seed: int) -> World:
        scenario = Scenario(
            scenes=row_count(rows),
            seed=seed,
            settings={"profile": dict(profile), "world.judge_only": True, **switches},
            fleet=[Fleet(model=[self._reference])],
        )
        with no_notices():
            world = World(scenario, self._backend)
        contacts, outward, (low, high) = self.contacts(rows), _OUTWARD[rows["side"]], self.model.bounds_cm
        middle = ((contacts["first"] + contacts["last"]) / 2)[:, None]
        x, y = np.where(outward == 0, middle, np.where(outward > 0, high[:2], low[:2])).T
        top = np.where(rows["is_tall"], high[2], min(_VEHICLE_TOP_CM, high[2]))
        world.apply_hits(
            scene=world.scenes, delta_v=rows["delta_v"], x_cm=x, y_cm=y, z_cm=top / 2, dx=-outward[:, 0],
            dy=-outward[:, 1], dz=0, patch_width_cm=contacts["last"] - contacts["first"], patch_height_cm=top,
        )  # fmt: skip
        return world
