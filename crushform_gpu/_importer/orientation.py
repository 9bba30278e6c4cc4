"""Which way is up and which is forward. Mirror symmetry gives the axes, and weighted cues vote on their signs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import grey_opening
from scipy.spatial import KDTree

from crushform_gpu._arrays import Array
from crushform_gpu._importer.findings import Finding, Overrides
from crushform_gpu._importer.measures import surface_points
from crushform_gpu._importer.panes import looks_like_glass, looks_like_tail_lamp
from crushform_gpu._importer.words import BESIDE_WHEEL, FRONT, REAR, WHEEL, all_words, own_words, words
from crushform_gpu._models.assembly import body_axes
from crushform_gpu._models.pieces import Piece

_POINTS = 80_000
_SYMMETRY_POINTS = 12_000
_ASKEW_DEGREES = 3.0
_CLEAR_LEAD = 2.0  # in votes; a strong cue has about 2

Votes = dict[str, float]  # by cue: positive for the trial direction, negative against it


@dataclass(frozen=True)
class Orientation:
    forward: str
    up: str
    yaw_deg: float
    findings: list[Finding]


def find_orientation(pieces: Sequence[Piece], declared_up: str | None, given: Overrides) -> Orientation:
    points, owners = surface_points(pieces, _POINTS)
    points = (points - points.mean(axis=0)) / np.ptp(points, axis=0).max()
    length_axis, up_axis, yaw_deg, findings = _axes(points[:_SYMMETRY_POINTS], declared_up, given)
    forward, up = f"+{'xyz'[length_axis]}", f"+{'xyz'[up_axis]}"

    if given.up:
        up, up_finding = given.up, Finding("up", f"{given.up}, as given")
    else:
        votes = _up_votes(_unit_box(points @ body_axes(forward, up, yaw_deg).T), owners, pieces)
        votes["convention"] = 1.0 if up == declared_up else 0.0 if up == "+x" else 0.6
        up, up_finding = _elected("up", up, votes, is_certain=up == declared_up or "the wheels' names" in votes)
    yaw_deg = -yaw_deg if up[0] == "-" else yaw_deg

    if given.forward:
        forward, forward_finding = given.forward, Finding("forward", f"{given.forward}, as given")
    else:
        box_points = _unit_box(points @ body_axes(forward, up, yaw_deg).T)
        votes = _shape_votes(box_points) | _label_votes(box_points, owners, pieces)
        votes["convention"] = 0.3 if (forward, up) in (("+z", "+y"), ("+x", "+z")) else 0.0
        forward, forward_finding = _elected("forward", forward, votes, is_certain=abs(votes.get("the names", 0)) > 2)
    if yaw_deg:
        findings.append(Finding("yaw_deg", f"{yaw_deg:g}, from its mirror symmetry: it stands askew", is_guess=True))
    return Orientation(forward, up, yaw_deg, [up_finding, forward_finding, *findings])


def _axes(points: Array, declared_up: str | None, given: Overrides) -> tuple[int, int, float, list[Finding]]:
    """The axes of length and height, and the vehicle's turn about the second."""
    forward, up = ("xyz".index(name[1]) if name else None for name in (given.forward, given.up))
    tree, size = KDTree(points), np.ptp(points, axis=0)

    def asymmetry(normal: Array) -> float:
        across = points @ normal
        mirrored = (points - 2 * np.outer(across - centre, normal) for centre in (0, (across.min() + across.max()) / 2))
        return min(float(np.mean(np.minimum(tree.query(image)[0], 0.05) ** 2)) for image in mirrored)

    length = forward if forward is not None else max((axis for axis in range(3) if axis != up), key=size.__getitem__)
    others = [axis for axis in range(3) if axis != length]
    scores = {axis: asymmetry(np.eye(3)[axis]) for axis in others if axis != up}
    # A box of a bus is nearly symmetric from top to bottom too, so the usual up axes get the benefit of a doubt.
    doubt = {"xyz".index((declared_up or "+z")[1]): 1.1, 0: 0.95}
    across = min(scores, key=lambda axis: scores[axis] * doubt.get(axis, 1.0))
    upright = 3 - length - across

    def is_better(normal: Array) -> bool:
        is_askew = np.abs(normal).max() < np.cos(np.radians(_ASKEW_DEGREES))
        return bool(is_askew and asymmetry(normal) < 0.6 * scores[across])

    # Seen from above, a vehicle that stands askew is symmetric about its main direction.
    spread = np.cov(points.T)
    for level in [up] if up is not None else [axis for axis in range(3) if axis != forward]:
        plan = [axis for axis in range(3) if axis != level]
        normal = np.insert(np.linalg.eigh(spread[np.ix_(plan, plan)])[1][:, 0], level, 0.0)
        if is_better(normal):
            length = forward if forward is not None else plan[np.abs(normal[plan]).argmin()]
            ahead, left, _ = body_axes(f"+{'xyz'[length]}", f"+{'xyz'[level]}")
            yaw_deg = (np.degrees(np.arctan2(-normal @ ahead, normal @ left)) + 90) % 180 - 90
            return length, level, round(float(yaw_deg), 1), []
    if any(is_better(normal) for normal in np.linalg.eigh(spread)[1].T[:2]):
        note = "the vehicle is tilted against the file's axes; level it in a mesh editor"
        return length, upright, 0.0, [Finding("mesh", note, is_guess=True)]
    return length, upright, 0.0, []


