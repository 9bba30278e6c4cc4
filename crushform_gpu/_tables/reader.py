"""What a World and a Run have in common: tables as DataFrames, damage as arrays, and lattices."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from crushform_gpu._arrays import Array, Columns, ranges, row_count
from crushform_gpu._errors import InputError, unknown_name
from crushform_gpu._inputs.fixtures import drawn_places
from crushform_gpu._inputs.plan import labelled_numbers
from crushform_gpu._inputs.population import Population
from crushform_gpu._tables.columns import NAMED_TABLES, SPARSE_TABLES, TABLE_NAMES, TABLES, blanks
from crushform_gpu.kernels.tensors import taken

if TYPE_CHECKING:
    import pandas as pd

# The table that each array is a column of.
ARRAYS = {name: table for table in ("vehicles", "damage") for name, column in TABLES[table].items() if not column.words}


class Reader(ABC):
    @property
    @abstractmethod
    def _population(self) -> Population: ...

    @property
    @abstractmethod
    def _words(self) -> Mapping[str, tuple[str, ...]]: ...

    @abstractmethod
    def _stored(
        self, table: str, time: float | None, scenes: Array | None, only: tuple[str, ...] | None = None
    ) -> Columns:
        """Coded rows of these scenes (None: all), in order. It may leave out undamaged vehicles, and other columns."""

    @abstractmethod
    def _lattice(self, body: int, time: float | None) -> Array:
        """(nx, ny, nz, 4): displacement and scratch."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    @property
    def scenes(self) -> Array:
        """The scene numbers, in the order of an array's first axis."""
        return self._population.scenes.copy()

    def _local_scenes(self, scene: ArrayLike | None) -> Array:
        population = self._population
        return (
            np.arange(len(population.scenes))
            if scene is None
            else np.unique(population.local(as_array("scene", scene)))
        )

    def _table(self, name: str, time: float | None, scene: ArrayLike | None) -> "pd.DataFrame":
        if name not in TABLE_NAMES:
            raise unknown_name("table", name, TABLE_NAMES)
        population = self._population
        local = self._local_scenes(scene)
        if name == "scenes":
            return data_frame(scene_values(population, local))
        columns = self._stored(name, time, None if scene is None else population.scenes[local])
        if name in SPARSE_TABLES:
            columns = _with_undamaged(name, columns, population, population.in_scenes(local), self._words["unit"])
        shown = decoded(name, columns, self._words)
        if name in NAMED_TABLES:
            codes, names = population.names(population.bodies(columns["scene"], columns["vehicle"]))
            shown = {"scene": shown["scene"], "vehicle": shown["vehicle"], "name": _text(codes, names), **shown}
        return data_frame(shown)

    def _array(self, name: str, time: float | None) -> Array:
        if name not in ARRAYS:
            raise unknown_name("array", name, (*ARRAYS, "step_delta_v"))
        columns = self._stored(ARRAYS[name], time, None, ("scene", "vehicle", name))
        if name in ("scene", "vehicle"):  # undamaged vehicles have these too
            columns = {"scene": self._population.scene, "vehicle": self._population.vehicle}
        values = np.zeros((len(self._population.scenes), self._population.widest), TABLES[ARRAYS[name]][name].dtype)
        values[self._population.local(columns["scene"]), columns["vehicle"]] = columns[name]
        return values

    def _one_lattice(self, scene: int, vehicle: int, time: float | None) -> Array:
        body = self._population.select(as_array("scene", scene), as_array("vehicle", vehicle))
        if body.ndim or body < 0:
            raise InputError("a lattice is read for one scene and one vehicle at a time")
        return self._lattice(int(body), time)


