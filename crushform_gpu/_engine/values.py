"""Settings as arrays. Scenes with equal drawn and swept values share a variant; a definition is a variant of a kind."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._inputs.kinds import Values as Resolved
from crushform_gpu._inputs.population import Population
from crushform_gpu._settings.draws import Draw


class Values:
    def __init__(self, population: Population) -> None:
        self.plan = plan = population.plan
        first: Array = np.zeros(1, int)
        variant: Array = np.zeros(len(population.scenes), np.int32)
        if plan.setting_draws:
            drawn = np.stack([plan.in_scenes(draw, population.scenes) for draw in plan.setting_draws], axis=1)
            _, first, variant = np.unique(drawn, axis=0, return_index=True, return_inverse=True)
        self._sample_scenes = population.scenes[first]
        self.variant = variant.ravel().astype(np.int32)  # of each scene
        self.variant_count, self.kind_count = len(first), len(plan.kinds)
        self.definition = (
            self.variant[population.local_scene] * np.int32(self.kind_count) + population.kind
        )  # of each body
        self.pane_slots = max(1, *(len(kind.panes) for kind in plan.kinds))
        self.part_slots = max(1, *(len(kind.parts) for kind in plan.kinds))
        self._kind = population.kind
        self._tables: dict[str, Array] = {}
        self._lookups: dict[str, Callable[[Array, Any], Array]] = {}

    def in_variants(self, values: Sequence[Any]) -> Array:
        """(variants, len(values)) of resolved values. Where none is drawn it is a broadcast, and costs no memory."""
        if any(isinstance(value, Draw) for value in values):
            return np.stack([self.plan.in_scenes(value, self._sample_scenes) for value in values], axis=1)
        return np.broadcast_to(np.array(values), (self.variant_count, len(values)))

    def table(self, name: str, derive: Callable[[Resolved], Any] | None = None) -> Array:
        """(variants, kinds x units). `derive` makes a number from a unit's settings; `name` then gives its group."""
        if name not in self._tables:
            group = name.partition(".")[0]
            slots = {"glass": self.pane_slots, "hinge": self.part_slots}.get(group, 1)
            units = [
                {"glass": kind.panes, "hinge": kind.parts}.get(group, (self.plan.values | kind.values,))
                for kind in self.plan.kinds
            ]
            listed = [[derive(unit) if derive else unit[name] for unit in kind] for kind in units]
            filler = next((value for kind in listed for value in kind), 0)
            self._tables[name] = self.in_variants([v for kind in listed for v in kind + [filler] * (slots - len(kind))])
        return self._tables[name]

    def of_definitions(self, name: str) -> Array:
        """(definitions, units)."""
        return self.table(name).reshape(self.variant_count * self.kind_count, -1)

    def at(self, name: str, bodies: Array, units: Any = 0, derive: Callable[[Resolved], Any] | None = None) -> Array:
        """A setting of these bodies, or of a pane or part of each."""
        if name not in self._lookups:
            self._lookups[name] = self._lookup(self.table(name, derive))
        return self._lookups[name](bodies, units)

    def _lookup(self, table: Array) -> Callable[[Array, Any], Array]:
        """The quickest way to read a table, chosen once: a step with a crash reads dozens of settings."""
        slots, definition, kind = table.shape[1] // self.kind_count, self.definition, self._kind
        if table.strides[0] and self.variant_count > 1:
            return lambda bodies, units: table.take(definition.take(bodies).astype(np.intp) * slots + units)
        row = table[0]
        if (row == row[0]).all():
            constant = np.broadcast_to(row[0], 1 << 31)
            return lambda bodies, _: constant[: len(bodies)]
        if self.kind_count == 1:
            return lambda _, units: row.take(units)
        return lambda bodies, units: row.take(kind.take(bodies) * slots + units)

    def in_scenes(self, name: str, local_scenes: Array) -> Array:
        """A `world` or `shards` setting."""
        return self.table(name)[self.variant[local_scenes], 0]
