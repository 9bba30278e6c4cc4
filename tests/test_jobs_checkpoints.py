"""A run that is killed, stopped or starved of disk loses nothing, and a saved world goes on exactly."""

import errno
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import test_jobs_batches
from test_jobs_batches import HITS, assert_same_file, busy_scenario, names_in

import crushform_gpu as cf
from crushform_gpu._files import claimed
from crushform_gpu._jobs import run as run_module
from crushform_gpu._jobs.stopping import Stopped

busy = test_jobs_batches.busy
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="these tests need POSIX signals and limits")


def stop_at(share, number=signal.SIGTERM):
    """A progress function that signals this process once."""
    sent = []

    def progress(done):
        if done >= share and not sent:
            sent.append(done)
            signal.raise_signal(number)

    return progress


def stopped_run(scenario, output, share=0.5, **options):
    with pytest.raises(Stopped, match="--resume"):
        cf.run(scenario, output, progress=stop_at(share), **options)


@contextmanager
def files_limited_to(size):
    import resource

    earlier = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, earlier[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, earlier)


# Prints a line once it has done a share of the run. The kill lands a little later, wherever it then is.
RESUMER = """
import sys, crushform_gpu as cf
source, output, backend, share = sys.argv[1:]
def progress(done):
    if done >= float(share):
        print(flush=True)
cf.run(cf.load_scenario(source), output, backend=backend, resume=True, batch_scenes=3, checkpoint_seconds=0.03,
       progress=progress)
"""


