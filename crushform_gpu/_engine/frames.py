"""Frames: the state tables of chosen scenes at even times, with each lattice only when it has changed."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array, Columns, row_count
from crushform_gpu._engine.lost_parts import LostParts
from crushform_gpu._engine.snapshot import Snapshot
from crushform_gpu._engine.stage import Stage
from crushform_gpu._engine.state import Ledger, Stateful, marks
from crushform_gpu._tables.columns import STATE_TABLES


class Frames(Stateful):
    STATE = ("times", "last_step", "stored_version")

    def __init__(self, stage: Stage, snapshot: Snapshot, lost: LostParts, first_step: int = 0) -> None:
        self._first_step = first_step  # a follower may join late
        self._stage, self._snapshot, self._lost = stage, snapshot, lost
        record, scenes = stage.plan.scenario.record, stage.population.scenes
        self.interval = record.interval and max(record.interval, stage.plan.step_seconds)
        is_recorded = np.full(len(scenes), True) if record.scenes is None else np.isin(scenes, record.scenes)
        self.local_scenes = np.flatnonzero(is_recorded & (record.interval is not None))
        self._bodies = stage.population.in_scenes(self.local_scenes)
        self.times = np.zeros(0)
        self.last_step = -1
        self.stored_version = np.zeros(len(self._bodies), np.int32)
        layouts = dict.fromkeys(f"lattice/{kind.layout.name}" for kind in stage.plan.kinds)
        self.ledgers = {path: Ledger() for path in (*STATE_TABLES, "part_shapes", *layouts)}  # by path under /frames

    def next_due(self) -> int | None:
        """The step of the first frame, and then of the next whole multiple of the interval."""
        if not self.interval or not len(self.local_scenes):
            return None
        plan, step = self._stage.plan, max(self._stage.step, self.last_step + 1)
        if step <= self._first_step:
            return self._first_step
        count = max(0, int(step * plan.step_seconds / self.interval) - 1)
        while (due := round(count * self.interval / plan.step_seconds)) < step:
            count += 1
        return due

    def record_if_due(self) -> None:
        stage = self._stage
        if self.next_due() != stage.step:
            return
        for table in STATE_TABLES:
            for block in self._snapshot.blocks(table, self.local_scenes):
                self._keep(table, block)
        version = stage.version[self._bodies]
        for layout, block in self._snapshot.lattices(self._bodies[version != self.stored_version]):
            self._keep(f"lattice/{layout.name}", block)
        # A part that came off in the last frame's own step may have done so after that frame.
        self._keep("part_shapes", self._lost.kept_shapes(marks(stage.population.count, self._bodies), self.last_step))
        self.times, self.last_step, self.stored_version = np.append(self.times, stage.time), stage.step, version

    def _keep(self, path: str, block: Columns) -> None:
        if count := row_count(block):
            self.ledgers[path].append(block | {"time": np.broadcast_to(self._stage.time, count)})

    def state(self, prefix: str = "") -> Iterator[tuple[str, Array]]:
        yield from super().state(prefix)
        for path, ledger in self.ledgers.items():
            yield from ledger.state(f"{prefix}{path}/")

    def restore(self, saved: Any) -> None:
        super().restore(saved)
        for path, ledger in self.ledgers.items():
            ledger.restore(saved.get(path, {}))
