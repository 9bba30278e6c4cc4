"""Batches are shared among the workers of a real cluster on loopback. Barriers order what happens, not clocks."""

import logging
import threading
from collections import Counter
from contextlib import contextmanager

import pytest
from test_jobs_checkpoints import stopped_run

import crushform_gpu as cf
from crushform_gpu._inputs.budget import worst_case_bytes
from crushform_gpu._inputs.checks import checked_plan
from crushform_gpu.kernels import resources
from crushform_gpu.kernels.resources import Pool

distributed = pytest.importorskip("distributed", reason="the cluster extra is not installed")
import dask  # noqa: E402

from crushform_gpu._jobs import cluster, crew, worker  # noqa: E402

MIB, PATIENCE = 1 << 20, 120  # [s] only a failing test waits so long
LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
_given = worker.in_engine_thread


def parked(scenes):
    return cf.Scenario(scenes=scenes, duration=0.1, fleet=[cf.Fleet()])


def _watched(task, *arguments):
    return _watched.watch(distributed.get_worker(), task, arguments)


@pytest.fixture
def workers(monkeypatch):
    """`workers(watch, limits)`: four threads each, in this process. `watch` takes the place of each of their tasks."""
    monkeypatch.setattr(crew, "_PATIENCE_SECONDS", PATIENCE)
    monkeypatch.setattr(worker, "in_engine_thread", _watched)

    @contextmanager
    def start(watch, limits):
        _watched.watch = watch
        specs = {
            number: {"cls": distributed.Worker, "options": LOOPBACK | {"nthreads": 4, "memory_limit": limit}}
            for number, limit in enumerate(limits)
        }
        scheduler = {"cls": distributed.Scheduler, "options": LOOPBACK | {"port": 0}}
        with (
            dask.config.set({"distributed.worker.profile.enabled": False}),
            distributed.SpecCluster(specs, scheduler, specs[0], silence_logs=logging.CRITICAL) as theirs,
        ):
            yield theirs

    return start


def test_four_workers_of_four_threads_share_sixteen_batches_evenly(workers, tmp_path, backend, monkeypatch):
    """No batch ends until four are under way, as if they took equally long. A worker with two at once fails it."""
    round_is_full, running, batches = threading.Barrier(4, timeout=PATIENCE), set(), Counter()
    plan = checked_plan(parked(16))
    monkeypatch.setattr(worker, "Plan", lambda *_: plan)  # building one takes longer than such a batch

    def watch(own, task, arguments):
        if task is not worker.run_remote:
            return _given(task, *arguments)
        assert own.name not in running
        running.add(own.name)
        batches[own.name] += 1
        round_is_full.wait()
        result = _given(task, *arguments)
        running.remove(own.name)
        return result

    with workers(watch, [0] * 4) as theirs:
        counts = cf.run(parked(16), tmp_path / "run.h5", backend=backend, scheduler=theirs.scheduler_address)
    assert counts["scenes"] == 16 and batches == dict.fromkeys(range(4), 4)


def test_a_late_worker_takes_over_from_one_that_leaves(workers, tmp_path, backend):
    has_joined, has_left, batches = threading.Event(), threading.Event(), []

    def watch(own, task, arguments):
        if task is worker.run_remote:
            batches.append((own.name, arguments[1]))
            if own.name == 0:
                theirs.scale(2)
                assert has_joined.wait(PATIENCE)
                own.loop.add_callback(own.close, executor_wait=False)
                assert has_left.wait(PATIENCE)
                return None
            has_joined.set()
        return _given(task, *arguments)

    with workers(watch, [0]) as theirs:
        try:
            counts = cf.run(parked(2), tmp_path / "run.h5", backend=backend, scheduler=theirs.scheduler_address)
        finally:
            has_left.set()
    assert counts["scenes"] == 2 and batches[0] == (0, range(1))
    assert sorted((name, scenes.start) for name, scenes in batches[1:]) == [(1, 0), (1, 1)]


