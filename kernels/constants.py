"""What never changes in a world: models and settings, as tables on the device. A new value compiles nothing.

A *kind* is a model with its settings; a *definition* is a kind with one scene's drawn and swept values.
Lengths in body space are cm, before the vehicle's scale. Lengths on the map are m.
"""

from dataclasses import dataclass
from enum import IntEnum

from crushform_gpu.kernels.records import Record, floats, ints, setting
from crushform_gpu.kernels.tables import Table

CELL_M = 16.0  # a place on the map is a whole number of these cells, and a float offset
GRAVITY = 9.81  # [m/s^2]


class Definition(Record):
    kind = ints()
    resolution = ints(3)
    lattice_low = floats(3)  # the first node
    cell = floats(3)
    box_low = floats(3)  # the body's box
    box_high = floats(3)
    first_tile = ints()  # in `Constants.tiles`
    tile_count = ints()
    pane_count = ints()
    box_count = ints()  # boxes that are judged after a dent
    dents = ints()  # 0 or 1, the vehicle's switch included
    judges_glass = ints()
    judges_parts = ints()
    has_faces = ints()  # whose rows in `Constants.faces` change anything
    has_chances = ints()
    has_glass_chances = ints()
    greatest_stiffness = floats()  # of its zones
    least_cap = floats()
    mass_kg = floats()  # the model's
    bumper_height = floats()
    clearance = floats()  # of the lowest metal over the road, wheels aside
    underside = floats()  # the height of the first layer of nodes from there up
    stated_mass_kg = setting("vehicle.mass_kg")
    deform_collision = setting("profile.deform_collision", "i4")
    min_radius_in_cells = setting("profile.min_radius_in_cells")
    min_delta_v = setting("profile.min_delta_v")
    stiffness = setting("profile.stiffness")
    max_dent_per_hit = setting("profile.max_dent_per_hit")
    base_radius = setting("profile.base_radius")
    radius_per_delta_v = setting("profile.radius_per_delta_v")
    lateral_scale = setting("profile.lateral_scale")
    crumple_ratio = setting("profile.crumple_ratio")
    drag_fraction = setting("profile.drag_fraction")
    noise_amount = setting("profile.noise_amount")
    bulge = setting("profile.bulge")
    bulge_down_share = setting("profile.bulge_down_share")
    max_displacement = setting("profile.max_displacement")
    taper = setting("profile.taper")
    buckle = setting("profile.buckle")
    tall_contacts = setting("profile.tall_contacts", "i4")
    breaks_props = setting("vehicle.breaks_props", "i4")
    brakes_after_crash = setting("vehicle.brakes_after_crash", "i4")
    tree_arm_min_speed_cm_s = setting("vehicle.tree_arm_min_speed_cm_s")
    tyre_grip = setting("vehicle.tyre_grip")
    rolling_resistance = setting("vehicle.rolling_resistance")
    max_acceleration = setting("vehicle.max_acceleration")
    max_speed = setting("vehicle.max_speed")
    max_steer_degrees = setting("vehicle.max_steer_degrees")
    dirt_per_km = setting("vehicle.dirt_per_km")  # 0 if the vehicle gathers none
    restitution = setting("world.restitution")
    contact_friction = setting("world.contact_friction")
    defer_steps = setting("world.collision_defer_frames", "i4")


class Face(Record):
    """A row for each kind and face: `profile.crush_by_face`."""

    stiffness = floats()
    extra_delta_v = floats()
    narrowing = floats()
    off_centre = floats()


class Role(IntEnum):
    """Of a unit that may fail by chance."""

    NONE = 0
    WINDSHIELD = 1
    SIDE_WINDOW = 2
    REAR_WINDOW = 3
    DOOR = 4


# For each outcome of `profile.chances`: whose it is, and whether it is the worse of their two.
CURVE_PLACES = {
    "windshield_damaged": (Role.WINDSHIELD, 0),
    "windshield_holed": (Role.WINDSHIELD, 1),
    "side_window_broken": (Role.SIDE_WINDOW, 1),
    "rear_window_broken": (Role.REAR_WINDOW, 1),
    "door_jammed": (Role.DOOR, 0),
    "door_opened": (Role.DOOR, 1),
}


class Curve(Record):
    """A row for each kind, role, its two outcomes, and face: the terms of a logit."""

    base = floats()
    per_delta_v = floats()
    per_aside = floats()


