"""A scenario: its vehicles, their settings and what happens. The file's tables and the Python classes are the same."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from crushform_gpu._errors import InputError
from crushform_gpu._files import usable_path
from crushform_gpu._settings.draws import Varying, varies, varying
from crushform_gpu._settings.layers import absolute, is_path, map_mesh_references, path_from, shipped_path
from crushform_gpu._settings.plain import SettingsTable
from crushform_gpu._text.names import snake_case
from crushform_gpu._text.schema import Schema, refusal
from crushform_gpu._text.toml_file import read_toml
from crushform_gpu._traffic.spec import Traffic

MAX_VEHICLES = 1 << 24  # in one run, and also the most scenes and the most trees
MAX_SECONDS = 1e11  # past any Unix time
MAX_DELTA_V = 1e4  # [m/s] past any bullet
LONGEST_WALL_M = 1e4
WALL_LENGTHS = "a wall is longer than 0 and spans at most 10 km along x and along y; build a longer one from several"

Reference = Annotated[str, BeforeValidator(lambda value: os.fspath(value) if isinstance(value, Path) else value)]
Count = Annotated[int, Field(ge=1, le=MAX_VEHICLES)]
Index = Annotated[int, Field(ge=0, lt=MAX_VEHICLES)]
Indices = Annotated[list[Index], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])]
Metres = Annotated[float, Field(ge=-1e8, le=1e8)]
Coordinate = Annotated[Varying, BeforeValidator(lambda value: float(value) if isinstance(value, str) else value)]
Gap = Annotated[float, Field(ge=0, le=1e5)]
Spacing = Annotated[tuple[Gap, Gap], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else (v, v))]
Seconds = Annotated[Any, varying(0, MAX_SECONDS)]
Centimetres = Annotated[Any, varying(0, 1e5)]
Factor = Annotated[Any, varying(0.05, 20)]
Share = Annotated[Any, varying(0, 1)]
SignedShare = Annotated[Any, varying(-1, 1)]


def _word(value: Any) -> Any:
    return snake_case(value) if isinstance(value, str) else value


class Fleet(Schema):
    """Vehicles of one sort. More than one stand on a grid that starts at `position_m`."""

    model: Annotated[
        list[Reference], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v]), Field(min_length=1)
    ] = Field(default_factory=lambda: ["sedan"])
    profile: Reference | None = None
    name: str | None = None
    count: Count = 1
    columns: Count | None = None
    spacing_m: Spacing | None = None
    position_m: tuple[Varying, Varying] = (0.0, 0.0)
    yaw_deg: Varying = 0.0
    speed: Annotated[Any, varying(-200, 200)] = 0.0
    course_deg: Varying | None = None  # the direction of `speed`; None: the heading
    throttle: SignedShare = 0.0
    brake: Share = 0.0
    steer: SignedShare = 0.0
    scale: Annotated[
        tuple[Factor, Factor, Factor], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else (v, v, v))
    ] = (1.0, 1.0, 1.0)
    posed: bool = False
    settings: SettingsTable = Field(default_factory=dict)

    @model_validator(mode="after")
    def _posed_do_not_drive(self) -> Self:
        if self.posed and any((self.speed, self.throttle, self.brake, self.steer)):
            raise InputError("a posed fleet goes where set_poses puts it; it takes no speed, throttle, brake or steer")
        if self.course_deg is not None and not self.speed:
            raise InputError("course_deg is the direction in which a fleet starts to move, so it needs a speed")
        return self


class _Input(Schema):
    time: Seconds = 0.0
    scene: Indices | None = None  # None: every one
    vehicle: Indices | None = None


class Hit(_Input):
    """A scripted hit, with a hit log's columns as keys."""

    delta_v: Annotated[Any, varying(0, MAX_DELTA_V)]
    target: str | None = None
    x_cm: Varying | None = None
    y_cm: Varying | None = None
    z_cm: Varying | None = None
    dx: Varying | None = None
    dy: Varying | None = None
    dz: Varying | None = None
    kind: str = "impact"
    at: Annotated[Literal["middle", "random"], BeforeValidator(_word)] = "middle"
    spread_deg: Annotated[Any, varying(0, 90)] = 0.0
    slide_x: Varying = 0.0
    slide_y: Varying = 0.0
    slide_z: Varying = 0.0
    patch_width_cm: Centimetres = 0.0
    patch_height_cm: Centimetres = 0.0
    press_cm: Centimetres = 0.0

    @model_validator(mode="after")
    def _lands_somewhere(self) -> Self:
        given = [value is not None for value in (self.x_cm, self.y_cm, self.z_cm, self.dx, self.dy, self.dz)]
        if any(given) == (self.target is not None) or any(given) != all(given):
            raise InputError("a hit needs either a target, or all of x_cm, y_cm, z_cm, dx, dy and dz")
        if self.target is None and self.at == "random":
            raise InputError('at = "random" needs a target')
        if self.target is None and not any((self.dx, self.dy, self.dz)):
            raise InputError("the direction dx, dy, dz is zero")
        if bool(self.patch_width_cm) != bool(self.patch_height_cm):
            raise InputError("a patch needs both patch_width_cm and patch_height_cm")
        return self


