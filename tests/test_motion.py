"""Tyres, controls, dirt and sleep; and the shipped scenarios that move."""

import numpy as np
import pytest
from reference_motion import GRAVITY, ON_ICE, run_for, wall_at

import crushform_gpu as cf


def vehicle(world):
    return world.table("vehicles").iloc[0]


def speeds(world):
    return np.hypot(*world.table("vehicles")[["vx", "vy"]].to_numpy().T)


@pytest.mark.kernels
def test_braking_and_coasting_distances(make_world):
    fleet = [
        cf.Fleet(speed=20, brake=1),
        cf.Fleet(speed=20, brake=1, position_m=(0, 5), settings={"vehicle.tyre_grip": 0.4}),
        cf.Fleet(speed=-20, brake=0.5, position_m=(0, 10), settings={"vehicle.rolling_resistance": 0}),
        cf.Fleet(speed=10, position_m=(0, 15), settings={"vehicle.rolling_resistance": 0.2}),
    ]
    world = make_world(fleet=fleet)
    run_for(world, 6)
    expected = np.array([400 / 0.8, 400 / 0.4, -400 / 0.4, 100 / 0.2]) / (2 * GRAVITY)
    np.testing.assert_allclose(world.table("vehicles").x_m, expected, rtol=0.01)
    assert not speeds(world).any()


@pytest.mark.kernels
def test_throttle_accelerates_up_to_the_top_speed(make_world):
    settings = {"vehicle.max_acceleration": 4, "vehicle.max_speed": 6, "vehicle.rolling_resistance": 0}
    world = make_world(scenes=4, settings=settings)
    world.drive(scene=[0, 1, 2], throttle=[1, 0.5, -1])
    run_for(world, 1)
    np.testing.assert_allclose(world.table("vehicles").vx, [4, 2, -4, 0], atol=1e-3)
    run_for(world, 3)
    np.testing.assert_allclose(world.table("vehicles").vx, [6, 6, -6, 0], atol=0.07)


@pytest.mark.kernels
@pytest.mark.parametrize("steer", [1, -0.5])
def test_slow_steering_follows_the_bicycle_model(make_world, steer):
    world = make_world(fleet=[cf.Fleet(speed=3, steer=steer)], settings={"vehicle.max_steer_degrees": 20})
    run_for(world, 1)
    now, wheelbase = vehicle(world), 2 * np.sqrt((2.3**2 + 0.9**2) / 3)
    forward = now.vx * np.cos(np.radians(now.yaw_deg)) + now.vy * np.sin(np.radians(now.yaw_deg))
    assert np.radians(now.yaw_rate_deg_s) == pytest.approx(forward * np.tan(np.radians(20 * steer)) / wheelbase, 0.02)


def test_cornering_is_limited_by_grip(make_world):
    world = make_world(fleet=[cf.Fleet(speed=30, steer=1)])
    velocities = []
    for _ in range(10):
        world.step(6)
        velocities.append(vehicle(world)[["vx", "vy"]].to_numpy(float))
    assert 0.4 * GRAVITY < np.linalg.norm(np.diff(velocities, axis=0), axis=1).max() / 0.1 <= 0.8001 * GRAVITY


def test_the_brake_holds_against_the_throttle_until_it_is_let_go(make_world):
    world = make_world(fleet=[cf.Fleet(throttle=1, brake=1)])
    run_for(world, 1)
    assert vehicle(world).x_m == 0
    world.drive(brake=0)
    run_for(world, 1)
    assert vehicle(world).vx == pytest.approx(3 - 0.01 * GRAVITY, 0.01)


def test_far_from_the_origin_a_crash_is_the_same(make_world):
    def crash(x, y):
        fleet = [cf.Fleet(position_m=(x, y), speed=15), cf.Fleet(position_m=(x + 9, y + 0.5), yaw_deg=60)]
        world = make_world(fleet=fleet)
        run_for(world, 1)
        return world.table("vehicles")[["x_m", "y_m"]].to_numpy() - (x, y), world.table("hits").delta_v

    for near, far in zip(crash(0, 0), crash(5_000_003.25, -9_000_007.5), strict=True):
        np.testing.assert_allclose(far, near, atol=2e-3)


def test_dirt_grows_with_distance_outlives_repair_and_washes_off(make_world):
    switches = [{}, {"profile.dents": False}, {"vehicle.dirt_and_dents": False}, {"vehicle.dirt_per_km": 500}]
    fleet = [cf.Fleet(speed=20, position_m=(0, 5 * n), settings=own) for n, own in enumerate(switches)]
    world = make_world(fleet=fleet, settings=ON_ICE | {"vehicle.dirt_per_km": 2})
    run_for(world, 1)
    world.apply_hits(target="front", delta_v=5)
    world.repair()
    np.testing.assert_allclose(world.table("vehicles").dirt, [0.04, 0.04, 0, 1], rtol=1e-4)
    world.wash(vehicle=0)
    np.testing.assert_allclose(world.table("vehicles").dirt, [0, 0.04, 0, 1], rtol=1e-4)


@pytest.mark.parametrize("brakes", [True, False])
def test_a_driver_brakes_after_a_crash_unless_told_not_to(make_world, brakes):
    fleet = [cf.Fleet(speed=10, throttle=0.5), cf.Fleet(position_m=(6, 0))]
    world = make_world(fleet=fleet, settings={"vehicle.brakes_after_crash": brakes})
    run_for(world, 2)
    assert (speeds(world) == 0).tolist() == [brakes, brakes]


def test_a_scripted_hit_moves_nothing(make_world):
    world = make_world(wall=wall_at(2.4))
    world.apply_hits(target="front", delta_v=15)
    run_for(world, 0.5)
    assert (vehicle(world).x_m, vehicle(world).vx) == (0, 0)


def shipped(name, backend, **changes):
    world = cf.World(cf.load_scenario(name).replace(**changes), backend)
    world.step(round(world.scenario.duration * 60))
    return world


def test_barrier_gives_one_hit_at_each_speed(backend):
    with shipped("barrier", backend) as world:
        hits = world.table("hits").sort_values("scene")
        np.testing.assert_allclose(hits.delta_v, 1.1 * np.array([2, 4, 6, 8, 10, 12, 15, 18, 21, 25]), rtol=0.02)


def test_t_bone_ends_with_a_caved_door_open_and_glass_on_the_ground(backend):
    with shipped("t-bone", backend) as world:
        doors = world.table("parts").query("vehicle == 0 and part.str.startswith('door') and state == 'swinging'")
        assert ((doors.angle_deg > 40) & (doors.max_cm > 15)).any()
        assert (world.table("shards").state == "resting").sum() >= 30
        assert not speeds(world).any()


def test_pileup_is_over_by_its_end_and_stays_between_its_walls(backend):
    with shipped("pileup", backend, scenes=20) as world:
        assert (speeds(world) > 0.1).mean() < 0.05
        assert world.table("vehicles").y_m.abs().max() < 6
        assert (world.array("hits") > 0).mean() > 0.9


def test_roadside_shows_each_fate_of_a_trunk(backend):
    with shipped("roadside", backend) as world:
        felled, bent, nudged = world.table("trees").lean_deg
        assert felled > 85 and 15 < bent <= 45 and nudged < 1


def test_city_starts_clear_and_has_crashes(backend):
    with shipped("city", backend, duration=1.0) as world:
        assert world.array("hits").shape == (1, 20_000)
        assert (world.array("hits") > 0).sum() > 100
