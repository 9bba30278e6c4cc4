"""What each vehicle's hits add up to. A step only notes them; they are added up when somebody asks."""

import numpy as np

from crushform_gpu._arrays import Array, Columns, concatenate, marks, take
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu._engine.stored import Saved, Stored, named
from crushform_gpu._tables.injury import InjuryCurves
from crushform_gpu.kernels.messages import Outcome
from crushform_gpu.kernels.records import joined

_MOST_NOTED = 1 << 18  # hits


class HitTotals:
    def __init__(self, setup: Setup) -> None:
        self._population, count = setup.population, setup.population.count
        self._injuries = InjuryCurves([kind.values["profile.injury_curves"] for kind in setup.plan.kinds])
        self._noted: list[Array] = []
        self._noted_count = 0
        self._totals: Columns = {
            "count": np.zeros(count, np.int32),  # since the last repair, as are the next four
            "max_delta_v": np.zeros(count, np.float32),
            "hardest": np.zeros(count, np.int8),  # that hit's side code x 16 + its clock hour
            "injury_risk": np.zeros(count, np.float32),  # the greatest of any of its hits
            "is_dented": np.zeros(count, bool),
            "version": np.zeros(count, np.int32),  # counts changes of its lattice
        }
        self._tally = {"hits_applied": 0, "hits_capped": 0}
        # Blocks of body and delta_v: of the hits since `World.step` last ended, and of those that it covered.
        self.keeps_recent = False
        self._recent: list[Columns] = []
        self._last_call: list[Columns] = []

    def add(self, hits: Array) -> None:
        self._noted.append(hits)
        self._noted_count += len(hits)
        if self.keeps_recent:
            self._recent.append({"body": hits["body"].copy(), "delta_v": np.where(hits["kind"], 0, hits["delta_v"])})
        if self._noted_count > _MOST_NOTED:
            self._add_up()

    def __getitem__(self, name: str) -> Array:
        self._add_up()
        return self._totals[name]

    @property
    def tally(self) -> dict[str, int]:
        self._add_up()
        return self._tally if self._tally["hits_applied"] else {}

    def _add_up(self) -> None:
        if not self._noted:
            return
        hits, totals, self._noted, self._noted_count = joined(self._noted), self._totals, [], 0
        body = hits["body"].astype(np.intp)
        np.add.at(totals["count"], body, np.int32(1))
        dented = body[hits["outcome"] == Outcome.DENTS]
        totals["is_dented"][dented] = True
        np.add.at(totals["version"], dented, np.int32(1))
        self._tally["hits_applied"] += len(hits)
        self._tally["hits_capped"] += int(np.count_nonzero(hits["capped"]))
        delta_v, best = hits["delta_v"].copy(), totals["max_delta_v"]
        risk = self._injuries.risk(self._population.kind[body], hits["side"], np.where(hits["kind"], 0, delta_v))
        np.maximum.at(totals["injury_risk"], body, risk)
        harder = np.flatnonzero((hits["kind"] == 0) & ((delta_v > best[body]) | (totals["hardest"][body] == 0)))
        np.maximum.at(best, body[harder], delta_v[harder])
        hardest = harder[delta_v[harder] == best[body[harder]]][::-1]  # of equals the first, which is written last
        totals["hardest"][body[hardest]] = (hits["side"][hardest] + 1) * 16 + hits["clock"][hardest]

    def clear(self, vehicles: Array) -> None:
        self["version"][vehicles] += self["is_dented"][vehicles]
        for name in ("count", "max_delta_v", "hardest", "injury_risk", "is_dented"):
            self._totals[name][vehicles] = 0

    def end_call(self) -> None:
        self._last_call, self._recent = self._recent, []

    def forget_recent(self, vehicles: Array) -> None:
        is_chosen = marks(self._population.count, vehicles)
        for blocks in (self._recent, self._last_call):
            blocks[:] = [take(block, ~is_chosen[block["body"]]) for block in blocks]

    def last_call_delta_v(self) -> Array:
        """(scenes, vehicles)."""
        population = self._population
        summed = np.zeros((len(population.scenes), population.widest), np.float32)
        for block in self._last_call:
            places = (
                population.local_scene[block["body"]] * np.intp(summed.shape[1]) + population.vehicle[block["body"]]
            )
            np.add.at(summed.reshape(-1), places, block["delta_v"])
        return summed

    def saved(self) -> Saved:
        self._add_up()
        yield from named("hit_totals", self._totals)
        for name, blocks in (("recent_hits", self._recent), ("last_call_hits", self._last_call)):
            yield from named(name, concatenate(blocks) if blocks else {})

    def restore(self, stored: Stored, tally: dict[str, int]) -> None:
        """Takes its own counts out of the tally."""
        group, totals = stored.under("hit_totals"), self._totals
        group.fill(**{name: values for name, values in totals.items() if name != "injury_risk" or group.has(name)})
        if not group.has("injury_risk"):  # format 1 knows only the hardest hit
            sides = totals["hardest"] // 16 - 1
            totals["injury_risk"][:] = self._injuries.risk(self._population.kind, sides, totals["max_delta_v"])
        self._tally = {name: tally.pop(name, 0) for name in self._tally}
        for name, blocks in (("recent_hits", self._recent), ("last_call_hits", self._last_call)):
            blocks[:] = filter(None, [stored.columns(name)])
