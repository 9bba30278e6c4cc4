"""A simulation that plays recorded inputs again, and may join late. Importing this imports Taichi."""

from collections.abc import Callable

import numpy as np

from crushform_gpu._arrays import Array, Columns, concatenate, take
from crushform_gpu._engine.inputs.journal import calls_in_order
from crushform_gpu._engine.simulation import Simulation
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._tables.columns import empty, typed
from crushform_gpu._tables.words import Event, Level


class Follower:
    def __init__(self, plan: Plan, scenes: Array, backend: str, first_step: int, hit_kinds: tuple[str, ...]) -> None:
        self.simulation = simulation = Simulation(plan, scenes, backend)
        simulation.setup.words["hit_kind"] = hit_kinds
        simulation.snapshot.hides_parts_before = simulation.frames.first_step = first_step
        self._first_step = first_step
        self._told: Columns | None = None

    def play(self, journal: dict[str, Columns], last_step: int, progress: Callable[[float], None]) -> None:
        """The scenario's own inputs come from its plan, and the Python API's from the journal."""
        simulation = self.simulation

        def advance(until_step: int) -> None:
            for _ in simulation.advance(until_step):
                progress(simulation.state.step / last_step)

        def reach(step: int) -> None:
            if self._told is None and step >= self._first_step:
                advance(self._first_step)
                self._told = self._levels()
            advance(step)

        for step, operation, rows in calls_in_order(journal, simulation.setup.population):
            reach(step)
            simulation.submit(operation, rows)
        reach(last_step)

    def _levels(self) -> Columns:
        """An event for each damaged pane. It has no tag, since it is no occasion for a sound."""
        setup = self.simulation.setup
        panes = concatenate(list(self.simulation.snapshot.blocks("panes", np.arange(len(setup.population.scenes)))))
        panes = take(panes, panes["level"] != Level.INTACT)
        count = len(panes["scene"])
        told = {name: np.zeros(count, column.dtype) for name, column in empty("events").items()}
        told |= {name: panes[name] for name in ("scene", "vehicle", "cause")}
        told |= {"unit": panes["pane"], "time": np.full(count, self.simulation.time), "tree": np.full(count, -1)}
        kind = np.where(panes["level"] == Level.BROKEN, Event.PANE_BROKEN, Event.PANE_CRACKED)
        return typed("events", told | {"kind": kind})

    def events(self) -> Columns:
        return concatenate(self.simulation.events.blocks())

    def forget_the_past(self) -> None:
        """Once played: the levels told on joining take the place of every earlier event."""
        setup = self.simulation.setup
        assert self._told is not None
        self.simulation.events.flush()
        rows = self.events()
        rows = concatenate([self._told, take(rows, setup.plan.step_of(rows["time"]) >= self._first_step)])
        self.simulation.events.replace_history(take(rows, np.lexsort((rows["scene"], rows["time"]))))
