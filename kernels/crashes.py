"""From contacts to crashes: a pair's impulse is summed from first touch until it stops closing.

Pairs are remembered in a hash table. One that is out of date is not believed, and goes when the table is rebuilt.
"""

from typing import Any

from crushform_gpu.kernels.algebra import level
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.hashing import mix, u32
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Float, Int, Kernel, Row, func, short_pass
from crushform_gpu.kernels.state import Crash, Impact, Mode, State, Touch, now, steps_since, unless_stalled
from crushform_gpu.kernels.tables import push, renew
from crushform_gpu.kernels.views import copy_fields

LONGEST_CRASH_SECONDS = 0.15
# Crush opens a gap, and so do a posed vehicle's jumps. A pair that closes it again this soon and this slowly is still
# leaning: else a driver who stays on the throttle would dent, gain a run-up and hit again without end.
PARTING_SECONDS, _LEAST_RETURN = 0.75, 2.0  # and [m/s]
POSED_UNITS = 1 << 16  # of `Trunk.posed_delta_v` in 1 m/s
_LEAST_APPROACH = 0.25  # [m/s] a slower touch is leaning
_LEAST_SHOVE = 1.0  # [m/s] in one step: a pair that was leaning has been rammed
_STOPPED_CLOSING = 0.05  # [m/s]
_NEVER = 1e30


def _first_slot(s: State, pair: Row) -> Int:
    return ti.cast(mix(ti.cast(pair.a, ti.u32) * u32(0x3D4D51CB), pair.b) >> u32(1), ti.i32) & (s.crashes.rows - 1)


def _generation(s: State, pair: Row) -> Int:
    return s.bodies[pair.a].generation + s.bodies[pair.b].generation


@func
def _claim_slot(s: State, pair: Row) -> Int:
    slot = _first_slot(s, pair)
    while ti.atomic_max(s.crashes[slot].claims, 1) != 0:
        slot = (slot + 1) & (s.crashes.rows - 1)
    ti.atomic_add(s.counts.crash_slots, 1)
    return slot


@func
def recall_crash(c: Constants, s: State, contact: Row) -> None:
    """Find the contact's pair in the table, and so how fast it must approach to begin a crash."""
    slot, least = _first_slot(s, contact), _LEAST_APPROACH
    while s.crashes[slot].claims != 0 and (s.crashes[slot].a != contact.a or s.crashes[slot].b != contact.b):
        slot = (slot + 1) & (s.crashes.rows - 1)
    crash = s.crashes[slot]
    # Where nothing yields, only pairs that were apart are contacts at all.
    if crash.claims != 0 and crash.is_open == 0 and contact.is_solved != 0:
        since = steps_since(s, crash.touched)
        if since <= c.parting_steps and crash.generation == _generation(s, contact):
            least, crash.touched = ti.select(since > 1, _LEAST_RETURN, _NEVER), now(s)
    contact.crash, contact.least_approach = ti.select(crash.claims != 0, slot, -1), least
    if contact.touch == Touch.FIRST.value and contact.approach > least:
        contact.touch = Touch.STRUCK.value
        ti.atomic_add(s.counts.posed_contacts, 1)


@func
def _begins(s: State, contact: Row, impulse: Float) -> Int:
    """A pair that was leaning has been rammed if another contact of its island is a crash."""
    begins = contact.approach > contact.least_approach
    if contact.approach <= _LEAST_APPROACH and contact.shock > ti.min(contact.least_approach, _LEAST_RETURN):
        begins = impulse * ti.max(s.bodies[contact.a].inverse_mass, s.bodies[contact.b].inverse_mass) > _LEAST_SHOVE
    return begins and impulse > 0


