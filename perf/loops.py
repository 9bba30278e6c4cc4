"""Training loops that call the engine at every step. They use only the public API, so an earlier release runs them too.

`python loops.py NAME BACKEND SCALE` runs a round for each line that it reads, and answers with a line of JSON.
"""

import json
import sys
import time

import numpy as np

import crushform_gpu as cf

_TICK_SECONDS, _STEPS_A_TICK, _AGENTS = 0.1, 6, 8


def small_scenes(backend: str, scale: float) -> tuple[float, float]:
    """64 scenes of nine cars that converge from a ring; 120 calls of `step`. Returns a step's time, and the cost."""
    turns = np.arange(9) * 2 * np.pi / 9
    fleet = [
        cf.Fleet(
            position_m=(-14 * np.cos(turn), -14 * np.sin(turn)),
            yaw_deg={"normal": [np.degrees(turn), 6]},
            speed={"uniform": [6, 20]},
        )
        for turn in turns.tolist()
    ]
    with cf.World(cf.Scenario(scenes=max(2, round(64 * scale)), fleet=fleet), backend) as world:
        begun = time.perf_counter()
        for _ in range(120):
            world.step()
        return (time.perf_counter() - begun) / 120, float(world.array("max_delta_v").sum())


def posed_scenes(backend: str, scale: float) -> tuple[float, float]:
    """4,096 junctions that eight posed cars cross without looking, at 10 Hz. Returns a tick's time, and the cost."""
    scenes, random = max(8, round(4096 * scale)), np.random.default_rng(0)
    yaw, shape = np.arange(_AGENTS) % 4 * np.pi / 2, (scenes, _AGENTS)
    start, speed = -random.uniform(8, 25, shape) - 25 * (np.arange(_AGENTS) // 4), random.uniform(5, 20, shape)
    along = [start + speed * tick * _TICK_SECONDS for tick in range(50)]
    poses = [(own * np.cos(yaw) + 2 * np.sin(yaw), own * np.sin(yaw) - 2 * np.cos(yaw)) for own in along]
    scenario = cf.Scenario(
        scenes=scenes,
        fleet=[cf.Fleet(count=_AGENTS, posed=True)],
        settings={"world.judge_only": True},
        record=cf.Record(history=False),
    )
    with cf.World(scenario, backend) as world:
        begun, cost = time.perf_counter(), 0.0
        for x_m, y_m in poses:
            world.set_poses(x_m=x_m, y_m=y_m, yaw_deg=np.degrees(yaw)[None])
            world.step(_STEPS_A_TICK)
            cost += float(world.array("step_delta_v").sum())
        return (time.perf_counter() - begun) / len(poses), cost


if __name__ == "__main__":
    loop = {"small_scenes": small_scenes, "posed_scenes": posed_scenes}[sys.argv[1]]
    for _ in sys.stdin:
        print(json.dumps(loop(sys.argv[2], float(sys.argv[3]))), flush=True)
