"""What every profile keeps to: whole cells, round wheels, and nothing in the road. And the shape of a wreck."""

import numpy as np
import pytest
import trimesh
from reference_dent import corner_volumes
from scipy.spatial.distance import pdist

import crushform_gpu as cf
from crushform_gpu._inputs.model_file import load_model
from crushform_gpu._models.wheels import split_wheels
from crushform_gpu._views.export import export

PROFILES = ["default", "nhtsa", "field"]


def least_volumes(world):
    setup = world._simulation.setup
    owners = zip(setup.population.scene, setup.population.vehicle, setup.population.kind, strict=True)
    return np.array(
        [
            corner_volumes(setup.plan.kinds[kind].layout.nodes, world.displacement(scene=scene, vehicle=vehicle)).min()
            for scene, vehicle, kind in owners
        ]
    )


@pytest.mark.parametrize("profile", PROFILES)
def test_no_cell_of_a_pileup_is_inside_out(backend, profile):
    with cf.World(cf.load_scenario("pileup").replace(scenes=20, profile=profile), backend) as world:
        world.step(360)
        assert np.median(world.array("max_dent_cm")) > 10
        assert least_volumes(world).min() > 0


@pytest.mark.kernels
@pytest.mark.parametrize("profile", PROFILES)
def test_patches_from_all_sides_of_one_corner_leave_cells_whole_and_within_the_cap(make_world, profile):
    count, rng = 30, np.random.default_rng(0)
    world = make_world(scenes=count, profile=profile, settings={"profile.max_displacement": 70})
    for _ in range(5):
        angle = rng.uniform(-0.3, 1.8, count)
        world.apply_hits(
            delta_v=rng.uniform(4, 15, count), x_cm=210, y_cm=70, z_cm=45, dx=-np.cos(angle), dy=-np.sin(angle), dz=0,
            patch_width_cm=rng.uniform(30, 180, count), patch_height_cm=90, slide_y=5,
        )  # fmt: skip
    assert least_volumes(world).min() > 0
    assert world.damage_in_box(min_cm=[-1e3] * 3, max_cm=[1e3] * 3).max_cm.max() <= 70


@pytest.mark.kernels
@pytest.mark.parametrize("spread_deg", [5, 40])
def test_one_oblique_patch_leaves_cells_whole(make_world, spread_deg):
    world, rng = make_world(scenes=150), np.random.default_rng(1)
    sizes = {"patch_width_cm": rng.uniform(25, 250, 150), "patch_height_cm": rng.uniform(30, 150, 150)}
    world.apply_hits(target=["front", "left"] * 75, spread_deg=spread_deg, delta_v=rng.uniform(1, 12, 150), **sizes)
    assert least_volumes(world).min() > 0


@pytest.mark.kernels
def test_a_narrow_slanting_patch_finds_a_rounded_corner(make_world):
    world, angle = make_world(scenes=9, profile="nhtsa"), np.radians(np.linspace(20, 70, 9))
    world.apply_hits(
        delta_v=5, x_cm=220.8, y_cm=-72.3, z_cm=72, dx=-np.cos(angle), dy=np.sin(angle), dz=0,
        patch_width_cm=26, patch_height_cm=145,
    )  # fmt: skip
    np.testing.assert_allclose(world.array("max_dent_cm")[:, 0], world.table("hits").depth_cm, rtol=0.35)


@pytest.mark.kernels
def test_many_point_hits_leave_cells_whole(make_world):
    world = make_world(scenes=20)
    for _ in range(25):
        world.apply_hits(target="door_front_left", at="random", spread_deg=40, delta_v=9)
    assert least_volumes(world).min() > 0


@pytest.mark.kernels
def test_opening_cells_leaves_a_lost_parts_shape_alone(make_world):
    world = make_world()
    world.press(target="left", depth_cm=30)
    world.step(2)
    shapes = world._simulation.snapshot.part_shapes(np.arange(1))["values"].copy()
    assert len(shapes) == 2
    for dx in (0.7, -0.7, 0.3):
        world.apply_hits(
            delta_v=12, x_cm=0, y_cm=88, z_cm=50, dx=dx, dy=-1, dz=0, patch_width_cm=90, patch_height_cm=90
        )
    np.testing.assert_array_equal(world._simulation.snapshot.part_shapes(np.arange(1))["values"], shapes)


