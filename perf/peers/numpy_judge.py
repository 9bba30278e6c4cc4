"""From hits on whole sedans to events, in batched NumPy: the dent, the boxes that it reached, panes, cracks and parts.

It leaves out the choice of mount, the first swing and a lost part's shape, all of which the engine's time includes.
"""

import numpy as np

from crushform_gpu._arrays import Array, Columns, concatenate, take
from crushform_gpu._engine.setup import samples
from crushform_gpu._engine.setup.boxes import weights_of
from crushform_gpu._engine.setup.samples import Samples
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu._engine.setup.shapes import surface_of
from crushform_gpu._models.layout import Layout
from crushform_gpu._tables.words import Event, Level
from crushform_gpu.kernels.views import LANES
from perf.peers.numpy_dent import NumpyFleet
from perf.work import rules_of


class _Box:
    """Its samples as one matrix over the nodes that move them."""

    def __init__(self, layout: Layout, own: Samples) -> None:
        block, nodes, weights = weights_of(layout, own.points)
        self.nodes, row = np.unique(nodes, axis=0, return_inverse=True)
        matrix = np.zeros((len(self.nodes), block[-1] + 1, LANES), "f4")
        matrix[row.ravel(), block] = weights
        self.matrix = matrix.reshape(len(self.nodes), -1)[:, : len(own.points)].copy()
        self.points, self.in_mean = own.points, len(own.points) - own.rim