class Repair(_Input):
    """Clears dents and scratches, and restores glass and parts."""


class Wash(_Input):
    """Clears dirt."""


class Wall(Schema):
    from_m: tuple[Coordinate, Coordinate]
    to_m: tuple[Coordinate, Coordinate]
    height_m: Annotated[float, Field(gt=0, le=100)] = 2.0

    @model_validator(mode="after")
    def _has_length(self) -> Self:
        """One whose ends vary is checked in each scene, once the run is planned."""
        spans = (abs(end - start) for start, end in zip(self.from_m, self.to_m, strict=True))
        if not varies(*self.from_m, *self.to_m) and not 0 < max(spans) <= LONGEST_WALL_M:
            raise InputError(WALL_LENGTHS)
        return self


class Tree(Schema):
    """Trees or poles of one species. More than one stand on a grid that starts at `position_m`."""

    species: Reference = "tree"
    position_m: tuple[Coordinate, Coordinate]
    count: Count = 1
    columns: Count | None = None
    spacing_m: Spacing = (10.0, 10.0)
    settings: SettingsTable = Field(default_factory=dict)


class Observer(Schema):
    """A player and camera. With `vehicle` it rides in that one, and its place and heading are relative to it."""

    position_m: tuple[Metres, Metres] = (0.0, 0.0)
    yaw_deg: float = 0.0
    fov_deg: Annotated[float, Field(ge=0, le=360)] = 90.0
    vehicle: Index | None = None


class Record(Schema):
    history: bool = True
    interval: Annotated[float, Field(gt=0)] | None = None
    scenes: Indices | None = None  # None: every one

    @model_validator(mode="after")
    def _scenes_need_frames(self) -> Self:
        if self.scenes is not None and self.interval is None:
            raise InputError("scenes chooses which scenes get frames, so it needs an interval")
        return self


class Scenario(Schema):
    scenes: Count = 1
    duration: Annotated[float, Field(ge=0, le=MAX_SECONDS)] | None = None
    seed: Annotated[int, Field(ge=0, lt=1 << 63)] = 0
    hits: Reference | None = None
    profile: Reference | None = None  # of the fleets that name none, and of traffic
    settings: SettingsTable = Field(default_factory=dict)
    overrides: SettingsTable = Field(default_factory=dict)  # the last word on settings, as `--set` has
    fleet: list[Fleet] = Field(default_factory=list)
    hit: list[Hit] = Field(default_factory=list)
    repair: list[Repair] = Field(default_factory=list)
    wash: list[Wash] = Field(default_factory=list)
    wall: list[Wall] = Field(default_factory=list)
    tree: list[Tree] = Field(default_factory=list)
    observer: list[Observer] = Field(default_factory=list)
    traffic: Traffic | None = None
    record: Record = Field(default_factory=Record)
    source: str = ""  # the file that it came from, for messages and the `scenes` table

    @model_validator(mode="after")
    def _has_vehicles(self) -> Self:
        if not self.fleet and not self.traffic:
            raise InputError("a scenario needs a [[fleet]] or [traffic]")
        return self

    def replace(self, **changes: Any) -> "Scenario":
        """A checked copy with some keys changed."""
        return Scenario(**{**dict(self), **changes})


def load_scenario(source: str | os.PathLike[str]) -> Scenario:
    """A scenario file, or a shipped scenario by its name."""
    name = os.fspath(source)
    path = usable_path(name)
    if not (is_path(name) or path.is_file()):
        path = shipped_path("scenarios", "scenario", name)
    try:
        scenario = Scenario.model_validate({**read_toml(path), "source": name})
    except ValidationError as error:
        raise refusal(error, name) from None
    return anchored(scenario, path.parent)


def anchored(scenario: Scenario, base: Path) -> Scenario:
    """The same scenario with every path in it absolute."""

    def place(reference: str | None) -> str | None:
        return None if reference is None else absolute(reference, base)

    def settings(table: dict[str, Any]) -> dict[str, Any]:
        return map_mesh_references(table, lambda mesh: absolute(mesh, base))

    def files(*names: str) -> list[str]:
        return [str(path_from(base, name)) for name in names]

    data = scenario.model_dump()
    data.update(profile=place(scenario.profile), settings=settings(data["settings"]))
    data.update(overrides=settings(data["overrides"]), hits=scenario.hits and files(scenario.hits)[0])
    for fleet in data["fleet"]:
        fleet.update(model=[place(model) for model in fleet["model"]], profile=place(fleet["profile"]))
        fleet.update(settings=settings(fleet["settings"]))
    for tree in data["tree"]:
        tree.update(species=place(tree["species"]), settings=settings(tree["settings"]))
    if traffic := data["traffic"]:
        traffic.update({key: files(*traffic[key]) for key in ("collisions", "tracks", "routes")})
        for vehicle_type in traffic["types"].values():
            vehicle_type.update(model=place(vehicle_type["model"]))
    return Scenario(**data)
