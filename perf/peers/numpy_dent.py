"""Point hits in batched float32 NumPy: only the window of nodes in reach, in chunks that stay in cache."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from crushform_gpu._arrays import Array, Columns, take
from crushform_gpu._hashing import mix
from perf.work import Rules

_CHUNK_NODES = 1 << 15


class NumpyFleet:
    def __init__(self, rules: Rules, count: int) -> None:
        self.rules = rules
        self.lattices = np.zeros((count, 4, *rules.numbers.shape), "f4")
        self.bounds = np.zeros((count, 2, 3), "f4")  # on every node's displacement, for culling
        self.dent_count = np.zeros(count, "u4")

    def displacement(self, bodies: Array) -> Array:
        return np.moveaxis(self.lattices[bodies, :3], 1, -1)

    def dent(self, hits: Columns) -> tuple[Array, Array]:
        """No body comes twice. Returns the first and last node that each hit reached."""
        plans = self._plan(hits)
        shape = plans["last"] - plans["first"] + 1
        groups = np.ravel_multi_index(shape.T - 1, self.rules.numbers.shape)
        order = np.argsort(groups, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
            window = tuple(shape[rows[0]])
            count = _CHUNK_NODES // int(np.prod(window))
            for start in range(0, len(rows), count):
                self._move(take(plans, rows[start : start + count]), window)
        return plans["first"], plans["last"]

    def _plan(self, hits: Columns) -> Columns:
        rules, p, body, direction = self.rules, self.rules.profile, hits["body"], hits["direction"]
        top = np.array(rules.numbers.shape) - 1
        cells = (hits["point"] - rules.low) / rules.cell
        corner = np.minimum(cells.astype(int), top - 1)
        share, centre = (cells - corner).astype("f4"), hits["point"].copy()
        for offset in np.ndindex(2, 2, 2):
            i, j, k = (corner + offset).T
            centre += self.lattices[body, :3, i, j, k] * np.where(offset, share, 1 - share).prod(axis=1)[:, None]
        depth = np.minimum(p.stiffness * (hits["delta_v"] - p.min_delta_v), p.max_dent_per_hit)
        radius = np.maximum(
            p.base_radius + p.radius_per_delta_v * hits["delta_v"], p.min_radius_in_cells * rules.cell.max()
        )
        fold = np.maximum(
            max(p.crumple_ratio, 1.8) * depth * rules.nodes[3][tuple((cells + 0.5).astype(int).T)], radius
        )
        lateral, shelter = radius * p.lateral_scale, np.abs(direction) @ rules.cell
        slide = hits["slide"] - direction * np.einsum("nc,nc->n", hits["slide"], direction)[:, None]
        sliding = np.linalg.norm(slide, axis=1)
        slide /= np.maximum(sliding, hits["delta_v"])[:, None]

        def extent(along: Array) -> Array:
            length = np.where(along > 0, fold[:, None], radius[:, None]) * along
            return np.sqrt(lateral[:, None] ** 2 * (1 - along**2).clip(0) + length**2) + shelter[:, None] * (
                -along
            ).clip(0)

        least, greatest = self.bounds[body, 0], self.bounds[body, 1]
        first = np.ceil((centre - greatest - extent(-direction) - rules.low) / rules.cell).clip(0, top).astype(int)
        last = np.floor((centre - least + extent(direction) - rules.low) / rules.cell).clip(first, top).astype(int)
        first[:, 2], last[:, 2] = 0, top[2]  # whole columns are contiguous, which gathers faster than they cull
        deepest = (depth * rules.nodes[3].max())[:, None]
        push, drag, aside = direction * deepest, slide * p.drag_fraction, deepest * p.bulge * 0.75
        self.bounds[body, 0] = (least + push.clip(None, 0) + (drag * deepest).clip(None, 0) - aside).clip(
            -p.max_displacement
        )
        self.bounds[body, 1] = (greatest + push.clip(0) + (drag * deepest).clip(0) + aside).clip(
            None, p.max_displacement
        )
        self.dent_count[body] += 1
        wear = 0.6 * depth / (depth + 20) + 0.7 * sliding / np.maximum(sliding, hits["delta_v"])
        down = (direction * direction[:, 2:] - np.array([0, 0, 1], "f4")) * (4 * p.bulge * p.bulge_down_share)
        scalars = np.stack([depth, 1 / fold, 1 / radius, 1 / lateral, shelter, wear], axis=1)
        plans = {"body": body, "first": first, "last": last, "key": mix(rules.keys[body], self.dent_count[body])}
        return plans | {"centre": centre, "direction": direction, "drag": drag, "down": down, "scalars": scalars}

    def _move(self, plans: Columns, window: tuple[int, ...]) -> None:
        rules, p, (i, j, k), count = self.rules, self.rules.profile, plans["first"].T, len(plans["body"])
        windows = sliding_window_view(self.lattices, window, axis=(2, 3, 4), writeable=True)
        state = windows[plans["body"], :, i, j, k].reshape(count, 4, -1)
        nodes = (
            sliding_window_view(rules.nodes, window, axis=(1, 2, 3))
            .transpose(1, 2, 3, 0, 4, 5, 6)[i, j, k]
            .reshape(count, 5, -1)
        )
        numbers = sliding_window_view(rules.numbers, window)[i, j, k].reshape(count, -1)
        depth, per_fold, per_radius, per_lateral, shelter, wear = plans["scalars"].T[..., None]
        moved, direction = state[:, :3], plans["direction"]

        offset = nodes[:, :3] + moved
        offset -= plans["centre"][..., None]
        along = np.matmul(direction[:, None], offset)[:, 0]
        distance = (np.einsum("ncm,ncm->nm", offset, offset) - along * along) * per_lateral**2
        distance += np.square(np.maximum(along, 0) * per_fold + np.minimum(along + shelter, 0) * per_radius)
        np.minimum(distance, 1, out=distance)
        weight = np.square(1 - distance) * (1 + 0.5 * distance)
        fold = nodes[:, 3] * depth * weight
        swell = fold * (per_lateral * (p.bulge * (1 - p.bulge_down_share) * 1.5))
        noise = (mix(plans["key"][:, None], numbers) >> 8).view("i4").astype("f4")
        push = fold * (1 - noise * (p.noise_amount / 2**24)) - swell * along
        offset *= swell[:, None]
        moved += offset
        moved += np.stack([direction, plans["drag"], plans["down"]], axis=2) @ np.stack(
            [push, fold, fold * distance], axis=1
        )
        np.maximum(moved[:, 2], -p.clearance - 0.75 * np.maximum(nodes[:, 2] - p.underside, 0), out=moved[:, 2])
        moved *= np.minimum(nodes[:, 4] / np.sqrt(np.einsum("ncm,ncm->nm", moved, moved) + 1e-20), 1)[:, None]
        np.minimum(state[:, 3] + weight * weight * wear, 1, out=state[:, 3])
        windows[plans["body"], :, i, j, k] = state.reshape(count, 4, *window)
