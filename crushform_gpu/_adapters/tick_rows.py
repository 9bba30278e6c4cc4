"""A Tracker's arguments, checked before anything changes, as a row for each id."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from crushform_gpu._adapters.slots import Key
from crushform_gpu._arrays import Array, Columns
from crushform_gpu._engine.inputs.requests import LIMITS
from crushform_gpu._errors import InputError, unknown_name
from crushform_gpu._tables.reader import as_array
from crushform_gpu.kernels.tensors import taken

Shape = tuple[int, ...]
_NUMBERS = ("x_m", "y_m", "yaw_deg", "vx", "vy", "length_m", "width_m", "mass_kg")


def _ids(ids: Any) -> Array:
    """Lists nest, as rows do. A tuple within one is an id."""
    if hasattr(ids := taken("ids", ids), "__array__"):
        return np.asarray(ids)
    values = np.fromiter(ids, object)
    if len(values) and isinstance(values[0], list | np.ndarray):
        if len({len(row) if isinstance(row, list | np.ndarray) else -1 for row in values}) > 1:
            raise InputError("ids has rows of different lengths; pad them, with present=False")
        return np.stack([_ids(row) for row in values], dtype=object)
    return values


def id_array(ids: Any, scenes: int) -> Array:
    """(agents,) or (scenes, agents)."""
    if isinstance(ids, str | bytes) or not (isinstance(ids, Iterable) or hasattr(ids, "__dlpack__")):
        raise InputError(f"ids takes a list or an array of them, not {ids!r}")
    values = _ids(ids)
    if values.ndim == 1:
        return values if scenes == 1 else np.broadcast_to(values, (scenes, len(values)))
    if values.ndim != 2 or len(values) != scenes:
        raise InputError(
            f"ids has the shape {values.shape}; with scenes={scenes} it is (agents,) or ({scenes}, agents)"
        )
    return values


def _flat(name: str, value: Any, shape: Shape) -> Array:
    values = as_array(name, value)
    try:
        return (values if values.shape == shape else np.broadcast_to(values, shape)).reshape(-1)
    except ValueError:
        raise InputError(f"{name} has the shape {values.shape}, which does not fit the ids' {shape}") from None


def presence(present: Any, shape: Shape) -> Array:
    values = _flat("present", present, shape)
    if values.dtype != bool and not (values.dtype.kind in "iuf" and np.isin(values, (0, 1)).all()):
        raise InputError(f"present takes True and False, not {values[:3].tolist()!r}")
    return values.astype(bool)


def pose_columns(given: Mapping[str, Any], shape: Shape, present: Array) -> Columns:
    """Of the rows that are present. The others may hold any number."""
    columns: Columns = {}
    for name in _NUMBERS:
        low, high = LIMITS[name]
        if given[name] is not None or name in ("x_m", "y_m", "yaw_deg"):
            columns[name] = values = _flat(name, given[name], shape)[present]
            if len(values) and values.dtype.kind not in "iuf":
                raise InputError(f"{name} takes numbers, not {values[:3].tolist()!r}")
            if len(values) and not low <= float(values.min()) <= float(values.max()) <= high:
                bad = next(value for value in values.tolist() if not low <= value <= high)
                raise InputError(f"{name} = {bad} is not allowed; it must be a finite number from {low:g} to {high:g}")
    if ("vx" in columns) != ("vy" in columns):
        raise InputError("vx and vy go together")
    return columns


def model_numbers(model: Any, shape: Shape, models: list[str], present: Array) -> Array:
    """Each row's place in `models`; by default the first."""
    if model is None:
        return np.zeros(len(present), int)
    names = _flat("model", model, shape)
    numbers = pd.Index(models).get_indexer(names)
    if (is_unknown := present & (numbers < 0)).any():
        raise unknown_name("model", names[is_unknown].tolist()[0], models, "slots")
    return numbers


def collision_keys(first: Any, second: Any, scene: Array) -> list[Key]:
    """Two for each pair."""
    parties = [_ids(own if isinstance(own, list) or hasattr(own, "__array__") else [own]) for own in (first, second)]
    try:
        rows = list(zip(*(own.ravel().tolist() for own in np.broadcast_arrays(scene, *parties)), strict=True))
        hash(tuple(rows))
    except (ValueError, TypeError) as error:
        raise InputError(f"collide takes hashable ids and scenes that broadcast together: {error}") from None
    if alone := [one for _, one, other in rows if one == other]:
        raise InputError(f"{alone[0]!r} cannot collide with itself")
    return [(number, own) for number, *pair in rows for own in pair]
