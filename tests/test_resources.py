"""Free memory and usable cores, read from mock trees that are laid out as the kernel and Slurm lay them out."""

import os
import sys
from types import SimpleNamespace

import psutil
import pytest

import crushform_gpu as cf
from crushform_gpu.kernels import cgroups, cuda, resources

MIB, UNLIMITED = 1 << 20, 9223372036854771712
V1, V2 = "cgroup cgroup rw,memory", "cgroup2 cgroup2 rw,nsdelegate"
JOB = "slurm/uid_7/job_12"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """`machine(memberships, mounts, groups)`: a mount is its top, its folder and its kind; a group is its files."""
    monkeypatch.setattr(cgroups, "ROOT", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=8000 * MIB))
    for name in [name for name in os.environ if name.startswith(("SLURM_", "CRUSHFORM_THREADS"))]:
        monkeypatch.delenv(name)

    def make(memberships, mounts, groups):
        (own := tmp_path / "proc/self").mkdir(parents=True, exist_ok=True)
        (own / "cgroup").write_text("".join(f"{line}\n" for line in memberships))
        mounts = [("/", "/sys", "sysfs sysfs rw"), *mounts]
        (own / "mountinfo").write_text(
            "".join(f"3 2 0:3 {top} {at} rw shared:9 - {kind}\n" for top, at, kind in mounts)
        )
        for group, files in groups.items():
            (folder := tmp_path / group.lstrip("/")).mkdir(parents=True, exist_ok=True)
            for name, text in files.items():
                (folder / name).write_text(f"{text}\n")

    return make


def stat(**mebibytes):
    return "\n".join(f"{name} {count * MIB}" for name, count in mebibytes.items())


def v1(limit, usage, **stated):
    limit = UNLIMITED if limit is None else limit * MIB
    return {"memory.limit_in_bytes": limit, "memory.usage_in_bytes": usage * MIB, "memory.stat": stat(**stated)}


def v2(limit, usage, **stated):
    limit = "max" if limit is None else limit * MIB
    return {"memory.max": limit, "memory.high": "max", "memory.current": usage * MIB, "memory.stat": stat(**stated)}


LAYOUTS = {
    "v2 container": (["0::/"], [("/", "/c", V2)], {"/c": v2(400, 100)}),
    "v1 container with only its own group mounted": (
        ["4:memory:/docker/ab"],
        [("/docker/ab", "/c", V1)],
        {"/c": v1(400, 100)},
    ),
    "v1 path that is not under the mount": (["4:memory:/docker/ab"], [("/", "/c", V1)], {"/c": v1(400, 100)}),
    "v2 path that is not under the mount's top": (["0::/pods/ab"], [("/other", "/c", V2)], {"/c": v2(400, 100)}),
    "v1 limit above the container's top": (
        ["4:memory:/pod/ab"],
        [("/pod/ab", "/c", V1)],
        {"/c": v1(None, 100, hierarchical_memory_limit=400)},
    ),
    "v1 step of a job whose other steps use memory": (
        [f"4:memory:/{JOB}/step_0/task_0"],
        [("/", "/c", V1)],
        {
            "/c": v1(None, 5000),
            f"/c/{JOB}": v1(900, 600),
            f"/c/{JOB}/step_0": v1(900, 50),
            f"/c/{JOB}/step_0/task_0": v1(None, 50, hierarchical_memory_limit=900),
        },
    ),
    "v2 step that is tighter than its job": (
        ["0::/job_12/step_0/user/task_0"],
        [("/", "/c", V2)],
        {"/c/job_12": v2(2000, 600), "/c/job_12/step_0/user": v2(350, 50), "/c/job_12/step_0/user/task_0": {}},
    ),
    "hybrid, with memory in v1": (
        ["5:cpu,cpuacct:/x", "4:memory:/a", "0::/b"],
        [("/", "/c/unified", V2), ("/", "/c/cpu", "cgroup cgroup rw,cpu,cpuacct"), ("/", "/c/memory", V1)],
        {"/c/memory/a": v1(400, 100), "/c/memory/x": v1(10, 0), "/c/unified/b": {}},
    ),
    "hybrid, with memory in v2": (
        ["1:name=systemd:/a", "0::/b"],
        [("/", "/c/systemd", "cgroup cgroup rw,name=systemd"), ("/", "/c/unified", V2)],
        {"/c/unified/b": v2(400, 100)},
    ),
    "a space in the mount and a colon in the group": (
        ["0::/a:b"],
        [("/", r"/my\040groups", V2)],
        {"/my groups/a:b": v2(400, 100)},
    ),
    "v2 throttled": (["0::/"], [("/", "/c", V2)], {"/c": v2(None, 100) | {"memory.high": 400 * MIB}}),
    "v2 page cache is free, but not shared memory or code": (
        ["0::/"],
        [("/", "/c", V2)],
        {"/c": v2(400, 400, anon=40, shmem=40, file=360, active_file=120, inactive_file=200, file_mapped=20)},
    ),
    "v1 page cache of the groups below is free": (
        ["4:memory:/"],
        [("/", "/c", V1)],
        {"/c": v1(400, 400, inactive_file=1, total_shmem=60, total_active_file=100, total_inactive_file=200)},
    ),
    "a mapped data set is page cache": (
        ["0::/"],
        [("/", "/c", V2)],
        {"/c": v2(500, 500, anon=72, active_file=428, file_mapped=428)},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_leaves_300_mib(machine, layout):
    machine(*LAYOUTS[layout])
    assert resources.host_memory().free == 300 * MIB
    assert "300 MiB is free under the control group's limit" in str(resources.host_memory())


@pytest.mark.parametrize(
    "layout",
    [
        ([], [], {}),
        (["0::/a"], [], {}),
        (["0::/a"], [("/", "/c", V2)], {"/c/a": v2(None, 100)}),
        (["4:memory:/a"], [("/", "/c", V1)], {"/c/a": v1(None, 100)}),
        (["4:memory:/a"], [("/", "/c", V1)], {"/c/a": v1(99_000, 100)}),
        (["0::/../elsewhere"], [("/", "/c", V2)], {"/c": v2(400, 100)}),
    ],
)
def test_with_no_tighter_limit_it_is_the_machines(machine, layout):
    machine(*layout)
    assert str(resources.host_memory()) == "7.8 GiB is free"


@pytest.mark.parametrize(
    ("variables", "limit"),
    [
        ({"MEM_PER_NODE": "7000"}, 7000),
        ({"MEM_PER_CPU": "2000", "CPUS_ON_NODE": "3"}, 6000),
        ({"MEM_PER_GPU": "3000", "GPUS_ON_NODE": "2"}, 6000),
        ({"MEM_PER_NODE": "0"}, None),  # all of the node's
        ({"MEM_PER_CPU": "2000"}, None),  # the shell of salloc, which is not on the job's node
    ],
)
def test_a_slurm_job_without_control_groups(machine, monkeypatch, variables, limit):
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=100 * MIB))
    monkeypatch.setattr(psutil.Process, "children", lambda own, recursive: [own, own])
    for name, value in (variables | {"JOB_ID": "no ancestor's"}).items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert resources.host_memory().free == (8000 if limit is None else limit - 300) * MIB
    assert ("SLURM_MEM" in str(resources.host_memory())) == bool(limit)
    machine(["0::/"], [("/", "/c", V2)], {"/c": v2(6000, 10)})  # the kernel's count is the one that is enforced
    assert resources.host_memory().free == 5990 * MIB


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
def test_the_address_space_sizes_batches_and_refuses_nothing(machine, monkeypatch):
    monkeypatch.setattr(psutil.Process, "rlimit", lambda *_: (2000 * MIB, psutil.RLIM_INFINITY))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(vms=1500 * MIB))
    assert resources.Room.within(resources.pools("cpu")) == resources.Room(500 * MIB)
    assert resources.host_memory().free == 8000 * MIB


