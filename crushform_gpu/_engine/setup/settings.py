"""The settings that Python itself acts on, resolved once. Each is flat, and says what indexes it."""

from dataclasses import dataclass

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._engine.setup.shapes import part_types
from crushform_gpu._engine.setup.variants import Source, Variants
from crushform_gpu._inputs.kinds import Values
from crushform_gpu._tables.words import CRACK_STYLES, Event, tree_tag

_PANE_TAGS = {Event.PANE_CRACKED: "crack", Event.PANE_BROKEN: "break", Event.SHARD_IMPACT: "shard"}
_PART_EVENTS = (Event.PART_SWINGING, Event.PART_STOP_HIT, Event.PART_DETACHED, Event.PART_REATTACHED, Event.PART_JAMMED)
_TREE_TAGS = {Event.TREE_HIT: "hit", Event.TREE_YIELDED: "yield", Event.TREE_LANDED: "land"}


@dataclass(frozen=True)
class Settings:
    throws_shards: bool
    keeps_history: bool
    # By definition.
    defer_steps: Array
    auto_repair_steps: Array  # 0: never
    max_displacement: Array
    mass_kg: Array  # 0: the model's
    # By definition and pane slot.
    cracks_before_break: Array
    crack_style: Array
    # By kind and part slot: a dent past its swing threshold jams it.
    is_latched_door: Array
    # By variant and species.
    passing_steps: Array  # from a yield until it lets vehicles through; 0: never
    respawn_steps: Array  # 0: never
    respawn_check_steps: Array
    respawn_seconds: Array
    # Codes of words, (event, kind, slot); for a tree's event, (event, species, 0).
    unit_names: Array
    tags: Array
    shard_meshes: Array  # (kind, pane slot, entry of the pane's list)


def resolve_settings(variants: Variants, words: dict[str, tuple[str, ...]]) -> Settings:
    plan = variants.plan

    def flat(units: list[Values | None], source: Source) -> Array:
        return variants.table(units, source).ravel()

    def steps(units: list[Values | None], name: str) -> Array:
        return plan.steps_in(flat(units, name)).clip(1)

    def steps_or_never(units: list[Values | None], name: str) -> Array:
        return steps(units, name) * (flat(units, name) > 0)

    def lets_through(own: Values) -> bool:
        return own["tree.yield_mode"] == "fell_and_fall" and not own["tree.fallen_trunk_collides_with_vehicles"]

    vehicles, panes, species = variants.vehicles, variants.panes, variants.species
    unit_names, tags = _event_words(variants, words)
    return Settings(
        throws_shards=not plan.values["world.judge_only"],
        keeps_history=plan.scenario.record.history,
        defer_steps=flat(vehicles, "world.collision_defer_frames").astype(np.int64),
        auto_repair_steps=steps_or_never(vehicles, "world.auto_repair_delay"),
        max_displacement=flat(vehicles, "profile.max_displacement"),
        mass_kg=flat(vehicles, "vehicle.mass_kg"),
        cracks_before_break=flat(panes, "glass.cracks_before_break").astype(np.int32),
        crack_style=flat(panes, lambda own: CRACK_STYLES.index(own["glass.crack_style"])),
        is_latched_door=_latched_doors(variants),
        passing_steps=steps(species, "tree.vehicle_pass_through_delay_seconds") * flat(species, lets_through),
        respawn_steps=steps_or_never(species, "tree.respawn_delay_seconds"),
        respawn_check_steps=steps(species, "tree.respawn_check_interval_seconds"),
        respawn_seconds=flat(species, "tree.respawn_sink_seconds"),
        unit_names=unit_names,
        tags=tags,
        shard_meshes=_shard_meshes(variants, words["mesh"]),
    )


def _latched_doors(variants: Variants) -> Array:
    is_latched = np.zeros((len(variants.plan.kinds), variants.part_slots), bool)
    for own, kind in zip(is_latched, variants.plan.kinds, strict=True):
        own[: len(kind.parts)] = [sort == "door" and kind.values["profile.latches"] for sort in part_types(kind)]
    return is_latched.ravel()


def _event_words(variants: Variants, words: dict[str, tuple[str, ...]]) -> tuple[Array, Array]:
    plan, name_code, tag_code = variants.plan, words["unit"].index, words["tag"].index
    shape = len(Event), max(len(plan.kinds), len(plan.species)), max(variants.pane_slots, variants.part_slots)
    names, tags = np.zeros(shape, np.int16), np.zeros(shape, np.int16)
    for n, kind in enumerate(plan.kinds):
        has_feedback = kind.values["vehicle.impact_feedback"]
        tags[Event.VEHICLE_HIT, n] = tag_code(kind.values["vehicle.hit_feedback_tag"]) * has_feedback
        for slot, (pane, values) in enumerate(zip(kind.model.panes, kind.panes, strict=True)):
            names[[*_PANE_TAGS, Event.PANE_REPAIRED], n, slot] = name_code(pane.name)
            for event, occasion in _PANE_TAGS.items():
                tags[event, n, slot] = tag_code(values[f"glass.{occasion}_feedback_tag"])
        for slot, (part, values) in enumerate(zip(kind.model.parts, kind.parts, strict=True)):
            names[list(_PART_EVENTS), n, slot] = name_code(part.name)
            tags[Event.PART_STOP_HIT, n, slot] = tag_code(values["hinge.slam_feedback_tag"]) * has_feedback
    for n, species in enumerate(plan.species):
        names[Event.TREE_HIT : Event.TREE_RESPAWNED + 1, n] = name_code(species.name)
        for event, occasion in _TREE_TAGS.items():
            tags[event, n] = tag_code(tree_tag(species.values, occasion))
    return names, tags


def _shard_meshes(variants: Variants, words: tuple[str, ...]) -> Array:
    kinds = variants.plan.kinds
    lists = {(k, p): kind.shard_meshes(p) for k, kind in enumerate(kinds) for p in range(len(kind.panes))}
    codes = np.zeros((len(kinds), variants.pane_slots, max([1, *map(len, lists.values())])), np.int16)
    for pane, meshes in lists.items():
        codes[pane][: len(meshes)] = [words.index(mesh) for mesh in meshes]
    return codes
