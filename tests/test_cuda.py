"""The CUDA backend as programs meet it: from threads, in workers, when full, and on the main job."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import crushform_gpu as cf

pytestmark = pytest.mark.cuda


@pytest.fixture
def cuda(backend):
    if backend != "cuda":
        pytest.skip("CRUSHFORM_TEST_BACKEND is not cuda")


@pytest.fixture
def stand_in(cuda):
    """The folder in which the stand-in for the driver keeps the PTX that it has run."""
    if "COC_CACHE" not in os.environ:
        pytest.skip("this needs the stand-in for the CUDA driver")
    return Path(os.environ["COC_CACHE"])


def test_worlds_on_other_host_threads_give_the_same(backend):
    def dent(_):
        with cf.World(cf.Scenario(scenes=4, fleet=[cf.Fleet()]), backend) as world:
            world.apply_hits(target="left", at="random", delta_v=15)
            world.step(3)
            return world.displacement(scene=3)

    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(dent, range(4)))
    assert found[0].any()
    assert all(np.array_equal(own, dent(0)) for own in found)


def test_workers_end_cleanly(cuda, crushform):
    pytest.importorskip("distributed")
    done = crushform("run", "gauntlet", "--scenes", 4, "--batch-scenes", 2, "--workers", 2, "--backend", "cuda")
    assert done.returncode == 0
    assert not re.search("terminate|CUDA_ERROR|Traceback|abort", done.stderr, re.IGNORECASE), done.stderr


def test_a_full_device_is_named_with_advice(stand_in):
    program = (
        "import crushform_gpu as cf\n"
        "try: cf.World(cf.Scenario(scenes=60_000, fleet=[cf.Fleet()]), 'cuda').apply_hits(target='left', delta_v=9)\n"
        "except cf.CrushformError as error: print(error)"
    )
    small = os.environ | {"COC_MEMORY_MB": "128"}
    said = subprocess.run([sys.executable, "-c", program], env=small, capture_output=True, text=True, check=True).stdout
    assert "memory" in said and "fewer" in said


def test_auto_says_why_it_passes_over_a_driver_that_is_there(stand_in, crushform, tmp_path):
    driver = Path(os.environ["LD_LIBRARY_PATH"].split(":")[0]) / "libcuda.so.1"
    (tmp_path / driver.name).symlink_to(driver)
    done = crushform("run", "gauntlet", "--scenes", 1, env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert done.returncode == 0
    assert "is not used" in done.stderr and "make a link" in done.stderr


def on_both(crushform, tmp_path, *arguments):
    for backend in ("cpu", "cuda"):
        done = crushform("run", *arguments, "--backend", backend, "-o", f"{backend}.h5")
        assert done.returncode == 0, done.stderr
    return cf.open_run(tmp_path / "cpu.h5"), cf.open_run(tmp_path / "cuda.h5")


def test_the_imported_prius_under_a_hit_log_agrees_with_the_cpu(cuda, crushform, tmp_path, shared):
    rng, targets = np.random.default_rng(0), ["body", "front", "rear", "left", "right", "windshield", "rear_window"]
    log = {"time": rng.uniform(0, 0.5, 120), "scene": rng.integers(0, 12, 120), "delta_v": rng.uniform(1, 16, 120)}
    pd.DataFrame(log | {"target": rng.choice(targets, 120), "at": "random"}).to_csv(tmp_path / "hits.csv", index=False)
    model = shared / "vehicles/prius/Hybrid.obj"
    (tmp_path / "prius.toml").write_text(f"scenes = 12\nhits = 'hits.csv'\n[[fleet]]\nmodel = '{model}'\n")
    cpu, gpu = on_both(crushform, tmp_path, "prius.toml")
    with cpu, gpu:
        columns = ["scene", "time", "kind", "unit", "cause"]
        assert cpu.table("events")[columns].equals(gpu.table("events")[columns])
        assert cpu.counts == gpu.counts and cpu.counts["pane_broken"] > 0
        for scene in range(12):
            assert np.abs(cpu.displacement(scene=scene) - gpu.displacement(scene=scene)).max() < 0.001


def test_pileup_agrees_with_the_cpu(cuda, crushform, tmp_path):
    cpu, gpu = on_both(crushform, tmp_path, "pileup", "--scenes", 8)
    with cpu, gpu:
        for name in ("vehicle_hit", "part_swinging", "pane_broken"):
            assert gpu.counts[name] == pytest.approx(cpu.counts[name], rel=0.1), name
        assert gpu.table("hits").delta_v.sum() == pytest.approx(cpu.table("hits").delta_v.sum(), rel=0.02)


def test_no_kernel_takes_over_96_registers_or_spills(stand_in, crushform, tmp_path):
    if not shutil.which("ptxas"):
        pytest.skip("ptxas is not installed")
    # In a cache of its own, the stand-in would translate every kernel again; so this takes the newest of each name.
    rows = (f"{n},{time},{n * (9 - 3 * time)},0,0,4,2" for n in range(2) for time in range(3))
    (tmp_path / "tracks.csv").write_text("\n".join(["id,time,x,y,yaw_deg,length,width", *rows]))
    fleets = "[[fleet]]\nspeed = 9\n[[fleet]]\nposed = true\n"
    (tmp_path / "mixed.toml").write_text(f"traffic.tracks = 'tracks.csv'\n{fleets}")
    for scenario in ("t-bone", "roadside", "mixed.toml"):
        assert crushform("run", scenario, "--backend", "cuda", "--force").returncode == 0
    newest = {}
    for path in sorted(stand_in.rglob("*.ptx"), key=lambda path: path.stat().st_mtime):
        newest |= dict.fromkeys(re.findall(r"\.entry (\w+?)_c\d+_", path.read_text()), path)
    assert newest.keys() >= {"dent_by_nodes", "find_contacts", "solve_islands", "advance", "swing_parts"}
    assert newest.keys() >= {"find_posed_contacts", "finish_blows", "judge_passings", "draw_chances"}
    for name, path in newest.items():
        command = ["ptxas", "-arch=sm_90", "-v", path, "-o", tmp_path / "kernel.cubin"]
        said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert max(map(int, re.findall(r"Used (\d+) registers", said))) <= 96, name
        assert set(re.findall(r"(\d+) bytes spill", said)) == {"0"}, name
