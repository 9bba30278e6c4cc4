"""The hinged parts' state machine: attached, swinging, detached. A door that is attached may also jam."""

from enum import IntEnum

import numpy as np

from crushform_gpu._arrays import Array, marks
from crushform_gpu._engine.device.parts import Parts
from crushform_gpu._engine.results.events import Events
from crushform_gpu._engine.setup.setup import Setup, unit_rows
from crushform_gpu._engine.stored import Saved, Stored, named
from crushform_gpu._engine.units.alarms import by_step
from crushform_gpu._engine.units.machine import Machine, Transition, chosen
from crushform_gpu._tables.words import Attachment, Cause, Event
from crushform_gpu.kernels.messages import Report, Signal
from crushform_gpu.kernels.records import joined
from crushform_gpu.kernels.state import PartState, State


class Latch(IntEnum):
    FREE = 0
    JAMMED = 1


_LOOSEN, _HOLD = PartState.SWINGING, PartState.HELD
_ATTACHED, _SWINGING = [Attachment.ATTACHED], [Attachment.SWINGING]
_ON, _OFF = [*_ATTACHED, *_SWINGING], Attachment.DETACHED
# fmt: off
_MACHINE = Machine(
    Transition(_ON,       Signal.PART_MEAN,      _OFF,                Event.PART_DETACHED, Cause.MEAN,   _HOLD),
    Transition(_ON,       Signal.PIN_MAX,        _OFF,                Event.PART_DETACHED, Cause.PIN,    _HOLD),
    Transition(_ATTACHED, Signal.PART_MAX,       Attachment.SWINGING, Event.PART_SWINGING, Cause.MAX,    _LOOSEN),
    Transition(_ATTACHED, Signal.CHANCE_OPENS,   Attachment.SWINGING, Event.PART_SWINGING, Cause.CHANCE, _LOOSEN),
    Transition(_SWINGING, Signal.SLAMMED,        None,                Event.PART_STOP_HIT, Cause.NONE,   0),
    Transition(_SWINGING, Signal.TORN_BY_FORCE,  _OFF,                Event.PART_DETACHED, Cause.FORCE,  _HOLD),
    Transition(_SWINGING, Signal.TORN_BY_TORQUE, _OFF,                Event.PART_DETACHED, Cause.TORQUE, _HOLD),
    Transition(_SWINGING, Signal.SHAKEN_OFF,     _OFF,                Event.PART_DETACHED, Cause.SHAKE,  _HOLD),
)
_LATCHES = Machine(
    Transition([Latch.FREE], Signal.PART_MAX,    Latch.JAMMED, Event.PART_JAMMED, Cause.MAX,    0),
    Transition([Latch.FREE], Signal.CHANCE_JAMS, Latch.JAMMED, Event.PART_JAMMED, Cause.CHANCE, 0),
)
# fmt: on
# A deferred transition is stored by its cause, whose numbers never change. The two lists run in step.
_DEFERRED_SIGNALS = np.array([Signal.PART_MEAN, Signal.PIN_MAX, Signal.PART_MAX, Signal.CHANCE_OPENS])
_DEFERRED_CAUSES = np.array([Cause.MEAN, Cause.PIN, Cause.MAX, Cause.CHANCE], np.int8)


