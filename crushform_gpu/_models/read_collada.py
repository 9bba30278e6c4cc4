"""COLLADA, through pycollada directly: trimesh drops the node names, the opacity and the up axis."""

import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import collada
import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._models.model import Material
from crushform_gpu._models.pieces import (
    MAX_NODES,
    MAX_PIECES,
    MAX_TRIANGLES,
    MeshFile,
    Piece,
    check_count,
    clamped_color,
    texture_beside,
)
from crushform_gpu._models.polygons import triangulate
from crushform_gpu._models.xml_entities import refuse_entities

_UP_AXES = {"X_UP": "+x", "Y_UP": "+y", "Z_UP": "+z"}


def read_collada(path: Path) -> MeshFile:
    content = path.read_bytes()
    refuse_entities(content, path)
    # Lost images and unsupported effects are common and harmless. Malformed geometry still raises.
    tolerated = [collada.common.DaeUnsupportedError, collada.common.DaeBrokenRefError]
    document = collada.Collada(io.BytesIO(content), ignore=tolerated)
    placed = list(_placed_primitives(document.scene or document.scenes[0], path))
    check_count(len(placed), MAX_PIECES, "meshes", path)
    check_count(sum(len(primitive) for primitive, *_ in placed), MAX_TRIANGLES, "faces", path)
    materials = {material.id: _material(material, path) for material in document.materials}
    pieces = []
    for primitive, bound, matrix, names, has_siblings in placed:
        material = materials.get(bound, Material(primitive.material or ""))
        name = f"{names[-1]}/{material.name or 'default'}" if has_siblings else names[-1]
        pieces.append(replace(_piece(primitive), name=name, material=material, nodes=names).transformed(matrix))
    asset = document.assetInfo
    return MeshFile(pieces, _UP_AXES.get(asset.upaxis), 100.0 * asset.unitmeter if asset.unitmeter else None)


def _placed_primitives(scene: Any, path: Path) -> Iterator[tuple[Any, str | None, Array, tuple[str, ...], bool]]:
    """Each surface with its material's id, its world matrix, its nodes' names, and whether its geometry has others."""
    stack: list[tuple[Any, Array, tuple[str, ...]]] = [(node, np.eye(4), ()) for node in reversed(scene.nodes)]
    visited = 0
    while stack:
        node, matrix, names = stack.pop()
        visited += 1
        check_count(visited, MAX_NODES, "nodes", path)  # instances of instances multiply
        if isinstance(node, collada.scene.NodeNode):
            stack.append((node.node, matrix, names))
        elif isinstance(node, collada.scene.Node):
            name = node.xmlnode.get("name") or node.id
            stack += [(child, matrix @ node.matrix, (*names, name) if name else names) for child in node.children[::-1]]
        elif isinstance(node, collada.scene.GeometryNode | collada.scene.ControllerNode):
            if isinstance(node, collada.scene.GeometryNode):
                geometry = node.geometry
            elif isinstance(node.controller, collada.controller.Skin):
                geometry, matrix = node.controller.geometry, matrix @ node.controller.bind_shape_matrix
            else:
                geometry = node.controller.source_geometry
            bound = {binding.symbol: binding.target.id for binding in node.materials}
            surfaces = [p for p in geometry.primitives if not isinstance(p, collada.lineset.LineSet) and len(p)]
            for surface in surfaces:
                own_names = names or (geometry.name or geometry.id,)
                yield surface, bound.get(surface.material), matrix, own_names, len(surfaces) > 1


def _piece(primitive: Any) -> Piece:
    has_uv = len(primitive.texcoordset) > 0
    positions = primitive.vertex_index.reshape(-1).astype(np.int64)
    uv_index = primitive.texcoord_indexset[0].reshape(-1) if has_uv else 0
    uv_count = len(primitive.texcoordset[0]) if has_uv else 1
    pairs, corners = np.unique(positions * uv_count + uv_index, return_inverse=True)
    vertices = primitive.vertex[pairs // uv_count].astype(float)
    if isinstance(primitive, collada.polylist.Polylist):
        faces = triangulate(vertices, corners, np.asarray(primitive.vcounts, np.int64))
    else:
        faces = corners.reshape(-1, 3)
    return Piece("", vertices, faces, uv=primitive.texcoordset[0][pairs % uv_count, :2] if has_uv else None)


def _material(material: Any, path: Path) -> Material:
    effect = material.effect
    color, texture = Material().color, None
    if isinstance(effect.diffuse, collada.material.Map):
        texture = texture_beside(path, effect.diffuse.sampler.surface.image.path or "")
        color = (1.0, 1.0, 1.0, 1.0) if texture else color
    elif effect.diffuse is not None:
        color = clamped_color(*effect.diffuse)
    alpha = color[3]
    if isinstance(effect.transparent, tuple):
        share = effect.transparency if isinstance(effect.transparency, float) else 1.0
        if effect.opaque_mode == collada.material.OPAQUE_MODE.RGB_ZERO:
            alpha = min(alpha, 1.0 - share * float(np.mean(effect.transparent[:3])))
        else:
            alpha = min(alpha, share * effect.transparent[3])
    # Some exporters write the transparency the wrong way round, and nobody models a part that cannot be seen at all.
    return Material(material.name or material.id, clamped_color(*color[:3], alpha or 1.0), texture=texture)
