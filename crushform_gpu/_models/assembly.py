"""From a model file's keys and its mesh's pieces to a Model in body space."""

import difflib
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError, at_key, unknown_name
from crushform_gpu._files import usable_path
from crushform_gpu._models.model import NO_UNIT, Mesh, Model, Mount, Pane, Part
from crushform_gpu._models.model_spec import UNIT_CM, ModelSpec, MountSpec, PaneSpec, PartSpec
from crushform_gpu._models.pieces import (
    MAX_PIECES,
    MAX_TRIANGLES,
    Piece,
    bounds_of,
    check_count,
    matching,
    with_unique_names,
)
from crushform_gpu._models.refine import shell_labels, split_shells, split_sides, subdivided

SIZE_RANGE_CM = (5.0, 10_000.0)  # of each side of the box
_KG_PER_CUBIC_METRE = 120.0  # of the box: a sedan's 12.5 m^3 weigh 1,500 kg, and a city bus's 100 weigh 12,000
_OBJ_COMMENT = re.compile(r" # [^/~#]*")  # earlier model files have it as part of the name before it


def body_axes(forward: str, up: str, yaw_deg: float = 0.0) -> Array:
    """(3, 3): forward, left and up as rows, in the file's axes."""
    ahead, above = (np.eye(3)["xyz".index(name[1])] * (-1.0 if name[0] == "-" else 1.0) for name in (forward, up))
    ahead = ahead * np.cos(np.radians(yaw_deg)) + np.cross(above, ahead) * np.sin(np.radians(yaw_deg))
    return np.array([ahead, np.cross(above, ahead), above])


def size_along(pieces: Sequence[Piece], axes: Array) -> Array:
    """(3,): length, width and height in the file's unit."""
    return np.ptp(bounds_of([replace(piece, vertices=piece.vertices @ axes.T) for piece in pieces]), axis=0)


def in_body_space(pieces: Sequence[Piece], axes: Array, unit_cm: float) -> list[Piece]:
    turn, shift = np.eye(4), np.eye(4)
    turn[:3, :3] = axes * unit_cm
    turned = [piece.transformed(turn) for piece in pieces]
    low, high = bounds_of(turned)
    shift[:3, 3] = -(low[0] + high[0]) / 2, -(low[1] + high[1]) / 2, -low[2]
    return [piece.transformed(shift) for piece in turned]


def check_size(size_cm: Array, where: str) -> None:
    if size_cm.min() < SIZE_RANGE_CM[0] or size_cm.max() > SIZE_RANGE_CM[1]:
        raise InputError(
            f"{where}: it makes the vehicle {' x '.join(f'{side / 100:.3g}' for side in size_cm)} m, "
            f"and each side must be from {SIZE_RANGE_CM[0] / 100:g} to {SIZE_RANGE_CM[1] / 100:g} m"
        )


def mass_for_size(size_cm: Array) -> float:
    """[kg], to two figures."""
    return float(f"{np.prod(size_cm / 100) * _KG_PER_CUBIC_METRE:.2g}")


