"""`wrap_env` round the real MetaDrive."""

import numpy as np
import pytest

import crushform_gpu as cf

pytest.importorskip("metadrive")
import gymnasium
from env_crashes import make_metadrive, metadrive_episodes


def drive_at(env, ahead, left, yaw_deg=0, kind=None):
    """The ego rolls at 15 m/s towards something that stands. Returns each step's info."""
    from metadrive.component.vehicle.vehicle_type import DefaultVehicle

    env.reset(seed=0)
    engine, ego = env.unwrapped.engine, env.unwrapped.agent
    place, yaw = ego.position + np.array([ahead, left]), np.radians(yaw_deg)
    if kind:
        other = engine.spawn_object(kind, position=place, heading_theta=yaw, lane=ego.lane)
    else:
        other = engine.spawn_object(DefaultVehicle, vehicle_config={}, position=place, heading=yaw)
    infos, is_over = [], False
    while not is_over:
        if len(infos) < 6:
            ego.set_velocity([15, 0])
        *_, terminated, truncated, info = env.step([0, 0.01])
        infos.append(info)
        is_over = terminated or truncated
    engine.clear_objects([other.id])
    return infos


def straight_road(**config):
    return make_metadrive(map="SS", traffic_density=0, horizon=25, random_spawn_lane_index=False, **config)


def test_episodes_agree_with_the_flag(caplog):
    episodes = metadrive_episodes(8)
    assert episodes.is_flagged.sum() >= 4 and not caplog.text
    assert ((episodes.delta_v > 0) == episodes.is_flagged).all() and ((episodes.hits > 0) == episodes.is_flagged).all()


@pytest.mark.parametrize("ends", [True, False])
def test_a_crash_is_judged_from_before_it_and_counts_once(ends):
    with straight_road(crash_vehicle_done=ends) as base:
        env = cf.wrap_env(base)
        for ahead in np.linspace(18, 19.5, 6):
            infos = drive_at(env, ahead, 0)
            first = next(info for info in infos if info["crash_vehicle"])
            assert first["delta_v"] == pytest.approx(0.55 * 15, rel=0.1)
            assert sum(info["delta_v"] for info in infos) < first["delta_v"] + 1.5
            assert infos[-1]["damage"]["side"] == "front" and not any("damage" in info for info in infos[:-1])


def test_sides_near_misses_and_cones():
    from metadrive.component.static_object.traffic_object import TrafficCone

    with straight_road() as base:
        env = cf.wrap_env(base)
        for left in (-1, 1):
            damage = drive_at(env, 20, left * 1.2)[-1]["damage"]
            assert np.sign(damage["left_mean_cm"] - damage["right_mean_cm"]) == left
        assert drive_at(env, 20, base.agent.WIDTH + 0.15)[-1]["damage"]["hits"] == 0
        last = drive_at(env, 20, 0, kind=TrafficCone)[-1]
        assert last["crash_object"] and last["damage"]["hits"] == 0


def make_wrapped():
    return cf.wrap_env(make_metadrive(map="SS", traffic_density=0, horizon=3))


def test_in_an_async_vector_env():
    envs = gymnasium.vector.AsyncVectorEnv([make_wrapped], context="spawn")
    envs.reset(seed=0)
    infos = [envs.step(np.zeros((1, 2)))[4] for _ in range(7)]
    envs.close()
    assert ["damage" in info for info in infos] == [False, False, True, False, False, False, True]
    assert infos[-1]["damage"]["panes"]["windshield"].tolist() == ["intact"]


def test_several_agents_are_refused():
    from metadrive import MultiAgentRoundaboutEnv

    with pytest.raises(cf.InputError, match="one agent"):
        cf.wrap_env(MultiAgentRoundaboutEnv({"log_level": 50}))