@pytest.mark.parametrize(
    ("layout", "cores"),
    [
        ((["0::/a/b"], [("/", "/c", V2)], {"/c/a": {"cpu.max": "250000 100000"}, "/c/a/b": {"cpu.max": "max 100"}}), 3),
        ((["0::/"], [("/", "/c", V2)], {"/c": {"cpu.max": "5000 100000"}}), 1),
        *(
            (
                (
                    ["3:cpuset:/", "2:cpu,cpuacct:/a"],
                    [("/", "/s", "cgroup cgroup rw,cpuset"), ("/a", "/c", "cgroup cgroup rw,cpu,cpuacct")],
                    {"/c": {"cpu.cfs_quota_us": quota, "cpu.cfs_period_us": 100_000}},
                ),
                cores,
            )
            for quota, cores in ((400_000, 4), (-1, 16), (9_000_000, 16))
        ),
    ],
)
def test_cores_are_the_least_of_affinity_quota_and_job(machine, monkeypatch, layout, cores):
    monkeypatch.setattr(resources, "allowed_cores", lambda: list(range(16)))
    machine(*layout)
    assert resources.usable_cores() == cores and resources.threads_each(2) == max(1, cores // 2)
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    assert resources.usable_cores() == min(cores, 2)


def test_a_gpu_is_known_by_its_uuid_and_not_by_its_number(monkeypatch):
    def identity(visible, **driver):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        monkeypatch.setattr(cuda, "_driver", lambda: SimpleNamespace(**driver))
        return cuda.identity()

    def naming(uuid):
        return {"cuDeviceGetUuid_v2": lambda buffer, _: setattr(buffer, "raw", uuid * 16)}

    assert identity("0", **naming(b"a")) == identity("3", **naming(b"a")) != identity("0", **naming(b"b"))
    assert identity("1,0") == identity("1") != identity("0,1")


def test_a_world_is_refused_under_either_version(machine, backend):
    for layout in ("v2 container", "v1 container with only its own group mounted"):
        machine(*LAYOUTS[layout])
        with pytest.raises(cf.InputError, match="300 MiB is free under the control group's limit of 400 MiB"):
            cf.World(cf.Scenario(scenes=1_000_000, fleet=[cf.Fleet()]), backend)


def test_only_the_workers_that_fit_are_started(machine, caplog):
    machine(*LAYOUTS["v2 container"])
    assert resources.fitting_workers(3, 100 * MIB) == 3 and not caplog.text
    assert resources.fitting_workers(8, 140 * MIB) == 2 and "using 2" in caplog.text
    assert resources.fitting_workers(8, 400 * MIB) == 0 and "in this process" in caplog.text
