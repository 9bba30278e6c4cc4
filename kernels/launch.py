"""Kernels: tracing them, launching them, and the shapes of their loops.

A kernel takes numbers, tables, and objects that hold those, such as the `Constants` and the `State`. Only what it
uses becomes a parameter.
"""

import time
from collections.abc import Callable
from itertools import repeat
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from crushform_gpu.kernels import cuda, internals, runtime
from crushform_gpu.kernels.buffers import Buffer
from crushform_gpu.kernels.internals import Compiled, Traced, ti
from crushform_gpu.kernels.records import Field, Record
from crushform_gpu.kernels.views import LANES, TableView

# What a name stands for while a kernel is traced. They are there for the reader.
Float: TypeAlias = Any
Int: TypeAlias = Any
Vector: TypeAlias = Any
Row: TypeAlias = Any
if TYPE_CHECKING:
    Static: TypeAlias = Any
else:
    Static = ti.template()  # an argument of a `func` that is a Python value, and picks the code that is traced

_GPU_BLOCK, _SOFTWARE_BLOCK, _WARP = 128, 8, 32  # threads
_SOFTWARE_THREADS = 1 << 11  # in a launch

# [s] by kernel name, for the benchmarks. A GPU runs ahead of this clock unless `synchronous` is on.
kernel_seconds: dict[str, float] = {}
compile_seconds: dict[str, float] = {}
synchronous = False
_is_tracing_serial = False


class Argument:
    """What a kernel needs to know of a table."""

    element: type[Record] | Field
    buffer: Buffer
    rows: int
    by_column = False
    is_constant = False
    is_single = False  # it has one row, whose fields are read straight off the table


def func(function: Callable[..., Any]) -> Any:
    """A helper that branches or loops. One that does neither is plain Python, which costs far less to trace."""
    function.__annotations__ = {name: kind for name, kind in function.__annotations__.items() if kind is Static}
    return ti.func(function)


def _in_blocks(count: Int, block: int) -> Int:
    ti.loop_config(block_dim=block)
    return internals.Strided(count, _SOFTWARE_THREADS) if runtime.started.is_software else count


def threads(count: Int, grain: int = 64) -> Int:
    """`for n in range(threads(count))` runs in parallel. A CPU thread takes `grain` turns at a time."""
    if _is_tracing_serial:
        return short_pass(count)
    return _in_blocks(
        count, grain if runtime.on_cpu() else _SOFTWARE_BLOCK if runtime.started.is_software else _GPU_BLOCK
    )


def short_pass(count: Int) -> Int:
    """The same, but serial on a CPU, where waking the threads and sharing a counter cost more than light work."""
    if not runtime.on_cpu():
        return threads(count)
    ti.loop_config(serialize=True)
    return count


def team_size() -> int:
    return _SOFTWARE_BLOCK if runtime.started.is_software else _WARP


def teams(count: Int) -> Int:
    """A GPU block of `team_size()` threads for each of `count`."""
    return _in_blocks(count * team_size(), team_size())


def team_barrier(word: Any) -> None:
    """Wait for the team, and see what it wrote. `word` is any int of a table that the team owns."""
    if runtime.started.backend == "cuda":
        ti.simt.block.sync()
        return
    # SPIR-V's barrier orders only shared memory, but Taichi fences tables at each atomic.
    ti.atomic_or(word, 0)
    ti.simt.block.sync()
    ti.atomic_or(word, 0)


class _Parameter(NamedTuple):
    argument: int
    path: str  # of its value within that argument; empty for the argument itself
    kind: str  # "int", "float", "words" or "vectors"


class _Binder:
    """Sets the parameters that come from one argument. A single look at it shows which of them have changed."""

    def __init__(self, parameters: dict[int, _Parameter]) -> None:
        self._parameters = [
            (position, kind, attrgetter(path) if path else None) for position, (_, path, kind) in parameters.items()
        ]
        marks = [path + ".serial" * (kind in ("words", "vectors")) for _, path, kind in parameters.values()]
        self._look: Callable[[Any], Any] = attrgetter(*marks, marks[0]) if marks[0] else lambda number: (number,)
        self.seen: tuple[Any, ...] = ()

    def bind(self, compiled: Compiled, argument: Any) -> None:
        seen, self.seen = self.seen, self._look(argument)
        if seen == self.seen:
            return
        for (position, kind, find), mark, last in zip(self._parameters, self.seen, seen or repeat(None), strict=False):
            if mark == last:
                continue
            if kind == "int":
                compiled.set_int(position, mark)
            elif kind == "float":
                compiled.set_float(position, mark)
            elif find:
                find(argument).bind(compiled, position, LANES if kind == "vectors" else 0)


