"""Glass and latches that fail by chance, and the risk of injury."""

import tomllib
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from test_crumple import square_hit

import crushform_gpu as cf
from crushform_gpu._settings.registry import SETTINGS

FIELD = tomllib.loads((files("crushform_gpu.presets") / "profiles/field.toml").read_text())["profile"]
CERTAIN = {face: {"base": 30} for face in ("front", "rear", "side")}
NO_DEPTHS = {"glass_toughness": 100, "panel_toughness": 100}


def share_with(table, is_failed):
    return is_failed.groupby(table.scene).any().mean()


@pytest.mark.kernels
@pytest.mark.parametrize("model", ["sedan", "van"])
def test_the_share_of_vehicles_with_a_failure_is_the_curves(make_world, model):
    count, terms = 1500, {"per_delta_v": 0.2, "per_aside": 2.0}
    bases = {"windshield_damaged": -2, "windshield_holed": -4, "side_window_broken": -3, "door_jammed": -2.5}
    bases |= {"door_opened": -5}
    chances = {name: {"front": {"base": base, **terms}} for name, base in bases.items()}
    settings = {"profile": {"chances": chances} | NO_DEPTHS, "world.judge_only": True}
    world = make_world(scenes=count, fleet=[cf.Fleet(model=model)], settings=settings)
    half = world._simulation.setup.plan.kinds[0].model.bounds_cm[1]
    world.apply_hits(**square_hit("front", half[1] / 2, 60, 8, half))
    world.step(2)
    panes, parts = world.table("panes"), world.table("parts")
    doors = parts[parts.part.str.startswith("door")]
    found = {
        "windshield_damaged": share_with(panes, (panes.pane == "windshield") & (panes.level != "intact")),
        "windshield_holed": share_with(panes, (panes.pane == "windshield") & (panes.level == "broken")),
        "side_window_broken": share_with(panes, panes.pane.str.startswith("window") & (panes.level == "broken")),
        "door_jammed": share_with(doors, doors.jammed),
        "door_opened": share_with(doors, doors.state != "attached"),
    }
    for name, base in bases.items():
        chance = expit(base + 0.2 * 8 + 2 * 0.5)
        assert found[name] == pytest.approx(chance, abs=3.5 * np.sqrt(chance * (1 - chance) / count)), name
    jams = doors.groupby("part").jammed.sum()
    assert jams["door_front_left"] > 3 * jams["door_front_right"] > 0
    assert set(panes.cause) == {"", "chance"}
    assert not parts.jammed[~parts.part.str.startswith("door")].any()


@pytest.mark.kernels
def test_on_a_side_the_chance_falls_with_the_gap_to_the_nearest_door(make_world):
    chances = {"door_jammed": {"side": {"base": 1, "per_aside": -2}}}
    world = make_world(scenes=1000, settings={"profile": {"chances": chances} | NO_DEPTHS})
    world.apply_hits(**square_hit("right", 200, 50, 6))
    parts, gap_m = world.table("parts"), (175 - 40) / 100
    assert share_with(parts, parts.jammed) == pytest.approx(expit(1 - 2 * gap_m), abs=0.04)


@pytest.mark.kernels
def test_draws_are_of_the_seed_and_the_scene_alone(make_world, backend):
    def struck(world):
        for delta_v in (9, 7):
            world.apply_hits(**square_hit("left", 0, 150, delta_v))
        world.step(2)
        return world.table("panes", scene=range(20, 40)).level.tolist(), world.table(
            "parts", scene=range(20, 40)
        ).jammed.tolist()

    whole = make_world(scenes=40, profile="field")
    first = struck(whole)
    whole.reset()
    with cf.World(whole.scenario, backend, scenes=range(20, 40)) as some:
        assert struck(some) == struck(whole) == first != struck(make_world(scenes=40, profile="field", seed=1))


def test_crashes_after_a_reset_draw_anew(make_world):
    world, cracked = make_world(profile="field"), []
    for delta_v in np.linspace(8, 11, 30):
        world.reset()
        world.apply_hits(**square_hit("front", 0, 150, delta_v))
        cracked.append(world.table("panes").set_index("pane").level["windshield"] != "intact")
    assert np.count_nonzero(np.diff(cracked)) > 5


