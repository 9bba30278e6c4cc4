"""The arrays of `World.array`, made on a CUDA device and left there."""

from collections.abc import Callable

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._engine.device.lattices import Lattices
from crushform_gpu._engine.results.hit_totals import HitTotals
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu._models.model import SIDES
from crushform_gpu._tables.columns import CRUSH_COLUMNS, TABLES, ZONE_COLUMNS
from crushform_gpu.kernels import columns, readings
from crushform_gpu.kernels.columns import VEHICLE_COLUMNS, Patch
from crushform_gpu.kernels.readings import STATIONS, SideAsked
from crushform_gpu.kernels.records import floats, ints
from crushform_gpu.kernels.state import State
from crushform_gpu.kernels.tables import Table
from crushform_gpu.kernels.tensors import CudaTensor

_ZONES = ("max_dent_cm", "", *ZONE_COLUMNS)  # a max and a mean of the whole body, then of each side


class DeviceArrays:
    def __init__(self, setup: Setup, state: State, lattices: Lattices, totals: HitTotals) -> None:
        self._c, self._state, self._lattices, self._totals = setup.constants, state, lattices, totals
        self._shape = len(setup.population.scenes), setup.population.widest
        self._zones, self._zones_version = Table(floats(2)), np.zeros(0, np.int32)
        self._chosen, self._patches = Table(ints()), Table(Patch)

    def array(self, name: str, on_host: Callable[[], Array]) -> CudaTensor:
        """What the state machines know is on the host already. Of that, only the numbers that are not 0 are sent."""
        if name in VEHICLE_COLUMNS:
            tensor = self._zeros(TABLES["vehicles"][name].dtype)
            columns.write_vehicle_column(
                self._c, self._state, VEHICLE_COLUMNS.index(name), self._shape[1], tensor.owner
            )
        elif name and name in _ZONES:
            tensor = self._column(self._measured_zones(), _ZONES.index(name), len(_ZONES))
        elif name in CRUSH_COLUMNS:
            tensor = self._crush(CRUSH_COLUMNS.index(name))
        else:
            tensor = self._zeros((values := on_host()).dtype)
            words = np.frombuffer(values.tobytes() + bytes(-values.nbytes % 4), np.int32)
            if len(places := np.flatnonzero(words)):
                patches = self._patches.lend(Patch.rows(len(places), word=places, bits=words[places]))
                columns.write_patches(patches, len(places), tensor.owner)
        return tensor

    def _zeros(self, dtype: np.typing.DTypeLike) -> CudaTensor:
        table = Table(ints(), -(-self._shape[0] * self._shape[1] * np.dtype(dtype).itemsize // 4))
        return CudaTensor.packed(table.buffer.address, self._shape, np.dtype(dtype), table)

    def _column(self, source: Table, first: int, stride: int, count: int = 0) -> CudaTensor:
        tensor = self._zeros(np.float32)
        columns.write_column(
            self._c, self._state, source.as_words, first, stride, self._chosen, count, self._shape[1], tensor.owner
        )
        return tensor

    def _measured_zones(self) -> Table:
        """They are kept until a lattice changes."""
        versions, slots = self._totals["version"], len(_ZONES) // 2
        if not len(self._zones_version):
            self._zones, self._zones_version = Table(floats(2), len(versions) * slots), np.zeros_like(versions)
        if len(stale := np.flatnonzero(versions != self._zones_version).astype(np.int32)):
            self._zones_version[stale], chosen = versions[stale], self._chosen.lend(stale)
            for bank in self._lattices.banks:
                columns.measure_zones(self._c, self._state, bank, chosen, len(stale), slots, self._zones)
        return self._zones

    def _crush(self, station: int) -> CudaTensor:
        side = self._totals["hardest"] // 16 - 1
        if not len(vehicles := np.flatnonzero((side >= 0) & (side < SIDES.index("roof"))).astype(np.int32)):
            return self._zeros(np.float32)
        asked = Table(SideAsked).lend(SideAsked.rows(len(vehicles), vehicle=vehicles, side=side[vehicles]))
        crush = Table(floats(), len(vehicles) * STATIONS)
        for bank in self._lattices.banks:
            readings.measure_crush(self._c, self._state, bank, asked, len(vehicles), crush)
        self._chosen.lend(vehicles)
        return self._column(crush, station, STATIONS, len(vehicles))
