"""The adapters beside the real simulators: what they cost, and how well they agree. The drives are the tests' own."""

import importlib.util
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd

import crushform_gpu as cf
from perf.harness import Options, Report, require
from tests.env_crashes import highway_episodes, metadrive_episodes

_HIGHWAY_ENVS = "highway-fast-v0 merge-v1 roundabout-v1 intersection-v2 two-way-v0 u-turn-v1 parking-parked-v0"


def wrapper_overhead(options: Options, report: Report) -> None:
    """A plain and a wrapped environment take the same random actions in turn. Resets and settling count too."""
    for name, episodes in (("highway-fast-v0", 20), ("highway-v0", 2)):
        envs = [gymnasium.make(f"highway_env:{name}"), cf.wrap_env(gymnasium.make(f"highway_env:{name}"))]
        rounds = []
        for _ in range(options.rounds + 1):
            seconds, steps, crashes = [0.0, 0.0], 0, 0
            for seed in range(options.sized(episodes)):
                action, is_over, random = None, False, np.random.default_rng(seed)
                while not is_over:
                    results = {}
                    for n in (steps % 2, 1 - steps % 2):
                        begun = time.perf_counter()
                        results[n] = envs[n].reset(seed=seed) if action is None else envs[n].step(action)
                        seconds[n] += time.perf_counter() - begun
                    require((results[0][0] == results[1][0]).all(), "the wrapper has changed an observation")
                    is_over, steps = action is not None and any(results[0][2:4]), steps + (action is not None)
                    action = random.integers(envs[0].action_space.n)
                crashes += results[1][-1]["damage"]["hits"] > 0
            rounds.append((seconds[0] / steps, seconds[1] / seconds[0] - 1))
        step, added = pd.DataFrame(rounds[1:]).median()
        report.add(f"{name}: steps, and crashes in them", f"{steps}, {crashes}")
        report.add(f"{name}: a plain step [ms]", step * 1e3)
        report.add(f"{name}: added by the wrapper [%]", added * 100, under=10)


def _add_agreement(report: Report, episodes: pd.DataFrame) -> None:
    report.add("episodes", len(episodes))
    report.add("flagged as crashes", int(episodes.is_flagged.sum()))
    agrees = ((episodes.delta_v > 0) == episodes.is_flagged) & ((episodes.hits > 0) == episodes.is_flagged)
    report.add("episodes that agree with the flag [%]", agrees.mean() * 100, at_least=98)


def highway_env(options: Options, report: Report) -> None:
    episodes = [highway_episodes(name, options.sized(80)) for name in _HIGHWAY_ENVS.split()]
    episodes = pd.concat([*episodes, highway_episodes("highway-v0", options.sized(10))])
    _add_agreement(report, episodes)
    report.add(
        "crashes whose first hit is in the flagged step [%]", episodes[episodes.is_flagged].is_on_time.mean() * 100
    )


def metadrive(options: Options, report: Report) -> None:
    if not importlib.util.find_spec("metadrive"):
        report.add("not measured", 'it needs pip install ".[metadrive]"')
        return
    episodes = metadrive_episodes(options.sized(360))
    _add_agreement(report, episodes)
    hard = episodes[episodes.is_flagged & (episodes.jump > 2)]
    ratios = (hard.delta_v / hard.jump).quantile([0.1, 0.5, 0.9])
    report.add("delta_v over MetaDrive's own above 2 m/s: 10, 50, 90%", ", ".join(f"{own:.2f}" for own in ratios))


def sumo(options: Options, report: Report) -> None:
    import libsumo

    from tests.sumo_crashes import drive

    for step_seconds, seconds in ((0.1, 2500), (1, 4000)):
        for action in ("warn", "teleport", "remove"):
            with tempfile.TemporaryDirectory() as folder:
                log, hits = drive(libsumo, Path(folder), max(options.sized(seconds), 100), step_seconds, action)
            name, touching = f"{step_seconds:g} s, {action}", log[log.gap < 0]
            report.add(f"{name}: touching collisions", len(touching))
            report.add(f"{name}: found [%]", touching.is_found.mean() * 100, at_least=98)
            report.add(f"{name}: hits above the closing speed", int((hits.delta_v > hits.most).sum()), under=1)
            report.add(f"{name}: crashes that SUMO does not log", hits.crash[~hits.is_logged].nunique())
