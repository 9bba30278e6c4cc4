"""Episodes of wrapped highway-env and MetaDrive environments, beside what the simulators themselves say of them."""

import gymnasium
import numpy as np
import pandas as pd

import crushform_gpu as cf


def highway_episodes(name, count, seed=0):
    """With random actions. A crash `is_on_time` if its first hit comes in the very step that is flagged."""
    env, rows = cf.wrap_env(gymnasium.make(f"highway_env:{name}")), []
    for episode in range(seed, seed + count):
        env.reset(seed=episode)
        env.action_space.seed(episode)
        row, is_over = {"env": name, "is_flagged": False, "delta_v": 0.0, "is_on_time": True}, False
        while not is_over:
            _, _, terminated, truncated, info = env.step(env.action_space.sample())
            if info["crashed"] and not row["is_flagged"]:
                row |= {"is_flagged": True, "is_on_time": info["delta_v"] > 0 and row["delta_v"] == 0}
            row["delta_v"] += info["delta_v"]
            is_over = terminated or truncated
        rows.append(row | {key: info["damage"][key] for key in ("hits", "max_delta_v", "side")})
    env.close()
    return pd.DataFrame(rows)


def make_metadrive(**config):
    """Headless physics needs none of the art that MetaDrive would download at its first start."""
    from metadrive.engine.base_engine import BaseEngine
    from metadrive.envs import MetaDriveEnv

    BaseEngine.try_pull_asset = staticmethod(lambda: None)
    return MetaDriveEnv({"log_level": 50} | config)


def _steering(ego, lane, aside_m):
    """Follows the road, `aside_m` off the middle of a lane."""
    along, across = lane.local_coordinates(ego.position)
    turn = (lane.heading_theta_at(along + 0.3 * ego.speed) - ego.heading_theta + np.pi) % (2 * np.pi) - np.pi
    return float(np.clip(1.5 * turn + 0.15 * (across - aside_m), -1, 1))


def metadrive_episodes(count, seed=0):
    """A driver who never brakes for traffic. `jump` [m/s] is the ego's own change of velocity as it is flagged."""
    config = {"num_scenarios": 20, "map": 2, "traffic_density": 0.2, "traffic_mode": "hybrid", "horizon": 200}
    config |= {"need_inverse_traffic": True, "on_continuous_line_done": False}
    rows, random = [], np.random.default_rng(seed)
    with make_metadrive(**config) as base:
        env = cf.wrap_env(base)
        for episode in range(count):
            env.reset(seed=episode % 20)
            row, is_over = {"is_flagged": False, "delta_v": 0.0}, False
            ego, speed, aside_m = base.agent, random.uniform(7, 22), random.uniform(-1.5, 1.5)
            while not is_over:
                velocity = ego.velocity
                action = [_steering(ego, ego.lane, aside_m), float(ego.speed < speed)]
                _, _, terminated, truncated, info = env.step(action)
                row["is_flagged"] |= info["crash_vehicle"]
                row["delta_v"] += info["delta_v"]
                is_over = terminated or truncated
            if row["is_flagged"]:  # the flag may come as the two only just meet, so see the blow out
                for _ in range(2):
                    base.engine.step_physics_world()
            row["jump"] = float(np.linalg.norm(ego.velocity - velocity))
            rows.append(row | {key: info["damage"][key] for key in ("hits", "max_delta_v", "side")})
    return pd.DataFrame(rows)
