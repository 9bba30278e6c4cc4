"""Point hits in Numba: a thread a hit, the engine's culling and tiles, and a vectorised loop of 16 nodes."""

import math

import numba
import numpy as np

from crushform_gpu._arrays import Array, Columns
from crushform_gpu.kernels.buffers import aligned_zeros
from perf.work import Profile, Rules

F, U = np.float32, np.uint32
_OPTIONS = {"fastmath": True, "error_model": "numpy", "boundscheck": False}


def tiled(nodes: Array) -> Array:
    """(channels, nx, ny, nz) as tiles of (channels, 4 x 4)."""
    channels, nx, ny, nz = nodes.shape
    return nodes.reshape(channels, nx, ny // 4, 4, nz // 4, 4).transpose(1, 2, 4, 0, 3, 5).ravel()


def untiled(lattices: Array, resolution: tuple[int, ...]) -> Array:
    """Displacements (n, nx, ny, nz, 3)."""
    nx, ny, nz = resolution
    tiles = lattices.reshape(-1, nx, ny // 4, nz // 4, 4, 4, 4)[:, :, :, :, :3]
    return tiles.transpose(0, 1, 2, 5, 3, 6, 4).reshape(-1, nx, ny, nz, 3)


class NumbaFleet:
    def __init__(self, rules: Rules, count: int) -> None:
        self.rules = rules
        self.lattices = aligned_zeros(count * 4 * rules.numbers.size).view(F).reshape(count, -1)
        self.nodes = aligned_zeros(rules.nodes.size).view(F)
        self.nodes[:] = tiled(rules.nodes)
        self.bounds, self.dent_count = np.zeros((count, 6), F), np.zeros(count, U)

    def displacement(self, bodies: Array) -> Array:
        return untiled(self.lattices[bodies], self.rules.numbers.shape)

    def repair(self) -> None:
        """As in the engine, the count of dents goes on, so that later ones get new noise."""
        self.lattices[:], self.bounds[:] = 0, 0

    def dent(self, hits: Columns) -> None:
        rules = self.rules
        geometry = tuple(rules.low), tuple(rules.cell), rules.numbers.shape, rules.nodes[3].max()
        columns = (hits[name] for name in ("body", "point", "direction", "delta_v", "slide"))
        _dent(self.lattices, self.nodes, self.bounds, self.dent_count, rules.keys, *columns, rules.profile, *geometry)


@numba.njit(inline="always", **_OPTIONS)
def _mix(key: int, value: int) -> int:
    bits = U(key + U(U(value + U(1)) * U(0x9E3779B9)))
    bits = U(U(bits ^ U(bits >> U(16))) * U(0x85EBCA6B))
    bits = U(U(bits ^ U(bits >> U(13))) * U(0xC2B2AE35))
    return U(bits ^ U(bits >> U(16)))


@numba.njit(inline="always", **_OPTIONS)
def _reach(
    centre: float, d: float, least: float, greatest: float, sizes: tuple, low: float, cell: float, count: int
) -> tuple:
    fold, radius, lateral, shelter = sizes
    across = lateral * lateral * max(F(1) - d * d, F(0))
    ahead, behind = math.sqrt(across + (fold * d) ** 2), math.sqrt(across + (radius * d) ** 2) + shelter * abs(d)
    below, above = (behind, ahead) if d > 0 else (ahead, behind)
    first, last = math.ceil((centre - greatest - below - low) / cell), math.floor((centre - least + above - low) / cell)
    return max(first, 0), min(last, count - 1)


@numba.njit(**_OPTIONS)
def _move_tile(
    state: Array, at: int, nodes: Array, rest: int, key: int, first_node: int, p: Profile, plan: tuple
) -> None:
    cx, cy, cz, dx, dy, dz, sx, sy, sz, depth, per_fold, per_radius, per_lateral, shelter, wear = plan
    swelling, sagging = (
        per_lateral * p.bulge * (F(1) - p.bulge_down_share) * F(1.5),
        F(4) * p.bulge * p.bulge_down_share,
    )
    # Copies on the stack cannot alias, so the loop needs no checks to be vectorised.
    tile = numba.carray(_stack_floats(), 64, F)
    for n in range(64):
        tile[n] = state[at + np.uint64(n)]
    for lane in range(16):
        node = rest + np.uint64(lane)
        ux, uy, uz = tile[lane], tile[lane + 16], tile[lane + 32]
        x, y, z = nodes[node] + ux - cx, nodes[node + np.uint64(16)] + uy - cy, nodes[node + np.uint64(32)] + uz - cz
        along = x * dx + y * dy + z * dz
        axial = max(along, F(0)) * per_fold + min(along + shelter, F(0)) * per_radius
        q = min((x * x + y * y + z * z - along * along) * per_lateral * per_lateral + axial * axial, F(1))
        weight = (F(1) - q) * (F(1) - q) * (F(1) + F(0.5) * q)
        fold = nodes[node + np.uint64(48)] * depth * weight
        noise = F(np.int32(_mix(key, U(first_node + lane)) >> U(8))) * F(2.0**-24)
        swell, sag = fold * swelling, fold * q * sagging
        push = fold * (F(1) - p.noise_amount * noise) - swell * along + sag * dz
        ux += push * dx + swell * x + fold * sx
        uy += push * dy + swell * y + fold * sy
        uz += push * dz + swell * z + fold * sz - sag
        uz = max(uz, -p.clearance - F(0.75) * max(nodes[node + np.uint64(32)] - p.underside, F(0)))
        kept = min(nodes[node + np.uint64(64)] / math.sqrt(ux * ux + uy * uy + uz * uz + F(1e-20)), F(1))
        tile[lane], tile[lane + 16], tile[lane + 32] = ux * kept, uy * kept, uz * kept
        tile[lane + 48] = min(tile[lane + 48] + weight * weight * wear, F(1))
    for n in range(64):
        state[at + np.uint64(n)] = tile[n]


@numba.extending.intrinsic
def _stack_floats(typing_context: object) -> tuple:
    def generate(context: object, builder: object, signature: object, arguments: object) -> object:
        return numba.core.cgutils.alloca_once(builder, context.get_data_type(numba.float32), size=64)

    return numba.types.CPointer(numba.float32)(), generate


@numba.njit(parallel=True, **_OPTIONS)
def _dent(
    lattices: Array,
    nodes: Array,
    bounds: Array,
    dent_count: Array,
    keys: Array,
    bodies: Array,
    points: Array,
    directions: Array,
    delta_vs: Array,
    slides: Array,
    p: Profile,
    low: tuple,
    cell: tuple,
    size: tuple,
    stiffest: float,
) -> None:
    flat, tiles_y, tiles_z = lattices.reshape(-1), size[1] // 4, size[2] // 4
    for h in numba.prange(len(bodies)):
        body, delta_v = bodies[h], delta_vs[h]
        start, dx, dy, dz = body * lattices.shape[1], directions[h, 0], directions[h, 1], directions[h, 2]
        cx, cy, cz = points[h, 0], points[h, 1], points[h, 2]
        x, y, z = (cx - low[0]) / cell[0], (cy - low[1]) / cell[1], (cz - low[2]) / cell[2]
        i, j, k = int(x + F(0.5)), int(y + F(0.5)), int(z + F(0.5))
        here = nodes[((i * tiles_y + (j >> 2)) * tiles_z + (k >> 2)) * 80 + 48 + (j & 3) * 4 + (k & 3)]
        i, j, k = min(int(x), size[0] - 2), min(int(y), size[1] - 2), min(int(z), size[2] - 2)
        x, y, z = x - F(i), y - F(j), z - F(k)
        for corner in range(8):
            a, b, c = i + (corner >> 2), j + (corner >> 1 & 1), k + (corner & 1)
            at = start + ((a * tiles_y + (b >> 2)) * tiles_z + (c >> 2)) * 64 + (b & 3) * 4 + (c & 3)
            share = (x if corner & 4 else F(1) - x) * (y if corner & 2 else F(1) - y) * (z if corner & 1 else F(1) - z)
            cx, cy, cz = cx + flat[at] * share, cy + flat[at + 16] * share, cz + flat[at + 32] * share
        depth = min(p.stiffness * (delta_v - p.min_delta_v), p.max_dent_per_hit)
        radius = max(
            p.base_radius + p.radius_per_delta_v * delta_v, p.min_radius_in_cells * max(cell[0], cell[1], cell[2])
        )
        fold, lateral = max(max(p.crumple_ratio, F(1.8)) * depth * here, radius), radius * p.lateral_scale
        shelter = abs(dx) * cell[0] + abs(dy) * cell[1] + abs(dz) * cell[2]
        square = slides[h, 0] * dx + slides[h, 1] * dy + slides[h, 2] * dz
        sx, sy, sz = slides[h, 0] - dx * square, slides[h, 1] - dy * square, slides[h, 2] - dz * square
        sliding = math.sqrt(sx * sx + sy * sy + sz * sz)
        per_speed = F(1) / max(sliding, delta_v)
        sx, sy, sz = (
            sx * per_speed * p.drag_fraction,
            sy * per_speed * p.drag_fraction,
            sz * per_speed * p.drag_fraction,
        )
        wear = F(0.6) * depth / (depth + F(20)) + F(0.7) * sliding * per_speed

        sizes = (fold, radius, lateral, shelter)
        first_i, last_i = _reach(cx, dx, bounds[body, 0], bounds[body, 3], sizes, low[0], cell[0], size[0])
        first_j, last_j = _reach(cy, dy, bounds[body, 1], bounds[body, 4], sizes, low[1], cell[1], size[1])
        first_k, last_k = _reach(cz, dz, bounds[body, 2], bounds[body, 5], sizes, low[2], cell[2], size[2])
        deepest, aside = depth * stiffest, p.bulge * F(0.75)
        for axis, (d, s) in enumerate(((dx, sx), (dy, sy), (dz, sz))):
            bounds[body, axis] = max(
                bounds[body, axis] + (min(d, F(0)) + min(s, F(0)) - aside) * deepest, -p.max_displacement
            )
            bounds[body, axis + 3] = min(
                bounds[body, axis + 3] + (max(d, F(0)) + max(s, F(0)) + aside) * deepest, p.max_displacement
            )
        dent_count[body] += 1
        key = _mix(keys[body], dent_count[body])
        plan = (cx, cy, cz, dx, dy, dz, sx, sy, sz, depth, F(1) / fold, F(1) / radius, F(1) / lateral, shelter, wear)
        for i in range(first_i, last_i + 1):
            for j in range(first_j >> 2, (last_j >> 2) + 1):
                for k in range(first_k >> 2, (last_k >> 2) + 1):
                    tile = (i * tiles_y + j) * tiles_z + k
                    _move_tile(flat, np.uint64(start + tile * 64), nodes, np.uint64(tile * 80), key, tile * 16, p, plan)
