"""Vehicle types: SUMO's classes, what a type's name says, and the model and size that each vehicle gets."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce

from crushform_gpu._text.names import name_key, snake_case
from crushform_gpu._traffic.routes import Routes, VType
from crushform_gpu._traffic.spec import VehicleType

# SUMO's default length, width and height [m] by vClass. Every other class is a passenger car.
_CLASS_SIZES = {
    "passenger": (5.0, 1.8, 1.5),
    "pedestrian": (0.215, 0.478, 1.719),
    "wheelchair": (1.2, 0.72, 1.2),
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
    "cable_car": (2.4, 1.5, 2.2),
    "drone": (0.5, 0.5, 1.5),
    "aircraft": (72.7, 79.8, 1.5),
}
# Old names that SUMO still reads.
_RENAMED_CLASSES = {
    "transport": "truck",
    "public_transport": "bus",
    "public_emergency": "emergency",
    "public_authority": "authority",
    "public_army": "army",
    "lightrail": "tram",
    "cityrail": "rail_urban",
    "rail_slow": "rail",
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
    **{name: name for name in _CLASS_SIZES if name not in ("drone", "aircraft")},
    **dict.fromkeys(("ped", "pedestrians", "person", "walker"), "pedestrian"),
    **dict.fromkeys(("bike", "cyclist"), "bicycle"),
    **dict.fromkeys(("lorry", "hgv"), "truck"),
    "car": "passenger",
    **dict.fromkeys(("motorbike", "motorcyclist"), "motorcycle"),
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
    width_is_users: bool = False
    old_class: str = ""  # the class as a route file names it, if SUMO has renamed it

    @property
    def is_pedestrian(self) -> bool:
        return self.vehicle_class in ("pedestrian", "wheelchair", "container")


def _of_class(name: str) -> Build:
    vehicle_class = _RENAMED_CLASSES.get(name, name)
    sizes = _CLASS_SIZES.get(vehicle_class, _CLASS_SIZES["passenger"])
    return Build(vehicle_class, *sizes, old_class=name if name != vehicle_class else "")


def _with_type(base: Build, stated: VType) -> Build:
    """A copy keeps its original's size even where it names another class."""
    build = replace(base, **stated.values)
    if stated.vehicle_class:
        named = _of_class(stated.vehicle_class)
        build = replace(build, vehicle_class=named.vehicle_class, old_class=named.old_class)
    if "width_m" in stated.values:
        build = replace(build, width_is_guessed=False)
    if stated.gui_shape not in ("passenger/van", "delivery"):
        return replace(build, model="") if stated.gui_shape else build
    if "height_m" not in stated.values and not stated.copy_of and build.vehicle_class == "passenger":
        build = replace(build, height_m=math.nan)  # a passenger car's default would flatten the van
    return replace(build, model="van")


