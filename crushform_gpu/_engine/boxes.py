"""The boxes that are measured on every kind of vehicle, as lists of nodes on the device."""

from typing import Any

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._engine.definitions import Definitions
from crushform_gpu._engine.values import Values
from crushform_gpu._inputs.kinds import Kind
from crushform_gpu._models.model import SIDES
from crushform_gpu.kernels.lattice import CHANNELS, TILE, offset_of
from crushform_gpu.kernels.memory import upload
from crushform_gpu.kernels.rows import Box
from crushform_gpu.kernels.runtime import LANES

_NEVER = 1e30
_FLUSH_CM = 5.0  # a part this near the body's box is on its outside
_ZONE_SHARE = 0.25  # of the lattice, from each side


class Boxes:
    """Slots, the same for every kind: frames, links, parts and pins, which are judged; then mounts and zones."""

    def __init__(self, values: Values, definitions: Definitions) -> None:
        self._values = values
        self.frames, self.links = 0, values.pane_slots
        self.parts = self.links + values.pane_slots
        self.pins = self.parts + values.part_slots
        self.mounts = self.judged = self.pins + values.part_slots
        self.zones = self.mounts + values.part_slots * definitions.mount_slots  # the whole lattice, then SIDES
        self._rows = np.zeros(
            (values.variant_count, values.kind_count, self.zones + 1 + len(SIDES), Box.WIDTH), np.float32
        )
        self._rows[..., Box.low : Box.low + 3] = self._rows[..., Box.max_threshold :] = _NEVER
        self._lists: list[Array] = [np.zeros(1, int)]
        self._tiles: list[Array] = [np.zeros(1, int)]
        self._ranks: list[Array] = [np.zeros((1, LANES))]
        for number, kind in enumerate(definitions.kinds):
            self._add_panes(number, kind, definitions.surfaces[number].pane_box)
            self._add_parts(number, kind, definitions.surfaces[number].part_box, definitions.mount_slots)
            for slot, box in enumerate(_zones(kind.layout.bounds_cm)):
                self._add(number, self.zones + slot, kind.layout.nodes_in_box(box))
        self.rows = upload(self._rows.reshape(-1, *self._rows.shape[2:]))
        self.nodes = upload(np.concatenate(self._lists))
        self.tiles = upload(np.concatenate(self._tiles))  # rows of 16 floats from the start of a lattice
        self.ranks = upload(np.concatenate(self._ranks))  # each of their lanes' place in the box's list
        del self._rows, self._lists, self._tiles, self._ranks

    def _add(self, kind: int, slot: int, nodes: Array, count: Any = None, **thresholds: Any) -> None:
        if not len(nodes):
            return
        offsets = offset_of(*nodes.T, *self._values.plan.kinds[kind].layout.resolution[1:])
        tiles, tile_of_node = np.unique(offsets // TILE, return_inverse=True)
        ranks = np.full((len(tiles), LANES), len(nodes), float)
        ranks[tile_of_node, offsets % LANES] = np.arange(len(nodes))
        row = self._rows[:, kind, slot]
        row[:, : Box.low] = sum(map(len, self._lists)), len(nodes), sum(map(len, self._tiles)), len(tiles)
        row[:, Box.low : Box.max_threshold] = *nodes.min(axis=0), *nodes.max(axis=0)
        if count is not None:
            row[:, Box.node_count] = count
        for column, value in thresholds.items():
            row[:, getattr(Box, column)] = self._values.in_variants([value])[:, 0]
        self._lists.append(offsets)
        self._tiles.append(tiles * CHANNELS)
        self._ranks.append(ranks)

    def _add_panes(self, number: int, kind: Kind, pane_boxes: Array) -> None:
        for n, values in enumerate(kind.panes):
            for rule, slot, box in (
                ("frame", self.frames, pane_boxes[n]),
                ("link", self.links, values["glass.crush_link_box"]),
            ):
                limits = {
                    "max_threshold": values[f"glass.{rule}_crack_displacement_cm"],
                    "mean_threshold": values[f"glass.{rule}_break_displacement_cm"],
                }
                if box is not None:
                    self._add(
                        number,
                        slot + n,
                        kind.layout.nodes_in_box(box),
                        **(limits if kind.values["vehicle.glass"] else {}),
                    )

    def _add_parts(self, number: int, kind: Kind, part_boxes: Array, mount_slots: int) -> None:
        for n, (part, values) in enumerate(zip(kind.model.parts, kind.parts, strict=True)):
            over_box = {
                "max_threshold": values["hinge.swing_threshold"],
                "mean_threshold": values["hinge.detach_mean_threshold"],
            }
            at_pin = {"max_threshold": values["hinge.detach_pin_threshold"]}
            if not kind.values["profile.hinged_parts"]:
                over_box = at_pin = {}
            self._add(number, self.parts + n, kind.layout.nodes_in_box(measured_box(kind, part_boxes[n])), **over_box)
            radius = self._values.in_variants([values["hinge.pin_radius"]])[:, 0]
            pins = [(self.pins + n, part.hinge, at_pin)]
            pins += [(self.mounts + n * mount_slots + slot, mount, {}) for slot, mount in enumerate(part.mounts)]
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
