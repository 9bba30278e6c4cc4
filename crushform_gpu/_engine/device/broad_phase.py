"""Launching the broad phase. All that it keeps follows from the bodies, so none of it is stored."""

from crushform_gpu._engine.device.exchange import Exchange, Phase
from crushform_gpu.kernels import broad_phase as kernels
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.state import State

_FEW = 256  # so few sleepers in the list are not worth parking


class BroadPhase:
    def __init__(self, c: Constants, state: State, exchange: Exchange) -> None:
        self._c, self._state, self._exchange = c, state, exchange
        state.pairs.reserve(max(64, 4 * c.vehicle_count) * c.has_neighbours)

    def if_stale(self) -> list[Phase]:
        """For the head of a step, after whatever Python has done since the last."""
        return self.after_motion() if self._exchange.counts.pairs_are_stale else []

    def after_motion(self) -> list[Phase]:
        return [Phase(self._launch, self._make_room)] if self._c.has_neighbours else []

    def _launch(self) -> None:
        c, state, counts = self._c, self._state, self._exchange.counts
        if not self._exchange.may_have(counts.pairs_are_stale):
            return
        with_parked = bool(counts.parked_are_stale)
        for is_parked, grid in [(True, state.parked_grid)] * with_parked + [(False, state.moving_grid)]:
            kernels.draw_boxes(c, state, is_parked)
            if not c.tries_every_pair:
                kernels.fill_grid(c, state, grid, is_parked)
        (kernels.find_pairs_in_scenes if c.tries_every_pair else kernels.find_pairs_in_grids)(c, state, with_parked)

    def _make_room(self) -> None:
        for grid in (self._state.moving_grid, self._state.parked_grid):
            grid.entries.reserve(int(grid.size.first(1)["entries"][0]))
        self._state.pairs.reserve(self._exchange.counts.pairs)

    def list_vehicles(self, sleepers_too: bool = False) -> None:
        kernels.list_vehicles(self._c, self._state, sleepers_too)
        self._exchange.assume(pairs_are_stale=1, parked_are_stale=1)

    def park_sleepers(self) -> None:
        """Once they are most of the list, and enough to pay for going over every body."""
        counts = self._exchange.counts
        if counts.listed - counts.moving > max(counts.moving, _FEW, (self._c.body_count - counts.listed) // 64):
            self.list_vehicles()
