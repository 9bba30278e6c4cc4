"""The one place that imports and starts Taichi, and a launcher that skips its per-call overhead."""

import contextlib
import io
import itertools
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import psutil

from crushform_gpu._errors import InputError, unknown_name
from crushform_gpu.kernels.devices import BACKENDS, device_name, real_gpu_backends

# Taichi would report to its makers' server and print a banner; and TI_ARCH would overrule the backend asked for.
os.environ["TI_SKIP_VERSION_CHECK"] = "ON"
os.environ["ENABLE_TAICHI_HEADER_PRINT"] = "0"
os.environ.pop("TI_ARCH", None)

import taichi as ti  # noqa: TID251

__all__ = ["ti"]

LANES = 16  # nodes in a tile of the lattice: 4 x 4 in y and z

if TYPE_CHECKING:
    Floats1: TypeAlias = Any
    Floats2: TypeAlias = Any
    Floats3: TypeAlias = Any
    Ints1: TypeAlias = Any
    Ints2: TypeAlias = Any
    Ints3: TypeAlias = Any
    Tiles: TypeAlias = Any
    Float: TypeAlias = Any
    Int: TypeAlias = Any
    Shared: TypeAlias = Any
    Vector: TypeAlias = Any
else:
    Floats1, Floats2, Floats3 = (ti.types.ndarray(ti.f32, ndim) for ndim in (1, 2, 3))
    Ints1, Ints2, Ints3 = (ti.types.ndarray(ti.i32, ndim) for ndim in (1, 2, 3))
    Tiles = ti.types.ndarray(ti.types.vector(LANES, ti.f32), 1)
    Float, Int = ti.f32, ti.i32
    Shared = ti.template()  # an argument of a `func` that is passed by name: an array, a struct or a constant
    Vector = object


class _Started:
    backend = ""
    device = ""


started = _Started()
# [s] by kernel name, for the benchmarks. A GPU runs ahead of this clock unless `synchronous` is on.
kernel_seconds: dict[str, float] = {}
compile_seconds: dict[str, float] = {}
synchronous = False
_launching = threading.Lock()  # Taichi has one compiler and one thread pool, so threads take turns


def on_cpu() -> bool:
    return started.backend == "cpu"


def start(backend: str = "auto") -> str:
    """Start Taichi, once: a second `ti.init` would invalidate every array. Returns the backend that runs."""
    if backend not in BACKENDS:
        raise unknown_name("backend", backend, BACKENDS)
    if started.backend:
        if backend not in ("auto", started.backend):
            raise InputError(f"this process already runs on {started.backend}; start another for backend {backend!r}")
        return started.backend
    for name in [*real_gpu_backends(), "cpu"] if backend == "auto" else [backend]:
        if _try_to_start(name):
            started.backend, started.device = name, device_name(name)
            return name
    raise InputError(f"backend {backend!r} is not available: no such device or driver was found; try --backend cpu")


@contextlib.contextmanager
def _new_threads_on_own_cores(is_wanted: bool) -> Iterator[None]:
    """Linux wakes a pool's threads on one core and spreads them milliseconds later, when most launches are over."""
    if not (is_wanted and sys.platform == "linux"):
        yield
        return
    earlier = {thread.id for thread in psutil.Process().threads()}
    yield
    new = sorted({thread.id for thread in psutil.Process().threads()} - earlier)
    for thread, core in zip(new, itertools.cycle(sorted(os.sched_getaffinity(0)))):
        with contextlib.suppress(OSError):  # it has ended, or a sandbox forbids this
            os.sched_setaffinity(thread, {core})


def _try_to_start(name: str) -> bool:
    arch = getattr(ti, name)
    options: dict[str, Any] = {
        "log_level": "error",
        "enable_fallback": False,
        "offline_cache_max_size_of_files": 1 << 30,
    }
    if threads := os.environ.get("CRUSHFORM_THREADS"):
        if not threads.isdigit() or int(threads) < 1:
            raise InputError(f"CRUSHFORM_THREADS must be a whole number above 0, not {threads!r}")
        options["cpu_max_num_threads"] = int(threads)
    try:
        with contextlib.redirect_stdout(io.StringIO()), _new_threads_on_own_cores(name == "cpu" and not threads):
            ti.init(arch=arch, **options)
    except RuntimeError:
        return False
    return bool(ti.lang.impl.current_cfg().arch == arch)