class Box(Record):
    """A row for each kind and box slot: the samples of the body that a reading covers, and the nodes that move them."""

    first_block = ints()  # of 16 samples
    rim = ints()  # the last so many samples count for the max only
    first_tile = ints()  # in `Constants.box_tiles`
    tile_count = ints()
    low = ints(3)  # node indices
    high = ints(3)


class BoxTile(Record):
    tile = ints()
    weight = floats()  # of its nodes, summed over the samples of the box's mean


class Threshold(Record):
    """A row for each definition and box slot: the readings that Python wants to hear of."""

    sample_count = ints()  # a pin's depends on its radius, which may be drawn
    max = floats()
    mean = floats()


class Target(Record):
    """A row for each kind and target."""

    first_triangle = ints()  # -1: the model lacks it. The first is its middle, as a triangle of no size
    part = ints()  # that carries it, if it is a pane; -1: none


class Triangle(Record):
    a = floats(3)
    b = floats(3)
    c = floats(3)
    normal = floats(3)


class PaneShape(Record):
    """A row for each kind and pane slot."""

    low = floats(3)
    high = floats(3)
    corner = floats(3)  # of the rectangle that its map covers
    u = floats(3)
    v = floats(3)
    normal = floats(3)
    extent = floats(2)
    first_cell = ints()  # in `Constants.pane_cells`
    part = ints()  # -1: on the body
    role = ints()
    first_shard_tile = ints()  # in `Constants.shard_tiles`
    shard_tile_count = ints()
    mesh_count = ints()


class PaneCell(Record):
    """A cell of a pane's map."""

    point = floats(3)
    normal = floats(3)
    cover = floats()  # 1: wholly on the pane; 0.5: its middle is; 0: off it


class GlassRules(Record):
    """A row for each definition and pane slot."""

    hit_reach_cm = setting("glass.hit_reach_cm")
    crack_delta_v = setting("glass.crack_delta_v")
    break_delta_v = setting("glass.break_delta_v")
    crack_merge_cm = setting("glass.crack_merge_cm")
    min_crack_radius_cm = setting("glass.min_crack_radius_cm")
    max_crack_radius_cm = setting("glass.max_crack_radius_cm")


class Ground(Record):
    """How a thrown thing meets the ground and leaves the scene."""

    lifetime_seconds = floats()
    rest_seconds = floats()
    sink_seconds = floats()
    collision_delay_seconds = floats()
    bounce = floats()
    friction = floats()


class ShardRules(Ground):
    """A row for each definition and pane slot."""

    lifetime_steps = ints()
    shard_count = ints()
    tiles_used = ints()
    thickness_cm = floats()  # 0: a granule
    throw_speed = floats()  # [m/s]
    spin = floats()  # [radians/s]
    cooldown_steps = ints()
    most_live = ints()  # in its scene; 0: no cap
    most_starts = ints()  # in its scene in a step; 0: no limit
    tile_cm = setting("glass.shard_tile_cm")
    min_size_cm = setting("glass.shard_min_size_cm")
    max_size_cm = setting("glass.shard_max_size_cm")
    least_impact = floats()  # [m/s]
    most_distance = floats()  # [m] from an observer


class PartShape(Record):
    """A row for each kind and part slot."""

    low = floats(3)
    high = floats(3)
    role = ints()
    lies_dented = ints()
    mount_count = ints()
    first_node = ints(3)  # of the cells that it lies in
    node_count = ints(3)


class Mount(Record):
    """A row for each kind, part slot and mount slot."""

    pin = floats(3)
    axis = floats(3)
    arm = floats(3)  # from the pin to the centre of mass
    gyration = floats()  # [cm^2] inertia per mass about the parallel axis through the centre of mass
    open_angle = floats()  # [radians] 0: the hinge's own


class HingeRules(Record):
    """A row for each definition and part slot."""

    settle_steps = ints()
    spring_open = floats()  # [radians/s]
    open_angle = setting("hinge.open_angle")
    part_mass = setting("hinge.part_mass")
    break_force = setting("hinge.break_force")
    break_torque = setting("hinge.break_torque")
    shake_off_travel = setting("hinge.shake_off_travel")
    swing_damping = setting("hinge.swing_damping")
    stop_restitution = setting("hinge.stop_restitution")
    hold_margin_cm = setting("hinge.torn_part_hold_margin")
    detached_lifetime = setting("hinge.detached_lifetime")
    detached_sink_time = setting("hinge.detached_sink_time")


