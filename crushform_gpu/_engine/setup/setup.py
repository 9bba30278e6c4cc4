"""All that is fixed about a world."""

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._engine.setup.constants import build_constants
from crushform_gpu._engine.setup.settings import resolve_settings
from crushform_gpu._engine.setup.variants import Variants
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._inputs.population import Population
from crushform_gpu._tables.words import plan_words
from crushform_gpu.kernels.constants import Constants


class Setup:
    def __init__(self, plan: Plan, scenes: Array) -> None:
        self.plan = plan
        self.population = Population(plan, scenes)
        self.words = plan_words(plan)
        self.constants = self._draw_settings()

    def _draw_settings(self) -> Constants:
        population, variants = self.population, Variants(self.population)
        self.settings, self._variant = resolve_settings(variants, self.words), variants.of_scene
        kinds = np.int32(len(self.plan.kinds))
        self.definition = self._variant[population.local_scene] * kinds + population.kind  # by vehicle
        return build_constants(population, variants)

    def redraw_settings(self) -> None:
        """After the plan's seeds have changed. Every system holds the constants, so they change in place."""
        vars(self.constants).update(vars(self._draw_settings()))

    def species(self, trunks: Array) -> Array:
        """Each trunk's row in the tables of species."""
        scene, tree = np.divmod(trunks, max(1, self.plan.tree_count))
        return self._variant[scene] * len(self.plan.species) + self.plan.tree_species[tree]

    def seconds(self, step: int) -> float:
        """Rounded, so that 6 steps of 1/60 s read as 0.1."""
        return round(step * self.plan.step_seconds, 9)


def unit_rows(vehicles: Array, slots: int) -> Array:
    """The rows of all these vehicles' panes or parts, vehicle by vehicle."""
    return (vehicles[:, None] * np.int32(slots) + np.arange(slots, dtype=np.int32)).ravel()
