"""Settings that are swept or drawn per scene."""

import itertools

import numpy as np
import pytest
from test_jobs_batches import names_in

import crushform_gpu as cf
from crushform_gpu.kernels import launch

DOORS = [cf.Hit(target=f"door_{end}_left", delta_v=6) for end in ("front", "rear")]


def scenario(settings, hits=DOORS, **keys):
    return cf.Scenario(fleet=[cf.Fleet()], hit=hits, duration=0.2, settings=settings, **keys)


def test_sweeps_are_crossed_and_join_with_damage(tmp_path, backend):
    settings = {"profile.stiffness": {"sweep": [1, 2, 3]}, "profile.min_delta_v": {"sweep": [2, 4]}}
    plain = {"profile.noise_amount": 0, "profile.bulge": 0}
    cf.run(scenario(settings | plain, DOORS[:1], scenes=2), tmp_path / "run.h5", backend=backend, batch_scenes=5)
    with cf.open_run(tmp_path / "run.h5") as run:
        joined = run.table("scenes").merge(run.table("damage"), on="scene")
    stiffness, least = joined["profile.stiffness"], joined["profile.min_delta_v"]
    assert list(zip(stiffness, least, strict=True)) == [own[:2] for own in itertools.product([1, 2, 3], [2, 4], "ab")]
    assert (joined.max_dent_cm / (stiffness * (6 - least))).between(0.75, 1.001).all()


def test_a_sweep_of_named_units_leaves_the_others_alone(make_world):
    units = {"door_front_*": {"hinge.swing_threshold": {"sweep": [1, 55]}}}
    world = make_world(hit=DOORS, settings={"hinge.swing_threshold": 50, "units": units})
    world.step(5)
    assert world.table("parts").query("state != 'attached'")[["scene", "part"]].values.tolist() == [
        [0, "door_front_left"]
    ]
    assert world.table("scenes")["door_front_*:hinge.swing_threshold"].tolist() == [1, 55]


def test_a_drawn_scene_is_the_scene_with_that_value_stated(make_world):
    drawn = make_world(scenes=6, hit=DOORS, settings={"profile.stiffness": {"uniform": [1, 5]}})
    drawn.step()
    values = drawn.table("scenes")["profile.stiffness"]
    assert values.is_unique and values.between(1, 5).all()
    stated = make_world(scenes=6, hit=DOORS, settings={"profile.stiffness": values[4]})
    stated.step()
    assert drawn.displacement(scene=4).any() and np.array_equal(
        drawn.displacement(scene=4), stated.displacement(scene=4)
    )


def test_a_sweep_compiles_nothing(tmp_path, backend):
    hits = [cf.Hit(target=target, delta_v=25) for target in ("windshield", "door_front_left", "front")]
    loose = {"hinge.detach_mean_threshold": 1}  # so that the plain run, too, needs every kernel
    cf.run(scenario(loose, [*hits, *DOORS]), tmp_path / "plain.h5", backend=backend)
    compiled = dict(launch.compile_seconds)
    settings = {"profile.stiffness": {"sweep": [3, 4]}, "glass.break_delta_v": {"uniform": [10, 20]}}
    cf.run(scenario(settings, [*hits, *DOORS], scenes=7), tmp_path / "swept.h5", backend=backend)
    assert compiled and launch.compile_seconds == compiled


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"glass.crack_delta_v": {"sweep": [2, 8]}, "glass.break_delta_v": {"sweep": [12, 6]}},
            r"break_delta_v \(6\) must exceed glass.crack_delta_v \(8\) \(in scene 3\)",
        ),
        ({"profile.noise_amount": {"sweep": [0, 2]}}, "noise_amount"),
        ({"profile.lattice_margin": {"sweep": [5, 10]}}, "cannot be drawn or swept"),
        ({"units": {"wing_*": {"hinge.swing_threshold": {"sweep": [1, 2]}}}}, "wing_"),
    ],
)
def test_invalid_sweeps_are_refused_before_any_work(tmp_path, settings, message):
    with pytest.raises(cf.InputError, match=message):
        cf.run(scenario(settings), tmp_path / "run.h5")
    assert names_in(tmp_path) == []
