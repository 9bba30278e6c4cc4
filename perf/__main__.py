"""Runs each benchmark in a process of its own, ours and its peers in turn, and prints what it measured."""

import argparse
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from perf.catalogue import BENCHMARKS, measure
from perf.harness import Options


def show(name: str, result: dict[str, Any]) -> None:
    print(f"\n{name}: {result['backend']} ({result['device']})")
    for figure, value in result["figures"].items():
        target, is_met = result["targets"].get(figure, ("", True))
        verdict = f"  [{target}: {'met' if is_met else 'MISSED'}]" if target else ""
        print(f"  {figure:<58}{f'{value:.3g}' if isinstance(value, float) else value}{verdict}")
    if stages := list(result["stages"].items())[:14]:
        print("  by stage [ms]: " + ", ".join(f"{stage} {seconds * 1e3:.3g}" for stage, seconds in stages))
    print(
        f"  compiling {result['compile_seconds']:.1f} s; peak memory {result['peak_gib']:.2f} GiB, peers included",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m perf", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all: {', '.join(BENCHMARKS)}")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--rounds", type=int, default=5, help="timed rounds after one that warms up; the median counts")
    parser.add_argument("--scale", type=float, default=1.0, help="of every size; the targets are for 1")
    parser.add_argument("--by-stage", action="store_true", help="on a GPU, wait for each kernel and show its time")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"unknown benchmark {unknown.pop()!r}; choose from {', '.join(BENCHMARKS)}")
    results, options = {}, Options(arguments.backend, max(1, arguments.rounds), arguments.scale, arguments.by_stage)
    for name in arguments.names or BENCHMARKS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results[name] = process.submit(measure, name, options).result()
        if not arguments.json:
            show(name, results[name])
    if arguments.json:
        print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
