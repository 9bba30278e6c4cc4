"""Choosing vehicles of a run, and reading their rows alone."""

from numbers import Real

import numpy as np

from crushform_gpu._arrays import Array, Columns, take
from crushform_gpu._errors import InputError
from crushform_gpu._runfile.later_columns import read_column
from crushform_gpu._runfile.run import Run
from crushform_gpu._tables.columns import HISTORY_TABLES, TABLES
from crushform_gpu._views.opening import check_types

UNIT_COUNTS = ("panes_cracked", "panes_broken", "parts_jammed", "parts_swinging", "parts_detached")
WORST_RULE = (
    "the deepest dent, to the millimetre; then the most panes broken and parts off; then the most panes cracked and "
    "parts loose or jammed; then the greatest speed change; then the lowest scene and vehicle number"
)
_READINGS = ("hits", "max_delta_v", "max_dent_cm", "injury_risk")
_LATTICES_A_READ = 256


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

    def read(name: str) -> Array:
        with run._file.blamed():
            return group[name][first:last][found - first].astype(TABLES[table][name].dtype)

    columns = {name: read_column(table, name, name in group, read) for name in only or TABLES[table]}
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
    check_types(Real, "its number", scene=scene, vehicle=vehicle)
    for name, number in (("scene", scene), ("vehicle", vehicle)):
        if number is not None and abs(number) >= 1 << 31:
            raise InputError(f"unknown {name} {number}")
    bodies = run._population.select(scene, vehicle).ravel()
    return bodies[bodies >= 0]


def damage_of(run: Run, bodies: Array, time: float | None) -> Columns:
    """The readings and `UNIT_COUNTS` of those bodies that have a `damage` row, in order, with `is_damaged`.

    A vehicle that was hit to no effect has a row, and is not damaged. One with only scratches is.
    """
    damage = rows_of(run, "damage", bodies, time, (*_READINGS, *(name for name in UNIT_COUNTS if "jam" not in name)))
    parts = rows_of(run, "parts", bodies, time, ("jammed",))
    owners = np.searchsorted(damage["body"], parts["body"][parts["jammed"]])
    damage["parts_jammed"] = np.bincount(owners, minlength=len(damage["body"]))
    is_damaged = np.any([damage[name] > 0 for name in ("max_dent_cm", *UNIT_COUNTS)], axis=0)
    is_damaged[~is_damaged] = _are_marked(run, damage["body"][~is_damaged], time)
    return damage | {"is_damaged": is_damaged}


def _are_marked(run: Run, bodies: Array, time: float | None) -> Array:
    """Whether each body's lattice has a scratch, or a dent that fell between the samples of `max_dent_cm`."""
    if not len(bodies):
        return np.zeros(0, bool)
    population, marked = run._population, [bodies[:0]]
    frame = run._frame(time, np.unique(population.scene[bodies]))
    for group in run._file.get("final/lattice" if frame is None else "frames/lattice", {}).values():
        if "scene" not in group:
            continue
        end = None if frame is None else np.searchsorted(run._column(group, "time"), frame + 1e-9)
        owners = population.bodies(run._column(group, "scene")[:end], run._column(group, "vehicle")[:end])
        latest = len(owners) - 1 - np.unique(owners[::-1], return_index=True)[1]
        rows = np.sort(latest[np.isin(owners[latest], bodies)])
        for block in (rows[first : first + _LATTICES_A_READ] for first in range(0, len(rows), _LATTICES_A_READ)):
            is_marked = group["scratch"][block].any(axis=(1, 2, 3))
            if not is_marked.all():
                is_marked |= group["displacement"][block].any(axis=(1, 2, 3, 4))
            marked.append(owners[block[is_marked]])
    return np.isin(bodies, np.concatenate(marked))


def ranked(damage: Columns) -> Columns:
    """The damaged ones among the rows of `damage_of`, in the order of `WORST_RULE`."""
    damage = take(damage, damage["is_damaged"])
    lost = damage["panes_broken"] + damage["parts_detached"]
    harmed = damage["panes_cracked"] + damage["parts_swinging"] + damage["parts_jammed"]
    dent = damage["max_dent_cm"].astype(float).round(1)
    return take(damage, np.lexsort([damage["body"], -damage["max_delta_v"], -harmed, -lost, -dent]))


def worst_first(run: Run, bodies: Array, time: float | None) -> Array:
    """Those of the bodies that are damaged, in the order of `WORST_RULE`."""
    return ranked(damage_of(run, bodies, time))["body"]


def name_of(run: Run, body: int) -> str:
    codes, names = run._population.names(np.array([body]))
    return str(names[codes[0]])


def frame_times(run: Run, scene: int) -> Array:
    """[s] every moment that the file holds of a scene: its frames, if it has any, and the end."""
    times = run.times if scene in run._file["frames/scenes"][()] else np.zeros(0)
    return np.append(times[times < run.time - run._plan.step_seconds / 2], run.time)
