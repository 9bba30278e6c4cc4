"""A timer for each of many units."""

from itertools import pairwise

import numpy as np

from crushform_gpu._arrays import Array, distinct

UNSET = -1


def by_step(steps: Array) -> list[tuple[int, Array]]:
    """Each distinct step with the places that have it."""
    order = np.argsort(steps, kind="stable")
    edges = [0, *(np.flatnonzero(np.diff(steps[order])) + 1).tolist(), len(steps)]
    return [(int(steps[order[start]]), order[start:end]) for start, end in pairwise(edges) if end > start]


class Alarms:
    def __init__(self, count: int) -> None:
        self.due = np.full(count, UNSET, np.int64)  # a step for each unit; setting it again replaces it
        self._units: dict[int, list[Array]] = {}  # by step, some of which have since been replaced

    def set(self, units: Array, steps: Array) -> None:
        self.due[units] = steps
        for step, places in by_step(steps):
            self._units.setdefault(step, []).append(units[places])

    def cancel(self, units: Array) -> None:
        self.due[units] = UNSET

    def pop(self, step: int) -> Array | None:
        """The units that are due, in order, if any are."""
        if (blocks := self._units.pop(step, None)) is None:
            return None
        units = distinct(np.concatenate(blocks))
        units = units[self.due[units] == step].astype(np.int32)
        self.cancel(units)
        return units if len(units) else None

    def next_due(self) -> int | None:
        return min(self._units, default=None)

    def restore(self, due: Array) -> None:
        units = np.flatnonzero(due != UNSET)
        self.set(units, due[units])
