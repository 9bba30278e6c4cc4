"""A shard's closed-form path against small steps of the same rules, and the impacts that a pane reports."""

import h5py
import numpy as np
import pytest
from reference_shards import GRAVITY, RIGID, fly
from scipy.spatial.transform import Rotation

PLACE, VELOCITY, ROTATION = ["x_m", "y_m", "z_m"], ["vx", "vy", "vz"], ["qx", "qy", "qz", "qw"]
STEP = 1 / 60


@pytest.fixture
def start(make_world):
    """`start(**shard_settings)`: a world whose rear window has just thrown its granules, and their table."""

    def throw(pane="rear_window", step_seconds=STEP, **settings):
        world = make_world(settings=RIGID | {"shards": settings, "world.step_seconds": step_seconds})
        world.apply_hits(target=pane, delta_v=15)
        world.step()
        return world, world.table("shards")

    return throw


@pytest.mark.kernels
@pytest.mark.parametrize(("bounce", "friction"), [(0.3, 0.6), (0.6, 0.05)])
def test_settle_agrees_with_small_steps(backend, bounce, friction):
    from crushform_gpu._engine.device.flights import whereabouts
    from crushform_gpu.kernels import runtime
    from crushform_gpu.kernels.constants import Ground
    from crushform_gpu.kernels.state import Flight

    runtime.start(backend)
    random, count = np.random.default_rng(5), 200
    position, velocity = random.uniform([-2, -2, 0.5], [2, 2, 2], (count, 3)), random.uniform(-3, 3, (count, 3))
    velocity[:, 0] *= 5
    half = random.uniform(0.002, 0.02, (count, 1)) * [3, 3, 1]
    flights = Flight.rows(count, position=position, velocity=velocity, rotation=(1, 0, 0, 0), half=half)
    times = {"lifetime_seconds": 100, "rest_seconds": 50, "sink_seconds": 1, "collision_delay_seconds": 0.1}
    grounds = Ground.rows(count, **times, bounce=bounce, friction=friction)
    for age in (0.5, 1.0, 1.5, 2.0):
        poses = whereabouts(flights, grounds, np.full(count, age))
        position, velocity, _ = fly(position, velocity, half[:, 2], bounce, friction, 0.5)
        np.testing.assert_allclose(poses["position"], position, atol=3e-3, rtol=1e-3)  # the small steps' own error
        # A shard within a small step of a bounce is on either side of it.
        assert (np.abs(poses["velocity"] - velocity).max(axis=1) < 0.02).mean() > 0.97
        assert np.isfinite(poses.view("f4")).all() and not velocity[poses["state"] == 1].round(2).any()


@pytest.mark.kernels
def test_a_shard_spins_evenly_in_the_air_and_then_lies_flat(start):
    world, first = start("windshield")
    world.step(12)
    spin = np.radians(first[["spin_x", "spin_y", "spin_z"]].to_numpy(float))
    expected = Rotation.from_rotvec(spin * 0.2) * Rotation.from_quat(first[ROTATION].to_numpy(float))
    found = Rotation.from_quat(world.table("shards")[ROTATION].to_numpy(float))
    assert (found * expected.inv()).magnitude().max() < 2e-3
    corners = np.indices((2, 2, 2)).reshape(3, -1).T - 0.5
    for _ in range(25):
        world.step(4)
        shards = world.table("shards")
        up = Rotation.from_quat(shards[ROTATION].to_numpy(float)).as_matrix()[:, 2]
        heights = (
            shards.z_m.to_numpy()[:, None] + up * shards[["scale_x", "scale_y", "scale_z"]].to_numpy() @ corners.T / 100
        )
        assert heights.min() > -1e-4
    assert (shards.state == "resting").all() and np.abs(up[:, 2]).min() > 0.9999


def test_the_settings_of_bounce_and_friction_reach_the_shards(start):
    world, first = start(bounce=0.5, friction=0.1)
    world.step(90)
    position, _, _ = fly(first[PLACE], first[VELOCITY], first.scale_z.to_numpy() / 200, 0.5, 0.1, 1.5)
    np.testing.assert_allclose(world.table("shards")[["x_m", "y_m"]], position[:, :2], atol=3e-3)


def test_the_path_does_not_depend_on_the_length_of_a_step(start):
    (fine, _), (coarse, _) = start(step_seconds=0.01), start(step_seconds=0.1)
    fine.step(70)
    coarse.step(7)
    np.testing.assert_allclose(fine.table("shards")[PLACE], coarse.table("shards")[PLACE], atol=1e-5)


def test_nothing_meets_the_ground_before_the_collision_delay(start):
    world, first = start(collision_delay_seconds=1.5)
    world.step(60)
    np.testing.assert_allclose(world.table("shards").z_m, first.z_m + first.vz - GRAVITY / 2, atol=1e-4)
    world.step(31)
    assert (world.table("shards").z_m > 0).all()


@pytest.mark.parametrize(("settings", "rest", "sink"), [({}, 3, 1), ({"rest_seconds": 0.5, "sink_seconds": 2}, 0.5, 2)])
def test_a_shard_rests_sinks_and_goes(start, settings, rest, sink):
    world, first = start(shard_scale=1 / 64, **settings)
    states, heights = [], []
    while len(shard := world.table("shards")):
        states.append(shard.state[0])
        heights.append(shard.z_m[0])
        world.step(6)
    assert list(dict.fromkeys(states)) == ["flying", "resting", "sinking"]
    assert states.count("resting") == pytest.approx(rest * 10, abs=1)
    assert states.count("sinking") == pytest.approx(sink * 10, abs=1)
    assert (np.diff(heights[states.index("sinking") :]) < 0).all() and heights[-1] < -0.7 * first.scale_z[0] / 200


def test_no_shard_outlives_its_lifetime_or_is_stored_after_it(start, tmp_path):
    world, _ = start(lifetime_seconds=0.25)
    world.step(14)
    assert len(world.table("shards")) == 64
    world.step()
    assert world.table("shards").empty and world.step(120).empty
    world.save(tmp_path / "run.h5")
    with h5py.File(tmp_path / "run.h5") as file:
        assert not len(file["state/flights/mesh"]) and not world._simulation.shards.pages


@pytest.mark.kernels
@pytest.mark.parametrize(("cooldown", "least"), [(0.25, 100), (0.05, 300), (0, 50)])
def test_a_pane_reports_its_fastest_impact_once_a_cooldown(start, cooldown, least):
    world, first = start(debris_impact_cooldown_seconds=cooldown, debris_min_impulse_per_kg=least)
    events = world.step(150)
    # Impacts in closed form, since a small step could put one in the next frame.
    falling = np.sqrt(first.vz**2 + 2 * GRAVITY * (first.z_m - first.scale_z / 200)).to_numpy(float)
    time, fastest = (first.vz.to_numpy(float) + falling) / GRAVITY, {}
    while (is_loud := falling >= least / 100).any():
        for step, speed in zip(1 + (time[is_loud] // STEP).astype(int), falling[is_loud], strict=True):
            fastest[step] = max(speed, fastest.get(step, 0))
        falling = falling * 0.3
        time = time + 2 * falling / GRAVITY
    expected = []
    for step in sorted(fastest):
        if not expected or step - expected[-1] >= round(cooldown / STEP):
            expected.append(step)
    assert len(expected) > 1 and set(events.kind) == {"shard_impact"}
    assert np.rint(events.time / STEP).tolist() == expected
    np.testing.assert_allclose(events.value, [fastest[step] for step in expected], rtol=1e-4)
