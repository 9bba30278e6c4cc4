"""Loose parts: the pendulum and its stops, tearing, the hold, the fall, and sinking away."""

import numpy as np
import pytest
from reference_motion import GRAVITY, ON_ICE, between, corners, period_of, run_for, separation, wall_at
from scipy.spatial.transform import Rotation

import crushform_gpu as cf
from crushform_gpu._engine.setup.shapes import surface_of

DOOR = "door_front_left"
STAYS_ON = {"hinge.detach_mean_threshold": 59, "hinge.detach_pin_threshold": 59}
COMES_OFF = {"units": {DOOR: {"hinge.detach_mean_threshold": 1}}}


def part(world, name=DOOR, vehicle=0):
    return world.table("parts").query("part == @name and vehicle == @vehicle")


def events(world, kind, name=DOOR):
    return world.table("events").query("kind == @kind and unit == @name")


def of_part(name=DOOR, **settings):
    return {"units": {name: {f"hinge.{key}": value for key, value in settings.items()}}}


def knock(world, name=DOOR):
    world.apply_hits(vehicle=0, target=name, delta_v=5)
    return world


def door_geometry(world):
    """[m] from the pin to its centre of mass, seen from above; and [m^2] its inertia per kg about the pin."""
    model = world._simulation.setup.plan.kinds[0].model
    number, surface = [own.name for own in model.parts].index(DOOR), surface_of(model)
    arm = (surface.part_centre[number] - model.parts[number].hinge.pin)[:2] / 100
    return arm, arm @ arm + np.trace(surface.part_spread[number][:2, :2]) / 1e4


def test_a_small_swing_has_the_period_of_theory(make_world):
    """Under steady braking a door hangs forwards from its pin, as a pendulum hangs under gravity."""
    settings = of_part(open_angle=300, swing_damping=3, spring_open_deg_s=60) | {"vehicle.tyre_grip": 0.5}
    world = make_world(fleet=[cf.Fleet(speed=100, brake=1)], settings=settings)
    arm, inertia = door_geometry(world)
    run_for(knock(world), 2)
    hanging, angles = np.degrees(np.arctan2(arm[1], arm[0])) % 360, []
    for _ in range(45):
        world.step(8)
        angles.append(part(world).angle_deg.item() - hanging)
    expected = 2 * np.pi / np.sqrt(0.5 * GRAVITY * np.linalg.norm(arm) / inertia - 1.5**2)
    assert period_of(angles[10:], 8 / 60) == pytest.approx(expected, 0.01)


@pytest.mark.kernels
def test_a_hood_springs_up_and_falls_shut_with_the_speed_that_it_had(make_world):
    world = knock(
        make_world(settings=of_part("hood", swing_damping=0, spring_open_deg_s=100, stop_restitution=0.5)), "hood"
    )
    highest = 0
    for _ in range(30):
        world.step(4)
        highest = max(highest, part(world, "hood").angle_deg.item())
    first, second, *_ = events(world, "part_stop_hit", "hood").value
    assert 3 < highest < 20 and part(world, "hood").angle_deg.item() == 0
    assert second / first == pytest.approx(0.5, abs=0.12)


def test_a_door_springs_open_by_its_speed_over_its_damping(make_world):
    world = knock(make_world(settings=of_part(spring_open_deg_s=80, swing_damping=2)))
    run_for(world, 10)
    assert part(world).angle_deg.item() == pytest.approx(40, abs=1) and events(world, "part_stop_hit").empty
    assert not world._simulation.exchange.counts.moving_parts


@pytest.mark.parametrize("feedback", [pytest.param(True, marks=pytest.mark.kernels), False])
def test_a_door_slams_between_its_stops(make_world, feedback):
    settings = of_part(open_angle=40, swing_damping=0, stop_restitution=0.5, slam_feedback_tag="Bang")
    world = knock(make_world(settings=settings | {"vehicle.impact_feedback": feedback}))
    run_for(world, 2)
    slams, speed = events(world, "part_stop_hit"), np.radians(150) * np.linalg.norm(door_geometry(world)[0])
    np.testing.assert_allclose(slams.value, speed * np.array([1, 0.5, 0.25]), rtol=1e-3)
    np.testing.assert_allclose(slams.time, np.array([1, 3, 7]) * 40 / 150, atol=0.05)
    assert set(slams.tag) == {"Bang" if feedback else ""}


def test_a_resting_door_shuts_when_the_car_pulls_away_and_opens_when_it_brakes(make_world):
    world = knock(make_world())
    run_for(world, 10)
    world.drive(throttle=1)
    run_for(world, 5)
    assert part(world).angle_deg.item() < 5
    world.drive(throttle=0, brake=1)
    world.drive(steer=-0.3)
    run_for(world, 1.5)
    assert events(world, "part_stop_hit").time.max() > 15


