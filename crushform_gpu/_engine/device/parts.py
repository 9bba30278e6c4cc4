"""Launching what loose parts do, and reading where the lost ones are."""

import numpy as np

from crushform_gpu._arrays import Array, Columns
from crushform_gpu._engine.device.exchange import Exchange
from crushform_gpu._engine.device.flights import whereabouts
from crushform_gpu._engine.device.lattices import Lattices
from crushform_gpu._engine.geometry import on_map
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu._engine.stored import Saved, Stored, fields_of
from crushform_gpu._tables.words import Fate
from crushform_gpu.kernels.constants import Ground
from crushform_gpu.kernels.lattice import CHANNELS
from crushform_gpu.kernels.lost_parts import BOUNCE, FRICTION, command_parts, locate_held_parts, release_parts
from crushform_gpu.kernels.messages import Report
from crushform_gpu.kernels.readings import NodeBlock
from crushform_gpu.kernels.records import from_stamps
from crushform_gpu.kernels.state import Flight, LostPart, PartRow, PartState, State
from crushform_gpu.kernels.swing import sift_swinging, swing_parts
from crushform_gpu.kernels.tables import Table
from crushform_gpu.kernels.views import LANES

_NEVER = 1e30
_FEW = 1024
_RESTORED_WORDS = 1 << 22  # of lattices at a time


