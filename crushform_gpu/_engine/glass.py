"""The panes' state machine: intact, cracked, broken."""

from typing import Any

import numpy as np

from crushform_gpu._arrays import Array, Columns, take
from crushform_gpu._engine.shards import Shards
from crushform_gpu._engine.stage import Stage
from crushform_gpu._engine.state import Stateful
from crushform_gpu._tables.words import Cause, Event, Level
from crushform_gpu._text.text import snake_case
from crushform_gpu.kernels.boxes import MAX_REACHED, MEAN_REACHED
from crushform_gpu.kernels.memory import Table
from crushform_gpu.kernels.panes import CRACK_WIDTH, MAX_CRACKS, Crack, find_panes_near, place_cracks
from crushform_gpu.kernels.rows import Pane, Part, PartState

# What a dent does to a pane, strongest first: the cause, the reading that reached its threshold, the new level.
_DENT_RULES = (
    (Cause.FRAME, MEAN_REACHED, Level.BROKEN),
    (Cause.LINK, MEAN_REACHED, Level.BROKEN),
    (Cause.FRAME, MAX_REACHED, Level.CRACKED),
    (Cause.LINK, MAX_REACHED, Level.CRACKED),
)
_ANNOUNCEMENTS = {
    Level.CRACKED: (Event.PANE_CRACKED, "glass.crack_feedback_tag"),
    Level.BROKEN: (Event.PANE_BROKEN, "glass.break_feedback_tag"),
}