def rammed_with_a_loose_door(make_world, seconds=1 / 60, gap_m=15, **hinge):
    """The door hangs shut when the car meets a wall at 10 m/s."""
    settings = of_part(spring_open_deg_s=0, **hinge) | ON_ICE | {"world.step_seconds": seconds}
    world = knock(make_world(fleet=[cf.Fleet(speed=10)], wall=wall_at(2.3 + gap_m), settings=settings))
    run_for(world, 1.6)
    return events(world, "part_detached")


@pytest.mark.parametrize("seconds", [pytest.param(1 / 60, marks=pytest.mark.kernels), 1 / 240])
def test_force_tears_by_the_impulse_spread_over_a_sixtieth_at_any_step(make_world, seconds):
    (tear,) = rammed_with_a_loose_door(make_world, seconds).itertuples()
    assert tear.cause == "force" and tear.value == pytest.approx(22 * np.hypot(11 * 60, GRAVITY), 0.01)


def test_torque_tears_and_zero_never_does(make_world):
    assert rammed_with_a_loose_door(make_world, break_force=0, break_torque=300).cause.tolist() == ["torque"]
    assert rammed_with_a_loose_door(make_world, break_force=0, break_torque=0).empty
    assert rammed_with_a_loose_door(make_world, part_mass=10).empty


def test_nothing_tears_in_the_settle_time(make_world):
    assert rammed_with_a_loose_door(make_world, gap_m=5).empty
    assert len(rammed_with_a_loose_door(make_world, gap_m=5, swing_settle_time=0.3)) == 1


def test_travel_shakes_a_part_off_after_the_settle_time_and_its_opening_counts(make_world):
    world = knock(make_world(settings=of_part(shake_off_travel={"sweep": [0, 30, 200]})))
    run_for(world, 5)
    (lost,) = events(world, "part_detached").itertuples()
    assert (lost.scene, lost.cause) == (1, "shake") and lost.time == pytest.approx(1, abs=0.04)


def test_a_part_torn_off_between_two_cars_waits_until_the_other_has_gone(make_world):
    fleet = [cf.Fleet(), cf.Fleet(position_m=(0.4, 4), yaw_deg=-90, speed=6)]
    world = make_world(fleet=fleet, settings=COMES_OFF | {"world.restitution": 0})
    run_for(world, 5)
    assert part(world)[["state", "phase"]].to_numpy().tolist() == [["detached", "held"]]
    assert part(world).z_m.item() > 0.5
    world.drive(vehicle=1, throttle=-1, brake=0)
    run_for(world, 2.5)
    assert part(world).phase.item() == "lying"


@pytest.mark.kernels
def test_the_hold_margin_acts(make_world):
    settings = of_part(detach_mean_threshold=1, torn_part_hold_margin={"sweep": [20, 60]})
    world = knock(make_world(fleet=[cf.Fleet(), cf.Fleet(position_m=(0, 2.3))], settings=settings))
    run_for(world, 2)
    assert part(world).phase.tolist() == ["lying", "held"]


@pytest.mark.parametrize(("speed", "phase"), [(15, "held"), (-15, "falling"), (1, "falling")])
def test_a_vehicle_closing_fast_holds_a_part(make_world, speed, phase):
    other = cf.Fleet(position_m=(0.4, 6), yaw_deg=-90, speed=speed)
    world = knock(make_world(fleet=[cf.Fleet(), other], settings=COMES_OFF))
    world.step(4)
    assert part(world).phase.item() == phase


@pytest.mark.parametrize("model", [pytest.param("sedan", marks=pytest.mark.kernels), "van", "bus"])
def test_every_fallen_part_lies_on_the_ground_clear_of_its_body(make_world, model):
    fleet = [cf.Fleet(model=model, yaw_deg=between(0, 360))]
    world = make_world(scenes=6, fleet=fleet, settings={"hinge.detach_mean_threshold": 0.01})
    kind = world._simulation.setup.plan.kinds[0]
    for own in kind.model.parts:
        world.apply_hits(target=own.name, delta_v=3)
    run_for(world, 5)
    yaw, parts = np.radians(world.table("vehicles").yaw_deg), world.table("parts")
    assert (parts.phase == "lying").all()
    boxes = dict(zip([own.name for own in kind.model.parts], surface_of(kind.model).part_box, strict=True))
    for lost in parts.itertuples():
        half = np.ptp(boxes[lost.part], axis=0) / 200
        turn = Rotation.from_quat([lost.qx, lost.qy, lost.qz, lost.qw]).as_matrix()
        long = turn[:2, half.argmax()]
        outline = corners(np.array([lost.x_m, lost.y_m]), np.arctan2(long[1], long[0]), np.sort(half)[:0:-1])
        assert separation(outline, corners(np.zeros(2), yaw[lost.scene], kind.model.bounds_cm[1, :2] / 100)) > 0
        assert lost.z_m == pytest.approx(half.min(), abs=0.06)


