"""Lattices and shards over time as VTKHDF: an unstructured grid of hexahedra and single points."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from crushform_gpu._arrays import Array, Columns
from crushform_gpu._runfile.datasets import append
from crushform_gpu._runfile.run import Run
from crushform_gpu._runfile.writing import writing_plain
from crushform_gpu._views.geometry import heading
from crushform_gpu._views.rows import rows_of, vectors

_VTK_VERTEX, _VTK_HEXAHEDRON = 1, 12
_HEXAHEDRON = np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)])
_POINT_DATA = {  # type and shape
    "displacement_cm": (np.float32, (3,)),
    "scratch": (np.float32, ()),
    "vehicle": (np.int32, ()),
    "shard_size_cm": (np.float32, ()),
    "velocity": (np.float32, (3,)),
}
_BLOCKS_A_WRITE = 64


def write_vtkhdf(run: Run, bodies: Array, times: Array, path: Path) -> None:
    with writing_plain(path) as file:
        root = file.create_group("VTKHDF")
        root.attrs["Version"] = (2, 0)
        root.attrs["Type"] = np.bytes_("UnstructuredGrid")
        counts = np.array([_write_step(root, _blocks(run, bodies, float(time))) for time in times], np.int64)
        starts = np.cumsum(counts, axis=0) - counts
        root["NumberOfPoints"], root["NumberOfCells"], root["NumberOfConnectivityIds"] = counts.T
        steps = root.create_group("Steps")
        steps.attrs["NSteps"] = len(times)
        steps["Values"], steps["PartOffsets"] = times, np.arange(len(times))
        steps["NumberOfParts"], steps["PointOffsets"] = np.ones(len(times), np.int64), starts[:, 0]
        steps["CellOffsets"], steps["ConnectivityIdOffsets"] = starts[:, 1:2], starts[:, 2:3]
        for name in _POINT_DATA:
            steps[f"PointDataOffsets/{name}"] = starts[:, 0]


def _write_step(root: h5py.Group, blocks: Iterator[tuple[Array, Array, Columns]]) -> tuple[int, int, int]:
    """Returns how many points, cells and corners it has."""
    point_count = cell_count = corner_count = 0
    waiting: list[Columns] = []

    def write() -> None:
        for name in waiting[0] if waiting else ():
            append(root, name, np.concatenate([block[name] for block in waiting]), compress=True)
        waiting.clear()

    append(root, "Offsets", np.zeros(1, np.int64), compress=True)
    for points, cells, data in blocks:
        block = {
            "Points": points,
            "Connectivity": cells.ravel().astype(np.int64) + point_count,
            "Offsets": corner_count + cells.shape[1] * np.arange(1, len(cells) + 1, dtype=np.int64),
            "Types": np.full(len(cells), _VTK_VERTEX if cells.shape[1] == 1 else _VTK_HEXAHEDRON, np.uint8),
        }
        for name, (dtype, shape) in _POINT_DATA.items():
            block[f"PointData/{name}"] = np.broadcast_to(data.get(name, 0), (len(points), *shape)).astype(dtype)
        waiting.append(block)
        point_count += len(points)
        cell_count += len(cells)
        corner_count += cells.size
        if len(waiting) == _BLOCKS_A_WRITE:
            write()
    write()
    return point_count, cell_count, corner_count


def _blocks(run: Run, bodies: Array, time: float) -> Iterator[tuple[Array, Array, Columns]]:
    """Points [m] on the map, cells and point data: of each vehicle that is present, then of their shards."""
    vehicles = rows_of(run, "vehicles", bodies, time)
    scales = vectors(vehicles, "scale_x scale_y scale_z")
    for row in np.flatnonzero(vehicles["present"]):
        body = int(vehicles["body"][row])
        layout, turn = run._plan.kinds[run._population.kind[body]].layout, heading(vehicles["yaw_deg"][row])
        lattice = run._lattice(body, time).reshape(-1, 4)
        nodes_cm = layout.nodes.reshape(-1, 3) * scales[row] + lattice[:, :3]
        corners = np.indices(np.array(layout.resolution) - 1).reshape(3, -1, 1) + _HEXAHEDRON.T[:, None]
        data = {"displacement_cm": lattice[:, :3] @ turn, "scratch": lattice[:, 3], "vehicle": vehicles["vehicle"][row]}
        data["velocity"] = np.array([vehicles["vx"][row], vehicles["vy"][row], 0])
        place = np.array([vehicles["x_m"][row], vehicles["y_m"][row], 0])
        yield nodes_cm @ turn / 100 + place, np.ravel_multi_index(tuple(corners), layout.resolution), data
    shards = rows_of(run, "shards", bodies, time)
    data = {"vehicle": shards["vehicle"], "shard_size_cm": shards["scale_x"], "velocity": vectors(shards, "vx vy vz")}
    yield vectors(shards, "x_m y_m z_m"), np.arange(len(shards["body"]))[:, None], data
