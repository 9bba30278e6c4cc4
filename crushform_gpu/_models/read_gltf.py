"""GLB and glTF. Read here because trimesh misreads quantized positions and takes half a second to import."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError
from crushform_gpu._models.gltf_data import INSTANCING, GltfData, Json
from crushform_gpu._models.model import Material
from crushform_gpu._models.pieces import (
    MAX_DEPTH,
    MAX_NODES,
    MAX_PIECES,
    MAX_TRIANGLES,
    MeshFile,
    Piece,
    check_count,
    clamped_color,
)

_TRIANGLES, _STRIP, _FAN = 4, 5, 6
_CLEAREST_GLASS_ALPHA = 0.3  # what full transmission becomes, so that a pane still shows in an export


def read_gltf(path: Path) -> MeshFile:
    return MeshFile(_Scene(path).pieces(), up="+y", unit_cm=100.0)


class _Scene:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.data = GltfData(path)
        self.tree = self.data.tree

    def pieces(self) -> list[Piece]:
        placed = list(self._placed_nodes())
        self._check_size([node for _, node, _, _, _ in placed if "mesh" in node])
        world = {index: matrix for index, _, matrix, _, _ in placed}
        decoded: dict[tuple[int, int], Piece] = {}
        pieces = []
        for _, node, matrix, names, extras in placed:
            if "mesh" not in node:
                continue
            mesh = self.tree["meshes"][node["mesh"]]
            name = str(node.get("name") or mesh.get("name") or (names[-1] if names else "mesh"))
            primitives = _surfaces(mesh)
            for number, primitive in enumerate(primitives):
                if "skin" in node and "JOINTS_0" in primitive["attributes"]:
                    copies = [self._skinned(primitive, self.tree["skins"][node["skin"]], world)]
                else:
                    key = node["mesh"], number
                    if key not in decoded:
                        # Primitives may share one large array of vertices, which must not be copied for each.
                        whole = self._piece(primitive)
                        decoded[key] = whole.with_faces(whole.faces)
                    copies = [decoded[key].transformed(matrix @ instance) for instance in self._instances(node)]
                pieces += [
                    replace(
                        piece,
                        name=name if len(primitives) == 1 else f"{name}/{piece.material.name or number + 1}",
                        nodes=names if node.get("name") else (*names, name),
                        extras=extras | _extras(mesh),
                    )
                    for piece in copies
                ]
        return pieces

    def _placed_nodes(self) -> Iterator[tuple[int, Json, Array, tuple[str, ...], Json]]:
        """Each node of the scene with its world matrix, and the names and extras gathered on the way down to it."""
        nodes = self.tree.get("nodes") or [{"mesh": index} for index in range(len(self.tree.get("meshes", [])))]
        check_count(len(nodes), MAX_NODES, "nodes", self.path)
        if self.tree.get("scenes"):
            roots = self.tree["scenes"][self.tree.get("scene", 0)].get("nodes", [])
        else:
            roots = sorted(set(range(len(nodes))) - {child for node in nodes for child in node.get("children", [])})
        stack: list[tuple[int, Array, tuple[str, ...], Json]] = [(root, np.eye(4), (), {}) for root in reversed(roots)]
        seen = set()
        while stack:
            index, matrix, names, extras = stack.pop()
            if index in seen:
                raise InputError(f"{self.path}: node {index} has two parents or is its own ancestor")
            seen.add(index)
            node = nodes[index]
            matrix, extras = matrix @ _local_matrix(node), extras | _extras(node)
            names = (*names, str(node["name"])) if node.get("name") else names
            check_count(len(names), MAX_DEPTH, "nested nodes", self.path)
            yield index, node, matrix, names, extras
            stack += [(child, matrix, names, extras) for child in reversed(node.get("children", []))]

    def _check_size(self, nodes: list[Json]) -> None:
        """From the header alone, before anything is decoded."""
        accessors, pieces, triangles = self.tree.get("accessors", []), 0, 0
        for node in nodes:
            copies = max((accessors[index]["count"] for index in _instancing(node).values()), default=1)
            for primitive in _surfaces(self.tree["meshes"][node["mesh"]]):
                corners = accessors[primitive.get("indices", primitive["attributes"]["POSITION"])]["count"]
                pieces += copies
                triangles += copies * (corners // 3 if primitive.get("mode", _TRIANGLES) == _TRIANGLES else corners)
        check_count(triangles, MAX_TRIANGLES, "triangles", self.path)
        check_count(pieces, MAX_PIECES, "meshes", self.path)

    def _piece(self, primitive: Json) -> Piece:
        draco = self.data.draco(primitive)
        vertices = self.data.attribute(primitive, "POSITION", draco).astype(float)
        if draco:
            faces = np.asarray(draco.faces, np.int64)
        else:
            corners = (
                self.data.accessor(primitive["indices"])[:, 0] if "indices" in primitive else np.arange(len(vertices))
            )
            faces = _faces(corners.astype(np.int64), primitive.get("mode", _TRIANGLES))
        described = self.tree["materials"][primitive["material"]] if "material" in primitive else {}
        material, texture = self._material(described)
        placement = texture.get("extensions", {}).get("KHR_texture_transform", {})
        channel = f"TEXCOORD_{placement.get('texCoord', texture.get('texCoord', 0))}"
        uv = (
            _uv(self.data.attribute(primitive, channel, draco), placement)
            if channel in primitive["attributes"]
            else None
        )
        glows = any(described.get("emissiveFactor", ())) and "emissiveTexture" not in described
        return Piece("", vertices, faces, material, uv, glows=glows)

    def _material(self, described: Json) -> tuple[Material, Json]:
        """The material, and the reference to its base colour texture."""
        if not described:
            return Material(), {}
        extensions, pbr = described.get("extensions", {}), described.get("pbrMetallicRoughness", {})
        if glossy := extensions.get("KHR_materials_pbrSpecularGlossiness"):
            pbr = {
                "baseColorFactor": glossy.get("diffuseFactor", (1, 1, 1, 1)),
                "baseColorTexture": glossy.get("diffuseTexture", {}),
                "metallicFactor": 0.0,
                "roughnessFactor": 1.0 - glossy.get("glossinessFactor", 1.0),
            }
        red, green, blue, alpha = clamped_color(*pbr.get("baseColorFactor", (1, 1, 1, 1)))
        transmission = extensions.get("KHR_materials_transmission", {}).get("transmissionFactor", 0.0)
        alpha = min(alpha, 1.0 - transmission * (1.0 - _CLEAREST_GLASS_ALPHA))
        texture = pbr.get("baseColorTexture", {})
        material = Material(
            name=str(described.get("name") or ""),
            color=clamped_color(red, green, blue, alpha),
            metallic=float(pbr.get("metallicFactor", 1.0)),
            roughness=float(pbr.get("roughnessFactor", 1.0)),
            texture=self.data.image(self.tree["textures"][texture["index"]].get("source")) if texture else None,
        )
        return material, texture

    def _instances(self, node: Json) -> list[Array]:
        columns = {name.lower(): self.data.accessor(index) for name, index in _instancing(node).items()}
        rows = zip(*columns.values(), strict=True)
        return [_local_matrix(dict(zip(columns, row, strict=True))) for row in rows] or [np.eye(4)]

    def _skinned(self, primitive: Json, skin: Json, world: dict[int, Array]) -> Piece:
        """A rigged mesh is placed by its joints, not by its own node."""
        piece = self._piece(primitive)
        joints = np.array([world.get(joint, np.eye(4)) for joint in skin["joints"]])
        if "inverseBindMatrices" in skin:
            binds = self.data.accessor(skin["inverseBindMatrices"]).reshape(-1, 4, 4).transpose(0, 2, 1)
            joints = joints @ binds[: len(joints)]
        chosen, weights = self.data.attribute(primitive, "JOINTS_0"), self.data.attribute(primitive, "WEIGHTS_0")
        blend = sum(joints[chosen[:, slot].astype(int), :3] * weights[:, slot, None, None] for slot in range(4))
        points = np.column_stack([piece.vertices, np.ones(len(piece.vertices))])
        return replace(piece, vertices=np.einsum("nij,nj->ni", blend, points))


def _surfaces(mesh: Json) -> list[Json]:
    """The primitives that are not points or lines."""
    return [
        primitive
        for primitive in mesh["primitives"]
        if primitive.get("mode", _TRIANGLES) >= _TRIANGLES and "POSITION" in primitive["attributes"]
    ]


def _extras(owner: Json) -> Json:
    return owner["extras"] if isinstance(owner.get("extras"), dict) else {}


def _instancing(node: Json) -> dict[str, int]:
    return node.get("extensions", {}).get(INSTANCING, {}).get("attributes", {})


def _faces(corners: Array, mode: int) -> Array:
    if mode == _STRIP:
        faces = np.column_stack([corners[:-2], corners[1:-1], corners[2:]])
        faces[1::2] = faces[1::2, ::-1]
        return faces
    if mode == _FAN:
        return np.column_stack([np.repeat(corners[:1], len(corners[2:])), corners[1:-1], corners[2:]])
    return corners[: len(corners) // 3 * 3].reshape(-1, 3)


def _uv(uv: Array, placement: Json) -> Array:
    cos, sin = np.cos(placement.get("rotation", 0.0)), np.sin(placement.get("rotation", 0.0))
    uv = (uv * np.array(placement.get("scale", (1.0, 1.0)))) @ np.array([[cos, -sin], [sin, cos]])
    return (uv + placement.get("offset", (0.0, 0.0))) * (1.0, -1.0) + (0.0, 1.0)


def _local_matrix(node: Json) -> Array:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    quaternion = np.array(node.get("rotation", (0, 0, 0, 1)), float)
    x, y, z, w = quaternion / np.linalg.norm(quaternion)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    matrix = np.eye(4)
    matrix[:3, :3] = (np.eye(3) + 2 * w * cross + 2 * cross @ cross) * node.get("scale", 1.0)
    matrix[:3, 3] = node.get("translation", 0.0)
    return matrix
