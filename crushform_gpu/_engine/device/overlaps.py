"""Refusing vehicles that start inside each other, a wall or a trunk."""

import numpy as np

from crushform_gpu._engine.device.broad_phase import BroadPhase
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu._errors import InputError
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._settings.draws import varies
from crushform_gpu.kernels.start_overlaps import Search, seek_overlaps_in_grid, seek_overlaps_in_scenes
from crushform_gpu.kernels.state import State


def may_overlap(plan: Plan) -> bool:
    """One fleet on its own default grid cannot, and so need not compile a kernel to find out."""
    driven = [fleet for fleet in plan.scenario.fleet if not fleet.posed]
    if len(driven) != 1 or plan.scenario.wall or plan.scenario.tree:
        return bool(driven)
    return driven[0].spacing_m is not None or varies(*driven[0].position_m, *driven[0].scale)


def refuse_overlaps(setup: Setup, state: State, broad_phase: BroadPhase) -> None:
    """Names the least such vehicle, and the least body that it overlaps."""
    c, population, search = setup.constants, setup.population, Search(setup.constants)
    broad_phase.list_vehicles(sleepers_too=True)
    broad_phase.fill_grids()
    if c.tries_every_pair:
        seek_overlaps_in_scenes(c, state, search)
    else:
        seek_overlaps_in_grid(c, state, search, state.moving_grid)
        seek_overlaps_in_grid(c, state, search, state.parked_grid)
    if (first := int(search.first.first(1)["vehicle"][0])) == c.body_count:
        return
    second = int(search.others.read(np.array([first]))[0])
    if second < c.vehicle_count:
        who = f"vehicles {population.vehicle[first]} and {population.vehicle[second]}"
    else:
        fixture = (second - c.vehicle_count) % c.fixture_count
        other = f"wall {fixture}" if fixture < c.wall_count else f"tree {fixture - c.wall_count}"
        who = f"vehicle {population.vehicle[first]} and {other}"
    raise InputError(f"{setup.plan.where}: {who} start overlapping in scene {population.scene[first]}")
