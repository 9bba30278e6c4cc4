"""The rows of `set_poses` and `drive`, made on the device from CUDA tensors that never come to the host."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from crushform_gpu._arrays import Array, Columns, take
from crushform_gpu._engine.geometry import on_map
from crushform_gpu.kernels import cuda
from crushform_gpu.kernels.buffers import Buffer
from crushform_gpu.kernels.gathering import (
    CONTROL_NAMES,
    MOST_AXES,
    POSE_NAMES,
    Chosen,
    Element,
    Gathering,
    Layout,
    gather_controls,
    gather_poses,
)
from crushform_gpu.kernels.placing import Controls
from crushform_gpu.kernels.poses import PoseRow
from crushform_gpu.kernels.records import ints
from crushform_gpu.kernels.state import State
from crushform_gpu.kernels.tables import Table, Words
from crushform_gpu.kernels.tensors import CudaTensor

_ELEMENTS = {
    np.dtype(name): Element["UINT8" if name == "bool" else name.upper()]
    for name in ("float64", "int64", "float32", "int32", "uint8", "bool")
}
_MOST_BYTES = (1 << 31) - 16


def can_gather(tensor: CudaTensor) -> bool:
    """Any other is copied to the host."""
    first, end = tensor.extent()
    is_plain = tensor.dtype in _ELEMENTS and 0 not in tensor.shape and end - first < _MOST_BYTES
    return is_plain and cuda.device_of(tensor.address) == 0


class DeviceRows(NamedTuple):
    table: Table  # a row whose body is -1 was refused
    given: tuple[str, ...]  # the arguments' names
    sources: list[CudaTensor]  # which must live until the device has read them

    def on_host(self) -> Columns:
        """As the same call with NumPy arrays gives them to the journal."""
        rows = self.table.first(self.table.rows)
        if self.table.element is Controls:
            return take({name: rows[name] for name in ("body", *self.given)}, rows["body"] >= 0)
        columns = {"body": rows["body"], "present": rows["present"] != 0, "position_m": on_map(rows)}
        columns["yaw_deg"] = rows["yaw_deg"].astype(float)
        columns["velocity"] = np.where(rows["has_velocity"][:, None], rows["velocity"], np.float32(np.nan))
        columns["size_m"] = np.where(rows["size_m"] > 0, rows["size_m"], np.float32(np.nan))
        if "mass_kg" in self.given:
            columns["mass_kg"] = rows["mass_kg"].clip(0)
        return take(columns, rows["body"] >= 0)


def _uploaded(values: Array) -> CudaTensor:
    table = Table(ints()).lend(np.ascontiguousarray(values, np.float64).reshape(-1).view(np.int32))
    return CudaTensor.packed(table.buffer.address, values.shape, np.dtype(np.float64), table)


def _describe(layout: Any, tensor: CudaTensor) -> Words:
    """Fill in a Layout row, and return the memory that it refers to."""
    first, end = tensor.extent()
    memory = Buffer((end - (first & -8) + 3) // 4)
    memory.address = first & -8
    layout["element"], layout["first"] = _ELEMENTS[tensor.dtype], tensor.address - memory.address
    strides = [stride * (size > 1) for size, stride in zip(tensor.shape, tensor.strides, strict=True)]
    layout["strides"][MOST_AXES - tensor.ndim :] = strides
    return Words(memory)


def gathered(
    state: State, values: Mapping[str, Any], limits: Mapping[str, tuple[float, float]], shape: tuple[int, ...],
    chosen: Columns,
) -> DeviceRows:  # fmt: skip
    """`values` are CudaTensors and arrays that broadcast to the shape. Each `chosen` body has its `place` in that."""
    is_pose = "present" in values
    names, count = POSE_NAMES if is_pose else CONTROL_NAMES, len(chosen["body"])
    layouts, table = Layout.rows(len(names), shape=(1,) * (MOST_AXES - len(shape)) + shape), Table(Layout, len(names))
    words, sources = dict.fromkeys(names, table.as_words), []
    for layout, name in zip(layouts, names, strict=True):
        if (value := values.get(name)) is None:
            continue
        layout["limits"] = limits[name]
        if isinstance(value, np.ndarray) and value.size == 1:
            layout["element"], layout["number"] = Element.NUMBER, value.astype(float).reshape(1).view(np.int32)
        else:
            sources.append(value if isinstance(value, CudaTensor) else _uploaded(value))
            words[name] = _describe(layout, sources[-1])
    # Both ascend, so the last says whether they are 0, 1, 2, ...
    has_chosen = not (chosen["body"][-1] == count - 1 and np.array_equal(chosen["body"], chosen["place"]))
    listed = Table(Chosen).lend(Chosen.rows(count, **chosen)) if has_chosen else Table(Chosen)
    rows = Table(PoseRow if is_pose else Controls, count)
    gathering = Gathering(table.lend(layouts), SimpleNamespace(**words), listed, int(has_chosen), count)
    (gather_poses if is_pose else gather_controls)(state, gathering, rows)
    return DeviceRows(rows, tuple(values), sources)
