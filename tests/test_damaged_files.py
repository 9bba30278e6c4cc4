"""A damaged file is named in one error, and never gone on from."""

import re
import shutil
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
from test_jobs_batches import assert_same_file, names_in
from test_jobs_checkpoints import stopped_run

import crushform_gpu as cf
from crushform_gpu._runfile import merging

BLOCK = 4096
FORMAT_1 = Path(__file__).parent / "stored/version_1"
SCENARIO = cf.Scenario(
    scenes=4,
    duration=0.5,
    settings={"profile.resolution": [8, 4, 4]},
    fleet=[cf.Fleet(speed=5)],
    hit=[cf.Hit(time=0.1, target="door_front_left", delta_v={"uniform": [12, 18]})],
    record=cf.Record(interval=0.25),
)
BATCH, CHECKPOINT = "scenes-0-1.done.h5", "scenes-2-3.checkpoint.h5"


def zeroed(data, start):
    return data[:start] + bytes(len(data[start : start + BLOCK])) + data[start + BLOCK :]


def flipped(data, place, bits=0xFF):
    return data[:place] + bytes([data[place] ^ bits]) + data[place + 1 :]


def damages(data, count):
    """Both ends, where the seal and the last headers are, and `count` drawn blocks and bytes."""
    draws = np.random.default_rng(9)
    starts = range(0, len(data), BLOCK)
    copies = [zeroed(data, start) for start in (0, starts[-1], *draws.choice(starts, count))]
    places = (0, 20, 300, 512, 530, 600, len(data) - 1, *draws.integers(len(data), size=count))
    copies += [flipped(data, place, draws.integers(1, 256)) for place in places]
    return [copy for copy in (*copies, b"", data[:512], data[:-1], data + b"\0") if copy != data]


def named(path):
    return pytest.raises(cf.CrushformError, match=f"{re.escape(Path(path).name)} is damaged")


@pytest.fixture(scope="module")
def made(tmp_path_factory, backend):
    """A folder with a run stopped in its second batch, the same run whole and merged, and a saved world."""
    folder = tmp_path_factory.mktemp("made")
    stopped_run(SCENARIO, folder / "run.h5", 0.75, backend=backend, batch_scenes=2)
    cf.run(SCENARIO, folder / "whole.h5", backend=backend)
    cf.run(SCENARIO, folder / "merged.h5", backend=backend, batch_scenes=2)
    with cf.World(SCENARIO, backend) as world:
        world.step(10)
        world.apply_hits(target="roof", delta_v=6)
        world.save(folder / "world.h5")
    return folder


@pytest.fixture
def folder(made, tmp_path):
    return shutil.copytree(made, tmp_path / "copy")


def test_every_dataset_of_every_file_has_a_checksum(made):
    def is_unchecked(name, item):
        if isinstance(item, h5py.Dataset) and not item.fletcher32:
            values = item[()]
            return (
                name
                if item.attrs.get("crc32") != zlib.crc32(values if item.dtype == object else values.tobytes())
                else None
            )

    paths = sorted(made.rglob("*.h5"))
    assert {path.name for path in paths} == {"whole.h5", "merged.h5", "world.h5", BATCH, CHECKPOINT}
    for path in paths:
        data = path.read_bytes()
        assert f"{zlib.crc32(data[560 : int(data[:512].split()[6])]):08x}".encode() in data[:512]
        with h5py.File(path) as file:
            assert file.visititems(is_unchecked) is None


def test_a_damaged_world_is_named(folder, backend):
    path = folder / "world.h5"
    for data in damages(path.read_bytes(), 15):
        path.write_bytes(data)
        with named(path):
            cf.load_world(path, backend)


@pytest.mark.parametrize("name", [BATCH, CHECKPOINT])
def test_resume_names_a_damaged_file_and_ends_well_without_it(folder, backend, name):
    path, output = folder / "run.h5.checkpoint" / name, folder / "run.h5"
    for data in damages(path.read_bytes(), 4):
        path.write_bytes(data)
        with named(path):
            cf.run(SCENARIO, output, backend=backend, resume=True)
        assert not output.exists()
    path.unlink()
    cf.run(SCENARIO, output, backend=backend, resume=True)
    assert_same_file(output, folder / "whole.h5")


