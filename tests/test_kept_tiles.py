"""On the CPU, a closed world leaves its tiles to the next."""

import gc

import numpy as np
import pytest

from crushform_gpu._engine.device import kept_tiles


@pytest.fixture(autouse=True)
def nothing_kept(backend):
    if backend != "cpu":
        pytest.skip("only the CPU keeps tiles")
    gc.collect()  # other tests' worlds
    kept_tiles._kept.clear()


def dented(make_world, scenes):
    world = make_world(scenes=scenes)
    world.apply_hits(scene=np.repeat(np.arange(scenes), 8), target="body", at="random", delta_v=14)
    world.step(60)
    return world


def lattices(world):
    return np.array([(*world.displacement(scene=n).T, world.scratch(scene=n).T) for n in range(3)])


@pytest.mark.parametrize(("scenes", "takes_them"), [(3, True), (4, True), (9, False)])
def test_what_the_last_world_left_never_shows(make_world, scenes, takes_them):
    with dented(make_world, 4) as first:
        expected = lattices(first)
    kept = kept_tiles._kept["tiles"]
    kept[:] = np.nan
    second = dented(make_world, scenes)
    assert np.shares_memory(second._simulation.lattices.banks[0].tiles.host, kept) == takes_them
    assert not kept_tiles._kept
    assert expected.any() and np.array_equal(lattices(second), expected)


@pytest.mark.parametrize("is_repaired", [False, True])
def test_a_world_that_touched_many_tiles_leaves_none(make_world, monkeypatch, is_repaired):
    with dented(make_world, 50) as world:
        used = world._simulation.state.tiles_used
        monkeypatch.setattr(kept_tiles, "MOST_TILES", int(used.host[0]) - 1)
        if is_repaired:
            world.repair()
            assert used.host[0] < kept_tiles.MOST_TILES
    assert not kept_tiles._kept
