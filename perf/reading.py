"""Time and peak memory of reading a long hit log and a large FCD file, both synthetic.

python perf/reading.py --hits 10000000 --fcd-megabytes 1000
"""

import argparse
import json
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv as arrow_csv

from crushform_gpu._inputs.hit_log import read_hit_log
from crushform_gpu._traffic.compile import compile_traffic
from crushform_gpu._traffic.spec import Traffic

_STREETS = 10  # each way
_STREET_M = 1000.0
_SPEED = 14.0
_HEADWAY_SECONDS = 3.0
_STEP_SECONDS = 0.1


def write_hit_log(path: Path, hits: int) -> None:
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for first in range(0, hits, 500_000):
            count = min(500_000, hits - first)
            columns = {
                "time": random.uniform(0, 60, count).round(3),
                "vehicle": random.integers(0, 100_000, count),
                "delta_v": random.uniform(0, 20, count).round(2),
                **{name: random.uniform(-200, 200, count).round(1) for name in ("x_cm", "y_cm", "z_cm")},
                **{name: random.uniform(0.1, 1, count).round(3) for name in ("dx", "dy", "dz")},
            }
            arrow_csv.write_csv(pa.table(columns), file, arrow_csv.WriteOptions(include_header=first == 0))


def write_fcd(path: Path, megabytes: int) -> None:
    """A grid of eastbound and northbound streets whose cars yield to nobody, so that some of them crash."""
    offsets = np.random.default_rng(0).uniform(0, _HEADWAY_SECONDS, 2 * _STREETS).tolist()
    with path.open("w") as file:
        size, step = file.write("<fcd-export>\n"), 0
        while size < megabytes * 1e6:
            now = step * _STEP_SECONDS
            lines = [f'    <timestep time="{now:.2f}">']
            for street, offset in enumerate(offsets):
                across = (street // 2 + 0.5) * _STREET_M / _STREETS
                oldest = max(0, int((now - offset - _STREET_M / _SPEED) // _HEADWAY_SECONDS) + 1)
                for car in range(oldest, int((now - offset) // _HEADWAY_SECONDS) + 1):
                    along = (now - offset - car * _HEADWAY_SECONDS) * _SPEED
                    x, y, angle = (across, along, 0) if street % 2 else (along, across, 90)
                    lines.append(
                        f'        <vehicle id="s{street}.{car}" x="{x:.2f}" y="{y:.2f}" angle="{angle:.2f}"'
                        f' type="DEFAULT_VEHTYPE" speed="{_SPEED:.2f}" pos="{along:.2f}" lane="s{street}_0"/>'
                    )
            size += file.write("\n".join(lines) + "\n    </timestep>\n")
            step += 1
        file.write("</fcd-export>\n")


def _peak_megabytes() -> float:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 1e6
    if sys.platform == "linux":  # getrusage would count the parent's peak too
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _read_hits(path: Path) -> dict[str, float]:
    start = time.perf_counter()
    rows = len(read_hit_log(path).columns["time"])
    return {"hit_log_rows": rows, "hit_log_seconds": time.perf_counter() - start, "hit_log_peak_mb": _peak_megabytes()}


def _read_fcd(path: Path) -> dict[str, float]:
    start = time.perf_counter()
    (scene,) = compile_traffic(Traffic(tracks=(path.name,)), path.parent, with_poses=False)
    return {
        "fcd_mb": path.stat().st_size / 1e6,
        "fcd_vehicles": len(scene.vehicles["name"]),
        "fcd_crashes": len(scene.crashes["time"]),
        "fcd_seconds": time.perf_counter() - start,
        "fcd_peak_mb": _peak_megabytes(),
    }


def measure(hits: int, fcd_megabytes: int) -> dict[str, float]:
    """Each file is written to the temporary folder, read in a fresh process, and deleted."""
    results: dict[str, float] = {}
    for name, write, size, read in (
        ("hits.csv", write_hit_log, hits, _read_hits),
        ("fcd.xml", write_fcd, fcd_megabytes, _read_fcd),
    ):
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder) / name, size)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                results |= process.submit(read, Path(folder) / name).result()
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hits", type=int, default=10_000_000)
    parser.add_argument("--fcd-megabytes", type=int, default=1000)
    arguments = parser.parse_args()
    print(json.dumps(measure(arguments.hits, arguments.fcd_megabytes), indent=2))
