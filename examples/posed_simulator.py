"""A batched driving simulator that moves its own agents and asks Crushform what their crashes cost.

The simulator here is a toy: agents cross a junction from four sides without looking. Run it with
`python examples/posed_simulator.py`.
"""

import numpy as np

import crushform_gpu as cf

AGENTS = 8  # slots in a scene; an agent that leaves frees its slot
TICK_SECONDS, STEPS_A_TICK = 0.1, 6  # the simulator runs at 10 Hz and the engine at 60
ROAD_M, LANE_M = 30.0, 2.0  # from the junction to the edge of the map, and to the middle of a lane
ARRIVALS_A_SECOND = 0.3  # for each free slot
WRECKED = 8.0  # [m/s] a hit this hard ends its scene's episode


def main(scenes: int = 256, seconds: float = 30.0, backend: str = "auto") -> dict[str, float]:
    random = np.random.default_rng(0)
    shape = (scenes, AGENTS)
    yaw = np.arange(AGENTS) % 4 * np.pi / 2
    present, along_m, speed = np.zeros(shape, bool), np.zeros(shape), np.zeros(shape)
    totals = {"arrivals": 0.0, "episodes": 0.0, "cost": 0.0}

    scenario = cf.Scenario(
        scenes=scenes,
        fleet=[cf.Fleet(model="sedan", count=AGENTS, posed=True)],
        settings={"world.judge_only": True},  # no shards
        record=cf.Record(history=False),  # memory stays flat however long it runs
    )
    with cf.World(scenario, backend) as world:
        for _ in range(round(seconds / TICK_SECONDS)):
            # A slot is absent for at least one tick between two agents, or the newcomer would sweep across the map.
            arrives = ~present & (random.random(shape) < ARRIVALS_A_SECOND * TICK_SECONDS)
            along_m = np.where(arrives, -ROAD_M, along_m + speed * TICK_SECONDS)
            speed = np.where(arrives, random.uniform(5, 20, shape), speed)
            present = (present | arrives) & (along_m < ROAD_M)
            scene, vehicle = np.nonzero(arrives)
            world.repair(scene=scene, vehicle=vehicle)  # a slot keeps its last agent's damage

            world.set_poses(
                scene=np.arange(scenes)[:, None],
                vehicle=np.arange(AGENTS),
                x_m=along_m * np.cos(yaw) + LANE_M * np.sin(yaw),
                y_m=along_m * np.sin(yaw) - LANE_M * np.cos(yaw),
                yaw_deg=np.degrees(yaw),
                present=present,
            )
            world.step(STEPS_A_TICK)
            cost = world.array("step_delta_v")  # (scenes, agents), m/s

            is_over = cost.max(axis=1) >= WRECKED
            world.reset(scene=np.flatnonzero(is_over))
            present[is_over] = False
            totals["arrivals"] += len(scene)
            totals["episodes"] += int(is_over.sum())
            totals["cost"] += float(cost.sum())

    print("{arrivals:,.0f} agents, {episodes:,.0f} episodes ended by a wreck, cost {cost:,.0f} m/s".format(**totals))
    return totals


if __name__ == "__main__":
    main()
