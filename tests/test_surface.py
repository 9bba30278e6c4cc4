"""Surface sampling, against closed forms on simple shapes."""

from dataclasses import fields, replace

import numpy as np
import pytest
import trimesh

from crushform_gpu._errors import InputError
from crushform_gpu._models.model import SIDES, Mesh, Model, Mount, Pane, Part
from crushform_gpu._models.surface import SIDE_NORMALS, Surface, sample_surface
from crushform_gpu._sample_counts import PANE_GRID

LOW, HIGH = np.array([-200, -90, 0]), np.array([200, 90, 150])
DOOR = Part("door", Mount((50, 90, 50), (0, 0, -1)))
CELL_CENTRES = (np.arange(PANE_GRID) + 0.5) / PANE_GRID


def box(low=LOW, high=HIGH, **labels) -> Mesh:
    solid = trimesh.creation.box(bounds=[low, high])
    return Mesh("box", solid.vertices.astype(np.float32), solid.faces.astype(np.int32), **labels)


def polygon(*corners, **labels) -> Mesh:
    fan = [(0, index, index + 1) for index in range(1, len(corners) - 1)]
    return Mesh("polygon", np.array(corners, np.float32), np.array(fan, np.int32), **labels)


def side_panel(x, z, y=91, **labels) -> Mesh:
    return polygon((x[0], y, z[0]), (x[1], y, z[0]), (x[1], y, z[1]), (x[0], y, z[1]), **labels)


def sampled(*meshes: Mesh) -> Surface:
    panes = (Pane("glass"),) if any(mesh.pane == 0 for mesh in meshes) else ()
    parts = (DOOR,) if any(mesh.part == 0 for mesh in meshes) else ()
    return sample_surface(Model("test", 1000, meshes, panes, parts))


def drawn(surface: Surface, target: str) -> np.ndarray:
    return surface.target_triangles[surface.target_names.index(target)]


def middle(surface: Surface, target: str) -> np.ndarray:
    return surface.target_middle[surface.target_names.index(target)]


def test_a_bare_box_has_side_targets_and_empty_unit_arrays():
    surface = sampled(box())
    assert surface.target_names == (*SIDES, "body")
    points = [(200, 0, 50), (-200, 0, 50), (0, 90, 60), (0, -90, 60), (0, 0, 150), (0, 0, 150)]
    np.testing.assert_allclose(surface.target_middle[:, 0], points, atol=1e-4)
    np.testing.assert_array_equal(surface.target_middle[:5, 1], SIDE_NORMALS)
    assert surface.pane_map.shape == (0, PANE_GRID, PANE_GRID, 7)
    assert surface.part_spread.shape == (0, 3, 3)
    assert {getattr(surface, field.name).dtype for field in fields(surface)[1:]} == {np.dtype("f4"), np.dtype(bool)}


def test_body_triangles_are_drawn_by_area_less_the_underside_and_the_interior():
    surface = sampled(box(), box((-50, -50, 20), (50, 50, 100)))
    triangles = drawn(surface, "body")
    areas = np.array([180 * 150, 180 * 150, 400 * 150, 400 * 150, 400 * 180])
    counts = (triangles[:, 3] @ SIDE_NORMALS.T > 0.99).sum(axis=0)
    np.testing.assert_allclose(counts, 1024 * areas / areas.sum(), atol=2)
    assert counts.sum() == 1024
    for side, normal, plane in zip(SIDES, SIDE_NORMALS, (200, 200, 90, 90, 150), strict=True):
        np.testing.assert_allclose(drawn(surface, side)[:, :3] @ normal, plane)


def test_a_sphere_is_drawn_evenly_and_its_extreme_vertices_lead_the_skin():
    ball = trimesh.creation.icosphere(4, radius=100).apply_transform(trimesh.transformations.euler_matrix(1, 2, 3))
    mesh = Mesh("ball", (ball.vertices + np.array([0, 0, 100])).astype(np.float32), ball.faces.astype(np.int32))
    surface = sampled(mesh)
    normals = drawn(surface, "body")[:, 3]
    # The cap above z = 0.5 is a quarter of a sphere, and the five sides are five sixths of it.
    assert (normals[:, 2] > 0.5).mean() == pytest.approx(0.25 * 6 / 5, abs=0.02)
    for skin, direction in zip(surface.skin, [*SIDE_NORMALS, (0, 0, -1)], strict=True):
        assert skin[0] @ direction == (mesh.vertices @ direction).max()
        assert (np.diff(skin @ direction) <= 0).all()
        np.testing.assert_allclose(np.linalg.norm(skin - (0, 0, 100), axis=1), 100, atol=0.2)


