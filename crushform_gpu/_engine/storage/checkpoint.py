"""A whole simulation as named arrays, and back. The lattices are not among them: a run file has those under /final."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._engine.simulation import Simulation
from crushform_gpu._engine.stored import Saved, Stored, fields_of, named
from crushform_gpu._inputs.population import POSED
from crushform_gpu.kernels.messages import HitRow, Outcome, Progress
from crushform_gpu.kernels.refit import refit
from crushform_gpu.kernels.state import Body, Vehicle


class _System(Protocol):
    def saved(self) -> Saved: ...

    def restore(self, stored: Stored) -> None: ...


def tally(simulation: Simulation) -> dict[str, int]:
    """What was applied, capped, cut or skipped."""
    simulation.catch_up()
    return dict(
        sorted({**simulation.exchange.tally, **simulation.damage.totals.tally, **simulation.skipped.tally}.items())
    )


def saved(simulation: Simulation) -> Saved:
    """One array at a time, so that saving never holds a second copy of all of them."""
    c, state, damage = simulation.setup.constants, simulation.state, simulation.damage
    yield from named("tally", tally(simulation))
    yield from named("world", {"step": state.step, "has_paths": simulation.bodies.has_paths})
    yield "world/hit_kinds", np.frombuffer("\n".join(simulation.setup.words["hit_kind"]).encode(), np.uint8)
    yield from fields_of("bodies", Body, state.bodies.peek(c.body_count))
    yield from fields_of("vehicles", Vehicle, state.vehicles.peek(c.vehicle_count))
    dented = np.flatnonzero(damage.totals["is_dented"])
    yield "boxes/crossed", state.directories.read(simulation.lattices.crossed_places(dented)).astype(np.int8)
    yield "auto_repairs/due", damage.auto_repairs.due
    yield from damage.totals.saved()
    for system in _plain_systems(simulation):
        yield from system.saved()


def restore(simulation: Simulation, stored: Stored, lattices: Iterable[tuple[Array, Array]]) -> None:
    """Into a new simulation of the same plan. `lattices` are blocks of vehicles, each with theirs."""
    c, state, damage = simulation.setup.constants, simulation.state, simulation.damage
    state.step, simulation.bodies.has_paths = int(stored["world/step"]), bool(stored["world/has_paths"])
    simulation.setup.words["hit_kind"] = tuple(stored["world/hit_kinds"].tobytes().decode().split("\n"))
    counts = {name: int(count) for name, count in stored.columns("tally").items()}
    damage.totals.restore(stored, counts)
    simulation.skipped.restore_tally(counts)
    simulation.exchange.tally.update(counts)
    damage.auto_repairs.restore(stored.like("auto_repairs/due", damage.auto_repairs.due))

    state.bodies.load(stored.rows("bodies", Body, c.body_count))
    vehicles, dented = stored.rows("vehicles", Vehicle, c.vehicle_count), np.flatnonzero(damage.totals["is_dented"])
    vehicles["is_dented"][dented], vehicles["is_posed"] = 1, simulation.bodies.role == POSED
    vehicles["directory"][dented] = simulation.lattices.new_directories(dented, of_parts=False)
    state.vehicles.load(vehicles)
    places = simulation.lattices.crossed_places(dented)
    state.directories.write(places, stored.like("boxes/crossed", np.zeros(len(places), np.int8)))
    for block, values in lattices:
        simulation.lattices.write(block, vehicles["directory"][block], values, of_parts=False)
    for system in _plain_systems(simulation):
        system.restore(stored)
    simulation.begin(is_restored=True)
    if len(unfitted := stored.columns("unfitted").get("vehicle", np.zeros(0))):
        _refit(simulation, unfitted)


def _plain_systems(s: Simulation) -> tuple[_System, ...]:
    units = s.glass, s.hinges, s.trees, s.parts, s.shards
    return s.bodies, *units, s.collisions, s.events, s.damage.history, s.script, s.skipped, s.journal, s.frames


def _refit(simulation: Simulation, vehicles: Array) -> None:
    """Format 1 fitted a collision box to its dents only in the next step."""
    diagonals = np.tile([(1, 1, 0), (-1, -1, 0)], (len(vehicles), 1))  # which push every side
    dented = {"outcome": Outcome.DENTS, "progress": Progress.DENTED}
    hits = HitRow.rows(len(diagonals), body=vehicles.repeat(2), direction=diagonals, **dented)
    table = simulation.denting.given.lend(hits)
    simulation.exchange.set_counts(hits=len(hits))
    for bank in simulation.lattices.banks:
        refit(simulation.setup.constants, simulation.state, bank, table, False)
    simulation.exchange.set_counts(hits=0)
    simulation.exchange.assume(pairs_are_stale=1)
