"""Parts, panes, zones and `max_dent_cm` measure the body, and not the lattice's nodes in the air beside it."""

import numpy as np
import pytest
import trimesh
from reference_motion import run_for, wall_at
from reference_shards import sedan, unit
from scipy.interpolate import RegularGridInterpolator

import crushform_gpu as cf
from crushform_gpu._engine.setup import samples

DOOR = "door_front_left"
NO_LOSS = {f"hinge.{name}_threshold": 60 for name in ("swing", "detach_mean", "detach_pin")}


def moved(world, points):
    layout = world._simulation.setup.plan.kinds[0].layout
    grid = [np.linspace(*ends, n) for ends, n in zip(layout.bounds_cm.T, layout.resolution, strict=True)]
    return np.linalg.norm(RegularGridInterpolator(grid, world.displacement().astype(float))(points), axis=-1)


def mesh_points(is_chosen):
    """By area over whole meshes."""
    meshes = [trimesh.Trimesh(mesh.vertices, mesh.faces) for mesh in sedan().model.meshes if is_chosen(mesh)]
    return trimesh.sample.sample_surface(trimesh.util.concatenate(meshes), 20_000, seed=0)[0]


@pytest.fixture
def battered(make_world):
    world = make_world(settings=NO_LOSS | {"hinge.pin_radius": 55})
    world.apply_hits(target="body", at="random", delta_v=np.full(12, 7))
    world.apply_hits(target="left", delta_v=5, patch_width_cm=150, patch_height_cm=90)
    return world


@pytest.mark.kernels
def test_each_reading_is_the_interpolated_dent_at_its_samples(battered):
    kind, damage = battered._simulation.setup.plan.kinds[0], battered.table("damage").iloc[0]

    def expected(own):
        size = moved(battered, own.points)
        return pytest.approx([size.max(), size[: len(size) - own.rim].mean()], abs=1e-3)

    for n, row in enumerate(battered.table("parts").itertuples()):
        assert [row.max_cm, row.mean_cm] == expected(samples.on_part(kind, n))
        near, _ = samples.near_pin(kind, n, np.array(kind.model.parts[n].hinge.pin), 55)
        assert row.pin_cm == pytest.approx(moved(battered, near.points).max(), abs=1e-3)
    for n, row in enumerate(battered.table("panes").itertuples()):
        assert [row.max_cm, row.mean_cm] == expected(samples.on_pane(kind, n))
    whole, *zones = samples.zones(kind)
    assert (
        damage.max_dent_cm == pytest.approx(moved(battered, whole.points).max(), abs=1e-3) and damage.max_dent_cm > 15
    )
    for side, zone in zip(("front", "rear", "left", "right", "roof"), zones, strict=True):
        assert damage[[f"{side}_max_cm", f"{side}_mean_cm"]].tolist() == expected(zone)


def test_the_samples_stand_for_the_meshes(battered):
    for n, row in enumerate(battered.table("parts").itertuples()):
        size = moved(battered, mesh_points(lambda mesh, n=n: mesh.part == n and mesh.pane < 0))
        assert [row.max_cm, row.mean_cm] == pytest.approx([size.max(), size.mean()], abs=3, rel=0.13), row.part
    for n, row in enumerate(battered.table("panes").itertuples()):
        size = moved(battered, mesh_points(lambda mesh, n=n: mesh.pane == n))
        assert [row.max_cm, row.mean_cm] == pytest.approx([size.max(), size.mean()], abs=3, rel=0.13), row.pane
    assert battered.array("max_dent_cm")[0, 0] == pytest.approx(moved(battered, mesh_points(bool)).max(), rel=0.1)


def test_a_wall_that_moves_the_skin_20_cm_reads_20_and_a_box_query_still_reads_nodes(make_world):
    world = make_world(fleet=[cf.Fleet(speed=15)], wall=wall_at(3))
    run_for(world, 0.2)
    assert [world.array(name)[0, 0] for name in ("max_dent_cm", "front_max_cm")] == pytest.approx([20, 20], abs=0.5)
    assert world.damage_in_box(min_cm=[0, -200, -50], max_cm=[300, 200, 200]).max_cm > 28


def test_a_t_bone_loosens_a_door_whatever_the_margin_and_does_not_take_it_off(make_world):
    readings, striker = [], cf.Fleet(position_m=({"sweep": [0, 0.4, 0.8]}, 4), yaw_deg=-90, speed={"sweep": [14, 23]})
    for margin in (0, 10, 15):
        world = make_world(fleet=[cf.Fleet(), striker], settings={"profile.lattice_margin": margin})
        run_for(world, 3)
        doors = unit(world, "parts", DOOR).query("vehicle == 0")
        assert (doors.state == "swinging").all()
        readings.append(doors[["max_cm", "mean_cm", "pin_cm"]].to_numpy())
    assert np.ptp(readings, axis=0).max() < 2


def test_a_swept_pin_radius_reads_as_it_does_alone(make_world):
    found = []
    for radius in ({"sweep": [5, 30, 90]}, 5, 30):
        world = make_world(settings=NO_LOSS | {"hinge.pin_radius": radius, "profile.noise_amount": 0})
        world.apply_hits(target=DOOR, delta_v=9)
        found.append(unit(world, "parts", DOOR).pin_cm.tolist())
    assert found[0][:2] == found[1] + found[2] and found[0][0] < found[0][1] < found[0][2]


def test_a_link_box_inside_the_body_reads_its_own_space(make_world):
    link = {"glass.crush_link_box": [[180, -20, 40], [200, 20, 55]], "glass.link_crack_displacement_cm": 5}
    world = make_world(scenes=2, settings={"units": {"windshield": link}})
    world.apply_hits(target=["front", "rear"], delta_v=9)
    assert unit(world, "panes", "windshield").cause.tolist() == ["link", ""]
