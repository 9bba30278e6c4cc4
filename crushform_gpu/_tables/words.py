"""The words that coded columns stand for. Run files store these codes as HDF5 enums, so never renumber one."""

from enum import IntEnum, auto
from typing import Any

from crushform_gpu._inputs.kinds import Values
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._models.model import SIDES
from crushform_gpu._settings.registry import SETTINGS


class Words(IntEnum):
    """Members count from 0. A member's word is its name in lower case; NONE is blank."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[Any]) -> int:
        return count

    @classmethod
    def words(cls) -> tuple[str, ...]:
        return tuple("" if member.name == "NONE" else member.name.lower() for member in cls)


class Event(Words):
    VEHICLE_HIT = auto()
    PANE_CRACKED = auto()
    PANE_BROKEN = auto()
    PANE_REPAIRED = auto()
    SHARD_IMPACT = auto()
    PART_SWINGING = auto()
    PART_STOP_HIT = auto()
    PART_DETACHED = auto()
    PART_REATTACHED = auto()
    REPAIRED = auto()
    TREE_HIT = auto()
    TREE_YIELDED = auto()
    TREE_LANDED = auto()
    TREE_SETTLED = auto()
    TREE_RESPAWNED = auto()
    PART_JAMMED = auto()


class Cause(Words):
    NONE = auto()
    HIT = auto()
    FRAME = auto()
    LINK = auto()
    COUNT = auto()
    POINT_DAMAGE = auto()
    MAX = auto()
    MEAN = auto()
    PIN = auto()
    FORCE = auto()
    TORQUE = auto()
    SHAKE = auto()
    CHANCE = auto()


class Level(Words):
    INTACT = auto()
    CRACKED = auto()
    BROKEN = auto()


class Attachment(Words):
    ATTACHED = auto()
    SWINGING = auto()
    DETACHED = auto()


class Fate(Words):
    """Of a detached part. From FALLING on, in the order of a flight's states."""

    NONE = auto()
    HELD = auto()
    FALLING = auto()
    LYING = auto()
    SINKING = auto()
    HIDDEN = auto()


class TreeState(Words):
    DORMANT = auto()
    ARMED = auto()
    YIELDED = auto()
    RELEASED = auto()
    LANDED = auto()
    SETTLED = auto()
    RESPAWNED = auto()


class Other(Words):
    NONE = auto()
    VEHICLE = auto()
    WALL = auto()
    TREE = auto()


SHARD_STATES = ("flying", "resting", "sinking")
CRACK_STYLES = SETTINGS["glass.crack_style"].choices


def tree_tag(values: Values, occasion: str) -> str:
    """The feedback tag of a species' hit, yield or land."""
    felled = "Break" if values["tree.yield_mode"] == "fell_and_fall" else "Bend"
    stock = {"hit": "Hit", "yield": felled, "land": "Land"}[occasion]
    return values[f"tree.{occasion}_feedback_tag"] or f"Crushform.Impact.Tree.{stock}"


def plan_words(plan: Plan) -> dict[str, tuple[str, ...]]:
    """Every list of words, by the name that `columns.py` uses. They are the same in every batch of a run."""
    tables = [values for kind in plan.kinds for values in (kind.values, *kind.panes, *kind.parts)]
    tags = [value for values in tables for name, value in values.items() if name.endswith("_feedback_tag")]
    tags += [tree_tag(species.values, occasion) for species in plan.species for occasion in ("hit", "yield", "land")]
    species = tuple(dict.fromkeys(species.name for species in plan.species))
    return {
        "event": Event.words(),
        "cause": Cause.words(),
        "level": Level.words(),
        "attachment": Attachment.words(),
        "fate": Fate.words(),
        "tree_state": TreeState.words(),
        "other": Other.words(),
        "shard_state": SHARD_STATES,
        "style": CRACK_STYLES,
        "side": ("", *SIDES),
        "unit": tuple(dict.fromkeys(("", *plan.unit_names, *species))),
        "target": ("", *plan.target_names),
        "tag": tuple(dict.fromkeys(("", *tags))),
        "model": tuple(dict.fromkeys(kind.model.name for kind in plan.kinds)),
        "mesh": ("", *plan.shard_meshes),
    }
