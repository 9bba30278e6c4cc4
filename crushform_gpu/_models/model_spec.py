"""The keys of a model file, and what each may hold."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, ValidationError, model_validator

from crushform_gpu._errors import InputError, shown, unknown_name
from crushform_gpu._models.model import SIDES
from crushform_gpu._text.schema import KeyTable, refusal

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
        raise InputError(f"unknown axis {shown(text)}; choose from {', '.join(AXES)}")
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
Patterns = Annotated[list[str], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])]


class MountSpec(KeyTable):
    pin_cm: Point
    axis: Direction
    open_angle: Annotated[Positive, Field(le=180)] | None = None


class PartSpec(KeyTable):
    meshes: Patterns = Field(min_length=1)
    pin_cm: Point
    axis: Direction
    mounts: list[MountSpec] = Field([], max_length=MAX_MOUNTS)
    settings: dict[str, JsonValue] = Field(default_factory=dict)


class PaneSpec(KeyTable):
    meshes: Patterns = Field(min_length=1)
    glass: str = "tempered"
    part: str | None = None
    settings: dict[str, JsonValue] = Field(default_factory=dict)


class ModelSpec(KeyTable):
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
    split: Patterns = Field(default_factory=list)
    ignore: Patterns = Field(default_factory=list)
    split_sides: Patterns = Field(default_factory=list)
    tags: dict[str, Patterns] = Field(default_factory=dict)
    settings: dict[str, JsonValue] = Field(default_factory=dict)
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
            raise InputError(f"name: {shown(self.name)} must not be empty, or hold a slash or a control character")
        # Panes, parts and sides are all named as the target of a hit.
        taken = dict.fromkeys((*SIDES, "body"), "a target that every vehicle has")
        for group, names in (("panes", self.panes), ("parts", self.parts)):
            for name in names:
                if not name or name != name.strip() or not name.isprintable():
                    raise InputError(f"{group}: the name {shown(name)} must be printable, with no space around it")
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
    except ValidationError as error:
        raise refusal(error, where) from None
