"""What memory cannot hold is refused before it changes anything, or is run in smaller batches."""

from types import SimpleNamespace

import numpy as np
import pytest
import test_jobs_batches
from test_determinism import digests, pileup, play
from test_jobs_batches import assert_same_file, names_in

import crushform_gpu as cf
from crushform_gpu._engine import growth
from crushform_gpu._engine.device import exchange
from crushform_gpu._jobs import batch
from crushform_gpu.kernels import resources

MIB = 1 << 20
busy = test_jobs_batches.busy


@pytest.fixture
def leave_free(monkeypatch):
    """Sets free memory, and has a world read it at every step and call."""
    monkeypatch.setattr(growth, "_SHORTEST_PAUSE", -1)
    monkeypatch.setattr(growth, "_LONGEST_PAUSE", -1)
    return lambda free: monkeypatch.setattr(resources, "_host_pools", lambda: [resources.Pool("memory", free)])


@pytest.fixture
def on_cpu(backend):
    if backend != "cpu":
        pytest.skip("a GPU's dents are not in the host's memory")


def crashing(**keys):
    return {"fleet": [cf.Fleet(speed=20), cf.Fleet(position_m=(5, 0))], **keys}


def hit(world):
    world.apply_hits(target="left", delta_v=9)


def step(world):
    world.step()


@pytest.mark.parametrize(
    ("keys", "act"),
    [
        ({"scenes": 300}, hit),
        ({"scenes": 300, "hit": [cf.Hit(time=0.05, target="front", delta_v=9)]}, step),
        (crashing(scenes=500), step),
    ],
    ids=["calls", "script", "crashes"],
)
def test_dents_are_refused_and_the_world_goes_on_once_there_is_room(
    on_cpu, make_world, leave_free, tmp_path, keys, act
):
    world, undisturbed, done = make_world(**keys), make_world(**keys), 0
    leave_free(15 * MIB)
    with pytest.raises(cf.InputError, match=r"would need .* and 15 MiB is free; it was not begun"):
        for done in range(5):  # noqa: B007
            act(world)
    assert not world.counts["vehicles_dented"]
    world.save(tmp_path / "refused.h5")
    leave_free(8000 * MIB)
    with cf.load_world(tmp_path / "refused.h5") as loaded:
        for own, count in ((world, 5 - done), (loaded, 5 - done), (undisturbed, 5)):
            for _ in range(count):
                act(own)
        assert world.counts["vehicles_dented"] >= 300
        found = [digests(own, None, ("vehicles", "damage", "hits")) for own in (world, undisturbed, loaded)]
        assert found[0] == found[1] == found[2]


def crossing(world):
    for tick in range(25):
        along = -12 + tick * np.array([[1, 1.05]])
        world.set_poses(x_m=along * [1, 0], y_m=along * [0, 1], yaw_deg=np.array([[0, 90]]))
        world.step()
    return world


@pytest.mark.parametrize("is_posed", [False, True])
def test_counting_contacts_before_a_step_changes_no_result(on_cpu, backend, monkeypatch, is_posed):
    def played():
        posed = cf.Scenario(scenes=300, fleet=[cf.Fleet(count=2, posed=True)])
        with cf.World(posed if is_posed else pileup(True).replace(scenes=2, tree=[]), backend) as world:
            return digests(crossing(world) if is_posed else play(world, range(8))), world.counts

    def before_step(own, *_):
        foreseen.append(own._collisions.foresee(own._broad_phase.if_stale()))

    usual, foreseen = played(), []
    monkeypatch.setattr(growth.Growth, "before_step", before_step)
    assert played() == usual and usual[1]["vehicle_hit"] and any(foreseen)


def test_a_frame_is_refused_for_its_lattices(make_world, leave_free, tmp_path):
    world = make_world(scenes=400, record=cf.Record(interval=0.1))
    world.step()
    hit(world)
    leave_free(24 * MIB)
    with pytest.raises(cf.InputError, match="the next step"):
        world.step(20)
    assert world.time == pytest.approx(0.1)
    leave_free(8000 * MIB)
    world.step()
    world.save(tmp_path / "run.h5")
    with cf.open_run(tmp_path / "run.h5") as run:
        assert np.allclose(run.times, [0, 0.1])


