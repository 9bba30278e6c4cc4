"""Motion with damage on, beside rigid-body engines with none. Building a scene is not timed, for us or for them."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

import crushform_gpu as cf
from crushform_gpu._arrays import Array
from perf.harness import Options, Report, Stopwatch, require, state_hash
from perf.peers.rigid import MujocoScenes, PymunkScene

_STEPS, _STEP_SECONDS = 120, 1 / 60
_JUDGE = {"world.judge_only": True}
_SHARDS = {"shards.max_live_shards": 0, "shards.shard_systems_per_frame": 0}
_CRASHED = 2.0  # [m/s] a greater change of velocity is no coasting


def _crossings(scenes: int) -> cf.Scenario:
    """Two sedans that meet at a crossing after about half a second, anywhere from corner to corner."""
    eastbound = cf.Fleet(position_m=[{"uniform": [-8, -5]}, 0], speed={"uniform": [10, 14]})
    northbound = cf.Fleet(position_m=[0, {"uniform": [-12, -11]}], yaw_deg=90, speed={"uniform": [16, 22]})
    return cf.Scenario(scenes=scenes, fleet=[eastbound, northbound])


def _streets(count: int) -> cf.Scenario:
    """The shipped `city`'s traffic, at any size and without its lamp posts."""
    shipped, columns = cf.load_scenario("city"), math.isqrt(count // 4 - 1) + 1
    fleets = [{**dict(fleet), "count": count // 4, "columns": columns} for fleet in shipped.fleet]
    return shipped.replace(fleet=fleets, tree=[], settings={})


def _time_ours(scenario: cf.Scenario, settings: dict[str, Any], options: Options, watch: Stopwatch) -> dict[str, Any]:
    with cf.World(scenario.replace(settings=settings), options.backend) as world:
        before = world.table("vehicles")
        with watch.round():
            world.step(_STEPS)
        return {
            "before": before,
            "after": world.table("vehicles"),
            "hits": world.array("hits").ravel(),
            "counts": world.counts,
        }


def _compare(ours: dict[str, Any], velocities: Array, peer: str) -> None:
    """With no tyres their cars slide on, so what must agree is who crashed."""
    theirs = np.linalg.norm(velocities - ours["before"][["vx", "vy"]].to_numpy(), axis=1) > _CRASHED
    require(np.mean(theirs == (ours["hits"] > 0)) > 0.85, f"which vehicles crash in {peer}")


def _report(report: Report, watches: dict[str, Stopwatch], ours: dict[str, Any], peer: str) -> None:
    for name, watch in watches.items():
        report.add(f"{name} [million vehicle-steps/s]", len(ours["hits"]) * _STEPS / watch.median / 1e6)
    theirs = min(watch.median for name, watch in watches.items() if name.startswith(peer))
    report.add(f"ours / {peer}", theirs / watches["ours"].median, at_least=3)
    report.add(f"ours with shards / {peer}", theirs / watches["ours with shards"].median)
    report.add("hits", ours["counts"]["hits_applied"])
    report.add("state hash", state_hash(ours["after"].x_m.to_numpy(), ours["hits"]))
    report.stages = watches["ours"].stages


def two_car_scenes(options: Options, report: Report) -> None:
    scenario = _crossings(options.sized(10_000))
    watches = {name: Stopwatch() for name in ("ours", "ours with shards", "MuJoCo")}
    for _ in range(options.rounds + 1):
        ours = _time_ours(scenario, _JUDGE, options, watches["ours"])
        _time_ours(scenario, _SHARDS, options, watches["ours with shards"])
        peer = MujocoScenes(ours["before"], _STEP_SECONDS, _STEPS)
        with watches["MuJoCo"].round():
            peer.run()
    _compare(ours, peer.velocities(), "MuJoCo")
    _report(report, watches, ours, "MuJoCo")


def _lanes(count: int) -> cf.Scenario:
    """Parallel lanes in which a fast car now and then runs into a slow one."""
    places = {"columns": math.isqrt(count // 8 - 1) + 1, "spacing_m": (30, 4), "position_m": [{"uniform": [0, 20]}, 0]}
    return cf.Scenario(fleet=[cf.Fleet(count=count, speed={"normal": [25, 2.5]}, **places)])


def city(options: Options, report: Report) -> None:
    _one_scene(_streets(options.sized(20_000)), options, report)


def highway(options: Options, report: Report) -> None:
    _one_scene(_lanes(options.sized(20_000)), options, report)


def _one_scene(scenario: cf.Scenario, options: Options, report: Report) -> None:
    watches = {name: Stopwatch() for name in ("ours", "ours with shards", "Pymunk, tree", "Pymunk, hash")}
    for _ in range(options.rounds + 1):
        ours = _time_ours(scenario, _JUDGE, options, watches["ours"])
        _time_ours(scenario, _SHARDS, options, watches["ours with shards"])
        sizes = np.where((ours["before"].model == "van").to_numpy()[:, None], (5.3, 2.0), (4.6, 1.8))
        for index in ("tree", "hash"):
            peer = PymunkScene(ours["before"], sizes, _STEP_SECONDS, _STEPS, hashed=index == "hash")
            with watches[f"Pymunk, {index}"].round():
                peer.run()
    _compare(ours, peer.velocities(), "Pymunk")
    _report(report, watches, ours, "Pymunk")


def _in_turn(scenarios: dict[str, cf.Scenario], options: Options, report: Report) -> float:
    """The second's time over the first's: the median over rounds, which a machine's slow minutes sway least."""
    watches = {name: Stopwatch() for name in scenarios}
    for _ in range(options.rounds + 1):
        for name, scenario in scenarios.items():
            _time_ours(scenario, _JUDGE, options, watches[name])
    for name, watch in watches.items():
        report.add(f"{name} [ms a step]", watch.median / _STEPS * 1e3)
    first, second = watches.values()
    report.stages = second.stages
    return float(np.median(np.divide(second.seconds, first.seconds)[1:]))


def growth(options: Options, report: Report) -> None:
    counts = options.sized(20_000), options.sized(200_000)
    report.add(
        "ten times the vehicles", _in_turn({f"{n:,} vehicles": _streets(n) for n in counts}, options, report), under=12
    )


def trees(options: Options, report: Report) -> None:
    """Twenty trees stand inside each of the city's blocks."""
    bare = _streets(options.sized(20_000))
    blocks, columns = bare.fleet[0].count, bare.fleet[0].columns
    places = [(x, y) for x in (12, 16, 20, 24, 28) for y in (14, 18, 22, 26)]
    wooded = bare.replace(tree=[cf.Tree(position_m=p, count=blocks, columns=columns, spacing_m=40) for p in places])
    patient = replace(options, rounds=6 * options.rounds + 1)  # the difference is smaller than the noise of a few
    ratio = _in_turn({"no trees": bare, f"{blocks * len(places):,} trees": wooded}, patient, report)
    report.add("added by the trees [%]", 100 * (ratio - 1), under=10)

    waits = Stopwatch()
    for _ in range(2):
        with cf.World(
            cf.Scenario(fleet=[cf.Fleet(speed=15)], tree=[cf.Tree(position_m=(5, 0))]), options.backend
        ) as world:
            world.step(120)
            world.drive(throttle=-1, brake=0)
            world.step(120)
            world.drive(throttle=0, brake=1)
            with waits.round():
                events = world.step(310 * 60)
            require((events.kind == "tree_respawned").any(), "the tree did not respawn")
    report.add("waiting out a 300 s respawn [s]", waits.median, under=5)


def million_moving(options: Options, report: Report) -> None:
    watch = Stopwatch()
    with cf.World(_streets(options.sized(1_000_000)).replace(settings=_JUDGE), options.backend) as world:
        world.step(30)
        for _ in range(4):
            with watch.round():
                world.step(15)
    report.add("one scene [ms a step]", watch.median / 15 * 1e3)
    report.add("simulated time / real time", 15 * _STEP_SECONDS / watch.median)
    report.stages = watch.stages


def field_cost(options: Options, report: Report) -> None:
    """`crashes` under each shipped profile, in turn."""
    scenario = _crossings(options.sized(10_000))
    watches = {profile: Stopwatch() for profile in ("default", "nhtsa", "field")}
    for _ in range(3 * options.rounds + 1):
        for profile, watch in watches.items():
            ours = _time_ours(scenario.replace(profile=profile), _JUDGE, options, watch)
    for profile in ("default", "nhtsa"):
        report.add(f"time of field / {profile}", watches["field"].median / watches[profile].median)
    report.add("state hash", state_hash(ours["after"].x_m.to_numpy(), ours["hits"]))
    report.stages = watches["field"].stages