@pytest.mark.parametrize("yaw_deg", [0, 90, 180])
def test_a_parking_knock_breaks_nothing(make_world, yaw_deg):
    x_m = 0.91 if yaw_deg == 90 else 2.31
    fleet, wall = cf.Fleet(speed=5 / 3.6, yaw_deg=yaw_deg, course_deg=0), cf.Wall(from_m=(x_m, -5), to_m=(x_m, 5))
    world = make_world(scenes=300, profile="field", fleet=[fleet], wall=[wall])
    assert world.step(20).kind.tolist() == ["vehicle_hit"] * 300


def test_glass_far_down_a_bus_is_spared(make_world):
    chances = {"windshield_holed": CERTAIN, "rear_window_broken": CERTAIN}
    world = make_world(fleet=[cf.Fleet(model="bus")], settings={"profile": {"chances": chances} | NO_DEPTHS})
    world.apply_hits(**square_hit("rear", 0, 180, 5, (600, 125)))
    assert world.table("panes").query("level != 'intact'").pane.tolist() == ["rear_window"]


@pytest.mark.parametrize(
    ("settings", "kinds"),
    [
        ({}, {"pane_broken", "part_jammed"}),
        ({"vehicle.glass": False}, {"part_jammed"}),
        ({"profile.hinged_parts": False}, {"pane_broken"}),
        ({"profile.dents": False}, {"pane_broken"}),
        ({"vehicle.dirt_and_dents": False}, set()),
    ],
)
def test_the_switches_stop_chances_too(make_world, settings, kinds):
    chances = {"rear_window_broken": CERTAIN, "door_jammed": CERTAIN}
    world = make_world(settings={"profile.chances": chances, "world.judge_only": True} | settings)
    world.apply_hits(**square_hit("left", 0, 100, 2.8))
    assert set(world.step(2).kind) - {"vehicle_hit"} == kinds


def test_a_blow_on_a_pane_itself_still_breaks_it(make_world):
    world = make_world(scenes=20, profile="field")
    world.apply_hits(target="window_rear_left", delta_v=10)
    assert (world.table("panes").query("pane == 'window_rear_left'").cause == "hit").all()


@pytest.mark.kernels
def test_a_latch_jams_a_door_and_holds_a_lid_until_a_repair(make_world, tmp_path, backend):
    world = make_world(settings={"profile.latches": True, "units": {"trunk": {"hinge.part_type": "other"}}})
    world.apply_hits(scene=0, vehicle=0, target=["door_front_left", "hood", "trunk"], delta_v=5)
    events = world.step(2).query("kind in ('part_jammed', 'part_swinging')")
    assert events[["kind", "unit", "cause"]].to_numpy().tolist() == [
        ["part_jammed", "door_front_left", "max"],
        ["part_swinging", "trunk", "max"],
    ]
    world.save(tmp_path / "saved.h5")
    with cf.load_world(tmp_path / "saved.h5", backend) as loaded, cf.open_run(tmp_path / "saved.h5") as run:
        for reader in (world, loaded, run):
            assert reader.table("parts").query("jammed").part.tolist() == ["door_front_left"]
    world.repair()
    assert not world.table("parts").jammed.any()


def test_a_door_that_comes_off_is_no_longer_jammed(make_world):
    world = make_world(settings={"profile.latches": True})
    world.press(target="left", depth_cm=12)
    assert world.table("parts").jammed.sum() == 2
    world.press(target="left", depth_cm=30)
    world.step(2)
    assert world.table("parts").query("state == 'detached' and not jammed").part.str.startswith("door").sum() == 2


def test_toughness_multiplies_the_depths(make_world):
    tough = {"glass_toughness": {"sweep": [1, 5]}, "panel_toughness": {"sweep": [1, 5]}}
    world = make_world(settings={"profile": tough})
    world.press(target="left", depth_cm=18)
    world.step(2)  # both bumpers are loose, whatever the doors do
    damage = world.table("damage").merge(world.table("scenes"), on="scene")
    assert damage.parts_swinging.tolist() == [4 if times == 1 else 2 for times in damage["profile.panel_toughness"]]
    assert ((damage.panes_cracked + damage.panes_broken > 0) == (damage["profile.glass_toughness"] == 1)).all()


def risk(face, delta_v):
    curve = FIELD["injury_curves"][face]
    return expit(curve["base"] + curve["per_root_delta_v"] * np.sqrt(delta_v))


