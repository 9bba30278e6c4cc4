"""Fit a profile to investigated crashes: crush by face, its taper, glass, doors and injuries."""

from typing import Any

import numpy as np

from crushform_gpu._arrays import Array, Columns, take
from crushform_gpu._jobs.crush_columns import STATION_WEIGHTS
from crushform_gpu._jobs.field_trial import FieldTrial
from crushform_gpu._jobs.regression import Term, logistic, median_fit
from crushform_gpu._settings.shapes import FACES, OUTCOMES
from crushform_gpu.kernels.chances import FULL_DELTA_V
from crushform_gpu.kernels.faces import RAIL_OFFSET, USUAL_WIDTH_CM

SERIOUS_MAIS = 3
LEAST_ON_A_FACE = 10  # rows
_ROUNDS = 3  # the engine's crush is nearly in proportion to the depth, so these settle it
_TAPERS = (0.25, 1.0, 2.0, 3.0)
_NEWEST_PERCENTILE = 90  # of the model years: the profile is of a vehicle that new
_LEAST_PROFILE_CM = 5.0  # shallower crush is rounded too coarsely to have a shape
# Stiffness, least speed change, narrowing and off-centre. No narrower contact can carry more load.
_CRUSH_TERMS = (Term(4, 2, 0.1, 50), Term(1.5, 1, 0.5, 5), Term(0.1, 0.1, 0.05, 1), Term(0, 0.3, -2, 2))
_CRUSH_TREND, _LOGIT_TREND = Term(0, 0.2, -1, 1), Term(0, 0.1, -3, 3)  # in a decade of model years
_CHANCE_TERMS = (Term(-5, 4, -30, 30), Term(0.25, 0.1, 0.01, 3), Term(0, 2, -20, 20))
_INJURY_TERMS = (Term(-9, 4, -30, 0), Term(2, 0.5, 0.1, 10))
# What no table of crush can tell. The toughnesses leave failure to the chances, but for the worst crush.
_CHOSEN = {
    "max_dent_per_hit": 150.0,
    "max_displacement": 180.0,
    "buckle": 0.7,
    "bulge": 0.25,
    "tall_contacts": True,
}
_WITH_GLASS, _WITH_DOORS = {"glass_toughness": 6.0}, {"latches": True, "panel_toughness": 5.0}


def faces_of(rows: Columns) -> Array:
    return rows["side"].clip(max=len(FACES) - 1)


def greatest_cm(crush: Array) -> Array:
    """NaN unless every station is known."""
    return np.asarray(crush.max(axis=1))


def fullness(crush: Array, measured: Array) -> float:
    """The median of mean over greatest crush, in the rows where the `measured` has a shape."""
    shaped = crush[(greatest_cm(measured) >= _LEAST_PROFILE_CM) & (greatest_cm(crush) > 0)]
    shares = shaped @ STATION_WEIGHTS / STATION_WEIGHTS.sum() / greatest_cm(shaped)
    return float(np.median(shares)) if len(shares) else np.nan


def fit_field(trial: FieldTrial, rows: Columns, is_like: Array) -> dict[str, Any]:
    """The profile's values. Injuries are fitted to all rows, and the rest to those that are like the model."""
    rows = rows | {"decades": np.nan_to_num(rows["model_year"] - newest_year(rows)) / 10}
    like = take(rows, is_like)
    profile = _fit_crush(trial, take(like, ~np.isnan(greatest_cm(like["crush"]))))
    chances = {name: own for name in OUTCOMES if trial.has(name) and (own := _fit_chance(trial, like, name))}
    profile |= _WITH_GLASS if any(not name.startswith("door") for name in chances) else {}
    profile |= _WITH_DOORS if any(name.startswith("door") for name in chances) else {}
    profile |= {"chances": chances} if chances else {}
    return profile | ({"injury_curves": own} if (own := _fit_injuries(rows)) else {})


def newest_year(rows: Columns) -> float:
    """The model year that the fit is for; NaN without any. Bodies have grown stiffer and safer."""
    years = rows["model_year"][~np.isnan(rows["model_year"])]
    return float(np.percentile(years, _NEWEST_PERCENTILE, method="lower")) if len(years) else np.nan


def _fitting_faces(rows: Columns) -> list[tuple[str, Array]]:
    """Those that have enough rows for a curve, and which rows."""
    faces = [(face, faces_of(rows) == number) for number, face in enumerate(FACES)]
    return [(face, own) for face, own in faces if own.sum() >= LEAST_ON_A_FACE]


