"""Writing beside other threads, processes and machines, and what differs on Windows and macOS, with those mocked."""

import errno
import ntpath
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import crushform_gpu as cf
from crushform_gpu import _files
from crushform_gpu._cli import import_command
from crushform_gpu._files import check_output, claimed, remove_stale_temporaries, replacing

ROOT = Path(__file__).parents[1]


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def refuse(code):
    def call(*_):
        raise OSError(code, os.strerror(code))

    return call


def test_two_threads_that_write_one_path_leave_one_whole_file(tmp_path):
    path, halfway = tmp_path / "out.bin", threading.Barrier(2)

    def write(letter):
        with replacing(path) as temporary, temporary.open("wb", 0) as stream:
            stream.write(letter)
            halfway.wait()
            stream.write(letter * (letter[0] - 96))

    threads = [threading.Thread(target=write, args=(letter,)) for letter in (b"a", b"b")]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert path.read_bytes() in (b"aa", b"bbb")
    assert names_in(tmp_path) == ["out.bin"]


def test_two_threads_save_their_worlds_to_one_path(make_world, tmp_path):
    from concurrent.futures import ThreadPoolExecutor

    worlds, path = [make_world(scenes=count) for count in (2, 3)], tmp_path / "world.h5"
    with ThreadPoolExecutor(2) as pool:
        for _ in range(2):
            list(pool.map(lambda world: world.save(path), worlds))
            with cf.load_world(path) as loaded:
                assert len(loaded.table("damage")) in (2, 3)
    assert names_in(tmp_path) == ["world.h5"]


def test_a_new_file_has_the_mode_that_a_group_can_share(tmp_path):
    earlier = os.umask(0o002)
    try:
        with replacing(tmp_path / "out.bin") as temporary:
            temporary.touch()
    finally:
        os.umask(earlier)
    assert (tmp_path / "out.bin").stat().st_mode & 0o664 == 0o664


def test_another_machines_temporary_goes_only_under_the_claim(tmp_path, monkeypatch):
    path = tmp_path / "run.h5"
    with monkeypatch.context() as patch:
        patch.setattr("platform.node", lambda: "node17")
        patch.setattr("os.getpid", lambda: 999_999_999)
        with replacing(path) as theirs:
            theirs.touch()
    theirs.touch()
    remove_stale_temporaries(path)
    assert theirs.exists()
    with claimed(path):
        assert not theirs.exists()


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_run_needs_no_locks(tmp_path, monkeypatch, backend, code):
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse(code))
    (tmp_path / ".run.h5.lock").touch()  # a killed job's
    cf.run(cf.Scenario(fleet=[cf.Fleet()]), tmp_path / "run.h5", backend=backend)
    assert names_in(tmp_path) == ["run.h5"]


def test_a_refused_claim_leaves_the_first_in_force(tmp_path):
    with claimed(tmp_path / "run.h5"):
        for _ in range(2):
            with pytest.raises(cf.InputError, match="another run"), claimed(tmp_path / "run.h5"):
                pass
    assert names_in(tmp_path) == []


@pytest.mark.parametrize("name", ["n" * 250 + "1.h5", "é" * 125 + "1.h5", "1." + "n" * 253])
def test_the_longest_names_can_be_written_and_stay_apart(tmp_path, name):
    with claimed(tmp_path / name), claimed(tmp_path / name.replace("1", "2")), replacing(tmp_path / name) as temporary:
        temporary.touch()
    assert names_in(tmp_path) == [name]


@pytest.mark.parametrize("name", ["n" * 300 + ".h5", "a\0b.h5", "a\ud800.h5"])
def test_a_name_that_no_file_can_have_is_refused_in_a_short_line(tmp_path, name):
    with pytest.raises(cf.InputError) as refusal:
        check_output(tmp_path / name, True)
    assert len(str(refusal.value).encode()) < 200


def test_on_windows_an_open_output_is_refused_before_the_work(tmp_path, monkeypatch):
    (path := tmp_path / "run.h5").touch()
    monkeypatch.setattr(_files.sys, "platform", "win32")
    check_output(path, True)
    monkeypatch.setattr(Path, "replace", refuse(errno.EACCES))
    with pytest.raises(cf.InputError, match="while it is open"):
        check_output(path, True)


def test_finished_work_is_kept_if_the_old_file_will_not_give_way(tmp_path, monkeypatch):
    (path := tmp_path / "run.h5").write_text("old")
    monkeypatch.setattr(Path, "replace", refuse(errno.EACCES))
    with pytest.raises(cf.CrushformError, match="kept as") as failure, replacing(path, durable=True) as temporary:
        temporary.write_text("new")
    assert (path.read_text(), Path(str(failure.value).rpartition("kept as ")[2]).read_text()) == ("old", "new")


def test_on_macos_a_durable_file_and_its_folder_leave_the_drives_cache(tmp_path, monkeypatch):
    fcntl, calls = pytest.importorskip("fcntl"), []
    monkeypatch.setattr(_files.sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: calls.append((command, (tmp_path / "run.h5").exists())))
    with replacing(tmp_path / "run.h5", durable=True) as temporary:
        temporary.touch()
    assert calls == [(51, False), (51, True)]


def test_a_mesh_on_another_drive_is_named_by_its_whole_path(tmp_path, monkeypatch):
    mesh, output = tmp_path.resolve() / "meshes/car.glb", tmp_path / "car.toml"
    assert import_command._reference(mesh, output) == "meshes/car.glb"
    monkeypatch.setattr("os.path.relpath", lambda *_: ntpath.relpath(r"D:\meshes\car.glb", r"C:\work"))
    assert import_command._reference(mesh, output) == mesh.as_posix()


def test_a_clone_without_symbolic_links_finds_its_three_folders(tmp_path):
    (tmp_path / "crushform_gpu").mkdir()
    shutil.copy(ROOT / "crushform_gpu/__init__.py", tmp_path / "crushform_gpu")
    for name in ("kernels", "meshes", "presets"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").touch()
        (tmp_path / "crushform_gpu" / name).write_text(f"../{name}")
    code = "from crushform_gpu import kernels, meshes, presets; print(presets.__file__)"
    result = subprocess.run([sys.executable, "-S", "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert Path(result.stdout.strip()).samefile(tmp_path / "presets/__init__.py")


def test_a_table_is_utf_8_whatever_the_code_page_of_its_output(tmp_path, backend):
    cf.run(cf.Scenario(fleet=[cf.Fleet(name="車")]), tmp_path / "run.h5", backend=backend)
    command = [sys.executable, "-m", "crushform_gpu", "table", tmp_path / "run.h5", "damage"]
    result = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert "車" in result.stdout.decode()
