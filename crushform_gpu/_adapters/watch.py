"""What a wrapper asks of a simulator: the poses that led to each of the ego's crashes."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from crushform_gpu._arrays import Array

EGO = "ego"
MOST_OTHERS = 15  # in one tick
POSE_COLUMNS = ("x_m", "y_m", "yaw_deg", "vx", "vy", "length_m", "width_m", "mass_kg")


@dataclass(frozen=True, eq=False)
class Tick:
    """Of the ego and then some others."""

    others: list[Hashable]
    models: list[str]  # theirs
    poses: Array  # (1 + others, POSE_COLUMNS)
    struck: list[Hashable]  # those that the simulator says the ego has collided with
    is_first: bool  # it does not follow from the tick before

    def __deepcopy__(self, memo: dict[int, Any]) -> "Tick":
        return self


class Watch(ABC):
    def __init__(self, env: Any) -> None:
        """With no wrappers round it."""
        self._env = env
        self._ticks: list[Tick] = []

    @property
    @abstractmethod
    def tick_seconds(self) -> float: ...

    @abstractmethod
    def begin(self) -> None:
        """After a reset."""

    @abstractmethod
    def has_restarted(self) -> bool:
        """Whether there has been a reset since `begin`."""

    def take(self) -> list[Tick]:
        ticks = self._ticks.copy()
        self._ticks.clear()
        return ticks
