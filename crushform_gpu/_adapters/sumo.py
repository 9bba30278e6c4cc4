"""A Tracker that a running SUMO updates after each of its steps."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import traci

from crushform_gpu._adapters.sumo_traffic import MODELS, SumoTraffic
from crushform_gpu._adapters.tracker import Tracker
from crushform_gpu._errors import InputError

_log = logging.getLogger("crushform_gpu")


class SumoTracker(Tracker):
    _count = 0  # of those ever made

    def __init__(self, sumo: Any, slots: int, **options: Any) -> None:
        if not (hasattr(sumo, "simulation") and hasattr(sumo, "addStepListener")):
            raise InputError(f"follow_sumo takes libsumo, traci or a traci connection, not {sumo!r}")
        if hasattr(sumo, "isLoaded") and not sumo.isLoaded():
            raise InputError("follow_sumo needs a SUMO that is running; call start first")
        if sumo.simulation.getOption("mesosim") == "true":
            raise InputError(
                "a mesoscopic SUMO queues its vehicles and gives them no true places, so it has no crashes"
            )
        self._sumo, self._tick_seconds = sumo, sumo.simulation.getDeltaT()
        super().__init__(self._tick_seconds, slots=dict.fromkeys(MODELS, slots), **options)
        # A box's centre leaps where SUMO's angle snaps round. The velocities are meant to overrule that, unannounced.
        self._world._simulation.exchange.noticed.add("velocities_at_odds")
        self._time, self._traffic = sumo.simulation.getTime(), SumoTraffic(sumo, self._tick_seconds)
        self._has_noticed_leap = False
        self._newest = SumoTracker._count = SumoTracker._count + 1  # as of its last step
        sumo.addStepListener(_Listener(self._follow))

    def _follow(self) -> bool:
        """Returns whether to go on following."""
        if self._world._open is None:
            return False
        time = self._sumo.simulation.getTime()
        steps = round((time - self._time) / self._tick_seconds)
        if steps != 1 and self._has_ended(steps):
            return False
        if steps > 1:
            self._leap(time)
        if steps:
            self._take_step(time)
        return True

    def _has_ended(self, steps: int) -> bool:
        """A listener outlives a load, and in libsumo a close too. The next run must not mix with this one's damage."""
        has_ended = steps < 0 or self._sumo.simulation.getDeltaT() != self._tick_seconds
        if has_ended and self._newest == SumoTracker._count:  # else the next run has a tracker of its own
            _log.warning("SUMO has begun another run, which its tracker does not follow; call follow_sumo again")
        return has_ended

    def _leap(self, time: float) -> None:
        self._clear_road()
        self._traffic = SumoTraffic(self._sumo, self._tick_seconds)
        if not self._has_noticed_leap:
            self._has_noticed_leap = True
            _log.warning(
                "SUMO went from %g s to %g s at once, so the crashes in between are missed; "
                "call simulationStep with no time", self._time, time
            )  # fmt: skip

    def _take_step(self, time: float) -> None:
        step, self._time, self._newest = self._traffic.read(), time, SumoTracker._count
        # SUMO's outputs stamp a step with the time at its start, and so do the hits.
        self._records.began = time - self._tick_seconds - self._world.time
        set_down = self._slots.of_keys([(0, name) for name in step.set_down])
        self._lift(set_down[set_down >= 0])
        if step.touches:
            self.collide(*np.array(step.touches, object).T)
        self.update(step.ids, **step.columns)


class _Listener(traci.StepListener):  # type: ignore[misc]
    def __init__(self, follow: Callable[[], bool]) -> None:
        self._follow = follow

    def step(self, t: float = 0) -> bool:
        return self._follow()
