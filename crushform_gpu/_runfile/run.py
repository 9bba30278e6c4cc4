"""Reading a run file. It reads only the rows that are asked for."""

import json
import os
from collections.abc import Callable, Mapping
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

import h5py
import numpy as np
from numpy.typing import ArrayLike

from crushform_gpu._arrays import Array, Columns
from crushform_gpu._errors import CrushformError, InputError
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._inputs.population import Population
from crushform_gpu._inputs.scenario import Scenario
from crushform_gpu._runfile.later_columns import read_column
from crushform_gpu._runfile.opening import RunFile, open_file
from crushform_gpu._runfile.stored_plan import final_plan, read_scenario
from crushform_gpu._tables.columns import HISTORY_TABLES, STATE_TABLES, TABLES
from crushform_gpu._tables.reader import Reader

if TYPE_CHECKING:
    import pandas as pd

_Given = ParamSpec("_Given")
_Read = TypeVar("_Read")


def _names_damage(method: Callable[Concatenate["Run", _Given], _Read]) -> Callable[Concatenate["Run", _Given], _Read]:
    """Also for what views call while they write, so that HDF5's OSError is not taken for the output's."""

    @wraps(method)
    def checked(run: "Run", /, *arguments: _Given.args, **keywords: _Given.kwargs) -> _Read:
        with run._open_file.blamed():
            return method(run, *arguments, **keywords)

    return checked


def _check_time(time: object) -> None:
    if time is not None and not (isinstance(time, int | float | np.integer | np.floating) and np.isfinite(time)):
        raise InputError(f"time takes a finite number of seconds, not {time!r}")


def open_run(path: str | os.PathLike[str]) -> "Run":
    """Open a run file for reading. This never starts Taichi."""
    return Run(open_file(path))


