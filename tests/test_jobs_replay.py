"""A follower, from the judge's file alone, is the full run."""

import shutil

import h5py
import numpy as np
import pytest
import test_jobs_batches
from pandas.testing import assert_frame_equal
from test_jobs_batches import assert_same_file, busy_scenario, names_in
from test_jobs_checkpoints import drive_one_step, driven_scenario, stopped_run

import crushform_gpu as cf
from crushform_gpu._jobs.replay import replay

busy = test_jobs_batches.busy
STATE = ("vehicles", "panes", "cracks", "parts", "shards", "trees", "damage")


@pytest.fixture(scope="module")
def judge(tmp_path_factory, backend):
    """A judge-only run with no frames, whose inputs are gone."""
    inputs, path = tmp_path_factory.mktemp("inputs"), tmp_path_factory.mktemp("judge") / "judge.h5"
    scenario = busy_scenario(inputs).replace(record={}, overrides={"world": {"JudgeOnly": True}})
    assert not cf.run(scenario, path, backend=backend, batch_scenes=3)["shard_impact"]
    shutil.rmtree(inputs)
    return path


def assert_same_tables(follower, full, names, scenes=None, time=None):
    for name in names:
        tables = (run.table(name, scene=scenes or follower.scenes, time=time) for run in (follower, full))
        assert_frame_equal(*tables, check_exact=True)


def test_a_follower_has_the_judges_lattices_and_a_full_runs_shards(judge, busy, tmp_path):
    replay(judge, tmp_path / "out.h5", scene=[4, 0, 3, 1])
    with cf.open_run(tmp_path / "out.h5") as follower, cf.open_run(judge) as judged, cf.open_run(busy[1]) as full:
        assert follower.scenes.tolist() == [0, 1, 3, 4] and len(follower.times) == 51 and len(follower.table("shards"))
        assert_same_tables(follower, judged, ("panes", "parts", "damage", "hits"))
        assert_same_tables(follower, full, (*STATE, "events", "skipped"))
        assert_same_tables(follower, full, STATE, [1, 4], time=0.75)
        for scene, vehicle in ((1, 0), (4, 1), (4, 2)):
            where = {"scene": scene, "vehicle": vehicle}
            assert np.array_equal(follower.displacement(**where), judged.displacement(**where))
            assert np.array_equal(follower.displacement(**where, time=0.5), full.displacement(**where, time=0.5))


def test_a_late_joiner_is_told_levels_and_sees_no_past(judge, busy, tmp_path):
    replay(judge, tmp_path / "late.h5", scene=[1, 4], from_time=0.75, interval=0.5)
    with cf.open_run(tmp_path / "late.h5") as late, cf.open_run(busy[1]) as full:
        assert late.times.tolist() == [0.75, 1, 1.5, 2, 2.5]
        events, every = late.table("events"), full.table("events", scene=[1, 4])
        is_told = (events.time == 0.75) & events.kind.isin(["pane_cracked", "pane_broken"]) & (events.tag == "")
        later = every[every.time >= 0.75]
        assert_frame_equal(events[~is_told].reset_index(drop=True), later.reset_index(drop=True), check_exact=True)
        panes, told = full.table("panes", time=0.75).query("level != 'intact'"), events[is_told]
        assert len(told) and told.unit.tolist() == panes.pane.tolist()
        assert told.kind.tolist() == ("pane_" + panes.level).tolist()
        parts, falling = late.table("parts", time=0.75), full.table("parts", time=0.75)
        is_off = falling.state == "detached"
        assert is_off.any() and (falling.phase[is_off] != "hidden").all() and (parts.phase[is_off] == "hidden").all()
        assert_frame_equal(parts[~is_off], falling[~is_off])
        assert_same_tables(late, full, ("panes", "shards", "damage"), time=1)
    with pytest.raises(cf.InputError, match="replay its source"):
        replay(tmp_path / "late.h5", tmp_path / "later.h5", scene=1)


