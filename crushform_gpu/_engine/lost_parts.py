"""Parts that have come off: the shape that each keeps, its hold beside another vehicle, and its fall."""

from functools import cached_property
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array, Columns, row_count, stable_order, take
from crushform_gpu._engine.lattices import node_offsets
from crushform_gpu._engine.neighbours import Neighbours
from crushform_gpu._engine.stage import Stage
from crushform_gpu._engine.state import Ledger, Stateful, marks
from crushform_gpu._tables.words import Fate
from crushform_gpu.kernels.flight import Flight, Ground, Pose, settle
from crushform_gpu.kernels.lattice import CHANNELS
from crushform_gpu.kernels.memory import upload
from crushform_gpu.kernels.rows import Part, PartState
from crushform_gpu.kernels.runtime import LANES
from crushform_gpu.kernels.swing import Hinge, bound_parts, throw_parts

_LOOK_AHEAD_SECONDS = 0.3  # a vehicle that would reach the part this soon is closing fast
_BOUNCE, _FRICTION = 0.2, 0.7  # of sheet metal on a road
_NEVER = 1e30
_LONGEST_FLIGHT_SECONDS = 60.0
_LEAST_GLANCE = 3.0  # [m/s] along a wall: enough to land beside the vehicle that stands at it
_CROSSINGS_AT_ONCE = 1 << 20


