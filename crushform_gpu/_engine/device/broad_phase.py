"""Launching the broad phase. All that it keeps follows from the bodies, so none of it is stored."""

import numpy as np

from crushform_gpu._engine.device.exchange import Exchange, Phase
from crushform_gpu._errors import InputError
from crushform_gpu.kernels import broad_phase as kernels
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.state import State

_FEW = 256  # so few sleepers in the list are not worth parking


class BroadPhase:
    def __init__(self, c: Constants, state: State, exchange: Exchange) -> None:
        self._c, self._state, self._exchange = c, state, exchange
        state.pairs.reserve(max(64, 4 * c.vehicle_count) * c.has_neighbours)
        if c.has_neighbours and c.wall_count and not c.tries_every_pair:
            self._refuse_too_many_cells()

    def _refuse_too_many_cells(self) -> None:
        """A long wall at a slant is in every cell of its bounding box, and the kernel's count of those would wrap."""
        c, most = self._c, self._state.parked_grid.entries.most_rows
        fixtures = np.arange(c.vehicle_count, c.body_count).reshape(-1, c.fixture_count)
        walls = self._state.bodies.read(fixtures[:, : c.wall_count].ravel())
        spans = 2 * walls["half"][:, :1] * np.abs(walls["heading"], dtype=float)
        if (cells := int((spans // kernels.GRID_CELL_M + 1).prod(axis=1).sum())) > most:
            raise InputError(
                f"the walls' bounding boxes cover {cells:,} squares of {kernels.GRID_CELL_M} m in all, and the limit "
                f"is {most:,}; build a long wall at a slant from several short ones, or run fewer scenes at once"
            )

    def if_stale(self) -> list[Phase]:
        """For the head of a step, after whatever Python has done since the last."""
        return self.after_motion() if self._exchange.counts.pairs_are_stale else []

    def after_motion(self) -> list[Phase]:
        return [Phase(self._launch, self._make_room)] if self._c.has_neighbours else []

    def fill_grids(self) -> None:
        """Draw the boxes and fill the grids, but seek no pairs."""
        self._exchange.run([Phase(self._draw_and_fill, self._make_room)])

    def _draw_and_fill(self) -> None:
        c, state, with_parked = self._c, self._state, bool(self._exchange.counts.parked_are_stale)
        for is_parked, grid in [(True, state.parked_grid)] * with_parked + [(False, state.moving_grid)]:
            kernels.draw_boxes(c, state, is_parked)
            if not c.tries_every_pair:
                kernels.fill_grid(c, state, grid, is_parked)

    def _launch(self) -> None:
        c, counts = self._c, self._exchange.counts
        if self._exchange.may_have(counts.pairs_are_stale):
            self._draw_and_fill()
            find_pairs = kernels.find_pairs_in_scenes if c.tries_every_pair else kernels.find_pairs_in_grids
            find_pairs(c, self._state, bool(counts.parked_are_stale))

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
