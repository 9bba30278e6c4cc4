"""The Tracker: ids in, slots handed out and taken back, tables by id."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import crushform_gpu as cf


@pytest.fixture
def make_tracker(backend):
    return lambda tick_seconds=0.1, **keys: cf.Tracker(tick_seconds, backend=backend, **keys)


def crash(tracker, ids, speed=20, seconds=0.1, **keys):
    """The first drives into the second, which stands 4.6 m on, in the third tick. Returns their summed `delta_v`."""
    moves = [[(n - 2) * speed * seconds + 0.01, 4.6] for n in range(3)]
    return sum(tracker.update(ids, **{"x_m": x, "y_m": 0, "yaw_deg": 0} | keys) for x in moves)


@pytest.mark.parametrize("ids", [["a", "b"], [7, -3], [("lane", 1), ("lane", 2)], [None, 2.5], np.array(["x", "yy"])])
def test_tables_come_back_with_any_ids(make_tracker, ids):
    tracker = make_tracker()
    np.testing.assert_allclose(crash(tracker, ids), 11, rtol=0.01)
    hits = tracker.table("hits")
    assert (hits.id.tolist(), hits.other.tolist()) == (list(ids), list(ids[::-1]))
    assert hits.side.tolist() == ["front", "rear"] and hits.time.tolist() == [0.2, 0.2]
    for name in ("damage", "panes", "parts", "events", "vehicles"):
        assert tracker.table(name).id.drop_duplicates().tolist() == list(ids)


@pytest.mark.parametrize("seconds", [0.004, 1 / 15, 0.07, 1, 2.5])
def test_any_tick_length_gives_the_same_crash(make_tracker, seconds):
    tracker = make_tracker(seconds)
    np.testing.assert_allclose(crash(tracker, [0, 1], seconds=seconds), 11, rtol=0.01)
    np.testing.assert_allclose(tracker.table("hits").time, 2 * seconds)


def test_a_reused_slot_starts_afresh_and_its_last_owners_damage_is_kept(make_tracker):
    tracker = make_tracker(slots=2)
    crash(tracker, ["a", "b"], mass_kg=[900, 900], width_m=1.5)
    tracker.update(["a", "b"], x_m=[0.01, 4.6], y_m=0, yaw_deg=0)
    before = {name: tracker.table(name) for name in ("damage", "panes", "parts", "hits", "events")}
    # In the very next tick, and each across the other's way.
    assert not tracker.update(["c", "d"], x_m=[12, -8], y_m=0, yaw_deg=0).any()
    for name in ("damage", "panes", "parts", "hits", "events"):
        pd.testing.assert_frame_equal(tracker.table(name), before[name])
    np.testing.assert_allclose(tracker.table("vehicles")[["mass_kg", "scale_y"]], [[1500, 1]] * 2, rtol=1e-4)
    tracker.update([], x_m=[], y_m=[], yaw_deg=[])
    crash(tracker, ["c", "d"], speed=6)
    damage = tracker.table("damage").set_index("id")
    assert damage.hits.to_dict() == dict.fromkeys("abcd", 1) and damage.max_dent_cm["c"] < damage.max_dent_cm["a"] / 3
    assert tracker.table("hits").crash.tolist() == [0, 0, 1, 1]


def test_a_stream_of_vehicles_in_any_order_needs_only_as_many_slots_as_are_there_at_once(make_tracker):
    tracker, random = make_tracker(slots=5), np.random.default_rng(0)
    for tick in range(60):
        ids = random.permutation(5) + tick // 2
        assert not tracker.update(ids, x_m=ids * 6.0, y_m=0, yaw_deg=0).any()
        shown = tracker.table("vehicles")
        assert sorted(shown.id) == sorted(ids) and np.allclose(shown.x_m, shown.id * 6)


def test_under_any_coming_and_going_each_hit_stays_with_its_vehicle(make_tracker):
    """Cars cross a junction, and a newcomer takes the row of one that leaves. There is no slot to spare."""
    tracker, random, shape = make_tracker(scenes=4, slots=6), np.random.default_rng(0), (4, 6)
    ids, along, yaw = np.arange(24).reshape(shape), random.uniform(-30, -10, shape), np.arange(6.0)
    summed = np.zeros(2000)
    for _ in range(150):
        is_new = (along > 8) | (random.random(shape) < 0.01)
        ids[is_new] = ids.max() + 1 + np.arange(is_new.sum())
        along = np.where(is_new, random.uniform(-30, -10, shape), along + 1.5)
        x, y, present = along * np.cos(yaw), along * np.sin(yaw), along > -25
        summed[ids] += tracker.update(ids, x_m=x, y_m=y, yaw_deg=np.degrees(yaw), present=present)
    hits, damage = tracker.table("hits").groupby("id").delta_v, tracker.table("damage").set_index("id").sort_index()
    assert len(damage) > 50 and damage.hits.to_dict() == hits.size().to_dict()
    np.testing.assert_allclose(damage.max_delta_v, hits.max())
    np.testing.assert_allclose(summed, hits.sum().reindex(range(2000), fill_value=0), rtol=1e-5)


def test_one_that_comes_back_has_its_damage(make_tracker):
    tracker = make_tracker(slots=4)
    crash(tracker, ["a", "b"])
    tracker.update(["a", "b", "c"], x_m=[np.nan, np.nan, 50], y_m=0, yaw_deg=0, present=[False, False, True])
    crash(tracker, ["a", "b"])
    assert tracker.table("damage").set_index("id").hits.to_dict() == {"a": 2, "b": 2}


def test_models_sizes_and_masses(make_tracker):
    tracker = make_tracker(slots={"sedan": 1, "van": 1, "bus": 1})
    delta_v = crash(tracker, ["bus", "van"], model=["bus", "van"], length_m=4.6, width_m=2, mass_kg=[9000, 1000])
    np.testing.assert_allclose(delta_v, [2.2, 19.8], rtol=0.01)
    assert tracker.table("vehicles").set_index("id").model.to_dict() == {"bus": "bus", "van": "van"}


def test_the_profile_and_settings_count(make_tracker):
    def dent(**keys):
        crash(tracker := make_tracker(**keys), [0, 1])
        return tracker.table("hits").iloc[0]

    assert dent().depth_cm == dent(profile="field").depth_cm != dent(profile="default").depth_cm
    assert dent(settings={"world": {"restitution": 0.5, "step_seconds": 0.05}}).delta_v == pytest.approx(15, rel=0.01)


def test_the_simulators_word_by_ids_even_for_one_that_leaves(make_tracker, caplog):
    tracker = make_tracker(slots=3)
    for x in (-5, -3):
        tracker.update(["a", "b"], x_m=[x, 4.6], y_m=0, yaw_deg=0)
    tracker.collide("b", "a")
    np.testing.assert_allclose(tracker.update(["b", "c"], x_m=[4.6, 90], y_m=0, yaw_deg=0), [11, 0], rtol=0.01)
    assert tracker.table("damage").id.tolist() == ["a", "b"] and not caplog.text
    tracker.collide(["b"], ["nobody"])
    assert not tracker.update(["b"], x_m=4.6, y_m=0, yaw_deg=0).any() and "'nobody'" in caplog.text


def test_scenes_have_their_own_ids_and_resets(make_tracker):
    tracker = make_tracker(scenes=3, slots=2)
    delta_v = crash(tracker, [[1, 2], [2, 1], [-1, -1]], present=[[True], [True], [False]])
    np.testing.assert_allclose(delta_v, [[11, 11], [11, 11], [0, 0]], rtol=0.01)
    tracker.reset(scene=0)
    for name in ("hits", "damage", "vehicles"):
        assert tracker.table(name)[["scene", "id"]].to_numpy().tolist() == [[1, 2], [1, 1]]
    for y in (2, 2):
        tracker.update([1, 2], x_m=100, y_m=[0, y], yaw_deg=0)
    tracker.collide(1, 2, scene=[0, 2])
    assert (tracker.update([1, 2], x_m=100, y_m=[0, 2], yaw_deg=0) > 0).all(axis=1).tolist() == [True, False, True]


def test_settling_lets_deferred_parts_play_out(make_tracker):
    tracker = make_tracker(settings={"world.collision_defer_frames": 60})
    crash(tracker, [0, 1], speed=30)
    assert set(tracker.table("parts").state) == {"attached"}
    tracker.settle()
    assert "detached" in set(tracker.table("parts").state) and tracker.table("vehicles").empty


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"ids": ["a", "b", "c"], "x_m": 0}, "more vehicles of model 'sedan' at once than its 2 slots"),
        ({"ids": ["a", "a"]}, "'a' comes twice"),
        ({"ids": ["z", "z"]}, "'z' comes twice"),
        ({"ids": ["z", {}]}, "hashable"),
        ({"ids": [1.0, np.nan]}, "NaN"),
        ({"ids": "ab"}, "list or an array"),
        ({"ids": [[1, 2], [3, 4]]}, "scenes=1"),
        ({"ids": ["y", "z"], "x_m": [0, np.nan]}, "x_m = nan"),
        ({"y_m": [1, 2, 3]}, "y_m has the shape"),
        ({"yaw_deg": None}, "yaw_deg takes numbers"),
        ({"vx": 1}, "go together"),
        ({"length_m": 0}, "length_m = 0"),
        ({"present": "yes"}, "present takes"),
        ({"model": "bus"}, "unknown model 'bus'"),
    ],
)
def test_a_bad_tick_is_refused_and_changes_nothing(make_tracker, keys, message):
    tracker, tick = make_tracker(slots=2), {"ids": ["a", "b"], "x_m": [-1.99, 4.6], "y_m": 0, "yaw_deg": 0}
    tracker.update(**tick)
    with pytest.raises(cf.InputError, match=message):
        tracker.update(**tick | keys)
    np.testing.assert_allclose(tracker.update(**tick | {"x_m": [0.01, 4.6]}), 11, rtol=0.01)


def test_other_bad_input(make_tracker):
    for keys, message in (
        ({"tick_seconds": 0}, "tick_seconds"),
        ({"slots": 0}, "slots"),
        ({"slots": {"tank": 1}}, "tank"),
        ({"settings": {"world.step_seconds": 0.03}}, "no whole number"),
    ):
        with pytest.raises(cf.InputError, match=message):
            make_tracker(**keys)
    with make_tracker() as tracker:
        for call, message in (
            (lambda: tracker.collide("a", "a"), "itself"),
            (lambda: tracker.collide([1, 2], [3, 4, 5]), "broadcast"),
            (lambda: tracker.collide(1, 2, scene=1), "unknown scene"),
            (lambda: tracker.table("shards"), "unknown table"),
        ):
            with pytest.raises(cf.InputError, match=message):
                call()
    with pytest.raises(cf.CrushformError, match="closed"):
        crash(tracker, [0, 1])


@pytest.mark.parametrize(
    ("function", "module", "extra"), [("wrap_env", "gymnasium", "highway"), ("follow_sumo", "traci", "sumo")]
)
def test_a_missing_package_names_its_extra(function, module, extra):
    code = f"import sys; sys.modules[{module!r}] = None; import crushform_gpu as cf; cf.{function}(None)"
    message = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.splitlines()[-1]
    assert "InputError" in message and f'".[{extra}]"' in message


def test_the_example_runs(backend):
    cost, damage = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "gpudrive_arrays.py"))["main"](
        16, backend
    )
    assert (cost > 0).sum() > 10 and damage.id.between(1000, 1015).all()
    hardest = damage.groupby("scene").max_delta_v.max()
    assert hardest.index.tolist() == np.flatnonzero(cost.any(axis=1)).tolist()
    assert (hardest <= cost.max(axis=1)[hardest.index]).all()
