"""The hits that were applied. They are kept as the kernels left them, and become table rows only when asked for."""

import numpy as np

from crushform_gpu._arrays import Array, Columns, concatenate, order_by, rank_in_run, take
from crushform_gpu._engine.geometry import on_map
from crushform_gpu._engine.ledger import Ledger
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu._engine.stored import Saved, Stored, fields_of, named
from crushform_gpu._tables.columns import SCRAPE_COLUMNS, empty, spread, typed
from crushform_gpu._tables.words import Other
from crushform_gpu.kernels.messages import HitRow
from crushform_gpu.kernels.records import joined

CRASHES_PER_SCENE = 10**9  # a crash's number is its scene x this + its count there, whatever else runs
_MOST_RAW_HITS = 1 << 18  # then they are turned into rows, which are smaller


class HitHistory:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._raw: list[tuple[int, Array]] = []  # batches, each with its step
        self._raw_count = 0
        self._ledger = Ledger()
        # With no history: the batches since `World.step` last ended, and those that it covered.
        self.keeps_last_call = False
        self._recent: list[tuple[int, Array]] = []
        self._last_call: list[tuple[int, Array]] = []
        self._crash_counts = np.zeros(len(setup.population.scenes), np.int64)

    def add(self, step: int, hits: Array) -> None:
        if self._setup.settings.keeps_history:
            if self._raw_count > _MOST_RAW_HITS and self._raw[-1][0] < step:
                self._convert()
            self._raw.append((step, hits))
            self._raw_count += len(hits)
        elif self.keeps_last_call:
            self._recent.append((step, hits))

    @property
    def saving_bytes(self) -> int:
        """What it takes to turn the latest hits into rows, and to join a column of all."""
        return 3 * self._raw_count * HitRow.dtype.itemsize + self._ledger.widest_column_bytes

    def end_call(self) -> None:
        self._last_call, self._recent = self._recent, []

    def shown(self) -> Columns:
        """For a World: all of them; or with no history, those of the last call of `step`, numbered from 0 in it."""
        if self._setup.settings.keeps_history:
            return concatenate(self.blocks())
        last = HitHistory(self._setup)
        last._raw = self._last_call
        return concatenate(last.blocks())

    def blocks(self) -> list[Columns]:
        """By time, then by scene and vehicle, then in the order applied."""
        self._convert()
        return self._ledger.blocks or [empty("hits")]

    def _convert(self) -> None:
        if not self._raw:
            return
        steps, batches = zip(*self._raw, strict=True)
        self._raw, self._raw_count = [], 0
        hits, population, ledger = joined(list(batches)), self._setup.population, self._ledger
        batch, body = np.repeat(np.arange(len(batches)), [len(own) for own in batches]), hits["body"]
        times = np.array([self._setup.seconds(step) for step in steps])
        rows = {"scene": population.scene[body], "vehicle": population.vehicle[body], "time": times[batch]}
        rows |= spread("x_cm y_cm z_cm", hits["point"]) | spread("dx dy dz", hits["direction"])
        rows |= spread("slide_x slide_y slide_z", hits["slide"]) | spread("x_m y_m", on_map(hits))
        rows |= spread("patch_width_cm patch_height_cm", hits["patch"]) | {"depth_cm": hits["depth"]}
        rows |= {name: hits[name] for name in ("delta_v", "press_cm", "kind", "capped", "clock", "total_delta_v")}
        rows |= {"pdof_deg": np.where(hits["clock"], hits["pdof_deg"], np.nan), "scrape_side": hits["scrape_side"]}
        rows |= spread("speed other_speed", hits["speeds"]) | spread(SCRAPE_COLUMNS, hits["scrape"])
        rows |= {"target": hits["target"] + 1, "side": hits["side"] + 1}
        rows = typed("hits", rows | self._other_parties(hits) | {"crash": self._number_crashes(hits, batch)})
        # A step that was only partly made when the rows were last asked for is sorted again with its rest.
        if ledger.blocks and ledger.blocks[-1]["time"][-1] == times[0]:
            rows = concatenate([ledger.blocks.pop(), rows])
        moment = np.cumsum(np.diff(rows["time"], prepend=0) != 0)
        ledger.append(take(rows, order_by(moment, population.bodies(rows["scene"], rows["vehicle"]))))

    def _other_parties(self, hits: Array) -> Columns:
        c, other = self._setup.constants, hits["other"]
        fixture = (other - c.vehicle_count) % max(1, c.fixture_count)
        cases = [other < 0, other < c.vehicle_count, fixture < c.wall_count]
        number = self._setup.population.vehicle.take(other, mode="clip")
        return {
            "other": np.select(cases, [-1, number, fixture], fixture - c.wall_count),
            "other_kind": np.select(cases, [Other.NONE, Other.VEHICLE, Other.WALL], Other.TREE),
        }

    def _number_crashes(self, hits: Array, batch: Array) -> Array:
        numbers, places = np.full(len(hits), -1, np.int64), np.flatnonzero(hits["other"] >= 0)
        population = self._setup.population
        keys = np.stack([population.local_scene[hits["body"][places]], batch[places], *hits["crash"][places].T])
        order = order_by(*keys)
        is_first = np.diff(keys[:, order], prepend=-1).any(axis=0)
        scene = keys[0, order[is_first]]
        counted = self._crash_counts[scene] + rank_in_run(scene)
        self._crash_counts[scene] = counted + 1
        numbers[places[order]] = (population.scenes[scene] * np.int64(CRASHES_PER_SCENE) + counted)[
            np.cumsum(is_first) - 1
        ]
        return numbers

    def saved(self) -> Saved:
        self._convert()
        yield "hits/crash_counts", self._crash_counts
        yield from self._ledger.saved("hits/history")
        for name, batches in (("recent", self._recent), ("last_call", self._last_call)):
            if batches:
                steps, rows = zip(*batches, strict=True)
                yield from named(f"hits/{name}_batches", {"step": steps, "count": [len(own) for own in rows]})
                yield from fields_of(f"hits/{name}", HitRow, joined(list(rows)))

    def restore(self, stored: Stored) -> None:
        stored.under("hits").fill(crash_counts=self._crash_counts)
        self._ledger.restore(stored, "hits/history")
        for name, batches in (("recent", self._recent), ("last_call", self._last_call)):
            if sizes := stored.columns(f"hits/{name}_batches"):
                rows = np.split(stored.rows(f"hits/{name}", HitRow), np.cumsum(sizes["count"])[:-1])
                batches[:] = zip(sizes["step"].tolist(), rows, strict=True)
