"""Crashes against closed forms; a square crash is one hit; nothing tunnels; heaps come to rest."""

import numpy as np
import pytest
import reference_motion as reference
from reference_motion import KEEPS_DRIVING, ON_ICE, SEDAN_KG, between, corners, run_for, wall_at

import crushform_gpu as cf
from crushform_gpu._engine.device.overlaps import refuse_overlaps
from crushform_gpu._engine.setup.shapes import surface_of

JUDGE_ONLY = {"world.judge_only": True}


def poses(world):
    """(scenes, vehicles, 3): x, y and yaw in radians."""
    table = world.table("vehicles")
    return (table[["x_m", "y_m", "yaw_deg"]].to_numpy() * (1, 1, np.pi / 180)).reshape(table.scene.nunique(), -1, 3)


@pytest.mark.parametrize("restitution", [0.0, pytest.param(0.1, marks=pytest.mark.kernels), 0.5])
def test_a_wall_gives_one_hit_of_the_closed_form(make_world, restitution):
    world = make_world(fleet=[cf.Fleet(speed=15)], wall=wall_at(3), settings={"world.restitution": restitution})
    run_for(world, 2)
    (hit,) = world.table("hits").itertuples()
    assert hit.delta_v == pytest.approx((1 + restitution) * 15, rel=0.002)
    assert (hit.side, hit.other_kind, hit.other, hit.dx) == ("front", "wall", 0, -1)
    assert hit.patch_width_cm == pytest.approx(180, abs=0.1)


@pytest.mark.kernels
def test_a_wall_crushes_the_bumper_20_cm_and_flat(make_world):
    from scipy.interpolate import RegularGridInterpolator

    world = make_world(fleet=[cf.Fleet(speed=15)], wall=wall_at(3))
    run_for(world, 0.2)
    kind = world._simulation.setup.plan.kinds[0]
    grid = [np.linspace(*ends, n) for ends, n in zip(kind.layout.bounds_cm.T, kind.layout.resolution, strict=True)]
    skin = surface_of(kind.model).profiles[0]
    skin = skin[skin[:, 0] > 210]  # all that the wall's plane reaches
    crushed = skin[:, 0] + RegularGridInterpolator(grid, world.displacement().astype(float))(skin)[:, 0]
    assert np.ptp(skin[:, 1]) > 120
    assert skin[:, 0].max() - crushed.max() == pytest.approx(20, abs=2)
    assert np.ptp(crushed) < 2


@pytest.mark.kernels
def test_head_on_speed_changes_are_in_inverse_ratio_to_the_masses(make_world):
    heavy = cf.Fleet(position_m=(6, 0), yaw_deg=180, speed=10, settings={"vehicle.mass_kg": 4500})
    world = make_world(fleet=[cf.Fleet(speed=10), heavy], settings=ON_ICE)
    run_for(world, 1)
    hits = world.table("hits")
    np.testing.assert_allclose(hits.delta_v, [22 * 0.75, 22 * 0.25], rtol=1e-4)
    np.testing.assert_allclose(world.table("vehicles").vx, [10 - 16.5, 5.5 - 10], rtol=1e-4)
    assert hits.crash.nunique() == 1 and hits.other.tolist() == [1, 0]


@pytest.mark.kernels
def test_swept_boxes_and_their_impulse_agree_with_the_reference(make_world):
    other = cf.Fleet(position_m=(between(5.1, 6), between(-4, 4)), yaw_deg=between(0, 360))
    fleet = [cf.Fleet(speed=60, yaw_deg=between(-20, 20), settings={"vehicle.mass_kg": 1000}), other]
    settings = ON_ICE | {"world.contact_friction": 0, "world.step_seconds": 0.04, "profile.deform_collision": False}
    world = make_world(scenes=150, fleet=fleet, settings=settings)
    start = poses(world)
    world.step()
    after, checked = world.table("vehicles").query("vehicle == 1")[["vx", "vy"]].to_numpy(), 0
    for (moving, still), found in zip(start, after, strict=True):
        velocity = 60 * reference.axes(moving[2])[0]
        touch = reference.first_touch(corners(moving[:2], moving[2]), velocity * 0.04, corners(still[:2], still[2]))
        if touch is None:
            assert not found.any()
        # Nearly parallel faces meet at two points, and corners give way.
        elif abs(np.sin(2 * (moving[2] - still[2]))) > 0.2 and reference.overlap(moving, still) > 0.5:
            share, point, normal = touch
            arms = point - moving[:2] - velocity * 0.04 * share, point - still[:2]
            impulse = reference.point_impulse(velocity @ normal, normal, arms, (1000, SEDAN_KG), 0.1)
            np.testing.assert_allclose(found, normal * impulse / SEDAN_KG, atol=0.01)
            checked += 1
    assert checked > 40


