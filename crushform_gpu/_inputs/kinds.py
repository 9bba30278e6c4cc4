"""A kind is a model with all its settings resolved; a species is the same for a trunk."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from crushform_gpu._errors import InputError
from crushform_gpu._inputs.assets import Assets
from crushform_gpu._models.layout import Layout
from crushform_gpu._models.model import Mesh, Model
from crushform_gpu._settings.layers import VEHICLE_GROUPS, Layer, absolute, map_mesh_references, overruled, read_layer
from crushform_gpu._settings.registry import defaults

Values: TypeAlias = dict[str, Any]  # by full setting name, each plain or a Draw

SHARD_SLOTS = 6
_SHAPE_MESHES = {"slabs": [f"shard_{number}" for number in range(1, 7)], "granules": ["granule"]}


@dataclass(frozen=True, eq=False)
class Kind:
    reference: str
    model: Model
    layout: Layout
    values: Values  # the groups profile and vehicle
    panes: tuple[Values, ...]
    parts: tuple[Values, ...]

    def bends(self, mesh: Mesh) -> bool:
        include, exclude = self.values["profile.include_tags"], self.values["profile.exclude_tags"]
        tags = set(mesh.tags)
        return (not include or bool(tags & set(include))) and not tags & set(exclude)

    def shard_meshes(self, pane: int) -> list[str]:
        """The mesh that each entry of the pane's list draws: slots go by first appearance, and wrap past six."""
        listed = self.panes[pane]["glass.shard_meshes"]
        if listed is None:
            listed = _SHAPE_MESHES[self.panes[pane]["glass.shard_shape"]]
        distinct = list(dict.fromkeys(listed))
        return [distinct[distinct.index(mesh) % SHARD_SLOTS] for mesh in listed]


@dataclass(frozen=True, eq=False)
class Species:
    name: str
    values: Values


def resolve_kind(
    assets: Assets, reference: str, profile: str, layers: list[Layer], overrides: Layer, others: list[Kind]
) -> Kind:
    """Later wins: preset, model file, `layers`, their unit patterns, `overrides`."""
    model = assets.model(reference)

    def from_model(table: dict[str, Any], groups: tuple[str, ...]) -> Layer:
        anchored = map_mesh_references(table, lambda mesh: absolute(mesh, Path(reference).parent))
        return read_layer(anchored, reference, groups)

    own = from_model(model.settings, VEHICLE_GROUPS)

    def of_unit(group: str, name: str, preset: Values, table: dict[str, Any]) -> Values:
        values = defaults(group) | preset | own.of_groups(group) | own.for_unit(group, name)
        values |= from_model(table, (group,)).values
        for layer in layers:
            values |= layer.of_groups(group)
        for layer in layers:
            values |= layer.for_unit(group, name)
        return values | overrides.of_groups(group) | overrides.for_unit(group, name)

    values = overruled(defaults("profile", "vehicle"), assets.preset("profile", profile))
    for layer in (own, *layers, overrides):
        values = overruled(values, layer.of_groups("profile", "vehicle"))
    panes = tuple(of_unit("glass", p.name, assets.preset("glass", p.glass), p.settings) for p in model.panes)
    parts = tuple(of_unit("hinge", part.name, {}, part.settings) for part in model.parts)
    return Kind(reference, model, _layout(reference, model, values, others), values, panes, parts)


def _layout(reference: str, model: Model, values: Values, others: list[Kind]) -> Layout:
    if values["profile.use_explicit_bounds"]:
        if values["profile.explicit_bounds"] is None:
            raise InputError(f"{reference}: profile.use_explicit_bounds is on, but profile.explicit_bounds is not set")
        bounds = np.array(values["profile.explicit_bounds"], float)
    else:
        bounds = model.bounds_cm + np.array([[-1.0], [1.0]]) * values["profile.lattice_margin"]
    if (bounds[1] - bounds[0]).min() < 1:
        raise InputError(
            f"{reference}: the lattice must be at least 1 cm along every axis; see profile.explicit_bounds"
        )
    resolution = tuple(values["profile.resolution"])
    for other in others:
        is_same = other.layout.resolution == resolution and np.array_equal(other.layout.bounds_cm, bounds)
        if other.reference == reference and is_same:
            return other.layout
    # The name is a key in the run file, where a slash would start a group.
    stem = model.name.replace("/", "_").strip(".") or "model"
    taken = {other.layout.name for other in others}
    name = next(name for name in (stem, *(f"{stem}_{n + 2}" for n in range(len(taken)))) if name not in taken)
    return Layout(name, resolution, bounds)


def resolve_species(assets: Assets, reference: str, layers: list[Layer]) -> Species:
    values = defaults("tree") | assets.preset("tree", reference)
    for layer in layers:
        values |= layer.of_groups("tree")
    return Species(Path(reference).stem, values)
