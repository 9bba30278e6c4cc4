"""A world's tables with a simulator's ids in place of slots, and the rows of vehicles whose slots have passed on."""

from typing import Any

import numpy as np
import pandas as pd

from crushform_gpu._adapters.slots import Slots
from crushform_gpu._arrays import Array, Columns, concatenate, marks, take
from crushform_gpu._engine.results.hit_history import CRASHES_PER_SCENE
from crushform_gpu._engine.world import World
from crushform_gpu._errors import unknown_name
from crushform_gpu._tables.columns import TABLES, empty
from crushform_gpu._tables.reader import data_frame, decoded

_HISTORY, _STATE = ("hits", "events"), ("damage", "panes", "cracks", "parts")
_NAMES = (*_HISTORY, *_STATE, "vehicles")


class Records:
    def __init__(self, world: World, slots: Slots) -> None:
        self._world, self._slots = world, slots
        self._kept: dict[str, list[Columns]] = {name: [] for name in (*_HISTORY, *_STATE)}
        self._crash_counts = np.zeros(len(world.scenes), np.int64)
        self.began = 0.0  # [s] the simulator's time at the world's 0

    def _bodies(self, rows: Columns, column: str = "vehicle") -> Array:
        return rows["scene"].astype(int) * self._slots.width + rows[column]

    def _with_ids(self, rows: Columns) -> Columns:
        named = {"id": self._slots.owner[self._bodies(rows)]}
        if "other" in rows:
            named["other"] = self._slots.owner[self._bodies(rows, "other")]
        if "time" in rows:
            named["time"] = (rows["time"] + self.began).round(9)
        return rows | named

    def add_step(self, events: pd.DataFrame) -> None:
        """What the last call of the world's `step` has given."""
        coded = {
            name: events[name].array.codes if own.words else events[name].to_numpy(own.dtype, na_value=-1)
            for name, own in TABLES["events"].items()
        }
        self._kept["events"].append(self._with_ids(coded))
        if len((hits := self._world._stored("hits", None, None))["scene"]):
            # A world with no history numbers each call's crashes from 0.
            crash = hits["crash"] + self._crash_counts[hits["scene"]]
            np.maximum.at(self._crash_counts, hits["scene"], crash % CRASHES_PER_SCENE + 1)
            self._kept["hits"].append(self._with_ids(hits | {"crash": crash}))

    def keep(self, bodies: Array) -> None:
        """The state of damaged vehicles that are about to lose their slots."""
        for name in _STATE:
            rows = self._world._stored(name, None, np.unique(bodies // self._slots.width))
            self._kept[name].append(self._with_ids(take(rows, np.isin(self._bodies(rows), bodies))))

    def forget(self, scenes: Array) -> None:
        is_kept = ~marks(len(self._crash_counts), scenes)
        for blocks in filter(None, self._kept.values()):
            rows = concatenate(blocks)
            blocks[:] = [take(rows, is_kept[rows["scene"]])] if is_kept.any() else []

    def rows(self, name: str) -> Columns:
        """Coded."""
        if name not in _NAMES:
            raise unknown_name("table", name, _NAMES)
        now = empty(name) if name in _HISTORY else self._world._stored(name, None, None)
        if name == "vehicles":
            now = take(now, now["present"])
        return concatenate([*self._kept.get(name, []), self._with_ids(now)])

    def table(self, name: str) -> pd.DataFrame:
        rows = self.rows(name)
        ids: dict[str, Any] = {key: _id_column(rows.pop(key)) for key in ("id", "other") if key in rows}
        shown = decoded(name, {key: rows[key] for key in rows.keys() - {"vehicle", "tree"}}, self._world._words)
        return data_frame({"scene": shown["scene"], **ids, **shown})


def _id_column(ids: Array) -> pd.Series:
    """Whole numbers or text get their own type. Any other ids stay as they were given."""
    column = pd.Series(ids, dtype=object)
    return column.infer_objects() if pd.api.types.infer_dtype(ids, skipna=False) in ("integer", "string") else column
