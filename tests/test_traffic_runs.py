"""Traffic logs through the engine, from `crushform run` to its tables."""

import re
import shutil
from importlib.resources import files

import numpy as np
import pytest
from test_cli import command, table  # noqa: F401
from test_traffic_collisions import CAR, T_BONE, t_bone_fcd, xml

import crushform_gpu as cf

# `a`, at 10 m/s, runs squarely into the back of `b`, at 2 m/s.
SHUNT = T_BONE | {"victimFront": "3.5,0", "victimBack": "-0.5,0", "victimSpeed": "2", "victimType": "other"}


@pytest.fixture
def run(command, tmp_path):  # noqa: F811
    """Writes the named texts, runs the arguments, and gives a reader of the run's tables."""

    def go(*arguments, texts=None):
        for name, text in (texts or {}).items():
            (tmp_path / name).write_text(text)
        status, _, errors = command("run", *arguments, "--force")
        assert status == 0, errors
        return lambda name, *options: table(command, name, *options)

    return go


def pairs(hits):
    return sorted(hits.groupby("crash")["name"].agg(lambda names: tuple(sorted(names))))


def dents(path):
    with cf.open_run(path) as opened:
        return np.array([opened.displacement(vehicle=n) for n in opened.table("vehicles")["vehicle"]])


def shifted(log, metres):
    def moved(found):
        return f'{found[1]}="{float(found[2]) + metres:.2f},{float(found[3]) + metres:.2f}"'

    return re.sub(r'(Front|Back)="([-\d.]+),([-\d.]+)"', moved, log)


def test_the_real_crossing_gives_twelve_crashes_with_or_without_its_tracks(run, shared):
    log, fcd, routes = (shared / "traffic" / f"cross.{kind}" for kind in ("collisions.xml", "fcd.xml.gz", "rou.xml"))
    logged = sorted(tuple(sorted(pair)) for pair in re.findall(r'collider="(.*?)" victim="(.*?)"', log.read_text()))
    assert len(logged) == 12
    assert pairs(run(log)("hits")) == logged
    read = run(log, fcd, "--routes", routes)
    hits, vehicles = read("hits"), read("vehicles")
    assert pairs(hits) == logged
    assert (len(vehicles), set(vehicles["model"])) == (55, {"sedan", "bus"})
    impulses = (hits["delta_v"] * vehicles["mass_kg"].to_numpy()[hits["vehicle"]]).groupby(hits["crash"])
    np.testing.assert_allclose(impulses.min(), impulses.max(), rtol=1e-4)


@pytest.mark.parametrize("names", [["junction.collisions.csv"], ["junction.collisions.csv", "junction.fcd.csv.gz"]])
def test_the_real_junction_is_hit_where_its_notes_say(run, shared, names):
    hits = run(*(shared / "traffic" / name for name in names))("hits")
    own = hits[hits["time"].between(22, 22.6)]
    assert dict(zip(own["name"], own["side"], strict=True)) == {"b.4": "front", "a.5": "right"}
    assert len(hits) == 8


def test_the_other_real_samples(run, command, shared):  # noqa: F811
    read = run(shared / "traffic" / "interaction_tracks.csv")
    assert (read("vehicles")["name"].tolist(), len(read("hits"))) == (["1", "2"], 0)
    status, _, errors = command("run", shared / "traffic" / "sumo-1.8.collisions.xml", "--force")
    assert (status, "--fcd-output" in errors) == (2, True)


@pytest.mark.parametrize("is_real", [False, True])
def test_a_shift_of_five_million_metres_changes_no_dent(run, request, is_real):
    log = xml(T_BONE | {"colliderBack": "-3.91,-0.83"})
    if is_real:
        log = (request.getfixturevalue("shared") / "traffic" / "cross.collisions.xml").read_text()
    near = run("c.xml", texts={"c.xml": log})("hits"), dents("run.h5")
    far = run("c.xml", texts={"c.xml": shifted(log, 5e6)})("hits"), dents("run.h5")
    assert np.abs(near[1]).max() > 5
    np.testing.assert_allclose(far[1], near[1], atol=0.01)
    np.testing.assert_allclose(far[0]["x_m"] - 5e6, near[0]["x_m"], atol=1e-3)


def test_delta_v_is_the_closed_form_and_the_profile_is_field(run):
    routes = '<routes><vType id="car" length="4" mass="1000"/><vType id="other" length="4" mass="3000"/></routes>'
    arguments = ("c.xml", "--routes", "r.xml")
    hits = run(*arguments, texts={"c.xml": xml(SHUNT), "r.xml": routes})("hits")
    assert hits[["name", "side", "clock", "other"]].to_numpy().tolist() == [["a", "front", 12, 1], ["b", "rear", 6, 0]]
    np.testing.assert_allclose(hits["delta_v"], [1.1 * 8 * 3 / 4, 1.1 * 8 / 4], rtol=1e-3)
    assert hits["depth_cm"].tolist() == run(*arguments, "--profile", "field")("hits")["depth_cm"].tolist()
    assert run(*arguments, "--profile", "nhtsa")("hits")["depth_cm"][0] == pytest.approx(3.38 * (6.6 - 2.2), rel=0.01)
    hits = run(*arguments, "--profile", "default", "--set", "world.restitution=0")("hits")
    np.testing.assert_allclose(hits[["delta_v", "depth_cm"]], [[6, 3 * 5.5], [2, 3 * 1.5]], rtol=1e-3)


