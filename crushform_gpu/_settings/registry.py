"""Every setting. The command, the validation and the manual's table all come from here."""

from typing import Any

from crushform_gpu._errors import unknown_name
from crushform_gpu._settings import shapes
from crushform_gpu._settings.setting import Setting as S
from crushform_gpu._text.text import snake_case

_BOX = "[[x, y, z], [x, y, z]], least corner first"
_NAMES = "a list of names"
_INJURY_CURVES = {  # those of the `field` preset
    "front": {"base": -9.751, "per_root_delta_v": 2.035},
    "rear": {"base": -10.885, "per_root_delta_v": 2.292},
    "side": {"base": -8.713, "per_root_delta_v": 1.913},
}

# fmt: off
_PROFILE = (
    S("profile.resolution", [16, 8, 8], "nodes", "Lattice nodes along x, y and z.", "Resolution",
      shape=shapes.Resolution, described="three multiples of 4"),
    S("profile.lattice_margin", 10.0, "cm", "How far the lattice reaches beyond the body's box.", "LatticeMargin",
      high=1000, fixed=True),
    S("profile.use_explicit_bounds", False, "", "Lay the lattice over explicit_bounds instead.", "bUseExplicitBounds"),
    S("profile.explicit_bounds", None, "cm", "The lattice's box when use_explicit_bounds is on.", "ExplicitBounds",
      shape=shapes.OptionalBox, described=_BOX),
    S("profile.min_radius_in_cells", 1.25, "cells", "Least dent radius, in the longest cell edge.", "MinRadiusInCells",
      above=True, high=100),
    S("profile.include_tags", [], "", "If any are listed, only meshes with one of these tags bend.", "IncludeTags",
      shape=list[str], described=_NAMES),
    S("profile.exclude_tags", [], "", "Meshes with one of these tags never bend.", "ExcludeTags",
      shape=list[str], described=_NAMES),
    S("profile.dents", True, "", "Off: nothing dents or scratches.", "bDents"),
    S("profile.deform_collision", True, "", "The collision box shrinks with the crush.", "bDeformCollision"),
    S("profile.hinged_parts", True, "", "Off: no part swings or comes off.", "bHingedParts"),
    S("profile.dented_part_collision", True, "", "Loose parts lie on their dented bounds.", "bDentedPartCollision"),
    S("profile.min_delta_v", 0.5, "m/s", "Only a harder hit dents.", "MinDeltaV"),
    S("profile.stiffness", 3.0, "cm per m/s", "Depth for each m/s above min_delta_v.", "Stiffness", high=1000),
    S("profile.max_dent_per_hit", 20.0, "cm", "The most that one hit digs, outside zones.", "MaxDentPerHit", high=1e4),
    S("profile.base_radius", 30.0, "cm", "A dent's radius before its speed is counted.", "BaseRadius", high=1e4),
    S("profile.radius_per_delta_v", 1.5, "cm per m/s", "Radius gained with speed.", "RadiusPerDeltaV", high=1000),
    S("profile.lateral_scale", 1.5, "", "Multiplies the radius across the hit.", "LateralScale", low=0.01, high=100),
    S("profile.crumple_ratio", 3.0, "", "Length of the fold behind a hit, in depths.", "CrumpleRatio", high=100),
    S("profile.drag_fraction", 0.3, "", "Share of the depth by which a slide pulls the dent.", "DragFraction", high=1),
    S("profile.noise_amount", 0.3, "", "Largest share of a point hit's depth that a node loses at random.",
      "NoiseAmount", high=0.9),
    S("profile.bulge", 0.5, "", "How much metal around the fold is pushed aside.", "Bulge", high=2),
    S("profile.bulge_down_share", 0.3, "", "Share of the bulge that goes downwards.", "BulgeDownShare", high=1),
    S("profile.max_displacement", 60.0, "cm", "No node moves further.", "MaxDisplacement", above=True, high=1e4),
    S("profile.stiffness_zones", [], "cm", "Boxes that scale the depth and cap their nodes; a later one wins.",
      "StiffnessZones", shape=shapes.StiffnessZones, described="a list of { box, stiffness, max_depth }"),
    S("profile.crush_by_face", {}, "", "How depth depends on the face, and on the contact's width and place.",
      shape=shapes.CrushByFace, by_face=True,
      described="{ face = { stiffness, extra_delta_v, narrowing, off_centre } }"),
    S("profile.taper", 0.0, "", "How fast a patch's crush falls from its deepest. Above 0, patches crumple.", high=10),
    S("profile.buckle", 0.0, "", "Rise of the hood for each cm of an end's crush. Above 0, patches crumple.", high=2),
    S("profile.tall_contacts", False, "", "A trunk or a corner strikes as a tall patch, and not as a point."),
    S("profile.chances", {}, "", "Curves by which glass and latches fail, wherever a hit lands.",
      shape=shapes.Chances, by_face=True, described="{ outcome = { face = { base, per_delta_v, per_aside } } }"),
    S("profile.latches", False, "", "A dent past swing_threshold jams a door, and leaves a lid shut."),
    S("profile.panel_toughness", 1.0, "", "Multiplies the depths that loosen, jam or take off a door or a lid.",
      above=True, high=100),
    S("profile.glass_toughness", 1.0, "", "Multiplies the frame and link depths that crack or break a pane.",
      above=True, high=100),
    S("profile.injury_curves", _INJURY_CURVES, "", "The curves that give injury_risk.",
      shape=shapes.InjuryCurves, by_face=True, described="{ face = { base, per_root_delta_v } }"),
)

