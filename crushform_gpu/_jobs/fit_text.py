"""A fit in words, and as a profile file."""

import json
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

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


def profile_text(table: Path, model_name: str, note: str, errors: list[str], profile: Mapping[str, Any]) -> str:
    about = (
        f"Made by `crushform fit` from {table.name}, on the model {model_name}.",
        note,
        "A fast approximate model: not finite elements, and not forensic evidence.",
        *errors,
    )
    printable = ("".join(letter if letter.isprintable() else " " for letter in text) for text in about)
    lines = [f"# {line}" for text in printable for line in textwrap.wrap(text, _COMMENT_WIDTH, break_on_hyphens=False)]
    lines.append("[profile]")
    for key, value in sorted(profile.items(), key=lambda item: isinstance(item[1], dict)):
        setting = SETTINGS[f"profile.{key}"]
        if isinstance(value, dict):
            lines += ["", f"[profile.{key}]  # {setting.meaning}", *_table_lines("", value)]
        else:
            unit = f"[{setting.unit}] " if setting.unit else ""
            lines.append(f"{key} = {json.dumps(value)}  # {unit}{setting.meaning}")
    return "\n".join(lines) + "\n"


def _table_lines(path: str, table: Mapping[str, Any]) -> list[str]:
    """A line for each innermost table, which holds numbers."""
    if isinstance(next(iter(table.values())), dict):
        return [line for key, inner in table.items() for line in _table_lines(f"{path}{key}.", inner)]
    return [f"{path[:-1]} = {{ {', '.join(f'{key} = {value}' for key, value in table.items())} }}"]
