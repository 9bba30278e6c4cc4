"""From the device's answers to the state machines: who hears of which reports, and in what order."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from crushform_gpu._arrays import Array, Columns, distinct, row_count, stable_order, take
from crushform_gpu._engine.device.denting import Denting
from crushform_gpu._engine.device.exchange import Exchange, Phase
from crushform_gpu._engine.device.lattices import Lattices
from crushform_gpu._engine.device.shards import Shards
from crushform_gpu._engine.results.events import Events
from crushform_gpu._engine.results.hit_history import HitHistory
from crushform_gpu._engine.results.hit_totals import HitTotals
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu._engine.units.alarms import Alarms
from crushform_gpu._engine.units.glass import Glass
from crushform_gpu._engine.units.hinges import Hinges
from crushform_gpu._engine.units.machine import chosen
from crushform_gpu._engine.units.trees import Trees
from crushform_gpu._tables.words import Event
from crushform_gpu.kernels.messages import HitRow, Outcome, Signal
from crushform_gpu.kernels.panes import NearHit
from crushform_gpu.kernels.records import joined
from crushform_gpu.kernels.state import State
from crushform_gpu.kernels.tables import Table

APPLIED = Outcome.DENTS  # as a verdict; the other outcomes are reasons why not

# Reports are sorted once, by a key of their hearer, row, source and signal.
_FIRST_SIGNALS = [Signal.HIT_CRACKS, Signal.PART_MEAN, Signal.SLAMMED, Signal.TRUNK_HIT, Signal.SHARD_IMPACT]
_SOURCE_SHIFT, _ROW_SHIFT, _HEARER_SHIFT = 5, 29, 60
_SIGNAL_KEYS = (np.searchsorted(_FIRST_SIGNALS, list(Signal), "right") - 1 << _HEARER_SHIFT) + np.arange(len(Signal))
_HEARER_KEYS = np.arange(len(_FIRST_SIGNALS) + 1) << _HEARER_SHIFT


def _by_hearer(reports: Array) -> list[Array]:
    """Those of panes, of dented parts, of swinging parts, of trunks and of shards."""
    keys = _SIGNAL_KEYS.take(reports["signal"])
    keys += reports["row"].astype(np.int64) << _ROW_SHIFT
    keys += reports["source"].astype(np.int64) << _SOURCE_SHIFT
    order = keys.argsort()
    reports, edges = reports.take(order), keys.searchsorted(_HEARER_KEYS, sorter=order).tolist()
    return [reports[first:end] for first, end in pairwise(edges)]


class Damage:
    def __init__(
        self, setup: Setup, state: State, exchange: Exchange, lattices: Lattices, denting: Denting, events: Events,
        shards: Shards, glass: Glass, hinges: Hinges, trees: Trees,
    ) -> None:  # fmt: skip
        self._setup, self._state, self._exchange, self._lattices = setup, state, exchange, lattices
        self._denting, self._events, self._shards = denting, events, shards
        self._glass, self._hinges, self._trees = glass, hinges, trees
        self.totals, self.history = HitTotals(setup), HitHistory(setup)
        self._repairs_itself, self.auto_repairs = False, Alarms(0)
        self.impacts_turn = 0  # in which shards were last asked for their impacts
        self.read_settings()

    def read_settings(self) -> None:
        if (repairs := bool(self._setup.settings.auto_repair_steps.any())) != self._repairs_itself:
            self._repairs_itself, self.auto_repairs = repairs, Alarms(self._setup.population.count * repairs)

    def run(
        self, phases: Sequence[Phase], lent: tuple[Table, Array] | None = None, has_crashed: bool = False
    ) -> tuple[Array, Array]:
        """Launch the phases and act on all that they report. Returns their hits, and whether each did anything."""
        turn, earlier = self._events.next_turn(), []
        reports, hits, is_paused = self._exchange.run(phases, lent)
        while is_paused:  # a part must change before its vehicle's next hit
            panes, parts, *others = _by_hearer(reports)
            self._hinges.judge_dents(parts, turn)
            earlier += [panes, *others]
            again = Phase(lambda: self._denting.dent(lent[0] if lent else self._state.hits, has_crashed))
            reports, hits, is_paused = self._exchange.run([again], lent)
        is_applied = hits["outcome"] == Outcome.DENTS
        if earlier or len(reports):
            panes, parts, swings, trunks, impacts = _by_hearer(joined([*earlier, reports]))
            if len(panes):
                kinds = hits["kind"] if lent and hits["kind"].any() else None
                acts = self._glass.judge(panes, turn, kinds)
                is_applied[panes["source"][acts]] = True
            if len(parts):
                self._hinges.judge_dents(parts, turn)
            if len(swings):
                self._hinges.judge(swings, self._events.next_turn())
            if len(trunks):
                self._trees.judge(trunks)
            if len(impacts):
                self._events.emit_all(self.impacts_turn, impacts, Event.SHARD_IMPACT)
        if len(hits):
            sources = np.arange(len(hits))
            if (is_scrape := hits["is_scrape"] != 0).any():  # what it did counts for the hit before it
                scraped = np.flatnonzero(is_scrape & is_applied) - 1
                hits["outcome"][scraped], is_applied[scraped], sources = Outcome.DENTS, True, sources[~is_scrape]
                hits, is_applied = hits.take(sources), is_applied[sources]
            self._record(hits, is_applied, sources, turn, is_given=lent is not None)
        return hits, is_applied

    def _record(self, hits: Array, is_applied: Array, sources: Array, turn: int, is_given: bool) -> None:
        if self._repairs_itself:
            self._note_damage(hits["body"][is_applied])
        if is_given and not is_applied.all():  # a crash is recorded however soft
            hits, sources = chosen(hits, is_applied), sources[is_applied]
        if len(hits):
            self._events.emit_hits(turn, hits, sources)
            self.totals.add(hits)
            self.history.add(self._state.step, hits)

    def _note_damage(self, vehicles: Array) -> None:
        if self._repairs_itself:
            steps = self._setup.settings.auto_repair_steps[self._setup.definition[vehicles]]
            self.auto_repairs.set(vehicles[steps > 0], self._state.step + steps[steps > 0])

    def apply(self, given: Columns) -> Array:
        """Apply hits, each vehicle's in the order given. Returns for each APPLIED, or the Outcome that says why not.

        The columns are `body` and any of the fields of a HitRow that describe a hit.
        """
        body, verdicts = given["body"], np.empty(len(given["body"]), np.int8)
        order = None if (body[1:] >= body[:-1]).all() else stable_order(body)
        batch = self._denting.batch // (1 + ("scrape_side" in given))
        for first in range(0, len(body), batch):
            rows: Array | slice = slice(first, first + batch)
            rows = rows if order is None else order[rows]
            hits, is_applied = self._apply_batch(take(given, rows))
            verdicts[rows] = np.where(is_applied, APPLIED, hits["outcome"])
        return verdicts

    def _apply_batch(self, given: Columns) -> tuple[Array, Array]:
        rows = HitRow.rows(row_count(given), **{"target": -1, "other": -1} | given)
        if "scrape_side" in given:  # a scrape takes a second row
            counts = 1 + (given["scrape_side"] != 0)
            rows = rows.repeat(counts)
            rows["is_scrape"][(np.cumsum(counts) - 1)[counts > 1]] = 1
        lent = table, hits = self._denting.lend(rows)

        def launch() -> None:
            self._denting.aim(table, len(hits))
            self._denting.dent(table, has_crashed=False)

        return self.run([Phase(launch)], lent)

    def hit_panes_near(self, given: Columns) -> Array:
        """Rows of body, point, radius_cm and breaks. Says which of them changed anything."""
        changed = np.zeros(row_count(given), bool)
        for first in range(0, len(changed), self._denting.batch):
            own = take(given, slice(first, first + self._denting.batch))
            self._denting.hit_panes_near(
                NearHit.rows(
                    row_count(own),
                    vehicle=own["body"],
                    point=own["point"],
                    radius=own["radius_cm"],
                    breaks=own["breaks"],
                )
            )
            if len(panes := _by_hearer(self._exchange.run([]).reports)[0]):
                changed[first + panes["source"][self._glass.judge(panes, self._events.next_turn())]] = True
        self._note_damage(given["body"][changed])
        return changed

    def are_damaged(self, vehicles: Array) -> Array:
        has_glass = self._glass.level.reshape(-1, self._setup.constants.pane_slots)[vehicles].any(axis=1)
        return (self.totals["count"][vehicles] > 0) | has_glass

    def repair(self, vehicles: Array, announce: bool = True) -> None:
        vehicles = distinct(vehicles).astype(np.int32, copy=False)
        if not len(vehicles := vehicles[self.are_damaged(vehicles)]):
            return
        if announce:
            self._events.announce(Event.REPAIRED, vehicles)
        self.totals.clear(vehicles)
        if self._repairs_itself:
            self.auto_repairs.cancel(vehicles)
        self._glass.repair(vehicles, announce)
        self._hinges.repair(vehicles, announce)
        self._shards.forget(vehicles)
        self._denting.repair(vehicles)