@pytest.mark.parametrize("restitution", [pytest.param(0.1, marks=pytest.mark.kernels), 1.0])
def test_momentum_is_kept_and_no_step_adds_energy(make_world, restitution):
    keys = {"count": 4, "columns": 2, "spacing_m": 5.2, "yaw_deg": between(0, 360), "speed": between(5, 40)}
    fleet = [cf.Fleet(**keys), cf.Fleet(position_m=(10.4, 0), settings={"vehicle.mass_kg": 9000}, **keys)]
    world = make_world(scenes=30, fleet=fleet, settings=ON_ICE | JUDGE_ONLY | {"world.restitution": restitution})
    momentum, energy = reference.momentum_and_energy(world.table("vehicles"))
    for _ in range(30):
        world.step()
        now, energy_now = reference.momentum_and_energy(world.table("vehicles"))
        assert (energy_now <= energy * (1 + 1e-5)).all()
        np.testing.assert_allclose(now, momentum, atol=2)  # of about 500,000
        energy = energy_now
    assert len(world.table("hits")) > 200


@pytest.mark.kernels
def test_the_grid_finds_what_brute_force_does(make_world):
    """The first step's hits among 150 posed vehicles that each jump, against every pair's swept boxes."""
    random = np.random.default_rng(5)
    start = np.indices((15, 10)).reshape(2, -1).T * 7.0 - 40 + random.uniform(-0.9, 0.9, (150, 2))
    way, yaw = random.uniform(-5, 5, (150, 2)), random.uniform(0, 2 * np.pi, 150)
    world = make_world(fleet=[cf.Fleet(posed=True, count=150)], settings=JUDGE_ONLY)
    for place in (start, start + way):
        world.set_poses(vehicle=np.arange(150), x_m=place[:, 0], y_m=place[:, 1], yaw_deg=np.degrees(yaw))
        world.step(6)
    boxes = [corners(*pose) for pose in zip(start, yaw, strict=True)]
    expected = {
        (a, b)
        for a, b in zip(*np.triu_indices(150, 1), strict=True)
        if np.hypot(*(start[a] - start[b])) < np.hypot(*(way[a] - way[b])) + 5
        and (touch := reference.first_touch(boxes[a], way[a] - way[b], boxes[b]))
        and (way[a] - way[b]) @ touch[2] > 0.025  # slower is leaning
    }
    hits = world.table("hits").query("vehicle < other")
    assert len(expected) > 40 and set(zip(hits.vehicle, hits.other, strict=True)) == expected


STRIKER = {"speed": between(8, 25)}
CRASHES = {
    "square": {"fleet": [cf.Fleet(**STRIKER)], "wall": wall_at(4)},
    "nearly square": {"fleet": [cf.Fleet(**STRIKER, yaw_deg=between(-5, 5))], "wall": wall_at(4)},
    "oblique": {"fleet": [cf.Fleet(**STRIKER, yaw_deg=between(10, 30))], "wall": wall_at(4)},
    "offset": {"fleet": [cf.Fleet(**STRIKER), cf.Fleet(position_m=(8, between(-1.6, 1.6)), yaw_deg=180, speed=15)]},
    "t-bone": {"fleet": [cf.Fleet(**STRIKER), cf.Fleet(position_m=(5, between(-1, 1)), yaw_deg=90)]},
    "pole": {"fleet": [cf.Fleet(**STRIKER, position_m=(0, between(-0.9, 0.9)))], "tree": [cf.Tree(position_m=(4, 0))]},
}


@pytest.mark.parametrize("name", CRASHES)
def test_a_square_crash_is_one_hit_and_halving_the_step_moves_it_under_5_percent(make_world, name):
    found = []
    for seconds in (1 / 60, 1 / 120):
        world = make_world(scenes=40, settings=JUDGE_ONLY | {"world.step_seconds": seconds}, **CRASHES[name])
        run_for(world, 1.5)
        hits = world.table("hits").query("vehicle == 0").groupby("scene").delta_v
        assert len(hits) == 40 and (hits.size().max() == 1 or name in ("oblique", "offset"))
        found.append(hits.sum())
    np.testing.assert_allclose(*found, rtol=0.05)


def test_a_corner_is_a_point_and_a_scrape_slides(make_world):
    world = make_world(fleet=[cf.Fleet(speed=10), cf.Fleet(position_m=(6, 0.8), yaw_deg=45)])
    run_for(world, 0.6)
    hit = world.table("hits").iloc[0]
    assert (hit.patch_width_cm, hit.z_cm, hit.side) == (0, 48, "front")
    world = make_world(fleet=[cf.Fleet(speed=20, yaw_deg=82)], wall=wall_at(1.5, height_m=0.8))
    run_for(world, 0.6)
    hit = world.table("hits").iloc[0]
    assert (hit.side, hit.patch_height_cm) == ("right", 80) and hit.slide_x < -15


