"""The frozen tables on the device: models, lattices' rest nodes and settings. A new value in them compiles nothing."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._engine.values import Values
from crushform_gpu._inputs.checks import node_limits
from crushform_gpu._inputs.kinds import Kind
from crushform_gpu._models.model import Model
from crushform_gpu._models.surface import Surface, sample_surface
from crushform_gpu._sample_counts import PANE_GRID
from crushform_gpu._settings.registry import SETTINGS
from crushform_gpu.kernels.aim import TARGET_ROWS
from crushform_gpu.kernels.lattice import NODE_CHANNELS, lane_of, tile_of
from crushform_gpu.kernels.memory import upload
from crushform_gpu.kernels.panes import Cell
from crushform_gpu.kernels.rows import Definition, Mount, Pane, Row
from crushform_gpu.kernels.runtime import LANES
from crushform_gpu.kernels.swing import Hinge

_NO_CAP = 1e9  # [cm]
_OUTLINE_POINTS = 48


@lru_cache(maxsize=8)
def surface_of(model: Model) -> Surface:
    """Cached, since every batch of a run makes a world of the same models."""
    return sample_surface(model)


def setting_columns(row: type[Row], *groups: str) -> dict[int, str]:
    """The columns of a row that are named after a setting of these groups."""
    named = ((column, f"{group}.{key}") for key, column in vars(row).items() for group in groups)
    return {column: name for column, name in named if name in SETTINGS and SETTINGS[name].is_number}


class Definitions:
    def __init__(self, values: Values) -> None:
        self._values = values
        self.kinds = kinds = values.plan.kinds
        self.surfaces = surfaces = [surface_of(kind.model) for kind in kinds]
        tiles = [_node_tiles(kind) for kind in kinds]
        self._first_tile = np.cumsum([0] + [len(block) for block in tiles])[:-1]
        self._node_tiles = np.concatenate(tiles)
        self.nodes = upload(self._node_tiles.ravel())
        self.rows = upload(self._definition_rows())
        self.skin = upload(np.concatenate([surface.skin.reshape(-1, 3) for surface in surfaces]))
        self.profile_points = np.stack([surface.profiles for surface in surfaces])  # (kinds, 4, samples, 3)
        self.profiles = upload(self.profile_points.reshape(-1, 3))
        self.maps = upload(np.concatenate([surface.pane_map.reshape(-1, Cell.WIDTH) for surface in surfaces]))
        self.targets, self.triangles = map(upload, self._targets())
        self.pane_rows = self._pane_rows()  # (kinds, pane slots, Pane.WIDTH), less the settings
        self.panes = upload(self._with_settings(self.pane_rows, Pane, "glass"))
        self.hinge_rows = self._hinge_rows()
        self.hinges = upload(self._with_settings(self.hinge_rows, Hinge, "hinge"))
        self.mount_slots = max([1, *(len(part.mounts) for kind in kinds for part in kind.model.parts)])
        self.mount_rows = self._mount_rows()
        self.mounts = upload(self.mount_rows)

    def node_positions(self, kind: Array, offset: Array) -> Array:
        """[cm] (n, 3) where the nodes at these offsets of a lattice rest."""
        return self._node_tiles[self._first_tile[kind] + (offset >> 6), :3, offset & (LANES - 1)]

    def _with_settings(self, rows: Array, row: type[Row], *groups: str) -> Array:
        tiled = np.tile(rows.astype(np.float32), (self._values.variant_count, 1, 1))
        for column, name in setting_columns(row, *groups).items():
            tiled[..., column] = self._values.of_definitions(name)
        return tiled

    def _definition_rows(self) -> Array:
        rows = np.zeros((len(self.kinds), 1, Definition.WIDTH))
        for number, kind in enumerate(self.kinds):
            layout, is_on = kind.layout, kind.values["vehicle.dirt_and_dents"]
            is_judged = kind.values["vehicle.glass"] or kind.values["profile.hinged_parts"]
            box_count = 2 * (self._values.pane_slots + self._values.part_slots) * is_judged
            rows[number, 0, : Definition.greatest_stiffness + 1] = (
                *(number, *layout.resolution, *layout.bounds_cm[0], *layout.cell_cm, *kind.model.bounds_cm.ravel()),
                *(self._first_tile[number], len(kind.panes), box_count),
                *(is_on and kind.values["profile.dents"], is_on and kind.values["vehicle.glass"]),
                node_limits(kind)[0].max(),
            )
            rows[number, 0, Definition.breaks_props] = kind.values["vehicle.breaks_props"]
        full = self._with_settings(rows, Definition, "profile", "vehicle", "world")[:, 0]
        full[:, Definition.dirt_per_km] *= self._values.of_definitions("vehicle.dirt_and_dents")[:, 0]
        return full

    def _targets(self) -> tuple[Array, Array]:
        names = self._values.plan.target_names
        targets = np.full((len(self.kinds), len(names), 2), -1)
        blocks: list[Array] = []
        for number, (kind, surface) in enumerate(zip(self.kinds, self.surfaces, strict=True)):
            for own, name in enumerate(surface.target_names):
                part = kind.model.panes[own].part if own < len(kind.panes) else -1
                targets[number, names.index(name)] = len(blocks) * TARGET_ROWS, part
                middle = surface.target_middle[own, [0, 0, 0, 1]]
                blocks.append(np.concatenate([middle[None], surface.target_triangles[own]]).reshape(TARGET_ROWS, -1))
        return targets, np.concatenate(blocks)

    def _pane_rows(self) -> Array:
        rows, first_cell = np.zeros((len(self.kinds), self._values.pane_slots, Pane.WIDTH)), 0
        for number, (kind, surface) in enumerate(zip(self.kinds, self.surfaces, strict=True)):
            for n, pane in enumerate(kind.model.panes):
                geometry = (*surface.pane_box[n].ravel(), *surface.pane_frame[n].ravel(), *surface.pane_extent[n])
                rows[number, n, : Pane.part + 1] = (*geometry, first_cell, pane.part)
                first_cell += PANE_GRID**2
        return rows

    def _hinge_rows(self) -> Array:
        rows = np.zeros((len(self.kinds), self._values.part_slots, Hinge.WIDTH))
        for number, (kind, surface) in enumerate(zip(self.kinds, self.surfaces, strict=True)):
            for n, values in enumerate(kind.parts):
                lies_dented = values["hinge.dented_part_collision"] and kind.values["profile.dented_part_collision"]
                rows[number, n, : Hinge.lies_dented + 1] = (
                    *surface.part_box[n].ravel(),
                    lies_dented and bends(kind, n),
                )
        return rows

    def _mount_rows(self) -> Array:
        rows = np.zeros((len(self.kinds), self._values.part_slots, self.mount_slots, Mount.WIDTH))
        for number, (kind, surface) in enumerate(zip(self.kinds, self.surfaces, strict=True)):
            for n, part in enumerate(kind.model.parts):
                for slot, mount in enumerate(part.mounts or (part.hinge,)):
                    axis, spread = np.array(mount.axis), surface.part_spread[n]
                    gyration = np.trace(spread) - axis @ spread @ axis
                    arm = surface.part_centre[n] - mount.pin
                    rows[number, n, slot] = (*mount.pin, *axis, *arm, gyration, np.radians(mount.open_angle or 0))
        return rows.reshape(-1, self.mount_slots, Mount.WIDTH)

    @cached_property
    def outlines(self) -> Any:
        """(kinds x part slots, points, 3): each part's extreme vertices, and others spread over it."""
        rows = np.zeros((len(self.kinds), self._values.part_slots, _OUTLINE_POINTS, 3))
        for number, kind in enumerate(self.kinds):
            for n in range(len(kind.parts)):
                vertices = np.concatenate([m.vertices for m in kind.model.meshes if m.part == n and m.pane < 0])
                spread = np.linspace(0, len(vertices) - 1, _OUTLINE_POINTS - 6).astype(int)
                rows[number, n] = vertices[[*vertices.argmin(axis=0), *vertices.argmax(axis=0), *spread]]
        return upload(rows.reshape(-1, _OUTLINE_POINTS, 3))


def bends(kind: Kind, part: int) -> bool:
    return any(kind.bends(mesh) for mesh in kind.model.meshes if mesh.part == part and mesh.pane < 0)


def _node_tiles(kind: Kind) -> Array:
    """(tiles, NODE_CHANNELS, LANES)."""
    _, ny, nz = kind.layout.resolution
    i, j, k = np.indices(kind.layout.resolution)
    stiffness, cap = node_limits(kind)
    tiles = np.zeros((i.size // LANES, NODE_CHANNELS, LANES), np.float32)
    channels = [kind.layout.nodes, stiffness[..., None], np.minimum(cap, _NO_CAP)[..., None]]
    tiles[tile_of(i, j, k, ny, nz), :, lane_of(j, k)] = np.concatenate(channels, axis=-1)
    return tiles
