"""Input past a limit is refused before any work, in one short line that states the limit; the rest is saved whole."""

import json
import re
from decimal import Decimal
from pathlib import Path

import h5py
import input_mutations as mutations
import numpy as np
import pytest

import crushform_gpu as cf
from crushform_gpu._cli.scenario_options import scenario_from, with_options
from crushform_gpu._engine import simulation, world
from crushform_gpu._errors import shown
from crushform_gpu._inputs import checks, names, population, scenario
from crushform_gpu._inputs.checks import checked_plan
from crushform_gpu._settings import draws, shapes
from crushform_gpu._settings.registry import SETTINGS
from crushform_gpu._text import csv_table, rows, toml_file

LONE = "a\ud800"


def nested(wrap):
    value = 1
    for _ in range(5000):
        value = wrap(value)
    return value


def refusal(function, *arguments, **keywords):
    with pytest.raises(cf.InputError) as caught:
        function(*arguments, **keywords)
    assert str(caught.value).isprintable() and len(str(caught.value)) <= 1000
    return str(caught.value)


def plan_of(**keys):
    return checked_plan(cf.Scenario(**{"fleet": [{}]} | keys))


EXTREMES = {
    "400 digits": 10**400,
    "5,000 digits": -(10**5000),
    "deep lists": nested(lambda inner: [inner]),
    "deep tables": nested(lambda inner: {"a": inner}),
    "a number as a key": {1: 2},
    "a long range": range(10**12),
}


@pytest.mark.parametrize("name", EXTREMES)
def test_an_extreme_value_from_python_is_refused_at_every_place_of_a_scenario(name):
    keys = {key: own for key, own in mutations.FILES["scenario.toml"].items() if key not in ("hits", "traffic")}
    keys |= {"profile": "default", "fleet": [keys["fleet"][0] | {"model": "sedan"}]}
    for place in mutations.places(keys):
        assert len(refusal(plan_of, **mutations.mutated(keys, place, EXTREMES[name]))) < 500


@pytest.mark.parametrize("name", list(EXTREMES)[:-1])
def test_an_extreme_value_is_refused_by_a_world(make_world, name):
    own, value = make_world(), EXTREMES[name]
    for key in ("delta_v", "scene", "vehicle", "target", "kind"):
        assert key in refusal(own.apply_hits, **{"delta_v": 9, "target": "front", key: value})
    for call in (own.step, own.table, own.array, cf.World):
        refusal(call, value)
    refusal(own.on, value, len)
    refusal(own.reset, seed=value)
    refusal(cf.World, own.scenario, scenes=value)
    assert own.time == 0 and not own.array("hits").any()


def test_a_call_of_too_many_rows_is_refused(make_world):
    own, down, across = make_world(), np.zeros((10**5, 1), int), np.zeros(10**5, int)
    assert "1,073,741,824 rows" in refusal(own.wash, scene=down, vehicle=across)
    assert "1,073,741,824 rows" in refusal(own.apply_hits, target="front", delta_v=down, spread_deg=across)
    assert "32 axes" in refusal(own.drive, throttle=np.zeros((1,) * 40))


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["min_delta_v=1e300"], "profile.min_delta_v = 1e+300 is not allowed; it must be 0 to 1e+15"),
        (["min_delta_v=" + "9" * 400], "--set min_delta_v: "),
        (["min_delta_v=" + "9" * 5000], "--set min_delta_v: "),
        (["include_tags=" + "[" * 5000 + "]" * 5000], "nested deeper"),
        (["systems={" + "a." * 5000 + "a=1}"], "nested deeper"),
        (["units=3", "units.door_*.open_angle=9"], "not a table"),
        (["x" * 100_000 + "=1"], "unknown setting"),
        (["x" * 100_000], "write NAME=VALUE"),
    ],
    ids=range(8),
)
def test_an_extreme_flag_is_refused(assignments, message):
    plain = cf.Scenario(fleet=[{}])
    assert message in refusal(lambda: checked_plan(with_options(plain, None, None, None, assignments)))


def test_every_range_that_a_refusal_states_is_the_real_one():
    for setting in (setting for setting in SETTINGS.values() if setting.is_number):
        message = refusal(setting.check, 1e300, "here")
        above, low, high = re.search(r"must be (?:whole, )?(above )?(\S+) to (\S+)$", message).groups()
        assert setting.check(float(high), "here") == float(high) and not setting.allows(float(high) * 1.001)
        assert bool(setting.allows(float(low))) != bool(above) and not setting.allows(float(low) - 1e-6)
    assert "1e+400 is out of range; it must be -200 to 200" in refusal(cf.Fleet, speed=10**400)
    assert "1e+400 is too large" in refusal(cf.Observer, yaw_deg=10**400)
    assert "at most 262,144 nodes" in refusal(plan_of, settings={"resolution": [64, 64, 68]})
    assert shown(-25 * 10**5000) == "-2.5e+5001"


