"""Who is near whom: the list of bodies that a step visits, their grids, and the pairs that may touch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._engine.stage import Stage
from crushform_gpu.kernels.contacts import CLOSING_REACH_M, probe_places
from crushform_gpu.kernels.memory import Scratch, upload, zeros
from crushform_gpu.kernels.pairs import (
    ENTRY_WIDTH,
    UNITS_PER_M,
    draw_boxes,
    fill_grid,
    find_pairs_in_grid,
    find_pairs_in_scene,
)
from crushform_gpu.kernels.rows import BodyCode, Mode

SMALL_SCENE = 24  # bodies; up to this many, trying them all is quicker than a grid
_FEW = 256  # so few sleepers in the list are not worth parking


def _until_it_fits(scratch: Scratch, guess: int, launch: Callable[[Any], None]) -> int:
    """Launch a kernel that appends to the scratch rows, again with more room if its counter ran past them."""
    while True:
        launch(scratch.reserve(guess))
        if (guess := scratch.count()) <= scratch.table.rows:
            return guess


class Grid:
    def __init__(self) -> None:
        self.slots: Any = None
        self.entries = Scratch(ENTRY_WIDTH, np.int32)
        self.is_empty = True

    def fill(self, bodies: Any, count: int, codes: Any) -> None:
        self.is_empty = count == 0
        size = 1 << max(2 * count, 64).bit_length()
        if self.slots is None or self.slots.shape[0] != size:
            self.slots = zeros((size, 2), np.int32)
        if count:
            _until_it_fits(
                self.entries, 3 * count, lambda rows: fill_grid(bodies, codes, self.slots, rows, self.entries.counter)
            )


class Neighbours:
    """All of it can be derived from the bodies, so none of it is state, and none of it changes a result."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        largest = int(stage.population.sizes.max()) + stage.bodies.fixture_count
        self.are_none = largest <= 1 or not stage.plan.scenario.fleet
        self._is_small = largest <= SMALL_SCENE and not np.ptp(stage.population.sizes)
        self._moving_grid, self._parked_grid = Grid(), Grid()
        self.pairs, self._probes = Scratch(2, np.int32), Scratch(2, np.int32)
        self.pair_count = 0
        self._is_listed = np.zeros(stage.population.count, bool)
        self.listed = np.zeros(0, np.int32)  # awake and posed vehicles, and some that have stopped since
        self._on_device: Any = None
        self.are_stale = self._parked_are_stale = True

    def begin(self) -> None:
        """List the vehicles that move now, as at the start or after a restore."""
        bodies = self._stage.bodies
        if self._stage.step or len(self.listed):
            bodies.codes.write(np.arange(self._stage.population.count), BodyCode.is_listed, 0)
        self._is_listed[:], self.listed = False, np.zeros(0, np.int32)
        self.enlist(np.flatnonzero((bodies.mode == Mode.AWAKE) | (bodies.mode == Mode.POSED)))
        self.disturb_parked()

    def enlist(self, bodies: Array) -> None:
        """These distinct vehicles move, or have been moved."""
        new = bodies[~self._is_listed[bodies]].astype(np.int32)
        if len(new):
            self._is_listed[new] = True
            self._stage.bodies.codes.write(new, BodyCode.is_listed, 1)
            self.listed, self._on_device = np.concatenate([self.listed, new]), None
        self.are_stale |= len(bodies) > 0

    def disturb_parked(self) -> None:
        self.are_stale = self._parked_are_stale = True

    def listed_on_device(self) -> Any:
        if self._on_device is None:
            self._on_device = upload(self.listed)
        return self._on_device

    def park_sleepers(self, moving_count: int) -> None:
        """Once they are most of the list, and enough to pay for a new grid of the parked."""
        sleepers = len(self.listed) - moving_count
        needs_grid = not (self._is_small or self.are_none)
        if sleepers > max(moving_count, _FEW, needs_grid * (self._stage.bodies.count - len(self.listed)) // 64):
            mode = self._stage.bodies.mode[self.listed]
            moves = (mode == Mode.AWAKE) | (mode == Mode.POSED)
            parked, self.listed, self._on_device = self.listed[~moves], np.sort(self.listed[moves]), None
            self._is_listed[parked] = False
            self._stage.bodies.codes.write(parked, BodyCode.is_listed, 0)
            self.are_stale, self._parked_are_stale = True, self._parked_are_stale or needs_grid or self.are_stale

    def refresh(self) -> None:
        """Draw new boxes and seek the pairs again, if any body has left its box."""
        if self.are_none or not self.are_stale:
            return
        bodies, seconds = self._stage.bodies, self._stage.plan.step_seconds
        if self._parked_are_stale:
            parked = np.r_[np.flatnonzero(~self._is_listed), self._stage.population.count : bodies.count].astype(
                np.int32
            )
            if len(parked):
                draw_boxes(parked, bodies.rows.data, bodies.codes.data, seconds)
            if not self._is_small:
                self._parked_grid.fill(parked, len(parked), bodies.codes.data)
        self.are_stale = self._parked_are_stale = False
        if len(self.listed):
            draw_boxes(self.listed_on_device(), bodies.rows.data, bodies.codes.data, seconds)
        if not self._is_small:
            self._moving_grid.fill(self.listed_on_device(), len(self.listed), bodies.codes.data)
        self.pair_count = self._find(self.listed_on_device(), len(self.listed), self.pairs, 0, False)

    def _find(self, seekers: Any, count: int, found: Scratch, reach: int, is_probe: bool) -> int:
        population, bodies = self._stage.population, self._stage.bodies

        def launch(pairs: Any) -> None:
            if self._is_small:
                sizes = (population.sizes[0], bodies.fixture_count, population.count)
                find_pairs_in_scene(seekers, bodies.codes.data, *sizes, reach, is_probe, pairs, found.counter)
            for grid, listed in ((self._moving_grid, 1), (self._parked_grid, 0)):
                has_vehicles = listed or len(self.listed) < population.count  # and a probe looks for nothing else
                if not grid.is_empty and (has_vehicles or not is_probe):
                    entries = grid.entries.table.data
                    find_pairs_in_grid(
                        seekers, bodies.codes.data, grid.slots, entries, listed, reach, is_probe, pairs, found.counter
                    )

        return _until_it_fits(found, 2 * count, launch) if count else 0

    def are_taken(self, anchors: Array, places: Array) -> Array:
        """Whether another vehicle is at each place, which are rows as `probe_places` takes them."""
        taken = np.zeros(len(anchors), np.int32)
        if self.are_none:
            return taken > 0
        self.refresh()
        anchors, bodies = np.ascontiguousarray(anchors, np.int32), self._stage.bodies
        # A place may stick out of its anchor's box by as much as that has been crushed.
        reach = int((CLOSING_REACH_M + 1.5 * places[:, 4].max() + 1) * UNITS_PER_M)
        if count := self._find(anchors, len(anchors), self._probes, reach, True):
            probe_places(self._probes.table.data, count, anchors, places, taken, bodies.rows.data, bodies.codes.data)
        return taken > 0
