"""Glass and latches that fail by chance, wherever on the vehicle a hit lands.

A curve gives the chance that *any* unit of a role fails, as crash investigators record it. The units share that
chance by their nearness to the contact, so it holds however many windows or doors a model has.
"""

from typing import Any

from crushform_gpu.kernels.aim import end_of_vehicle, is_drawn_for, leads_its_vehicle
from crushform_gpu.kernels.algebra import clamp, vector
from crushform_gpu.kernels.constants import Constants, Role
from crushform_gpu.kernels.faces import FACE_COUNT, along_face, contact_of, face_of
from crushform_gpu.kernels.hashing import CHANCE, draw, key_of, mix
from crushform_gpu.kernels.internals import hold, ti
from crushform_gpu.kernels.launch import Float, Int, Kernel, Row, func, threads
from crushform_gpu.kernels.messages import Outcome, Signal, report
from crushform_gpu.kernels.state import PartState, State, unless_stalled
from crushform_gpu.kernels.views import Values

# [m/s] The chances set in between these. Field data are of towed vehicles, and say nothing of a parking knock.
FIRST_DELTA_V, FULL_DELTA_V = 1.7, 2.7
_FADES_FROM_CM = 450.0  # no unit of a car is further from a contact; at twice that, a chance has faded to nothing
_KEYS_A_METRE_A_SECOND, _KEY_OFFSET = 16, 0.37  # coarse, and off the round numbers, so that backends agree
_NEARNESS_CM = 40.0  # a unit's share falls by e for each


def _delta_v(definition: Row, hit: Row) -> Float:
    """A press counts as the plain hit that would go as deep."""
    as_deep = definition.min_delta_v + hit.press_cm / ti.max(definition.stiffness, 1.0)
    return hold(ti.select(hit.press_cm > 0, as_deep, hit.delta_v))


@func
def _unit(c: Constants, definition: Row, vehicle: Row, slot: Int) -> Any:
    """The role and the middle of a pane, or from `pane_slots` on of a part."""
    pane = c.panes[definition.kind * c.pane_slots + ti.min(slot, c.pane_slots - 1)]
    part = c.parts[definition.kind * c.part_slots + ti.max(slot - c.pane_slots, 0)]
    is_pane = slot < c.pane_slots
    middle = ti.select(is_pane, pane.low + pane.high, part.low + part.high) * vehicle.scale / 2
    return ti.select(is_pane, pane.role, part.role), middle


@func
def _apart(hit: Row, contact: Values, middle: Any) -> Any:
    """[cm] From the contact to a unit: along the face, and that plus how far behind the face it is."""
    along = along_face(hit, middle)
    gap = ti.max(contact.first - along, along - contact.last, 0.0)
    return gap, gap + ti.abs(ti.select(hit.side < 2, middle[0] - hit.point[0], middle[1] - hit.point[1]))


@func
def _chance(
    c: Constants, definition: Row, hit: Row, delta_v: Float, number: Int, aside: Float, distance: Float
) -> Float:
    curve = c.curves[(definition.kind * 2 * len(Role) + number) * FACE_COUNT + face_of(hit)]
    logit = clamp(curve.base + curve.per_delta_v * delta_v + curve.per_aside * aside, -80.0, 15.0)
    onset = clamp((delta_v - FIRST_DELTA_V) / (FULL_DELTA_V - FIRST_DELTA_V), 0.0, 1.0)
    return onset * clamp(2 - distance / _FADES_FROM_CM, 0.0, 1.0) / (1 + ti.exp(-logit))


