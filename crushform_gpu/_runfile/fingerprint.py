"""Digests that tell whether two runs have the same inputs. Checkpoints hold them, so they may never change."""

import hashlib
import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._models.model import Model
from crushform_gpu._models.storage import write_model
from crushform_gpu._runfile.first_keys import FIRST_SCENARIO_KEYS, FIRST_SETTINGS
from crushform_gpu._runfile.stored_plan import TRAFFIC_TABLES, as_json, resolved_settings
from crushform_gpu._settings.registry import SETTINGS

_NOT_BY_NAME = {"source", "hits", "traffic"}  # logs count by their content, not their place


def fingerprint(plan: Plan) -> dict[str, str]:
    """A digest of each sort of input, the same for a plan and for its stored copy."""
    assets = plan.assets
    scenario = _without_new_keys(
        "scenario",
        plan.scenario.model_dump(exclude=_NOT_BY_NAME),
        plan.scenario.model_dump(exclude=_NOT_BY_NAME, exclude_defaults=True),
    )
    with h5py.File(io.BytesIO(), "w") as file:
        for number, model in enumerate(
            [*assets.models.values(), *(Model("prop", 0, m) for m in assets.props.values())]
        ):
            write_model(file.create_group(str(number)), model)
        paths: list[str] = []
        file.visit(paths.append)
        models = _digest([], (np.atleast_1d(file[path][()]) for path in paths if isinstance(file[path], h5py.Dataset)))
    tables = [getattr(scene, table) for scene in assets.traffic for table in TRAFFIC_TABLES]
    words: list[Any] = []
    if log := assets.hit_log:
        tables, words = [*tables, log.columns], [log.targets, log.kinds, Path(log.source).name]
    return {
        "scenario": _digest(scenario),
        "settings": _digest(_without_new_settings(resolved_settings(plan))),
        "models": models,
        "logs": _digest(words, (table[name] for table in tables for name in sorted(table))),
    }


def _without_new_keys(table: str, whole: Any, stated: Any) -> Any:
    """`whole`, less the later releases' keys that `stated`, the same table without its defaults, lacks."""
    if isinstance(whole, list):
        return [_without_new_keys(table, *pair) for pair in zip(whole, stated or [{}] * len(whole), strict=True)]
    kept = {key: value for key, value in whole.items() if key in FIRST_SCENARIO_KEYS[table] or key in stated}
    for key in kept.keys() & FIRST_SCENARIO_KEYS.keys() if table == "scenario" else ():
        kept[key] = _without_new_keys(key, kept[key], stated.get(key, {}))
    return kept


def _without_new_settings(values: Any) -> Any:
    """Less the later releases' settings that have their defaults."""
    if isinstance(values, list):
        return [_without_new_settings(inner) for inner in values]
    if not isinstance(values, dict):
        return values
    return {
        name: _without_new_settings(value)
        for name, value in values.items()
        if name in FIRST_SETTINGS or name not in SETTINGS or _digest(value) != _digest(SETTINGS[name].default)
    }


def _digest(facts: Any, arrays: Iterable[Array] = ()) -> str:
    digest = hashlib.sha256(json.dumps(facts, default=as_json, sort_keys=True).encode())
    for values in arrays:
        digest.update(str(values.shape).encode())
        for block in (values[first : first + (1 << 20)] for first in range(0, len(values), 1 << 20)):
            digest.update(repr(list(map(str, block))).encode() if block.dtype.kind in "OU" else block.tobytes())
    return digest.hexdigest()
