"""How a profile does on crashes that it was not fitted to, beside a plain fit on the speed change alone."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata

from crushform_gpu._arrays import Array, Columns, take
from crushform_gpu._jobs.field_fit import SERIOUS_MAIS, faces_of, fullness, greatest_cm, survey_weights
from crushform_gpu._jobs.field_trial import FieldTrial
from crushform_gpu._jobs.regression import Term, logistic, median_fit
from crushform_gpu._settings.registry import SETTINGS
from crushform_gpu._settings.shapes import FACES, OUTCOMES
from crushform_gpu._tables.injury import InjuryCurves

MODES = (*FACES, "pole")
DRAWS = 32  # of each row, for its chances
_BANDS_KMH = (0, 15, 25, 40, 60)
_LINE, _CURVE = (Term(3, 1e3, -1e3, 1e3), Term(0, 1e3, -1e4, 1e4)), (Term(-3, 10, -50, 50), Term(0, 1, -9, 9))
_GROUP_HEADING = f"{'mode':<6}{'km/h':>6}{'rows':>6}"
_HEADINGS = ("windshield", "holed", "side glass", "rear glass", "jammed", "opened")


def _modes(rows: Columns) -> Array:
    return np.where(rows["is_pole"], len(FACES), faces_of(rows))


def _baseline(fitted: Columns, held: Columns, name: str) -> Array:
    """A line for `greatest`, and a logistic curve for the others, for each mode."""
    found = np.full(len(held["side"]), np.nan)
    for mode in range(len(MODES)):
        own, wanted = take(fitted, (_modes(fitted) == mode) & ~np.isnan(fitted[name])), _modes(held) == mode
        if name == "greatest":
            slope, base = median_fit(partial(np.polyval, x=own["delta_v"]), own[name], _LINE)
            found[wanted] = (base + slope * held["delta_v"][wanted]).clip(0)
        else:
            base, slope = logistic([own["delta_v"]], own[name], _CURVE)
            found[wanted] = expit(base + slope * held["delta_v"][wanted])
    return found


def _auc(risk: Array, is_serious: Array) -> float:
    """The chance that a vehicle with a serious injury has a greater risk than one without."""
    serious, others = int(is_serious.sum()), int((~is_serious).sum())
    return float(rankdata(risk)[is_serious].sum() - serious * (serious + 1) / 2) / (serious * others)


def _groups(rows: Columns) -> list[tuple[str, Array]]:
    """Each mode and band of speed change that has rows."""
    bands = np.searchsorted(_BANDS_KMH, rows["delta_v"] * 3.6 + 1e-6, "right") - 1
    names = [f"{low}-{high}" for low, high in pairwise(_BANDS_KMH)] + [f"{_BANDS_KMH[-1]}+"]
    groups = [
        (f"{mode:<6}{band:>6}", (_modes(rows) == m) & (bands == b))
        for m, mode in enumerate(MODES)
        for b, band in enumerate(names)
    ]
    return [(name, own) for name, own in groups if own.any()]


class Scores:
    def __init__(
        self, trial: FieldTrial, profile: Mapping[str, Any], rows: Columns, is_like: Array, is_held: Array
    ) -> None:
        rows = rows | {"greatest": greatest_cm(rows["crush"])}
        self._fitted, self._held = take(rows, is_like & ~is_held), take(rows, is_like & is_held)
        self._crush = trial.crush(self._held, profile)
        self._outcomes = [name for name in profile.get("chances", ()) if not np.isnan(self._held[name]).all()]
        self._engine = trial.chances(self._held, profile, DRAWS) if self._outcomes else {}
        self._engine["greatest"] = greatest_cm(self._crush)
        self._injured = take(rows, is_held & ~np.isnan(rows["mais"]) & ("injury_curves" in profile))
        self._risk = np.zeros(0)
        if "injury_curves" in profile:
            curves = InjuryCurves([SETTINGS["profile.injury_curves"].default | profile["injury_curves"]])
            self._risk = curves.risk(0, self._injured["side"], self._injured["delta_v"])

    def summary(self) -> list[str]:
        held, lines = self._held, ["Scores of the engine, and in brackets of a plain fit on the speed change by mode:"]
        guesses = self._engine["greatest"], _baseline(self._fitted, held, "greatest")
        groups = {mode: _modes(held) == m for m, mode in enumerate(MODES)} | {"recorded": held["is_recorded"]}
        errors = [
            "{} {:.1f} ({:.1f})".format(name, *(np.median(np.abs(cm - held["greatest"])[known]) for cm in guesses))
            for name, own in groups.items()
            if (known := own & ~np.isnan(held["greatest"])).any()
        ]
        lines.append(f"Greatest crush, median error [cm]: {', '.join(errors)}.")
        shares = (fullness(crush, held["crush"]) for crush in (held["crush"], self._crush))
        lines.append("Mean over greatest crush: real {:.2f}, engine {:.2f}.".format(*shares))
        for name in self._outcomes:
            chances = self._engine[name], _baseline(self._fitted, held, name)
            briers = (np.nanmean((chance - held[name]) ** 2) for chance in chances)
            lines.append("{}, Brier score: {:.4f} ({:.4f}).".format(name, *briers))
        if 0 < (is_serious := self._injured["mais"] >= SERIOUS_MAIS).sum() < len(is_serious):
            lines.append(f"injury_risk, AUC: {_auc(self._risk, is_serious):.3f} over {len(is_serious):,} vehicles.")
        return lines

    def by_band(self) -> list[str]:
        """Real beside simulated."""
        headings = ["crush cm", *(f"{_HEADINGS[OUTCOMES.index(name)]} %" for name in self._outcomes)]
        lines = ["Real / engine; crush is the median of the greatest:"]
        lines.append(_GROUP_HEADING + "".join(f"{heading:>14}" for heading in headings))
        for group, own in _groups(self._held):
            cells = [self._pair(own, name) for name in ("greatest", *self._outcomes)]
            lines.append(f"{group}{own.sum():>6}" + "".join(f"{cell:>14}" for cell in cells))
        if len(self._risk):
            lines += ["Serious injuries, by survey weight:", f"{_GROUP_HEADING}{'real / engine %':>18}"]
            weights, values = survey_weights(self._injured) + 1e-12, (self._injured["mais"] >= SERIOUS_MAIS, self._risk)
            for group, own in _groups(self._injured):
                shares = (100 * np.average(each[own], weights=weights[own]) for each in values)
                lines.append(f"{group}{own.sum():>6}" + "{:>11.1f} / {:>4.1f}".format(*shares))
        return lines

    def _pair(self, rows: Array, name: str) -> str:
        if not (known := rows & ~np.isnan(self._held[name])).any():
            return "-"
        both = self._held[name][known], self._engine[name][known]
        return "{:.0f} / {:>3.0f}".format(*(np.median(own) if name == "greatest" else 100 * own.mean() for own in both))
