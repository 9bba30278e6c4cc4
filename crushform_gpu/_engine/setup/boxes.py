"""The boxes that are measured on every kind of vehicle: their samples, and the nodes that those follow."""

import math
from typing import Any, NamedTuple

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._engine.setup import samples
from crushform_gpu._engine.setup.samples import Samples
from crushform_gpu._engine.setup.shapes import part_types
from crushform_gpu._engine.setup.variants import Variants
from crushform_gpu._inputs.kinds import Kind
from crushform_gpu._models.layout import Layout
from crushform_gpu._models.model import SIDES
from crushform_gpu.kernels.constants import Box, BoxSlots, BoxTile, Threshold
from crushform_gpu.kernels.lattice import lane_of, tile_of
from crushform_gpu.kernels.views import LANES

_NEVER = 1e30


class Weights(NamedTuple):
    """Samples in blocks of LANES, each as a weighted sum over its block's nodes."""

    block: Array  # (n,) ascending
    nodes: Array  # (n, 3) indices
    weights: Array  # (n, LANES)


def weights_of(layout: Layout, points: Array) -> Weights:
    """Trilinear, and constant beyond the lattice."""
    size, corners = np.array(layout.resolution), np.indices((2, 2, 2)).reshape(3, -1).T
    cells = ((points - layout.bounds_cm[0]) / layout.cell_cm).clip(0, size - 1)
    first = np.minimum(cells.astype(int), size - 2)[:, None]
    shares = (1 - np.abs(cells[:, None] - first - corners)).prod(axis=2)
    block, lane = np.divmod(np.arange(len(points))[:, None], LANES)
    keys = block * size.prod() + np.ravel_multi_index(np.moveaxis(first + corners, -1, 0), layout.resolution)
    keys, row = np.unique(keys, return_inverse=True)
    weights = np.zeros((len(keys), LANES))
    weights[row.reshape(shares.shape), lane] = shares
    return Weights(keys // size.prod(), np.stack(np.unravel_index(keys % size.prod(), layout.resolution), -1), weights)


class Boxes:
    def __init__(self, variants: Variants, mount_slots: int) -> None:
        self._variants, kinds = variants, variants.plan.kinds
        panes, parts = variants.pane_slots, variants.part_slots
        sizes = [0, panes, panes, parts, parts, parts * mount_slots, 1 + len(SIDES)]
        self.slots = slots = BoxSlots(*np.cumsum(sizes).tolist())
        self.rows = Box.rows(len(kinds) * slots.count).reshape(len(kinds), -1)
        self.thresholds = Threshold.rows(variants.count * self.rows.size, max=_NEVER, mean=_NEVER).reshape(
            -1, *self.rows.shape
        )
        self.tile_boxes = [np.zeros(math.prod(kind.layout.resolution) // LANES, np.uint32) for kind in kinds]
        self.points: list[Array] = []
        self.block_sizes: list[Array] = []  # in nodes
        self.nodes: list[Array] = []
        self.weights: list[Array] = []
        self.tiles: list[Array] = []
        for number, kind in enumerate(kinds):
            self._add_panes(number, kind)
            self._add_parts(number, kind, mount_slots)
            for slot, zone in enumerate(samples.zones(kind)):
                self._add(number, slots.zones + slot, zone)

    def _add(self, kind: int, slot: int, own: Samples, count: Any = None, times: Any = 1, **limits: Any) -> None:
        """`times` multiplies the `limits` on its max and mean."""
        if not len(own.points):
            return
        layout = self._variants.plan.kinds[kind].layout
        block, nodes, weights = weights_of(layout, own.points)
        i, j, k = nodes.T
        tile = tile_of(i, j, k, *layout.resolution[1:])
        tiles, tile_of_node = np.unique(tile, return_inverse=True)
        in_mean = (weights * (block[:, None] * LANES + np.arange(LANES) < len(own.points) - own.rim)).sum(axis=1)
        row, thresholds = self.rows[kind, slot], self.thresholds[:, kind, slot]
        row["first_block"], row["first_tile"] = sum(map(len, self.block_sizes)), sum(map(len, self.tiles))
        row["rim"], row["tile_count"], row["low"], row["high"] = own.rim, len(tiles), nodes.min(0), nodes.max(0)
        thresholds["sample_count"] = len(own.points) if count is None else count
        for reading, value in limits.items():
            thresholds[reading] = self._variants.of([value, times]).prod(axis=1, dtype=float)
            self.tile_boxes[kind][tiles] |= 1 << slot % 32
        self.points.append(np.resize(own.points, ((block[-1] + 1) * LANES, 3)))
        self.block_sizes.append(np.bincount(block))
        self.nodes.append(tile * LANES + lane_of(j, k))
        self.weights.append(weights)
        self.tiles.append(BoxTile.rows(len(tiles), tile=tiles, weight=np.bincount(tile_of_node, in_mean)))

    def _add_panes(self, number: int, kind: Kind) -> None:
        for n, values in enumerate(kind.panes):
            read = [("frame", self.slots.frames, samples.on_pane(kind, n))]
            if (box := values["glass.crush_link_box"]) is not None and len(kind.layout.nodes_in_box(box)):
                read.append(("link", self.slots.links, samples.in_box(kind, np.array(box, float))))
            for rule, slot, own in read:
                limits = {
                    "max": values[f"glass.{rule}_crack_displacement_cm"],
                    "mean": values[f"glass.{rule}_break_displacement_cm"],
                }
                limits = limits if kind.values["vehicle.glass"] else {}
                self._add(number, slot + n, own, times=kind.values["profile.glass_toughness"], **limits)

    def _add_parts(self, number: int, kind: Kind, mount_slots: int) -> None:
        for n, (part, values, sort) in enumerate(zip(kind.model.parts, kind.parts, part_types(kind), strict=True)):
            times = 1 if sort == "other" else kind.values["profile.panel_toughness"]
            over_box = {"max": values["hinge.swing_threshold"], "mean": values["hinge.detach_mean_threshold"]}
            at_pin = {"max": values["hinge.detach_pin_threshold"]}
            if sort == "lid" and kind.values["profile.latches"]:
                del over_box["max"]
            if not kind.values["profile.hinged_parts"]:
                over_box = at_pin = {}
            self._add(number, self.slots.parts + n, samples.on_part(kind, n), times=times, **over_box)
            radius = self._variants.of([values["hinge.pin_radius"]])[:, 0]
            pins = [(self.slots.pins + n, part.hinge, at_pin)]
            pins += [(self.slots.mounts + n * mount_slots + slot, mount, {}) for slot, mount in enumerate(part.mounts)]
            for slot, mount, limits in pins:
                own, distance = samples.near_pin(kind, n, np.array(mount.pin), radius.max(), slot >= self.slots.mounts)
                self._add(number, slot, own, np.searchsorted(distance, radius, "right").clip(1), times, **limits)
