"""The benchmarks by name."""

import importlib
from dataclasses import asdict
from typing import Any

from perf.harness import Options, Report, peak_gib

BENCHMARKS = {
    "dent": "damage.dent_stage",
    "judge": "damage.hits_to_events",
    "fleet-size": "damage.fleet_size",
    "crashes": "motion.two_car_scenes",
    "field": "motion.field_cost",
    "city": "motion.city",
    "highway": "motion.highway",
    "small-scenes": "release.small_scenes",
    "posed-scenes": "release.posed_scenes",
    "growth": "motion.growth",
    "trees": "motion.trees",
    "million-moving": "motion.million_moving",
    "wrapper": "simulators.wrapper_overhead",
    "highway-env": "simulators.highway_env",
    "metadrive": "simulators.metadrive",
    "sumo": "simulators.sumo",
    "skinning": "viewing.skinning",
    "one-of-many": "viewing.one_of_many",
    "pictures": "viewing.pictures",
    "start": "runs.start_up",
    "writing": "runs.writing",
    "worlds": "runs.many_worlds",
    "prius": "runs.real_input",
    "million": "runs.million_vehicles",
    "all-dented": "runs.all_dented",
    "memory-limit": "memory.under_a_limit",
    "reading": "runs.reading",
}


def measure(name: str, options: Options) -> dict[str, Any]:
    from crushform_gpu.kernels import launch, runtime

    runtime.start(options.backend)
    launch.synchronous = options.by_stage or runtime.on_cpu()
    module, _, function = BENCHMARKS[name].partition(".")
    report = Report()
    getattr(importlib.import_module(f"perf.{module}"), function)(options, report)
    if not launch.synchronous:
        report.stages = {}
    facts = {"backend": runtime.started.backend, "device": runtime.started.device, "peak_gib": peak_gib()}
    return asdict(report) | facts | {"compile_seconds": sum(launch.compile_seconds.values())}
