"""Doors, hood, trunk and bumpers. Names say what kind a piece is, and geometry says which one it belongs to."""

from collections import defaultdict

import numpy as np

from crushform_gpu._importer.hinges import Panel
from crushform_gpu._importer.measures import area, extent, gap, is_inside, middle, overlap
from crushform_gpu._importer.panes import Glazing
from crushform_gpu._importer.words import BESIDE_PART, PART_KINDS, own_words, words
from crushform_gpu._importer.workbench import Workbench
from crushform_gpu._models.model_spec import MAX_PARTS
from crushform_gpu._models.pieces import Piece, bounds_of

Node = tuple[str, ...]  # the names from the root down


def find_parts(bench: Workbench, panes: list[Glazing]) -> dict[str, Panel]:
    """Also tells each pane which part carries it."""
    by_kind = defaultdict(list)
    part_nodes = _part_sized_nodes(bench)
    for piece in bench.free:
        if kind := _kind(piece, part_nodes):
            by_kind[kind].append(piece)
    parts = _doors(by_kind["door"], by_kind["trunk"], bench)
    # Some cars keep their luggage in front, so a lid is named for where it is.
    lids = _by_end(by_kind["hood"] + by_kind["trunk"], bench)
    bumpers = _by_end(by_kind["bumper"], bench)
    for name, pieces in zip(("hood", "trunk", "bumper_front", "bumper_rear"), (*lids, *bumpers), strict=True):
        if pieces and extent(*pieces)[1] > 0.4 * bench.width and extent(*pieces)[0] < 0.55 * bench.length:
            parts[name] = Panel("bumper" if name.startswith("bumper") else name, pieces)
    parts = dict(list(parts.items())[:MAX_PARTS])
    bench.claim(piece for part in parts.values() for piece in part.pieces)
    if "trunk" not in parts and len(parts) < MAX_PARTS and (hatch := _hatch(bench, panes)):
        parts["trunk"] = Panel("trunk", hatch, is_guess=True)
        bench.claim(hatch)

    for part in parts.values():
        if part.kind == "door":
            fittings = _fittings(part, bench)
            part.pieces += fittings
            bench.claim(fittings)
    for pane in panes:
        carriers = (name for name, part in parts.items() if _carries(part, pane, part_nodes, bench))
        pane.part = next(carriers, None)
    return parts


def _ancestry(piece: Piece) -> list[Node]:
    return [piece.nodes[:depth] for depth in range(1, len(piece.nodes) + 1)]


def _part_sized_nodes(bench: Workbench) -> set[Node]:
    """A root named `4-door hatch` names the car, not a part."""
    areas: dict[Node, float] = defaultdict(float)
    for piece in bench.free:
        own = area(piece)
        for node in _ancestry(piece):
            areas[node] += own
    total = sum(own for node, own in areas.items() if len(node) == 1)
    return {node for node, own in areas.items() if own < 0.6 * total}


def _kind(piece: Piece, part_nodes: set[Node]) -> str | None:
    for node in _ancestry(piece):
        label = words(node[-1])
        if node in part_nodes and not BESIDE_PART.search(label):
            for kind, pattern in PART_KINDS.items():
                if pattern.search(label):
                    return kind
    return None


def _shells(piece: Piece, bench: Workbench) -> list[Piece]:
    shells = bench.shells(piece)
    bench.cut_into_shells(piece, shells)
    return shells


def _by_end(pieces: list[Piece], bench: Workbench) -> tuple[list[Piece], list[Piece]]:
    """Those at the front and those at the rear. One mesh may hold both bumpers."""
    bits = [
        bit for piece in pieces for bit in (_shells(piece, bench) if extent(piece)[0] > 0.6 * bench.length else [piece])
    ]
    front, rear = ([bit for bit in bits if end * middle(bit)[0] > 0.15 * bench.length] for end in (1, -1))
    return front, rear


