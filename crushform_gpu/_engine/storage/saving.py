"""A simulation into a run file, a slice at a time; and back, if the file holds its state."""

import json
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from crushform_gpu._arrays import Array, Columns, rows_within
from crushform_gpu._engine.simulation import Simulation
from crushform_gpu._engine.storage import checkpoint, format_1
from crushform_gpu._engine.stored import Mismatch, Stored
from crushform_gpu._errors import InputError
from crushform_gpu._files import require_disk
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._inputs.population import Population
from crushform_gpu._runfile.datasets import FORMAT_VERSION, append, append_table, gathered, write_arrays
from crushform_gpu._runfile.faults import damaged
from crushform_gpu._runfile.stored_plan import write_plan
from crushform_gpu._runfile.writing import writing
from crushform_gpu._tables.columns import STATE_TABLES, empty
from crushform_gpu._tables.reader import scene_values
from crushform_gpu._tables.words import Event
from crushform_gpu.kernels import runtime
from crushform_gpu.kernels.lattice import TILE

_UNITS = {"displacement": "cm", "values": "cm", "time": "s"}
_BODIES_A_SLICE = 1 << 14
_NAMES_A_SLICE = 1 << 20
_SLICE_BYTES = 1 << 24


def save(
    simulation: Simulation,
    path: Path,
    *,
    complete: bool = True,
    with_state: bool = False,
    with_plan: bool = True,
    attributes: Mapping[str, Any] | None = None,
) -> None:
    """A batch of a larger run leaves out the plan, which the merged file holds once."""
    require_disk(path, _lattice_bytes(simulation))
    with writing(path) as file:
        if with_plan:
            write_plan(file, simulation.setup.plan)
        write_results(file, simulation)
        if with_state and simulation.is_whole:
            write_arrays(file.create_group("state"), checkpoint.saved(simulation))
        file.attrs.update({"complete": complete, **(attributes or {})})


def save_checkpoint(simulation: Simulation, path: Path) -> None:
    """Only what `restore` reads: no plan, and no tables."""
    require_disk(path, _lattice_bytes(simulation))
    with writing(path) as file:
        file.attrs.update(format_version=FORMAT_VERSION, complete=False, time=simulation.time)
        file["final/scenes/scene"] = simulation.setup.population.scenes
        _write_lattices(file["final"], simulation)
        write_arrays(file.create_group("state"), checkpoint.saved(simulation))


def _dented(simulation: Simulation) -> Array:
    return np.flatnonzero(simulation.damage.totals["is_dented"])


def _lattice_bytes(simulation: Simulation) -> int:
    return 4 * TILE * int(simulation.lattices.tile_counts(_dented(simulation)).sum())


def counts_of(simulation: Simulation) -> dict[str, int]:
    """What the summary reports. The counts of a run's batches add up."""
    setup = simulation.setup
    counts = {"scenes": len(setup.population.scenes), "vehicles": setup.population.count}
    counts["vehicles_dented"] = len(_dented(simulation))
    counts |= dict(zip(Event.words(), simulation.events.counts.tolist(), strict=True))
    return counts | checkpoint.tally(simulation)


def write_results(file: h5py.File, simulation: Simulation) -> None:
    """Everything but the plan and the state."""
    setup, snapshot = simulation.setup, simulation.snapshot
    population, words = setup.population, setup.words
    file.attrs.update(
        format_version=FORMAT_VERSION, complete=False, backend=simulation.backend, seed=setup.plan.scenario.seed
    )
    file.attrs.update(device=runtime.started.device, time=simulation.time, version=version("crushform-gpu"))
    file["words"], file["counts"] = json.dumps(words), json.dumps(counts_of(simulation))
    append_table(file.create_group("events"), "events", simulation.events.blocks(), words)
    append_table(file.create_group("hits"), "hits", simulation.damage.history.blocks(), words)
    final, scenes = file.create_group("final"), np.arange(len(population.scenes))
    append_table(final.create_group("skipped"), "skipped", [simulation.skipped.rows()], words)
    for table in STATE_TABLES:  # the two that have a row for everything are mostly alike
        append_table(
            final.create_group(table), table, snapshot.blocks(table, scenes), words, table in ("vehicles", "trees")
        )
    for name, values in scene_values(population, scenes).items():
        if name != "source":
            append(final.require_group("scenes"), name.replace("/", "_"), values, compress=True)

    _write_names(population, [file["hits"], final["vehicles"], final["damage"]])

    dented = _dented(simulation)
    _write_lattices(final, simulation)
    for first in range(0, len(dented), _BODIES_A_SLICE):
        shapes = snapshot.part_shapes(dented[first : first + _BODIES_A_SLICE])
        _append_block(final.require_group("part_shapes"), shapes)
    _write_frames(file.create_group("frames"), simulation)
    for name, ledger in simulation.journal.ledgers.items():
        for block in gathered(ledger.blocks):
            owners = {"scene": population.scene[block["body"]], "vehicle": population.vehicle[block["body"]]}
            _append_block(
                file.require_group(f"journal/{name}"), owners | {k: v for k, v in block.items() if k != "body"}
            )


