"""What every system works on: the population, its settings, the device's tables, and the clock."""

from collections import Counter
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._engine.bodies import Bodies
from crushform_gpu._engine.boxes import Boxes
from crushform_gpu._engine.definitions import Definitions
from crushform_gpu._engine.events import Events
from crushform_gpu._engine.lattices import Lattices
from crushform_gpu._engine.state import Stateful
from crushform_gpu._engine.values import Values
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._inputs.population import Population
from crushform_gpu._tables.words import plan_words
from crushform_gpu.kernels.boxes import read_boxes
from crushform_gpu.kernels.memory import Table
from crushform_gpu.kernels.rows import Part


class Stage(Stateful):
    """The lattices are state too, but a saved run already holds them under /final."""

    STATE = ("step", "bodies", "parts", "events", "epoch", "repairs", "version", "tally")

    def __init__(self, plan: Plan, scenes: Array) -> None:
        self.plan = plan
        self.population = population = Population(plan, scenes)
        self.words = plan_words(plan)
        self.values = Values(population)
        self.pane_slots, self.part_slots = self.values.pane_slots, self.values.part_slots
        self.definitions = Definitions(self.values)
        self.boxes = Boxes(self.values, self.definitions)
        self.lattices = Lattices(population)
        self.bodies = Bodies(population, self.values)
        self.parts = Table(population.count * self.part_slots, Part.WIDTH)
        self.events = Events(population)
        self.step = 0
        self.epoch = np.zeros(population.count, np.int32)  # counts repairs and resets, which void a body's timers
        self.repairs = np.zeros(
            population.count, np.int32
        )  # since its scene began, so that a pane breaks anew each time
        self.version = np.zeros(population.count, np.int32)  # counts changes of its lattice
        self.tally: Counter[str] = Counter()  # for the run's summary
        self._unit_codes = {
            units: self._codes_of(units, slots)
            for units, slots in (("panes", self.pane_slots), ("parts", self.part_slots))
        }

    @property
    def time(self) -> float:
        """[s] rounded, so that 6 steps of 1/60 s read as 0.1."""
        return round(self.step * self.plan.step_seconds, 9)

    def _codes_of(self, units: str, slots: int) -> Array:
        codes = np.zeros((len(self.plan.kinds), slots), np.int16)
        for number, kind in enumerate(self.plan.kinds):
            names = [unit.name for unit in getattr(kind.model, units)]
            codes[number, : len(names)] = [self.words["unit"].index(name) for name in names]
        return codes

    def unit_code(self, units: str, bodies: Array, number: Array) -> Array:
        """The code of the name of each body's pane or part."""
        return self.of_kind(self._unit_codes[units], bodies, number)

    def of_kind(self, table: Array, bodies: Array, number: Array) -> Array:
        """table[each body's kind, number]."""
        return table[0].take(number, axis=0) if len(table) == 1 else table[self.population.kind.take(bodies), number]

    def tag(self, name: str, bodies: Array, units: Any = 0) -> Array:
        return self.values.at(name, bodies, units, lambda values: self.words["tag"].index(values[name]))

    def read_boxes(self, bodies: Array, first: Any, count: Any) -> Array:
        """(n, most boxes, 2): the max and mean [cm] of `count` boxes from slot `first` on, for each body."""
        readings = np.zeros((len(bodies), int(np.max(count, initial=1)), 2), np.float32)
        asked = np.stack(np.broadcast_arrays(bodies, first, count), axis=1).astype(np.int32)
        for page, places, starts in self.lattices.by_page(bodies):
            found = np.empty((len(places), readings[0].size), np.float32)
            read_boxes(
                page.data, starts, asked[places], found, self.bodies.vehicles.data, self.boxes.rows, self.boxes.nodes
            )
            readings[places] = found.reshape(len(places), -1, 2)
        return readings

    def unit_rows(self, bodies: Array, slots: int) -> Array:
        """The rows of all these bodies' panes or parts, body by body."""
        return (bodies[:, None] * np.int32(slots) + np.arange(slots, dtype=np.int32)).ravel()
