"""Where hits land, which are applied, their order, and what is recorded of them."""

import numpy as np
import pandas as pd
import pytest
from reference_shards import (
    DIRECTION,
    PANES,
    POINT,
    clock_of,
    distances,
    in_world,
    keywords,
    pane_triangles,
    sedan,
    unit,
)

import crushform_gpu as cf

ON_THE_DOOR = {"x_cm": 30, "y_cm": 88, "z_cm": 55, "dx": 0, "dy": -1, "dz": 0}


@pytest.mark.kernels
def test_aim_agrees_with_plain_geometry(make_world):
    random, count, scale = np.random.default_rng(1), 400, np.array([1.2, 0.9, 1.1])
    place, yaw = (4_500_000.25, -700_123.5), 37.0
    world = make_world(scenes=count, fleet=[cf.Fleet(position_m=place, yaw_deg=yaw, scale=tuple(scale))])
    low, high = sedan().layout.bounds_cm * scale
    points = random.uniform(low - 20, high + 20, (count, 3))
    directions = random.normal(size=(count, 3)) * 10.0 ** random.integers(-9, 9, (count, 1))
    applied = world.apply_hits(delta_v=3, **keywords(POINT, points), **keywords(DIRECTION, directions))
    assert (applied == ((points >= low) & (points <= high)).all(axis=1)).all() and 0 < applied.sum() < count
    hits, directions = world.table("hits"), (directions / np.linalg.norm(directions, axis=1, keepdims=True))[applied]
    np.testing.assert_allclose(hits[POINT], points[applied], atol=1e-4)
    np.testing.assert_allclose(hits[DIRECTION], directions, atol=1e-5)
    np.testing.assert_allclose(hits[["x_m", "y_m"]], in_world(points[applied], place, yaw)[:, :2], atol=1e-4, rtol=0)
    assert (hits.clock == clock_of(directions)).all()


@pytest.mark.kernels
def test_a_side_is_struck_square_on_its_middle(make_world):
    world, sides = make_world(scenes=5), ["front", "rear", "left", "right", "roof"]
    world.apply_hits(target=sides, delta_v=4)
    hits = world.table("hits")
    np.testing.assert_allclose(hits[DIRECTION], [[-1, 0, 0], [1, 0, 0], [0, -1, 0], [0, 1, 0], [0, 0, -1]], atol=1e-6)
    np.testing.assert_allclose(np.diag(hits[POINT].to_numpy()[:, [0, 0, 1, 1, 2]]), [230, -230, 90, -90, 145], atol=6)
    for table in (hits, world.table("damage")):
        assert table.side.tolist() == sides and table.clock.tolist() == [12, 6, 9, 3, 0]


def test_a_pane_is_struck_square_on_its_middle(make_world):
    world = make_world(scenes=len(PANES))
    world.apply_hits(target=PANES, delta_v=2)
    for pane, (_, hit) in zip(PANES, world.table("hits").iterrows(), strict=True):
        triangles, point = pane_triangles(pane), hit[POINT].to_numpy(float)
        areas = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
        normal = areas.sum(axis=0) / np.linalg.norm(areas.sum(axis=0))
        middle = np.average(triangles.mean(axis=1), axis=0, weights=np.linalg.norm(areas, axis=1))
        assert hit.target == pane and distances(point[None], triangles) < 0.01 and np.linalg.norm(point - middle) < 8
        direction = hit[DIRECTION].to_numpy(float)
        assert abs(direction @ normal) > 0.98 and direction @ (point - [0, 0, 70]) < 0


@pytest.mark.kernels
def test_random_hits_cover_their_surface_and_spread_fills_its_cone(make_world):
    world = make_world(scenes=500)
    world.apply_hits(target="windshield", at="random", delta_v=1)
    world.apply_hits(target="left", spread_deg=30, delta_v=1)
    hits, triangles = world.table("hits"), pane_triangles("windshield")
    points = hits[POINT][::2].to_numpy(float)
    assert distances(points, triangles).max() < 0.01
    np.testing.assert_allclose(np.ptp(points, axis=0), np.ptp(triangles, axis=(0, 1)), rtol=0.15)
    tilted = hits[1::2]
    shares = np.sort(1 + tilted.dy) / (1 - np.cos(np.radians(30)))  # of the cone's solid angle
    assert shares.max() <= 1.001
    np.testing.assert_allclose(shares, np.linspace(0, 1, 500), atol=0.07)
    assert abs(tilted.dx.mean()) < 0.04 and abs(tilted.dz.mean()) < 0.04


