"""One batch or many, small pages or large: the same file. The other test_jobs modules share this scenario."""

import gc
import subprocess
import sys
import weakref

import h5py
import numpy as np
import pytest

import crushform_gpu as cf
from crushform_gpu._engine.device import lattices
from crushform_gpu._inputs.checks import checked_plan
from crushform_gpu._jobs import batch, dealing
from crushform_gpu._runfile import merging
from crushform_gpu.kernels import resources

GIB = 1 << 30
# Crashes, a felled tree that stands again, shards, lost parts, repairs, skipped hits, and frames of two scenes.
BUSY = """
scenes = 5
duration = 2.5
seed = 7
hits = "hits.csv"

[settings]
world.auto_repair_delay = { choice = [0, 0, 0.9] }
profile.stiffness = { uniform = [3, 5] }
shards.max_live_shards = 150
tree.respawn_delay_seconds = 0.5

[[fleet]]
model = ["sedan", "van"]
speed = { uniform = [18, 28] }

[[fleet]]
position_m = [9, { uniform = [-1, 1] }]
yaw_deg = 90

[[fleet]]
position_m = [0, 20]
speed = { uniform = [15, 25] }

[[tree]]
position_m = [7, 20]

[[wall]]
from_m = [24, -10]
to_m = [24, 10]

[[hit]]
time = { uniform = [0, 2] }
vehicle = 2
target = "door_front_left"
delta_v = { uniform = [8, 25] }

[[hit]]
time = 0.2
vehicle = 2
target = "door_rear_right"
delta_v = 3
press_cm = 35
patch_width_cm = 100
patch_height_cm = 80

[record]
interval = 0.25
scenes = [1, 4]
"""
HITS = (
    "scene,time,target,delta_v\n0,0.1,windshield,15\n3,0.1,roof,0.01\n4,0.1,windshield,7\n1,0.05,roof,0\n2,9,roof,5\n"
)


def busy_scenario(folder):
    (folder / "busy.toml").write_text(BUSY)
    (folder / "hits.csv").write_text(HITS)
    return cf.load_scenario(folder / "busy.toml")


def contents(path, skip=()):
    """Every group, dataset and attribute of a file, as bytes."""
    found = {}

    def note(name, item):
        if name.startswith(skip):
            return
        found[name] = {key: np.asarray(value).tolist() for key, value in item.attrs.items()}
        if isinstance(item, h5py.Dataset):
            data = item[()] if item.dtype == object else item[()].tobytes()
            found[name] |= {"form": (item.shape, item.dtype.str, h5py.check_enum_dtype(item.dtype)), "data": data}

    with h5py.File(path) as file:
        note("/", file)
        file.visititems(note)
    return found


def assert_same_file(path, expected, skip=()):
    ours, theirs = contents(path, skip), contents(expected, skip)
    assert sorted(name for name in ours.keys() | theirs.keys() if ours.get(name) != theirs.get(name)) == []


def names_in(folder):
    return sorted(entry.name for entry in folder.iterdir())


@pytest.fixture(scope="module")
def busy(tmp_path_factory, backend):
    """The scenario, and the file of its undisturbed run in one batch."""
    folder = tmp_path_factory.mktemp("busy")
    scenario = busy_scenario(folder)
    cf.run(scenario, folder / "whole.h5", backend=backend)
    return scenario, folder / "whole.h5"


def test_the_shared_scenario_exercises_every_system(busy):
    with cf.open_run(busy[1]) as run:
        for kind in ("pane_broken", "shard_impact", "part_swinging", "part_detached", "repaired", "tree_yielded"):
            assert run.counts[kind], kind
        assert run.table("hits").crash.notna().any()
        assert len(run.table("skipped")) and len(run.table("shards")) and len(run.times) == 11


@pytest.mark.parametrize("batch_scenes", [1, 3])
def test_many_batches_give_the_file_of_one(busy, tmp_path, backend, batch_scenes):
    shares = []
    cf.run(busy[0], tmp_path / "run.h5", backend=backend, batch_scenes=batch_scenes, progress=shares.append)
    assert_same_file(tmp_path / "run.h5", busy[1])
    assert names_in(tmp_path) == ["run.h5"]
    assert shares == sorted(shares) and shares[-1] == 1


def test_small_pages_small_slices_and_few_open_files_change_nothing(busy, tmp_path, backend, monkeypatch):
    monkeypatch.setattr(lattices, "BANK_WORDS", 5 * 16 * 8 * 8 * 4)
    monkeypatch.setattr(merging, "SLICE_BYTES", 2000)
    monkeypatch.setattr(merging, "MOST_OPEN_FILES", 2)
    cf.run(busy[0], tmp_path / "run.h5", backend=backend, batch_scenes=2)
    assert_same_file(tmp_path / "run.h5", busy[1])