def test_a_lost_part_lies_sinks_and_is_hidden(make_world):
    world = knock(make_world(settings=of_part(detach_mean_threshold=1, detached_lifetime=10, detached_sink_time=4)))
    begun, heights = {}, {}
    for _ in range(64):
        run_for(world, 0.25)
        now = part(world).iloc[0]
        begun.setdefault(now.phase, world.time)
        heights[now.phase] = now.z_m
    assert list(begun) == ["falling", "lying", "sinking", "hidden"]
    assert (begun["sinking"] - begun["lying"], begun["hidden"] - begun["sinking"]) == (10, 4)
    assert heights["hidden"] == pytest.approx(-heights["lying"])


def test_a_part_leaves_with_the_bodys_speed(make_world):
    world = knock(make_world(fleet=[cf.Fleet(speed=20)], settings=COMES_OFF))
    run_for(world, 0.3)
    assert part(world).x_m.item() == pytest.approx(6.4, abs=0.4) and part(world).y_m.item() > 0.9


@pytest.mark.parametrize("name", ["hinge.dented_part_collision", "profile.dented_part_collision"])
def test_a_loose_part_lies_on_its_dented_bounds_unless_told_not_to(make_world, name):
    heights = []
    for lies_dented in (True, False):
        world = make_world(settings=COMES_OFF | {name: lies_dented})
        world.apply_hits(target=DOOR, delta_v=15)
        run_for(world, 3)
        heights.append(part(world).z_m.item())
    assert abs(heights[0] - heights[1]) > 0.01


@pytest.mark.parametrize("seconds", [0.2, 3])
def test_repair_brings_back_held_falling_and_lying_parts(make_world, seconds):
    world = make_world(fleet=[cf.Fleet(), cf.Fleet(position_m=(0, 1.9))], settings=COMES_OFF)
    world.apply_hits(target=DOOR, delta_v=5)
    run_for(world, seconds)
    assert world.table("parts").query("part == @DOOR").phase.iloc[0] == "held"
    world.repair()
    run_for(world, 1)
    assert (world.table("parts").state == "attached").all() and world.table("parts").x_m.isna().all()


def test_glass_follows_a_swung_door_and_shards_leave_with_the_bodys_speed(make_world):
    settings = of_part(swing_threshold=0.1) | STAYS_ON | ON_ICE
    world = make_world(fleet=[cf.Fleet(speed=20)], settings=settings)
    world.apply_hits(target=DOOR, delta_v=1.5)
    run_for(world, 0.6)
    world.apply_hits(target="window_front_left", delta_v=20)
    world.step()
    shards = world.table("shards").query("pane == 'window_front_left'")
    assert shards.y_m.mean() > 1.15 and shards.vx.mean() == pytest.approx(20, abs=2.5)


def test_a_lost_bumper_stays_on_its_side_of_the_wall(make_world):
    fleet = cf.Fleet(profile="nhtsa", speed={"uniform": [15, 25]}, yaw_deg={"uniform": [-20, 20]})
    world = make_world(scenes=50, fleet=[fleet], wall=[cf.Wall(from_m=(4, -50), to_m=(4, 50))])
    world.step(300)
    lying = world.table("parts").query("phase == 'lying'")
    assert (lying.part == "bumper_front").sum() >= 40
    assert lying.x_m.max() < 4


def test_a_part_that_lies_on_its_stop_leaves_the_step_and_a_crash_lifts_it(make_world):
    """The hood's middle is below its pin, so stopping dead swings it forward and up."""
    world = make_world(fleet=[cf.Fleet(speed=20)], wall=[cf.Wall(from_m=(45, -5), to_m=(45, 5))])
    world.apply_hits(target="hood", delta_v=5)
    world.step(110)
    hood = world.table("parts").query("part == 'hood'").iloc[0]
    assert (hood.state, hood.angle_deg) == ("swinging", 0) and world._simulation.exchange.counts.moving_parts == 0
    events = world.step(60)
    assert events.query("unit == 'hood'").kind.isin(["part_stop_hit", "part_detached"]).any()
