"""Real Dask workers on loopback give the file of a lone process."""

import ipaddress
import logging
import os
import signal
import threading
import time

import psutil
import pytest
import test_jobs_batches
from test_jobs_batches import assert_same_file, busy_scenario, names_in
from test_jobs_checkpoints import stopped_run

import crushform_gpu as cf
from crushform_gpu._jobs import options

distributed = pytest.importorskip("distributed", reason="the cluster extra is not installed")
busy = test_jobs_batches.busy


def listening_addresses():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return [own.laddr.ip for p in processes for own in p.net_connections() if own.status == psutil.CONN_LISTEN]


def losing_a_block(fetch):
    """The files that come back from workers have 4 KiB of zeros."""

    def damaging(*arguments):
        result = fetch(*arguments)
        return result[:8192] + bytes(4096) + result[12288:] if isinstance(result, bytes) else result

    return damaging


def test_two_workers_on_loopback_survive_the_death_of_one(busy, tmp_path, backend):
    output, killed, addresses, has_ended = tmp_path / "run.h5", [], [], threading.Event()

    def kill_a_writing_worker():
        while not (killed or has_ended.is_set()):
            for temporary in tmp_path.glob("*.checkpoint/.scenes-*.checkpoint.*.partial.h5"):
                os.kill(pid := int(temporary.name.split(".")[-3]), signal.SIGKILL)
                killed.append(pid)
                break
            time.sleep(0.005)

    (killer := threading.Thread(target=kill_a_writing_worker)).start()
    try:
        cf.run(
            busy[0],
            output,
            backend=backend,
            workers=2,
            checkpoint_seconds=0.1,
            progress=lambda _: addresses or addresses.extend(listening_addresses()),
        )
    finally:
        has_ended.set()
        killer.join()
    assert killed and len(addresses) > 2 and all(ipaddress.ip_address(own).is_loopback for own in addresses)
    assert_same_file(output, busy[1])
    assert names_in(tmp_path) == ["run.h5"] and not listening_addresses()


def test_one_worker_is_stopped_and_its_finished_batches_are_kept(busy, tmp_path, backend):
    output, shares = tmp_path / "run.h5", []
    stopped_run(busy[0], output, 0.3, backend=backend, workers=1, batch_scenes=2)
    assert (tmp_path / "run.h5.checkpoint/scenes-0-1.done.h5").exists() and not output.exists()
    cf.run(busy[0], output, backend=backend, resume=True, progress=shares.append)
    assert shares[0] > 0.4
    assert_same_file(output, busy[1])


def test_a_schedulers_worker_needs_no_file_of_ours(busy, tmp_path, backend, monkeypatch):
    from crushform_gpu._jobs import cluster

    scenario, connect = busy_scenario(tmp_path), cluster.remote_client

    def connect_without_inputs(address):
        (tmp_path / "hits.csv").unlink()
        return connect(address)

    monkeypatch.setattr(cluster, "remote_client", connect_without_inputs)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=3, **loopback) as theirs:
        cf.run(scenario, tmp_path / "run.h5", backend=backend, scheduler=theirs.scheduler_address, batch_scenes=2)
        crowded = cf.Scenario(fleet=[cf.Fleet(), cf.Fleet(position_m=({"sweep": [20, 1]}, 0))])
        monkeypatch.undo()
        with pytest.raises(cf.InputError, match="overlapping in scene 1"):
            cf.run(crowded, tmp_path / "crowded.h5", backend=backend, scheduler=theirs.scheduler_address)
        with monkeypatch.context() as patch, pytest.raises(cf.CrushformError, match=r"0-0\.done\.h5 is damaged"):
            patch.setattr(cluster.Crew, "_result", losing_a_block(cluster.Crew._result))
            cf.run(
                cf.Scenario(fleet=[cf.Fleet()]),
                tmp_path / "lost.h5",
                backend=backend,
                scheduler=theirs.scheduler_address,
            )
        assert len(theirs.scheduler.workers) == 1  # the cluster is theirs to close
    assert_same_file(tmp_path / "run.h5", busy[1], skip=("scenario", "inputs/index"))  # these name the folder
    assert names_in(tmp_path) == ["busy.toml", "run.h5"]


def test_workers_get_a_gpu_each_and_a_share_of_the_threads(monkeypatch):
    from crushform_gpu._jobs import connecting

    monkeypatch.setattr(connecting, "cuda_devices", lambda: ["first", "second"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    monkeypatch.setenv("CRUSHFORM_THREADS", "8")
    assert [own["CUDA_VISIBLE_DEVICES"] for own in connecting.worker_environments(3, "auto")] == ["4", "6", "4"]
    assert connecting.worker_environments(2, "cpu") == [{"CRUSHFORM_THREADS": "4"}] * 2


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(options, "find_spec", lambda _: None)
    with pytest.raises(cf.InputError, match=r'pip install "\.\[cluster\]"'):
        cf.run(cf.Scenario(fleet=[cf.Fleet()]), tmp_path / "run.h5", workers=2)
