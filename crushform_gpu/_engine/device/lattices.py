"""Lattice memory: banks of tiles that grow as vehicles are dented, and reading and writing whole lattices."""

import math

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._engine.device import kept_tiles
from crushform_gpu._engine.device.exchange import Exchange
from crushform_gpu._engine.setup.setup import Setup
from crushform_gpu.kernels import readings, resources, runtime
from crushform_gpu.kernels.dent_by_tiles import SPARE, TASKS
from crushform_gpu.kernels.lattice import CHANNELS, TILE, Bank, directory_words
from crushform_gpu.kernels.readings import STATIONS, BlockReading, NodeBlock, SideAsked
from crushform_gpu.kernels.records import floats, ints
from crushform_gpu.kernels.state import State
from crushform_gpu.kernels.tables import Table
from crushform_gpu.kernels.views import LANES

BANK_WORDS = 1 << 30  # at most
_FREE_WORDS = 1 << 28  # of directories, which a CPU is given at once


class Lattices:
    def __init__(self, setup: Setup, state: State, exchange: Exchange) -> None:
        self._setup, self._state, self._exchange = setup, state, exchange
        c, kinds = setup.constants, setup.plan.kinds
        self.part_shapes = c.parts.first(c.parts.rows).reshape(len(kinds), -1)
        self._tile_counts = np.array([math.prod(kind.layout.resolution) // LANES for kind in kinds])
        first, count = self.part_shapes["first_node"], self.part_shapes["node_count"]
        kept = ((first + count - 1 >> (0, 2, 2)) - (first >> (0, 2, 2)) + 1).prod(axis=2) * count.all(axis=2)
        # A bank has room for its vehicles' worst case: all their tiles dented, and all their parts' kept.
        worst = np.r_[0, np.cumsum((self._tile_counts + kept.sum(axis=1))[setup.population.kind])]
        spare = TASKS * SPARE * runtime.on_cpu()
        room = min(BANK_WORDS, runtime.started.most_words - (spare + 32) * TILE) // TILE
        self.banks: list[Bank] = []
        self._most_tiles: list[int] = []
        while (start := self.banks[-1].end_vehicle if self.banks else 0) < c.vehicle_count:
            end = max(start + 1, int(np.searchsorted(worst, worst[start] + room, "right")) - 1)
            self.banks.append(Bank(len(self.banks), start, end))
            self._most_tiles.append(int(worst[end] - worst[start]) + spare)
        state.tiles_used = Table(ints(), len(self.banks))
        exchange.tiles_used = np.zeros(len(self.banks), np.int32)
        if runtime.on_cpu() and self.banks:
            kept_tiles.keep_after(self, self.banks[0], state.tiles_used)
        self._directory_words = directory_words(c, c.most_tiles)
        exchange.set_counts(directory_words=self._directory_words)  # the first is every undented vehicle's
        most = (c.vehicle_count + 1) * self._directory_words + state.parts.rows * c.most_tiles
        state.directories.reserve(min(most, _FREE_WORDS) if runtime.on_cpu() else self._directory_words)
        self.most_lost_parts = 0

    def reserve(self, vehicles: int) -> None:
        """Make room for that many more vehicles to be dented all over, and for the lost parts' directories."""
        c, directories = self._setup.constants, self._state.directories
        words = min(vehicles, c.vehicle_count) * self._directory_words + self.most_lost_parts * c.most_tiles
        directories.reserve(self._exchange.counts.directory_words + words, directories.rows)
        for bank, most in zip(self.banks, self._most_tiles, strict=True):
            # A CPU's memory costs nothing until it is touched.
            used = int(self._exchange.tiles_used[bank.number])
            wanted = most if runtime.on_cpu() else min(most, used + vehicles * c.most_tiles)
            if wanted > bank.free.rows:
                wanted = min(most, wanted + used // 2)
                if runtime.on_cpu():
                    kept_tiles.take_over(bank, (wanted + 1) * TILE)
                if (wanted + 1) * TILE > bank.tiles.rows:
                    bank.tiles.resize((wanted + 1) * TILE, bank.tiles.rows)
                bank.free.resize(wanted, bank.free.rows)
                bank.spare.resize(TASKS * SPARE * runtime.on_cpu(), 0)
                bank.lists.resize(TASKS * (c.most_tiles + LANES) * runtime.on_cpu(), 0)

    def directories(self, vehicles: Array) -> Array:
        return self._state.vehicles.read(vehicles)["directory"]

    def read(self, vehicles: Array, resolution: tuple[int, int, int], channels: range = range(CHANNELS)) -> Array:
        """(n, nx, ny, nz, channels) of vehicles that share a resolution. The channels are x, y, z and scratch."""
        blocks = NodeBlock.rows(len(vehicles), vehicle=vehicles, directory=self.directories(vehicles), count=resolution)
        values = np.empty((len(vehicles), math.prod(resolution) * len(channels)), np.float32)
        return self.read_blocks(blocks, values, channels).reshape(-1, *resolution, len(channels))

    def read_blocks(self, blocks: Array, values: Array, channels: range = range(CHANNELS)) -> Array:
        """Fill the start of a row of `values` for each NodeBlock."""
        if len(blocks):
            c, asked, slabs = self._setup.constants, Table(NodeBlock).lend(blocks), int(blocks["count"][:, 0].max())
            with Table(floats()).filling(values.reshape(-1)) as found:
                for bank in self.banks:
                    readings.read_nodes(
                        c,
                        self._state,
                        bank,
                        asked,
                        len(blocks),
                        slabs,
                        channels.start,
                        len(channels),
                        values.shape[1],
                        found,
                    )
        return values

    def write(self, vehicles: Array, directories: Array, lattices: Array, of_parts: bool) -> None:
        """The reverse of `read`, with all four channels, into directories that are empty."""
        count, nx, ny, nz, _ = lattices.shape
        tiles = lattices.reshape(count, nx, ny // 4, 4, nz // 4, 4, CHANNELS).transpose(0, 1, 2, 4, 6, 3, 5)
        tiles = tiles.reshape(count, -1, TILE).astype(np.float32, copy=False)
        row, tile = np.nonzero(tiles.view(np.int32).any(axis=2))
        if runtime.on_cpu():  # this block is about to be copied, and the next one read
            resources.require(4 * lattices.nbytes, "loading more of its dents", "it needs a larger machine or limit")
        self.reserve(count)
        if not of_parts:
            depths = np.linalg.norm(tiles[row, tile].reshape(-1, CHANNELS, LANES)[:, :3], axis=1).max(axis=1, initial=0)
            first = directories[row] + tiles.shape[1] + self._setup.constants.slots.mounts
            self._state.directories.write(first + tile, depths.view(np.int32))
        for bank in self.banks:
            if len(own := np.flatnonzero((vehicles[row] >= bank.first_vehicle) & (vehicles[row] < bank.end_vehicle))):
                places = Table(ints()).lend((directories[row[own]] + tile[own]).astype(np.int32))
                values = Table(floats()).lend(tiles[row[own], tile[own]].ravel())
                readings.write_tiles(self._state, bank, places, len(own), values)
                self._exchange.tiles_used[bank.number] += len(own)

    def new_directories(self, vehicles: Array, of_parts: bool) -> Array:
        """Where an empty one begins for each of these vehicles, or for a part of each."""
        sizes = self.tile_counts(vehicles)
        sizes = sizes if of_parts else directory_words(self._setup.constants, sizes)
        first = self._exchange.counts.directory_words
        self._exchange.set_counts(directory_words=first + int(sizes.sum()))
        self.reserve(0)
        return first + np.cumsum(sizes) - sizes

    def tile_counts(self, vehicles: Array) -> Array:
        return self._tile_counts[self._setup.population.kind[vehicles]]

    def crossed_places(self, vehicles: Array) -> Array:
        """Where the words of each one's judged boxes are in the directories."""
        first = self.directories(vehicles) + self.tile_counts(vehicles)
        return (first[:, None] + np.arange(self._setup.constants.slots.mounts)).ravel()

    def read_boxes(self, vehicles: Array, first: int, slots: int) -> Array:
        """(n, slots, 2): the max and mean [cm] of some box slots."""
        values = np.empty((len(vehicles) * slots, 2), np.float32)
        if len(vehicles):
            chosen = Table(ints()).lend(np.ascontiguousarray(vehicles, np.int32))
            with Table(floats(2)).filling(values) as found:
                for bank in self.banks:
                    readings.read_boxes(
                        self._setup.constants, self._state, bank, chosen, len(vehicles), first, slots, found
                    )
        return values.reshape(-1, slots, 2)

    def measure(self, vehicles: Array, first: Array, count: Array) -> Array:
        """BlockReading rows, for a block of each vehicle's nodes."""
        directory = self.directories(vehicles)
        blocks = BlockReading.rows(len(vehicles), vehicle=vehicles, directory=directory, first=first, count=count)
        if len(blocks):
            with Table(BlockReading).filling(blocks, given=True) as table:
                for bank in self.banks:
                    readings.measure_blocks(self._setup.constants, self._state, bank, table, len(blocks))
        return blocks

    def crush(self, vehicles: Array, sides: Array) -> Array:
        """(n, STATIONS) [cm] along an upright side of each."""
        values = np.empty((len(vehicles), STATIONS), np.float32)
        if len(vehicles):
            asked = Table(SideAsked).lend(SideAsked.rows(len(vehicles), vehicle=vehicles, side=sides))
            with Table(floats()).filling(values.reshape(-1)) as found:
                for bank in self.banks:
                    readings.measure_crush(self._setup.constants, self._state, bank, asked, len(vehicles), found)
        return values
