"""Trees and poles: arming, yielding, falling, locking and coming back."""

import numpy as np
import pytest
from reference_motion import GRAVITY, KEEPS_DRIVING, period_of, run_for, trunk_period

import crushform_gpu as cf

SOON = {"tree.respawn_delay_seconds": 10, "tree.respawn_check_interval_seconds": 2}


@pytest.fixture
def strike(make_world):
    """A sedan 20 cm short of a trunk at (3, 0)."""

    def make(settings=None, species="tree", speed=15, others=(), **keys):
        fleet = [cf.Fleet(speed=speed, position_m=(0.3, 0)), *others]
        tree = [cf.Tree(species=species, position_m=(3, 0))]
        return make_world(fleet=fleet, tree=tree, settings=settings or {}, **keys)

    return make


def trunk(world):
    return world.table("trees").iloc[0]


def times(world, kind):
    return world.table("events").query("kind == @kind").time.tolist()


def fell(world):
    """Let the tree fall, and back the car off its spot."""
    run_for(world, 3)
    world.drive(vehicle=0, throttle=-1, brake=0)
    run_for(world, 2)
    world.drive(vehicle=0, throttle=0, brake=1)
    return world


@pytest.mark.kernels
def test_a_sedan_fells_a_tree_which_lands_and_settles(strike):
    world = strike()
    states, leans = [trunk(world).state], {}
    for _ in range(75):
        world.step(2)
        states.append(trunk(world).state)
        leans.setdefault(states[-1], trunk(world).lean_deg)
    assert list(dict.fromkeys(states)) == ["dormant", "armed", "yielded", "released", "landed", "settled"]
    assert 15 < leans["yielded"] < 18 and 65 <= leans["released"] < 72 and leans["settled"] > 85
    events = world.table("events").dropna(subset="tree")
    assert events.kind.tolist() == ["tree_hit", "tree_yielded", "tree_landed", "tree_settled"]
    assert events.tag.tolist() == [f"Crushform.Impact.Tree.{word}" for word in ("Hit", "Break", "Land")] + [""]
    assert (events.vehicle == 0).all()
    assert trunk(world).lean_towards_deg == pytest.approx(0, abs=0.01)
    assert world.table("vehicles").yaw_deg[0] == pytest.approx(0, abs=0.01)


def test_the_impulse_and_the_fall_agree_with_a_rod(strike):
    free = {"tree.drive_velocity_strength": 0, "tree.felling_damping_strength": 0, "tree.felling_drive_fade_seconds": 0}
    world = strike(free | {"world.step_seconds": 1 / 240})
    run_for(world, 2)
    moment = 900 * 6**2 / 3
    impulse = 1.1 * 15 / (1 / 1500 + 0.5**2 / moment)
    assert world.table("hits").delta_v[0] == pytest.approx(impulse / 1500, 1e-3)
    energy = (impulse * 0.5) ** 2 / (2 * moment) - 5e4 * np.radians(15) ** 2 / 2 + 900 * GRAVITY * 3 * (1 - 0.2 / 6)
    values = world.table("events").set_index("kind").value
    assert values["tree_hit"] == pytest.approx(3 * impulse * 0.5 / moment, 1e-3)
    assert values["tree_landed"] == pytest.approx(3 * np.sqrt(2 * energy / moment), 0.01)


@pytest.mark.kernels
def test_a_sedan_leaves_a_pole_leaning_between_yield_and_stop(strike):
    world = strike(species="pole")
    events = run_for(world, 2).dropna(subset="tree")
    lean = trunk(world).lean_deg
    assert events.kind.tolist() == ["tree_hit", "tree_yielded", "tree_settled"]
    assert events.tag.iloc[1] == "Crushform.Impact.Tree.Bend" and 15 < lean < 45
    run_for(world, 100)
    assert (trunk(world).state, trunk(world).lean_deg) == ("settled", lean)


def test_a_pole_bends_no_further_than_its_stop(strike):
    world = strike({"tree.stop_angle_degrees": 30}, species="pole", speed=40)
    run_for(world, 1)
    assert trunk(world).lean_deg == pytest.approx(30, abs=0.01)


def test_a_locked_pole_is_stiffer_by_its_multiplier(strike):
    settings = {"tree.bend_and_lock_lock_strength_multiplier": {"sweep": [1, 100]}}
    world = strike(settings, species="pole", speed=9)
    run_for(world, 2)
    locked = world.table("trees").lean_deg
    world.drive(throttle=1, brake=0)
    run_for(world, 0.1)
    for _ in range(60):
        world.drive(throttle=1, brake=0)
        world.step(3)
    soft, stiff = world.table("trees").lean_deg - locked
    assert soft > 30 * abs(stiff) > 0


