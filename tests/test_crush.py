"""A hit's side and clock hour, and C1 to C6, against the mesh skinned and measured here."""

import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from crushform_gpu._inputs.model_file import load_model

pytestmark = pytest.mark.kernels
STATIONS = [f"c{n}_cm" for n in range(1, 7)]
SMOOTH = {"profile": {"noise_amount": 0, "bulge": 0}}
# The outward axis and its sign; then the axis along which the stations run, and its sign from C1 to C6.
SIDES = {"front": (0, 1, 1, -1), "rear": (0, -1, 1, -1), "left": (1, 1, 0, 1), "right": (1, -1, 0, 1)}


def outline(model, side):
    """(n, 3) where the mesh's edges cross bumper or sill height: the outermost in each 4 cm, from C1's end."""
    out, sign, along, way = SIDES[side]
    height = model.bumper_height_cm if out == 0 else model.sill_height_cm
    corners = np.concatenate([mesh.vertices[mesh.faces] for mesh in model.meshes if "wheel" not in mesh.tags])
    start, end = corners.reshape(-1, 3), np.roll(corners, 1, axis=1).reshape(-1, 3)
    crosses = (start[:, 2] - height) * (end[:, 2] - height) < 0
    start, end = start[crosses], end[crosses]
    points = start + (end - start) * ((height - start[:, 2]) / (end[:, 2] - start[:, 2]))[:, None]
    points = points[points[:, out] * sign > 0.85 * model.bounds_cm[1, out]]
    points = points[np.argsort(-points[:, out] * sign)]
    return points[np.unique(np.floor(points[:, along] * way / 4), return_index=True)[1]]


def hit(world, side, offset_cm, **more):
    out, sign, along, way = SIDES[side]
    point, direction = np.array([0.0, 0.0, 45.0]), np.zeros(3)
    point[out], point[along], direction[out] = sign * (228, 88)[out], offset_cm * way, -sign
    names = ("x_cm", "y_cm", "z_cm", "dx", "dy", "dz")
    return world.apply_hits(**dict(zip(names, (*point, *direction), strict=True)), **{"delta_v": 7} | more)


@pytest.mark.parametrize("side", SIDES)
def test_stations_match_the_skinned_mesh(make_world, side):
    world, model = make_world(settings=SMOOTH), load_model("sedan")
    hit(world, side, -25, delta_v=8)
    hit(world, side, 25, delta_v=3)
    out, sign, along, way = SIDES[side]
    displacement, points = world.displacement(), outline(model, side)
    axes = [
        np.linspace(low - 10, high + 10, count)
        for low, high, count in zip(*model.bounds_cm, displacement.shape, strict=False)
    ]
    places = points[:, along] * way
    fine = np.linspace(places[0], places[-1], 1000)
    crush = np.interp(fine, places, -sign * RegularGridInterpolator(axes, displacement)(points)[:, out])
    damaged = fine[crush >= 0.1 * crush.max()]
    expected = np.interp(np.linspace(damaged[0], damaged[-1], 6), fine, crush)
    damage = world.table("damage")
    assert expected.max() > 10
    assert damage["side"][0] == side
    np.testing.assert_allclose(damage[STATIONS].to_numpy()[0], expected, atol=1.0)


@pytest.mark.parametrize("side", SIDES)
def test_c1_is_at_the_left_of_an_end_and_at_the_rear_of_a_side(make_world, side):
    world = make_world(scenes=2, settings=SMOOTH)
    near_c1 = -60 if side in ("front", "rear") else -80
    for scene, offset in enumerate((near_c1, -near_c1)):
        hit(world, side, offset, scene=scene)
        hit(world, side, -offset, scene=scene, delta_v=2.5)
    first, second = world.table("damage")[STATIONS].to_numpy()
    assert first[:3].sum() > 1.5 * first[3:].sum()
    assert second[3:].sum() > 1.5 * second[:3].sum()


def test_the_clock_is_the_hour_that_the_force_comes_from(make_world):
    world, hours = make_world(scenes=12), np.arange(1, 13)
    source = np.radians(-30 * hours)
    world.apply_hits(
        scene=hours - 1, x_cm=228, y_cm=0, z_cm=50, dx=-np.cos(source), dy=-np.sin(source), dz=0, delta_v=3
    )
    assert world.table("hits")["clock"].tolist() == world.table("damage")["clock"].tolist() == hours.tolist()


def test_damage_describes_the_hardest_hit_until_a_repair(make_world):
    world = make_world()
    world.apply_hits(target=["front", "left", "rear", "right", "roof"], delta_v=[3, 9, 4, 5, 2])
    hits = world.table("hits")
    assert hits["side"].tolist() == ["front", "left", "rear", "right", "roof"]
    assert hits["clock"].tolist()[:4] == [12, 9, 6, 3]
    assert world.table("damage")[["side", "clock"]].to_numpy().tolist() == [["left", 9]]
    world.repair()
    assert not world.table("damage")[STATIONS].fillna(0).to_numpy().any()


def test_a_pressed_face_is_crushed_by_the_depth_on_a_scaled_body(make_world):
    world = make_world(fleet=[{"model": "bus", "scale": [1.3, 0.8, 1.1]}], settings=SMOOTH)
    world.press(target="rear", depth_cm=25)
    np.testing.assert_allclose(world.table("damage")[STATIONS[2:4]], 25, atol=2)
