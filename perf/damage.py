"""The dent stage, the way from hits to events, and what a large fleet costs a few hits."""

from importlib.util import find_spec
from typing import Any

import numpy as np

import crushform_gpu as cf
from crushform_gpu._arrays import Array, Columns
from crushform_gpu.kernels import devices, launch, runtime
from crushform_gpu.kernels.lattice import TILE
from crushform_gpu.kernels.messages import HitRow
from perf.harness import Options, Report, Stopwatch, require, state_hash
from perf.peers.numba_dent import NumbaFleet
from perf.peers.numpy_dent import NumpyFleet
from perf.peers.numpy_judge import NumpyJudge
from perf.work import as_keywords, draw_hits, rules_of, sedans


def _dent_in_turn(world: cf.World, peers: dict[str, Any], rounds: int) -> tuple[dict[str, Stopwatch], Array]:
    """Each round strikes every sedan once more, so later rounds meet dented lattices. Also returns some of ours."""
    simulation, rng, count = world._simulation, np.random.default_rng(0), len(world.scenes)
    bodies, watches = np.arange(count, dtype="i4"), {name: Stopwatch() for name in ("ours", *peers)}
    for _ in range(rounds + 1):
        hits = draw_hits(simulation.setup, bodies, rng)
        lent = table, _ = simulation.denting.lend(HitRow.rows(count, **hits, target=-1))
        simulation.denting.aim(table, count)
        runtime.synchronise()
        with watches["ours"].round():
            simulation.denting.dent(table, has_crashed=False)
        simulation.exchange.run([], lent)
        if "CUDA" in peers:
            peers["CUDA"].upload(hits)
        for name, peer in peers.items():
            with watches[name].round():
                peer.dent(hits)
    sample = bodies[:: max(1, count // 500)]
    ours = simulation.lattices.read(sample, rules_of(simulation.setup).numbers.shape, range(3))
    for name, peer in peers.items():
        # The peers leave a tangled cell as it is, and six of these hits tangle one in 0.3% of the sedans.
        agrees = np.abs(ours - peer.displacement(sample)).max(axis=(1, 2, 3, 4)) < 0.01
        require(agrees.mean() >= 0.98, f"{name}'s lattices")
    return watches, ours


def dent_stage(options: Options, report: Report) -> None:
    count = options.sized(50_000 if options.backend in ("cpu", "vulkan") or not devices.cuda_devices() else 250_000)
    world = sedans(count, options.backend, {"vehicle.glass": False, "profile.hinged_parts": False})
    simulation, rules = world._simulation, rules_of(world._simulation.setup)
    peers: dict[str, Any] = {"NumPy": NumpyFleet(rules, count), "Numba": NumbaFleet(rules, count)}
    if devices.cuda_devices() and find_spec("cupy"):
        from perf.peers.cuda_dent import CudaFleet, copy_bytes_per_second

        peers["CUDA"] = CudaFleet(rules, count)
        report.add("GPU memory copy [GB/s]", copy_bytes_per_second() / 1e9)
    else:
        report.add("raw CUDA kernel and GPU memory copy", "skipped: they need an NVIDIA GPU and CuPy")
    watches, ours = _dent_in_turn(world, peers, options.rounds)
    for name, watch in watches.items():
        report.add(f"{name} [million hits/s]", count / watch.median / 1e6)
    for name, target in (("NumPy", None), ("Numba", 1.5), ("CUDA", 0.8)):
        if name in peers:
            report.add(f"ours / {name}", watches[name].median / watches["ours"].median, at_least=target)

    # The peers first touch their dense lattices in the round that is not counted, while ours take new tiles from the
    # system in every round. A repaired fleet keeps its tiles, so the same hits then time the kernels alone.
    peers["Numba"].repair()
    simulation.denting.repair(np.arange(count, dtype="i4"))
    again, _ = _dent_in_turn(world, {"Numba": peers["Numba"]}, options.rounds)
    report.add("ours, after a repair [million hits/s]", count / again["ours"].median / 1e6)
    report.add("ours / Numba, after a repair", again["Numba"].median / again["ours"].median)
    tiles = simulation.state.tiles_used.first(len(simulation.lattices.banks)).sum()
    report.add("lattice memory a vehicle, at the end [kB]", tiles * TILE * 4 / count / 1e3)
    report.add("state hash", state_hash(ours))
    report.stages = watches["ours"].stages


def _event_keys(events: Columns) -> Array:
    return (events["scene"].astype(np.int64) << 16) + (events["kind"].astype(int) << 8) + events["unit"]


def hits_to_events(options: Options, report: Report) -> None:
    """Every sedan is hit in one step; the clock runs until the next step has loosened the parts."""
    count = options.sized(100_000)
    world = sedans(count, options.backend)
    setup, rng = world._simulation.setup, np.random.default_rng(0)
    peer, ours, theirs = NumpyJudge(setup), Stopwatch(), Stopwatch()
    for _ in range(options.rounds + 1):
        hits = draw_hits(setup, np.arange(count), rng)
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
    if launch.synchronous:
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
                keywords = as_keywords(draw_hits(world._simulation.setup, bodies, rng))
                with watch.round():
                    world.apply_hits(**keywords)
                    world.step(2)
                world.repair(scene=bodies)
                world.step()
        medians.append(watch.median)
        report.add(f"in a fleet of {count:,} [ms]", watch.median * 1e3)
    report.add("large / small", medians[1] / medians[0], under=2)
    report.stages = watch.stages