def test_killed_twenty_times_a_run_ends_as_one_left_alone(busy, tmp_path, backend):
    scenario, whole = busy
    draws, output, seen = random.Random(5), tmp_path / "run.h5", set()
    for share in sorted(draws.uniform(0, 0.97) for _ in range(20)):
        command = [sys.executable, "-c", RESUMER, scenario.source, output, backend, str(share)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            assert process.stdout.readline()
            time.sleep(draws.uniform(0, 0.05))
            process.kill()
        seen |= {path.name for path in tmp_path.glob("*.checkpoint/*")}
        if output.exists():
            assert_same_file(output, whole)
    assert {"scenes-0-2.checkpoint.h5", "scenes-0-2.done.h5", "scenes-3-4.checkpoint.h5"} <= seen
    cf.run(scenario, output, backend=backend, resume=True)
    assert_same_file(output, whole)
    assert names_in(tmp_path) == ["run.h5"]


def test_a_run_stopped_again_and_again_goes_on_from_where_it_was(busy, tmp_path, backend):
    output, shares = tmp_path / "run.h5", []
    for share in (0.03, 0.08, 0.12, 0.2, 0.45, 0.7):
        stopped_run(busy[0], output, share, backend=backend, resume=True)
        assert not output.exists()
    with pytest.raises(cf.InputError, match="unfinished"):
        cf.open_run(tmp_path / "run.h5.checkpoint/scenes-0-4.checkpoint.h5")
    cf.run(busy[0], output, backend=backend, resume=True, progress=shares.append)
    assert shares[0] > 0.7
    assert_same_file(output, busy[1])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_command_checkpoints_on_a_signal(tmp_path, backend, number):
    (tmp_path / "long.toml").write_text("duration = 1e6\n[[fleet]]\nthrottle = 1\nsteer = 1\n")
    command = [sys.executable, "-m", "crushform_gpu", "run", "long.toml", "--backend", backend]
    command += ["--checkpoint-seconds", "0.2"]
    heed = partial(signal.signal, number, signal.SIG_DFL)  # a shell's background job ignores Ctrl-C, as would the run
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        while not list(tmp_path.glob("*.checkpoint/scenes-*")):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(number)
        message = process.stderr.read()
    assert process.returncode == 128 + number
    assert "--resume" in message and "Traceback" not in message
    assert names_in(tmp_path) == ["long.toml", "run.h5.checkpoint"]


def test_a_merge_that_is_cut_short_is_resumed_without_running_again(busy, tmp_path, backend, monkeypatch):
    output, merge, shares = tmp_path / "run.h5", run_module.merge, []

    def interrupted(plan, batches, path, between_slices, attributes):
        merge(plan, batches, path, lambda: signal.raise_signal(signal.SIGTERM) or between_slices())

    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(run_module, "merge", interrupted)
        cf.run(busy[0], output, backend=backend, batch_scenes=3)
    assert names_in(tmp_path) == ["run.h5.checkpoint"]
    for _ in range(2):  # the second finds the output whole
        cf.run(busy[0], output, backend=backend, resume=True, progress=shares.append)
    assert shares == [1, 1]
    assert_same_file(output, busy[1])


def test_changed_inputs_are_refused_and_the_checkpoint_kept(tmp_path, backend, caplog):
    scenario, output = busy_scenario(tmp_path), tmp_path / "run.h5"
    (profile := tmp_path / "soft.toml").write_text("max_dent_per_hit = 30\n")
    (shard := tmp_path / "shard.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 2 3\nf 1 2 4\nf 2 3 4\n")
    scenario = scenario.replace(profile=str(profile), overrides={"glass.shard_meshes": [str(shard)]})
    stopped_run(scenario, output, 0.05, backend=backend)
    manifest = tmp_path / "run.h5.checkpoint/inputs.json"

    with pytest.raises(cf.InputError, match=r"changed.*scenario"):
        cf.run(scenario.replace(seed=8), output, backend=backend, resume=True)
    for path, text, message in (
        (tmp_path / "hits.csv", HITS.replace("15", "16"), r"changed.*\(logs\)"),
        (profile, "max_dent_per_hit = 31\n", r"changed.*\(settings\)"),
        (shard, shard.read_text() + "f 1 3 4\n", r"changed.*\(models\)"),
        (manifest, manifest.read_text().replace(f'"{backend}"', '"metal"'), "from the backend metal"),
    ):
        earlier = path.read_text()
        path.write_text(text)
        with pytest.raises(cf.InputError, match=message):
            cf.run(scenario, output, backend=backend, resume=True, force=True)
        path.write_text(earlier)
    with pytest.raises(cf.InputError, match="unfinished run"):
        cf.run(scenario, output, backend=backend)
    assert names_in(manifest.parent) == ["inputs.json", "scenes-0-4.checkpoint.h5"]

    cf.run(scenario.replace(duration=0.1), output, backend=backend, force=True)
    assert "discards this checkpoint" in caplog.text and not manifest.parent.exists()
    with pytest.raises(cf.InputError, match="exists"):
        cf.run(scenario, output, backend=backend, resume=True)


@pytest.mark.parametrize("options", [{}, {"checkpoint_seconds": 0}])
def test_a_full_disk_leaves_the_checkpoint_and_the_earlier_output(busy, tmp_path, backend, options):
    (output := tmp_path / "run.h5").write_text("earlier")
    stopped_run(busy[0], output, 0.8, backend=backend, force=True)
    checkpoint = tmp_path / "run.h5.checkpoint/scenes-0-4.checkpoint.h5"
    kept = checkpoint.read_bytes()
    with files_limited_to(len(kept) // 2), pytest.raises(cf.CrushformError, match="cannot be written: File too large"):
        cf.run(busy[0], output, backend=backend, resume=True, **options)
    assert output.read_text() == "earlier" and checkpoint.read_bytes() == kept
    assert names_in(tmp_path) == ["run.h5", "run.h5.checkpoint"] and len(names_in(checkpoint.parent)) == 2
    cf.run(busy[0], output, backend=backend, resume=True)
    assert_same_file(output, busy[1])


def test_a_disk_that_fills_at_any_byte_gives_the_same_error(make_world, tmp_path):
    world, path = make_world(), tmp_path / "world.h5"
    world.apply_hits(target="front", delta_v=12)
    world.save(path)
    whole = path.read_bytes()
    for size in (0, 5000, len(whole) // 2, len(whole) - 3000, len(whole) - 1):
        with files_limited_to(size), pytest.raises(cf.CrushformError, match="cannot be written"):
            world.save(path)
        assert path.read_bytes() == whole and names_in(tmp_path) == ["world.h5"]


def test_a_disk_that_fails_while_syncing_gives_that_error_too(make_world, tmp_path, monkeypatch):
    def fail_once(_):  # as Linux does: the next sync succeeds
        monkeypatch.undo()
        raise OSError(errno.EIO, "")

    world = make_world()
    monkeypatch.setattr(os, "fsync", fail_once)
    with pytest.raises(cf.CrushformError, match="cannot be written: Input/output error"):
        world.save(tmp_path / "world.h5")
    assert names_in(tmp_path) == []


def test_a_second_run_to_one_output_is_refused_and_stale_files_go(tmp_path, backend):
    scenario, output = cf.Scenario(fleet=[cf.Fleet()]), tmp_path / "run.h5"
    with claimed(output), pytest.raises(cf.InputError, match="another run"):
        cf.run(scenario, output, backend=backend)
    live = f".run.{os.getppid()}.partial.h5"
    for name in (".run.999999999.partial.h5", ".run.h5.lock", live):
        (tmp_path / name).touch()
    cf.run(scenario, output, backend=backend)
    assert names_in(tmp_path) == [live, "run.h5"]


def test_a_folder_that_is_not_ours_is_left_alone(tmp_path):
    (tmp_path / "run.h5.checkpoint").mkdir()
    (notes := tmp_path / "run.h5.checkpoint/notes.txt").write_text("mine")
    with pytest.raises(cf.InputError, match="something else"):
        cf.run(cf.Scenario(fleet=[cf.Fleet()]), tmp_path / "run.h5", force=True)
    assert notes.read_text() == "mine"


def driven_scenario(folder):
    scenario = busy_scenario(folder)
    return scenario.replace(fleet=[*scenario.fleet, cf.Fleet(posed=True, count=2)])


def drive_one_step(world, step):
    """Every call of the API at some step, with two posed vehicles that meet head on."""
    if step < 45:
        world.set_poses(scene=[[0], [3], [4]], vehicle=[3, 4], x_m=[step * 0.3 - 10, 4], y_m=-30, yaw_deg=[0, 180])
    calls = {
        5: lambda: world.apply_hits(scene=[3, 1, 3], vehicle=1, target="rear", at="random", delta_v=[14, 6, 9]),
        9: lambda: world.apply_hits(vehicle=0, target="rear_window", kind="rock", delta_v=40),
        20: lambda: world.hit_pane_near(scene=4, vehicle=2, x_cm=0, y_cm=80, z_cm=110, radius_cm=90, breaks=True),
        30: lambda: world.press(scene=1, vehicle=2, target="roof", depth_cm=20),
        50: lambda: world.reset(scene=[1, 2]),
        60: lambda: world.drive(scene=[0, 4], vehicle=1, throttle=1, brake=0, steer=0.5),
        70: lambda: world.repair(scene=3, vehicle=[0, 1]),
        80: lambda: world.wash(scene=4),
    }
    calls.get(step, lambda: None)()


@pytest.mark.cuda
def test_a_world_saved_and_loaded_at_any_step_goes_on_exactly(tmp_path, backend):
    scenario, path = driven_scenario(tmp_path), tmp_path / "world.h5"
    stops = {0, 5, 20, 50, *np.random.default_rng(3).choice(130, 10).tolist(), 14, 17, 31}
    for name in ("alone", "world"):
        world = cf.World(scenario, backend)
        for step in range(150):
            drive_one_step(world, step)
            if name == "world" and step in stops:
                world.save(path)
                world = cf.load_world(path, backend)
            world.step()
        world.save(tmp_path / f"{name}.h5")
    assert_same_file(path, tmp_path / "alone.h5", skip=("state",))  # the state holds caches, too
