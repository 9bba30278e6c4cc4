"""The vehicles of some scenes as they start. A `body` is a vehicle's row here, across all those scenes."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from crushform_gpu._arrays import Array, Columns, concatenate, ranges, take
from crushform_gpu._errors import InputError, shown
from crushform_gpu._hashing import mix
from crushform_gpu._inputs.checks import no_such
from crushform_gpu._inputs.plan import Plan, grid_offsets, labelled_numbers
from crushform_gpu._inputs.scenario import MAX_VEHICLES
from crushform_gpu._settings.draws import FARTHEST

DRIVEN, POSED, LOGGED = range(3)  # who moves a vehicle: the engine, set_poses, or a traffic log
MAX_CALL_ROWS, MAX_CALL_AXES = 1 << 30, 32  # NumPy broadcasts no more axes


class Population:
    def __init__(self, plan: Plan, scenes: Array) -> None:
        self.plan = plan
        self.scenes = np.asarray(scenes, np.int32)  # the run's own scene numbers, ascending
        self.sizes = plan.scene_sizes[self.scenes % len(plan.scene_sizes)].astype(np.int32)
        self.starts = (np.cumsum(self.sizes) - self.sizes).astype(np.int32)  # each scene's first body
        self.count, self.widest = int(self.sizes.sum()), int(self.sizes.max(initial=0))
        self.local_scene = np.repeat(np.arange(len(self.scenes), dtype=np.int32), self.sizes)
        self.scene = self.scenes[self.local_scene]
        self.vehicle = np.arange(self.count, dtype=np.int32) - self.starts[self.local_scene]

    def keys(self, bodies: Array) -> Array:
        """The hash key from which all of a vehicle's draws descend."""
        return mix(self.plan.scene_keys(self.scene[bodies]), self.vehicle[bodies])

    @cached_property
    def kind(self) -> Array:
        plan, kind = self.plan, np.empty(self.count, np.int32)
        is_logged = self.vehicle >= plan.fleet_size
        if plan.assets.traffic:
            kind[is_logged] = [plan.traffic_kinds[model] for model in self.logged("model", np.flatnonzero(is_logged))]
        if plan.fleet_size:
            dealt = [np.array(kinds, np.int32)[self.scenes % len(kinds)] for kinds in plan.fleet_kinds]
            counts = [fleet.count for fleet in plan.scenario.fleet]
            kind[~is_logged] = np.repeat(np.stack(dealt, axis=1), counts, axis=1).ravel()
        return kind

    def logged(self, column: str, bodies: Array) -> Array:
        """What the logs say of these vehicles, which are theirs."""
        sizes = self.plan.scene_sizes - self.plan.fleet_size
        rows = (np.cumsum(sizes) - sizes)[self.scene[bodies] % len(sizes)] + self.vehicle[bodies] - self.plan.fleet_size
        return np.concatenate([log.vehicles[column] for log in self.plan.assets.traffic])[rows]

    def start(self, bodies: Array) -> Columns:
        """role, position_m, yaw_deg, course_deg, speed, controls (throttle, brake, steer), scale, a log's mass_kg."""
        counts = np.array([fleet.count for fleet in self.plan.scenario.fleet], int)
        fleet_of = np.searchsorted(np.cumsum(counts), self.vehicle[bodies], side="right")  # past the last: logged
        order = np.argsort(fleet_of, kind="stable")
        members = np.split(bodies[order], np.cumsum(np.bincount(fleet_of, minlength=len(counts) + 1))[:-1])
        firsts = np.cumsum(counts) - counts
        blocks = [self._fleet_start(n, members[n], firsts[n]) for n in range(len(counts))]
        if self.plan.assets.traffic:
            blocks.append(self._logged_start(members[-1]))
        return blocks[0] if len(blocks) == 1 else take(concatenate(blocks), np.argsort(order))

    def _fleet_start(self, number: int, bodies: Array, first_vehicle: int) -> Columns:
        fleet, prefix = self.plan.scenario.fleet[number], f"fleet[{number}]"
        stated = labelled_numbers(prefix, fleet)
        scene, key = self.scene[bodies], self.keys(bodies)

        def values(*names: str) -> Array:
            labels = [f"{prefix}.{name}" for name in names]
            return np.stack([self.plan.sweeps.number(label, stated[label], scene, key) for label in labels], axis=-1)

        # Room for the largest model at any heading. A drawn scale counts at its largest listed value.
        largest = max(max(*factor.values()) if isinstance(factor, dict) else factor for factor in fleet.scale[:2])
        span = max(np.hypot(*self.plan.kinds[kind].model.size_cm[:2]) for kind in self.plan.fleet_kinds[number])
        room = float(np.ceil(span * min(largest, 20) / 100 + 1))
        offsets = grid_offsets(fleet, fleet.spacing_m or (room, room))[self.vehicle[bodies] - first_vehicle]
        return {
            "role": np.full(len(bodies), POSED if fleet.posed else DRIVEN, np.int8),
            "position_m": values("position_m[0]", "position_m[1]").clip(-FARTHEST, FARTHEST) + offsets,
            "yaw_deg": values("yaw_deg")[:, 0],
            "course_deg": values("yaw_deg" if fleet.course_deg is None else "course_deg")[:, 0],
            "speed": values("speed")[:, 0].clip(-200, 200),
            "controls": values("throttle", "brake", "steer").clip([-1, 0, -1], 1),
            "scale": values("scale[0]", "scale[1]", "scale[2]").clip(0.05, 20),
            "mass_kg": np.full(len(bodies), np.nan),
        }

    def _logged_start(self, bodies: Array) -> Columns:
        model_size = np.array([kind.model.size_cm for kind in self.plan.kinds])[self.kind[bodies]] / 100
        size = np.stack([self.logged(column, bodies) for column in ("length_m", "width_m", "height_m")], axis=-1)
        return {
            "role": np.full(len(bodies), LOGGED, np.int8),
            "position_m": np.zeros((len(bodies), 2)),
            "yaw_deg": np.zeros(len(bodies)),
            "course_deg": np.zeros(len(bodies)),
            "speed": np.zeros(len(bodies)),
            "controls": np.zeros((len(bodies), 3)),
            "scale": np.nan_to_num(size / model_size, nan=1.0),
            "mass_kg": self.logged("mass_kg", bodies),
        }

    def names(self, bodies: Array) -> tuple[Array, list[str]]:
        """The vehicles' names, as codes and the words that they index."""
        if not self.plan.assets.traffic:
            return self._fleet_names(bodies)
        is_logged, codes = self.vehicle[bodies] >= self.plan.fleet_size, np.zeros(len(bodies), int)
        codes[~is_logged], names = self._fleet_names(bodies[~is_logged])
        words, logged_codes = np.unique(self.logged("name", bodies[is_logged]), return_inverse=True)
        codes[is_logged] = len(names) + logged_codes
        return codes, [*names, *words]

    def _fleet_names(self, bodies: Array) -> tuple[Array, list[str]]:
        fleets = self.plan.scenario.fleet
        ends = np.cumsum([fleet.count for fleet in fleets])
        present = np.flatnonzero(np.bincount(self.vehicle[bodies]))
        names = []
        for vehicle, number in zip(present.tolist(), np.searchsorted(ends, present, "right").tolist(), strict=True):
            fleet = fleets[number]
            suffix = f".{vehicle - ends[number] + fleet.count}" if fleet.count > 1 else ""
            names.append(str(vehicle) if fleet.name is None else fleet.name + suffix)
        return np.searchsorted(present, self.vehicle[bodies]), names

    def bodies(self, scene: Array, vehicle: Array) -> Array:
        return self.starts[self.local(scene)] + vehicle

    def in_scenes(self, local_scenes: Array) -> Array:
        return ranges(self.starts[local_scenes], self.sizes[local_scenes]).astype(np.int32)

    def local(self, scene: ArrayLike) -> Array:
        """Where the run's scene numbers stand in `scenes`. An unknown one is refused."""
        numbers = _whole(scene, "scene")
        is_all = len(self.scenes) == self.plan.scene_count
        local = numbers if is_all else np.searchsorted(self.scenes, numbers)
        is_unknown = (local < 0) | (local >= len(self.scenes))
        if not is_all:
            is_unknown |= self.scenes[local.clip(0, len(self.scenes) - 1)] != numbers
        if is_unknown.any():
            number = numbers[is_unknown].flat[0]
            listed = f"unknown scene {number}; this holds only {', '.join(map(str, self.scenes[:20]))}"
            raise InputError(no_such("scene", number, len(self.scenes)) if is_all else listed)
        return local

    def select(self, scene: ArrayLike | None, vehicle: ArrayLike | None) -> Array:
        """The bodies that numbers pick, broadcast together; None is every one. Only ragged scenes give -1."""
        if scene is None:
            local = np.arange(len(self.scenes)).reshape(-1, *[1] * np.ndim(0 if vehicle is None else vehicle))
            local = local if len(self.scenes) > 1 else np.array(0)
        else:
            local = self.local(scene)
        if vehicle is None:
            if self.widest == 1:
                return np.asarray(np.where(self.sizes[local] > 0, self.starts[local], -1))
            local, number = local[..., None], np.arange(self.widest, dtype=np.int32)
            bodies, is_ragged = self.starts[local] + number, self.count < self.widest * len(self.scenes)
            return np.where(number < self.sizes[local], bodies, -1) if is_ragged else bodies
        number = _whole(vehicle, "vehicle")
        try:
            number, limit = np.broadcast_arrays(number, self.sizes[local])
        except ValueError:
            raise InputError(f"scene {local.shape} and vehicle {number.shape} do not broadcast together") from None
        check_call_shape(number.shape)
        if (is_unknown := (number < 0) | (number >= limit)).any():
            raise InputError(no_such("vehicle", int(number[is_unknown][0]), int(limit[is_unknown][0])))
        return np.asarray(self.starts[local] + number.astype(np.int32))


def check_call_shape(shape: tuple[int, ...]) -> None:
    """Of an argument of the Python API, or of several broadcast together."""
    if len(shape) > MAX_CALL_AXES or math.prod(shape) > MAX_CALL_ROWS:
        raise InputError(
            f"arguments of the shape {shape} are over a call's limit of {MAX_CALL_ROWS:,} rows and {MAX_CALL_AXES} axes"
        )


def _whole(value: ArrayLike, what: str) -> Array:
    numbers = np.asarray(value)
    check_call_shape(numbers.shape)
    if numbers.dtype.kind in "iu":
        return numbers
    if numbers.dtype.kind != "f" or not ((np.abs(numbers) < np.float64(2**63)).all() and (numbers % 1 == 0).all()):
        raise InputError(f"{what} takes whole numbers from 0 to {MAX_VEHICLES - 1:,}, not {shown(numbers.tolist())}")
    return numbers.astype(np.int64)
