"""From contacts to hits. One crash is one hit: a pair's impulse is summed from first touch until it stops closing."""

import numpy as np

from crushform_gpu._arrays import Array, Columns, concatenate, rank_in_run, take
from crushform_gpu._engine.motion import pair_keys, solve_apart
from crushform_gpu._engine.stage import Stage
from crushform_gpu._engine.state import Stateful, marks
from crushform_gpu._engine.trees import Trees
from crushform_gpu._tables.words import Other
from crushform_gpu.kernels.contacts import Contact, ContactCode
from crushform_gpu.kernels.rows import Body
from crushform_gpu.kernels.trunks import STRIKE_HEIGHT_M

LONGEST_CRASH_SECONDS = 0.15
CRASHES_PER_SCENE = 10**9  # a crash's number is its scene x this + its count there, whatever else runs
_LEAST_APPROACH = 0.25  # [m/s] a slower touch is leaning
_LEAST_SHOVE = 1.0  # [m/s] in one step: a pair that was leaning has been rammed
# Crush opens a gap, and so do a posed vehicle's jumps. A pair that closes it again this soon and this slowly is still
# leaning: else a driver who stays on the throttle would dent, gain a run-up and hit again without end.
_PARTING_SECONDS, _LEAST_RETURN = 0.75, 2.0  # and [m/s]
_STOPPED_CLOSING = 0.05  # [m/s]
_END_HEIGHT_SHARE = 0.62  # of a vehicle's height that its front or rear strikes with: up to the hood


def _no_crashes() -> Columns:
    contact = np.zeros((0, Contact.WIDTH), np.float32)
    return {
        "key": np.zeros(0, np.int64),
        "steps_left": np.zeros(0, np.float32),
        "impulse": np.zeros(0),
        "contact": contact,
    }


def _find(sorted_keys: Array, keys: Array) -> tuple[Array, Array]:
    if not len(sorted_keys):
        return np.zeros(len(keys), int), np.zeros(len(keys), bool)
    places = np.minimum(np.searchsorted(sorted_keys, keys), len(sorted_keys) - 1)
    return places, sorted_keys[places] == keys


