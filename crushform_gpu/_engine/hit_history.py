"""The hits that were applied. They are kept as the kernels left them, and become table rows only when asked for."""

from collections.abc import Iterator

import numpy as np

from crushform_gpu._arrays import Array, Columns, concatenate, take
from crushform_gpu._engine.stage import Stage
from crushform_gpu._engine.state import Ledger, Stateful
from crushform_gpu._tables.columns import empty, spread, typed
from crushform_gpu.kernels.rows import CELL_M, Hit, HitCode

_MOST_RAW_HITS = 1 << 20  # then they are turned into rows, which are smaller


class HitHistory(Stateful):
    STATE = ("ledger", "last_felt")

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._raw: list[tuple[float, Array, Array, Columns]] = []
        self._raw_count = 0
        self.ledger = Ledger()
        self.last_felt: Columns = {}  # body, delta_v of the hits that the last call of `World.step` covered

    def add(self, floats: Array, codes: Array, contact: Columns) -> None:
        if not (self._stage.plan.scenario.record.history and floats.size):
            return
        if self._raw_count > _MOST_RAW_HITS and self._raw[-1][0] < self._stage.time:
            self._convert()
        self._raw.append((self._stage.time, floats, codes, contact))
        self._raw_count += floats.shape[1]

    def blocks(self) -> list[Columns]:
        """By time, then by scene and vehicle, then in the order applied."""
        self._convert()
        return self.ledger.blocks or [empty("hits")]

    def _convert(self) -> None:
        if not self._raw:
            return
        times, floats, codes, contacts = zip(*self._raw, strict=True)
        self._raw, self._raw_count = [], 0
        counts = [block.shape[1] for block in floats]
        values, code = np.concatenate(floats, axis=1), np.concatenate(codes, axis=1)
        population, body = self._stage.population, code[HitCode.body]
        rows = {"scene": population.scene[body], "vehicle": population.vehicle[body], "time": np.repeat(times, counts)}
        given = "x_cm y_cm z_cm dx dy dz slide_x slide_y slide_z patch_width_cm patch_height_cm delta_v press_cm"
        rows |= spread(given, values[: Hit.spread].T) | {"depth_cm": values[Hit.depth]}
        rows |= spread(
            "x_m y_m", (code[HitCode.cell : HitCode.cell + 2] * CELL_M + values[Hit.offset : Hit.offset + 2]).T
        )
        rows |= {name: code[getattr(HitCode, name)] for name in ("kind", "capped", "clock")}
        rows |= {"target": code[HitCode.target] + 1, "side": code[HitCode.side] + 1}
        for name, none in (("crash", -1), ("other", -1), ("other_kind", 0)):
            rows[name] = np.concatenate(
                [c[name] if c else np.full(n, none) for c, n in zip(contacts, counts, strict=True)]
            )
        rows = typed("hits", rows)
        # A step that was only partly made when the rows were last asked for is sorted again with its rest.
        if self.ledger.blocks and self.ledger.blocks[-1]["time"][-1] == times[0]:
            rows = concatenate([self.ledger.blocks.pop(), rows])
        self.ledger.append(take(rows, np.lexsort((population.bodies(rows["scene"], rows["vehicle"]), rows["time"]))))

    def state(self, prefix: str = "") -> Iterator[tuple[str, Array]]:
        self._convert()
        yield from super().state(prefix)
