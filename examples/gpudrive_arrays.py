"""Crash costs for a batched simulator whose state is arrays shaped (worlds, agents), as GPUDrive's is.

NumPy arrays stand in for the simulator: in each world, agents drive through one crossing from all sides. Run it with
`python examples/gpudrive_arrays.py`.
"""

import numpy as np
import pandas as pd

import crushform_gpu as cf

AGENTS, TICKS, TICK_SECONDS = 16, 91, 0.1


def main(worlds: int = 256, backend: str = "auto") -> tuple[np.ndarray, pd.DataFrame]:
    random, shape = np.random.default_rng(0), (worlds, AGENTS)
    ids = random.permuted(np.tile(np.arange(1000, 1000 + AGENTS), (worlds, 1)), axis=1)
    valid = np.arange(AGENTS) < random.integers(4, AGENTS + 1, (worlds, 1))  # the rest is padding
    yaw, speed = random.uniform(-np.pi, np.pi, shape), random.uniform(4, 16, shape)
    start, length = random.uniform(-120, -20, shape), random.uniform(4, 5.2, shape)

    cost = np.zeros(shape)
    with cf.Tracker(TICK_SECONDS, scenes=worlds, slots=AGENTS, backend=backend) as tracker:
        for tick in range(TICKS):
            along = start + speed * tick * TICK_SECONDS
            x, y = along * np.cos(yaw), along * np.sin(yaw)
            delta_v = tracker.update(ids, x_m=x, y_m=y, yaw_deg=np.degrees(yaw), length_m=length, present=valid)
            cost += delta_v  # (worlds, agents), m/s
            valid &= delta_v == 0  # this simulator removes an agent that has crashed
        tracker.settle()
        damage = tracker.table("damage")  # tracker.reset(scene=...) would now begin the next episodes

    print(damage.nlargest(5, "max_delta_v")[["scene", "id", "max_delta_v", "side", "max_dent_cm", "panes_broken"]])
    return cost, damage


if __name__ == "__main__":
    main()
