"""Numbers that vary: drawn at random, or swept across scenes."""

import math
import sys
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError, shown, unknown_name
from crushform_gpu._hashing import mix, named, unit_interval
from crushform_gpu._text.names import snake_case
from crushform_gpu._text.schema import as_builtin

FARTHEST = 1e8  # of a place, an angle or a direction
_WIDEST_DEVIATION = 1e30  # a draw then fits in float32, and is past every range
_FORMS = {"uniform": "[low, high]", "normal": "[mean, deviation]", "choice": "[a, b, ...]", "sweep": "[a, b, ...]"}


def _finite(value: Any) -> float:
    if isinstance(value, int) and not isinstance(value, bool):  # one that no float holds is past every range
        return float(max(-sys.float_info.max, min(value, sys.float_info.max)))
    if not isinstance(value, float | np.integer | np.floating) or not math.isfinite(value):
        comma = " (write decimals with a point and no quotes)" if isinstance(value, str) else ""
        raise InputError(f"{shown(value)} is not a finite number{comma}")
    return float(value)


def check_varying(value: Any) -> float | dict[str, list[float]]:
    """A number, or a table such as `{ uniform = [5, 25] }`."""
    if not isinstance(value, dict):
        return _finite(value)
    if len(value) != 1:
        raise InputError(f"a draw has exactly one of {', '.join(_FORMS)}")
    ((key, listed),) = value.items()
    form = snake_case(key) if isinstance(key, str) else None
    if form is None or form not in _FORMS:
        raise unknown_name("draw", key, _FORMS)
    listed = as_builtin(listed)
    numbers = [_finite(number) for number in listed] if isinstance(listed, list | tuple) else []
    is_valid = {
        "uniform": len(numbers) == 2 and numbers[0] <= numbers[1],
        "normal": len(numbers) == 2 and numbers[1] >= 0,
    }.get(form, len(numbers) > 0)
    if not is_valid:
        raise InputError(f"{form} takes {_FORMS[form]}, not {shown(listed)}")
    return {form: numbers}


def is_draw(value: Any) -> bool:
    return isinstance(value, dict) and any(snake_case(key) in _FORMS for key in value)


def varies(*checked: Any) -> bool:
    return any(isinstance(value, dict) for value in checked)


def varying(low: float, high: float) -> PlainValidator:
    """Validates a number or a draw between two limits. A normal draw is clipped to them when it is made."""

    def check(value: Any) -> Any:
        checked = check_varying(value)
        stated = (
            [checked] if isinstance(checked, float) else checked.get("normal", [])[:1] or next(iter(checked.values()))
        )
        if not all(low <= number <= high for number in stated):
            raise InputError(f"{shown(value)} is out of range; it must be {low:g} to {high:g}")
        return checked

    return PlainValidator(check)


Varying = Annotated[Any, varying(-FARTHEST, FARTHEST)]


@dataclass(frozen=True)
class Draw:
    """One varying number of a scenario. Its label keys its hash and heads its column in the `scenes` table."""

    label: str
    form: str
    numbers: tuple[float, ...]

    @classmethod
    def of(cls, label: str, table: dict[str, list[float]]) -> "Draw":
        ((form, numbers),) = table.items()
        return cls(label, form, tuple(numbers))


class Sweeps:
    """The crossed sweeps of a scenario. Each combination takes `repeats` scenes in a row; the last varies fastest."""

    def __init__(self, draws: list[Draw], repeats: int) -> None:
        self.draws = [draw for draw in draws if draw.form == "sweep"]
        self.scene_count = repeats
        self._strides: dict[str, int] = {}
        for draw in reversed(self.draws):
            self._strides[draw.label] = self.scene_count
            self.scene_count *= len(draw.numbers)

    def values(self, draw: Draw, scene: Array, key: Array) -> Array:
        """The draw's value for each thing, given its scene and its hash key."""
        numbers = np.array(draw.numbers)
        if draw.form == "sweep":
            return numbers[scene // self._strides[draw.label] % len(numbers)]
        key = named(key, draw.label)
        share = unit_interval(key)
        if draw.form == "uniform":
            return numbers[0] + share * (numbers[1] - numbers[0])
        if draw.form == "choice":
            return numbers[(share * len(numbers)).astype(int)]
        deviation = min(numbers[1], _WIDEST_DEVIATION)
        return numbers[0] + deviation * np.sqrt(-2 * np.log(share)) * np.cos(2 * np.pi * unit_interval(mix(key, 1)))

    def number(self, label: str, value: Any, scene: Array, key: Array) -> Array:
        """The same for a scenario's number, which may be plain."""
        if isinstance(value, dict):
            return self.values(Draw.of(label, value), scene, key)
        return np.full(len(scene), value, float)
