"""Crashes that a simulator has already resolved, and its own word for them."""

import numpy as np
import pandas as pd
import pytest
from reference_motion import SEDAN_KG, wall_at

import crushform_gpu as cf

TWO = [cf.Fleet(posed=True, count=2)]
TIMES = np.arange(16) / 10
PHASES = np.array([0.001, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.999])  # of the impact between two poses


def bounce(speed, at, times=TIMES, masses=(1, 1), restitution=0.1):
    """x and vx (times, ..., 2) of a car that strikes a standing one at a time."""
    shares = (1 + restitution) * np.array([-masses[1], masses[0]]) / sum(masses)
    since = np.subtract.outer(times, at)[..., None]
    velocity = np.array([speed, 0]) + speed * shares * (since > 0)
    return np.array([0, 4.6]) + velocity * since, velocity


def play(world, x_m, vx=None, steps=6, **keys):
    """(times, scenes, vehicles) of x, and of any keyword that has as many axes."""
    for n, x in enumerate(x_m):
        own = {name: value[n] if np.ndim(value) == np.ndim(x_m) else value for name, value in keys.items()}
        own |= {} if vx is None else {"vx": vx[n], "vy": 0}
        world.set_poses(**{"x_m": x, "y_m": 0, "yaw_deg": 0} | own)
        world.step(steps)
    return world.table("hits")


@pytest.mark.kernels
@pytest.mark.parametrize("has_velocities", [False, True])
@pytest.mark.parametrize("speed", [3, 16, 40])
def test_a_bounce_between_two_poses_is_one_crash_judged_from_before_it(make_world, speed, has_velocities):
    x, vx = bounce(speed, 0.5 + PHASES / 10)
    hits = play(make_world(scenes=len(PHASES), fleet=TWO), x, vx if has_velocities else None)
    assert hits.sort_values(["scene", "vehicle"]).side.tolist() == ["front", "rear"] * len(PHASES)
    np.testing.assert_allclose(hits.delta_v, 0.55 * speed, rtol=0.02)
    np.testing.assert_allclose(hits.query("vehicle == 0").speed, speed, rtol=0.02)


