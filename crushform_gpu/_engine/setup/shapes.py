"""The models' geometry, as rows for the device."""

from functools import lru_cache

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._inputs.checks import node_limits
from crushform_gpu._inputs.kinds import Kind
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._models.model import WHEEL_TAG, Model
from crushform_gpu._models.roles import pane_facing, part_type
from crushform_gpu._models.surface import Surface, sample_surface
from crushform_gpu._sample_counts import PANE_GRID
from crushform_gpu.kernels.aim import TARGET_ROWS
from crushform_gpu.kernels.constants import Mount, PaneCell, PaneShape, PartShape, Role, Target, Triangle
from crushform_gpu.kernels.lattice import lane_of, tile_of
from crushform_gpu.kernels.lost_parts import OUTLINE_POINTS
from crushform_gpu.kernels.views import LANES

_NO_CAP = 1e9  # [cm]
_PANE_ROLES = {"front": Role.WINDSHIELD, "side": Role.SIDE_WINDOW, "rear": Role.REAR_WINDOW}


@lru_cache(maxsize=8)
def surface_of(model: Model) -> Surface:
    """Cached, since every batch of a run makes a world of the same models."""
    return sample_surface(model)


def tiled(nodes: Array) -> Array:
    """(nx, ny, nz, channels) as (tiles, channels, LANES)."""
    *resolution, channels = nodes.shape
    i, j, k = np.indices(resolution)
    tiles = np.zeros((i.size // LANES, channels, LANES), np.float32)
    tiles[tile_of(i, j, k, *resolution[1:]), :, lane_of(j, k)] = nodes
    return tiles


def rest_tiles(kind: Kind) -> Array:
    """(tiles, REST_CHANNELS, LANES)."""
    stiffness, cap = node_limits(kind)
    return tiled(np.concatenate([kind.layout.nodes, np.stack([stiffness, np.minimum(cap, _NO_CAP)], -1)], axis=-1))


def part_types(kind: Kind) -> list[str]:
    surface = surface_of(kind.model)
    return [part_type(kind.model, surface, n, values["hinge.part_type"]) for n, values in enumerate(kind.parts)]


def pane_roles(model: Model) -> list[Role]:
    return [_PANE_ROLES[pane_facing(surface_of(model), n)] for n in range(len(model.panes))]


def underside(kind: Kind) -> tuple[float, float]:
    """[cm] The body's clearance, and the height of the first layer of nodes from there up."""
    lowest = (mesh.vertices[:, 2].min() for mesh in kind.model.meshes if WHEEL_TAG not in mesh.tags)
    clearance, layers = max(float(min(lowest, default=0)), 0.0), kind.layout.nodes[0, 0, :, 2]
    return clearance, float(layers[min(int(np.searchsorted(layers, clearance)), len(layers) - 1)])


def targets(plan: Plan) -> tuple[Array, Array]:
    """Target and Triangle rows."""
    names, blocks = plan.target_names, list[Array]()
    rows = Target.rows(len(plan.kinds) * len(names), first_triangle=-1).reshape(-1, len(names))
    for own, kind in zip(rows, plan.kinds, strict=True):
        surface = surface_of(kind.model)
        for n, name in enumerate(surface.target_names):
            own[names.index(name)] = len(blocks) * TARGET_ROWS, kind.model.panes[n].part if n < len(kind.panes) else -1
            blocks.append(np.concatenate([surface.target_middle[n, [0, 0, 0, 1]][None], surface.target_triangles[n]]))
    a, b, c, normal = np.concatenate(blocks).swapaxes(0, 1)
    return rows, Triangle.rows(len(a), a=a, b=b, c=c, normal=normal)


def panes(plan: Plan, slots: int) -> tuple[Array, Array, Array]:
    """PaneShape rows (kinds, slots), PaneCell rows, and the shard tiles' points."""
    rows, tiles = PaneShape.rows(len(plan.kinds) * slots).reshape(-1, slots), [np.zeros((0, 2))]
    for kind, own in zip(plan.kinds, rows, strict=True):
        surface, used = surface_of(kind.model), own[: len(kind.panes)]
        used["low"], used["high"] = surface.pane_box.swapaxes(0, 1)
        used["corner"], used["u"], used["v"], used["normal"] = surface.pane_frame.swapaxes(0, 1)
        used["extent"], used["part"] = surface.pane_extent, [pane.part for pane in kind.model.panes]
        used["role"] = pane_roles(kind.model)
        for n, (row, values) in enumerate(zip(used, kind.panes, strict=True)):
            row["first_cell"], row["first_shard_tile"] = (len(tiles) - 1) * PANE_GRID**2, sum(map(len, tiles))
            tiles.append(_shard_tiles(kind.model, n, values["glass.shard_tile_cm"]))
            row["shard_tile_count"], row["mesh_count"] = len(tiles[-1]), len(kind.shard_meshes(n))
    maps = np.concatenate([surface_of(kind.model).pane_map.reshape(-1, 7) for kind in plan.kinds])
    return (
        rows,
        PaneCell.rows(len(maps), point=maps[:, :3], normal=maps[:, 3:6], cover=maps[:, 6]),
        np.concatenate(tiles),
    )


@lru_cache(maxsize=256)
def _shard_tiles(model: Model, pane: int, tile_cm: float) -> Array:
    """(n, 2): for each square tile that touches the pane, its middle, or the place on the pane nearest to that."""
    cover, extent_cm = surface_of(model).pane_map[pane, ..., 6], surface_of(model).pane_extent[pane]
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


def parts(plan: Plan, slots: int) -> tuple[Array, Array]:
    """PartShape rows (kinds, slots); and each part's extreme vertices, with others spread over it."""
    rows = PartShape.rows(len(plan.kinds) * slots).reshape(-1, slots)
    outlines = np.zeros((*rows.shape, OUTLINE_POINTS, 3))
    for kind, own, outline in zip(plan.kinds, rows, outlines, strict=True):
        top = np.array(kind.layout.resolution) - 1
        own["role"][: len(kind.parts)] = [Role.DOOR * (sort == "door") for sort in part_types(kind)]
        for n, (row, values) in enumerate(zip(own, kind.parts, strict=False)):
            row["low"], row["high"] = surface_of(kind.model).part_box[n]
            may_lie_dented = values["hinge.dented_part_collision"] and kind.values["profile.dented_part_collision"]
            row["lies_dented"], row["mount_count"] = may_lie_dented and _bends(kind, n), len(kind.model.parts[n].mounts)
            outline[n], bounds = _outline(kind.model, n)
            cells = (bounds - kind.layout.bounds_cm[0]) / kind.layout.cell_cm
            first, last = np.floor(cells[0]).clip(0, top), np.ceil(cells[1]).clip(0, top)
            row["first_node"], row["node_count"] = first, last - first + 1
    return rows, outlines


@lru_cache(maxsize=256)
def _outline(model: Model, part: int) -> tuple[Array, Array]:
    """Points of a part's metal; and the bounds of all of it, with its panes."""
    metal = np.concatenate([mesh.vertices for mesh in model.meshes if mesh.part == part and mesh.pane < 0])
    whole = np.concatenate([mesh.vertices for mesh in model.meshes if mesh.part == part])
    spread = np.linspace(0, len(metal) - 1, OUTLINE_POINTS - 6).astype(int)
    return metal[[*metal.argmin(axis=0), *metal.argmax(axis=0), *spread]], np.array([whole.min(0), whole.max(0)])


def _bends(kind: Kind, part: int) -> bool:
    return any(kind.bends(mesh) for mesh in kind.model.meshes if mesh.part == part and mesh.pane < 0)


def mounts(plan: Plan, part_slots: int) -> Array:
    """Mount rows (kinds, part slots, mount slots)."""
    slots = max([1, *(len(part.mounts) for kind in plan.kinds for part in kind.model.parts)])
    rows = Mount.rows(len(plan.kinds) * part_slots * slots).reshape(-1, part_slots, slots)
    for kind, own in zip(plan.kinds, rows, strict=True):
        surface = surface_of(kind.model)
        for n, part in enumerate(kind.model.parts):
            for row, mount in zip(own[n], part.mounts or (part.hinge,), strict=False):
                axis, spread = np.array(mount.axis), surface.part_spread[n]
                row["pin"], row["axis"], row["arm"] = mount.pin, axis, surface.part_centre[n] - mount.pin
                row["gyration"] = np.trace(spread) - axis @ spread @ axis
                row["open_angle"] = np.radians(mount.open_angle or 0)
    return rows
