"""A mesh file's content before it is a vehicle: named pieces in the file's own axes and unit."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError
from crushform_gpu._models.model import Material

MAX_TRIANGLES = 5_000_000
MAX_PIECES = 20_000
MAX_NODES = 100_000
MAX_DEPTH = 256
MAX_FILE_BYTES = 1 << 30

# Derived names: `node/material`, `twin~2`, `Glass#3`.
NAME_SEPARATORS = "/~#"
_IMAGE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff")


@dataclass(frozen=True, eq=False)
class Piece:
    """Triangles with one material, with every node transform applied."""

    name: str
    vertices: Array  # (n, 3) float64
    faces: Array  # (m, 3) integers
    material: Material = field(default_factory=Material)
    uv: Array | None = None  # (n, 2), origin at the bottom left
    nodes: tuple[str, ...] = ()  # the names of the nodes from the root down to its own
    extras: Mapping[str, Any] = field(default_factory=dict)  # custom properties of those nodes
    glows: bool = False  # its material gives off light
    pivot: Array = field(default_factory=lambda: np.zeros(3))  # its node's origin
    branch: tuple[int, ...] = ()  # the numbers of the first nodes above it, which tell apart those of one name or none
    is_hidden: bool = False  # the file says not to draw it

    def with_faces(self, faces: Array, name: str | None = None) -> "Piece":
        """These faces, with only the vertices that they use."""
        is_used = np.zeros(len(self.vertices), bool)
        is_used[faces] = True
        return replace(
            self,
            name=name or self.name,
            vertices=self.vertices[is_used],
            faces=(np.cumsum(is_used) - 1)[faces],
            uv=None if self.uv is None else self.uv[is_used],
        )

    def transformed(self, matrix: Array) -> "Piece":
        """Moved by a (4, 4) matrix. A mirroring one would turn the faces inside out, so they are turned back."""
        faces = self.faces[:, ::-1] if np.linalg.det(matrix[:3, :3]) < 0 else self.faces
        vertices, pivot = (points @ matrix[:3, :3].T + matrix[:3, 3] for points in (self.vertices, self.pivot))
        return replace(self, vertices=vertices, faces=faces, pivot=pivot)


@dataclass(frozen=True)
class MeshFile:
    all_pieces: list[Piece]  # hidden ones too, which take part in the numbering of names
    up: str | None = None  # what the file or its format declares, which exporters often get wrong
    unit_cm: float | None = None

    @property
    def pieces(self) -> list[Piece]:
        return [piece for piece in self.all_pieces if not piece.is_hidden]


def check_count(count: float, limit: int, what: str, where: object) -> None:
    if count > limit:
        raise InputError(f"{where}: {count:,.0f} {what} are over the limit of {limit:,}; simplify the mesh")


def bounds_of(pieces: Sequence[Piece]) -> Array:
    """(2, 3): the least and the greatest corner."""
    corners = np.array([(piece.vertices.min(axis=0), piece.vertices.max(axis=0)) for piece in pieces])
    return np.array([corners[:, 0].min(axis=0), corners[:, 1].max(axis=0)])


def with_unique_names(pieces: Sequence[Piece]) -> list[Piece]:
    """Pieces that share a name become `name~1`, `name~2` and so on, in the file's order."""
    counts = Counter(piece.name for piece in pieces)
    taken, numbers, named = set(counts), Counter[str](), []
    for piece in pieces:
        name = piece.name
        while counts[piece.name] > 1 and name in taken:
            numbers[piece.name] += 1
            name = f"{piece.name}~{numbers[piece.name]}"
        taken.add(name)
        named.append(replace(piece, name=name))
    return named


def matching(pattern: str, names: Mapping[str, int]) -> list[int]:
    """What a pattern picks: the mesh of exactly that name, or else those that it matches or that derive from it."""
    if pattern in names:
        return [names[pattern]]
    stems = tuple(pattern + separator for separator in NAME_SEPARATORS)
    return [index for name, index in names.items() if name.startswith(stems) or fnmatchcase(name, pattern)]


def file_beside(owner: Path, reference: str) -> Path | None:
    """The local file that a mesh file names, if it is there. A URL or a network share is never followed."""
    reference = unquote(reference).strip().replace("\\", "/")
    # Exporters write the paths of the artist's machine, so of those only the file's name is looked for.
    is_foreign = reference.startswith("/") or ":" in reference
    candidates = [] if is_foreign else [owner.parent / reference]
    candidates.append(owner.parent / reference.rpartition("/")[2])
    present = filter(os.path.isfile, candidates)  # Path's own raises for an overlong name
    return next((path for path in present if path.stat().st_size <= MAX_FILE_BYTES), None)


def as_texture(image: bytes) -> bytes | None:
    """Only PNG and JPEG can go into an exported GLB."""
    return image if image.startswith(_IMAGE_SIGNATURES) else None


def texture_beside(owner: Path, reference: str) -> bytes | None:
    path = file_beside(owner, reference)
    return as_texture(path.read_bytes()) if path else None


def clamped_color(red: float, green: float, blue: float, alpha: float = 1.0) -> tuple[float, float, float, float]:
    red, green, blue, alpha = np.clip(np.nan_to_num([red, green, blue, alpha], nan=1.0), 0.0, 1.0).tolist()
    return red, green, blue, alpha


def linear_from_srgb(color: Array) -> Array:
    return np.where(color <= 0.04045, color / 12.92, ((np.abs(color) + 0.055) / 1.055) ** 2.4)
