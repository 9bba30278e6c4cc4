"""Which shards a broken pane throws, from where, and the limits on them."""

import numpy as np
import pandas as pd
import pytest
from reference_shards import POINT, RIGID, dented, distances, in_world, keywords, pane_triangles, quartered, swung, unit
from scipy.spatial.transform import Rotation

import crushform_gpu as cf

PLACE, VELOCITY, SPIN = ["x_m", "y_m", "z_m"], ["vx", "vy", "vz"], ["spin_x", "spin_y", "spin_z"]
AT_ONCE = {"shards.shard_systems_per_frame": 0}


@pytest.fixture
def thrown(make_world):
    """`thrown(settings)`: a world in which a pane's shards have just started."""

    def throw(settings=None, pane="windshield", **keys):
        world = make_world(settings=RIGID | (settings or {}), **keys)
        world.apply_hits(target=pane, delta_v=15)
        world.step()
        return world

    return throw


def counts(world):
    return np.bincount(world.table("shards").scene, minlength=len(world.scenes)).tolist()


@pytest.mark.kernels
@pytest.mark.parametrize(("pane", "part"), [("windshield", None), ("window_front_left", "door_front_left")])
def test_shards_start_on_the_curved_dented_and_swung_surface(make_world, pane, part):
    place, yaw, scale = (5_400_000.5, -310_000.25), -115.0, np.array([1.1, 0.95, 1.2])
    sturdy = {f"glass.{rule}_break_displacement_cm": 100 for rule in ("frame", "link")}
    world = make_world(fleet=[cf.Fleet(position_m=place, yaw_deg=yaw, scale=tuple(scale))], settings=sturdy)
    world.apply_hits(target=pane, delta_v=8)
    world.step(20)
    assert world.apply_hits(target=pane, delta_v=15)
    world.step()
    rest = quartered(quartered(pane_triangles(pane)))  # the lattice also bends it between its vertices
    moved = dented(rest, world.displacement())
    assert np.linalg.norm(moved, axis=-1).max() > 10
    surface = rest * scale + moved
    if part:
        angle = unit(world, "parts", part).angle_deg[0]
        assert angle > 20
        surface = swung(surface, part, angle, scale)
    shards = world.table("shards").query("pane == @pane")
    points = (shards[PLACE].to_numpy() - [*place, 0]) * 100
    assert len(shards) == (64 if part else 60)
    assert distances(points, in_world(surface, (0, 0), yaw) * 100).max() < 0.5


@pytest.mark.kernels
def test_slabs_start_in_the_plane_of_the_pane_and_leave_away_from_it(thrown):
    shards, triangles = thrown(scenes=5).table("shards"), pane_triangles("windshield")
    points = shards[PLACE].to_numpy() * 100
    assert distances(points, triangles).max() < 0.1
    under = triangles[np.linalg.norm(points[:, None] - triangles.mean(axis=1), axis=-1).argmin(axis=1)]
    normal = np.cross(under[:, 1] - under[:, 0], under[:, 2] - under[:, 0])
    normal *= np.sign(normal[:, 2:]) / np.linalg.norm(normal, axis=1, keepdims=True)
    rotation = Rotation.from_quat(shards[["qx", "qy", "qz", "qw"]].to_numpy(float))
    assert ((rotation.apply([0, 0, 1]) * normal).sum(axis=1) > 0.99).all()
    assert ((shards[VELOCITY] * normal).sum(axis=1) > 0).all()
    assert np.linalg.norm(rotation.apply([1, 0, 0]).mean(axis=0)) < 0.3  # they are turned every way
    assert shards.x_m.nunique() > 280


@pytest.mark.kernels
def test_the_tiles_nearest_the_hit_go_first(make_world):
    tiling = {"glass.shard_tile_cm": 10, "glass.shards_per_tile": 1, "glass.max_shard_tiles": 9}
    world = make_world(scenes=20, settings=RIGID | tiling)
    world.apply_hits(target="windshield", at="random", delta_v=15)
    world.step()
    shards = world.table("shards")[PLACE].to_numpy().reshape(20, 9, 3) * 100
    away = np.linalg.norm(shards - world.table("hits")[POINT].to_numpy()[:, None], axis=-1)
    assert away[:, 0].max() < 16 and away.max() < 45 and away[:, :3].mean() < away[:, 6:].mean() - 4
    assert np.ptp(shards, axis=1).max(axis=1).min() > 12  # no tile is used twice