@pytest.mark.parametrize(("rate", "restitution"), [(60, 0.1), (30, 0), (10, 0), (10, 0.8), (2, 0.1)])
def test_at_any_rate_and_bounce(make_world, rate, restitution):
    x, _ = bounce(20, (4 + PHASES) / rate, np.arange(12) / rate, restitution=restitution)
    hits = play(make_world(scenes=len(PHASES), fleet=TWO), x, steps=60 // rate)
    np.testing.assert_allclose(hits.delta_v, [11] * 2 * len(PHASES), rtol=0.03)


def test_a_given_mass_counts_and_stays_until_another_is_given(make_world):
    x, _ = bounce(16, 0.5 + PHASES / 10, masses=(1, 19))
    world = make_world(scenes=len(PHASES), fleet=TWO)
    play(world, x[:1], mass_kg=[1000, 19000])
    hits = play(world, x[1:], length_m=4.6, width_m=1.8).sort_values(["scene", "vehicle"])
    np.testing.assert_allclose(hits.delta_v, [17.6 * 0.95, 17.6 * 0.05] * len(PHASES), rtol=0.02)
    play(world, x[-1:], mass_kg=[0, 3000])
    np.testing.assert_allclose(world.array("mass_kg")[0], [SEDAN_KG, 3000], rtol=1e-4)


@pytest.mark.kernels
def test_faces_that_are_a_little_askew_take_nearly_the_whole_blow(make_world):
    x = np.multiply.outer(TIMES[:5], [15, -15]) + np.array([0, 12])
    hits = play(make_world(fleet=TWO), x, yaw_deg=[0, 182])
    np.testing.assert_allclose(hits.delta_v, [16.5, 16.5], rtol=0.1)  # the first corner alone gives 12.2


def test_a_bounce_off_a_wall_is_a_hit(make_world):
    x, _ = bounce(15, 0.5 + PHASES / 10, masses=(1, 1e9))
    hits = play(make_world(scenes=len(PHASES), fleet=[cf.Fleet(posed=True)], wall=wall_at(2.3)), x[..., 0])
    np.testing.assert_allclose(hits.delta_v, [16.5] * len(PHASES), rtol=0.02)


def test_a_struck_car_strikes_the_next_in_the_very_next_move(make_world):
    x, _ = bounce(16, 0.55)
    again = np.maximum(TIMES - 0.65, 0) * 8.8 * 0.55
    x = np.column_stack([x[:, 0], x[:, 1] - again, 9.2 + 0.88 + again])[:9]
    hits = play(make_world(fleet=[cf.Fleet(posed=True, count=3)]), x)
    np.testing.assert_allclose(hits.query("vehicle == 2").delta_v, [4.84], rtol=0.15)


@pytest.mark.parametrize("has_velocities", [False, True])
@pytest.mark.parametrize("rate", [1, 10, 60])
@pytest.mark.parametrize("braking", [9, 11, 1e4])
def test_braking_hard_to_a_stop_just_behind_another_car_is_no_hit(make_world, braking, rate, has_velocities):
    times, gaps = np.arange(5 * rate + 1) / rate, np.resize([0.01, 0.05, 0.15], len(PHASES))
    left = np.maximum(np.subtract.outer(3 + PHASES / rate, times).T, 0)  # [s] until it stands
    slowing = np.minimum(left, 20 / braking)
    x = -gaps - braking * slowing**2 / 2 - 20 * (left - slowing)
    x, vx = np.stack([x, np.full_like(x, 4.6)], -1), np.stack([braking * slowing, 0 * x], -1)
    assert play(make_world(scenes=len(PHASES), fleet=TWO), x, vx if has_velocities else None, 60 // rate).empty


@pytest.mark.parametrize(
    ("follower", "leader"),
    [([11, 11, 12, 8, 4, 2], [4, 4, 0, 2.5, 3.2, 4]), ([17, 17, 17, 9, 1, 0], [0, 0, 0, 2, 4, 4])],
)
def test_two_seconds_of_braking_behind_a_car_that_pulls_away_is_no_bounce(make_world, follower, leader):
    """Speeds at 1 Hz. Over two moves they change by more than tyres could give in one."""
    vx = np.transpose([follower, leader])[:, None].repeat(3, axis=1)
    x = vx.cumsum(axis=0, dtype=float)
    x[..., 1] += (x[..., 0] - x[..., 1]).max(axis=0) + 4.6 + np.array([0.3, 1, 2.5])
    assert play(make_world(scenes=3, fleet=TWO), x, vx, steps=60).empty


def test_at_1_hz_a_car_is_not_taken_to_have_gone_on_speeding_up(make_world):
    world, vx = make_world(fleet=TWO), np.array([[0, 0], [0, 0], [3, 0]])
    x = vx.cumsum(axis=0) + np.array([0, 7.8])
    play(world, x, vx, steps=60)
    world.collide(vehicle=0, other=1)
    hits = play(world, x[-1:], 0 * vx[-1:], steps=60)
    assert len(hits) == 2 and 3 <= hits.speed.max() < 3.7


def test_passing_at_15_cm_is_no_hit_even_with_noise(make_world):
    rng = np.random.default_rng(0)
    x = np.multiply.outer(TIMES - 0.8, rng.uniform(-30, 30, (200, 2))) + rng.normal(0, 0.02, (len(TIMES), 200, 2))
    assert play(make_world(scenes=200, fleet=TWO), x, y_m=np.array([0, 1.95]) + rng.normal(0, 0.01, x.shape)).empty


@pytest.mark.kernels
def test_a_move_faster_than_200_m_s_is_an_appearance(make_world, caplog):
    world = make_world(fleet=TWO)
    assert play(world, np.array([[0, 50], [1, 50], [102, 50], [103, 50]])).empty and not caplog.text
    assert play(world, np.array([[0, 50], [25, 50], [52, 50]])).empty
    assert "200 m/s" in caplog.text and world.counts["poses_too_fast"] == 2


@pytest.mark.parametrize("has_velocities", [False, True])
@pytest.mark.parametrize("at", [1, 5])
def test_an_instant_lane_change_is_gentle(make_world, caplog, at, has_velocities):
    x = np.multiply.outer(TIMES, [25, 25]) + np.array([0, 0.5])
    y = np.multiply.outer(np.arange(len(TIMES)) < at, [3.2, 0])
    hits = play(make_world(fleet=TWO), x, 0 * x + 25 if has_velocities else None, y_m=y)
    assert hits.side.tolist() == ["right", "left"] and not caplog.text
    np.testing.assert_allclose(hits.delta_v, 0.55, atol=0.06)


def test_a_car_that_has_been_sliding_sideways_strikes_at_that_speed(make_world):
    y = np.multiply.outer(TIMES, [20, 0]) - np.array([9, 0])
    np.testing.assert_allclose(play(make_world(fleet=TWO), 0 * y, y_m=y).delta_v, [11, 11], rtol=0.01)


def test_a_velocity_that_disagrees_with_the_move_gets_one_notice(make_world, caplog):
    x, vx = bounce(16, 0.55)
    play(make_world(fleet=TWO), x, vx)
    assert not caplog.text
    play(make_world(fleet=TWO), x, vx * 3.6)
    assert caplog.text.count("disagree with its move") == 1


@pytest.mark.kernels
@pytest.mark.parametrize("when", ["before", "with", "after", "always"])
@pytest.mark.parametrize("gap", [-0.5, 0.4, 1.2])
def test_a_simulators_word_makes_one_crash_whenever_it_comes(make_world, when, gap):
    """The striker stops dead, and the other does not stir."""
    world = make_world(fleet=TWO)
    for n in range(10):
        if (when, n) == ("before", 4) or (when, n) == ("after", 5):
            world.collide(vehicle=0, other=1)
            world.step(0)
        world.set_poses(x_m=[-1.6 * max(4 - n, 0) - gap, 4.6], y_m=0, yaw_deg=0)
        if (when, n) == ("with", 4) or (when == "always" and n >= 4):
            world.collide(vehicle=[0, 1], other=[1, 0])
        world.step(6)
    hits = world.table("hits")
    assert hits.side.tolist() == ["front", "rear"]
    np.testing.assert_allclose(hits.delta_v, 8.8, rtol=0.01)


@pytest.mark.parametrize("gone", [[False, True], [True, False], [True, True]])
def test_a_party_may_leave_in_the_step_of_its_crash(make_world, gone):
    world = make_world(fleet=TWO)
    x = np.multiply.outer(TIMES[:5], [20, 4]) + np.array([0, 10.5])
    assert play(world, x[:4]).empty
    world.set_poses(x_m=x[4], y_m=0, yaw_deg=0, present=np.logical_not(gone))
    world.collide(vehicle=0, other=1)
    world.step(6)
    np.testing.assert_allclose(world.table("hits").delta_v, [8.8, 8.8], rtol=0.01)


def test_the_word_for_two_that_do_not_close_is_a_gentle_hit_and_outlives_a_save(make_world, backend, tmp_path):
    world = make_world(scenes=2, fleet=TWO)
    play(world, np.multiply.outer(TIMES[:3], np.full((2, 2), 20)), y_m=[[0, 2]])
    world.collide(scene=1, vehicle=1, other=0)
    world.save(tmp_path / "world.h5")
    with cf.load_world(tmp_path / "world.h5", backend) as loaded:
        loaded.step()
        hits = loaded.table("hits")
        loaded.save(tmp_path / "later.h5")
    assert hits.scene.tolist() == [1, 1] and hits.side.tolist() == ["left", "right"]
    np.testing.assert_allclose(hits.delta_v, 0.55, atol=0.06)
    assert cf.replay(tmp_path / "later.h5", tmp_path / "again.h5", scene=1, backend=backend)["vehicle_hit"] == 2


def test_a_word_that_cannot_be_right_is_refused_or_noticed(make_world, caplog):
    world = make_world(fleet=TWO)
    for other, message in ((0, "itself"), (2, "vehicle 2"), (0.5, "whole numbers")):
        with pytest.raises(cf.InputError, match=message):
            world.collide(vehicle=0, other=other)
    world.collide(vehicle=0, other=1)
    assert world.step().empty and "no pose" in caplog.text


def test_a_world_that_is_saved_between_any_two_poses_finds_the_same(make_world, backend, tmp_path):
    x, _ = bounce(16, 0.5 + PHASES / 10)
    world = make_world(scenes=len(PHASES), fleet=TWO)
    play(world, x[:6])
    world.save(tmp_path / "world.h5")
    with cf.load_world(tmp_path / "world.h5", backend) as loaded:
        pd.testing.assert_frame_equal(play(loaded, x[6:]), play(world, x[6:]), check_exact=True)


@pytest.mark.parametrize("has_velocities", [False, True])
def test_pymunks_crashes_at_10_hz(make_world, has_velocities):
    pytest.importorskip("pymunk")
    from pymunk_crashes import crashes

    poses, first, summed = crashes(300, substeps=12)
    world = make_world(scenes=len(first), fleet=TWO)
    for _, own in poses.groupby("time"):
        keys = {"vx": own.vx, "vy": own.vy} if has_velocities else {}
        world.set_poses(
            scene=own.scene, vehicle=own.id, x_m=own.x, y_m=own.y, yaw_deg=own.yaw_deg, mass_kg=own.mass_kg, **keys
        )
        world.step(6)
    hits = world.table("hits").groupby(["scene", "vehicle"]).total_delta_v
    assert (np.abs(hits.first().to_numpy().reshape(-1, 2) / first - 1) < 0.15).all(axis=1).mean() >= 0.97
    assert (hits.sum().to_numpy().reshape(-1, 2) < 1.2 * summed + 1).all(axis=1).mean() >= 0.99  # none counts twice


def logged(make_world, path, poses, **keys):
    """The hits of a table of poses, read as a log."""
    poses.to_csv(path, index=False)
    world = make_world(traffic=cf.Traffic(tracks=path), **keys)
    world.step(round(60 * poses.time.max()) + 1)
    return world.table("hits")


@pytest.mark.kernels
@pytest.mark.parametrize("has_velocities", [False, True])
def test_a_log_and_live_poses_give_the_same_crashes(make_world, tmp_path, has_velocities):
    pytest.importorskip("pymunk")
    from pymunk_crashes import crashes

    poses = crashes(40, seed=1, substeps=12)[0].drop(columns=["mass_kg", *([] if has_velocities else ["vx", "vy"])])
    from_log = logged(make_world, tmp_path / "tracks.csv", poses, profile="default")
    world = make_world(scenes=40, fleet=TWO)
    for _, own in poses.groupby("time"):
        keys = {"vx": own.vx, "vy": own.vy} if has_velocities else {}
        world.set_poses(scene=own.scene, vehicle=own.id, x_m=own.x, y_m=own.y, yaw_deg=own.yaw_deg, **keys)
        world.step(6)
    live, from_log = (hits.groupby(["scene", "vehicle"]).first() for hits in (world.table("hits"), from_log))
    assert len(live) == 80 and live.side.equals(from_log.side)
    np.testing.assert_allclose(from_log.delta_v, live.delta_v, rtol=0.02, atol=0.05)


@pytest.mark.parametrize("has_velocities", [False, True])
def test_a_log_finds_a_bounce_at_its_own_time(make_world, tmp_path, caplog, has_velocities):
    x, vx = bounce(16, 0.5 + PHASES / 10)
    time, scene, vehicle = np.indices(x.shape).reshape(3, -1)
    poses = pd.DataFrame({"time": time / 10, "scene": scene, "id": vehicle, "x": x.ravel(), "y": 0, "yaw_deg": 0})
    poses = poses.assign(length=4.6, width=1.8, **({"vx": vx.ravel(), "vy": 0} if has_velocities else {}))
    hits = logged(make_world, tmp_path / "tracks.csv", poses).sort_values(["scene", "vehicle"])
    assert hits.side.tolist() == ["front", "rear"] * len(PHASES) and not caplog.text
    np.testing.assert_allclose(hits.delta_v, 8.8, rtol=0.02)
    np.testing.assert_allclose(hits.time[::2], 0.5 + PHASES / 10, atol=1.01 / 60)
    if has_velocities:
        hits = logged(make_world, tmp_path / "tracks.csv", poses.assign(vx=poses.vx * 3.6))
        np.testing.assert_allclose(hits.delta_v, [8.8] * 2 * len(PHASES), rtol=0.02)
        assert "disagree with the move" in caplog.text


@pytest.mark.parametrize(("rate", "speed"), [(10, 2.3), (5, 4), (2, 10), (1, 20)])
def test_a_jump_that_only_the_two_together_make_sudden_is_undone_once(make_world, rate, speed):
    x, vx = bounce(speed, np.array([4.5]) / rate, np.arange(9) / rate)
    np.testing.assert_allclose(play(make_world(fleet=TWO), x, vx, 60 // rate).delta_v, [0.55 * speed] * 2, rtol=0.01)


@pytest.mark.parametrize("has_velocities", [False, True])
def test_two_blows_of_a_chain_in_one_move(make_world, caplog, has_velocities):
    x, vx = bounce(20, 0.51, TIMES[:7])
    again = np.maximum(TIMES[:7] - 0.51 - 0.3 / 11, 0)
    x = np.column_stack([x[:, 0], x[:, 1] - 6.05 * again, 9.5 + 6.05 * again])
    vx = np.column_stack([vx[:, 0], vx[:, 1] - 6.05 * (again > 0), 6.05 * (again > 0)])
    hits = play(make_world(fleet=[cf.Fleet(posed=True, count=3)]), x, vx if has_velocities else None)
    np.testing.assert_allclose(hits.query("vehicle == 2").delta_v, [6.05], rtol=0.01 if has_velocities else 0.15)
    assert not caplog.text


@pytest.mark.parametrize("rate", [30, 60])
def test_jittery_positions_lose_no_hard_crash(make_world, rate):
    rng = np.random.default_rng(0)
    x, _ = bounce(15, rng.uniform(0.6, 0.7, 200), np.arange(rate) / rate)
    world = make_world(scenes=200, fleet=TWO)
    play(world, x + rng.normal(0, 0.01, x.shape), steps=60 // rate, y_m=rng.normal(0, 0.01, x.shape))
    assert (np.abs(world.array("max_delta_v")[:, 0] / 8.25 - 1) < 0.35).mean() >= 0.97


def test_a_bounce_off_a_far_heavier_vehicle_than_it_is_taken_for(make_world):
    x, _ = bounce(16, 0.5 + PHASES / 10, masses=(1, 30))
    np.testing.assert_allclose(play(make_world(scenes=len(PHASES), fleet=TWO), x).delta_v, [8.8] * 18, rtol=0.05)


@pytest.mark.parametrize("has_velocities", [False, True])
@pytest.mark.parametrize(("speeds", "gap"), [([25, 10], 0), ([25, 10], 0.1), ([15, -1], 0)])
def test_a_simulator_that_freezes_both_at_the_touch(make_world, speeds, gap, has_velocities):
    before = np.minimum(np.subtract.outer(TIMES, 0.5 + PHASES / 10), 0)[..., None]
    x, vx = before * speeds + np.array([-gap, 4.6]), (before < 0) * speeds
    hits = play(make_world(scenes=len(PHASES), fleet=TWO), x, vx if has_velocities else None)
    np.testing.assert_allclose(hits.delta_v, [0.55 * (speeds[0] - speeds[1])] * 18, rtol=0.1)


def test_one_odd_move_in_a_log_gives_way_to_its_velocities(make_world, tmp_path, caplog):
    x = np.column_stack([5 * TIMES + 15 * (TIMES > 0.55), 0 * TIMES + 10])
    poses = pd.DataFrame({"time": TIMES.repeat(2), "id": [0, 1] * len(x), "x": x.ravel(), "vx": [5, 0] * len(x)})
    hits = logged(make_world, tmp_path / "tracks.csv", poses.assign(y=0, vy=0, yaw_deg=0, length=4.6, width=1.8))
    assert "disagree with the move" in caplog.text
    np.testing.assert_allclose(hits.delta_v, play(make_world(fleet=TWO), x, 0 * x + [5, 0]).delta_v, rtol=1e-3)