class _Signature:
    """The parameters of the kernel that is being traced, in the order of their first use."""

    def __init__(self) -> None:
        self.parameters: list[_Parameter] = []
        self._declared: dict[tuple[int, tuple[str, ...], str], Any] = {}

    def view(self, value: Any, argument: int, path: tuple[str, ...]) -> Any:
        if isinstance(value, Argument):

            def declare(kind: str) -> Any:
                if kind == "rows":
                    return self._declare(argument, (*path, "rows"), "int")
                return self._declare(argument, (*path, "buffer"), kind)

            table = TableView(value.element, value.by_column, value.is_constant, declare)
            return table[0] if value.is_single else table
        if isinstance(value, int | float | np.integer):
            return self._declare(argument, path, "float" if isinstance(value, float) else "int")
        return _Holder(lambda name: self.view(getattr(value, name), argument, (*path, name)))

    def _declare(self, argument: int, path: tuple[str, ...], kind: str) -> Any:
        key, name = (argument, path, kind), f"parameter_{len(self.parameters)}"
        if key not in self._declared:
            self.parameters.append(_Parameter(argument, ".".join(path), kind))
            if kind in ("int", "float"):
                self._declared[key] = internals.declare_number(name, ti.i32 if kind == "int" else ti.f32)
            else:
                element = (ti.i32,) if kind == "words" else (ti.f32, LANES)
                self._declared[key] = internals.declare_array(name, *element)
        return self._declared[key]


class _Holder(Traced):
    def __init__(self, view: Callable[[str], Any]) -> None:
        self._view = view

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._view(name)


class _Build(NamedTuple):
    compiled: Compiled
    binders: list[tuple[int, _Binder]]  # each with its argument's number


class Kernel:
    """It is compiled at its first call, for tables of the records that it is given then.

    On a CPU, waking the threads takes longer than a small world's work. So if the first argument `is_small`, a second
    build of the kernel runs, with no threads. Both are built without fast maths, so that they give the same bits;
    a kernel that `is_heavy` keeps its fast maths, and has only the one build.
    """

    def __init__(self, function: Callable[..., None], keep_vectors: bool = False, is_heavy: bool = False) -> None:
        self._function, self._name, self._keep_vectors = function, function.__name__, keep_vectors
        self._is_heavy = is_heavy
        self._builds: dict[bool, _Build] = {}  # by whether it is serial

    def __call__(self, *arguments: Any) -> None:
        with runtime.turn:
            is_serial = not self._is_heavy and getattr(arguments[0], "is_small", False)
            is_serial = is_serial or runtime.started.is_forked
            compiled, binders = self._builds.get(is_serial) or self._compile(arguments, is_serial)
            if runtime.started.backend != "cpu":  # only the CPU's launcher leaves the arguments as it found them
                compiled.clear_arguments()
                for _, binder in binders:
                    binder.seen = ()
            for number, binder in binders:
                binder.bind(compiled, arguments[number])
            begun = time.perf_counter()
            try:
                compiled.launch()
            except RuntimeError as error:
                if "OUT_OF_MEMORY" not in str(error):
                    raise
                raise runtime.full_device() from None
            if synchronous and runtime.started.backend != "cpu":
                runtime.synchronise()
            kernel_seconds[self._name] = kernel_seconds.get(self._name, 0.0) + time.perf_counter() - begun

    def _compile(self, arguments: tuple[Any, ...], is_serial: bool) -> _Build:
        global _is_tracing_serial
        begun, signature = time.perf_counter(), _Signature()
        if runtime.started.backend == "cuda":
            cuda.enter()
        self._function.__annotations__ = dict.fromkeys(
            self._function.__annotations__.keys() - {"return"}, ti.template()
        )
        body = ti.func(self._function)

        def trace() -> None:
            body(*(signature.view(value, number, ()) for number, value in enumerate(arguments)))

        on_cpu, _is_tracing_serial = runtime.on_cpu(), is_serial
        build = _Build(Compiled(self._name, trace, self._keep_vectors and on_cpu, on_cpu and not self._is_heavy), [])
        for number in range(len(arguments)):
            if own := {position: p for position, p in enumerate(signature.parameters) if p.argument == number}:
                build.binders.append((number, _Binder(own)))
        compile_seconds[self._name] = compile_seconds.get(self._name, 0.0) + time.perf_counter() - begun
        return self._builds.setdefault(is_serial, build)


def simd_kernel(function: Callable[..., None]) -> Kernel:
    """On a CPU its vectors reach LLVM as vectors, and so run as SIMD; Taichi otherwise splits them into scalars.

    In this mode Taichi aborts on the negation, `abs`, `floor` or cast of a whole vector: do those lane by lane.
    """
    return Kernel(function, keep_vectors=True)


def heavy_simd_kernel(function: Callable[..., None]) -> Kernel:
    return Kernel(function, keep_vectors=True, is_heavy=True)
