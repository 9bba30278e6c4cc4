"""Finds where boxes first touch along their segments, so that nothing passes through anything between samples."""

import numpy as np

from crushform_gpu._arrays import Array, Columns, concatenate, ranges, rank_in_run, row_count, take
from crushform_gpu._errors import InputError
from crushform_gpu._traffic.boxes import Axes, heading, just_touching, norm, pair_key, relative, wrap_deg
from crushform_gpu._traffic.segments import state_at

PARTED_M = 0.05  # a pair must be this far apart before it can crash again
MAX_NEIGHBOURS = 100  # the mean number of vehicles in one's grid cell; real traffic has under ten
_TOUCH_M = -1e-5  # boxes that slide along each other's faces do not touch, however they round
_APPEARED_M = -0.01
_TURN_PER_STEP_M = 0.02  # how far a corner may swing while a box counts as not turning
_MAX_TURN_STEPS = 256
_BATCH = 100_000
_MAX_PIECES = 300_000
_SAME_TIME = 1e-5  # [s] above the rounding of a Unix time


class Sweep:
    """Takes segments in order of time, and gathers *encounters*: the spells in which a pair has not parted."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._open = _no_encounters()
        self._closed: list[Columns] = []

    def add(self, segments: Columns, half_m: Array, start: float, end: float) -> None:
        """Search from `start`, where the last call ended, to `end`. `half_m` is indexed by vehicle."""
        found = [self._open]
        if row_count(segments):
            edges = _slab_edges(segments, start, end)
            first_slab, counts = _slabs_crossed(segments, edges)
            if counts.sum() > _MAX_PIECES and len(edges) > 2:  # many long segments beside short ones
                middle = edges[len(edges) // 2]
                self.add(take(segments, segments["time"][:, 0] < middle), half_m, start, middle)
                self.add(take(segments, segments["time"][:, 1] > middle), half_m, middle, end)
                return
            pieces = _pieces(
                segments, half_m, edges, np.repeat(np.arange(len(counts)), counts), ranges(first_slab, counts)
            )
            pairs = _neighbours(pieces, self._source)
            for first in range(0, len(pairs), _BATCH):
                found += _near_spells(segments, half_m, _shared_spans(pieces, pairs[first : first + _BATCH]))
        encounters = _merge(concatenate(found))
        is_open = encounters["parted"] >= end - _SAME_TIME
        self._open = take(encounters, is_open)
        self._closed.append(take(encounters, ~is_open & np.isfinite(encounters["time"])))

    def touches(self) -> Columns:
        """A table of pairs at first touch, with `time`, `parted`, `line`, `vehicle` and `normal`.

        A pair that already overlapped when one of the two appeared is left out.
        """
        found = concatenate([*self._closed, take(self._open, np.isfinite(self._open["time"]))])
        overlaps = Axes(found).gap(relative(found["position_m"])) < _APPEARED_M
        found = take(found, ~(overlaps & (found["time"] <= found["met"] + _SAME_TIME)))
        return just_touching(found | {"yaw_deg": wrap_deg(found["yaw_deg"])})


def _no_encounters() -> Columns:
    return {
        **{name: np.zeros(0) for name in ("met", "parted", "time")},
        **{name: np.zeros((0, 2, 2)) for name in ("position_m", "velocity", "half_m")},
        "line": np.zeros(0, np.int32),
        "vehicle": np.zeros((0, 2), np.int32),
        "yaw_deg": np.zeros((0, 2)),
    }


def _slab_edges(segments: Columns, start: float, end: float) -> Array:
    """Sample times about a step apart, which cut time into slabs."""
    times = np.unique(np.clip(segments["time"], start, end))[:-1]
    steps = np.floor((times - times[0]) / np.median(relative(segments["time"])) + 0.5)
    return np.append(times[np.unique(steps, return_index=True)[1]], end)


def _slabs_crossed(segments: Columns, edges: Array) -> tuple[Array, Array]:
    """Each segment's first slab, and how many it crosses."""
    span = np.clip(segments["time"], edges[0], edges[-1])
    first = np.searchsorted(edges, span[:, 0], "right") - 1
    return first, np.searchsorted(edges, span[:, 1], "left") - first


def _pieces(segments: Columns, half_m: Array, edges: Array, segment: Array, slab: Array) -> Columns:
    """The part of each `segment` that lies in its `slab`, with the bounds of the ground that it sweeps."""
    span = segments["time"]
    time = np.stack([np.maximum(span[segment, 0], edges[slab]), np.minimum(span[segment, 1], edges[slab + 1])], axis=1)
    ends = state_at(segments, segment[:, None], time)
    vehicle = segments["vehicle"][segment]
    half = half_m[vehicle]
    forward = np.abs(heading(ends["yaw_deg"].mean(axis=1)))
    swing = np.radians(np.abs(relative(ends["yaw_deg"]))) * norm(half)
    reach = forward * half[:, :1] + forward[:, ::-1] * half[:, 1:] + (swing / 2 + PARTED_M)[:, None]
    low = np.minimum(ends["position_m"][:, 0], ends["position_m"][:, 1]) - reach
    high = np.maximum(ends["position_m"][:, 0], ends["position_m"][:, 1]) + reach
    return {"segment": segment, "vehicle": vehicle, "slab": slab, "time": time, "low": low, "high": high}


