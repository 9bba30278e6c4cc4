"""A whole field fit: hold some rows out, fit the rest and score it, then fit all of them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array, Columns, take
from crushform_gpu._errors import InputError, unknown_name
from crushform_gpu._jobs.field_fit import LEAST_ON_A_FACE, faces_of, fit_field, greatest_cm
from crushform_gpu._jobs.field_scores import Scores
from crushform_gpu._jobs.field_table import read_field_crashes
from crushform_gpu._jobs.field_trial import FieldTrial
from crushform_gpu._settings.shapes import FACES, OUTCOMES

_HELD_SHARE = 0.3  # at least, in whole years
_MOST_HELD_SHARE = 0.5
_EVERY = 4  # without years, one row in this many is held out
_USUAL_DEPTHS = (0.3, 15.0)  # [cm per m/s] beyond which a unit is surely wrong


@dataclass(frozen=True)
class FieldFit:
    model_name: str
    profile: dict[str, Any]
    summary: list[str]
    by_band: list[str]


def fit_to_field(path: Path, model: str, backend: str, body: str | None, years: str | None) -> FieldFit:
    rows = read_field_crashes(path)
    is_like = _of_body(path, rows, body)
    is_held, held = _held_out(path, rows, years)
    _require_enough(path, take(rows, is_like & ~is_held), take(rows, is_like & is_held))
    trial = FieldTrial(model, backend)
    scores = Scores(trial, fit_field(trial, take(rows, ~is_held), is_like[~is_held]), rows, is_like, is_held)
    about = (
        f"Of {len(is_like):,} crashes, {is_like.sum():,} are of the body that is fitted. The scores are on {held}"
        f" ({is_held.sum():,} crashes), of a fit to the others. The profile is then fitted to all."
    )
    profile = fit_field(trial, rows, is_like)
    return FieldFit(trial.model.name, profile, [about, *scores.summary(), *_lacking(profile)], scores.by_band())


def _lacking(profile: dict[str, Any]) -> list[str]:
    """What the rows or the model were not enough for."""
    curves = {name: profile.get("chances", {}).get(name, {}) for name in OUTCOMES}
    curves["injury_risk"] = profile.get("injury_curves", {})
    lacking = [
        name + (f" ({', '.join(face for face in FACES if face not in own)})" if own else "")
        for name, own in curves.items()
        if len(own) < len(FACES)
    ]
    cause = f"for want of {LEAST_ON_A_FACE} rows or of such a unit on the model"
    return [f"Not fitted, {cause}, and so left as in the default profile: {', '.join(lacking)}."] if lacking else []


def _of_body(path: Path, rows: Columns, body: str | None) -> Array:
    bodies = set(rows["body"].tolist()) - {""}
    wanted = ("car" if bodies else "all") if body is None else body.strip().lower()
    if wanted not in (choices := [*sorted(bodies), "all"]):
        if body is None:
            raise InputError(f"{path}: no row's body is car; choose with --body from {', '.join(choices)}")
        raise unknown_name("--body", wanted, choices, str(path))
    return np.asarray((rows["body"] == wanted) | (wanted == "all"))


def _held_out(path: Path, rows: Columns, years: str | None) -> tuple[Array, str]:
    """Which rows, and that in words."""
    known, counts = np.unique(rows["year"][~np.isnan(rows["year"])], return_counts=True)
    names = [f"{year:g}" for year in known]
    if years is None:
        shares = np.cumsum(counts[::-1]) / len(rows["year"])
        count = int(np.searchsorted(shares, _HELD_SHARE)) + 1
        if count > len(known) or shares[count - 1] > _MOST_HELD_SHARE:
            return np.arange(len(rows["year"])) % _EVERY == _EVERY - 1, f"one row in {_EVERY}"
        chosen = names[-count:]
    else:
        chosen = years.replace(",", " ").split()
        if not names:
            raise InputError(f"{path}: --hold-out needs a column year")
        if unknown := [year for year in chosen or [""] if year not in names]:
            raise InputError(f"{path}: no row has the year {unknown[0]!r} of --hold-out; there are {', '.join(names)}")
    return np.isin(rows["year"], [float(year) for year in chosen]), ", ".join(chosen)


def _require_enough(path: Path, fitted: Columns, held: Columns) -> None:
    crushed = take(fitted, ~np.isnan(greatest_cm(fitted["crush"])))
    for face, count in zip(FACES, np.bincount(faces_of(crushed), minlength=len(FACES)), strict=True):
        if count < LEAST_ON_A_FACE:
            raise InputError(
                f"{path}: a fit needs {LEAST_ON_A_FACE} crashes with all six stations on each of the front, the rear"
                f" and the sides; besides those held out, the {face} has {count}"
            )
    if np.isnan(greatest_cm(held["crush"])).all():
        raise InputError(f"{path}: none of the rows that are held out can be scored; choose others with --hold-out")
    depth = greatest_cm(crushed["crush"]).sum() / max(crushed["delta_v"].sum(), 1e-9)
    if not _USUAL_DEPTHS[0] <= depth <= _USUAL_DEPTHS[1]:
        raise InputError(
            f"{path}: these crashes have {depth:.3g} cm of crush per m/s, and cars have about 3;"
            " do the columns' names give the right units?"
        )
