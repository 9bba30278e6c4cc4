"""A state machine as one table of transitions, looked up for all of a step's reports at once."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._tables.words import Cause, Event
from crushform_gpu.kernels.messages import Signal

_STATES = 8  # at most, in any machine
NO_EVENT = -1


class Transition(NamedTuple):
    """A signal that finds a unit in a state with no transition for it does nothing."""

    before: Iterable[IntEnum]
    signal: Signal
    after: IntEnum | None  # None: as it is
    event: Event | None
    cause: Cause
    command: int  # for the device; 0: none


class Outcomes(NamedTuple):
    """A row for each report."""

    event: Array
    cause: Array
    command: Array
    is_change: Array


class Machine:
    def __init__(self, *transitions: Transition) -> None:
        # By signal, then state.
        shape = len(Signal), _STATES
        after = np.tile(np.arange(_STATES, dtype=np.int8), (len(Signal), 1))
        event, cause, command = np.full(shape, NO_EVENT, np.int8), np.zeros(shape, np.int8), np.zeros(shape, np.int8)
        for rule in transitions:
            for state in rule.before:
                entry = rule.signal, state
                after[entry] = state if rule.after is None else rule.after
                event[entry] = NO_EVENT if rule.event is None else rule.event
                cause[entry], command[entry] = rule.cause, rule.command
        self._after, self._event, self._cause, self._command = (own.ravel() for own in (after, event, cause, command))

    def run(self, states: Array, reports: Array) -> Outcomes:
        """Step the units' `states` through reports that are in order of their rows.

        A unit that comes twice only rises through its states, so a running maximum is what each report finds.
        """
        rows, entries = reports["row"].astype(np.int64), reports["signal"] * _STATES
        before, base = states.take(rows), rows * _STATES
        reached = np.maximum.accumulate(base + self._after.take(entries + before))
        before[1:] = np.maximum(before[1:], reached[:-1] - base[1:])
        entries += before
        states[rows] = after = self._after.take(entries)
        return Outcomes(
            self._event.take(entries), self._cause.take(entries), self._command.take(entries), after != before
        )


def chosen(reports: Array, mask: Array) -> Array:
    return reports.take(mask.nonzero()[0])