@pytest.mark.parametrize(("mass", "height", "spring"), [(900, 6, 5e8), (400, 4, 3e8)])
def test_a_nudged_trunk_sways_with_the_period_of_theory(strike, mass, height, spring):
    settings = {"tree.mass_kg": mass, "tree.height_m": height, "tree.drive_position_strength": spring}
    world = strike(settings | {"tree.drive_velocity_strength": 1e6}, speed=1)
    run_for(world, 0.3)
    world.drive(throttle=-1, brake=0)
    leans = []
    for _ in range(50):
        world.step(10)
        leans.append(trunk(world).lean_deg * np.cos(np.radians(trunk(world).lean_towards_deg)))
    assert period_of(leans, 1 / 6) == pytest.approx(trunk_period(mass, height, spring * 1e-4, 100), 0.005)


def test_at_walking_pace_a_tree_sways_back_and_rests(strike):
    world = strike(speed=1.4)
    run_for(world, 1)
    assert trunk(world).state == "armed" and trunk(world).lean_deg > 1
    run_for(world, 30)
    assert (trunk(world).state, trunk(world).lean_deg) == ("dormant", 0) and not times(world, "tree_yielded")


def test_without_breaks_props_a_tree_is_a_wall(strike):
    world = strike({"vehicle.breaks_props": False})
    events = run_for(world, 1)
    assert world.table("hits").delta_v.tolist() == [pytest.approx(16.5, 1e-3)]
    assert trunk(world).state == "dormant" and events.tree.isna().all()


def test_a_passing_vehicle_arms_a_tree_and_a_sleeping_one_does_not(make_world):
    fleet = [cf.Fleet(speed=10, position_m=(-3, 1.4)), cf.Fleet(position_m=(0, 21.4))]
    world = make_world(fleet=fleet, tree=[cf.Tree(position_m=(0, 0)), cf.Tree(position_m=(0, 20))])
    run_for(world, 0.3)
    assert world.table("trees").state.tolist() == ["armed", "dormant"]
    assert run_for(world, 1).empty and (world.table("trees").state == "dormant").all()


def test_the_angles_and_the_felling_drive_act(strike):
    def when(kind, **settings):
        world = strike({f"tree.{name}": value for name, value in settings.items()})
        run_for(world, 3.5)
        return times(world, kind)[0]

    assert when("tree_yielded", yield_angle_degrees=5) < when("tree_yielded") / 2
    landing = when("tree_landed")
    assert when("tree_landed", felling_drive_fade_seconds=1) > landing + 0.1
    slow = when("tree_landed", felling_damping_strength=3e8)
    assert slow > landing + 0.3
    assert when("tree_landed", felling_damping_strength=3e8, release_angle_degrees=20) < slow - 0.3


def test_soft_hits_and_landings_are_silent_and_tags_can_be_named(strike):
    events = run_for(strike({"tree.hit_min_delta_v_cm_s": 400, "tree.land_min_delta_v_cm_s": 900}), 3)
    assert events.dropna(subset="tree").kind.tolist() == ["tree_yielded", "tree_settled"]
    events = run_for(strike({f"tree.{word}_feedback_tag": word for word in ("hit", "yield", "land")}), 3)
    assert events.dropna(subset="tree").tag.tolist() == ["hit", "yield", "land", ""]


@pytest.mark.parametrize(
    ("settings", "passes"),
    [
        ({}, True),
        ({"tree.vehicle_pass_through_delay_seconds": 30}, False),
        ({"tree.fallen_trunk_collides_with_vehicles": True}, False),
    ],
)
def test_a_fallen_trunk_blocks_until_its_delay_or_for_good(strike, settings, passes):
    world = strike(settings, others=[cf.Fleet(position_m=(7, -20), yaw_deg=90, speed=6)])
    run_for(world, 5)
    assert (world.table("vehicles").y_m[1] > 0) == passes
    assert world.array("hits")[0, 1] == (not passes)


def test_a_driver_who_stays_on_the_throttle_drives_over_the_felled_tree(strike):
    world = strike(KEEPS_DRIVING)
    world.drive(throttle=1)
    run_for(world, 4)
    assert world.table("vehicles").x_m[0] > 6 and world.array("hits")[0, 0] == 1


