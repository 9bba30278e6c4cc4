"""Tells persons and containers from vehicles in FCD tables, where SUMO writes them all in the same columns."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from crushform_gpu._arrays import Array
from crushform_gpu._text.rows import Rows
from crushform_gpu._traffic.notices import Notices, listed
from crushform_gpu._traffic.vehicle_types import Catalogue

MAX_WALKING_SPEED = 3.0  # [m/s] SUMO's persons walk at about 1.4


def is_on_edge(rows: Rows) -> Array:
    """Persons are on an edge and in no lane, as are all vehicles of a mesoscopic run."""
    if "lane" not in rows.words:
        return ~rows.blank("edge")
    return rows.blank("lane") & (~rows.blank("edge") if "edge" in rows.words else True)


class Persons:
    """`read` gives the file's rows anew; it is called only if some row shows neither its tag, lane nor known type."""

    def __init__(
        self, read: Callable[[], Iterator[Rows]], catalogue: Catalogue, notices: Notices, by_lane: bool
    ) -> None:
        self._read, self._catalogue, self._notices, self._by_lane = read, catalogue, notices, by_lane

    def among(self, rows: Rows) -> Array:
        if self._by_lane:
            return is_on_edge(rows)
        is_person, unknown = self._stated(rows)
        return is_person | (unknown & rows.where("id", self._walkers.__contains__)) if unknown.any() else is_person

    def _stated(self, rows: Rows) -> tuple[Array, Array]:
        """The rows that the file or the routes show to be persons, and those of which they do not tell."""
        catalogue = self._catalogue
        if "tag" in rows.words:
            return ~rows.where("tag", "vehicle".__eq__), np.zeros(len(rows.line), bool)
        named_person, named_vehicle = rows.where("id", catalogue.names_person), rows.where("id", catalogue.type_of)
        is_person = rows.where("type", catalogue.is_person_type) | (named_person & ~named_vehicle)
        is_vehicle = rows.where("type", catalogue.defines) | (named_vehicle & ~named_person) | rows.blank("id")
        unknown = ~is_person & ~is_vehicle
        if unknown.any():
            keys = pd.DataFrame({name: rows.texts(name) for name in ("id", "type")} | {"time": rows.values("time")})
            repeated = keys.duplicated() & ~keys.assign(x=rows.values("x"), y=rows.values("y")).duplicated()
            rows.refuse(
                unknown & repeated.to_numpy(),
                "this id is in two places at once. SUMO lets a person and a vehicle share an id, and only the lane or"
                " the type tells them apart, so keep those in --fcd-output.attributes",
            )
        return is_person, unknown

    @cached_property
    def _walkers(self) -> set[str]:
        """The ids that walk or ride, and never drive."""
        summary, last, before = pd.DataFrame(), pd.DataFrame(), np.full((1, 4), np.nan)
        for rows in self._read():
            place = np.stack([rows.values(name) for name in ("time", "x", "y", "speed")], axis=1)
            # A passenger's row follows its vehicle's, at the very same place and speed.
            rides = ((place == np.concatenate([before, place[:-1]])) | np.isnan(place)).all(axis=1)
            path, before = rows.path, place[-1:]
            own = pd.DataFrame(place, columns=["time", "x", "y", "speed"]).assign(id=rows.texts("id"), rides=rides)
            own = pd.concat([last, own[self._stated(rows)[1]]], ignore_index=True)
            last = own.drop_duplicates("id", keep="last").assign(speed=0.0)
            step = own.groupby("id")[["time", "x", "y"]].diff()
            speed = own["speed"].fillna(np.hypot(step["x"], step["y"]) / step["time"]).where(~own["rides"], 0.0)
            seen = own[["id", "rides"]].assign(speed=speed).set_index("id")
            summary = pd.concat([summary, seen]).groupby(level=0).max()
        is_slow = summary["speed"].fillna(0) <= MAX_WALKING_SPEED
        walkers = summary.index[is_slow & ((summary["speed"] > 0) | summary["rides"])].tolist()
        if walkers:
            self._notices.add(
                path,
                f"nothing in it tells persons from vehicles, so those that only ride or move at a walking pace are left"
                f" out ({listed(walkers)}); give the route file (--routes), or keep lane in --fcd-output.attributes",
            )
        return set(walkers)
