"""The broad phase. Each body has a roomy box; pairs of boxes that overlap are sought again only when one is left.

The pairs only have to include every contact, so how roomy a box is, and when it was drawn, changes no result.
Off the CPU no inner loop holds an atomic: software Vulkan silently ends such a loop after two turns.
"""

from typing import Any

from crushform_gpu.kernels.algebra import at, greater, length, lesser, read, turned, vector, write
from crushform_gpu.kernels.hashing import mix, u32
from crushform_gpu.kernels.rows import CELL_M, Body, BodyCode, Mode
from crushform_gpu.kernels.runtime import (
    Float,
    Floats2,
    Int,
    Ints1,
    Ints2,
    Kernel,
    Shared,
    Vector,
    func,
    on_cpu,
    ti,
    traced,
)

UNITS_PER_M = 16  # boxes are whole numbers of these, so that they are exact anywhere on the map
_CELL_SHIFT = 8  # a cell of the grid is 2^8 units, 16 m
ROOM_M = 3.0  # about a moving body
TRUNK_ROOM_M = 1.5  # about a trunk's foot: its strike point stays inside
_NEEDED_ROOM_M = 0.1
_LOOK_AHEAD_STEPS = 12
_MOST_LOOK_AHEAD_M = 8.0
ENTRY_WIDTH = 8  # body, scene, cell x and y, and a copy of its box, so that a miss reads nothing else


@func
def swept_box(bodies: Shared, codes: Shared, body: Int, way: Vector, room: Float) -> Any:
    """The least and greatest corner, in units, of a body's box as it goes a way [m]."""
    heading, half = read(2, bodies, body, Body.heading), read(2, bodies, body, Body.half)
    size = ti.abs(heading)
    extent = vector(size[0] * half[0] + size[1] * half[1], size[1] * half[0] + size[0] * half[1]) + room
    middle = read(2, bodies, body, Body.offset) + turned(read(2, bodies, body, Body.centre), heading)
    corner = read(2, codes, body, BodyCode.cell) * int(CELL_M * UNITS_PER_M)
    low, high = middle + lesser(way, 0.0) - extent, middle + greater(way, 0.0) + extent
    return corner + int(ti.floor(low * UNITS_PER_M)), corner + int(ti.ceil(high * UNITS_PER_M))


@func
def outgrows_box(bodies: Shared, codes: Shared, body: Int, step_seconds: Float) -> Int:
    low, high = swept_box(bodies, codes, body, read(2, bodies, body, Body.velocity) * step_seconds, _NEEDED_ROOM_M)
    beyond = ti.max(read(2, codes, body, BodyCode.low) - low, high - read(2, codes, body, BodyCode.high))
    return ti.max(beyond[0], beyond[1]) > 0


@Kernel
def draw_boxes(chosen: Ints1, bodies: Floats2, codes: Ints2, step_seconds: Float) -> None:
    for n in range(chosen.shape[0]):
        body = chosen[n]
        mode, way, room = codes[body, BodyCode.mode], vector(0.0, 0.0), ROOM_M
        if mode == Mode.AWAKE.value:
            stride = read(2, bodies, body, Body.velocity) * step_seconds
            way = stride * ti.max(ti.min(_LOOK_AHEAD_STEPS, _MOST_LOOK_AHEAD_M / (length(stride) + 1e-6)), 1.0)
        elif mode == Mode.POSED.value:
            way = read(2, bodies, body, Body.path)
            room += length(read(2, bodies, body, Body.half)) * ti.min(ti.abs(bodies[body, Body.path + 2]), 1.0)
        elif mode == Mode.WALL.value:
            room = _NEEDED_ROOM_M
        elif mode == Mode.TRUNK.value:
            # Its square turns to face each vehicle, so a corner may point any way.
            room = TRUNK_ROOM_M + length(read(2, bodies, body, Body.centre)) + 0.42 * bodies[body, Body.half]
        low, high = swept_box(bodies, codes, body, way, room)
        write(codes, body, BodyCode.low, low)
        write(codes, body, BodyCode.high, high)


