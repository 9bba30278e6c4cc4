"""The trunks' state machine: upright, felled or bent, down, and up again."""

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._engine.device.exchange import Exchange
from crushform_gpu._engine.results.events import Events
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu._engine.stored import Saved, Stored, fields_of, named
from crushform_gpu._engine.units.alarms import Alarms
from crushform_gpu._engine.units.machine import Machine, Transition
from crushform_gpu._tables.words import Cause, Event
from crushform_gpu.kernels.messages import Signal
from crushform_gpu.kernels.respawn import Spot, check_spots
from crushform_gpu.kernels.state import Phase, State, Trunk
from crushform_gpu.kernels.tables import Table
from crushform_gpu.kernels.trunks import TrunkAction, TrunkCommand, command_trunks, lean_trunks

_ENTER, _YIELD, _LIE, _STAND, _TRY_LATER = range(1, 6)
_DOWN = [Phase.LYING, Phase.LOCKED]
_NOT_DOWN = [phase for phase in Phase if phase not in _DOWN]
# fmt: off
_MACHINE = Machine(
    Transition(Phase,            Signal.TRUNK_HIT,     None,           Event.TREE_HIT,       Cause.NONE, 0),
    Transition([Phase.UPRIGHT],  Signal.FELLED,        Phase.FELLING,  Event.TREE_YIELDED,   Cause.NONE, _YIELD),
    Transition([Phase.UPRIGHT],  Signal.BENT,          Phase.BENDING,  Event.TREE_YIELDED,   Cause.NONE, _YIELD),
    Transition([Phase.FELLING],  Signal.PAST_RELEASE,  Phase.RELEASED, None,                 Cause.NONE, _ENTER),
    Transition([Phase.RELEASED], Signal.LANDED,        Phase.LANDED,   Event.TREE_LANDED,    Cause.NONE, _ENTER),
    Transition([Phase.RELEASED], Signal.LANDED_SOFTLY, Phase.LANDED,   None,                 Cause.NONE, _ENTER),
    Transition([Phase.LANDED],   Signal.RESTED,        Phase.LYING,    Event.TREE_SETTLED,   Cause.NONE, _LIE),
    Transition([Phase.BENDING],  Signal.STOPPED,       Phase.LOCKED,   Event.TREE_SETTLED,   Cause.NONE, _ENTER),
    Transition(_DOWN,            Signal.FREE_TO_RISE,  Phase.UPRIGHT,  Event.TREE_RESPAWNED, Cause.NONE, _STAND),
    Transition(_NOT_DOWN,        Signal.FREE_TO_RISE,  None,           None,                 Cause.NONE, _TRY_LATER),
    Transition(Phase,            Signal.KEPT_DOWN,     None,           None,                 Cause.NONE, _TRY_LATER),
)
# fmt: on


class Trees:
    """A trunk's row is its scene's index x the trees of a scene + its number."""

    def __init__(self, setup: Setup, state: State, exchange: Exchange, events: Events) -> None:
        self._setup, self._state, self._exchange, self._events = setup, state, exchange, events
        count, self._commands, self._spots = state.trunks.rows, Table(TrunkCommand), Table(Spot)
        self.phase = np.zeros(count, np.int8)
        self.is_passable = np.zeros(count, bool)
        self.respawn_count = np.zeros(count, np.int32)
        self.respawned_at = np.zeros(count, np.int64)  # a step
        self.passings, self.respawns = Alarms(count), Alarms(count)
        exchange.expect_reports("trunks", 2 * count)
        self._stand(np.arange(count))

    def in_scenes(self, local_scenes: Array) -> Array:
        count = self._setup.plan.tree_count
        return (local_scenes[:, None] * count + np.arange(count)).ravel()

    def lean(self) -> None:
        if len(self.phase) and self._exchange.may_have(self._exchange.counts.armed):
            lean_trunks(self._setup.constants, self._state)

    def judge(self, reports: Array) -> None:
        """Reports in order of their trunks, then of their signals."""
        settings, trunks = self._setup.settings, reports["row"]
        event, cause, command, _ = _MACHINE.run(self.phase, reports)
        if command.any():
            yielded, lying, risen = trunks[command == _YIELD], trunks[command == _LIE], trunks[command == _STAND]
            is_passable = self.is_passable[lying]
            self._command(np.r_[trunks[command == _ENTER], yielded, lying[is_passable]], TrunkAction.ENTER_PHASE)
            self._command(lying[~is_passable], TrunkAction.LIE_IN_THE_WAY)
            self._set(self.passings, yielded, settings.passing_steps)
            self._set(self.respawns, yielded, settings.respawn_steps)
            self._set(self.respawns, trunks[command == _TRY_LATER], settings.respawn_check_steps)
            self._stand(risen)
            self.respawn_count[risen] += 1
            self.respawned_at[risen], reports["value"][command == _STAND] = self._state.step, self.respawn_count[risen]
        self._events.emit_for_trees(reports, event, cause)

    def _set(self, alarms: Alarms, trunks: Array, delays: Array) -> None:
        if len(trunks):
            steps = delays[self._setup.species(trunks)]
            alarms.set(trunks[steps > 0], self._state.step + steps[steps > 0])

    def _command(self, trunks: Array, action: TrunkAction) -> None:
        if len(trunks):
            rows = TrunkCommand.rows(len(trunks), trunk=trunks, action=action, phase=self.phase[trunks])
            command_trunks(self._setup.constants, self._state, self._commands.lend(rows), len(rows))
            if action in (TrunkAction.STAND, TrunkAction.LIE_IN_THE_WAY):
                self._exchange.assume(pairs_are_stale=1, parked_are_stale=1)

    def _stand(self, trunks: Array) -> None:
        self.phase[trunks], self.is_passable[trunks] = Phase.UPRIGHT, False
        self.passings.cancel(trunks)
        self.respawns.cancel(trunks)
        self._command(trunks, TrunkAction.STAND)

    def reset(self, local_scenes: Array) -> None:
        if len(self.phase):
            trunks = self.in_scenes(local_scenes)
            self.respawn_count[trunks] = 0
            self._stand(trunks)

    def let_vehicles_through(self) -> None:
        if (trunks := self.passings.pop(self._state.step)) is not None:
            self.is_passable[trunks] = True
            self._command(trunks, TrunkAction.LET_THROUGH)

    def check_spots(self, trunks: Array) -> None:
        spots = self._spots.lend(Spot.rows(len(trunks), trunk=trunks))
        check_spots(self._setup.constants, self._state, spots, len(trunks))

    def _arrays(self) -> dict[str, Array]:
        return {"is_passable": self.is_passable, "respawn_count": self.respawn_count, "respawned_at": self.respawned_at}

    def saved(self) -> Saved:
        yield from fields_of("trunks", Trunk, self._state.trunks.first(len(self.phase)))
        yield from named("trees", self._arrays() | {"passes_at": self.passings.due, "respawns_at": self.respawns.due})

    def restore(self, stored: Stored) -> None:
        trunks, trees = stored.rows("trunks", Trunk, len(self.phase)), stored.under("trees")
        self.phase[:], trunks["is_listed"] = trunks["phase"], trunks["attention"] > 0
        trunks["species"] = self._setup.species(np.arange(len(trunks)))
        self._state.trunks.load(trunks)
        self._state.armed.load(np.flatnonzero(trunks["is_listed"]))
        self._exchange.set_counts(armed=int(trunks["is_listed"].sum()))
        trees.fill(**self._arrays())
        self.passings.restore(trees.like("passes_at", self.passings.due))
        self.respawns.restore(trees.like("respawns_at", self.respawns.due))
