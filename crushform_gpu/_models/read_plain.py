"""The formats that trimesh reads as they are: STL, PLY and OFF."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from crushform_gpu._models.model import Material
from crushform_gpu._models.pieces import (
    MAX_TRIANGLES,
    MeshFile,
    Piece,
    check_count,
    clamped_color,
    linear_from_srgb,
    texture_beside,
)
from crushform_gpu._text.text import open_text

_HEADER_BYTES = 1 << 16
_STL_HEADER_BYTES, _STL_TRIANGLE_BYTES = 84, 50


def read_plain(path: Path) -> MeshFile:
    content, kind = path.read_bytes(), path.suffix[1:].lower()
    check_count(_declared_faces(content, kind), MAX_TRIANGLES, "faces", path)
    if kind == "off" or (kind == "stl" and not _is_binary_stl(content)):
        with open_text(path) as stream:  # trimesh needs another package for any encoding but UTF-8
            content = stream.read().encode()
    # Given bytes and no resolver, trimesh opens nothing that the file names.
    scene = trimesh.load_scene(io.BytesIO(content), file_type=kind, process=False, skip_materials=True)
    image = re.search(rb"comment TextureFile (.+)", content[:_HEADER_BYTES]) if kind == "ply" else None
    texture = texture_beside(path, image[1].decode(errors="replace")) if image else None
    pieces = []
    for node in scene.graph.nodes_geometry:
        matrix, key = scene.graph[node]
        mesh = scene.geometry[key]
        if isinstance(mesh, trimesh.Trimesh):
            name = str(key) if len(scene.geometry) > 1 else path.stem
            uv = getattr(mesh.visual, "uv", None)
            piece = Piece(name, np.array(mesh.vertices), np.array(mesh.faces), _material(mesh, texture), uv, (name,))
            pieces.append(piece.transformed(matrix))
    return MeshFile(pieces)


def _is_binary_stl(content: bytes) -> bool:
    count = int.from_bytes(content[_STL_HEADER_BYTES - 4 : _STL_HEADER_BYTES], "little")
    return len(content) == _STL_HEADER_BYTES + _STL_TRIANGLE_BYTES * count


def _declared_faces(content: bytes, kind: str) -> int:
    if kind == "stl":
        if _is_binary_stl(content):
            return (len(content) - _STL_HEADER_BYTES) // _STL_TRIANGLE_BYTES
        if b"endsolid" not in content[-_HEADER_BYTES:].lower():
            raise ValueError("it is cut short, or its size does not match the count of triangles in its header")
        return content.count(b"endfacet")
    declared = re.search(rb"element face (\d+)|OFF\s+\d+\s+(\d+)", content[:_HEADER_BYTES])
    return int(declared[1] or declared[2]) if declared else 0


def _material(mesh: Any, texture: bytes | None) -> Material:
    if texture:
        return Material(color=(1.0, 1.0, 1.0, 1.0), texture=texture)
    if mesh.visual.kind in ("vertex", "face"):
        return Material(color=clamped_color(*linear_from_srgb(mesh.visual.main_color[:3] / 255.0)))
    return Material()