def as_array(name: str, value: Any) -> Array:
    """A caller's argument. Numbers that are held as objects, as in a row of a DataFrame, become plain ones."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise InputError(f"{name} has masked values; leave those rows out")
    value = taken(name, value)
    try:
        values = np.asarray(value)
        is_boxed = values.dtype == object and values.size and isinstance(values.flat[0], int | float | np.number)
        plain = np.array(values.tolist()) if is_boxed else values
    except ValueError:
        raise InputError(f"{name} has rows of different lengths") from None
    return plain if plain.dtype.kind in "iuf" else values  # a blank among words must not become the word "nan"


def named_units(
    population: Population, bodies: Array, units: str, words: tuple[str, ...]
) -> tuple[Array, Array, Array]:
    """For each of these bodies' "panes" or "parts": its body's place in `bodies`, its number, and its name's code."""
    lists = [[words.index(unit.name) for unit in getattr(kind.model, units)] for kind in population.plan.kinds]
    counts = np.array([len(codes) for codes in lists])
    kind = population.kind[bodies]
    owner = np.repeat(np.arange(len(bodies)), counts[kind])
    number = ranges(np.zeros(len(bodies), int), counts[kind])
    codes = np.array([code for codes in lists for code in codes], np.int16)
    return owner, number, codes[(np.cumsum(counts) - counts)[kind[owner]] + number]


def _with_undamaged(
    table: str, stored: Columns, population: Population, bodies: Array, unit_words: tuple[str, ...]
) -> Columns:
    known: Columns = {}
    if table != "damage":
        owner, _, known[table.removesuffix("s")] = named_units(population, bodies, table, unit_words)
        bodies = bodies[owner]
    if row_count(stored) == len(bodies):
        return stored
    known |= {"scene": population.scene[bodies], "vehicle": population.vehicle[bodies]}
    is_stored = np.zeros(population.count, bool)
    is_stored[population.bodies(stored["scene"], stored["vehicle"])] = True
    rows = np.flatnonzero(is_stored[bodies])
    for name in TABLES[table]:
        if name not in known:
            known[name] = blanks(table, name, len(bodies))
            known[name][rows] = stored[name]
    return {name: known[name] for name in TABLES[table]}


def scene_values(population: Population, local: Array) -> dict[str, Array]:
    """The `scenes` table: each scene's source, and every number that is swept or is drawn once a scene."""
    plan, scenes = population.plan, population.scenes[local]
    sources = np.array([log.source for log in plan.assets.traffic] or [plan.scenario.source], object)
    columns = {"scene": scenes, "source": sources[scenes % len(sources)]}
    if plan.seeds is not None:
        columns["seed"] = plan.seeds[scenes]
    for draw in dict.fromkeys((*plan.setting_draws, *plan.sweeps.draws)):
        columns[draw.label.removeprefix("set.")] = plan.in_scenes(draw, scenes)
    first_vehicle = 0
    for number, fleet in enumerate(plan.scenario.fleet):
        for label, value in labelled_numbers(f"fleet[{number}]", fleet).items() if fleet.count == 1 else ():
            if isinstance(value, dict):
                columns[label] = plan.sweeps.number(
                    label, value, scenes, population.keys(population.starts[local] + first_vehicle)
                )
        first_vehicle += fleet.count
    return columns | drawn_places(plan, scenes)


def decoded(table: str, columns: Columns, words: Mapping[str, tuple[str, ...]]) -> dict[str, Any]:
    """With words for codes, and missing values for -1."""
    import pandas as pd

    shown: dict[str, Any] = {}
    for name, column in TABLES[table].items():  # in this order, which rows that were restored from a file have lost
        if (values := columns.get(name)) is None:
            continue
        if column.words:
            shown[name] = _text(values, words[column.words])
        else:
            shown[name] = pd.arrays.IntegerArray(np.array(values), values < 0) if column.may_lack else values
    return shown


def _text(codes: Array, words: tuple[str, ...] | list[str]) -> Any:
    import pandas as pd

    return pd.Series(list(words), dtype="str").array.take(codes)


def data_frame(columns: Mapping[str, Any]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns)
