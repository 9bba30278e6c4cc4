"""One batch of scenes, run to its end with checkpoints on the way. Importing this imports Taichi."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crushform_gpu._engine.simulation import Simulation
from crushform_gpu._engine.storage import saving
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._runfile.merging import REDO_ITS_SCENES
from crushform_gpu._runfile.opening import verified

DEFAULT_CHECKPOINT_SECONDS = 60.0
_WORK_PER_CHECKPOINT = 20  # by default, a run works at least this many times as long as its last checkpoint took


@dataclass
class Checkpointing:
    path: Path
    seconds: float | None  # None: the default
    should_stop: Callable[[], bool]
    before_writing: Callable[[], None] | None = None


def start(plan: Plan, batch: range, backend: str, checkpoint: Path | None = None) -> Simulation:
    """From the checkpoint, if one is given."""
    if checkpoint is None:
        return Simulation(plan, np.arange(batch.start, batch.stop), backend)
    with verified(checkpoint, REDO_ITS_SCENES) as file:
        return saving.restore(file, plan, backend)


def finish(
    simulation: Simulation, checkpointing: Checkpointing | None, progress: Callable[[float], None] | None = None
) -> bool:
    """Run to the end and return True; or, when asked to stop, write a checkpoint and return False."""
    last_step = simulation.setup.plan.last_step
    saved_at, saving_seconds = time.monotonic(), 0.0
    for _ in simulation.advance(last_step):
        if progress:
            progress(simulation.state.step / last_step)
        if checkpointing is None:
            continue
        interval = checkpointing.seconds
        if interval is None:
            interval = max(DEFAULT_CHECKPOINT_SECONDS, _WORK_PER_CHECKPOINT * saving_seconds)
        if checkpointing.should_stop() or time.monotonic() - saved_at >= interval:
            begun = time.monotonic()
            if checkpointing.before_writing:
                checkpointing.before_writing()
            saving.save_checkpoint(simulation, checkpointing.path)
            if checkpointing.should_stop():
                return False
            saved_at = time.monotonic()
            saving_seconds = saved_at - begun
    simulation.end()
    return True


def keep(simulation: Simulation, path: Path) -> None:
    """Write a finished batch, for the merge."""
    saving.save(simulation, path, complete=False, with_plan=False)
