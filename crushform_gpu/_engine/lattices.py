"""Lattice memory. A vehicle gets some at its first dent, in pages that are added and never copied."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import psutil

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError
from crushform_gpu._inputs.population import Population
from crushform_gpu.kernels import runtime
from crushform_gpu.kernels.lattice import CHANNELS, clear_lattices, copy_nodes, offset_of
from crushform_gpu.kernels.memory import upload, zeros

# Floats in a page. The CPU's pages cost nothing until they are touched; a Vulkan buffer may be as small as 128 MiB.
PAGE_SCALARS = {"cpu": 1 << 30, "cuda": 1 << 30, "vulkan": 1 << 25, "metal": 1 << 25}
_FIRST_GPU_PAGE = 1 << 22
_CHECK_MEMORY_FROM = 1 << 24  # [bytes] in one request


@dataclass
class Page:
    data: Any
    resolution: tuple[int, int, int]
    capacity: int
    used: int = 0
    free: list[Array] = field(default_factory=list)  # starts of cleared lattices

    @property
    def size(self) -> int:
        return math.prod(self.resolution) * CHANNELS

    def take(self, most: int) -> Array:
        """The starts of up to that many empty lattices."""
        freed = np.concatenate(self.free) if self.free else np.zeros(0, np.int32)
        self.free = [freed[most:]] if len(freed) > most else []
        fresh = min(max(most - len(freed), 0), self.capacity - self.used)
        self.used += fresh
        return np.concatenate([freed[:most], np.arange(self.used - fresh, self.used, dtype=np.int32) * self.size])


class Lattices:
    def __init__(self, population: Population) -> None:
        self._population = population
        self.pages: list[Page] = []
        self.page = np.full(population.count, -1, np.int16)  # of each body
        self.start = np.full(population.count, -1, np.int32)  # of its lattice in that page
        self._resolutions = list(dict.fromkeys(kind.layout.resolution for kind in population.plan.kinds))
        self._resolution_of = np.array(
            [self._resolutions.index(kind.layout.resolution) for kind in population.plan.kinds]
        )
        self._unplaced = np.bincount(self._resolution_of[population.kind], minlength=len(self._resolutions))
        self._no_page = Page(zeros((1,)), (4, 4, 4), 0)

    def allocate(self, bodies: Array) -> None:
        """Give each of these distinct bodies a lattice, unless it has one."""
        new = bodies[self.page.take(bodies) < 0]
        for number, resolution in enumerate(self._resolutions if len(new) else ()):
            waiting = (
                new[self._resolution_of[self._population.kind[new]] == number] if len(self._resolutions) > 1 else new
            )
            _require_memory(len(waiting), resolution)
            index = 0
            while len(waiting):
                if index == len(self.pages):
                    self.pages.append(self._new_page(number, len(waiting)))
                if self.pages[index].resolution == resolution:
                    starts = self.pages[index].take(len(waiting))
                    placed, waiting = waiting[: len(starts)], waiting[len(starts) :]
                    self.page[placed], self.start[placed] = index, starts
                index += 1

    def _new_page(self, number: int, wanted: int) -> Page:
        resolution = self._resolutions[number]
        size = math.prod(resolution) * CHANNELS
        capacity = min(max(1, PAGE_SCALARS[runtime.started.backend] // size), int(self._unplaced[number]))
        if not runtime.on_cpu():  # a GPU commits a page at once, so pages grow with use
            capacity = min(capacity, max(wanted, _FIRST_GPU_PAGE // size, sum(page.capacity for page in self.pages)))
        self._unplaced[number] -= capacity
        return Page(zeros((capacity * size,)), resolution, capacity)

    def release(self, bodies: Array) -> None:
        for page, _, starts in self.by_page(bodies):
            clear_lattices(page.data, starts, page.size)
            page.free.append(starts)
        self.page[bodies], self.start[bodies] = -1, -1

    def by_page(self, bodies: Array, undented: bool = False) -> Iterator[tuple[Page, Array, Array]]:
        """Each page with the places in `bodies` that are in it, and their starts; if asked, also those with none."""
        if not len(bodies):
            return
        pages, starts = self.page.take(bodies), self.start.take(bodies)
        first, last = int(pages.min()), int(pages.max())
        for index in range(first if undented else max(first, 0), last + 1):
            places = np.arange(len(bodies)) if first == last else np.flatnonzero(pages == index)
            if len(places):
                yield (
                    self.pages[index] if index >= 0 else self._no_page,
                    places,
                    starts if first == last else starts[places],
                )

    def read(self, bodies: Array, resolution: tuple[int, int, int], channels: range = range(CHANNELS)) -> Array:
        """(n, nx, ny, nz, channels) of bodies that share a resolution. The channels are x, y, z and scratch."""
        offsets = upload(node_offsets(np.indices(resolution).reshape(3, -1), resolution, channels)[None])
        return self.gather(bodies, offsets, np.zeros(len(bodies), np.int32)).reshape(-1, *resolution, len(channels))

    def gather(self, bodies: Array, offsets: Any, choice: Array) -> Array:
        """(n, offsets.shape[1]): for each body, the floats at its chosen row of offsets."""
        values = np.zeros((len(bodies), offsets.shape[1]), np.float32)
        for page, places, starts in self.by_page(bodies):
            block = values if len(places) == len(bodies) else np.zeros((len(places), values.shape[1]), np.float32)
            copy_nodes(page.data, starts, offsets, choice[places].astype(np.int32), block, False)
            if block is not values:
                values[places] = block
        return values

    def write(self, bodies: Array, lattices: Array) -> None:
        """The reverse of `read`, with all four channels."""
        self.allocate(bodies)
        resolution = lattices.shape[1:4]
        offsets = upload(node_offsets(np.indices(resolution).reshape(3, -1), resolution, range(CHANNELS))[None])
        for page, places, starts in self.by_page(bodies):
            block = np.ascontiguousarray(lattices[places], np.float32).reshape(len(places), -1)
            copy_nodes(page.data, starts, offsets, np.zeros(len(places), np.int32), block, True)


def node_offsets(nodes: Array, resolution: tuple[int, ...], channels: range) -> Array:
    """Where the channels of nodes (3, n) are in a lattice, node by node."""
    return (offset_of(*nodes, *resolution[1:])[:, None] + np.array(channels) * runtime.LANES).ravel()


def _require_memory(count: int, resolution: tuple[int, int, int]) -> None:
    needed = count * math.prod(resolution) * CHANNELS * 4
    if runtime.on_cpu() and needed >= _CHECK_MEMORY_FROM and needed > (free := psutil.virtual_memory().available):
        raise InputError(
            f"{count:,} more dented vehicles need {needed / 2**30:.1f} GiB of memory, "
            f"and {free / 2**30:.1f} GiB is free"
        )
