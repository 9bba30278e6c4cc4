"""Crush by face, the crumple, and driven crashes under `field` beside the crash tests."""

import numpy as np
import pytest
from reference_dent import Lattice, node_noise

import crushform_gpu as cf
from crushform_gpu._engine.setup.shapes import surface_of
from crushform_gpu.kernels.lattice import lane_of, tile_of

STATIONS = [f"c{n}_cm" for n in range(1, 7)]
FACES = {
    "front": {"stiffness": 1.1, "extra_delta_v": 1.0, "narrowing": 0.1, "off_centre": 0.3},
    "rear": {"stiffness": 1.9, "extra_delta_v": 2.0, "narrowing": 0.3, "off_centre": -0.4},
    "side": {"stiffness": 0.8, "extra_delta_v": 0.0, "narrowing": 0.2, "off_centre": 0.6},
}
OUTWARD = {"front": (1, 0), "rear": (-1, 0), "left": (0, 1), "right": (0, -1)}


def square_hit(side, along, width, delta_v, half=(230, 90)):
    x, y = OUTWARD[side]
    point = {"x_cm": x * half[0] if x else along, "y_cm": y * half[1] if y else along, "z_cm": 45}
    return point | {"dx": -x, "dy": -y, "dz": 0, "delta_v": delta_v, "patch_width_cm": width, "patch_height_cm": 90}


def mean_share(crush):
    return crush @ np.array([1, 2, 2, 2, 2, 1]) / 10 / crush.max(axis=-1)


@pytest.mark.kernels
@pytest.mark.parametrize("side", OUTWARD)
def test_crumples_match_the_float64_rule(make_world, side):
    count, rng, scale = 8, np.random.default_rng(1), np.array([1.1, 0.9, 1.05])
    profile = {"crush_by_face": FACES, "taper": 1.5, "buckle": 0.5, "max_dent_per_hit": 70, "max_displacement": 200}
    world = make_world(scenes=count, seed=3, fleet=[cf.Fleet(scale=tuple(scale))], settings={"profile": profile})
    kind, is_end, face = world._simulation.setup.plan.kinds[0], side in FACES, FACES.get(side, FACES["side"])
    half = kind.model.bounds_cm[1] * scale
    reach, delta_v = half[int(is_end)], rng.uniform(3, 14, count)
    ends = np.sort(rng.uniform(-reach, reach - 25, (count, 2)), axis=1) + np.array([0, 25])
    ends[0] = -reach, reach
    middle, width = ends.mean(axis=1), np.ptp(ends, axis=1)
    assert world.apply_hits(**square_hit(side, middle, width, delta_v, half)).all()

    evenness = np.clip((width / reach / 2 - 0.85) / 0.1, 0, 1)
    depth = 3 * face["stiffness"] * (delta_v - 0.5 - face["extra_delta_v"]) * (100 / width) ** face["narrowing"]
    offset = np.abs(middle / reach).clip(max=0.5 if is_end else 1)
    depth = np.minimum(depth * np.exp(face["off_centre"] * offset**2) * (1 - 0.12 * evenness), 70)
    np.testing.assert_allclose(world.table("hits").depth_cm, depth, rtol=1e-4)

    i, j, k = np.indices(kind.layout.resolution)
    buckles = world._simulation.setup.constants.buckles.first(2 * i.size).reshape(-1, 2, 16)
    buckles = buckles[tile_of(i, j, k, 8, 8), :, lane_of(j, k)]
    values = {name.partition(".")[2]: value for name, value in kind.values.items()}
    for n in range(count):
        hit = square_hit(side, middle[n], width[n], delta_v[n], half)
        point, direction = [hit[key] for key in ("x_cm", "y_cm", "z_cm")], [hit[key] for key in ("dx", "dy", "dz")]
        peak = np.array(point, float)
        peak[int(is_end)] += np.clip(4 * middle[n] / reach, -1, 1) * width[n] / (2 if is_end else -2)
        crumple = {"depth": depth[n], "peak": peak, "taper": 1.5 * (1 - evenness[n])}
        crumple["buckle"] = buckles * 0.5 * max(depth[n] - 10, 0) * is_end
        lattice = Lattice(
            kind.layout.nodes * scale, values, surface_of(kind.model).skin * scale, clearance=19 * scale[2]
        )
        noise = node_noise(3, n, 0, 1, kind.layout.resolution)
        lattice.hit(point, direction, delta_v[n], noise, patch=(width[n], 90), crumple=crumple)
        closeness = 1 if lattice.is_tangled() else 2e-3
        np.testing.assert_allclose(world.displacement(scene=n), lattice.displacement, atol=closeness, rtol=0)


