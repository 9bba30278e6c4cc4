"""A simulation that plays recorded inputs again, and may join late. Importing this imports Taichi."""

from collections.abc import Callable, Iterator

import numpy as np

from crushform_gpu._arrays import Array, Columns, concatenate, take
from crushform_gpu._engine.frames import Frames
from crushform_gpu._engine.journal import calls_in_order
from crushform_gpu._engine.simulation import Simulation
from crushform_gpu._engine.snapshot import Snapshot
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._tables.columns import empty, typed
from crushform_gpu._tables.words import Event, Fate, Level


class _LateSnapshot(Snapshot):
    """Shows parts that came off before a step as hidden. They still fall unseen, so nothing else changes."""

    def __init__(self, simulation: Simulation, first_step: int) -> None:
        parts = simulation.hits, simulation.glass, simulation.hinges, simulation.shards, simulation.trees
        super().__init__(simulation.stage, *parts)
        self._first_step = first_step

    def blocks(self, table: str, local_scenes: Array, only: tuple[str, ...] | None = None) -> Iterator[Columns]:
        for block in super().blocks(table, local_scenes, only):
            yield self._with_hidden(block) if table == "parts" else block

    def _with_hidden(self, parts: Columns) -> Columns:
        stage = self._stage
        gone = self._hinges.lost.shapes.rows(lambda block: block["step"] < self._first_step)
        if not gone:
            return parts
        body, part = np.divmod(gone["row"].astype(np.int64), stage.part_slots)
        shown = stage.population.bodies(parts["scene"], parts["vehicle"]).astype(np.int64)
        is_gone = np.isin(shown << 16 | parts["part"], body << 16 | stage.unit_code("parts", body, part))
        return parts | {"phase": np.where(is_gone, Fate.HIDDEN, parts["phase"]).astype(parts["phase"].dtype)}


class Follower:
    def __init__(self, plan: Plan, scenes: Array, backend: str, first_step: int, hit_kinds: tuple[str, ...]) -> None:
        self.simulation = simulation = Simulation(plan, scenes, backend)
        simulation.stage.words["hit_kind"] = hit_kinds
        simulation.snapshot = _LateSnapshot(simulation, first_step)
        simulation.frames = Frames(simulation.stage, simulation.snapshot, simulation.hinges.lost, first_step)
        self._first_step = first_step
        self._told: Columns | None = None

    def play(self, journal: dict[str, Columns], last_step: int, progress: Callable[[float], None]) -> None:
        """The scenario's own inputs come from its plan, and the Python API's from the journal."""
        simulation = self.simulation

        def advance(until_step: int) -> None:
            for _ in simulation.advance(until_step):
                progress(simulation.stage.step / last_step)

        def reach(step: int) -> None:
            if self._told is None and step >= self._first_step:
                advance(self._first_step)
                self._told = self._levels()
            advance(step)

        for step, operation, rows in calls_in_order(journal, simulation.stage.population):
            reach(step)
            simulation.submit(operation, rows)
        reach(last_step)

    def _levels(self) -> Columns:
        """An event for each damaged pane. It has no tag, since it is no occasion for a sound."""
        stage = self.simulation.stage
        panes = concatenate(list(self.simulation.snapshot.blocks("panes", np.arange(len(stage.population.scenes)))))
        panes = take(panes, panes["level"] != Level.INTACT)
        count = len(panes["scene"])
        told = {name: np.zeros(count, column.dtype) for name, column in empty("events").items()}
        told |= {name: panes[name] for name in ("scene", "vehicle", "cause")}
        told |= {"unit": panes["pane"], "time": np.full(count, stage.time), "tree": np.full(count, -1)}
        kind = np.where(panes["level"] == Level.BROKEN, Event.PANE_BROKEN, Event.PANE_CRACKED)
        return typed("events", told | {"kind": kind})

    def events(self) -> Columns:
        stage = self.simulation.stage
        return concatenate(stage.events.blocks(stage.time))

    def forget_the_past(self) -> None:
        """Once played: the levels told on joining take the place of every earlier event."""
        stage = self.simulation.stage
        assert self._told is not None
        stage.events.flush(stage.time)
        rows = self.events()
        rows = concatenate([self._told, take(rows, stage.plan.step_of(rows["time"]) >= self._first_step)])
        stage.events.history.blocks = [take(rows, np.lexsort((rows["scene"], rows["time"])))]
        stage.events.counts = np.bincount(rows["kind"], minlength=len(Event))
