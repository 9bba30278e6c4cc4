"""How a kernel that steps a list of units tells the host what happened to one."""

from crushform_gpu.kernels.algebra import vector, write
from crushform_gpu.kernels.runtime import Float, Int, Shared, func, ti


@func
def report(reports: Shared, counter: Shared, n: Int, what: Int, value: Float) -> None:
    """Append a row: the unit's place in the list, what happened, and a value."""
    write(reports, ti.atomic_add(counter[0], 1), 0, vector(float(n), float(what), value))