@pytest.mark.parametrize(
    ("stem", "cause"), [("a\0", "cannot hold"), (LONE, "cannot "), ("x" * 5000, "too long")], ids=range(3)
)
def test_a_path_that_no_file_can_have_is_refused_wherever_it_is_named(stem, cause):
    toml, mesh = f"{stem}.toml", f"{stem}.glb"
    for keys in (
        {"hits": f"{stem}.csv"},
        {"profile": toml},
        {"fleet": [{"model": toml}]},
        {"fleet": [{"model": mesh}]},
        {"tree": [{"position_m": (9, 9), "species": toml}]},
        {"tree": [{"position_m": (9, 9), "settings": {"mesh": mesh}}]},
        {"settings": {"glass.shard_meshes": [mesh]}},
    ):
        assert cause in refusal(plan_of, **keys)
    for name in (stem, toml):
        assert cause in refusal(cf.load_scenario, name) and cause in refusal(scenario_from, [name], [])


@pytest.mark.parametrize("place", [("mesh",), ("panes", "windshield", "glass")])
@pytest.mark.parametrize("name", ["a\0.toml", "x" * 300 + ".toml", "~nobody-at-all/a.toml"], ids=range(3))
def test_a_path_that_no_file_can_have_is_refused_in_a_model_file(tmp_path, place, name):
    mutations.write_neighbours(tmp_path)
    mutations.write(tmp_path, mutations.mutated(mutations.FILES, ("toy.toml", *place), name))
    assert f"toy.toml: {'.'.join(place)}: " in refusal(plan_of, fleet=[{"model": tmp_path / "toy.toml"}])


@pytest.mark.parametrize(
    "keys",
    [
        {"fleet": [{"name": LONE}]},
        {"hit": [{"target": "roof", "delta_v": 1, "kind": LONE}]},
        {"settings": {"glass.crack_feedback_tag": LONE}},
        {"tree": [{"position_m": (9, 9), "settings": {"land_feedback_tag": LONE}}]},
        {"settings": {"units": {f"[!{LONE}]*": {"open_angle": {"sweep": [9, 19]}}}}},
    ],
    ids=range(5),
)
def test_a_name_that_is_not_text_is_refused_before_any_work(keys):
    assert "cannot be stored as UTF-8" in refusal(plan_of, **keys)


@pytest.mark.parametrize("count", [32_000, 40_000])
def test_too_many_kinds_of_hit_are_refused_before_any_work(tmp_path, count):
    (log := tmp_path / "hits.csv").write_text(
        "time,delta_v,target,kind\n" + "".join(f"0,1,roof,k{n}\n" for n in range(count))
    )
    assert "the limit of 32,000" in refusal(plan_of, hits=log)


def test_many_long_and_odd_names_come_back_from_a_run_of_two_batches(tmp_path, backend):
    kinds, tag, name = [f"kind_of_hit_{n}" for n in range(4000)], "t" * 100_000, "n\0" + "n" * 100_000
    (log := tmp_path / "hits.csv").write_text("time,delta_v,target,kind\n" + "".join(f"0,1,roof,{k}\n" for k in kinds))
    own = cf.Scenario(
        scenes=2,
        duration=0.1,
        hits=log,
        fleet=[cf.Fleet(name=name)],
        hit=[cf.Hit(target="windshield", delta_v=9, kind=kinds[-1]), cf.Hit(target="front", delta_v=5)],
        settings={"vehicle.hit_feedback_tag": tag, "crack_feedback_tag": "a\0b", "break_feedback_tag": "a"}
        | {"takes_point_damage": True, "hit_responses": {kinds[-1]: "cracked"}},
    )
    cf.run(own, tmp_path / "run.h5", backend=backend, batch_scenes=1)
    with cf.open_run(tmp_path / "run.h5") as run:
        assert set(run.table("hits")["kind"]) == {"impact", kinds[-1]}
        assert {tag, "a\0b"} <= set(run.table("events")["tag"]) and set(run.table("vehicles")["name"]) == {name}
    with h5py.File(tmp_path / "run.h5") as file:
        words = json.loads(file["words"][()])["hit_kind"]
        assert {words[code] for code in file["hits/kind"]} == {"impact", kinds[-1]}
        assert not h5py.check_enum_dtype(file["hits/kind"].dtype) and h5py.check_enum_dtype(file["hits/side"].dtype)


