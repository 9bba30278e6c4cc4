"""Walls hold squeezed vehicles, lost parts and shards; and they and trees can stand elsewhere in each scene."""

import numpy as np
import pytest
from reference_motion import ON_ICE, between, run_for, wall_at

import crushform_gpu as cf

BUS = cf.Fleet(model="bus", speed=between(40, 80), position_m=(between(0, 5), 0), yaw_deg=between(-10, 10))
PARKED = {"position_m": (between(15, 17.5), between(-1.5, 1.5)), "yaw_deg": between(0, 360)}
SQUEEZES = {
    "sedans": (PARKED, 1 / 60, "default"),
    "flush": ({"position_m": (between(18.6, 19.09), between(-1.5, 1.5)), "yaw_deg": 90}, 1 / 60, "default"),
    "small": (PARKED | {"scale": between(0.3, 0.7)}, 1 / 60, "default"),
    "long steps": (PARKED, 0.1, "default"),
    "soft": (PARKED | {"scale": between(0.5, 1)}, 1 / 30, "nhtsa"),
}


@pytest.mark.parametrize("name", SQUEEZES)
def test_no_squeezed_car_passes_a_wall_or_takes_the_whole_bus(make_world, name):
    car, seconds, profile = SQUEEZES[name]
    settings = {"world.judge_only": True, "world.step_seconds": seconds}
    world = make_world(scenes=2000, fleet=[BUS, cf.Fleet(**car)], wall=wall_at(20), profile=profile, settings=settings)
    speed = world.table("scenes")["fleet[0].speed"]
    for _ in range(10):
        run_for(world, 0.1)
        assert (world.table("vehicles").x_m < 20).all()
    share = world.array("max_delta_v")[:, 1] / speed  # the bus's whole impulse would be 8 or more
    assert np.median(share) > 0.7 and np.quantile(share, 0.95) < 1.4 and share.max() < 3


@pytest.mark.kernels
def test_a_posed_bus_neither_pushes_a_car_through_a_wall_nor_shoots_it_out(make_world):
    speed = np.linspace(2, 40, 200)
    car = cf.Fleet(position_m=(between(-4, -2.6), between(-1, 1)), yaw_deg=between(0, 360))
    fleet = [cf.Fleet(model="bus", posed=True), car]
    world = make_world(scenes=200, fleet=fleet, wall=wall_at(0), settings={"world.judge_only": True})
    for step in range(90):
        x_m = np.minimum(speed * step / 60 - 13, -6.5)
        world.set_poses(scene=np.arange(200), vehicle=0, x_m=x_m, y_m=0, yaw_deg=0)
        world.step()
        cars = world.table("vehicles").query("vehicle == 1")
        assert (cars.x_m < 0).all() and (np.hypot(cars.vx, cars.vy) < 2.2 * speed).all()
    share = world.array("max_delta_v")[:, 1] / speed
    assert np.median(share) > 0.9 and share.max() < 2.5


@pytest.mark.kernels
def test_a_car_that_touches_the_wall_takes_the_closing_speed_on_each_side(make_world):
    fleet = [cf.Fleet(model="bus", speed=54, position_m=(11, 0)), cf.Fleet(position_m=(19.098, 0), yaw_deg=90)]
    world = make_world(fleet=fleet, wall=wall_at(20))
    run_for(world, 0.5)
    taken = world.table("hits").groupby(["vehicle", "side"]).delta_v.sum()
    np.testing.assert_allclose(taken[[(0, "front"), (1, "left"), (1, "right")]], 1.1 * 54, rtol=0.1)


def test_no_part_of_a_pileup_lands_beyond_its_rails(backend):
    scenario = cf.load_scenario("pileup").replace(
        scenes=300, overrides={"world.judge_only": True, "hinge.break_force": 900}
    )
    with cf.World(scenario, backend) as world:
        world.step(420)
        lost = world.table("parts").query("state == 'detached'")
        assert len(lost) > 1000 and (lost.y_m.abs() > 5.3).any() and (lost.y_m.abs() < 6).all()


