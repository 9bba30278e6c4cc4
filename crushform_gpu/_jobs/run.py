"""A whole run, from a scenario to its file."""

import os
from collections.abc import Callable
from pathlib import Path

from crushform_gpu._files import check_output
from crushform_gpu._inputs.budget import require_memory
from crushform_gpu._inputs.checks import checked_plan
from crushform_gpu._inputs.scenario import Scenario


def run(
    scenario: Scenario,
    output: str | os.PathLike[str],
    *,
    backend: str = "auto",
    force: bool = False,
    progress: Callable[[float], None] | None = None,
) -> dict[str, int]:
    """Run a scenario to its end and write the run file. Returns the counts that its summary reports."""
    check_output(Path(output), force)
    plan = checked_plan(scenario)
    require_memory(plan, plan.scene_count)
    from crushform_gpu._engine import saving
    from crushform_gpu._engine.simulation import Simulation

    simulation = Simulation(plan, None, backend)
    for _ in simulation.advance(plan.last_step):
        if progress:
            progress(simulation.stage.step / plan.last_step)
    simulation.end()
    saving.save(simulation, Path(output))
    return saving.counts_of(simulation)
