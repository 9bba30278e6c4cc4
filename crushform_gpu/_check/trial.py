"""What one backend's process does: name the device, run the scenes that are compared, and time larger ones."""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

import crushform_gpu as cf
from crushform_gpu._arrays import Array
from crushform_gpu.kernels import devices

# Events that a threshold of damage sets off. A shard's or a door's last small bounce may come or go with rounding.
_DAMAGE = ("vehicle_hit", "pane_cracked", "pane_broken", "part_jammed", "part_swinging", "part_detached")
_LONGEST_TIMING_SECONDS = 3.0
_MOST_GROWTH = 16


@dataclass(frozen=True)
class Case:
    """A shipped scenario, cut small."""

    name: str
    scenes: int
    steps: int
    most_timed_scenes: int = 0  # 0: it is not timed


HITS = Case("gauntlet", scenes=16, steps=66, most_timed_scenes=10_000)
CRASH = Case("t-bone", scenes=1, steps=45)
FIELD = Case("side-pole", scenes=8, steps=10)
PILEUP = Case("pileup", scenes=4, steps=75, most_timed_scenes=1_000)
CASES = (HITS, CRASH, FIELD, PILEUP)


@dataclass(frozen=True)
class Device:
    name: str
    is_software: bool = False


@dataclass(frozen=True)
class Outcome:
    lattices: Array  # [cm] of each scene's first vehicle
    events: list[tuple[int, int, str, str]]  # scene, vehicle, kind and unit, sorted
    totals: dict[str, float]


@dataclass(frozen=True)
class Speed:
    scenes: int
    hits_a_second: float
    vehicle_seconds_a_second: float


def trial(backend: str) -> Iterator[Device | dict[str, Outcome] | dict[str, Speed] | None]:
    """Three answers in turn: the device, or None if there is none; each case's outcome; the timed cases' speeds."""
    yield _device(backend)
    yield {case.name: _outcome(case, backend) for case in CASES}
    yield {case.name: _speed(case, backend) for case in CASES if case.most_timed_scenes}


def _device(backend: str) -> Device | None:
    if backend == "vulkan":
        return next((Device(own.name, not own.is_hardware) for own in devices.vulkan_devices()), None)
    if backend == "cuda" and not devices.cuda_devices():
        return None
    if backend == "metal" and not (sys.platform == "darwin" and backend in devices.real_gpu_backends()):
        return None
    return Device(devices.device_name(backend))


def _world(case: Case, scenes: int, backend: str) -> "cf.World":
    return cf.World(cf.load_scenario(case.name).replace(scenes=scenes, record=cf.Record()), backend)


def _outcome(case: Case, backend: str) -> Outcome:
    with _world(case, case.scenes, backend) as world:
        events = world.step(case.steps)
        events, damage = events[events.kind.isin(_DAMAGE)], world.table("damage")
        return Outcome(
            np.stack([world.displacement(scene=scene) for scene in range(case.scenes)]),
            sorted(zip(events.scene, events.vehicle, events.kind, events.unit, strict=True)),
            {
                "hits": float(damage.hits.sum()),
                "delta-v": float(world.table("hits").delta_v.sum(skipna=False)),
                "dent depth": float(damage.max_dent_cm.sum(skipna=False)),
                "damaged panes": float((damage.panes_cracked + damage.panes_broken).sum()),
                "loose parts": float((damage.parts_swinging + damage.parts_detached).sum()),
                "shards": float(len(world.table("shards"))),
            },
        )


def _speed(case: Case, backend: str) -> Speed:
    """With as many scenes as fit in a few seconds. Each size is chosen from the time that the last one took."""
    scenes = case.scenes
    while True:
        with _world(case, scenes, backend) as world:
            begun = time.perf_counter()
            world.step(case.steps)
            world.array("max_dent_cm")  # waits for the device
            seconds, counts = time.perf_counter() - begun, world.counts
            speed = Speed(scenes, counts["vehicle_hit"] / seconds, counts["vehicles"] * world.time / seconds)
        more = min(int(scenes * min(_LONGEST_TIMING_SECONDS / seconds, _MOST_GROWTH)), case.most_timed_scenes)
        if more < 2 * scenes:
            return speed
        scenes = more
