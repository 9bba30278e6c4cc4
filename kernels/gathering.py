"""Poses and controls from a caller's CUDA tensors, read where they lie. These run on CUDA only, which has float64."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from crushform_gpu.kernels.algebra import vector
from crushform_gpu.kernels.constants import CELL_M
from crushform_gpu.kernels.internals import hold, ti
from crushform_gpu.kernels.launch import Float, Int, Kernel, Row, func, threads
from crushform_gpu.kernels.records import Record, floats, ints
from crushform_gpu.kernels.state import State

MOST_AXES = 4
POSE_NAMES = ("present", "x_m", "y_m", "yaw_deg", "vx", "vy", "length_m", "width_m", "mass_kg")
CONTROL_NAMES = ("throttle", "brake", "steer")


class Element(IntEnum):
    MISSING = 0
    NUMBER = 1  # one float64 for all, which is in the layout itself
    FLOAT64 = 2
    INT64 = 3
    FLOAT32 = 4
    INT32 = 5
    UINT8 = 6


class Layout(Record):
    """Of one argument, broadcast to the call's shape."""

    element = ints()
    first = ints()  # [bytes] as are the strides
    strides = ints(MOST_AXES)
    shape = ints(MOST_AXES)
    number = ints(2)
    limits = floats(2)


class Chosen(Record):
    """A row of the call: its vehicle, and its place in the broadcast arguments."""

    body = ints()
    place = ints()


@dataclass(frozen=True)
class Gathering:
    """What one call reads."""

    layouts: Any  # a Layout for each name
    words: Any  # by name, the memory of its tensor
    chosen: Any
    has_chosen: int  # else row n is vehicle n, at place n
    count: int


def _chosen(g: Gathering, n: Int) -> Any:
    row = g.chosen[ti.select(g.has_chosen, n, 0)]
    return hold(ti.select(g.has_chosen, row.body, n)), hold(ti.select(g.has_chosen, row.place, n))


@func
def _element(layout: Row, words: Any, place: Int) -> Float:
    byte, element, low, high = layout.first, layout.element, layout.number[0], layout.number[1]
    for axis in ti.static(range(MOST_AXES - 1, -1, -1)):
        rest = ti.raw_div(place, layout.shape[axis])
        byte, place = byte + (place - rest * layout.shape[axis]) * layout.strides[axis], rest
    if element > Element.NUMBER.value:
        low = words[byte >> 2]
        if element <= Element.INT64.value:
            high = words[(byte >> 2) + 1]
    both = ti.cast(high, ti.i64) << 32 | ti.cast(ti.bit_cast(low, ti.u32), ti.i64)
    value = ti.bit_cast(both, ti.f64)
    if element == Element.INT64.value:
        value = ti.cast(both, ti.f64)
    elif element == Element.FLOAT32.value:
        value = ti.cast(ti.bit_cast(low, ti.f32), ti.f64)
    elif element >= Element.INT32.value:
        value = ti.cast(ti.select(element == Element.UINT8.value, (low >> 8 * (byte & 3)) & 255, low), ti.f64)
    return value


def _read(g: Gathering, names: tuple[str, ...], name: str, place: Int) -> Any:
    """Its value, which is 0 if it is missing; and whether that is allowed. Fast maths cannot be trusted with NaN."""
    layout = g.layouts[names.index(name)]
    value = hold(_element(layout, getattr(g.words, name), place))
    is_finite = (ti.bit_cast(value, ti.i64) >> 52) & 2047 != 2047
    is_in_range = (value >= layout.limits[0]) & (value <= layout.limits[1])
    return value, hold((layout.element == Element.MISSING.value) | (is_finite & is_in_range))


def _single(*values: Any) -> Any:
    return vector(*(ti.cast(value, ti.f32) for value in values))


@func
def _refuse(s: State, row: Row) -> None:
    row.body = -1
    ti.atomic_add(s.counts.rows_refused, 1)


@Kernel
def gather_poses(s: State, g: Gathering, poses: Any) -> None:
    for n in range(threads(g.count)):
        body, place = _chosen(g, n)
        pose = poses[n]
        present, is_good = _read(g, POSE_NAMES, "present", place)
        pose.body, pose.present = body, present > 0
        if present > 0:
            x, has_x = _read(g, POSE_NAMES, "x_m", place)
            y, has_y = _read(g, POSE_NAMES, "y_m", place)
            cell_x, cell_y = ti.floor(x / CELL_M), ti.floor(y / CELL_M)
            pose.cell, pose.offset = vector(int(cell_x), int(cell_y)), _single(x - cell_x * CELL_M, y - cell_y * CELL_M)
            yaw, has_yaw = _read(g, POSE_NAMES, "yaw_deg", place)
            pose.yaw_deg = yaw - 360 * ti.floor(yaw / 360 + 0.5)
            vx, has_vx = _read(g, POSE_NAMES, "vx", place)
            vy, has_vy = _read(g, POSE_NAMES, "vy", place)
            pose.velocity = _single(vx, vy)
            pose.has_velocity = g.layouts[ti.static(POSE_NAMES.index("vx"))].element != Element.MISSING.value
            length, has_length = _read(g, POSE_NAMES, "length_m", place)
            width, has_width = _read(g, POSE_NAMES, "width_m", place)
            mass, has_mass = _read(g, POSE_NAMES, "mass_kg", place)
            is_weighed = g.layouts[ti.static(POSE_NAMES.index("mass_kg"))].element != Element.MISSING.value
            pose.size_m, pose.mass_kg = _single(length, width), ti.select(is_weighed and mass == 0, -1.0, mass)
            is_good = is_good & has_x & has_y & has_yaw & has_vx & has_vy & has_length & has_width & has_mass
        if not is_good:
            _refuse(s, pose)


@Kernel
def gather_controls(s: State, g: Gathering, controls: Any) -> None:
    for n in range(threads(g.count)):
        body, place = _chosen(g, n)
        throttle, has_throttle = _read(g, CONTROL_NAMES, "throttle", place)
        brake, has_brake = _read(g, CONTROL_NAMES, "brake", place)
        steer, has_steer = _read(g, CONTROL_NAMES, "steer", place)
        row = controls[n]
        row.body, row.throttle, row.brake, row.steer = body, throttle, brake, steer
        if not (has_throttle and has_brake and has_steer):
            _refuse(s, row)