def test_with_tiles_enough_the_whole_pane_is_covered(thrown):
    world = thrown({"glass.shard_tile_cm": 15, "glass.max_shard_tiles": 256, "shards.max_live_shards": 0})
    points, corners = world.table("shards")[PLACE].to_numpy() * 100, pane_triangles("windshield").reshape(-1, 3)
    assert np.linalg.norm(corners[:, None] - points, axis=-1).min(axis=1).max() < 12


def test_counts_follow_the_tiles(thrown):
    assert counts(thrown({"glass.max_shard_tiles": {"sweep": [0, 1, 3]}, "glass.shards_per_tile": 7})) == [0, 7, 21]
    assert counts(thrown({"glass.shard_tile_cm": 500})) == [12]


def test_shapes_sizes_and_meshes(thrown):
    slabs, granules = (thrown(pane=pane, scenes=10).table("shards") for pane in ("windshield", "rear_window"))
    assert set(slabs.mesh) == {f"shard_{number}" for number in range(1, 7)} and set(granules.mesh) == {"granule"}
    np.testing.assert_allclose([slabs.scale_x.min(), slabs.scale_x.max()], [3, 9], atol=0.1)
    np.testing.assert_allclose([granules.scale_x.min(), granules.scale_x.max()], [1, 2.5], atol=0.05)
    np.testing.assert_allclose(slabs.scale_z, 0.6, rtol=1e-5)
    assert (granules.scale_z == granules.scale_x).all()
    assert np.linalg.norm(granules[VELOCITY], axis=1).mean() > 3 * np.linalg.norm(slabs[VELOCITY], axis=1).mean()
    own = {"shard_shape": "slabs", "shard_min_size_cm": 5, "shard_max_size_cm": 5, "shard_thickness_cm": 1}
    changed = thrown({"glass": own}, "rear_window").table("shards")
    np.testing.assert_allclose(changed[["scale_x", "scale_y", "scale_z"]], [[5, 5, 1]] * 64, rtol=1e-5)


def test_a_seventh_mesh_takes_the_first_slot(thrown, caplog):
    listed = ["shard_3", "shard_3", "shard_1", "shard_2", "shard_4", "shard_5", "shard_6", "granule"]
    shares = thrown({"glass.shard_meshes": listed}, scenes=40).table("shards").mesh.value_counts(normalize=True)
    assert "granule" not in shares and shares["shard_3"] == pytest.approx(3 / 8, abs=0.04)
    assert "more than 6" in caplog.text


def test_no_meshes_warn_and_throw_nothing(thrown, caplog):
    world = thrown({"glass.shard_meshes": []})
    assert counts(world) == [0] and world.array("panes_broken") == 1 and "without shards" in caplog.text


def test_shards_leave_with_the_bodys_velocity(thrown):
    still = {"shards.slab_throw_speed": 0, "shards.spin_deg_s": 0}
    world = thrown(still, fleet=[cf.Fleet(speed=20, yaw_deg=30)])
    shards, vehicle = world.table("shards"), world.table("vehicles").iloc[0]
    np.testing.assert_allclose(shards[VELOCITY], [[vehicle.vx, vehicle.vy, 0]] * 60, atol=1e-4)
    assert not shards[SPIN].to_numpy().any()
    surface = in_world(pane_triangles("windshield"), (vehicle.x_m, vehicle.y_m), 30)
    assert distances(shards[PLACE].to_numpy() * 100, surface * 100).max() < 0.1


def test_a_definition_may_name_its_own_system(thrown):
    systems = {"wild": {"granule_throw_speed": 9, "spin_deg_s": 2000}, "calm": {"granule_throw_speed": 1}}
    settings = AT_ONCE | {"shards.systems": systems, "shards.default_glass_shard_system": "calm"}
    world = thrown(
        settings | {"units": {"rear_window": {"glass.shard_system": "wild"}}}, ["rear_window", "window_rear_left"]
    )
    shards = world.table("shards")
    for columns, greatest in ((VELOCITY, [9, 1]), (SPIN, [2000, 540])):
        found = np.linalg.norm(shards[columns], axis=1).reshape(2, 64).max(axis=1) / greatest
        assert ((found > 0.9) & (found < 1.001)).all()


