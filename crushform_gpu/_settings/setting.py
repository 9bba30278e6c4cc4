"""One setting: its default, unit, range and meaning, and how a value for it is checked."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from crushform_gpu._errors import InputError, shown, unknown_name
from crushform_gpu._text.names import snake_case

# Far above any real value, and its square still fits in the kernels' float32.
LARGEST_VALUE = 1e15


@dataclass(frozen=True)
class Setting:
    name: str  # group.key
    default: Any
    unit: str
    meaning: str
    reference: str = ""  # the plugin's name for it; empty for one of ours
    low: float = 0.0
    high: float = LARGEST_VALUE
    above: bool = False  # `low` itself is out of range
    choices: tuple[str, ...] = ()
    shape: Any = None  # the type of a value that is not a number, a switch or a word
    described: str = ""  # that type in words
    fixed: bool = False  # a number that shapes the geometry or the clock, so one run has one value
    by_face: bool = False  # a table in which a later place replaces only the faces that it names

    @property
    def group(self) -> str:
        return self.name.partition(".")[0]

    @property
    def is_number(self) -> bool:
        return type(self.default) in (int, float)

    @property
    def per_scene(self) -> bool:
        """Whether it may be drawn or swept."""
        return self.is_number and not self.fixed

    @property
    def range(self) -> str:
        if self.is_number:
            whole = "whole, " if isinstance(self.default, int) else ""
            return f"{whole}{'above ' if self.above else ''}{self.low:g} to {self.high:g}"
        if isinstance(self.default, bool):
            return "true or false"
        return ", ".join(self.choices) or self.described or "text"

    def allows(self, value: Any) -> Any:
        """Whether a number, or each of an array of them, is in range."""
        in_range = (value > self.low if self.above else value >= self.low) & (value <= self.high)
        return in_range & (value % 1 == 0) if isinstance(self.default, int) else in_range

    def check(self, value: Any, where: str) -> Any:
        """The value in its plain form, or a refusal."""
        refusal = f"{where}: {self.name} = {shown(value)} is not allowed; it must be {self.range}"
        if self.choices:
            word = snake_case(value) if isinstance(value, str) else ""
            if word not in self.choices:
                raise unknown_name(self.name, value, self.choices, where)
            return word
        if self.is_number and isinstance(value, bool):
            raise InputError(refusal)
        try:
            checked = self._adapter.dump_python(self._adapter.validate_python(value), mode="json")
        except ValidationError as error:
            first = error.errors()[0]
            if self.is_number:
                comma = "; write decimals with a point" if isinstance(value, str) and "," in value else ""
                raise InputError(refusal + comma) from None
            inside, cause = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
            raise InputError(f"{refusal} ({inside + ': ' if inside else ''}{cause})") from None
        if self.is_number and not self.allows(checked):
            raise InputError(refusal)
        return checked

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.shape or type(self.default), config=ConfigDict(allow_inf_nan=False))
