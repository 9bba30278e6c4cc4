"""Every input that came through the Python API, so that a follower can play it again."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from crushform_gpu._arrays import Columns, row_count, take
from crushform_gpu._engine.inputs.device_rows import DeviceRows
from crushform_gpu._engine.ledger import Ledger
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu._engine.stored import Saved, Stored
from crushform_gpu._errors import InputError
from crushform_gpu._inputs.population import Population
from crushform_gpu.kernels.state import State

_OPERATIONS = ("apply_hits", "hit_pane_near", "repair", "wash", "drive", "set_poses", "collide", "reset")
_MOST_WAITING_WORDS = 1 << 26


class Journal:
    """A ledger for each operation and set of columns. `call` counts all calls, which gives their order."""

    def __init__(self, setup: Setup, state: State) -> None:
        self._setup, self._state = setup, state
        self._ledgers: dict[str, Ledger] = {}
        # From the first whose rows are still on the device: each call's operation, rows, step and number.
        self._waiting: list[tuple[str, Columns | DeviceRows, int, int]] = []
        self._waiting_words = 0
        self.call_count = 0

    @property
    def ledgers(self) -> dict[str, Ledger]:
        """By the operation and its columns, joined with "+"."""
        self._write_down()
        return self._ledgers

    @property
    def saving_bytes(self) -> int:
        """A save joins a column at a time, and HDF5 packs a copy of it."""
        return 2 * max((ledger.widest_column_bytes for ledger in self._ledgers.values()), default=0)

    def add(self, operation: str, rows: Columns | DeviceRows) -> None:
        if self._setup.plan.scenario.record.history:
            self._waiting.append((operation, rows, self._state.step, self.call_count))
            self._waiting_words += rows.table.buffer.words if isinstance(rows, DeviceRows) else 0
            self.call_count += 1
            if not 0 < self._waiting_words < _MOST_WAITING_WORDS:
                self._write_down()

    def _write_down(self) -> None:
        for operation, given, step, call in self._waiting:
            rows = given.on_host() if isinstance(given, DeviceRows) else given
            stamps = {"step": np.broadcast_to(step, row_count(rows)), "call": np.broadcast_to(call, row_count(rows))}
            name = "+".join([operation, *sorted(rows.keys() - {"body"})])
            self._ledgers.setdefault(name, Ledger()).append(rows | stamps)
        self._waiting, self._waiting_words = [], 0

    def saved(self) -> Saved:
        yield "journal/call_count", np.array(self.call_count)
        for name, ledger in self.ledgers.items():
            yield from ledger.saved(f"journal/calls/{name}")

    def restore(self, stored: Stored) -> None:
        self.call_count, calls = int(stored["journal/call_count"]), stored.under("journal/calls")
        self._ledgers = {path.partition("/")[0]: Ledger() for path in calls.names()}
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
