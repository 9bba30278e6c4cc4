"""A sliding contact wears the paint along its track, and a harder one leaves a long shallow dent."""

import numpy as np
import pytest
from reference_motion import KEEPS_DRIVING, run_for

import crushform_gpu as cf

RAIL = [cf.Wall(from_m=(-50, -1.5), to_m=(500, -1.5), height_m=0.8)]


def along_the_right(values):
    """The greatest at each layer of nodes from the rear to the front."""
    return values[:, :2].max(axis=(1, 2))


def dent(world, vehicle=0):
    return np.linalg.norm(world.displacement(vehicle=vehicle), axis=-1)


@pytest.mark.parametrize("degrees", [1, pytest.param(8, marks=pytest.mark.kernels), 12])
def test_a_guard_rail_wears_the_whole_side_without_denting_it(make_world, degrees):
    world = make_world(profile="nhtsa", fleet=[cf.Fleet(speed=15, yaw_deg=-degrees)], wall=RAIL)
    run_for(world, 4 if degrees == 1 else 2.5)
    scratch = world.scratch()
    assert (along_the_right(scratch)[1:] > 0.5).all() and not dent(world).any()
    assert not scratch[:, 4:].any() and not scratch[:, :, -1].any()  # nor the far side, nor the roof
    assert len(world.table("hits")) <= 3 and set(world.table("hits").scrape_side) <= {"right", ""}


@pytest.mark.kernels
def test_a_sideswipe_leaves_a_long_shallow_dent_on_both_cars(make_world):
    world = make_world(fleet=[cf.Fleet(speed=25), cf.Fleet(speed=25, yaw_deg=180, position_m=(5, -1.73))])
    run_for(world, 0.5)
    for vehicle in (0, 1):
        assert (along_the_right(world.scratch(vehicle=vehicle)) > 0.5).all()
        assert (along_the_right(dent(world, vehicle))[3:-3] > 1).all()
    assert (world.array("max_dent_cm") < 8).all() and not world.array("parts_swinging").any()


def test_a_corner_scrapes_only_as_far_as_it_slides(make_world):
    world = make_world(fleet=[cf.Fleet(model="bus"), cf.Fleet(position_m=(-5, -3.4), yaw_deg=20, speed=8)])
    run_for(world, 0.45)
    (hit,) = world.table("hits").query("vehicle == 0").itertuples()
    assert hit.scrape_side == "right" and hit.scrape_from_cm == pytest.approx(hit.x_cm, abs=5)
    assert 60 < hit.scrape_to_cm - hit.scrape_from_cm < 150
    assert not along_the_right(world.scratch())[[0, 1, -2, -1]].any()


def test_a_posed_vehicle_that_drifts_onto_a_rail_is_scraped_and_one_that_keeps_clear_is_not(make_world):
    world = make_world(scenes=2, fleet=[cf.Fleet(posed=True)], wall=RAIL)
    for tick in range(20):
        world.set_poses(x_m=1.5 * tick, y_m=np.maximum(-0.55 - 0.01 * tick, [-0.62, -0.595]), yaw_deg=0)
        world.step(6)
    run_for(world, 0.5)
    assert world.array("hits")[:, 0].tolist() == [1, 0] and (along_the_right(world.scratch()) > 0.5).all()


def test_grinding_along_a_rail_is_a_few_hits(make_world):
    fleet = [cf.Fleet(speed=10, yaw_deg=-3, throttle=1, steer=-0.1)]
    world = make_world(fleet=fleet, wall=RAIL, settings=KEEPS_DRIVING)
    run_for(world, 12)
    assert 1 <= world.array("hits")[0, 0] <= 3 and world.table("vehicles").vx[0] > 5


def test_nothing_scrapes_a_body_whose_dents_are_off(make_world):
    world = make_world(fleet=[cf.Fleet(speed=15, yaw_deg=-8)], wall=RAIL, settings={"profile.dents": False})
    run_for(world, 2)
    assert world.array("hits").all() and not world.scratch().any()


def test_scrapes_run_again_as_a_hit_log(make_world, tmp_path):
    world = make_world(fleet=[cf.Fleet(speed={"sweep": [4, 25]}, yaw_deg=-12)], wall=RAIL)
    run_for(world, 2)
    hits = world.table("hits")
    hits.to_csv(tmp_path / "hits.csv", index=False)
    late = [cf.Hit(time=9, target="roof", delta_v=5)]
    again = make_world(scenes=2, hits=str(tmp_path / "hits.csv"), hit=late)
    run_for(again, 2)
    assert (hits.scrape_depth_cm > 1).any() and (hits.query("scrape_side != ''").delta_v < 0.5).any()
    assert (
        again.table("hits").scrape_to_cm.tolist()
        == hits.query("delta_v > 0.5 or scrape_side != ''").scrape_to_cm.tolist()
    )
    for scene in (0, 1):
        np.testing.assert_array_equal(again.displacement(scene=scene), world.displacement(scene=scene))
        np.testing.assert_array_equal(again.scratch(scene=scene), world.scratch(scene=scene))


@pytest.mark.parametrize(
    ("columns", "values", "message"),
    [
        ("scrape_side", "left", "scrape_from_cm"),
        ("scrape_side,scrape_from_cm,scrape_to_cm,scrape_depth_cm", "roof,0,50,1", "line 2.*scrape_side.*roof"),
        ("scrape_side,scrape_from_cm,scrape_to_cm,scrape_depth_cm", "Left,0,50,-1", "line 2.*negative"),
    ],
)
def test_a_logs_bad_scrape_is_refused(make_world, tmp_path, columns, values, message):
    (tmp_path / "hits.csv").write_text(f"time,target,delta_v,{columns}\n0,left,1,{values}\n")
    with pytest.raises(cf.InputError, match=message):
        make_world(hits=str(tmp_path / "hits.csv"))
