"""Panes: glass by name, material or opacity, cut into separate sheets, less lamps, mirrors and dials."""

from dataclasses import dataclass

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._importer.measures import area, face_areas, gap, is_inside, middle
from crushform_gpu._importer.words import BESIDE_GLASS, GLASS, LAMP, own_words, words
from crushform_gpu._importer.workbench import Workbench
from crushform_gpu._models.model_spec import MAX_PANES
from crushform_gpu._models.pieces import Piece, bounds_of
from crushform_gpu._models.refine import face_normals, split_sides

_OPAQUE_ALPHA = 0.95
_BESIDE_CM = np.array([25.0, 200.0, 10.0])  # how far one half of a windshield may reach beyond the other


@dataclass(eq=False)
class Glazing:
    """One pane, which may be an inner and an outer sheet."""

    pieces: list[Piece]
    side: str  # the way it faces: front, rear, left, right or roof
    part: str | None = None

    @property
    def box(self) -> Array:
        return bounds_of(self.pieces)


def looks_like_tail_lamp(piece: Piece) -> bool:
    red, green, blue, _ = piece.material.color
    return red > 0.2 and max(green, blue) < 0.25 * red


def _has_glass_material(piece: Piece) -> bool:
    label = words(piece.material.name)
    if BESIDE_GLASS.search(label) or LAMP.search(label):
        return False
    return bool(GLASS.search(label)) or piece.material.color[3] < _OPAQUE_ALPHA


def is_named_glass(piece: Piece) -> bool:
    return bool(GLASS.search(own_words(piece)) or GLASS.search(words(piece.material.name)))


def looks_like_glass(piece: Piece) -> bool:
    own, material = own_words(piece), words(piece.material.name)
    if (LAMP.search(own) and not GLASS.search(own)) or (piece.glows and not is_named_glass(piece)):
        return False
    # The glass of a node named `WindowFrame` is still glass, so the material has the first word.
    if _has_glass_material(piece):
        return not looks_like_tail_lamp(piece)
    return bool(GLASS.search(own)) and not any(word.search(f"{own} , {material}") for word in (BESIDE_GLASS, LAMP))


def find_glazing(bench: Workbench) -> list[Glazing]:
    """Largest first."""
    glass = [piece for piece in bench.free if looks_like_glass(piece)]
    # Where a node named `Window` has a glass material, its other materials are the frame.
    glazed_nodes = {piece.nodes for piece in glass if _has_glass_material(piece)}
    sheets = []
    for piece in glass:
        if not _has_glass_material(piece) and piece.nodes in glazed_nodes:
            continue
        shells = bench.shells(piece)
        high_shells = [shell for shell in shells if _is_at_window_height(shell, bench)]
        if high_shells:
            bench.cut_into_shells(piece, shells)
        for shell in high_shells:
            sheets += bench.cut_into_sides(shell) if _wraps_around(shell) else [shell]
    if not sheets:
        return []

    cabin_x = middle(*sheets)[0] if len(sheets) > 1 else -np.inf
    panes: list[Glazing] = []
    for sheet in sorted(sheets, key=lambda sheet: -round(area(sheet))):
        side, box = _facing(sheet, cabin_x, bench), bounds_of([sheet])
        twin = next((pane for pane in panes if pane.side == side and is_inside(box, pane.box, 4 * bench.cm)), None)
        if twin:
            twin.pieces.append(sheet)
        elif _is_window(box, side, bench):
            panes.append(Glazing([sheet], side))
    return _with_one_windshield(panes, bench)


def _is_at_window_height(shell: Piece, bench: Workbench) -> bool:
    low, high = bounds_of([shell])
    is_whole_body = low[2] < 0.25 * bench.height and high[0] - low[0] > 0.8 * bench.length
    is_high = high[2] > min(0.68 * bench.height, 125 * bench.cm)
    return bool(is_high and not is_whole_body and area(shell) > 150 * bench.cm**2)


def _wraps_around(shell: Piece) -> bool:
    low, high = bounds_of([shell])
    if not low[1] < 0 < high[1]:
        return False
    total = area(shell)
    shares = {side.name.rpartition("#")[2]: area(side) / total for side in split_sides(shell)}
    front, rear, left, right = (shares.get(side, 0.0) for side in ("front", "rear", "left", "right"))
    # A curved windshield's corners face sideways too, and a thick pane's two skins face both ends.
    is_long = high[0] - low[0] > (high[1] - low[1])
    return bool(min(left, right) > (0.17 if is_long else 0.22) or (is_long and min(front, rear) > 0.15))