def assemble(spec: ModelSpec, pieces: Sequence[Piece], path: Path) -> Model:
    """`path` is the file that `spec` came from."""
    pieces = _placed(spec, pieces, path)
    size = np.ptp(bounds_of(pieces), axis=0)
    names = _indices(pieces)
    pane_names, part_names = sorted(spec.panes), sorted(spec.parts)
    pane_of = _owners(spec.panes, names, f"{path}: panes")
    part_of = _owners(spec.parts, names, f"{path}: parts")
    panes = []
    for index, name in enumerate(pane_names):
        pane = spec.panes[name]
        carriers = {part_names[part] for part in part_of[pane_of == index] if part != NO_UNIT}
        carriers |= {pane.part} if pane.part else set()
        if len(carriers) > 1:
            raise InputError(f"{path}: panes.{name}: it is on two parts, {' and '.join(sorted(carriers))}")
        part_of[pane_of == index] = carrier = part_names.index(carriers.pop()) if carriers else NO_UNIT
        panes.append(Pane(name, _glass(pane.glass, path, name), carrier, pane.settings))
    parts = []
    for index, name in enumerate(part_names):
        part = spec.parts[name]
        if not ((part_of == index) & (pane_of == NO_UNIT)).any():
            raise InputError(f"{path}: parts.{name}.meshes: all of them are panes; a part needs a mesh of its own")
        mounts = tuple(_mount(mount, size, f"{path}: parts.{name}.mounts") for mount in part.mounts)
        parts.append(Part(name, _mount(part, size, f"{path}: parts.{name}"), mounts, part.settings))

    tagged = {tag: picked_meshes(patterns, names, f"{path}: tags.{tag}") for tag, patterns in sorted(spec.tags.items())}
    meshes, triangles = [], 0
    for index, piece in enumerate(pieces):
        if spec.max_edge_cm:
            piece = subdivided(piece, spec.max_edge_cm, f"{path}: max_edge_cm")
            triangles += len(piece.faces)
            check_count(triangles, MAX_TRIANGLES, "triangles after subdividing", f"{path}: max_edge_cm")
        meshes.append(
            Mesh(
                name=piece.name,
                vertices=np.ascontiguousarray(piece.vertices, np.float32),
                faces=np.ascontiguousarray(piece.faces, np.int32),
                material=piece.material,
                uv=None if piece.uv is None else np.ascontiguousarray(piece.uv, np.float32),
                tags=tuple(tag for tag, members in tagged.items() if index in members),
                pane=int(pane_of[index]),
                part=int(part_of[index]),
            )
        )
    for key, height in (("bumper_height_cm", spec.bumper_height_cm), ("sill_height_cm", spec.sill_height_cm)):
        if height is not None and height > size[2]:
            raise InputError(f"{path}: {key}: {height:g} is above the roof, at {size[2]:.0f} cm")
    return Model(
        name=spec.name or path.stem,
        mass_kg=spec.mass_kg or mass_for_size(size),
        meshes=tuple(meshes),
        panes=tuple(panes),
        parts=tuple(parts),
        settings=spec.settings,
        # Bumpers and sills stay near the ground on tall vehicles.
        bumper_height_cm=spec.bumper_height_cm or float(min(0.34 * size[2], 60.0)),
        sill_height_cm=spec.sill_height_cm or float(min(0.24 * size[2], 50.0)),
    )


def _placed(spec: ModelSpec, pieces: Sequence[Piece], path: Path) -> list[Piece]:
    """Split, less what is ignored, and in body space."""

    def shells(piece: Piece) -> list[Piece]:
        labels = shell_labels(piece)
        check_count(labels.max() + 1, MAX_PIECES, f"shells in {piece.name!r}", f"{path}: split")
        return split_shells(piece, labels)

    pieces = _cut(pieces, spec.split, shells, f"{path}: split")
    ignored = picked_meshes(spec.ignore, _indices(pieces), f"{path}: ignore")
    pieces = [piece for index, piece in enumerate(pieces) if index not in ignored]
    if not pieces:
        raise InputError(f"{path}: ignore: it leaves out every mesh")
    pieces = _without_hidden(spec, pieces, path)
    axes = body_axes(spec.forward, spec.up, spec.yaw_deg)
    size = size_along(pieces, axes)
    unit_cm = 100.0 * spec.length_m / (size[0] or 1.0) if spec.length_m else UNIT_CM[str(spec.unit)]
    check_size(size * unit_cm, f"{path}: {'unit' if spec.unit else 'length_m'}")
    pieces = in_body_space(pieces, axes, unit_cm)
    return _cut(pieces, spec.split_sides, split_sides, f"{path}: split_sides")


