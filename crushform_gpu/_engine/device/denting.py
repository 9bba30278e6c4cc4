"""Launching hits: aim, dent and judge, refit. And repairs, which undo them."""

from crushform_gpu._arrays import Array
from crushform_gpu._engine.device.exchange import Exchange
from crushform_gpu._engine.device.lattices import Lattices
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu.kernels import runtime
from crushform_gpu.kernels.aim import aim_hits
from crushform_gpu.kernels.chances import draw_chances
from crushform_gpu.kernels.dent_by_nodes import TeamDent, dent_by_nodes
from crushform_gpu.kernels.dent_by_tiles import dent_by_tiles
from crushform_gpu.kernels.messages import HitRow, Report
from crushform_gpu.kernels.panes import NearHit, hit_panes_near
from crushform_gpu.kernels.records import ints
from crushform_gpu.kernels.refit import refit, repair
from crushform_gpu.kernels.state import State
from crushform_gpu.kernels.tables import Table

_MOST_HITS_A_BATCH = 1 << 17
_SOFTWARE_BATCH, _SOFTWARE_TURNS = 1 << 10, 8  # hits, which keep a thread's loops under software Vulkan's limit
_MOST_TURNS = 1 << 12  # hits on one vehicle in a GPU launch, which a display's watchdog would otherwise end


class Denting:
    def __init__(self, setup: Setup, state: State, exchange: Exchange, lattices: Lattices) -> None:
        self._c, self._state, self._exchange, self._lattices = setup.constants, state, exchange, lattices
        self.given, self._near, self._chosen = Table(HitRow), Table(NearHit), Table(ints())
        self._dents = Table(TeamDent)
        reports_fit = runtime.started.most_words // (2 * Report.words * (1 + self._c.slots.mounts))
        self.batch = _SOFTWARE_BATCH if runtime.started.is_software else min(_MOST_HITS_A_BATCH, reports_fit)

    def reserve(self, hits: int) -> None:
        # A box reports at most twice between repairs.
        of_boxes = min(hits, 2 * self._c.vehicle_count) * self._c.slots.mounts
        by_chance = hits * (self._c.pane_slots + self._c.part_slots) * self._c.has_chances
        self._exchange.expect_reports("hits", hits + of_boxes + by_chance)
        self._lattices.reserve(hits)
        if not runtime.on_cpu():
            self._dents.reserve(hits)

    def lend(self, hits: Array) -> tuple[Table, Array]:
        """Send down a batch of Python's own, in order of their vehicles."""
        self.reserve(len(hits))
        self._exchange.assume(hits=len(hits))
        return self.given.lend(hits), hits

    def aim(self, hits: Table, count: int) -> None:
        aim_hits(self._c, self._state, hits, count)
        self.draw(hits)

    def draw(self, hits: Table) -> None:
        """For the glass and latches of hits that have just been aimed."""
        if self._c.has_chances:
            draw_chances(self._c, self._state, hits)

    def dent(self, hits: Table, has_crashed: bool) -> None:
        """Those that wait. `has_crashed` is for the crashes of vehicles that the engine moves."""
        c, state = self._c, self._state
        for bank in self._lattices.banks:
            if runtime.on_cpu():
                dent_by_tiles(c, state, bank, hits, has_crashed)
            else:
                turns = _SOFTWARE_TURNS if runtime.started.is_software and not has_crashed else _MOST_TURNS
                dent_by_nodes(c, state, bank, hits, self._dents, turns)
                if c.has_neighbours:
                    refit(c, state, bank, hits, has_crashed)

    def hit_panes_near(self, hits: Array) -> None:
        self._exchange.expect_reports("hits", len(hits))
        hit_panes_near(self._c, self._state, self._near.lend(hits), len(hits))

    def repair(self, vehicles: Array) -> None:
        """Of distinct vehicles: their dents, cracks, loose parts and shards."""
        for bank in self._lattices.banks:
            repair(self._c, self._state, bank, self._chosen.lend(vehicles), len(vehicles))
        if self._c.has_neighbours:
            self._exchange.assume(awake=1, pairs_are_stale=1)
