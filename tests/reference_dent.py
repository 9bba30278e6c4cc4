"""The dent rule in plain float64 NumPy, over the whole lattice, with no culling and none of the kernels' code."""

import itertools

import numpy as np
from scipy.interpolate import RegularGridInterpolator

from crushform_gpu._hashing import mix, scene_key


def falloff(squared):
    q = np.minimum(squared, 1)
    return (1 - q) ** 2 * (1 + q / 2)


def node_noise(seed, scene, vehicle, dent_number, resolution):
    """Uniform draws (nx, ny, nz). Nodes are numbered tile by tile, 4 x 4 in y and z; dents from 1."""
    nx, ny, nz = resolution
    numbers = np.arange(nx * ny * nz).reshape(nx, ny // 4, nz // 4, 4, 4).transpose(0, 1, 3, 2, 4).reshape(resolution)
    key = mix(mix(mix(scene_key(seed, scene), vehicle), 1), dent_number)
    return (mix(key, numbers) >> 8) / 2**24


def corner_volumes(nodes, displacement):
    """(8, cells...): the volume that each cell's edges span at each of its corners, as a share of that at rest."""
    moved, cell, ends = nodes + displacement, nodes[1, 1, 1] - nodes[0, 0, 0], (slice(None, -1), slice(1, None))
    x, y, z = (np.diff(moved, axis=axis) for axis in range(3))
    corners = itertools.product(ends, repeat=3)
    return (
        np.array([np.linalg.det(np.stack([x[:, j, k], y[i, :, k], z[i, j]], -1)) for i, j, k in corners]) / cell.prod()
    )


class Lattice:
    """`nodes`, `skin` (6 sides, samples, 3) and `clearance` are those of the scaled body. It opens no tangled cell."""

    def __init__(self, nodes, profile, skin, stiffness=1.0, cap=np.inf, clearance=1e4):
        self.nodes, self.profile, self.skin = nodes, profile, skin
        heights = nodes[0, 0, :, 2]
        underside = heights[heights >= clearance].min(initial=heights[-1])
        self.most_sinking = clearance + 0.75 * np.maximum(heights - underside, 0)
        self.cell = nodes[1, 1, 1] - nodes[0, 0, 0]
        self.stiffness = np.broadcast_to(stiffness, nodes.shape[:3])
        self.cap = np.minimum(cap, profile["max_displacement"])
        self.displacement, self.scratch = np.zeros(nodes.shape), np.zeros(nodes.shape[:3])

    def is_tangled(self):
        return corner_volumes(self.nodes, self.displacement).min() < 0.0031

    def carried(self, points):
        axes = self.nodes[:, 0, 0, 0], self.nodes[0, :, 0, 1], self.nodes[0, 0, :, 2]
        inside = np.clip(points, self.nodes[0, 0, 0], self.nodes[-1, -1, -1])
        return points + RegularGridInterpolator(axes, self.displacement)(inside).reshape(np.shape(points))

    def hit(self, point, direction, delta_v, noise, slide=(0, 0, 0), patch=(0, 0), press=0, crumple=None):
        """A `crumple` has the `depth` asked for, the `peak` as a point, `taper`, and `buckle` (nx, ny, nz, 2) in cm."""
        p, point, half = self.profile, np.array(point, float), np.array(patch) / 2
        direction = np.array(direction) / np.linalg.norm(direction)
        level = np.cross([0, 0, 1], direction) if np.hypot(*direction[:2]) > 1e-4 else np.array([0.0, 1, 0])
        level /= np.linalg.norm(level)
        upright = np.cross(direction, level)

        depth = press or min(p["stiffness"] * (delta_v - p["min_delta_v"]), p["max_dent_per_hit"])
        depth = crumple["depth"] if crumple else depth
        nearest = tuple(np.rint((point - self.nodes[0, 0, 0]) / self.cell).astype(int))
        radius = max(p["base_radius"] + p["radius_per_delta_v"] * delta_v, p["min_radius_in_cells"] * self.cell.max())
        lateral = radius * p["lateral_scale"]
        fold = max(max(p["crumple_ratio"], 2.5 if crumple else 1.8) * depth * self.stiffness[nearest], radius)
        centre = self.carried(point)
        if half[0]:
            foremost, gain = self._foremost(point, centre, direction, level, upright, half)
            centre = centre + foremost * direction

        along, u, v = ((self.nodes + self.displacement - centre) @ axis for axis in (direction, level, upright))
        inside = np.maximum(along, 0) / fold
        outside = np.maximum(-along - np.abs(direction) @ self.cell, 0) / radius
        off_face = (
            outside**2 + (np.maximum(abs(u) - half[0], 0) ** 2 + np.maximum(abs(v) - half[1], 0) ** 2) / lateral**2
        )
        weight, depths = falloff(off_face + inside**2), depth * self.stiffness
        if crumple:
            beyond = np.maximum(abs(u - (crumple["peak"] - point) @ level) - np.abs(level) @ self.cell / 2, 0)
            spread = 1 + crumple["taper"] * beyond / (half[0] + lateral)
            depths = depths / spread**2
            push = depths * weight / (1 + inside) ** 2 * np.minimum(1 + 2 * np.maximum(-along, 0) / fold, gain)
            swell, rises = 4 * inside, np.clip(2 * (1 - off_face - inside**2), 0, 1) * (1 + 1 / spread) / 2
        elif half[0]:
            push, swell = np.clip(depths - 0.985 * along, 0, depths * gain) * falloff(off_face), 4 * inside
        else:
            push, swell = depths * weight * (1 - p["noise_amount"] * noise), 1.5
        slide = np.array(slide, float) - direction * (slide @ direction)
        slide /= max(np.linalg.norm(slide), delta_v, 1e-6)
        bulge = depths * weight * p["bulge"]
        outward = u[..., None] * level / (lateral + half[0]) + v[..., None] * upright / (lateral + half[1])
        down = np.array([0, 0, -1]) + direction * direction[2]
        if np.hypot(*direction[:2]) <= 1e-4:
            down = np.zeros(3)

        moved = self.displacement + push[..., None] * direction
        moved += (bulge * swell * (1 - p["bulge_down_share"]))[..., None] * outward
        moved += (bulge * 4 * (off_face + inside**2) * p["bulge_down_share"])[..., None] * down
        moved += (depths * weight * p["drag_fraction"])[..., None] * slide
        if crumple:
            moved[..., 1] += rises * crumple["buckle"][..., 0] * (0.5 + noise)
            moved[..., 2] += (
                rises * crumple["buckle"][..., 1] + 0.8 * p["noise_amount"] * (noise - 0.5) * depths * weight
            )
        moved[..., 2] = np.maximum(moved[..., 2], -self.most_sinking)
        size = np.maximum(np.linalg.norm(moved, axis=-1), 1e-30)
        self.displacement = moved * np.minimum(1, self.cap / size)[..., None]
        wear = 0.6 * depth / (depth + 20) + 0.7 * np.linalg.norm(slide)
        self.scratch = np.minimum(self.scratch + wear * weight**2, 1)

    def _foremost(self, point, centre, direction, level, upright, half):
        axis = np.abs(direction).argmax()
        samples = self.skin[2 * axis + (direction[axis] > 0)]
        if 2 * half[0] < 55 and np.abs(direction[:2]).min() > 0.25:
            samples = self.skin.reshape(-1, 3)
        aside = np.abs((samples - point) @ np.stack([level, upright], axis=1))
        samples = samples[(aside <= half + 10).all(axis=1)]
        along = (self.carried(samples) - centre) @ direction if len(samples) else [0]
        rest = samples[np.argmin(along)] if len(samples) else point
        outwards = -np.sign(direction[axis]) * (rest[axis] - self.nodes[0, 0, 0, axis]) / self.cell[axis]
        return min(along), 1 / np.clip(outwards - np.ceil(outwards - 1e-4) + 1, 0.25, 1)


def nodes_in_box(nodes, low, high):
    """A mask of the nodes that rest in a box; along an axis that holds no layer of them, of the nearest layer."""
    masks = []
    for axis, layers in enumerate((nodes[:, 0, 0, 0], nodes[0, :, 0, 1], nodes[0, 0, :, 2])):
        mask = (layers >= low[axis]) & (layers <= high[axis])
        if not mask.any() and high[axis] > layers[0] and low[axis] < layers[-1]:
            mask[np.abs(layers - (low[axis] + high[axis]) / 2).argmin()] = True
        masks.append(mask)
    return masks[0][:, None, None] & masks[1][None, :, None] & masks[2][None, None, :]
