"""A Tracker that plays an episode's crashes, and reports on the ego."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from crushform_gpu._adapters.tracker import Tracker
from crushform_gpu._adapters.watch import EGO, MOST_OTHERS, POSE_COLUMNS, Tick
from crushform_gpu._arrays import Columns, take
from crushform_gpu._tables.columns import TABLES, blanks
from crushform_gpu.kernels import runtime

_SETTLED = Tick([], [], np.zeros((0, len(POSE_COLUMNS))), [], False)  # a tick of nobody stands for `settle`
_UNIT_COLUMNS = {"panes": {"panes": "level"}, "parts": {"parts": "state", "jammed": "jammed"}}  # by table and key


class EgoTracker(Tracker):
    def __init__(
        self, tick_seconds: float, model: str, profile: str, settings: Mapping[str, Any] | None, backend: str | None
    ) -> None:
        # With room for two ticks' vehicles the ego, which is in every tick, never loses its slot.
        slots = dict.fromkeys((model, "sedan", "van"), 2 * (MOST_OTHERS + 1))
        backend = backend or runtime.started.backend or "cpu"
        super().__init__(tick_seconds, slots=slots, profile=profile, settings=settings, backend=backend)
        self.tick_seconds, self._model = tick_seconds, model
        self.played: tuple[Tick, ...] = ()

    def catch_up(self, ticks: tuple[Tick, ...]) -> None:
        """Be as these ticks leave it, whichever episode or copy of the environment has used it since."""
        if ticks != self.played:
            self.reset()
            self.played = ()
            self.play(ticks)

    def play(self, ticks: Sequence[Tick]) -> float:
        """Returns the ego's summed `delta_v`."""
        delta_v = 0.0
        for tick in ticks:
            self.played += (tick,)
            if not len(tick.poses):
                self.settle()
                continue
            if tick.is_first:
                self._clear_road()
            if tick.struck:
                self.collide(EGO, tick.struck)
            columns = dict(zip(POSE_COLUMNS, tick.poses.T, strict=True))
            delta_v += float(self.update([EGO, *tick.others], model=[self._model, *tick.models], **columns)[0])
        return delta_v

    def injury_risk(self) -> float:
        """The ego's, so far."""
        return float(self._of_ego("damage", 1)["injury_risk"][0])

    def settled_damage(self) -> dict[str, Any]:
        """Plain values under the same keys whatever has happened, as a vector environment needs to batch them."""
        if self.played:
            self.play([_SETTLED])
        rows, model = self._of_ego("damage", 1), self._models[0]
        report = {name: self._plain("damage", rows, name)[0] for name in list(TABLES["damage"])[2:]}
        for table, columns in _UNIT_COLUMNS.items():
            names = [unit.name for unit in getattr(model, table)]
            rows = self._of_ego(table, len(names))
            for key, column in columns.items():
                report[key] = dict(zip(names, self._plain(table, rows, column), strict=True))
        return report

    def _of_ego(self, table: str, count: int) -> Columns:
        rows = self._records.rows(table)
        if (is_ego := rows["id"] == EGO).any():
            return take(rows, is_ego)
        return {name: blanks(table, name, count) for name in TABLES[table]}

    def _plain(self, table: str, rows: Columns, name: str) -> list[Any]:
        words, values = TABLES[table][name].words, rows[name].tolist()
        return [self._world._words[words][code] for code in values] if words else values