_GLASS = (
    S("glass.crack_delta_v", 5.0, "m/s", "A hit this hard cracks the pane.", "CrackDeltaV", above=True),
    S("glass.break_delta_v", 12.0, "m/s", "A hit this hard breaks it. Above crack_delta_v.", "BreakDeltaV", above=True),
    S("glass.hit_reach_cm", 15.0, "cm", "Widens the pane's box for matching hits.", "HitReachCm"),
    S("glass.frame_crack_displacement_cm", 4.0, "cm", "Max in the pane's box that cracks it.",
      "FrameCrackDisplacementCm", above=True),
    S("glass.frame_break_displacement_cm", 10.0, "cm", "Mean in the pane's box that breaks it.",
      "FrameBreakDisplacementCm", above=True),
    S("glass.link_crack_displacement_cm", 25.0, "cm", "Max in the crush link box that cracks it.",
      "LinkCrackDisplacementCm", above=True),
    S("glass.link_break_displacement_cm", 15.0, "cm", "Mean in the crush link box that breaks it.",
      "LinkBreakDisplacementCm", above=True),
    S("glass.crush_link_box", None, "cm", "A part of the body whose crush also judges the pane; [] for none.",
      "CrushLinkBox", shape=shapes.OptionalBox, described=_BOX),
    S("glass.cracks_before_break", 0, "", "The pane breaks at this many cracks from hits. 0: never.",
      "CracksBeforeBreak", high=30000),
    S("glass.crack_style", "web", "", "The pattern of a crack.", "CrackStyle", choices=("web", "hole", "net")),
    S("glass.min_crack_radius_cm", 8.0, "cm", "Crack radius at crack_delta_v.", "MinCrackRadiusCm", above=True),
    S("glass.max_crack_radius_cm", 45.0, "cm", "Crack radius at break_delta_v.", "MaxCrackRadiusCm", above=True),
    S("glass.crack_merge_cm", 12.0, "cm", "A crack this near another grows that one.", "CrackMergeCm"),
    S("glass.takes_point_damage", False, "", "Bullets, rocks and the like act on the pane.", "bTakesPointDamage"),
    S("glass.hit_responses", {}, "", "The level that each kind of point damage reaches.", "HitResponses",
      shape=shapes.HitResponses, described='{ kind = "cracked" or "broken" }'),
    S("glass.shard_shape", "granules", "", "Chunks that fly, or flat pieces that crumble.", "ShardShape",
      choices=("granules", "slabs")),
    S("glass.shard_tile_cm", 30.0, "cm", "Edge of the tiles that cover a broken pane.", "ShardTileCm",
      low=2, fixed=True),
    S("glass.shards_per_tile", 8, "", "Shards from each tile.", "ShardsPerTile", low=1, high=256),
    S("glass.max_shard_tiles", 6, "", "Most tiles of a pane that give shards.", "MaxShardTiles", high=256),
    S("glass.shard_min_size_cm", 2.0, "cm", "Least size of a shard.", "ShardMinSizeCm", above=True, high=1000),
    S("glass.shard_max_size_cm", 4.0, "cm", "Greatest size of a shard.", "ShardMaxSizeCm", above=True, high=1000),
    S("glass.shard_thickness_cm", 0.5, "cm", "Thickness of a slab.", "ShardThicknessCm", above=True, high=100),
    S("glass.shard_meshes", None, "", "Shipped names or mesh files. Unset: the shape's own. []: no shards.",
      "BuildGlassShards", shape=list[str] | None, described=_NAMES),
    S("glass.shard_system", "", "", "A name from shards.systems. Empty: the default system.", "ShardSystem"),
    S("glass.crack_feedback_tag", "Crushform.Impact.Glass.Crack", "", "Tag of pane_cracked."),
    S("glass.break_feedback_tag", "Crushform.Impact.Glass.Break", "", "Tag of pane_broken."),
    S("glass.shard_feedback_tag", "Crushform.Impact.Glass.Shard", "", "Tag of shard_impact."),
)