class Run(Reader):
    """A finished run. It reads like a World, and `time=` picks a recorded frame instead of the end."""

    def __init__(self, file: RunFile) -> None:
        self._open_file, self._path = file, file.filename

    @property
    def _file(self) -> RunFile:
        if not self._open_file:
            raise CrushformError("this run file is closed")
        return self._open_file

    def close(self) -> None:
        self._open_file.close()

    @property
    @_names_damage
    def time(self) -> float:
        """[s] when the run ended."""
        return float(self._file.attrs["time"])

    @property
    @_names_damage
    def times(self) -> Array:
        """[s] of the recorded frames."""
        return self._file["frames/time"][()]

    @property
    @_names_damage
    def backend(self) -> str:
        return str(self._file.attrs["backend"])

    @property
    @_names_damage
    def counts(self) -> dict[str, int]:
        """What the summary reports: vehicles, events by kind, and what was capped, cut or skipped."""
        return json.loads(self._file["counts"][()])

    @cached_property
    @_names_damage
    def scenario(self) -> Scenario:
        return read_scenario(self._file)

    @_names_damage
    def table(self, name: str, *, time: float | None = None, scene: ArrayLike | None = None) -> "pd.DataFrame":
        """A table at the end or at a recorded time. With a time, `events`, `hits` and `skipped` show all up to it."""
        _check_time(time)
        if name in STATE_TABLES and scene is None and self._frame(time, None) is not None:
            scene = self._file["frames/scenes"][()]
        return self._table(name, time, scene)

    @_names_damage
    def array(self, name: str, *, time: float | None = None) -> Array:
        """(scenes, vehicles): a numeric column of the `damage` or `vehicles` table."""
        if name == "step_delta_v":
            raise InputError("step_delta_v is kept only by a live World; in a run file, sum delta_v in the hits table")
        return self._array(name, time)

    @_names_damage
    def displacement(self, *, scene: int = 0, vehicle: int = 0, time: float | None = None) -> Array:
        """[cm] (nx, ny, nz, 3) how far each node has moved."""
        return self._one_lattice(scene, vehicle, time)[..., :3]

    @_names_damage
    def scratch(self, *, scene: int = 0, vehicle: int = 0, time: float | None = None) -> Array:
        """(nx, ny, nz) each node's paint wear, 0 to 1."""
        return self._one_lattice(scene, vehicle, time)[..., 3]

    @cached_property
    def _plan(self) -> Plan:
        return final_plan(self._file, with_hit_log=False)

    @cached_property
    @_names_damage
    def _population(self) -> Population:
        return Population(self._plan, self._file["final/scenes/scene"][()])

    @cached_property
    def _words(self) -> Mapping[str, tuple[str, ...]]:
        return {name: tuple(words) for name, words in json.loads(self._file["words"][()]).items()}

    @_names_damage
    def _frame(self, time: float | None, scenes: Array | None) -> float | None:
        """The recorded time that `time` means, or None for the end. Refuses one that these scenes do not have."""
        _check_time(time)
        slack, times = self._plan.step_seconds / 2 + 1e-9, self.times
        if time is None or abs(time - self.time) <= slack:
            return None
        if not len(times):
            raise InputError(
                f"time {time:g} was not recorded: this run has only its end, {self.time:g} s. "
                "Set [record] interval in the scenario, or get frames with `crushform replay`"
            )
        nearest = float(times[np.abs(times - time).argmin()])
        if not abs(nearest - time) <= slack:
            raise InputError(
                f"time {time:g} was not recorded; the nearest frame is at {nearest:g} s, and the end at {self.time:g} s"
            )
        if scenes is not None and len(missing := np.setdiff1d(scenes, self._file["frames/scenes"][()])):
            raise InputError(
                f"time {time:g} was not recorded for scene {missing[0]}, which has only its end; "
                f"get its frames with `crushform replay --scene {missing[0]}`"
            )
        return nearest

    def _stamp(self, time: float) -> float:
        """[s] a moment after the stamp of the step that `time` means, as `_frame` rounds it."""
        return time + self._plan.step_seconds / 2

    @_names_damage
    def _stored(
        self, table: str, time: float | None, scenes: Array | None, only: tuple[str, ...] | None = None
    ) -> Columns:
        if table in HISTORY_TABLES:
            group = self._file["final/skipped" if table == "skipped" else table]
            rows = slice(
                0, None if time is None else int(np.searchsorted(group["time"][()], self._stamp(time), "right"))
            )
        elif (frame := self._frame(time, self._population.scenes if scenes is None else scenes)) is None:
            group, rows = self._file[f"final/{table}"], slice(0, None)
        else:
            group = self._file[f"frames/{table}"]
            rows = slice(*np.searchsorted(self._column(group, "time"), [frame - 1e-9, frame + 1e-9]).tolist())
        chosen: Array | slice = slice(None)
        if scenes is not None:
            found = np.flatnonzero(np.isin(group["scene"][rows], scenes))
            first, end = (int(found[0]), int(found[-1]) + 1) if len(found) else (0, 0)
            rows, chosen = slice(rows.start + first, rows.start + end), found - first

        def read(name: str) -> Array:
            return np.asarray(group[name][rows][chosen], TABLES[table][name].dtype)

        return {name: read_column(table, name, name in group, read) for name in only or TABLES[table]}

    @cached_property
    def _index_columns(self) -> dict[str, Array]:
        return {}

    @_names_damage
    def _column(self, group: h5py.Group, name: str) -> Array:
        """A column that rows are looked up by. It is kept, since a film asks for it at every frame."""
        dataset = group[name]
        if dataset.name not in self._index_columns:
            self._index_columns[dataset.name] = dataset[()]
        return self._index_columns[dataset.name]

    def _latest_rows(self, path: str, body: int, time: float | None) -> tuple[h5py.Group | None, Array]:
        """The group at this path under /final or /frames, and a body's rows in it up to the time, oldest first."""
        scene, vehicle = self._population.scene[body], self._population.vehicle[body]
        frame = self._frame(time, np.array([scene]))
        group = self._file.get(f"final/{path}" if frame is None else f"frames/{path}")
        if not group or "scene" not in group:
            return None, np.zeros(0, int)
        is_own = (self._column(group, "scene") == scene) & (self._column(group, "vehicle") == vehicle)
        return group, np.flatnonzero(
            is_own if frame is None else is_own & (self._column(group, "time") <= frame + 1e-9)
        )

    @_names_damage
    def _lattice(self, body: int, time: float | None) -> Array:
        layout = self._plan.kinds[self._population.kind[body]].layout
        group, rows = self._latest_rows(f"lattice/{layout.name}", body, time)
        if group is None or not len(rows):
            return np.zeros((*layout.resolution, 4), np.float32)
        return np.concatenate([group["displacement"][rows[-1]], group["scratch"][rows[-1]][..., None]], axis=-1)

    @_names_damage
    def _part_lattices(self, body: int, time: float | None) -> dict[int, Array]:
        """By part number, the lattice (nx, ny, nz, 4) that each part last came off with, filled in its own cells."""
        layout, lattices = self._plan.kinds[self._population.kind[body]].layout, {}
        group, rows = self._latest_rows("part_shapes", body, time)
        for row in rows if group is not None else ():
            assert group is not None
            first, count = group["first_node"][row], group["node_count"][row]
            lattice = lattices[int(group["part"][row])] = np.zeros((*layout.resolution, 4), np.float32)
            cells = tuple(slice(start, start + length) for start, length in zip(first, count, strict=True))
            lattice[cells] = group["values"][row][: count.prod() * 4].reshape(*count, 4)
        return lattices