def test_the_end_of_a_wall_is_a_point(make_world):
    world = make_world(fleet=[cf.Fleet(speed=10)], wall=[cf.Wall(from_m=(3, 0), to_m=(20, 0))])
    run_for(world, 0.5)
    assert world.table("hits")[["side", "patch_width_cm"]].to_numpy().tolist() == [["front", 0]]


def test_the_joint_of_two_walls_snags_nobody(make_world):
    walls = [cf.Wall(from_m=(x, 0.897), to_m=(x + 20, 0.897)) for x in (-10, 10)]
    world = make_world(fleet=[cf.Fleet(speed=20)], wall=walls)
    assert run_for(world, 1).empty and world.table("vehicles").vx[0] > 19


def test_contact_friction_slows_a_scrape(make_world):
    settings = ON_ICE | {"world.contact_friction": {"sweep": [0, 0.3]}}
    world = make_world(fleet=[cf.Fleet(speed=20, yaw_deg=75)], wall=wall_at(2), settings=settings)
    run_for(world, 0.5)
    smooth, rough = world.table("vehicles").vy
    assert smooth == pytest.approx(20 * np.sin(np.radians(75)), 1e-4) and rough < smooth - 0.5


def test_leaning_is_no_hit(make_world):
    world = make_world(fleet=[cf.Fleet(throttle=1, settings={"vehicle.mass_kg": 40_000})], wall=wall_at(2.31))
    assert run_for(world, 2).empty


@pytest.mark.parametrize("restitution", [0, 0.1])
def test_staying_on_the_throttle_after_a_crash_is_no_further_hit(make_world, restitution):
    fleet = [cf.Fleet(speed=between(1, 8), throttle=1)]
    world = make_world(
        scenes=10, fleet=fleet, wall=wall_at(3), settings=KEEPS_DRIVING | {"world.restitution": restitution}
    )
    run_for(world, 3)
    assert (world.array("hits") == 1).all()


def test_a_car_squeezed_against_a_wall_is_not_hit_without_end(make_world):
    bus = cf.Fleet(model="bus", speed=3, throttle=1, position_m=(8, between(-0.3, 0.3)), settings=KEEPS_DRIVING)
    world = make_world(scenes=8, fleet=[bus, cf.Fleet(position_m=(17.4, 0), yaw_deg=90)], wall=wall_at(18.5))
    run_for(world, 2.5)
    assert not (run_for(world, 3).kind == "vehicle_hit").any()
    assert (poses(world)[..., 0] < 18.5).all()


def test_a_pair_hits_again_once_it_has_parted(make_world):
    world = make_world(fleet=[cf.Fleet(speed=5)], wall=wall_at(3), settings=KEEPS_DRIVING)
    run_for(world, 1)
    world.drive(throttle=1)
    run_for(world, 1.5)
    assert world.array("hits")[0, 0] == 2


def test_a_car_rammed_while_it_leans_on_a_wall_is_hit_at_both_ends(make_world):
    world = make_world(fleet=[cf.Fleet(speed=2, throttle=1), cf.Fleet(position_m=(-20, 0), speed=10)],
                       wall=wall_at(2.5), settings=KEEPS_DRIVING)  # fmt: skip
    run_for(world, 1.8)
    hits = world.table("hits").query("vehicle == 0 and time > 1")
    assert sorted(hits.side) == ["front", "rear"] and (hits.delta_v > 10).all()


def test_a_run_that_ends_during_a_crash_still_has_its_hit(tmp_path, backend):
    scenario = cf.Scenario(duration=0.05, fleet=[cf.Fleet(speed=15, yaw_deg=45)], wall=wall_at(2.5))
    cf.run(scenario, tmp_path / "run.h5", backend=backend)
    with cf.open_run(tmp_path / "run.h5") as run:
        assert len(run.table("hits")) == 1


@pytest.mark.parametrize(("shrinks", "x_m"), [(True, 0.9), (False, 0.7)])
def test_the_box_shrinks_with_the_crush_and_stays_against_the_wall(make_world, shrinks, x_m):
    settings = {"profile.deform_collision": shrinks, "world.restitution": 0}
    world = make_world(fleet=[cf.Fleet(speed=15)], wall=wall_at(3), settings=settings)
    run_for(world, 1)
    assert poses(world)[0, 0, 0] == pytest.approx(x_m, abs=0.02)


