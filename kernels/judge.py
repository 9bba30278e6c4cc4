"""Judging a dent: the max and mean displacement over each box, and the thresholds that they have just crossed."""

from typing import Any

from crushform_gpu.kernels.algebra import dot, greater, vector
from crushform_gpu.kernels.constants import Constants
from crushform_gpu.kernels.internals import ti
from crushform_gpu.kernels.lattice import Bank, displacement_at, rest_position, word_of
from crushform_gpu.kernels.launch import Float, Int, Row, func
from crushform_gpu.kernels.messages import Signal, report
from crushform_gpu.kernels.state import PartState, State

MAX_CROSSED, MEAN_CROSSED = 1, 2  # bits of a box's word in a directory
_EQUAL_CM = 1e-4  # a threshold is reached at equality, which float32 can miss by this much


@func
def measure(c: Constants, s: State, bank: Bank, vehicle: Row, slot: Int) -> Any:
    """A box's max and mean [cm], and its deepest node."""
    first = c.boxes[c.definitions[vehicle.definition].kind * c.slots.count + slot].first_node
    count, directory = c.thresholds[vehicle.definition * c.slots.count + slot].node_count, vehicle.directory
    most, summed, deepest = -1.0, 0.0, 0
    for listed in range(first, first + count):
        node = c.box_nodes[listed]
        moved = displacement_at(bank, word_of(s, directory, node >> 4, node & 15))
        squared = dot(moved, moved)
        summed += ti.sqrt(squared)
        deepest, most = ti.select(squared > most, node, deepest), greater(squared, most)
    return ti.sqrt(ti.max(most, 0.0)), summed / ti.max(count, 1), deepest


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
    c: Constants, s: State, hit: Int, body: Int, slot: Int, crossing: Int, most: Float, mean: Float, node: Int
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
        unit, point = slot - is_link * c.slots.links, rest_position(c, definition, node)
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
