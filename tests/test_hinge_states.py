"""What a dent does to a hinged part: its three readings, loosening, the mount, coming off, and repair."""

import numpy as np
import pytest
from reference_shards import unit

DOOR = "door_front_left"
# No dent then reaches a threshold, until a test lowers one.
FIRM = {"profile.noise_amount": 0} | {f"hinge.{name}_threshold": 60 for name in ("swing", "detach_mean", "detach_pin")}


def states(world, part=DOOR):
    rows = unit(world, "parts", part)
    return [f"{state} {cause}".strip() for state, cause in zip(rows.state, rows.cause, strict=True)]


@pytest.mark.parametrize(
    ("threshold", "reading", "state"),
    [("swing", "max", "swinging"), ("detach_mean", "mean", "detached"), ("detach_pin", "pin", "detached")],
)
def test_each_threshold_is_reached_at_equality(make_world, threshold, reading, state):
    probe = make_world(settings=FIRM)
    probe.apply_hits(target=DOOR, delta_v=9)
    value = float(unit(probe, "parts", DOOR)[f"{reading}_cm"][0])
    world = make_world(settings=FIRM | {f"hinge.{threshold}_threshold": {"sweep": [value, value + 0.01]}})
    world.apply_hits(target=DOOR, delta_v=9)
    events = world.step(2).query("unit == @DOOR")
    assert states(world) == [f"{state} {reading}", "attached"]
    assert events.kind.tolist() == [f"part_{state}"] and events.value.tolist() == pytest.approx([value])


def test_the_pin_radius_decides_what_is_near_the_pin(make_world):
    world = make_world(settings=FIRM | {"hinge.detach_pin_threshold": 12, "hinge.pin_radius": {"sweep": [0, 120]}})
    world.apply_hits(x_cm=-5, y_cm=88, z_cm=55, dx=0, dy=-1, dz=0, delta_v=6)
    world.step(2)
    assert states(world) == ["attached", "detached pin"]


def test_a_dent_takes_a_part_off_inside_its_settle_time(make_world):
    world = make_world(settings={"hinge.swing_settle_time": 100, "hinge.detach_mean_threshold": 15})
    for _ in range(3):
        world.apply_hits(target=DOOR, delta_v=18)
        world.step(2)
    assert world.table("events").query("unit == @DOOR").kind.tolist() == ["part_swinging", "part_detached"]


@pytest.mark.parametrize(("settings", "kind"), [({}, "swinging"), ({"hinge.detach_mean_threshold": 1}, "detached")])
def test_a_change_is_deferred_by_whole_steps(make_world, settings, kind):
    world = make_world(settings=settings | {"world.collision_defer_frames": {"sweep": [0, 1, 5]}})
    world.step(3)
    world.apply_hits(target=DOOR, delta_v=9)
    assert unit(world, "parts", DOOR).state.tolist() == [kind, "attached", "attached"]
    events = world.step(10).query("unit == @DOOR")
    assert events.kind.tolist() == [f"part_{kind}"] * 3
    np.testing.assert_allclose(events.time * 60, [3, 4, 8], atol=1e-6)


def test_a_repair_cancels_a_deferred_change(make_world):
    world = make_world(scenes=2, settings={"world.collision_defer_frames": 5})
    world.apply_hits(target=DOOR, delta_v=9)
    world.step(2)
    world.repair(scene=0)
    world.step(10)
    assert states(world) == ["attached", "swinging max"]


@pytest.mark.parametrize("switch", ["profile.hinged_parts", "vehicle.dirt_and_dents"])
def test_a_switch_stops_it_all(make_world, switch):
    world = make_world(settings={switch: False})
    world.apply_hits(target=DOOR, delta_v=np.full(6, 18))
    world.step(5)
    assert set(world.table("parts").state) == {"attached"}


@pytest.mark.kernels
@pytest.mark.parametrize(("bumper", "end"), [("bumper_front", 1), ("bumper_rear", -1)])
def test_a_bumper_hangs_on_the_mount_that_is_dented_least(make_world, bumper, end):
    world = make_world(scenes=2)
    world.apply_hits(x_cm=222 * end, y_cm=[60, -60], z_cm=45, dx=-end, dy=0, dz=0, delta_v=6)
    world.step(90)
    rows = unit(world, "parts", bumper)
    assert states(world, bumper) == ["swinging max"] * 2 and rows.mount.tolist() == [1, 0]
    assert rows.angle_deg.between(1, 7.001).all()


def test_without_mounts_a_part_swings_up_to_its_open_angle(make_world):
    world, widest = make_world(settings={"hinge.open_angle": {"sweep": [10, 30]}}), 0
    world.apply_hits(target=DOOR, delta_v=6)
    for _ in range(20):
        world.step()
        widest = np.maximum(widest, unit(world, "parts", DOOR).angle_deg)
    assert (widest <= [10.001, 30.001]).all() and (widest > [8, 28]).all()


@pytest.mark.parametrize(
    "settings",
    [
        {"profile.max_displacement": 25},
        {"profile.stiffness_zones": [{"box": [[0, 0, -20], [200, 120, 160]], "max_depth": 25}]},
    ],
)
def test_a_threshold_out_of_reach_warns_with_the_depth_that_it_needs(make_world, caplog, settings):
    make_world()
    assert not caplog.records
    make_world(settings=settings)
    assert f"{DOOR}: hinge.detach_pin_threshold needs a depth of 30 cm" in caplog.text


def test_repair_reattaches_parts_and_they_can_come_off_again(make_world):
    world = make_world()
    for _ in range(2):
        world.apply_hits(target=[DOOR] * 4 + ["bumper_rear"], delta_v=[18] * 4 + [6])
        world.step(30)
        assert states(world)[0].startswith("detached") and states(world, "bumper_rear") == ["swinging max"]
        loose = world.table("parts").query("state != 'attached'").part
        world.repair()
        events = world.step(30)
        assert events.kind[0] == "repaired" and set(events.kind[1:]) == {"pane_repaired", "part_reattached"}
        assert events.unit[events.kind == "part_reattached"].tolist() == loose.tolist()
        parts = world.table("parts")
        assert set(parts.state) == {"attached"} and not parts.angle_deg.any() and parts.x_m.isna().all()
