"""What users stored with any release opens, whole, in this one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import crushform_gpu as cf
from crushform_gpu._runfile.datasets import FORMAT_VERSION

pytestmark = pytest.mark.parametrize(
    "folder",
    [Path(__file__).parent / f"stored/version_{n}" for n in range(1, FORMAT_VERSION + 1)],
    ids=lambda p: p.name,
)


def expected(folder, key):
    return json.loads((folder / "expected.json").read_text())[key]


def assert_holds(table, stored):
    """A later release may add columns."""
    wanted = pd.DataFrame(stored["data"], columns=stored["columns"])
    found = pd.DataFrame(json.loads(table[stored["columns"]].to_json(orient="values")), columns=stored["columns"])
    pd.testing.assert_frame_equal(found, wanted, check_dtype=False, atol=1e-3)


def transitions(events):
    kept = events[events.kind.isin(["vehicle_hit", "pane_broken", "part_detached", "tree_yielded"])]
    return sorted(zip(kept.scene, kept.kind, kept.unit, strict=True))


def test_a_run_file_reads_as_it_did(folder):
    stored = expected(folder, "run")
    with cf.open_run(folder / "run.h5") as run:
        np.testing.assert_allclose(run.displacement(scene=1, vehicle=1), stored.pop("displacement"), atol=1e-3)
        for name, table in stored.items():
            assert_holds(run.table(name), table)
        assert run.table("panes", time=0.5).level.tolist() == ["intact", "broken"] * 2


def test_a_checkpoint_goes_on(folder, backend):
    stored = expected(folder, "resumed")
    with cf.load_world(folder / "checkpoint.h5", backend) as world:
        assert world.time == 0.5
        world.step(60)
        assert transitions(world.table("events")) == transitions(
            pd.DataFrame(stored["data"], columns=stored["columns"])
        )


def test_a_scenario_with_its_model_and_hit_log_still_runs(folder, backend, tmp_path):
    cf.run(cf.load_scenario(folder / "scenario.toml"), tmp_path / "run.h5", backend=backend)
    with cf.open_run(tmp_path / "run.h5") as new, cf.open_run(folder / "run.h5") as old:
        assert transitions(new.table("events")) == transitions(old.table("events"))


# The "busy" files were stored with every system in the middle of something; see stored/make.py.

# How far float32 rounding may carry a number in three seconds, by the end of its column's name.
NOISE = {"time": 1e-4, "_deg": 0.05, "_deg_s": 0.05, "_cm": 0.01, "": 2e-3}
# The rows that were stored.
SHARD_SAMPLE = slice(None, None, 8)
DAMAGED = {"panes": "level != 'intact'", "parts": "state != 'attached'"}


# Format 1 read dents at the lattice's nodes, and did not sweep the spin of vehicle 10, whose crash is oblique.
# Its drivers braked up to a step later. It pressed cells to no thickness, and metal into the road.
READINGS, OBLIQUE = ("max_cm", "mean_cm", "pin_cm", "max_dent_cm"), 10
MOTION = {"x_m": 0.03, "y_m": 0.03, "vx": 0.2, "vy": 0.2, "yaw_deg": 0.05, "yaw_rate_deg_s": 0.05}  # now good to
CRUSH = {f"c{station}_cm": 0.3 for station in range(1, 7)} | {"value": 0.01}
TABLES = ("events", "hits", "vehicles", "panes", "cracks", "parts", "trees", "damage")


def less_corrections(rows):
    rows = rows[[column for column in rows if not column.endswith(READINGS)]].copy()
    if "value" in rows:
        rows.loc[rows.cause.isin(["frame", "link", "max", "mean", "pin"]), "value"] = 0
    for column in set(MOTION) & set(rows) if "vehicle" in rows else ():
        rows.loc[rows.vehicle == OBLIQUE, column] = 0
    return rows


def assert_near(table, stored, name, is_corrected=False, rows="scene >= 0"):
    wanted = pd.DataFrame(stored["data"], columns=stored["columns"])
    found = pd.DataFrame(json.loads(table[stored["columns"]].to_json(orient="values")), columns=stored["columns"])
    found, wanted = (own.query(rows).reset_index(drop=True) for own in (found, wanted))
    if is_corrected:
        found, wanted = less_corrections(found), less_corrections(wanted)
    for column in wanted:
        noise = next(noise for ending, noise in NOISE.items() if column.endswith(ending))
        noise = (MOTION | CRUSH).get(column, noise) if is_corrected else noise
        is_exact = found[column].dtype.kind != "f"
        closeness = {"check_exact": True} if is_exact else {"atol": noise, "rtol": 1e-4}
        pd.testing.assert_series_equal(
            found[column], wanted[column], check_dtype=False, obj=f"{name}.{column}", **closeness
        )


def assert_tables(reader, stored, names, is_corrected, rows="scene >= 0", **when):
    for name in names:
        table = reader.table(name, **when)
        assert_near(table.query(DAMAGED[name]) if name in DAMAGED else table, stored[name], name, is_corrected, rows)


def assert_reaches(reader, stored, folder, **when):
    shards = reader.table("shards", **when)
    assert len(shards) == stored["shard_count"]
    assert_near(shards[SHARD_SAMPLE], stored["shards"], "shards")
    assert_tables(reader, stored, TABLES, folder.name == "version_1", **when)
    lattice = reader.displacement(scene=3, vehicle=OBLIQUE, **when)
    wanted, noise = np.array(stored["displacement"]), NOISE["_cm"]
    if folder.name == "version_1":  # the cart has no clearance, so its lowest two layers now cannot sink
        wanted[:, :, :2, 2], noise = wanted[:, :, :2, 2].clip(0), CRUSH["c1_cm"]
    np.testing.assert_allclose(lattice, wanted, atol=noise)


def assert_run_reaches(reader, stored, folder, finished=2, **when):
    """Of format 1, the finished scenes are as they were. In the rest, panes and parts are judged anew."""
    if folder.name != "version_1":
        return assert_reaches(reader, stored, folder, **when)
    assert_tables(reader, stored, TABLES, False, f"scene < {finished}", **when)
    assert_tables(reader, stored, ("hits", "vehicles"), True, f"vehicle != {OBLIQUE}", **when)
    assert_tables(reader, stored, ("trees",), True, **when)


@pytest.fixture
def stopped(folder, tmp_path, monkeypatch):
    """The scenario of the stopped run busy.h5, in a copy of the folder, which becomes the working one."""
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    return cf.load_scenario("busy-run.toml")


@pytest.fixture
def cpu(backend):
    if backend != "cpu":
        pytest.skip("a stopped run goes on only on its own backend")
    return backend


def test_a_busy_world_goes_on_as_in_its_own_release(folder, backend):
    stored = json.loads((folder / "busy-world.json").read_text())
    with cf.load_world(folder / "busy-world.h5", backend) as world:
        assert_reaches(world, stored["saved"], folder)
        assert_near(world.step(), stored["next_events"], "the next step's events", folder.name == "version_1")
        np.testing.assert_allclose(world.array("step_delta_v"), stored["next_delta_v"], atol=NOISE[""])
        for step, later in stored["later"].items():
            world.step(int(step) - round(world.time * 60))
            assert_reaches(world, later, folder)


def test_a_busy_world_is_saved_again_and_replayed(folder, backend, tmp_path):
    stored = json.loads((folder / "busy-world.json").read_text())
    with cf.load_world(folder / "busy-world.h5", backend) as world:
        world.save(tmp_path / "again.h5")
    with cf.load_world(tmp_path / "again.h5", backend) as world:
        world.step(150)
        assert_reaches(world, stored["later"]["180"], folder)
        world.save(tmp_path / "end.h5")
    for source, reached in ((folder / "busy-world.h5", stored["saved"]), (tmp_path / "end.h5", stored["later"]["180"])):
        cf.replay(source, tmp_path / "seen.h5", scene=[1, 3], backend=backend, force=True)
        with cf.open_run(tmp_path / "seen.h5") as seen:
            assert_run_reaches(seen, reached, folder, finished=0)


def test_a_run_file_is_replayed(folder, backend, tmp_path):
    cf.replay(folder / "run.h5", tmp_path / "seen.h5", scene=[0, 1], backend=backend)
    with cf.open_run(tmp_path / "seen.h5") as seen:
        assert_near(seen.table("events"), expected(folder, "run")["events"], "events", folder.name == "version_1")


def test_a_stopped_run_goes_on_as_in_its_own_release(stopped, folder, cpu):
    stored, shares = json.loads(Path("busy-run.json").read_text()), []
    cf.run(stopped, "busy.h5", backend=cpu, resume=True, progress=shares.append)
    assert shares[0] > (2 + 2 * 30 / 180) / 5  # two of the five scenes were finished, and two at step 30 of 180
    assert not Path("busy.h5.checkpoint").exists()
    with cf.open_run("busy.h5") as run:
        assert_run_reaches(run, stored["end"], folder)
        for time, frame in stored["frames"].items():
            assert_run_reaches(run, frame, folder, time=float(time))
    cf.replay("busy.h5", "seen.h5", scene=range(5), backend=cpu)
    with cf.open_run("seen.h5") as seen:
        assert_run_reaches(seen, stored["end"], folder, finished=0)


def test_the_command_resumes_a_stopped_run(stopped, folder, cpu, crushform):
    done = crushform("run", "copy/busy-run.toml", "-o", "copy/busy.h5", "--resume", "--backend", cpu)
    assert done.returncode == 0 and "from the start" not in done.stderr, done.stderr
    assert ("cannot be checked for changes" in done.stderr) == (folder.name == "version_1")
    with cf.open_run("busy.h5") as run:
        assert_run_reaches(run, json.loads(Path("busy-run.json").read_text())["end"], folder)


def test_a_stopped_run_refuses_changed_inputs(stopped, cpu):
    for change, named in (({"seed": 1}, "scenario"), ({"overrides": {"world.restitution": 0.2}}, "settings")):
        with pytest.raises(cf.InputError, match=f"changed.*{named}"):
            cf.run(stopped.replace(**change), "busy.h5", backend=cpu, resume=True)


def test_hits_that_an_earlier_release_did_not_measure_are_unknown(folder, backend):
    with cf.open_run(folder / "run.h5") as run, cf.load_world(folder / "checkpoint.h5", backend) as world:
        for hits in (run.table("hits"), world.table("hits")):
            assert len(hits) and (hits.scrape_side == "").all()
            assert (hits[["total_delta_v", "speed"]].isna() == (folder.name == "version_1")).all(axis=None)
