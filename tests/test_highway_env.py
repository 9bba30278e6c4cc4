"""`wrap_env` round the real highway-env."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import crushform_gpu as cf

gymnasium = pytest.importorskip("gymnasium")
pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")  # Gymnasium's, on highway-env's spaces and versions
IDLE, LEFT, RIGHT = 1, 0, 2


def make(name="highway-fast-v0", **config):
    pytest.importorskip("highway_env")
    return gymnasium.make(name, config=config)


def staged(env, *others):
    """The ego goes at 25 m/s in lane 1. Others are (class name, metres ahead, metres down the screen, speed)."""
    from highway_env.vehicle import kinematics, objects

    env.reset(seed=0)
    road, ego = env.unwrapped.road, env.unwrapped.vehicle
    for kind, ahead, down, speed in others:
        thing = getattr(kinematics if kind == "Vehicle" else objects, kind)(
            road, ego.position + np.array([ahead, down]), 0, speed
        )
        (road.vehicles if kind == "Vehicle" else road.objects).append(thing)
    return env


def empty_road(wrap=cf.wrap_env, **config):
    return wrap(make(**{"vehicles_count": 0, "initial_lane_id": 1, "duration": 4} | config))


def finish(env, action=IDLE):
    infos, is_over = [], False
    while not is_over:
        *_, terminated, truncated, info = env.step(action)
        infos.append(info)
        is_over, action = terminated or truncated, IDLE
    return infos


@pytest.mark.parametrize("name", ["highway-fast-v0", "merge-v1", "roundabout-v1", "two-way-v0", "u-turn-v1"])
def test_episodes_agree_with_the_flag(name, caplog):
    pytest.importorskip("highway_env")
    from env_crashes import highway_episodes

    episodes = highway_episodes(name, 6)
    assert episodes.is_flagged.any() and episodes.is_on_time.all() and not caplog.text
    assert ((episodes.delta_v > 0) == episodes.is_flagged).all() and ((episodes.hits > 0) == episodes.is_flagged).all()


@pytest.mark.parametrize("rate", [5, 15])
def test_a_rear_end_crash_is_one_hit_of_the_closing_speed_in_whichever_frame(rate):
    env = empty_road(simulation_frequency=rate)
    for ahead in np.linspace(20, 40, 12):
        *earlier, last = finish(staged(env, ("Vehicle", ahead, 0, 5)))
        assert all(info["delta_v"] == 0 and "damage" not in info for info in earlier)
        assert last["crashed"] and last["delta_v"] == pytest.approx(11, rel=0.01)
        assert not any(info["injury_risk"] for info in earlier)
        assert last["injury_risk"] == last["damage"]["injury_risk"] == pytest.approx(0.047, abs=0.005)
        assert (last["damage"]["hits"], last["damage"]["side"]) == (1, "front")


@pytest.mark.parametrize(("action", "down", "side"), [(LEFT, -4, "left"), (RIGHT, 4, "right")])
def test_left_and_right_are_the_drivers(action, down, side):
    others = [("Vehicle", 1.5, down, 25)]
    assert finish(staged(empty_road(simulation_frequency=15), *others), action)[-1]["damage"]["side"] == side


def test_an_obstacle_does_not_yield_and_the_damage_has_settled():
    env = empty_road(lambda env: cf.wrap_env(env, model="van", settings={"world.collision_defer_frames": 120}))
    damage = finish(staged(env, ("Obstacle", 40, 0, 0)))[-1]["damage"]
    assert damage["max_delta_v"] == pytest.approx(27.5, rel=0.01) and damage["panes"]["windshield"] != "intact"
    assert list(damage["parts"].values()).count("detached") == damage["parts_detached"] > 0
    unharmed = finish(staged(env))[-1]["damage"]
    assert {key: type(value) for key, value in unharmed.items()} == {key: type(value) for key, value in damage.items()}
    assert unharmed["jammed"] == dict.fromkeys(damage["jammed"], False)
    assert unharmed["parts"] == dict.fromkeys(damage["parts"], "attached") and unharmed["hits"] == 0


def test_passing_at_15_cm_and_driving_over_a_landmark_are_no_hit():
    infos = finish(staged(empty_road(), ("Vehicle", 30, 2.15, 0), ("Landmark", 50, 0, 0)))
    assert not any(info["delta_v"] for info in infos) and infos[-1]["damage"]["max_dent_cm"] == 0


def test_a_parking_lots_wall_is_a_hit():
    env = cf.wrap_env(make("parking-v0"))
    env.reset(seed=0)
    while not (result := env.step(np.array([1.0, 0.0])))[2]:
        assert result[4]["delta_v"] == 0
    assert 0 < result[4]["delta_v"] < 1.2 * env.unwrapped.vehicle.speed + 2 and result[4]["damage"]["hits"] == 1


def test_with_several_agents_it_is_the_first_ones():
    env = cf.wrap_env(make("intersection-multi-agent-v1", initial_vehicle_count=1, spawn_probability=0))
    env.reset(seed=0)
    first, second = env.unwrapped.controlled_vehicles
    second.position, second.heading, second.speed = first.position + 6 * first.direction, first.heading, 0
    *_, terminated, _, info = env.step((1, 1))
    assert all(terminated) and info["delta_v"] > 2 and info["damage"]["side"] == "front"


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copies_go_their_own_ways(clone):
    env = staged(empty_road(), ("Vehicle", 50, 0, 5))
    env.step(IDLE)
    crashing, swerving = clone(env), clone(env)
    crashed = finish(crashing)[-1]
    wreck = clone(crashing)
    assert crashed["delta_v"] > 10 and finish(swerving, LEFT)[-1]["damage"]["hits"] == 0
    assert wreck.step(IDLE)[4]["damage"] == crashed["damage"] == finish(env)[-1]["damage"]


def test_other_wrappers_inside_may_repeat_steps_and_reset():
    class Twice(gymnasium.Wrapper):
        def step(self, action):
            return first if any((first := self.env.step(action))[2:4]) else self.env.step(action)

    env = empty_road(lambda env: cf.wrap_env(gymnasium.wrappers.Autoreset(Twice(env))))
    assert finish(staged(env, ("Vehicle", 40, 0, 5)))[-1]["damage"]["max_delta_v"] == pytest.approx(11, rel=0.01)
    assert finish(env)[-1]["damage"]["hits"] == 0


VECTOR = """
import sys
import gymnasium as gym
import crushform_gpu as cf