@pytest.mark.parametrize("profile", ["default", "nhtsa", "field"])
def test_injury_risk_is_the_greatest_of_the_hits_since_a_repair(make_world, profile):
    world = make_world(scenes=5, profile=profile)
    targets, delta_v = ["front", "rear", "right", "left", "rear"], [15, 15, 15, 10, 11]
    world.apply_hits(scene=[0, 1, 2, 3, 3], vehicle=0, target=targets, delta_v=delta_v)
    expected = [risk("front", 15), risk("rear", 15), risk("side", 15), risk("side", 10), 0]
    np.testing.assert_allclose(world.array("injury_risk")[:, 0], expected, rtol=1e-4)
    np.testing.assert_allclose(world.table("damage").injury_risk, expected, rtol=1e-4)
    world.repair()
    assert not world.array("injury_risk").any()


def test_a_later_place_replaces_only_the_faces_that_it_names(make_world):
    own = {
        "injury_curves": {"rear": {"base": 0, "per_root_delta_v": 0}},
        "crush_by_face": {"rear": {"stiffness": 1}},
        "chances": {"door_jammed": {}, "windshield_damaged": {"rear": {"base": 30}}},
    }
    worlds = [make_world(scenes=60, profile="field", settings={"profile": changes}) for changes in ({}, own)]
    for world in worlds:
        world.apply_hits(target=["front", "rear", "left"] * 20, delta_v=10, patch_width_cm=100, patch_height_cm=90)
    plain, tuned = (world.table("damage") for world in worlds)
    assert tuned[tuned.side != "rear"].equals(plain[plain.side != "rear"])
    assert (tuned.injury_risk[1::3] == 0.5).all()
    assert tuned.max_dent_cm[1] < 0.8 * plain.max_dent_cm[1]
    assert (worlds[1].table("panes").query("pane == 'windshield'").level[1::3] != "intact").all()
    assert worlds[0].table("parts").jammed.any() and not worlds[1].table("parts").jammed.any()


@pytest.mark.kernels
def test_a_press_draws_as_the_hit_that_goes_as_deep(make_world):
    chances = {"side_window_broken": {"side": {"base": -5, "per_delta_v": 0.5}}}
    world = make_world(scenes=400, settings={"profile": {"chances": chances, "glass_toughness": 100}})
    world.press(target="roof", depth_cm=3 * (10 - 0.5))
    assert (world.array("panes_broken") > 0).mean() == pytest.approx(0.5, abs=0.08)


def test_a_bullet_is_no_risk_and_curves_can_be_set(make_world):
    even = {face: {"base": 0, "per_root_delta_v": 0} for face in ("front", "rear", "side")}
    glass = {"takes_point_damage": True, "hit_responses": {"bullet": "broken"}}
    world = make_world(scenes=2, settings={"profile.injury_curves": even, "glass": glass})
    assert world.apply_hits(target="windshield", kind=["bullet", "impact"], delta_v=30).all()
    assert world.array("injury_risk").ravel().tolist() == [0, 0.5]


def test_every_profile_has_the_fitted_injury_curves():
    assert SETTINGS["profile.injury_curves"].default == FIELD["injury_curves"]


def test_the_curves_are_near_the_published_ones(shared):
    published = pd.read_csv(shared / "crush/injury_curves.csv").query("level == 'MAIS3+'").set_index("mode")
    kmh = np.array([20, 40, 56, 70])
    for face in ("front", "rear"):
        theirs = expit(published.a[face] + published.b_per_mph[face] * kmh / 1.609344)
        assert np.abs(np.log(risk(face, kmh / 3.6) / theirs)).max() < np.log(2)


def test_files_of_format_1_have_the_risk_of_their_hardest_hit(backend):
    folder = Path(__file__).parent / "stored/version_1"
    with cf.open_run(folder / "run.h5") as run, cf.load_world(folder / "checkpoint.h5", backend) as world:
        for reader in (run, world):
            damage = reader.table("damage")
            faces = [side if side in ("front", "rear") else "side" for side in damage.side]
            np.testing.assert_allclose(damage.injury_risk, list(map(risk, faces, damage.max_delta_v)), rtol=1e-4)
            assert not reader.table("parts").jammed.any()


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        ({"chances": {"roof_off": CERTAIN}}, "windshield_damaged"),
        ({"chances": {"door_jammed": {"left": {"base": 0}}}}, "'front', 'rear' or 'side'"),
        ({"crush_by_face": {"rear": {"stifness": 2}}}, "stifness"),
        ({"injury_curves": {}}, "at least 1"),
    ],
)
def test_a_mistake_in_a_table_of_rules_is_named(make_world, profile, words):
    with pytest.raises(cf.InputError, match=words):
        make_world(settings={"profile": profile})
