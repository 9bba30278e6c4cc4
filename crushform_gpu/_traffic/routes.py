"""SUMO's route files: their vTypes as written, and which type each vehicle, flow and person has."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crushform_gpu._errors import InputError
from crushform_gpu._traffic.spec import MASS_RANGE_KG, MAX_VEHICLE_SIZE_M
from crushform_gpu._traffic.xml_rows import Element, elements, number

_FIELDS = {"length": "length_m", "width": "width_m", "height": "height_m", "mass": "mass_kg"}


@dataclass(frozen=True)
class VType:
    """What a vType states. The rest comes from the type that it is a `copy_of`, or else from its class."""

    vehicle_class: str
    copy_of: str
    gui_shape: str
    values: dict[str, Any]  # by the names of `Build`


@dataclass(frozen=True)
class Routes:
    types: dict[str, VType] = field(default_factory=dict)
    distributions: dict[str, dict[str, float]] = field(default_factory=dict)  # each member's probability
    type_of: dict[str, str] = field(default_factory=dict)  # by the id of a vehicle or flow
    persons: set[str] = field(default_factory=set)  # with containers, and the flows of both


def read_routes(path: Path) -> Routes:
    routes = Routes()
    members: dict[str, float] = {}
    member_depth = -1
    for element in elements(path):
        attributes = element.attributes
        name = attributes.get("id", "")
        if element.depth < member_depth:
            member_depth = -1
        if element.tag in ("vTypeDistribution", "vtypeDistribution"):
            shares = [_share(text, element, path) for text in attributes.get("probabilities", "").split()]
            names = attributes.get("vTypes", "").split()
            members = dict.fromkeys(names, 1.0) | dict(zip(names, shares, strict=False))
            routes.distributions[name], member_depth = members, element.depth + 1
        elif element.tag in ("vType", "vtype"):
            if name:
                routes.types[name] = _read_type(element, path)
            if element.depth == member_depth:
                members[name or attributes.get("refId", "")] = _share(attributes.get("probability", "1"), element, path)
        elif element.tag in ("vehicle", "trip", "flow"):
            routes.type_of[name] = attributes.get("type", "DEFAULT_VEHTYPE")
        elif element.tag in ("person", "personFlow", "container", "containerFlow"):
            routes.persons.add(name)
    return routes


def _share(text: str, element: Element, path: Path) -> float:
    return number(text, "probability", path, element.line)


def _read_type(element: Element, path: Path) -> VType:
    attributes, values = element.attributes, {}
    for name, key in _FIELDS.items():
        value = number(attributes.get(name, ""), name, path, element.line)
        if value <= 0 or (name != "mass" and value > MAX_VEHICLE_SIZE_M):
            bound = "" if name == "mass" else f" and at most {MAX_VEHICLE_SIZE_M:g} m"
            raise InputError(f"{path}, line {element.line}: {name} is {value:g}; it must be above 0{bound}")
        if name == "mass" and (value < MASS_RANGE_KG[0] or value > MASS_RANGE_KG[1]):
            bounds = "from {:g} to {:g} kg".format(*MASS_RANGE_KG)
            raise InputError(f"{path}, line {element.line}: mass is {value:g}; it must be {bounds}")
        if not math.isnan(value):
            values[key] = value
    return VType(attributes.get("vClass", ""), attributes.get("refId", ""), attributes.get("guiShape", ""), values)