def _without_hidden(spec: ModelSpec, pieces: list[Piece], path: Path) -> list[Piece]:
    """A hidden mesh stays if an entry picks only hidden ones, or if the file's pins may have been measured with it."""
    if not any(piece.is_hidden for piece in pieces):
        return pieces
    names = _indices(pieces)
    units: list[PaneSpec | PartSpec] = [*spec.panes.values(), *spec.parts.values()]
    lists = (spec.split_sides, *spec.tags.values(), *(unit.meshes for unit in units))
    picks = (matching(pattern, names) for patterns in lists for pattern in patterns)
    asked = {index for pick in picks if all(pieces[index].is_hidden for index in pick) for index in pick}
    shown = [piece for index, piece in enumerate(pieces) if index in asked or not piece.is_hidden]
    if not shown:
        return pieces
    has_places = bool(spec.parts) or any(pane.settings for pane in spec.panes.values())
    if has_places and not np.array_equal(bounds_of(shown), bounds_of(pieces)):
        first = next(piece.name for piece in pieces if piece not in shown)
        logging.getLogger("crushform_gpu").warning(
            f"{path}: hidden meshes such as {first!r} are kept, since its pins and boxes may have been measured with "
            "them; list them under `ignore`, or import the mesh again"
        )
        return pieces
    return shown


def _cut(pieces: Sequence[Piece], patterns: list[str], cut: Callable[[Piece], list[Piece]], where: str) -> list[Piece]:
    chosen = picked_meshes(patterns, _indices(pieces), where)
    pieces = [bit for index, piece in enumerate(pieces) for bit in (cut(piece) if index in chosen else [piece])]
    check_count(len(pieces), MAX_PIECES, "meshes", where)
    return with_unique_names(pieces)


def _indices(pieces: Sequence[Piece]) -> dict[str, int]:
    return {piece.name: index for index, piece in enumerate(pieces)}


def picked_meshes(patterns: Sequence[str], names: Mapping[str, int], where: str) -> set[int]:
    picked: set[int] = set()
    for pattern in patterns:
        found = matching(pattern, names) or matching(_OBJ_COMMENT.sub("", pattern), names)
        if not found:
            by_lower_case = {name.lower(): name for name in names}
            nearest = difflib.get_close_matches(pattern.lower(), by_lower_case, n=1, cutoff=0.5)
            if nearest:
                raise InputError(f"{where}: {pattern!r} matches no mesh; did you mean {by_lower_case[nearest[0]]!r}?")
            raise unknown_name("mesh", pattern, (name if name.isprintable() else repr(name) for name in names), where)
        picked.update(found)
    return picked


def _owners(units: Mapping[str, PaneSpec | PartSpec], names: Mapping[str, int], where: str) -> Array:
    """For each mesh, the index of the unit that lists it, among the sorted units."""
    owners, unit_names = np.full(len(names), NO_UNIT), sorted(units)
    for index, unit in enumerate(unit_names):
        for mesh in sorted(picked_meshes(units[unit].meshes, names, f"{where}.{unit}.meshes")):
            if owners[mesh] != NO_UNIT:
                raise InputError(
                    f"{where}.{unit}.meshes: mesh {list(names)[mesh]!r} is already in {unit_names[owners[mesh]]}"
                )
            owners[mesh] = index
    return owners


def _glass(reference: str, path: Path, pane: str) -> str:
    where = f"{path}: panes.{pane}.glass"
    if reference.lower().endswith(".toml"):
        with at_key(path, f"panes.{pane}.glass"):
            preset = usable_path(path.parent / reference).resolve()
        if not preset.is_file():
            raise InputError(f"{where}: there is no file {preset}")
        return str(preset)
    shipped = [Path(preset.name).stem for preset in (files("crushform_gpu.presets") / "glass").iterdir()]
    if reference.strip().lower() not in shipped:
        raise unknown_name("glass preset", reference, shipped, where)
    return reference.strip().lower()


def _mount(spec: MountSpec | PartSpec, size: Array, where: str) -> Mount:
    if (np.abs(np.array(spec.pin_cm) - (0, 0, size[2] / 2)) > size).any():
        raise InputError(f"{where}.pin_cm: {list(spec.pin_cm)} is far outside the vehicle; pins are in body space, cm")
    x, y, z = (np.array(spec.axis) / np.linalg.norm(spec.axis)).tolist()
    return Mount(spec.pin_cm, (x, y, z), spec.open_angle if isinstance(spec, MountSpec) else None)
