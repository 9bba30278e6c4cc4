"""From blows that have ended to aimed hits: one for each vehicle, on its skin, in the order of its pairs."""

from typing import Any

from crushform_gpu.kernels.aim import aim_from, note_force
from crushform_gpu.kernels.algebra import length, level, stacked, turned, unit, unturned, vector
from crushform_gpu.kernels.blows import delta_vs
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.faces import LEAST_WIDTH_CM
from crushform_gpu.kernels.groups import clear_groups, join_group, sort_groups
from crushform_gpu.kernels.internals import at, hold, ti
from crushform_gpu.kernels.launch import Int, Kernel, Row, Vector, func, short_pass
from crushform_gpu.kernels.prefetch import ahead_of, prefetch
from crushform_gpu.kernels.scrapes import on_skin, scrape_depth, side_pushed
from crushform_gpu.kernels.state import State, unless_stalled
from crushform_gpu.kernels.trunks import STRIKE_HEIGHT_M

_END_HEIGHT_SHARE = 0.62  # of a vehicle's height that its front or rear strikes with: up to the hood
_CORNER_CM = 60.0  # the width of a tall contact that a corner makes, once it has crumpled


def _own(both: Vector, is_b: Int) -> Any:
    held = hold(both)
    return ti.select(is_b, at(held, 1), at(held, 0))


@func
def _fill_hit(c: Constants, s: State, hit: Row, crash: Row, is_b: Int) -> None:
    body, other = ti.select(is_b, crash.b, crash.a), ti.select(is_b, crash.a, crash.b)
    point, push = ti.select(is_b, crash.point_b, crash.point_a) * 100, ti.select(is_b, crash.push_b, crash.push_a)
    scale, own = s.vehicles[body].scale, c.definitions[s.vehicles[body].definition]
    own_top = own.box_high[2] * scale[2]
    top, corner_top, strike = 0.0, 0.0, own.bumper_height * scale[2]
    if other < c.vehicle_count:
        height, theirs = s.vehicles[other].scale[2], c.definitions[s.vehicles[other].definition]
        facing = ti.abs(ti.select(is_b, crash.push_a, crash.push_b))
        top = theirs.box_high[2] * height * ti.select(facing[0] > facing[1], _END_HEIGHT_SHARE, 1.0)
        corner_top, strike = theirs.box_high[2] * height * _END_HEIGHT_SHARE, theirs.bumper_height * height
    else:
        fixture = (other - c.vehicle_count) % c.fixture_count
        top, strike = c.fixture_heights[fixture], ti.select(fixture < c.wall_count, strike, STRIKE_HEIGHT_M * 100)
    width = crash.patch_width * 100
    if own.tall_contacts != 0 and width == 0:
        if other < c.vehicle_count:
            width, top = _CORNER_CM, ti.min(top, corner_top)
        elif (other - c.vehicle_count) % c.fixture_count < c.wall_count:
            width = _CORNER_CM
        else:
            width, top = ti.max(top, LEAST_WIDTH_CM), own_top  # a trunk's `top` is its diameter
    top = ti.min(top, own_top)
    skin = on_skin(c, own.kind, side_pushed(push), point / level(scale)) * level(scale)
    hit.body, hit.other, hit.delta_v = body, other, _own(delta_vs(s, crash), is_b)
    hit.point = stacked(skin, ti.select(width > 0, top / 2, ti.min(strike, own_top)))
    hit.direction, hit.slide = stacked(push, 0.0), vector(push[1], -push[0], 0.0) * crash.slide
    hit.patch = vector(width, ti.select(width > 0, top, 0.0))
    hit.target, hit.random, hit.spread_deg, hit.kind, hit.press_cm = -1, 0, 0.0, 0, 0.0
    hit.depth, hit.capped = 0.0, 0
    force = vector(1.0, 0.0)  # per unit of the normal impulse, as a turn from the push
    if crash.total > 0:
        force = unturned(crash.force, crash.normal) / crash.total
    hit.total_delta_v = hit.delta_v * ti.max(length(force), 1.0)
    note_force(hit, unit(turned(push, force)))
    hit.speeds = vector(_own(crash.speeds, is_b), ti.select(other < c.vehicle_count, _own(crash.speeds, 1 - is_b), 0.0))
    track = vector(
        _own(crash.track_low, is_b) * 100, _own(crash.track_high, is_b) * 100, scrape_depth(own, hit.delta_v)
    )
    hit.scrape_side = _own(crash.track_side, is_b)
    hit.scrape = ti.select(hit.scrape_side != 0, track, 0.0)


@Kernel
def make_hits(c: Constants, s: State, is_logged: Int) -> None:
    """A log's crashes are in `ended` in its own order, with gaps where they did not push."""
    if s.counts.stall == 0 and 2 * s.counts.ended + s.counts.scrapes > s.hit_room:
        s.counts.stall = s.phase + 1
    clear_groups(s)
    for n in range(short_pass(unless_stalled(s, s.counts.ended))):
        crash = s.ended[n]
        for party in range(2):
            body = ti.select(party, crash.b, crash.a)
            if body < c.vehicle_count and (crash.total > 0 or is_logged == 0):
                key = ti.select(is_logged, vector(n, 0), vector(crash.a, 4 * crash.b + 2 * crash.order))
                for is_scrape in range(1 + int(_own(crash.track_side, party) != 0)):
                    join_group(s, body, 4 * n + 2 * is_scrape + party, key + vector(0, is_scrape))
    sort_groups(s)
    for n in range(short_pass(unless_stalled(s, s.counts.members))):
        for soon in range(n, ahead_of(n, s.counts.members)):
            blow = s.ended[s.members[soon].item >> 2]
            a, b = blow.a, ti.min(blow.b, c.vehicle_count - 1)
            prefetch(s, s.vehicles[a].definition, s.vehicles[b].definition, s.bodies[a].mode, s.bodies[b].mode)
            prefetch(s, s.bodies[a].inverse_mass, s.bodies[b].inverse_mass)
        member = s.members[n]
        _fill_hit(c, s, s.hits[n], s.ended[member.item >> 2], member.item & 1)
        s.hits[n].crash, s.hits[n].is_scrape = member.key, member.item >> 1 & 1
    if s.counts.stall == 0:
        s.counts.hits, s.counts.ended, s.counts.scrapes = s.counts.members, 0, 0
    for n in range(short_pass(unless_stalled(s, s.counts.hits))):
        aim_from(c, s, s.hits, n)