def test_shard_scale_thins_the_shards_and_the_pane_still_breaks(thrown):
    world = thrown({"shards.shard_scale": {"sweep": [0, 0.05, 0.5, 1]}})
    assert counts(world) == [0, 3, 30, 60] and world.array("panes_broken").all()


@pytest.mark.cuda
def test_a_breaks_own_excess_is_cut_and_counted(thrown):
    world = thrown({"shards.max_live_shards": {"sweep": [0, 25, 60]}})
    assert counts(world) == [60, 25, 60]
    assert (world.counts["shards_thrown"], world.counts["shards_cut"]) == (145, 35)


@pytest.mark.cuda
def test_the_oldest_panes_shards_go_first_and_only_in_their_scene(thrown):
    world = thrown({"shards.max_live_shards": 130}, scenes=2)
    for pane in ("rear_window", "window_front_left"):
        world.apply_hits(scene=0, target=pane, delta_v=15)
        world.step()
    assert world.table("shards").groupby(["scene", "pane"]).size().to_dict() == {
        (0, "rear_window"): 64,
        (0, "window_front_left"): 64,
        (1, "windshield"): 60,
    }
    assert world.counts["shards_cut"] == 60
    assert world.step(90).query("scene == 0 and unit == 'windshield'").empty


@pytest.mark.cuda
def test_the_default_cap_holds_in_a_crowd(make_world):
    world = make_world(fleet=[cf.Fleet(count=12)], settings=RIGID)
    world.apply_hits(target="windshield", delta_v=15)
    live = []
    for _ in range(12):
        world.step()
        live += counts(world)
    assert live == [*range(60, 481, 60), 480, 480, 480, 480]
    assert set(world.table("shards").vehicle) == set(range(4, 12))


@pytest.mark.cuda
def test_panes_wait_their_turn(make_world):
    world = make_world(settings=RIGID | {"shards.shard_systems_per_frame": {"sweep": [0, 1, 2]}})
    for pane in ("rear_window", "window_front_left", "window_rear_right"):
        world.apply_hits(target=pane, delta_v=15)
    seen = []
    for _ in range(3):
        world.step()
        seen.append(counts(world))
    assert seen == [[192, 64, 128], [192, 128, 192], [192, 192, 192]]
    assert world.counts["panes_kept_waiting"] == 3


def test_a_pane_far_from_every_observer_throws_none(thrown):
    observers = [cf.Observer(position_m=(0, 50)), cf.Observer(position_m=(0, -300))]
    world = thrown({"shards.debris_max_spawn_distance_cm": {"sweep": [4900, 5100]}}, observer=observers)
    assert counts(world) == [0, 60] and world.counts["panes_too_far"] == 1
    assert counts(thrown({"shards.debris_max_spawn_distance_cm": 1})) == [60]


def test_an_absent_observer_is_no_observer(thrown):
    world = thrown(fleet=[cf.Fleet(), cf.Fleet(posed=True)], observer=[cf.Observer(vehicle=1)])
    assert (world.table("shards").vehicle == 0).sum() == 60


def test_a_judge_only_run_decides_the_same_and_makes_no_shards(make_world):
    worlds = [make_world(scenes=5, settings={"world.judge_only": only}) for only in (False, True)]
    for world in worlds:
        world.apply_hits(target="window_front_left", delta_v=15)
        world.step(60)
    assert worlds[1].table("shards").empty and len(worlds[0].table("shards"))
    decided = worlds[0].table("events").query("kind != 'shard_impact'").reset_index(drop=True)
    pd.testing.assert_frame_equal(worlds[1].table("events"), decided)


@pytest.mark.cuda
def test_repair_removes_that_bodys_shards_waiting_ones_too(make_world):
    world = make_world(fleet=[cf.Fleet(count=3)], settings=RIGID)
    world.apply_hits(target="windshield", delta_v=15)
    world.step()
    first = world.table("shards")
    world.repair(vehicle=[0, 1])
    events = world.step(90)
    assert set(world.table("shards").vehicle) == set(events.query("kind == 'shard_impact'").vehicle) == {2}
    world.hit_pane_near(vehicle=0, **keywords(POINT, world.table("hits")[POINT].iloc[0]), radius_cm=5, breaks=True)
    world.step()
    again = world.table("shards").query("vehicle == 0")
    assert len(again) == 60 and not np.array_equal(again.x_m, first.x_m)