def test_a_run_that_does_not_fit_is_split_unasked(busy, tmp_path, backend, monkeypatch):
    started, start = [], batch.finish
    monkeypatch.setattr(resources, "pools", lambda _: [resources.Pool("memory", 1 << 20)])
    monkeypatch.setattr(batch, "finish", lambda *given: started.append(1) or start(*given))
    cf.run(busy[0], tmp_path / "run.h5", backend=backend)
    assert len(started) > 1
    assert_same_file(tmp_path / "run.h5", busy[1])


def struck_sedans(count, **keys):
    return checked_plan(cf.Scenario(scenes=count, fleet=[cf.Fleet()], hit=[cf.Hit(target="front", delta_v=9)], **keys))


def test_750_000_dented_sedans_are_one_batch_on_24_gib():
    plan = struck_sedans(750_000, settings={"world.judge_only": True})
    assert dealing.deal(plan, dealing.Room(21 * GIB), None, []) == [range(750_000)]
    assert len(dealing.deal(plan, dealing.Room(8 * GIB), None, [])) > 1
    assert len(dealing.deal(plan, dealing.Room(100 * GIB, 8 * GIB), None, [])) > 1


def test_shards_and_frames_count_towards_a_batch():
    def batch_count(**keys):
        return len(dealing.deal(struck_sedans(10_000, **keys), dealing.Room(GIB / 16), None, []))

    assert batch_count(settings={"world.judge_only": True}) < batch_count() < batch_count(record={"interval": 0.1})


def test_batches_stay_under_the_index_limit_and_go_round_those_taken():
    plan = checked_plan(cf.Scenario(scenes=16_000, fleet=[cf.Fleet(count=1000)]))
    batches = dealing.deal(plan, dealing.Room(1e15), None, [range(10, 20)])
    assert batches[0] == range(10) and batches[1].start == 20 and batches[-1].stop == 16_000
    assert len(batches) > 2 and max(map(len, batches)) * 1000 * 256 < 1 << 31


def test_an_overlap_in_a_late_batch_is_refused_before_any_work(tmp_path, backend):
    fleet = [cf.Fleet(speed=1), cf.Fleet(position_m=({"sweep": [20, 15, 1]}, 0))]
    (output := tmp_path / "run.h5").write_text("earlier")
    shares = []
    with pytest.raises(cf.InputError, match="overlapping in scene 2"):
        cf.run(cf.Scenario(fleet=fleet), output, backend=backend, force=True, batch_scenes=1, progress=shares.append)
    assert not shares and output.read_text() == "earlier" and names_in(tmp_path) == ["run.h5"]


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ({"duration": 1e6, "record": {"interval": 0.1}}, {}, "the limit is 100,000"),
        ({"scenes": 10_000_000, "duration": 9e3, "record": {"interval": 0.1}}, {}, "no space left"),
        ({}, {"batch_scenes": 0}, "--batch-scenes"),
        ({}, {"workers": 1.5}, "--workers"),
        ({}, {"checkpoint_seconds": float("nan")}, "--checkpoint-seconds"),
        ({}, {"workers": 2, "scheduler": "unused"}, "not both"),
        ({}, {"backend": "cdua"}, "cuda"),
    ],
)
def test_bad_requests_leave_nothing(tmp_path, keys, options, message):
    with pytest.raises(cf.InputError, match=message):
        cf.run(cf.Scenario(fleet=[cf.Fleet()], **keys), tmp_path / "run.h5", **options)
    assert names_in(tmp_path) == []


def test_a_closed_world_frees_its_arrays_without_the_collector(tmp_path, backend):
    scenario = busy_scenario(tmp_path)
    with cf.World(scenario, backend) as first:
        first.step(60)  # the first launch of a kernel keeps its arguments
    gc.collect()
    gc.disable()
    try:
        world = cf.World(scenario, backend)
        world.step(60)
        simulation = world._simulation
        held = [
            weakref.ref(item)
            for item in (simulation, simulation.lattices.banks[0].tiles.buffer, simulation.state.bodies.buffer)
        ]
        del simulation
        world.close()
        assert [reference() for reference in held] == [None] * 3
    finally:
        gc.enable()


def test_closed_worlds_leave_no_objects_behind(backend):
    def live_objects(world_count):
        for _ in range(world_count):
            with cf.World(scenario, backend) as world:
                world.apply_hits(target="windshield", delta_v=15)
                world.step()
        gc.collect()
        return len(gc.get_objects())

    scenario = cf.Scenario(fleet=[cf.Fleet()])
    before = live_objects(2)
    assert live_objects(10) - before < 10


def test_taichi_and_dask_wait_until_they_are_needed():
    code = (
        "import sys, crushform_gpu._cli.main, crushform_gpu._jobs.run, crushform_gpu._jobs.replay; print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"taichi", "dask", "distributed"} & set(loaded)
