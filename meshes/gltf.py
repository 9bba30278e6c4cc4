"""Named pieces with materials, written as binary glTF."""

from dataclasses import dataclass

import numpy as np
import trimesh

from crushform_gpu._models.model import Material
from crushform_gpu.meshes.sheet import Sheet


@dataclass(frozen=True)
class Piece:
    name: str
    sheet: Sheet
    material: Material


def in_gltf_space(pieces: list[Piece]) -> list[Piece]:
    """From cm with x forward and z up, to metres with +Z forward and +Y up."""
    return [
        Piece(piece.name, Sheet(piece.sheet.vertices[:, [1, 2, 0]] / 100, piece.sheet.faces), piece.material)
        for piece in pieces
    ]


def to_glb(pieces: list[Piece]) -> bytes:
    scene = trimesh.Scene()
    for piece in pieces:
        material = trimesh.visual.material.PBRMaterial(
            name=piece.material.name,
            baseColorFactor=np.round(np.array(piece.material.color) * 255).astype(np.uint8),
            metallicFactor=piece.material.metallic,
            roughnessFactor=piece.material.roughness,
            alphaMode="BLEND" if piece.material.color[3] < 1 else "OPAQUE",
            doubleSided=True,  # a lost door shows the back of the skin
        )
        mesh = trimesh.Trimesh(
            piece.sheet.vertices,
            piece.sheet.faces,
            vertex_normals=piece.sheet.vertex_normals(),
            visual=trimesh.visual.TextureVisuals(material=material),
            process=False,
        )
        scene.add_geometry(mesh, node_name=piece.name, geom_name=piece.name)
    return bytes(scene.export(file_type="glb", include_normals=True))
