"""Locks, failing reads, open files and long names: a good file is never called damaged."""

import errno
import io
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import h5py
import psutil
import pytest
from test_damaged_runs import FIRST_WORLD, READERS, WORLD, load_world, tables
from test_jobs_batches import assert_same_file, names_in
from test_jobs_checkpoints import stopped_run

import crushform_gpu as cf
from crushform_gpu._cli import table_command
from crushform_gpu._runfile import merging, source

SCENARIO = cf.Scenario(scenes=3, duration=0.1, settings={"profile.resolution": [8, 4, 4]}, fleet=[cf.Fleet(speed=5)])
BATCH, CHECKPOINT = "scenes-0-0.done.h5", "scenes-1-1.checkpoint.h5"
HOLDER = "import h5py, sys; files = [h5py.File(path, 'r+') for path in sys.argv[1:]]; print(flush=True); input()"


@pytest.fixture(scope="module")
def made(tmp_path_factory, backend):
    """A run that was stopped in its second batch, and the same run whole."""
    folder = tmp_path_factory.mktemp("made")
    stopped_run(SCENARIO, folder / "run.h5", 0.5, backend=backend, batch_scenes=1)
    cf.run(SCENARIO, folder / "whole.h5", backend=backend)
    return folder


@pytest.fixture
def folder(made, tmp_path):
    return shutil.copytree(made, tmp_path / "copy")


@contextmanager
def held_for_writing(*paths):
    """By another process, with HDF5's lock."""
    command, env = [sys.executable, "-c", HOLDER, *paths], os.environ | {"HDF5_USE_FILE_LOCKING": "TRUE"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env) as holder:
        assert holder.stdout.readline()
        try:
            yield
        finally:
            holder.communicate(b"\n")


def test_files_that_another_process_has_locked_are_read(folder, backend):
    world, kept = shutil.copy(WORLD, folder / "world.h5"), folder / "run.h5.checkpoint"
    readers = (tables, load_world)
    right = [read(world, backend) for read in readers]
    with held_for_writing(world, kept / BATCH, kept / CHECKPOINT):
        with pytest.raises(OSError, match="lock"):
            h5py.File(world, locking=True)
        assert [read(world, backend) for read in readers] == right
        cf.run(SCENARIO, folder / "run.h5", backend=backend, resume=True)
    assert_same_file(folder / "run.h5", folder / "whole.h5")


@pytest.mark.parametrize("options", [{}, {"locking": False}, {"mode": "r+"}])
def test_plain_h5py_opens_a_file_before_or_after_we_do(tmp_path, options):
    path = shutil.copy(WORLD, tmp_path / "run.h5")
    with h5py.File(path, **options) as file, cf.open_run(path) as run:
        assert run.time == file.attrs["time"]
    with cf.open_run(path) as run, h5py.File(path, **options) as file:
        assert run.time == file.attrs["time"]


@contextmanager
def failing(name, code, after=0):
    """The system fails to read the file of this name, once `after` reads have gone well."""
    left, pread, read_bytes = after, os.pread, Path.read_bytes

    def count(path):
        nonlocal left
        if Path(path).name == name and (left := left - 1) < 0:
            raise OSError(code, os.strerror(code))

    paths = {}

    class Stream(source._Stream):
        def __init__(self, path):
            super().__init__(path)
            paths[self.fileno()] = path

        def read(self, size):
            count(self.name)
            return io.FileIO.read(self, size)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(cf.CrushformError) as raised:
        patch.setattr(source, "_Stream", Stream)
        patch.setattr(os, "pread", lambda number, *rest: count(paths.get(number, "")) or pread(number, *rest))
        patch.setattr(Path, "read_bytes", lambda path: count(path) or read_bytes(path))
        yield
    assert str(raised.value).endswith(f"{name}: cannot be read: {os.strerror(code)}")


@pytest.mark.parametrize("stored", [WORLD, FIRST_WORLD])
@pytest.mark.parametrize(("code", "after"), [(errno.EACCES, 0), (errno.ESTALE, 9), (errno.EIO, 60)])
def test_a_failing_read_of_a_run_is_no_damage(tmp_path, backend, stored, code, after):
    path = shutil.copy(stored, tmp_path / "run.h5")
    for read in READERS:
        with failing(path.name, code, after):
            read(path, backend)