def test_random_hits_on_the_body_reach_every_side_and_differ_from_hit_to_hit(make_world):
    world = make_world()
    world.apply_hits(target="body", at="random", delta_v=np.ones(200))
    hits = world.table("hits")
    assert set(hits.side) == {"front", "rear", "left", "right", "roof"} and hits.x_cm.nunique() > 190


def test_a_scene_draws_the_same_whatever_runs_beside_it(make_world, backend):
    among = make_world(scenes=6, seed=3)
    with cf.World(among.scenario, backend, scenes=[4]) as alone:
        for world in (among, alone):
            for _ in range(6):
                world.apply_hits(target="body", at="random", spread_deg=20, delta_v=16)
            world.step(40)
        for name in ("hits", "events", "shards", "cracks", "parts", "damage"):
            pd.testing.assert_frame_equal(among.table(name, scene=4), alone.table(name), check_exact=True)
        assert len(alone.table("shards"))


def test_a_hit_in_world_space_is_the_same_hit(make_world):
    place = (3_000_000.0, 40.0)
    world = make_world(scenes=2, fleet=[cf.Fleet(position_m=place, yaw_deg=90)], settings={"profile.noise_amount": 0})
    world.apply_hits(scene=0, delta_v=6, slide_x=2, **ON_THE_DOOR)
    world.apply_hits(scene=1, delta_v=6, slide_y=2, x_m=place[0] - 0.88, y_m=40.3, z_m=0.55, dx=1, dy=0, dz=0)
    assert world.displacement().any()
    np.testing.assert_allclose(world.displacement(scene=1), world.displacement(scene=0), atol=1e-3)


def test_repeated_hits_at_one_point_go_deeper(make_world):
    world, depths = make_world(), [0.0]
    for _ in range(4):
        world.apply_hits(delta_v=4, **ON_THE_DOOR)
        depths.append(world.array("max_dent_cm").item())
    assert (np.diff(depths) > 5).all()


def test_the_caller_is_told_of_hits_that_do_nothing(make_world):
    world = make_world(scenes=4)
    hit = ON_THE_DOOR | {"y_cm": [88, 88, 150, 88], "delta_v": [0.51, 0.5, 9, 9]}
    assert world.apply_hits(**hit, kind=["impact"] * 3 + ["rock"]).tolist() == [True, False, False, False]
    assert world.step().scene.tolist() == world.table("hits").scene.tolist() == [0]
    assert world.array("hits").ravel().tolist() == [1, 0, 0, 0]


def test_scripted_hits_that_do_nothing_are_listed_with_the_reason(make_world):
    hits = [cf.Hit(target="front", delta_v=0.1), cf.Hit(delta_v=5, **ON_THE_DOOR | {"y_cm": 300})]
    world = make_world(hit=hits)
    world.step()
    soft, outside = world.table("skipped").reason
    assert "too soft" in soft and "outside" in outside


def test_hits_in_one_call_apply_in_the_order_given(make_world):
    together, apart = make_world(scenes=2), make_world(scenes=2)
    scene, target, delta_v = [1, 0, 1, 1, 0], ["hood", "left", "front", "windshield", "roof"], [9, 3, 12, 6, 5]
    together.apply_hits(scene=scene, target=target, delta_v=delta_v)
    for hit in zip(scene, target, delta_v, strict=True):
        apart.apply_hits(**dict(zip(("scene", "target", "delta_v"), hit, strict=True)))
    pd.testing.assert_frame_equal(together.step(), apart.step())
    assert together.table("hits").delta_v.tolist() == [3, 5, 9, 12, 6]
    assert np.array_equal(together.displacement(scene=1), apart.displacement(scene=1))


def test_a_scripted_hit_does_not_move_the_vehicle(make_world):
    world = make_world()
    before = world.table("vehicles")
    world.apply_hits(target="left", delta_v=20)
    world.step(30)
    pd.testing.assert_frame_equal(world.table("vehicles"), before)