@func
def _fail(
    c: Constants, s: State, n: Int, hit: Row, delta_v: Float, slot: Int, key: Any, lesser: Float, worse: Float
) -> None:
    """One unit, by its own chances of cracking or jamming, and of breaking or opening."""
    vehicle, drawn = s.vehicles[hit.body], draw(key, 0)
    definition = c.definitions[vehicle.definition]
    if slot < c.pane_slots:
        pane = c.panes[definition.kind * c.pane_slots + slot]
        is_there = definition.judges_glass != 0
        if pane.part >= 0:
            is_there = is_there and s.parts[hit.body * c.part_slots + pane.part].state < PartState.HELD.value
        if is_there and drawn < ti.max(lesser, worse):
            signal = ti.select(drawn < worse, Signal.CHANCE_BREAKS.value, Signal.CHANCE_CRACKS.value)
            place = (vector(draw(key, 1), draw(key, 2)) * 0.7 + 0.15) * pane.extent
            point = pane.corner + pane.u * place[0] + pane.v * place[1]
            report(s, hit.body, slot, hit.body * c.pane_slots + slot, signal, n, delta_v, lesser, point)
    elif definition.judges_parts != 0 and hit.outcome == Outcome.DENTS.value and (drawn < worse or 1 - drawn <= lesser):
        part = slot - c.pane_slots
        signal = ti.select(drawn < worse, Signal.CHANCE_OPENS.value, Signal.CHANCE_JAMS.value)
        report(s, hit.body, part, hit.body * c.part_slots + part, signal, n, delta_v, 0.0, vector(0.0, 0.0, 0.0))


@func
def _draw_for(c: Constants, s: State, n: Int, hit: Row, delta_v: Float, role: Int, key: Any) -> None:
    vehicle = s.vehicles[hit.body]
    definition = c.definitions[vehicle.definition]
    contact, least_gap, nearest, summed = contact_of(definition, vehicle, hit), 1e9, 1e9, 0.0
    for slot in range(c.pane_slots + c.part_slots):
        own, middle = _unit(c, definition, vehicle, slot)
        if own == role:
            gap, distance = _apart(hit, contact, middle)
            least_gap, nearest = ti.min(least_gap, gap), ti.min(nearest, distance)
            summed += ti.exp(-distance / _NEARNESS_CM)
    if nearest < 2 * _FADES_FROM_CM:
        aside = ti.select(hit.side < 2, ti.abs(contact.offset), least_gap / 100)
        spared = vector(0.0, 0.0)  # logarithms of the chances that none fails
        for degree in ti.static(range(2)):
            spared[degree] = ti.log(1 - _chance(c, definition, hit, delta_v, 2 * role + degree, aside, nearest))
        for slot in range(c.pane_slots + c.part_slots):
            own, middle = _unit(c, definition, vehicle, slot)
            if own == role:
                _, distance = _apart(hit, contact, middle)
                chances = 1 - ti.exp(spared * (ti.exp(-distance / _NEARNESS_CM) / summed))
                number = ti.select(slot < c.pane_slots, 2 * slot, 2 * (slot - c.pane_slots) + 1)
                _fail(c, s, n, hit, delta_v, slot, mix(key, number), chances[0], chances[1])


@Kernel
def draw_chances(c: Constants, s: State, hits: Any) -> None:
    """For hits that have been aimed."""
    for first in range(threads(unless_stalled(s, s.counts.hits), 256)):
        if leads_its_vehicle(hits, first):
            vehicle = s.vehicles[hits[first].body]
            definition = c.definitions[vehicle.definition]
            for n in range(first, end_of_vehicle(s, hits, first)):
                hit = hits[n]
                delta_v = _delta_v(definition, hit)
                if definition.has_chances != 0 and is_drawn_for(hit) and delta_v > FIRST_DELTA_V:
                    # With the speed in it, a training loop that resets to one seed still draws anew for each crash.
                    key = mix(mix(key_of(vehicle.key), CHANCE), vehicle.chance_count)
                    key = mix(key, int(delta_v * _KEYS_A_METRE_A_SECOND + _KEY_OFFSET))
                    vehicle.chance_count += 1
                    for role in range(1, len(Role)):
                        _draw_for(c, s, n, hit, delta_v, role, key)
