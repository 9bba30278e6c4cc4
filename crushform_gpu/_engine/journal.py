"""Every input that came through the Python API, so that a follower can play it again."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array, Columns, row_count, take
from crushform_gpu._engine.stage import Stage
from crushform_gpu._engine.state import Ledger, Stateful
from crushform_gpu._errors import InputError
from crushform_gpu._inputs.population import Population

_OPERATIONS = ("apply_hits", "hit_pane_near", "repair", "wash", "drive", "set_poses", "reset")


class Journal(Stateful):
    """A ledger for each operation and set of columns. `call` counts all calls, which gives their order."""

    STATE = ("call_count",)

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self.ledgers: dict[str, Ledger] = {}  # by the operation and its columns, joined with "+"
        self.call_count = 0

    def add(self, operation: str, rows: Columns) -> None:
        if self._stage.plan.scenario.record.history:
            count = row_count(rows)
            stamps = {"step": np.broadcast_to(self._stage.step, count), "call": np.broadcast_to(self.call_count, count)}
            self.ledgers.setdefault("+".join([operation, *sorted(rows.keys() - {"body"})]), Ledger()).append(
                rows | stamps
            )
            self.call_count += 1

    def state(self, prefix: str = "") -> Iterator[tuple[str, Array]]:
        yield from super().state(prefix)
        for name, ledger in self.ledgers.items():
            yield from ledger.state(f"{prefix}calls/{name}/")

    def restore(self, saved: Any) -> None:
        super().restore(saved)
        self.ledgers = {name: Ledger() for name in saved.get("calls", {})}
        for name, ledger in self.ledgers.items():
            ledger.restore(saved["calls"][name])


def calls_in_order(stored: dict[str, Columns], population: Population) -> Iterator[tuple[int, str, Columns]]:
    """The step, operation and rows of each call in a run file's ledgers, which hold only this population's scenes."""
    calls = []
    for name, rows in stored.items():
        if (operation := name.partition("+")[0]) not in _OPERATIONS:
            raise InputError(f"the journal holds {operation!r}, which this release cannot play")
        given = {key: rows[key] for key in rows.keys() - {"scene", "vehicle", "step", "call"}}
        given["body"] = population.bodies(rows["scene"], rows["vehicle"]).astype(np.int32)
        edges = [*np.unique(rows["call"], return_index=True)[1].tolist(), row_count(rows)]
        calls += [(rows["call"][a], int(rows["step"][a]), operation, given, slice(a, b)) for a, b in pairwise(edges)]
    for _, step, operation, given, own in sorted(calls, key=lambda call: call[0]):
        yield step, operation, take(given, own)