def make():
    return cf.wrap_env(gym.make("highway_env:two-way-v0"))

if __name__ == "__main__":
    envs = gym.vector.AsyncVectorEnv([make] * 2, context=sys.argv[1], autoreset_mode=sys.argv[2])
    envs.reset(seed=0)
    crashes = 0
    for _ in range(20):
        *_, terminated, truncated, info = envs.step([3, 3])
        assert info["_delta_v"].all()
        if (ended := terminated | truncated).any():
            last = info.get("final_info", info)
            assert (last["_damage"] == ended).all() and last["damage"]["panes"]["windshield"][ended].all()
            assert ((last["damage"]["max_delta_v"] > 0) == last["crashed"])[ended].all()
            crashes += (last["delta_v"] > 0).sum()
    envs.close()
    print(crashes, "taichi" in sys.modules)
"""


@pytest.mark.parametrize(("context", "mode"), [("fork", "NextStep"), ("spawn", "SameStep")])
def test_in_an_async_vector_env(tmp_path, context, mode):
    pytest.importorskip("highway_env")
    (tmp_path / "train.py").write_text(VECTOR)
    done = subprocess.run(
        [sys.executable, tmp_path / "train.py", context, mode], capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    crashes, has_taichi = done.stdout.split()[-2:]
    assert int(crashes) >= 4 and has_taichi == "False"


def test_what_cannot_be_wrapped_is_refused():
    for env in (gymnasium.make("CartPole-v1"), gymnasium.vector.SyncVectorEnv([make]), "highway-v0"):
        with pytest.raises(cf.InputError, match="highway-env or MetaDrive"):
            cf.wrap_env(env)
    with pytest.raises(cf.InputError, match="restitution"):
        cf.wrap_env(make(), settings={"world.restitutin": 0}).reset()
