"""Scrapes: the track that a sliding contact leaves along a side, and the long patch that marks it."""

from crushform_gpu._sample_counts import PROFILE_SAMPLES
from crushform_gpu.kernels.algebra import clamp, dot, least, left_of, level, stacked, turned, vector
from crushform_gpu.kernels.blows import delta_vs
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Float, Int, Row, Vector, func
from crushform_gpu.kernels.state import State

_LEAST_SLIP = 1.0  # [m/s] a slower slide leaves no track
_TOUCH_SECONDS = 0.1  # boxes bounce apart at once, but a blow keeps real metal in touch for about this long
_LEAST_TRACK_M = 0.25
_LEAST_GROWTH_M = 0.5  # over what a blow's own dent covers, or an earlier scrape did
_BAND_CM = 30.0  # the height of a corner's scrape
_DEPTH_SHARE, _MOST_DEPTH_CM = 0.5, 5.0  # of its blow's depth


@func
def side_pushed(push: Vector) -> Int:
    """Front, rear, left or right."""
    return ti.select(ti.abs(push[0]) >= ti.abs(push[1]), int(push[0] > 0), 2 + int(push[1] > 0))


@func
def on_skin(c: Constants, kind: Int, side: Int, point: Vector) -> Vector:
    """From the collision box to the undamaged skin behind it, at bumper or sill height; unscaled cm."""
    first, is_end = (kind * 4 + side) * PROFILE_SAMPLES, side < 2
    start, span = level(c.profiles[first]), level(c.profiles[first + PROFILE_SAMPLES - 1] - c.profiles[first])
    share = clamp(ti.select(is_end, (point[1] - start[1]) / span[1], (point[0] - start[0]) / span[0]), 0.0, 1.0)
    nearest, across = c.profiles[first + int(share * (PROFILE_SAMPLES - 1) + 0.5)], start + span * share
    return ti.select(is_end, vector(nearest[0], across[1]), vector(across[0], nearest[1]))


def _along(side: Int) -> Vector:
    """The axis that a side's track is measured on."""
    return ti.select(side < 2, vector(0.0, 1.0), vector(1.0, 0.0))


def slides(contact: Row) -> Int:
    """A contact that slides on more slowly than it struck only drags its own dent."""
    return ti.abs(contact.slip) >= ti.max(contact.approach, _LEAST_SLIP)


@func
def extend_tracks(c: Constants, s: State, blow: Row, contact: Row, is_struck: Int) -> None:
    """By what touches now, and by how far it will slide. Each body keeps its longest track."""
    if slides(contact):
        run = contact.slip * ti.select(is_struck or contact.surface[1] != 0, _TOUCH_SECONDS, c.step_seconds)
        for party in range(2):
            body, is_own = s.bodies[ti.select(party, contact.b, contact.a)], vector(0, 1) == party
            push = turned(ti.select(party, contact.push_b, contact.push_a), contact.surface)
            side = side_pushed(push)
            # b slides to the left of the normal along a, and a the other way along b.
            sign, axis = ti.select(party, 1.0, -1.0), _along(side)
            leftward = ti.select(dot(left_of(push), axis) * sign < 0, -1.0, 1.0)
            ends = dot(ti.select(party, contact.point_b, contact.point_a), axis) + contact.touching * leftward
            onward = ti.select(contact.corner == 1 + party, 0.0, -sign * leftward * run)
            middle, half = dot(body.centre, axis), dot(body.half, axis)
            low = clamp(least(ends) + ti.min(onward, 0.0), middle - half, middle + half)
            high = clamp(-least(-ends) + ti.max(onward, 0.0), middle - half, middle + half)
            is_same = blow.track_side == 1 + side
            is_new = is_own & ~is_same & ((blow.track_side == 0) | (high - low > blow.track_high - blow.track_low))
            blow.track_low, blow.track_high, blow.track_side = (
                ti.select(is_new, low, ti.select(is_own & is_same, ti.min(blow.track_low, low), blow.track_low)),
                ti.select(is_new, high, ti.select(is_own & is_same, ti.max(blow.track_high, high), blow.track_high)),
                ti.select(is_new, 1 + side, blow.track_side),
            )


@func
def keep_marking_tracks(c: Constants, s: State, blow: Row, worn: Vector) -> Vector:
    """Of a blow that has ended: drop the tracks that add nothing to what is `worn`. Returns what is worn then [m]."""
    lengths = ti.select(blow.track_side != 0, ti.max(blow.track_high - blow.track_low, _LEAST_TRACK_M), 0.0)
    least_delta_v = vector(0.0, 0.0)
    for party in ti.static(range(2)):
        n = ti.select(party, blow.b, blow.a)
        if n < c.vehicle_count:
            least_delta_v[party] = c.definitions[s.bodies[n].definition].min_delta_v
        else:
            lengths[party] = 0.0
    dents = delta_vs(s, blow) > least_delta_v
    is_long = lengths > ti.max(worn, ti.select(dents, blow.patch_width, 0.0)) + _LEAST_GROWTH_M
    marks = is_long | ((lengths > 0) & (worn == 0) & ~dents)
    blow.track_side = ti.select(marks, blow.track_side, 0)
    ti.atomic_add(s.counts.scrapes, int(marks[0]) + int(marks[1]))
    return ti.select(marks | dents, ti.max(worn, lengths), worn)


@func
def scrape_depth(definition: Row, delta_v: Float) -> Float:
    asked = ti.min(definition.stiffness * ti.max(delta_v - definition.min_delta_v, 0.0), definition.max_dent_per_hit)
    return ti.min(asked * _DEPTH_SHARE, _MOST_DEPTH_CM)


@func
def lay_scrape(c: Constants, s: State, scrape: Row, hit: Row) -> None:
    """Turn the copy of a hit that has been aimed into a sliding press along its track, at its height."""
    vehicle, side = s.vehicles[hit.body], hit.scrape_side - 1
    along, scale = _along(side), level(vehicle.scale)
    middle = along * ((hit.scrape[0] + hit.scrape[1]) / 2)
    skin = on_skin(c, c.definitions[vehicle.definition].kind, side, middle / scale) * scale
    scrape.point = stacked(skin, hit.point[2])
    scrape.direction = stacked((1 - along) * ti.select(side & 1, 1.0, -1.0), 0.0)
    scrape.slide = stacked(along * ti.select(dot(level(hit.slide), along) < 0, -_LEAST_SLIP, _LEAST_SLIP), 0.0)
    width = ti.max(ti.abs(hit.scrape[1] - hit.scrape[0]), 100 * _LEAST_TRACK_M)
    scrape.patch, scrape.press_cm = vector(width, ti.max(hit.patch[1], _BAND_CM)), hit.scrape[2]
    scrape.delta_v, scrape.kind, scrape.target, scrape.random, scrape.spread_deg = 0.0, 0, -1, 0, 0.0
