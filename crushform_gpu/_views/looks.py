"""How a wreck looks: its paint, scratches, dirt and cracks, as pieces that are ready to draw."""

from dataclasses import dataclass, replace

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._models.model import NO_UNIT, Material
from crushform_gpu._views.cracks import crack_triangles
from crushform_gpu._views.geometry import heading, unit, vertex_normals
from crushform_gpu._views.wreck import Wreck

HEAT = ("#d9dde3", "#f6d55c", "#f08a24", "#d1342b", "#5e0f3c")  # from no dent to the deepest
# A patch presses a door's skin and its lining into one plane, where they would flicker through each other.
DRAWN_DEPTH = 0.97
_PAINTS = np.array(  # linear RGB
    [
        (0.55, 0.02, 0.015),
        (0.03, 0.17, 0.52),
        (0.8, 0.45, 0.02),
        (0.7, 0.71, 0.72),
        (0.02, 0.24, 0.12),
        (0.75, 0.16, 0.02),
        (0.1, 0.11, 0.13),
        (0.04, 0.38, 0.45),
    ]
)
_BARE_METAL, _DUST = np.array([0.5, 0.51, 0.53]), np.array([0.17, 0.12, 0.07])
_LEAST_GLASS_OPACITY = 0.5  # clearer than this, a whole pane looks like a missing one
_CRACK_LINE, _CRACK_HOLE = (0.9, 0.95, 0.97), (0.0, 0.0, 0.0)
_CREASE_WAVES = np.array([(0.9, 0.25, 0.35), (-0.45, 0.8, 0.4), (0.6, -0.3, -0.75), (0.1, 0.55, -0.8)])
_CREASE_LENGTHS_CM = np.array([23.0, 31.0, 37.0, 27.0])
_FULL_CREASE_AT_CM = 12.0


@dataclass(frozen=True, eq=False)
class Piece:
    vertices: Array  # [m] (n, 3) from the picture's origin
    faces: Array
    normals: Array
    colors: Array  # (n, 3) linear RGB, in place of the material's
    material: Material
    uv: Array | None = None


def plain_piece(vertices: Array, faces: Array, material: Material, uv: Array | None = None) -> Piece:
    colors = np.broadcast_to(material.color[:3], vertices.shape)
    return Piece(vertices, faces, vertex_normals(vertices, faces), colors, material, uv)


def loose_triangles(triangles: Array, material: Material) -> Piece:
    """(m, 3, 3) as a piece with flat faces."""
    return plain_piece(triangles.reshape(-1, 3), np.arange(3 * len(triangles)).reshape(-1, 3), material)


def srgb_bytes(linear: Array) -> Array:
    linear = np.clip(linear, 0, 1)
    encoded = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.rint(encoded * 255).astype(np.uint8)


def heat_colors(shares: Array) -> Array:
    """Linear RGB for shares from 0 to 1."""
    stops = np.array([list(bytes.fromhex(color[1:])) for color in HEAT]) / 255
    return np.stack([np.interp(shares, np.linspace(0, 1, len(stops)), channel) for channel in stops.T], -1) ** 2.2


def wreck_pieces(wreck: Wreck, origin_m: Array, paint: int | None = None, full_cm: float | None = None) -> list[Piece]:
    """`paint` numbers a colour for the material named paint. With `full_cm`, displacement up to it gives the colour."""
    vertices, rest = wreck.in_world(wreck.vertices_cm, origin_m), wreck.shell.rest_cm
    normals = (_creased_normals(wreck) if full_cm is None else wreck.normals) @ heading(wreck.yaw_deg)
    wear, grime = _wear(wreck.scratch, rest)[:, None], _grime(wreck.dirt, rest)[:, None]
    pieces = []
    for mesh, span in zip(wreck.kind.model.meshes, wreck.shell.spans, strict=True):
        if wreck.is_gone[span.start]:
            continue
        material, color = mesh.material, np.array(mesh.material.color[:3])
        if paint is not None and material.name == "paint":
            color = _PAINTS[paint % len(_PAINTS)]
        if mesh.pane != NO_UNIT:
            colors = np.broadcast_to(color, mesh.vertices.shape)
            if material.color[3] == 1:  # a mesh format with no materials gives opaque glass
                material = replace(material, color=(*material.color[:3], 0.75), roughness=0.05)
            elif material.color[3] < _LEAST_GLASS_OPACITY:
                material = replace(material, color=(*material.color[:3], _LEAST_GLASS_OPACITY), roughness=0.05)
        elif full_cm is not None and wreck.shell.bends[span.start]:
            colors, material = 0.75 * heat_colors(wreck.displacement_cm[span] / full_cm), Material()
        else:
            is_painted = material.roughness < 0.55 or color.max() > 0.15  # not rubber, cloth or black plastic
            colors = color + (_BARE_METAL - color) * wear[span] * is_painted
            colors += (_DUST - colors) * grime[span]
        pieces.append(Piece(vertices[span], mesh.faces, normals[span], colors, material, mesh.uv))
    for crack in wreck.cracks:
        if not wreck.is_gone[wreck.shell.pane == crack.pane].any():
            triangles, is_hole = crack_triangles(wreck, crack)
            for chosen, shade in ((~is_hole, _CRACK_LINE), (is_hole, _CRACK_HOLE)):
                look = Material("crack", (*shade, 1.0), roughness=1.0)
                pieces.append(loose_triangles(wreck.in_world(triangles[chosen], origin_m), look))
    return [piece for piece in pieces if len(piece.faces)]


def _creased_normals(wreck: Wreck) -> Array:
    """A lattice's cells are too large for the creases of crushed sheet, so the shading adds them. No vertex moves."""
    dented = np.flatnonzero(wreck.displacement_cm * (wreck.shell.pane == NO_UNIT) * ~wreck.shell.rolls > 0.5)
    rest, normals = wreck.shell.rest_cm[dented], wreck.normals.copy()
    phases = (rest + 7 * np.sin(rest[:, [1, 2, 0]] / 13)) @ _CREASE_WAVES.T / _CREASE_LENGTHS_CM
    slope = np.sign(phases % 1 - 0.5) @ _CREASE_WAVES  # of triangle waves, which meet in sharp ridges
    slope -= normals[dented] * (slope * normals[dented]).sum(axis=-1, keepdims=True)
    strength = (wreck.displacement_cm[dented, None] / _FULL_CREASE_AT_CM).clip(0, 1)
    normals[dented] = unit(normals[dented] + 0.3 * strength * slope)
    return normals


def _wear(scratch: Array, rest_cm: Array) -> Array:
    """The share of bare metal, in streaks along the body."""
    x, y, z = rest_cm.T
    streaks = np.sin(z * 0.83 + 1.7 * np.sin(x * 0.045 + y * 0.06)) * np.sin(z * 0.21 + x * 0.05 + y * 0.11)
    return (scratch * (0.03 + 1.2 * streaks.clip(0, 1) ** 2)).clip(0, 0.85)


def _grime(dirt: float, rest_cm: Array) -> Array:
    """The share of dust, most of it low down."""
    x, y, z = rest_cm.T
    return dirt * (1.05 - z / 130 + 0.12 * np.sin(x * 0.11 + y * 0.2) * np.sin(z * 0.17)).clip(0.3, 0.95)
