"""Filling the device's constants."""

import math
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._engine.geometry import in_cells, placed
from crushform_gpu._engine.setup import crumpling, shapes
from crushform_gpu._engine.setup.boxes import Boxes
from crushform_gpu._engine.setup.variants import Source, Variants
from crushform_gpu._inputs.checks import node_limits
from crushform_gpu._inputs.kinds import Values
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._inputs.population import Population
from crushform_gpu.kernels import constants as k
from crushform_gpu.kernels import runtime
from crushform_gpu.kernels.crashes import LONGEST_CRASH_SECONDS
from crushform_gpu.kernels.pair_memory import PARTING_SECONDS
from crushform_gpu.kernels.records import floats, ints, joined
from crushform_gpu.kernels.tables import Table
from crushform_gpu.kernels.views import LANES

SMALL_SCENE = 24  # bodies; up to this many, trying them all is quicker than a grid
_MOST_STEPS = 1 << 29  # in a duration on the device, so that two of them add up within 32 bits
MOST_IN_A_SMALL_WORLD = 1024  # vehicles


def build_constants(population: Population, variants: Variants) -> k.Constants:
    plan, kinds = population.plan, population.plan.kinds
    surfaces = [shapes.surface_of(kind.model) for kind in kinds]
    mounts, (targets, triangles) = shapes.mounts(plan, variants.part_slots), shapes.targets(plan)
    boxes = Boxes(variants, mounts.shape[2])
    panes, pane_cells, shard_tiles = shapes.panes(plan, variants.pane_slots)
    parts, outlines = shapes.parts(plan, variants.part_slots)
    walls, fixtures = plan.scenario.wall, len(plan.scenario.wall) + plan.tree_count
    largest = population.widest + fixtures
    trunk_cm = np.array([200 * species.values["tree.radius_m"] for species in plan.species])[plan.tree_species]
    scenes = k.SceneExtent.rows(len(population.scenes), first_vehicle=population.starts, vehicle_count=population.sizes)
    return k.Constants(
        step_seconds=float(plan.step_seconds),
        longest_crash_steps=LONGEST_CRASH_SECONDS / plan.step_seconds,
        parting_steps=int(plan.steps_in(PARTING_SECONDS)),
        vehicle_count=population.count,
        body_count=population.count + len(population.scenes) * fixtures,
        is_small=runtime.on_cpu() and population.count <= MOST_IN_A_SMALL_WORLD,
        wall_count=len(walls),
        tree_count=plan.tree_count,
        fixture_count=fixtures,
        observer_count=len(plan.scenario.observer),
        has_neighbours=largest > 1 and bool(plan.scenario.fleet),
        has_posed=any(fleet.posed for fleet in plan.scenario.fleet),
        has_chances=any(kind.values["profile.chances"] for kind in kinds),
        tries_every_pair=largest <= SMALL_SCENE,
        pane_slots=variants.pane_slots,
        part_slots=variants.part_slots,
        mount_slots=mounts.shape[2],
        target_slots=targets.shape[1],
        most_tiles=max(map(len, boxes.tile_boxes)),
        slots=boxes.slots,
        scenes=Table.of(k.SceneExtent, scenes),
        definitions=Table.of(k.Definition, _definitions(variants, boxes.slots.mounts)),
        tiles=Table.of(floats(), np.concatenate([shapes.rest_tiles(kind) for kind in kinds])),
        buckles=Table.of(floats(), np.concatenate([crumpling.buckles(kind) for kind in kinds])),
        faces=Table.of(k.Face, crumpling.faces(kinds)),
        curves=Table.of(k.Curve, crumpling.curves(kinds)),
        tile_boxes=Table.of(ints(), np.concatenate(boxes.tile_boxes).view(np.int32)),
        boxes=Table.of(k.Box, boxes.rows),
        thresholds=Table.of(k.Threshold, boxes.thresholds),
        box_points=Table.of(floats(3), np.concatenate(boxes.points)),
        box_blocks=Table.of(ints(), np.r_[0, np.cumsum(np.concatenate(boxes.block_sizes))]),
        box_nodes=Table.of(ints(), np.concatenate(boxes.nodes)),
        box_tiles=Table.of(k.BoxTile, joined(boxes.tiles)),
        box_weights=Table.of(floats(), np.concatenate(boxes.weights)),
        skin=Table.of(floats(3), np.stack([surface.skin for surface in surfaces])),
        profiles=Table.of(floats(3), np.stack([surface.profiles for surface in surfaces])),
        targets=Table.of(k.Target, targets),
        triangles=Table.of(k.Triangle, triangles),
        panes=Table.of(k.PaneShape, panes),
        pane_cells=Table.of(k.PaneCell, pane_cells),
        glass=Table.of(k.GlassRules, variants.rows(k.GlassRules, variants.panes)),
        shards=Table.of(k.ShardRules, _shard_rules(variants, panes.ravel())),
        shard_tiles=Table.of(floats(2), shard_tiles),
        parts=Table.of(k.PartShape, parts),
        outlines=Table.of(floats(3), outlines),
        mounts=Table.of(k.Mount, mounts),
        hinges=Table.of(k.HingeRules, _hinge_rules(variants)),
        species=Table.of(k.Species, _species(variants)),
        fixture_heights=Table.of(floats(), np.r_[[wall.height_m * 100 for wall in walls], trunk_cm]),
        observers=Table.of(k.ObserverPlace, _observers(plan)),
    )


