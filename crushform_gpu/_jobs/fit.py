"""Fit a dent profile to barrier tests, by least squares on the mean crush that the engine gives."""

import math
from dataclasses import dataclass

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError
from crushform_gpu._jobs.barrier import Barrier
from crushform_gpu._jobs.barrier_table import BarrierTests
from crushform_gpu._settings.registry import SETTINGS

GREATEST_MIN_DELTA_V = 2.2  # [m/s] where CRASH3 has lasting crush begin, so that slow crashes still dent
_LEAST_SPEED_RANGE = 1.5  # [m/s] tests that are closer than this cannot tell a threshold from a slope
_MOST_ROUNDS = 12
_NUDGE = 0.02  # of the stiffness, and in m/s of the threshold, for the derivatives
_SETTLED = 2e-4
_HEADROOM = 1.5  # one hit is capped at this many times the fastest test's depth, and all hits at as many caps
_NO_CAPS = {"max_dent_per_hit": 1e4, "max_displacement": 1e4}


@dataclass(frozen=True)
class Fit:
    tests: BarrierTests
    model_name: str
    profile: dict[str, float]
    engine_cm: Array  # the mean crush that the profile gives for each test

    @property
    def error_cm(self) -> Array:
        return np.asarray(self.engine_cm - self.tests.mean_cm)


def fit_profile(tests: BarrierTests, model: str = "sedan", backend: str = "auto") -> Fit:
    barrier = Barrier(model, backend)
    half_length = barrier.model.size_cm[0] / 2
    tests.refuse(
        tests.mean_cm > half_length,
        f"the mean crush is over half the length of {barrier.model.name}; do the columns' names give the right unit?",
    )
    stiffness, threshold = _least_squares(tests, barrier)
    restitution, margin = SETTINGS["world.restitution"].default, SETTINGS["profile.lattice_margin"].default
    per_hit = _up_to_tens(_HEADROOM * stiffness * (tests.speed.max() * (1 + restitution) - threshold))
    profile = {
        "min_delta_v": round(threshold, 2),
        "stiffness": float(f"{stiffness:.3g}"),
        "max_dent_per_hit": max(per_hit, SETTINGS["profile.max_dent_per_hit"].default),
        # The nodes outside the skin move further than it, by up to the margin.
        "max_displacement": max(
            _up_to_tens(_HEADROOM * per_hit + margin), SETTINGS["profile.max_displacement"].default
        ),
    }
    return Fit(tests, barrier.model.name, profile, tests.mean_of(barrier.crush_cm(tests.speed, profile))[0])


def _least_squares(tests: BarrierTests, barrier: Barrier) -> tuple[float, float]:
    """Gauss-Newton. Crush is nearly linear in both numbers, so it settles in a few rounds of one world each."""
    # The fastest test must dent, or nothing would depend on the stiffness.
    greatest = min(GREATEST_MIN_DELTA_V, float(tests.speed.max()) / 2)
    least = 0.0 if np.ptp(tests.speed) >= _LEAST_SPEED_RANGE else greatest
    threshold = greatest
    stiffness = _allowed(tests, tests.mean_cm.sum() / (tests.speed - threshold).clip(0).sum())
    for _ in range(_MOST_ROUNDS):
        sweeps = {
            "stiffness": {"sweep": [stiffness, stiffness * (1 + _NUDGE)]},
            "min_delta_v": {"sweep": [threshold, threshold + _NUDGE]},
        }
        here, later, deeper, _both = tests.mean_of(barrier.crush_cm(tests.speed, sweeps | _NO_CAPS))
        by_share, by_threshold, lacking = (deeper - here) / _NUDGE, (later - here) / _NUDGE, tests.mean_cm - here
        if not by_share.any():
            raise InputError(f"{tests.path}: {barrier.model.name} does not dent at these speeds, so nothing can be fit")
        free_shift = np.linalg.lstsq(np.stack([by_share, by_threshold], axis=1), lacking, rcond=None)[0][1]
        shift = float(np.clip(threshold + free_shift, least, greatest)) - threshold
        share = float(np.clip(by_share @ (lacking - shift * by_threshold) / (by_share @ by_share), -0.5, 1))
        stiffness, threshold = _allowed(tests, stiffness * (1 + share)), max(threshold + shift, 0.0)
        if max(abs(share), abs(shift)) < _SETTLED:
            break
    return stiffness, threshold


def _allowed(tests: BarrierTests, stiffness: float) -> float:
    if not 0.01 <= stiffness <= 100:
        raise InputError(
            f"{tests.path}: these tests ask for {stiffness:.3g} cm of crush per m/s, and cars have about 3;"
            " do the columns' names give the right units?"
        )
    return float(stiffness)


def _up_to_tens(value: float) -> float:
    return 10.0 * math.ceil(value / 10)
