"""Oblique crashes: every blow is a hit at its own place, with its whole force, at any step."""

import numpy as np
import pytest
from reference_motion import KEEPS_DRIVING, ON_ICE, between, run_for, wall_at

import crushform_gpu as cf

JUDGE_ONLY, MODELS = {"world.judge_only": True}, ["sedan", "van", "bus"]
AT_TRUNKS = {"model": MODELS, "speed": between(5, 30), "yaw_deg": between(-12, 12), "position_m": (0, between(-1, 1))}
CRASHES = {
    "wall": {"fleet": [cf.Fleet(model=MODELS, speed=between(8, 30), yaw_deg=between(0, 80))], "wall": wall_at(6.3)},
    "pole": {"fleet": [cf.Fleet(**AT_TRUNKS)], "tree": [cf.Tree(species="pole", position_m=(7, 0))]},
    "each other": {
        "fleet": [
            cf.Fleet(model=MODELS, speed=between(8, 30), position_m=(-13, between(-3, 3))),
            cf.Fleet(model=[*MODELS, "sedan"], speed=between(0, 8), yaw_deg=between(0, 360)),
        ]
    },
}


def velocities(world):
    return world._simulation.state.bodies.first(world.array("hits").size)["velocity"].astype(float)


def summed(world, column):
    hits, shape = world.table("hits"), world.array("hits").shape
    return np.bincount(hits.scene * shape[1] + hits.vehicle, hits[column], np.prod(shape))


def changes_of_velocity(world, steps):
    """[m/s] (steps, vehicles)."""
    found = [velocities(world)]
    for _ in range(steps):
        world.step()
        found.append(velocities(world))
    world._simulation.end()
    return np.linalg.norm(np.diff(found, axis=0), axis=-1)


@pytest.mark.parametrize("name", CRASHES)
@pytest.mark.parametrize(("friction", "column"), [(0, "delta_v"), (0.3, "total_delta_v")])
def test_on_ice_the_hits_add_up_to_every_change_of_velocity(make_world, name, friction, column):
    world = make_world(
        scenes=1500, settings=JUDGE_ONLY | ON_ICE | {"world.contact_friction": friction}, **CRASHES[name]
    )
    given = changes_of_velocity(world, 150).sum(axis=0)
    share = summed(world, column)[given > 0.5] / given[given > 0.5]
    assert len(share) > 1000 and np.mean(np.abs(share - 1) < 0.15) > 0.995


@pytest.mark.parametrize("name", CRASHES)
def test_on_tyres_the_hits_hold_every_jolt_and_no_more_than_the_contacts_gave(make_world, name):
    world = make_world(scenes=1500, settings=JUDGE_ONLY, **CRASHES[name])
    bodies, count, pushes = world._simulation.state.bodies, world.array("hits").size, []
    for _ in range(150):
        world.step()
        pushes.append(np.linalg.norm(bodies.first(count)["last_delta_v"][:, :2], axis=1))
    world._simulation.end()
    pushes, hits = np.array(pushes), summed(world, "total_delta_v")
    jolts, crashed = np.where(pushes > 0.25, pushes, 0).sum(axis=0), pushes.max(axis=0) > 0.5
    assert np.mean(((hits > 0.85 * jolts) & (hits < 1.01 * pushes.sum(axis=0)))[crashed]) > 0.99


def test_halving_the_step_moves_99_percent_of_sums_by_under_5_percent(make_world):
    sums = []
    for seconds in (1 / 60, 1 / 120):
        settings = JUDGE_ONLY | {"world.step_seconds": seconds}
        worlds = [make_world(scenes=2000, settings=settings, **keys) for keys in CRASHES.values()]
        for world in worlds:
            run_for(world, 4)
        sums.append(np.concatenate([summed(world, "delta_v") for world in worlds]))
    coarse, fine = np.array(sums)[:, np.max(sums, axis=0) > 0]
    assert len(fine) > 6000 and np.mean(np.abs(coarse - fine) < 0.05 * fine) > 0.99


@pytest.mark.kernels
def test_a_bus_that_meets_a_wall_with_its_nose_slaps_it_with_its_tail(make_world):
    world = make_world(fleet=[cf.Fleet(model="bus", speed=29, yaw_deg=73)], wall=wall_at(3.3))
    run_for(world, 0.7)
    nose, tail, *_ = world.table("hits").itertuples()
    assert nose.x_cm > 550 and tail.x_cm < -400 and tail.patch_width_cm < 400
    assert [nose.delta_v, tail.delta_v] == pytest.approx([3.2, 2.5], abs=0.3) and nose.crash != tail.crash
    assert world.array("rear_max_cm")[0, 0] > 4


def test_a_posed_vehicle_that_never_leaves_the_wall_slaps_it_too(make_world):
    world = make_world(fleet=[cf.Fleet(posed=True, model="bus")], wall=[cf.Wall(from_m=(-50, 0), to_m=(90, 0))])
    for tick, (yaw_deg, depth) in enumerate([(-12, -0.4), (-12, 0.02), (-8, 0.02), (-4, 0.02), (0.5, 0.05)]):
        reach = 6 * abs(np.sin(np.radians(yaw_deg))) + 1.25 * np.cos(np.radians(yaw_deg))
        world.set_poses(x_m=2.0 * tick, y_m=reach - depth, yaw_deg=yaw_deg)
        world.step(6)
    blows = world.table("hits").query("delta_v > 0")
    assert (blows.x_cm / 600).round().tolist() == [1, -1] and (blows.delta_v > 1).all()


