"""A scene's bits depend on nothing but the scene: not on threads, other scenes, resets beside it, or a checkpoint."""

import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest
from reference_motion import between, wall_at

import crushform_gpu as cf
from crushform_gpu._engine.setup import constants

TABLES = ("vehicles", "hits", "events", "parts", "panes", "trees", "shards", "damage")


def pileup(is_large):
    """Driven and posed vehicles, walls and trunks; in scenes that try every pair, or in scenes that use the grid."""
    lanes = {"count": 24 if is_large else 6, "columns": 3, "spacing_m": (8, 3), "yaw_deg": {"normal": [0, 3]}}
    fleet = [
        cf.Fleet(posed=True, count=2),
        cf.Fleet(position_m=(between(-1, 1), 0), speed=between(5, 30), **lanes),
        cf.Fleet(model="van", position_m=(26, between(0, 3)), yaw_deg=between(0, 180)),
        cf.Fleet(position_m=(34, between(0, 3)), yaw_deg=between(0, 180)),
    ]
    trees = [cf.Tree(position_m=(21, 0), count=2, columns=1, spacing_m=6), cf.Tree(species="pole", position_m=(30, 3))]
    walls = [cf.Wall(from_m=(40, -30), to_m=(38, 40))]
    settings = {"tree.respawn_delay_seconds": 2, "tree.respawn_check_interval_seconds": 0.3}
    return cf.Scenario(scenes=20 if is_large else 50, seed=3, fleet=fleet, tree=trees, wall=walls, settings=settings)


def play(world, ticks):
    for tick in ticks:
        scene = world.scenes[:, None]
        y_m = (tick * (0.8 + scene / 20) - 8) * np.array([1, 0.7])
        present = (tick + scene + np.array([0, 5])) % 11 > 0
        world.set_poses(scene=scene, vehicle=[0, 1], x_m=[18, 24], y_m=y_m, yaw_deg=90 + tick, present=present)
        world.step(6)
    return world


def digests(world, scene=None, tables=TABLES):
    found = {}
    for name in tables:
        table = world.table(name, scene=scene)
        numbers = np.ascontiguousarray(table.select_dtypes("floating").to_numpy(float))
        found[name] = hashlib.sha256(numbers.tobytes() + table.to_csv(index=False).encode()).hexdigest()
    return found


def play_with_a_second_wind(world):
    """Among others, sleepers have been parked by the time that they are repaired, driven and struck again."""
    play(world, range(45))
    world.repair(vehicle=4)
    world.drive(vehicle=[2, 3], throttle=1, brake=0)
    return play(world, range(25))


@pytest.mark.parametrize("is_large", [False, True])
def test_a_scene_alone_is_the_same_as_among_others(backend, is_large):
    with play_with_a_second_wind(cf.World(pileup(is_large), backend)) as together:
        assert together._simulation.exchange.counts.listed < together.array("hits").size - 50
        kinds = set(together.table("events").kind)
        assert kinds >= {"tree_yielded", "tree_settled", "part_detached", "part_stop_hit", "pane_broken"}
        with play_with_a_second_wind(cf.World(pileup(is_large), backend, scenes=[9])) as alone:
            assert digests(alone) == digests(together, 9)


@pytest.mark.kernels
def test_a_short_pileup_alone_is_the_same_as_among_others(backend):
    scenario, tables = pileup(True).replace(scenes=3), ("vehicles", "hits", "events")
    with cf.World(scenario, backend) as together, cf.World(scenario, backend, scenes=[1]) as alone:
        assert digests(play(alone, range(5)), 1, tables) == digests(play(together, range(5)), 1, tables)
        assert len(alone.table("hits")) > 10


@pytest.mark.kernels
def test_a_posed_bus_ploughs_a_heap_into_a_wall_the_same_way_twice(backend):
    """Its islands are large, and their contacts are found in any order."""
    cars = cf.Fleet(count=3, columns=3, spacing_m=2.6, position_m=(-7, 0), yaw_deg=between(84, 96))
    fleet = [cf.Fleet(model="bus", posed=True), cars]
    scenario = cf.Scenario(scenes=12, fleet=fleet, wall=wall_at(0), settings={"world.judge_only": True})

    def run():
        with cf.World(scenario, backend) as world:
            for step in range(45):
                world.set_poses(scene=world.scenes, vehicle=0, x_m=step * 0.3 - 16, y_m=0, yaw_deg=0)
                world.step()
            assert (world.array("hits")[:, 1:] > 0).all()
            return digests(world, tables=("vehicles", "hits"))

    assert run() == run()


@pytest.mark.parametrize("is_large", [False, True])
def test_a_small_worlds_serial_kernels_give_the_bits_of_the_threaded_ones(backend, monkeypatch, is_large):
    def run(most_vehicles):
        monkeypatch.setattr(constants, "MOST_IN_A_SMALL_WORLD", most_vehicles)
        with cf.World(pileup(is_large), backend) as world:
            return digests(play_with_a_second_wind(world))

    assert run(0) == run(10**6)


def test_one_thread_and_two_give_the_same_bits():
    def run(threads):
        environment = os.environ | {"CRUSHFORM_THREADS": str(threads)}
        return subprocess.run([sys.executable, __file__], env=environment, capture_output=True, text=True, check=True)

    assert run(1).stdout == run(2).stdout != ""


@pytest.mark.parametrize("is_large", [pytest.param(False, marks=pytest.mark.cuda), True])
def test_reset_leaves_other_scenes_bits_alone_and_starts_its_own_afresh(backend, is_large):
    scenario = pileup(is_large).replace(scenes=3)
    with cf.World(scenario, backend) as plain, cf.World(scenario, backend) as disturbed:
        play(disturbed, range(20)).reset(scene=1)
        play(disturbed, range(20, 40))
        assert digests(disturbed, [0, 2]) == digests(play(plain, range(40)), [0, 2])
        with play(cf.World(scenario, backend), range(20, 40)) as fresh:
            states = ("vehicles", "parts", "panes", "trees", "damage")
            assert digests(disturbed, 1, states) == digests(fresh, 1, states)


@pytest.mark.cuda
def test_a_world_saved_in_mid_crash_goes_on_the_same(backend, tmp_path):
    with play(cf.World(pileup(True).replace(scenes=2), backend), range(9)) as world:
        world.save(tmp_path / "half.h5")
        with cf.load_world(tmp_path / "half.h5", backend) as restored:
            assert digests(play(restored, range(9, 35))) == digests(play(world, range(9, 35)))


if __name__ == "__main__":
    constants.MOST_IN_A_SMALL_WORLD = 0
    for is_large in (False, True):
        print(digests(play(cf.World(pileup(is_large).replace(scenes=40 - 20 * is_large), "cpu"), range(20))))