SHARD_MOTION = (
    S("shards.lifetime_seconds", 10.0, "s", "The longest that a shard lives.", "CF_ShardLifetime",
      above=True, high=1e6),
    S("shards.rest_seconds", 3.0, "s", "How long it lies still before it sinks.", "CF_ShardRestSeconds", high=1e6),
    S("shards.sink_seconds", 1.0, "s", "How long it takes to sink away.", "CF_ShardSinkSeconds", high=1e6),
    S("shards.collision_delay_seconds", 0.1, "s", "Time before it can meet the ground.", "CF_ShardCollisionDelay",
      high=10),
    S("shards.granule_throw_speed", 2.5, "m/s", "Greatest speed of a granule away from the body.", high=100),
    S("shards.slab_throw_speed", 0.6, "m/s", "Greatest speed of a slab away from the body.", high=100),
    S("shards.spin_deg_s", 540.0, "degrees/s", "Greatest spin of a thrown shard.", high=1e5),
    S("shards.bounce", 0.3, "", "Share of its falling speed that a bounce returns.", high=0.9),
    S("shards.friction", 0.6, "", "Friction between a shard and the ground.", low=0.01, high=10),
)

_SHARDS = (
    S("shards.shard_scale", 1.0, "", "Share of a broken pane's shards that are thrown.", "ShardScale", high=1),
    S("shards.max_live_shards", 512, "", "Most shards alive in a scene. 0: no cap.", "MaxLiveShards"),
    S("shards.shard_systems_per_frame", 1, "", "Panes of a scene that throw in one step. 0: no limit.",
      "ShardSystemsPerFrame"),
    S("shards.debris_max_spawn_distance_cm", 10000.0, "cm", "A pane further from every observer throws none.",
      "DebrisMaxSpawnDistanceCm"),
    S("shards.debris_impact_cooldown_seconds", 0.25, "s", "Least time between a pane's shard_impact events.",
      "DebrisImpactCooldownSeconds", high=1e6),
    S("shards.debris_min_impulse_per_kg", 100.0, "cm/s", "Softer shard impacts are not reported.",
      "DebrisMinImpulsePerKg"),
    S("shards.systems", {}, "", "Named shard systems, each overruling some of the motion values below.",
      shape=dict[str, dict[str, float]], described="{ name = { key = number } }"),
    S("shards.default_glass_shard_system", "", "", "The system of glass that names none. Empty: the values below.",
      "DefaultGlassShardSystem"),
    *SHARD_MOTION,
)

_HINGE = (
    S("hinge.open_angle", 70.0, "degrees", "Travel from the closed stop to the open one.", "OpenAngle",
      above=True, high=360),
    S("hinge.part_mass", 20.0, "kg", "The part's mass, which loads its pin.", "PartMass", above=True, high=1e5),
    S("hinge.dented_part_collision", True, "", "This part, once loose, lies on its dented bounds.",
      "bDentedPartCollision"),
    S("hinge.swing_threshold", 8.0, "cm", "Max over the part that loosens it.", "SwingThreshold", above=True),
    S("hinge.detach_mean_threshold", 20.0, "cm", "Mean over the part that takes it off.", "DetachMeanThreshold",
      above=True),
    S("hinge.detach_pin_threshold", 30.0, "cm", "Max near the pin that takes it off.", "DetachPinThreshold",
      above=True),
    S("hinge.pin_radius", 40.0, "cm", "What counts as near the pin or a mount.", "PinRadius", high=1e4),
    S("hinge.break_force", 9200.0, "N", "Pin force that tears a swinging part off. 0: never.", "BreakForce"),
    S("hinge.break_torque", 5200.0, "N m", "Pin torque that tears it off. 0: never.", "BreakTorque"),
    S("hinge.shake_off_travel", 0.0, "degrees", "Total swing that shakes it off. 0: never.", "ShakeOffTravel"),
    S("hinge.swing_settle_time", 1.0, "s", "Time after loosening in which it cannot tear.", "SwingSettleTime",
      high=1e4),
    S("hinge.detached_lifetime", 60.0, "s", "How long a lost part lies before it sinks.", "DetachedLifetime"),
    S("hinge.detached_sink_time", 2.0, "s", "How long it takes to sink and hide.", "DetachedSinkTime"),
    S("hinge.torn_part_hold_margin", 20.0, "cm", "A vehicle this near holds a torn part in place.",
      "TornPartHoldMargin", high=1e4),
    S("hinge.spring_open_deg_s", 150.0, "degrees/s", "How fast a part springs open as it loosens.", high=1e4),
    S("hinge.swing_damping", 1.5, "1/s", "Share of its speed that a swing loses each second.", high=100),
    S("hinge.stop_restitution", 0.3, "", "Share of its speed that a part keeps at a stop.", high=0.95),
    S("hinge.part_type", "auto", "", "For latches and chances. auto: by its name, size and hinge.",
      choices=("auto", "door", "lid", "other")),
    S("hinge.slam_feedback_tag", "Crushform.Impact.Part.Slam", "", "Tag of part_stop_hit."),
)

