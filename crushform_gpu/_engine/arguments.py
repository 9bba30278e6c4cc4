"""The Python API's keyword arguments: broadcast together, checked, and turned into rows of bodies."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from crushform_gpu._arrays import Array, Columns, take
from crushform_gpu._errors import InputError
from crushform_gpu._inputs.cast import Cast


class Arguments:
    """`scene=None` and `vehicle=None` mean every one, each along an axis of its own; see docs/python.md."""

    def __init__(self, cast: Cast, scene: ArrayLike | None, vehicle: ArrayLike | None, **given: Any) -> None:
        self._given = {name: np.asarray(value) for name, value in given.items() if value is not None}
        bodies = cast.select(scene, vehicle)
        shapes = {"scene and vehicle": bodies.shape} | {name: value.shape for name, value in self._given.items()}
        if vehicle is None and cast.sizes.max() > 1:
            self._follow_scenes(bodies.shape)
        elif vehicle is None and bodies.ndim and any(shape == (*bodies.shape, 1) for shape in shapes.values()):
            bodies = bodies[..., None]  # (scenes, 1) is how `array` gives one vehicle a scene
        try:
            self.shape = np.broadcast_shapes(bodies.shape, *(value.shape for value in self._given.values()))
        except ValueError:
            listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items() if shape)
            raise InputError(f"these do not broadcast together: {listed}") from None
        self.bodies = np.broadcast_to(bodies, self.shape).astype(np.int32).ravel()

    def _follow_scenes(self, shape: tuple[int, ...]) -> None:
        """With no vehicle named, a value shaped like the scenes is for all of each scene's vehicles."""
        for name, value in self._given.items():
            if value.ndim and value.shape == shape[:-1]:
                self._given[name] = value[..., None]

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
        if values.dtype.kind not in "biuf":
            raise InputError(f"{name} takes numbers, not {values.ravel()[:3].tolist()!r}")
        checked = values if where is None else self.flat(values)[where]
        if checked.size and not (checked.min() >= low and checked.max() <= high):
            bad = checked[~((checked >= low) & (checked <= high))].flat[0]
            raise InputError(f"{name} = {bad} is not allowed; it must be a finite number from {low:g} to {high:g}")
        return (
            self.flat(values.astype(dtype))
            if where is None
            else np.where(where, self.flat(values), default).astype(dtype)
        )

    def vector(self, *names: str, **limits: Any) -> Array:
        return np.stack([self.number(name, **limits) for name in names], axis=1)

    def coded(self, name: str, code_of: Any) -> Array:
        """A text argument, with each distinct word turned into a number."""
        values = self._given[name]
        if values.size and not all(isinstance(word, str) for word in values.ravel()[:1].tolist()):
            raise InputError(f"{name} takes text, not {values.ravel()[0]!r}")
        if values.size == 1:
            return self.flat(np.array(code_of(values.item()), np.int16))
        import pandas as pd

        which, words = pd.factorize(values.ravel(), use_na_sentinel=False)
        return self.flat(np.array([code_of(str(word)) for word in words], np.int16)[which].reshape(values.shape))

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


def last_of_each(rows: Columns) -> Columns:
    """A body that is named twice keeps its last row."""
    body = rows["body"]
    if (body[1:] > body[:-1]).all():
        return rows
    return take(rows, len(body) - 1 - np.unique(body[::-1], return_index=True)[1])
