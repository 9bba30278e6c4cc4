"""Launching the narrow phase, the solver and the crashes, up to the hits that they end in."""

import numpy as np

from crushform_gpu._arrays import Array, Columns
from crushform_gpu._engine.device.denting import Denting
from crushform_gpu._engine.device.exchange import Exchange, Phase
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu._engine.stored import Saved, Stored, fields_of
from crushform_gpu.kernels.contacts import find_contacts
from crushform_gpu.kernels.crash_hits import make_hits
from crushform_gpu.kernels.crashes import track_crashes
from crushform_gpu.kernels.islands import isolate_contacts, join_islands
from crushform_gpu.kernels.pair_memory import rehash_crashes
from crushform_gpu.kernels.placing import Party, end_logged, touch_logged
from crushform_gpu.kernels.posed_contacts import find_posed_contacts
from crushform_gpu.kernels.records import from_stamps
from crushform_gpu.kernels.solver import solve_islands
from crushform_gpu.kernels.state import Crash, CrashSlot, Stage, State
from crushform_gpu.kernels.tables import Table, Worklist
from crushform_gpu.kernels.whole_blows import finish_blows

LOGGED_AT_ONCE = 1 << 9  # crashes
_LEAST_ROOM = 256


class Collisions:
    def __init__(self, setup: Setup, state: State, exchange: Exchange, denting: Denting) -> None:
        self._c, self._state, self._exchange, self._denting = setup.constants, state, exchange, denting
        self._population, self._parties = setup.population, Table(Party)
        self._claims: Array = np.zeros((0, 2), np.int32)  # the pairs that the next step is to find in a crash
        if self._c.has_neighbours:
            self._reserve_contacts(max(_LEAST_ROOM, self._c.vehicle_count // 2))
            self._new_crash_table(max(_LEAST_ROOM, self._c.vehicle_count // 2))
            self._reserve_hits(max(_LEAST_ROOM, self._c.vehicle_count // 16))

    def _reserve_contacts(self, count: int) -> None:
        state = self._state
        state.contacts.reserve(count)
        state.meetings.reserve(state.contacts.rows * self._c.has_posed)
        state.movers.reserve(2 * state.contacts.rows)
        self._reserve_groups(state.contacts.rows)

    def _reserve_hits(self, count: int) -> None:
        state = self._state
        state.hits.reserve(count)
        state.hit_room = state.hits.rows
        self._reserve_groups(state.hit_room)

    def _reserve_groups(self, count: int) -> None:
        for table in (self._state.unsorted, self._state.members, self._state.groups):
            table.reserve(count)

    def _new_crash_table(self, least_rows: int) -> Table:
        """Returns the old one."""
        state, rows = self._state, 1 << (least_rows - 1).bit_length()
        old, state.crashes, state.crash_slots = state.crashes, Table(Crash, rows), Table(CrashSlot, 2 * rows)
        state.open_crashes = Worklist(rows)
        state.ended.reserve(2 * rows)  # a contact may end its pair's blow and a new one
        return old

    def claim(self, rows: Columns) -> None:
        """Rows of a body and the `other` vehicle of its scene that a simulator says it has collided with."""
        others = rows["body"] - self._population.vehicle[rows["body"]] + rows["other"]
        self._claims = np.concatenate([self._claims, np.sort(np.stack([rows["body"], others], axis=1))], dtype=np.int32)

    def forget_claims(self, vehicles: Array) -> None:
        self._claims = self._claims[~np.isin(self._claims[:, 0], vehicles)]

    @property
    def has_claims(self) -> bool:
        return bool(len(self._claims))

    def contacts(self) -> Phase:
        self._state.claim_count = 0
        if self.has_claims:
            pairs, self._claims = np.unique(self._claims, axis=0), self._claims[:0]
            self._state.claims.load(pairs)
            self._state.claim_count = len(pairs)
        return Phase(self._collide, self._make_room_for_contacts)

    def foresee(self, broad_phase: list[Phase]) -> int:
        """On the CPU, between steps: the most crashes that the next can end. No result changes."""
        c, state, counts = self._c, self._state, self._exchange.counts
        state.hit_room = min(state.hit_room, _LEAST_ROOM)  # so that many more than were foreseen stall, and are checked
        if c.tree_count:  # seeking contacts would arm their trunks
            return int(counts.open_crashes)
        self._exchange.run_unheard(broad_phase)
        state.claim_count = 0
        find_posed_contacts(c, state) if c.has_posed else find_contacts(c, state)
        found, counts.contacts, counts.stall = counts.contacts, 0, 0
        return int(max(found + len(self._claims), counts.open_crashes))

    def _collide(self) -> None:
        c, state, may_have, counts = self._c, self._state, self._exchange.may_have, self._exchange.counts
        if may_have(counts.pairs + state.claim_count):
            find_posed_contacts(c, state) if c.has_posed else find_contacts(c, state)
        if may_have(counts.contacts):
            join_islands(c, state)
            if may_have(counts.groups):
                solve_islands(c, state, True)
            if c.has_posed and may_have(counts.posed_contacts):
                isolate_contacts(c, state, False)
                solve_islands(c, state, False)
                finish_blows(c, state)
        self._track()

    def _track(self, cuts_short: bool = False) -> None:
        if self._exchange.may_have(self._exchange.counts.contacts + self._exchange.counts.open_crashes):
            track_crashes(self._c, self._state, cuts_short)

    def open_crashes(self, cuts_short: bool) -> Phase:
        """In place of `contacts`, when nothing moves or the run ends."""
        return Phase(lambda: self._track(cuts_short))

    def _make_room_for_contacts(self) -> None:
        state, counts = self._state, self._exchange.counts
        contacts = counts.contacts
        self._reserve_contacts(contacts)
        if counts.crashes + contacts > state.crashes.rows:  # most of them may be out of date
            self._rehash(self._new_crash_table(state.crashes.rows), counts.crashes)
            if (wanted := 2 * ((kept := self._crash_count()) + contacts)) > state.crashes.rows:
                self._rehash(self._new_crash_table(wanted), kept)

    def _crash_count(self) -> int:
        return int(self._state.counts.first(1)["crashes"][0])

    def _rehash(self, old: Table, count: int) -> None:
        rehash_crashes(self._c, self._state, old, count)

    def hits(self, is_logged: bool = False) -> Phase:
        """The hits of the crashes that have ended, with their dents."""
        counts = self._exchange.counts

        def launch() -> None:
            if self._exchange.may_have(counts.ended):
                self._denting.reserve(self._state.hit_room)
                make_hits(self._c, self._state, is_logged)
                self._denting.draw(self._state.hits)
                self._denting.dent(self._state.hits, not is_logged)

        return Phase(launch, lambda: self._reserve_hits(3 * counts.ended + counts.scrapes))

    def solve_logged(self, parties: Array) -> None:
        """Party rows, two for each of a log's crashes at its first touch. Those that push are then `ended`."""
        c, state, count = self._c, self._state, len(parties) // 2
        self._reserve_contacts(count)
        self._reserve_hits(4 * count)
        state.ended.reserve(count)
        touch_logged(c, state, self._parties.lend(parties), count)
        isolate_contacts(c, state, True)
        solve_islands(c, state, False)
        finish_blows(c, state)
        end_logged(c, state, self._parties)

    def saved(self) -> Saved:
        state = self._state
        rows = state.crashes.peek(self._crash_count())
        generation = state.bodies.read(rows["a"])["generation"] + state.bodies.read(rows["b"])["generation"]
        is_recent = (rows["stage"] != Stage.OVER) | (state.step - from_stamps(rows["touched"]) <= self._c.parting_steps)
        rows = rows[is_recent & (rows["generation"] == generation)]
        yield from fields_of("crashes", Crash, rows[np.lexsort((rows["b"], rows["a"]))])
        if self.has_claims:
            yield "claims/pairs", self._claims

    def restore(self, stored: Stored) -> None:
        """After the bodies."""
        self._claims = stored.columns("claims").get("pairs", self._claims)
        if len(rows := stored.rows("crashes", Crash)):
            self._new_crash_table(max(2 * len(rows), self._state.crashes.rows))
            self._rehash(Table.of(Crash, rows), len(rows))