def test_a_repaired_car_makes_room_for_itself_without_a_hit(make_world):
    fleet = [cf.Fleet(speed=10), cf.Fleet(position_m=(6, 0), yaw_deg=180, speed=10)]
    world = make_world(fleet=fleet, settings={"world.restitution": 0})
    run_for(world, 1.5)
    assert np.ptp(poses(world)[0, :, 0]) < 4.25
    world.repair()
    assert not (run_for(world, 1).kind == "vehicle_hit").any()
    assert np.ptp(poses(world)[0, :, 0]) == pytest.approx(4.6, abs=0.01)
    assert not world.table("vehicles").vx.any()


BULLET = {"speed": 80, "position_m": (between(-2, 0), between(-0.2, 0.2))}
POLE = [cf.Tree(species="pole", position_m=(10, 0))]
BARRIERS = {
    "wall": {"fleet": [cf.Fleet(**BULLET, yaw_deg=between(-85, 85))], "wall": wall_at(10)},
    "rigid pole": {"fleet": [cf.Fleet(**BULLET, settings={"vehicle.breaks_props": False})], "tree": POLE},
    "pole": {"fleet": [cf.Fleet(**BULLET)], "tree": POLE},
    "chain": {
        "fleet": [
            cf.Fleet(model="bus", speed=80, position_m=(between(-7, -5), between(-1, 1))),
            cf.Fleet(position_m=(4, between(-1, 1)), yaw_deg=between(0, 180)),
            cf.Fleet(position_m=(9.09, 0), yaw_deg=90),
        ],
        "wall": wall_at(10),
    },
}


@pytest.mark.parametrize("name", ["wall", "rigid pole", "pole", pytest.param("chain", marks=pytest.mark.kernels)])
def test_nothing_tunnels_at_80_m_s(make_world, name):
    world = make_world(scenes=60, settings=JUDGE_ONLY, **BARRIERS[name])
    for _ in range(8 if name == "chain" else 30):
        world.step(3)
        assert (poses(world)[..., 0] < 10).all()


def test_two_vehicles_at_80_m_s_always_meet(make_world):
    other = cf.Fleet(position_m=(between(10, 13), between(-1.4, 1.4)), yaw_deg=180, speed=80)
    world = make_world(scenes=60, fleet=[cf.Fleet(speed=80), other], settings=JUDGE_ONLY)
    run_for(world, 0.3)
    assert (world.array("max_delta_v") > 20).all()


@pytest.mark.parametrize("shrinks", [True, False])
def test_a_heap_of_200_comes_to_rest_and_sleeps(make_world, shrinks):
    turns, radii = np.arange(200) * 2.39996, 4.2 * np.sqrt(np.arange(200) + 3)
    fleet = [
        cf.Fleet(position_m=(radius * np.cos(turn), radius * np.sin(turn)), yaw_deg=np.degrees(turn) + 180, speed=20)
        for turn, radius in zip(turns.tolist(), radii.tolist(), strict=True)
    ]
    world = make_world(fleet=fleet, settings=JUDGE_ONLY | {"profile.deform_collision": shrinks})
    run_for(world, 5)
    at_rest = poses(world)[0]
    assert np.isfinite(at_rest).all() and (world.array("hits") > 0).all()
    assert world._simulation.exchange.counts.awake == 0
    assert not (run_for(world, 5).kind == "vehicle_hit").any()
    half = reference.SEDAN_HALF_M - 0.6 * shrinks  # crush takes that much at most
    boxes = [corners(pose[:2], pose[2], half) for pose in at_rest]
    near = np.argwhere(np.triu(np.linalg.norm(at_rest[:, None, :2] - at_rest[:, :2], axis=2) < 5, 1))
    assert min(reference.separation(boxes[a], boxes[b]) for a, b in near) > -0.05


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"fleet": [cf.Fleet(position_m=(0, 9)), cf.Fleet(), cf.Fleet(yaw_deg=90)]}, "vehicles 1 and 2 "),
        ({"fleet": [cf.Fleet(count=100, spacing_m=(4, 3))]}, "vehicles 0 and 1 "),
        ({"wall": wall_at(1)}, "vehicle 0 and wall 0 "),
        ({"wall": wall_at(9), "tree": [cf.Tree(position_m=(1, 0))]}, "vehicle 0 and tree 0 "),
    ],
)
def test_vehicles_that_start_overlapping_are_refused_by_number(make_world, keys, message):
    with pytest.raises(cf.InputError, match=message):
        make_world(**keys)


def test_a_default_grid_never_overlaps(make_world):
    fleet = cf.Fleet(model=["sedan", "bus"], count=9, yaw_deg=between(0, 360), scale=1.5)
    world = make_world(scenes=20, fleet=[fleet])
    simulation = world._simulation
    refuse_overlaps(simulation.setup, simulation.state, simulation.broad_phase)
    assert run_for(world, 0.1).empty
