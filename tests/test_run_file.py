"""A run file reads like the World that wrote it, and plain h5py reads it too."""

import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
import trimesh
from reference_shards import sedan

import crushform_gpu as cf
from crushform_gpu._runfile import writing
from crushform_gpu._runfile.datasets import FORMAT_VERSION

STATES = ("vehicles", "panes", "cracks", "parts", "shards", "trees", "damage")
TABLES = (*STATES, "hits", "events", "scenes", "skipped")
PROMISED = {
    "vehicles": "vehicle name model x_m y_m yaw_deg vx vy dirt",
    "hits": "time delta_v x_cm y_cm z_cm dx dy dz kind name depth_cm capped side clock x_m y_m crash other",
    "events": "time kind vehicle unit cause value tag",
    "panes": "vehicle pane level cause cracks max_cm mean_cm",
    "cracks": "vehicle pane x_cm y_cm z_cm radius_cm style",
    "parts": "vehicle part state cause angle_deg max_cm mean_cm pin_cm x_m y_m z_m",
    "shards": "vehicle pane state x_m y_m z_m qw vx spin_x scale_x mesh",
    "trees": "tree species state lean_deg respawn_count",
    "damage": "vehicle name hits max_delta_v max_dent_cm panes_cracked panes_broken parts_swinging parts_detached "
    "front_max_cm roof_mean_cm side clock c1_cm c6_cm",
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.h5"


@pytest.fixture
def crate(tmp_path):
    """A model with no panes and no parts."""
    trimesh.creation.box((3, 1.5, 1.2)).export(tmp_path / "crate.stl")
    (tmp_path / "crate.toml").write_text('mesh = "crate.stl"\nforward = "+x"\nup = "+z"\nunit = "m"\n')
    return tmp_path / "crate.toml"


def batter(world, **chosen):
    for target in ("left", "left", "left", "front", "roof", "body", "body"):
        world.apply_hits(target=target, at="random" if target == "body" else "middle", delta_v=17, **chosen)
    world.step(20)


def assert_reads_like(path, world):
    world.save(path)
    with cf.open_run(path) as run:
        assert (run.time, run.backend, run.counts) == (world.time, world.backend, world.counts)
        assert np.array_equal(run.scenes, world.scenes) and run.scenario == world.scenario
        for name in TABLES:
            for scene in (None, world.scenes[::-2], []):
                pd.testing.assert_frame_equal(
                    run.table(name, scene=scene), world.table(name, scene=scene), check_exact=True
                )
        for name in ("hits", "max_dent_cm", "c3_cm", "vehicle"):
            assert np.array_equal(run.array(name), world.array(name))
        for scene, vehicle in world.table("vehicles")[["scene", "vehicle"]].to_numpy():
            own = {"scene": scene, "vehicle": vehicle}
            assert np.array_equal(run.displacement(**own), world.displacement(**own))
            assert np.array_equal(run.scratch(**own), world.scratch(**own))


def test_an_untouched_world(make_world, path):
    world = make_world(scenes=2)
    assert_reads_like(path, world)
    for name in TABLES:
        columns = list(world.table(name))
        assert columns[0] == "scene" and set(PROMISED.get(name, "").split()) <= set(columns)


@pytest.mark.kernels
def test_mixed_models_and_settings(make_world, path, crate):
    fleet = [
        cf.Fleet(model=["sedan", "van", crate], name="car", count=2),
        cf.Fleet(position_m=(0, 30), settings={"profile.resolution": [8, 4, 4]}),
    ]
    scripted = [cf.Hit(target="rear", delta_v=0.1), cf.Hit(target="windshield", delta_v=15, vehicle=1)]
    world = make_world(scenes=3, fleet=fleet, hit=scripted, settings={"profile.stiffness": {"sweep": [2, 4]}})
    batter(world, scene=[[0], [1], [2], [4]], vehicle=[0, 2])
    world.apply_hits(scene=5, target="front", delta_v=3)  # its events are still to be returned by a step
    assert all(len(world.table(name)) for name in TABLES if name != "trees")
    assert "no such target" in " ".join(world.table("skipped").reason)
    assert world.table("panes", scene=2).vehicle.tolist() == [2] * 6
    assert_reads_like(path, world)


def test_a_model_with_no_panes_or_parts(make_world, path, crate):
    world = make_world(scenes=2, fleet=[cf.Fleet(model=crate)], record=cf.Record(interval=0.1))
    batter(world, scene=1)
    assert not world.hit_pane_near(x_cm=0, y_cm=0, z_cm=0, radius_cm=900).any()
    assert world.table("panes").empty and world.table("parts").empty and world.array("max_dent_cm")[1] > 20
    assert_reads_like(path, world)
    crate.unlink()
    with cf.open_run(path) as run:
        assert run.table("parts", time=0.1).empty and run.displacement(scene=1, time=0.1).any()
    world.repair()
    assert not world.array("max_dent_cm").any()


def test_some_of_the_scenes(make_world, backend, path):
    with cf.World(make_world(scenes=9).scenario, backend, scenes=[7, 2, 5]) as world:
        batter(world, scene=[2, 7])
        assert world.table("damage").scene.tolist() == [2, 5, 7]
        assert_reads_like(path, world)


def test_frames_show_what_the_world_showed(make_world, path):
    world, seen = make_world(scenes=3, record=cf.Record(interval=0.25, scenes=[0, 2])), {}
    actions = [
        lambda: None,
        lambda: world.apply_hits(target="windshield", delta_v=15),
        lambda: world.apply_hits(scene=2, target="door_front_left", delta_v=[18] * 4),
        lambda: None,
        lambda: world.repair(scene=2),
    ]
    for act in actions:
        act()
        seen[world.time] = {name: world.table(name, scene=[0, 2]) for name in STATES}, world.displacement(scene=2)
        world.step(15)
    assert_reads_like(path, world)
    with cf.open_run(path) as run:
        assert run.times.tolist() == list(seen)
        for time, (tables, lattice) in seen.items():
            for name, table in tables.items():
                pd.testing.assert_frame_equal(run.table(name, time=time), table, check_exact=True)
            assert np.array_equal(run.displacement(scene=2, time=time), lattice)
            assert run.table("damage", time=time, scene=2).hits.tolist() == tables["damage"].hits.tolist()[1:]
        assert run.table("hits", time=0.25).time.tolist() == [0.25] * 3
        assert run.table("events", time=0.5166).time.max() == pytest.approx(31 / 60)
        for name, time, scene, message in [
            ("panes", 0.3, None, "nearest frame is at 0.25"),
            ("panes", 0.25, 1, "not recorded for scene 1"),
            ("events", np.nan, None, "finite"),
            ("panes", "end", None, "finite"),
        ]:
            with pytest.raises(cf.InputError, match=message):
                run.table(name, time=time, scene=scene)
    with h5py.File(path) as file:
        assert len(file["frames/lattice/sedan/displacement"]) == 4  # one for each change


def test_a_saved_world_goes_on_as_it_would_have(make_world, backend, path):
    world = make_world(scenes=2)
    batter(world)
    world.apply_hits(target=["windshield", "window_rear_right"], delta_v=15)
    world.save(path)
    with cf.load_world(path, backend) as loaded:
        for each in (world, loaded):
            batter(each, scene=1)
        for name in TABLES:
            pd.testing.assert_frame_equal(loaded.table(name), world.table(name), check_exact=True)


def test_plain_h5py_reads_it(make_world, backend, path):
    world = make_world(scenes=4, seed=11)
    batter(world, scene=[1, 3])
    world.save(path)
    with h5py.File(path) as file:
        assert [file.attrs[name] for name in ("format_version", "complete", "backend", "seed")] == [
            FORMAT_VERSION,
            True,
            backend,
            11,
        ]
        np.testing.assert_allclose(file["layouts/sedan/nodes"], sedan().layout.nodes, atol=1e-4)
        lattices = file["final/lattice/sedan"]
        assert lattices["scene"][()].tolist() == [1, 3] and lattices["vehicle"][()].tolist() == [0, 0]
        assert lattices["displacement"].dtype == np.float32 and lattices["scratch"].shape == (2, 16, 8, 8)
        assert np.array_equal(lattices["displacement"][1], world.displacement(scene=3))
        for name, units in {
            "layouts/sedan/nodes": "cm",
            "final/lattice/sedan/displacement": "cm",
            "final/shards/x_m": "m",
            "hits/delta_v": "m/s",
            "events/time": "s",
        }.items():
            assert file[name].attrs["units"] == units
        for group, table, column in [("events", "events", "kind"), ("final/shards", "shards", "state")]:
            words = {code: word for word, code in h5py.check_enum_dtype(file[group][column].dtype).items()}
            assert [words[code] for code in file[group][column]] == world.table(table)[column].tolist() != []
        datasets = []
        for group in ("final", "events", "hits"):
            file[group].visititems(lambda _, item: datasets.append(item) if isinstance(item, h5py.Dataset) else None)
        assert all("units" in dataset.attrs and dataset.compression in (None, "gzip") for dataset in datasets)


def test_its_size_follows_the_damage_and_not_the_fleet(backend, tmp_path):
    sizes = []
    for scenes, struck in ((100, 5), (20_000, 5), (100, 100)):
        hit = cf.Hit(scene=list(range(struck)), target="front", delta_v=3)
        cf.run(
            cf.Scenario(scenes=scenes, fleet=[cf.Fleet()], hit=[hit]), tmp_path / "run.h5", backend=backend, force=True
        )
        sizes.append((tmp_path / "run.h5").stat().st_size)
    assert sizes[1] - sizes[0] < 5 * 20_000 < sizes[2] - sizes[0]


def test_each_chunk_of_lattices_is_written_once(backend, path, monkeypatch):
    sizes, write = [], writing._Sink.write
    monkeypatch.setattr(writing._Sink, "write", lambda sink, data: sizes.append(size := write(sink, data)) or size)
    hit = cf.Hit(scene=list(range(1500)), target="front", delta_v=3)  # several blocks of lattices
    cf.run(cf.Scenario(scenes=1500, fleet=[cf.Fleet()], hit=[hit]), path, backend=backend)
    assert sum(sizes) == pytest.approx(path.stat().st_size, rel=0.02)


def test_reading_never_imports_taichi(make_world, path):
    world = make_world()
    batter(world)
    world.save(path)
    script = f"""
import sys, crushform_gpu as cf
with cf.open_run(sys.argv[1]) as run:
    assert [run.table(name) for name in {TABLES}] and run.displacement().any() and run.array("hits").any()
assert not [name for name in sys.modules if name.startswith(("taichi", "crushform_gpu._engine"))]
"""
    result = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_step_delta_v_points_to_the_hits_table(make_world, path):
    make_world().save(path)
    with cf.open_run(path) as run, pytest.raises(cf.InputError, match=r"live World.*hits table"):
        run.array("step_delta_v")


def test_what_is_not_a_finished_run_is_refused(make_world, path):
    def refused(message):
        with pytest.raises(cf.InputError, match=message):
            cf.open_run(path)

    refused("no such file")
    path.write_text("time,delta_v")
    refused("not HDF5")
    h5py.File(path, "w").close()
    refused("no format_version")
    make_world().save(path)
    with cf.open_run(path) as run, pytest.raises(cf.InputError, match="has only its end"):
        run.table("panes", time=3)
    with pytest.raises(cf.CrushformError, match="closed"):
        run.table("panes")
    for attribute, value, message in (
        ("complete", False, "unfinished"),
        ("format_version", FORMAT_VERSION + 1, "newer format"),
    ):
        with h5py.File(path, "r+") as file:
            file.attrs[attribute] = value
        refused(message)
    path.write_bytes(path.read_bytes()[:5000])
    refused("cut short")


@pytest.mark.parametrize("batch_scenes", [None, 2])
def test_plain_h5py_finds_names_draws_and_units(tmp_path, backend, batch_scenes):
    fleets = [cf.Fleet(name="Škoda", speed={"uniform": [1, 2]}), cf.Fleet(count=11, position_m=(0, 20))]
    hit = cf.Hit(target="roof", delta_v=5, vehicle=[0, 11])
    scenario = cf.Scenario(scenes=3, duration=0, fleet=fleets, hit=[hit])
    cf.run(scenario, tmp_path / "run.h5", backend=backend, batch_scenes=batch_scenes)
    with h5py.File(tmp_path / "run.h5") as file:
        for table in ("hits", "final/damage"):
            assert file[table]["name"].asstr()[()].tolist() == ["Škoda", "11"] * 3
        assert len(file["final/vehicles/name"]) == 36
        np.testing.assert_allclose(file["final/scenes/fleet[0].speed"], file["final/vehicles/vx"][::12], rtol=1e-6)
        unlabelled = file.visititems(lambda n, d: n if isinstance(d, h5py.Dataset) and "units" not in d.attrs else None)
        assert unlabelled is None