def exported(tmp_path, backend, scenario):
    """[cm] Vehicle 0's meshes by name, in body space, before and after."""
    cf.run(scenario.replace(record=cf.Record(interval=scenario.duration)), tmp_path / "run.h5", backend=backend)
    found = []
    with cf.open_run(tmp_path / "run.h5") as run:
        for name, time in (("before.glb", 0), ("after.glb", None)):
            export(run, tmp_path / name, scene=0, vehicle=0, time=time, parts="posed")
            meshes = trimesh.load(tmp_path / name, process=False).geometry
            found.append({name: mesh.vertices[:, [0, 2, 1]] * [100, -100, 100] for name, mesh in meshes.items()})
    return found


def into_a_wall(profile, model="sedan"):
    x_m = load_model(model).bounds_cm[1, 0] / 100 + 0.5
    fleet, wall = cf.Fleet(model=model, speed=56 / 3.6), cf.Wall(from_m=(x_m, -5), to_m=(x_m, 5), height_m=3)
    return cf.Scenario(duration=2.0, profile=profile, fleet=[fleet], wall=[wall])


@pytest.mark.parametrize("profile", PROFILES)
def test_after_a_wall_wheels_are_round_and_nothing_is_underground(tmp_path, backend, profile):
    before, after = exported(tmp_path, backend, into_a_wall(profile))
    wheel = [np.concatenate([own["wheel_front_left"], own["wheel_front_left_rim"]])[::5] for own in (before, after)]
    assert np.abs(pdist(wheel[0]) - pdist(wheel[1])).max() < 0.01
    assert (wheel[1] - wheel[0])[0, 0] < (-3 if profile == "field" else 0.01)
    assert min(vertices[:, 2].min() for vertices in after.values()) > -1


@pytest.mark.parametrize(("model", "least_cm"), [("sedan", 20), ("van", 10)])
def test_a_crushed_front_tents_its_hood_and_folds_its_fenders(tmp_path, backend, model, least_cm):
    before, after = exported(tmp_path, backend, into_a_wall("field", model))
    rise = (after["hood"] - before["hood"])[:, 2]
    along = (before["hood"][:, 0] - before["hood"][:, 0].min()) / np.ptp(before["hood"][:, 0])
    assert least_cm < rise.max() < 50
    assert 0.3 < along[rise.argmax()] < 0.9
    assert rise[along < 0.03].max() < 0.3 * rise.max()
    body = max(before, key=lambda name: len(before[name]))
    is_fender = (before[body][:, 0] > 0) & (before[body][:, 1] > 70) & (before[body][:, 2] > 60)
    outwards = (after[body] - before[body])[is_fender, 1]
    assert outwards.max() > 5
    assert outwards.min() < -1 or model == "van"  # whose fender spans one layer of nodes


def test_a_crumpled_bumper_lies_on_the_road(tmp_path, backend):
    _, after = exported(tmp_path, backend, cf.load_scenario("offset"))
    assert -0.01 < min(vertices[:, 2].min() for name, vertices in after.items() if "bumper_front" in name) < 2


def test_a_roof_pressed_flat_stays_above_the_road(tmp_path, backend):
    hits = [cf.Hit(time=0.1, target="roof", delta_v=1, press_cm=100, patch_width_cm=900, patch_height_cm=900)] * 2
    settings = {"profile.max_displacement": 300, "profile.hinged_parts": False}
    _, after = exported(tmp_path, backend, cf.Scenario(duration=0.5, fleet=[cf.Fleet()], hit=hits, settings=settings))
    heights = np.concatenate(list(after.values()))[:, 2]
    assert heights.min() > -0.01 and heights.max() < 70


def test_a_mesh_of_several_wheels_is_split_into_them():
    wheel = trimesh.creation.cylinder(30, segment=[[0, -10, 30], [0, 10, 30]])
    places = [(x, y, 0) for x in (-140, -75, 140) for y in (-80, 80)]
    axle = trimesh.creation.cylinder(3, segment=[[140, -80, 30], [140, 80, 30]])
    mesh = trimesh.util.concatenate([axle, *(wheel.copy().apply_translation(place) for place in places)])
    wheels = split_wheels(mesh.vertices, mesh.faces)
    assert sorted(tuple(own.hub_cm.round()) for own in wheels) == [(x, y * 9 / 8, 30) for x, y, _ in places]
    assert sorted(np.concatenate([own.vertices for own in wheels])) == list(range(len(mesh.vertices)))
