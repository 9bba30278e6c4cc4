"""Vehicle types: SUMO's classes, the vTypes of route files, and the model and size that each vehicle gets."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from crushform_gpu._errors import InputError
from crushform_gpu._text.text import name_key, snake_case
from crushform_gpu._traffic.spec import MAX_VEHICLE_SIZE_M, VehicleType
from crushform_gpu._traffic.xml_rows import Element, elements, number

# SUMO's default length, width and height [m] by vClass. Every other class is a passenger car.
_CLASS_SIZES = {
    "passenger": (5.0, 1.8, 1.5),
    "pedestrian": (0.215, 0.478, 1.719),
    "wheelchair": (0.5, 0.8, 1.5),
    "bicycle": (1.6, 0.65, 1.7),
    "scooter": (1.2, 0.5, 1.7),
    "moped": (2.1, 0.78, 1.7),
    "motorcycle": (2.2, 0.9, 1.5),
    "delivery": (6.5, 2.16, 2.86),
    "emergency": (6.5, 2.16, 2.86),
    "truck": (7.1, 2.4, 2.4),
    "trailer": (16.5, 2.55, 4.0),
    "bus": (12.0, 2.5, 3.4),
    "coach": (14.0, 2.6, 4.0),
    "tram": (22.0, 2.4, 3.2),
    "rail_urban": (109.5, 3.0, 3.6),
    "subway": (109.5, 3.0, 3.6),
    "rail": (135.0, 2.84, 3.75),
    "rail_electric": (200.0, 2.95, 3.89),
    "rail_fast": (200.0, 2.95, 3.89),
    "ship": (17.0, 4.0, 4.0),
}
# [kg] A usual laden mass at that length, rider included, for the classes that no shipped model resembles.
_CLASS_MASSES = {
    "bicycle": 90.0,
    "scooter": 90.0,
    "moped": 160.0,
    "motorcycle": 280.0,
    "truck": 7500.0,
    "trailer": 25000.0,
    "tram": 40000.0,
}
_CLASS_OF_WORD = {
    **{name: name for name in _CLASS_SIZES},
    **dict.fromkeys(("ped", "person", "walker"), "pedestrian"),
    **dict.fromkeys(("bike", "cyclist"), "bicycle"),
    **dict.fromkeys(("lorry", "hgv"), "truck"),
    "car": "passenger",
    "motorbike": "motorcycle",
    "van": "delivery",
}
# The class of a vehicle of which only the length is known: the first whose bound [m] it is under.
_CLASS_BY_LENGTH = ((1.9, "bicycle"), (2.4, "motorcycle"), (5.6, "passenger"), (7.0, "delivery"), (10.0, "truck"))
_BUILT_IN_CLASSES = {
    "DEFAULT_VEHTYPE": "passenger",
    "SUMO_DEFAULT_TYPE": "passenger",
    "DEFAULT_TAXITYPE": "taxi",
    "DEFAULT_BIKETYPE": "bicycle",
    "DEFAULT_RAILTYPE": "rail",
    "DEFAULT_PEDTYPE": "pedestrian",
    "DEFAULT_CONTAINERTYPE": "container",
}


@dataclass(frozen=True)
class Build:
    """What is known of a vehicle. Metres and kilograms; NaN where unknown."""

    vehicle_class: str
    length_m: float
    width_m: float
    height_m: float = math.nan
    mass_kg: float = math.nan
    model: str = ""
    width_is_guessed: bool = False

    @property
    def is_pedestrian(self) -> bool:
        return self.vehicle_class in ("pedestrian", "wheelchair", "container")


@dataclass(frozen=True)
class Routes:
    """A route file's vTypes by id, and the type of each vehicle and flow that it names."""

    types: dict[str, Build] = field(default_factory=dict)
    type_of: dict[str, str] = field(default_factory=dict)


def read_routes(path: Path) -> Routes:
    routes = Routes()
    for element in elements(path):
        name = element.attributes.get("id", "")
        if element.tag in ("vType", "vtype"):
            routes.types[name] = _read_type(element, path)
        elif element.tag in ("vehicle", "trip", "flow"):
            routes.type_of[name] = element.attributes.get("type", "DEFAULT_VEHTYPE")
    return routes