@pytest.mark.kernels
def test_the_whole_force_of_a_t_bone_between_moving_cars(make_world):
    fleet = [cf.Fleet(speed=20, position_m=(-1, 0)), cf.Fleet(position_m=(0, 3.6), yaw_deg=-90, speed=8)]
    world = make_world(fleet=fleet, settings=ON_ICE)
    before = velocities(world)
    run_for(world, 0.07)
    change = velocities(world) - before
    run_for(world, 0.15)
    hits = world.table("hits").groupby("vehicle").first()
    assert hits[["speed", "other_speed"]].to_numpy().tolist() == [[20, 8], [8, 20]]
    np.testing.assert_allclose(hits.delta_v, abs(change[:, 1]), rtol=0.02)
    np.testing.assert_allclose(hits.total_delta_v, hits.delta_v * np.hypot(1, 0.3), rtol=0.005)
    np.testing.assert_allclose(hits.pdof_deg, np.degrees(np.arctan(0.3)) + np.array([270, 0]), atol=0.5)
    assert hits.clock.tolist() == [10, 1] == world.table("damage").clock.tolist()


def test_a_given_hit_has_the_force_that_it_was_given(make_world):
    world = make_world(fleet=[cf.Fleet(speed=7)])
    world.apply_hits(target=["front", "right", "rear", "left", "roof"], delta_v=6)
    hits = world.table("hits")
    np.testing.assert_allclose(hits.pdof_deg, [0, 90, 180, 270, np.nan], atol=1e-3)
    assert hits[["total_delta_v", "speed", "other_speed"]].drop_duplicates().to_numpy().tolist() == [[6, 7, 0]]


OVERLAPS_CM = np.arange(-0.1, 71, 1.0)


@pytest.mark.parametrize("moved_by", [pytest.param("driver", marks=pytest.mark.kernels), "poses", "log"])
def test_corners_give_way_by_degrees(make_world, tmp_path, moved_by):
    y_m = 1.8 - OVERLAPS_CM / 100
    if moved_by == "driver":
        other = cf.Fleet(speed=25, yaw_deg=180, position_m=(5, {"sweep": y_m.tolist()}))
        world = make_world(fleet=[cf.Fleet(speed=25), other], settings=JUDGE_ONLY)
        run_for(world, 0.5)
    elif moved_by == "poses":
        world = make_world(scenes=len(y_m), fleet=[cf.Fleet(posed=True, count=2)], settings=JUDGE_ONLY)
        for x in np.arange(-4, 6, 2.5):
            world.set_poses(x_m=[[x, -x]], y_m=np.column_stack([0 * y_m, y_m]), yaw_deg=[[0, 180]])
            world.step(6)
    else:
        rows = [
            f"{n:02}{car},{tick / 10},{sign * (2.5 * tick - 4)},{20 * n + (sign < 0) * y},{90 - 90 * sign},4.6,1.8\n"
            for tick in range(4) for n, y in enumerate(y_m) for car, sign in (("a", 1), ("b", -1))
        ]  # fmt: skip
        (tmp_path / "tracks.csv").write_text("id,time,x,y,yaw_deg,length,width\n" + "".join(rows))
        world = make_world(traffic=cf.Traffic(tracks=str(tmp_path / "tracks.csv")), settings=JUDGE_ONLY)
        run_for(world, 0.5)
    delta_v = summed(world, "delta_v")[::2]
    assert delta_v[0] == 0 and 0 < delta_v[3] < 2 and delta_v[10] < 6 and (delta_v[41:] > 24).all()
    # The sum also has the tails, which swing into each other unless they have passed by then.
    hardest = np.diff(world.array("max_delta_v").ravel()[::2])
    assert hardest.min() > -0.5 and hardest.max() < 1.3 and np.abs(np.diff(delta_v)).max() < 3
    sideswipe = world.table("hits").query("delta_v == @delta_v[1]" if moved_by == "log" else "scene == 5").iloc[0]
    assert (sideswipe.side, sideswipe.scrape_side) == ("left", "left")
    assert sideswipe.scrape_to_cm - sideswipe.scrape_from_cm > 400


def test_a_slow_corner_holds(make_world):
    world = make_world(fleet=[cf.Fleet(speed=1), cf.Fleet(position_m=(4.7, 1.65), brake=1)])
    run_for(world, 3)
    assert world.table("hits").side.tolist() == ["front", "rear"] and world.table("vehicles").x_m[0] < 0.5


LEANING = {
    "wall": {"fleet": [{"yaw_deg": between(-80, 80)}], "wall": wall_at(8)},
    "pole": {"fleet": [{"position_m": (0, between(-0.7, 0.7))}], "tree": [cf.Tree(species="pole", position_m=(7, 0))]},
    "car": {"fleet": [{}, {"position_m": (9, between(-1, 1)), "yaw_deg": between(0, 180), "throttle": 0, "brake": 1}]},
}


@pytest.mark.parametrize("name", LEANING)
def test_leaning_on_the_throttle_at_any_angle_gives_no_stream_of_hits(make_world, name):
    fleet = [cf.Fleet(**{"model": MODELS, "throttle": 1} | keys) for keys in LEANING[name]["fleet"]]
    fleet[1:] = [cf.Fleet(**keys) for keys in LEANING[name]["fleet"][1:]]
    world = make_world(scenes=90, settings=JUDGE_ONLY | KEEPS_DRIVING, **LEANING[name] | {"fleet": fleet})
    run_for(world, 15)
    hits = world.array("hits")[:, 0]
    assert hits.max() <= 5 and 1 <= np.median(hits) <= 2
