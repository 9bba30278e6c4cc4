"""Islands: the contacts that must be solved together, each island's in the order of its pairs."""

from crushform_gpu.kernels.algebra import vector
from crushform_gpu.kernels.broad_phase import enlist
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.groups import clear_groups, join_group, sort_groups
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Int, Kernel, Vector, func, short_pass, threads
from crushform_gpu.kernels.pair_memory import likely_row, prefetch_pair, recall_crash
from crushform_gpu.kernels.prefetch import ahead_of
from crushform_gpu.kernels.state import State, Touch, unless_stalled


@func
def _root(s: State, body: Int) -> Int:
    while s.bodies[body].island != body:
        body = s.bodies[body].island
    return body


@func
def _fill_mover(s: State, row: Int, n: Int, motion: Vector, yields: Int) -> None:
    body, mover = s.bodies[n], s.movers[row]
    mover.velocity, mover.delta_v, mover.is_counted = motion, 0.0, 0
    mover.inverse_mass = ti.select(yields, vector(body.inverse_mass, body.inverse_mass, body.inverse_inertia), 0.0)


@Kernel
def join_islands(c: Constants, s: State) -> None:
    """Group each contact under the least body that it is linked to through bodies that impulses move."""
    clear_groups(s)
    if s.counts.stall == 0:
        s.counts.posed_contacts = 0
    for n in range(threads(unless_stalled(s, s.counts.contacts), 256)):
        for soon in range(n, ahead_of(n, s.counts.contacts)):
            prefetch_pair(s, s.contacts[soon], likely_row(s, s.contacts[soon]))
        contact = s.contacts[n]
        recall_crash(c, s, contact)
        for party in range(2):
            body = ti.select(party, contact.b, contact.a)
            motion = ti.select(party, contact.motion_b, contact.motion_a)
            _fill_mover(s, 2 * n + party, body, motion, ti.select(party, contact.yields_b, contact.yields_a))
            s.bodies[body].island, s.bodies[body].mover = body, 0
            if body < c.vehicle_count and s.bodies[body].is_listed == 0:
                enlist(s, body)
    for n in range(short_pass(unless_stalled(s, s.counts.contacts))):
        contact = s.contacts[n]
        # A body that yields has one mover in all its contacts. One that does not may be in several islands.
        if contact.yields_a != 0:
            ti.atomic_max(s.bodies[contact.a].mover, 2 * n)
        if contact.yields_b != 0:
            ti.atomic_max(s.bodies[contact.b].mover, 2 * n + 1)
        if contact.yields_a != 0 and contact.yields_b != 0:
            first, second = _root(s, contact.a), _root(s, contact.b)
            while first != second:  # hang the greater on the lesser; if it hung on another already, join that one too
                greater, lesser = ti.max(first, second), ti.min(first, second)
                former = ti.atomic_min(s.bodies[greater].island, lesser)
                first, second = ti.select(former == greater, lesser, former), lesser
    for n in range(short_pass(unless_stalled(s, s.counts.contacts))):
        contact = s.contacts[n]
        if contact.is_solved != 0:
            a, b = contact.a, contact.b
            contact.mover_a = ti.select(contact.yields_a, s.bodies[a].mover, 2 * n)
            contact.mover_b = ti.select(contact.yields_b, s.bodies[b].mover, 2 * n + 1)
            join_group(s, _root(s, ti.select(contact.yields_a, a, b)), n, vector(a, b))
    sort_groups(s)


@Kernel
def isolate_contacts(c: Constants, s: State, every: Int) -> None:
    """Make an island of each posed crash, or of every contact, in which its vehicles are free to yield."""
    clear_groups(s)
    for n in range(short_pass(unless_stalled(s, s.counts.contacts))):
        contact = s.contacts[n]
        if every != 0 or contact.touch == Touch.STRUCK.value:
            contact.yields_a, contact.yields_b = 1, contact.b < c.vehicle_count or contact.yields_b != 0
            contact.mover_a, contact.mover_b = 2 * n, 2 * n + 1
            _fill_mover(s, 2 * n, contact.a, contact.motion_a, 1)
            _fill_mover(s, 2 * n + 1, contact.b, contact.motion_b, contact.yields_b)
            row = ti.atomic_add(s.counts.groups, 1)
            s.groups[row].first, s.groups[row].count, s.members[row].item = row, 1, n
