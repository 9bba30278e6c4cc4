"""Wavefront OBJ. Read here because trimesh misreads relative indices and drops material names with a lost MTL."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from crushform_gpu._errors import InputError
from crushform_gpu._models.model import Material
from crushform_gpu._models.pieces import (
    MAX_PIECES,
    MAX_TRIANGLES,
    MeshFile,
    Piece,
    check_count,
    clamped_color,
    file_beside,
    texture_beside,
)
from crushform_gpu._models.polygons import triangulate

_NO_UV = -1
_STATEMENT_END = re.compile(r"\r\n?|\n")


def read_obj(path: Path) -> MeshFile:
    content = path.read_bytes()
    check_count(content.count(b"\nf "), MAX_TRIANGLES, "faces", path)
    positions: list[tuple[float, float, float]] = []
    uvs: list[tuple[float, float]] = []
    # By (object, group, material): each polygon's size, and each corner's position and UV index, in turn.
    groups: dict[tuple[str, str, str], tuple[list[int], list[int]]] = {}
    current = {"o": "", "g": "", "usemtl": ""}
    libraries = []
    for number, line in enumerate(_lines(content), 1):
        keyword, *words = line.split() or [""]
        try:
            if keyword == "v":
                positions.append((float(words[0]), float(words[1]), float(words[2])))
            elif keyword == "vt":
                uvs.append((float(words[0]), float(words[1]) if len(words) > 1 else 0.0))
            elif keyword == "f":
                words = line.partition("#")[0].split()[1:]
                sizes, corners = groups.setdefault((current["o"], current["g"], current["usemtl"]), ([], []))
                sizes.append(len(words))
                for word in words:
                    position, uv, *_ = (word + "/").split("/")
                    corners += _index(position, len(positions)), _index(uv, len(uvs)) if uv else _NO_UV
            elif keyword in current:
                current[keyword] = " ".join(words)
                if keyword == "o":
                    current["g"] = ""
            elif keyword == "mtllib":
                libraries += [" ".join(words), *words]  # one name with spaces, or several names
        except (ValueError, IndexError):
            raise InputError(f"{path}, line {number}: cannot read {line.strip()[:60]!r}") from None
    check_count(len(groups), MAX_PIECES, "meshes", path)

    materials = _materials(path, libraries)
    vertices, all_uv = np.array(positions, float).reshape(-1, 3), np.array([*uvs, (0.0, 0.0)])
    material_counts = Counter(key[:2] for key in groups)
    pieces = []
    for (owner, group, material_name), (sizes, corners) in groups.items():
        position_index, uv_index = np.array(corners, np.int64).reshape(-1, 2).T
        if len(position_index) and position_index.max() >= len(vertices):
            raise InputError(f"{path}: a face uses vertex {position_index.max() + 1}, but there are {len(vertices)}")
        uv_index = np.where((uv_index == _NO_UV) | (uv_index >= len(uvs)), len(uvs), uv_index)
        pairs, corner_vertex = np.unique(position_index * len(all_uv) + uv_index, return_inverse=True)
        own_vertices = vertices[pairs // len(all_uv)]
        nodes = tuple(name for name in (owner, group) if name and name not in ("default", "(null)")) or (path.stem,)
        material, glows = materials.get(material_name, (Material(material_name), False))
        pieces.append(
            Piece(
                name=nodes[-1] + (f"/{material_name or 'default'}" if material_counts[owner, group] > 1 else ""),
                vertices=own_vertices,
                faces=triangulate(own_vertices, corner_vertex, np.array(sizes)),
                material=material,
                uv=all_uv[pairs % len(all_uv)] if (uv_index < len(uvs)).any() else None,
                nodes=nodes,
                glows=glows,
            )
        )
    return MeshFile(pieces)


def _lines(content: bytes) -> list[str]:
    # The format names no encoding, and only names can be other than ASCII.
    text = content.decode("utf-8-sig", errors="backslashreplace")
    return _STATEMENT_END.split(re.sub(r"\\\r?\n", " ", text))


def _index(word: str, count: int) -> int:
    """Counted from 1, or if negative back from the latest vertex."""
    number = int(word)
    if number < -count or number == 0:
        raise IndexError
    return number - 1 if number > 0 else count + number


def _materials(path: Path, libraries: list[str]) -> dict[str, tuple[Material, bool]]:
    """By name, each material and whether it glows."""
    materials: dict[str, tuple[Material, bool]] = {}
    # A renamed pair of files still names the old library.
    found = (file_beside(path, name) for name in [*libraries, path.with_suffix(".mtl").name])
    for library in dict.fromkeys(filter(None, found)):
        entries: dict[str, dict[str, list[str]]] = {}
        entry: dict[str, list[str]] = {}
        for line in _lines(library.read_bytes()):
            keyword, *words = line.split() or [""]
            if keyword.lower() == "newmtl":
                entry = entries[" ".join(words)] = {}
            else:
                entry[keyword.lower()] = words
        materials = {name: _material(library, name, entry) for name, entry in entries.items()} | materials
    return materials


def _material(library: Path, name: str, entry: dict[str, list[str]]) -> tuple[Material, bool]:
    def numbers(key: str, *default: float) -> list[float]:
        words = entry.get(key, [])
        return [float(word) for word in words if re.fullmatch(r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", word)] or [
            *default
        ]

    image = entry.get("map_kd")
    # Options such as `-s 2 2` come before the file's name.
    texture = texture_beside(library, image[-1] if image[0].startswith("-") else " ".join(image)) if image else None
    red, green, blue = (1.0, 1.0, 1.0) if texture else (numbers("kd", 0.6) * 3)[:3]
    # Exporters disagree on which way `Tr` and even `d` run, and nobody models a part that cannot be seen at all.
    alpha = numbers("d", 1.0 - numbers("tr", 0.0)[0])[0] or 1.0
    roughness = numbers("pr", (2.0 / (max(numbers("ns", 10.0)[0], 0.0) + 2.0)) ** 0.25)[0]
    material = Material(name, clamped_color(red, green, blue, alpha), numbers("pm", 0.0)[0], roughness, texture)
    return material, max(numbers("ke", 0.0)) > 0