def _unit_box(points: Array) -> Array:
    """From -1 to 1 along each axis. An aerial does not count towards the height."""
    low, high = np.percentile(points, (0.02, 99.98), axis=0)
    return np.clip(2 * (points - low) / np.maximum(high - low, 1e-9) - 1, -1.0, 1.0)


def _elected(key: str, trial: str, votes: Votes, is_certain: bool) -> tuple[str, Finding]:
    total = sum(votes.values())
    axis = trial if total >= 0 else f"-{trial[1]}"
    cues = sorted((cue for cue in votes if votes[cue] * np.sign(total) > 0.25), key=lambda cue: -abs(votes[cue]))
    text = f"{axis}, from {' and '.join(cues[:2]) or 'convention'}"
    is_clear = abs(total) >= _CLEAR_LEAD
    return axis, Finding(key, text if is_clear else f"{text}, by a narrow margin", not (is_clear and is_certain))


def _vote(evidence: float, full: float, weight: float) -> float:
    """Grows with the evidence, up to `weight` once that reaches `full`."""
    return weight * float(np.clip(evidence / full, -1.0, 1.0))


def _mean(values: Array) -> float:
    return float(values.mean()) if len(values) else 0.0


def _up_votes(points: Array, owners: Array, pieces: Sequence[Piece]) -> Votes:
    x, y, z = points.T

    def footprint(is_in: Array) -> float:
        return float(np.ptp(x[is_in]) * np.ptp(y[is_in])) / 4 if is_in.any() else 0.0

    votes = {
        # Tyres touch the ground at the sides, and a roof is highest in the middle.
        "how it stands": _vote(_mean(np.abs(y[z < -0.94])) - _mean(np.abs(y[z > 0.94])), 0.3, 2.0),
        "how it narrows to the roof": _vote(
            footprint(np.abs(z + 0.6) < 0.1) - footprint(np.abs(z - 0.6) < 0.1), 0.25, 2
        ),
    }
    is_wheel = np.array([bool(WHEEL.search(all_words(p)) and not BESIDE_WHEEL.search(all_words(p))) for p in pieces])
    # A lone steering wheel is often just `Wheel`, but it is narrow.
    if is_wheel[owners].any() and np.ptp(y[is_wheel[owners]]) > 1.0:
        votes["the wheels' names"] = _vote(-_mean(z[is_wheel[owners]]), 0.3, 3.0)
    is_glass = np.array([looks_like_glass(piece) for piece in pieces])
    votes["where the glass is"] = _vote(_mean(z[is_glass[owners]]), 0.3, 2.0)
    return votes


def _highest(cells: Array, values: Array, count: int) -> Array:
    highest = np.full(count, -1.0)
    np.maximum.at(highest, cells, values)
    return highest


