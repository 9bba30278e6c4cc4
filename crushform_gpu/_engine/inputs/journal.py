"""Every input that came through the Python API, so that a follower can play it again."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from crushform_gpu._arrays import Columns, row_count, take
from crushform_gpu._engine.ledger import Ledger
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu._engine.stored import Saved, Stored
from crushform_gpu._errors import InputError
from crushform_gpu._inputs.population import Population
from crushform_gpu.kernels.state import State

_OPERATIONS = ("apply_hits", "hit_pane_near", "repair", "wash", "drive", "set_poses", "collide", "reset")


class Journal:
    """A ledger for each operation and set of columns. `call` counts all calls, which gives their order."""

    def __init__(self, setup: Setup, state: State) -> None:
        self._setup, self._state = setup, state
        self.ledgers: dict[str, Ledger] = {}  # by the operation and its columns, joined with "+"
        self.call_count = 0

    def add(self, operation: str, rows: Columns) -> None:
        if self._setup.plan.scenario.record.history:
            count = row_count(rows)
            stamps = {"step": np.broadcast_to(self._state.step, count), "call": np.broadcast_to(self.call_count, count)}
            self.ledgers.setdefault("+".join([operation, *sorted(rows.keys() - {"body"})]), Ledger()).append(
                rows | stamps
            )
            self.call_count += 1

    def saved(self) -> Saved:
        yield "journal/call_count", np.array(self.call_count)
        for name, ledger in self.ledgers.items():
            yield from ledger.saved(f"journal/calls/{name}")

    def restore(self, stored: Stored) -> None:
        self.call_count, calls = int(stored["journal/call_count"]), stored.under("journal/calls")
        self.ledgers = {path.partition("/")[0]: Ledger() for path in calls.names()}
        for name, ledger in self.ledgers.items():
            ledger.restore(calls, name)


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
