"""Scenario files and hit logs as users write them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from test_traffic_collisions import T_BONE, xml

import crushform_gpu as cf

EVERYTHING = """
scenes = 2
duration = 11.0
seed = 0
hits = "logs/hits.csv"

[settings]
profile.noise_amount = 0.0
shards.max_live_shards = 0

[settings.units."door_front_*"]
hinge.swing_threshold = { sweep = [4, 8, 12] }

[[fleet]]
model = "sedan"
profile = "default"
speed = { uniform = [5, 25] }

[[hit]]
time = 0.5
target = "windshield"
delta_v = 8

[[repair]]
time = 2.5

[[wall]]
from_m = [20, -5]
to_m = [20, 5]

[[tree]]
species = "pole"
position_m = [10, 0]

[[observer]]
position_m = [0, 30]

[traffic]
collisions = "logs/collisions.xml"
types.bus = { model = "bus", mass_kg = 12000 }

[record]
history = true
interval = 0.5
scenes = [0, 1]
"""


@pytest.fixture
def run_files(tmp_path, backend):
    """Writes a scenario and the files beside it, runs it from another folder, and gives the run's tables."""

    def run(scenario, **others):
        (tmp_path / "logs").mkdir(exist_ok=True)
        (tmp_path / "s.toml").write_text(scenario)
        for name, text in others.items():
            (tmp_path / "logs" / name.replace("_", ".")).write_bytes(text.encode())
        cf.run(cf.load_scenario(tmp_path / "s.toml"), tmp_path / "run.h5", backend=backend, force=True)
        with cf.open_run(tmp_path / "run.h5") as opened:
            return {name: opened.table(name) for name in ("hits", "scenes", "vehicles", "damage", "skipped", "events")}

    return run


def test_a_scenario_with_every_table(run_files):
    log = xml(T_BONE | {"victimType": "bus"})
    tables = run_files(EVERYTHING, hits_csv="time,delta_v,target,vehicle\n3,4,roof,0", collisions_xml=log)
    assert tables["scenes"]["door_front_*:hinge.swing_threshold"].tolist() == [4, 4, 8, 8, 12, 12]
    assert tables["vehicles"]["name"].tolist() == ["0", "a", "b"] * 6
    assert tables["vehicles"]["model"].tolist() == ["sedan", "sedan", "bus"] * 6
    hits = tables["hits"]
    assert hits[hits["other_kind"] == "vehicle"]["name"].tolist() == ["a", "b"] * 6
    assert hits[hits["other_kind"] == "tree"]["scene"].nunique() == 6
    assert (hits["target"] == "roof").sum() == 6
    assert {"pane_cracked", "repaired"} <= set(tables["events"]["kind"])


def test_logged_vehicles_meet_only_each_other(make_world, tmp_path):
    logs = {"0.xml": xml(), "1.xml": xml(T_BONE | {"time": "0.2"})}
    for name, text in logs.items():
        (tmp_path / name).write_text(text)
    world = make_world(
        traffic={"collisions": [tmp_path / name for name in logs]},
        fleet=[cf.Fleet(name="own", position_m=(-12, 0), speed=20)],
        wall=[cf.Wall(from_m=(10, -5), to_m=(10, 5))],
    )
    world.step(90)
    met = world.table("hits")[["scene", "name", "other_kind"]].to_numpy().tolist()
    assert met == [[1, "a", "vehicle"], [1, "b", "vehicle"], [0, "own", "wall"], [1, "own", "wall"]]


def test_sweeps_are_crossed_and_models_are_dealt(make_world):
    world = make_world(
        scenes=2,
        settings={"profile.stiffness": {"sweep": [1, 2]}},
        fleet=[cf.Fleet(model=["sedan", "van"])],
        hit=[cf.Hit(target="front", delta_v={"sweep": [2.5, 3.5, 4.5]})],
    )
    world.step()
    scenes = world.table("scenes")
    assert scenes["profile.stiffness"].tolist() == [1] * 6 + [2] * 6
    assert scenes["hit[0].delta_v"].tolist() == [2.5, 2.5, 3.5, 3.5, 4.5, 4.5] * 2
    assert world.table("vehicles")["model"].tolist() == ["sedan", "van"] * 6
    depth = scenes["profile.stiffness"] * (scenes["hit[0].delta_v"] - 0.5)
    np.testing.assert_allclose(world.table("hits")["depth_cm"], depth, rtol=1e-5)


