"""Which broken panes throw shards, and when: each scene's queue, and its cap on live shards."""

from typing import Any

from crushform_gpu.kernels.algebra import level, turned
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Int, Kernel, Row, func, short_pass
from crushform_gpu.kernels.probes import NOBODY, observe
from crushform_gpu.kernels.state import BurstState, State, steps_since, swept_pose


def rules_of(c: Constants, s: State, burst: Row) -> Row:
    return c.shards[s.vehicles[burst.vehicle].definition * c.pane_slots + burst.pane]


def pane_of(c: Constants, s: State, burst: Row) -> Row:
    return c.panes[c.definitions[s.vehicles[burst.vehicle].definition].kind * c.pane_slots + burst.pane]


def is_alive(s: State, burst: Row, later: int = 0) -> Int:
    """Whether it has shards `later` steps from now."""
    is_own = (burst.state == BurstState.LIVE.value) & (burst.epoch == s.vehicles[burst.vehicle].epoch)
    return is_own & (steps_since(s, burst.thrown_at) + later < burst.life)


@func
def _queue(c: Constants, s: State, panes: Any, count: Int, end: Int) -> None:
    """Panes that have just broken, in order of their rows, become the last bursts and join their scenes' lists."""
    for n in range(short_pass(count)):
        pane, row = panes[n], end - count + n
        burst, scene = s.bursts[row], s.bodies[pane.owner].scene
        is_last = n == count - 1 or s.bodies[panes[ti.min(n + 1, count - 1)].owner].scene != scene
        burst.state, burst.vehicle, burst.pane, burst.point = (
            BurstState.WAITING.value,
            pane.owner,
            pane.unit,
            pane.point,
        )
        burst.epoch, burst.is_new, burst.next = s.vehicles[pane.owner].epoch, 1, ti.select(is_last, 0, row + 1)
        if n == 0 or s.bodies[panes[ti.max(n - 1, 0)].owner].scene != scene:
            own = s.burst_lists[scene]
            if own.newest != 0:
                s.bursts[own.newest].next = row
            own.oldest, own.waiting = ti.select(own.oldest, own.oldest, row), ti.select(own.waiting, own.waiting, row)


@func
def _count_shards(c: Constants, s: State, burst: Row) -> Int:
    rules, body, vehicle = rules_of(c, s, burst), s.bodies[burst.vehicle], s.vehicles[burst.vehicle]
    count = ti.select(burst.epoch == vehicle.epoch, rules.shard_count, 0)
    if count > 0 and c.observer_count > 0:
        pane = pane_of(c, s, burst)
        origin, heading = swept_pose(body)
        middle = origin + turned(level((pane.low + pane.high) * vehicle.scale) / 200, heading)
        distance, _ = observe(c, s, body.scene, body.cell, middle)
        if rules.most_distance < distance < NOBODY:
            count = 0
            ti.atomic_add(s.counts.panes_too_far, 1)
    return count


@func
def _admit(s: State, own: Row, most_starts: Int, most_live: Int) -> None:
    """Start a scene's panes whose turn it is. Then end its oldest bursts until the rest are within the cap."""
    row, starts, cut = own.waiting, 0, 0
    while row != 0 and (most_starts == 0 or starts < most_starts):
        burst = s.bursts[row]
        if burst.state == BurstState.WAITING.value:
            burst.state, starts = BurstState.STARTING.value, starts + 1
            if 0 < most_live < burst.count:
                cut, burst.count = cut + burst.count - most_live, most_live
        row = burst.next
    own.waiting = row
    if most_live > 0:
        live, kept, row = 0, 0, own.oldest
        while row != own.waiting:  # bursts that are over leave the list here, but for the one that it ends with
            burst = s.bursts[row]
            if burst.state == BurstState.STARTING.value or is_alive(s, burst, 1):
                live, kept = live + burst.count, row
            elif burst.next == 0:
                burst.state = BurstState.ENDED.value
            elif kept == 0:
                own.oldest = burst.next
            else:
                s.bursts[kept].next = burst.next
            row = burst.next
        row = own.oldest
        while live > most_live:
            burst = s.bursts[row]
            burst.state, live, cut, row = BurstState.ENDED.value, live - burst.count, cut + burst.count, burst.next
    if cut > 0:
        ti.atomic_add(s.counts.shards_cut, cut)


@Kernel
def admit_bursts(c: Constants, s: State, panes: Any, count: Int, end: Int) -> None:
    """At the end of a step. `end` counts the bursts, the `count` new ones included."""
    s.counts.first_waiting, s.counts.next_waiting, s.counts.waiting = s.counts.next_waiting, end, 0
    _queue(c, s, panes, count, end)
    for n in range(short_pass(end - s.counts.first_waiting)):
        row = s.counts.first_waiting + n
        burst = s.bursts[row]
        if burst.state == BurstState.WAITING.value:
            own, rules = s.burst_lists[s.bodies[burst.vehicle].scene], rules_of(c, s, burst)
            if burst.next == 0:
                own.newest = row
            burst.count = _count_shards(c, s, burst)
            if burst.count == 0:
                burst.state = BurstState.ENDED.value
            if rules.most_starts > 0 or rules.most_live > 0:
                burst.leads = ti.atomic_max(own.claims, 1) == 0
            elif burst.count > 0:
                burst.state = BurstState.STARTING.value
    for n in range(short_pass(end - s.counts.first_waiting)):
        burst = s.bursts[s.counts.first_waiting + n]
        if burst.leads != 0:
            own, rules = s.burst_lists[s.bodies[burst.vehicle].scene], rules_of(c, s, burst)
            burst.leads, own.claims = 0, 0
            _admit(s, own, rules.most_starts, rules.most_live)
    for n in range(short_pass(end - s.counts.first_waiting)):
        burst = s.bursts[s.counts.first_waiting + n]
        if burst.state == BurstState.WAITING.value:
            ti.atomic_add(s.counts.waiting, 1)
            ti.atomic_min(s.counts.next_waiting, s.counts.first_waiting + n)
            ti.atomic_add(s.counts.panes_kept_waiting, burst.is_new)
            burst.is_new = 0
