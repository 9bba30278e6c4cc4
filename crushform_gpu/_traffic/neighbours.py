"""A log's broad phase: the pairs of segments that come near each other, and the spans of time in which they do."""

from collections.abc import Iterator

import numpy as np

from crushform_gpu._arrays import Array, Columns, ranges, rank_in_run, row_count, take
from crushform_gpu._errors import InputError
from crushform_gpu._traffic.boxes import heading, norm, relative
from crushform_gpu._traffic.segments import pose_at

MAX_NEIGHBOURS = 100  # the mean number of vehicles in one's grid cell; real traffic has under ten
_FEW_PIECES, _MAX_PIECES = 100_000, 300_000
_MOST_ROOM_M = 20.0  # only a long wait, which is no jolt, asks for more


def near_pairs(
    segments: Columns, half_m: Array, start: float, end: float, source: str
) -> Iterator[tuple[Columns, Columns]]:
    """In order of time: some of the segments, and their pairs. `half_m` is indexed by vehicle."""
    if not row_count(segments):
        return
    edges = _slab_edges(segments, start, end)
    first_slab, counts = _slabs_crossed(segments, edges)
    if counts.sum() > _MAX_PIECES and len(edges) > 2:  # many long segments beside short ones
        middle = edges[len(edges) // 2]
        yield from near_pairs(take(segments, segments["time"][:, 0] < middle), half_m, start, middle, source)
        yield from near_pairs(take(segments, segments["time"][:, 1] > middle), half_m, middle, end, source)
        return
    pieces = _pieces(segments, half_m, edges, np.repeat(np.arange(len(counts)), counts), ranges(first_slab, counts))
    yield segments, _shared_spans(pieces, _neighbours(pieces, source))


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
    ends = pose_at(segments, segment[:, None], time)
    vehicle = segments["vehicle"][segment]
    half = half_m[vehicle]
    forward = np.abs(heading(ends["yaw_deg"].mean(axis=1)))
    swing = np.radians(np.abs(relative(ends["yaw_deg"]))) * norm(half)
    room = swing / 2 + segments["move"]["room"][segment].clip(max=_MOST_ROOM_M)
    reach = forward * half[:, :1] + forward[:, ::-1] * half[:, 1:] + room[:, None]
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
    if earlier.sum() > MAX_NEIGHBOURS * max(len(piece), _FEW_PIECES):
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