class Glass(Stateful):
    STATE = ("level", "cause", "hit_cracks", "cracks")

    def __init__(self, stage: Stage, shards: Shards) -> None:
        self._stage, self._shards = stage, shards
        count = stage.population.count * stage.pane_slots
        self.level = np.zeros(count, np.int8)
        self.cause = np.zeros(count, np.int8)
        self.hit_cracks = np.zeros(count, np.int16)
        self.cracks = Table(count, MAX_CRACKS * CRACK_WIDTH)
        self._carrier = stage.definitions.pane_rows[..., Pane.part].astype(np.int32)

    def judge_hits(self, hits: Columns) -> Array:
        """Rows of body, pane, delta_v, kind and the point on the closed model. Says which of them did anything."""
        stage, body, pane, delta_v = self._stage, hits["body"], hits["pane"], hits["delta_v"]
        cracking = stage.values.at("glass.crack_delta_v", body, pane).astype(np.float32)
        breaking = stage.values.at("glass.break_delta_v", body, pane).astype(np.float32)
        reached = (delta_v >= cracking).view(np.int8) + (delta_v >= breaking).view(np.int8)
        cause = np.full(len(body), Cause.HIT, np.int8)
        for kind in np.unique(hits["kind"]) if hits["kind"].any() else ():
            if kind:
                rows = np.flatnonzero(hits["kind"] == kind)
                reached[rows], cause[rows] = self._response(kind, body[rows], pane[rows]), Cause.POINT_DAMAGE
        strength = (delta_v - cracking) / (breaking - cracking)
        changes = {
            "body": body,
            "pane": pane,
            "level": reached,
            "cause": cause,
            "value": delta_v,
            "point": hits["point"],
        }
        return self._strike(changes | {"strength": strength})

    def _response(self, kind: int, bodies: Array, panes: Array) -> Array:
        word = self._stage.words["hit_kind"][kind]

        def level(values: dict[str, Any]) -> int:
            responses = {snake_case(name): reached for name, reached in values["glass.hit_responses"].items()}
            return Level[responses.get(word, "intact").upper()] if values["glass.takes_point_damage"] else 0

        return self._stage.values.at(f"glass.response to {word}", bodies, panes, level)

    def _strike(self, changes: Columns) -> Array:
        rows = changes["body"] * self._stage.pane_slots + changes["pane"]
        acts = (changes["level"] > 0) & (self.level.take(rows) < Level.BROKEN)
        cracked = np.flatnonzero(acts & (changes["level"] == Level.CRACKED))
        if len(cracked):
            new = take(changes, cracked)
            self._crack(new, at_edge=False)
            counts = np.minimum(self.hit_cracks[rows[cracked]], 32000) + 1
            self.hit_cracks[rows[cracked]] = counts
            limit = self._stage.values.at("glass.cracks_before_break", new["body"], new["pane"])
            worn = cracked[(limit > 0) & (counts >= limit)]
            changes["level"][worn], changes["cause"][worn] = Level.BROKEN, Cause.COUNT
        rises = changes["level"] > self.level.take(rows)
        for level in _ANNOUNCEMENTS:
            self._raise(take(changes, rises & (changes["level"] == level)), level)
        return acts

    def judge_dents(self, crossings: Columns) -> None:
        """Rows of body, box, reached, max, mean and deepest, of frames and links."""
        stage = self._stage
        is_link = crossings["box"] >= stage.boxes.links
        pane = crossings["box"] - is_link * np.int32(stage.boxes.links)
        rows = crossings["body"] * stage.pane_slots + pane
        part = stage.of_kind(self._carrier, crossings["body"], pane)
        is_judged = np.ones(len(rows), bool)
        carried = np.flatnonzero(part >= 0)
        is_judged[carried] = (
            stage.parts.column(crossings["body"][carried] * stage.part_slots + part[carried], Part.state)
            < PartState.HELD
        )
        for cause, reading, level in _DENT_RULES:
            applies = is_judged & (is_link == (cause == Cause.LINK)) & (crossings["reached"] & reading > 0)
            chosen = np.flatnonzero(applies & (self.level.take(rows) < level))
            if not len(chosen):
                continue
            crossed = take(crossings, chosen)
            changes = {
                "body": crossed["body"],
                "pane": pane[chosen],
                "cause": np.broadcast_to(np.int8(cause), len(chosen)),
            }
            changes["value"] = crossed["max" if reading == MAX_REACHED else "mean"]
            changes["point"] = stage.definitions.node_positions(
                stage.population.kind[crossed["body"]], crossed["deepest"]
            )
            limit = stage.values.at(
                f"glass.{cause.name.lower()}_break_displacement_cm", changes["body"], changes["pane"]
            )
            changes["strength"] = crossed["mean"] / limit
            if level == Level.CRACKED:
                self._crack(changes, at_edge=cause == Cause.LINK)
            self._raise(changes, level)

    def _crack(self, new: Columns, at_edge: bool) -> None:
        stage, body, pane = self._stage, new["body"], new["pane"]
        least, greatest = (stage.values.at(f"glass.{end}_crack_radius_cm", body, pane) for end in ("min", "max"))
        rows = np.empty((Crack.WIDTH, len(body)), np.float32)
        rows[:3], rows[Crack.at_edge] = new["point"].T, at_edge
        rows[Crack.radius] = least + (greatest - least) * new["strength"].clip(0, 1)
        place_cracks(
            rows, np.stack([body, pane]).astype(np.int32, copy=False), self.cracks.data, stage.pane_slots,
            stage.bodies.vehicles.data, stage.definitions.panes, stage.definitions.maps,
        )  # fmt: skip

    def _raise(self, changes: Columns, level: Level) -> None:
        stage, body, pane = self._stage, changes["body"], changes["pane"]
        if not len(body):
            return
        rows = body * stage.pane_slots + pane
        self.level[rows], self.cause[rows] = level, changes["cause"]
        event, tag = _ANNOUNCEMENTS[level]
        intensity = 1 if level == Level.BROKEN else 0.5 + changes["strength"] / 2
        unit = stage.unit_code("panes", body, pane)
        stage.events.emit(event, body, unit, changes["cause"], changes["value"], stage.tag(tag, body, pane), intensity)
        if level == Level.BROKEN:
            self._shards.queue(body, pane, changes["point"])

    def hit_near(self, bodies: Array, point_cm: Array, radius_cm: Array, breaks: Array) -> Array:
        """Crack or break each distinct body's nearest pane. Says where that changed anything."""
        stage, definitions = self._stage, self._stage.definitions
        requests = np.column_stack([point_cm, radius_cm]).astype(np.float32, order="C")
        found = np.column_stack([bodies, bodies]).astype(np.int32, order="C")
        find_panes_near(
            requests, found, stage.bodies.vehicles.data, stage.bodies.shapes.data, definitions.rows, definitions.panes,
            definitions.maps, stage.parts.data, definitions.mounts, stage.part_slots,
        )  # fmt: skip
        is_judged = stage.values.at("vehicle.glass", bodies) & stage.values.at("vehicle.dirt_and_dents", bodies)
        near = np.flatnonzero((found[:, 1] >= 0) & is_judged)
        changes = {"body": bodies, "pane": found[:, 1], "point": requests[:, :3], "level": 1 + breaks.astype(np.int8)}
        changes |= {"cause": np.full(len(bodies), Cause.HIT, np.int8), "value": np.zeros(len(bodies))}
        changed = np.zeros(len(bodies), bool)
        changed[near] = self._strike(take(changes | {"strength": changes["value"]}, near))
        return changed

    def restore_panes(self, bodies: Array, announce: bool) -> None:
        stage = self._stage
        rows = stage.unit_rows(bodies, stage.pane_slots)
        rows = rows[self.level[rows] > 0]
        if announce:
            body, pane = np.divmod(rows, stage.pane_slots)
            stage.events.emit(Event.PANE_REPAIRED, body, stage.unit_code("panes", body, pane))
        self.level[rows] = self.cause[rows] = self.hit_cracks[rows] = 0
        self.cracks.clear(rows)
