"""The damage benchmarks' work: sedans with two stiffness zones, and sliding point hits anywhere on their skin."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import crushform_gpu as cf
from crushform_gpu._arrays import Array, Columns
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu._engine.setup.shapes import surface_of, underside
from crushform_gpu._hashing import mix
from crushform_gpu._inputs.checks import node_limits
from crushform_gpu.kernels.hashing import NOISE

_ZONES = [
    {"box": [[130, -100, 0], [240, 100, 90]], "stiffness": 1.2},
    {"box": [[-60, -60, 0], [60, 60, 160]], "stiffness": 0.6, "max_depth": 25},
]


class Profile(NamedTuple):
    min_radius_in_cells: float
    min_delta_v: float
    stiffness: float
    max_dent_per_hit: float
    base_radius: float
    radius_per_delta_v: float
    lateral_scale: float
    crumple_ratio: float
    drag_fraction: float
    noise_amount: float
    bulge: float
    bulge_down_share: float
    max_displacement: float
    clearance: float  # this and the next are the model's
    underside: float


@dataclass(frozen=True)
class Rules:
    """What a peer needs to dent as the engine does. All float32."""

    profile: Profile
    nodes: Array  # (5, nx, ny, nz): rest x, y, z, stiffness, cap
    numbers: Array  # (nx, ny, nz) uint32: each node's number in the noise hash
    low: Array
    cell: Array
    keys: Array  # each vehicle's noise key


def sedans(count: int, backend: str, settings: dict[str, Any] | None = None) -> cf.World:
    settings = {"world.judge_only": True, "profile.stiffness_zones": _ZONES} | (settings or {})
    return cf.World(cf.Scenario(scenes=count, fleet=[cf.Fleet()], settings=settings), backend)


def rules_of(setup: Setup) -> Rules:
    kind = setup.plan.kinds[0]
    settings = [kind.values[f"profile.{name}"] for name in Profile._fields[:-2]]
    profile = Profile(*np.array([*settings, *underside(kind)], "f4"))
    stiffness, cap = node_limits(kind)
    nodes = np.array(
        [*np.moveaxis(kind.layout.nodes, -1, 0), stiffness, np.minimum(cap, profile.max_displacement)], "f4"
    )
    nx, ny, nz = kind.layout.resolution
    numbers = np.arange(nx * ny * nz, dtype="u4").reshape(nx, ny // 4, nz // 4, 4, 4).transpose(0, 1, 3, 2, 4)
    keys = mix(setup.population.keys(np.arange(setup.population.count)), NOISE)
    low, cell = kind.layout.bounds_cm[0].astype("f4"), kind.layout.cell_cm.astype("f4")
    return Rules(profile, nodes, numbers.reshape(nx, ny, nz), low, cell, keys)


def draw_hits(setup: Setup, bodies: Array, rng: np.random.Generator) -> Columns:
    surface, count = surface_of(setup.plan.kinds[0].model), len(bodies)
    triangles = surface.target_triangles[-1][rng.integers(0, surface.target_triangles.shape[1], count)]
    point = np.einsum("nk,nkc->nc", rng.dirichlet([1, 1, 1], count), triangles[:, :3])
    direction = rng.normal(0, 0.25, (count, 3)) - triangles[:, 3]
    hits = {"point": point, "direction": direction / np.linalg.norm(direction, axis=1, keepdims=True)}
    hits |= {"delta_v": rng.uniform(1, 20, count), "slide": rng.normal(0, 3, (count, 3))}
    return {name: column.astype("f4") for name, column in hits.items()} | {"body": bodies.astype("i4")}


def as_keywords(hits: Columns) -> Columns:
    names = ("x_cm", "y_cm", "z_cm", "dx", "dy", "dz", "slide_x", "slide_y", "slide_z")
    columns = np.concatenate([hits["point"], hits["direction"], hits["slide"]], axis=1).T.copy()
    return dict(zip(names, columns, strict=True)) | {"scene": hits["body"], "delta_v": hits["delta_v"]}
