"""Followers: chosen scenes played again from a run file alone, with shards and frames."""

import json
import logging
import math
import numbers
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import ArrayLike

from crushform_gpu._arrays import Array, Columns, row_count, take
from crushform_gpu._errors import CrushformError, InputError
from crushform_gpu._files import check_output, claimed, require_disk, usable_path
from crushform_gpu._inputs.budget import least_frame_bytes, require_frames, require_memory
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._inputs.population import Population
from crushform_gpu._inputs.scenario import Record
from crushform_gpu._runfile.datasets import rows_of_scenes
from crushform_gpu._runfile.faults import unblamed
from crushform_gpu._runfile.opening import open_file, other_release
from crushform_gpu._runfile.stored_plan import read_plan
from crushform_gpu._settings.layers import read_layer
from crushform_gpu._tables.words import Event

_log = logging.getLogger("crushform_gpu")
_USUAL_INTERVAL = 0.05  # [s]
_MOST_USUAL_FRAMES = 2000  # past it, the interval is a whole multiple of the usual one
_MEASURED = ("value", "intensity")  # of an event; another device or release rounds them differently
_LAST_BITS = 1e-5  # of those on one device, where another NumPy may still round a model's geometry differently


def replay(
    run: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    scene: ArrayLike,
    from_time: float = 0.0,
    interval: float | None = None,
    backend: str = "auto",
    force: bool = False,
    progress: Callable[[float], None] | None = None,
) -> dict[str, int]:
    """Play scenes of a run file again, with shards, and with frames every `interval` s from `from_time` on.

    Fails, and writes nothing, unless they reach the recorded events. If another release recorded them, whose rules may
    since have been corrected, it only warns. Returns the counts that its summary reports.
    """
    source, path = usable_path(run), usable_path(output)
    if source.exists() and path.exists() and source.samefile(path):
        raise InputError(f"{path} is the run to replay; choose another name for the output")
    check_output(path, force)
    with open_file(source) as file, file.blamed():
        facts, judge = dict(file.attrs), read_plan(file)
        _require_replayable(source, judge, facts)
        scenes = _chosen_scenes(file, judge, scene)
        first_step, last_step = _steps(judge, from_time, facts["time"])
        plan = _follower_plan(judge, scenes, interval, last_step - first_step)
        require_frames(plan, last_step - first_step, len(scenes))
        require_memory(plan, len(scenes))
        require_disk(path, least_frame_bytes(plan, last_step - first_step), InputError)
        recorded = rows_of_scenes(file["events"], scenes)
        journal = {name: rows_of_scenes(group, scenes) for name, group in file.get("journal", {}).items()}
        hit_kinds = tuple(json.loads(file["words"][()])["hit_kind"])
        has_ended = bool(facts.get("has_ended", "state" not in file))  # a saved World stops short of its present step

    from crushform_gpu._engine.storage import saving
    from crushform_gpu._jobs.follower import Follower
    from crushform_gpu.kernels import runtime

    with claimed(path), file.blamed():
        backend = runtime.start_like(facts["backend"]) if backend == "auto" else backend
        follower = Follower(plan, scenes, backend, first_step, hit_kinds)
        follower.play(journal, last_step, unblamed(progress))
        if has_ended:
            follower.simulation.end()
        here = {"backend": runtime.started.backend, "device": runtime.started.device}
        departure = _verify(source, recorded, follower.events(), facts, here)
        follower.forget_the_past()
        attributes = {"follows_from": round(first_step * plan.step_seconds, 9), "has_ended": has_ended}
        saving.save(follower.simulation, path, attributes=attributes | departure)
    return saving.counts_of(follower.simulation)


def _require_replayable(source: Path, judge: Plan, facts: dict[str, Any]) -> None:
    if not judge.scenario.record.history:
        raise InputError(f"{source} was recorded with history = false, so it has no inputs or events to replay")
    if facts.get("follows_from"):
        raise InputError(f"{source} is a follower with no events before {facts['follows_from']:g} s; replay its source")


def _chosen_scenes(file: h5py.File, judge: Plan, scene: ArrayLike) -> Array:
    held = Population(judge, file["final/scenes/scene"][()])
    if not np.size(scene):
        raise InputError("name at least one scene to replay")
    return held.scenes[np.unique(held.local(scene))]


def _steps(judge: Plan, from_time: float, end: float) -> tuple[int, int]:
    if not (isinstance(from_time, numbers.Real) and 0 <= from_time <= end + judge.step_seconds / 2):
        raise InputError(f"--from {from_time}: the run goes from 0 to {end:g} s")
    last_step = round(end / judge.step_seconds)
    return min(int(judge.step_of(from_time)), last_step), last_step


def _follower_plan(judge: Plan, scenes: Array, interval: float | None, steps: int) -> Plan:
    if interval is None:
        usual = _USUAL_INTERVAL * max(1, math.ceil(steps * judge.step_seconds / _USUAL_INTERVAL / _MOST_USUAL_FRAMES))
        interval = judge.scenario.record.interval or usual
    if not (isinstance(interval, numbers.Real) and 0 < interval < math.inf):
        raise InputError(f"--interval takes seconds above 0, not {interval!r}")
    overrides = _without_judge_only(judge.scenario.overrides) | {"world.judge_only": False}
    record = Record(interval=float(interval), scenes=scenes.tolist())
    return Plan(judge.scenario.replace(record=record, overrides=overrides), judge.assets)


def _without_judge_only(settings: dict[str, Any]) -> dict[str, Any]:
    """In any spelling, since a setting may be given only once."""

    def states_it(table: dict[str, Any]) -> bool:
        return "world.judge_only" in read_layer(table, "--set", label="").values

    kept = {}
    for key, value in settings.items():
        if not states_it({key: value}):
            kept[key] = value
        elif isinstance(value, dict):
            kept[key] = {name: inner for name, inner in value.items() if not states_it({key: {name: inner}})}
    return kept


def _verify(
    source: Path, recorded: Columns, played: Columns, there: dict[str, Any], here: dict[str, str]
) -> dict[str, float]:
    """Returns the attribute `departs_at`, for a replay that leaves another release's record."""
    recorded, played = (take(rows, rows["kind"] != Event.SHARD_IMPACT) for rows in (recorded, played))
    differences = [f"the {key} {there[key]}, not {value}" for key, value in here.items() if there[key] != value]
    differences += [f"the release {release}" for release in other_release(there).values()]
    count = min(row_count(recorded), row_count(played))
    agrees, slack = np.ones(count, bool), 1e-2 if differences else _LAST_BITS
    for name in played:
        ours, theirs = played[name][:count], recorded[name][:count]
        agrees &= np.isclose(ours, theirs, slack, slack) if name in _MEASURED else ours == theirs
    if agrees.all() and row_count(recorded) == row_count(played):
        return {}
    row = count if agrees.all() else int(agrees.argmin())
    rows = min((own for own in (recorded, played) if row < row_count(own)), key=lambda own: own["time"][row])
    cause = f"it was recorded with {' and '.join(differences)}" if differences else "the file may have been changed"
    where = f"{Event.words()[rows['kind'][row]]} in scene {rows['scene'][row]} at {rows['time'][row]:g} s"
    message = f"{source}: the replay does not reach the recorded events; they part at {where} ({cause})"
    if not other_release(there):
        raise CrushformError(f"{message}; nothing was written")
    _log.warning("%s; from there on it shows what this release's rules make of the same inputs", message)
    return {"departs_at": float(rows["time"][row])}
