"""A step of motion: find contacts, solve them, move."""

import numpy as np

from crushform_gpu._arrays import Array, distinct, stable_order
from crushform_gpu._engine.bodies import turned
from crushform_gpu._engine.neighbours import Neighbours
from crushform_gpu._engine.stage import Stage
from crushform_gpu._engine.trees import Trees
from crushform_gpu._errors import InputError
from crushform_gpu.kernels.contacts import Contact, ContactCode, find_contacts, join_islands
from crushform_gpu.kernels.memory import Scratch
from crushform_gpu.kernels.motion import WOKE, advance
from crushform_gpu.kernels.rows import Body, Mode
from crushform_gpu.kernels.skin import fit_collision_boxes
from crushform_gpu.kernels.solver import solve_islands

_START_OVERLAP_M = 0.005  # vehicles may start touching, to this depth


class Motion:
    def __init__(self, stage: Stage, neighbours: Neighbours, trees: Trees) -> None:
        self._stage, self._neighbours, self._trees = stage, neighbours, trees
        self._contacts, self._codes = Scratch(Contact.WIDTH), Scratch(ContactCode.WIDTH, np.int32)
        self._armed, self._reports = Scratch(1, np.int32), Scratch(2, np.int32)
        self.awake_count = self._posed_count = 0

    def count_modes(self) -> None:
        """After modes were set from outside a step. Every vehicle that moves is listed, so only the list is read."""
        mode = self._stage.bodies.mode[self._neighbours.listed]
        self.awake_count, self._posed_count = (int(np.count_nonzero(mode == own)) for own in (Mode.AWAKE, Mode.POSED))

    def find_contacts(self, even_asleep: bool = False) -> int:
        stage, neighbours = self._stage, self._neighbours
        neighbours.refresh()
        if not (pairs := neighbours.pair_count):
            return 0
        find_contacts(
            neighbours.pairs.table.data, pairs, stage.bodies.rows.data, stage.bodies.codes.data, stage.definitions.rows,
            self._trees.rows.data, 0 if even_asleep else stage.plan.step_seconds, self._contacts.reserve(pairs),
            self._codes.reserve(pairs), self._contacts.counter, self._armed.reserve(pairs), self._armed.counter,
            even_asleep,
        )  # fmt: skip
        if stage.plan.tree_count:
            self._trees.arm(self._armed.appended()[:, 0])
        return self._contacts.count()

    def solve_contacts(self) -> tuple[Array, Array]:
        """This step's Contact and ContactCode rows, with their impulses, in order of their bodies."""
        stage, bodies = self._stage, self._stage.bodies
        if not (count := self.find_contacts()):
            return np.zeros((0, Contact.WIDTH), np.float32), np.zeros((0, ContactCode.WIDTH), np.int32)
        contacts = self._contacts.table.data
        while True:
            join_islands(contacts, self._codes.reserve(count), count, bodies.codes.data, self._codes.counter)
            if not self._codes.count():
                break
        codes = self._codes.first(count)
        by_pair = np.argsort(pair_keys(codes))
        codes = codes.take(by_pair, axis=0)
        if not codes[:, ContactCode.is_listed].all():
            touched = np.unique(codes[codes[:, ContactCode.is_listed] == 0, :2])
            self._neighbours.enlist(touched[touched < stage.population.count])
        solved = np.flatnonzero(codes[:, ContactCode.island] >= 0)
        if len(solved):
            solved = solved.take(stable_order(codes[solved, ContactCode.island]))
            island = codes[solved, ContactCode.island]
            starts = np.flatnonzero(np.concatenate([[True], island[1:] != island[:-1], [True]])).astype(np.int32)
            solve_islands(
                by_pair[solved].astype(np.int32), starts, contacts, self._codes.table.data, bodies.rows.data,
                bodies.codes.data, stage.definitions.rows, stage.plan.step_seconds,
            )  # fmt: skip
        return self._contacts.first(count).take(by_pair, axis=0), codes

    def advance(self) -> Array:
        """Move the listed vehicles. Returns those that a contact woke."""
        stage, neighbours = self._stage, self._neighbours
        if not (count := len(neighbours.listed)):
            return neighbours.listed
        advance(
            neighbours.listed_on_device(), count, stage.bodies.rows.data, stage.bodies.codes.data,
            stage.definitions.rows, stage.plan.step_seconds, self._reports.reserve(2 * count), self._reports.counter,
        )  # fmt: skip
        neighbours.are_stale |= self._reports.flag()
        reports = self._reports.appended()
        woke, slept = reports[reports[:, 1] == WOKE, 0], reports[reports[:, 1] != WOKE, 0]
        stage.bodies.mode[woke], stage.bodies.mode[slept] = Mode.AWAKE, Mode.ASLEEP
        self.awake_count += len(woke) - len(slept)
        neighbours.park_sleepers(self.awake_count + self._posed_count)
        return woke

    def fit_boxes(self, dented: Array) -> None:
        """Let the collision boxes of driven vehicles follow their dents, or their repair."""
        stage, bodies = self._stage, self._stage.bodies
        dented = distinct(dented[bodies.mode[dented] <= Mode.AWAKE]).astype(np.int32)
        for page, places, starts in stage.lattices.by_page(dented, undented=True):
            fit_collision_boxes(
                page.data, starts, dented[places], bodies.rows.data, bodies.codes.data, bodies.shapes.data,
                stage.definitions.rows, stage.definitions.skin,
            )  # fmt: skip

    def close_up(self, dented: Array) -> None:
        """Fit the boxes of vehicles that have just crashed, and move each into the room that its crush has made.

        The struck face stays where it is, so the crush does not part the pair; and the new box lies inside the old.
        """
        bodies = self._stage.bodies
        dented = distinct(dented)
        before = bodies.rows.read(dented, Body.centre, 2)
        self.fit_boxes(dented)
        rows = bodies.rows.read(dented, 0, Body.centre + 2)
        shift = turned(2 * (before - rows[:, Body.centre :]), rows[:, Body.heading : Body.heading + 2])
        bodies.rows.write(dented, Body.offset, rows[:, Body.offset : Body.offset + 2] + shift)

    def refuse_overlaps(self) -> None:
        """Vehicles that start inside each other, a wall or a trunk are refused by number."""
        stage, population = self._stage, self._stage.population
        self._neighbours.enlist(np.flatnonzero(stage.bodies.mode <= Mode.AWAKE))
        count = self.find_contacts(even_asleep=True)
        codes = self._codes.first(count)[self._contacts.first(count)[:, Contact.gap] < -_START_OVERLAP_M]
        if len(codes):
            first, second = codes[pair_keys(codes).argmin(), :2]
            fixture = (second - population.count) % max(1, stage.bodies.fixture_count)
            other = (
                f"wall {fixture}" if fixture < stage.bodies.wall_count else f"tree {fixture - stage.bodies.wall_count}"
            )
            who = f"vehicle {population.vehicle[first]} and {other}"
            if second < population.count:
                who = f"vehicles {population.vehicle[first]} and {population.vehicle[second]}"
            more = f" ({len(codes):,} pairs overlap in all)" if len(codes) > 1 else ""
            raise InputError(f"{stage.plan.where}: {who} start overlapping in scene {population.scene[first]}{more}")
        self._trees.disarm_all()


def pair_keys(codes: Array) -> Array:
    return (codes[:, ContactCode.a].astype(np.int64) << 32) | codes[:, ContactCode.b]


def solve_apart(stage: Stage, contacts: Array, rows: Array, codes: Array) -> None:
    """Solve contact n alone, between Body rows 2n and 2n + 1, which are the host's copies. Fills in both arrays."""
    count = len(contacts)
    pairs = np.zeros((count, ContactCode.WIDTH), np.int32)
    pairs[:, :2] = np.arange(2 * count).reshape(count, 2)
    rows[:, Body.taken : Body.taken + 3] = contacts[:, Contact.pushes : Contact.pushes + 3] = 0
    order = np.arange(count + 1, dtype=np.int32)
    solve_islands(order, order, contacts, pairs, rows, codes, stage.definitions.rows, stage.plan.step_seconds)
