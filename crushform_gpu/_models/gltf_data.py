"""A glTF file's JSON, and the arrays and images that it points to."""

import base64
import json
import struct
from pathlib import Path
from typing import Any

import DracoPy
import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError
from crushform_gpu._models.pieces import (
    MAX_TRIANGLES,
    as_texture,
    check_count,
    file_beside,
    texture_beside,
)

_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_DRACO = "KHR_draco_mesh_compression"
INSTANCING = "EXT_mesh_gpu_instancing"
VISIBILITY = "KHR_node_visibility"
# Extensions that change only the looks are safe to pass over, even when the file requires them.
_READABLE = (
    _DRACO,
    INSTANCING,
    VISIBILITY,
    "KHR_mesh_quantization",
    "KHR_materials_",
    "KHR_texture_",
    "EXT_texture_",
    "KHR_lights_",
)

Json = dict[str, Any]


class GltfData:
    def __init__(self, path: Path) -> None:
        self.path = path
        text, binary = _chunks(path.read_bytes())
        self.tree: Json = json.loads(text)
        self._refuse_unreadable()
        self.buffers = [self._buffer(buffer, binary) for buffer in self.tree.get("buffers", [])]
        self.textures: dict[int, bytes | None] = {}

    def _refuse_unreadable(self) -> None:
        if str(self.tree["asset"]["version"]).startswith("1"):
            raise InputError(f"{self.path}: this is glTF 1; export it again as glTF 2")
        for extension in self.tree.get("extensionsRequired", []):
            if not extension.startswith(_READABLE):
                raise InputError(
                    f"{self.path}: it needs the glTF extension {extension}, which is not read; write a copy without "
                    f"it, for example with `npx @gltf-transform/cli copy {self.path.name} plain.glb`, and use that"
                )

    def _buffer(self, buffer: Json, binary: bytes) -> bytes:
        uri = buffer.get("uri")
        if uri is None:
            return binary
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        path = file_beside(self.path, uri)
        if path is None:
            raise InputError(f"{self.path}: its buffer {uri!r} is not beside it, and nothing is fetched from a network")
        return path.read_bytes()

    def _view(self, index: int) -> memoryview:
        view = self.tree["bufferViews"][index]
        start = view.get("byteOffset", 0)
        return memoryview(self.buffers[view["buffer"]])[start : start + view["byteLength"]]

    def _strided(self, source: Json, component: int, count: int, width: int) -> Array:
        dtype = np.dtype(_COMPONENTS[component])
        stride = self.tree["bufferViews"][source["bufferView"]].get("byteStride") or dtype.itemsize * width
        view, start = self._view(source["bufferView"]), source.get("byteOffset", 0)
        # NumPy does not check an empty buffer, and would read whatever lies in memory behind it.
        if count and (min(start, stride) < 0 or start + (count - 1) * stride + width * dtype.itemsize > len(view)):
            raise ValueError(f"an accessor reaches outside the {len(view):,} bytes of its buffer view")
        return np.ndarray((count, width), dtype, view, start, (stride, dtype.itemsize))

    def accessor(self, index: int) -> Array:
        accessor = self.tree["accessors"][index]
        component, count, width = accessor["componentType"], accessor["count"], _WIDTHS[accessor["type"]]
        check_count(count, 3 * MAX_TRIANGLES, "vertices", self.path)
        if "bufferView" in accessor:
            values = self._strided(accessor, component, count, width)
        else:
            values = np.zeros((count, width), _COMPONENTS[component])
        if sparse := accessor.get("sparse"):
            rows = self._strided(sparse["indices"], sparse["indices"]["componentType"], sparse["count"], 1)[:, 0]
            values = values.copy()
            values[rows] = self._strided(sparse["values"], component, sparse["count"], width)
        return _normalized(values, accessor)

    def attribute(self, primitive: Json, name: str, draco: Any = None) -> Array:
        compressed = primitive.get("extensions", {}).get(_DRACO)
        if compressed is None or name not in compressed["attributes"]:
            return self.accessor(primitive["attributes"][name])
        draco = draco or self.draco(primitive)
        values = np.asarray(draco.get_attribute_by_unique_id(compressed["attributes"][name])["data"])
        return _normalized(values, self.tree["accessors"][primitive["attributes"][name]])

    def draco(self, primitive: Json) -> Any:
        compressed = primitive.get("extensions", {}).get(_DRACO)
        return compressed and DracoPy.decode(bytes(self._view(compressed["bufferView"])))

    def image(self, index: int | None) -> bytes | None:
        if index is None:
            return None
        if index not in self.textures:
            image = self.tree["images"][index]
            if "bufferView" in image:
                self.textures[index] = as_texture(bytes(self._view(image["bufferView"])))
            elif image.get("uri", "").startswith("data:"):
                self.textures[index] = as_texture(base64.b64decode(image["uri"].partition(",")[2]))
            else:
                self.textures[index] = texture_beside(self.path, image.get("uri", ""))
        return self.textures[index]


def _chunks(content: bytes) -> tuple[bytes, bytes]:
    """The JSON and the binary chunk."""
    if not content.startswith(b"glTF"):
        return content, b""
    version, total, length = struct.unpack_from("<III", content, 4)
    if version != 2:
        raise ValueError(f"it is GLB version {version}, not 2")
    if total > len(content):
        raise ValueError(f"it is cut short at {len(content):,} of {total:,} bytes")
    return content[20 : 20 + length], content[28 + length :]


def _normalized(values: Array, accessor: Json) -> Array:
    if not accessor.get("normalized") or values.dtype.kind == "f":
        return values
    return np.maximum(values / np.iinfo(np.dtype(_COMPONENTS[accessor["componentType"]])).max, -1.0)
