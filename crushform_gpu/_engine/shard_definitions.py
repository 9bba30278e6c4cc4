"""What each pane's shards are like: its tiles, its meshes, and its shard system's motion."""

from functools import cached_property
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._engine.stage import Stage
from crushform_gpu._inputs.kinds import Values
from crushform_gpu._sample_counts import PANE_GRID
from crushform_gpu.kernels.flight import Ground
from crushform_gpu.kernels.memory import upload
from crushform_gpu.kernels.panes import Cell


class ShardDefinitions:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        kinds, shape = stage.plan.kinds, (len(stage.plan.kinds), stage.pane_slots)
        self.mesh_count = np.zeros(shape, np.int32)
        lists = {(k, p): kind.shard_meshes(p) for k, kind in enumerate(kinds) for p in range(len(kind.panes))}
        self.mesh_codes = np.zeros((*shape, max(map(len, lists.values()), default=0) or 1), np.int16)
        for pane, meshes in lists.items():
            self.mesh_count[pane] = len(meshes)
            self.mesh_codes[pane][: len(meshes)] = [stage.words["mesh"].index(mesh) for mesh in meshes]

    @cached_property
    def tiles(self) -> tuple[Any, Array]:
        """Every tile's point [cm] (u, v), on the device; and (kinds, panes, 2) each pane's first tile and count."""
        spans, blocks = np.zeros((*self.mesh_count.shape, 2), np.int32), [np.zeros((0, 2))]
        for k, (kind, surface) in enumerate(zip(self._stage.plan.kinds, self._stage.definitions.surfaces, strict=True)):
            for p, values in enumerate(kind.panes):
                tiles = cover_with_tiles(
                    surface.pane_map[p, ..., Cell.cover], surface.pane_extent[p], values["glass.shard_tile_cm"]
                )
                spans[k, p] = sum(map(len, blocks)), len(tiles)
                blocks.append(tiles)
        return upload(np.concatenate(blocks)), spans

    def motion(self, key: str, bodies: Array, panes: Array) -> Array:
        """A motion value of each pane's shard system. `throw_speed` is that of its shape."""
        shared = self._stage.plan.values

        def value(pane: Values) -> Any:
            system = shared["shards.systems"].get(
                pane["glass.shard_system"] or shared["shards.default_glass_shard_system"], {}
            )
            name = f"{pane['glass.shard_shape'].removesuffix('s')}_throw_speed" if key == "throw_speed" else key
            return system.get(name, shared[f"shards.{name}"])

        return self._stage.values.at(f"glass.motion {key}", bodies, panes, value)

    def ground(self, bodies: Array, panes: Array) -> Array:
        keys = [key for key in vars(Ground) if key.islower() and not key.startswith("_")]
        return np.stack([self.motion(key, bodies, panes) for key in keys], axis=1).astype(np.float32)


def cover_with_tiles(cover: Array, extent_cm: Array, tile_cm: float) -> Array:
    """(n, 2): for each square tile that touches the pane, its middle, or the place on the pane nearest to that."""
    counts = np.ceil(extent_cm / tile_cm - 1e-6).astype(int).clip(1)
    middles = extent_cm / 2 + (np.indices(counts.tolist()).reshape(2, -1).T - (counts - 1) / 2) * tile_cm
    cells = np.floor(middles / extent_cm * PANE_GRID).astype(int).clip(0, PANE_GRID - 1)
    is_kept = cover[tuple(cells.T)] > 0
    covered = (np.argwhere(cover >= min(0.5, cover.max())) + 0.5) / PANE_GRID * extent_cm
    for tile in np.flatnonzero(~is_kept):
        away = covered - middles[tile]
        nearest = np.square(away).sum(axis=1).argmin()
        is_kept[tile], middles[tile] = np.abs(away[nearest]).max() <= tile_cm / 2, covered[nearest]
    return middles[is_kept]
