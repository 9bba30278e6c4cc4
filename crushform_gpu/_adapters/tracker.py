"""The Tracker: a world of posed vehicles that goes by a simulator's own ids."""

import logging
import math
from collections.abc import Hashable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from crushform_gpu._adapters.records import Records
from crushform_gpu._adapters.slots import Key, Slots
from crushform_gpu._adapters.tick_rows import collision_keys, id_array, model_numbers, pose_columns, presence
from crushform_gpu._arrays import Array, Columns, marks
from crushform_gpu._engine.world import Numbers, World
from crushform_gpu._errors import InputError
from crushform_gpu._inputs.scenario import Fleet, Record, Scenario
from crushform_gpu._settings.layers import read_layer
from crushform_gpu.kernels.crashes import LONGEST_CRASH_SECONDS

Ids = Hashable | Iterable[Hashable]
_STEP_RATE = 60  # [1/s] at least
_SETTLING_SECONDS = 10.0  # the world jumps over those in which nothing moves
_log = logging.getLogger("crushform_gpu")


class Tracker:
    """Takes every vehicle's id and pose once a tick, finds the crashes, and keeps the damage by id."""

    def __init__(
        self,
        tick_seconds: float,
        *,
        slots: int | Mapping[str, int] = 256,
        scenes: int = 1,
        profile: str = "field",
        settings: Mapping[str, Any] | None = None,
        backend: str = "auto",
    ) -> None:
        """`slots` is the most vehicles at once in a scene: a number of sedans, or a number for each model."""
        counts = dict(slots) if isinstance(slots, Mapping) else {"sedan": slots}
        if not counts or not all(isinstance(count, Integral) and count > 0 for count in counts.values()):
            raise InputError(f"slots takes a whole number above 0, or one for each model, not {slots!r}")
        fleet = [Fleet(model=[model], count=int(count), posed=True) for model, count in counts.items()]
        stated_settings: Any = {} if settings is None else settings  # the Scenario checks them
        scenario = Scenario(
            scenes=scenes, fleet=fleet, profile=profile, settings=stated_settings, record=Record(history=False)
        )
        stated = read_layer(scenario.settings, "settings", label="").of_groups("world")
        self._steps = _steps_in_tick(tick_seconds, stated.get("world.step_seconds"))
        overrides = {"world.step_seconds": float(tick_seconds) / self._steps}
        if "world.judge_only" not in stated:  # none of its tables shows shards
            overrides["world.judge_only"] = True
        self._world = world = World(scenario.replace(overrides=overrides), backend)
        self._scene_count = len(world.scenes)  # a swept setting multiplies them
        self._slots = Slots(self._scene_count, counts)
        self._records = Records(world, self._slots)
        plan = world._simulation.setup.plan
        self._models = [plan.kinds[kinds[0]].model for kinds in plan.fleet_kinds]
        # Length, width and mass: of each model, and of each body's owner.
        self._usual_builds = np.array([(*model.size_cm[:2] / 100, 0) for model in self._models])
        self._builds = self._usual_builds[self._slots.model]
        self._collisions: list[Key] = []  # in pairs
        self._has_noticed_strangers = False

    def close(self) -> None:
        self._world.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def update(
        self,
        ids: Iterable[Hashable],
        *,
        x_m: ArrayLike,
        y_m: ArrayLike,
        yaw_deg: ArrayLike,
        vx: Numbers = None,
        vy: Numbers = None,
        present: ArrayLike = True,
        length_m: Numbers = None,
        width_m: Numbers = None,
        mass_kg: Numbers = None,
        model: Numbers = None,
    ) -> Array:
        """One tick. A vehicle that is not named, or not `present`, has left. Returns each one's summed `delta_v`.

        With several scenes the ids are (scenes, agents). The other arguments broadcast to their shape.
        """
        given = dict(locals())
        simulation, slots, shaped = self._world._simulation, self._slots, id_array(ids, self._scene_count)
        flat, is_present = shaped.ravel(), presence(present, shaped.shape)
        columns = pose_columns(given, shaped.shape, is_present)
        models = model_numbers(model, shaped.shape, slots.models, is_present)
        scene = np.arange(self._scene_count).repeat(shaped.shape[-1])
        bodies = slots.find(scene, flat, is_present)
        leavers = slots.present[~marks(len(slots.owner), bodies[bodies >= 0])[slots.present]]
        is_new = is_present & (bodies < 0)
        if is_new.any():
            in_use = np.concatenate([bodies, slots.of_keys(self._collisions)])
            bodies[is_new] = slots.choose(scene[is_new], models[is_new], in_use[in_use >= 0])

        self._lift(leavers)
        if is_new.any():
            self._hand_over(bodies[is_new], flat[is_new])
        slots.note_tick(flat, bodies)
        self._pose(slots.present, columns | self._rebuilt(slots.present, columns))
        self._pass_on_collisions()
        delta_v = np.where(is_present, self._step(self._steps)[bodies], np.float32(0))
        leavers = leavers[~np.isin(leavers, bodies[is_new])]
        slots.take_back(leavers[~simulation.damage.are_damaged(leavers)] if len(leavers) else leavers)
        return delta_v.reshape(shaped.shape)

    def collide(self, id: Ids, other: Ids, *, scene: ArrayLike = 0) -> None:
        """Take the simulator's word that two have collided in the coming tick. Lists or arrays give several pairs."""
        self._collisions += collision_keys(id, other, self._world._population.local(scene))

    def settle(self) -> None:
        """End the drive: every vehicle leaves, and time passes for glass, hinges and parts to play out."""
        self._clear_road()
        setup = self._world._simulation.setup
        self._step(int(setup.plan.steps_in(_SETTLING_SECONDS) + setup.settings.defer_steps.max()))

    def reset(self, *, scene: Numbers = None) -> None:
        """Forget these scenes' vehicles and all their rows. The clock and the other scenes go on."""
        scenes = self._world._local_scenes(scene)
        if len(scenes):
            self._world.reset(scene=scenes)
            self._slots.take_back(self._world._population.in_scenes(scenes))
            self._records.forget(scenes)
            is_chosen = marks(self._scene_count, scenes)
            self._collisions = [key for key in self._collisions if not is_chosen[key[0]]]

    def table(self, name: str) -> pd.DataFrame:
        """`hits` or `events`; `damage`, `panes`, `cracks` or `parts` of all that were hit; the present `vehicles`."""
        return self._records.table(name)

    def _pose(self, bodies: Array, columns: Columns) -> None:
        if len(bodies):
            scene, vehicle = np.divmod(bodies, self._slots.width)
            self._world.set_poses(scene=scene, vehicle=vehicle, **columns)

    def _lift(self, bodies: Array) -> None:
        """Take them off the road. With their next pose they appear, even in the same tick."""
        self._pose(bodies, {"present": np.array(False)})

    def _hand_over(self, bodies: Array, ids: Array) -> None:
        damage = self._world._simulation.damage
        if len(damaged := bodies[damage.are_damaged(bodies)]):
            self._records.keep(damaged)
            damage.repair(damaged, announce=False)
        self._slots.give(bodies, ids)
        self._builds[bodies] = self._usual_builds[self._slots.model[bodies]]

    def _rebuilt(self, bodies: Array, columns: Columns) -> Columns:
        """Every pose states its size and mass, since a slot would keep its last owner's."""
        names = ("length_m", "width_m", "mass_kg")
        for axis, name in enumerate(names):
            if name in columns:
                self._builds[bodies, axis] = columns[name]
        return dict(zip(names, self._builds[bodies].T, strict=True))

    def _pass_on_collisions(self) -> None:
        if not self._collisions:
            return
        keys, self._collisions = self._collisions, []
        pairs = self._slots.of_keys(keys).reshape(-1, 2)
        if (pairs < 0).any() and not self._has_noticed_strangers:
            self._has_noticed_strangers = True
            _log.warning("collide named %r, which has no pose, so that pair makes no hit", keys[pairs.argmin()][1])
        scene, vehicle = np.divmod(pairs[(pairs >= 0).all(axis=1)], self._slots.width)
        self._world.collide(scene=scene[:, 0], vehicle=vehicle[:, 0], other=vehicle[:, 1])

    def _step(self, count: int) -> Array:
        """Returns each body's summed `delta_v`."""
        if len(events := self._world.step(count)):
            self._records.add_step(events)
        return self._world.array("step_delta_v").ravel()

    def _clear_road(self) -> None:
        """The next poses will not follow from the last. Blows and scrapes that are under way end first."""
        if len(present := self._slots.present) or self._collisions:
            self._pass_on_collisions()
            self._step(int(self._world._simulation.setup.plan.steps_in(LONGEST_CRASH_SECONDS)) + 2)
            self._lift(present)
            self._slots.note_tick(present[:0], present[:0])
            self._slots.take_back(present[~self._world._simulation.damage.are_damaged(present)])


def _steps_in_tick(tick_seconds: float, step_seconds: float | None) -> int:
    if not (isinstance(tick_seconds, Real) and 1e-4 <= tick_seconds <= 3600):
        raise InputError(f"tick_seconds must be a number from 0.0001 to 3600, not {tick_seconds!r}")
    if step_seconds is None:
        return math.ceil(tick_seconds * _STEP_RATE - 1e-6)
    steps = round(tick_seconds / step_seconds)
    if not math.isclose(steps * step_seconds, tick_seconds, rel_tol=1e-3):
        raise InputError(f"a tick of {tick_seconds:g} s is no whole number of world.step_seconds ({step_seconds:g})")
    return steps