def test_skin_fills_every_cell_of_a_huge_flat_face():
    front = sampled(box()).skin[0]
    np.testing.assert_array_equal(front[:, 0], 200)
    cells = np.floor((front[:, 1:] - LOW[1:]) / (HIGH - LOW)[1:] * (12, 8))
    assert len(np.unique(cells, axis=0)) == 96


def test_winding_and_double_sides_change_nothing():
    meshes = [box(), side_panel((-40, 40), (90, 130), pane=0), side_panel((-50, 50), (20, 80), part=0)]
    plain = sampled(*meshes)
    for faces_of in (lambda faces: faces[:, ::-1], lambda faces: np.concatenate([faces[:, ::-1], faces])):
        other = sampled(*(replace(mesh, faces=faces_of(mesh.faces)) for mesh in meshes))
        for name in ("target_middle", "profiles", "pane_frame", "pane_map", "part_centre", "part_spread"):
            np.testing.assert_allclose(getattr(other, name), getattr(plain, name), atol=1e-3)


def test_what_shows_through_an_open_window_is_not_outer():
    walls = [side_panel((-200, 200), z, y) for y in (90, -90) for z in ((0, 80), (130, 150))]
    surface = sampled(*walls, box((-50, -30, 20), (50, 30, 125)))
    np.testing.assert_allclose(drawn(surface, "left")[:, :3, 1], 90)


def test_the_hidden_part_of_a_large_triangle_is_not_drawn():
    triangles = drawn(sampled(box(), side_panel((0, 200), (0, 150))), "left")
    behind = triangles[triangles[:, 0, 1] < 90.5]
    assert len(behind) == pytest.approx(512, abs=8)
    assert behind[:, :3, 0].max() < 2.5


def test_profiles_run_from_left_to_right_and_from_rear_to_front():
    profiles = sampled(box()).profiles
    for profile, x in zip(profiles[:2], (200, -200), strict=True):
        np.testing.assert_allclose(profile, np.linspace((x, 86.4, 50), (x, -86.4, 50), 36), atol=1e-4)
    for profile, y in zip(profiles[2:], (90, -90), strict=True):
        np.testing.assert_allclose(profile, np.linspace((-192, y, 35), (192, y, 35), 36), atol=1e-4)


def test_profiles_bridge_arches_wheels_and_gaps():
    pieces = [box(LOW, (-150, 90, 150)), box((-90, -90, 0), (60, 90, 150)), box((120, -90, 0), HIGH)]
    well, wheel = box((-150, -50, 0), (-90, 50, 150)), box((-140, 60, 0), (-110, 95, 60), tags=("wheel",))
    np.testing.assert_allclose(sampled(*pieces, well, wheel).profiles[2, :, 1], 90)


def test_a_body_that_misses_the_bumper_height_is_measured_at_its_nearest():
    np.testing.assert_allclose(sampled(box(LOW, (200, 90, 30))).profiles[0, :, ::2], [(200, 30)] * 36)


def test_a_side_middle_drops_below_glass():
    surface = sampled(box(), side_panel((-40, 40), (55, 130), pane=0))
    np.testing.assert_allclose(middle(surface, "left")[0], (0, 90, 0.33 * 150), atol=1e-4)


def test_a_sloped_pane_of_two_layers_maps_its_outer_one():
    corners = np.array([(260, -60, 60), (260, 60, 60), (220, 60, 90), (220, -60, 90)])
    normal = np.array([0.6, 0, 0.8])
    surface = sampled(box(), polygon(*corners, pane=0), polygon(*(corners - normal), pane=0))
    corner, u, v, outward = surface.pane_frame[0]
    np.testing.assert_allclose([u, v, outward], [(0, 1, 0), (-0.8, 0, 0.6), normal], atol=1e-5)
    np.testing.assert_allclose(corner, corners[0] - normal / 2, atol=1e-3)
    np.testing.assert_allclose(surface.pane_extent[0], (120, 50), atol=1e-3)
    points = corners[0] + CELL_CENTRES[:, None, None] * 120 * u + CELL_CENTRES[:, None] * 50 * v
    np.testing.assert_allclose(surface.pane_map[0, ..., :3], points, atol=1e-3)
    np.testing.assert_array_equal(surface.pane_map[0, ..., 6], 1)
    np.testing.assert_allclose(middle(surface, "glass"), [(240, 0, 75), normal], atol=1e-3)