@func
def _take_in(c: Constants, s: State, contact: Row) -> None:
    is_posed = contact.touch != Touch.DRIVEN.value
    if is_posed and contact.touch != Touch.STRUCK.value:
        contact.impulse = 0.0
    impulse, slot, generation = contact.impulse, contact.crash, _generation(s, contact)
    is_open = slot >= 0 and s.crashes[slot].is_open != 0 and s.crashes[slot].generation == generation
    begins = not is_open and _begins(s, contact, impulse)
    contact.begins = begins
    if is_open or begins:
        if slot < 0:
            slot = _claim_slot(s, contact)
        crash = s.crashes[slot]
        if begins:
            if crash.is_open == 0:  # else it is still in the list, from before its pair was forgotten
                push(s.open_crashes, slot)
            # The next pass counts a step off.
            crash.steps_left = contact.time + c.longest_crash_steps + 1
            crash.is_open, crash.generation, crash.total = 1, generation, impulse
        else:  # the last step counts in part, so that the step's length matters little
            crash.total += impulse * ti.min(crash.steps_left, 1.0)
        crash.has_stopped = is_posed or contact.closing <= _STOPPED_CLOSING
        if begins or impulse > crash.impulse:
            copy_fields(Impact, contact, crash)


@Kernel
def track_crashes(c: Constants, s: State, cuts_short: Int) -> None:
    """Take in the step's contacts, and move the crashes that are over to `ended`."""
    for n in range(short_pass(unless_stalled(s, s.counts.contacts))):
        contact = s.contacts[n]
        _take_in(c, s, contact)
        if contact.b >= c.vehicle_count and s.bodies[contact.b].mode != Mode.WALL.value:
            trunk = s.trunks[s.bodies[contact.b].definition]
            if contact.begins != 0:
                trunk.pusher = -1
            if contact.touch == Touch.STRUCK.value:
                _add_whole(trunk, level(s.movers[contact.mover_b].delta_v) * POSED_UNITS)
    for n in range(short_pass(unless_stalled(s, s.counts.contacts * (c.tree_count > 0)))):
        contact = s.contacts[n]
        if contact.begins != 0 and contact.b >= c.vehicle_count and s.bodies[contact.b].mode != Mode.WALL.value:
            number = contact.a - c.scenes[s.bodies[contact.a].scene].first_vehicle
            ti.atomic_max(s.trunks[s.bodies[contact.b].definition].pusher, number)
    renew(s.open_crashes, s.counts.stall == 0)
    if s.counts.stall == 0:
        s.counts.contacts, s.counts.ended = 0, 0
    for n in range(short_pass(s.open_crashes.extent.old_count)):
        slot = s.open_crashes.items[s.open_crashes.extent.old_first + n]
        crash = s.crashes[slot]
        crash.steps_left -= 1
        if crash.generation != _generation(s, crash):
            crash.is_open = 0
        elif crash.steps_left <= 0 or crash.has_stopped != 0 or cuts_short != 0:
            crash.is_open, crash.touched = 0, now(s)
            ended = s.ended[ti.atomic_add(s.counts.ended, 1)]
            copy_fields(Impact, crash, ended)
            ended.impulse = crash.total
        else:
            push(s.open_crashes, slot)
    s.counts.open_crashes = s.open_crashes.extent.count


@func
def _add_whole(trunk: Row, units: Any) -> None:
    ti.atomic_add(trunk.posed_delta_v_x, int(ti.round(units[0])))
    ti.atomic_add(trunk.posed_delta_v_y, int(ti.round(units[1])))


@Kernel
def rehash_crashes(c: Constants, s: State, old: Any, count: Int) -> None:
    """Fill a new, empty table with those of the old rows that are still believed."""
    s.counts.crash_slots = 0
    for n in range(short_pass(count)):
        crash = old[n]
        if crash.claims != 0 and crash.generation == _generation(s, crash):
            if crash.is_open != 0 or steps_since(s, crash.touched) <= c.parting_steps:
                slot = _claim_slot(s, crash)
                copy_fields(Crash, crash, s.crashes[slot])
                if crash.is_open != 0:
                    push(s.open_crashes, slot)
    s.counts.open_crashes = s.open_crashes.extent.count