def _write_names(population: Population, tables: list[h5py.Group]) -> None:
    """A `name` column for readers of plain HDF5. Its width is the plan's, so that batches can be joined."""
    plan = population.plan
    longest = [f"{fleet.name or ''}.{plan.fleet_size}" for fleet in plan.scenario.fleet]
    longest += [name for log in plan.assets.traffic for name in log.vehicles["name"]]
    dtype = h5py.string_dtype("utf-8", max(len(name.encode()) for name in [" ", *longest]))
    count = min(_NAMES_A_SLICE, rows_within(_SLICE_BYTES, dtype.itemsize))
    for table in tables:
        for first in range(0, max(len(table["scene"]), 1), count):
            rows = slice(first, first + count)
            codes, names = population.names(population.bodies(table["scene"][rows], table["vehicle"][rows]))
            append(table, "name", np.array([name.encode() for name in names], dtype)[codes], compress=True)


def _write_lattices(final: h5py.Group, simulation: Simulation) -> None:
    setup = simulation.setup
    for layout in dict.fromkeys(kind.layout for kind in setup.plan.kinds):
        none: Columns = dict.fromkeys(("scene", "vehicle"), np.zeros(0, np.int32))
        none |= {
            "displacement": np.zeros((0, *layout.nodes.shape), "f4"),
            "scratch": np.zeros((0, *layout.resolution), "f4"),
        }
        _append_block(final.create_group(f"lattice/{layout.name}"), none)
    for layout, block in simulation.snapshot.lattices(_dented(simulation)):
        _append_block(final[f"lattice/{layout.name}"], block)


def _append_block(group: h5py.Group, block: Columns) -> None:
    for name, values in block.items():
        append(group, name, values, _UNITS.get(name, ""))


def _write_frames(group: h5py.Group, simulation: Simulation) -> None:
    frames, setup = simulation.frames, simulation.setup
    append(group, "time", frames.times, "s")
    append(group, "scenes", setup.population.scenes[frames.local_scenes])
    for path, ledger in frames.ledgers.items() if len(frames.times) else ():
        if path in STATE_TABLES:
            none = empty(path) | {"time": np.zeros(0)}
            append_table(group.create_group(path), path, [none, *ledger.blocks], setup.words)
            continue
        for block in ledger.blocks:
            _append_block(group.require_group(path), block)


def restore(file: h5py.File, plan: Plan, backend: str) -> Simulation:
    """The simulation that was saved with its state."""
    if "state" not in file:
        raise InputError(
            f"{file.filename} holds results but no state to go on from; World.save writes a file that does"
        )
    simulation = Simulation(plan, file["final/scenes/scene"][()], backend)
    population, arrays = simulation.setup.population, {}
    file["state"].visititems(lambda path, item: arrays.update({path: item} if isinstance(item, h5py.Dataset) else {}))
    groups = [
        (group, population.bodies(group["scene"][()], group["vehicle"][()])) for group in file["final/lattice"].values()
    ]
    try:
        stored = Stored(arrays)
        if file.attrs["format_version"] == 1:
            dented = np.concatenate([vehicles for _, vehicles in groups])
            stored = Stored(format_1.migrated(stored, dented, bool(len(simulation.damage.auto_repairs.due))))
        checkpoint.restore(simulation, stored, (block for group in groups for block in _read_lattices(*group)))
    except Mismatch as error:
        raise damaged(file.filename, str(error)) from None
    return simulation


def _read_lattices(group: h5py.Group, vehicles: Array) -> Iterator[tuple[Array, Array]]:
    count = rows_within(_SLICE_BYTES, 4 * int(np.prod(group["displacement"].shape[1:])))
    for rows in (slice(first, first + count) for first in range(0, len(vehicles), count)):
        yield vehicles[rows], np.concatenate([group["displacement"][rows], group["scratch"][rows][..., None]], axis=-1)
