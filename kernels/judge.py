"""Judging a dent: the body's max and mean displacement in each box, and the thresholds just crossed."""

import operator
from typing import Any

from crushform_gpu.kernels import runtime
from crushform_gpu.kernels.algebra import greater, if_less, length, lesser, vector
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.lanes import across_lanes, lane_numbers
from crushform_gpu.kernels.lattice import Bank, interpolate, word_of
from crushform_gpu.kernels.launch import Float, Int, Row, func
from crushform_gpu.kernels.messages import Signal, report
from crushform_gpu.kernels.state import PartState, State
from crushform_gpu.kernels.views import LANES

MAX_CROSSED, MEAN_CROSSED = 1, 2  # bits of a box's word in a directory
_EQUAL_CM = 1e-4  # a threshold is reached at equality, which float32 can miss by this much


@func
def _by_samples(c: Constants, s: State, bank: Bank, vehicle: Row, box: Row, count: Int, in_mean: Int) -> Any:
    first, most, summed, deepest = box.first_block * LANES, 0.0, 0.0, 0
    for sample in range(count):
        moved = interpolate(s, bank, vehicle.directory, c.definitions[vehicle.definition], c.box_points[first + sample])
        size = length(moved)
        summed += ti.select(sample < in_mean, size, 0.0)
        deepest, most = ti.select(size > most, sample, deepest), greater(size, most)
    return most, summed, deepest


@func
def _by_blocks(c: Constants, s: State, bank: Bank, vehicle: Row, box: Row, count: Int, in_mean: Int) -> Any:
    """The same with a sample in each SIMD lane. A block's samples are neighbours, so they share most of their nodes."""
    zero, directory = ti.Vector.zero(ti.f32, LANES), vehicle.directory
    greatest, summed, deepest, sample = zero, zero, zero, lane_numbers()
    for block in range(box.first_block, box.first_block + (count + LANES - 1) // LANES):
        x, y, z = zero, zero, zero
        for listed in range(c.box_blocks[block], c.box_blocks[block + 1]):
            node, weights = c.box_nodes[listed], c.box_weights.vectors[listed]
            word = word_of(s, directory, node >> 4, node & 15)
            x = x + weights * bank.tiles[word]
            y = y + weights * bank.tiles[word + LANES]
            z = z + weights * bank.tiles[word + 2 * LANES]
        size = if_less(sample, float(count), ti.sqrt(x * x + y * y + z * z), 0.0)
        summed = summed + if_less(sample, float(in_mean), size, 0.0)
        deepest, greatest = if_less(greatest, size, sample, deepest), greater(size, greatest)
        sample = sample + float(LANES)
    most = across_lanes(greater, greatest)
    return most, across_lanes(operator.add, summed), int(across_lanes(lesser, if_less(greatest, most, 1e9, deepest)))


@func
def measure(c: Constants, s: State, bank: Bank, vehicle: Row, slot: Int, has_rim: Int) -> Any:
    """A box's max and mean [cm], and its deepest sample. On a CPU it is for SIMD kernels only.

    Without its rim, which has half the nodes, only the mean is whole.
    """
    box = c.boxes[c.definitions[vehicle.definition].kind * c.slots.count + slot]
    in_mean = c.thresholds[vehicle.definition * c.slots.count + slot].sample_count - box.rim
    most, summed, deepest = ti.static(_by_blocks if runtime.on_cpu() else _by_samples)(
        c, s, bank, vehicle, box, in_mean + ti.select(has_rim, box.rim, 0), in_mean
    )
    return most, summed / ti.max(in_mean, 1), box.first_block * LANES + deepest


def crossed_word(c: Constants, s: State, vehicle: Row, slot: Int) -> Any:
    return s.directories[vehicle.directory + c.definitions[vehicle.definition].tile_count + slot]


def may_cross(threshold: Row, crossed: Int, most: Float, mean: Float) -> Int:
    """Whether a box has anything left to report, given bounds on its readings. After the mean, nothing is."""
    by_max = (crossed == 0) & (most + 2 * _EQUAL_CM >= threshold.max)
    return by_max | ((crossed < MEAN_CROSSED) & (mean * (1 + 1e-5) + 2 * _EQUAL_CM >= threshold.mean))


def newly_crossed(threshold: Row, crossed: Int, most: Float, mean: Float) -> Int:
    by_max = (most > 0) & (most + _EQUAL_CM >= threshold.max)
    by_mean = (mean > 0) & (mean + _EQUAL_CM >= threshold.mean)
    return (ti.select(by_max, MAX_CROSSED, 0) | ti.select(by_mean, MEAN_CROSSED, 0)) & ~crossed


@func
def report_crossing(
    c: Constants, s: State, hit: Int, body: Int, slot: Int, crossing: Int, most: Float, mean: Float, sample: Int
) -> Int:
    """Returns whether Python must answer before the vehicle's next hit: a part changes with no delay."""
    vehicle = s.vehicles[body]
    definition, by_mean = c.definitions[vehicle.definition], crossing >= MEAN_CROSSED
    s.directories[vehicle.directory + definition.tile_count + slot] |= crossing
    is_pane, is_judged = slot < c.slots.parts, True
    signal, unit, strength, point = Signal.PIN_MAX.value, slot - c.slots.pins, 0.0, vector(0.0, 0.0, 0.0)
    if is_pane:
        is_link = int(slot >= c.slots.links)
        signal = ti.select(by_mean, Signal.FRAME_MEAN.value, Signal.FRAME_MAX.value) + is_link
        unit, point = slot - is_link * c.slots.links, c.box_points[sample]
        strength = mean / c.thresholds[vehicle.definition * c.slots.count + slot].mean
        part = c.panes[definition.kind * c.pane_slots + unit].part
        if part >= 0 and vehicle.has_loose_parts != 0:
            is_judged = s.parts[body * c.part_slots + part].state < PartState.HELD.value
    elif slot < c.slots.pins:
        signal, unit = ti.select(by_mean, Signal.PART_MEAN.value, Signal.PART_MAX.value), slot - c.slots.parts
    if is_judged:
        row = body * ti.select(is_pane, c.pane_slots, c.part_slots) + unit
        report(s, body, unit, row, signal, hit, ti.select(by_mean, mean, most), strength, point)
    return not is_pane and definition.defer_steps == 0
