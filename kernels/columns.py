"""Filling a (scenes, vehicles) array that stays on the device. These run on CUDA only, which has float64."""

import math
from typing import Any

from crushform_gpu.kernels.algebra import vector
from crushform_gpu.kernels.constants import CELL_M, Constants
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.judge import measure
from crushform_gpu.kernels.lattice import Bank, is_in
from crushform_gpu.kernels.launch import Int, Kernel, func, threads
from crushform_gpu.kernels.records import Record, ints
from crushform_gpu.kernels.state import Mode, State, swept_pose

# Of the `vehicles` table. The first two are float64, and the last is a byte.
VEHICLE_COLUMNS = (
    "x_m", "y_m", "yaw_deg", "vx", "vy", "dirt", "yaw_rate_deg_s", "mass_kg", "scale_x", "scale_y", "scale_z", "present"
)  # fmt: skip


class Patch(Record):
    word = ints()
    bits = ints()


@func
def _place(c: Constants, s: State, vehicle: Int, width: Int) -> Int:
    scene = s.bodies[vehicle].scene
    return scene * width + vehicle - c.scenes[scene].first_vehicle


@Kernel
def write_vehicle_column(c: Constants, s: State, column: Int, width: Int, words: Any) -> None:
    for n in range(threads(c.vehicle_count)):
        body, scale, place = s.bodies[n], s.vehicles[n].scale, _place(c, s, n, width)
        offset, heading = swept_pose(body)
        if column < 2:
            cell, own = ti.select(column, body.cell[1], body.cell[0]), ti.select(column, offset[1], offset[0])
            bits = ti.bit_cast(ti.cast(cell, ti.f64) * CELL_M + ti.cast(own, ti.f64), ti.i64)
            words[2 * place], words[2 * place + 1] = ti.cast(bits, ti.i32), ti.cast(bits >> 32, ti.i32)
        elif column == ti.static(len(VEHICLE_COLUMNS) - 1):
            ti.atomic_or(words[place >> 2], int(body.mode != Mode.ABSENT.value) << 8 * (place & 3))
        else:
            yaw = ti.atan2(heading[1], heading[0]) * (180 / math.pi)
            values = vector(
                ti.select(heading[1] == 0, ti.abs(yaw), yaw), body.velocity[0], body.velocity[1], body.dirt,
                body.spin * (180 / math.pi), ti.round(100 / body.inverse_mass) / 100, scale[0], scale[1], scale[2],
            )  # fmt: skip
            for other in ti.static(range(len(VEHICLE_COLUMNS) - 3)):
                if column == 2 + other:
                    words[place] = ti.bit_cast(values[other], ti.i32)


@Kernel
def measure_zones(c: Constants, s: State, bank: Bank, chosen: Any, count: Int, slots: Int, zones: Any) -> None:
    """Into each chosen vehicle's own rows of `zones`: a max and a mean for each."""
    for n in range(threads(count * slots)):
        vehicle = chosen[n // slots]
        if is_in(bank, vehicle):
            most, mean, _ = measure(c, s, bank, s.vehicles[vehicle], c.slots.zones + n % slots, True)
            zones[vehicle * slots + n % slots] = vector(most, mean)


@Kernel
def write_column(
    c: Constants, s: State, source: Any, first: Int, stride: Int, chosen: Any, count: Int, width: Int, words: Any
) -> None:
    """Every `stride`th word of the source: for each chosen vehicle, or with a count of 0 for all."""
    for n in range(threads(ti.select(count, count, c.vehicle_count))):
        vehicle = ti.select(count, chosen[ti.select(count, n, 0)], n)
        words[_place(c, s, vehicle, width)] = source[first + n * stride]


@Kernel
def write_patches(patches: Any, count: Int, words: Any) -> None:
    for n in range(threads(count)):
        words[patches[n].word] = patches[n].bits
