"""A fit in words, and as a profile file."""

import textwrap

import numpy as np

from crushform_gpu._jobs.fit import Fit
from crushform_gpu._settings.registry import SETTINGS

_BAND_KMH = 5  # tests are reported in groups of about this width
_COMMENT_WIDTH = 116


def error_lines(fit: Fit) -> list[str]:
    """The error over all tests, then the tests and the engine side by side at each speed."""
    error, speed_kmh, measured = fit.error_cm, fit.tests.speed * 3.6, fit.tests.mean_cm
    lines = [
        f"Error in mean crush over {len(error)} tests: {np.sqrt(np.mean(error**2)):.1f} cm RMS,"
        f" {np.abs(error).mean():.1f} cm mean absolute, bias {round(error.mean(), 1) + 0:+.1f} cm."
    ]
    bands = np.rint(speed_kmh / _BAND_KMH)
    for band in np.unique(bands):
        own = bands == band
        low, middle, high = np.percentile(measured[own], [25, 50, 75])
        lines.append(
            f"{speed_kmh[own].mean():.0f} km/h: engine {fit.engine_cm[own].mean():.1f} cm; {own.sum()} measured,"
            f" median {middle:.1f} cm, quartiles {low:.1f} to {high:.1f}."
        )
    return lines


def profile_text(fit: Fit, note: str = "") -> str:
    about = (
        f"Made by `crushform fit` from {fit.tests.path.name}, on the model {fit.model_name}.",
        note,
        "A fast approximate model: not finite elements, and not forensic evidence.",
        *error_lines(fit),
    )
    printable = ("".join(letter if letter.isprintable() else " " for letter in text) for text in about)
    lines = [f"# {line}" for text in printable for line in textwrap.wrap(text, _COMMENT_WIDTH, break_on_hyphens=False)]
    lines.append("[profile]")
    for key, value in fit.profile.items():
        setting = SETTINGS[f"profile.{key}"]
        lines.append(f"{key} = {value}  # [{setting.unit}] {setting.meaning}")
    return "\n".join(lines) + "\n"
