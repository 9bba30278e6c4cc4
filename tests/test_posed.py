"""Vehicles that another simulator moves."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from reference_motion import SEDAN_KG, axes, point_impulse, run_for, wall_at

import crushform_gpu as cf

TWO = [cf.Fleet(posed=True, count=2)]


def play(world, *frames, **keys):
    """Each frame is the x of every posed vehicle, a tenth of a second after the last."""
    for x_m in frames:
        world.set_poses(**{"vehicle": np.arange(np.size(x_m)), "x_m": x_m, "y_m": 0, "yaw_deg": 0} | keys)
        world.step(6)
    return world.table("hits")


@pytest.mark.kernels
@pytest.mark.parametrize("origin", [0, 7e6])
def test_a_first_touch_gives_the_impulses_hits_once(make_world, origin):
    world = make_world(fleet=TWO)
    hits = play(world, *(origin + np.array([x, 6]) for x in range(13)))  # it drives right through
    np.testing.assert_allclose(hits.delta_v, [5.5, 5.5], rtol=1e-3)
    assert hits.side.tolist() == ["front", "rear"]
    np.testing.assert_allclose(world.table("vehicles").x_m - origin, [12, 6], atol=1e-5)


def test_a_touch_between_two_poses_is_found(make_world):
    hits = play(make_world(fleet=TWO), [0, 8], [8, 0])
    np.testing.assert_allclose(hits.delta_v, [88, 88], rtol=1e-3)


def test_given_velocities_overrule_the_move(make_world):
    hits = play(make_world(fleet=TWO), [0, 5], [1, 5], vx=[20, 4], vy=0)
    np.testing.assert_allclose(hits.delta_v, [8.8, 8.8], rtol=1e-3)


def test_the_same_pose_again_is_a_standstill(make_world):
    world = make_world(fleet=TWO)
    assert play(world, [0, 5.6], [1, 5.6], [1, 5.6], [1, 5.6]).empty  # they just touch
    assert not world.table("vehicles").vx.any()


def test_a_second_pose_in_one_step_replaces_the_first(make_world):
    world = make_world(fleet=TWO)
    play(world, [0, 6])
    world.set_poses(vehicle=0, x_m=5, y_m=0, yaw_deg=0)
    assert play(world, [1, 6]).empty and world.table("vehicles").vx[0] == pytest.approx(10)


def test_a_pair_that_has_parted_hits_again_at_once(make_world):
    world = make_world(fleet=TWO)
    for x_m in (0, 10, 0):
        world.set_poses(vehicle=[0, 1], x_m=[x_m, 5], y_m=0, yaw_deg=0)
        world.step(4)
    assert world.array("hits").tolist() == [[2, 2]]


@pytest.mark.kernels
def test_turning_on_the_spot_hits(make_world):
    world = make_world(fleet=TWO, settings={"world.contact_friction": 0})
    for yaw_deg in (0, 20):
        play(world, [0, 1], y_m=[0, 2.2], yaw_deg=[yaw_deg, 0])
    yaw = np.arcsin(1.3 / np.hypot(2.3, 0.9)) - np.arctan2(0.9, 2.3)
    corner = np.array([2.3, 0.9]) @ axes(yaw)
    impulse = point_impulse(np.radians(200) * corner[0], (0, 1), (corner, corner - (1, 2.2)), [SEDAN_KG] * 2, 0.1)
    np.testing.assert_allclose(world.table("hits").delta_v, [impulse / SEDAN_KG] * 2, rtol=0.02)


def test_yaw_takes_the_short_way_round(make_world):
    world = make_world(fleet=TWO)
    for yaw_deg in (179, -179, 541):
        assert play(world, [0, 0], y_m=[0, 2], yaw_deg=[yaw_deg, 0]).empty


def test_appearing_is_neither_a_move_nor_a_hit(make_world):
    world = make_world(fleet=TWO)
    assert not world.table("vehicles").present.any()
    play(world, [0, 1], [0.5, 1])  # overlapped from the start
    play(world, [0, np.nan], present=[True, False])
    play(world, [3, 6])  # in the other's way
    play(world, [3, np.nan], present=[True, False])
    assert play(world, [3, -20]).empty  # on its other side
    assert world.table("vehicles").vx.tolist() == [0, 0]


def test_an_absent_vehicle_touches_nothing_and_keeps_its_damage(make_world):
    world = make_world(fleet=TWO)
    play(world, [0, 5], [1, 5], [-1, 5])
    dents = world.displacement(vehicle=1)
    play(world, [-1, np.nan], [9, np.nan], present=[True, False], y_m=[0, np.nan], yaw_deg=[0, np.nan])
    assert world.array("hits").tolist() == [[1, 1]] and dents.any()
    np.testing.assert_array_equal(world.displacement(vehicle=1), dents)


def test_a_jump_across_the_map_is_an_appearance(make_world):
    assert play(make_world(fleet=TWO), [0, 100], [500, 100]).empty


def test_bad_poses_are_refused(make_world):
    world = make_world(fleet=[cf.Fleet(posed=True), cf.Fleet()])
    with pytest.raises(cf.InputError, match="x_m"):
        world.set_poses(vehicle=0, x_m=np.nan, y_m=0, yaw_deg=0)
    with pytest.raises(cf.InputError, match="not posed"):
        world.collide(vehicle=0, other=1)
    with pytest.raises(cf.InputError, match="cannot be driven"):
        world.drive(vehicle=0, throttle=1)


def test_a_given_size_sets_the_box_and_the_mass(make_world):
    hits = play(make_world(fleet=TWO), [0, 7.5], [1, 7.5], length_m=[9.2, 4.6], width_m=1.8)
    np.testing.assert_allclose(hits.delta_v, [11 / 3, 22 / 3], rtol=1e-3)
    assert hits.x_cm[0] == pytest.approx(460, abs=1)


def test_a_posed_vehicle_is_hit_by_a_wall_and_goes_on(make_world):
    world = make_world(fleet=[cf.Fleet(posed=True)], wall=wall_at(4))
    hits = play(world, *np.arange(8) * 1.5)
    np.testing.assert_allclose(hits.delta_v, [16.5], rtol=1e-3)
    assert world.table("vehicles").x_m[0] == pytest.approx(10.5)


@pytest.mark.parametrize(("least_cm_s", "state"), [(5, "settled"), (2000, "dormant")])
def test_a_posed_vehicle_fells_a_tree_if_it_is_fast_enough_to_arm_it(make_world, least_cm_s, state):
    settings = {"vehicle.tree_arm_min_speed_cm_s": least_cm_s}
    world = make_world(fleet=[cf.Fleet(posed=True)], tree=[cf.Tree(position_m=(5, 0))], settings=settings)
    hits = play(world, *np.arange(30) * 1.5)
    assert hits.other_kind.tolist() == ["tree"] and world.table("trees").state[0] == state


@pytest.mark.parametrize("speed", [2, 15, 30])
def test_a_posed_vehicle_pushes_a_driven_one_with_one_hit(make_world, speed):
    world = make_world(fleet=[cf.Fleet(posed=True), cf.Fleet(position_m=(6, 0), brake=1)])
    hits = play(world, *np.arange(8 if speed > 15 else 25) * speed / 10)
    np.testing.assert_allclose(hits.delta_v, [0.55 * speed] * 2, rtol=1e-3)
    assert np.diff(world.table("vehicles").x_m)[0] > 4


def test_a_driven_vehicle_stops_at_a_posed_one(make_world):
    world = make_world(fleet=[cf.Fleet(posed=True), cf.Fleet(position_m=(-6, 0), speed=10)])
    play(world, 0)
    run_for(world, 1)
    np.testing.assert_allclose(world.table("hits").delta_v, [5.5, 5.5], rtol=0.01)
    assert world.table("vehicles").x_m[0] == 0 and world.table("vehicles").x_m[1] < -4.3


def test_step_delta_v_is_the_cost_of_the_last_call_and_reset_clears_a_scene(make_world):
    world = make_world(scenes=2, fleet=TWO)
    for x_m in (0, 1):
        play(world, [x_m, 5], scene=[[0], [1]])
    np.testing.assert_allclose(world.array("step_delta_v"), np.full((2, 2), 5.5), rtol=1e-3)
    world.reset(scene=1)
    assert (world.array("max_dent_cm") > 0).tolist() == [[True, True], [False, False]]
    assert world.table("vehicles").present.tolist() == [True, True, False, False]
    play(world, [1.5, 5], scene=[[0], [1]])
    assert not world.array("step_delta_v").any()


def test_the_example_runs(backend, capsys):
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "posed_simulator.py"))
    totals = example["main"](scenes=8, seconds=12, backend=backend)
    assert totals["cost"] > 0 and totals["episodes"] > 0 and totals["arrivals"] > 0
    assert "episodes" in capsys.readouterr().out


def test_a_vehicle_that_stops_and_gets_no_further_pose_keeps_its_loose_door(make_world):
    world = make_world(fleet=[cf.Fleet(posed=True)])
    play(world, 0, 5)
    world.apply_hits(target="door_front_left", delta_v=8)
    play(world, 10, 10)
    run_for(world, 4)
    assert world.table("parts").query("part == 'door_front_left'").state.tolist() == ["swinging"]
    assert world._simulation.exchange.counts.moving_parts == 0