class LostParts(Stateful):
    STATE = ("held", "fallen", "shapes", "has_news")

    def __init__(self, stage: Stage, neighbours: Neighbours) -> None:
        self._stage, self._neighbours = stage, neighbours
        self.held = Ledger()  # row, bounds, place (as Neighbours.are_taken takes it)
        self.fallen = Ledger()  # row, bounds, flight, origin_m, start (a step)
        self.shapes = Ledger()  # row, step, values: the lattice around it when it came off
        self.has_news = False  # something has happened that may end a hold

    @cached_property
    def node_blocks(self) -> Array:
        """(kinds, part slots, 2, 3): the first node and the node count of the cells that each part lies in."""
        blocks = np.zeros((len(self._stage.plan.kinds), self._stage.part_slots, 2, 3), np.int32)
        for number, kind in enumerate(self._stage.plan.kinds):
            top = np.array(kind.layout.resolution) - 1
            for part in range(len(kind.parts)):
                vertices = np.concatenate([mesh.vertices for mesh in kind.model.meshes if mesh.part == part])
                cells = (vertices - kind.layout.bounds_cm[0]) / kind.layout.cell_cm
                first, last = np.floor(cells.min(axis=0)).clip(0, top), np.ceil(cells.max(axis=0)).clip(0, top)
                blocks[number, part] = first, last - first + 1
        return blocks

    @cached_property
    def shape_offsets(self) -> Any:
        blocks = self.node_blocks
        width = -(-int(blocks[:, :, 1].prod(axis=-1).max()) * CHANNELS // LANES) * LANES
        offsets = np.zeros((*blocks.shape[:2], width), np.int32)
        for number, part in np.ndindex(blocks.shape[:2]):
            first, count = blocks[number, part]
            nodes = np.indices(count).reshape(3, count.prod()) + first[:, None]
            own = node_offsets(nodes, self._stage.plan.kinds[number].layout.resolution, range(CHANNELS))
            offsets[number, part, : len(own)] = own
        return upload(offsets.reshape(-1, width))

    def hold(self, rows: Array) -> None:
        stage, definitions = self._stage, self._stage.definitions
        body, part = np.divmod(rows, stage.part_slots)
        stage.parts.write(rows, Part.state, PartState.HELD)
        values = stage.lattices.gather(body, self.shape_offsets, stage.population.kind[body] * stage.part_slots + part)
        self.shapes.append({"row": rows, "step": np.full(len(rows), stage.step), "values": values})
        bounds = np.empty((len(rows), 6), np.float32)
        for page, places, starts in stage.lattices.by_page(body, undented=True):
            found = np.empty((len(places), 6), np.float32)
            bound_parts(
                page.data, starts, rows[places], found, stage.part_slots, stage.bodies.vehicles.data,
                stage.bodies.shapes.data, definitions.rows, definitions.hinges, definitions.outlines,
            )  # fmt: skip
            bounds[places] = found
        box = stage.of_kind(definitions.hinge_rows[..., : Hinge.lies_dented], body, part).reshape(-1, 2, 3)
        low, high = np.moveaxis(box[..., :2] * stage.bodies.scale(body)[:, None, :2] / 100, 1, 0)
        margin = stage.values.at("hinge.torn_part_hold_margin", body, part) / 100
        place = np.column_stack([(low + high) / 2, (high - low) / 2, margin, np.full(len(rows), _LOOK_AHEAD_SECONDS)])
        self.held.append({"row": rows, "bounds": bounds, "place": place.astype(np.float32, order="C")})
        self.has_news = True

    def let_go(self, has_moved: bool) -> None:
        """At the end of a step: throw the held parts that no other vehicle is near."""
        should_look, self.has_news = has_moved or self.has_news, False
        if not (should_look and self.held.blocks):
            return
        held = self.held.drain()
        is_kept = self._neighbours.are_taken(held["row"] // self._stage.part_slots, held["place"])
        self.held.append(held if is_kept.all() else take(held, is_kept))
        if not is_kept.all():
            self._drop(take(held, ~is_kept))

    def _drop(self, parts: Columns) -> None:
        stage = self._stage
        pose = stage.bodies.poses(parts["row"] // stage.part_slots)
        fall = {
            "flight": self._throws(parts, pose),
            "origin_m": pose["position_m"],
            "start": np.full(len(parts["row"]), stage.step + 1),
        }
        fallen = {"row": parts["row"], "bounds": parts["bounds"], **fall}
        if stage.plan.scenario.wall:
            self._turn_along_walls(fallen)
        self.fallen.append(fallen)
        stage.parts.write(parts["row"], Part.state, PartState.GONE)

    def _turn_along_walls(self, fallen: Columns) -> None:
        """A flight meets nothing on its way, so one that would cross a wall is thrown along that wall instead."""
        flights = fallen["flight"]
        start = fallen["origin_m"] + flights[:, :2]
        way = self._poses(fallen, np.full(len(flights), _LONGEST_FLIGHT_SECONDS))[:, :2] - flights[:, :2]
        ends = np.array([(wall.from_m, wall.to_m) for wall in self._stage.plan.scenario.wall])
        along = ends[:, 1] - ends[:, 0]
        for rows in np.array_split(np.arange(len(flights)), 1 + len(flights) * len(ends) // _CROSSINGS_AT_ONCE):
            apart = ends[:, 0] - start[rows, None]
            with np.errstate(divide="ignore", invalid="ignore"):  # parallel lines do not cross
                on_way, on_wall = (
                    _cross(apart, line) / _cross(way[rows, None], along) for line in (along, way[rows, None])
                )
            on_way = np.where((on_way >= 0) & (on_way <= 1) & (on_wall >= 0) & (on_wall <= 1), on_way, np.inf)
            is_blocked = np.isfinite(on_way.min(axis=1))
            blocked, wall = rows[is_blocked], along[on_way.argmin(axis=1)[is_blocked]]
            velocity, wall = flights[blocked, Flight.velocity : Flight.velocity + 2], wall / np.hypot(*wall.T)[:, None]
            sliding = (velocity * wall).sum(axis=1)
            speed = np.copysign(np.maximum(np.abs(sliding), _LEAST_GLANCE), sliding)
            flights[blocked, Flight.velocity : Flight.velocity + 2] = wall * speed[:, None]

    def _poses(self, fallen: Columns, ages: Array) -> Array:
        body, part = np.divmod(fallen["row"], self._stage.part_slots)
        ground = np.zeros((len(body), Ground.WIDTH), np.float32)
        ground[:, [Ground.lifetime_seconds, Ground.bounce, Ground.friction]] = _NEVER, _BOUNCE, _FRICTION
        ground[:, Ground.rest_seconds] = self._stage.values.at("hinge.detached_lifetime", body, part)
        ground[:, Ground.sink_seconds] = self._stage.values.at("hinge.detached_sink_time", body, part)
        poses = np.empty((len(body), Pose.WIDTH), np.float32)
        settle(fallen["flight"], ground, ages.astype(np.float32), poses)
        return poses

    def _throws(self, parts: Columns, pose: Columns) -> Array:
        stage = self._stage
        motion = np.column_stack([pose["heading"], pose["velocity"], pose["spin"]]).astype(np.float32, order="C")
        flights = np.empty((len(motion), Flight.WIDTH), np.float32)
        throw_parts(
            parts["row"], parts["bounds"], motion, flights, stage.parts.data, stage.part_slots,
            stage.definitions.mounts, stage.bodies.vehicles.data, stage.bodies.shapes.data, stage.definitions.rows,
        )  # fmt: skip
        return flights

    def forget(self, rows: Array) -> None:
        if len(rows):
            is_chosen = marks(self._stage.parts.rows, rows)
            for ledger in (self.held, self.fallen, self.shapes):
                ledger.drop(lambda block: is_chosen[block["row"]])

    def whereabouts(self, is_chosen: Array) -> list[Columns]:
        """Of the marked bodies' lost parts: row, phase, position_m (n, 3), rotation, and centre_cm in the body."""
        stage, found = self._stage, []
        fallen = self.fallen.rows(lambda block: is_chosen[block["row"] // stage.part_slots])
        if row_count(fallen):
            poses = self._poses(fallen, (stage.step - fallen["start"]).clip(0) * stage.plan.step_seconds)
            position = np.pad(fallen["origin_m"], ((0, 0), (0, 1))) + poses[:, :3]
            found.append({"row": fallen["row"], "phase": Fate.FALLING + poses[:, Pose.state], "position_m": position})
            found[-1] |= {
                "rotation": poses[:, Pose.rotation : Pose.rotation + 4],
                "centre_cm": _middle(fallen["bounds"]),
            }
        held = self.held.rows(lambda block: is_chosen[block["row"] // stage.part_slots])
        if row_count(held):
            pose = stage.bodies.poses(held["row"] // stage.part_slots)
            flights = self._throws(held, pose)  # where it would be thrown from is where it is
            position = np.pad(pose["position_m"], ((0, 0), (0, 1))) + flights[:, :3]
            found.append({"row": held["row"], "phase": np.full(len(flights), Fate.HELD), "position_m": position})
            found[-1] |= {
                "rotation": flights[:, Flight.rotation : Flight.rotation + 4],
                "centre_cm": _middle(held["bounds"]),
            }
        return found

    def kept_shapes(self, is_chosen: Array, since_step: int = 0) -> Columns:
        """Rows of scene, vehicle, part, first_node, node_count and values, for parts lost from that step on."""
        stage = self._stage
        shapes = self.shapes.rows(
            lambda block: is_chosen[block["row"] // stage.part_slots] & (block["step"] >= since_step)
        )
        if not row_count(shapes):
            return {}
        shapes = take(shapes, stable_order(shapes["row"]))
        body, part = np.divmod(shapes["row"], stage.part_slots)
        block = stage.of_kind(self.node_blocks, body, part)
        owner = {
            "scene": stage.population.scene[body],
            "vehicle": stage.population.vehicle[body],
            "part": part.astype(np.int16),
        }
        return owner | {"first_node": block[:, 0], "node_count": block[:, 1], "values": shapes["values"]}


def _cross(a: Array, b: Array) -> Array:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def _middle(bounds: Array) -> Array:
    return (bounds[:, :3] + bounds[:, 3:]) / 2