@pytest.mark.parametrize(("name", "after"), [("inputs.json", 0), (BATCH, 0), (BATCH, 200), (CHECKPOINT, 30)])
def test_a_failing_read_of_a_checkpoint_is_no_damage_and_loses_nothing(folder, backend, name, after):
    with failing(name, errno.EIO, after):
        cf.run(SCENARIO, folder / "run.h5", backend=backend, resume=True)
    assert {"inputs.json", BATCH} < set(names_in(folder / "run.h5.checkpoint"))


@pytest.mark.parametrize("force", [False, True])
def test_a_finished_output_that_cannot_be_read_is_not_replaced(folder, backend, force):
    before = (path := folder / "whole.h5").stat()
    with failing(path.name, errno.EIO, 20):
        cf.run(SCENARIO, path, backend=backend, resume=True, force=force)
    assert os.path.samestat(before, path.stat())


def test_too_many_open_files_are_no_damage():
    resource = pytest.importorskip("resource")
    tables(WORLD, None)  # for its imports
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        with pytest.raises(cf.InputError, match=r"checkpoint\.h5: cannot be read: Too many open files$"):
            cf.open_run(WORLD)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_no_file_is_open_when_it_is_replaced_or_removed(folder, backend, monkeypatch):
    """Windows refuses both."""
    seen, still_open = [], []

    def watched(call):
        def watch(*paths, **options):
            own = {Path(path).resolve() for path in paths if Path(path).suffix in (".h5", ".vtkhdf")}
            seen.extend(path.name for path in own)
            still_open.extend(own & {Path(file.path) for file in psutil.Process().open_files()})
            return call(*paths, **options)

        return watch

    for name in ("replace", "unlink"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    monkeypatch.setattr(merging, "MOST_OPEN_FILES", 2)
    cf.run(SCENARIO, folder / "run.h5", backend=backend, resume=True)
    (folder / "run.h5").write_bytes((folder / "run.h5").read_bytes()[:-5000])
    cf.run(SCENARIO, folder / "run.h5", backend=backend, resume=True, force=True)
    with cf.load_world(path := shutil.copy(WORLD, folder / "world.h5"), backend) as world:
        world.save(path)
    cf.export(path, folder / "scene.vtkhdf")
    cf.replay(folder / "run.h5", path, scene=0, backend=backend, force=True)
    assert {BATCH, CHECKPOINT, "merging-0.h5", "run.h5", "world.h5", "scene.vtkhdf"} < set(seen)
    assert not still_open


def test_outputs_with_the_longest_names_have_checkpoints_of_their_own(made, tmp_path, backend):
    first, second = (tmp_path / f"{'é' * 125}{number}.h5" for number in (10, 11))
    stopped_run(SCENARIO, first, backend=backend)
    cf.run(SCENARIO, second, backend=backend)
    with pytest.raises(cf.InputError, match="holds an unfinished run"):
        cf.run(SCENARIO, first, backend=backend)
    cf.run(SCENARIO, first, backend=backend, resume=True)
    assert_same_file(first, made / "whole.h5")
    assert names_in(tmp_path) == [first.name, second.name]


@pytest.mark.parametrize(("name", "words"), [("x" * 300, "too long"), ("a\0b", "cannot hold")])
def test_a_path_that_the_system_refuses_gets_one_line(tmp_path, backend, name, words):
    def bad(suffix):
        return tmp_path / f"{name}{suffix}"

    calls = [lambda read=read: read(tmp_path / name / "run.h5", backend) for read in READERS]
    for view, suffix in ((cf.export, ".glb"), (cf.export, ""), (cf.report, ".html"), (cf.render, ".png")):
        calls.append(lambda view=view, suffix=suffix: view(WORLD, bad(suffix)))
    calls += [
        lambda: cf.dataset(WORLD, bad("")),
        lambda: cf.replay(WORLD, bad(".h5"), scene=0),
        lambda: table_command.table(WORLD, "hits", output=bad(".csv")),
    ]
    for call in calls:
        with pytest.raises(cf.InputError, match=words):
            call()
