"""The dent and box kernels: against their float64 statement, and against the rules that any dent must keep."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference_dent import Lattice, node_noise, nodes_in_box

import crushform_gpu as cf
from crushform_gpu._engine.device import lattices
from crushform_gpu._engine.setup.shapes import surface_of
from crushform_gpu._inputs.checks import node_limits

pytestmark = pytest.mark.kernels

PLAIN = {"noise_amount": 0, "bulge": 0, "drag_fraction": 0}
ZONES = [
    {"box": [[100, -100, 0], [250, 100, 80]], "stiffness": 1.6},
    {"box": [[-60, -100, 0], [60, 0, 160]], "stiffness": 0.5, "max_depth": 12},
]


def kind_of(world):
    return world._simulation.setup.plan.kinds[0]


def nodes_of(world):
    return kind_of(world).layout.nodes


def all_displacements(world):
    return np.stack([world.displacement(scene=scene) for scene in world.scenes]).astype(float)


def deepest_node(world):
    return np.ravel(world.damage_in_box(min_cm=[-1e4] * 3, max_cm=[1e4] * 3).max_cm)


def strike(world, point, direction, delta_v, **more):
    keys = dict(
        zip(("x_cm", "y_cm", "z_cm", "dx", "dy", "dz"), (*np.transpose(point), *np.transpose(direction)), strict=True)
    )
    return world.apply_hits(delta_v=delta_v, **keys, **more)


def random_hits(rng, nodes, count):
    direction = rng.normal(size=(count, 3))
    return rng.uniform(nodes[0, 0, 0], nodes[-1, -1, -1], (count, 3)), direction / np.linalg.norm(direction, axis=1)[
        :, None
    ]


@pytest.mark.parametrize(
    ("model", "scale", "profile"),
    [
        ("sedan", 1, {}),
        (
            "sedan",
            (1.2, 0.9, 1.1),
            {"stiffness_zones": ZONES, "bulge": 1.0, "noise_amount": 0.9, "max_displacement": 35},
        ),
        ("bus", 1, {"resolution": [24, 12, 4], "crumple_ratio": 0.5, "max_dent_per_hit": 45, "lateral_scale": 0.8}),
    ],
)
def test_dents_match_the_float64_rule(make_world, model, scale, profile):
    scenes, rng = 12, np.random.default_rng(1)
    world = make_world(scenes=scenes, seed=7, fleet=[cf.Fleet(model=model, scale=scale)], settings={"profile": profile})
    kind, skin = kind_of(world), surface_of(kind_of(world).model).skin
    values = {name.partition(".")[2]: value for name, value in kind.values.items()}
    nodes = kind.layout.nodes * scale
    clearance = {"sedan": 19, "bus": 30}[model] * np.ravel(scale)[-1]
    skin = skin * np.array(scale, float)
    expected = [Lattice(nodes, values, skin, *node_limits(kind), clearance) for _ in range(scenes)]
    opened = 0
    for number in range(1, 7):
        point, direction = random_hits(rng, nodes, scenes)
        direction[0] = (0, 0, -1)
        delta_v, slide = rng.uniform(0.6, 25, scenes), rng.normal(0, 8, (scenes, 3))
        patch = rng.uniform(20, 250, (scenes, 2)) * (rng.random((scenes, 1)) < 0.4)
        sliding = dict(zip(("slide_x", "slide_y", "slide_z"), slide.T, strict=True))
        assert strike(
            world, point, direction, delta_v, patch_width_cm=patch[:, 0], patch_height_cm=patch[:, 1], **sliding
        ).all()
        for scene, lattice in enumerate(expected):
            noise = node_noise(7, scene, 0, number, kind.layout.resolution)
            lattice.hit(point[scene], direction[scene], delta_v[scene], noise, slide[scene], patch[scene])
            if lattice.is_tangled():
                lattice.displacement, opened = world.displacement(scene=scene).astype(float), opened + 1
            np.testing.assert_allclose(world.displacement(scene=scene), lattice.displacement, atol=1e-3, rtol=0)
            np.testing.assert_allclose(world.scratch(scene=scene), lattice.scratch, atol=1e-4, rtol=0)
    assert opened < 6 * scenes / 2


def test_a_hit_on_a_node_moves_it_by_exactly_the_depth(make_world):
    world, rng = make_world(scenes=50, settings={"profile": PLAIN}), np.random.default_rng(2)
    index = tuple(rng.integers(0, count, 50) for count in (16, 8, 8))
    _, direction = random_hits(rng, nodes_of(world), 50)
    delta_v = rng.uniform(0.6, 12, 50)
    strike(world, nodes_of(world)[index], direction, delta_v)
    depth = np.minimum(3 * (delta_v - 0.5), 20)
    np.testing.assert_allclose(all_displacements(world)[np.arange(50), *index], direction * depth[:, None], atol=1e-4)


@pytest.mark.parametrize(
    "fleet", [cf.Fleet(), cf.Fleet(model="bus"), cf.Fleet(scale=(0.893, 1, 1.21))], ids=["sedan", "bus", "cubes"]
)
def test_the_deepest_node_moves_three_quarters_of_the_depth_or_more(make_world, fleet):
    count, rng = 4000, np.random.default_rng(3)
    world = make_world(scenes=count, fleet=[fleet], settings={"profile": PLAIN, "world.judge_only": True})
    nodes = nodes_of(world) * fleet.scale
    point, direction = random_hits(rng, nodes, count)
    # The worst places: midway between nodes, along an axis.
    point[:1000] = nodes[7, 3, 3] + (nodes[1, 1, 1] - nodes[0, 0, 0]) * rng.choice([0, 0.5, 0.5, 0.9], (1000, 3))
    direction[:1000] = np.eye(3)[rng.integers(0, 3, 1000)] * rng.choice([-1, 1], (1000, 1))
    delta_v = 0.5 + 10 ** rng.uniform(-2, 1.3, count)
    strike(world, point, direction, delta_v)
    share = deepest_node(world) / np.minimum(3 * (delta_v - 0.5), 20)
    assert share.min() >= 0.75
    assert share.max() <= 1.0001


@given(st.integers(0, 2**32 - 1))
def test_mirrored_hits_give_mirrored_dents(backend, seed):
    rng = np.random.default_rng(seed)
    with cf.World(_MIRRORS, backend) as world:
        for point, direction in zip(*random_hits(rng, nodes_of(world), 3), strict=True):
            strike(world, [point, point * (1, -1, 1)], [direction, direction * (1, -1, 1)], rng.uniform(1, 20))
        left, right = all_displacements(world)
    np.testing.assert_allclose(left, right[:, ::-1] * (1, -1, 1), atol=1e-3)


_MIRRORS = cf.Scenario(scenes=2, fleet=[cf.Fleet()], settings={"profile.noise_amount": 0})


@pytest.mark.parametrize("profile", [{}, {"crumple_ratio": 0, "max_dent_per_hit": 50, "max_displacement": 150}])
def test_nodes_keep_their_order_under_repeated_hits_along_an_axis(make_world, profile):
    count, rng = 120, np.random.default_rng(4)
    world = make_world(scenes=count, settings={"profile": PLAIN | profile})
    point, _ = random_hits(rng, nodes_of(world), count)
    axis = np.arange(count) % 3
    direction = np.eye(3)[axis] * rng.choice([-1, 1], (count, 1))
    for _ in range(12):
        strike(world, point, direction, rng.uniform(1, 30, count))
    for scene, moved in enumerate(nodes_of(world) + all_displacements(world)):
        assert np.diff(moved[..., axis[scene]], axis=axis[scene]).min() >= -1e-4


def test_no_node_passes_the_per_hit_cap_along_the_hit_or_ever_passes_the_limit(make_world):
    count, rng = 200, np.random.default_rng(5)
    world = make_world(scenes=count)
    point, direction = random_hits(rng, nodes_of(world), count)
    strike(world, point, direction, 15, slide_x=6, slide_z=-4)
    assert np.einsum("nijkc,nc->nijk", all_displacements(world), direction).max() <= 20 + 1e-4
    for _ in range(15):
        strike(world, point, direction + rng.normal(0, 0.2, (count, 3)), 30)
    deepest = np.linalg.norm(all_displacements(world), axis=-1).max(axis=(1, 2, 3))
    assert deepest.max() <= 60
    assert deepest.min() > 59.99


def test_repeated_hits_follow_the_metal_and_go_deeper(make_world):
    world = make_world(settings={"profile": PLAIN})
    for depth in (20, 40, 60):
        strike(world, nodes_of(world)[15, 3, 2], (-1, 0, 0), 15)
        assert world.displacement()[15, 3, 2, 0] == pytest.approx(-depth, abs=0.02 * depth)


def test_a_dent_is_zero_beyond_its_radius(make_world):
    world = make_world()
    node = nodes_of(world)[8, 7, 3]
    strike(world, node, (0, -1, 0), 10)
    away = nodes_of(world) - node
    is_beyond = (np.hypot(away[..., 0], away[..., 2]) >= 1.5 * (30 + 1.5 * 10)) | (away[..., 1] <= -60)
    assert not world.displacement()[is_beyond].any()
    assert world.displacement()[9, 6, 3].any()


@pytest.mark.parametrize("depth", [0.5, 5, 20, 45])
@pytest.mark.parametrize(("target", "axis", "side"), [("front", 0, 0), ("left", 1, 2)])
def test_a_press_puts_the_foremost_skin_the_depth_back(make_world, depth, target, axis, side):
    world = make_world()
    skin = surface_of(kind_of(world).model).skin[side]
    for presses in (1, 2)[: 1 + (depth < 25)]:
        assert world.press(target=target, depth_cm=depth)
        lattice = Lattice(nodes_of(world), {"max_displacement": 60}, None)
        lattice.displacement = world.displacement().astype(float)
        assert lattice.carried(skin)[:, axis].max() == pytest.approx(skin[:, axis].max() - presses * depth, abs=0.5)


def test_noise_takes_up_to_its_share_off_each_node(make_world):
    plain, noisy = (make_world(scenes=40, settings={"profile": PLAIN | {"noise_amount": n}}) for n in (0, 0.3))
    for world in (plain, noisy):
        world.apply_hits(target="left", delta_v=10)
    whole, ragged = all_displacements(plain)[..., 1], all_displacements(noisy)[..., 1]
    lost = 1 - ragged[whole < -0.1] / whole[whole < -0.1]
    assert lost.min() >= -1e-5
    assert lost.max() <= 0.3 + 1e-5
    assert lost.mean() == pytest.approx(0.15, abs=0.01)
    assert not np.array_equal(ragged[0], ragged[1])


def test_a_slide_drags_the_dent_and_wears_the_paint_more(make_world):
    world = make_world(scenes=2, settings={"profile": {"noise_amount": 0, "bulge": 0}})
    strike(world, nodes_of(world)[8, 7, 3], (0, -1, 0), 8, slide_x=[0, 12])
    np.testing.assert_allclose(all_displacements(world)[:, 8, 7, 3], [[0, -20, 0], [0.3 * 20, -20, 0]], atol=1e-4)
    square, sliding = (world.scratch(scene=scene) for scene in (0, 1))
    assert 0 < square.max() < sliding.max() <= 1
    assert square[0].max() == 0


def test_the_bulge_goes_outwards_and_its_share_downwards(make_world):
    world = make_world(settings={"profile": PLAIN | {"bulge": 0.5, "bulge_down_share": {"sweep": [0, 1]}}})
    strike(world, nodes_of(world)[8, 7, 3], (0, -1, 0), 8)
    outwards, downwards = all_displacements(world)
    assert outwards[9, 7, 3, 0] > 1 > -1 > outwards[7, 7, 3, 0]
    assert outwards[8, 7, 4, 2] > 1 > -1 > outwards[8, 7, 2, 2]
    assert not downwards[..., 0].any()
    assert downwards[..., 2].max() == 0 > 1 + downwards[..., 2].min()


def test_a_zone_scales_the_depth_and_its_cap_and_limits_its_nodes(make_world):
    world = make_world(scenes=2, settings={"profile": PLAIN | {"stiffness_zones": ZONES}})
    points = [nodes_of(world)[14, 3, 2], nodes_of(world)[7, 0, 3]]
    strike(world, points, (0, 1, 0), 15)
    np.testing.assert_allclose(world.table("hits").depth_cm, [32, 10])
    np.testing.assert_allclose(deepest_node(world), [32, 10], atol=1e-4)
    strike(world, points, (0, 1, 0), 15)
    assert np.linalg.norm(world.displacement(scene=1)[7, 0, 3]) == pytest.approx(12)


def test_explicit_bounds_place_the_lattice(make_world):
    bounds = [[0, -100, 0], [240, 100, 100]]
    world = make_world(
        settings={"profile": {"use_explicit_bounds": True, "explicit_bounds": bounds, "resolution": [8, 4, 4]}}
    )
    np.testing.assert_allclose(nodes_of(world)[[0, -1], [0, -1], [0, -1]], bounds)
    assert world.apply_hits(target=["front", "rear"], delta_v=10).tolist() == [True, False]
    assert world.displacement().shape == (8, 4, 4, 3)


def test_box_queries_match_numpy(make_world):
    count, rng = 60, np.random.default_rng(6)
    world = make_world(scenes=count)
    nodes = nodes_of(world)
    for _ in range(8):
        strike(world, *random_hits(rng, nodes, count), 12)
    low = rng.uniform(nodes[0, 0, 0] - 40, nodes[-1, -1, -1], (count, 3))
    high = low + rng.choice([3, 60, 200], (count, 3))
    found = world.damage_in_box(min_cm=low, max_cm=high)
    for scene, size in enumerate(np.linalg.norm(all_displacements(world), axis=-1)):
        inside = nodes_in_box(nodes, low[scene], high[scene])
        assert found.max_cm[scene] == pytest.approx(size[inside].max(initial=0), abs=1e-4)
        assert found.mean[scene] == pytest.approx(size[inside].mean() / 60 if inside.any() else 0, abs=1e-5)
        if found.max_cm[scene]:
            np.testing.assert_allclose(found.deepest_cm[scene], nodes[inside][size[inside].argmax()], atol=1e-3)


def test_small_banks_give_the_same_lattices_and_are_reused(make_world, monkeypatch, backend):
    def dented():
        world, rng = make_world(scenes=23), np.random.default_rng(7)
        for _ in range(4):
            world.apply_hits(scene=rng.permutation(23)[:15], target="body", at="random", delta_v=14)
            world.repair(scene=rng.permutation(23)[:5])
        return world

    whole = dented()
    monkeypatch.setattr(lattices, "BANK_WORDS", 16 * 4096)
    paged = dented()
    assert 3 < len(paged._simulation.lattices.banks) <= 8
    np.testing.assert_array_equal(all_displacements(paged), all_displacements(whole))
    assert paged.table("events").equals(whole.table("events"))