def _read_type(element: Element, path: Path) -> Build:
    attributes = element.attributes
    build = _of_class(attributes.get("vClass", _BUILT_IN_CLASSES.get(attributes.get("id", ""), "passenger")))
    values = []
    for name, default in zip(
        ("length", "width", "height", "mass"), (build.length_m, build.width_m, build.height_m, math.nan), strict=True
    ):
        value = number(attributes.get(name, ""), name, path, element.line)
        if value <= 0 or (name != "mass" and value > MAX_VEHICLE_SIZE_M):
            bound = "" if name == "mass" else f" and at most {MAX_VEHICLE_SIZE_M:g} m"
            raise InputError(f"{path}, line {element.line}: {name} is {value:g}; it must be above 0{bound}")
        values.append(default if math.isnan(value) else value)
    length, width, height, mass = values
    is_van = attributes.get("guiShape") in ("passenger/van", "delivery")
    if is_van and "height" not in attributes and build.vehicle_class == "passenger":
        height = math.nan  # a passenger car's default would flatten the van
    return Build(build.vehicle_class, length, width, height, mass, "van" if is_van else "")


def _of_class(vehicle_class: str) -> Build:
    return Build(vehicle_class, *_CLASS_SIZES.get(vehicle_class, _CLASS_SIZES["passenger"]))


class Catalogue:
    """Answers what a vehicle is, from the user's types, the route files and the log, in that order."""

    def __init__(self, routes: list[Routes], user_types: Mapping[str, VehicleType]) -> None:
        self.routes = routes
        self._user_types = user_types
        self._user_spelling = {name_key(name): name for name in user_types}
        self.seen_types: set[str] = set()
        self.guessed_types: set[str] = set()

    def type_of(self, vehicle: str) -> str:
        """For a log that names no types. A flow's vehicles are called <flow>.<number>."""
        names = (vehicle, vehicle.rpartition(".")[0])
        return next((routes.type_of[name] for routes in self.routes for name in names if name in routes.type_of), "")

    def build(self, type_name: str, length_m: float = math.nan, width_m: float = math.nan) -> Build:
        """A vehicle of this type, with the size that the log gives it, if any."""
        # SUMO gives a vehicle whose type was changed while running the type <type>@<vehicle>.
        type_name = type_name.partition("@")[0]
        build = next((routes.types[type_name] for routes in self.routes if type_name in routes.types), None)
        if build is None and type_name in _BUILT_IN_CLASSES:
            build = _of_class(_BUILT_IN_CLASSES[type_name])
            if not math.isnan(length_m):  # a route file that we were not given may have redefined it
                build = replace(build, length_m=length_m)
        if build is None:
            build = _guess(type_name, length_m, width_m)
        elif not math.isnan(width_m) and not math.isnan(length_m):
            build = replace(build, length_m=length_m, width_m=width_m)
        self.seen_types.update((type_name, build.vehicle_class))
        if user := self._user_type(type_name) or self._user_type(build.vehicle_class):
            build = replace(build, **user.model_dump(exclude_none=True))
            build = replace(build, width_is_guessed=build.width_is_guessed and user.width_m is None)
        if build.width_is_guessed and not build.is_pedestrian:
            self.guessed_types.add(type_name)
        if math.isnan(build.mass_kg) and not build.model and build.vehicle_class in _CLASS_MASSES:
            share = build.length_m / _CLASS_SIZES[build.vehicle_class][0]
            build = replace(build, mass_kg=_CLASS_MASSES[build.vehicle_class] * share)
        return replace(build, model=build.model or _fitting_model(build))

    def _user_type(self, name: str) -> VehicleType | None:
        return self._user_types.get(name) or self._user_types.get(self._user_spelling.get(name_key(name), name))


def usual_length_m(type_name: str) -> float:
    """The length that a type's name suggests."""
    return _guess(type_name, math.nan, math.nan).length_m


def _guess(type_name: str, length_m: float, width_m: float) -> Build:
    """A type that no route file defines: its class is read from its name, unless its length contradicts that."""
    words = re.findall("[a-z]+", snake_case(type_name))
    vehicle_class = next((_CLASS_OF_WORD[word] for word in words if word in _CLASS_OF_WORD), None)
    fits_name = vehicle_class is not None and 0.6 < length_m / _CLASS_SIZES[vehicle_class][0] < 1.6
    if not (fits_name or math.isnan(length_m) or vehicle_class == "pedestrian"):
        vehicle_class = next((name for bound, name in _CLASS_BY_LENGTH if length_m < bound), "bus")
    usual = _of_class(vehicle_class or "passenger")
    return Build(
        usual.vehicle_class,
        usual.length_m if math.isnan(length_m) else length_m,
        usual.width_m if math.isnan(width_m) else width_m,
        width_is_guessed=math.isnan(width_m),
    )


def _fitting_model(build: Build) -> str:
    if build.length_m >= 7.5 or build.vehicle_class in ("bus", "coach"):
        return "bus"
    if build.length_m >= 5.6 or build.height_m >= 1.9 or build.vehicle_class in ("delivery", "emergency", "truck"):
        return "van"
    return "sedan"
