"""A Dask client, of a local cluster that listens on loopback only or of someone's scheduler."""

import logging
import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask
from distributed import Client, Nanny, Scheduler, SpecCluster

from crushform_gpu._errors import InputError
from crushform_gpu.kernels.devices import cuda_devices
from crushform_gpu.kernels.resources import threads_each

_LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
_CONFIG: dict[str, Any] = {
    "distributed.admin.large-graph-warning-threshold": "1 TB",  # the plan is sent once, logs and all
    "distributed.scheduler.worker-ttl": None,  # a kernel holds the GIL, so a busy worker may be silent for long
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.multiprocessing-method": "spawn",  # Taichi hangs in a forked child
    "distributed.worker.profile.enabled": False,
    "distributed.nanny.pre-spawn-environ": {},  # Dask would set these in our own process too
}


def worker_environments(count: int, backend: str) -> list[dict[str, str]]:
    """CPU threads are split among the workers, and NVIDIA GPUs dealt to them in turn."""
    environments = [{"CRUSHFORM_THREADS": str(threads_each(count))} for _ in range(count)]
    if gpu_count := len(cuda_devices()) if backend in ("auto", "cuda") else 0:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = visible.split(",")[:gpu_count] if visible else [str(number) for number in range(gpu_count)]
        for number, environment in enumerate(environments):
            environment["CUDA_VISIBLE_DEVICES"] = gpus[number % gpu_count]
    return environments


def _ignore_stop_signals() -> None:
    """A terminal or a job queue sends them to the workers as well, which must live to write their checkpoints."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


@contextmanager
def local_client(environments: list[dict[str, str]]) -> Iterator[Any]:
    with dask.config.set(_CONFIG), tempfile.TemporaryDirectory(prefix="crushform-", ignore_cleanup_errors=True) as home:
        shared = {"nthreads": 1, "memory_limit": 0, "local_directory": home, "silence_logs": logging.CRITICAL}
        workers = {
            number: {"cls": Nanny, "options": _LOOPBACK | shared | {"env": environment}}
            for number, environment in enumerate(environments)
        }
        scheduler = {"cls": Scheduler, "options": _LOOPBACK | {"port": 0}}
        with (
            dask.config.set({"temporary-directory": home}),
            SpecCluster(workers, scheduler, silence_logs=logging.CRITICAL) as cluster,
            Client(cluster, set_as_default=False) as client,
        ):
            client.register_worker_callbacks(_ignore_stop_signals)
            yield client


@contextmanager
def remote_client(address: str) -> Iterator[Any]:
    with dask.config.set({key: value for key, value in _CONFIG.items() if ".admin." in key}):
        try:
            if not address.strip():
                raise ValueError("the address is empty")  # Dask would start a cluster of its own
            client = Client(address, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"--scheduler {address}: no Dask scheduler answers there: {error}") from None
        with client:
            yield client