def func(function: Callable[..., Any]) -> Any:
    """`ti.func`, less the annotations that are there for the reader: Taichi would cast to them, or refuse them."""
    function.__annotations__ = {name: kind for name, kind in function.__annotations__.items() if kind is Shared}
    return ti.func(function)


def traced(function: Callable[..., Any]) -> Any:
    """A helper that builds expressions while a kernel is traced. It costs far less start-up time than a `func`."""
    function._is_taichi_function = False  # type: ignore[attr-defined]  # without the mark, Taichi warns at each call
    return function


def _nothing() -> None:
    return None


class Kernel:
    """A kernel, compiled at its first call. Arguments are numbers, C-contiguous NumPy arrays or Taichi ndarrays.

    `ti.kernel` checks and converts each argument on every call, which takes longer than many of our launches run.
    This hands them straight to the launch context of the Taichi version that we pin.
    """

    def __init__(self, function: Callable[..., None], keep_vectors: bool = False) -> None:
        del function.__annotations__["return"]
        self._function = function
        self._keep_vectors = keep_vectors
        self._kinds = list(function.__annotations__.values())
        self._compiled: tuple[Any, Any] | None = None
        self._context: Any = None
        # The arrays that the context points at. Weak, so that a closed world's memory is freed.
        self._bound: list[Callable[[], Any]] = [_nothing] * len(self._kinds)

    def __call__(self, *arguments: Any) -> None:
        with _launching:
            self._launch(arguments)

    def _launch(self, arguments: tuple[Any, ...]) -> None:
        program = ti.lang.impl.get_runtime().prog
        kernel, compiled = self._compiled or self._compile(program, arguments)
        # The CPU's launcher leaves a context as it found it, so only what has changed is set again.
        if self._context is None or started.backend != "cpu":
            self._context, self._bound = kernel.make_launch_context(), [_nothing] * len(self._kinds)
        context, bound = self._context, self._bound
        for position, (kind, value) in enumerate(zip(self._kinds, arguments, strict=True)):
            if kind is Int:
                context.set_arg_int((position,), int(value))
            elif kind is Float:
                context.set_arg_float((position,), float(value))
            elif bound[position]() is value:
                continue
            elif isinstance(value, np.ndarray):
                assert value.flags.c_contiguous and value.itemsize == 4 and 0 < value.size < 1 << 31
                shape = value.shape[:-1] if kind is Tiles else value.shape
                context.set_arg_external_array_with_shape((position,), value.ctypes.data, value.nbytes, shape, 0)
                bound[position] = weakref.ref(value)
            else:
                context.set_arg_ndarray((position,), value.arr)
        begun = time.perf_counter()
        program.launch_kernel(compiled, context)
        if synchronous:
            ti.sync()
        name = self._function.__name__
        kernel_seconds[name] = kernel_seconds.get(name, 0.0) + time.perf_counter() - begun

    def _compile(self, program: Any, arguments: tuple[Any, ...]) -> tuple[Any, Any]:
        begun = time.perf_counter()
        config = program.config()
        config.real_matrix_scalarize = not self._keep_vectors
        try:
            primal = ti.kernel(self._function)._primal
            primal.return_type = ()  # Taichi would take the source's `-> None` for a type
            kernel = primal.compiled_kernels[primal.ensure_compiled(*arguments)]
            self._compiled = kernel, program.compile_kernel(config, program.get_device_caps(), kernel)
        finally:
            config.real_matrix_scalarize = True
        compile_seconds[self._function.__name__] = time.perf_counter() - begun
        return self._compiled


def simd_kernel(function: Callable[..., None]) -> Kernel:
    """A CPU kernel whose vectors reach LLVM as vectors, and so run as SIMD; Taichi otherwise splits them into scalars.

    In this mode Taichi aborts on the negation, `abs`, `floor` or cast of a whole vector: do those lane by lane.
    """
    return Kernel(function, keep_vectors=True)
