"""Vehicle damage for whole fleets. What this module names is the public API; everything beneath it is private."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crushform_gpu._adapters.simulators import follow_sumo, wrap_env
    from crushform_gpu._adapters.tracker import Tracker
    from crushform_gpu._dataset.job import dataset
    from crushform_gpu._engine.inputs.requests import BoxDamage
    from crushform_gpu._engine.world import World, load_world
    from crushform_gpu._errors import CrushformError, InputError
    from crushform_gpu._inputs.scenario import (
        Fleet,
        Hit,
        Observer,
        Record,
        Repair,
        Scenario,
        Tree,
        Wall,
        Wash,
        load_scenario,
    )
    from crushform_gpu._jobs.replay import replay
    from crushform_gpu._jobs.run import run
    from crushform_gpu._report.page import report
    from crushform_gpu._runfile.run import Run, open_run
    from crushform_gpu._traffic.spec import Traffic
    from crushform_gpu._views.export import export
    from crushform_gpu._views.render import render

__all__ = [
    "BoxDamage",
    "CrushformError",
    "Fleet",
    "Hit",
    "InputError",
    "Observer",
    "Record",
    "Repair",
    "Run",
    "Scenario",
    "Tracker",
    "Traffic",
    "Tree",
    "Wall",
    "Wash",
    "World",
    "dataset",
    "export",
    "follow_sumo",
    "load_scenario",
    "load_world",
    "open_run",
    "render",
    "replay",
    "report",
    "run",
    "wrap_env",
]

# In a clone without symbolic links, as on Windows, those to kernels/, meshes/ and presets/ are plain files.
if Path(__file__).with_name("kernels").is_file():
    __path__.append(str(Path(__file__).parents[1]))

# Imported on first use, so that reading a run file, or asking for --help, never loads the engine.
_HOMES = {
    "BoxDamage": "_engine.inputs.requests",
    "CrushformError": "_errors",
    "InputError": "_errors",
    "Run": "_runfile.run",
    "Tracker": "_adapters.tracker",
    "Traffic": "_traffic.spec",
    "World": "_engine.world",
    "dataset": "_dataset.job",
    "export": "_views.export",
    "follow_sumo": "_adapters.simulators",
    "load_world": "_engine.world",
    "open_run": "_runfile.run",
    "render": "_views.render",
    "replay": "_jobs.replay",
    "report": "_report.page",
    "run": "_jobs.run",
    "wrap_env": "_adapters.simulators",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, '_inputs.scenario')}"), name)


def __dir__() -> list[str]:
    return __all__
