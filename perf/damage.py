"""The dent stage, the way from hits to events, and what a large fleet costs a few hits."""

from importlib.util import find_spec
from typing import Any

import numba
import numpy as np

from crushform_gpu._arrays import Array, Columns
from crushform_gpu._engine.simulation import Simulation
from crushform_gpu.kernels import devices
from crushform_gpu.kernels.dent_plan import Dent
from crushform_gpu.kernels.lattice import TILE
from perf.harness import Options, Report, Stopwatch, require, seconds_of, state_hash
from perf.peers.numba_dent import NumbaFleet
from perf.peers.numpy_dent import NumpyFleet
from perf.peers.numpy_judge import NumpyJudge
from perf.work import as_keywords, draw_hits, rules_of, sedans


@numba.njit(parallel=True)
def _add_one(values: Array) -> None:
    for n in numba.prange(len(values)):
        values[n] += np.float32(1)


def _host_bytes_per_second() -> float:
    """Read and written in place, in order, by every core: the best that a dent's traffic could do."""
    values = np.zeros(1 << 27, "f4")
    return 2 * values.nbytes / min(seconds_of(lambda: _add_one(values)) for _ in range(6))


def _bytes_a_hit(simulation: Simulation, count: int) -> float:
    reach = simulation.hits.last_dents(count)[:, Dent.low :].astype(int).reshape(-1, 2, 3) >> (0, 2, 2)
    return float((reach[:, 1] - reach[:, 0] + 1).clip(0).prod(axis=1).mean() * TILE * 4 * 2)


def dent_stage(options: Options, report: Report) -> None:
    """Each round strikes every sedan once more, so later rounds meet dented lattices."""
    count = options.sized(50_000 if options.backend in ("cpu", "vulkan") or not devices.cuda_devices() else 250_000)
    world = sedans(count, options.backend, {"vehicle.glass": False, "profile.hinged_parts": False})
    simulation, rng, bodies = world._simulation, np.random.default_rng(0), np.arange(count, dtype="i4")
    rules = rules_of(simulation.stage)
    peers: dict[str, Any] = {"NumPy": NumpyFleet(rules, count), "Numba": NumbaFleet(rules, count)}
    if devices.cuda_devices() and find_spec("cupy"):
        from perf.peers.cuda_dent import CudaFleet, copy_bytes_per_second

        peers["CUDA"] = CudaFleet(rules, count)
        report.add("GPU memory copy [GB/s]", copy_bytes_per_second() / 1e9)
    else:
        report.add("raw CUDA kernel and GPU memory copy", "skipped: they need an NVIDIA GPU and CuPy")
    watches, traffic = {name: Stopwatch() for name in ("ours", *peers)}, []
    for _ in range(options.rounds + 1):
        hits = draw_hits(simulation.stage, bodies, rng)
        floats, codes, _ = simulation.hits.aim(hits)
        with watches["ours"].round():
            simulation.hits.dent(floats, codes, bodies)
        traffic.append(_bytes_a_hit(simulation, count))
        if "CUDA" in peers:
            peers["CUDA"].upload(hits)
        for name, peer in peers.items():
            with watches[name].round():
                peer.dent(hits)
    sample = bodies[:: max(1, count // 500)]
    ours = simulation.stage.lattices.read(sample, rules.numbers.shape, range(3))
    for name, peer in peers.items():
        require(np.abs(ours - peer.displacement(sample)).max() < 0.01, f"{name}'s lattices")
    for name, watch in watches.items():
        report.add(f"{name} [million hits/s]", count / watch.median / 1e6)
    for name, target in (("NumPy", 25), ("Numba", 0.4), ("CUDA", 0.8)):
        if name in peers:
            report.add(f"ours / {name}", watches[name].median / watches["ours"].median, at_least=target)
    moved, bandwidth = float(np.median(traffic[1:])), _host_bytes_per_second()
    report.add("lattice read and written by a hit [kB]", moved / 1e3)
    report.add("host memory, in order [GB/s]", bandwidth / 1e9)
    report.add("that bandwidth's limit [million hits/s]", bandwidth / moved / 1e6)
    report.add("state hash", state_hash(ours))
    report.stages = watches["ours"].stages


def _event_keys(events: Columns) -> Array:
    return (events["scene"].astype(np.int64) << 16) + (events["kind"].astype(int) << 8) + events["unit"]


def hits_to_events(options: Options, report: Report) -> None:
    """Every sedan is hit in one step; the clock runs until the next step has loosened the parts."""
    count = options.sized(100_000)
    world = sedans(count, options.backend)
    stage, rng = world._simulation.stage, np.random.default_rng(0)
    peer, ours, theirs = NumpyJudge(stage), Stopwatch(), Stopwatch()
    for _ in range(options.rounds + 1):
        hits = draw_hits(stage, np.arange(count), rng)
        keywords = as_keywords(hits)
        with ours.round():
            world.apply_hits(**keywords)
            events = world.step(2)
        with theirs.round():
            expected = peer.judge(hits)
        events = events[events.kind != "part_stop_hit"]
        found = _event_keys(
            {"scene": events.scene.to_numpy(), "kind": events.kind.array.codes, "unit": events.unit.array.codes}
        )
        # A hit midway between two panes may go to either, since the peer knows their surfaces only cell by cell.
        require(len(np.setxor1d(found, _event_keys(expected))) <= 0.002 * len(found) + 2, "NumPy's events")
        world.repair()
        world.step()
        peer.repair()
    report.add("ours [million hits/s]", count / ours.median / 1e6)
    report.add("NumPy [million hits/s]", count / theirs.median / 1e6)
    report.add("ours / NumPy", theirs.median / ours.median, at_least=15)
    report.add("Python's share of our time [%]", 100 * ours.stages["Python"] / sum(ours.stages.values()), under=35)
    report.add("events a round", len(found))
    report.add("state hash", state_hash(found))
    report.stages = ours.stages


def fleet_size(options: Options, report: Report) -> None:
    """1,000 hits on sedans drawn from the whole fleet, two steps, and a repair that is not timed."""
    medians = []
    for count in (options.sized(10_000), options.sized(1_000_000)):
        with sedans(count, options.backend) as world:
            rng, watch = np.random.default_rng(0), Stopwatch()
            for _ in range(40 * options.rounds):
                bodies = rng.choice(count, options.sized(1000), replace=False)
                keywords = as_keywords(draw_hits(world._simulation.stage, bodies, rng))
                with watch.round():
                    world.apply_hits(**keywords)
                    world.step(2)
                world.repair(scene=bodies)
                world.step()
        medians.append(watch.median)
        report.add(f"in a fleet of {count:,} [ms]", watch.median * 1e3)
    report.add("large / small", medians[1] / medians[0], under=2)
    report.stages = watch.stages
