"""Events. A step only notes the reports that make them; they become rows many steps at a time.

Their order is by time, by scene, by vehicle, and then as they happened; a scene's trees come last.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from crushform_gpu._arrays import Array, Columns, concatenate, order_by, row_count, take
from crushform_gpu._engine.ledger import Ledger
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu._engine.stored import Saved, Stored, named
from crushform_gpu._tables.columns import empty
from crushform_gpu._tables.words import Cause, Event
from crushform_gpu.kernels.messages import Report, Signal
from crushform_gpu.kernels.records import joined
from crushform_gpu.kernels.state import State

_DESCRIBED = {
    "step": np.int64,
    "owner": np.int32,  # twice the vehicle; for a tree, one more than its scene's last vehicle has
    "kind": np.int16,
    "unit": np.int16,
    "cause": np.int16,
    "value": np.float32,
    "tag": np.int16,
    "intensity": np.float32,
    "tree": np.int32,
    "pusher": np.int32,
}
_MOST_NOTED = 1 << 15  # reports, before they are turned into rows


def _by_event(values: dict[Event, float], default: float) -> Array:
    return np.array([values.get(event, default) for event in Event], np.float32)


# An intensity is a base, plus the value over the loudest [m/s], plus a share of a crack's strength.
_BASE = _by_event({Event.PANE_CRACKED: 0.5, Event.PANE_BROKEN: 1, Event.TREE_YIELDED: 1}, 0)
_LOUDEST = _by_event(
    {Event.VEHICLE_HIT: 20, Event.SHARD_IMPACT: 6, Event.PART_STOP_HIT: 5, Event.TREE_HIT: 5, Event.TREE_LANDED: 5},
    np.inf,
)
_OF_STRENGTH = _by_event({Event.PANE_CRACKED: 0.5}, 0)
_TABLE_COLUMNS = tuple(empty("events"))


class _Note(NamedTuple):
    step: int
    turn: int
    reports: Array
    kind: Array  # under 0: no event
    cause: Array


class Events:
    def __init__(self, setup: Setup, state: State) -> None:
        self._setup, self._state = setup, state
        self._notes: list[_Note] = []
        self._noted, self._turn = 0, 0
        self._described: Columns = {}  # in order, and earlier than any note
        self._none = {name: np.zeros(0, dtype) for name, dtype in _DESCRIBED.items()}
        self.history = Ledger()
        self._counts = np.zeros(len(Event), np.int64)  # of those that have been flushed

    def next_turn(self) -> int:
        """What happens in a later turn comes later among a vehicle's events."""
        self._turn += 1
        return self._turn

    def emit(self, turn: int, reports: Array, kind: Array, cause: Array) -> None:
        """Within a turn, events are in order of their reports' sources, then signals, then units."""
        self._notes.append(_Note(self._state.step, turn, reports, kind, cause))
        self._noted += len(reports)

    def emit_all(self, turn: int, reports: Array, kind: Event, cause: Any = Cause.NONE) -> None:
        self.emit(turn, reports, np.full(len(reports), kind, np.int8), np.full(len(reports), cause, np.int8))

    def emit_hits(self, turn: int, hits: Array, sources: Array) -> None:
        """Each comes before whatever its hit has caused."""
        reports = Report.rows(len(hits), owner=hits["body"], source=sources, signal=-1, value=hits["delta_v"])
        self.emit_all(turn, reports, Event.VEHICLE_HIT, np.where(hits["kind"], Cause.POINT_DAMAGE, Cause.HIT))

    def emit_for_trees(self, reports: Array, kind: Array, cause: Array) -> None:
        reports["signal"][reports["signal"] == Signal.BENT] = Signal.FELLED  # one event, so one place in the order
        self.emit(self.next_turn(), reports, kind, cause)

    def announce(self, kind: Event, vehicles: Array, units: Any = 0) -> None:
        if len(vehicles):
            self.emit_all(self.next_turn(), Report.rows(len(vehicles), owner=vehicles, unit=units), kind)

    @property
    def are_pending(self) -> bool:
        return bool(self._notes or self._described)

    @property
    def are_many(self) -> bool:
        return self._noted > _MOST_NOTED

    def _describe(self) -> Columns:
        """All that have not been flushed."""
        if not self._notes:
            return self._described or self._none
        steps, turns, blocks, kinds, causes = zip(*self._notes, strict=True)
        self._notes, self._noted = [], 0
        kind, sizes = np.concatenate(kinds), [len(block) for block in blocks]
        reports, note = joined(list(blocks)), np.arange(len(blocks)).repeat(sizes)
        population, settings, plan = self._setup.population, self._setup.settings, self._setup.plan
        vehicle, unit = reports["owner"].copy(), reports["unit"].copy()
        is_tree = (kind >= Event.TREE_HIT) & (kind <= Event.TREE_RESPAWNED)
        owner = 2 * vehicle
        if has_trees := is_tree.any():
            owner[is_tree] = 2 * (population.starts + population.sizes)[vehicle[is_tree] // plan.tree_count] - 1
            unit[is_tree] = 0
        step, turn = np.array(steps).take(note), np.array(turns).take(note)
        order = order_by(step - steps[0], owner, turn - min(turns), reports["source"], reports["signal"] + 1, unit)
        order = order[kind.take(order) >= 0]
        kind, unit, owner = kind.take(order), unit.take(order), owner.take(order)
        tree = pusher = np.full(len(kind), -1, np.int32)
        sort = population.kind.take(owner >> 1)
        if has_trees:
            is_tree, number = is_tree.take(order), vehicle.take(order) % plan.tree_count
            tree, pusher = np.where(is_tree, number, -1), np.where(is_tree, reports["unit"][order], -1)
            sort = np.where(is_tree, plan.tree_species[number], sort)
        place, value, strength = kind.astype(np.intp), reports["value"][order], reports["strength"][order]
        word = (place * settings.tags.shape[1] + sort) * settings.tags.shape[2] + unit
        intensity = _BASE.take(place) + value / _LOUDEST.take(place) + strength * _OF_STRENGTH.take(place)
        values: tuple[Array, ...] = (
            step.take(order), owner, kind, settings.unit_names.take(word),
            np.concatenate(causes).take(order), value, settings.tags.take(word),
            np.maximum(np.minimum(intensity, 1), 0), tree, pusher,
        )  # fmt: skip
        columns = zip(_DESCRIBED.items(), values, strict=True)
        rows = {name: column.astype(dtype, copy=False) for (name, dtype), column in columns}
        if self._described:
            rows = _in_order(concatenate([self._described, rows]))
        self._described = rows if len(rows["step"]) else {}
        return rows

    def _as_table(self, rows: Columns) -> Columns:
        population, owner, steps = self._setup.population, rows["owner"], rows["step"]
        if not len(steps):
            return empty("events")
        edges = [0, *((steps[1:] != steps[:-1]).nonzero()[0] + 1).tolist(), len(steps)]
        times = np.empty(len(steps))
        for first, end in pairwise(edges):
            times[first:end] = self._setup.seconds(int(steps[first]))
        vehicle = (owner >> 1).astype(np.intp)
        named: Columns = {"scene": population.scene.take(vehicle), "time": times}
        named["vehicle"] = np.where(owner & 1, rows["pusher"], population.vehicle.take(vehicle))
        return {name: named[name] if name in named else rows[name] for name in _TABLE_COLUMNS}

    def flush(self) -> Columns | None:
        """Between steps: the events so far, if there are any, as rows of the `events` table."""
        if not self.are_pending or not row_count(described := self._describe()):
            return None
        rows, self._described = self._as_table(described), {}
        self._counts += np.bincount(rows["kind"], minlength=len(Event))
        if self._setup.settings.keeps_history:
            self.history.append(rows)
        return rows

    def blocks(self) -> list[Columns]:
        return [*self.history.blocks, self._as_table(self._describe())]

    @property
    def counts(self) -> Array:
        return self._counts + np.bincount(self._describe()["kind"], minlength=len(Event))

    def replace_history(self, rows: Columns) -> None:
        self.history.blocks, self._counts = [rows], np.bincount(rows["kind"], minlength=len(Event))

    def saved(self) -> Saved:
        yield "events/counts", self.counts
        yield from self.history.saved("events/history")
        yield from named("events/pending", self._describe())

    def restore(self, stored: Stored) -> None:
        self.history.restore(stored, "events/history")
        pending = {name: stored[f"events/pending/{name}"] for name in _DESCRIBED}
        self._described = _in_order(pending) if len(pending["step"]) else {}
        known = min(stored["events/counts"].size, len(Event))  # later kinds of event come last
        counts = np.pad(stored.like("events/counts", self._counts[:known]), (0, len(Event) - known))
        self._counts = counts - np.bincount(pending["kind"], minlength=len(Event))


def _in_order(rows: Columns) -> Columns:
    return take(rows, order_by(rows["step"] - rows["step"].min(), rows["owner"]))