def test_hundreds_of_ragged_logs_give_one_table(run):
    second = T_BONE | {"time": "20", "victim": "c"}
    logs = {f"{n:03}.xml": xml(*(T_BONE, second)[: n % 3]) for n in range(300)}
    read = run(*logs, texts=logs)
    damage = read("damage")
    assert [source[-7:] for source in read("scenes")["source"]] == list(logs)
    assert damage.groupby("scene").size().to_dict() == {n: 1 + n % 3 for n in range(300) if n % 3}
    assert damage[damage["scene"] == 299][["name", "hits"]].to_numpy().tolist() == [["a", 2], ["b", 1], ["c", 1]]
    assert read("damage", "--scene", 0).empty
    assert run("000.xml")("damage").empty


def test_rows_that_are_no_crash_are_explained_and_idle_days_pass(run):
    apart = T_BONE | {"victim": "far", "victimFront": "9,0", "victimBack": "5,0", "type": "collision"}
    walker = T_BONE | {"victim": "p", "victimType": "DEFAULT_PEDTYPE"}
    read = run("c.xml", texts={"c.xml": xml(T_BONE, apart, walker, T_BONE | {"time": 300 * 86400})})
    skipped, hits = read("skipped"), read("hits")
    assert skipped["line"].tolist() == [3, 4]
    assert "do not touch" in skipped["reason"][0]
    assert "pedestrian" in skipped["reason"][1]
    np.testing.assert_allclose(hits["time"], np.repeat([9.9, 300 * 86400 - 0.1], 2), atol=0.02)
    assert read("damage")["hits"].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("vehicle_class", "model", "lightest", "heaviest"),
    [
        ("bicycle", "sedan", 70, 120),
        ("motorcycle", "sedan", 200, 400),
        ("passenger", "sedan", 1300, 1900),
        ("delivery", "van", 2500, 5000),
        ("truck", "van", 5000, 12000),
        ("bus", "bus", 11000, 16000),
        ("trailer", "bus", 15000, 40000),
    ],
)
def test_each_class_has_a_plausible_mass(make_world, tmp_path, vehicle_class, model, lightest, heaviest):
    (tmp_path / "c.xml").write_text(xml(SHUNT))
    (tmp_path / "r.xml").write_text(f'<routes><vType id="other" vClass="{vehicle_class}"/></routes>')
    world = make_world(traffic={"collisions": tmp_path / "c.xml", "routes": tmp_path / "r.xml"})
    struck = world.table("vehicles").iloc[1]
    assert struck["model"] == model
    assert lightest < struck["mass_kg"] < heaviest


def test_frames_follow_the_tracks_and_a_type_may_be_a_mesh_file(run, tmp_path):
    shutil.copy(str(files("crushform_gpu.meshes") / "van.glb"), tmp_path / "mine.glb")
    scenario = """
        [traffic]
        collisions = "c.xml"
        tracks = "f.xml"
        routes = "r.xml"
        types.car = { model = "mine.glb", mass_kg = 1234 }
        [record]
        interval = 0.5
    """
    read = run("s.toml", texts={"s.toml": scenario, "c.xml": xml(T_BONE), "f.xml": t_bone_fcd(), "r.xml": CAR})
    assert not read("vehicles", "--time", 1)["present"].any()
    moving = read("vehicles", "--time", 9).set_index("name").loc["a"]
    assert (moving["model"], moving["mass_kg"], moving["x_m"]) == ("mine", pytest.approx(1234), pytest.approx(-12))
    assert moving["scale_x"] == pytest.approx(4 / 5.3, rel=0.03)
    assert read("damage", "--time", 9)["hits"].sum() == 0
    damage = read("damage", "--time", 10).set_index("name")
    assert damage.loc[["a", "b"], "side"].tolist() == ["front", "left"]
    assert (damage.loc[["a", "b"], "max_dent_cm"] > 5).all()


SHUNTED = {"chase": ("front", 6.57), "lead": ("rear", 6.57)}


@pytest.mark.parametrize(
    ("case", "inputs", "expected", "notice"),
    [
        ("highd-width-is-length", "run.toml", {}, "highD"),
        ("corner-reference", "run.toml", {}, "top_left"),
        ("non-vehicle-becomes-car", "run.toml", {}, "pedestrians"),
        ("invalid-rows", "tracks.csv", {}, "invalid"),
        ("parked-cars-crash", "fcd.xml r.rou.xml", {}, ""),
        ("small-degrees-read-as-radians", "tracks.csv", {"101": ("front", 6.6), "102": ("rear", 6.6)}, "degrees"),
        ("heading-column-ignored", "log.csv", {"0": ("front", 7.7), "1": ("left", 7.7)}, "esmini"),
        ("side-row-alone", "collisions.xml r.rou.xml", {"right": ("left", 0.51), "left": ("right", 0.51)}, "side"),
        ("cut-off-log", "collisions.xml", SHUNTED, "cut short"),
        ("parquet", "collisions.parquet fcd.parquet r.rou.xml", SHUNTED, ""),
        ("sumo-stoptime", "collisions.xml fcd.xml r.rou.xml", SHUNTED, ""),
        ("sumo-stoptime", "collisions.xml r.rou.xml", {"chase": ("front", 0.55), "lead": ("rear", 0.55)}, "stoptime"),
    ],
)
def test_logs_that_mislead_give_their_right_hits(command, shared, case, inputs, expected, notice):  # noqa: F811
    status, _, errors = command("run", *(shared / "cases" / case / name for name in inputs.split()), "-o", "run.h5")
    warnings = "".join(re.findall(r"warning: \S+ (.*)", errors))
    assert (status, notice in warnings, bool(warnings)) == (0, True, bool(notice))
    hits = table(command, "hits")
    found = [(str(hit.name), (hit.side, pytest.approx(hit.delta_v, abs=0.02))) for hit in hits.itertuples()]
    assert found == list(expected.items())
