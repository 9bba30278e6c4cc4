"""The Python API's keyword arguments: broadcast together, checked, and turned into rows of bodies."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from crushform_gpu._arrays import Array, Columns, take
from crushform_gpu._engine.inputs.device_rows import can_gather
from crushform_gpu._errors import InputError, shown
from crushform_gpu._inputs.population import Population, check_call_shape
from crushform_gpu._tables.reader import as_array
from crushform_gpu.kernels.gathering import MOST_AXES
from crushform_gpu.kernels.tensors import CudaTensor, taken


class Arguments:
    """A `scene` that is left out is every one, along the first axis; a `vehicle`, along the last (docs/python.md)."""

    def __init__(
        self, population: Population, keywords: Mapping[str, Any], required: tuple[str, ...] = (), gathers: bool = False
    ) -> None:
        """If the device `gathers` the call's rows, CUDA tensors stay there."""
        given = {name: taken(name, value) for name, value in keywords.items() if value is not None}
        kept = {name for name, own in given.items() if gathers and isinstance(own, CudaTensor) and can_gather(own)}
        kept -= {"scene", "vehicle"}
        self._given: dict[str, Any] = {name: v if name in kept else as_array(name, v) for name, v in given.items()}
        self.is_on_device = bool(kept)
        if missing := [name for name in required if name not in self._given]:
            raise InputError(f"{missing[0]} needs a value, not None")
        for value in self._given.values():
            check_call_shape(value.shape)
        scene, vehicle = self._given.pop("scene", None), self._given.pop("vehicle", None)
        bodies = population.select(scene, vehicle)
        shapes = {"scene and vehicle": bodies.shape} | {name: value.shape for name, value in self._given.items()}
        has_vehicle_axis = vehicle is None and population.widest > 1
        if scene is None and len(population.scenes) > 1:
            bodies = self._put_scenes_first(bodies, vehicle)
        elif vehicle is None and scene is not None and scene.ndim:
            bodies = self._put_vehicles_last(bodies, scene.shape)
        try:
            self.shape = np.broadcast_shapes(bodies.shape, *(value.shape for value in self._given.values()))
        except ValueError:
            raise InputError(f"these do not broadcast together: {_listed(shapes)}") from None
        if has_vehicle_axis and scene is not None and scene.ndim and self.shape != bodies.shape:
            raise InputError(f"it is unclear which axis is the vehicles' in {_listed(shapes)}; give vehicle as well")
        check_call_shape(self.shape)
        self.bodies = np.broadcast_to(bodies, self.shape).astype(np.int32).ravel()

    def _put_scenes_first(self, bodies: Array, vehicle: Array | None) -> Array:
        """One value for each scene goes along the first axis, unless it goes with an array of vehicles."""
        count, arrays = len(bodies), [bodies, *self._given.values()]
        ndim = max(array.ndim for array in arrays)
        if ndim == 1:
            return bodies
        fits_last_axis = any(array.ndim > 1 and array.shape[-1] == count for array in arrays)
        for name, value in self._given.items():
            if value.shape == (count,) and not fits_last_axis:
                self._given[name] = _with_last_axes(value, ndim - 1)
            elif value.shape == (count,) and (vehicle is None or vehicle.shape[-1:] != (count,)):
                raise InputError(
                    f"{name} has {count} values, which could be one for each scene or go along the last axis; "
                    f"give it the shape ({count}, 1) or (1, {count})"
                )
        return bodies.reshape(count, *[1] * (ndim - bodies.ndim), *bodies.shape[1:])

    def _put_vehicles_last(self, bodies: Array, scenes: tuple[int, ...]) -> Array:
        """A value shaped like `scene` is for all of that scene's vehicles."""
        if bodies.shape == scenes:  # one vehicle a scene, which `array` still gives an axis
            if not any(value.shape == (*scenes, 1) for value in self._given.values()):
                return bodies
            bodies = bodies[..., None]
        self._given |= {name: _with_last_axes(own, 1) for name, own in self._given.items() if own.shape == scenes}
        return bodies

    def has(self, *names: str) -> bool:
        """Whether these were given. They go together, so only some of them is an error."""
        missing = [name for name in names if name not in self._given]
        if 0 < len(missing) < len(names):
            raise InputError(f"{', '.join(names)} go together, but {missing[0]} is missing")
        return not missing

    def flat(self, values: Array) -> Array:
        if values.size == 1:
            return np.broadcast_to(values.reshape(()), len(self.bodies))
        return np.broadcast_to(values, self.shape).reshape(-1)

    def number(
        self,
        name: str,
        low: float = -1e8,
        high: float = 1e8,
        default: float = 0.0,
        dtype: Any = np.float32,
        where: Array | None = None,
    ) -> Array:
        """A copy of a numeric argument, a value a row. Rows outside `where` may hold anything, and get the default."""
        if name not in self._given:
            return self.flat(np.array(default, dtype))
        values = self._given[name]
        if values.dtype == np.float16:  # which does not hold the limits
            values = values.astype(np.float32)
        if values.dtype.kind not in "biuf":
            raise InputError(f"{name} takes numbers from {low:g} to {high:g}, not {shown(values.flat[:3].tolist())}")
        checked = values if where is None else self.flat(values)[where]
        if checked.size and not (checked.min() >= low and checked.max() <= high):
            bad = checked[~((checked >= low) & (checked <= high))].flat[0]
            raise InputError(f"{name} = {bad} is not allowed; it must be a finite number from {low:g} to {high:g}")
        if where is None:
            return self.flat(values.astype(dtype))
        return np.where(where, self.flat(values), default).astype(dtype, copy=False)

    def for_the_device(self, limits: Mapping[str, tuple[float, float]]) -> dict[str, Any]:
        """The arguments as they are. The device checks each row's numbers, but a single one is refused here."""
        if len(self.shape) > MOST_AXES:
            raise InputError(f"tensors on the device broadcast to at most {MOST_AXES} axes, not {self.shape}")
        for name, value in self._given.items():
            if isinstance(value, np.ndarray) and (value.size == 1 or value.dtype.kind not in "biuf"):
                self.number(name, *limits[name])
        return self._given

    def vector(self, *names: str, **limits: Any) -> Array:
        """Each component is contiguous, which is the faster way round for NumPy."""
        return np.array([self.number(name, **limits) for name in names]).T

    def coded(self, name: str, code_of: Callable[[str], int]) -> Array:
        """A text argument, with each distinct word turned into a number."""
        values = self._given[name]
        which, words = np.zeros(1, int), values.ravel()
        if values.size != 1 and values.dtype.kind in "UTO":
            with suppress(TypeError):  # something unhashable, which is refused below
                which, words = pd.factorize(words, use_na_sentinel=False)
        for word in words.tolist():
            if not isinstance(word, str):
                raise InputError(f"{name} takes text, not {shown(word)}")
        codes = np.array([code_of(word) for word in words.tolist()], np.int16)
        return self.flat(codes[which[: values.size]].reshape(values.shape))

    def rows(self, columns: Columns) -> Columns:
        """With their bodies, less the places that ragged scenes leave empty."""
        rows = {"body": self.bodies, **columns}
        return rows if not len(self.bodies) or self.bodies.min() >= 0 else take(rows, self.bodies >= 0)

    def shaped(self, values: Array) -> Array:
        """Results for `rows`, in the arguments' shape."""
        if len(values) < len(self.bodies):
            values, known = np.zeros((len(self.bodies), *values.shape[1:]), values.dtype), values
            values[self.bodies >= 0] = known
        return values.reshape((*self.shape, *values.shape[1:]))


def _with_last_axes(value: Any, count: int) -> Any:
    return value.with_last_axes(count) if isinstance(value, CudaTensor) else value.reshape(value.shape + (1,) * count)


def _listed(shapes: Mapping[str, tuple[int, ...]]) -> str:
    return ", ".join(f"{name} {shape}" for name, shape in shapes.items() if shape)


def last_of_each(rows: Columns) -> Columns:
    """A body that is named twice keeps its last row."""
    body = rows["body"]
    if (body[1:] > body[:-1]).all():
        return rows
    return take(rows, len(body) - 1 - np.unique(body[::-1], return_index=True)[1])
