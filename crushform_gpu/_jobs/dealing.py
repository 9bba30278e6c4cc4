"""Dealing scenes into batches that fit."""

import logging
import math
from pathlib import Path

import numpy as np

from crushform_gpu._errors import CrushformError
from crushform_gpu._inputs.budget import most_scenes_indexed, worst_case_bytes
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._settings.draws import varies
from crushform_gpu.kernels.resources import Room

ENGINE_BYTES = 96 << 20  # whatever the batch: compiled kernels, and the slices in which a file is written
_USABLE_SHARE = 0.85  # of the rest; what is left is for the engine's temporaries and for everyone else
_log = logging.getLogger("crushform_gpu")


class Dealer:
    """Cuts batches of consecutive scenes, each for the room that it is to have."""

    def __init__(self, plan: Plan, most_scenes: int | None, done: list[range], begun: list[range]) -> None:
        self._host, self._device = (np.r_[0, np.cumsum(own)] for own in worst_case_bytes(plan))  # of earlier scenes
        self._both = self._host + self._device
        self._most_scenes = min(most_scenes or math.inf, most_scenes_indexed(plan))
        self.begun = list(begun)  # they have checkpoints, so they stay as they were cut
        taken = sorted([*done, *begun], key=lambda batch: batch.start)
        ends = zip([0, *(own.stop for own in taken)], [*(own.start for own in taken), plan.scene_count], strict=True)
        self._left = [range(first, end) for first, end in ends if first < end]

    def __bool__(self) -> bool:
        return bool(self.begun or self._left)

    def next_batch(self, room: Room, most_scenes: float = math.inf, most_bytes: float = math.inf) -> range:
        """A scene whose worst case does not fit is a batch by itself. `most_bytes` is of host and device together."""
        if self.begun:
            return self.begun.pop(0)
        first, end = self._left[0].start, self._left.pop(0).stop
        host = _USABLE_SHARE * max(room.host - ENGINE_BYTES, room.host / 4)
        limits = [(self._both, most_bytes), (self._both if room.device is None else self._host, host)]
        limits += [] if room.device is None else [(self._device, _USABLE_SHARE * room.device)]
        fitting = min(int(np.searchsorted(filled, filled[first] + limit, "right")) - 1 for filled, limit in limits)
        batches = math.ceil((end - first) / max(fitting - first, 1))  # of like size: a small last one compiles anew
        cut = first + int(min(math.ceil((end - first) / batches), most_scenes, self._most_scenes))
        self.give_back(range(cut, end))
        return range(first, cut)

    def needs(self, batch: range, room: Room) -> Room:
        """The least of such room for which this batch would be cut."""
        spans = (own[batch.stop] - own[batch.start] for own in (self._host, self._device))
        host, device = (math.ceil(span / _USABLE_SHARE) for span in spans)
        return Room(ENGINE_BYTES + host + device) if room.device is None else Room(ENGINE_BYTES + host, device)

    def give_back(self, scenes: range) -> None:
        if scenes:
            self._left = sorted([scenes, *self._left], key=lambda own: own.start)

    def halve(self, batch: range, error: MemoryError, checkpoint: Path | None) -> None:
        """Deal a batch that ran out of memory again, in smaller ones; but not at the cost of its checkpoint."""
        if checkpoint and checkpoint.exists():
            raise CrushformError(
                f"scenes {batch.start} to {batch.stop - 1} ran out of memory. Make room and --resume; "
                f"or delete {checkpoint}, and --resume with a smaller --batch-scenes"
            ) from error
        self._most_scenes = min(self._most_scenes, math.ceil(len(batch) / 2))
        self.give_back(batch)
        _log.warning(f"{len(batch):,} scenes at once ran out of memory; going on with {self._most_scenes:,} at a time")


def deal(plan: Plan, room: Room, most_scenes: int | None, taken: list[range]) -> list[range]:
    """The fewest batches that cover all but the `taken` scenes."""
    dealer, batches = Dealer(plan, most_scenes, taken, []), []
    while dealer:
        batches.append(dealer.next_batch(room))
    return batches


def start_differs_by_scene(plan: Plan) -> bool:
    """Whether vehicles may start overlapping in one scene and not in another."""
    scenario = plan.scenario
    if int(plan.scene_sizes.max()) + len(scenario.wall) + plan.tree_count < 2:
        return False
    places = [(*wall.from_m, *wall.to_m) for wall in scenario.wall] + [tree.position_m for tree in scenario.tree]
    fixtures_vary = any(varies(*place) for place in places)
    return any(
        fixtures_vary or len(fleet.model) > 1 or varies(*fleet.position_m, fleet.yaw_deg, *fleet.scale)
        for fleet in scenario.fleet
        if not fleet.posed
    )
