"""The input rows that did nothing, and why."""

from pathlib import Path
from typing import Any

import numpy as np

from crushform_gpu._arrays import Columns, take
from crushform_gpu._engine.stage import Stage
from crushform_gpu._engine.state import Ledger, Stateful
from crushform_gpu._tables.columns import empty, typed
from crushform_gpu._traffic.scene import Skip

# The first four are in the order of Outcome.
REASONS = (
    "",
    "too soft to do anything, or nothing there takes its kind",
    "outside the lattice",
    "this vehicle's model has no such target",
    "after the end of the run",
    *(str(reason) for reason in Skip),
)
AFTER_THE_END = 4
NOT_CLOSING = REASONS.index(Skip.NOT_CLOSING)


class Skipped(Stateful):
    STATE = ("ledger",)

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        plan, self.ledger = stage.plan, Ledger()
        # Past a few hundred logs the names would not fit in an HDF5 enum; the `scenes` table has each scene's.
        log = Path(plan.assets.hit_log.source).name if plan.assets.hit_log else "hit log"
        stage.words["source"] = tuple(dict.fromkeys(("traffic", "[[hit]]", log)))
        stage.words["reason"] = REASONS
        for scene in stage.population.scenes.tolist() if plan.assets.traffic else ():
            rows = plan.assets.traffic[scene % len(plan.assets.traffic)].skipped
            reasons = np.array([REASONS.index(reason) for reason in rows["reason"]], int)
            self._add(np.full(len(reasons), scene), -1, rows["time"], 0, rows["line"], reasons)

    def add(self, rows: Columns, reason: Any) -> None:
        """Rows of the script's hits or crashes. An entry's `line` is its number among the [[hit]] tables."""
        scene = self._stage.population.scenes[rows["scene"]]
        if "line" in rows:
            is_entry = rows["line"] < 0
            source = np.where(is_entry, 1, len(self._stage.words["source"]) - 1)
            self._add(
                scene,
                rows["vehicle"],
                rows["time"],
                source,
                np.where(is_entry, -1 - rows["line"], rows["line"]),
                reason,
            )
        else:
            self._add(scene, -1, rows["time"], 0, -1, reason)

    def _add(self, *columns: Any) -> None:
        rows = typed("skipped", dict(zip(empty("skipped"), np.broadcast_arrays(*columns), strict=True)))
        for reason, count in enumerate(np.bincount(rows["reason"]).tolist()):
            if count:
                self._stage.tally[f"skipped: {REASONS[reason]}"] += count
        if self._stage.plan.scenario.record.history:
            self.ledger.append(rows)

    def rows(self) -> Columns:
        rows: Columns = self.ledger.rows() or empty("skipped")
        return take(rows, np.lexsort((rows["vehicle"], rows["scene"], rows["time"])))
