"""A whole run in a mock control group, whose usage follows the process as the kernel's would."""

import json
import subprocess
import sys
import time
from os import environ
from pathlib import Path

import h5py

from perf.harness import Options, Report, require
from perf.runs import folder

_LIMIT_MIB = 400
# The peak is the kernel's own high-water mark, read by the process as it ends.
_PROGRAM = """
import atexit, pathlib, sys
from crushform_gpu.kernels import cgroups
cgroups.ROOT = root = pathlib.Path(sys.argv.pop(1))
atexit.register(lambda: (root / "status").write_text(pathlib.Path("/proc/self/status").read_text()))
from crushform_gpu._cli.main import main
main()
"""
_VERSIONS = {
    1: ("4:memory:/job", "cgroup cgroup rw,memory", "memory.limit_in_bytes", "memory.usage_in_bytes"),
    2: ("0::/job", "cgroup2 cgroup2 rw", "memory.max", "memory.current"),
}


def _stated_bytes(status: Path, name: str) -> int:
    """0 for a process that has ended."""
    return sum(int(line.split()[1]) << 10 for line in status.read_text().splitlines() if line.startswith(name))


def _peak_mib(version: int, root: Path, cache: Path, arguments: list[str]) -> float:
    membership, mount, limit, usage = _VERSIONS[version]
    (group := root / "sys/fs/cgroup/job").mkdir(parents=True)
    (own := root / "proc/self").mkdir(parents=True)
    (own / "cgroup").write_text(f"{membership}\n")
    (own / "mountinfo").write_text(f"30 20 0:30 / /sys/fs/cgroup rw - {mount}\n")
    (group / limit).write_text(f"{_LIMIT_MIB << 20}\n")
    command = [sys.executable, "-c", _PROGRAM, str(root), *arguments]
    variables = environ | {"TI_OFFLINE_CACHE_FILE_PATH": str(cache)}
    with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            (root / "usage").write_text(f"{_stated_bytes(Path(f'/proc/{process.pid}/status'), 'VmRSS')}\n")
            (root / "usage").replace(group / usage)
            time.sleep(0.005)
    require(process.returncode == 0, f"the run under version {version} failed")
    return _stated_bytes(root / "status", "VmHWM") / 2**20


def under_a_limit(options: Options, report: Report) -> None:
    """Imports, compiling, every batch's save and the merge all count, and so do the libraries' pages."""
    if sys.platform != "linux":
        report.add("control groups", "skipped: only Linux has them")
        return
    scenes = options.sized(20_000)
    for version in _VERSIONS:
        with folder() as scratch:
            output = scratch / "run.h5"
            arguments = ["run", "gauntlet", f"--scenes={scenes}", f"--backend={options.backend}", "--force"]
            for cache in ("cold", "warm"):
                peak = _peak_mib(version, scratch / cache, scratch / "kernels", [*arguments, "-o", str(output)])
                report.add(f"peak in {_LIMIT_MIB} MiB, cgroup v{version}, cache {cache} [MiB]", peak, under=_LIMIT_MIB)
                with h5py.File(output) as file:
                    require(json.loads(file["counts"][()])["scenes"] == scenes, "the scenes in the file")