_TREE = (
    S("tree.mass_kg", 900.0, "kg", "Mass of the trunk.", "MassKg", low=1, high=1e6),
    S("tree.height_m", 6.0, "m", "Height of the trunk.", low=1, high=100, fixed=True),
    S("tree.radius_m", 0.2, "m", "Radius of the trunk.", low=0.01, high=5, fixed=True),
    S("tree.mesh", "tree", "", "What pictures draw: a shipped name or a mesh file.", "TrunkMesh"),
    S("tree.yield_mode", "fell_and_fall", "", "What a trunk does once it has yielded.", "YieldMode",
      choices=("fell_and_fall", "bend_and_lock")),
    S("tree.yield_angle_degrees", 15.0, "degrees", "It yields past this lean.", "YieldAngleDegrees",
      above=True, high=89),
    S("tree.release_angle_degrees", 65.0, "degrees", "A felled trunk's joint lets go here.", "ReleaseAngleDegrees",
      above=True, high=89),
    S("tree.stop_angle_degrees", 45.0, "degrees", "A bent trunk leans no further.", "StopAngleDegrees",
      above=True, high=89),
    S("tree.drive_position_strength", 5.0e8, "kg cm^2/s^2 per radian", "The spring that holds it up.",
      "DrivePositionStrength", above=True),
    S("tree.drive_velocity_strength", 5.0e7, "kg cm^2/s per radian", "The damper beside that spring.",
      "DriveVelocityStrength"),
    S("tree.felling_drive_fade_seconds", 0.01, "s", "Time in which the spring fades after the yield.",
      "FellingDriveFadeSeconds", high=1e4),
    S("tree.felling_damping_strength", 5.0e7, "kg cm^2/s per radian", "The damper from yield to release.",
      "FellingDampingStrength"),
    S("tree.bend_and_lock_lock_strength_multiplier", 100.0, "", "How much stiffer a locked trunk is.",
      "BendAndLockLockStrengthMultiplier", low=1, high=1e6),
    S("tree.fallen_trunk_collides_with_vehicles", False, "", "A felled trunk blocks vehicles for good.",
      "bFallenTrunkCollidesWithVehicles"),
    S("tree.vehicle_pass_through_delay_seconds", 1.0, "s", "Otherwise it blocks them this long after the yield.",
      "VehiclePassThroughDelaySeconds", high=1e6),
    S("tree.hit_min_delta_v_cm_s", 30.0, "cm/s", "Least speed change of the trunk's middle that is a tree_hit.",
      "HitMinDeltaVCmS"),
    S("tree.land_min_delta_v_cm_s", 80.0, "cm/s", "Least speed of its middle that is a tree_landed.",
      "LandMinDeltaVCmS"),
    S("tree.respawn_delay_seconds", 300.0, "s", "Time from the yield until it may stand again. 0: never.",
      "RespawnDelaySeconds", high=1e9),
    S("tree.respawn_check_interval_seconds", 5.0, "s", "How often it then tries.", "RespawnCheckIntervalSeconds",
      above=True, high=1e9),
    S("tree.respawn_sink_seconds", 3.0, "s", "Time in which the old trunk sinks and the new one rises.",
      "RespawnSinkSeconds", high=1e6),
    S("tree.respawn_clear_radius_cm", 4000.0, "cm", "An observer this near keeps it down.", "RespawnClearRadiusCm"),
    S("tree.respawn_blocking_object_types", ["vehicle", "pawn", "physics_body"], "",
      "What keeps it down by standing on its spot. A pawn is an observer, a physics body a lost part.",
      "RespawnBlockingObjectTypes", shape=shapes.BlockingTypes, described="a list of vehicle, pawn, physics_body"),
    S("tree.respawn_only_when_unseen", True, "", "An observer's look keeps it down.", "bRespawnOnlyWhenUnseen"),
    S("tree.hit_feedback_tag", "", "", "Tag of tree_hit. Empty: Crushform.Impact.Tree.Hit.", "HitFeedbackTag"),
    S("tree.yield_feedback_tag", "", "", "Tag of tree_yielded. Empty: Crushform.Impact.Tree.Break or .Bend.",
      "YieldFeedbackTag"),
    S("tree.land_feedback_tag", "", "", "Tag of tree_landed. Empty: Crushform.Impact.Tree.Land.", "LandFeedbackTag"),
)

