"""Road wheels: by name where they are low enough, and else by being round and on the ground."""

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._importer.measures import is_inside, shell_boxes
from crushform_gpu._importer.words import BESIDE_WHEEL, WHEEL, all_words
from crushform_gpu._importer.workbench import Workbench
from crushform_gpu._models.pieces import Piece, bounds_of


def find_wheels(bench: Workbench) -> tuple[list[Piece], bool]:
    """The wheels' pieces, and whether they were found by name."""
    named = [piece for piece in bench.free if _is_named_wheel(piece, bench)]
    boxes = {piece: shell_boxes(piece, bench.labels(piece)) for piece in bench.free}
    tyres = [box for piece, own in boxes.items() for box in _tyres(piece, own, bench)]
    # Rims, hubs and brakes lie within their tyres.
    margin = bench.cm * np.array([2.0, 8.0, 2.0])
    wheels = list(named)
    for piece, own in boxes.items():
        if not tyres or piece in named:
            continue
        is_wheel = np.any([is_inside(own, tyre, margin) for tyre in tyres], axis=0)
        if is_wheel.all():
            wheels.append(piece)
        elif (is_wheel & (np.ptp(own, axis=1)[:, 2] > 20 * bench.cm)).any():
            shells = bench.shells(piece)
            if len(shells) == len(own):
                bench.cut_into_shells(piece, shells)
                wheels += [shell for shell, inside in zip(shells, is_wheel, strict=True) if inside]
    bench.claim(wheels)
    return wheels, bool(named)


def _is_named_wheel(piece: Piece, bench: Workbench) -> bool:
    label, (low, high) = all_words(piece), bounds_of([piece])
    is_low = low[2] < 40 * bench.cm and high[2] < min(125 * bench.cm, 0.8 * bench.height)
    is_outboard = max(-low[1], high[1]) > 0.3 * bench.width
    return bool(WHEEL.search(label) and not BESIDE_WHEEL.search(label) and is_low and is_outboard)


def _tyres(piece: Piece, boxes: Array, bench: Workbench) -> list[Array]:
    sizes = np.ptp(boxes, axis=1)
    is_candidate = (
        (boxes[:, 0, 2] < 8 * bench.cm)
        & (np.abs(sizes[:, 0] - sizes[:, 2]) < 0.15 * sizes[:, 2])
        & (sizes[:, 2] > 30 * bench.cm)
        & (sizes[:, 2] < 0.35 * bench.length)
        & (np.abs(boxes[:, :, 1]).max(axis=1) > 0.3 * bench.width)
    )
    tyres = []
    for shell in np.flatnonzero(is_candidate):
        points = piece.vertices[piece.faces[bench.labels(piece) == shell]].reshape(-1, 3)
        reach = np.linalg.norm((points - boxes[shell].mean(axis=0))[:, ::2], axis=1).max()
        # A box's corners reach 0.71 of its side.
        if reach < 0.6 * sizes[shell, 2]:
            tyres.append(boxes[shell])
    return tyres
