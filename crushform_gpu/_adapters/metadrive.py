"""MetaDrive, watched step by step. Bullet resolves its contacts, so a crash is judged from the steps before it."""

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np
from metadrive.component.vehicle.base_vehicle import BaseVehicle

from crushform_gpu._adapters.watch import MOST_OTHERS, Tick, Watch
from crushform_gpu._arrays import Array
from crushform_gpu._engine.geometry import directions, unturned
from crushform_gpu._errors import InputError

_LEAD_IN = 5  # ticks that are shown of each crash: as many as the engine's forecast draws on
_NEAR_M = 30.0
_VAN_HEIGHT_M = 1.9


class MetaDriveWatch(Watch):
    """It stands in for the environment's `step`, so that it also sees the steps that a wrapper repeats."""

    def __init__(self, env: Any) -> None:
        if env.is_multi_agent:
            raise InputError("wrap_env takes a MetaDrive environment of one agent; give several agents to a Tracker")
        super().__init__(env)
        self._step, env.step = env.step, self
        self._unshown: deque[Tick] = deque(maxlen=_LEAD_IN)
        self._follows_on = False  # the first of those comes right after a tick that was shown
        self._near: dict[str, Any] = {}  # the vehicles of the last tick and their poses, by name
        self._episode: tuple[str, int] | None = None  # as of the last tick

    @property
    def tick_seconds(self) -> float:
        return self._env.config["physics_world_step_size"] * self._env.config["decision_repeat"]

    def _episode_now(self) -> tuple[str, int] | None:
        return None if self._env.engine is None else (self._env.agent.name, self._env.episode_step)

    def begin(self) -> None:
        self._ticks, self._near, self._follows_on = [], {}, False
        self._unshown.clear()
        self._look()

    def has_restarted(self) -> bool:
        return self._episode_now() != self._episode

    def __call__(self, action: Any) -> Any:
        result = self._step(action)
        self._look()
        return result

    def _look(self) -> None:
        ego, things = self._env.agent, self._env.engine.get_objects()
        others = [own for own in things.values() if isinstance(own, BaseVehicle) and own is not ego]
        distance = np.linalg.norm(np.reshape([own.position for own in others], (-1, 2)) - ego.position, axis=1)
        others = [others[n] for n in distance.argsort()[:MOST_OTHERS] if distance[n] < _NEAR_M]
        poses = np.array([_pose(own) for own in (ego, *others)])
        near = {own.name: (own, pose) for own, pose in zip(others, poses[1:], strict=True)}
        # One that a crash knocks off its lane is taken away in the same step.
        gone = {name: own for name, own in self._near.items() if name not in things}
        struck = _struck(poses[0], near, gone) if ego.crash_vehicle else []
        models = ["van" if own.HEIGHT >= _VAN_HEIGHT_M else "sedan" for own in others]
        self._follows_on &= len(self._unshown) < _LEAD_IN
        self._unshown.append(Tick(list(near), models, poses, struck, False))
        self._near, self._episode = near, self._episode_now()
        if struck:
            first, *rest = self._unshown
            self._ticks += [replace(first, is_first=not self._follows_on), *rest]
            self._unshown.clear()
            self._follows_on = True


def _pose(vehicle: Any) -> list[float]:
    size = vehicle.LENGTH, vehicle.WIDTH
    return [*vehicle.position, np.degrees(vehicle.heading_theta), *vehicle.velocity, *size, vehicle.MASS]


def _struck(ego: Array, near: dict[str, Any], gone: dict[str, Any]) -> list[Any]:
    """The flag names no other party. That is the nearest of those that bear the flag too, or that have gone."""
    flagged = {name: pose for name, (own, pose) in near.items() if own.crash_vehicle}
    poses = flagged | {name: pose for name, (_, pose) in gone.items()} or {name: own[1] for name, own in near.items()}
    return [min(poses, key=lambda name: _gap(ego, poses[name]))] if poses else []


def _gap(a: Array, b: Array) -> float:
    """[m] between two boxes, along the axis of either that parts them most."""
    cosine, sine = np.abs(directions(a[2] - b[2]))
    reach = np.array([[cosine, sine], [sine, cosine]])
    return max(
        (np.abs(unturned(other[:2] - own[:2], directions(own[2]))) - (own[5:7] + reach @ other[5:7]) / 2).max()
        for own, other in ((a, b), (b, a))
    )
