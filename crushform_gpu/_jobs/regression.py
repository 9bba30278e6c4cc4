"""The two regressions of a field fit. Each has a weak prior, which decides what the rows cannot."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares, minimize
from scipy.special import expit

from crushform_gpu._arrays import Array

_NEAR_CM = 2.0  # an error counts by its square up to about this, and by its size beyond


class Term(NamedTuple):
    usual: float
    spread: float
    low: float
    high: float


def logistic(covariates: Sequence[Array], outcome: Array, terms: Sequence[Term], weights: Array | float = 1.0) -> Array:
    """The coefficients of a constant, and then of each covariate."""
    design = np.column_stack([np.ones(len(outcome)), *covariates])
    usual, spread, low, high = np.array(terms).T

    def loss(values: Array) -> tuple[float, Array]:
        logit, away = design @ values, (values - usual) / spread
        total = np.sum(weights * (np.logaddexp(0, logit) - outcome * logit)) + away @ away / 2
        return total, design.T @ (weights * (expit(logit) - outcome)) + away / spread

    return np.asarray(minimize(loss, usual, jac=True, bounds=np.c_[low, high], tol=1e-13).x)


def median_fit(model: Callable[[Array], Array], measured: Array, terms: Sequence[Term]) -> Array:
    """The values that bring `model` [cm] nearest to the measured, in absolute error."""
    usual, spread, low, high = np.array(terms).T

    def errors(values: Array) -> Array:
        return np.concatenate([model(values) - measured, (values - usual) / spread * _NEAR_CM])

    return np.asarray(least_squares(errors, usual, bounds=(low, high), loss="soft_l1", f_scale=_NEAR_CM).x)
