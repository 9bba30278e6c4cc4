"""Refusing a step or a call that memory could not hold, before it changes anything and while a save still fits."""

import time

import numpy as np

from crushform_gpu._arrays import Array, Columns, distinct
from crushform_gpu._engine.damage import Damage
from crushform_gpu._engine.device import kept_tiles
from crushform_gpu._engine.device.broad_phase import BroadPhase
from crushform_gpu._engine.device.collisions import Collisions
from crushform_gpu._engine.device.exchange import Exchange
from crushform_gpu._engine.inputs.journal import Journal
from crushform_gpu._engine.ledger import Ledger
from crushform_gpu._engine.results.frames import Frames
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu._inputs import budget
from crushform_gpu.kernels import resources, runtime

_LEAST_SLICES, _MOST_SLICES = 8 << 20, 48 << 20  # [bytes] in which a file is written
_SLIGHT_BYTES = 4 << 20  # a world that has grown by less is never refused
_FASTEST_GROWTH = 4e9  # [bytes/s]
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.01, 1.0  # [s] between readings
_DENT_SHARE = 1 / 3  # of a lattice: the tiles of a crash or a further hit, with their shards
_NONE, _STRIKING = np.zeros(0, np.int32), ("hits", "crashes")
_ADVICE = "it was not begun; use fewer scenes or vehicles at once, or record less"


class Growth:
    """What comes at once is foreseen. What adds up slowly is seen in free memory, read more often as it runs out."""

    def __init__(
        self, setup: Setup, exchange: Exchange, broad_phase: BroadPhase, collisions: Collisions, damage: Damage,
        frames: Frames, events: Ledger, journal: Journal,
    ) -> None:  # fmt: skip
        self._setup, self._counts, self._damage, self._frames = setup, exchange.counts, damage, frames
        self._broad_phase, self._collisions, self._ledgers = broad_phase, collisions, [events, *frames.ledgers.values()]
        self._journal = journal
        vehicles, lattice = setup.population.count, budget.lattice_bytes(setup.plan)
        self._slices = min(_MOST_SLICES, _LEAST_SLICES + 2 * vehicles * lattice)
        self._first_dent = lattice * runtime.on_cpu()  # a full GPU fails an allocation instead
        self._dent = int(self._first_dent * _DENT_SHARE)
        exchange.crash_bytes = self._crash = 2 * (self._dent + budget.HIT_BYTES)
        self._all_crashing = vehicles * self._crash / 2 * (setup.constants.has_neighbours and runtime.on_cpu())
        self._is_tight = False  # they could not all crash at once, so a step's contacts are counted before it
        self._resident = resources.resident_bytes()  # when there was last room
        self._leeway = float(_SLIGHT_BYTES)  # [bytes] that may be taken before the next reading
        self._read_at = time.monotonic() + _SHORTEST_PAUSE * (self._all_crashing < _SLIGHT_BYTES)

    def before_step(self, due: list[tuple[str, Columns]], has_frame: bool) -> None:
        if due or has_frame or self._is_tight or time.monotonic() > self._read_at:
            struck = np.concatenate([_NONE, *(rows["body"].ravel() for name, rows in due if name in _STRIKING)])
            frame = self._frames.next_bytes(struck, self._counts.flights) if has_frame else 0
            self._require("the next step", struck, frame)
            if self._is_tight and (crashes := self._collisions.foresee(self._broad_phase.if_stale())):
                undented = 1 - float(self._damage.totals["is_dented"].mean())  # a pile-up's contacts dent little more
                dents = min(crashes * self._crash, self._all_crashing) * undented
                self._require("the next step", struck, frame + dents)

    def before_hits(self, struck: Array) -> None:
        self._require("this call", struck)

    def _require(self, what: str, struck: Array, more: float = 0) -> None:
        rows = len(struck) * budget.HIT_BYTES + more
        self._leeway -= rows + min(len(struck), self._setup.population.count) * self._first_dent
        if self._leeway >= 0 and time.monotonic() <= self._read_at:
            return
        vehicles = distinct(struck)
        needed = rows + len(vehicles) * self._first_dent
        saving = self._slices + self._journal.saving_bytes + self._damage.history.saving_bytes
        saving += max(own.widest_column_bytes for own in self._ledgers)
        spare, resident = resources.host_memory().free - needed - saving, resources.resident_bytes()
        if spare < 0 and len(vehicles):  # only now, since asking adds up all their hits
            relief = int(self._damage.totals["is_dented"][vehicles].sum()) * (self._first_dent - self._dent)
            needed, spare = needed - relief, spare + relief
        self._leeway = max(spare, 0) / 8  # other processes may be growing too
        self._is_tight = max(spare, _SLIGHT_BYTES) < self._all_crashing
        if spare >= 0:
            self._resident = resident
        elif needed + max(resident - self._resident, 0) > _SLIGHT_BYTES:
            kept_tiles.release()
            self._read_at = 0
            resources.require(needed + saving, f"{self._setup.plan.where}: {what}, with room to save,", _ADVICE)
        self._read_at = time.monotonic() + min(max(spare / _FASTEST_GROWTH, _SHORTEST_PAUSE), _LONGEST_PAUSE)