class Species(Record):
    """A row for each scene variant and species."""

    falls = ints()  # else it bends and locks
    kept_down_by_vehicles = ints()
    kept_down_by_observers = ints()
    kept_down_by_parts = ints()
    respawn_only_when_unseen = setting("tree.respawn_only_when_unseen", "i4")
    respawn_clear_radius_cm = setting("tree.respawn_clear_radius_cm")
    mass_kg = setting("tree.mass_kg")
    height_m = setting("tree.height_m")
    radius_m = setting("tree.radius_m")
    yield_angle_degrees = setting("tree.yield_angle_degrees")
    release_angle_degrees = setting("tree.release_angle_degrees")
    stop_angle_degrees = setting("tree.stop_angle_degrees")
    drive_position_strength = setting("tree.drive_position_strength")
    drive_velocity_strength = setting("tree.drive_velocity_strength")
    felling_drive_fade_seconds = setting("tree.felling_drive_fade_seconds")
    felling_damping_strength = setting("tree.felling_damping_strength")
    lock_strength_multiplier = setting("tree.bend_and_lock_lock_strength_multiplier")
    hit_min_delta_v_cm_s = setting("tree.hit_min_delta_v_cm_s")
    land_min_delta_v_cm_s = setting("tree.land_min_delta_v_cm_s")


class ObserverPlace(Record):
    vehicle = ints()  # that carries it; -1: it stands on the map
    cell = ints(2)
    offset = floats(2)  # [m] in its cell, or on its vehicle
    heading = floats(2)
    least_cosine = floats()  # between its heading and what it sees; above 1: it sees nothing


class SceneExtent(Record):
    first_vehicle = ints()
    vehicle_count = ints()


@dataclass(frozen=True)
class BoxSlots:
    """Where each sort of box starts among a kind's. Those before `mounts` are judged after a dent."""

    frames: int
    links: int
    parts: int
    pins: int
    mounts: int
    zones: int  # the whole body, then SIDES
    count: int


@dataclass(frozen=True)
class Constants:
    step_seconds: float
    longest_crash_steps: float
    parting_steps: int  # for which a pair that has crashed is remembered
    vehicle_count: int  # `State.bodies` holds the vehicles, then each scene's walls and trees
    body_count: int
    wall_count: int  # in a scene, as are the next three
    tree_count: int
    fixture_count: int
    observer_count: int
    has_neighbours: bool  # whether any two bodies can meet
    has_posed: bool
    has_chances: bool
    tries_every_pair: bool  # scenes are so small that this beats a grid
    is_small: bool  # a CPU does its light work sooner with no threads
    pane_slots: int
    part_slots: int
    mount_slots: int
    target_slots: int
    most_tiles: int  # in a lattice
    slots: BoxSlots

    scenes: Table  # SceneExtent
    definitions: Table  # Definition
    tiles: Table  # of each kind's undented lattice; see lattice.py
    buckles: Table  # for each of those, its nodes' y and then z in a buckle of 1 cm
    faces: Table  # Face
    curves: Table  # Curve
    tile_boxes: Table  # for each of those, bit n says that a judged box n, n + 32, ... has a node in it
    boxes: Table  # Box
    thresholds: Table  # Threshold
    box_points: Table  # 16 samples for each block
    box_blocks: Table  # where each block begins in the next two, and where the last ends
    box_nodes: Table  # tile x 16 + lane
    box_weights: Table  # 16 floats for each of those: its share in each of its block's samples
    box_tiles: Table  # BoxTile
    skin: Table  # points, by kind, side and sample
    profiles: Table  # the same along the four upright sides
    targets: Table  # Target
    triangles: Table  # Triangle
    panes: Table  # PaneShape
    pane_cells: Table  # PaneCell
    glass: Table  # GlassRules
    shards: Table  # ShardRules
    shard_tiles: Table  # a point (u, v) on its pane for each
    parts: Table  # PartShape
    outlines: Table  # points, by kind, part slot and sample
    mounts: Table  # Mount
    hinges: Table  # HingeRules
    species: Table  # Species
    fixture_heights: Table  # [cm] with which each wall and tree of a scene strikes
    observers: Table  # ObserverPlace