class NumpyJudge:
    def __init__(self, setup: Setup) -> None:
        self.fleet = NumpyFleet(rules_of(setup), setup.population.count)
        self._kind, self._surface, self._units = (
            setup.plan.kinds[0],
            surface_of(setup.plan.kinds[0].model),
            setup.words["unit"],
        )
        self.level = np.zeros((setup.population.count, len(self._kind.panes)), "i1")
        self.cracks = np.zeros((*self.level.shape, 4), "f4")
        kind = self._kind
        self._pane_boxes = [{"frame": _Box(kind.layout, samples.on_pane(kind, n))} for n in range(len(kind.panes))]
        for boxes, values in zip(self._pane_boxes, kind.panes, strict=True):
            if (link := values["glass.crush_link_box"]) is not None:
                boxes["link"] = _Box(kind.layout, samples.in_box(kind, np.array(link, float)))
        self._part_boxes = [_Box(kind.layout, samples.on_part(kind, n)) for n in range(len(kind.parts))]
        self._pin_boxes = [
            _Box(kind.layout, samples.near_pin(kind, n, np.array(part.hinge.pin), values["hinge.pin_radius"])[0])
            for n, (part, values) in enumerate(zip(kind.model.parts, kind.parts, strict=True))
        ]

    def repair(self) -> None:
        for state in (self.fleet.lattices, self.fleet.bounds, self.level, self.cracks):
            state.fill(0)

    def judge(self, hits: Columns) -> Columns:
        self._events = [_rows(Event.VEHICLE_HIT, hits["body"], 0)]
        reach = (hits["body"], *self.fleet.dent(hits))
        kind = self._kind
        self._hit_panes(hits)
        for pane, values in enumerate(kind.panes):
            read = {rule: self._measure(box, *reach) for rule, box in self._pane_boxes[pane].items()}
            for rule, (body, _, mean, _) in read.items():
                self._raise(body[mean + 1e-4 >= values[f"glass.{rule}_break_displacement_cm"]], pane, Level.BROKEN)
            for rule, (body, greatest, _, deepest) in read.items():
                cracked = (greatest + 1e-4 >= values[f"glass.{rule}_crack_displacement_cm"]) & (
                    self.level[body, pane] == 0
                )
                self.cracks[body[cracked], pane, :3] = self._on_pane(pane, deepest[cracked])
                self._raise(body[cracked], pane, Level.CRACKED)
        for number, (part, values) in enumerate(zip(kind.model.parts, kind.parts, strict=True)):
            body, greatest, mean, _ = self._measure(self._part_boxes[number], *reach)
            pinned, at_pin, _, _ = self._measure(self._pin_boxes[number], *reach)
            off = np.union1d(
                body[mean + 1e-4 >= values["hinge.detach_mean_threshold"]],
                pinned[at_pin + 1e-4 >= values["hinge.detach_pin_threshold"]],
            )
            loose = np.setdiff1d(body[greatest + 1e-4 >= values["hinge.swing_threshold"]], off, assume_unique=True)
            unit = self._units.index(part.name)
            self._events += [_rows(Event.PART_DETACHED, off, unit), _rows(Event.PART_SWINGING, loose, unit)]
        events = concatenate(self._events)
        return take(events, np.argsort(events["scene"], kind="stable"))

    def _measure(self, box: _Box, body: Array, first: Array, last: Array) -> tuple[Array, Array, Array, Array]:
        (low_i, low_j, _), (high_i, high_j, _) = box.nodes.min(axis=0), box.nodes.max(axis=0)
        body = body[(first[:, 0] <= high_i) & (last[:, 0] >= low_i) & (first[:, 1] <= high_j) & (last[:, 1] >= low_j)]
        lattices = self.fleet.lattices
        offsets = np.ravel_multi_index(box.nodes.T, lattices.shape[2:]) + np.arange(3)[:, None] * lattices[0, 0].size
        moved = lattices.ravel().take(body.astype(int)[:, None, None] * lattices[0].size + offsets)
        moved = (moved.reshape(-1, len(box.nodes)) @ box.matrix).reshape(len(body), 3, len(box.points))
        size = np.sqrt(np.einsum("ncm,ncm->nm", moved, moved))
        deepest = size.argmax(axis=1)
        return body, size[np.arange(len(body)), deepest], size[:, : box.in_mean].mean(axis=1), box.points[deepest]

    def _on_pane(self, pane: int, point: Array) -> Array:
        frame, cells = self._surface.pane_frame[pane], self._surface.pane_map[pane]
        place = (point - frame[0]) @ frame[1:3].T / self._surface.pane_extent[pane] * len(cells)
        return cells[tuple(place.clip(0, len(cells) - 1).astype(int).T)][:, :3]

    def _hit_panes(self, hits: Columns) -> None:
        point = hits["point"]
        nearest, distance = np.full(len(point), -1), np.full(len(point), np.inf)
        for pane, values in enumerate(self._kind.panes):
            low, high = self._surface.pane_box[pane] + np.array([[-1], [1]], "f4") * values["glass.hit_reach_cm"]
            rows = np.flatnonzero((point[:, 0] >= low[0]) & (point[:, 0] <= high[0]) & (point[:, 2] >= low[2]))
            rows = rows[((point[rows] >= low) & (point[rows] <= high)).all(axis=1)]
            away = np.linalg.norm(self._on_pane(pane, point[rows]) - point[rows], axis=1)
            is_nearer = away < distance[rows]
            nearest[rows[is_nearer]], distance[rows[is_nearer]] = pane, away[is_nearer]
        for pane, values in enumerate(self._kind.panes):
            own = take(hits, nearest == pane)
            speeds = values["glass.crack_delta_v"], values["glass.break_delta_v"]
            self._raise(own["body"][own["delta_v"] >= speeds[1]], pane, Level.BROKEN)
            own = take(own, (own["delta_v"] >= speeds[0]) & (own["delta_v"] < speeds[1]))
            radius = np.interp(
                own["delta_v"], speeds, [values[f"glass.{end}_crack_radius_cm"] for end in ("min", "max")]
            )
            self.cracks[own["body"], pane] = np.column_stack([self._on_pane(pane, own["point"]), radius])
            self._raise(own["body"], pane, Level.CRACKED)

    def _raise(self, body: Array, pane: int, level: Level) -> None:
        body = body[self.level[body, pane] < level]
        self.level[body, pane] = level
        kind = Event.PANE_BROKEN if level == Level.BROKEN else Event.PANE_CRACKED
        self._events.append(_rows(kind, body, self._units.index(self._kind.model.panes[pane].name)))


def _rows(kind: Event, body: Array, unit: int) -> Columns:
    return {"scene": body, "kind": np.full(len(body), kind, "i2"), "unit": np.full(len(body), unit, "i2")}