def _doors(pieces: list[Piece], trunk: list[Piece], bench: Workbench) -> dict[str, Panel]:
    """A door across the whole tail is added to `trunk` instead."""
    bits = []
    for piece in pieces:
        length, width, _ = extent(piece)
        holds_several = width > 0.7 * bench.width or length > 170 * bench.cm or "doors" in own_words(piece)
        bits += _shells(piece, bench) if holds_several else [piece]

    # The largest sheets found the doors, and everything else joins the nearest.
    doors: list[Panel] = []
    for bit in sorted(bits, key=lambda bit: -round(extent(bit)[:2].max() * extent(bit)[2])):
        box, (length, width, height) = bounds_of([bit]), extent(bit) / bench.cm
        is_on_tail = width > length and box[:, 0].mean() < -0.3 * bench.length
        axis = 1 if is_on_tail else 0
        near = [door for door in doors if gap(box, door.box) < 25 * bench.cm]
        host = max(near, key=lambda door: overlap(box, door.box, axis) - gap(box, door.box) / bench.width, default=None)
        is_sheet = 25 < max(length, width) < 260 and height > 25
        if host and (not is_sheet or overlap(box, host.box, axis) > 0.5):
            host.pieces.append(bit)
        elif is_sheet and is_on_tail:
            doors.append(Panel("trunk" if width * bench.cm > 0.6 * bench.width else "back_door", [bit]))
        elif is_sheet and length > width and abs(box[:, 1].mean()) > 0.25 * bench.width:
            doors.append(Panel("door", [bit]))

    named = {}
    trunk += [piece for door in doors if door.kind == "trunk" for piece in door.pieces]
    for side, sign in (("left", 1), ("right", -1)):
        own = sorted((door for door in doors if sign * door.box[:, 1].mean() > 0), key=lambda door: -door.box[1, 0])
        for kind in ("door", "back_door"):
            row = [door for door in own if door.kind == kind]
            for number, door in enumerate(row, 1):
                if kind == "back_door":
                    name = f"door_back_{side}" + (f"_{number}" if number > 1 else "")
                elif 1 < number < len(row):
                    name = f"door_middle_{side}" + (f"_{number - 1}" if number > 2 else "")
                else:
                    name = f"door_{'front' if number == 1 else 'rear'}_{side}"
                named[name] = door
    return named


def _hatch(bench: Workbench, panes: list[Glazing]) -> list[Piece]:
    """A node at the tail that groups the rear window with bodywork was made to open, whatever it is called."""
    rear_window = next((pane for pane in panes if pane.side == "rear"), None)
    for node in _ancestry(rear_window.pieces[0])[:-1] if rear_window else []:
        pieces = [piece for piece in bench.free if piece.nodes[: len(node)] == node]
        if rear_window and pieces and bounds_of(pieces)[1, 0] < 0 and area(*pieces) > area(*rear_window.pieces) / 2:
            return pieces
    return []


def _fittings(door: Panel, bench: Workbench) -> list[Piece]:
    """Handles, mirrors and linings that the names did not give to the door."""
    box = door.box
    is_left = box[:, 1].mean() > 0
    box[int(is_left), 1] += (30 if is_left else -30) * bench.cm
    box[1, 2] += 15 * bench.cm
    # Less at the edges, where pillars and sills begin.
    box[:, 0] += np.array([2.0, -2.0]) * bench.cm
    return [piece for piece in bench.free if is_inside(bounds_of([piece]), box, bench.cm * np.array([0, 3, 0]))]


def _carries(part: Panel, pane: Glazing, part_nodes: set[Node], bench: Workbench) -> bool:
    box, part_box = pane.box, part.box
    if part.kind == "bumper" or gap(box, part_box) > 12 * bench.cm:
        return False
    if part.kind == "door":
        return pane.side in ("left", "right") and overlap(box, part_box, 0) > 0.7
    if part.kind == "back_door":
        return pane.side == "rear" and overlap(box, part_box, 1) > 0.7
    nodes = set(_ancestry(pane.pieces[0])) & part_nodes
    is_below_its_node = any(all(piece.nodes[: len(node)] == node for piece in part.pieces) for node in nodes)
    return is_below_its_node or bool(pane.side == "rear" and is_inside(box, part_box, 5 * bench.cm))
