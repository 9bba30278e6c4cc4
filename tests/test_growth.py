"""Tables that start too small stall the step and grow. How large they were must never show in a result."""

import numpy as np
import psutil
import pytest
from test_determinism import digests, pileup, play

import crushform_gpu as cf
from crushform_gpu._engine.device import collisions, shards
from crushform_gpu.kernels.records import ints
from crushform_gpu.kernels.tables import Table


@pytest.mark.cuda
def test_contacts_crashes_and_hits_that_outgrow_their_tables(backend, monkeypatch):
    def run(least_room):
        monkeypatch.setattr(collisions, "_LEAST_ROOM", least_room)
        with cf.World(pileup(True).replace(scenes=2), backend) as world:
            state = world._simulation.state
            tables = state.contacts.rows, state.crashes.rows, state.hits.rows
            found = digests(play(world, range(15)))
            return found, np.greater((state.contacts.rows, state.crashes.rows, state.hits.rows), tables)

    (roomy, grew), (tight, had_to_grow) = run(4096), run(1)
    assert tight == roomy
    assert not grew.any() and had_to_grow[1:].all()


@pytest.mark.cuda
def test_posed_pairs_that_outgrow_their_table(make_world, monkeypatch):
    monkeypatch.setattr(collisions, "_LEAST_ROOM", 1)
    world = make_world(fleet=[cf.Fleet(posed=True, count=40)])
    for spacing_m in (5, 4.5):
        world.set_poses(x_m=np.arange(40) * spacing_m, y_m=0, yaw_deg=0)
        world.step(12)
    assert world.array("hits").tolist() == [[1, *[2] * 38, 1]]


@pytest.mark.cuda
def test_shards_in_many_pages(make_world, monkeypatch):
    def run():
        world = make_world(scenes=20)
        for pane in ("windshield", "rear_window"):
            world.apply_hits(target=pane, delta_v=20)
            world.step(5)
        return digests(world), len(world._simulation.shards.pages)

    usual, usual_pages = run()
    monkeypatch.setattr(shards, "MOST_FLIGHTS_A_PAGE", 300)
    paged, pages = run()
    assert paged == usual
    assert pages > usual_pages


@pytest.mark.kernels
def test_a_dropped_table_gives_its_memory_back(make_world):
    make_world()
    before = psutil.Process().memory_info().rss
    for _ in range(24):
        table = Table(ints(), 1 << 24)  # 64 MiB
        table.load(np.ones(1 << 10, np.int32))
        assert table.first(1) == 1
    assert psutil.Process().memory_info().rss - before < 1 << 29
