"""The hinged parts' state machine: attached, swinging, detached."""

import numpy as np

from crushform_gpu._arrays import Array, Columns, stable_order, take
from crushform_gpu._engine.lost_parts import LostParts
from crushform_gpu._engine.stage import Stage
from crushform_gpu._engine.state import Stateful, Timers
from crushform_gpu._tables.words import Attachment, Cause, Event
from crushform_gpu.kernels import swing
from crushform_gpu.kernels.boxes import MAX_REACHED, MEAN_REACHED
from crushform_gpu.kernels.memory import Scratch
from crushform_gpu.kernels.rows import Part, PartState

# What a dent does to a part, strongest first: whether it is the pin's box, the reading that crossed, the cause.
_DENT_RULES = ((False, MEAN_REACHED, Cause.MEAN), (True, MAX_REACHED, Cause.PIN), (False, MAX_REACHED, Cause.MAX))
_TEARS = {swing.TORN_BY_FORCE: Cause.FORCE, swing.TORN_BY_TORQUE: Cause.TORQUE, swing.SHAKEN_OFF: Cause.SHAKE}
_LOUDEST_SLAM = 5.0  # [m/s] an intensity of 1


class Hinges(Stateful):
    """A part's row is its body x the part slots + its number."""

    STATE = ("attachment", "cause", "moving", "is_moving", "deferred", "lost")

    def __init__(self, stage: Stage, lost: LostParts) -> None:
        self._stage, self.lost = stage, lost
        self._reports = Scratch(3)
        count = stage.population.count * stage.part_slots
        self.attachment = np.zeros(count, np.int8)
        self.cause = np.zeros(count, np.int8)
        self.moving = np.zeros(0, np.int32)  # the swinging parts that are not at rest
        self.is_moving = np.zeros(count, bool)
        self.deferred = Timers()  # row, epoch, cause, value
        self._mount_count = np.zeros((len(stage.plan.kinds), stage.part_slots), np.int32)
        for number, kind in enumerate(stage.plan.kinds):
            self._mount_count[number, : len(kind.parts)] = [len(part.mounts) for part in kind.model.parts]

    def judge_dents(self, crossings: Columns) -> None:
        """Rows of body, box, reached, max and mean, of parts and pins."""
        stage = self._stage
        is_pin = crossings["box"] >= stage.boxes.pins
        part = crossings["box"] - np.where(is_pin, stage.boxes.pins, stage.boxes.parts)
        rows = (crossings["body"] * stage.part_slots + part).astype(np.int32)
        for at_pin, reading, cause in _DENT_RULES:
            chosen = np.flatnonzero((is_pin == at_pin) & (crossings["reached"] & reading > 0))
            if not len(chosen):
                continue
            body, value = crossings["body"][chosen], crossings["max" if reading == MAX_REACHED else "mean"][chosen]
            frames = stage.values.at("world.collision_defer_frames", body).astype(np.int64)
            if not frames.all():
                now = frames == 0
                self._take_effect(rows[chosen[now]], cause, value[now])
                chosen, body, value, frames = chosen[~now], body[~now], value[~now], frames[~now]
            self.deferred.add(stage.step + frames, rows[chosen], stage.epoch[body], cause, value)

    def apply_deferred(self) -> None:
        due = self.deferred.pop(self._stage.step)
        if due is None:
            return
        rows = due[0].astype(np.int32)
        is_current = self._stage.epoch[rows // self._stage.part_slots] == due[1]
        for _, _, cause in _DENT_RULES:
            if len(chosen := np.flatnonzero(is_current & (due[2] == cause))):
                chosen = chosen.take(stable_order(rows[chosen]))
                self._take_effect(rows[chosen], cause, due[3][chosen])

    def _take_effect(self, rows: Array, cause: Cause, value: Array) -> None:
        loosens = cause == Cause.MAX
        is_news = self.attachment[rows] < (Attachment.SWINGING if loosens else Attachment.DETACHED)
        if is_news.any():
            (self._loosen if loosens else self._detach)(rows[is_news], cause, value[is_news])

    def _loosen(self, rows: Array, cause: Cause, value: Array) -> None:
        stage = self._stage
        body, part = self._change(rows, Attachment.SWINGING, Event.PART_SWINGING, cause, value)
        loose = np.zeros((len(rows), Part.WIDTH), np.float32)
        loose[:, Part.state] = PartState.SWINGING
        loose[:, Part.rate] = np.radians(stage.values.at("hinge.spring_open_deg_s", body, part))
        loose[:, Part.settling] = stage.plan.steps_in(stage.values.at("hinge.swing_settle_time", body, part))
        counts = stage.of_kind(self._mount_count, body, part)
        if len(choosing := np.flatnonzero(counts > 1)):
            first = stage.boxes.mounts + part[choosing] * stage.definitions.mount_slots
            readings = stage.read_boxes(body[choosing], first, counts[choosing])
            dented = readings[..., 0] + 1e-3 * readings[..., 1]  # the mean settles a tie
            loose[choosing, Part.mount] = np.where(
                np.arange(dented.shape[1]) < counts[choosing, None], dented, np.inf
            ).argmin(axis=1)
        stage.parts.write(rows, 0, loose)
        self._set_moving(rows)

    def _detach(self, rows: Array, cause: Cause, value: Array) -> None:
        self._change(rows, Attachment.DETACHED, Event.PART_DETACHED, cause, value)
        self._stop(rows)
        self.lost.hold(rows)

    def _change(
        self, rows: Array, attachment: Attachment, event: Event, cause: Cause, value: Array
    ) -> tuple[Array, Array]:
        body, part = np.divmod(rows, self._stage.part_slots)
        self.attachment[rows], self.cause[rows] = attachment, cause
        self._stage.events.emit(event, body, self._stage.unit_code("parts", body, part), cause, value)
        return body, part

    def _set_moving(self, rows: Array) -> None:
        self.is_moving[rows] = True
        self.moving = np.sort(np.concatenate([self.moving, rows]))  # in order, the kernel reads memory in order

    def _stop(self, rows: Array) -> None:
        if self.is_moving[rows].any():
            self.is_moving[rows] = False
            self.moving = self.moving[self.is_moving[self.moving]]

    def wake(self, bodies: Array) -> None:
        """These distinct bodies have begun to move, so their swinging parts may."""
        rows = self._stage.unit_rows(bodies, self._stage.part_slots)
        self._set_moving(rows[(self.attachment[rows] == Attachment.SWINGING) & ~self.is_moving[rows]])

    def swing(self) -> None:
        if not len(self.moving):
            return
        stage, definitions = self._stage, self._stage.definitions
        swing.swing_parts(
            self.moving, stage.parts.data, stage.part_slots, definitions.hinges, definitions.mounts, definitions.rows,
            stage.bodies.shapes.data, stage.bodies.rows.data, stage.bodies.codes.data, stage.plan.step_seconds,
            self._reports.reserve(2 * len(self.moving)), self._reports.counter,
        )  # fmt: skip
        found = self._reports.appended()
        if not len(found):
            return
        reports = {"row": self.moving[found[:, 0].astype(int)], "what": found[:, 1].astype(int), "value": found[:, 2]}
        reports = take(reports, stable_order(reports["row"]))
        for what in np.flatnonzero(np.bincount(reports["what"])).tolist():
            chosen = take(reports, reports["what"] == what)
            if what == swing.SLAMMED:
                self._slam(chosen["row"], chosen["value"])
            elif what == swing.RESTED:
                self._stop(chosen["row"])
            else:
                self._detach(chosen["row"], _TEARS[what], chosen["value"])

    def _slam(self, rows: Array, speed: Array) -> None:
        stage = self._stage
        body, part = np.divmod(rows, stage.part_slots)
        tag = stage.tag("hinge.slam_feedback_tag", body, part) * stage.values.at("vehicle.impact_feedback", body)
        stage.events.emit(
            Event.PART_STOP_HIT,
            body,
            stage.unit_code("parts", body, part),
            Cause.NONE,
            speed,
            tag,
            speed / _LOUDEST_SLAM,
        )

    def reattach(self, bodies: Array, announce: bool) -> None:
        stage = self._stage
        rows = stage.unit_rows(bodies, stage.part_slots)
        rows = rows[self.attachment[rows] > 0]
        if announce:
            body, part = np.divmod(rows, stage.part_slots)
            stage.events.emit(Event.PART_REATTACHED, body, stage.unit_code("parts", body, part))
        self.lost.forget(rows[self.attachment[rows] == Attachment.DETACHED])
        self.attachment[rows] = self.cause[rows] = 0
        stage.parts.clear(rows)
        self._stop(rows)