class Crashes(Stateful):
    STATE = ("open", "spent", "counts")

    def __init__(self, stage: Stage, trees: Trees) -> None:
        self._stage, self._trees = stage, trees
        self.open = _no_crashes()  # by key; `contact` is that of the step with the greatest impulse
        # Pairs that have crashed, by key, and the step in which each last touched.
        self.spent = {"key": np.zeros(0, np.int64), "touched": np.zeros(0, np.int64)}
        self._parting = int(stage.plan.steps_in(_PARTING_SECONDS))
        self.counts = np.zeros(len(stage.population.scenes), np.int64)
        self._longest = LONGEST_CRASH_SECONDS / stage.plan.step_seconds
        self._bumper_cm = np.array([kind.model.bumper_height_cm for kind in stage.plan.kinds])
        self._fixture_cm = np.r_[[wall.height_m * 100 for wall in stage.plan.scenario.wall], 2 * trees.radius_m * 100]

    @property
    def are_pending(self) -> bool:
        return bool(len(self.open["key"]))

    def update(self, contacts: Array, codes: Array) -> Columns | None:
        """Take in a step's contacts, in order of their keys. Returns the hits of the crashes that have ended."""
        if not len(contacts) and not self.are_pending:
            return None
        keys, posed = pair_keys(codes), codes[:, ContactCode.is_posed]
        least_approach = self._least_approach(keys, codes)
        if posed.any():
            is_first = (posed == 1) & (contacts[:, Contact.approach] > least_approach)
            self._solve_posed(contacts, codes, np.flatnonzero(is_first))
            contacts[(posed > 0) & ~is_first, Contact.impulse] = 0
        impulse = contacts[:, Contact.impulse]
        has_stopped = (contacts[:, Contact.closing] <= _STOPPED_CLOSING) | (posed > 0)
        places, is_open = _find(self.open["key"], keys)
        share = self.open["steps_left"].clip(max=1)  # of this step's impulse, so that the step's length matters little
        self.open["steps_left"] -= 1
        is_over = self.open["steps_left"] <= 0
        if is_open.any():
            rows, places = np.flatnonzero(is_open), places[is_open]
            self.open["impulse"][places] += impulse[rows] * share[places]
            is_over[places] |= has_stopped[rows]
            is_stronger = impulse[rows] > self.open["contact"][places, Contact.impulse]
            self.open["contact"][places[is_stronger]] = contacts[rows[is_stronger]]
        # A pair that was leaning has been rammed if another contact of its island is a crash.
        approach = contacts[:, Contact.approach]
        is_struck = approach > least_approach
        is_shaken = (approach <= _LEAST_APPROACH) & (
            contacts[:, Contact.shock] > np.minimum(least_approach, _LEAST_RETURN)
        )
        new = np.flatnonzero((is_struck | is_shaken) & ~is_open & (impulse > 0))
        if len(new):
            give = self._stage.bodies.rows.column(codes[new, :2].ravel(), Body.inverse_mass)
            new = new[is_struck[new] | (impulse[new] * np.maximum(give[::2], give[1::2]) > _LEAST_SHOVE)]
            begun = {"key": keys[new], "impulse": impulse[new], "contact": contacts[new]}
            joined = concatenate([self.open, begun | {"steps_left": contacts[new, Contact.time] + self._longest}])
            order = np.argsort(joined["key"])
            self.open.update(take(joined, order))
            is_over = np.concatenate([is_over, has_stopped[new]])[order]
            self._trees.note_pushers(codes[new, ContactCode.a], codes[new, ContactCode.b])
        return self._end(is_over)

    def _least_approach(self, keys: Array, codes: Array) -> Array:
        """[m/s] what each contact needs to begin a crash. Notes that the spent pairs among them still touch."""
        least, step = np.full(len(keys), _LEAST_APPROACH, np.float32), self._stage.step
        places, is_spent = _find(self.spent["key"], keys)
        # Where nothing yields, only pairs that were apart are reported at all.
        rows = np.flatnonzero(is_spent & (codes[:, ContactCode.island] >= 0))
        since = step - self.spent["touched"][places[rows]]
        rows, since = rows[since <= self._parting], since[since <= self._parting]
        least[rows] = np.where(since > 1, _LEAST_RETURN, np.inf)
        self.spent["touched"][places[rows]] = step
        return least

    def cut_short(self) -> Columns | None:
        """The hits of the crashes that are still under way, with the impulse that they have had so far."""
        return self._end(np.ones(len(self.open["key"]), bool))

    def _end(self, is_over: Array) -> Columns | None:
        if not is_over.any():
            return None
        ended, step = take(self.open, is_over), self._stage.step
        self.open.update(take(self.open, ~is_over))
        is_kept = (step - self.spent["touched"] <= self._parting) & ~_find(ended["key"], self.spent["key"])[1]
        spent = {"key": ended["key"], "touched": np.full(len(ended["key"]), step)}
        spent = concatenate([take(self.spent, is_kept), spent])
        self.spent.update(take(spent, np.argsort(spent["key"], kind="stable")))
        pairs = np.stack([ended["key"] >> 32, ended["key"] & 0xFFFFFFFF], axis=1).astype(np.int32)
        return self.hits_of(pairs, ended["impulse"], ended["contact"])

    def _solve_posed(self, contacts: Array, codes: Array, rows: Array) -> None:
        """Give a posed vehicle's first touches the impulses that they would have had, were it free."""
        if not len(rows):
            return
        bodies, pairs, touches = self._stage.bodies, codes[rows, :2], contacts[rows]
        is_vehicle = pairs[:, 1] < self._stage.population.count
        is_trunk = ~is_vehicle & (touches[:, Contact.yields + 1] > 0)
        touches[:, Contact.yields], touches[:, Contact.yields + 1] = 1, is_vehicle | is_trunk
        copies = bodies.rows.read(pairs.ravel())
        solve_apart(self._stage, touches, copies, bodies.codes.read(pairs.ravel()))
        contacts[rows] = touches
        if is_trunk.any():
            trunks, which = np.unique(pairs[is_trunk, 1], return_inverse=True)
            taken = bodies.rows.read(trunks, Body.taken, 2)
            np.add.at(taken, which, copies[1::2][is_trunk, Body.taken : Body.taken + 2])
            bodies.rows.write(trunks, Body.taken, taken)

    def hits_of(self, pairs: Array, impulse: Array, contacts: Array) -> Columns:
        """A hit for each vehicle in these crashes, which are in order of their scenes."""
        stage, population = self._stage, self._stage.population
        scene = population.local_scene[pairs[:, 0]]
        number = self.counts[scene] + rank_in_run(scene)
        self.counts[scene] = number + 1
        parties = np.flatnonzero(pairs.ravel() < population.count)
        crash = parties >> 1
        body, other = pairs.ravel()[parties], pairs.ravel()[parties ^ 1]
        point = contacts[:, Contact.point_a : Contact.point_a + 4].reshape(-1, 2)[parties] * 100
        pushes = contacts[:, Contact.push_a : Contact.push_a + 4].reshape(-1, 2)
        push, width = pushes[parties], contacts[crash, Contact.patch_width] * 100

        is_vehicle = other < population.count
        fixture = (other - population.count) % max(1, stage.bodies.fixture_count)
        is_wall = ~is_vehicle & (fixture < stage.bodies.wall_count)
        scale, partner = stage.bodies.scale(body), np.where(is_vehicle, other, body)
        partner_scale = stage.bodies.scale(partner)[:, 2]
        top = stage.bodies.box_cm[population.kind[partner], 1, 2] * partner_scale
        top *= np.where(np.abs(pushes[parties ^ 1, 0]) > np.abs(pushes[parties ^ 1, 1]), _END_HEIGHT_SHARE, 1)
        if not is_vehicle.all():
            top[~is_vehicle] = self._fixture_cm[fixture[~is_vehicle]]
        own_top = stage.bodies.box_cm[population.kind[body], 1, 2] * scale[:, 2]
        top = np.minimum(top, own_top)
        strike = np.where(
            is_vehicle | is_wall, self._bumper_cm[population.kind[partner]] * partner_scale, STRIKE_HEIGHT_M * 100
        )
        height = np.where(width > 0, top / 2, np.minimum(strike, own_top))
        slide = np.stack([push[:, 1], -push[:, 0], np.zeros(len(body))], axis=1) * contacts[crash, Contact.slide, None]
        return {
            "body": body,
            "delta_v": impulse[crash] * stage.bodies.rows.column(body, Body.inverse_mass),
            "point": np.column_stack([self._on_skin(body, point / scale[:, :2], push) * scale[:, :2], height]),
            "direction": np.pad(push, ((0, 0), (0, 1))),
            "slide": slide,
            "patch": np.stack([width, top * (width > 0)], axis=1),
            "crash": (population.scenes[scene].astype(np.int64) * CRASHES_PER_SCENE + number)[crash],
            "other": np.where(
                is_vehicle, population.vehicle[partner], np.where(is_wall, fixture, fixture - stage.bodies.wall_count)
            ),
            "other_kind": np.where(is_vehicle, Other.VEHICLE, np.where(is_wall, Other.WALL, Other.TREE)),
        }

    def _on_skin(self, body: Array, point: Array, push: Array) -> Array:
        """From the collision box to the undamaged skin behind it, at bumper or sill height; unscaled cm."""
        is_end = np.abs(push[:, 0]) >= np.abs(push[:, 1])
        side = np.where(is_end, push[:, 0] > 0, 2 + (push[:, 1] > 0))
        profile = self._stage.of_kind(self._stage.definitions.profile_points, body, side)
        rows, across = np.arange(len(body)), is_end.astype(int)
        first, last = profile[rows, 0, across], profile[rows, -1, across]
        share = ((point[rows, across] - first) / (last - first)).clip(0, 1)
        skin = profile[rows, np.rint(share * (profile.shape[1] - 1)).astype(int), :2]
        skin[rows, across] = first + share * (last - first)
        return skin

    def forget(self, bodies: Array) -> None:
        if len(bodies):
            is_chosen = marks(self._stage.bodies.count, bodies)
            for pairs in (self.open, self.spent):
                pairs.update(take(pairs, ~(is_chosen[pairs["key"] >> 32] | is_chosen[pairs["key"] & 0xFFFFFFFF])))