_VEHICLE = (
    S("vehicle.dirt_and_dents", True, "", "Off: no dirt, dents, glass or hinge damage.", "bDirtAndDents"),
    S("vehicle.glass", True, "", "Off: panes are never judged.", "bGlass"),
    S("vehicle.impact_feedback", True, "", "Off: hits and slams carry no feedback tag.", "bImpactFeedback"),
    S("vehicle.breaks_props", True, "", "Off: every trunk is a wall to this vehicle.", "bBreaksProps"),
    S("vehicle.tree_arm_min_speed_cm_s", 5.0, "cm/s", "A posed vehicle arms trunks only above this speed.",
      "TreeArmMinSpeedCmS"),
    S("vehicle.mass_kg", 0.0, "kg", "Mass. 0: the model's, scaled with the vehicle's volume.", high=1e6),
    S("vehicle.tyre_grip", 0.8, "", "Friction between the tyres and the ground.", high=5),
    S("vehicle.rolling_resistance", 0.01, "", "Slowing of a coasting vehicle, as a share of gravity.", high=1),
    S("vehicle.max_acceleration", 3.0, "m/s^2", "Acceleration at full throttle.", high=50),
    S("vehicle.max_speed", 50.0, "m/s", "The throttle does nothing beyond it.", high=200),
    S("vehicle.max_steer_degrees", 35.0, "degrees", "Angle of the front wheels at full steer.", high=80),
    S("vehicle.brakes_after_crash", True, "", "The driver lets go of the throttle and brakes fully after a crash."),
    S("vehicle.dirt_per_km", 0.05, "1/km", "Dirt gained with distance; it stops at 1.", high=1e6),
    S("vehicle.hit_feedback_tag", "Crushform.Impact.Vehicle.Hit", "", "Tag of vehicle_hit."),
)

_WORLD = (
    S("world.step_seconds", 1 / 60, "s", "Length of a step.", low=1e-4, high=1, fixed=True),
    S("world.judge_only", False, "", "Decide all damage, but make no shards."),
    S("world.restitution", 0.1, "", "Share of the closing speed that a crash returns.", high=1),
    S("world.contact_friction", 0.3, "", "Friction between vehicles, walls and trunks.", high=2),
    S("world.auto_repair_delay", 0.0, "s", "A body repairs itself this long after its latest damage. 0: never.",
      "AutoRepairDelay", high=1e9),
    S("world.collision_defer_frames", 1, "steps", "Steps from a crash until a part swings or comes off.",
      "CollisionDeferFrames", high=1e6),
)
# fmt: on

SETTINGS = {setting.name: setting for setting in (*_PROFILE, *_GLASS, *_SHARDS, *_HINGE, *_TREE, *_VEHICLE, *_WORLD)}
GROUPS = ("profile", "glass", "shards", "hinge", "tree", "vehicle", "world")


def defaults(*groups: str) -> dict[str, Any]:
    return {name: setting.default for name, setting in SETTINGS.items() if setting.group in groups}


def find_setting(group: str | None, key: str, where: str) -> S:
    """The setting of that key in any spelling, the plugin's included. The group may be left out if only one has it."""
    word = snake_case(key.rpartition("::")[2])
    spellings = {word.replace("_", ""), word.removeprefix("b_").replace("_", "")}
    found = [setting for name, setting in SETTINGS.items() if name.partition(".")[2].replace("_", "") in spellings]
    inside = [setting for setting in found if group in (None, setting.group)]
    if len(inside) == 1:
        return inside[0]
    raise unknown_name("setting", f"{group}.{word}" if group else word, [s.name for s in found] or SETTINGS, where)
