"""From contacts to blows. A blow is summed at one place on a pair of bodies, from first touch until it stops closing.

What the pair does between blows, less its leaning, is summed in the same way until it has been quiet for a while.
"""

from typing import Any

from crushform_gpu.kernels.algebra import clamp, greatest, level
from crushform_gpu.kernels.blows import add_impulse, begin_blow, delta_vs, inverse_masses
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.contacts import LEAST_APPROACH
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Float, Int, Kernel, Row, Vector, func, short_pass, threads
from crushform_gpu.kernels.pair_memory import LEAST_RETURN, LEAST_SLAP, generation_of, prefetch_pair, remember
from crushform_gpu.kernels.prefetch import ahead_of, prefetch
from crushform_gpu.kernels.scrapes import extend_tracks, keep_marking_tracks, slides
from crushform_gpu.kernels.state import Blow, Mode, Stage, State, Touch, now, steps_since, unless_stalled
from crushform_gpu.kernels.tables import push, renew
from crushform_gpu.kernels.views import copy_fields

LONGEST_CRASH_SECONDS = 0.15
POSED_UNITS = 1 << 16  # of `Trunk.posed_delta_v` in 1 m/s
_FOLLOWING_PARTINGS = 3  # so many parting times after a blow, whatever a pair still does is leaning
_SCRAPING_PARTINGS = 4  # and this many pass between the hits of a scrape that goes on growing
_LONGEST_WAIT = 4  # parting times for which a posed pair is remembered between two poses
_LEAST_SHOVE = 1.0  # [m/s] in one step: a pair that was leaning has been rammed
_LEAST_FOLLOWING, _FOLLOWING_SHARE = 0.05, 0.025  # [m/s], and of the hardest blow: less between blows is no hit
_LEAST_PRESSING = 0.05  # [m/s^2] a lighter contact scrapes nothing
_STOPPED_CLOSING = 0.05  # [m/s]
_BRAKING_DELTA_V = 0.5  # [m/s] a driver drives on after a softer knock


@func
def _begins(s: State, contact: Row) -> Int:
    """A pair that was leaning has been rammed if another contact of its island is a crash."""
    begins = contact.approach > contact.least_approach
    if contact.approach <= LEAST_APPROACH and contact.shock > ti.min(contact.least_approach, LEAST_RETURN):
        begins = contact.impulse * greatest(inverse_masses(s, contact)) > _LEAST_SHOVE
    return (
        begins and contact.impulse > 0 and (contact.touch == Touch.DRIVEN.value or contact.touch == Touch.STRUCK.value)
    )


@func
def _scrapes(c: Constants, s: State, contact: Row) -> Int:
    presses = contact.impulse * greatest(inverse_masses(s, contact)) > _LEAST_PRESSING * c.step_seconds
    if contact.is_solved == 0:  # a pair that appeared in each other has not touched
        presses = contact.touch != Touch.LATER.value or contact.is_known != 0
    return presses and slides(contact)


@func
def _less_leaning(c: Constants, s: State, contact: Row, crash: Row, is_striking: Int) -> Float:
    """[N s] of a known pair's impulse: all but the share that only stops what the tyres have begun."""
    leaning, most = contact.leaning, contact.impulse
    if contact.is_elsewhere == 0:
        leaning = ti.max(leaning, ti.min(leaning * steps_since(s, crash.touched), LEAST_APPROACH))
    if not is_striking:
        leaning, most = leaning + contact.run_up, most - contact.thrust * c.step_seconds
    stopped = ti.max(contact.stopped, ti.select(contact.shock > LEAST_SLAP, contact.shock, 0.0))
    counts = stopped > leaning and (is_striking or steps_since(s, crash.follows_until) < 0)
    return ti.select(counts, ti.min(contact.impulse * (1 - leaning / stopped), most), 0.0)


@func
def _touch_stamp(c: Constants, s: State, contact: Row) -> Vector:
    """A posed pair is taken to touch until its next poses are due, however seldom they come."""
    steps = 0
    if contact.is_solved == 0:
        steps = ti.min(s.vehicles[contact.a].path_steps, _LONGEST_WAIT * c.parting_steps)
    return now(s, steps)


def _is_slight(s: State, crash: Row) -> Int:
    return greatest(delta_vs(s, crash)) < clamp(_FOLLOWING_SHARE * crash.hardest, _LEAST_FOLLOWING, LEAST_APPROACH)


@func
def _end_blow(c: Constants, s: State, crash: Row, order: Int) -> None:
    """It goes to `ended`, unless it came between blows and did next to nothing."""
    sides = crash.track_side
    crash.worn = keep_marking_tracks(c, s, crash, crash.worn)
    if crash.stage == Stage.STRIKING.value or not _is_slight(s, crash) or any(crash.track_side):
        crash.order, crash.hardest = order, ti.max(crash.hardest, greatest(delta_vs(s, crash)))
        copy_fields(Blow, crash, s.ended[ti.atomic_add(s.counts.ended, 1)])
    crash.track_side = sides


