"""The one place that imports Taichi and reaches beneath its public interface. It holds for the version that we pin."""

import contextlib
import ctypes
import io
import linecache
import os
import textwrap
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

# Taichi would report to its makers' server and print a banner; and TI_ARCH would overrule the backend asked for.
os.environ["TI_SKIP_VERSION_CHECK"] = "ON"
os.environ["ENABLE_TAICHI_HEADER_PRINT"] = "0"
os.environ.pop("TI_ARCH", None)

import taichi as ti  # noqa: TID251

__all__ = ["ti"]

_impl, _core, _arguments = ti.lang.impl, ti._lib.core, ti.lang.kernel_arguments
_ast = ti.lang.ast.ast_transformer

hold = _impl.expr_init  # evaluates an expression into a new variable
make_vector = _impl.make_matrix


@cache
def _source_lines(function: Any) -> tuple[list[str], int]:
    """As `inspect.getsourcelines`, without reading the file's tokens."""
    code = function.__code__
    last = max(end for _, end, _, _ in code.co_positions() if end)
    return linecache.getlines(code.co_filename)[code.co_firstlineno - 1 : last], code.co_firstlineno


# Kernels are traced at every start. Taichi would spend most of that time finding their source again at each call, and
# underlining it for errors that never come.
_kernels = ti.lang.kernel_impl
_kernels.getsourcelines, _kernels.getsourcefile = _source_lines, lambda function: function.__code__.co_filename
_kernels.textwrap = SimpleNamespace(fill=lambda line, **_: line.rstrip(), dedent=textwrap.dedent)
_kernels._inside_class = lambda level_of_class_stackframe: False
ti.lang.ast.ast_transformer_utils.ASTTransformerContext.get_pos_info = lambda context, node: (
    f"{context.file}:{node.lineno + context.lineno_offset}\n"
)
# Plain Python that builds expressions is how our small helpers work, so it needs no warning.
_ast.ASTTransformer.warn_if_is_external_func = staticmethod(lambda context, node: None)
_NOWHERE, _checked_constant = _core.DebugInfo(""), ti.lang.expr.make_constant_expr


def _constant(value: Any, kind: Any) -> Any:
    """Taichi looks up its type's limits anew for every int."""
    if type(value) is int and kind is None and abs(value) < 1 << 31:
        return SimpleNamespace(ptr=_core.make_const_expr_int(ti.i32, value))
    return _checked_constant(value, kind)


ti.lang.expr.make_constant_expr = _constant


class Strided(NamedTuple):
    """As the count of a `range`: its turns are dealt among this many threads. On Vulkan, Taichi would start 131,072."""

    turns: Any
    threads: int