class Parts:
    """A part's row is its vehicle x the part slots + its number."""

    def __init__(self, setup: Setup, state: State, exchange: Exchange, lattices: Lattices) -> None:
        self._setup, self._c, self._state = setup, setup.constants, state
        self._exchange, self._lattices, self._commands = exchange, lattices, Table(Report)
        self._most_loose = 0  # bounds how many have ever swung
        self._sifted = 0  # the length of their list when it was last sifted

    def _expect_swings(self, count: int) -> None:
        self._most_loose = min(self._most_loose + count, self._state.parts.rows)
        self._exchange.expect_reports("swings", 2 * self._most_loose)

    def _reserve_lost(self, count: int) -> None:
        lattices, lost = self._lattices, self._state.lost_parts
        lattices.most_lost_parts = min(lattices.most_lost_parts + count, self._state.parts.rows)
        lost.reserve(max(lattices.most_lost_parts, self._c.vehicle_count // 8) + 1, lost.rows)
        lattices.reserve(0)

    def command(self, reports: Array, states: Array) -> None:
        """Have the parts of these reports, which are in order of their rows, swing or come off. It changes them."""
        held = int(np.count_nonzero(states == PartState.HELD.value))
        if held:
            self._reserve_lost(held)
            self._exchange.assume(held=1)
        if held < len(states):
            self._expect_swings(len(states) - held)
            self._exchange.assume(moving_parts=1)
        reports["signal"] = states
        self._commands.lend(reports)
        for bank in self._lattices.banks:
            command_parts(self._c, self._state, bank, self._commands, len(reports))

    @property
    def may_swing(self) -> bool:
        return bool(self._most_loose) and self._exchange.may_have(self._exchange.counts.moving_parts)

    def swing(self) -> None:
        if self.may_swing:
            swing_parts(self._c, self._state)

    def end_step(self) -> None:
        counts = self._exchange.counts
        if counts.held:
            release_parts(self._c, self._state)
        # Once a quarter of the list has stopped, or half has come since it was last put in order.
        is_jumbled = 2 * (counts.swinging - self._sifted) > counts.swinging + _FEW
        if is_jumbled or 4 * (counts.swinging - counts.moving_parts) > counts.swinging + _FEW:
            sift_swinging(self._c, self._state, is_jumbled and counts.moving_parts > self._c.vehicle_count // 16)
            self._sifted = counts.moving_parts if is_jumbled else min(self._sifted, counts.moving_parts)

    def lost(self, rows: Array) -> Array:
        """The LostPart rows of these detached parts."""
        return self._state.lost_parts.read(self._state.parts.read(rows)["lost"])

    def whereabouts(self, rows: Array) -> Columns:
        """Of detached parts: phase, position_m (n, 3), rotation, centre_cm in the body, and the step of the loss."""
        c, state = self._c, self._state
        if (is_held := state.parts.read(rows)["state"] == PartState.HELD).any():
            locate_held_parts(c, state)
        lost, (vehicle, part) = self.lost(rows), np.divmod(rows, c.part_slots)
        hinges = c.hinges.read(self._setup.definition[vehicle] * c.part_slots + part)
        grounds = Ground.rows(
            len(rows), lifetime_seconds=_NEVER, bounce=BOUNCE, friction=FRICTION,
            rest_seconds=hinges["detached_lifetime"], sink_seconds=hinges["detached_sink_time"],
        )  # fmt: skip
        flights = Flight.rows(len(rows), **{name: lost[name] for name in Flight.fields})
        found = whereabouts(flights, grounds, (state.step - from_stamps(lost["thrown_at"])).clip(0) * c.step_seconds)
        position, rotation = (np.where(is_held[:, None], lost[name], found[name]) for name in ("position", "rotation"))
        return {
            "phase": np.where(is_held, Fate.HELD, Fate.FALLING + found["state"]),
            "position_m": np.pad(on_map(lost), ((0, 0), (0, 1))) + position,
            "rotation": rotation,
            "step": from_stamps(lost["lost_at"]),
            "centre_cm": (lost["low"] + lost["high"]) / 2,
        }

    def shapes(self, rows: Array, since_step: int = 0) -> Columns:
        """Rows of scene, vehicle, part, first_node, node_count and values, for those lost from that step on."""
        lost, population = self.lost(rows), self._setup.population
        if not len(lost := lost[from_stamps(lost["lost_at"]) >= since_step]):
            return {}
        vehicle, part = np.divmod(lost["part"], self._c.part_slots)
        shapes = self._lattices.part_shapes[population.kind[vehicle], part]
        first, count = shapes["first_node"], shapes["node_count"]
        blocks = NodeBlock.rows(len(lost), vehicle=vehicle, directory=lost["directory"], first=first, count=count)
        width = -(-int(self._lattices.part_shapes["node_count"].prod(axis=-1).max()) * CHANNELS // LANES) * LANES
        values = self._lattices.read_blocks(blocks, np.zeros((len(lost), width), np.float32))
        owner = {
            "scene": population.scene[vehicle],
            "vehicle": population.vehicle[vehicle],
            "part": part.astype(np.int16),
        }
        return owner | {"first_node": first, "node_count": count, "values": values}

    def saved(self) -> Saved:
        parts = self._state.parts.peek(self._state.parts.rows)
        yield from fields_of("parts", PartRow, parts)
        rows = np.flatnonzero(parts["state"] >= PartState.HELD)
        if (parts["state"] == PartState.HELD).any():  # so that what is stored does not depend on what was read before
            locate_held_parts(self._c, self._state)
        yield from fields_of("lost_parts", LostPart, self.lost(rows))
        yield "lost_parts/shape", self.shapes(rows).get("values", np.zeros((0, 0), np.float32))

    def restore(self, stored: Stored) -> None:
        state, parts, lost = (
            self._state,
            stored.rows("parts", PartRow, self._state.parts.rows),
            stored.rows("lost_parts", LostPart),
        )
        self._expect_swings(int(np.count_nonzero(parts["state"] == PartState.SWINGING)))
        parts["is_listed"], parts["lost"][lost["part"]] = parts["is_moving"], np.arange(len(lost)) + 1
        lost["is_listed"] = parts["state"][lost["part"]] == PartState.HELD
        moving, held = np.flatnonzero(parts["is_moving"]), np.flatnonzero(lost["is_listed"]) + 1
        state.parts.load(parts)
        state.swinging.load(moving)
        state.held.load(held)
        self._exchange.set_counts(swinging=len(moving), moving_parts=len(moving), held=len(held), lost_parts=len(lost))
        if len(lost):
            self._reserve_lost(len(lost))
            lost["directory"] = self._lattices.new_directories(lost["part"] // self._c.part_slots, of_parts=True)
            state.lost_parts.write(np.arange(len(lost)) + 1, lost)
            self._restore_shapes(lost, stored["lost_parts/shape"])

    def _restore_shapes(self, lost: Array, values: Array) -> None:
        vehicle, part = np.divmod(lost["part"], self._c.part_slots)
        kinds = self._setup.population.kind[vehicle]
        for kind, number in np.unique(np.stack([kinds, part], axis=1), axis=0).tolist():
            shape, resolution = self._lattices.part_shapes[kind, number], self._setup.plan.kinds[kind].layout.resolution
            cells = [
                slice(first, first + count)
                for first, count in zip(shape["first_node"], shape["node_count"], strict=True)
            ]
            own = np.flatnonzero((kinds == kind) & (part == number))
            for rows in np.array_split(own, 1 + len(own) * int(np.prod(resolution)) * CHANNELS // _RESTORED_WORDS):
                lattices = np.zeros((len(rows), *resolution, CHANNELS), np.float32)
                block = lattices[:, *cells]
                block[...] = values[rows, : shape["node_count"].prod() * CHANNELS].reshape(block.shape)
                self._lattices.write(vehicle[rows], lost["directory"][rows], lattices, of_parts=True)
