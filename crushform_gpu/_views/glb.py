"""A wreck as binary glTF: a node for each of the model's meshes, with the labels as custom attributes."""

import json
import struct
from dataclasses import replace
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._models.model import Material
from crushform_gpu._views.wreck import Wreck

_FLOAT, _UNSIGNED_INT, _VERTEX_BUFFER, _INDEX_BUFFER = 5126, 5125, 34962, 34963


def shown_materials(wreck: Wreck) -> list[Material]:
    """For each mesh. What is gone stays in the file, which keeps the vertex order, and is wholly transparent."""
    return [
        replace(mesh.material, name="gone", color=(0, 0, 0, 0), texture=None)
        if wreck.is_gone[span.start]
        else replace(mesh.material, texture=None if mesh.uv is None else mesh.material.texture)
        for mesh, span in zip(wreck.kind.model.meshes, wreck.shell.spans, strict=True)
    ]


def image_type(image: bytes) -> str:
    return "png" if image.startswith(b"\x89PNG") else "jpeg"


class _Buffer:
    def __init__(self) -> None:
        self.data = bytearray()
        self.views: list[dict[str, int]] = []
        self.accessors: list[dict[str, Any]] = []

    def view(self, data: bytes, **keys: int) -> int:
        self.views.append({"buffer": 0, "byteOffset": len(self.data), "byteLength": len(data), **keys})
        self.data += data + bytes(-len(data) % 4)
        return len(self.views) - 1

    def attribute(self, values: Array, with_bounds: bool = False) -> int:
        values = values.astype("<f4")
        bounds = {"min": values.min(axis=0).tolist(), "max": values.max(axis=0).tolist()} if with_bounds else {}
        return self._accessor(values, _FLOAT, _VERTEX_BUFFER, bounds)

    def indices(self, faces: Array) -> int:
        return self._accessor(faces.astype("<u4").ravel(), _UNSIGNED_INT, _INDEX_BUFFER, {})

    def _accessor(self, values: Array, component: int, target: int, keys: dict[str, Any]) -> int:
        shape = "SCALAR" if values.ndim == 1 else f"VEC{values.shape[1]}"
        view = self.view(values.tobytes(), target=target)
        self.accessors.append(
            {"bufferView": view, "componentType": component, "count": len(values), "type": shape, **keys}
        )
        return len(self.accessors) - 1


def _y_up(points: Array) -> Array:
    return points[:, [0, 2, 1]] * [1, 1, -1]


def _material(material: Material, images: list[bytes]) -> dict[str, Any]:
    surface: dict[str, Any] = {
        "baseColorFactor": np.clip(material.color, 0.0, 1.0).tolist(),
        "metallicFactor": float(np.clip(material.metallic, 0, 1)),
        "roughnessFactor": float(np.clip(material.roughness, 0, 1)),
    }
    if material.texture is not None:
        surface["baseColorTexture"] = {"index": images.index(material.texture)}
    mode = "MASK" if material.color[3] == 0 else "BLEND" if material.color[3] < 1 else "OPAQUE"
    return {"name": material.name, "pbrMetallicRoughness": surface, "alphaMode": mode, "doubleSided": True}


def glb_bytes(wreck: Wreck, name: str) -> bytes:
    model, buffer, shown = wreck.kind.model, _Buffer(), shown_materials(wreck)
    materials = list(dict.fromkeys(shown))
    images = list(dict.fromkeys(material.texture for material in materials if material.texture is not None))
    positions, normals, labels = _y_up(wreck.vertices_cm / 100), _y_up(wreck.normals), wreck.labels()
    meshes = []
    for mesh, span, material in zip(model.meshes, wreck.shell.spans, shown, strict=True):
        attributes = {"POSITION": buffer.attribute(positions[span], True), "NORMAL": buffer.attribute(normals[span])}
        if mesh.uv is not None:
            attributes["TEXCOORD_0"] = buffer.attribute(mesh.uv * [1, -1] + [0, 1])  # glTF's origin is top left
        attributes |= {f"_{label.upper()}": buffer.attribute(values[span]) for label, values in labels.items()}
        primitive = {"attributes": attributes, "indices": buffer.indices(mesh.faces)}
        meshes.append({"name": mesh.name, "primitives": [primitive | {"material": materials.index(material)}]})
    extras = {"model": model.name, "parts": [p.name for p in model.parts], "panes": [p.name for p in model.panes]}
    document: dict[str, Any] = {
        "asset": {"version": "2.0", "generator": "crushform-gpu"},
        "scene": 0,
        "scenes": [{"name": name, "nodes": list(range(len(meshes))), "extras": extras}],
        "nodes": [{"name": mesh.name, "mesh": number} for number, mesh in enumerate(model.meshes)],
        "meshes": meshes,
        "materials": [_material(material, images) for material in materials],
    }
    if images:
        document["images"] = [{"bufferView": buffer.view(i), "mimeType": f"image/{image_type(i)}"} for i in images]
        document["textures"] = [{"source": number} for number in range(len(images))]
    document |= {"accessors": buffer.accessors, "bufferViews": buffer.views}
    text = json.dumps(document | {"buffers": [{"byteLength": len(buffer.data)}]}, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    chunks: list[bytes | bytearray] = [
        struct.pack("<I4s", len(text), b"JSON"),
        text,
        struct.pack("<I4s", len(buffer.data), b"BIN"),
        buffer.data,
    ]
    return b"".join([struct.pack("<4sII", b"glTF", 2, 28 + len(text) + len(buffer.data)), *chunks])
