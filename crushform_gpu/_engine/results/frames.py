"""Frames: the state tables of chosen scenes at even times, with each lattice only when it has changed."""

import numpy as np

from crushform_gpu._arrays import Array, Columns, row_count
from crushform_gpu._engine.ledger import Ledger
from crushform_gpu._engine.results.snapshot import Snapshot
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu._engine.stored import Saved, Stored, named
from crushform_gpu._inputs.budget import frame_bytes, lattice_bytes
from crushform_gpu._tables.columns import STATE_TABLES
from crushform_gpu.kernels.state import State


class Frames:
    def __init__(self, setup: Setup, state: State, snapshot: Snapshot) -> None:
        self.first_step = 0  # a follower may join late
        self._setup, self._state, self._snapshot = setup, state, snapshot
        record, scenes = setup.plan.scenario.record, setup.population.scenes
        self.interval = record.interval and max(min(record.interval, 1e30), setup.plan.step_seconds)
        is_recorded = np.full(len(scenes), True) if record.scenes is None else np.isin(scenes, record.scenes)
        self.local_scenes = np.flatnonzero(is_recorded & (record.interval is not None))
        self._bodies = setup.population.in_scenes(self.local_scenes)
        self.times = np.zeros(0)
        self.last_step = -1
        self.stored_version = np.zeros(len(self._bodies), np.int32)
        layouts = dict.fromkeys(f"lattice/{kind.layout.name}" for kind in setup.plan.kinds)
        self.ledgers = {path: Ledger() for path in (*STATE_TABLES, "part_shapes", *layouts)}  # by path under /frames

    def next_due(self) -> int | None:
        """The step of the first frame, and then of the next whole multiple of the interval."""
        if not self.interval or not len(self.local_scenes):
            return None
        plan, step = self._setup.plan, max(self._state.step, self.last_step + 1)
        if step <= self.first_step:
            return self.first_step
        count = max(0, int(step * plan.step_seconds / self.interval) - 1)
        while (due := round(count * self.interval / plan.step_seconds)) < step:
            count += 1
        return due

    def next_bytes(self, struck: Array, shards: int) -> float:
        """About what a frame would take once these vehicles have been hit too. `shards` are those of all scenes."""
        plan, version = self._setup.plan, self._snapshot.lattice_versions(self._bodies)
        is_struck = np.isin(self._bodies, struck)
        changed, damaged = (int((own | is_struck).sum()) for own in (version != self.stored_version, version > 0))
        shards = shards * len(self._bodies) // max(1, self._setup.population.count)
        tables = frame_bytes(plan, len(self.local_scenes), len(self._bodies), damaged, shards)
        return float(tables + changed * lattice_bytes(plan))

    def record(self) -> None:
        step = self._state.step
        for table in STATE_TABLES:
            for block in self._snapshot.blocks(table, self.local_scenes):
                self._keep(table, block)
        version = self._snapshot.lattice_versions(self._bodies)
        for layout, block in self._snapshot.lattices(self._bodies[version != self.stored_version]):
            self._keep(f"lattice/{layout.name}", block)
        # A part that came off in the last frame's own step may have done so after that frame.
        self._keep("part_shapes", self._snapshot.part_shapes(self._bodies, self.last_step))
        self.times, self.last_step, self.stored_version = (
            np.append(self.times, self._setup.seconds(step)),
            step,
            version,
        )

    def _keep(self, path: str, block: Columns) -> None:
        if count := row_count(block):
            self.ledgers[path].append(block | {"time": np.broadcast_to(self._setup.seconds(self._state.step), count)})

    def saved(self) -> Saved:
        yield from named(
            "frames", {"times": self.times, "last_step": self.last_step, "stored_version": self.stored_version}
        )
        for path, ledger in self.ledgers.items():
            yield from ledger.saved(f"frames/{path}")

    def restore(self, stored: Stored) -> None:
        frames = stored.under("frames")
        self.times, self.last_step = frames["times"], int(frames["last_step"])
        frames.fill(stored_version=self.stored_version)
        for path, ledger in self.ledgers.items():
            ledger.restore(frames, path)
