"""All that is fixed about a world."""

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._engine.setup.constants import build_constants
from crushform_gpu._engine.setup.settings import resolve_settings
from crushform_gpu._engine.setup.variants import Variants
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._inputs.population import Population
from crushform_gpu._tables.words import plan_words


class Setup:
    def __init__(self, plan: Plan, scenes: Array) -> None:
        self.plan = plan
        self.population = population = Population(plan, scenes)
        self.words = plan_words(plan)
        variants = Variants(population)
        self.constants = build_constants(population, variants)
        self.settings = resolve_settings(variants, self.words)
        self._variant = variants.of_scene
        self.definition = (
            self._variant[population.local_scene] * np.int32(len(plan.kinds)) + population.kind
        )  # by vehicle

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