def test_events_go_by_time_scene_and_vehicle_with_causes_before_effects(make_world):
    world = make_world(scenes=2, fleet=[cf.Fleet(count=2)])
    world.apply_hits(scene=[1, 0, 1], vehicle=[1, 1, 0], target="window_front_left", delta_v=10)
    events = world.step(60)
    keys = list(zip(events.time, events.scene, events.vehicle, strict=True))
    assert keys == sorted(keys)
    own = events.query("scene == 1 and vehicle == 0")
    assert own.kind.tolist()[:2] == ["vehicle_hit", "pane_broken"] and own.cause.tolist()[:2] == ["hit", "hit"]
    assert {"part_swinging", "shard_impact"} < set(own.kind) and own.intensity.between(0, 1).all()
    pd.testing.assert_frame_equal(events.astype(world.table("events").dtypes), world.table("events"))


def test_the_damage_table_keeps_the_hardest_hit(make_world):
    world = make_world()
    world.apply_hits(target=["front", "right", "rear"], delta_v=[3, 10, 5])
    damage, hits = world.table("damage").iloc[0], world.table("hits")
    assert (damage.hits, damage.max_delta_v, damage.side, damage.clock) == (3, 10, "right", 3)
    assert damage.c3_cm > damage.c1_cm > 0 and damage.right_max_cm == damage.max_dent_cm
    assert hits.depth_cm.tolist() == [7.5, 20, 13.5] and hits.capped.tolist() == [False, True, False]


def test_the_hits_table_runs_again_as_a_hit_log(make_world, tmp_path, caplog):
    settings = {"glass.takes_point_damage": True, "glass.hit_responses": {"rock": "cracked"}}
    first = make_world(scenes=20, settings=settings)
    for _ in range(3):
        first.apply_hits(target="body", at="random", spread_deg=40, delta_v=np.linspace(2, 19, 20), slide_x=2)
        first.apply_hits(target="window_front_left", delta_v=7)
        first.apply_hits(target="windshield", at="random", kind="rock", delta_v=20)
        first.step(7)
        first.apply_hits(target="left", delta_v=5, patch_width_cm=120, patch_height_cm=40)
        first.press(target="rear", depth_cm=4)
        first.step(4)
    first.table("hits").to_csv(tmp_path / "hits.csv", index=False)
    again = make_world(scenes=20, settings=settings, hits=tmp_path / "hits.csv")
    again.step(33)
    assert not caplog.records
    for scene in range(20):
        assert np.array_equal(again.displacement(scene=scene), first.displacement(scene=scene))
    for name in ("damage", "panes", "cracks", "parts", "shards", "events"):
        pd.testing.assert_frame_equal(again.table(name), first.table(name), check_exact=True)


def test_a_press_goes_past_the_cap_of_a_hit(make_world):
    world = make_world(scenes=2)
    assert world.press(target="front", depth_cm=[35, 0]).tolist() == [True, False]
    assert world.table("hits").depth_cm.tolist() == [35]
    assert world.table("damage").c3_cm[0] == pytest.approx(35, abs=5)


@pytest.mark.parametrize(
    ("switch", "dents", "breaks"),
    [("vehicle.dirt_and_dents", False, False), ("vehicle.glass", True, False), ("profile.dents", False, True)],
)
def test_switches(make_world, switch, dents, breaks):
    world = make_world(fleet=[cf.Fleet(settings={switch: False}), cf.Fleet(position_m=(0, 9))])
    applied = world.apply_hits(target="windshield", delta_v=15)
    world.press(target="roof", depth_cm=50)
    assert applied.tolist() == [dents or breaks, True]
    assert world.displacement().any() == world.scratch().any() == dents
    assert unit(world, "panes", "windshield").level.tolist() == ["broken" if breaks else "intact", "broken"]
    near = world.hit_pane_near(vehicle=0, x_cm=-140, y_cm=0, z_cm=120, radius_cm=60)
    assert near == breaks


def test_impact_feedback_tags_hits(make_world):
    loud, quiet = {"vehicle.hit_feedback_tag": "Thud"}, {"vehicle.impact_feedback": False}
    world = make_world(fleet=[cf.Fleet(settings=loud), cf.Fleet(position_m=(0, 9), settings=quiet)])
    world.apply_hits(target="rear", delta_v=1)
    assert world.step().tag.tolist() == ["Thud", ""]
