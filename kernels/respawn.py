"""Whether a trunk's spot is clear for a new one."""

from typing import Any

from crushform_gpu.kernels.algebra import length, level, vector
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.flight import travel
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Int, Kernel, Row, func, short_pass
from crushform_gpu.kernels.lost_parts import BOUNCE, FRICTION
from crushform_gpu.kernels.messages import Signal, report_value
from crushform_gpu.kernels.probes import observe, vehicle_at
from crushform_gpu.kernels.records import Record, ints
from crushform_gpu.kernels.state import PartState, State, apart_on_map, steps_since, unless_stalled
from crushform_gpu.kernels.trunks import body_of_trunk

_SPOT_M = 0.5  # a trunk's spot reaches this far beyond it


class Spot(Record):
    trunk = ints()
    is_taken = ints()


@func
def _cover_spots(c: Constants, s: State, spots: Any, count: Int, lost: Row) -> None:
    """Mark those of its scene that a lost part's middle lies on."""
    body = s.bodies[lost.part // c.part_slots]
    hinge = c.hinges[body.definition * c.part_slots + lost.part % c.part_slots]
    age = ti.max(steps_since(s, lost.thrown_at), 0) * c.step_seconds
    place, _, _, rest = travel(lost, 0.0, BOUNCE, FRICTION, age)
    if age - rest - hinge.detached_lifetime < hinge.detached_sink_time:
        n, end = 0, count
        while n < end:
            middle = (n + end) >> 1
            n, end = ti.select(
                spots[middle].trunk < body.scene * c.tree_count, vector(middle + 1, end), vector(n, middle)
            )
        while n < count and spots[ti.min(n, count - 1)].trunk < (body.scene + 1) * c.tree_count:
            species = c.species[s.trunks[spots[n].trunk].species]
            away = apart_on_map(lost, s.bodies[body_of_trunk(c, spots[n].trunk)]) - level(place)
            if species.kept_down_by_parts != 0 and length(away) <= species.radius_m + _SPOT_M:
                spots[n].is_taken = 1
            n += 1


@Kernel
def check_spots(c: Constants, s: State, spots: Any, count: Int) -> None:
    """Report on each of these trunks, which are in order."""
    for n in range(short_pass(unless_stalled(s, count))):
        anchor = body_of_trunk(c, spots[n].trunk)
        body, species = s.bodies[anchor], c.species[s.trunks[spots[n].trunk].species]
        spot = species.radius_m + _SPOT_M
        distance, is_seen = observe(c, s, body.scene, body.cell, body.offset)
        is_taken = distance * 100 <= species.respawn_clear_radius_cm or (
            is_seen and species.respawn_only_when_unseen != 0
        )
        is_taken = is_taken or (distance <= spot and species.kept_down_by_observers != 0)
        if not is_taken and species.kept_down_by_vehicles != 0:
            is_taken = vehicle_at(c, s, anchor, vector(0.0, 0.0), vector(spot, spot), 0.0, 0.0, -1) >= 0
        spots[n].is_taken = is_taken
    for n in range(short_pass(unless_stalled(s, s.counts.lost_parts))):
        if s.parts[s.lost_parts[n + 1].part].state == PartState.GONE.value:
            _cover_spots(c, s, spots, count, s.lost_parts[n + 1])
    for n in range(short_pass(unless_stalled(s, count))):
        signal = ti.select(spots[n].is_taken, Signal.KEPT_DOWN.value, Signal.FREE_TO_RISE.value)
        report_value(s, spots[n].trunk, -1, spots[n].trunk, signal, 0.0)
