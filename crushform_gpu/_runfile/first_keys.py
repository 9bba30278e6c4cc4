"""The settings and scenario keys of the first release. Never add to these lists.

Its checkpoints hold only digests of all of them. A later key is left out of a digest while it has its default, so
the same inputs have the same digests in every release.
"""

_SETTINGS = {
    "profile": """
        resolution lattice_margin use_explicit_bounds explicit_bounds min_radius_in_cells include_tags exclude_tags
        dents deform_collision hinged_parts dented_part_collision min_delta_v stiffness max_dent_per_hit base_radius
        radius_per_delta_v lateral_scale crumple_ratio drag_fraction noise_amount bulge bulge_down_share
        max_displacement stiffness_zones
    """,
    "glass": """
        crack_delta_v break_delta_v hit_reach_cm frame_crack_displacement_cm frame_break_displacement_cm
        link_crack_displacement_cm link_break_displacement_cm crush_link_box cracks_before_break crack_style
        min_crack_radius_cm max_crack_radius_cm crack_merge_cm takes_point_damage hit_responses shard_shape
        shard_tile_cm shards_per_tile max_shard_tiles shard_min_size_cm shard_max_size_cm shard_thickness_cm
        shard_meshes shard_system crack_feedback_tag break_feedback_tag shard_feedback_tag
    """,
    "shards": """
        shard_scale max_live_shards shard_systems_per_frame debris_max_spawn_distance_cm
        debris_impact_cooldown_seconds debris_min_impulse_per_kg systems default_glass_shard_system lifetime_seconds
        rest_seconds sink_seconds collision_delay_seconds granule_throw_speed slab_throw_speed spin_deg_s bounce
        friction
    """,
    "hinge": """
        open_angle part_mass dented_part_collision swing_threshold detach_mean_threshold detach_pin_threshold
        pin_radius break_force break_torque shake_off_travel swing_settle_time detached_lifetime detached_sink_time
        torn_part_hold_margin spring_open_deg_s swing_damping stop_restitution slam_feedback_tag
    """,
    "tree": """
        mass_kg height_m radius_m mesh yield_mode yield_angle_degrees release_angle_degrees stop_angle_degrees
        drive_position_strength drive_velocity_strength felling_drive_fade_seconds felling_damping_strength
        bend_and_lock_lock_strength_multiplier fallen_trunk_collides_with_vehicles
        vehicle_pass_through_delay_seconds hit_min_delta_v_cm_s land_min_delta_v_cm_s respawn_delay_seconds
        respawn_check_interval_seconds respawn_sink_seconds respawn_clear_radius_cm respawn_blocking_object_types
        respawn_only_when_unseen hit_feedback_tag yield_feedback_tag land_feedback_tag
    """,
    "vehicle": """
        dirt_and_dents glass impact_feedback breaks_props tree_arm_min_speed_cm_s mass_kg tyre_grip
        rolling_resistance max_acceleration max_speed max_steer_degrees brakes_after_crash dirt_per_km
        hit_feedback_tag
    """,
    "world": "step_seconds judge_only restitution contact_friction auto_repair_delay collision_defer_frames",
}
_SCENARIO_KEYS = {
    "scenario": """
        scenes duration seed hits profile settings overrides fleet hit repair wash wall tree observer traffic record
        source
    """,
    "fleet": """
        model profile name count columns spacing_m position_m yaw_deg speed throttle brake steer scale posed
        settings
    """,
    "hit": """
        time scene vehicle delta_v target x_cm y_cm z_cm dx dy dz kind at spread_deg slide_x slide_y slide_z
        patch_width_cm patch_height_cm press_cm
    """,
    "repair": "time scene vehicle",
    "wash": "time scene vehicle",
    "wall": "from_m to_m height_m",
    "tree": "species position_m count columns spacing_m settings",
    "observer": "position_m yaw_deg fov_deg vehicle",
    "record": "history interval scenes",
}

FIRST_SETTINGS = frozenset(f"{group}.{key}" for group, keys in _SETTINGS.items() for key in keys.split())
FIRST_SCENARIO_KEYS = {table: frozenset(keys.split()) for table, keys in _SCENARIO_KEYS.items()}
