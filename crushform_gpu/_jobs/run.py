"""A whole run, from a scenario to its file."""

import json
import logging
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from crushform_gpu._errors import InputError, shown
from crushform_gpu._files import check_output, claimed, require_disk, usable_path
from crushform_gpu._inputs.budget import least_bytes, least_frame_bytes, require_frames, require_memory
from crushform_gpu._inputs.checks import checked_plan
from crushform_gpu._inputs.scenario import Scenario
from crushform_gpu._jobs.checkpoints import CheckpointFolder, batch_path
from crushform_gpu._jobs.dealing import Dealer, deal, start_differs_by_scene
from crushform_gpu._jobs.options import Options
from crushform_gpu._jobs.stopping import StopRequest, stop_requests
from crushform_gpu._runfile.merging import merge
from crushform_gpu._runfile.opening import open_file
from crushform_gpu._settings.layers import is_path
from crushform_gpu.kernels import resources

_WORKER_BYTES = 384 << 20  # a process with Dask, Taichi and its kernels, and room for a batch
_log = logging.getLogger("crushform_gpu")


def run(
    scenario: Scenario,
    output: str | os.PathLike[str],
    *,
    backend: str = "auto",
    force: bool = False,
    resume: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    batch_scenes: int | None = None,
    checkpoint_seconds: float | None = None,
    progress: Callable[[float], None] | None = None,
) -> dict[str, int]:
    """Run a scenario to its end and write the run file. Returns the counts that its summary reports.

    Scenes run in as few batches as fit in memory, each of at most `batch_scenes`: here, on `workers` local processes,
    or on the Dask cluster at `scheduler`. `resume` goes on from the checkpoints in `<output>.checkpoint`.
    `progress` is called with the share done, 0 to 1.
    """
    if not isinstance(scenario, Scenario):
        raise InputError(f"run takes a Scenario, not {shown(scenario)}; load_scenario reads one from a file")
    path = usable_path(output)
    options = Options(backend, workers, scheduler, batch_scenes, checkpoint_seconds, progress or (lambda _: None))
    options.check()
    check_output(path, force or resume)
    _refuse_own_input(scenario, path)
    plan = checked_plan(scenario, "auto" if scheduler else backend)  # a cluster may have GPUs that this machine lacks
    require_frames(plan, plan.last_step)
    if scheduler is None:
        require_memory(plan, 1)
    with claimed(path):
        folder = CheckpointFolder(path, plan)
        if _has_work_left(folder, backend, force, resume):
            require_disk(path, least_frame_bytes(plan, plan.last_step), InputError)
            try:
                with stop_requests() as stop:
                    _run_and_write(folder, options, stop)
            except BaseException:
                folder.remove_if_empty()
                raise
        folder.remove()
        options.progress(1.0)
        with open_file(path) as file:
            return json.loads(file["counts"][()])


def _refuse_own_input(scenario: Scenario, output: Path) -> None:
    """`force` replaces an earlier result, never a file that the scenario names."""
    if not output.exists():
        return
    names = [scenario.source, scenario.hits, scenario.profile]
    names += [name for fleet in scenario.fleet for name in (*fleet.model, fleet.profile)]
    names += [tree.species for tree in scenario.tree]
    if traffic := scenario.traffic:
        names += [*traffic.collisions, *traffic.tracks, *traffic.routes]
        names += [vehicle_type.model for vehicle_type in traffic.types.values()]
    for name in filter(None, names):
        if is_path(name) and usable_path(name).exists() and output.samefile(name):  # a reader refuses a missing one
            raise InputError(f"{output} is an input of this run; choose another name for the output")


def _has_work_left(folder: CheckpointFolder, backend: str, force: bool, resume: bool) -> bool:
    """Refuses to lose a checkpoint or an output unasked."""
    resumes = resume and folder.holds_work
    if resumes:
        force |= folder.take_over()
    elif folder.holds_work and not force:
        raise InputError(
            f"{folder.path} holds an unfinished run; go on with --resume (resume=True), or discard it with --force"
        )
    if resume and folder.output.exists() and folder.output_is_whole(backend, force):
        return False
    check_output(folder.output, force)
    if resume and not resumes:
        _log.warning(f"{folder.output} has no checkpoint, so it runs from the start")
    return True


def _run_and_write(folder: CheckpointFolder, options: Options, stop: StopRequest) -> None:
    if options.workers:
        each = _WORKER_BYTES + least_bytes(folder.plan, 1)
        options = replace(options, workers=resources.fitting_workers(options.workers, each) or None)
    if options.uses_cluster:
        from crushform_gpu._jobs.cluster import run_on_cluster

        run_on_cluster(folder, options, stop)
    else:
        _run_here(folder, options, stop)
    if done := folder.batches("done"):  # a lone batch has gone straight to the output
        batches = [batch_path(folder.path, scenes, "done") for scenes in done]
        merge(folder.plan, batches, folder.output, stop.honour, folder.begun_by)


def _run_here(folder: CheckpointFolder, options: Options, stop: StopRequest) -> None:
    from crushform_gpu._engine.device import kept_tiles
    from crushform_gpu._engine.storage import saving
    from crushform_gpu._jobs import batch
    from crushform_gpu.kernels import runtime

    plan, backend = folder.plan, runtime.start(options.backend)
    folder.run_on(backend)
    done = folder.batches("done")
    begun = [scenes for scenes in folder.batches("checkpoint") if scenes not in done]
    room = resources.Room.within(resources.pools(backend))  # read once: later batches use the first's memory again
    is_doubtful = not folder.is_begun and start_differs_by_scene(plan)
    for scenes in deal(plan, room, options.batch_scenes, [])[1:] if is_doubtful else ():
        stop.honour()
        batch.start(plan, scenes, backend)  # refuses overlaps; the first batch does so as it starts

    def run_batch(scenes: range, scenes_done: int) -> None:
        checkpoint = batch_path(folder.path, scenes, "checkpoint")
        simulation = batch.start(plan, scenes, backend, checkpoint if scenes in begun else None)
        has_ended = batch.finish(
            simulation,
            batch.Checkpointing(checkpoint, options.checkpoint_seconds, stop.is_made, folder.prepare),
            lambda share: options.progress((scenes_done + share * len(scenes)) / plan.scene_count),
        )
        if not has_ended:
            stop.honour()
        elif len(scenes) == plan.scene_count:
            saving.save(simulation, folder.output, attributes=folder.begun_by)
        else:
            folder.prepare()
            batch.keep(simulation, batch_path(folder.path, scenes, "done"))
            checkpoint.unlink(missing_ok=True)

    dealer, scenes_done = Dealer(plan, options.batch_scenes, done, begun), sum(map(len, done))
    while dealer:
        scenes = dealer.next_batch(room)
        try:
            run_batch(scenes, scenes_done)
        except MemoryError as error:
            if len(scenes) == 1:
                raise
            dealer.halve(scenes, error, batch_path(folder.path, scenes, "checkpoint") if folder.is_begun else None)
            continue
        scenes_done += len(scenes)
        options.progress(scenes_done / plan.scene_count)
        if len(scenes) < plan.scene_count:
            stop.honour()
    if folder.is_begun:
        kept_tiles.release()  # the merge needs the room