def _definitions(variants: Variants, judged_boxes: int) -> Array:
    kinds, rows = variants.plan.kinds, variants.rows(k.Definition, variants.vehicles)
    tiles = [math.prod(kind.layout.resolution) // LANES for kind in kinds]
    for number, kind in enumerate(kinds):
        own, layout, values, is_on = rows[:, number], kind.layout, kind.values, kind.values["vehicle.dirt_and_dents"]
        own["kind"], own["first_tile"], own["tile_count"] = number, sum(tiles[:number]), tiles[number]
        own["resolution"], own["lattice_low"], own["cell"] = layout.resolution, layout.bounds_cm[0], layout.cell_cm
        own["box_low"], own["box_high"] = kind.model.bounds_cm
        own["mass_kg"], own["bumper_height"] = kind.model.mass_kg, kind.model.bumper_height_cm
        own["clearance"], own["underside"] = shapes.underside(kind)
        own["pane_count"], own["greatest_stiffness"] = len(kind.panes), node_limits(kind)[0].max()
        own["least_cap"] = shapes.rest_tiles(kind)[:, -1].min()
        own["box_count"] = judged_boxes * (values["vehicle.glass"] or values["profile.hinged_parts"])
        own["dents"], own["judges_glass"] = is_on and values["profile.dents"], is_on and values["vehicle.glass"]
        own["judges_parts"], own["has_faces"] = values["profile.hinged_parts"], bool(values["profile.crush_by_face"])
        roles = {k.CURVE_PLACES[outcome][0] for outcome in values["profile.chances"]}
        own["has_chances"], own["has_glass_chances"] = is_on and bool(roles), bool(roles - {k.Role.DOOR})
        own["dirt_per_km"] *= is_on
    return rows


def _steps(plan: Plan, seconds: Array) -> Array:
    return plan.steps_in(seconds).clip(max=_MOST_STEPS)


def _shard_rules(variants: Variants, shapes: Array) -> Array:
    plan = variants.plan
    if plan.values["world.judge_only"]:
        return k.ShardRules.rows(0)

    def table(source: Source) -> Array:
        return variants.table(variants.panes, source)

    def motion(key: str) -> Array:
        """A value of each pane's shard system. `throw_speed` is that of its shape."""

        def value(pane: Values) -> Any:
            system = pane["shards.systems"].get(
                pane["glass.shard_system"] or pane["shards.default_glass_shard_system"], {}
            )
            name = f"{pane['glass.shard_shape'].removesuffix('s')}_throw_speed" if key == "throw_speed" else key
            return system.get(name, pane[f"shards.{name}"])

        return table(value)

    tiles = np.minimum(shapes["shard_tile_count"], table("glass.max_shard_tiles"))
    whole = tiles * table("glass.shards_per_tile") * (shapes["mesh_count"] > 0)
    return variants.rows(
        k.ShardRules,
        variants.panes,
        **{key: motion(key) for key in (*k.Ground.fields, "throw_speed")},
        lifetime_steps=_steps(plan, motion("lifetime_seconds")),
        shard_count=np.floor(whole * table("shards.shard_scale") + 0.5),
        tiles_used=tiles,
        thickness_cm=table("glass.shard_thickness_cm") * table(lambda pane: pane["glass.shard_shape"] == "slabs"),
        spin=np.radians(motion("spin_deg_s")),
        cooldown_steps=_steps(plan, table("shards.debris_impact_cooldown_seconds")).clip(1),
        most_live=table("shards.max_live_shards").clip(max=1 << 30),
        most_starts=table("shards.shard_systems_per_frame").clip(max=1 << 30),
        least_impact=table("shards.debris_min_impulse_per_kg") / 100,
        most_distance=table("shards.debris_max_spawn_distance_cm") / 100,
    )


def _hinge_rules(variants: Variants) -> Array:
    return variants.rows(
        k.HingeRules,
        variants.parts,
        settle_steps=_steps(variants.plan, variants.table(variants.parts, "hinge.swing_settle_time")),
        spring_open=np.radians(variants.table(variants.parts, "hinge.spring_open_deg_s")),
    )


def _species(variants: Variants) -> Array:
    def is_kept_down_by(sort: str) -> Array:
        return variants.table(variants.species, lambda own: sort in own["tree.respawn_blocking_object_types"])

    return variants.rows(
        k.Species,
        variants.species,
        falls=variants.table(variants.species, lambda own: own["tree.yield_mode"] == "fell_and_fall"),
        kept_down_by_vehicles=is_kept_down_by("vehicle"),
        kept_down_by_observers=is_kept_down_by("pawn"),
        kept_down_by_parts=is_kept_down_by("physics_body"),
    )


def _observers(plan: Plan) -> Array:
    rows = k.ObserverPlace.rows(len(plan.scenario.observer))
    for row, observer in zip(rows, plan.scenario.observer, strict=True):
        position = np.array(observer.position_m, float)
        row["heading"], row["vehicle"], row["offset"] = (
            placed(position, np.array(observer.yaw_deg))["heading"],
            -1,
            position,
        )
        if observer.vehicle is None:
            row["cell"], row["offset"] = in_cells(position).values()
        else:
            row["vehicle"] = observer.vehicle
        # The slack keeps a place that is just on the edge of the view inside it.
        row["least_cosine"] = np.cos(np.radians(observer.fov_deg / 2)) - 1e-6 if observer.fov_deg > 0 else 2
    return rows
