"""What passes between Python and the device: hits go down, reports come up, and reports go down again as commands."""

from enum import IntEnum
from typing import Any

from crushform_gpu.kernels.algebra import vector
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.launch import Float, Int, Vector, func
from crushform_gpu.kernels.records import Record, floats, ints


class Outcome(IntEnum):
    DENTS = 0
    NO_DENT = 1
    OUTSIDE = 2
    NO_TARGET = 3


class Progress(IntEnum):
    WAITING = 0
    DENTED = 1  # or it makes no dent
    REFITTED = 2


class HitRow(Record, align=4):
    """A vehicle's hits follow each other, in the order in which they apply. Lengths are cm in the scaled body."""

    body = ints()
    outcome = ints()
    progress = ints()
    delta_v = floats()  # [m/s]
    point = floats(3)
    direction = floats(3)
    slide = floats(3)  # [m/s]
    patch = floats(2)  # width and height; 0 for a point hit
    press_cm = floats()  # above 0: the depth itself
    depth = floats()  # that it made
    capped = ints()
    target = ints()  # -1: the point and direction are given
    random = ints()
    spread_deg = floats()
    kind = ints()  # 0: impact
    side = ints()
    clock = ints()
    cell = ints(2)  # where it landed on the map
    offset = floats(2)  # [m]
    other = ints()  # the body that it crashed with; -1: none
    crash = ints(2)  # the same for both hits of a crash, and ordered as a step's crashes are numbered
    total_delta_v = floats()  # [m/s] with friction
    pdof_deg = floats()  # where the whole force came from, clockwise from ahead
    speeds = floats(2)  # [m/s] its own and the other's, just before
    scrape_side = ints()  # 1 + the side that it also scrapes; 0: none
    scrape = floats(3)  # from and to along that side, and how deep
    is_scrape = ints()  # a copy of the row before it, which makes that row's scrape and is no hit of its own


class Signal(IntEnum):
    """What a report says of a unit. Of one hit's reports on one unit, the lesser signal counts first."""

    HIT_CRACKS = 0  # of a pane
    HIT_BREAKS = 1
    POINT_DAMAGE = 2  # Python turns this into one of the next two, or into nothing
    POINT_CRACKS = 3
    POINT_BREAKS = 4
    WORN_OUT = 5  # and a crack too many into this
    FRAME_MEAN = 6
    LINK_MEAN = 7
    FRAME_MAX = 8
    LINK_MAX = 9
    CHANCE_BREAKS = 10
    CHANCE_CRACKS = 11
    PART_MEAN = 12  # of a part, by a dent
    PIN_MAX = 13
    PART_MAX = 14
    CHANCE_OPENS = 15
    CHANCE_JAMS = 16
    SLAMMED = 17  # of a part, by its swing
    TORN_BY_FORCE = 18
    TORN_BY_TORQUE = 19
    SHAKEN_OFF = 20
    TRUNK_HIT = 21  # of a trunk
    FELLED = 22
    BENT = 23
    PAST_RELEASE = 24
    LANDED = 25
    LANDED_SOFTLY = 26
    STOPPED = 27
    RESTED = 28
    KEPT_DOWN = 29
    FREE_TO_RISE = 30
    SHARD_IMPACT = 31  # of a burst


class Report(Record):
    owner = ints()  # a vehicle, or a trunk
    unit = ints()  # its pane or part; of a trunk, the vehicle that last struck it
    row = ints()  # owner x slots + unit; a trunk's own
    signal = ints()  # in a command to a part, the state that it enters
    source = ints()  # the hit or burst that caused it, which orders reports
    value = floats()  # the event's
    strength = floats()  # of a crack: 0 at its threshold, and 1 where the pane would break
    point = floats(3)  # [cm] on the closed, unscaled model


@func
def report(
    s: Any, owner: Int, unit: Int, row: Int, signal: Int, source: Int, value: Float, strength: Float, point: Vector
) -> None:
    new = s.reports[ti.atomic_add(s.counts.reports, 1)]
    new.owner, new.unit, new.row, new.signal, new.source = owner, unit, row, signal, source
    new.value, new.strength, new.point = value, strength, point


def report_value(s: Any, owner: Int, unit: Int, row: Int, signal: Int, value: Float) -> None:
    report(s, owner, unit, row, signal, 0, value, 0.0, vector(0.0, 0.0, 0.0))
