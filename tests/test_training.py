"""What a training loop asks of a world: new draws, arrays, copies, and child processes."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from reference_motion import wall_at

import crushform_gpu as cf


def between(low, high):
    return {"uniform": [low, high]}


DRAWN = {
    "scenes": 3,
    "fleet": [cf.Fleet(speed=between(12, 20), scale=(between(0.9, 1.1), 1, 1)), cf.Fleet(position_m=(0, 9), speed=16)],
    "wall": [cf.Wall(from_m=(between(5, 7), -3), to_m=(between(5, 7), 3))],
    "tree": [cf.Tree(position_m=(between(5, 7), 9))],
    "hit": [cf.Hit(time=between(0, 0.3), target="left", at="random", delta_v=between(5, 15))],
}
DRAWN_SETTINGS = {
    "profile.stiffness": between(1.5, 3),
    "glass.shards_per_tile": {"choice": [1, 2, 3]},
    "tree.mass_kg": between(200, 600),
    "world.collision_defer_frames": {"choice": [0, 3]},
}


def same(one, other, tables=("vehicles", "damage", "panes", "parts", "trees", "shards"), **keys):
    for name in tables:
        pd.testing.assert_frame_equal(one.table(name, **keys), other.table(name, **keys), check_exact=True)


@pytest.mark.cuda
@pytest.mark.parametrize("settings", [{}, DRAWN_SETTINGS])
def test_a_seed_draws_the_scene_of_a_scenario_with_that_seed(make_world, settings):
    world, untouched = (make_world(**DRAWN, settings=settings) for _ in range(2))
    world.step(30)
    world.reset(scene=[2, 0], seed=[2**40 + 5, 7])
    world.step(40)
    untouched.step(70)
    same(world, untouched, scene=1)
    for scene, seed in ((2, 2**40 + 5), (0, 7)):
        fresh = make_world(**DRAWN, settings=settings, seed=seed)
        fresh.step(40)
        same(world, fresh, scene=scene)
        drawn = world.table("scenes", scene=scene)
        assert drawn.pop("seed").tolist() == [seed] and drawn.equals(fresh.table("scenes", scene=scene))
    world.reset(scene=0)  # as last drawn
    world.step(40)
    same(world, fresh, scene=0)


def test_a_scenes_seed_outlives_a_save_and_a_replay(make_world, backend, tmp_path):
    world = make_world(**DRAWN, settings=DRAWN_SETTINGS)
    world.step(10)
    world.reset(seed=9)
    world.step(10)
    world.save(tmp_path / "world.h5")
    with cf.load_world(tmp_path / "world.h5", backend) as loaded, cf.open_run(tmp_path / "world.h5") as run:
        same(world, run, ("scenes", "trees"))
        for own in (world, loaded):
            own.step(30)
        same(world, loaded)
    world.save(tmp_path / "world.h5")
    cf.replay(tmp_path / "world.h5", tmp_path / "again.h5", scene=1, backend=backend)
    with cf.open_run(tmp_path / "again.h5") as run:
        same(world, run, ("scenes", "damage"), scene=1)


def test_a_bad_seed_is_refused_before_anything_changes(make_world):
    world = make_world(scenes=2, settings={"vehicle.tyre_grip": {"normal": [0.5, 0.3]}}, seed=1)
    world.apply_hits(target="front", delta_v=9)
    for seed in (-1, 0.5, "a", [1, 2, 3], 2**63):
        with pytest.raises(cf.InputError, match="seed"):
            world.reset(seed=seed)
    world.reset(scene=[], seed=[])
    assert world.array("hits").all() and "seed" not in world.table("scenes")
    with pytest.raises(cf.InputError, match="tyre_grip is drawn as -"):
        for seed in range(200):
            world.reset(seed=seed)
    assert world.table("scenes").seed.tolist() == [seed - 1] * 2


def test_array_gives_the_vehicles_columns(make_world, tmp_path):
    world = make_world(**DRAWN)
    world.step(20)
    world.save(tmp_path / "world.h5")
    with cf.open_run(tmp_path / "world.h5") as run:
        for name, column in world.table("vehicles").drop(columns=["name", "model"]).items():
            for own in (world, run):
                np.testing.assert_array_equal(own.array(name), column.to_numpy().reshape(3, 2), strict=True)


@pytest.mark.kernels
def test_a_driven_vehicle_is_placed_without_a_sweep_and_drives_on(make_world):
    world = make_world(fleet=[cf.Fleet(), cf.Fleet(position_m=(20, 0))], wall=wall_at(50))
    world.step(30)
    world.set_poses(vehicle=0, x_m=44, y_m=0, yaw_deg=0, vx=10, vy=0, mass_kg=900)
    assert world.array("x_m").tolist() == [[44, 20]] and world.array("mass_kg")[0, 0] == 900
    world.step(60)
    hits = world.table("hits")
    assert hits.other_kind.tolist() == ["wall"] and hits.delta_v[0] == pytest.approx(11, rel=0.02)
    world.set_poses(vehicle=[0, 1], x_m=[10, 0], y_m=0, yaw_deg=[0, 0], vx=[20, 0], vy=0, present=[True, False])
    world.drive(vehicle=0, brake=0)
    world.step(60)
    assert len(world.table("hits")) == 1 and world.array("x_m")[0, 0] > 29
    world.set_poses(vehicle=0, x_m=0, y_m=5, yaw_deg=90)
    world.step(5)
    assert world.table("vehicles").loc[0, ["x_m", "y_m", "yaw_deg", "vx"]].tolist() == [0, 5, 90, 0]


@pytest.mark.cuda
@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda world: pickle.loads(pickle.dumps(world))])
def test_a_copy_goes_on_as_the_world_does_and_apart_from_it(make_world, duplicate):
    world = make_world(**DRAWN)
    world.step(20)
    with duplicate(world) as other:
        pd.testing.assert_frame_equal(other.step(30), world.step(30), check_exact=True)
        same(world, other)
        other.repair()
    assert world.array("hits").all()
    with pytest.raises(cf.CrushformError, match="closed"):
        duplicate(other)


_FORKS = """
import os, sys
import crushform_gpu as cf

def dent(world):
    world.apply_hits(target="front", delta_v=12)
    return world.array("max_dent_cm").sum()

scenario = cf.Scenario(scenes=1100, fleet=[cf.Fleet()])
world = cf.World(scenario, sys.argv[1])
first = dent(world)
if child := os.fork():
    sys.exit(os.waitpid(child, 0)[1])
for work in (lambda: dent(cf.World(scenario)) == first, lambda: dent(world) > first):
    try:
        print(work())
    except cf.CrushformError as error:
        print(error)
"""


@pytest.mark.kernels
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks a process that has threads")
def test_a_forked_child_works_on_the_cpu_and_is_told_to_use_spawn_on_a_gpu(backend):
    done = subprocess.run([sys.executable, "-c", _FORKS, backend], capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("True" if backend == "cpu" else "start it with spawn") == 2
