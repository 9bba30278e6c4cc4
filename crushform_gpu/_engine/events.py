"""The events of a step, put in their fixed order: by scene, by vehicle, then as they happened; a scene's trees last."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array, Columns, stable_order
from crushform_gpu._engine.state import Ledger, Stateful
from crushform_gpu._inputs.population import Population
from crushform_gpu._tables.columns import empty
from crushform_gpu._tables.words import Cause, Event

_PENDING = {
    "owner": np.int32,  # twice the body; for a tree, one more than its scene's last body has
    "kind": np.int16,
    "unit": np.int16,
    "cause": np.int16,
    "value": np.float32,
    "tag": np.int16,
    "intensity": np.float32,
    "tree": np.int32,
    "pusher": np.int32,
}


class Events(Stateful):
    STATE = ("history", "counts")

    def __init__(self, population: Population) -> None:
        self._population = population
        self._pending: list[dict[str, Any]] = []
        self.history = Ledger()
        self.counts = np.zeros(len(Event), np.int64)

    def emit(
        self,
        kind: Event,
        bodies: Array,
        unit: Any = 0,
        cause: Any = Cause.NONE,
        value: Any = 0,
        tag: Any = 0,
        intensity: Any = 0,
        before: int | None = None,
    ) -> None:
        """One event for each body; the rest are one value, or one for each.

        `before` takes an earlier `mark`, which puts a cause ahead of its effects.
        """
        if len(bodies):
            self.counts[kind] += len(bodies)
            row = (2 * bodies, kind, unit, cause, value, tag, intensity, -1, -1)
            self._pending.insert(self.mark() if before is None else before, dict(zip(_PENDING, row, strict=True)))

    def mark(self) -> int:
        return len(self._pending)

    def emit_for_trees(
        self,
        kind: Event,
        local_scene: Array,
        tree: Array,
        pusher: Array,
        unit: Array,
        value: Any,
        tag: Any,
        intensity: Any,
    ) -> None:
        if len(tree):
            self.counts[kind] += len(tree)
            owner = 2 * (self._population.starts + self._population.sizes)[local_scene] - 1
            row = (owner, kind, unit, Cause.NONE, value, tag, intensity, tree, pusher)
            self._pending.append(dict(zip(_PENDING, row, strict=True)))

    def _joined(self, name: str) -> Array:
        joined = np.empty(sum(len(block["owner"]) for block in self._pending), _PENDING[name])
        start = 0
        for block in self._pending:
            joined[start : start + len(block["owner"])] = block[name]
            start += len(block["owner"])
        return joined

    def pending(self, time: float) -> Columns:
        """As rows of the `events` table."""
        if not self._pending:
            return empty("events")
        owner = self._joined("owner")
        order = stable_order(owner)
        owner = owner.take(order)
        body = owner >> 1
        rows = {"scene": self._population.scene.take(body), "time": np.full(len(body), time)}
        rows["vehicle"], rows["tree"] = self._population.vehicle.take(body), np.full(len(body), -1, np.int32)
        if any(np.ndim(block["tree"]) for block in self._pending):
            rows["tree"] = self._joined("tree").take(order)
            rows["vehicle"] = np.where(owner & 1, self._joined("pusher").take(order), rows["vehicle"])
        rows |= {
            name: self._joined(name).take(order) for name in ("kind", "unit", "cause", "value", "tag", "intensity")
        }
        rows["intensity"].clip(0, 1, out=rows["intensity"])
        return {name: rows[name] for name in empty("events")}

    def flush(self, time: float) -> Columns | None:
        """End the step. Returns its events, if it had any."""
        if not self._pending:
            return None
        rows, self._pending = self.pending(time), []
        if self._population.plan.scenario.record.history:
            self.history.append(rows)
        return rows

    def blocks(self, time: float) -> list[Columns]:
        return [*self.history.blocks, self.pending(time)]

    def state(self, prefix: str = "") -> Iterator[tuple[str, Array]]:
        yield from super().state(prefix)
        yield from ((f"{prefix}pending/{name}", self._joined(name)) for name in _PENDING)

    def restore(self, saved: Any) -> None:
        super().restore(saved)
        block = {name: saved["pending"][name][()] for name in _PENDING}
        self._pending = [block] if len(block["owner"]) else []
