"""Whole runs, as users start them: start-up, writing, memory and large inputs."""

import gc
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from os import environ
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import psutil

import crushform_gpu as cf
from crushform_gpu._engine.simulation import Simulation
from crushform_gpu._engine.storage import saving
from crushform_gpu._inputs.checks import checked_plan
from perf.harness import Options, Report, peak_gib, require, seconds_of
from perf.reading import measure

_PRIUS = Path(__file__).parents[2] / "shared/vehicles/prius/Hybrid.obj"


@contextmanager
def folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def command_seconds(*arguments: Any, **variables: str) -> float:
    command = [sys.executable, "-m", "crushform_gpu", *map(str, arguments)]
    return seconds_of(lambda: subprocess.run(command, env=environ | variables, check=True, capture_output=True))


def start_up(options: Options, report: Report) -> None:
    """The whole command. The sedan meets a wall and loses its windshield and a door, so it needs most kernels."""
    hits = "".join(
        f'[[hit]]\ntarget = "{target}"\ndelta_v = 18\n' for target in ("windshield", *["door_front_left"] * 3)
    )
    with folder() as scratch:
        (scratch / "one.toml").write_text(f"[[fleet]]\nspeed = 15\n[[wall]]\nfrom_m = [9, -5]\nto_m = [9, 5]\n{hits}")
        arguments = ("run", scratch / "one.toml", "-o", scratch / "run.h5", "--force", "--backend", options.backend)
        seconds = [
            command_seconds(*arguments, TI_OFFLINE_CACHE_FILE_PATH=str(scratch)) for _ in range(options.rounds + 1)
        ]
    report.add("one sedan, kernel cache cold [s]", seconds[0], under=45)
    report.add("one sedan, kernel cache warm [s]", statistics.median(seconds[1:]), under=5)


def writing(options: Options, report: Report) -> None:
    rounds = []
    with folder() as scratch:
        for _ in range(min(options.rounds, 3) + 1):
            begun = time.perf_counter()
            plan = checked_plan(cf.load_scenario("pileup").replace(scenes=options.sized(1000)))
            simulation = Simulation(plan, None, options.backend)
            for _ in simulation.advance(plan.last_step):
                pass
            simulation.end()
            stepped = time.perf_counter()
            (scratch / "run.h5").unlink(missing_ok=True)
            saving.save(simulation, scratch / "run.h5")
            rounds.append((stepped - begun, time.perf_counter() - stepped))
        report.add("file [MB]", (scratch / "run.h5").stat().st_size / 1e6)
    running, written = np.median(rounds[1:], axis=0).tolist()
    report.add("pileup, without imports or compiling [s]", running + written)
    report.add("writing's share [%]", 100 * written / (running + written), under=25)


def many_worlds(options: Options, report: Report) -> None:
    scenario, resident = cf.load_scenario("pileup").replace(scenes=options.sized(40)), []
    for _ in range(110):
        with cf.World(scenario, options.backend) as world:
            world.step(90)
        gc.collect()
        resident.append(psutil.Process().memory_info().rss / 1e6)
    report.add("resident after 10 worlds [MB]", resident[9])
    report.add("growth over the next 100 [MB]", resident[-1] - resident[9])


def real_input(options: Options, report: Report) -> None:
    if not _PRIUS.exists():
        report.add("Prius", f"skipped: {_PRIUS} is not here")
        return
    scenes, count, rng = options.sized(100_000), options.sized(1_000_000), np.random.default_rng(0)
    targets = np.array(["body", "body", "body", "front", "rear", "left", "right", "windshield", "rear_window"])
    log = {
        "time": rng.uniform(0, 2, count),
        "scene": rng.integers(0, scenes, count),
        "delta_v": rng.uniform(1, 16, count),
    }
    with folder() as scratch:
        pd.DataFrame(log | {"target": rng.choice(targets, count), "at": "random"}).to_csv(
            scratch / "hits.csv", index=False
        )
        (scratch / "prius.toml").write_text(f"scenes = {scenes}\nhits = 'hits.csv'\n[[fleet]]\nmodel = '{_PRIUS}'\n")
        seconds = command_seconds("run", scratch / "prius.toml", "-o", scratch / "run.h5", "--backend", options.backend)
        with h5py.File(scratch / "run.h5") as file:
            lattices = file["final/lattice/Hybrid/displacement"]
            require(len(file["hits/time"]) == count and lattices[-1].any(), "the hits and lattices in the file")
            report.add("lattices", len(lattices))
            report.add("shards", len(file["final/shards/x_m"]))
        report.add("file [GB]", (scratch / "run.h5").stat().st_size / 1e9)
    report.add(f"{count:,} hits on {scenes:,} Priuses, the whole command [s]", seconds)
    report.add("its peak memory [GiB]", peak_gib(resource.RUSAGE_CHILDREN))


def _dented_run(scenes: int, every: int, limit_gib: float, options: Options, report: Report) -> None:
    """The whole command, judge-only, in one batch."""
    with folder() as scratch:
        hit = np.arange(every - 1, scenes, every)
        log = {"time": hit % 30 / 60, "scene": hit, "target": "body", "at": "random", "delta_v": 2 + hit % 17}
        pd.DataFrame(log).to_csv(scratch / "hits.csv", index=False)
        (scratch / "many.toml").write_text(
            f"scenes = {scenes}\nhits = 'hits.csv'\nsettings.world.judge_only = true\n[[fleet]]\n"
        )
        output = ("-o", scratch / "run.h5", "--backend", options.backend, "--batch-scenes", scenes)
        report.add(
            f"{scenes:,} sedans, {len(hit):,} dented [s]", command_seconds("run", scratch / "many.toml", *output)
        )
        report.add("peak memory, writing included [GiB]", peak_gib(resource.RUSAGE_CHILDREN), under=limit_gib)
        report.add("file [GB]", (scratch / "run.h5").stat().st_size / 1e9)
        alone = cf.World(cf.load_scenario(scratch / "many.toml"), options.backend, scenes=hit[-1:])
        with alone, cf.open_run(scratch / "run.h5") as run:
            alone.step(60)
            last = run.displacement(scene=hit[-1])
            require(last.any() and np.array_equal(last, alone.displacement(scene=hit[-1])), "the last sedan, run alone")


def million_vehicles(options: Options, report: Report) -> None:
    _dented_run(options.sized(1_000_000), 10, 4, options, report)


def all_dented(options: Options, report: Report) -> None:
    _dented_run(options.sized(750_000), 1, 16, options, report)


def reading(options: Options, report: Report) -> None:
    for share in (10, 1):
        hits, megabytes = options.sized(10_000_000 // share), options.sized(1000 // share)
        for name, value in measure(hits, megabytes).items():
            report.add(f"{name}, at {hits:,} hits and {megabytes:,} MB", float(value))