def _neighbours(pieces: Columns, source: str) -> Array:
    """(n, 2) pieces of different vehicles whose bounds overlap in one slab, found through a grid."""
    low, high = pieces["low"], pieces["high"]
    extent = (high - low).max(axis=1)
    cell_m = max(2 * float(np.median(extent)), float(extent.max()) / 16)
    first, last = np.floor(low / cell_m).astype(np.int64), np.floor(high / cell_m).astype(np.int64)
    shape = last - first + 1
    piece = np.repeat(np.arange(len(low)), shape.prod(axis=1))
    cell = first[piece] + np.stack(np.divmod(rank_in_run(piece), shape[piece, 1]), axis=1)
    order = np.lexsort((cell[:, 0], cell[:, 1], pieces["slab"][piece]))
    piece, cell = piece[order], cell[order]
    is_new = np.diff(np.column_stack([cell, pieces["slab"][piece]]), axis=0).any(axis=1)
    earlier = rank_in_run(np.concatenate([[0], np.cumsum(is_new)]))
    if earlier.sum() > MAX_NEIGHBOURS * max(len(piece), _BATCH):
        raise InputError(
            f"{source}: hundreds of vehicles share the same few metres at once; check that the positions are in metres,"
            " that the times are right, and that the file holds one recording"
        )
    pairs = [np.zeros((0, 2), np.int64)]
    entry = np.flatnonzero(earlier)
    for back in range(1, int(earlier.max()) + 1):
        entry = entry[earlier[entry] >= back]
        one, other = piece[entry], piece[entry - back]
        keep = (low[one] <= high[other]) & (low[other] <= high[one])
        # A pair that shares several cells counts in the first of them.
        keep &= np.maximum(first[one], first[other]) == cell[entry]
        keep = keep[:, 0] & keep[:, 1] & (pieces["vehicle"][one] != pieces["vehicle"][other])
        pairs.append(np.stack([one[keep], other[keep]], axis=1))
    return np.concatenate(pairs)


def _shared_spans(pieces: Columns, pairs: Array) -> Columns:
    """The two `segment`s of each pair, the lower vehicle first, and the `span` of time that they share."""
    pairs = np.where((relative(pieces["vehicle"][pairs]) < 0)[:, None], pairs[:, ::-1], pairs)
    time = pieces["time"][pairs]
    span = np.stack([time[:, :, 0].max(axis=1), time[:, :, 1].min(axis=1)], axis=1)
    return take({"segment": pieces["segment"][pairs], "span": span}, relative(span) > 0)


class _Slide:
    """Pairs over a span of time, as boxes that slide without turning, and how far their corners really swing."""

    def __init__(self, segments: Columns, half_m: Array, pairs: Columns) -> None:
        before, after = (state_at(segments, pairs["segment"], pairs["span"][:, [end]]) for end in (0, 1))
        half = half_m[segments["vehicle"][pairs["segment"]]]
        self._span = pairs["span"]
        self._axes = Axes({"yaw_deg": (before["yaw_deg"] + after["yaw_deg"]) / 2, "half_m": half})
        self._offset = relative(before["position_m"])
        self._motion = relative(after["position_m"]) - self._offset
        self.swing_m = np.sum(np.radians(np.abs(after["yaw_deg"] - before["yaw_deg"])) * norm(half), axis=1)

    def within(self, margin: Array | float) -> tuple[Array, Array]:
        """The first and last time at which the gap is within `margin`; the first is infinite if it never is."""
        first, last = self._axes.overlap_span(self._offset, self._motion, margin)
        never = np.maximum(first, 0) > np.minimum(last, 1)
        first, last = (self._span[:, 0] + np.clip(share, 0, 1) * relative(self._span) for share in (first, last))
        return np.where(never, np.inf, first), last


def _near_spells(segments: Columns, half_m: Array, pairs: Columns) -> list[Columns]:
    """When each pair is within PARTED_M, and its state when it first touches (`time` is infinite if it does not)."""
    whole = _Slide(segments, half_m, pairs)
    is_near = np.isfinite(whole.within(PARTED_M + whole.swing_m / 2)[0])
    steps = np.clip(np.ceil(whole.swing_m / _TURN_PER_STEP_M - 1e-6), 1, _MAX_TURN_STEPS).astype(int) * is_near
    all_rows = np.repeat(np.arange(len(steps)), steps)
    all_ranks = rank_in_run(all_rows)
    spells = []
    for first in range(0, len(all_rows), _BATCH):
        row, rank = all_rows[first : first + _BATCH], all_ranks[first : first + _BATCH]
        segment, span = pairs["segment"][row], pairs["span"][row]
        span = span[:, :1] + (rank[:, None] + (0, 1)) / steps[row, None] * relative(span)[:, None]
        slide = _Slide(segments, half_m, {"segment": segment, "span": span})
        met, parted = slide.within(PARTED_M)
        spell = {"met": met, "parted": parted, "time": slide.within(_TOUCH_M)[0], "segment": segment}
        spell = take(spell, np.isfinite(met))
        segment = spell.pop("segment")
        vehicle = segments["vehicle"][segment]
        spell |= state_at(segments, segment, np.minimum(spell["time"], spell["parted"])[:, None])
        spell |= {"vehicle": vehicle, "half_m": half_m[vehicle], "line": segments["line"][segment[:, 0]]}
        spells.append(_merge(spell))
    return spells


def _merge(spells: Columns) -> Columns:
    """Join each pair's spells that follow one another without a break, keeping the earliest touch."""
    if not row_count(spells):
        return spells
    key = pair_key(spells["vehicle"])
    order = np.lexsort((spells["met"], key))
    key, met, parted = key[order], spells["met"][order], spells["parted"][order]
    is_first = np.append(True, (key[1:] != key[:-1]) | (met[1:] > parted[:-1] + _SAME_TIME))
    firsts = np.flatnonzero(is_first)
    earliest = np.lexsort((spells["time"][order], np.cumsum(is_first)))[firsts]
    return take(spells, order[earliest]) | {"met": met[firsts], "parted": np.maximum.reduceat(parted, firsts)}
