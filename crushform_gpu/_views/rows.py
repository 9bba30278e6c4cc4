"""Choosing vehicles of a run, and reading their rows alone."""

import numpy as np

from crushform_gpu._arrays import Array, Columns
from crushform_gpu._errors import InputError
from crushform_gpu._runfile.run import Run
from crushform_gpu._tables.columns import HISTORY_TABLES, TABLES


def rows_of(run: Run, table: str, bodies: Array, time: float | None, only: tuple[str, ...] | None = None) -> Columns:
    """A table's coded rows for these bodies, with `body` added. Of `hits` and `events`, all up to the time."""
    population = run._population
    scenes = np.unique(population.scene[bodies])
    frame = run._frame(time, scenes)
    if table in HISTORY_TABLES:
        group, start = run._file[table], 0
        end = int(np.searchsorted(run._column(group, "time"), (run.time if frame is None else frame) + 1e-9))
    elif frame is None:
        group, start = run._file[f"final/{table}"], 0
        end = len(group["scene"])
    else:
        group = run._file[f"frames/{table}"]
        start, end = np.searchsorted(run._column(group, "time"), [frame - 1e-9, frame + 1e-9]).tolist()
    scene, vehicle = (run._column(group, name)[start:end] for name in ("scene", "vehicle"))
    found = np.flatnonzero(np.isin(scene, scenes) & (vehicle >= 0))
    body = population.bodies(scene[found], vehicle[found])
    is_asked = np.isin(body, bodies)
    found = found[is_asked] + start
    first, last = (int(found[0]), int(found[-1]) + 1) if len(found) else (0, 0)
    columns = {
        name: group[name][first:last][found - first].astype(TABLES[table][name].dtype) for name in only or TABLES[table]
    }
    return columns | {"body": body[is_asked]}


def vectors(columns: Columns, names: str) -> Array:
    """(n, k) float64 from k columns."""
    return np.stack([columns[name] for name in names.split()], axis=-1).astype(float)


def default_scene(run: Run, with_frames: bool) -> int:
    """The first scene, or the first that has frames."""
    recorded = run._file["frames/scenes"]
    return int(recorded[0] if with_frames and len(recorded) else run.scenes[0])


def bodies_of(run: Run, scene: int | None, vehicle: int | None) -> Array:
    """In order. None is every scene, or every vehicle."""
    for name, number in (("scene", scene), ("vehicle", vehicle)):
        if number is not None and abs(number) >= 1 << 31:
            raise InputError(f"unknown {name} {number}")
    bodies = run._population.select(scene, vehicle).ravel()
    return bodies[bodies >= 0]


def worst_first(run: Run, bodies: Array, time: float | None) -> Array:
    """Those of the bodies that are damaged: by deepest dent, then by what broke."""
    counts = ("parts_detached", "panes_broken", "panes_cracked")
    damage = rows_of(run, "damage", bodies, time, ("max_dent_cm", *counts))
    broken = vectors(damage, " ".join(counts)) @ [2, 2, 1]
    return damage["body"][np.lexsort([-broken, -damage["max_dent_cm"].round(1)])]


def name_of(run: Run, body: int) -> str:
    codes, names = run._population.names(np.array([body]))
    return str(names[codes[0]])


def frame_times(run: Run, scene: int) -> Array:
    """[s] every moment that the file holds of a scene: its frames, if it has any, and the end."""
    times = run.times if scene in run._file["frames/scenes"][()] else np.zeros(0)
    return np.append(times[times < run.time - run._plan.step_seconds / 2], run.time)