@pytest.mark.kernels
def test_a_part_that_is_thrown_into_a_corner_stays_in_it(make_world):
    walls = [cf.Wall(from_m=(-9, 1), to_m=(3, 1)), cf.Wall(from_m=(3, 1), to_m=(3, -9))]
    world = make_world(fleet=[cf.Fleet(speed={"sweep": [0, 3, 6]}, position_m=(-2, 0))], wall=walls)
    world.apply_hits(target="door_front_left", delta_v=[[18] * 3] * 3, scene=[[0], [1], [2]])
    run_for(world, 3)
    lost = world.table("parts").query("state == 'detached' and part == 'door_front_left'")
    assert len(lost) == 3 and (lost.x_m < 3).all() and (lost.y_m < 1).all() and (lost.phase == "lying").all()


@pytest.mark.kernels
@pytest.mark.parametrize(("height_m", "some_clear_it"), [(3, False), (0.3, True)])
def test_shards_fly_over_a_wall_but_not_through_it(make_world, height_m, some_clear_it):
    walls = [cf.Wall(from_m=(500, 500), to_m=(501, 500)), cf.Wall(from_m=(-90, 1.1), to_m=(90, 1.1), height_m=height_m)]
    world = make_world(scenes=4, fleet=[cf.Fleet(speed={"choice": [0, 15]})], wall=walls)
    world.apply_hits(target="window_front_left", delta_v=12)
    for _ in range(12):
        run_for(world, 0.25)
        shards = world.table("shards")
        assert some_clear_it or (shards.y_m < 1.1).all()
    assert (shards.y_m > 1.1).any() == some_clear_it and (shards.y_m > 1.05).mean() > 0.5
    assert (shards.state != "flying").all() and not shards[["vx", "vy"]].to_numpy().any()


def test_a_side_pole_test_has_a_course_that_is_not_the_heading(make_world):
    pole = cf.Tree(species="pole", position_m=(0.3, 1.5))
    world = make_world(fleet=[cf.Fleet(speed=9, course_deg={"sweep": [75, 90]})], tree=[pole], settings=ON_ICE)
    np.testing.assert_allclose(
        world.table("vehicles")[["vx", "vy", "yaw_deg"]], [[2.329, 8.693, 0], [0, 9, 0]], atol=1e-3
    )
    run_for(world, 0.3)
    hits = world.table("hits").groupby("scene").first()
    assert hits.side.tolist() == ["left"] * 2 and (hits.speed.round(3) == 9).all() and hits.pdof_deg[0] > 280
    assert world.table("scenes")["fleet[0].course_deg"].tolist() == [75, 90]


def test_walls_and_trees_take_sweeps_and_draws(make_world, backend):
    wall = cf.Wall(from_m=({"sweep": [4, 8]}, 0), to_m=(30, between(-0.1, 0.1)))
    trees = [cf.Tree(position_m=(between(4, 9), 10)), cf.Tree(position_m=(0, between(40, 45)), count=2)]
    world = make_world(scenes=3, fleet=[cf.Fleet(speed=10, count=2, columns=1, spacing_m=10)], wall=[wall], tree=trees)
    run_for(world, 1)
    scenes, hits, feet = (
        world.table("scenes"),
        world.table("hits").groupby(["other_kind", "scene"]).first(),
        world.table("trees"),
    )
    assert scenes["wall[0].from_m[0]"].tolist() == [4, 4, 4, 8, 8, 8] and scenes["wall[0].to_m[1]"].nunique() == 6
    np.testing.assert_allclose(hits.x_m["wall"], scenes["wall[0].from_m[0]"], atol=0.1)
    np.testing.assert_allclose(feet.query("tree == 0").x_m, scenes["tree[0].position_m[0]"])
    np.testing.assert_allclose(hits.x_m["tree"], scenes["tree[0].position_m[0]"], atol=0.4)
    assert feet.query("tree > 0").y_m.nunique() == 12
    with cf.World(world.scenario, backend, scenes=[4]) as alone:
        assert alone.table("trees").y_m.tolist() == feet.query("scene == 4").y_m.tolist()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"wall": [{"from_m": ({"sweep": [5, 9]}, 5), "to_m": (9, 5)}]}, r"wall\[0\].*longer than 0.*in scene 1"),
        ({"tree": [{"position_m": ({"sweep": [9, 1]}, 0)}]}, "vehicle 0 and tree 0 start overlapping in scene 1"),
        ({"fleet": [{"course_deg": 90}]}, "course_deg.*needs a speed"),
    ],
)
def test_a_place_that_cannot_be_is_refused(make_world, keys, message):
    with pytest.raises(cf.InputError, match=message):
        make_world(**keys)
