"""What is remembered of pairs that have lately touched, and what that means for their next contact.

They are found through a hash table. One that is out of date is not believed, and goes when the table is rebuilt.
"""

from typing import Any

from crushform_gpu.kernels.algebra import greatest, length, total, vector
from crushform_gpu.kernels.blows import inverse_masses
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.glancing import give_way, keep_giving_way
from crushform_gpu.kernels.hashing import mix, u32
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Float, Int, Kernel, Row, Vector, func, short_pass
from crushform_gpu.kernels.prefetch import prefetch
from crushform_gpu.kernels.state import Crash, Mode, Stage, State, Touch, steps_since
from crushform_gpu.kernels.tables import push
from crushform_gpu.kernels.views import copy_fields

# Crush opens a gap, and so do a posed vehicle's jumps. A pair that closes it again this soon and this slowly strikes no
# new blow: else a driver who stays on the throttle would dent, gain a run-up and hit again without end.
PARTING_SECONDS, LEAST_RETURN = 0.75, 2.0  # and [m/s]
LEAST_SLAP = 0.5  # [m/s] the same at another place on the body
_PLACE_WIDTHS = 1.2  # a place is this many of the body's widths across, so that both corners of an end are one
_NEVER = 1e30


def _first_slot(s: State, pair: Row) -> Int:
    return ti.cast(mix(ti.cast(pair.a, ti.u32) * u32(0x3D4D51CB), pair.b) >> u32(1), ti.i32) & (s.crash_slots.rows - 1)


def generation_of(s: State, pair: Row) -> Int:
    return s.bodies[pair.a].generation + s.bodies[pair.b].generation


def _is_believed(c: Constants, s: State, crash: Row) -> Int:
    is_recent = (crash.stage != Stage.OVER.value) | (steps_since(s, crash.touched) <= c.parting_steps)
    return is_recent & (crash.generation == generation_of(s, crash))


@func
def remember(s: State, pair: Row) -> Int:
    """Returns a new row of `State.crashes`."""
    slot, row = _first_slot(s, pair), ti.atomic_add(s.counts.crashes, 1)
    while ti.atomic_max(s.crash_slots[slot].claims, 1) != 0:
        slot = (slot + 1) & (s.crash_slots.rows - 1)
    s.crash_slots[slot].a, s.crash_slots[slot].b, s.crash_slots[slot].crash = pair.a, pair.b, row
    return row


@func
def find_crash(s: State, pair: Row) -> Int:
    slot = _first_slot(s, pair)
    while s.crash_slots[slot].claims != 0 and (s.crash_slots[slot].a != pair.a or s.crash_slots[slot].b != pair.b):
        slot = (slot + 1) & (s.crash_slots.rows - 1)
    return ti.select(s.crash_slots[slot].claims, s.crash_slots[slot].crash, -1)


def prefetch_pair(s: State, contact: Row, row: Int) -> None:
    """A word from each cache line of the contact, its crash and its bodies."""
    crash, a, b = s.crashes[ti.max(row, 0)], s.bodies[contact.a], s.bodies[contact.b]
    prefetch(s, contact.gap, contact.slip, contact.begins, crash.a, crash.limit, crash.steps_left, crash.worn[1])
    prefetch(s, a.mode, a.inverse_mass, a.generation, b.mode, b.inverse_mass, b.generation)


def likely_row(s: State, pair: Row) -> Int:
    return s.crash_slots[_first_slot(s, pair)].crash


def _is_far(body: Row, way: Vector) -> Int:
    return (body.mode < Mode.WALL.value) & (length(way) > 2 * _PLACE_WIDTHS * body.half[1])


@func
def _throttle(c: Constants, body: Row) -> Float:
    """[m/s^2]"""
    acceleration = 0.0
    if body.mode == Mode.AWAKE.value:
        acceleration = ti.abs(body.throttle) * c.definitions[body.definition].max_acceleration
    return acceleration


@func
def _compare(c: Constants, s: State, contact: Row, crash: Row) -> None:
    """What it takes for a pair that has touched lately to strike again."""
    a, b, since = s.bodies[contact.a], s.bodies[contact.b], steps_since(s, crash.touched)
    moved = contact.point_a - crash.point_a
    is_elsewhere = _is_far(a, moved) or _is_far(b, contact.point_b - crash.point_b)
    throttles = vector(_throttle(c, a), _throttle(c, b))
    run_up = ti.min(total(throttles) * (since * c.step_seconds), LEAST_RETURN)
    contact.thrust = greatest(throttles / ti.max(inverse_masses(s, contact), 1e-9))
    least = ti.select(since > 1, LEAST_RETURN, _NEVER)
    if is_elsewhere:
        least = ti.min(LEAST_SLAP + run_up, LEAST_RETURN)
    if contact.is_solved == 0:
        # Nothing slows a posed pair, so one that has not parted strikes again only where a turn swings it in.
        if contact.touch == Touch.FIRST.value:
            least = contact.least_approach
        elif is_elsewhere and ti.abs(a.spin - b.spin) * length(moved) > contact.approach / 2:
            contact.touch = Touch.FIRST.value
    contact.is_elsewhere, contact.least_approach, contact.run_up = is_elsewhere, least, run_up


@func
def recall_crash(c: Constants, s: State, contact: Row) -> None:
    """Find the contact's pair in the table, and so its normal and how fast it must approach to begin a blow."""
    row = find_crash(s, contact)
    crash = s.crashes[ti.max(row, 0)]
    is_known = row >= 0 and _is_believed(c, s, crash)
    contact.crash, contact.is_known, contact.is_elsewhere = row, is_known, 0
    if is_known and steps_since(s, crash.glances_until) < 0:
        keep_giving_way(contact, crash.wedge)
    if contact.surface[1] == 0:
        give_way(contact)
    if is_known:
        _compare(c, s, contact, crash)
    if contact.touch == Touch.FIRST.value and contact.approach > contact.least_approach:
        contact.touch = Touch.STRUCK.value
        ti.atomic_add(s.counts.posed_contacts, 1)


@Kernel
def rehash_crashes(c: Constants, s: State, old: Any, count: Int) -> None:
    """Fill a new, empty table with those of the old rows that are still believed."""
    s.counts.crashes = 0
    for n in range(short_pass(count)):
        crash = old[n]
        if _is_believed(c, s, crash):
            row = remember(s, crash)
            copy_fields(Crash, crash, s.crashes[row])
            if crash.stage != Stage.OVER.value:
                push(s.open_crashes, row)
    s.counts.open_crashes = s.open_crashes.extent.count
