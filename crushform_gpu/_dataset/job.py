"""`crushform dataset`: labelled pictures of every damaged vehicle."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._dataset.folder import Folder, Recipe, stem_of
from crushform_gpu._errors import InputError
from crushform_gpu._files import check_output, claimed, require_disk, unwritable
from crushform_gpu._jobs.stopping import Stopped, stop_requests
from crushform_gpu._runfile.faults import unblamed
from crushform_gpu._runfile.run import Run
from crushform_gpu._runfile.summary import counted
from crushform_gpu._views.export import bodies_at
from crushform_gpu._views.opening import FilePath, check_types, opened, output_path
from crushform_gpu._views.rows import worst_first
from crushform_gpu._views.shot import pixels_of

MAX_VIEWS, MAX_WORKERS = 1000, 256
_PICTURES_A_CHUNK = 32
_BYTES_A_PIXEL = 0.6  # a low guess at a picture's files, which take 0.85 at 512 pixels


def dataset(
    run: Run | FilePath,
    output: FilePath,
    *,
    views: int = 4,
    size: int | str | tuple[int, int] = 512,
    scene: int | None = None,
    vehicle: int | None = None,
    time: float | None = None,
    seed: int | None = None,
    undamaged: bool = False,
    workers: int = 1,
    force: bool = False,
    progress: Callable[[float], None] | None = None,
) -> str:
    """Write labelled pictures, as `crushform dataset` does. Returns what it prints. `progress` gets the share done."""
    for name, number, least, most in (
        ("views", views, 1, MAX_VIEWS),
        ("workers", workers, 1, MAX_WORKERS),
        ("seed", 0 if seed is None else seed, 0, 2**63 - 1),
    ):
        if not (isinstance(number, int | np.integer) and least <= number <= most):
            raise InputError(f"--{name} takes a whole number from {least} to {most:,}, not {number!r}")
    check_types(Callable, "a function of the share done", progress=progress)
    folder, pixels = Folder(output_path(output)), pixels_of(size)
    with opened(run, output) as source:
        if not folder.path.exists():
            check_output(folder.path, force)
        elif not folder.path.is_dir():
            raise InputError(f"{folder.path}: this is a file; name a folder")
        bodies = np.sort(worst_first(source, bodies_at(source, scene, vehicle, time), time))
        if not len(bodies):
            raise InputError("there is no damaged vehicle to draw")
        recipe = Recipe(
            run=source._file.source.identity(),
            version=version("crushform-gpu"),
            views=int(views),
            size=pixels,
            scene=None if scene is None else int(scene),
            vehicle=None if vehicle is None else int(vehicle),
            time=source._frame(time, None),
            seed=int(source._file.attrs["seed"] if seed is None else seed),
            undamaged=bool(undamaged),
        )
        if not force:
            folder.check(recipe)
        try:
            with stop_requests() as request:

                def after_each(share: float) -> None:
                    unblamed(progress)(share)
                    if request.is_made():
                        raise Stopped(request.signal_number, "stopped; the same command goes on from here")

                return _write(source, bodies, folder, recipe, int(workers), force, after_each)
        except OSError as error:
            raise unwritable(folder.path, error, "the same command goes on from here") from None


def _write(
    run: Run,
    bodies: Array,
    folder: Folder,
    recipe: Recipe,
    workers: int,
    force: bool,
    progress: Callable[[float], None],
) -> str:
    from crushform_gpu._dataset.coco import CATEGORIES  # it imports Taichi, which a refusal need not wait for

    places = zip(run._population.scene[bodies].tolist(), run._population.vehicle[bodies].tolist(), strict=True)
    stems = [stem_of(*place) for place in places]
    what = f"{counted(len(bodies) * recipe.views, 'picture')} of {counted(len(bodies), 'vehicle')}"
    if not folder.path.exists():
        require_disk(folder.path, _least_bytes(len(bodies), recipe), InputError)
        folder.path.mkdir()
    with claimed(folder.annotations):
        if folder.annotations.is_file() and not force:
            folder.check_whole(stems, recipe)
            return f"{folder.path} already has these {what}"
        finished = folder.finished(recipe)
        left = bodies[[stem not in finished for stem in stems]]
        require_disk(folder.annotations, _least_bytes(len(left), recipe), InputError)
        folder.begin(recipe)
        done = kept = len(bodies) - len(left)
        for count in _drawn(run, left, folder, recipe, workers):
            done += count
            progress(done / len(bodies))
        info = {"description": "Damaged vehicles, drawn and labelled by crushform-gpu", **asdict(recipe)}
        counts = folder.finish(stems, {"info": info, "licenses": [], "categories": CATEGORIES})
    damage = [f"{counts[each['id']]:,} {each['name']}" for each in CATEGORIES if each["supercategory"] == "damage"]
    earlier = f", going on from {kept:,}" if kept else ""
    return f"wrote {what} in {folder.path}{earlier}\nlabelled: {', '.join(damage)}"


def _least_bytes(vehicles: int, recipe: Recipe) -> float:
    return vehicles * recipe.views * recipe.size[0] * recipe.size[1] * _BYTES_A_PIXEL


def _drawn(run: Run, bodies: Array, folder: Folder, recipe: Recipe, workers: int) -> Iterator[int]:
    """Yields numbers of vehicles as they are finished."""
    from crushform_gpu._dataset.shooting import Shooting
    from crushform_gpu._dataset.workers import in_workers

    bodies = bodies[np.argsort(run._population.kind[bodies], kind="stable")]  # a model is prepared once
    size = max(1, min(_PICTURES_A_CHUNK // recipe.views, len(bodies) // (10 * workers)))
    chunks = [bodies[first : first + size] for first in range(0, len(bodies), size)]
    if workers > 1 and chunks:
        return in_workers(Path(run._path).absolute(), folder.path.absolute(), recipe, chunks, workers)
    return map(Shooting(run, folder, recipe).write, chunks)
