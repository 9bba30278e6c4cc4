"""The frontal rigid-barrier test, run in the engine."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._inputs.model_file import load_model
from crushform_gpu._inputs.scenario import Fleet, Scenario, Wall

_GAP_M = 0.01  # so short a run-up loses no speed
_STEPS = 20  # past the longest crash


class Barrier:
    def __init__(self, model: str, backend: str) -> None:
        self._reference, self._backend = model, backend
        self.model = load_model(model)

    def crush_cm(self, speeds: Array, profile: Mapping[str, Any]) -> Array:
        """C1 to C6 as (combinations of the profile's sweeps, speeds [m/s], 6), all from one world."""
        from crushform_gpu._engine.world import World

        distinct, which = np.unique(speeds, return_inverse=True)
        wall_x = float(self.model.bounds_cm[1, 0]) / 100 + _GAP_M
        scenario = Scenario(
            settings={"profile": dict(profile), "world.judge_only": True, "profile.hinged_parts": False},
            fleet=[Fleet(model=[self._reference], speed={"sweep": distinct.tolist()})],
            wall=[Wall(from_m=(wall_x, -50), to_m=(wall_x, 50), height_m=100)],
        )
        with no_notices(), World(scenario, self._backend) as world:
            world.step(_STEPS)
            stations = world.table("damage")[[f"c{n}_cm" for n in range(1, 7)]].to_numpy(float)
        return np.asarray(stations.reshape(-1, len(distinct), 6)[:, which])


@contextmanager
def no_notices() -> Iterator[None]:
    """Each world reads the model again, and would repeat what was said of it the first time."""
    log = logging.getLogger("crushform_gpu")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
