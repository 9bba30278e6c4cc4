"""The panes' state machine: intact, cracked, broken."""

import numpy as np

from crushform_gpu._arrays import Array, rank_in_run
from crushform_gpu._engine.device.shards import Shards
from crushform_gpu._engine.results.events import Events
from crushform_gpu._engine.setup.setup import Setup, unit_rows
from crushform_gpu._engine.stored import Saved, Stored, fields_of, named
from crushform_gpu._engine.units.machine import Machine, Transition, chosen
from crushform_gpu._inputs.kinds import Values
from crushform_gpu._tables.words import Cause, Event, Level
from crushform_gpu._text.names import snake_case
from crushform_gpu.kernels.messages import Report, Signal
from crushform_gpu.kernels.panes import place_cracks
from crushform_gpu.kernels.state import Crack, State
from crushform_gpu.kernels.tables import Table

_CRACK, _SHATTER = 1, 2  # bits of a command
_BOTH = _CRACK | _SHATTER
_INTACT, _CRACKED, _WHOLE = [Level.INTACT], [Level.CRACKED], [Level.INTACT, Level.CRACKED]
# fmt: off
_MACHINE = Machine(
    Transition(_INTACT,  Signal.HIT_CRACKS,    Level.CRACKED, Event.PANE_CRACKED, Cause.HIT,          _CRACK),
    Transition(_CRACKED, Signal.HIT_CRACKS,    None,          None,               Cause.NONE,         _CRACK),
    Transition(_WHOLE,   Signal.HIT_BREAKS,    Level.BROKEN,  Event.PANE_BROKEN,  Cause.HIT,          _SHATTER),
    Transition(_INTACT,  Signal.POINT_CRACKS,  Level.CRACKED, Event.PANE_CRACKED, Cause.POINT_DAMAGE, _CRACK),
    Transition(_CRACKED, Signal.POINT_CRACKS,  None,          None,               Cause.NONE,         _CRACK),
    Transition(_WHOLE,   Signal.POINT_BREAKS,  Level.BROKEN,  Event.PANE_BROKEN,  Cause.POINT_DAMAGE, _SHATTER),
    Transition(_WHOLE,   Signal.WORN_OUT,      Level.BROKEN,  Event.PANE_BROKEN,  Cause.COUNT,        _BOTH),
    Transition(_WHOLE,   Signal.FRAME_MEAN,    Level.BROKEN,  Event.PANE_BROKEN,  Cause.FRAME,        _SHATTER),
    Transition(_WHOLE,   Signal.LINK_MEAN,     Level.BROKEN,  Event.PANE_BROKEN,  Cause.LINK,         _SHATTER),
    Transition(_INTACT,  Signal.FRAME_MAX,     Level.CRACKED, Event.PANE_CRACKED, Cause.FRAME,        _CRACK),
    Transition(_INTACT,  Signal.LINK_MAX,      Level.CRACKED, Event.PANE_CRACKED, Cause.LINK,         _CRACK),
    Transition(_WHOLE,   Signal.CHANCE_BREAKS, Level.BROKEN,  Event.PANE_BROKEN,  Cause.CHANCE,       _SHATTER),
    Transition(_INTACT,  Signal.CHANCE_CRACKS, Level.CRACKED, Event.PANE_CRACKED, Cause.CHANCE,       _CRACK),
)
# fmt: on
_RESPONSES = {"intact": Signal.POINT_DAMAGE, "cracked": Signal.POINT_CRACKS, "broken": Signal.POINT_BREAKS}
_MOST_COUNTED = 32000  # cracks; more than any limit


