"""The World's methods, other than the hits themselves."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from reference_shards import sedan

import crushform_gpu as cf

TABLES = ("vehicles", "hits", "events", "panes", "cracks", "parts", "shards", "trees", "damage", "scenes", "skipped")


def test_the_interfaces_example(backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    calls = []
    world = cf.World(cf.Scenario(scenes=1000, fleet=[cf.Fleet(model="sedan")]), backend=backend)
    applied = world.apply_hits(scene=np.arange(1000), target="windshield", delta_v=np.linspace(1, 20, 1000))
    world.on("pane_broken", calls.append)
    events = world.step()
    assert applied.shape == (1000,) and applied.all()
    pd.testing.assert_frame_equal(*calls, events[events.kind == "pane_broken"].reset_index(drop=True))
    assert world.array("max_dent_cm").shape == (1000, 1)
    assert len(world.table("panes")) == 6000
    assert world.displacement(scene=3, vehicle=0).shape == (16, 8, 8, 3)
    world.save("run.h5")

    cf.run(cf.load_scenario("pileup"), "pileup.h5")
    with cf.open_run("pileup.h5") as run:
        assert run.table("damage").hits.any()


def test_a_handler_gets_each_steps_rows_and_may_act(make_world):
    world = make_world(scenes=3, hit=[cf.Hit(time=n / 10, scene=n, target="windshield", delta_v=15) for n in (1, 2)])
    calls = []
    world.on("pane_broken", lambda rows: (calls.append(rows.scene.tolist()), world.repair(scene=rows.scene)))
    events = world.step(30)
    assert calls == [[1], [2]] and events.query("kind == 'repaired'").scene.tolist() == [1, 2]
    assert not world.array("hits").any() and world.time == 0.5


def test_a_step_with_no_events_has_the_same_columns(make_world):
    world = make_world()
    none = world.step(10**9)
    world.apply_hits(target="front", delta_v=1)
    assert none.empty and none.dtypes.equals(world.step().dtypes)


def test_array_gives_every_numeric_damage_column(make_world):
    world = make_world(scenes=2, fleet=[cf.Fleet(count=3)])
    world.apply_hits(scene=[0, 1], vehicle=[2, 1], target=["left", "windshield"], delta_v=[12, 15])
    world.step(2)
    for name, column in world.table("damage").select_dtypes("number").items():
        assert np.array_equal(world.array(name), column.to_numpy().reshape(2, 3)), name


def test_step_delta_v_sums_the_last_steps_hits(make_world, tmp_path, backend):
    world = make_world(scenes=2)
    world.apply_hits(scene=[1, 1, 0], target="front", delta_v=[2, 3, 1])
    world.step()
    world.save(tmp_path / "world.h5")
    with cf.load_world(tmp_path / "world.h5", backend) as loaded:
        assert world.array("step_delta_v").tolist() == loaded.array("step_delta_v").tolist() == [[1], [5]]
    world.apply_hits(target="front", delta_v=4)
    world.reset(scene=1)
    assert world.array("step_delta_v").tolist() == [[1], [0]]
    world.step()
    assert world.array("step_delta_v").tolist() == [[4], [0]]
    world.step()
    assert not world.array("step_delta_v").any()


@pytest.mark.kernels
def test_damage_in_box_reports_shares_of_the_greatest_displacement(make_world):
    world = make_world(scenes=2, fleet=[cf.Fleet(scale=(2, 1, 1))], settings={"profile.max_displacement": 50})
    world.apply_hits(scene=1, target="front", delta_v=9)
    low, high, nodes = [350, -50, 10], [500, 70, 90], sedan().layout.nodes * [2, 1, 1]
    inside = ((nodes >= low) & (nodes <= high)).all(axis=-1)
    moved = np.linalg.norm(world.displacement(scene=1), axis=-1)[inside]
    found = world.damage_in_box(min_cm=low, max_cm=high)
    np.testing.assert_allclose([found.max, found.mean], [[0, moved.max() / 50], [0, moved.mean() / 50]], rtol=1e-5)
    np.testing.assert_allclose(found.deepest_cm, [[np.nan] * 3, nodes[inside][moved.argmax()]], atol=1e-3)
    thin, missing = world.damage_in_box(
        scene=1, min_cm=[[470, -50, 10], [900, 0, 0]], max_cm=[[470, 70, 90], [999, 9, 9]]
    ).max
    assert thin > 0 == missing


def test_repair_leaves_dirt_and_wash_leaves_dents(make_world):
    world = make_world(scenes=2, fleet=[cf.Fleet(speed=20)], settings={"vehicle.dirt_per_km": 10})
    world.apply_hits(target="roof", delta_v=3)
    world.step(30)
    world.repair(scene=0)
    world.wash(scene=1)
    assert world.table("vehicles").dirt.tolist() == pytest.approx([0.1, 0], abs=0.005)
    assert (world.array("max_dent_cm") > 0).ravel().tolist() == [False, True]


def test_auto_repair_counts_from_the_latest_damage(make_world):
    world = make_world(settings={"world.auto_repair_delay": {"sweep": [0, 0.25, 1, 1]}})
    world.apply_hits(target="front", delta_v=3)
    world.step(30)
    world.apply_hits(scene=[2, 3], target="rear", delta_v=[0.1, 3])
    world.step(600)
    repairs = world.table("events").query("kind == 'repaired'")
    assert dict(zip(repairs.scene, repairs.time, strict=True)) == {1: 0.25, 2: 1, 3: 1.5}
    assert world.array("hits").ravel().tolist() == [1, 0, 0, 0]


def test_reset_starts_a_scene_afresh_and_leaves_the_others(make_world):
    hits = [cf.Hit(time=0.1, target=target, at="random", delta_v=16) for target in ("windshield", "left")]
    world, untouched = (make_world(scenes=2, hit=hits) for _ in range(2))
    world.step(40)
    untouched.step(40)
    first = {name: untouched.table(name, scene=1) for name in ("damage", "panes", "cracks", "parts", "shards")}
    world.reset(scene=1)
    assert world.array("hits").ravel().tolist() == [2, 0]
    assert "repaired" not in set(world.step(40).kind)
    untouched.step(40)
    for name, table in first.items():
        pd.testing.assert_frame_equal(world.table(name, scene=1), table, check_exact=True)
        pd.testing.assert_frame_equal(world.table(name, scene=0), untouched.table(name, scene=0), check_exact=True)


def test_without_history_steps_still_give_their_events(make_world):
    world = make_world(record=cf.Record(history=False))
    world.apply_hits(target="windshield", delta_v=15)
    assert "pane_broken" in set(world.step().kind)
    assert world.table("events").empty and world.array("hits") == 1


def test_without_history_the_hits_are_those_of_the_last_call(make_world, backend, tmp_path):
    fleet = [cf.Fleet(speed=15), cf.Fleet(position_m=(6, 0))]
    world, whole = (make_world(scenes=2, fleet=fleet, record=cf.Record(history=kept)) for kept in (False, True))
    for own in (world, whole):
        own.apply_hits(scene=1, vehicle=0, target="roof", delta_v=9)
        own.step(30)
    assert len(whole.table("hits")) == 5
    world.save(tmp_path / "world.h5")
    with cf.load_world(tmp_path / "world.h5", backend) as loaded:
        for own in (world, loaded):
            pd.testing.assert_frame_equal(own.table("hits", scene=1), whole.table("hits", scene=1))
            own.step()
            assert own.table("hits").empty


def test_nothing_handed_out_or_in_is_the_engines_own(make_world):
    world = make_world(scenes=2)
    given = {"scene": np.arange(2, dtype=np.int32), "delta_v": np.full(2, 15, np.float32)}
    applied = world.apply_hits(target="windshield", **given)
    frames = []
    world.on("vehicle_hit", frames.append)
    frames.append(world.step(3))
    before = [world.table(name).copy(deep=True) for name in TABLES], world.displacement().copy()
    arrays = [*given.values(), applied, world.scenes, world.displacement(), world.scratch()]
    arrays += [world.array("hits"), world.array("max_dent_cm"), world.array("step_delta_v")]
    for array in arrays:
        array[...] = 0
    for frame in (*frames, *map(world.table, TABLES)):
        frame.iloc[:, :] = frame.iloc[::-1].reset_index(drop=True)
    for name, table in zip(TABLES, before[0], strict=True):
        pd.testing.assert_frame_equal(world.table(name), table)
    assert np.array_equal(world.displacement(), before[1]) and world.array("step_delta_v").all()


def test_a_closed_world_frees_its_memory_and_says_that_it_is_closed(make_world):
    with make_world() as world:
        world.apply_hits(target="windshield", delta_v=15)
        world.step()
        state = weakref.ref(world._simulation.state)
    gc.collect()
    assert state() is None
    with pytest.raises(cf.CrushformError, match="closed"):
        world.step()
