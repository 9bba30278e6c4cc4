"""The reference's own "check that it works" steps, on the sedan with its presets. Each scene is a noise draw."""

import h5py
import numpy as np
import pandas as pd
import pytest
from reference_shards import DIRECTION, TEMPERED, unit

DRAWS = 1000


@pytest.fixture
def world(make_world):
    return make_world(scenes=DRAWS)


def lattices(world, path):
    world.save(path)
    with h5py.File(path) as file:
        return file["final/lattice/sedan/displacement"][()]


def test_the_windshield_cracks_at_8_and_then_breaks_at_15_into_60_shards_that_come_to_rest(world):
    world.apply_hits(target="windshield", delta_v=8)
    world.step(10)
    assert (unit(world, "panes", "windshield").level == "cracked").all()
    assert len(world.table("cracks").query("pane == 'windshield'")) == DRAWS
    assert world.table("shards").empty
    world.apply_hits(target="windshield", delta_v=15)
    world.step(150)
    assert (unit(world, "panes", "windshield").level == "broken").all()
    shards = world.table("shards").query("pane == 'windshield'")
    assert (np.bincount(shards.scene, minlength=DRAWS) == 60).all()
    assert (shards.state == "resting").all()
    assert not shards[["vx", "vy", "vz", "spin_x", "spin_y", "spin_z"]].to_numpy().any()
    np.testing.assert_allclose(shards.z_m, 0.003, atol=1e-5)  # half a slab's thickness


@pytest.mark.parametrize("pane", TEMPERED)
def test_a_tempered_pane_breaks_at_9_into_64_shards(world, pane):
    world.apply_hits(target=pane, delta_v=9)
    world.step(6)
    shards = world.table("shards")
    assert (np.bincount(shards.scene[shards.pane == pane], minlength=DRAWS) == 64).all()


@pytest.mark.parametrize("door", ["door_front_left", "door_front_right"])
def test_a_front_door_swings_at_the_first_hit_of_18_and_is_off_by_the_third(world, door):
    world.apply_hits(target=door, delta_v=18)
    world.step(120)
    doors = unit(world, "parts", door)
    assert (doors.state == "swinging").all() and (doors.angle_deg > 5).all()
    for _ in range(2):
        world.apply_hits(target=door, delta_v=18)
        world.step(2)
    assert (unit(world, "parts", door).state == "detached").all()


def test_half_a_metre_a_second_does_nothing(world):
    before = world.table("damage")
    assert not world.apply_hits(target="body", at="random", delta_v=0.5).any()
    assert world.step(5).empty and world.table("hits").empty
    pd.testing.assert_frame_equal(world.table("damage"), before)


def test_one_hit_of_15_moves_no_node_more_than_20_cm_along_it(world, tmp_path):
    world.apply_hits(target="body", at="random", spread_deg=30, delta_v=15)
    along = np.einsum("sijkc,sc->sijk", lattices(world, tmp_path / "run.h5"), world.table("hits")[DIRECTION])
    assert 15 < along.max() <= 20 + 1e-4


def test_no_number_of_hits_moves_a_node_more_than_60_cm(world, tmp_path):
    for _ in range(12):
        world.apply_hits(target="front", spread_deg=20, delta_v=15)
    assert 59.9 < np.linalg.norm(lattices(world, tmp_path / "run.h5"), axis=-1).max() <= 60 + 1e-4


def test_repair_puts_everything_back(world, tmp_path):
    tables = ("damage", "panes", "cracks", "parts", "shards", "vehicles")
    before = [world.table(name) for name in tables]
    for target in ("windshield", "door_front_left", "door_front_left", "door_front_left", "rear"):
        world.apply_hits(target=target, delta_v=18, slide_z=3)
        world.step(3)
    assert len(world.table("shards")) and world.array("parts_detached").all()
    world.repair()
    world.step(60)
    for name, table in zip(tables, before, strict=True):
        pd.testing.assert_frame_equal(world.table(name), table)
    assert not len(lattices(world, tmp_path / "run.h5"))
    assert not world.displacement(scene=7).any() and not world.scratch(scene=7).any()


def test_the_checks_take_no_neighbouring_part_off(make_world):
    world = make_world(scenes=1000, settings={"world.judge_only": True})
    for target, delta_v in (("windshield", 8), ("windshield", 15), *[("door_front_left", 18)] * 3):
        world.apply_hits(target=target, delta_v=delta_v)
        world.step(2)
    parts = world.table("parts")
    assert set(parts.part[parts.state == "detached"]) == {"door_front_left"}