def _cells(coordinates: Array, count: int) -> Array:
    return np.minimum(((coordinates + 1) / 2 * count).astype(int), count - 1)


def _shape_votes(points: Array) -> Votes:
    x, y, z = points.T
    stations = np.linspace(-1, 1, 41)[:-1] + 1 / 40
    top = _highest(_cells(x, 40), z, 40)
    width = _highest(_cells(x[z < 0.1], 40), np.abs(y[z < 0.1]), 40)
    roof, shoulders = stations[top > top.max() - 0.25], stations[top > top.max() - 0.55]
    cabin = (roof[0] + roof[-1]) / 2
    votes = {
        "its lower nose": _vote(top[1:6].mean() - top[-6:-1].mean(), 0.25, 1.5),
        "its rounder nose": _vote(width[:3].mean() - width[-3:].mean(), 0.15, 0.5),
        "its longer hood": _vote(-cabin, 0.12, 0.6),
        "the rake of its windshield": _vote((shoulders[-1] - roof[-1]) - (roof[0] - shoulders[0]), 0.2, 0.5),
    }
    # An open bed: walls well above the floor between them, at one end.
    is_central = np.abs(y) < 0.4
    hollow = top - _highest(_cells(x[is_central], 40), z[is_central], 40)
    votes["its open bed"] = _vote(np.median(hollow[2:9]) - np.median(hollow[-9:-2]), 0.4, 2.5)
    treads = x[z < -0.96]
    if _mean(np.abs(y[z < -0.96])) > 0.55:
        votes["its shorter front overhang"] = _vote(np.percentile(treads, (10, 90)).mean(), 0.06, 0.6)
    # Mirrors are short bumps high on both flanks, at the front of the cabin.
    cells = _cells(x, 40) * 16 + _cells(z, 16)
    flanks = [np.maximum(_highest(cells, side * y, 40 * 16), 0.0).reshape(40, 16) for side in (1, -1)]
    # An opening leaves only what is long. The row below stands in for a window that has no glass.
    bumps = [flank[:, 7:] - grey_opening(np.maximum(flank[:, 7:], flank[:, 6:-1]), size=(5, 1)) for flank in flanks]
    bump = np.minimum(*(np.where(flank[:, 7:] > 0.85, own, 0.0) for flank, own in zip(flanks, bumps, strict=True)))
    station = bump.max(axis=1).argmax()
    strength = float(np.clip((bump.max() - 0.03) / 0.06, 0.0, 1.0))
    votes["where the mirrors are"] = strength * _vote(stations[station] - cabin, 0.2, 2.5)
    return votes


def _label_votes(points: Array, owners: Array, pieces: Sequence[Piece]) -> Votes:
    x, y, z = points.T
    counts = np.bincount(owners, minlength=len(pieces))
    places = np.bincount(owners, x, len(pieces)) / np.maximum(counts, 1)
    labels = [f"{own_words(piece)} , {words(piece.material.name)}" for piece in pieces]
    ends = np.array([bool(FRONT.search(label)) - bool(REAR.search(label)) for label in labels]) * (counts > 0)
    is_red = np.array([looks_like_tail_lamp(piece) for piece in pieces]) & (counts < 0.03 * len(x))
    is_glass = np.array([looks_like_glass(piece) for piece in pieces])[owners] & (z > 0)
    votes = {
        "the names": _vote(float(ends @ places), 1.0, 6.0),
        "the red lamps": _vote(-_mean(x[is_red[owners] & (np.abs(x) > 0.7)]), 0.8, 2.0),
    }
    if is_glass.any():
        # Along the centre line there is only the windshield and the smaller rear window.
        is_central = is_glass & (np.abs(y) < 0.4)
        is_ahead = x > (x[is_glass].min() + x[is_glass].max()) / 2
        ahead, behind = (is_central & is_ahead).sum(), (is_central & ~is_ahead).sum()
        votes["its larger windshield"] = _vote((ahead - behind) / max(ahead + behind, 20), 0.4, 1.5)
    return votes