@pytest.mark.parametrize(
    ("kind", "is_enum"), [("k" * 65_498, True), ("k" * 65_499, False), ("impact\0b", False)], ids=range(3)
)
def test_a_world_saves_any_kind_of_hit_and_as_an_enum_if_that_holds_it(make_world, tmp_path, backend, kind, is_enum):
    own = make_world(settings={"takes_point_damage": True, "hit_responses": {kind: "cracked"}})
    own.apply_hits(target="windshield", delta_v=1, kind=kind)
    own.save(tmp_path / "run.h5")
    with cf.load_world(tmp_path / "run.h5", backend) as loaded, h5py.File(tmp_path / "run.h5") as file:
        assert loaded.table("hits")["kind"].tolist() == [kind]
        assert bool(h5py.check_enum_dtype(file["hits/kind"].dtype)) == is_enum


def test_settings_of_other_python_types_become_those_that_a_run_file_stores():
    given = {"stiffness": Decimal("2.5"), "exclude_tags": {"wheel", "glass"}, "resolution": np.array([8, 4, 4])}
    stored = json.dumps(cf.Fleet(settings=given).settings)
    assert stored == '{"stiffness": 2.5, "exclude_tags": ["glass", "wheel"], "resolution": [8, 4, 4]}'
    assert "b'Thud'" in refusal(cf.Fleet, settings={"slam_feedback_tag": b"Thud"})


def test_a_normal_draw_of_any_width_stays_in_range(make_world):
    wide = {"normal": [1, 1e308]}
    own = make_world(scenes=8, fleet=[cf.Fleet(position_m=(wide, 0), scale=(wide, 1, 1))])
    assert set(own.array("x_m").ravel()) == {-1e8, 1e8} and own.array("scale_x").max() == 20
    assert plan_of(wash=[{"time": wide}]).last_step == pytest.approx(60 * scenario.MAX_SECONDS)


def test_an_interval_of_any_length_gives_the_first_frame_alone(make_world):
    own = make_world(record={"interval": 1.7e308})
    own.step(5)
    assert own._simulation.frames.times.tolist() == [0]


def test_what_would_leave_the_map_or_its_grid_is_refused(make_world):
    assert "the limit is 3.4e+10" in refusal(plan_of, fleet=[{"count": 10**6, "columns": 1, "spacing_m": 1e5}])
    assert "1e+5000 vehicles" in refusal(plan_of, wash=[{"time": {"sweep": list(range(10))}}] * 5000)
    slanted = cf.Wall(from_m=(9, 9), to_m=(10_000, 10_000))
    assert "bounding boxes cover 390,625,000 squares" in refusal(make_world, wall=[slanted] * 1000)


SPOT = {"count": 20_000, "spacing_m": 0}


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("keys", "who"),
    [
        ({"fleet": [SPOT]}, "vehicles 0 and 1"),
        ({"fleet": [{"count": 100, "position_m": (50, 0)}, SPOT | {"spacing_m": 0.01}]}, "vehicles 100 and 101"),
        ({"fleet": [{"position_m": (0, 3)}, {}], "tree": [SPOT | {"position_m": (0, 0)}]}, "vehicle 1 and tree 0"),
    ],
)
def test_thousands_on_one_spot_are_refused_for_overlapping_with_no_list_of_pairs(make_world, monkeypatch, keys, who):
    states, refuse = [], simulation.refuse_overlaps
    monkeypatch.setattr(simulation, "refuse_overlaps", lambda *own: (states.append(own[1]), refuse(*own)))
    assert refusal(make_world, **keys).endswith(f"{who} start overlapping in scene 0")
    assert states[0].pairs.rows < 200_000


def test_the_manual_states_the_limits_that_the_code_has():
    page = (Path(__file__).parents[1] / "docs/scenarios.md").read_text(encoding="utf-8")
    table = [line.split("|")[1:3] for line in page.partition("## Limits")[2].splitlines() if line.startswith("| ")][1:]
    stated = {
        what.split()[0]: [float(figure.replace(",", "")) for figure in re.findall(r"\d[\d,.]*(?:e\d+)?", limit)]
        for what, limit in table
    }
    assert stated == {
        "Vehicles": [scenario.MAX_VEHICLES],
        "Nodes": [shapes.MAX_NODES],
        "`duration`,": [scenario.MAX_SECONDS],
        "`seed`": [2, 63, 1],
        "Coordinates,": [draws.FARTHEST],
        "`spacing_m`;": [1e5, checks.LONGEST_GRID_M],
        "`speed`;": [200, scenario.MAX_DELTA_V],
        "`scale`": [0.05, 20],
        "`press_cm`": [1e5, 1e4],
        "Walls:": [scenario.LONGEST_WALL_M, 100],
        "Squares": [2, 27, 2, 26],
        "Kinds": [names.MAX_NAMES],
        "Rows": [rows.MAX_ROWS, csv_table.MAX_LINE_CHARACTERS, csv_table.MAX_COLUMNS],
        "Characters": [toml_file.MAX_CHARACTERS, toml_file.MAX_DEPTH],
        "Arguments": [population.MAX_CALL_ROWS, population.MAX_CALL_AXES],
        "Steps": [2, world.MAX_STEPS.bit_length(), 1],
    }
