"""Refusing vehicles that start inside each other, a wall or a trunk."""

import numpy as np

from crushform_gpu._engine.device.broad_phase import BroadPhase
from crushform_gpu._engine.device.collisions import Collisions
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu._errors import InputError
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._settings.draws import varies

_START_OVERLAP_M = 0.005  # vehicles may start touching, to this depth


def may_overlap(plan: Plan) -> bool:
    """One fleet on its own default grid cannot, and so need not compile the contact kernels to find out."""
    driven = [fleet for fleet in plan.scenario.fleet if not fleet.posed]
    if len(driven) != 1 or plan.scenario.wall or plan.scenario.tree:
        return bool(driven)
    return driven[0].spacing_m is not None or varies(*driven[0].position_m, *driven[0].scale)


def refuse_overlaps(setup: Setup, broad_phase: BroadPhase, collisions: Collisions) -> None:
    c, population = setup.constants, setup.population
    broad_phase.list_vehicles(sleepers_too=True)
    contacts = collisions.touching(broad_phase.if_stale())
    if not len(contacts := contacts[contacts["gap"] < -_START_OVERLAP_M]):
        return
    contact = contacts[np.lexsort((contacts["b"], contacts["a"]))[0]]
    first, second = int(contact["a"]), int(contact["b"])
    if second < c.vehicle_count:
        who = f"vehicles {population.vehicle[first]} and {population.vehicle[second]}"
    else:
        fixture = (second - c.vehicle_count) % c.fixture_count
        other = f"wall {fixture}" if fixture < c.wall_count else f"tree {fixture - c.wall_count}"
        who = f"vehicle {population.vehicle[first]} and {other}"
    more = f" ({len(contacts):,} pairs overlap in all)" if len(contacts) > 1 else ""
    raise InputError(f"{setup.plan.where}: {who} start overlapping in scene {population.scene[first]}{more}")