def test_a_merge_in_stages_names_a_damaged_batch(folder, backend, monkeypatch):
    monkeypatch.setattr(merging, "MOST_OPEN_FILES", 2)
    path = folder / "run.h5.checkpoint" / BATCH
    path.write_bytes(zeroed(path.read_bytes(), BLOCK))
    (path.parent / CHECKPOINT).unlink()
    with named(path):
        cf.run(SCENARIO, folder / "run.h5", backend=backend, resume=True, batch_scenes=1)
    assert names_in(path.parent) == ["inputs.json", BATCH, "scenes-2-2.done.h5", "scenes-3-3.done.h5"]


def test_the_command_names_it_in_one_line(folder, backend, crushform):
    path = folder / "whole.h5"
    (folder / "one.toml").write_text("[[fleet]]\n")
    path.write_bytes(zeroed(path.read_bytes(), BLOCK))
    done = crushform("run", folder / "one.toml", "-o", path, "--resume", "--backend", backend)
    assert done.returncode == 2
    assert re.fullmatch(r"error: .*whole\.h5 is damaged .*--force.*\n", done.stderr)


def test_a_damaged_output_does_not_count_as_finished(folder, backend):
    path = folder / "merged.h5"
    path.write_bytes(flipped(path.read_bytes(), path.stat().st_size // 2))
    with named(path):
        cf.run(SCENARIO, path, backend=backend, resume=True)
    cf.run(SCENARIO, path, backend=backend, resume=True, force=True)
    assert_same_file(path, folder / "whole.h5")


def test_a_copy_without_the_seal_can_be_read_but_not_gone_on_from(folder, backend):
    with h5py.File(folder / "world.h5") as source, h5py.File(folder / "copy.h5", "w") as copy:
        copy.attrs.update(source.attrs)
        for name in source:
            source.copy(name, copy)
    with cf.open_run(folder / "copy.h5") as run:
        assert run.displacement().any()
    with named("copy.h5"):
        cf.load_world(folder / "copy.h5", backend)


def test_reading_an_edited_run_names_a_damaged_chunk_or_text(folder, backend):
    path = folder / "whole.h5"
    with h5py.File(path, "r+") as file:
        file.attrs["note"] = "mine"
        lattice, events = (
            file[name][()].tobytes() for name in ("final/lattice/sedan/displacement", "events/intensity")
        )
    data = path.read_bytes()
    path.write_bytes(data.replace(lattice, flipped(lattice, 100)).replace(events, flipped(events, 3)))
    with cf.open_run(path) as run:
        assert len(run.table("vehicles")) == 4
        with named(path):
            run.displacement()
        with named(path):
            run.table("events")
        with named(path):
            cf.export(run, folder / "scene.vtkhdf")
    with named(path):
        cf.replay(path, folder / "seen.h5", scene=0, backend=backend)
    path.write_bytes(data.replace(b'"duration": 0.5', b'"duration": 0.7'))
    with named(path):
        cf.open_run(path)


@pytest.mark.parametrize("name", ["busy-world.h5", *(f"busy.h5.checkpoint/{name}" for name in (BATCH, CHECKPOINT))])
def test_a_read_failure_in_format_1_is_named(tmp_path, backend, name):
    if backend != "cpu":
        pytest.skip("the stopped run is the CPU's")
    folder = shutil.copytree(FORMAT_1, tmp_path / "copy")
    path, scenario = folder / name, cf.load_scenario(folder / "busy-run.toml")
    data = path.read_bytes()
    with h5py.File(path, "r+") as file:
        del file["counts" if name.endswith(BATCH) else "state/stage"]
    copies = [path.read_bytes(), data[: len(data) // 2], zeroed(data, 0), data.replace(b"TREE", b"FREE")]
    if heap := data.find(b"GCOL") + 1:  # zeros in a heap of text would hang HDF5
        copies.append(data[: heap + 15] + bytes(64) + data[heap + 79 :])
    for copy in copies:
        path.write_bytes(copy)
        with named(path):
            if name == "busy-world.h5":
                cf.load_world(path, backend)
            else:
                cf.run(scenario, folder / "busy.h5", backend=backend, resume=True)