@traced
def _slot(slots: Any, scene: Int, x: Int, y: Int) -> Int:
    """Neighbours along x get neighbouring slots, which keeps a street's lookups in cache."""
    row = mix(ti.cast(scene, ti.u32) * u32(0x3D4D51CB), y)
    return ti.cast((row >> u32(2)), ti.i32) + x & slots.shape[0] - 1


@traced
def _cells(codes: Any, body: Int) -> Any:
    return read(2, codes, body, BodyCode.low) >> _CELL_SHIFT, read(2, codes, body, BodyCode.high) >> _CELL_SHIFT


@traced
def _entry(codes: Any, body: Int, x: Int, y: Int) -> Vector:
    box = (at(codes, body, BodyCode.low + column) for column in range(4))
    return vector(body, at(codes, body, BodyCode.scene), x, y, *box)


@Kernel
def fill_grid(chosen: Ints1, codes: Ints2, slots: Ints2, entries: Ints2, counter: Ints1) -> None:
    """A hash of cells: `slots` (a power of two) holds each one's first entry and count. The counter may overrun.

    Each slot starts out at its end, and filling walks it back.
    """
    for slot in range(slots.shape[0]):
        slots[slot, 1] = 0
    if ti.static(on_cpu()):
        for n in range(chosen.shape[0]):
            low, high = _cells(codes, chosen[n])
            for y in range(low[1], high[1] + 1):
                for x in range(low[0], high[0] + 1):
                    ti.atomic_add(slots[_slot(slots, codes[chosen[n], BodyCode.scene], x, y), 1], 1)
        for _ in range(1):
            end = 0
            for slot in range(slots.shape[0]):
                end += slots[slot, 1]
                slots[slot, 0] = end
            counter[0] = end
        for n in range(chosen.shape[0]):
            body = chosen[n]
            low, high = _cells(codes, body)
            for y in range(low[1], high[1] + 1):
                for x in range(low[0], high[0] + 1):
                    entry = ti.atomic_add(slots[_slot(slots, codes[body, BodyCode.scene], x, y), 0], -1) - 1
                    if entry < entries.shape[0]:
                        write(entries, entry, 0, _entry(codes, body, x, y))
    else:  # list the entries unsorted; then a thread for each copies it to its slot, further down the same table
        for n in range(chosen.shape[0]):
            body = chosen[n]
            low, high = _cells(codes, body)
            entry = ti.atomic_add(counter[0], (high[0] - low[0] + 1) * (high[1] - low[1] + 1))
            for y in range(low[1], high[1] + 1):
                for x in range(low[0], high[0] + 1):
                    if entry < entries.shape[0]:
                        write(entries, entry, 0, _entry(codes, body, x, y))
                    entry += 1
        for _ in range(1):
            counter[1] = ti.min(counter[0], entries.shape[0])
        for loose in range(counter[1]):
            ti.atomic_add(slots[_slot(slots, entries[loose, 1], entries[loose, 2], entries[loose, 3]), 1], 1)
        for slot in range(slots.shape[0]):
            if slots[slot, 1] > 0:
                slots[slot, 0] = ti.atomic_add(counter[0], slots[slot, 1]) + slots[slot, 1]
        for loose in range(counter[1]):
            slot = _slot(slots, entries[loose, 1], entries[loose, 2], entries[loose, 3])
            entry = ti.atomic_add(slots[slot, 0], -1) - 1
            if entry < entries.shape[0]:
                write(entries, entry, 0, read(ENTRY_WIDTH, entries, loose, 0))


