"""The meshes of shards and trunks, at unit size."""

from functools import lru_cache
from importlib.resources import files
from pathlib import Path

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError, unknown_name
from crushform_gpu._files import usable_path
from crushform_gpu._models.mesh_reading import read_mesh_file
from crushform_gpu._models.model import Mesh
from crushform_gpu._models.pieces import Piece, bounds_of

SHARD_PROPS = (*(f"shard_{number}" for number in range(1, 7)), "granule")
TRUNK_PROPS = ("tree", "pole")
FOOT_SHARE = 0.02  # of the height: the foot is the middle of what lies this low
_TO_Z_UP = {"x": [1, 2, 0], "y": [2, 0, 1], "z": [0, 1, 2]}  # turns, never mirrors


def load_prop(reference: str) -> tuple[Mesh, ...]:
    """A shard by shipped name or path: centred, 1 across in x or y, whichever is larger, and 1 thick in z.

    The shipped trunks come as `load_trunk_prop` gives them. Results are shared, so their arrays are read-only.
    """
    if reference in TRUNK_PROPS:
        return load_trunk_prop(reference)
    return _load_shard(*_find(reference, SHARD_PROPS))


def load_trunk_prop(reference: str) -> tuple[Mesh, ...]:
    """A tree or pole by shipped name or path: z up, its foot at the origin, scaled uniformly to a height of 1."""
    return _load_trunk(*_find(reference, TRUNK_PROPS))


def _find(reference: str, shipped: tuple[str, ...]) -> tuple[Path, int]:
    """The file, and when it last changed, so that the cache lets go of an edited one."""
    if reference in shipped:
        return Path(str(files("crushform_gpu.meshes"))) / f"{reference}.glb", 0
    path = Path(reference)
    if not path.suffix:
        raise unknown_name("mesh", reference, shipped)
    if not usable_path(path).is_file():
        raise InputError(f"{path}: no such file")
    return path.resolve(), path.stat().st_mtime_ns


@lru_cache(maxsize=64)
def _load_shard(path: Path, changed_ns: int) -> tuple[Mesh, ...]:
    pieces = read_mesh_file(path).pieces
    low, high = bounds_of(pieces)
    across, thickness = (high - low)[:2].max(), high[2] - low[2]
    if across == 0:
        raise InputError(f"{path}: the shard has no extent in x or y")
    size = np.array([across, across, thickness or 1.0])  # a flat shard stays flat
    return tuple(_mesh(piece, (piece.vertices - (low + high) / 2) / size) for piece in pieces)


@lru_cache(maxsize=64)
def _load_trunk(path: Path, changed_ns: int) -> tuple[Mesh, ...]:
    content = read_mesh_file(path)
    low, high = bounds_of(content.pieces)
    # A format that declares no up axis is taken to be longest along it, as trunks are.
    up = content.up or "xyz"[(high - low).argmax()]
    flip = np.array([1, -1, -1]) if up.startswith("-") else 1
    upright = [piece.vertices[:, _TO_Z_UP[up[-1]]] * flip for piece in content.pieces]

    points = np.concatenate(upright)
    ground, height = points[:, 2].min(), np.ptp(points[:, 2])
    if height == 0:
        raise InputError(f"{path}: the trunk has no height along its up axis, {up}")
    base = points[points[:, 2] <= ground + FOOT_SHARE * height]
    foot = np.append((base.min(axis=0) + base.max(axis=0))[:2] / 2, ground)
    return tuple(_mesh(piece, (each - foot) / height) for piece, each in zip(content.pieces, upright, strict=True))


def _mesh(piece: Piece, vertices: Array) -> Mesh:
    uv = None if piece.uv is None else _read_only(piece.uv, np.float32)
    return Mesh(piece.name, _read_only(vertices, np.float32), _read_only(piece.faces, np.int32), piece.material, uv)


def _read_only(array: Array, dtype: type[np.generic]) -> Array:
    copy = np.array(array, dtype, order="C")
    copy.flags.writeable = False
    return copy
