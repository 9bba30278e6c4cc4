"""Settings as arrays. Scenes with equal drawn and swept values share a variant; a definition is a variant of a kind."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._inputs.kinds import Values
from crushform_gpu._inputs.population import Population
from crushform_gpu._settings.draws import Draw
from crushform_gpu.kernels.records import Record

Source = str | Callable[[Values], Any]  # a setting's name, or how to make a value from a unit's settings


class Variants:
    def __init__(self, population: Population) -> None:
        self.plan = plan = population.plan
        first: Array = np.zeros(1, int)
        variant: Array = np.zeros(len(population.scenes), np.int32)
        if plan.setting_draws:
            drawn = np.stack([plan.in_scenes(draw, population.scenes) for draw in plan.setting_draws], axis=1)
            _, first, variant = np.unique(drawn, axis=0, return_index=True, return_inverse=True)
        self._sample_scenes, self.count = population.scenes[first], len(first)
        self.of_scene = variant.ravel().astype(np.int32)
        self.pane_slots = max(1, *(len(kind.panes) for kind in plan.kinds))
        self.part_slots = max(1, *(len(kind.parts) for kind in plan.kinds))
        shared = [plan.values | kind.values for kind in plan.kinds]
        # The settings of each unit, by kind and slot. None stands in a slot that a kind does not use.
        self.vehicles: list[Values | None] = list(shared)
        self.panes = _in_slots([[own | pane for pane in k.panes] for own, k in zip(shared, plan.kinds, strict=True)])
        self.parts = _in_slots([[own | part for part in k.parts] for own, k in zip(shared, plan.kinds, strict=True)])
        self.species: list[Values | None] = [species.values for species in plan.species]

    def of(self, values: Sequence[Any]) -> Array:
        """(variants, len(values)) of resolved values. Where none is drawn it is a broadcast, and costs no memory."""
        if any(isinstance(value, Draw) for value in values):
            return np.stack([self.plan.in_scenes(value, self._sample_scenes) for value in values], axis=1)
        return np.broadcast_to(np.array(values), (self.count, len(values)))

    def table(self, units: list[Values | None], source: Source) -> Array:
        """(variants, units)."""
        return self.of([0 if own is None else own[source] if isinstance(source, str) else source(own) for own in units])

    def rows(self, record: type[Record], units: list[Values | None], **columns: Any) -> Array:
        """(variants, units) records, with the fields that name a setting, and these."""
        rows = record.rows(self.count * len(units)).reshape(self.count, len(units))
        for name, field in record.fields.items():
            if field.setting:
                rows[name] = self.table(units, field.setting)
        for name, values in columns.items():
            rows[name] = values
        return rows


def _in_slots(units: list[list[Values]]) -> list[Values | None]:
    slots = max(1, *map(len, units))
    return [own[slot] if slot < len(own) else None for own in units for slot in range(slots)]