def test_a_triangular_pane_has_full_half_and_no_cover():
    # Seen from the left, u runs towards the rear.
    cells = sampled(box(), polygon((32, 91, 80), (-32, 91, 80), (32, 91, 144), pane=0)).pane_map[0]
    diagonal = np.add.outer(np.arange(PANE_GRID), np.arange(PANE_GRID)) - (PANE_GRID - 1)
    np.testing.assert_array_equal(cells[..., 6], np.select([diagonal < 0, diagonal == 0], [1, 0.5], 0))
    np.testing.assert_allclose(cells[-1, -1, :3], (0, 91, 112), atol=1e-3)
    assert (cells[..., 2] - cells[..., 0]).max() <= 112 + 1e-3


def test_a_curved_pane_maps_its_true_surface():
    angle = np.radians(np.linspace(-40, 40, 81))
    vertices = np.array([(140 + 100 * np.cos(a), 100 * np.sin(a), z) for a in angle for z in (80, 140)], np.float32)
    faces = np.arange(160)[:, None] + np.arange(3)  # a strip, so wound each way in turn
    cells = sampled(box(), Mesh("glass", vertices, faces.astype(np.int32), pane=0)).pane_map[0]
    radial = (cells[..., :3] - (140, 0, 0)) * (1, 1, 0)
    np.testing.assert_allclose(np.linalg.norm(radial, axis=-1), 100, atol=0.01)
    np.testing.assert_allclose(cells[..., 3:6], radial / 100, atol=0.01)


def test_a_flat_sunroof_faces_up():
    surface = sampled(box(), polygon((0, -30, 151), (0, 30, 151), (40, 30, 151), (40, -30, 151), pane=0))
    np.testing.assert_allclose(surface.pane_frame[0, 1:], [(0, 1, 0), (-1, 0, 0), (0, 0, 1)], atol=1e-6)


def test_a_pane_that_nothing_shows_faces_away_from_the_middle():
    surface = sampled(box(), side_panel((-40, 40), (90, 130), y=-80, pane=0))
    np.testing.assert_allclose(middle(surface, "glass"), [(0, -80, 110), (0, -1, 0)], atol=1e-4)


def test_a_part_is_a_uniform_sheet_without_its_window():
    surface = sampled(box(), side_panel((-50, 70), (20, 80), part=0), side_panel((0, 40), (80, 130), pane=0, part=0))
    np.testing.assert_allclose(surface.part_box[0], [(-50, 91, 20), (70, 91, 80)])
    np.testing.assert_allclose(surface.part_centre[0], (10, 91, 50), atol=1e-4)
    np.testing.assert_allclose(surface.part_spread[0], np.diag([120**2, 0, 60**2]) / 12, atol=1e-3)
    np.testing.assert_allclose(middle(surface, "door"), [(10, 91, 50), (0, 1, 0)], atol=1e-4)


def test_a_door_is_struck_on_its_skin_and_not_on_its_lining():
    surface = sampled(box(), side_panel((-50, 50), (20, 80), part=0), side_panel((-50, 50), (20, 80), y=80, part=0))
    np.testing.assert_allclose(drawn(surface, "door")[:, :3, 1], 91)
    np.testing.assert_allclose(middle(surface, "door"), [(0, 91, 50), (0, 1, 0)], atol=1e-4)


def test_a_single_triangle_gives_finite_arrays():
    surface = sampled(polygon((-100, 0, 0), (100, 0, 0), (0, 0, 100)))
    assert all(np.isfinite(getattr(surface, field.name)).all() for field in fields(surface)[1:])
    np.testing.assert_allclose(middle(surface, "front")[0], (50, 0, 50))


def test_a_pane_without_area_is_refused():
    with pytest.raises(InputError, match="the pane 'glass' has no triangle with an area"):
        sampled(box(), polygon((0, 91, 0), (1, 91, 0), (2, 91, 0), pane=0))
