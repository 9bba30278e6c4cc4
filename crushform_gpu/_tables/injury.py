"""The chance of a serious injury, MAIS 3 or more, to anyone in a vehicle that takes one hit."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._settings.shapes import FACES


class InjuryCurves:
    def __init__(self, settings: Sequence[Mapping[str, Any]]) -> None:
        """Each kind's `profile.injury_curves`."""
        curves = [own[face] for own in settings for face in FACES]
        self._base = np.array([curve["base"] for curve in curves], np.float32)
        self._slope = np.array([curve["per_root_delta_v"] for curve in curves], np.float32)

    def risk(self, kind: Array | int, side: Array, delta_v: Array) -> Array:
        """`side` indexes SIDES, and the roof counts as a side. With no speed change there is no risk."""
        curve = np.asarray(kind, np.intp) * len(FACES) + side.clip(0, len(FACES) - 1)
        logit = self._base.take(curve) + self._slope.take(curve) * np.sqrt(delta_v, dtype=np.float32)
        return np.asarray((delta_v > 0) / (1 + np.exp(-logit.clip(-80))), np.float32)
