"""The input rows that did nothing, and why."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from crushform_gpu._arrays import Columns, take
from crushform_gpu._engine.ledger import Ledger
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu._engine.stored import Saved, Stored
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


class Skipped:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        plan, self.ledger = setup.plan, Ledger()
        self.tally: Counter[str] = Counter()  # for the summary
        # Past a few hundred logs the names would not fit in an HDF5 enum; the `scenes` table has each scene's.
        log = Path(plan.assets.hit_log.source).name if plan.assets.hit_log else "hit log"
        setup.words["source"] = tuple(dict.fromkeys(("traffic", "[[hit]]", log)))
        setup.words["reason"] = REASONS
        for scene in setup.population.scenes.tolist() if plan.assets.traffic else ():
            rows = plan.assets.traffic[scene % len(plan.assets.traffic)].skipped
            reasons = np.array([REASONS.index(reason) for reason in rows["reason"]], int)
            self._add(np.full(len(reasons), scene), -1, rows["time"], 0, rows["line"], reasons)

    def add(self, rows: Columns, reason: Any) -> None:
        """Rows of the script's hits or crashes. An entry's `line` is its number among the [[hit]] tables."""
        scene = self._setup.population.scenes[rows["scene"]]
        if "line" in rows:
            is_entry = rows["line"] < 0
            source = np.where(is_entry, 1, len(self._setup.words["source"]) - 1)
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
                self.tally[f"skipped: {REASONS[reason]}"] += count
        if self._setup.plan.scenario.record.history:
            self.ledger.append(rows)

    def rows(self) -> Columns:
        rows: Columns = self.ledger.rows() or empty("skipped")
        return take(rows, np.lexsort((rows["vehicle"], rows["scene"], rows["time"])))

    def saved(self) -> Saved:
        return self.ledger.saved("skipped")

    def restore(self, stored: Stored) -> None:
        self.ledger.restore(stored, "skipped")

    def restore_tally(self, tally: dict[str, int]) -> None:
        """Takes its own counts out of the tally."""
        self.tally = Counter({name: tally.pop(name) for name in list(tally) if name.startswith("skipped: ")})