@func
def _open(c: Constants, s: State, contact: Row, row: Int, stage: Int, is_striking: Int) -> None:
    """Make ready the blow that the contact is part of. The pair's was at that stage."""
    crash = s.crashes[row]
    if crash.stage == Stage.OVER.value:  # else it is in the list, if only from before its pair was forgotten
        push(s.open_crashes, row)
    if contact.is_known == 0:
        crash.generation, crash.track_side, crash.worn, crash.hardest = generation_of(s, contact), 0, 0.0, 0.0
        crash.touched, crash.follows_until, crash.glances_until = _touch_stamp(c, s, contact), now(s), now(s)
    has_moved_on = contact.begins != 0 and contact.is_elsewhere != 0
    if has_moved_on and stage != Stage.OVER.value:
        _end_blow(c, s, crash, 0)
    if has_moved_on or stage == Stage.OVER.value:
        is_soon = contact.is_known != 0 and steps_since(s, crash.began) <= c.longest_crash_steps
        crash.lately, crash.began = ti.select(is_soon, crash.lately + delta_vs(s, crash), 0.0), now(s)
        begin_blow(s, crash, contact)
    # The next pass counts a step off.
    if contact.begins != 0:
        crash.steps_left = contact.time + c.longest_crash_steps + 1
        crash.follows_until = now(s, _FOLLOWING_PARTINGS * c.parting_steps)
        if contact.surface[1] != 0 and steps_since(s, crash.glances_until) >= 0:
            crash.wedge, crash.glances_until = contact.normal, now(s, 2 * int(c.longest_crash_steps) + 2)
    elif not is_striking:
        only_scrapes_on = any(crash.worn > 0) and _is_slight(s, crash)
        longest = c.parting_steps * ti.select(only_scrapes_on, _SCRAPING_PARTINGS, 1)
        crash.steps_left = ti.min(c.longest_crash_steps, longest - steps_since(s, crash.began)) + 1
    crash.stage = ti.select(is_striking, Stage.STRIKING.value, Stage.FOLLOWING.value)
    crash.has_stopped = is_striking and (contact.touch != Touch.DRIVEN.value or contact.closing <= _STOPPED_CLOSING)


@func
def _brake(c: Constants, s: State, crash: Row) -> None:
    delta_v = delta_vs(s, crash)
    for party in range(2):
        body = s.bodies[ti.select(party, crash.b, crash.a)]
        if body.mode <= Mode.AWAKE.value and ti.select(party, delta_v[1], delta_v[0]) > _BRAKING_DELTA_V:
            if (body.brake < 1 or body.throttle != 0) and c.definitions[body.definition].brakes_after_crash != 0:
                body.throttle, body.brake = 0.0, 1.0


@func
def _take_in(c: Constants, s: State, contact: Row) -> None:
    is_driven, row = contact.touch == Touch.DRIVEN.value, contact.crash
    stage = ti.select(contact.is_known, s.crashes[ti.max(row, 0)].stage, Stage.OVER.value)
    begins = _begins(s, contact) and (stage != Stage.STRIKING.value or contact.is_elsewhere != 0)
    is_striking, scrapes = begins or stage == Stage.STRIKING.value, _scrapes(c, s, contact)
    contact.begins, impulse = begins, ti.select(begins, contact.impulse, 0.0)
    if contact.is_known != 0:
        if is_driven:
            impulse = _less_leaning(c, s, contact, s.crashes[row], is_striking)
        if contact.impulse > 0 or not is_driven:
            s.crashes[row].touched = _touch_stamp(c, s, contact)
    if is_striking or impulse > 0 or scrapes:
        if row < 0:
            row = remember(s, contact)
        _open(c, s, contact, row, stage, is_striking)
        if impulse > 0:
            add_impulse(s, s.crashes[row], contact, impulse, s.crashes[row].lately)
            _brake(c, s, s.crashes[row])
        if scrapes:
            extend_tracks(c, s, s.crashes[row], contact, begins)


@Kernel
def track_crashes(c: Constants, s: State, cuts_short: Int) -> None:
    """Take in the step's contacts, and move the blows that are over to `ended`."""
    if s.counts.stall == 0:
        s.counts.ended, s.counts.scrapes = 0, 0
    for n in range(threads(unless_stalled(s, s.counts.contacts), 256)):
        for soon in range(n, ahead_of(n, s.counts.contacts)):
            prefetch_pair(s, s.contacts[soon], s.contacts[soon].crash)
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
        s.counts.contacts = 0
    for n in range(short_pass(s.open_crashes.extent.old_count)):
        for soon in range(n, ahead_of(n, s.open_crashes.extent.old_count)):
            crash = s.crashes[s.open_crashes.items[s.open_crashes.extent.old_first + soon]]
            prefetch(s, crash.generation, crash.steps_left, generation_of(s, crash))
        row = s.open_crashes.items[s.open_crashes.extent.old_first + n]
        crash = s.crashes[row]
        crash.steps_left -= 1
        if crash.generation != generation_of(s, crash):
            crash.stage = Stage.OVER.value
        elif crash.steps_left <= 0 or crash.has_stopped != 0 or cuts_short != 0:
            _end_blow(c, s, crash, 1)
            crash.stage = Stage.OVER.value
        else:
            push(s.open_crashes, row)
    s.counts.open_crashes = s.open_crashes.extent.count


@func
def _add_whole(trunk: Row, units: Any) -> None:
    ti.atomic_add(trunk.posed_delta_v_x, int(ti.round(units[0])))
    ti.atomic_add(trunk.posed_delta_v_y, int(ti.round(units[1])))
