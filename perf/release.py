"""The training loops beside the first release, which is taken from the repository's history."""

import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
from contextlib import ExitStack
from pathlib import Path

from perf.harness import Options, Report, require
from perf.runs import folder

FIRST_RELEASE = "7614ef7"
_ROOT = Path(__file__).parents[1]


def _in_turn(loop: str, unit: str, target: float, tolerance: float, options: Options, report: Report) -> None:
    """Each runs in a process of its own, and waits while the other has a round."""
    archive = subprocess.run(["git", "-C", _ROOT, "archive", FIRST_RELEASE], capture_output=True)
    with folder() as scratch, ExitStack() as stack:
        trees = {"ours": _ROOT}
        if archive.returncode:
            report.add("first release", f"skipped: commit {FIRST_RELEASE} is not here")
        else:
            stack.enter_context(tarfile.open(fileobj=io.BytesIO(archive.stdout))).extractall(scratch, filter="data")
            trees["first release"] = scratch
        command = [sys.executable, "-P", str(_ROOT / "perf/loops.py"), loop, options.backend, str(options.scale)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        workers = {
            name: stack.enter_context(subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(tree)}, **pipes))
            for name, tree in trees.items()
        }
        rounds: dict[str, list[list[float]]] = {name: [] for name in workers}
        for _ in range(options.rounds + 1):
            for name, worker in workers.items():
                print(file=worker.stdin)
                rounds[name].append(json.loads(worker.stdout.readline()))
    medians = {name: statistics.median(seconds for seconds, _ in own[1:]) for name, own in rounds.items()}
    for name, seconds in medians.items():
        report.add(f"{name} [ms a {unit}]", seconds * 1e3)
    if "first release" in rounds:
        ours, theirs = (own[0][1] for own in rounds.values())
        require(abs(ours - theirs) <= tolerance * theirs + 4, "the first release's crashes")
        report.add("ours / first release", medians["first release"] / medians["ours"], at_least=target)


def small_scenes(options: Options, report: Report) -> None:
    # That release let corners catch, which makes its hardest hits here 8% harder.
    _in_turn("small_scenes", "step", 3, 0.1, options, report)


def posed_scenes(options: Options, report: Report) -> None:
    _in_turn("posed_scenes", "tick", 2.5, 0.02, options, report)