@pytest.mark.kernels
def test_a_face_has_its_own_least_speed_and_a_press_stays_flat(make_world):
    plain, field = (
        make_world(scenes=2),
        make_world(scenes=2, settings={"profile": {"crush_by_face": FACES, "taper": 2}}),
    )
    assert field.apply_hits(scene=0, vehicle=0, target=["front", "rear", "left"], delta_v=2).tolist() == [1, 0, 1]
    for world in (plain, field):
        world.press(scene=1, target="front", depth_cm=15, patch_width_cm=100)
    np.testing.assert_array_equal(field.displacement(scene=1), plain.displacement(scene=1))


@pytest.mark.kernels
def test_under_field_a_rear_is_soft_a_pole_goes_deep_and_crush_tapers(make_world):
    world = make_world(scenes=5, profile="field")
    contacts = [("front", 0, 180), ("front", 0, 25), ("rear", 0, 180), ("front", 50, 80), ("left", 20, 160)]
    for scene, contact in enumerate(contacts):
        world.apply_hits(scene=scene, **square_hit(*contact, 12))
    damage = world.table("damage")
    (wall, pole, rear, *_), crush = damage.max_dent_cm, damage[STATIONS].to_numpy()
    assert rear > 1.5 * wall and pole > 1.15 * wall
    assert mean_share(crush[0]) > 0.8 and (mean_share(crush[3:]) < 0.62).all()
    assert crush[3].argmax() < 2  # on the left, where it was struck


def played(backend, name, **changes):
    with cf.World(cf.load_scenario(name).replace(**changes), backend) as world:
        world.step(30)
        return world.table("damage"), world.table("hits"), world.displacement()


def test_the_frontal_barrier_tests_median_is_met(backend):
    damage, *_ = played(backend, "barrier", profile="field", fleet=[cf.Fleet(speed=55 / 3.6)])
    assert damage[STATIONS].to_numpy()[0] @ [1, 2, 2, 2, 2, 1] / 10 == pytest.approx(45, rel=0.15)


def test_the_side_barrier_tests_median_is_met(backend):
    damage, *_ = played(backend, "side-barrier")
    assert damage.side[0] == "left"
    assert damage[STATIONS].max(axis=1)[0] == pytest.approx(24, rel=0.25)


@pytest.mark.cuda
def test_a_pole_creases_the_side_from_sill_to_roof(backend):
    damage, hits, lattice = played(backend, "side-pole")
    assert hits[["patch_width_cm", "patch_height_cm"]].to_numpy().tolist() == [pytest.approx([25.4, 145], abs=0.1)]
    assert 25 < damage[STATIONS].max(axis=1)[0] <= damage.max_dent_cm[0] < 60
    assert damage.roof_max_cm[0] > 15
    assert np.abs(lattice[[3, 12], ..., 1]).max() < 1  # 1.3 m to either side


def test_an_offset_crash_is_deepest_on_its_own_side(backend):
    damage, *_ = played(backend, "offset")
    assert (damage.c2_cm > 35).all() and (damage.c5_cm < 15).all()


@pytest.mark.kernels
@pytest.mark.parametrize("model", ["sedan", "van"])
def test_a_slanting_wall_crushes_as_deep_as_its_hit_asks(make_world, model):
    fleet = cf.Fleet(model=model, speed=15.5, yaw_deg={"sweep": [12, 20, 30, 40, 60]})
    world = make_world(profile="field", fleet=[fleet], wall=[cf.Wall(from_m=(3.5, -20), to_m=(3.5, 20))])
    world.step(45)
    asked = world.table("hits").groupby("scene").depth_cm.max()
    assert world.table("damage").side.tolist() == ["front"] * 4 + ["right"]
    assert (world.array("max_dent_cm")[:, 0] / asked).between(0.9, 1.3).all()


def test_a_corner_strikes_as_a_patch(make_world):
    world = make_world(profile="field", fleet=[cf.Fleet(), cf.Fleet(position_m=(-2, 3.5), yaw_deg=-50, speed=12)])
    world.step(30)
    first = world.table("hits").groupby("vehicle").first()
    assert first.patch_width_cm.tolist() == [60, 60]
    np.testing.assert_allclose(first.patch_height_cm, 0.62 * 145, atol=0.1)
