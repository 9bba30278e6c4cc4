"""From crashes that have ended to aimed hits: one for each vehicle, on its skin, in the order of its pairs."""

from crushform_gpu._sample_counts import PROFILE_SAMPLES
from crushform_gpu.kernels.aim import aim_from
from crushform_gpu.kernels.algebra import clamp, level, stacked, vector
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.groups import clear_groups, join_group, sort_groups
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Int, Kernel, Row, Vector, func, short_pass
from crushform_gpu.kernels.state import State, unless_stalled
from crushform_gpu.kernels.trunks import STRIKE_HEIGHT_M

_END_HEIGHT_SHARE = 0.62  # of a vehicle's height that its front or rear strikes with: up to the hood


@func
def _on_skin(c: Constants, kind: Int, point: Vector, push: Vector) -> Vector:
    """From the collision box to the undamaged skin behind it, at bumper or sill height; unscaled cm."""
    is_end = ti.abs(push[0]) >= ti.abs(push[1])
    first = (kind * 4 + ti.select(is_end, int(push[0] > 0), 2 + int(push[1] > 0))) * PROFILE_SAMPLES
    start, span = level(c.profiles[first]), level(c.profiles[first + PROFILE_SAMPLES - 1] - c.profiles[first])
    share = clamp(ti.select(is_end, (point[1] - start[1]) / span[1], (point[0] - start[0]) / span[0]), 0.0, 1.0)
    nearest, across = c.profiles[first + int(share * (PROFILE_SAMPLES - 1) + 0.5)], start + span * share
    return ti.select(is_end, vector(nearest[0], across[1]), vector(across[0], nearest[1]))


@func
def _fill_hit(c: Constants, s: State, hit: Row, crash: Row, is_b: Int) -> None:
    body, other = ti.select(is_b, crash.b, crash.a), ti.select(is_b, crash.a, crash.b)
    point, push = ti.select(is_b, crash.point_b, crash.point_a) * 100, ti.select(is_b, crash.push_b, crash.push_a)
    scale, own = s.vehicles[body].scale, c.definitions[s.vehicles[body].definition]
    own_top = own.box_high[2] * scale[2]
    top, strike = 0.0, own.bumper_height * scale[2]
    if other < c.vehicle_count:
        height, theirs = s.vehicles[other].scale[2], c.definitions[s.vehicles[other].definition]
        facing = ti.abs(ti.select(is_b, crash.push_a, crash.push_b))
        top = theirs.box_high[2] * height * ti.select(facing[0] > facing[1], _END_HEIGHT_SHARE, 1.0)
        strike = theirs.bumper_height * height
    else:
        fixture = (other - c.vehicle_count) % c.fixture_count
        top, strike = c.fixture_heights[fixture], ti.select(fixture < c.wall_count, strike, STRIKE_HEIGHT_M * 100)
    top, width = ti.min(top, own_top), crash.patch_width * 100
    on_skin = _on_skin(c, own.kind, point / level(scale), push) * level(scale)
    hit.body, hit.other, hit.delta_v = body, other, crash.impulse * s.bodies[body].inverse_mass
    hit.point = stacked(on_skin, ti.select(width > 0, top / 2, ti.min(strike, own_top)))
    hit.direction, hit.slide = stacked(push, 0.0), vector(push[1], -push[0], 0.0) * crash.slide
    hit.patch = vector(width, ti.select(width > 0, top, 0.0))
    hit.target, hit.random, hit.spread_deg, hit.kind, hit.press_cm = -1, 0, 0.0, 0, 0.0
    hit.depth, hit.capped = 0.0, 0


@Kernel
def make_hits(c: Constants, s: State, is_logged: Int) -> None:
    """A log's crashes are in `ended` in its own order, with gaps where they did not push."""
    if s.counts.stall == 0 and 2 * s.counts.ended > s.hit_room:
        s.counts.stall = s.phase + 1
    clear_groups(s)
    for n in range(short_pass(unless_stalled(s, s.counts.ended))):
        crash = s.ended[n]
        for party in range(2):
            body = ti.select(party, crash.b, crash.a)
            if body < c.vehicle_count and crash.impulse > 0:
                join_group(s, body, 2 * n + party, ti.select(is_logged, vector(n, 0), vector(crash.a, crash.b)))
    sort_groups(s)
    for n in range(short_pass(unless_stalled(s, s.counts.members))):
        member = s.members[n]
        _fill_hit(c, s, s.hits[n], s.ended[member.item >> 1], member.item & 1)
        s.hits[n].crash = member.key
    if s.counts.stall == 0:
        s.counts.hits, s.counts.ended = s.counts.members, 0
    for n in range(short_pass(unless_stalled(s, s.counts.hits))):
        aim_from(c, s, s.hits, n)
