"""The inputs that a scenario schedules: its hits, repairs and washes, and its logs' rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array, Columns, concatenate, ranges, row_count, take
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu._engine.stored import Saved, Stored, named
from crushform_gpu._inputs.checks import target_number
from crushform_gpu._inputs.plan import labelled_numbers
from crushform_gpu._inputs.scenario import MAX_DELTA_V, MAX_SECONDS, Hit, Repair, Wash
from crushform_gpu._text.names import snake_case
from crushform_gpu.kernels.state import State

_VECTORS = {
    "point": ("x_cm", "y_cm", "z_cm"),
    "direction": ("dx", "dy", "dz"),
    "slide": ("slide_x", "slide_y", "slide_z"),
    "patch": ("patch_width_cm", "patch_height_cm"),
}
_FAR = 1e8  # larger numbers would overflow the kernels' squares, and mean nothing more


def within_float32(hits: Columns) -> Columns:
    """The same hits with vectors that float32 can square."""
    clean = dict(hits)
    for name in hits.keys() & {"point", "slide", "patch", "press_cm", "scrape"}:
        if hits[name].size and hits[name].strides[0] and np.abs(hits[name]).max() > _FAR:
            clean[name] = hits[name].clip(-_FAR, _FAR)
    if "direction" in hits:
        x, y, z = np.abs(hits["direction"]).T
        size = np.maximum(np.maximum(x, y), z)
        if (is_odd := (size > 1e6) | ((size < 1e-6) & (size > 0))).any():
            clean["direction"] = hits["direction"] / np.where(is_odd, size, 1)[:, None]
    return clean


class Script:
    """Each list is sorted by step. Its `scene` is a local scene's index; there and in `vehicle`, -1 is every one."""

    def __init__(self, setup: Setup, state: State) -> None:
        self._setup, self._state = setup, state
        setup.words["hit_kind"] = setup.plan.hit_kinds
        self.origin = np.zeros(len(setup.population.scenes), np.int64)  # the step at which each scene last began
        self.origins = np.zeros(1, np.int64)  # those of them that still have inputs to come
        self.draw()

    def draw(self) -> None:
        """By the plan's seeds."""
        scenario = self._setup.plan.scenario
        self.lists = {
            "poses": self._logged("poses"),
            "crashes": self._logged("crashes"),
            "hits": self._sorted([*(self._hit(n, hit) for n, hit in enumerate(scenario.hit)), *self._hit_log()]),
            "repair": self._sorted([self._entry(f"repair[{n}]", entry)[0] for n, entry in enumerate(scenario.repair)]),
            "wash": self._sorted([self._entry(f"wash[{n}]", entry)[0] for n, entry in enumerate(scenario.wash)]),
        }
        self.lists = {name: rows for name, rows in self.lists.items() if row_count(rows)}
        self._last_step = max((int(rows["step"][-1]) for rows in self.lists.values()), default=-1)

    def _sorted(self, blocks: list[Columns]) -> Columns:
        if not blocks:
            return {}
        rows = concatenate(blocks)
        if (np.diff(rows["time"]) < 0).any():
            rows = take(rows, np.argsort(rows["time"], kind="stable"))
        return rows | {"step": self._setup.plan.step_of(rows["time"])}

    def _entry(self, prefix: str, entry: Hit | Repair | Wash) -> tuple[Columns, dict[str, Array]]:
        """A row for each vehicle that an entry names, and each of its numbers as drawn for them."""
        population, plan = self._setup.population, self._setup.plan
        is_named = np.ones(population.count, bool)
        for chosen, own in ((entry.scene, population.scene), (entry.vehicle, population.vehicle)):
            if chosen is not None:
                is_named &= np.isin(own, chosen)
        bodies = np.flatnonzero(is_named)
        stated = {k: v for k, v in labelled_numbers(prefix, entry).items() if v is None or isinstance(v, float | dict)}
        scene, key = population.scene[bodies], population.keys(bodies)
        numbers = {
            label.partition(".")[2]: plan.sweeps.number(label, value, scene, key)
            if isinstance(value, dict)
            else np.broadcast_to(value or 0.0, len(bodies))
            for label, value in stated.items()
        }
        return {
            "time": numbers["time"].clip(0, MAX_SECONDS),
            "scene": population.local_scene[bodies],
            "vehicle": population.vehicle[bodies],
        }, numbers

    def _hit(self, number: int, hit: Hit) -> Columns:
        rows, numbers = self._entry(f"hit[{number}]", hit)
        for name, top in (("delta_v", MAX_DELTA_V), ("spread_deg", 90), ("press_cm", _FAR)):
            rows[name] = numbers[name].clip(0, top).astype(np.float32)
        rows |= {
            name: np.stack([numbers[key] for key in keys], axis=1, dtype=np.float32) for name, keys in _VECTORS.items()
        }
        rows["patch"] *= (rows["patch"] > 0).all(axis=1, keepdims=True)
        constants: dict[str, Any] = {
            "target": np.int16(-1 if hit.target is None else target_number(self._setup.plan, hit.target)),
            "kind": np.int16(self._setup.words["hit_kind"].index(snake_case(hit.kind) or "impact")),
            "random": np.bool_(hit.at == "random"),
            "line": np.int32(-1 - number),  # a log's lines count up from 1, and a scenario's entries down from -1
        }
        if (log := self._setup.plan.assets.hit_log) and "scrape" in log.columns:
            constants |= {"scrape_side": np.int16(0), "scrape": np.zeros(3, np.float32)}
        return within_float32(
            rows
            | {name: np.broadcast_to(value, (len(rows["time"]), *value.shape)) for name, value in constants.items()}
        )

    def _hit_log(self) -> Iterator[Columns]:
        population, log = self._setup.population, self._setup.plan.assets.hit_log
        if log is None:
            return
        rows = log.columns
        if len(population.scenes) < population.plan.scene_count:
            rows = take(rows, (rows["scene"] < 0) | np.isin(rows["scene"], population.scenes))
            rows["scene"] = np.where(rows["scene"] < 0, -1, np.searchsorted(population.scenes, rows["scene"])).astype(
                np.int32
            )
        used = set(np.unique(rows["target"]).tolist())
        targets = [
            target_number(population.plan, name) if number in used else -1 for number, name in enumerate(log.targets)
        ]
        yield within_float32(rows | {"target": np.array([*targets, -1], np.int16)[rows["target"]]})

    def _logged(self, which: str) -> Columns:
        logs, blocks = self._setup.plan.assets.traffic, []
        for local, scene in enumerate(self._setup.population.scenes.tolist() if logs else ()):
            log = logs[scene % len(logs)]
            rows = dict(getattr(log, which))
            if which == "poses":  # the distance driven is shared evenly among a vehicle's rows
                counts = np.bincount(rows["vehicle"], minlength=len(log.vehicles["name"]))
                rows["distance_m"] = (log.vehicles["distance_m"] / counts.clip(1))[rows["vehicle"]]
            rows["vehicle"] = rows["vehicle"] + self._setup.plan.fleet_size
            blocks.append(rows | {"scene": np.full(len(rows["time"]), local, np.int32)})
        return self._sorted(blocks)

    def restart(self, local_scenes: Array) -> None:
        self.origin[local_scenes] = step = self._state.step
        self.origins = np.union1d(self.origins[self.origins + self._last_step >= step], [step])

    def next_due(self) -> int | None:
        """The first step from now on that has an input."""
        dues = []
        for rows in self.lists.values():
            places = np.searchsorted(rows["step"], self._state.step - self.origins)
            is_left = places < len(rows["step"])
            dues += (self.origins[is_left] + rows["step"][places[is_left]]).tolist()
        return min(dues, default=None)

    def due(self) -> Iterator[tuple[str, Columns]]:
        """This step's inputs, list by list, each row with its `body`."""
        for name, rows in self.lists.items():
            own_steps = self._state.step - self.origins
            firsts, ends = np.searchsorted(rows["step"], [own_steps, own_steps + 1])
            for origin, first, end in zip(
                self.origins[ends > firsts], firsts[ends > firsts], ends[ends > firsts], strict=True
            ):
                due = self._with_bodies(take(rows, slice(first, end)))
                if origin or len(self.origins) > 1:
                    due = take(due, self.origin[due["scene"]] == origin)
                if row_count(due):
                    yield name, due

    def _with_bodies(self, rows: Columns) -> Columns:
        population = self._setup.population
        if (rows["scene"] < 0).any():
            counts = np.where(rows["scene"] < 0, len(population.scenes), 1)
            rows = take(rows, np.repeat(np.arange(len(counts)), counts)) | {
                "scene": ranges(rows["scene"].clip(0), counts)
            }
            rows = take(rows, rows["vehicle"] < population.sizes[rows["scene"]])
        if (rows["vehicle"] < 0).any():
            counts = np.where(rows["vehicle"] < 0, population.sizes[rows["scene"]], 1)
            rows = take(rows, np.repeat(np.arange(len(counts)), counts)) | {
                "vehicle": ranges(rows["vehicle"].clip(0), counts)
            }
        return rows | {"body": (population.starts[rows["scene"]] + rows["vehicle"].T).T.astype(np.int32)}

    def never_due(self) -> Iterator[Columns]:
        """The hits and crashes after the present step, for a run that ends here."""
        for name in ("hits", "crashes"):
            if rows := self.lists.get(name):
                late = take(rows, slice(int(np.searchsorted(rows["step"], self._state.step + 1)), None))
                if row_count(late):
                    yield self._with_bodies(late)

    def saved(self) -> Saved:
        return named("script", {"origin": self.origin, "origins": self.origins})

    def restore(self, stored: Stored) -> None:
        self.origin, self.origins = stored.like("script/origin", self.origin), stored["script/origins"]
