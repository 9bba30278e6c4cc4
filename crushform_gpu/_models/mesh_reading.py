"""Any mesh file to checked, uniquely named pieces."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from crushform_gpu._errors import InputError
from crushform_gpu._files import usable_path
from crushform_gpu._models.pieces import (
    MAX_FILE_BYTES,
    MAX_PIECES,
    MAX_TRIANGLES,
    MeshFile,
    Piece,
    check_count,
    with_unique_names,
)
from crushform_gpu._models.read_gltf import read_gltf
from crushform_gpu._models.read_obj import read_obj

MESH_SUFFIXES = (".glb", ".gltf", ".obj", ".dae", ".stl", ".ply", ".off")
_MAX_COORDINATE = float(np.finfo(np.float32).max)  # its fourth power, in an area's norm, fits in float64


def read_mesh_file(path: Path) -> MeshFile:
    if path.suffix.lower() not in MESH_SUFFIXES:
        raise InputError(
            f"{path}: {path.suffix or 'a file without a suffix'} is not a mesh format that is read; "
            f"export it as one of {', '.join(MESH_SUFFIXES)}, for example from Blender"
        )
    if not usable_path(path).is_file():
        raise InputError(f"{path}: no such file")
    if not path.stat().st_size:
        raise InputError(f"{path}: the file is empty")
    check_count(path.stat().st_size, MAX_FILE_BYTES, "bytes", path)
    try:
        with np.errstate(all="ignore"):  # what is not finite is refused by name below
            content = _read(path)
            pieces = [_checked(piece, path) for piece in content.all_pieces if len(piece.faces)]
    except InputError:
        raise
    except Exception as error:  # a damaged file can make a parser raise anything
        raise InputError(f"{path}: not a readable {path.suffix[1:].upper()} file ({_cause(error, path)})") from error
    pieces = [piece for piece in pieces if len(piece.faces)]
    if not pieces:
        raise InputError(f"{path}: it holds no triangles; points, lines and empty scenes cannot be dented")
    check_count(sum(len(piece.faces) for piece in pieces), MAX_TRIANGLES, "triangles", path)
    check_count(len(pieces), MAX_PIECES, "meshes", path)
    if all(piece.is_hidden for piece in pieces):
        logging.getLogger("crushform_gpu").warning(f"{path}: it hides every mesh, so all are taken as visible")
        pieces = [replace(piece, is_hidden=False) for piece in pieces]
    return replace(content, all_pieces=with_unique_names(pieces))


def _read(path: Path) -> MeshFile:
    # The libraries behind the last two are slow to import, and the shipped models need neither.
    match path.suffix.lower():
        case ".glb" | ".gltf":
            return read_gltf(path)
        case ".obj":
            return read_obj(path)
        case ".dae":
            from crushform_gpu._models.read_collada import read_collada

            return read_collada(path)
        case _:
            from crushform_gpu._models.read_plain import read_plain

            return read_plain(path)


def _checked(piece: Piece, path: Path) -> Piece:
    """Without unused vertices, which would stretch the box, and without faces shrunk to a point or an edge."""
    if piece.faces.min() < 0 or piece.faces.max() >= len(piece.vertices):
        raise InputError(f"{path}: a face of mesh {piece.name!r} uses a vertex that is not there")
    corners = piece.vertices[piece.faces]
    if not np.isfinite(corners).all():
        raise InputError(f"{path}: mesh {piece.name!r} has a coordinate that is NaN or infinite")
    if max(corners.max(), -corners.min()) > _MAX_COORDINATE:
        raise InputError(f"{path}: mesh {piece.name!r} has a coordinate past the limit of {_MAX_COORDINATE:.1e}")
    given = piece.material
    metallic, roughness = (value if np.isfinite(value) else 1.0 for value in (given.metallic, given.roughness))
    material = replace(given, name=_storable(given.name), metallic=metallic, roughness=roughness)
    piece = replace(piece, name=_storable(piece.name), nodes=tuple(map(_storable, piece.nodes)), material=material)
    is_collapsed = (corners == np.roll(corners, 1, axis=1)).all(axis=2).any(axis=1)
    return replace(piece, uv=None if piece.uv is None else np.nan_to_num(piece.uv)).with_faces(
        piece.faces[~is_collapsed]
    )


def _storable(name: str) -> str:
    """JSON and a file's name can hold half a surrogate pair, which no text file can."""
    return name.encode(errors="replace").decode()


def _cause(error: Exception, path: Path) -> str:
    if isinstance(error, OSError):
        return error.strerror or str(error)
    with path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            return "it is a Git LFS pointer; run `git lfs pull`"
    return f"{error} is missing" if isinstance(error, KeyError) else str(error) or type(error).__name__
