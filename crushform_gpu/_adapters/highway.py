"""highway-env, watched frame by frame.

It resolves a contact by shifting the two apart, with no change of speed, and does so again in every frame until both
have braked to a stop. So a pair crashes once, in the frame that the ego is flagged, and the shift is no part of a move.
"""

from functools import partial
from typing import Any

import numpy as np
from highway_env.utils import are_polygons_intersecting
from highway_env.vehicle.dynamics import BicycleVehicle
from highway_env.vehicle.kinematics import Vehicle

from crushform_gpu._adapters.watch import MOST_OTHERS, Tick, Watch

_FIXED_KG = 1e7  # of an obstacle

Start = tuple[list[float], float, Any]  # of a frame: position, heading, and the shift that is due in it


class HighwayWatch(Watch):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._frames: _Frames | None = None

    @property
    def tick_seconds(self) -> float:
        return 1 / self._env.config["simulation_frequency"]

    def begin(self) -> None:
        road, inner = self._env.road, vars(self._env.road).get("step")
        if self._frames and inner is self._frames:
            inner = self._frames.inner
        self._ticks = []
        road.step = self._frames = _Frames(road, self._env.vehicle, inner, self._ticks)

    def has_restarted(self) -> bool:
        return not (self._frames and self._frames.road is self._env.road and self._frames.ego is self._env.vehicle)


class _Frames:
    """Stands in for a road's `step`. A copy of the road has a copy of it, and so of nothing beyond the road."""

    def __init__(self, road: Any, ego: Any, inner: Any, ticks: list[Tick]) -> None:
        """`inner` is any stand-in that the road already had. It adds to `ticks`."""
        self.road, self.ego, self.inner, self._ticks = road, ego, inner, ticks
        self._struck: list[Any] = []
        self._touching: list[Any] = []  # or about to be, as the last frame ended

    def __call__(self, seconds: float) -> None:
        road, ego = self.road, self.ego
        starts = {own: (own.position.tolist(), own.heading, own.impact) for own in road.vehicles}
        (self.inner or partial(type(road).step, road))(seconds)
        if ego not in starts:
            return
        # A contact that is foreseen in one frame is flagged in the next.
        foreseen, self._touching = self._touching, []
        if ego.crashed or ego.impact is not None:
            others = [own for own in road.vehicles + road.objects if own is not ego and own not in self._struck]
            self._touching = [own for own in others if _collide(ego, own, seconds)]
        if ego.crashed and (others := list(dict.fromkeys(foreseen + self._touching))[:MOST_OTHERS]):
            ids: list[Any] = list(range(len(self._struck), len(self._struck) + len(others)))
            self._struck, self._touching = self._struck + others, []
            before, after = np.stack([_move(own, starts.get(own), seconds) for own in (ego, *others)], axis=1)
            models = ["sedan"] * len(others)
            self._ticks += [Tick(ids, models, before, [], True), Tick(ids, models, after, ids, False)]


def _collide(ego: Any, other: Any, seconds: float) -> bool:
    """By highway-env's own test, now or within a frame."""
    if not (other.solid and other.collidable and (ego.check_collisions or other.check_collisions)):
        return False
    reach = (ego.diagonal + other.diagonal) / 2 + (abs(ego.speed) + abs(other.speed)) * seconds
    if np.hypot(*(other.position - ego.position)) > reach:
        return False
    moves = ego.velocity * seconds, other.velocity * seconds
    return any(are_polygons_intersecting(ego.polygon(), other.polygon(), *moves)[:2])


def _move(thing: Any, start: Start | None, seconds: float) -> list[list[float]]:
    """Its poses at the two ends of the frame. highway-env's y points down the screen, so it is mirrored."""
    (x, y), heading, shift = start or (thing.position, thing.heading, None)
    dx, dy = thing.position - (x, y) - (0 if shift is None or isinstance(thing, BicycleVehicle) else shift)
    rest = [dx / seconds, -dy / seconds, thing.LENGTH, thing.WIDTH, 0 if isinstance(thing, Vehicle) else _FIXED_KG]
    return [[x, -y, -np.degrees(heading), *rest], [x + dx, -y - dy, -np.degrees(thing.heading), *rest]]