@func
def _offer(
    codes: Shared, pairs: Shared, counter: Shared, n: Int, body: Int, other: Int, low: Vector, high: Vector,
    is_probe: Int, pair: Int, writes: Shared,
) -> Int:  # fmt: skip
    """1 if the two are a pair. A GPU thread counts its pairs, reserves their rows, then looks again and writes them."""
    apart = ti.max(read(2, codes, other, BodyCode.low) - high, low - read(2, codes, other, BodyCode.high))
    # Of two listed bodies, the first finds the second.
    is_ours = other > body or (other < body and (is_probe != 0 or codes[other, BodyCode.is_listed] == 0))
    found = 0
    if is_ours and ti.max(apart[0], apart[1]) <= 0:
        found = 1
        if ti.static(on_cpu()):
            pair = ti.atomic_add(counter[0], 1)
        if writes and pair < pairs.shape[0]:
            ordered = vector(ti.min(body, other), ti.max(body, other))
            write(pairs, pair, 0, ti.select(is_probe, vector(n, other), ordered))
    return found


@Kernel
def find_pairs_in_grid(
    seekers: Ints1, codes: Ints2, slots: Ints2, entries: Ints2, listed: Int, reach: Int, is_probe: Int, pairs: Ints2,
    counter: Ints1,
) -> None:  # fmt: skip
    """Append each seeker's pairs with the grid's bodies, lesser body first; for a probe, the seeker's index first.

    A body that was listed after it went into the grid of parked bodies is passed over there.
    """
    for n in range(seekers.shape[0]):
        body, pair = seekers[n], 0
        scene = codes[body, BodyCode.scene]
        low, high = read(2, codes, body, BodyCode.low) - reach, read(2, codes, body, BodyCode.high) + reach
        for writes in ti.static(range(int(on_cpu()), 2)):
            for y in range(low[1] >> _CELL_SHIFT, (high[1] >> _CELL_SHIFT) + 1):
                for x in range(low[0] >> _CELL_SHIFT, (high[0] >> _CELL_SHIFT) + 1):
                    slot = _slot(slots, scene, x, y)
                    for entry in range(slots[slot, 0], slots[slot, 0] + slots[slot, 1]):
                        other, other_low = entries[entry, 0], read(2, entries, entry, 4)
                        apart = ti.max(other_low - high, low - read(2, entries, entry, 6))
                        # Two boxes may share several cells. The one with their overlap's corner reports them.
                        astray = (ti.max(low, other_low) >> _CELL_SHIFT ^ vector(x, y)) | (
                            read(2, entries, entry, 2) ^ vector(x, y)
                        )
                        # One test, with no short cuts, since the outcome of each part cannot be predicted.
                        if (ti.max(apart[0], apart[1]) <= 0) & (
                            (astray[0] | astray[1] | (entries[entry, 1] ^ scene)) == 0
                        ):
                            is_sought = other > body or listed == 0 or is_probe != 0
                            if is_sought and codes[other, BodyCode.is_listed] == listed:
                                pair += _offer(codes, pairs, counter, n, body, other, low, high, is_probe, pair, writes)
            if ti.static(not writes):
                pair = ti.atomic_add(counter[0], pair)


@Kernel
def find_pairs_in_scene(
    seekers: Ints1, codes: Ints2, vehicles: Int, fixtures: Int, first_fixture: Int, reach: Int, is_probe: Int,
    pairs: Ints2, counter: Ints1,
) -> None:  # fmt: skip
    """The same for scenes so small that trying every body beats a grid."""
    for n in range(seekers.shape[0]):
        body, pair = seekers[n], 0
        scene = codes[body, BodyCode.scene]
        low, high = read(2, codes, body, BodyCode.low) - reach, read(2, codes, body, BodyCode.high) + reach
        for writes in ti.static(range(int(on_cpu()), 2)):
            for member in range(vehicles + fixtures):
                fixture = first_fixture + scene * fixtures + member - vehicles
                other = ti.select(member < vehicles, scene * vehicles + member, fixture)
                pair += _offer(codes, pairs, counter, n, body, other, low, high, is_probe, pair, writes)
            if ti.static(not writes):
                pair = ti.atomic_add(counter[0], pair)