def _facing(sheet: Piece, cabin_x: float, bench: Workbench) -> str:
    normals, centre = face_normals(sheet), middle(sheet)
    # The main direction of the normals, whichever way each face is wound.
    normal = np.linalg.eigh((normals / np.maximum(face_areas(sheet), 1e-12)[:, None]).T @ normals)[1][:, 2]
    x, y, z = normal if normal[2] >= 0 else -normal
    if abs(y) > max(abs(x), 0.3 * z) and abs(centre[1]) > 0.2 * bench.width:
        return "left" if centre[1] > 0 else "right"
    if z > 0.995 or (z > 0.97 and centre[2] > 0.95 * bench.height):
        return "roof"
    return "front" if (x > 0 if z > 0.4 else centre[0] > cabin_x) else "rear"


def _is_window(box: Array, side: str, bench: Workbench) -> bool:
    length, width, height = np.ptp(box, axis=0) / bench.cm
    if side in ("left", "right"):
        is_tail_lamp = length < 35 and box[1, 0] < -0.42 * bench.length
        return bool(length > 12 and height > 10 and not is_tail_lamp)
    is_inboard = abs(box[:, 1].mean()) < 0.35 * bench.width
    return bool(is_inboard and width > 30 and np.hypot(length, height) > 16)


def _with_one_windshield(panes: list[Glazing], bench: Workbench) -> list[Glazing]:
    """The halves of a divided windshield are joined."""
    fronts = [pane for pane in panes if pane.side == "front"]
    halves = [
        pane
        for pane in fronts[1:]
        if gap(pane.box, fronts[0].box) < 15 * bench.cm and is_inside(pane.box, fronts[0].box, bench.cm * _BESIDE_CM)
    ]
    for half in halves:
        fronts[0].pieces += half.pieces
    return [pane for pane in panes if pane not in halves]


def name_panes(panes: list[Glazing]) -> dict[str, Glazing]:
    """As on the sedan, as far as the vehicle is like one. `panes` come largest first."""
    named: dict[str, Glazing] = {}

    def add(name: str, pane: Glazing) -> None:
        numbered = (name if number == 1 else f"{name}_{number}" for number in range(1, MAX_PANES + 1))
        named[next(free for free in numbered if free not in named)] = pane

    for side, name in (("front", "windshield"), ("rear", "rear_window"), ("roof", "roof_window")):
        for pane in panes:
            if pane.side == side:
                is_on_door = pane.part is not None and pane.part.startswith("door_")
                add(f"window_{str(pane.part).removeprefix('door_')}" if is_on_door else name, pane)
    for side in ("left", "right"):
        flank = [pane for pane in panes if pane.side == side]
        largest_on_door = {pane.part: pane for pane in reversed(flank) if pane.part and pane.part.startswith("door_")}
        for door, pane in largest_on_door.items():
            add(door.replace("door_", "window_", 1), pane)
        areas = {pane: area(*pane.pieces) for pane in flank}
        least = 0.45 * float(np.median(list(areas.values()))) if len(flank) > 2 else 0.0
        rest = sorted(
            (pane for pane in flank if pane not in largest_on_door.values()), key=lambda pane: -pane.box[1, 0]
        )
        main = [pane for pane in rest if areas[pane] >= least]
        for pane in rest:
            if pane not in main:
                place = "quarter"
            elif pane is main[0] and f"window_front_{side}" not in named:
                place = "front"
            else:
                place = "rear" if pane is main[-1] else "middle"
            add(f"window_{place}_{side}", pane)
    return named


def crush_link_box(windshield: Glazing, bench: Workbench) -> list[list[float]]:
    """The back of the hood, which folds into the glass."""
    low, high = windshield.box
    front = min(high[0] + 60 * bench.cm, bench.length / 2)
    box = [[min(high[0] - 5 * bench.cm, front - 30 * bench.cm), low[1], low[2] - 25 * bench.cm]]
    return np.round([*box, [front, high[1], low[2] + 7 * bench.cm]], 1).tolist()
