"""Launching the shards' queue, cap and throws, and keeping the pages that hold their flights."""

from collections.abc import Iterator

import numpy as np

from crushform_gpu._arrays import Array, marks, ranges, stable_order
from crushform_gpu._engine.device.exchange import Exchange
from crushform_gpu._engine.device.lattices import Lattices
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu._engine.stored import Saved, Stored, fields_of, named
from crushform_gpu.kernels.messages import Report
from crushform_gpu.kernels.records import from_stamps, joined, words_of
from crushform_gpu.kernels.shard_queue import admit_bursts
from crushform_gpu.kernels.shards import NEVER, Seed, place_bursts, report_impacts, spawn_shards
from crushform_gpu.kernels.state import Burst, BurstList, BurstState, Flight, State
from crushform_gpu.kernels.tables import Table

MOST_FLIGHTS_A_PAGE = 1 << 24
_FIRST_FLIGHTS_A_VEHICLE, _MOST_FIRST_FLIGHTS = 64, 1 << 21
_LEAST_BURSTS = 256
_TALLIES = ("panes_kept_waiting", "shards_cut", "shards_thrown")


class Shards:
    """A burst is one pane's shards. A page goes when its last burst has ended."""

    def __init__(self, setup: Setup, state: State, exchange: Exchange, lattices: Lattices) -> None:
        self._setup, self._c, self._state = setup, setup.constants, state
        self._exchange, self._lattices = exchange, lattices
        self._panes, self._seeds = Table(Report), Table(Seed)
        self.broken: list[Array] = []  # reports of the panes that have broken in this step
        self.pages: dict[int, Table] = {}
        self._page_count, self._end = 0, 1  # of the rows of bursts
        self._due: int | None = None
        self._has_impacts = False  # still to come
        self._sought_at: int | None = None  # the step in which they were, if the answer has not been read yet
        self.read_settings()

    def read_settings(self) -> None:
        rules = self._c.shards.first(self._c.shards.rows)
        rules = rules[rules["shard_count"] > 0]
        self._most_a_pane = int(rules["shard_count"].max(initial=0))
        limits = [rules["most_live"], rules["most_starts"].astype(np.int64) * self._most_a_pane]
        scenes = len(self._setup.population.scenes)
        self._most_a_step = min([NEVER, *(int(own.max()) * scenes for own in limits if len(own) and own.all())])

    def queue(self, panes: Array) -> None:
        if self._setup.settings.throws_shards:
            self.broken.append(panes)

    def forget(self, vehicles: Array) -> None:
        """Their panes that have just broken. The device ends their bursts itself."""
        if self.broken:
            panes = joined(self.broken)
            panes = panes[~marks(self._c.vehicle_count, vehicles)[panes["owner"]]]
            self.broken = [panes] if len(panes) else []

    def throw(self) -> None:
        """At the end of a step: start the panes whose turn it is."""
        c, state, exchange, counts = self._c, self._state, self._exchange, self._exchange.counts
        if not (self.broken or counts.waiting):
            return
        panes, self.broken = joined(self.broken) if self.broken else Report.rows(0), []
        exchange.tally.update(dict.fromkeys(_TALLIES + ("panes_too_far",) * bool(c.observer_count), 0))
        most = min((len(panes) + counts.waiting) * self._most_a_pane, self._most_a_step)
        newest = self.pages.get(self._page_count)
        is_new_page = newest is None or counts.flights + most > newest.rows
        if is_new_page or self._end + len(panes) > state.bursts.rows:
            live = self._tidy(len(panes))
            if is_new_page := is_new_page or self._page_count not in self.pages:
                self._add_page(max(most, live))
        self._end += len(panes)
        admit_bursts(c, state, self._panes.lend(panes.take(panes["row"].argsort())), len(panes), self._end)
        while True:
            page = self.pages[self._page_count]
            self._seeds.reserve(min(most, page.rows))
            place_bursts(c, state, self._seeds, self._end, self._page_count, page.rows, is_new_page)
            for bank in self._lattices.banks:
                spawn_shards(c, state, bank, self._seeds, page)
            # Only more shards than the largest page holds can leave a burst without rows.
            if most <= page.rows or not (exchange.run([]) and counts.unplaced):
                break
            self._add_page(most)
            is_new_page = True
        exchange.assume(waiting=1)
        exchange.is_behind, self._due, self._has_impacts, self._sought_at = True, state.step + 1, True, None

    def _add_page(self, flights: int) -> None:
        page = Table(Flight)
        first = min(_FIRST_FLIGHTS_A_VEHICLE * self._c.vehicle_count, _MOST_FIRST_FLIGHTS)
        page.resize(max(min(max(flights, first), MOST_FLIGHTS_A_PAGE, page.most_rows), self._most_a_pane), 0)
        self._page_count += 1
        self.pages[self._page_count] = page

    def next_due(self) -> int | None:
        """The step of the next impact, or else the one by which every burst is over."""
        if self._sought_at is not None:
            counts = self._exchange.counts
            self._due, self._sought_at = self._sought_at + min(counts.next_impact, max(counts.last_end, 1)), None
            self._has_impacts = counts.next_impact < NEVER
        return self._due

    def report_impacts(self) -> None:
        """At the start of a step."""
        state, due = self._state, self.next_due()
        if due is None or due > state.step:
            return
        self._due = None
        if self._has_impacts or self._exchange.counts.waiting:
            for place, (number, page) in enumerate(self.pages.items()):
                report_impacts(self._c, state, page, number, self._end, not place)
            self._sought_at, self._exchange.is_behind = state.step if self.pages else None, True
        else:
            self._install(Burst.rows(0), 0)

    def bursts(self, vehicles: Array | None = None) -> Array:
        """Those that wait, or have shards now: of every vehicle, or of these."""
        state = self._state
        rows = state.bursts.peek(self._end) if self._end > 1 else Burst.rows(0)
        if vehicles is not None:
            rows = rows.take(np.flatnonzero(marks(self._c.vehicle_count, vehicles)[rows["vehicle"]]))
        is_live = (rows["state"] == BurstState.LIVE) & (state.step - from_stamps(rows["thrown_at"]) < rows["life"])
        rows = rows.take(np.flatnonzero(is_live | (rows["state"] == BurstState.WAITING)))
        return rows.take(np.flatnonzero(rows["epoch"] == state.vehicles.read(rows["vehicle"])["epoch"]))

    def _tidy(self, more: int) -> int:
        """Drop the bursts that are over, and make room for more. Returns how many shards are alive."""
        bursts = self.bursts()
        self._install(bursts, more)
        return int(bursts["count"][bursts["state"] == BurstState.LIVE].sum())

    def _install(self, bursts: Array, more: int) -> None:
        """Make these the only bursts, and link each scene's."""
        state, population = self._state, self._setup.population
        scene, is_waiting = population.local_scene[bursts["vehicle"]], bursts["state"] == BurstState.WAITING
        order, rows = stable_order(scene), np.arange(1, len(bursts) + 1)
        bursts["next"] = 0
        bursts["next"][order[:-1]] = (order[1:] + 1) * (scene[order[1:]] == scene[order[:-1]])
        lists = BurstList.rows(len(population.scenes))
        lists["newest"][scene], lists["oldest"][scene[::-1]] = rows, rows[::-1]
        lists["waiting"][scene[is_waiting][::-1]] = rows[is_waiting][::-1]
        self._end = len(bursts) + 1
        state.bursts.reserve(max(2 * (self._end + more), _LEAST_BURSTS, self._c.vehicle_count // 2))
        state.bursts.load(joined([Burst.rows(1), bursts]))
        state.burst_lists.load(lists)
        self._exchange.expect_reports("shards", state.bursts.rows)
        first_waiting = int(rows[is_waiting].min(initial=self._end))
        self._exchange.set_counts(next_waiting=first_waiting, waiting=int(is_waiting.sum()))
        used = set(bursts["page"][~is_waiting].tolist())
        self.pages = {number: page for number, page in self.pages.items() if number in used}

    def flights(self, bursts: Array) -> Array:
        """The Flight rows of these live bursts, one after another."""
        count = bursts["count"]
        flights, places = Flight.rows(count.sum()), np.cumsum(count) - count
        for number in np.unique(bursts["page"]).tolist():
            own = np.flatnonzero(bursts["page"] == number)
            found = self.pages[number].read(ranges(bursts["first"][own], count[own]))
            if len(own) == len(bursts):
                return found
            words_of(flights).reshape(-1, Flight.words)[ranges(places[own], count[own])] = words_of(found).reshape(
                -1, Flight.words
            )
        return flights

    def saved(self) -> Saved:
        bursts, broken = self.bursts(), joined(self.broken) if self.broken else Report.rows(0)
        yield from fields_of("bursts", Burst, bursts)
        yield from fields_of("flights", Flight, self.flights(bursts[bursts["state"] == BurstState.LIVE]))
        yield from named("broken_panes", {"vehicle": broken["owner"], "pane": broken["unit"], "point": broken["point"]})

    def restore(self, stored: Stored) -> None:
        """After the vehicles."""
        broken = stored.columns("broken_panes")
        if len(vehicle := broken["vehicle"]):
            row = vehicle * self._c.pane_slots + broken["pane"]
            self.broken = [Report.rows(len(row), owner=vehicle, unit=broken["pane"], row=row, point=broken["point"])]
        if not len(bursts := stored.rows("bursts", Burst)):
            return
        live = np.flatnonzero(bursts["state"] == BurstState.LIVE)
        flights, used = stored.rows("flights", Flight, int(bursts["count"][live].sum())), 0
        for own, block in _in_pages(live, bursts["count"][live], flights):
            self._add_page(len(block))
            self.pages[self._page_count].load(block)
            count, used = bursts["count"][own], len(block)
            bursts["page"][own], bursts["first"][own] = self._page_count, np.cumsum(count) - count
        self._install(bursts, 0)
        self._exchange.set_counts(flights=used)
        self._due, self._has_impacts = self._state.step, True


def _in_pages(bursts: Array, counts: Array, flights: Array) -> Iterator[tuple[Array, Array]]:
    """Runs of bursts whose flights fit in a page, each with those flights."""
    edges, most, first = np.r_[0, np.cumsum(counts)], min(MOST_FLIGHTS_A_PAGE, Table(Flight).most_rows), 0
    while first < len(bursts):
        end = max(first + 1, int(np.searchsorted(edges, edges[first] + most, "right")) - 1)
        yield bursts[first:end], flights[edges[first] : edges[end]]
        first = end