@pytest.mark.parametrize("species", ["tree", "pole"])
def test_a_trunk_returns_after_its_delay_and_can_be_struck_again(strike, species):
    world = fell(strike({"tree.respawn_sink_seconds": 4}, species))
    run_for(world, 297)
    assert times(world, "tree_respawned") == [pytest.approx(times(world, "tree_yielded")[0] + 300)]
    assert (trunk(world).state, trunk(world).lean_deg, trunk(world).respawn_count) == ("respawned", 0, 1)
    assert trunk(world).risen == pytest.approx((302 - times(world, "tree_respawned")[0]) / 4)
    run_for(world, 3)
    assert trunk(world).state == "dormant"
    world.drive(throttle=1, brake=0)
    run_for(world, 3)
    assert len(times(world, "tree_hit")) == 2


FAR, LOOKING = cf.Observer(position_m=(3, 50)), cf.Observer(position_m=(3, 50), yaw_deg=-60)


@pytest.mark.parametrize(
    ("observer", "settings", "returns"),
    [
        (FAR, {}, True),
        (FAR, {"tree.respawn_delay_seconds": 0}, False),
        (FAR, {"tree.respawn_clear_radius_cm": 6000}, False),
        (cf.Observer(position_m=(3, 39)), {}, False),
        (LOOKING, {}, False),
        (LOOKING, {"tree.respawn_only_when_unseen": False}, True),
        (cf.Observer(position_m=(3, 50), yaw_deg=-60, fov_deg=50), {}, True),
        (cf.Observer(vehicle=0), {"tree.respawn_clear_radius_cm": 0}, False),
        (cf.Observer(vehicle=0, yaw_deg=180), {"tree.respawn_clear_radius_cm": 0}, True),
        (cf.Observer(position_m=(3.3, 0)), {"tree.respawn_clear_radius_cm": 0}, False),
        (
            cf.Observer(position_m=(3.3, 0)),
            {"tree.respawn_clear_radius_cm": 0, "tree.respawn_blocking_object_types": ["vehicle"]},
            True,
        ),
    ],
)
def test_an_observer_keeps_a_tree_down_while_near_or_looking(strike, observer, settings, returns):
    world = fell(strike(SOON | settings, observer=[observer]))
    run_for(world, 20)
    assert trunk(world).respawn_count == returns


def test_a_vehicle_on_its_spot_keeps_a_tree_down_until_the_next_check_after_it_leaves(strike):
    world = strike(SOON, others=[cf.Fleet(posed=True)])
    fell(world).set_poses(vehicle=1, x_m=3, y_m=0, yaw_deg=90)
    run_for(world, 10)
    assert trunk(world).state == "settled"
    world.set_poses(vehicle=1, present=False)
    run_for(world, 10)
    assert times(world, "tree_respawned") == [pytest.approx(times(world, "tree_yielded")[0] + 16)]


@pytest.mark.parametrize(("types", "returns"), [(["physics_body"], False), (["pawn"], True)])
def test_a_lost_part_on_its_spot_keeps_a_tree_down_until_it_is_hidden(strike, types, returns):
    settings = SOON | {"tree.respawn_blocking_object_types": types, "hinge.detached_lifetime": 20}
    world = fell(strike(settings | {"hinge.detach_mean_threshold": 10}, others=[cf.Fleet(posed=True)]))
    world.set_poses(vehicle=1, x_m=3, y_m=-3.1, yaw_deg=90)
    world.press(vehicle=1, target="front", depth_cm=20)
    run_for(world, 10)
    assert trunk(world).respawn_count == returns
    run_for(world, 20)
    assert trunk(world).respawn_count == 1


def test_reset_stands_a_scenes_trees_and_voids_their_timers(strike):
    world = strike(SOON | {"tree.respawn_blocking_object_types": []}, scenes=2)
    run_for(world, 3)
    world.reset(scene=1)
    assert world.table("trees").state.tolist() == ["settled", "dormant"]
    run_for(world, 12)
    assert np.diff(times(world, "tree_respawned")) == pytest.approx([3])


@pytest.mark.parametrize(
    ("species", "name", "value"),
    [
        ("tree", "drive_position_strength", 2e8),
        ("tree", "drive_position_strength", 0),
        ("tree", "release_angle_degrees", 10),
        ("pole", "stop_angle_degrees", 10),
        ("tree", "mass_kg", -1),
    ],
)
def test_a_bad_value_is_refused_by_name(strike, species, name, value):
    with pytest.raises(cf.InputError, match=name):
        strike({f"tree.{name}": value}, species)


def test_the_radius_sets_what_is_struck(make_world):
    trees = [cf.Tree(position_m=(8, 1.5)), cf.Tree(position_m=(20, -1.5), settings={"tree.radius_m": 0.8})]
    world = make_world(fleet=[cf.Fleet(speed=20)], tree=trees)
    run_for(world, 1.2)
    assert set(world.table("hits").other) == {1}
