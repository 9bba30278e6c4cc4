"""The Gymnasium wrapper. The engine rests until the simulator flags a crash, and is then shown how that came about."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, SupportsFloat

import gymnasium
import numpy as np

from crushform_gpu._adapters.watch import Tick, Watch
from crushform_gpu._errors import InputError

if TYPE_CHECKING:
    from crushform_gpu._adapters.ego_tracker import EgoTracker


class _Engine:
    """A planner's many copies of an environment share one, since a world takes far longer to make than to reset."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        self._tracker: EgoTracker | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Engine":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _Engine, (self._options,)

    def tracker(self, tick_seconds: float) -> "EgoTracker":
        from crushform_gpu._adapters.ego_tracker import EgoTracker

        if self._tracker is None or self._tracker.tick_seconds != tick_seconds:
            self._tracker = EgoTracker(tick_seconds, **self._options)
        return self._tracker

    def rest(self) -> None:
        """Free the world. A copy that goes on makes another."""
        self._tracker = None


class DamageWrapper(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    def __init__(
        self, env: Any, model: str, profile: str, settings: Mapping[str, Any] | None, backend: str | None
    ) -> None:
        options: dict[str, Any] = {"model": model, "profile": profile, "settings": settings, "backend": backend}
        self._watch = _watch_for(env)
        gymnasium.utils.RecordConstructorArgs.__init__(self, **options)
        gymnasium.Wrapper.__init__(self, env)
        self._engine = _Engine(options)
        self._ticks: tuple[Tick, ...] = ()  # all that the engine has been shown of this episode
        self._injury_risk = 0.0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        # MetaDrive's reset takes no options.
        observation, info = self.env.reset(seed=seed) if options is None else self.env.reset(seed=seed, options=options)
        self._begin()
        self._engine.tracker(self._watch.tick_seconds)  # so that bad settings are refused now, and not at a crash
        return observation, {**info, "delta_v": 0.0, "injury_risk": 0.0}

    def _begin(self) -> None:
        self._watch.begin()
        self._ticks, self._injury_risk = (), 0.0

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if self._watch.has_restarted():  # it was reset behind our back, or before it was wrapped
            self._begin()
        observation, reward, terminated, truncated, info = self.env.step(action)
        if self._watch.has_restarted():  # by a wrapper inside
            self._begin()
        ticks, info = self._watch.take(), {**info, "delta_v": 0.0}
        is_over = np.any(terminated) or np.any(truncated)  # several agents have a flag each
        if ticks or is_over:
            tracker = self._engine.tracker(self._watch.tick_seconds)
            tracker.catch_up(self._ticks)
            info["delta_v"] = tracker.play(ticks)
            if is_over:
                info["damage"] = tracker.settled_damage()
            self._ticks, self._injury_risk = tracker.played, tracker.injury_risk()
        return observation, reward, terminated, truncated, info | {"injury_risk": self._injury_risk}

    def close(self) -> None:
        self._engine.rest()
        super().close()


def _watch_for(env: Any) -> Watch:
    base = getattr(env, "unwrapped", None)
    packages = {kind.__module__.partition(".")[0] for kind in type(base).__mro__}
    if isinstance(env, gymnasium.Env) and "highway_env" in packages:
        from crushform_gpu._adapters.highway import HighwayWatch

        return HighwayWatch(base)
    if isinstance(env, gymnasium.Env) and "metadrive" in packages:
        from crushform_gpu._adapters.metadrive import MetaDriveWatch

        return MetaDriveWatch(base)
    raise InputError(
        f"wrap_env takes one highway-env or MetaDrive environment, not {env!r}; wrap each inside a vector environment, "
        "and give another simulator's poses to a Tracker"
    )