def test_a_saved_world_is_followed_from_its_journal(tmp_path, backend):
    scenario = driven_scenario(tmp_path)
    for name, judge_only in (("judge", True), ("full", False)):
        with cf.World(scenario.replace(overrides={"world.judge_only": judge_only}), backend) as world:
            for step in range(100):
                drive_one_step(world, step)
                world.step()
            world.apply_hits(scene=4, vehicle=0, target="left", delta_v=11)  # after the last step
            world.save(tmp_path / f"{name}.h5")
    replay(tmp_path / "judge.h5", tmp_path / "out.h5", scene=[1, 3, 4])
    replay(tmp_path / "out.h5", tmp_path / "again.h5", scene=4)
    for name in ("out", "again"):
        with cf.open_run(tmp_path / f"{name}.h5") as follower, cf.open_run(tmp_path / "full.h5") as full:
            assert_same_tables(follower, full, (*STATE, "events", "hits"))
    with pytest.raises(cf.InputError, match="no state"):  # so a follower can be given no new hits
        cf.load_world(tmp_path / "out.h5", backend)


def test_a_replay_that_parts_from_the_record_fails(judge, tmp_path):
    changed = shutil.copy(judge, tmp_path / "changed.h5")
    with h5py.File(changed, "r+") as file:
        file["events/value"][np.flatnonzero(file["events/scene"][()] == 2)[3]] += 1
    with pytest.raises(cf.CrushformError, match=r"does not reach the recorded events.*scene 2"):
        replay(changed, tmp_path / "out.h5", scene=2, interval=1)
    assert names_in(tmp_path) == ["changed.h5"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scene": 5}, "unknown scene 5"),
        ({"scene": []}, "at least one"),
        ({"scene": 0, "from_time": 3}, "from 0 to 2.5 s"),
        ({"scene": 0, "interval": 0}, "--interval"),
    ],
)
def test_bad_requests_are_refused(judge, tmp_path, options, message):
    with pytest.raises(cf.InputError, match=message):
        replay(judge, tmp_path / "out.h5", **options)


def test_a_run_without_history_is_refused_as_is_its_own_name(tmp_path, backend):
    cf.run(cf.Scenario(fleet=[cf.Fleet()], record={"history": False}), path := tmp_path / "run.h5", backend=backend)
    with pytest.raises(cf.InputError, match="history = false"):
        replay(path, tmp_path / "out.h5", scene=0)
    with pytest.raises(cf.InputError, match="another name"):
        replay(path, path, scene=0, force=True)


def test_the_command_takes_scenes_listed_or_repeated(judge, crushform, tmp_path):
    done = crushform("replay", judge, "--scene", 3, 0, "--scene", 2, "--from", 2.3, "-o", "out.h5")
    assert done.returncode == 0, done.stderr
    assert "3 scenes" in done.stdout and "replaying: 100%" in done.stderr
    with cf.open_run(tmp_path / "out.h5") as follower:
        assert follower.scenes.tolist() == [0, 2, 3] and follower.times[0] == 2.3


def test_traffic_logs_are_batched_resumed_and_followed(tmp_path, backend):
    (quiet := tmp_path / "quiet.xml").write_text("<collisions/>")
    (crash := tmp_path / "crash.xml").write_text(
        '<collisions><collision time="0.5" type="collision" collider="a" victim="b" colliderSpeed="25" victimSpeed="0" '
        'colliderFront="5.1,0" colliderBack="0.1,0" victimFront="10,0" victimBack="5,0"/></collisions>'
    )
    scenario = cf.Scenario(scenes=2, traffic=cf.Traffic(collisions=[str(quiet), str(crash)]))
    assert cf.run(scenario, tmp_path / "whole.h5", backend=backend)["vehicles_dented"] == 4
    stopped_run(scenario, tmp_path / "run.h5", 0.3, backend=backend, batch_scenes=1)
    for _ in range(2):
        cf.run(scenario, tmp_path / "run.h5", backend=backend, batch_scenes=1, resume=True)
    assert_same_file(tmp_path / "run.h5", tmp_path / "whole.h5")
    replay(tmp_path / "run.h5", tmp_path / "out.h5", scene=[2, 3], interval=1)
    with cf.open_run(tmp_path / "out.h5") as follower, cf.open_run(tmp_path / "whole.h5") as full:
        assert_same_tables(follower, full, (*STATE, "events", "hits"))
