"""The vehicles of one scene, numbered as the logs first name them."""

import math

import numpy as np

from crushform_gpu._arrays import Array, Columns
from crushform_gpu._traffic.vehicle_types import Build, Catalogue

PEDESTRIAN = -1
_KG_PER_SQUARE_M = 180.0  # of the ground that it covers


class Roster:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.type_length_m: dict[str, float] = {}  # as the logs show it
        self._numbers: dict[str, int] = {}
        self._names: list[str] = []
        self._builds: list[Build] = []
        self._shared_builds: dict[tuple[str, str, str], Build] = {}
        self._half_m, self._mass_kg = np.zeros((0, 2)), np.zeros(0)

    def __len__(self) -> int:
        return len(self._names)

    def name(self, vehicle: int) -> str:
        return self._names[vehicle]

    def number(self, name: str, type_name: str, length_m: float = math.nan, width_m: float = math.nan) -> int:
        """The vehicle's number, or PEDESTRIAN. The first mention of a vehicle decides its type and size."""
        if name not in self._numbers:
            type_name = type_name or self.catalogue.type_of(name)
            if math.isnan(length_m):
                length_m = self.type_length_m.get(type_name, math.nan)
            key = (type_name, str(length_m), str(width_m))  # as text, because NaN equals nothing
            if key not in self._shared_builds:
                self._shared_builds[key] = self.catalogue.build(type_name, length_m, width_m)
            if self._shared_builds[key].is_pedestrian:
                return PEDESTRIAN  # not remembered: SUMO lets a person and a vehicle share an id
            self._numbers[name] = len(self._names)
            self._names.append(name)
            self._builds.append(self._shared_builds[key])
        return self._numbers[name]

    @property
    def half_m(self) -> Array:
        """(vehicles, 2) half length and half width."""
        if added := [(build.length_m / 2, build.width_m / 2) for build in self._builds[len(self._half_m) :]]:
            self._half_m = np.concatenate([self._half_m, added])
        return self._half_m

    @property
    def rough_mass_kg(self) -> Array:
        """(vehicles,) where the log gives none, as a car's would be at that size."""
        if added := [build.mass_kg for build in self._builds[len(self._mass_kg) :]]:
            by_size = _KG_PER_SQUARE_M * 4 * self.half_m[len(self._mass_kg) :].prod(axis=1)
            self._mass_kg = np.concatenate([self._mass_kg, np.where(np.isnan(added), by_size, added)])
        return self._mass_kg

    def column(self, name: str, dtype: type) -> Array:
        """One field of `Build` for every vehicle."""
        return np.array([getattr(build, name) for build in self._builds], dtype)

    def table(self) -> Columns:
        sizes = {name: self.column(name, float) for name in ("length_m", "width_m", "height_m", "mass_kg")}
        return {"name": np.array(self._names, object), "model": self.column("model", object), **sizes}
