"""The boxes that are measured on every kind of vehicle, as lists of nodes."""

import math
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._engine.setup.shapes import surface_of
from crushform_gpu._engine.setup.variants import Variants
from crushform_gpu._inputs.kinds import Kind
from crushform_gpu._models.model import SIDES
from crushform_gpu.kernels.constants import Box, BoxSlots, BoxTile, Threshold
from crushform_gpu.kernels.lattice import lane_of, tile_of
from crushform_gpu.kernels.views import LANES

_NEVER = 1e30
_FLUSH_CM = 5.0  # a part this near the body's box is on its outside
_ZONE_SHARE = 0.25  # of the lattice, from each side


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
        self.nodes: list[Array] = [np.zeros(1, int)]
        self.tiles = [BoxTile.rows(1)]
        self.ranks: list[Array] = [np.zeros((1, LANES))]
        for number, kind in enumerate(kinds):
            self._add_panes(number, kind)
            self._add_parts(number, kind, mount_slots)
            for slot, box in enumerate(_zones(kind.layout.bounds_cm)):
                self._add(number, slots.zones + slot, kind.layout.nodes_in_box(box))

    def _add(self, kind: int, slot: int, nodes: Array, count: Any = None, **limits: Any) -> None:
        if not len(nodes):
            return
        i, j, k = nodes.T
        tile, lane = tile_of(i, j, k, *self._variants.plan.kinds[kind].layout.resolution[1:]), lane_of(j, k)
        tiles, tile_of_node = np.unique(tile, return_inverse=True)
        ranks = np.full((len(tiles), LANES), len(nodes), float)
        ranks[tile_of_node, lane] = np.arange(len(nodes))
        row, thresholds = self.rows[kind, slot], self.thresholds[:, kind, slot]
        row["first_node"], row["first_tile"] = sum(map(len, self.nodes)), sum(map(len, self.tiles))
        row["tile_count"], row["low"], row["high"] = len(tiles), nodes.min(axis=0), nodes.max(axis=0)
        thresholds["node_count"] = len(nodes) if count is None else count
        for reading, value in limits.items():
            thresholds[reading] = self._variants.of([value])[:, 0]
            self.tile_boxes[kind][tiles] |= 1 << slot % 32
        self.nodes.append(tile * LANES + lane)
        self.tiles.append(BoxTile.rows(len(tiles), tile=tiles, nodes=np.bincount(tile_of_node)))
        self.ranks.append(ranks)

    def _add_panes(self, number: int, kind: Kind) -> None:
        for n, values in enumerate(kind.panes):
            for rule, slot, box in (
                ("frame", self.slots.frames, surface_of(kind.model).pane_box[n]),
                ("link", self.slots.links, values["glass.crush_link_box"]),
            ):
                limits = {
                    "max": values[f"glass.{rule}_crack_displacement_cm"],
                    "mean": values[f"glass.{rule}_break_displacement_cm"],
                }
                if box is not None:
                    nodes = kind.layout.nodes_in_box(box)
                    self._add(number, slot + n, nodes, **(limits if kind.values["vehicle.glass"] else {}))

    def _add_parts(self, number: int, kind: Kind, mount_slots: int) -> None:
        for n, (part, values) in enumerate(zip(kind.model.parts, kind.parts, strict=True)):
            over_box = {"max": values["hinge.swing_threshold"], "mean": values["hinge.detach_mean_threshold"]}
            at_pin = {"max": values["hinge.detach_pin_threshold"]}
            if not kind.values["profile.hinged_parts"]:
                over_box = at_pin = {}
            box = measured_box(kind, surface_of(kind.model).part_box[n])
            self._add(number, self.slots.parts + n, kind.layout.nodes_in_box(box), **over_box)
            radius = self._variants.of([values["hinge.pin_radius"]])[:, 0]
            pins = [(self.slots.pins + n, part.hinge, at_pin)]
            pins += [(self.slots.mounts + n * mount_slots + slot, mount, {}) for slot, mount in enumerate(part.mounts)]
            for slot, mount, limits in pins:
                nodes, distance = kind.layout.nodes_near(np.array(mount.pin), radius.max())
                self._add(number, slot, nodes, np.searchsorted(distance, radius, "right").clip(1), **limits)


def measured_box(kind: Kind, box: Array) -> Array:
    """A part's box, with the margin nodes beside it where it is the body's outside.

    A patch presses the skin by moving those nodes, and may leave the next layer where it is.
    """
    is_outside = np.abs(box - kind.model.bounds_cm) <= _FLUSH_CM
    margin = np.array([[-1], [1]]) * (kind.values["profile.lattice_margin"] + _FLUSH_CM)
    return box + is_outside * margin


def _zones(bounds: Array) -> list[Array]:
    zones = [bounds]
    for axis, end in ((0, 1), (0, 0), (1, 1), (1, 0), (2, 1)):
        zones.append(bounds.copy())
        zones[-1][1 - end, axis] = bounds[end, axis] + (bounds[1 - end, axis] - bounds[end, axis]) * _ZONE_SHARE
    return zones