def test_a_lone_runs_checkpoint_is_dealt_afresh_and_halved_where_memory_runs_out(workers, tmp_path, backend, caplog):
    scenario, output, sizes = cf.Scenario(scenes=2, fleet=[cf.Fleet(speed=9)]), tmp_path / "run.h5", []
    stopped_run(scenario, output, 0.3, backend=backend)

    def watch(own, task, arguments):
        if task is worker.run_remote:
            sizes.append((len(arguments[1]), len(list(tmp_path.glob("*/*.checkpoint.h5")))))
            if len(arguments[1]) > 1:
                raise resources.OutOfMemory("no room")
        return _given(task, *arguments)

    with workers(watch, [0]) as theirs:
        counts = cf.run(scenario, output, resume=True, scheduler=theirs.scheduler_address, batch_scenes=2)
    assert counts["scenes"] == 2 and sizes == [(2, 1), (1, 1), (1, 0)] and "1 at a time" in caplog.text


class Enough(Exception):
    """The sizes of the first batches are all that a test wants."""


def first_batches(workers, tmp_path, pools, backend="cpu"):
    """The bytes, on host and device, of the first batch of workers that say that they have these pools."""
    scenario = cf.Scenario(scenes=200_000, fleet=[cf.Fleet()], hit=[cf.Hit(target="front", delta_v=9)])
    all_have_one, sizes = threading.Barrier(len(pools), timeout=PATIENCE), {}

    def watch(own, task, arguments):
        if task is worker.describe:
            return worker.Description(backend, pools[own.name])
        if task is worker.run_remote:
            sizes[own.name] = len(arguments[1])
            all_have_one.wait()
            raise Enough

    with workers(watch, [0] * len(pools)) as theirs, pytest.raises(Enough):
        cf.run(scenario, tmp_path / "run.h5", scheduler=theirs.scheduler_address, batch_scenes=200_000)
    host, device = (own[0] / MIB for own in worst_case_bytes(checked_plan(scenario)))
    return [(sizes[name] * host, sizes[name] * device) for name in range(len(pools))]


def test_each_batch_fits_its_workers_share_of_the_limits_and_the_gpu(workers, tmp_path):
    host, shared_gpu = Pool("a", 90_000 * MIB), Pool("first", 200 * MIB, is_device=True)
    roomy_gpu = Pool("third", 80_000 * MIB, is_device=True)
    pools = [
        [host, shared_gpu],
        [host, shared_gpu],
        [host, shared_gpu._replace(key="second")],
        [host, Pool("its own limit", 600 * MIB), roomy_gpu],
        [host, roomy_gpu],
    ]
    first, second, alone, limited, roomy = first_batches(workers, tmp_path, pools, "cuda")
    assert 80 < first[1] <= 85 and 80 < second[1] <= 85 and 160 < alone[1] <= 170
    assert 180 < sum(limited) <= 200  # its file is in memory three times over
    assert 512 < sum(roomy) <= cluster._MOST_REMOTE_BYTES / MIB == 1024


def test_a_worker_heeds_its_memory_limit_and_one_with_too_little_is_passed_over(
    workers, tmp_path, backend, monkeypatch, caplog
):
    monkeypatch.setattr(resources, "resident_bytes", lambda: 4000 * MIB)
    monkeypatch.setattr(distributed.system, "MEMORY_LIMIT", 1 << 40)
    free, users = {}, set()

    def watch(own, task, arguments):
        result = _given(task, *arguments)
        if task is worker.describe:
            free[own.name] = [pool.free / MIB for pool in result.pools if "worker" in pool.where]
        else:
            users.add(own.name)
        return result

    with workers(watch, [6000 * MIB, 5010 * MIB]) as theirs:
        cf.run(parked(1), tmp_path / "run.h5", backend=backend, scheduler=theirs.scheduler_address)
        assert free == {0: [pytest.approx(800)], 1: [pytest.approx(8)]} and users == {0}  # Dask pauses at 80%
        assert "is not used: a worker has too little memory" in caplog.text
        monkeypatch.setattr(resources, "resident_bytes", lambda: 4790 * MIB)
        with pytest.raises(cf.InputError, match="too little memory"):
            cf.run(parked(2), tmp_path / "other.h5", backend=backend, scheduler=theirs.scheduler_address)
