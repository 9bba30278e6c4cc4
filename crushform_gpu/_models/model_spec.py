"""The keys of a model file, and what each may hold."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    model_validator,
)

from crushform_gpu._errors import InputError, unknown_name
from crushform_gpu._models.model import SIDES
from crushform_gpu._text.names import snake_case

MAX_PANES = 64
MAX_PARTS = 64
MAX_MOUNTS = 8
AXES = ("+x", "-x", "+y", "-y", "+z", "-z")
UNIT_CM = {"m": 100.0, "cm": 1.0, "mm": 0.1, "inch": 2.54, "foot": 30.48}


def axis_name(text: str) -> str:
    """`X` and `+x` are both `+x`."""
    name = text.strip().lower()
    name = name if name.startswith(("+", "-")) else f"+{name}"
    if name not in AXES:
        raise InputError(f"unknown axis {text!r}; choose from {', '.join(AXES)}")
    return name


def unit_name(text: str) -> str:
    if text.strip().lower() not in UNIT_CM:
        raise unknown_name("unit", text, UNIT_CM)
    return text.strip().lower()


def _three(value: object) -> object:
    if not isinstance(value, list | tuple) or len(value) != 3:
        raise InputError("it must be three numbers, [x, y, z]")
    return value


def _not_zero(axis: tuple[float, float, float]) -> tuple[float, float, float]:
    if max(map(abs, axis)) < 1e-9:
        raise InputError("it is zero, and so has no direction")
    return axis


Number = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=-1e9, le=1e9)]
Positive = Annotated[Number, Field(gt=0)]
Point = Annotated[tuple[Number, Number, Number], BeforeValidator(_three)]
Direction = Annotated[Point, AfterValidator(_not_zero)]
Axis = Annotated[str, AfterValidator(axis_name)]
Patterns = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, written: Any) -> Any:
        if not isinstance(written, Mapping):
            raise InputError("it must be a table of keys")
        table = {}
        for key, value in written.items():
            name = snake_case(key)
            if name not in cls.model_fields:
                raise unknown_name("key", key, cls.model_fields)
            if name in table:
                raise InputError(f"the key {name!r} is given twice")
            table[name] = value
        return table


class MountSpec(_Table):
    pin_cm: Point
    axis: Direction
    open_angle: Annotated[Positive, Field(le=180)] | None = None


class PartSpec(_Table):
    meshes: Patterns = Field(min_length=1)
    pin_cm: Point
    axis: Direction
    mounts: list[MountSpec] = Field([], max_length=MAX_MOUNTS)
    settings: dict[str, JsonValue] = {}


class PaneSpec(_Table):
    meshes: Patterns = Field(min_length=1)
    glass: str = "tempered"
    part: str | None = None
    settings: dict[str, JsonValue] = {}


class ModelSpec(_Table):
    mesh: str
    name: str | None = None
    forward: Axis
    up: Axis
    yaw_deg: Number = 0.0
    unit: Annotated[str, AfterValidator(unit_name)] | None = None
    length_m: Positive | None = None
    mass_kg: Positive | None = None
    bumper_height_cm: Positive | None = None
    sill_height_cm: Positive | None = None
    max_edge_cm: Annotated[Number, Field(ge=0)] = 15.0
    split: Patterns = []
    ignore: Patterns = []
    split_sides: Patterns = []
    tags: dict[str, Patterns] = {}
    settings: dict[str, JsonValue] = {}
    panes: dict[str, PaneSpec] = Field({}, max_length=MAX_PANES)
    parts: dict[str, PartSpec] = Field({}, max_length=MAX_PARTS)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.forward[1] == self.up[1]:
            raise InputError(f"forward ({self.forward}) and up ({self.up}) must be different axes")
        if (self.unit is None) == (self.length_m is None):
            raise InputError("give either unit or length_m" + (", not both" if self.unit else ""))
        if 0 < self.max_edge_cm < 1:
            raise InputError("max_edge_cm: it must be at least 1, or 0 to leave the faces as they are")
        if self.name is not None and not re.fullmatch(r"(?!\.$)[^/\\\x00-\x1f]+", self.name):
            raise InputError(f"name: {self.name!r} must not be empty or hold a slash")
        # Panes, parts and sides are all named as the target of a hit.
        taken = dict.fromkeys((*SIDES, "body"), "a target that every vehicle has")
        for group, names in (("panes", self.panes), ("parts", self.parts)):
            for name in names:
                if not name or name != name.strip() or not name.isprintable():
                    raise InputError(f"{group}: the name {name!r} must be printable, with no space around it")
                if name.lower() in taken:
                    raise InputError(f"{group}.{name}: {name!r} is already the name of {taken[name.lower()]}")
                taken[name.lower()] = f"one of the {group}"
        for name, pane in self.panes.items():
            if pane.part is not None and pane.part not in self.parts:
                raise unknown_name("part", pane.part, self.parts, f"panes.{name}.part")
        return self


def parse_spec(table: Mapping[str, Any], where: object) -> ModelSpec:
    try:
        return ModelSpec.model_validate(table)
    except ValidationError as failure:
        error = failure.errors()[0]
        key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error["loc"]).lstrip(".")
        if error["type"] == "value_error":
            cause = str(error["ctx"]["error"])
        elif error["type"] == "missing":
            cause = "this key is required"
        elif error["type"] == "too_long":
            cause = f"{len(error['input'])} are over the limit of {error['ctx']['max_length']}"
        else:
            cause = f"{error['msg'][0].lower()}{error['msg'][1:]}, not {error['input']!r:.60}"
        raise InputError(f"{where}: {key + ': ' if key else ''}{cause}") from None
