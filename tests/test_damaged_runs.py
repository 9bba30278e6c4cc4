"""Whatever befalls a run file, each reader gives the right answer or one line that names it."""

import contextlib
import io
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from test_damaged_files import BLOCK, flipped, named, zeroed

import crushform_gpu as cf
from crushform_gpu._cli import view_commands
from crushform_gpu._runfile import source
from crushform_gpu._runfile.checksums import BLOCK_BYTES

STORED = Path(__file__).parent / "stored"
WORLD, FIRST_WORLD = (STORED / f"version_{number}/checkpoint.h5" for number in (2, 1))  # with frames and shards


def tables(path, _):
    with cf.open_run(path) as run:
        found = [run.table(name, time=time) for name in ("hits", "shards", "damage") for time in (None, 0.5)]
        return [run.counts, run.backend, run.scenario, *(table.to_csv() for table in found)]


def lattices(path, _):
    with cf.open_run(path) as run:
        return [read(scene=1, vehicle=1).tobytes() for read in (run.displacement, run.scratch)]


def info(path, _):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        view_commands.info(str(path))
    return printed.getvalue()


def export(path, _):
    cf.export(path, output := path.with_name("wreck.ply"), vehicle=1, marks=False, force=True)
    return output.read_bytes()


def replay(path, backend):
    cf.replay(path, output := path.with_name("seen.h5"), scene=1, backend=backend, force=True)
    return tables(output, None), lattices(output, None)  # some releases of HDF5 write the time into a file


def load_world(path, backend):
    with cf.load_world(path, backend) as world:
        return world.table("parts").to_csv()


READERS = (tables, lattices, info, export, replay, load_world)
SHARES = st.integers(0, 9999).map(lambda number: number * 7919 % 10000 / 10000)  # small draws land all over the file


def answers(path, backend, readers=READERS):
    """Of the readers that do not name the file."""
    found = {}
    for read in readers:
        try:
            found[read] = read(path, backend)
        except cf.InputError as error:
            assert path.name in str(error) and "\n" not in str(error)
    return found


@pytest.fixture(scope="module")
def whole(tmp_path_factory, backend):
    path = shutil.copy(WORLD, tmp_path_factory.mktemp("damaged") / "victim.h5")
    return path, {read: read(path, backend) for read in READERS}


@settings(max_examples=20)
@given(harm=st.sampled_from(["zeros", "zeros", "flip", "cut"]), share=SHARES, bits=st.integers(1, 255))
@example(harm="zeros", share=0, bits=1)
@example(harm="zeros", share=0.9999, bits=1)
def test_a_damaged_run_gives_the_right_answer_or_is_named(whole, backend, harm, share, bits):
    (path, right), data = whole, WORLD.read_bytes()
    place = int(share * len(data))
    path.write_bytes({"zeros": zeroed(data, place), "flip": flipped(data, place, bits), "cut": data[:place]}[harm])
    for read, answer in answers(path, backend).items():
        assert answer == right[read], read.__name__


@settings(max_examples=8)
@given(share=SHARES)
def test_a_zeroed_block_in_format_1_gives_no_raw_error(whole, backend, share):
    path, data = whole[0], FIRST_WORLD.read_bytes()
    path.write_bytes(zeroed(data, int(share * len(data)) // BLOCK * BLOCK))
    assert all(answers(path, backend, (tables, lattices, info, export)).values())


def test_a_zeroed_heap_is_named_before_hdf5_can_hang_on_it(tmp_path):
    data = FIRST_WORLD.read_bytes()
    heap = data.index(b"GCOL") + 16
    (path := tmp_path / "run.h5").write_bytes(data[:heap] + bytes(64) + data[heap + 64 :])
    with named(path):
        tables(path, None)


def test_a_chunk_of_zeros_is_named_though_fletcher_32_passes_it(tmp_path):
    data = bytearray(WORLD.read_bytes())
    with h5py.File(WORLD) as file:
        stored = file["hits/delta_v"][()].tobytes()
        length = file["hits/delta_v"].id.get_chunk_info(0).size
    start = data.index(stored)
    data[start : start + length] = bytes(length)
    (path := tmp_path / "run.h5").write_bytes(data)
    with h5py.File(path) as file:
        assert not file["hits/delta_v"][()].any()
    with named(path):
        tables(path, None)


@pytest.mark.parametrize("view", [cf.report, cf.render, cf.dataset])
def test_a_view_names_a_damaged_lattice_and_writes_nothing(tmp_path, view):
    data = WORLD.read_bytes()
    with h5py.File(WORLD) as file:
        stored = file["final/lattice/cart/displacement"][()].tobytes()
    (path := tmp_path / "run.h5").write_bytes(data.replace(stored, bytes(len(stored))))
    output = tmp_path / {cf.report: "a.html", cf.render: "a.png", cf.dataset: "pictures"}[view]
    with named(path):
        view(path, output)
    assert not output.is_file() and not list(tmp_path.rglob("*.jpg"))


def test_opening_reads_few_blocks_of_a_large_file(make_world, tmp_path, monkeypatch):
    world = make_world(scenes=300)
    world.apply_hits(target="front", delta_v=9)
    world.step()
    world.save(path := tmp_path / "run.h5")
    counts, read = [], source.Source._read
    monkeypatch.setattr(source.Source, "_read", lambda *given: counts.append(given[2]) or read(*given))
    with cf.open_run(path) as run:
        assert len(run.table("damage")) == 300
    assert BLOCK_BYTES < sum(counts) < path.stat().st_size / 3


def add_attribute(file):
    file.attrs["note"] = "mine"


def add_dataset(file):
    file["mine"] = np.zeros(5000)


def change_in_place(file):
    file["final/trees/x_m"][0] += 1


@pytest.mark.parametrize("edit", [add_attribute, add_dataset, change_in_place])
def test_an_edit_with_h5py_is_not_taken_for_damage(whole, backend, edit):
    path, right = whole
    shutil.copy(WORLD, path)
    with h5py.File(path, "r+") as file:
        edit(file)
    found = answers(path, backend, (tables, lattices, load_world))
    assert found == {read: right[read] for read in (tables, lattices)}


def test_an_edit_that_leaves_the_length_as_it_was_is_not_taken_for_damage(whole):
    path, right = whole
    shutil.copy(WORLD, path)
    with h5py.File(path, "r+") as file:
        file.attrs["note"] = "mine"
        file["mine"] = np.ones(5000)
    data = path.read_bytes()
    blocks = len(range(560, len(data), BLOCK_BYTES))
    stated = data[:512].split()[6]
    path.write_bytes(data.replace(stated, b"%d" % (len(data) - 4 * blocks), 1))
    assert tables(path, None) == right[tables]


def test_a_world_that_was_opened_for_writing_and_not_changed_is_whole(whole, backend):
    path, right = whole
    shutil.copy(WORLD, path)
    h5py.File(path, "r+").close()
    assert load_world(path, backend) == right[load_world]


def test_an_error_in_a_callers_function_is_not_blamed_on_format_1(tmp_path, backend):
    def fail(share):
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        cf.replay(FIRST_WORLD, tmp_path / "seen.h5", scene=0, backend=backend, progress=fail)


def test_a_run_that_a_thread_still_holds_does_not_crash_the_exit():
    script = (
        "import sys, threading, crushform_gpu as cf\n"
        "hold = lambda run: threading.Event().wait()\n"
        "threading.Thread(target=hold, args=(cf.open_run(sys.argv[1]),), daemon=True).start()\n"
    )
    assert subprocess.run([sys.executable, "-c", script, WORLD]).returncode == 0