def test_draws_have_their_distribution_and_follow_the_seed(make_world):
    def drawn(scenes, seed):
        fleet = cf.Fleet(speed={"uniform": [5, 25]}, yaw_deg={"choice": [0, 90]}, position_m=({"normal": [3, 2]}, 0))
        return make_world(scenes=scenes, seed=seed, fleet=[fleet]).table("vehicles")

    many = drawn(2000, 1)
    speed = np.hypot(many["vx"], many["vy"])
    assert (speed.min(), speed.mean(), speed.max()) == pytest.approx((5, 15, 25), abs=0.4)
    assert (many["x_m"].mean(), many["x_m"].std()) == pytest.approx((3, 2), abs=0.15)
    assert set(many["yaw_deg"].round()) == {0, 90}
    pd.testing.assert_frame_equal(drawn(5, 1), many[:5])
    assert not np.isin(drawn(5, 2)["x_m"], many["x_m"][:5]).any()


LOGGED = 'scenes = 2\nhits = "logs/hits.csv"\n[[fleet]]\ncount = 2\n'


@pytest.mark.parametrize(
    ("column", "hit"),
    [("scene", [[1, 0], [1, 1]]), ("vehicle", [[0, 1], [1, 1]]), ("note", [[0, 0], [0, 1], [1, 0], [1, 1]])],
)
def test_a_column_that_a_log_lacks_means_every_one(run_files, column, hit):
    hits = run_files(LOGGED, hits_csv=f"time,delta_v,target,{column}\n0.5,5,hood,1")["hits"]
    assert hits[["scene", "vehicle"]].to_numpy().tolist() == hit


@pytest.mark.parametrize("folder", ["logs/", "logs\\", "~/logs/"])
def test_paths_are_read_as_any_system_writes_them(run_files, tmp_path, monkeypatch, folder):
    monkeypatch.setattr(Path, "expanduser", lambda path: tmp_path / str(path).removeprefix("~/"))
    scenario = f"hits = '{folder}hits.csv'\n[[fleet]]\nprofile = '{folder}soft.toml'"
    tables = run_files(scenario, hits_csv="time,delta_v,target\n0,1.5,front", soft_toml="stiffness = 7")
    assert tables["hits"]["depth_cm"].tolist() == [7]


def test_rows_come_in_any_order_and_those_that_do_nothing_are_listed(run_files):
    log = """time,delta_v,target,x_cm,y_cm,z_cm,dx,dy,dz
        0.9,3,Door Front Left,,,,,,
        0.1,0.5,front,,,,,,
        0.2,9,,900,0,50,-1,0,0
        0.3,4,,228,0,50,-2,0,0
        7,4,rear,,,,,,"""
    tables = run_files('duration = 1\nhits = "logs/hits.csv"\n[[fleet]]', hits_csv=log)
    assert tables["hits"][["delta_v", "side"]].to_numpy().tolist() == [[4, "front"], [3, "left"]]
    assert tables["skipped"]["line"].tolist() == [3, 4, 6]
    for reason, word in zip(tables["skipped"]["reason"], ("too soft", "outside", "after the end"), strict=True):
        assert word in reason


def test_the_hits_table_runs_again_as_a_log_however_it_is_saved(run_files):
    drawn = '[[hit]]\ntarget = "body"\nat = "random"\nspread_deg = 20\ndelta_v = { uniform = [3, 12] }\n'
    first = run_files("scenes = 2\n[[fleet]]\ncount = 2\n" + drawn * 3)
    saved = first["hits"].rename(columns=lambda name: f" {name.upper()} ").to_csv(index=False, sep=";", decimal=",")
    again = run_files(LOGGED, hits_csv="\ufeffHits of today\r\n\r\n" + saved.replace("\n", "\r\n"))
    pd.testing.assert_frame_equal(again["damage"], first["damage"], atol=1e-2)


@pytest.mark.parametrize("name", ["barrier", "city", "gauntlet", "pileup", "roadside", "t-bone"])
def test_shipped_scenarios_load_by_name(name):
    assert cf.load_scenario(name).fleet


def test_a_range_stands_for_a_list():
    assert cf.Record(interval=0.1, scenes=range(3)).scenes == [0, 1, 2]