def test_slow_growth_is_refused_but_a_world_that_does_not_grow_runs_on(make_world, leave_free, monkeypatch):
    monkeypatch.setattr(resources, "resident_bytes", lambda: 200 * MIB)
    world = make_world(fleet=[cf.Fleet(throttle=1)])
    leave_free(MIB)
    world.step(5)
    monkeypatch.setattr(resources, "resident_bytes", lambda: 220 * MIB)
    with pytest.raises(cf.InputError, match="the next step"):
        world.step(5)
    assert world.time == pytest.approx(5 / 60)


def test_ordinary_steps_and_hits_do_not_read_memory(make_world, monkeypatch):
    monkeypatch.setattr(growth, "time", SimpleNamespace(monotonic=lambda: 0))
    world, readings = make_world(**crashing(scenes=4)), []
    monkeypatch.setattr(resources, "host_memory", lambda: readings.append(1))
    for _ in range(20):
        hit(world)
        world.step()
    assert world.table("hits").crash.notna().any() and not readings


def test_running_out_in_the_middle_of_a_step_keeps_the_results(on_cpu, make_world, leave_free, monkeypatch, tmp_path):
    monkeypatch.setattr(exchange, "_CHECKED_FROM", 0)
    monkeypatch.setattr(growth.Growth, "before_step", lambda *_: None)
    world = make_world(**crashing(scenes=500))
    world.apply_hits(scene=0, vehicle=0, target="roof", delta_v=9)
    leave_free(MIB)
    with pytest.raises(cf.InputError, match="crashes of one step"):
        world.step(12)
    with pytest.raises(cf.CrushformError, match="cannot go on"):
        world.step()
    world.save(tmp_path / "run.h5")
    with cf.open_run(tmp_path / "run.h5") as run, pytest.raises(cf.InputError, match="no state"):
        assert len(run.table("hits")) == 1 and run.displacement().any()
        cf.load_world(tmp_path / "run.h5")


def running_out_above(scenes, finish):
    def limited(simulation, checkpointing, *progress):
        if len(simulation.setup.population.scenes) > scenes:
            if checkpointing and checkpointing.seconds == 0:
                checkpointing.should_stop = lambda: True
                finish(simulation, checkpointing)
            raise resources.OutOfMemory("no room")
        return finish(simulation, checkpointing, *progress)

    return limited


def test_a_batch_that_runs_out_is_halved(busy, tmp_path, backend, monkeypatch, caplog):
    monkeypatch.setattr(batch, "finish", running_out_above(3, batch.finish))
    cf.run(busy[0], tmp_path / "run.h5", backend=backend)
    assert "going on with 3 at a time" in caplog.text
    assert_same_file(tmp_path / "run.h5", busy[1])


def test_but_its_checkpoint_is_never_given_up(busy, tmp_path, backend, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(cf.CrushformError, match="Make room and --resume"):
        patch.setattr(batch, "finish", running_out_above(3, batch.finish))
        cf.run(busy[0], tmp_path / "run.h5", backend=backend, checkpoint_seconds=0)
    assert "scenes-0-4.checkpoint.h5" in names_in(tmp_path / "run.h5.checkpoint")


def test_workers_that_do_not_fit_leave_the_work_to_this_process(tmp_path, backend, leave_free, caplog):
    pytest.importorskip("distributed")
    leave_free(250 * MIB)
    scenario = cf.Scenario(scenes=2, fleet=[cf.Fleet()], hit=[cf.Hit(target="left", delta_v=9)])
    assert cf.run(scenario, tmp_path / "run.h5", backend=backend, workers=4)["vehicles_dented"] == 2
    assert "2 pictures" in cf.dataset(tmp_path / "run.h5", tmp_path / "set", views=1, size=64, workers=2)
    assert caplog.text.count("working in this process") == 2


@pytest.mark.parametrize("name", ["a\0b.csv", "a\ud800.csv", "a" * 5000 + ".csv"], ids=["NUL", "surrogate", "long"])
def test_a_path_that_cannot_be_looked_up_is_named(tmp_path, name):
    (output := tmp_path / "run.h5").write_text("earlier")
    with pytest.raises(cf.InputError):
        cf.run(cf.Scenario(fleet=[cf.Fleet()]), tmp_path / name)
    with pytest.raises(cf.InputError):
        cf.run(cf.Scenario(fleet=[cf.Fleet()], hits=name), output, force=True)
    assert output.read_text() == "earlier"