class Glass:
    """A pane's row is its vehicle x the pane slots + its number."""

    def __init__(self, setup: Setup, state: State, events: Events, shards: Shards) -> None:
        self._setup, self._state, self._events, self._shards = setup, state, events, shards
        count, self._commands = setup.population.count * setup.constants.pane_slots, Table(Report)
        self.level, self.cause = np.zeros(count, np.int8), np.zeros(count, np.int8)
        self.hit_cracks = np.zeros(count, np.int16)
        self.read_settings()

    def read_settings(self) -> None:
        self._wears_out = bool(self._setup.settings.cracks_before_break.any())

    def judge(self, reports: Array, turn: int, hit_kinds: Array | None = None) -> Array:
        """Reports in order of their rows, then as they happened. Says which of them did anything.

        `hit_kinds` are those of the hits that caused them, if any is not an impact.
        """
        if hit_kinds is not None:
            self._respond(reports, hit_kinds)
        if self._wears_out:
            self._count_cracks(reports)
        event, cause, command, is_change = _MACHINE.run(self.level, reports)
        self.cause[reports["row"][is_change]] = cause[is_change]
        self._events.emit(turn, reports, event, cause)
        if len(cracks := chosen(reports, command & _CRACK)):
            place_cracks(self._setup.constants, self._state, self._commands.lend(cracks), len(cracks))
        if self._setup.settings.throws_shards and len(broken := chosen(reports, command & _SHATTER)):
            self._shards.queue(broken)
        return command > 0

    def _respond(self, reports: Array, hit_kinds: Array) -> None:
        """Turn point damage into what its kind does to each pane."""
        setup, places = self._setup, np.flatnonzero(reports["signal"] == Signal.POINT_DAMAGE)
        kinds, hit_kinds = setup.population.kind[reports["owner"][places]], hit_kinds[reports["source"][places]]
        cases, which = np.unique(np.stack([kinds, reports["unit"][places], hit_kinds], 1), axis=0, return_inverse=True)
        words = setup.words["hit_kind"]
        signals = [_response(setup.plan.kinds[kind].panes[pane], words[word]) for kind, pane, word in cases.tolist()]
        reports["signal"][places] = np.array(signals, np.int32)[which.ravel()]

    def _count_cracks(self, reports: Array) -> None:
        """Turn the crack that is one too many into WORN_OUT."""
        places = np.flatnonzero(np.isin(reports["signal"], (Signal.HIT_CRACKS, Signal.POINT_CRACKS)))
        cracks, setup = reports.take(places), self._setup
        counts = self.hit_cracks[cracks["row"]] + rank_in_run(cracks["row"]) + 1
        self.hit_cracks[cracks["row"]] = counts.clip(max=_MOST_COUNTED)
        panes = setup.definition[cracks["owner"]] * setup.constants.pane_slots + cracks["unit"]
        limit = setup.settings.cracks_before_break[panes]
        reports["signal"][places[(limit > 0) & (counts >= limit)]] = Signal.WORN_OUT

    def repair(self, vehicles: Array, announce: bool) -> None:
        slots = self._setup.constants.pane_slots
        rows = unit_rows(vehicles, slots)
        rows = rows[self.level[rows] > 0]
        if announce:
            self._events.announce(Event.PANE_REPAIRED, *np.divmod(rows, slots))
        self.level[rows] = self.cause[rows] = self.hit_cracks[rows] = 0

    def _arrays(self) -> dict[str, Array]:
        return {"level": self.level, "cause": self.cause, "hit_cracks": self.hit_cracks}

    def saved(self) -> Saved:
        yield from named("panes", self._arrays())
        yield from fields_of("cracks", Crack, self._state.cracks.peek(self._state.cracks.rows))

    def restore(self, stored: Stored) -> None:
        stored.under("panes").fill(**self._arrays())
        self._state.cracks.load(stored.rows("cracks", Crack, self._state.cracks.rows))


def _response(pane: Values, hit_kind: str) -> Signal:
    responses = {snake_case(name): level for name, level in pane["glass.hit_responses"].items()}
    return _RESPONSES[responses.get(hit_kind, "intact") if pane["glass.takes_point_damage"] else "intact"]
