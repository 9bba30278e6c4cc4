"""Refusing a step or a call that memory could not hold, before it changes anything and while a save still fits."""

import time

import numpy as np

from crushform_gpu._arrays import Array, Columns, distinct
from crushform_gpu._engine.damage import Damage
from crushform_gpu._engine.device import kept_tiles
from crushform_gpu._engine.device.exchange import Exchange
from crushform_gpu._engine.ledger import Ledger
from crushform_gpu._engine.results.frames import Frames
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu._inputs import budget
from crushform_gpu.kernels import resources, runtime

_LEAST_SLICES, _MOST_SLICES = 8 << 20, 48 << 20  # [bytes] in which a file is written
_SLIGHT_BYTES = 4 << 20  # a world that has grown by less is never refused
_FASTEST_GROWTH, _LONGEST_PAUSE = 4e9, 1.0  # [bytes/s], [s]
_FIRST_PAUSE = 0.01  # [s]
_DENT_SHARE = 1 / 3  # of a lattice: the tiles of a crash or a further hit, with their shards
_NONE, _STRIKING = np.zeros(0, np.int32), ("hits", "crashes")
_ADVICE = "it was not begun; use fewer scenes or vehicles at once, or record less"


class Growth:
    """What comes at once is foreseen. What adds up slowly is seen in free memory, read more often as it runs out."""

    def __init__(self, setup: Setup, exchange: Exchange, damage: Damage, frames: Frames, history: Ledger) -> None:
        self._setup, self._counts, self._damage, self._frames = setup, exchange.counts, damage, frames
        self._ledgers = [history, *frames.ledgers.values()]
        lattice = budget.lattice_bytes(setup.plan) * runtime.on_cpu()  # a full GPU fails an allocation instead
        self._first_dent, self._dent = lattice, int(lattice * _DENT_SHARE)
        exchange.crash_bytes = self._crash = 2 * (self._dent + budget.HIT_BYTES)
        self._slices = min(_MOST_SLICES, _LEAST_SLICES + 2 * setup.population.count * budget.lattice_bytes(setup.plan))
        self._resident = resources.resident_bytes()  # when there was last room
        self._leeway = float(_SLIGHT_BYTES)  # [bytes] that may be taken before the next reading
        self._read_at = time.monotonic() + _FIRST_PAUSE

    def before_step(self, due: list[tuple[str, Columns]], has_frame: bool) -> None:
        crashes = self._counts.open_crashes * self._crash  # any of them may end in this step
        if due or has_frame or crashes > self._leeway or time.monotonic() > self._read_at:
            struck = np.concatenate([_NONE, *(rows["body"].ravel() for name, rows in due if name in _STRIKING)])
            frame = self._frames.next_bytes(struck, self._counts.flights) if has_frame else 0
            self._require("the next step", struck, frame, min(crashes, self._setup.population.count * self._crash / 2))

    def before_hits(self, struck: Array) -> None:
        self._require("this call", struck)

    def _require(self, what: str, struck: Array, frame: float = 0, crashes: float = 0) -> None:
        rows = len(struck) * budget.HIT_BYTES + frame
        self._leeway -= rows + min(len(struck), self._setup.population.count) * self._first_dent
        if self._leeway >= crashes and time.monotonic() <= self._read_at:
            return
        vehicles = distinct(struck)
        needed = rows + crashes + len(vehicles) * self._first_dent
        joined = max(self._damage.history.saving_bytes, *(own.widest_column_bytes for own in self._ledgers))
        saving = self._slices + joined
        spare, resident = resources.host_memory().free - needed - saving, resources.resident_bytes()
        if spare < 0 and len(vehicles):  # only now, since asking adds up all their hits
            relief = int(self._damage.totals["is_dented"][vehicles].sum()) * (self._first_dent - self._dent)
            needed, spare = needed - relief, spare + relief
        self._leeway = max(spare, 0) / 8  # other processes may be growing too
        if spare >= 0:
            self._resident = resident
        elif needed + resident - self._resident > _SLIGHT_BYTES:
            kept_tiles.release()
            self._read_at = 0
            resources.require(needed + saving, f"{self._setup.plan.where}: {what}, with room to save,", _ADVICE)
        self._read_at = time.monotonic() + min(max(spare / _FASTEST_GROWTH, _FIRST_PAUSE), _LONGEST_PAUSE)
