"""Where a part's pin is, and which way it opens."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._importer.workbench import Workbench
from crushform_gpu._models.pieces import Piece, bounds_of

_EDGE_SHARE = 0.1  # of a part's span: the strip along its hinged edge
_MASS_KG = {"door": 22, "back_door": 22, "hood": 15, "trunk": 12, "bumper": 8}  # as on the sedan
_HOOD_OPEN_DEGREES = 55
_BUMPER_DROP_DEGREES = (3.0, 25.0)


@dataclass(eq=False)
class Panel:
    kind: str  # door, back_door, hood, trunk or bumper
    pieces: list[Piece]  # a door's outer sheet comes first
    is_guess: bool = False

    @property
    def box(self) -> Array:
        return bounds_of(self.pieces)


def hinge_keys(part: Panel, bench: Workbench) -> tuple[dict[str, Any], str]:
    """The part's keys in the model file, and where its pin was put."""
    settings: dict[str, float] = {"part_mass": _MASS_KG[part.kind]}
    mounts = []
    if part.kind == "door":
        hinge, place = _side_door(part, bench)
    elif part.kind == "back_door":
        side = np.sign(part.box[:, 1].mean())
        edge = _edge(part.pieces[:1], 1, side)
        pin = (edge[:, 0].min(), side * np.abs(edge[:, 1]).max(), part.box[:, 2].mean())
        hinge, place = _mount(pin, (0, 0, -side)), "its outer edge"
    elif part.kind == "bumper":
        mounts = _bumper_ends(part)
        settings["open_angle"] = mounts[0]["open_angle"]
        hinge, place = {key: mounts[0][key] for key in ("pin_cm", "axis")}, "either end"
    else:
        hinge, place = _lid(part, bench)
        if part.kind == "hood":
            settings["open_angle"] = _HOOD_OPEN_DEGREES
    return hinge | {"settings": {"hinge": settings}} | ({"mounts": mounts} if mounts else {}), place


def _mount(pin: Array | tuple[float, float, float], axis: tuple[float, float, float]) -> dict[str, Any]:
    return {"pin_cm": (np.round(pin, 1) + 0.0).tolist(), "axis": [int(component) for component in axis]}


def _edge(pieces: list[Piece], axis: int, sign: float) -> Array:
    """The vertices along the edge that lies furthest that way."""
    vertices = np.concatenate([piece.vertices for piece in pieces])
    along = sign * vertices[:, axis]
    return vertices[along >= along.max() - _EDGE_SHARE * np.ptp(along)]


def _side_door(door: Panel, bench: Workbench) -> tuple[dict[str, Any], str]:
    sheet = door.pieces[0]
    low, high = bounds_of([sheet])
    side, height = np.sign(low[1] + high[1]), (low[2] + high[2]) / 2
    # A rigged door has its node's origin on the hinge, which shows a door hung from its rear edge too.
    x, y, _ = sheet.pivot
    if low[1] - 10 * bench.cm < y < high[1] + 10 * bench.cm:
        for end, edge_x in ((1, high[0]), (-1, low[0])):
            if abs(x - edge_x) < _EDGE_SHARE * (high[0] - low[0]):
                return _mount((x, y, height), (0, 0, -side * end)), "its node's origin"
    outermost = side * np.abs(_edge([sheet], 0, 1)[:, 1]).max()
    return _mount((high[0], outermost, height), (0, 0, -side)), "its front edge"


def _lid(lid: Panel, bench: Workbench) -> tuple[dict[str, Any], str]:
    low, high = lid.box
    end = 1 if lid.kind == "hood" else -1
    centre = (low[1] + high[1]) / 2
    if high[2] - low[2] > 2 * (high[0] - low[0]):
        # An upright tailgate that ends well under the roof is a pickup's, and drops.
        drops = end < 0 and high[2] < 0.8 * bench.height
        edge = _edge(lid.pieces, 2, -1 if drops else 1)
        pin = (edge[:, 0].mean(), centre, low[2] if drops else high[2])
        return _mount(pin, (0, -1 if drops else -end, 0)), "its bottom edge" if drops else "its top edge"
    edge = _edge(lid.pieces, 0, -end)
    pin = (low[0] if end > 0 else high[0], centre, edge[:, 2].max())
    return _mount(pin, (0, -end, 0)), "its edge nearest the cabin"


def _bumper_ends(bumper: Panel) -> list[dict[str, Any]]:
    """It hangs from one end, until the other is just clear of the ground."""
    low, high = bumper.box
    (x, y, z), width = (low + high) / 2, high[1] - low[1]
    angle = round(float(np.clip(np.degrees(np.arctan(0.85 * low[2] / width)), *_BUMPER_DROP_DEGREES)))
    return [_mount((x, y + side * 0.4 * width, z), (side, 0, 0)) | {"open_angle": angle} for side in (1, -1)]
