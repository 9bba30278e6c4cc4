"""Which of a world's bodies each of a simulator's ids has."""

from collections.abc import Hashable, Mapping
from itertools import repeat

import numpy as np

from crushform_gpu._arrays import Array, marks, rank_in_run, stable_order
from crushform_gpu._errors import InputError

Key = tuple[int, Hashable]  # a scene and an id
_FREE = -1


class Slots:
    """Every scene has so many of each model. A damaged vehicle that has left keeps its slot until that is needed."""

    def __init__(self, scenes: int, counts: Mapping[str, int]) -> None:
        self._counts, self.models, self.width = dict(counts), list(counts), sum(counts.values())
        self.model = np.tile(np.repeat(np.arange(len(counts)), list(counts.values())), scenes)
        self._pool = np.arange(scenes).repeat(self.width) * len(counts) + self.model
        self.owner = np.full(len(self.model), None, object)
        self._seen = np.full(len(self.model), _FREE)  # the last tick in which its owner was present
        self._tick = 0
        self._body_of: dict[Key, int] = {}
        self._last_ids, self._last_bodies = np.zeros(0, object), np.zeros(0, int)

    def of_keys(self, keys: list[Key]) -> Array:
        """-1 for one that has no slot."""
        try:
            return np.fromiter(map(self._body_of.get, keys, repeat(-1)), int, len(keys))
        except TypeError as error:
            raise InputError(f"an id must be hashable: {error}") from None

    def find(self, scene: Array, ids: Array, present: Array) -> Array:
        """The same for a tick's rows. An id that stands where it stood in the last is not looked up."""
        bodies = np.full(len(ids), -1)
        if (ids.shape, ids.dtype) == (self._last_ids.shape, self._last_ids.dtype):
            bodies = np.where(present & (ids == self._last_ids), self._last_bodies, -1)
        if (sought := present & (bodies < 0)).any():
            keys = _keys(scene[sought], ids[sought])
            bodies[sought] = self.of_keys(keys)
            if (ids[sought] != ids[sought]).any():
                raise InputError("an id is NaN; give padded rows present=False")
            if len(set(keys)) < len(keys) or np.bincount(bodies[bodies >= 0]).max(initial=0) > 1:
                _refuse_repeat(_keys(scene[present], ids[present]))
        return bodies

    def choose(self, scene: Array, model: Array, in_use: Array) -> Array:
        """Bodies for newcomers: free ones, then those whose owners left longest ago. It changes nothing."""
        pool = scene * len(self.models) + model
        order = stable_order(pool)
        pool, rank = pool[order], rank_in_run(pool[order])
        offered = np.flatnonzero(self._seen == _FREE)
        if self._run_short(offered, pool, rank).any():
            offered = np.flatnonzero(~marks(len(self._seen), in_use))
            offered = offered[np.lexsort((self._seen[offered], self._pool[offered]))]
            if (is_short := self._run_short(offered, pool, rank)).any():
                full_scene, full_model = divmod(int(pool[is_short][0]), len(self.models))
                name = self.models[full_model]
                raise InputError(
                    f"scene {full_scene} has more vehicles of model {name!r} at once than its {self._counts[name]} "
                    "slots; give more in `slots`. This tick was not taken, and all before it can still be read"
                )
        bodies = np.empty(len(order), int)
        bodies[order] = offered[np.searchsorted(self._pool[offered], pool) + rank]
        return bodies

    def _run_short(self, offered: Array, pool: Array, rank: Array) -> Array:
        return rank >= np.bincount(self._pool[offered], minlength=self._pool[-1] + 1)[pool]

    def are_owned(self, bodies: Array) -> Array:
        return self._seen[bodies] != _FREE

    def give(self, bodies: Array, ids: Array) -> None:
        self.take_back(bodies)
        self.owner[bodies] = ids
        self._body_of.update(zip(_keys(bodies // self.width, ids), bodies.tolist(), strict=True))

    def note_tick(self, ids: Array, bodies: Array) -> None:
        """All of its rows, with -1 for those that are not present."""
        self._tick += 1
        self._seen[bodies[bodies >= 0]] = self._tick
        self._last_ids, self._last_bodies = ids.copy(), bodies

    @property
    def present(self) -> Array:
        return self._last_bodies[self._last_bodies >= 0]

    def take_back(self, bodies: Array) -> None:
        if len(bodies := bodies[self.are_owned(bodies)]):
            for key in _keys(bodies // self.width, self.owner[bodies]):
                del self._body_of[key]
            self.owner[bodies], self._seen[bodies] = None, _FREE
            self._last_bodies = np.where(self.are_owned(self._last_bodies), self._last_bodies, -1)


def _keys(scene: Array, ids: Array) -> list[Key]:
    return list(zip(scene.tolist(), ids.tolist(), strict=True))


def _refuse_repeat(keys: list[Key]) -> None:
    seen: set[Key] = set()
    for key in keys:
        if key in seen:
            raise InputError(f"id {key[1]!r} comes twice in scene {key[0]}; give padded rows present=False")
        seen.add(key)