class Catalogue:
    """Answers what a vehicle is, from the user's types, the route files and the log, in that order."""

    def __init__(self, routes: list[Routes], user_types: Mapping[str, VehicleType]) -> None:
        self.routes = routes
        self._user_types = user_types
        self._user_spelling = {name_key(name): name for name in user_types}
        self.seen_types: set[str] = set()
        self.guessed_types: set[str] = set()

    def type_of(self, vehicle: str) -> str:
        """For a log that names no types."""
        names = _own_and_flow(vehicle)
        return next((routes.type_of[name] for routes in self.routes for name in names if name in routes.type_of), "")

    def names_person(self, name: str) -> bool:
        return any(not routes.persons.isdisjoint(_own_and_flow(name)) for routes in self.routes)

    def defines(self, type_name: str) -> bool:
        name = _base_name(type_name)
        return name in _BUILT_IN_CLASSES or any(name in routes.types for routes in self.routes)

    def is_person_type(self, type_name: str) -> bool:
        name = _base_name(type_name)
        return (self._defined(name) or _built_in(name) or _guess(name, math.nan, math.nan)).is_pedestrian

    def build(
        self, type_name: str, length_m: float = math.nan, width_m: float = math.nan, vehicle_class: str = ""
    ) -> Build:
        """A vehicle of this type, with the size that the log gives it, if any, and SUMO's vClass, if that is known."""
        type_name = _base_name(type_name)
        build = self._defined(type_name) or self._drawn(type_name, length_m)
        if build is None and vehicle_class:
            build = _of_class(vehicle_class)
        # A route file that we were not given may have redefined a type of SUMO's own.
        if build is None and (build := _built_in(type_name)) and not math.isnan(length_m):
            build = replace(build, length_m=length_m)
        if build is None:
            build = _guess(type_name, length_m, width_m)
        elif not math.isnan(width_m) and not math.isnan(length_m):
            build = replace(build, length_m=length_m, width_m=width_m, width_is_guessed=False)
        names = [name for name in (type_name, build.old_class, build.vehicle_class) if name]
        self.seen_types.update(names)
        if user := next(filter(None, map(self._user_type, names)), None):
            build = replace(build, **user.model_dump(exclude_none=True))
            if user.width_m:
                build = replace(build, width_is_guessed=False, width_is_users=True)
        if build.width_is_guessed and not build.is_pedestrian:
            self.guessed_types.add(type_name)
        if math.isnan(build.mass_kg) and not build.model and build.vehicle_class in _CLASS_MASSES:
            share = build.length_m / _CLASS_SIZES[build.vehicle_class][0]
            build = replace(build, mass_kg=_CLASS_MASSES[build.vehicle_class] * share)
        return replace(build, model=build.model or fitting_model(build))

    def _defined(self, type_name: str) -> Build | None:
        """The type as the route files define it, through any chain of refIds."""
        chain: dict[str, VType] = {}
        name = type_name
        while name not in chain and (stated := next((r.types[name] for r in self.routes if name in r.types), None)):
            chain[name] = stated
            name = stated.copy_of
        if not chain:
            return None
        first_name, first = next(reversed(chain.items()))
        build = _built_in(name) or _of_class(first.vehicle_class or _BUILT_IN_CLASSES.get(first_name, "passenger"))
        # The original may be in a file that we were not given.
        build = replace(build, width_is_guessed=bool(name) and name not in _BUILT_IN_CLASSES)
        return reduce(_with_type, reversed(chain.values()), build)

    def _drawn(self, type_name: str, length_m: float) -> Build | None:
        """A member of a vTypeDistribution: the likeliest of those that have the logged length, or else of all."""
        members = next((r.distributions[type_name] for r in self.routes if type_name in r.distributions), {})
        builds = [self._defined(name) or _built_in(name) for name in sorted(members, key=lambda name: -members[name])]
        known = [build for build in builds if build]
        fitting = [build for build in known if abs(build.length_m - length_m) < 0.1] or known
        if not fitting:
            return None
        differ = len(known) < len(builds) or len(set(map(repr, fitting))) > 1
        return replace(fitting[0], width_is_guessed=differ or fitting[0].width_is_guessed)

    def _user_type(self, name: str) -> VehicleType | None:
        return self._user_types.get(name) or self._user_types.get(self._user_spelling.get(name_key(name), name))


def _own_and_flow(name: str) -> tuple[str, str]:
    """A flow's vehicles and persons are called <flow>.<number>."""
    return name, name.rpartition(".")[0]


def _base_name(type_name: str) -> str:
    """SUMO gives a vehicle whose type was changed while running the type <type>@<vehicle>."""
    return type_name.partition("@")[0]


def _built_in(type_name: str) -> Build | None:
    return _of_class(_BUILT_IN_CLASSES[type_name]) if type_name in _BUILT_IN_CLASSES else None


def words_of(type_name: str) -> list[str]:
    return re.findall("[a-z]+", snake_case(type_name))


def class_in_name(type_name: str) -> str | None:
    """The class that a type's name suggests."""
    return next((_CLASS_OF_WORD[word] for word in words_of(type_name) if word in _CLASS_OF_WORD), None)


def usual_length_m(type_name: str) -> float:
    """The length that a type's name suggests."""
    return _guess(type_name, math.nan, math.nan).length_m


def _guess(type_name: str, length_m: float, width_m: float) -> Build:
    """A type that no route file defines: its class is read from its name, unless its length contradicts that."""
    vehicle_class = class_in_name(type_name)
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


def fitting_model(build: Build) -> str:
    if build.length_m >= 7.5 or build.vehicle_class in ("bus", "coach"):
        return "bus"
    if build.length_m >= 5.6 or build.height_m >= 1.9 or build.vehicle_class in ("delivery", "emergency", "truck"):
        return "van"
    return "sedan"