def _build_range_for(context: Any, node: Any) -> None:
    bounds, builder = [_ast.build_stmt(context, bound) for bound in node.iter.args], context.ast_builder

    def begin(first: Any, end: Any) -> Any:
        index = expression(builder.make_id_expr(""))
        ends = (ti.cast(expression(bound), ti.i32).ptr for bound in (first, end))
        builder.begin_frontend_range_for(index.ptr, *ends, _core.DebugInfo(context.get_pos_info(node)))
        return index

    with context.variable_scope_guard():
        context.check_loop_var(node.target.id)
        if is_strided := isinstance(bounds[0], Strided):
            turns, threads = hold(bounds[0].turns), bounds[0].threads
            thread = begin(0, threads)
            index = hold(thread + begin(0, (turns - thread + threads - 1) // threads) * threads)
        else:
            index = begin(*[0, *bounds][-2:])
        context.create_variable(node.target.id, index)
        _ast.build_stmts(context, node.body)
        for _ in range(1 + is_strided):
            builder.end_frontend_range_for()


_ast.ASTTransformer.build_range_for = staticmethod(_build_range_for)


class Traced:
    """A Python object that a kernel may name and pass on while it is traced."""

    _data_oriented = True


class Place(ti.lang.expr.Expr):  # type: ignore[misc]
    """An expression that can be assigned to. `+=` on it is not atomic, as it is on Taichi's own arrays."""

    def __init__(self, value: Any, store: Callable[[Any], None]) -> None:
        super().__init__(value)
        self._assign = store

    def _augassign(self, value: Any, operation: str) -> None:
        name = {"Add": "add", "Sub": "sub", "Mult": "mul", "Div": "truediv", "BitOr": "or"}[operation]
        self._assign(getattr(self, f"__{name}__")(value))


def assign(place: Any, value: Any) -> None:
    place._assign(value)


def at(array: Any, index: Any) -> Any:
    """An element of an array or a vector."""
    if isinstance(array, ti.lang.any_array.AnyArray):  # most are, and Taichi's own way first tries every other sort
        indices = _core.ExprGroup()
        indices.push_back(expression(index).ptr)
        builder = _impl.get_runtime().compiling_callable.ast_builder()
        return ti.lang.expr.Expr(builder.expr_subscript(array.ptr, indices, _NOWHERE))
    return _impl.subscript(None, array, index)


ti.lang.expr.Expr.__getitem__ = at  # so that those helpers can index a vector


def expression(value: Any, kind: Any = None) -> Any:
    """A Python number as a constant of that type. An expression stays as it is."""
    return ti.lang.expr.Expr(value, dtype=kind)


def is_vector(value: Any) -> bool:
    return isinstance(value, ti.lang.expr.Expr) and value.is_tensor()


def declare_number(name: str, kind: Any) -> Any:
    """Add a parameter to the kernel that is being traced."""
    return _arguments.decl_scalar_arg(kind, name, 0)


def declare_array(name: str, kind: Any, lanes: int = 0) -> Any:
    element = _core.get_type_factory_instance().get_tensor_type([lanes], kind) if lanes else kind
    return _arguments.decl_ndarray_arg(element, 1, name, False, _core.BoundaryMode.UNSAFE)


def start(backend: str, threads: int | None) -> None:
    """Raises RuntimeError if that backend does not start."""
    options: dict[str, Any] = {
        "log_level": "error",
        "enable_fallback": False,
        "offline_cache_max_size_of_files": 1 << 30,
        # Otherwise a CPU thread takes at least 512 turns of a loop, and a step's hundred hits all fall to one.
        "make_cpu_multithreading_loop": False,
        # LLVM and the SPIR-V tools do the same work in a fraction of the time.
        "advanced_optimization": False,
        "cfg_optimization": False,
        "cache_loop_invariant_global_vars": False,
        "make_thread_local": False,
    }
    if backend == "cpu":
        options["num_compile_threads"] = 0  # a forked child has none of them, and would wait for ever
    with contextlib.redirect_stdout(io.StringIO()):
        ti.init(arch=getattr(ti, backend), **options, **({"cpu_max_num_threads": threads} if threads else {}))
    if _impl.current_cfg().arch != getattr(ti, backend):
        raise RuntimeError("Taichi chose another backend")


def never_end() -> None:
    """For a forked child, in which ending Taichi at exit would wait for threads that are not there."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_impl.get_runtime().prog))


class Compiled:
    """A kernel whose parameters are declared as `trace` needs them, and which skips Taichi's per-call checks."""

    def __init__(self, name: str, trace: Callable[[], None], keep_vectors: bool, is_exact: bool) -> None:
        waiting = [trace]  # Taichi keeps the kernel's closure for ever, and must not keep the first call's arguments

        def build() -> None:
            waiting.pop()()
            _impl.get_runtime().compiling_callable.finalize_params()

        def entry():  # type: ignore[no-untyped-def]  # Taichi would take `None` for a type
            build()

        entry.__name__ = name
        self._program = _impl.get_runtime().prog
        config = self._program.config()
        config.real_matrix_scalarize, config.fast_math = not keep_vectors, not is_exact
        try:
            primal = ti.kernel(entry)._primal
            self._kernel = primal.compiled_kernels[primal.ensure_compiled()]
            self._code = self._program.compile_kernel(config, self._program.get_device_caps(), self._kernel)
        finally:
            config.real_matrix_scalarize, config.fast_math = True, True
        self.clear_arguments()

    def clear_arguments(self) -> None:
        self._context = self._kernel.make_launch_context()

    def set_int(self, position: int, value: int) -> None:
        self._context.set_arg_int((position,), int(value))

    def set_float(self, position: int, value: float) -> None:
        self._context.set_arg_float((position,), value)

    def set_address(self, position: int, address: int, words: int, lanes: int) -> None:
        """Host memory, or CUDA's. A GPU copies host memory in and out around the launch."""
        self._context.set_arg_external_array_with_shape((position,), address, 4 * words, (words // (lanes or 1),), 0)

    def set_ndarray(self, position: int, array: Any) -> None:
        self._context.set_arg_ndarray((position,), array.arr)

    def launch(self) -> None:
        self._program.launch_kernel(self._code, self._context)
