"""Dealing scenes into batches that fit."""

import math
from dataclasses import dataclass

import numpy as np

from crushform_gpu._inputs.budget import free_host_bytes, most_scenes_indexed, worst_case_bytes
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._settings.draws import varies
from crushform_gpu.kernels import cuda

_USABLE_SHARE = 0.85  # of free memory; the rest is for the engine's temporaries and for everyone else
_VULKAN_BYTES = 1 << 31  # Taichi does not say what a Vulkan device has


@dataclass(frozen=True)
class Room:
    """[bytes] free. `device` is None where the device's memory is the host's."""

    host: float
    device: float | None = None


def free_room(backend: str) -> Room:
    """Of this process, once Taichi has started."""
    if backend != "cuda":
        return Room(free_host_bytes(), _VULKAN_BYTES if backend == "vulkan" else None)
    return Room(free_host_bytes(), cuda.free_bytes())


def deal(plan: Plan, room: Room, most_scenes: int | None, taken: list[range]) -> list[range]:
    """The fewest batches of consecutive scenes that cover all but the `taken` ones.

    A scene whose worst case does not fit is a batch by itself.
    """
    host, device = worst_case_bytes(plan)
    shares = (host + device) / room.host if room.device is None else np.maximum(host / room.host, device / room.device)
    filled = np.r_[0, np.cumsum(shares / _USABLE_SHARE)]
    most = min(most_scenes or math.inf, most_scenes_indexed(plan))
    batches, first = [], 0
    for other in [*sorted(taken, key=lambda batch: batch.start), range(plan.scene_count, plan.scene_count)]:
        while first < other.start:
            fitting = int(np.searchsorted(filled, filled[first] + 1, "right")) - 1
            batches.append(range(first, int(min(max(fitting, first + 1), first + most, other.start))))
            first = batches[-1].stop
        first = other.stop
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