def _rounded(names: tuple[str, ...], values: Array) -> dict[str, float]:
    return {name: round(float(value), 3) + 0 for name, value in zip(names, values, strict=True)}


def _depth(rows: Columns, values: Array) -> Array:
    """[cm] By the engine's formula."""
    stiffness, least_delta_v, narrowing, off_centre = values.T
    narrowness = np.log(USUAL_WIDTH_CM / (rows["last"] - rows["first"]))
    offset = rows["off_centre"].clip(max=np.where(rows["side"] < 2, RAIL_OFFSET, 1))
    place = np.exp(narrowing * narrowness + off_centre * offset**2)
    return np.asarray(stiffness * (rows["delta_v"] - least_delta_v).clip(0) * place)


def _crush_profile(by_face: Array, taper: float) -> dict[str, Any]:
    stiffness, least = by_face[0, 0], by_face[:, 1].min()
    relative = by_face / (stiffness, 1, 1, 1) - (0, least, 0, 0)
    faces = [_rounded(("stiffness", "extra_delta_v", "narrowing", "off_centre"), own) for own in relative]
    shared = _rounded(("min_delta_v", "stiffness", "taper"), np.array([least, stiffness, taper]))
    return shared | _CHOSEN | {"crush_by_face": dict(zip(FACES, faces, strict=True))}


def _fit_crush(trial: FieldTrial, rows: Columns) -> dict[str, Any]:
    rows, face, measured = rows | trial.contacts(rows), faces_of(rows), greatest_cm(rows["crush"])
    reached = np.ones(len(face))  # the share of each row's depth that the engine's deepest station shows
    taper = _TAPERS[1]

    def of_face(own: Array) -> Array:
        chosen = take(rows, own)

        def crush(values: Array) -> Array:
            return _depth(chosen, values[:-1]) * reached[own] * np.exp(values[-1] * chosen["decades"])

        return median_fit(crush, measured[own], (*_CRUSH_TERMS, _CRUSH_TREND))[:-1]

    def fitted() -> Array:
        return np.array([of_face(face == number) for number in range(len(FACES))])

    by_face = fitted()
    found = [fullness(trial.crush(rows, _crush_profile(by_face, own)), rows["crush"]) for own in _TAPERS]
    if not np.isnan(wanted := fullness(rows["crush"], rows["crush"])):
        taper = float(np.interp(-wanted, np.maximum.accumulate(np.negative(found)), _TAPERS))
    for _ in range(_ROUNDS):
        asked, made = _depth(rows, by_face[face]), greatest_cm(trial.crush(rows, _crush_profile(by_face, taper)))
        is_telling = (asked > 1) & (asked < _CHOSEN["max_dent_per_hit"])
        reached[is_telling] = made[is_telling] / asked[is_telling]
        by_face = fitted()
    return _crush_profile(by_face, taper)


def _fit_chance(trial: FieldTrial, rows: Columns, outcome: str) -> dict[str, dict[str, float]]:
    rows = take(rows, ~np.isnan(rows[outcome]) & (rows["delta_v"] >= FULL_DELTA_V))
    curves, terms = {}, (*_CHANCE_TERMS, _LOGIT_TREND)
    for face, is_own in _fitting_faces(rows):
        own = take(rows, is_own)
        values = logistic([own["delta_v"], trial.aside(own, outcome), own["decades"]], own[outcome], terms)[:-1]
        curves[face] = _rounded(("base", "per_delta_v", "per_aside"), values)
    return curves


def survey_weights(rows: Columns) -> Array:
    """With a mean of 1. A row that has none gets the mean."""
    weight = rows["weight"]
    return np.nan_to_num(weight / np.nanmean(weight), nan=1.0) if np.nansum(weight) > 0 else np.ones(len(weight))


def _fit_injuries(rows: Columns) -> dict[str, dict[str, float]]:
    """By survey weight, since surveys seek out injuries."""
    rows = take(rows, ~np.isnan(rows["mais"]))
    weights, is_serious, curves = survey_weights(rows), rows["mais"] >= SERIOUS_MAIS, {}
    for face, own in _fitting_faces(rows):
        covariates = np.sqrt(rows["delta_v"][own]), rows["decades"][own]
        values = logistic(covariates, is_serious[own], (*_INJURY_TERMS, _LOGIT_TREND), weights[own])[:-1]
        curves[face] = _rounded(("base", "per_root_delta_v"), values)
    return curves