class Hinges:
    def __init__(self, setup: Setup, state: State, events: Events, parts: Parts) -> None:
        self._setup, self._state, self._events, self._parts = setup, state, events, parts
        self.attachment, self.cause = np.zeros(state.parts.rows, np.int8), np.zeros(state.parts.rows, np.int8)
        self._latch = np.zeros(state.parts.rows, np.int8)
        self._may_jam = setup.constants.has_chances or bool(setup.settings.is_latched_door.any())
        self._deferred: dict[int, list[Array]] = {}  # reports by the step in which they count
        self.read_settings()

    def read_settings(self) -> None:
        delays = self._setup.settings.defer_steps
        self._delay = int(delays[0]) if (delays == delays[0]).all() else None  # if it is the same everywhere
        self.may_change_at_once = not delays.all()

    def judge_dents(self, reports: Array, turn: int) -> None:
        """Reports in order of their rows, then as they happened."""
        if self._may_jam and not len(reports := self._jam(reports, turn)):
            return
        if self._delay is None:
            delays = by_step(self._setup.settings.defer_steps[self._setup.definition[reports["owner"]]])
            groups = [(delay, reports.take(places)) for delay, places in delays]
        else:
            groups = [(self._delay, reports)]
        for delay, own in groups:
            if delay:
                self._deferred.setdefault(self._state.step + delay, []).append(own)
            else:
                self.judge(own, turn)

    def _jam(self, reports: Array, turn: int) -> Array:
        """Act on those that jam a door, at once since nothing moves, and return the others."""
        setup, signal = self._setup, reports["signal"]
        doors = setup.population.kind[reports["owner"]].astype(np.intp) * setup.constants.part_slots + reports["unit"]
        jams = (signal == Signal.CHANCE_JAMS) | ((signal == Signal.PART_MAX) & setup.settings.is_latched_door[doors])
        if len(shut := chosen(reports, jams & (self.attachment[reports["row"]] == Attachment.ATTACHED))):
            event, cause, *_ = _LATCHES.run(self._latch, shut)
            self._events.emit(turn, shut, event, cause)
        return chosen(reports, ~jams)

    def are_jammed(self, rows: Array) -> Array:
        return np.asarray((self._latch[rows] == Latch.JAMMED) & (self.attachment[rows] == Attachment.ATTACHED))

    def next_due(self) -> int | None:
        return min(self._deferred, default=None)

    def apply_deferred(self) -> None:
        """Of the reports that are due together, whichever hit made them, the strongest counts first."""
        if (blocks := self._deferred.pop(self._state.step, None)) is not None:
            reports = joined(blocks)
            reports = reports.take(
                (reports["row"].astype(np.int64) * len(Signal) + reports["signal"]).argsort(kind="stable")
            )
            reports["source"] = 0
            self.judge(reports, self._events.next_turn())

    def judge(self, reports: Array, turn: int) -> None:
        event, cause, command, is_change = _MACHINE.run(self.attachment, reports)
        self.cause[reports["row"][is_change]] = cause[is_change]
        self._events.emit(turn, reports, event, cause)
        if len(places := command.nonzero()[0]):
            self._parts.command(reports.take(places), command.take(places))

    def repair(self, vehicles: Array, announce: bool) -> None:
        slots = self._setup.constants.part_slots
        rows = unit_rows(vehicles, slots)
        if self._may_jam:
            self._latch[rows] = Latch.FREE
        rows = rows[self.attachment[rows] > 0]
        if announce:
            self._events.announce(Event.PART_REATTACHED, *np.divmod(rows, slots))
        self.attachment[rows] = self.cause[rows] = 0
        is_repaired = marks(self._setup.population.count, vehicles)
        for blocks in self._deferred.values():
            blocks[:] = [chosen(reports, ~is_repaired[reports["owner"]]) for reports in blocks]

    def detached(self, vehicles: Array) -> Array:
        """The rows of these vehicles' parts that are off."""
        rows = unit_rows(vehicles, self._setup.constants.part_slots)
        return rows[self.attachment[rows] == Attachment.DETACHED]

    def saved(self) -> Saved:
        yield from named("hinges", {"attachment": self.attachment, "cause": self.cause, "latch": self._latch})
        blocks = [(step, reports) for step, own in self._deferred.items() for reports in own]
        reports = joined([Report.rows(0), *(own for _, own in blocks)])
        due = np.repeat(np.array([step for step, _ in blocks], np.int64), [len(own) for _, own in blocks])
        cause = _DEFERRED_CAUSES[reports["signal"] - Signal.PART_MEAN]
        yield from named("deferred", {"due": due, "part": reports["row"], "cause": cause, "value": reports["value"]})

    def restore(self, stored: Stored) -> None:
        stored.under("hinges").fill(attachment=self.attachment, cause=self.cause)
        if stored.has("hinges/latch"):
            stored.under("hinges").fill(latch=self._latch)
        deferred = stored.under("deferred")
        owner, unit = np.divmod(deferred["part"], self._setup.constants.part_slots)
        signal = _DEFERRED_SIGNALS[(deferred["cause"][:, None] == _DEFERRED_CAUSES).argmax(axis=1)]
        reports = Report.rows(
            len(owner), owner=owner, unit=unit, row=deferred["part"], signal=signal, value=deferred["value"]
        )
        self._deferred = {step: [reports.take(places)] for step, places in by_step(deferred["due"])}
